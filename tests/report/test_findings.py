"""What a sweep concludes, where the truth is known."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from studies import TASK, simulate

from qiskit_qccnn import workflows
from qiskit_qccnn.data.patients.origins import Origins
from qiskit_qccnn.evaluation import Predictions, score
from qiskit_qccnn.experiments import Sweep, Variant, load_run, load_sweep
from qiskit_qccnn.experiments.run_folder import leak_caveat
from qiskit_qccnn.report.findings import findings

STORED = Path(__file__).parents[1] / "experiments/format_1"


def stored(study, leaked=None, control="classical", measure="test_auc", **settings):
    """A simulated study as a sweep's runs would have stored it, on both held-out splits."""
    template, count = load_run(STORED / "run"), len(study.labels)
    origins = Origins([f"p{each}" for each in study.patients], leaked or [False] * count)
    variants = []
    for label, own in study.logits.items():
        runs = []
        for seed, logits in enumerate(own):
            folder, test = Path(label, str(seed)), score(logits, study.labels, TASK, origins)
            for split in "val", "test":
                predictions = Predictions([f"{k}.png" for k in range(count)], logits, TASK)
                predictions.write_csv(folder / f"{split}_predictions.csv", study.labels, origins)
            fields = {"folder": folder, "task": TASK, "test": test, "patients_digest": "known"}
            fields |= {"split_sizes": {"val": count, "test": count}}
            runs.append(
                template.model_copy(update=fields | {"settings": template.settings | settings})
            )
        controls = {control: "twin"} if label == "model" else {}
        variants.append(Variant(label, {}, None if controls else control, controls, runs, {}))
    return Sweep(Path(), "study", measure, variants)


def test_a_stored_sweep_is_judged_by_its_patients(rng):
    study = simulate(rng, 4, several=True, lead=0.3)
    (found,) = findings(stored(study)).judgement.contests
    assert found.comparison == study.verdict().contests[0].comparison


def test_an_advantage_on_leaked_images_alone_is_none(rng):
    study = simulate(rng, 3, several=False)
    leaked = [number % 2 == 0 for number in study.patients]
    study.logits["model"][:, ::2, 1] = 10.0 * study.labels[::2] - 5
    study.logits["model"][:, 1::2] = study.logits["twin"][:, 1::2].flip(0)
    assert findings(stored(study)).advantage
    found = findings(stored(study, leaked))
    assert found.advantage is False
    assert "leaves out 75 test images that leaked" in found.verdict
    assert findings(stored(study, [True] * 150)).advantage is None


@pytest.mark.parametrize(
    ("measure", "best_by", "tested"),
    [
        ("val_accuracy", "last", "validation accuracy"),
        ("val_loss", "last", "last validation loss"),
        ("val_accuracy", "accuracy", "test accuracy"),
        ("best_val_accuracy", "last", "test accuracy"),
        ("train_loss", "last", "test loss"),
    ],
)
def test_images_that_trained_or_chose_a_model_never_judge_it(measure, best_by, tested, rng):
    study = simulate(rng, 3, several=False, lead=2)
    sweep = stored(study, measure=measure, best_by=best_by)
    # On the validation split, the twin's answers are put in place of the model's.
    for seed in range(3):
        shutil.copy(f"twin/{seed}/val_predictions.csv", f"model/{seed}")
    found = findings(sweep)
    assert (found.as_dict()["tested"], found.advantage) == (tested, tested.startswith("test"))


def test_the_verdict_says_what_limits_it(rng):
    study = simulate(rng, 3, several=False, lead=2)
    study.logits["twin"][..., 1] -= 100
    sweep = stored(study, control="frozen")
    found = findings(sweep)
    assert found.advantage
    assert [row[-1] for row in found.table.rows] == ["0", "3"]
    assert found.alarm == "3 of the 6 runs gave the same answer to every test image."
    for words in "None of these controls is a classical", "In 3 of their runs", "same source":
        assert words in found.verdict
    model, twin = sweep.variants
    single = findings(replace(sweep, variants=[replace(model, runs=model.runs[:1]), twin]))
    assert single.advantage is single.as_dict()["comparisons"][0]["p_value"] is None
    assert "single seed" in single.verdict
    Path("model/0/test_predictions.csv").write_text("image\n")
    assert "1 of the 6 runs have no result" in findings(sweep).verdict


def test_an_advantage_must_beat_random_features_or_say_that_it_was_not_tried(rng):
    study = simulate(rng, 3, several=False, lead=2)
    assert "lacks the random_features control" in findings(stored(study)).verdict
    found = findings(sweep := stored(study, control="random_features"))
    assert found.advantage
    assert "lacks" not in found.verdict
    assert "None of these controls" not in found.verdict
    model, twin = sweep.variants
    as_good = replace(model, label="features", control="random_features", controls={})
    model = replace(model, controls={"classical": "twin", "random_features": "features"})
    assert findings(replace(sweep, variants=[model, twin, as_good])).advantage is False


@pytest.mark.parametrize(("measure", "tested"), [("val_loss", "test"), ("val_auc", "validation")])
def test_a_fitted_threshold_spoils_the_validation_split_except_for_auc(measure, tested, rng):
    study = simulate(rng, 2, several=False)
    sweep = stored(study, measure=measure, best_by="last", fit_threshold=True)
    assert findings(sweep).as_dict()["tested"].startswith(tested)


