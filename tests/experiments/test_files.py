"""Job files, model files, and users' own circuits and models."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from qiskit import QuantumCircuit, qasm3, qpy
from qiskit.circuit import ParameterVector
from reference import random_filter

from qiskit_qccnn import QuantumLinear, get_backend
from qiskit_qccnn._files import shipped
from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.experiments import Trainer, load_job, load_model
from qiskit_qccnn.experiments.classifier import load_tensors
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.sources import load_circuit
from qiskit_qccnn.experiments.sweep_plan import load_sweep_plan
from qiskit_qccnn.workflows import run

SMALL = {"train_size": 40, "val_size": 20, "test_size": 20, "epochs": 1}

OWN = """
from qiskit.circuit import ParameterVector, QuantumCircuit
from torch import nn
from qiskit_qccnn import QuantumConv2d

def circuit(window):
    x, w = ParameterVector("x", window), ParameterVector("w", window)
    own = QuantumCircuit(window)
    for qubit in range(window):
        own.ry(x[qubit], qubit)
        own.crx(w[qubit], qubit, (qubit + 1) % window)
    return own

class Net(nn.Module):
    def __init__(self, architecture, circuit, backend):
        super().__init__()
        self.first = nn.Conv2d(1, 1, 3, padding=1)
        self.quantum = QuantumConv2d(1, 4, 2, 2, circuit=circuit, backend=backend)
        self.last = nn.Linear(64, architecture.outputs)

    def forward(self, images):
        return self.last(self.quantum(self.first(images)).flatten(1))
"""


def saved_logits(folder):
    with Path(folder, "test_predictions.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return torch.tensor([[float(v) for k, v in r.items() if k.startswith("logit")] for r in rows])


def images_of(result):
    return load_dataset(
        load_job(None, **SMALL, **{k: result.settings[k] for k in ("size", "normalisation")})
    ).test.images


@pytest.mark.parametrize(
    "settings",
    [
        {"encoding": "amplitude", "layers": 2},
        {"encoding": "higher_order", "entangled": False},
        {"circuit": "random", "filters": 3},
        {"classical": True},
        {"model": "linear"},
        {"model": "qcnn"},
        {"model": "kulkarni", "width": 0.1},
        {"model": "melanoma", "width": 0.1, "size": 12},
    ],
)
def test_a_saved_model_gives_the_runs_logits(settings):
    result = run(**SMALL, **settings)
    logits = load_model(result.folder).logits(images_of(result))
    torch.testing.assert_close(logits, saved_logits(result.folder))


def test_a_random_circuit_loads_in_a_new_process_and_moves_to_a_device(rng, tmp_path):
    while (circuit := random_filter(rng, 3, 15)).num_weights == 0:
        pass
    circuit.circuit.metadata = {"token": "a-secret"}
    size = {"size": 3, "model": "kulkarni", "width": 0.1, "learning_rate": 0.5}
    result = run(circuit=circuit, **SMALL, **size)
    images = images_of(result)
    np.save("images.npy", images)
    script = f"""
import numpy, torch
from qiskit_qccnn.experiments import load_model
model = load_model({str(result.folder)!r})
numpy.save("logits.npy", model.logits(torch.tensor(numpy.load("images.npy"))))
numpy.save("filter.npy", model.network.features(torch.eye(3)).detach())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    torch.testing.assert_close(torch.tensor(np.load("logits.npy")), saved_logits(result.folder))
    original = QuantumLinear(3, circuit.num_outputs, circuit=circuit)
    noisy = load_model(result.folder, get_backend("aer_simulator", calibration="ibm_fez"))
    original.weight = noisy.network.features.weight
    ideal = original(torch.eye(3)).detach()
    np.testing.assert_allclose(np.load("filter.npy"), ideal, atol=1e-6)
    assert 0 < (noisy.network.features(torch.eye(3)) - ideal).abs().max() < 1
    content = (result.folder / "model.safetensors").read_bytes()
    assert b"a-secret" not in content
    assert str(tmp_path).encode() not in content


