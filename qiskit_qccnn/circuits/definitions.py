"""What a gate is made of, where that is the same operation as the gate itself.

Qiskit's ``Statevector`` applies a gate's matrix if it has one, and its definition otherwise. The
two can differ: by default a ``PauliEvolutionGate`` is defined as a single Trotter step.
"""

import itertools
from collections import defaultdict

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Gate, Instruction, Operation
from qiskit.circuit.library import PauliEvolutionGate, PermutationGate, UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator
from qiskit.synthesis import LieTrotter, TwoQubitWeylDecomposition, synth_permutation_basic

from qiskit_qccnn._checks import InputError

MAX_COMPARED_QUBITS = 8
"""The widest gate whose definition is compared with its matrix."""

_TOLERANCE = 1e-7

_AXES = dict(zip("X+-YrlZ01", "XXXYYYZZZ", strict=True))
"""The Pauli with which each letter of a ``SparseObservable`` commutes."""


def alone(operation: Operation) -> QuantumCircuit:
    """A circuit of this one operation."""
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits)
    return circuit


def written_definition(operation: Operation) -> QuantumCircuit:
    """The gates that Qiskit would put in place of ``operation``, whether or not they are exact."""
    try:
        if isinstance(operation, PermutationGate):
            definition = synth_permutation_basic(operation.pattern)
        elif isinstance(operation, Instruction):
            definition = operation.definition
        else:  # a Clifford or an annotated operation
            definition = transpile(
                alone(operation),
                basis_gates=["u", "cx"],
                optimization_level=0,
                qubits_initially_zero=False,
            )
    except (QiskitError, TypeError) as error:
        raise InputError(
            f"The circuit's '{operation.name}' cannot be written in standard gates: {error} "
            f"Put the gates that you mean in its place."
        ) from None
    if definition is None:
        raise InputError(
            f"The circuit's '{operation.name}' has no definition in standard gates. Give it "
            f"one, or use a UnitaryGate of its matrix. For noise, give the back end a calibration."
        )
    return definition


def exact_definition(operation: Operation) -> QuantumCircuit:
    """Gates that do what ``operation`` does, up to a global phase.

    Raises:
        InputError: If it has no definition, or an approximate one that the user did not choose.
    """
    definition = written_definition(operation)
    if isinstance(operation, UnitaryGate):
        # Qiskit rounds a two-qubit unitary to a simpler one nearby. Other widths are exact.
        if operation.num_qubits == 2 and not _agree(operation, definition):
            unrounded = TwoQubitWeylDecomposition(operation.to_matrix(), fidelity=None)
            exact = unrounded.circuit(euler_basis="U", simplify=False)
            if _agree(operation, exact):  # otherwise the matrix itself is not quite unitary
                return exact
    elif isinstance(operation, PauliEvolutionGate):
        is_settled = _has_chosen_synthesis(operation) or _terms_commute(operation)
        if not is_settled and not _agree(operation, definition):
            raise InputError(
                f"The terms of the circuit's {operation.label or operation.name:.80} do not "
                f"commute, so its default definition, one Trotter step, is only an approximation. "
                f"Choose one, as in PauliEvolutionGate(..., synthesis=SuzukiTrotter(reps=4)), or "
                f"accept the single step with transpile(circuit, basis_gates=['u', 'cx'])."
            )
    elif _has_matrix_of_the_users(operation) and not _agree(operation, definition):
        wide = operation.num_qubits > MAX_COMPARED_QUBITS
        fault = "is too wide to be compared with" if wide else "is not the same operation as"
        raise InputError(
            f"The definition of the circuit's '{operation.name}' {fault} its matrix. If the "
            f"definition is what you mean, put gate.definition in the circuit instead."
        )
    return definition


def _has_chosen_synthesis(gate: PauliEvolutionGate) -> bool:
    """Whether it differs from the default. An explicit ``LieTrotter()`` looks just the same."""
    return type(gate.synthesis) is not LieTrotter or vars(gate.synthesis) != vars(LieTrotter())


def _terms_commute(gate: PauliEvolutionGate) -> bool:
    """Whether the terms evidently commute, so that evolving them in turn is exact."""
    operators = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    terms = [
        dict(zip(qubits, letters, strict=True))
        for operator in operators
        for letters, qubits, coefficient in operator.to_sparse_list()
        if coefficient
    ]
    axes = defaultdict(set)
    for term in terms:
        for qubit, letter in term.items():
            axes[qubit].add(_AXES[letter])
    if all(len(own) == 1 for own in axes.values()):
        return True
    return all(_commute(*pair) for pair in itertools.combinations(terms, 2))


def _commute(first: dict[int, str], second: dict[int, str]) -> bool:
    clashes = [
        first[qubit] + second[qubit]
        for qubit in first.keys() & second.keys()
        if _AXES[first[qubit]] != _AXES[second[qubit]]
    ]
    # Two Paulis that clash anticommute, so pairs of clashes cancel. Projectors do not.
    return len(clashes) % 2 == 0 and set("".join(clashes)) <= set("XYZ")


def _has_matrix_of_the_users(operation: Operation) -> bool:
    """Whether a class from outside Qiskit gives the gate's matrix."""
    own = [k for k in type(operation).__mro__ if not str(k.__module__).startswith("qiskit.")]
    has_matrix = any({"__array__", "to_matrix"} & vars(kind).keys() for kind in own)
    return isinstance(operation, Gate) and has_matrix


def _agree(gate: Gate, definition: QuantumCircuit) -> bool:
    """Whether a gate's matrix is that of its definition, at arbitrary values of its parameters."""
    if gate.num_qubits > MAX_COMPARED_QUBITS:
        return False
    whole = alone(gate)
    numbers = np.random.default_rng(0).uniform(0.1, 0.9, whole.num_parameters)
    values = dict(zip(whole.parameters, numbers, strict=True))
    meant, defined = (
        Operator(each.assign_parameters(values, strict=False)).data for each in (whole, definition)
    )
    phase = np.exp(1j * np.angle(np.vdot(defined, meant)))
    return np.allclose(phase * defined, meant, rtol=0, atol=_TOLERANCE)
