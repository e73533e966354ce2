"""Users' own circuits: lowering, angle expressions, the grid, and what is refused."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import (
    PauliEvolutionGate,
    RYGate,
    UnitaryGate,
    efficient_su2,
    zz_feature_map,
)
from qiskit.quantum_info import SparsePauliOp, random_clifford, random_unitary
from reference import STANDARD_GATES, check_against_statevector, through_layer

from qiskit_qccnn import FilterCircuit, InputError, reuploading_circuit
from qiskit_qccnn.circuits import find_grid

X, W = ParameterVector("x", 2), ParameterVector("w", 4)


def between_rotations(*operations):
    """A filter in which any change to ``operations`` shows in the outputs."""
    width = max(1, *(operation.num_qubits for operation in operations))
    circuit = QuantumCircuit(width)
    for qubit in range(width):
        circuit.u(X[qubit % 2] + qubit, 0.7 + qubit, 0.2, qubit)
    for operation in operations:
        circuit.append(operation, range(operation.num_qubits)[::-1])
    for qubit in range(width):
        circuit.u(1.1 + qubit, 0.3, 0.9 * qubit + 0.4, qubit)
    return FilterCircuit(circuit, X, W)


@pytest.mark.parametrize("backend", ["torch", "aer_simulator"])
@pytest.mark.parametrize("name", STANDARD_GATES)
def test_every_standard_gate(name, backend, rng):
    gate = STANDARD_GATES[name]
    fixed = gate.base_class(*rng.normal(size=len(gate.params)))
    circuit = between_rotations(gate.base_class(*W[: len(gate.params)]), fixed)
    check_against_statevector(
        through_layer(circuit, backend, 1), circuit, rng, windows=1, filters=1
    )


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")  # from the reference
def test_composite_operations(rng):
    impostor = QuantumCircuit(1, name="rx")
    impostor.ry(2 * W[3], 0)
    circuit = between_rotations(
        zz_feature_map(2).assign_parameters(X).to_gate(),
        efficient_su2(2, ["ry"], reps=1).assign_parameters(W).to_instruction(),
        UnitaryGate(random_unitary(4, seed=1)),
        random_clifford(3, seed=2),
        RYGate(W[0]).control(2, ctrl_state=1, annotated=False),
        RYGate(0.4).control(1, annotated=True),
        PauliEvolutionGate(SparsePauliOp("XYZ"), W[1]),
        impostor.to_gate(),
    )
    check_against_statevector(through_layer(circuit, "torch"), circuit, rng)


def random_expression(rng, depth):
    if not depth:
        return [*X, *W][rng.integers(6)]
    a, b = random_expression(rng, depth - 1), random_expression(rng, rng.integers(depth))
    c, positive = float(rng.normal()), a * a + 0.5
    kinds = [a + b, a - b, a * b, c * a, c - a, -a, b / positive, c / positive, a**2, 2 ** a.sin()]
    kinds += [positive ** b.cos(), positive.log(), a.sin().exp(), a.arctan(), a.conjugate(), abs(a)]
    kinds += [(a.sin() / 2).arcsin(), (a.cos() / 2).arccos(), a.sin().tan(), a.sign() * b, 1e-7 * a]
    return kinds[rng.integers(len(kinds))]


@pytest.mark.parametrize("seed", range(10))
def test_angles_equal_qiskits_own_binding(seed):
    rng, circuit = np.random.default_rng(seed), QuantumCircuit(1)
    expressions = [random_expression(rng, 3) for _ in range(25)]
    for expression in expressions:
        circuit.rx(expression, 0)
    x, w = rng.normal(size=(2, 2, 3)), rng.normal(size=(2, 4, 1))
    angles = FilterCircuit(circuit, X, W).angles(torch.tensor(x), torch.tensor(w))
    values = dict(zip([*X, *W], [*x[1, :, 2], *w[1, :, 0]], strict=True))
    expected = [complex(expression.bind_all(values)).real for expression in expressions]
    np.testing.assert_allclose(angles[1, :, 2], expected, atol=1e-9)


@pytest.mark.parametrize("backend", ["torch", "aer_simulator"])
def test_names_make_no_difference(backend):
    def outputs(names):
        parameters, circuit = [Parameter(name) for name in names], QuantumCircuit(2)
        for k, parameter in enumerate(parameters):
            circuit.ry((k + 1) * parameter, k % 2)
            circuit.cx(k % 2, 1 - k % 2)
        function = through_layer(FilterCircuit(circuit, parameters[:2], parameters[2:]), backend, 1)
        return function(torch.tensor([0.3, 0.9]), torch.tensor([[1.4, 2.2]]))

    assert torch.equal(outputs("abcd"), outputs(["x10", "x2", "a + b", "θ[0]"]))


def single_qubit(*angles):
    circuit = QuantumCircuit(1)
    for angle in angles:
        circuit.rx(angle, 0)
        circuit.h(0)
    return FilterCircuit(circuit, X[:1], W)


def test_grid_sizes():
    assert [find_grid(reuploading_circuit(4, layers=n)).size for n in (1, 2)] == [81, 625]
    assert find_grid(single_qubit(2 * X[0] + W[0], -3 * X[0])).degrees == (5,)
    controlled = QuantumCircuit(2)
    controlled.crx(X[0], 0, 1)
    grid = find_grid(FilterCircuit(controlled, X, []))
    assert (grid.frequencies[0], grid.degrees) == (0.5, (2, 0))


def test_circuits_without_a_grid():
    own = [single_qubit(X[0], 1.3 * X[0]), single_qubit(W[0] * X[0]), single_qubit(X[0].sin())]
    built_in = [
        reuploading_circuit(4, encoding=e) for e in ("higher_order", "amplitude", "threshold")
    ]
    assert [find_grid(circuit) for circuit in own + built_in] == [None] * 6


def test_the_circuit_is_copied():
    circuit = QuantumCircuit(1)
    circuit.rx(X[0], 0)
    kept = FilterCircuit(circuit, X[:1], [])
    circuit.x(0)
    assert len(kept.circuit) == 1


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda c: c.append(Gate("magic", 1, []), [0]), {}, "'magic' has no definition"),
        (
            lambda c: c.rx(Parameter("stray"), 0),
            {},
            "neither input_params nor weight_params: stray",
        ),
        (lambda c: c.rx(1j * W[0], 0), {}, "not a real expression"),
        (lambda c: None, {"weight_params": [*W, X[0]]}, r"listed twice: x\[0\]"),
        (lambda c: None, {"observables": "Z"}, "must act on the circuit's 2 qubits"),
        (lambda c: None, {"observables": ["ZQ"]}, "sum of Paulis"),
        (lambda c: None, {"observables": SparsePauliOp("ZZ", 1j)}, "real coefficients"),
    ],
)
def test_bad_circuits(change, arguments, message):
    circuit = QuantumCircuit(2)
    circuit.rxx(X[0], 0, 1)
    change(circuit)
    with pytest.raises(ValueError, match=message):
        FilterCircuit(circuit, **{"input_params": X, "weight_params": W} | arguments)


def test_nothing_that_lacks_an_order_or_would_lose_its_meaning_is_taken():
    x = ParameterVector("x", 2)
    circuit = QuantumCircuit(2)
    circuit.rxx(x[0] * x[1], 0, 1)
    for inputs, weights in (set(x), []), (x, None), (x[0], [x[1]]):
        with pytest.raises(TypeError, match=r"a list"):
            FilterCircuit(circuit, inputs, weights)
    for observables in {"ZZ": 1, "XX": 0.5}, {"ZZ", "XX"}:
        with pytest.raises(InputError, match="must be a list"):
            FilterCircuit(circuit, x, [], observables)
    circuit.measure_all()
    assert FilterCircuit(circuit, x, [], ["ZI"]).num_qubits == 2
    with pytest.raises(InputError, match="remove_final_measurements"):
        FilterCircuit(circuit, x, [], ["ZI", "XY"])