def test_a_job_file_names_a_users_circuit_and_model_beside_it(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/own.py").write_text(OWN)
    (tmp_path / "study/job.toml").write_text('circuit = "own.py"\nmodel = "own.py:Net"\n')
    result = run("study/job.toml", **SMALL)
    with pytest.raises(ValueError, match="model_code"):
        load_model(result.folder)
    model, images = load_model(result.folder, model_code="study/own.py:Net"), images_of(result)
    assert model.circuit.circuit.count_ops()["crx"] == 4
    torch.testing.assert_close(model.logits(images), saved_logits(result.folder))
    inner = model.network[0]
    torch.testing.assert_close(model.feature_maps(images), inner.quantum(inner.first(images)))


@pytest.mark.parametrize("suffix", ["qpy", "qasm"])
def test_a_circuit_file_orders_its_parameters_by_number(suffix):
    x, w = ParameterVector("x", 12), ParameterVector("theta", 11)
    circuit = QuantumCircuit(1)
    for k in reversed(range(12)):
        circuit.rx(x[k], 0)
        circuit.ry(w[k % 11], 0)
    circuit.measure_all()
    with Path(f"own.{suffix}").open("wb") as file:
        qpy.dump(circuit, file) if suffix == "qpy" else file.write(qasm3.dumps(circuit).encode())
    loaded = load_circuit(f"own.{suffix}")
    for parameters, count in (loaded.input_params, 12), (loaded.weight_params, 11):
        assert [int("".join(filter(str.isdigit, p.name))) for p in parameters] == [*range(count)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("own.py", "circuits = 1", "Did you mean 'circuits'"),
        ("own.py", "circuit = 1", "not a circuit"),
        ("own.py", "1 / 0", "In own.py: ZeroDivisionError"),
        ("own.py", "import qiskit; circuit = qiskit.QuantumCircuit(1)", "has no inputs"),
        ("own.qpy", "QISKIT", "cannot be read"),
        ("own.qasm", "", "is empty"),
        ("own.qasm", "OPENQASM 3.0;\nqubit q;\nrx(x", "SyntaxError: line 3"),
        ("own.qasm", "nonsense", "In own.qasm"),
    ],
)
def test_a_bad_circuit_file(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(ValueError, match=message):
        load_circuit(name)


def test_a_damaged_or_later_model_file_is_refused():
    path = run(**SMALL).folder / "model.safetensors"
    tensors, _ = load_tensors(path, "model file", 2)
    Path("short").write_bytes(path.read_bytes()[:-9])
    safetensors.torch.save_file(tensors, "later", {"qiskit_qccnn": '{"format_version": 99}'})
    safetensors.torch.save_file(tensors, "foreign")
    for name, message in ("short", "damaged"), ("later", "Upgrade"), ("foreign", "not a model"):
        with pytest.raises(ValueError, match=message):
            load_model(name)


@pytest.mark.parametrize("name", [n for n in shipped("jobs", ".toml") if not n.startswith("ibm_")])
def test_each_shipped_job_trains(name, rng):
    """Its last variant and all its controls, for a step on made-up images of the job's own size."""
    *_, point = load_sweep_plan(name, seed=0).points()
    for job, *_ in point.jobs, *point.controls.values():
        shape = job.size if len(job.size or ()) == 3 else (28,) * (3 if "3d" in name else 2)
        arrays = {"images": rng.integers(256, size=(2, *shape), dtype=np.uint8), "labels": [0, 1]}
        splits = "train", "val", "test"
        np.savez("made.npz", **{f"{s}_{key}": a for s in splits for key, a in arrays.items()})
        changes = {"dataset": "made.npz", "epochs": 1, "train_size": None, "val_size": None}
        setup = Setup.of(job := job.model_copy(update=changes), load_dataset(job))
        network = setup.build(job.make_backend()).network
        before = [parameter.clone() for parameter in network.parameters()]
        Trainer(
            network, setup.data.train, setup.data.val, batch_size=2, learning_rate=0.01, seed=0
        ).run_epoch()
        assert any(not torch.equal(a, b) for a, b in zip(before, network.parameters(), strict=True))


def test_a_circuits_file_may_give_a_stock_qnn():
    Path("own.py").write_text(
        "from qiskit.circuit.library import real_amplitudes, z_feature_map\n"
        "from qiskit_machine_learning.neural_networks import EstimatorQNN\n"
        "features, ansatz = z_feature_map(4, parameter_prefix='p'), real_amplitudes(4, reps=1)\n"
        "circuit = EstimatorQNN(circuit=features.compose(ansatz),\n"
        "    input_params=features.parameters, weight_params=ansatz.parameters)\n"
    )
    circuit = load_job(circuit="own.py").make_circuit(4)
    assert (circuit.num_inputs, circuit.num_weights, circuit.num_outputs) == (4, 8, 1)


@pytest.mark.parametrize("given", ["scans", "scans/a.png"])
def test_images_in_place_of_a_model_are_told_what_a_model_is(given):
    Path("scans").mkdir()
    Path("scans/a.png").write_bytes(b"\x89PNG" * 9)
    with pytest.raises((ValueError, OSError), match="A model is a run's folder"):
        load_model(given)
