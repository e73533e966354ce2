"""Gathers a measurement's gates into a few steps, each of which passes over the state once.

The plan is all that the plain executor and the kernel know of a circuit without noise. It has no
entry for each amplitude, so it is cheap to make even where it would be too large to run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np
from qiskit.circuit.library import HGate, RZGate, RZZGate, SXGate
from qiskit.quantum_info import Pauli

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.lowering import Gate
from qiskit_qccnn.circuits.measurements import Measurement

MAX_PHASE_QUBITS = 10
"""The most qubits in one ``Phases`` step, whose table has an entry for each of their patterns."""

ROUNDING = 1e-15
"""An entry of a fixed gate's matrix that is smaller than this stands for zero."""

_TO_Z = {"X": HGate(), "Y": SXGate()}


class Factor(NamedTuple):
    """A one-qubit gate: the fixed ``matrix``, or ``cos(θ/2) + sin(θ/2) matrix`` for an ``angle``.

    The matrix is real and 4×4. It acts on a pair of amplitudes as (Re ψ₀, Im ψ₀, Re ψ₁, Im ψ₁).
    The ``axis`` of a rotation is X, Y or Z.
    """

    matrix: np.ndarray
    angle: int | None = None
    axis: str = ""


@dataclass
class Turn:
    """One-qubit gates that follow each other on a qubit. They are applied as one matrix."""

    qubit: int
    factors: list[Factor] = field(default_factory=list)

    @property
    def qubits(self) -> list[int]:
        """Its qubit, alone."""
        return [self.qubit]


@dataclass
class Phases:
    """RZ and RZZ gates, each with its qubits and its angle. They are applied as one diagonal."""

    gates: list[Gate] = field(default_factory=list)

    @property
    def qubits(self) -> list[int]:
        """The qubits that the gates act on, in increasing order."""
        return sorted({qubit for gate in self.gates for qubit in gate.qubits})

    @property
    def angles(self) -> list[int]:
        """The angle of each gate."""
        return [gate.angle for gate in self.gates if gate.angle is not None]


@dataclass
class Cnots:
    """CNOTs, each as its control and its target. They only change the order of the amplitudes."""

    pairs: list[tuple[int, ...]] = field(default_factory=list)

    @property
    def qubits(self) -> set[int]:
        """The qubits that the gates act on."""
        return {qubit for pair in self.pairs for qubit in pair}


Step = Turn | Phases | Cnots


class Plan:
    """The steps that lead to a measurement, after which its qubits are read in the Z basis.

    Attributes:
        width: The number of qubits.
        start: The first turn of each qubit. From |0…0⟩, these give a product state.
        steps: All that follows.
        measured: Bit ``j`` of an outcome belongs to qubit ``measured[j]``.
    """

    def __init__(self, measurement: Measurement, angles: Affine) -> None:
        self.width, self.measured = measurement.num_qubits, measurement.qubits
        self.start = [Turn(qubit) for qubit in range(self.width)]
        self._steps: list[Step] = list(self.start)
        self._last_step = list(range(self.width))  # the latest step that acts on each qubit
        self._latest: dict[type, int] = {Phases: -1, Cnots: -1}
        gates = [each for gate in measurement.in_z_basis().gates for each in _with_rzz(gate)]
        for gate in _without_last_phases(gates):
            if gate.angle is not None:
                gate = gate._replace(angle=angles.first_equal[gate.angle])
            self._add(gate)
        self._move_phases(angles.moving_rows)
        self.steps = self._steps[self.width :]

    @property
    def operations(self) -> float:
        """About how many multiplications a forward pass takes for one window."""
        passes = sum(not isinstance(step, Cnots) for step in self.steps)
        return 50 * self.width + 2**self.width * (18 + self.width + 7 * passes)

    def _move_phases(self, moving: set[int]) -> None:
        """Move each RZ of the data that ends a turn into a diagonal of the data that follows it."""
        latest: dict[int, Step] = {}
        for step in self._steps:
            is_data = isinstance(step, Phases) and moving.issuperset(step.angles)
            for qubit in step.qubits:
                match latest.get(qubit):
                    case Turn(_, [*_, Factor(_, angle, "Z")] as factors) if is_data:
                        if angle in moving:
                            factors.pop()
                            cast(Phases, step).gates.append(Gate(RZGate(0), (qubit,), angle))
                latest[qubit] = step

    def _add(self, gate: Gate) -> None:
        """Put a gate into an earlier step if nothing lies between them, and else into a new one."""
        place = max(self._last_step[qubit] for qubit in gate.qubits)
        if len(gate.qubits) > 1:
            kind = Cnots if gate.angle is None else Phases
            if self._latest[kind] < place or not _has_room(self._steps[self._latest[kind]], gate):
                self._latest[kind] = len(self._steps)
                self._steps.append(kind())
            place = self._latest[kind]
        elif not isinstance(self._steps[place], Turn):
            place = len(self._steps)
            self._steps.append(Turn(gate.qubits[0]))
        match self._steps[place]:
            case Turn(_, factors):
                _add_factor(factors, gate)
            case Phases(gates):
                gates.append(gate)
            case Cnots(pairs):
                pairs.append(gate.qubits)
        for qubit in gate.qubits:
            self._last_step[qubit] = place


def _has_room(step: Step, gate: Gate) -> bool:
    return not isinstance(step, Phases) or len({*step.qubits, *gate.qubits}) <= MAX_PHASE_QUBITS


def _add_factor(factors: list[Factor], gate: Gate) -> None:
    if gate.angle is not None:
        factors.append(Factor(_GENERATORS[gate.paulis], gate.angle, gate.paulis))
        return
    unitary = gate.operation.to_matrix()
    # With a determinant of 1, a matrix follows from its first column, which is all a kernel keeps.
    matrix = _as_real(unitary / np.sqrt(np.linalg.det(unitary)))
    if factors and factors[-1].angle is None:
        matrix = matrix @ factors.pop().matrix
    factors.append(Factor(np.where(np.abs(matrix) < ROUNDING, 0, matrix)))


def _as_real(matrix: np.ndarray) -> np.ndarray:
    return np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, -1], [1, 0]])


_GENERATORS = {pauli: _as_real(-1j * Pauli(pauli).to_matrix()) for pauli in "XYZ"}


def _with_rzz(gate: Gate) -> Iterator[Gate]:
    """A gate as it is, or a two-qubit rotation as RZZ between changes of basis."""
    if gate.angle is None or len(gate.qubits) == 1:
        yield gate
        return
    pairs = zip(gate.qubits, gate.paulis, strict=True)
    changes = [Gate(_TO_Z[pauli], (qubit,)) for qubit, pauli in pairs if pauli != "Z"]
    yield from changes
    yield gate._replace(operation=RZZGate(0))
    yield from (Gate(change.operation.inverse(), change.qubits) for change in changes)


def _without_last_phases(gates: Sequence[Gate]) -> list[Gate]:
    """Leave out the rotations about Z that no measurement sees, so that their slopes are zero."""
    mixed_later: set[int] = set()
    kept = []
    for gate in reversed(gates):
        is_phase = gate.operation.name in ("rz", "rzz")
        if mixed_later.intersection(gate.qubits) or not (is_phase or gate.operation.name == "cx"):
            mixed_later.update(gate.qubits)
        elif is_phase:
            continue
        kept.append(gate)
    return kept[::-1]
