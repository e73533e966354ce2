"""``calibrate``, ``robustness``, and training with ``--calibration``."""

import csv
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from noisy_reference import line
from torch import nn

from qiskit_qccnn import QuantumLinear, workflows
from qiskit_qccnn.experiments.robustness import Trial, enough_shots, measure_robustness
from qiskit_qccnn.noise import Device, load_snapshot
from qiskit_qccnn.report.chip import chip_map

FIXTURES = Path(__file__).parent / "fixtures"
(EXPORT,) = FIXTURES.glob("made_up_heron*.csv")


def test_calibrate_writes_lists_and_shows_a_snapshot(command):
    code, out, _ = command("calibrate", EXPORT)
    assert code == 0
    assert "Usable: 4 of 5 qubits, 3 of 4 couplings" in out
    assert "Qubit 3 is set aside" in out
    assert load_snapshot("made_up_heron") == load_snapshot(EXPORT)
    Path("calibrations/other.json").write_text("[]")
    listed = [row.split()[:2] for row in command("calibrate", "--list")[1].splitlines()]
    assert ["made_up_heron_2026-05-06", "5"] in listed
    assert ["ibm_fez_2025-02-26", "156"] in listed
    assert ["other", "unreadable:"] in listed
    _, out, _ = command("calibrate", "--show", "made_up_heron", "--inputs", 2)
    assert "qubits 1, 2, with" in out
    assert Path("made_up_heron_2026-05-06_map.png").read_bytes().startswith(b"\x89PNG")


def test_listing_does_not_wait_for_torch_or_qiskit():
    program = (
        "import sys; from qiskit_qccnn.cli import app\n"
        "app(['calibrate', '--list'], standalone_mode=False)\n"
        "sys.exit(bool({'torch', 'qiskit'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_the_chip_map_marks_the_chosen_qubits():
    axes = chip_map(load_snapshot(EXPORT), [1, 4]).axes[0]
    (rings,) = [each for each in axes.collections if each.get_label() == "chosen"]
    places = {text.get_text(): text.xy for text in axes.texts}
    np.testing.assert_allclose(rings.get_offsets(), [places["1"], places["4"]])


@pytest.mark.parametrize("content", ["notes", (FIXTURES / "snapshot_format_1.json").read_text()])
def test_calibrate_overwrites_nothing_but_the_same_snapshot(command, content):
    for _ in range(2):
        assert command("calibrate", "fake_manila", "--out", "a.json")[0] == 0
    Path("a.json").write_text(content)
    code, _, error = command("calibrate", "fake_manila", "--out", "a.json")
    assert (code, Path("a.json").read_text()) == (1, content)
    assert "nothing was overwritten" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fake_manilla"], "Did you mean 'fake_manila'?"),
        (["fake_manila", "--date", "2025-01-01"], "only to a live device"),
        (["fake_manila", "--out", "a.csv"], "must end in .json"),
        (["fake_manila", "--list"], "only one of"),
        (["--show", "ibm_fez", "--date", "2025-01-01"], "--date needs a source"),
        (["--show", EXPORT, "--qubits", "0,1,2,3"], "Qubit 3 of made_up_heron_2026-05-06 cannot"),
        (["absent.csv"], "does not exist"),
    ],
)
def test_calibrate_refuses_in_one_line(command, arguments, message):
    code, _, error = command("calibrate", *arguments)
    assert (code, len(error.splitlines())) == (1, 1)
    assert message in error
    assert not list(Path().glob("**/*.*"))


@pytest.fixture
def images(rng):
    """Two classes, told apart by a brightness that a few shots cannot see."""
    arrays = {}
    for split, count in ("train", 64), ("val", 16), ("test", 100):
        labels = np.arange(count) % 2
        pixels = rng.normal(170, 6, (count, 4, 4)) + 25 * labels[:, None, None]
        arrays |= {f"{split}_images": pixels.astype("uint8"), f"{split}_labels": labels[:, None]}
    np.savez("images.npz", **arrays)
    return {"dataset": "images.npz", "epochs": 4, "learning_rate": 0.05}


