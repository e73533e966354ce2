import numpy as np
import pennylane as qml
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qiskit_qccnn import FilterCircuit, InputError, reuploading_circuit
from qiskit_qccnn.analysis import gradient_scaling, gradient_variance
from qiskit_qccnn.analysis.gradients import fall_per_qubit, repeated


def turns(qubits):
    circuit = QuantumCircuit(qubits)
    for qubit, weight in enumerate(ParameterVector("w", qubits)):
        circuit.ry(weight, qubit)
    return circuit


def parity(qubits):
    circuit = turns(qubits)
    return FilterCircuit(circuit, [], circuit.parameters, ["Z" * qubits])


@pytest.mark.parametrize("qubits", [1, 3, 5])
def test_a_product_of_cosines_halves_with_each_qubit(qubits):
    # A squared slope has a relative variance of 1.5**qubits - 1, and four errors are allowed.
    tolerance = 4 * np.sqrt((1.5**qubits - 1) / 5000)
    expected = np.full((1, qubits), 0.5**qubits)
    np.testing.assert_allclose(gradient_variance(parity(qubits)), expected, rtol=tolerance)


def test_rows_are_outputs_in_their_own_units():
    circuit = turns(3)
    observables = [SparsePauliOp(["IIZ", "III"], [3, 5]), "ZII"]
    found = gradient_variance(FilterCircuit(circuit, [], circuit.parameters, observables))
    np.testing.assert_allclose(found, [[4.5, 0, 0], [0, 0, 0.5]], rtol=0.04, atol=1e-20)
    chances = FilterCircuit(circuit, [], circuit.parameters, probabilities=[1])
    np.testing.assert_allclose(
        gradient_variance(chances), [[0, 1 / 8, 0]] * 2, rtol=0.04, atol=1e-20
    )


def test_the_same_draws_in_pennylane(rng):
    window, draws = rng.uniform(-1, 1, (1, 3)), rng.uniform(0, 2 * np.pi, (12, 6))

    @qml.qnode(qml.device("default.qubit"))
    def qnode(weights):
        for layer in weights.reshape(2, 1, 3):
            qml.AngleEmbedding(np.pi / 4 * window[0], range(3), "Y")
            qml.BasicEntanglerLayers(layer, range(3))
        return [qml.expval(qml.Z(wire)) for wire in range(3)]

    jacobian = qml.jacobian(lambda weights: qml.numpy.stack(qnode(weights)))
    expected = np.var([jacobian(qml.numpy.array(row)) for row in draws], 0, ddof=1)
    circuit = reuploading_circuit(3, encoding="ry", layers=2)
    found = gradient_variance(circuit, samples=12, inputs=window, weights=draws)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_seed_repeats_and_bad_input_is_refused():
    first, again, other = (gradient_variance(turns(2), samples=9, seed=s) for s in (1, 1, 2))
    assert (first == again).all()
    assert not np.allclose(first, other)
    assert gradient_variance(QuantumCircuit(2), samples=2).shape == (2, 0)
    with pytest.raises(InputError, match="samples"):
        gradient_variance(turns(1), samples=1)


def test_a_repeated_circuit_is_one_of_more_layers():
    deep, twice = reuploading_circuit(3, layers=2), repeated(reuploading_circuit(3), 2)
    np.testing.assert_allclose(*(gradient_variance(each, samples=9) for each in (deep, twice)))


def test_scaling_tells_a_plateau_from_none(monkeypatch):
    monkeypatch.setattr("qiskit_qccnn.analysis.gradients.MOST_QUBITS", 6)

    def local(qubits):
        circuit = turns(qubits)
        return FilterCircuit(circuit, [], circuit.parameters)

    flat, falling = (gradient_scaling(build(2), build) for build in (local, parity))
    assert [point[:2] for point in flat] == [(q, r) for q in (2, 4, 6) for r in (1, 2, 4, 8)]
    assert fall_per_qubit(flat, 8) == pytest.approx(1, abs=0.05)
    assert fall_per_qubit(falling, 8) == pytest.approx(2, abs=0.3)
    assert gradient_scaling(parity(2), parity, max_seconds=1e-9) == []
