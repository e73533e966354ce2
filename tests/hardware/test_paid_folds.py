"""A run with folds against the loopback service. One cap covers all of them."""

import json

import pytest
from hardware.server import nth

from qiskit_qccnn import workflows
from qiskit_qccnn.circuits.angles import AngleMap


def test_a_cap_that_covers_only_some_folds_is_refused_before_training(ibm, run):
    code, _, err = run("--folds", 3, cap=8)
    assert (code, "Epoch" in err, ibm.jobs) == (1, False, [])
    assert run("--folds", 3, "--fold", 1, cap=8)[0] == 0


def test_the_folds_queue_together_and_are_paid_for_once(ibm, run):
    ibm.holding = True
    code, out, _ = run("--folds", 3, "--no-wait", "--json")
    assert (code, len(json.loads(out)["pending"]), len(ibm.jobs)) == (75, 3, 3)
    ibm.holding = False
    code, out, err = run("--folds", 3, "--json", cap=None)
    assert (code, "Epoch" in err) == (0, False)
    first, again = json.loads(out), json.loads(run("--folds", 3, "--json", cap=None)[1])
    assert first["folder"] != again["folder"]
    assert first["test"] == again["test"]
    assert len(first["execution"]["job_ids"]) == len(ibm.jobs) == 3


def test_epochs_on_the_device_are_not_bought_again_after_a_wait(ibm, run):
    flags = "--folds", 2, "--device-epochs", 1, "--train-size", 2, "--frozen", "--json"
    ibm.holding = True
    assert run(*flags, "--no-wait")[0] == 75
    ibm.holding = False
    first, bought = json.loads(run(*flags)[1]), len(ibm.jobs)
    assert json.loads(run(*flags)[1])["test"] == first["test"]
    assert len(ibm.jobs) == bought


def test_a_fold_that_asks_for_other_rows_than_before_is_not_paid_again(ibm, run, monkeypatch):
    ibm.before = nth("POST jobs", 2, 409)
    assert run("--folds", 2, "--out", "first")[0] == 1
    with monkeypatch.context() as patch:
        _compute_differently(patch)
        code, _, err = run("--folds", 2, "--out", "other")
    assert (code, "first machine" in err, len(ibm.jobs)) == (1, True, 1)
    assert (run("--folds", 2, "--out", "first")[0], len(ibm.jobs)) == (0, 2)


def test_nor_is_a_run_with_a_name_of_the_users(ibm, dataset, monkeypatch):
    settings = {"dataset": dataset, "epochs": 1, "backend": "ibm_heron", "max_qpu_seconds": 200}
    settings |= {"run_name": "study"}
    for seed in 0, 1:
        workflows.run(**settings, seed=seed)
    _compute_differently(monkeypatch)
    with pytest.raises(OSError, match="first machine"):
        workflows.run(**settings, seed=0)
    assert len(ibm.jobs) == 2


def _compute_differently(patch):
    """Every angle is off by more than the journal takes for rounding."""
    angles = AngleMap.__call__
    patch.setattr(AngleMap, "__call__", lambda *given: angles(*given) + 0.01)
