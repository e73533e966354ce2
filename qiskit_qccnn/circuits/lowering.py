"""Rewrites a unitary circuit as fixed gates and Pauli rotations, each with an angle of its own.

Every back end runs this form. It binds by position instead of by name, contains no gate that Aer
fails to bind, and makes the ±π/2 shift rule valid for every angle.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    Delay,
    Instruction,
    Operation,
    Parameter,
    ParameterExpression,
    ParameterVector,
)
from qiskit.circuit.library import RYGate, RZGate

from qiskit_qccnn.circuits.definitions import alone, exact_definition
from qiskit_qccnn.circuits.limits import check_gates

GENERATORS = {"rx": "X", "ry": "Y", "rz": "Z", "rxx": "XX", "ryy": "YY", "rzz": "ZZ", "rzx": "ZX"}
"""The Pauli that each rotation applies to each of its qubits, in the gate's own qubit order."""

CHANNEL = "superop"
"""The name of a fixed operation that is noise: Aer's instruction for a superoperator."""

Definer = Callable[[Operation], QuantumCircuit]


class Gate(NamedTuple):
    """A fixed one-qubit gate, a CNOT, a channel, or ``exp(-iθP/2)`` by angle number ``angle``.

    Among *timed* gates it can also be a pause.
    """

    operation: Instruction
    qubits: tuple[int, ...]
    angle: int | None = None

    @property
    def paulis(self) -> str:
        """The generator of a rotation."""
        return GENERATORS[self.operation.name]

    @property
    def name(self) -> str:
        """The operation's name and, for a delay, the unit that its duration is in."""
        name = self.operation.name
        return f"delay[{self.operation.unit}]" if name == "delay" else name

    @property
    def is_pause(self) -> bool:
        """Whether it is a barrier or a delay, which matter only where there is noise."""
        return self.operation.name in ("barrier", "delay")


def lower(circuit: QuantumCircuit) -> tuple[list[Gate], list[ParameterExpression]]:
    """What ``lower_timed`` gives, without the pauses."""
    gates, angles = lower_timed(circuit)
    return [gate for gate in gates if not gate.is_pause], angles


def lower_timed(
    circuit: QuantumCircuit, define: Definer = exact_definition
) -> tuple[list[Gate], list[ParameterExpression]]:
    """The gates and pauses of ``circuit``, up to a global phase, and the expression of each angle.

    Raises:
        InputError: If the circuit has too many gates, or holds an instruction for which ``define``
            finds no definition, such as a measurement.
    """
    gates: list[Gate] = []
    angles: list[ParameterExpression] = []
    for operation, qubits in _unroll(circuit, range(circuit.num_qubits), define):
        check_gates(len(gates) + 1)
        if _is_parameterised(operation) and not isinstance(operation, Delay):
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


def without_idle_barriers(gates: Sequence[Gate]) -> list[Gate]:
    """Timed gates without the barriers that have nothing before them or nothing after them."""
    kept = list(gates)
    for _ in range(2):  # once from each end
        used: set[int] = set()
        remaining = []
        for gate in reversed(kept):
            if gate.operation.name != "barrier" or used.intersection(gate.qubits):
                used.update(gate.qubits)
                remaining.append(gate)
        kept = remaining
    return kept


def _is_parameterised(operation: Instruction) -> bool:
    params = getattr(operation, "params", ())
    return any(isinstance(p, ParameterExpression) and p.parameters for p in params)


def _unroll(
    circuit: QuantumCircuit, wires: Sequence[int], define: Definer
) -> Iterator[tuple[Instruction, tuple[int, ...]]]:
    wire = dict(zip(circuit.qubits, wires, strict=True))
    for instruction in circuit.data:
        operation = instruction.operation
        qubits = tuple(wire[qubit] for qubit in instruction.qubits)
        if not qubits:
            continue
        if isinstance(operation, Barrier | Delay):
            yield operation, qubits
            continue
        # Only a standard gate's name says what it does: users may call their own gate "rx".
        name = operation.name if instruction.is_standard_gate() else None
        if _is_parameterised(operation):
            is_lowered = name in GENERATORS
        else:
            is_lowered = name == "cx" or (name is not None and len(qubits) == 1)
        if is_lowered:
            yield operation, qubits
        elif name == "u":
            theta, phi, lam = operation.params
            for rotation in RZGate(lam), RYGate(theta), RZGate(phi):
                if _is_parameterised(rotation) or rotation.params[0] != 0:
                    yield rotation, qubits
        else:
            if isinstance(operation, AnnotatedOperation):
                # Qiskit's synthesis would hide an approximate gate within it, so look there first.
                lower_timed(alone(operation.base_op), define)
            yield from _unroll(define(operation), qubits, define)