def test_robustness_of_a_model_trained_for_its_device(command, images):
    line(5).save("line.json")
    result = workflows.run(out="run", calibration="line.json", qubits=[4, 3, 2, 1], **images)
    assert (result.execution.calibration, result.execution.qubits) == ("line", [1, 2, 3, 4])
    Path("line.json").unlink()  # the run folder has a copy
    options = "robustness", "run", "--shots", "100000,1", "--strengths", "0,1,100"
    code, out, _ = command(*options, "--json")
    assert code == 0
    report = json.loads(out)
    trials = {(row["strength"], row["shots"]): row for row in report["trials"]}
    assert trials[1, None]["accuracy"] == result.test_accuracy > 0.9
    assert trials[0, None]["agreement"] == 1
    assert trials[100, None]["accuracy"] == 0.5
    assert trials[1, 1]["accuracy"] < 0.8 < trials[1, 100_000]["accuracy"]
    assert trials[1, 1]["deviation"] > 0
    with open(report["table"], newline="") as file:
        saved = [float(row["accuracy"]) for row in csv.DictReader(file)]
    assert saved == [row["accuracy"] for row in report["trials"]]
    assert Path(report["table"]).with_suffix(".png").stat().st_size > 1000
    alone = json.loads(command("robustness", "run", "--shots", 1, "--strengths", 1, "--json")[1])
    assert alone["trials"][0] | {"enough_shots": 0} == trials[1, 1] | {"enough_shots": 0}


def test_robustness_says_that_the_splits_overlap_wherever_it_gives_a_score(command, images):
    arrays = dict(np.load("images.npz"))
    for kind in "images", "labels":
        arrays[f"test_{kind}"][0] = arrays[f"train_{kind}"][0]
    np.savez("images.npz", **arrays)
    workflows.run(out="run", **images | {"epochs": 1})
    report = json.loads(command("robustness", "run", "--shots", 1, "--json")[1])
    assert "train" in report["caveat"]
    assert report["caveat"] in command("robustness", "run", "--shots", 1)[1]
    with open(report["table"], newline="") as file:
        assert {row["caveat"] for row in csv.DictReader(file)} == {report["caveat"]}


def test_robustness_without_a_calibration_varies_the_shots_alone(command, images):
    result = workflows.run(out="run", **images)
    first, again = (command("robustness", "run", "--shots", "1,1000000")[1] for _ in range(2))
    assert first == again
    _, few, many, exact, *_ = map(str.split, first.splitlines())
    assert (few[-1] != "*", many[-1], exact[2]) == (True, "*", f"{result.test_accuracy:.3f}")
    for arguments, message in [
        (["--strengths", "2"], "need a --calibration"),
        (["--shots", "0"], "at least 1"),
        (["--calibration", "ibm_fez", "--strengths", "-1"], "0 or more"),
        (["--split", "train"], "Unknown split"),
    ]:
        assert message in command("robustness", "run", *arguments)[2]
    with pytest.raises(ValueError, match="`strengths` must be a list"):
        workflows.robustness("run", strengths="0,1")
    with pytest.raises(ValueError, match="need a `calibration`"):
        workflows.robustness("run", strengths=np.arange(2))
    arrays = dict(np.load("images.npz"))
    np.savez("images.npz", **arrays | {"test_labels": 1 - arrays["test_labels"]})
    assert "no longer those" in command("robustness", "run")[2]


def test_robustness_reaches_every_quantum_layer_and_puts_it_back():
    layers = QuantumLinear(2, 2), QuantumLinear(2, 2)
    network, seen = nn.Sequential(nn.Linear(3, 2), nn.Sequential(*layers)), set()
    for layer in layers:
        layer.register_forward_pre_hook(
            lambda m, _: seen.add((m, m.backend.device, m.backend.shots))
        )
    model = SimpleNamespace(network=network, logits=network, task=SimpleNamespace(multilabel=False))
    split = SimpleNamespace(images=torch.rand(6, 3), labels=torch.arange(6) % 2)
    device = Device(line(2))
    assert len(list(measure_robustness(model, split, {1: device}, [8], 2, 0))) == 2
    assert seen >= {(layer, device, shots) for layer in layers for shots in (8, None)}
    assert all(layer.backend.device is None for layer in layers)
    model.network = nn.Linear(3, 2)
    with pytest.raises(ValueError, match="classical model"):
        next(measure_robustness(model, split, {1: device}, [8], 2, 0))


def test_a_lucky_shot_count_is_not_called_enough():
    scores = {0: [0.8, 0.7, 0.795, 0.8], 1: [0.5, 0.6, 0.7, 0.8]}
    trials = [
        Trial(strength, shots, accuracy, 0, 1)
        for strength, own in scores.items()
        for shots, accuracy in zip([4, 16, 64, None], own, strict=True)
    ]
    assert enough_shots(trials) == {0: 64, 1: None}
