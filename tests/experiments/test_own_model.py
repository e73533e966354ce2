"""A network of the user's own either follows its job or is refused."""

from pathlib import Path

import pytest
import torch

from qiskit_qccnn import get_backend, workflows
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.experiments.classifier import load_filter

SMALL = {"train_size": 40, "val_size": 20, "test_size": 20, "epochs": 1}
MODELS = """
from torch import nn
from qiskit_qccnn import QuantumConv2d, reuploading_circuit
from qiskit_qccnn.circuits import without_entanglement

def around(layer):
    return nn.Sequential(layer, nn.Flatten(), nn.Linear(64, 10))

def fixed(architecture, circuit, backend):
    return around(QuantumConv2d(1, 4, 2, 2, circuit=reuploading_circuit(4, layers=2)))

def following(architecture, circuit, backend):
    return around(architecture.convolution(1, circuit, backend))

def derived(architecture, circuit, backend):
    return following(architecture, without_entanglement(circuit), backend)

def plain(architecture, circuit, backend):
    return around(nn.Identity())

def broken(architecture, circuit, backend):
    return nn.Sequential(nn.Flatten(), nn.Linear(5, 10))

def narrow(architecture, circuit, backend):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 3))

instance = nn.Linear(64, 10)
"""


@pytest.fixture
def run():
    Path("own.py").write_text(MODELS)
    return lambda name, **settings: workflows.run(model=f"own.py:{name}", **SMALL, **settings)


@pytest.mark.parametrize(
    "settings", [{"shots": 4, "calibration": "ibm_fez"}, {"trainable": False}, {"shots": 4}]
)
def test_a_layer_made_by_hand_runs_as_the_jobs_own_would(run, settings):
    own, usual = run("fixed", **settings), run("following", layers=2, **settings)
    assert own.history == usual.history != run("fixed").history
    assert own.execution.model_dump(exclude={"seconds"}) == usual.execution.model_dump(
        exclude={"seconds"}
    )
    assert load_filter(own.folder).num_weights == 8


def test_a_loaded_network_moves_to_the_back_end(run):
    folder, images = run("fixed").folder, torch.rand(2, 1, 8, 8)
    exact, sampled = (
        load_model(folder, get_backend("torch", shots=shots), model_code="own.py:fixed")
        for shots in (None, 1)
    )
    assert not torch.allclose(exact.logits(images), sampled.logits(images), atol=0.01)
    with pytest.raises(ValueError, match=r"not trained with own\.py:plain"):
        load_model(folder, model_code="own.py:plain")


def test_a_filter_derived_from_the_jobs_circuit_is_allowed(run):
    assert run("derived", encoding="ry").history != run("derived").history


def test_no_noise_is_recorded_without_a_quantum_layer(run):
    execution = run("plain", calibration="ibm_fez").execution
    assert (execution.calibration, execution.qubits, execution.gradients) == (None, None, None)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("fixed", {"classical": True}, "no classical twin"),
        ("fixed", {"encoding": "ry"}, "does not use the job's circuit"),
        ("fixed", {"entangled": False}, "does not use the job's circuit"),
        ("broken", {}, r"images \(2, 1, 8, 8\) into logits \(2, 10\), but raised RuntimeError"),
        ("narrow", {}, r"but gave \(2, 3\)"),
        ("instance", {}, "a function or a class"),
    ],
)
def test_what_a_network_cannot_do_is_refused_before_training(run, name, settings, message):
    with pytest.raises(ValueError, match=message):
        run(name, **settings)
    assert not Path("runs").exists()
