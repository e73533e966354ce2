"""A run with folds: its files, its resumption, and its place in a sweep."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from benchmarks.folds import TINY, coverage, null_aucs
from sklearn.metrics import roc_auc_score

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.evaluation.influence import WIDENING_FOR_FOLDS
from qiskit_qccnn.evaluation.intervals import bounded
from qiskit_qccnn.experiments import load_model, load_run, load_sweep
from qiskit_qccnn.report.findings import findings
from qiskit_qccnn.workflows import sweep_runs

JOB = {"dataset": "study.npz", "folds": 3, "epochs": 2, "learning_rate": 0.05}


@pytest.fixture(autouse=True)
def study(rng, monkeypatch):
    """Two images of each of 24 patients, a little brighter in the ill ones."""
    monkeypatch.setattr("qiskit_qccnn.report.figures.curves", lambda *_: None)
    owners = np.arange(48) // 2
    images = rng.integers(200, size=(48, 4, 4)) + 20 * (owners % 2)[:, None, None]
    arrays = {"images": images.astype("u1"), "labels": owners % 2, "patient_id": owners}
    np.savez("study.npz", **arrays)
    return arrays


def table(folder, split="test"):
    with Path(folder, f"{split}_predictions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def results(run):
    """All that a run found, without where it is and how long it took."""
    return run.model_dump(exclude={"folder": True, "execution": {"seconds"}}), table(run.folder)


def test_the_table_has_each_image_once_and_gives_the_scores(command):
    code, output, errors = command("run", "--dataset", "study.npz", "--folds", 3, "--epochs", 2)
    assert (code, "Fold 3 of 3" in errors, "AUC of each fold" in output) == (0, True, True)
    run = load_run(*Path("runs").iterdir())
    rows = table(run.folder)
    assert len({row["image"] for row in rows}) == len(rows) == run.test.count == 48
    assert len({(row["patient"], row["fold"]) for row in rows}) == run.test.patients == 24

    def auc(rows):
        labels, chances = ([float(r[key]) for r in rows] for key in ("label", "probability_1"))
        return pytest.approx(roc_auc_score(labels, chances))

    assert run.test_auc == auc(rows)
    for number, fold in enumerate(run.folds, 1):
        assert fold.test_auc == auc([row for row in rows if row["fold"] == str(number)])
        own = [row for row in table(run.folder, "val") if row["fold"] == str(number)]
        assert fold.val_auc == auc(own)
    assert run.val_auc == pytest.approx(np.mean([fold.val_auc for fold in run.folds]))
    assert len(run.predictions("val").labels) == len(table(run.folder, "val"))


def test_each_fold_is_an_ordinary_run_with_its_own_model():
    run = workflows.run(**JOB)
    second = run.parts()[1]
    assert results(workflows.run(**second.settings)) == results(second)
    assert load_model(second.folder).task == run.task
    with pytest.raises(InputError, match=r"a model for each fold.*fold-1"):
        workflows.predict(run.folder, "study.npz")


@pytest.mark.parametrize("epochs_done", [1, 4, 6])
def test_a_resumed_run_equals_an_uninterrupted_one(epochs_done):
    job, seen = JOB | {"shots": 16, "gradient": "backprop"}, []

    def interrupt(epoch):
        seen.append(epoch)
        if len(seen) == epochs_done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        workflows.run(out="stopped", on_epoch=interrupt, **job)
    with pytest.raises(FileExistsError, match="unfinished run with other settings"):
        workflows.run(out="stopped", **job | {"folds": 4})
    resumed = workflows.run(out="stopped", on_epoch=interrupt, **job)
    assert len(seen) == 6
    assert results(resumed) == results(workflows.run(**job))
    assert not list(resumed.folder.rglob("checkpoint*"))


def test_a_sweep_trains_only_the_folds_that_it_lacks(monkeypatch):
    job = JOB | {"seeds": 2, "controls": ["classical"], "workers": 1}
    first = workflows.sweep(**job)
    expected = [results(run) for run in first.runs]
    assert expected[1][1] == table(workflows.run(**JOB, seed=1).folder)
    (first.runs[0].folder / "fold-2/model.safetensors").write_bytes(b"")
    (first.runs[3].folder / "run.json").unlink()
    assert "folds are missing or damaged" in load_sweep(first.folder).variants[0].failures[0]
    trained, train = [], sweep_runs.train_into

    def record(path, setup, snapshot):
        trained.append((setup.job.seed, setup.job.fold))
        train(path, setup, snapshot)

    monkeypatch.setattr(sweep_runs, "train_into", record)
    assert [results(run) for run in workflows.sweep(**job).runs] == expected
    assert trained == [(0, 2)]


def test_the_verdict_is_over_all_patients_and_allows_for_the_folds(monkeypatch):
    study = workflows.sweep(**JOB, seeds=2, controls=["linear"], workers=1)

    def within_folds(run):
        ill = [int(part.predictions().labels.sum()) for part in run.parts()]
        return np.average([fold.test_auc for fold in run.folds], weights=ill)

    def comparison():
        return findings(study).judgement.contests[0].comparison

    pooled = comparison()
    aucs = [np.mean([within_folds(run) for run in variant.runs]) for variant in study.variants]
    assert pooled.means == pytest.approx(aucs)
    assert findings(study).as_dict()["tested"] == "test AUC within folds"
    monkeypatch.setattr("qiskit_qccnn.evaluation.scores.WIDENING_FOR_FOLDS", 1)
    assert np.ptp(comparison().interval) < np.ptp(pooled.interval)


def test_the_interval_covers_chance_when_labels_are_coin_flips():
    settings = {"folds": 4, "epochs": 2, "learning_rate": 0.2, "best_by": "last"}
    aucs = null_aucs(Path(), 50, 24, **settings)
    # If 95% of intervals cover, fewer than 44 of 50 do so in one such test of a hundred.
    assert coverage(aucs, WIDENING_FOR_FOLDS) >= 44 / 50
    assert coverage(aucs, 1) < coverage(aucs, WIDENING_FOR_FOLDS)
    last = workflows.run(dataset="coins.npz", seed=49, **TINY | settings)
    expected = bounded(aucs[-1:], WIDENING_FOR_FOLDS)[1:]
    assert last.test.auc_interval == pytest.approx(expected)


def test_renamed_patients_reach_the_pooled_table_without_training(study, monkeypatch):
    workflows.sweep(**JOB, seeds=1, workers=1)
    np.savez("study.npz", **study | {"patient_id": study["patient_id"] + 100})
    monkeypatch.setattr(sweep_runs, "train_into", None)
    (run,) = workflows.sweep(**JOB, seeds=1, workers=1).runs
    assert min(int(row["patient"]) for row in table(run.folder)) == 100


def test_more_folds_than_patients_in_a_class_get_one_message(command):
    code, _, errors = command("run", "--dataset", "study.npz", "--folds", 13)
    assert (code, errors.count("Error"), "--folds 13 needs 13 patients" in errors) == (1, 1, True)
    assert not Path("runs").exists()


def test_a_dry_run_prices_every_fold(command):
    def price(*flags):
        job = "--dataset", "study.npz", "--folds", 2, "--backend", "fake_manila"
        return json.loads(command("run", *job, "--dry-run", "--json", *flags)[1])

    whole, parts = price(), [price("--fold", number) for number in (1, 2)]
    assert whole["images"] == 48
    assert whole["qpu_seconds"] == sum(part["qpu_seconds"] for part in parts) > 0
    assert whole["plans"][0]["rows"] == sum(part["plans"][0]["rows"] for part in parts)
