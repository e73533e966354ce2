"""Probabilities as a filter's outputs, on every back end."""

import numpy as np
import pytest
import torch
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparseObservable
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import SamplerQNN
from reference import check_against_statevector, linear_outputs, random_filter, through_layer

from qiskit_qccnn import (
    FilterCircuit,
    FilterQNN,
    FilterSamplerQNN,
    InputError,
    QuantumLinear,
    get_backend,
    reuploading_circuit,
    workflows,
)
from qiskit_qccnn.circuits import without_entanglement
from qiskit_qccnn.circuits.filter import spelling
from qiskit_qccnn.experiments import load_model


def reading(base, qubits):
    parts = base.circuit, base.input_params, base.weight_params
    return FilterCircuit(*parts, probabilities=qubits, pixel_map=base.pixel_map)


def as_projectors(circuit):
    """The same outputs by the way of observables."""
    qubits = circuit.probabilities
    terms = [(f"{k:0{len(qubits)}b}"[::-1], qubits, 1) for k in range(circuit.num_outputs)]
    projectors = [SparseObservable.from_sparse_list([t], circuit.num_qubits) for t in terms]
    return FilterCircuit(circuit.circuit, circuit.input_params, circuit.weight_params, projectors)


BASE = reuploading_circuit(3, encoding="ry", ansatz="strongly")
THREE = reading(BASE, [2, 0, 1])


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits(seed):
    rng = np.random.default_rng(seed)
    width = 1 + seed % 6
    qubits = rng.permutation(width)[: rng.integers(width) + 1]
    circuit = reading(random_filter(rng, width, 12), qubits)
    windows = 2 if seed % 2 else 500
    check_against_statevector(through_layer(circuit, "torch"), circuit, rng, windows=windows)


@pytest.mark.parametrize(
    ("pixels", "encoding", "qubits"),
    [(10, "rx", range(10)), (16, "ry", [15, 3]), (8, "amplitude", [2, 0]), (3, "threshold", [1])],
)
def test_built_in_circuits(pixels, encoding, qubits, rng):
    circuit = reading(reuploading_circuit(pixels, encoding=encoding), qubits)
    check_against_statevector(through_layer(circuit, "torch", 1), circuit, rng, filters=1)


@pytest.mark.parametrize(
    "backend",
    [
        lambda: "aer_simulator",
        lambda: get_backend("aer_simulator", gradient="shift"),
        lambda: get_backend("torch", gradient="shift", grid=True),
        StatevectorEstimator,
    ],
)
def test_exact_back_ends(backend, rng):
    circuit = reading(BASE, [2, 0])
    check_against_statevector(through_layer(circuit, backend(), 1), circuit, rng, filters=1)


@pytest.mark.parametrize("name", ["torch", "aer_simulator"])
def test_shots_are_multinomial(name, rng):
    x, w, shots, count = rng.normal(size=(1, 3)), rng.normal(size=(1, 9)), 50, 4000
    function = through_layer(THREE, get_backend(name, shots=shots, seed=0), 1)
    found = function(torch.tensor(x).expand(count, -1), torch.tensor(w)).numpy()
    (exact,) = linear_outputs(THREE, x, w)
    np.testing.assert_allclose(found * shots, (found * shots).round(), atol=1e-9)
    np.testing.assert_allclose(found.mean(0), exact, atol=2 / (shots * count) ** 0.5)
    covariance = np.diag(exact) - np.outer(exact, exact)
    np.testing.assert_allclose(shots * np.cov(found.T), covariance, atol=0.025)


