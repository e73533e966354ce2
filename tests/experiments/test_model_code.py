"""A model file gives the model that was trained, or is refused."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp
from qiskit.synthesis import LieTrotter, MatrixExponential, QDrift

from qiskit_qccnn import FilterCircuit, get_backend, reuploading_circuit, workflows
from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.experiments import load_job, load_model

STORED = Path(__file__).parent / "format_1_models"
SMALL = {"train_size": 40, "val_size": 20, "test_size": 20, "epochs": 1}
CODE = """
import torch
from torch import nn
from qiskit_qccnn import QuantumConv2d, reuploading_circuit

def model(architecture, circuit, backend):
    layer = QuantumConv2d(1, 4, 2, 2, circuit=reuploading_circuit(4, scale=1))
    return nn.Sequential(
        layer, nn.BatchNorm2d(4), nn.Tanh(), nn.Dropout(0.5), nn.Flatten(), nn.Linear(64, 10)
    )
"""
STEP = """
class Step(nn.Module):
    def __init__(self):
        super().__init__()
        {setup}

    def forward(self, x):
        return {result}
"""


def with_step(result, setup="pass"):
    return CODE.replace("nn.Dropout(0.5)", "Step()") + STEP.format(setup=setup, result=result)


def train(code, **settings):
    Path("own.py").write_text(code)
    return workflows.run(model="own.py", **SMALL, **settings).folder


def load(folder, code, backend="torch"):
    Path("edited.py").write_text(code)
    return load_model(folder, backend, model_code="edited.py")


def saved_logits(folder):
    rows = (folder / "test_predictions.csv").read_text().splitlines()
    columns = [k for k, name in enumerate(rows[0].split(",")) if name.startswith("logit_")]
    return np.loadtxt(rows[1:], delimiter=",", usecols=columns)


def scored_images():
    return load_dataset(load_job(None, **SMALL)).test.images


def test_an_edit_is_refused_if_it_changes_the_logits():
    folder = train(CODE)
    for edited in [
        CODE.replace("Tanh", "Sigmoid"),
        CODE.replace("scale=1", "scale=1.1"),
        CODE.replace("scale=1", "scale=1, encoding='ry'"),
        with_step("x.flip(2)"),
        with_step("1.02 * x"),
        with_step("x[0, 0, 0, 0, 0]"),
    ]:
        with pytest.raises(ValueError, match=r"not trained with edited\.py as it is now"):
            load(folder, edited)
    for harmless in [
        CODE.replace("def model", "# A comment.\ndef model").replace("layer", "quantum"),
        CODE.replace("0.5", "0.1"),
        with_step("x * (1 + 1e-5 * (1000 * x).sin())"),  # as another machine might round
    ]:
        logits = load(folder, harmless).logits(scored_images())
        np.testing.assert_allclose(logits, saved_logits(folder), atol=1e-4)


def test_the_back_end_plays_no_part_and_is_not_used():
    folder = train(CODE, shots=2, calibration="ibm_fez")
    for backend in get_backend("aer_simulator", shots=1), get_backend("ibm_fez"):
        state = torch.get_rng_state()
        model = load(folder, CODE, backend)
        assert (model.network[0].backend, backend.usage.rows) == (backend, 0)
        assert torch.equal(torch.get_rng_state(), state)


def test_a_filter_behind_the_stock_connector_is_probed_without_its_noise():
    code = """
from torch import nn
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_qccnn import FilterQNN

