import itertools

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.neural_networks import EffectiveDimension
from reference import directional_derivative, linear_outputs, random_filter

from qiskit_qccnn import (
    FilterCircuit,
    FilterQNN,
    pooling_circuit,
    reuploading_circuit,
    simple_pooling_circuit,
)
from qiskit_qccnn.analysis import (
    effective_dimension,
    fisher_information,
    independent_weights,
    inert_weights,
)


def abbas_circuit(encoding):
    circuit, weights = encoding.copy(), ParameterVector("w", 40)
    for layer in range(10):
        for control, target in itertools.combinations(range(4), 2) if layer else []:
            circuit.cx(control, target)
        for qubit in range(4):
            circuit.ry(weights[4 * layer + qubit], qubit)
    return FilterCircuit(circuit, encoding.parameters, weights, "ZZZZ")


@pytest.mark.parametrize(
    ("encoding", "published"),
    [
        (zz_feature_map(4, reps=2), [0.8211, 0.8624, 0.8984, 0.9211]),
        (z_feature_map(4, reps=1), [0.6744, 0.7182, 0.7715, 0.8146]),
    ],
)
def test_the_numbers_of_abbas_et_al(encoding, published, rng):
    fisher = fisher_information(
        abbas_circuit(encoding), inputs=rng.normal(size=(100, 4)), weights=(0, 1), seed=rng
    )
    found = [effective_dimension(fisher, 10**power) for power in (3, 4, 5, 6)]
    # Their draw and ours each scatter by about 0.005.
    np.testing.assert_allclose(found, published, atol=0.02)


def slow_fisher(circuit, inputs, weights, directions):
    """The matrix between ``directions``, by finite differences of ``Statevector``."""
    low, high = circuit.bounds

    def chances(point):
        return (linear_outputs(circuit, inputs, point[None]) - low) / np.maximum(high - low, 1e-9)

    slopes = np.array([directional_derivative(chances, weights, d) for d in directions])
    variance = np.maximum(chances(weights) * (1 - chances(weights)), 1e-9)
    return np.einsum("awo,bwo->ab", slopes / variance, slopes) / len(inputs)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 6, "tree"])
def test_fisher_information_equals_finite_differences(width, rng):
    circuit = simple_pooling_circuit(14) if width == "tree" else random_filter(rng, width, 14)
    inputs = rng.normal(size=(3, circuit.num_inputs))
    weights, directions = rng.normal(size=(2, 2, circuit.num_weights))
    found = fisher_information(circuit, samples=2, windows=3, inputs=inputs, weights=weights)
    expected = slow_fisher(circuit, inputs, weights[1], directions)
    np.testing.assert_allclose(directions @ found[1] @ directions.T, expected, atol=1e-5)


def test_slices_of_the_work_add_up(rng, monkeypatch):
    circuit = reuploading_circuit(3, layers=2)
    options = {"samples": 5, "windows": 11}
    whole = fisher_information(circuit, **options)
    monkeypatch.setattr("qiskit_qccnn.analysis.slopes._NANOSECONDS_AT_ONCE", 3e4)
    np.testing.assert_allclose(fisher_information(circuit, **options), whole, atol=1e-10)


def test_effective_dimension_equals_that_of_qiskit_machine_learning(rng):
    circuit = reuploading_circuit(2, encoding="ry", layers=2)
    inputs, weights = rng.normal(size=(6, 2)), rng.uniform(0, 6, (5, 4))
    theirs = EffectiveDimension(FilterQNN(circuit, "torch"), weights, inputs)
    ours = effective_dimension(circuit, 5000, samples=5, windows=6, inputs=inputs, weights=weights)
    assert 4 * ours == pytest.approx(theirs.get_effective_dimension(5000))


def test_one_rotation_carries_one_unit_of_information():
    circuit = QuantumCircuit(1)
    circuit.rx(Parameter("θ"), 0)
    with torch.inference_mode():
        np.testing.assert_allclose(fisher_information(circuit), np.ones((100, 1, 1)), atol=1e-6)
    scaled = FilterCircuit(circuit, [], circuit.parameters, SparsePauliOp(["Z", "I"], [3, 5]))
    np.testing.assert_allclose(fisher_information(scaled), 1, atol=1e-6)
    assert fisher_information(circuit, samples=1, weights=[[0.0]]) == 0  # a certain outcome


def test_the_error_bar_matches_the_scatter_between_seeds():
    circuit = reuploading_circuit(2, encoding="ry", layers=2)
    runs = [effective_dimension(circuit, windows=10, seed=seed) for seed in range(30)]
    assert 0.55 < np.std(runs, ddof=1) / np.mean([run.error for run in runs]) < 1.6


def test_weights_without_effect_in_the_papers_circuits():
    assert inert_weights(reuploading_circuit(4, layers=3)) == []
    twice = reuploading_circuit(8, ansatz="strongly", ansatz_reps=2)
    assert inert_weights(twice) == list(range(26, 48, 3))  # the last layer's RZ
    assert inert_weights(pooling_circuit(16)) == list(range(2, 90, 6))  # each source's RZ
    kulkarni = reuploading_circuit(2, ansatz_reps=3, scale=1)
    assert (inert_weights(kulkarni), independent_weights(kulkarni)) == ([], 3)


def test_a_faint_effect_in_a_wide_circuit_is_still_an_effect():
    # Its one output is a product of 48 cosines, and so about 1e-14 at random weights.
    ring = reuploading_circuit(48)
    last = FilterCircuit(ring.circuit, ring.input_params, ring.weight_params, ring.observables[-1])
    assert inert_weights(last) == []


def test_a_circuit_whose_weights_do_nothing_has_no_dimension():
    circuit = QuantumCircuit(2)
    circuit.ry(0.4, 0)
    circuit.rz(Parameter("a"), 0)
    circuit.crx(Parameter("b"), 1, 0)
    assert effective_dimension(circuit) == 0
    assert (inert_weights(circuit), independent_weights(circuit)) == ([0, 1], 0)
    fixed = reuploading_circuit(2, ansatz_reps=0)
    assert (inert_weights(fixed), independent_weights(fixed)) == ([], 0)
    with pytest.raises(ValueError, match="no weights"):
        effective_dimension(fixed)


@pytest.mark.parametrize("options", [{"n": 10}, {"n": 2.5}, {"gamma": 0}, {"windows": 0}])
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must"):
        effective_dimension(reuploading_circuit(2), **options)


def test_metrics_whose_matrices_would_not_fit_are_refused():
    circuit = reuploading_circuit(4, layers=20, ansatz_reps=30)
    for metric in fisher_information, independent_weights:
        with pytest.raises(ValueError, match="too many weights"):
            metric(circuit)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda circuit: inert_weights(circuit, seed=-1), "seed must be"),
        (lambda circuit: fisher_information(circuit, seed=1.5), "seed must be"),
        (lambda circuit: effective_dimension(np.zeros((3, 3))), "samples, P, P"),
    ],
)
def test_a_mistaken_argument_is_named(call, said):
    with pytest.raises(ValueError, match=said):
        call(reuploading_circuit(2))


def test_a_layers_own_weight_can_be_given():
    circuit, weight = reuploading_circuit(2), torch.rand(1, 2, requires_grad=True)
    found = [fisher_information(circuit, weights=w) for w in (weight, weight.tolist())]
    np.testing.assert_array_equal(*found)