@pytest.mark.parametrize(("name", "advantage"), [("test[{}]", True), ("{}.png", None)])
def test_runs_without_patients_win_only_where_none_can_be_hidden(name, advantage, rng):
    study = simulate(rng, 3, several=False, lead=2)
    sweep, names = stored(study), [name.format(number) for number in study.patients]
    for label, own in study.logits.items():
        for seed, logits in enumerate(own):
            path = Path(label, str(seed), "test_predictions.csv")
            Predictions(names, logits, TASK).write_csv(path, study.labels)
    found = findings(sweep)
    assert found.advantage is advantage
    assert "Repeat the sweep's command" in found.verdict


def test_a_sweep_of_format_1_reports_and_then_gains_its_patients(monkeypatch, read_page, undrawn):
    shutil.copytree(STORED / "sweep", "old")
    before = load_sweep("old").runs
    logits = [run.predictions().predictions.logits for run in before]
    assert "stored without their patients" in read_page(workflows.report("old")).text
    monkeypatch.setattr("qiskit_qccnn.workflows.sweep_runs.train_into", None)
    sizes = {"train_size": 40, "val_size": 20, "test_size": 10, "epochs": 3}
    after = workflows.sweep(out="old", encoding="higher_order", controls=["classical"], **sizes)
    assert "stored without" not in findings(after).verdict
    for old, new, stored_logits in zip(before, after.runs, logits, strict=True):
        assert (new.format_version, new.test.patients, new.test.auc) == (2, 10, old.test.auc)
        assert torch.equal(new.predictions().predictions.logits, stored_logits)
        predictions, labels, _ = new.predictions("val")
        assert score(predictions.logits, labels, new.task).accuracy == old.val_accuracy


@pytest.fixture
def leaky_sheet(rng):
    """Given splits with two images a patient. Patient 0 is in training and in the test split."""
    rows = [["file", "label", "split", "visitor"]]
    for number in range(60):
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(f"{number}.png")
        split = ["train", "val", "test"][number // 20]
        rows.append([f"{number}.png", ["AD", "CN"][number // 2 % 2], split, f"v{number // 2 % 28}"])
    with Path("labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows[:-2])
    return "--dataset", "labels.csv", "--patient-column", "visitor", "--epochs", 1, "--size", 8


def test_every_output_of_a_sweep_has_the_leak_beside_its_scores(leaky_sheet, command, undrawn):
    arguments = "run", *leaky_sheet, "--seeds", 2, "--controls", "linear", "--workers", 1
    leak = "1 patient is in both train and test"
    assert leak in command(*arguments)[1]
    result = json.loads(command(*arguments, "--json")[1])
    assert any(leak in note for note in result["notes"])
    assert "leaves out 2 test images" in result["verdict"]
    tables = Path(result["report"]).parent / "tables"
    for name in "scores", "runs", "welch", "test", "diagnostic", "confusion", "reliability":
        for suffix in ".csv", ".tex":
            text = (tables / name).with_suffix(suffix).read_text(encoding="utf-8")
            assert leak in text
            assert "v0" not in text


def test_a_leak_is_recorded_whatever_its_wording_and_found_in_older_records(leaky_sheet, command):
    command("run", *leaky_sheet, "--out", "run")
    path = Path("run/run.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record).replace("which flatters the", "inflating the"))
    assert leak_caveat([load_run("run")]).endswith("and test, inflating the test scores.")
    del record["leaks"]
    path.write_text(json.dumps(record))
    assert leak_caveat([load_run("run")]).startswith("1 patient is in both train and test")


def test_a_run_stores_the_patients_of_both_held_out_splits(leaky_sheet, command):
    output = command("run", *leaky_sheet, "--out", "run")[1]
    for split, leaked in ("val", set()), ("test", {"56.png", "57.png"}):
        with Path(f"run/{split}_predictions.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        assert all(row["patient"] == f"v{int(row['image'][:-4]) // 2 % 28}" for row in rows)
        assert {row["image"] for row in rows if row["leaked"] == "1"} == leaked
    assert "over 9 patients" in output
    assert "Sensitivity" not in output
    assert all(f"for {name!r}" in output for name in ("AD", "CN"))


@pytest.fixture
def stuck():
    """The command for a model that cannot see its images."""
    images = np.arange(40 * 16).reshape(40, 4, 4) % 251
    np.savez("set.npz", images=images.astype(np.uint8), labels=np.arange(40) % 2)
    Path("stuck.py").write_text(
        "from torch import nn\n"
        "def model(*_):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Threshold(9, 0), nn.Linear(16, 2))\n"
    )
    return "run", "--dataset", "set.npz", "--model", "stuck.py", "--epochs", 1


def test_one_answer_for_all_is_the_first_thing_said(stuck, command):
    assert command(*stuck)[1].startswith("The model gave the same answer")
    assert json.loads(command(*stuck, "--json")[1])["one_answer"] is True
    assert command("run", "--epochs", 1, "--train-size", 200)[1].startswith("Data")


def test_so_it_is_in_a_sweep_and_on_its_page(stuck, command, read_page, undrawn):
    output = command(*stuck, "--seeds", 2, "--workers", 1)[1]
    assert output.startswith("2 of the 2 runs gave the same answer")
    text = read_page(Path("runs/sweep/report/index.html")).text
    assert text.index("gave the same answer") < text.index("No verdict.")
