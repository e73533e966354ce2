"""Rewrites any circuit as fixed gates and Pauli rotations, each with an angle of its own.

Every back end runs this form. It binds by position instead of by name, contains no gate that Aer
fails to bind, and makes the ±π/2 shift rule valid for every angle.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import (
    Barrier,
    ControlFlowOp,
    Delay,
    Instruction,
    Measure,
    Parameter,
    ParameterExpression,
    ParameterVector,
    Reset,
)
from qiskit.circuit.library import RYGate, RZGate

GENERATORS = {"rx": "X", "ry": "Y", "rz": "Z", "rxx": "XX", "ryy": "YY", "rzz": "ZZ", "rzx": "ZX"}
"""The Pauli that each rotation applies to each of its qubits, in the gate's own qubit order."""

CHANNEL = "superop"
"""The name of a fixed operation that is noise: Aer's instruction for a superoperator."""


class Gate(NamedTuple):
    """A fixed one-qubit gate, a CNOT, a channel, or ``exp(-iθP/2)`` by angle number ``angle``."""

    operation: Instruction
    qubits: tuple[int, ...]
    angle: int | None = None

    @property
    def paulis(self) -> str:
        """The generator of a rotation."""
        return GENERATORS[self.operation.name]


def lower(circuit: QuantumCircuit) -> tuple[list[Gate], list[ParameterExpression]]:
    """The gates of ``circuit``, up to a global phase, and the expression of each angle.

    Raises:
        ValueError: If the circuit measures, resets, branches or holds a gate with no definition.
    """
    gates: list[Gate] = []
    angles: list[ParameterExpression] = []
    for operation, qubits in _unroll(circuit, range(circuit.num_qubits)):
        if _is_parameterised(operation):
            gates.append(Gate(operation, qubits, len(angles)))
            angles.append(operation.params[0])
        else:
            gates.append(Gate(operation, qubits))
    return gates, angles


def to_circuit(
    gates: Sequence[Gate], num_qubits: int, angles: Mapping[int, Parameter] | ParameterVector
) -> QuantumCircuit:
    """Lowered gates as a Qiskit circuit, in which angle ``k`` is ``angles[k]``."""
    circuit = QuantumCircuit(num_qubits)
    for operation, qubits, angle in gates:
        bound = operation if angle is None else type(operation)(angles[angle])
        circuit.append(bound, qubits, copy=False)
    return circuit


def _is_parameterised(operation: Instruction) -> bool:
    params = getattr(operation, "params", ())
    return any(isinstance(p, ParameterExpression) and p.parameters for p in params)


def _unroll(
    circuit: QuantumCircuit, wires: Sequence[int]
) -> Iterator[tuple[Instruction, tuple[int, ...]]]:
    wire = dict(zip(circuit.qubits, wires, strict=True))
    for instruction in circuit.data:
        operation = instruction.operation
        qubits = tuple(wire[qubit] for qubit in instruction.qubits)
        if isinstance(operation, Measure | Reset | ControlFlowOp):
            hint = "; remove_final_measurements() drops final ones" * isinstance(operation, Measure)
            raise ValueError(
                f"The circuit contains '{operation.name}', but it must be unitary, without "
                f"measurements, resets or control flow{hint}."
            )
        if isinstance(operation, Barrier | Delay) or not qubits:
            continue
        # Only a standard gate's name says what it does: users may call their own gate "rx".
        name = operation.name if instruction.is_standard_gate() else None
        fixed = name == "cx" or (name is not None and len(qubits) == 1)
        if name in GENERATORS if _is_parameterised(operation) else fixed:
            yield operation, qubits
        elif name == "u":
            theta, phi, lam = operation.params
            for rotation in RZGate(lam), RYGate(theta), RZGate(phi):
                if _is_parameterised(rotation) or rotation.params[0] != 0:
                    yield rotation, qubits
        else:
            yield from _unroll(_definition(operation), qubits)


def _definition(operation: Instruction) -> QuantumCircuit:
    if not isinstance(operation, Instruction):  # a Clifford or an annotated operation
        wrapper = QuantumCircuit(operation.num_qubits)
        wrapper.append(operation, wrapper.qubits)
        return transpile(
            wrapper, basis_gates=["u", "cx"], optimization_level=0, qubits_initially_zero=False
        )
    if operation.definition is None:
        raise ValueError(f"The circuit's '{operation.name}' has no definition in standard gates.")
    return operation.definition