@pytest.mark.parametrize("mitigation", [False, True])
@pytest.mark.parametrize(
    ("name", "shots"), [("torch", None), ("aer_simulator", None), ("torch", 200), ("fake_fez", 200)]
)
def test_noise_and_mitigation_equal_those_of_projectors(name, shots, mitigation, rng):
    """Both are routed alike and draw the same shots, as they read the same qubits in order."""
    circuit = reading(BASE, [0, 1, 2])
    leaves = [torch.tensor(rng.normal(size=size), requires_grad=True) for size in [(2, 3), (1, 9)]]
    results, slope = [], torch.randn(2, 8, dtype=torch.float64)
    for each in circuit, as_projectors(circuit):
        options = {"shots": shots, "mitigation": mitigation, "seed": 0}
        values = through_layer(each, get_backend(name, calibration="ibm_fez", **options), 1)(
            *leaves
        )
        results.append([values, *torch.autograd.grad(values, leaves, slope)])
    torch.testing.assert_close(*results, atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", ["torch", "fake_fez"])
def test_mitigation_keeps_the_order_and_comes_nearer_the_ideal(name, rng):
    x, w, errors = rng.normal(size=(6, 3)), rng.normal(size=(1, 9)), []
    for mitigation in False, True:
        options = {"calibration": "ibm_fez", "shots": 100_000, "seed": 0}
        function = through_layer(THREE, get_backend(name, mitigation=mitigation, **options), 1)
        found = function(torch.tensor(x), torch.tensor(w)).numpy()
        np.testing.assert_allclose(found.sum(1), 1)
        errors.append(np.abs(found - linear_outputs(THREE, x, w)).mean())
    assert errors[1] < errors[0] < 0.02


@pytest.mark.parametrize(
    "options", [{}, {"interpret": lambda k: (k % 2, k // 3), "output_shape": (2, 3)}]
)
def test_the_sampler_qnn_against_the_stock_one(options, rng):
    circuit, x, w = reading(BASE, [0, 1, 2]), rng.normal(size=(2, 3)), rng.normal(size=9)
    roles = {"input_params": list(BASE.input_params), "weight_params": list(BASE.weight_params)}
    stock = SamplerQNN(circuit=BASE.circuit, input_gradients=True, **roles, **options)
    ours = FilterSamplerQNN(circuit, **options)
    np.testing.assert_allclose(ours.forward(x, w), stock.forward(x, w), atol=1e-3)
    for found, expected in zip(ours.backward(x, w), stock.backward(x, w), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_layer_gives_its_sampler_qnn_to_the_stock_connector():
    layer, x, slope = QuantumLinear(3, 8, circuit=THREE), torch.rand(4, 3), torch.randn(4, 8)
    connector = TorchConnector(layer.to_qnn(), layer.weight[0].tolist())
    for module in layer, connector:
        module(x).backward(slope)
    torch.testing.assert_close(connector.weight.grad, layer.weight.grad[0], atol=1e-5, rtol=0)
    with pytest.raises(InputError, match="Use FilterSamplerQNN"):
        FilterQNN(THREE)
    with pytest.raises(InputError, match="Use FilterQNN"):
        FilterSamplerQNN(BASE)


def test_a_model_file_a_control_and_a_key_keep_the_qubits():
    base = reuploading_circuit(4)
    circuit = reading(base, [3, 1])
    stored = load_model(workflows.run(circuit=circuit, epochs=1, train_size=20).folder).circuit
    assert stored.probabilities == without_entanglement(circuit).probabilities == (3, 1)
    assert spelling(stored) == spelling(circuit) != spelling(reading(base, [1, 3]))


@pytest.mark.parametrize(
    ("qubits", "message"),
    [
        ([], "each once"),
        ([1, 1], "each once"),
        ([13], "circuit's 13 qubits"),
        ([-1], "whole number"),
        (True, "must list qubits"),
        (range(13), "the limit is 12"),
    ],
)
def test_bad_qubits(qubits, message):
    with pytest.raises(InputError, match=message):
        reading(reuploading_circuit(13), qubits)


def test_observables_and_probabilities_exclude_each_other():
    with pytest.raises(InputError, match="not both"):
        FilterCircuit(BASE.circuit, BASE.input_params, BASE.weight_params, "ZZZ", probabilities=[0])