def model(architecture, circuit, backend):
    quantum = TorchConnector(FilterQNN(circuit, backend))
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 4), nn.Tanh(), quantum, nn.Linear(4, 10))
"""
    folder = train(code, calibration="ibm_fez")
    assert load(folder, code).logits(scored_images()).shape == (20, 10)
    with pytest.raises(ValueError, match="as it is now"):
        load(folder, code.replace("Tanh", "Sigmoid"))


def test_random_values_that_the_file_does_not_hold_are_noticed():
    code = with_step("x * self.mask", "self.mask = torch.rand(4, 4, 4)")
    with pytest.raises(ValueError, match="register_buffer"):
        load(train(code, seed=1), code)


@pytest.mark.parametrize("result", ["x + torch.randn_like(x)", "x.squeeze()"])
def test_a_network_with_quirks_still_loads(result):
    code = with_step(result)
    assert load(train(code), code).logits(scored_images()).shape == (20, 10)


def test_the_probe_owes_nothing_to_the_images():
    folders = [train(CODE, **settings) for settings in ({}, {"split_seed": 1})]
    first, second = (safetensors.torch.load_file(f / "model.safetensors") for f in folders)
    assert torch.equal(first["probe/patterns"], second["probe/patterns"])
    assert not torch.equal(first["probe/logits"], second["probe/logits"])


def test_robustness_takes_a_network_of_ones_own(command):
    folder = train(CODE)
    code, output, _ = command(
        "robustness", folder, "--model-code", "own.py", "--shots", 4, "--json"
    )
    assert (code, [trial["shots"] for trial in json.loads(output)["trials"]]) == (0, [4, None])


@pytest.mark.parametrize("settings", [{"classical": True}, {"model": "linear"}])
def test_a_classical_model_has_no_filter_to_analyse(command, settings):
    code, _, errors = command("analyze", workflows.run(**SMALL, **settings).folder)
    assert (code, "is a classical model, and has no filter" in errors) == (1, True)


@dataclass(frozen=True)
class Squares:
    num_pixels: int = 4
    num_values: int = 4

    def __call__(self, windows):
        return windows**2


def test_a_pixel_map_that_cannot_be_saved_is_refused_before_training():
    base, step = reuploading_circuit(4), Squares()
    circuit = FilterCircuit(base.circuit, base.input_params, base.weight_params, pixel_map=step)
    with pytest.raises(ValueError, match="cannot hold the pixel_map"):
        workflows.run(circuit=circuit, **SMALL)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "synthesis", [LieTrotter(preserve_order=False), QDrift(seed=0), MatrixExponential()]
)
def test_a_synthesis_that_qpy_cannot_hold_is_saved_as_its_gates(synthesis):
    x, circuit = ParameterVector("x", 4), QuantumCircuit(4)
    for qubit in range(4):
        circuit.ry(x[qubit], qubit)
    terms = SparsePauliOp(["IIXX", "IZZI", "YYII", "IIIZ"])
    circuit.append(PauliEvolutionGate(terms, 0.3, synthesis=synthesis), range(4))
    folder = workflows.run(circuit=FilterCircuit(circuit, x, []), **SMALL).folder
    logits = load_model(folder).logits(scored_images())
    np.testing.assert_allclose(logits, saved_logits(folder), atol=1e-5)


@pytest.mark.parametrize("nested", [False, True])
def test_delays_keep_their_units_in_a_model_file_and_a_qpy_file_is_refused(nested):
    x, circuit, pauses = ParameterVector("x", 4), QuantumCircuit(1), QuantumCircuit(1)
    pauses.delay(20, 0, unit="us")
    pauses.barrier()
    pauses.delay(300, 0)
    for pixel in x:
        circuit.rx(pixel, 0)
        circuit.compose(pauses.to_instruction() if nested else pauses, [0], inplace=True)
    folder = workflows.run(
        circuit=FilterCircuit(circuit, x, []), calibration="ibm_fez", **SMALL
    ).folder
    model = load_model(folder, get_backend("torch", calibration="ibm_fez"))
    delays = [g.operation for g in model.circuit.timed_gates if g.operation.name == "delay"]
    assert [(each.duration, each.unit) for each in delays] == [(20, "us"), (300, "dt")] * 4
    np.testing.assert_allclose(model.logits(scored_images()), saved_logits(folder), atol=1e-5)
    with open("filter.qpy", "wb") as file:
        qpy.dump(circuit, file)
    with pytest.raises(ValueError, match="unit QPY does not keep"):
        workflows.run(circuit="filter.qpy", **SMALL)


@pytest.mark.parametrize(("name", "code"), [("own", STORED / "own.py.txt"), ("trotter", None)])
def test_models_of_format_1_give_the_logits_that_they_gave(name, code):
    if code:
        Path("own.py").write_text(code.read_text())
    model = load_model(STORED / f"{name}.safetensors", model_code="own.py" if code else None)
    expected = json.loads((STORED / "logits.json").read_text())[name]
    images = torch.linspace(-1, 1, 128).view(2, 1, 8, 8)
    np.testing.assert_allclose(model.logits(images), expected, atol=1e-5)
