"""Rewrites gates as diagonal phases, CNOTs and as few real basis changes as possible.

Each qubit is stored in a basis of its own, its *frame*: the true state is the frames applied to the
stored one. A fixed one-qubit gate only changes the frame, and costs nothing. A Pauli rotation is a
diagonal phase once the frames make its generator diagonal, so the stored state is mixed only where
a gate does not commute with the ones before it.
"""

import math
from typing import NamedTuple

import numpy as np

from qiskit_qccnn.circuits.measurements import Measurement

PAULIS = {
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.array([[1, 0], [0, -1]]),
}
TOLERANCE = 1e-13


class Phase(NamedTuple):
    """``exp(-i θ Z…Z / 2)``, where θ is ``factor`` times angle number ``angle``, or ``factor``."""

    qubits: tuple[int, ...]
    factor: float
    angle: int | None = None


class Flip(NamedTuple):
    """A CNOT on the stored bits."""

    qubits: tuple[int, int]


class Tilt(NamedTuple):
    """``RY(theta)``, a real matrix, on one stored qubit."""

    qubits: tuple[int]
    theta: float


Move = Phase | Flip | Tilt


def ry_matrix(theta: float) -> np.ndarray:
    """The matrix of ``RY(theta)``."""
    cos, sin = math.cos(theta / 2), math.sin(theta / 2)
    return np.array([[cos, -sin], [sin, cos]])


def to_moves(measurement: Measurement) -> tuple[list[Move], list[bool]]:
    """The moves of a measurement, and for each measured qubit whether its stored bit is negated."""
    frames = _Frames(measurement.num_qubits)
    final = _final_cnots(measurement)
    for number, gate in enumerate(measurement.gates):
        if number in final:  # in the measured basis, a CNOT only renames outcomes
            for qubit in gate.qubits:
                frames.align(qubit, "Z")
        if gate.angle is not None:
            sign = math.prod(map(frames.align, gate.qubits, gate.paulis))
            frames.moves.append(Phase(gate.qubits, sign, gate.angle))
        elif len(gate.qubits) == 1:
            frames.apply(gate.qubits[0], gate.operation.to_matrix())
        else:
            frames.cnot(*gate.qubits)
    signs = list(map(frames.align, measurement.qubits, measurement.bases))
    return frames.moves, [sign < 0 for sign in signs]


def _final_cnots(measurement: Measurement) -> set[int]:
    """The CNOTs that only other CNOTs and measurements of Z follow."""
    pairs = zip(measurement.qubits, measurement.bases, strict=True)
    blocked, final = {qubit for qubit, basis in pairs if basis != "Z"}, set()
    for number, gate in reversed(list(enumerate(measurement.gates))):
        if gate.operation.name == "cx" and blocked.isdisjoint(gate.qubits):
            final.add(number)
        else:
            blocked.update(gate.qubits)
    return final


class _Frames:
    def __init__(self, num_qubits: int) -> None:
        self.frames = [np.eye(2, dtype=complex)] * num_qubits
        self.moves: list[Move] = []

    def apply(self, qubit: int, matrix: np.ndarray) -> None:
        self.frames[qubit] = matrix @ self.frames[qubit]

    def align(self, qubit: int, pauli: str) -> int:
        """Make ``pauli`` act on the stored qubit as +Z or -Z, and return that sign."""
        across, along = self._direction(qubit, pauli)
        if abs(across) < TOLERANCE:
            return round(along)
        side = 1 if across.real > -TOLERANCE else -1
        self._twist(qubit, side * across)
        theta = math.atan2(side * abs(across), along)
        self.moves.append(Tilt((qubit,), -theta))
        self.frames[qubit] = self.frames[qubit] @ ry_matrix(theta)
        return 1

    def cnot(self, control: int, target: int) -> None:
        """A CNOT is X on the target where the control's Z is -1, and also the other way round."""
        (holder, held), (other, applied) = (control, "Z"), (target, "X")
        if self._is_diagonal(target, "X") and not self._is_diagonal(control, "Z"):
            (holder, held), (other, applied) = (target, "X"), (control, "Z")
        negated = self.align(holder, held) < 0
        if self._is_diagonal(other, applied):
            first, second = -1 if negated else 1, self.align(other, applied)
            self.moves += [
                Phase((holder,), first * math.pi / 2),
                Phase((other,), second * math.pi / 2),
                Phase((holder, other), -first * second * math.pi / 2),
            ]
            return
        if abs(self._direction(other, applied)[1]) > TOLERANCE:
            self.align(other, held)
        self._twist(other, self._direction(other, applied)[0])
        self.moves.append(Flip((holder, other)))
        if negated:
            self.apply(other, PAULIS[applied])

    def _direction(self, qubit: int, pauli: str) -> tuple[complex, float]:
        """The Bloch vector of ``pauli`` as the stored qubit sees it: ``x + iy``, and ``z``."""
        frame = self.frames[qubit]
        seen = frame.conj().T @ (PAULIS[pauli] @ frame[:, 0])
        return complex(seen[1]), float(seen[0].real)

    def _is_diagonal(self, qubit: int, pauli: str) -> bool:
        return abs(self._direction(qubit, pauli)[0]) < TOLERANCE

    def _twist(self, qubit: int, across: complex) -> None:
        """Turn the stored qubit about Z until ``across`` points along X."""
        phi = math.atan2(across.imag, across.real)
        if abs(phi) > TOLERANCE:
            self.moves.append(Phase((qubit,), -phi))
            self.frames[qubit] = self.frames[qubit] * np.exp([-0.5j * phi, 0.5j * phi])
