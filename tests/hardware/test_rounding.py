"""A repeat pays nothing, although other threads or another machine round differently."""

import json
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from hardware.server import nth

from qiskit_qccnn import QuantumLinear, get_backend
from qiskit_qccnn.experiments.optimising import Optimiser
from qiskit_qccnn.hardware.journal.store import Journal

DRIFT = 1e-6


@contextmanager
def another_machine(monkeypatch):
    """Sums come out a few last digits off, as they do in another order, on any test machine.

    Each step's weights are further off, as they are where a gradient is close to zero.
    """
    linear, step, statistics = torch.nn.Linear.forward, Optimiser.step, torch.std_mean

    def drifting_step(optimiser):
        step(optimiser)
        for parameter in optimiser._weights:
            parameter.data += 1e-3

    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.Linear, "forward", lambda *given: linear(*given) * (1 + DRIFT))
        patch.setattr(Optimiser, "step", drifting_step)
        patch.setattr(
            torch, "std_mean", lambda *a, **k: [v * (1 + DRIFT) for v in statistics(*a, **k)]
        )
        yield


@pytest.fixture
def dense():
    """The flags for a network with a classical layer before its quantum one."""
    Path("net.py").write_text(
        "from torch import nn\nfrom qiskit_qccnn import QuantumLinear\n"
        "def model(*_):\n"
        "    layers = nn.Linear(16, 2), QuantumLinear(2, 2), nn.Linear(2, 2)\n"
        "    return nn.Sequential(nn.Flatten(), *layers)\n"
    )
    return "--model", "net.py", "--normalisation", "standard", "--json"


def result(outcome):
    code, out, err = outcome
    assert code == 0, err
    return json.loads(out)


@pytest.mark.parametrize(
    "flags", [["--model", "kulkarni", "--width", 0.1, "--seed", 1], ["--device-epochs", 1]]
)
def test_a_finished_run_is_free_on_another_machine(ibm, run, dense, monkeypatch, flags):
    ibm.rng = np.random.default_rng(0)
    first, jobs = result(run(*dense, *flags)), len(ibm.jobs)
    with another_machine(monkeypatch):
        again = result(run(*dense, *flags))
    assert len(ibm.jobs) == jobs
    assert (again["history"], again["test"]) == (first["history"], first["test"])
    assert again["hardware"]["logit_error"] == pytest.approx(first["hardware"]["logit_error"], 1e-3)


@pytest.mark.parametrize(("device_epochs", "refused_job"), [(1, 4), (2, 4), (2, 9)])
def test_an_epoch_on_the_device_goes_on_from_the_step_that_it_had_reached(
    ibm, run, dense, monkeypatch, device_epochs, refused_job
):
    flags = *dense, "--device-epochs", device_epochs, "--gradient", "spsa", "--batch-size", 8
    ibm.before = nth("POST jobs", refused_job, 409)
    assert run(*flags, "--out", "first")[0] == 1
    with another_machine(monkeypatch):
        result(run(*flags, "--out", "second"))
    # Each epoch has two batches, forward and backward, and a validation. Then comes the test.
    assert len(ibm.jobs) <= 5 * device_epochs + 1
    with closing(sqlite3.connect(Journal().path)) as database:
        assert database.execute("SELECT count(*) FROM weights").fetchone() == (1,)


def test_predict_is_free_on_another_machine_and_keeps_its_cap(
    ibm, command, dataset, dense, monkeypatch
):
    trained = result(command("run", "--dataset", dataset, "--epochs", 1, *dense))["folder"]
    options = "--backend", "ibm_heron", "--model-code", "net.py", "--job-seconds", 2.5, "--json"
    predict = "predict", trained, dataset, *options, "--max-qpu-seconds"
    ibm.before = nth("POST jobs", 2, 409)
    assert command(*predict, 9)[0] == 1
    with another_machine(monkeypatch):
        assert "spent or reserved 3" in command(*predict, 8)[2]
        first = result(command(*predict, 9))
    again = result(command(*predict, 9))
    assert len(ibm.jobs) == 3
    np.testing.assert_allclose(again["logits"], first["logits"], atol=1e-5)


def test_rows_that_differ_by_more_than_rounding_are_measured(ibm):
    layer = QuantumLinear(2, 2, backend=get_backend("ibm_heron", max_qpu_seconds=60))
    x = torch.rand(4, 2)
    first = layer(x)
    assert torch.equal(layer(x + 2e-5), first)
    assert len(ibm.jobs) == 1
    layer(x + 1 / 255)
    assert [entry.rows for entry in Journal().entries()] == [4, 4]


@pytest.mark.parametrize("angles", [1, 2, 8, 60])
def test_marks_find_the_row_that_distances_find(rng, angles):
    from qiskit_qccnn.hardware.journal.marks import find_marked, mark_rows

    known = rng.uniform(-7, 7, (500, angles))
    steps = rng.normal(size=known.shape)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    lengths = 10 ** rng.uniform(-8, -1, (500, 1))
    rows = known + steps * lengths
    distances = np.linalg.norm(rows[:, None] - known, axis=2)
    found, nearest = find_marked(rows, mark_rows(known)), distances.min(1)
    assert (found[nearest < 1e-5] == distances.argmin(1)[nearest < 1e-5]).all()
    assert (found[nearest < 5e-5] >= 0).all()
    assert distances[found >= 0, found[found >= 0]].max() < 2e-3


def test_marks_are_part_of_the_format():
    from qiskit_qccnn.hardware.journal.marks import mark_rows

    assert mark_rows(np.array([[0.5, -2.0, 3.0]]))[[0, -1], 0].tolist() == [
        2423060645303136827,
        2720240336929277024,
    ]


def test_the_journal_holds_no_pixels(ibm, run, dataset):
    result(run("--json", "--device-epochs", 1, "--gradient", "backprop"))
    content = Journal().path.read_bytes()
    for split in "train", "val", "test":
        for image in np.load(dataset)[f"{split}_images"]:
            scaled = (image.astype(np.float32) - 127.5) / 127.5
            for spelt in image, scaled[0, :2], scaled[0, :2].astype(float):
                assert spelt.tobytes() not in content
