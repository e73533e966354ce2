"""A gate gives what ``Statevector`` gives for it, unless its approximation was chosen."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import AnnotatedOperation, Gate, InverseModifier, Parameter
from qiskit.circuit.library import (
    HamiltonianGate,
    PauliEvolutionGate,
    RXGate,
    RXXGate,
    RYGate,
    UnitaryGate,
    evolved_operator_ansatz,
)
from qiskit.quantum_info import SparseObservable, SparsePauliOp
from qiskit.synthesis import LieTrotter, MatrixExponential, SuzukiTrotter
from reference import linear_outputs, through_layer

from qiskit_qccnn import FilterCircuit, get_backend

X = Parameter("x")
CLASHING = SparsePauliOp(["X", "Z"])


class Turn(Gate):
    """Its matrix is RY's, and it is defined as ``kind``."""

    def __init__(self, angle, kind):
        super().__init__("turn", 1, [angle])
        self.kind = kind

    def _define(self):
        self.definition = QuantumCircuit(1)
        self.definition.append(self.kind(self.params[0]), [0])

    def __array__(self, dtype=None, copy=None):
        return RYGate(float(self.params[0])).to_matrix()


def around(gate):
    circuit = QuantumCircuit(gate.num_qubits)
    for qubit in range(gate.num_qubits):
        circuit.u(0.4 + qubit, 0.9, 0.2, qubit)
    circuit.append(gate, circuit.qubits)
    return circuit


def at_one(circuit):
    function = through_layer(FilterCircuit(circuit, [X], []), "torch", filters=1)
    return function(torch.ones(1, 1).double(), torch.ones(1, 0).double()).numpy()


def by_statevector(circuit):
    return linear_outputs(FilterCircuit(circuit, [X], []), [[1.0]], [[]])


@pytest.mark.parametrize(
    "gate",
    [
        PauliEvolutionGate(CLASHING, X),
        PauliEvolutionGate(CLASHING, 1.0),
        PauliEvolutionGate([SparsePauliOp("X"), SparsePauliOp("Z")], X),
        PauliEvolutionGate(CLASHING, X).control(1),
        PauliEvolutionGate(SparseObservable.from_list([("00", 1), ("XX", 1)]), X),
        PauliEvolutionGate(SparsePauliOp(["X" * 13, "Z" * 13]), X),
        around(PauliEvolutionGate(CLASHING, X)).to_gate(),
        AnnotatedOperation(PauliEvolutionGate(CLASHING, X), InverseModifier()),
        evolved_operator_ansatz(CLASHING, flatten=False).assign_parameters([X]).to_gate(),
        Turn(X, RXGate),
        Turn(1.0, RXGate),
    ],
)
def test_an_approximation_that_nobody_chose_is_refused(gate):
    with pytest.raises(ValueError, match=r"only an approximation|not the same operation"):
        FilterCircuit(around(gate), [X], [])
    with pytest.raises(ValueError, match=r"only an approximation|not the same operation"):
        get_backend("torch").run(
            [(around(gate).assign_parameters({X: 1}, strict=False), "Z" * gate.num_qubits)]
        )


@pytest.mark.parametrize(
    "gate",
    [
        PauliEvolutionGate(SparsePauliOp(["XX", "YY", "ZZ"], [0.3, 0.5, 0.7]), X),
        PauliEvolutionGate(SparsePauliOp(["XX", "ZZ"]), X).control(1),
        PauliEvolutionGate(SparsePauliOp(["X", "Z"], [1, 0]), X),
        PauliEvolutionGate(SparseObservable.from_list([("0+", 1), ("1Z", 0.5)]), X),
        PauliEvolutionGate(CLASHING, 1.0, synthesis=MatrixExponential()),
        UnitaryGate(RXXGate(5e-5).to_matrix()),
        HamiltonianGate(SparsePauliOp(["XX", "ZI"]), 2e-5),
        Turn(X, RYGate),
    ],
)
def test_any_other_gate_equals_statevector(gate):
    np.testing.assert_allclose(at_one(around(gate)), by_statevector(around(gate)), atol=1e-10)


def test_wide_evolutions_of_commuting_terms_need_no_matrix():
    gate = PauliEvolutionGate(SparsePauliOp(["X" * 30, "Z" * 30]), X)
    assert FilterCircuit(around(gate), [X], []).num_qubits == 30


@pytest.mark.parametrize("synthesis", [LieTrotter(reps=3), SuzukiTrotter(), SuzukiTrotter(order=1)])
def test_a_chosen_synthesis_is_run_as_qiskit_writes_it(synthesis):
    circuit = around(PauliEvolutionGate(CLASHING, X, synthesis=synthesis))
    np.testing.assert_allclose(at_one(circuit), by_statevector(circuit.decompose()), atol=1e-10)


def test_transpiling_accepts_the_single_step():
    circuit = QuantumCircuit(1)
    circuit.append(PauliEvolutionGate(CLASHING, X), [0])
    assert at_one(transpile(circuit, basis_gates=["u", "cx"])) == pytest.approx(np.cos(2))


def test_a_gate_that_qiskit_cannot_write_out_is_named():
    with pytest.raises(ValueError, match="'hamiltonian' cannot be written in standard gates"):
        FilterCircuit(around(HamiltonianGate(CLASHING, X)), [X], [])
