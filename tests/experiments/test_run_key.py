"""Stored sweeps, checkpoints and journals find their runs by these keys, so none may change."""

import pytest

from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.experiments import Job, load_job
from qiskit_qccnn.experiments.run_key import RunKey, run_key
from qiskit_qccnn.experiments.setup import Setup

FIRST_DEFAULTS = {
    "hidden_seed": 0,
    "max_gate_error": 0.03,
    "max_readout_error": 0.1,
    "twirling": "off",
    "decoupling": "off",
    "fractional_gates": False,
    "device_epochs": 0,
    "backend": "torch",
    "mitigation": False,
    "gradient": "auto",
    "plan": "packed",
    "epochs": 20,
    "batch_size": 8,
    "optimiser": "adam",
    "learning_rate": 0.001,
    "schedule": "constant",
    "class_weights": False,
    "augment": False,
    "flips": True,
    "best_by": "accuracy",
    "seed": 0,
    "model": "qccnn",
    "classical": False,
    "random_features": False,
    "trainable": True,
    "filters": 1,
    "kernel_size": 2,
    "stride": 2,
    "activation": "relu",
    "width": 1,
    "fine_tune": False,
    "fit_threshold": False,
    "normalisation": "symmetric",
}


def key_of(**settings):
    job = load_job(train_size=20, **settings)
    return run_key(Setup.of(job, load_dataset(job)), None)


@pytest.mark.parametrize(
    ("settings", "earlier", "current"),
    [
        ({}, "1af554bef4fa823c", "80749b8958b0f308"),
        ({"model": "linear"}, "28621cfe0055a437", "528367aed5efa9b3"),
        ({"classical": True}, "a6c97cce31242c0a", "285f3b7f45e9ddef"),
        ({"backend": "ibm_kingston"}, "838ea150f3d856ae", "8d694620d60aaeea"),
    ],
)
def test_keys_stay_as_they_were_stored(settings, earlier, current):
    key = key_of(**settings)
    assert (key.earlier[:16], key.current[:16]) == (earlier, current)


@pytest.mark.parametrize("settings", [{"augment": True}, {"fit_threshold": True}])
def test_a_run_with_a_later_setting_is_taken_for_no_earlier_run(settings):
    key = key_of(**settings)
    assert key.earlier is None
    assert key.current != key_of().current


def test_stored_work_keeps_the_key_that_it_has():
    key = RunKey("new", "old")
    stores = [], ["old"], ["new"], ["old", "new"]
    assert [key.stored_as(store.__contains__) for store in stores] == ["new", "old", "new", "new"]


def test_no_declared_default_has_changed():
    """A key leaves out a setting at its default, so another default would rename stored runs."""
    defaults = {key: Job.model_fields[key].default for key in FIRST_DEFAULTS}
    assert defaults == FIRST_DEFAULTS
