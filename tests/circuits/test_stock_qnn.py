"""Filters from Qiskit Machine Learning's networks, against those networks themselves."""

import numpy as np
import pytest
import torch
from qiskit import ClassicalRegister, transpile
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from reference import through_layer

from qiskit_qccnn import FilterQNN, InputError, reuploading_circuit
from qiskit_qccnn.circuits import from_qnn

SHOTS = 10_000
FEATURES, ANSATZ = zz_feature_map(3, reps=1), real_amplitudes(3, reps=1)


def parts(features=FEATURES):
    roles = {"input_params": list(features.parameters), "weight_params": list(ANSATZ.parameters)}
    return features.compose(ANSATZ), roles


def compare(qnn, rng, tolerance):
    x, w = rng.normal(size=(2, qnn.num_inputs)), rng.normal(size=qnn.num_weights)
    found = through_layer(from_qnn(qnn), "torch", 1)(torch.tensor(x), torch.tensor(w)[None])
    # Unless its register is measure_all()'s, a SamplerQNN pools the shots of a whole batch.
    expected = np.array([qnn.forward(window, w).ravel() for window in x])
    np.testing.assert_allclose(found, expected[:, : found.shape[1]], atol=tolerance)
    assert not expected[:, found.shape[1] :].any()
    return found.shape[1]


@pytest.mark.parametrize("features", [FEATURES, raw_feature_vector(8)])
@pytest.mark.parametrize("observables", [None, [SparsePauliOp("XIZ"), SparsePauliOp("IYY", 2)]])
def test_estimator_qnn(features, observables, rng):
    circuit, roles = parts(features)
    options = {"estimator": StatevectorEstimator(), "default_precision": 0.0}
    compare(EstimatorQNN(circuit=circuit, observables=observables, **roles, **options), rng, 1e-9)


def measuring(qubits, bits, size):
    def change(circuit):
        circuit.add_register(ClassicalRegister(size))
        circuit.measure(qubits, bits)
        return circuit

    return change


def routed(circuit):
    line = [[0, 1], [1, 2], [2, 3]]
    return transpile(circuit, coupling_map=line, initial_layout=[3, 0, 1], seed_transpiler=0)


@pytest.mark.parametrize(
    ("change", "options", "outputs"),
    [
        (lambda c: c, {}, 8),
        (lambda c: c.measure_all(inplace=False), {}, 8),
        (routed, {}, 8),
        (measuring([2, 0], [0, 1], 2), {}, 4),
        (measuring([2, 0], [2, 1], 3), {}, 8),
        (lambda c: c, {"interpret": lambda k: k.bit_count() % 2, "output_shape": 2}, 2),
        (routed, {"interpret": lambda k: (k % 3, k // 5), "output_shape": (4, 2)}, 8),
    ],
)
def test_sampler_qnn(change, options, outputs, rng):
    circuit, roles = parts()
    sampler = SamplerV2(default_shots=SHOTS, seed=0)
    qnn = SamplerQNN(circuit=change(circuit), sampler=sampler, **roles, **options)
    assert compare(qnn, rng, 2 / SHOTS**0.5) == outputs  # four standard errors at the most


def test_sampler_qnn_that_reads_a_mid_circuit_result(rng):
    circuit, roles = parts()
    circuit = measuring([0], [0], 3)(circuit)
    with circuit.if_test((0, 1)):
        circuit.h([0, 1])
    circuit.measure([0, 1], [1, 2])
    sampler = SamplerV2(default_shots=SHOTS, seed=0)
    compare(SamplerQNN(circuit=circuit, sampler=sampler, **roles), rng, 2 / SHOTS**0.5)


def test_sampler_qnn_on_raw_features(rng):
    circuit, roles = parts(raw_feature_vector(8))
    sampler = StatevectorSampler(default_shots=SHOTS, seed=0)
    compare(SamplerQNN(circuit=circuit, sampler=sampler, **roles), rng, 2 / SHOTS**0.5)


def test_a_filters_own_network_keeps_its_pixel_map():
    circuit = reuploading_circuit(4, encoding="amplitude")
    assert from_qnn(FilterQNN(circuit)) is circuit


def test_an_interpret_that_leaves_the_output_shape_is_refused():
    circuit, roles = parts()
    with pytest.raises(InputError, match="indices into its output_shape"):
        from_qnn(SamplerQNN(circuit=circuit, **roles, interpret=lambda k: k, output_shape=2))
