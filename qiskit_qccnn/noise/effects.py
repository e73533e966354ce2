"""A chip as a job meets it: with errors that its snapshot hides, and with Runtime's remedies."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from qiskit.circuit.library import RXGate, RZGate, RZZGate, XGate
from qiskit.quantum_info import PTM, SuperOp

from qiskit_qccnn.noise.chips import CalibratedChip
from qiskit_qccnn.noise.mitigation import confusion
from qiskit_qccnn.noise.names import Decoupling, Twirling
from qiskit_qccnn.noise.snapshot import Snapshot

_PULSE_AXES: dict[Decoupling, list[float]] = {
    "off": [],
    "XX": [0, 0],
    "XpXm": [0, 1],
    "XY4": [0, 0.5, 1, -0.5],
}
"""The axis of each pulse of a sequence, in half turns from X."""

_STRAY_RADIANS, _PULSE_RADIANS, _DETUNING_HERTZ, _DRIFT = 0.04, 0.01, 20e3, 1.5
"""Hidden errors of size 1: the standard deviations of the turns after a two-qubit gate, of a
pulse's angle and of a qubit's frequency, and the typical factor by which an error rate has grown.
"""


class HiddenErrors(NamedTuple):
    """Coherent errors and drift, which the seed gives each qubit and coupling."""

    size: float = 0
    seed: int = 0

    def draw(self, kind: str, qubits: tuple[int, ...], count: int = 1) -> np.ndarray:
        """Normal numbers with ``size`` as their standard deviation, the same at every call."""
        if not self.size:
            return np.zeros(count)
        rng = np.random.default_rng([self.seed, *kind.encode(), *sorted(qubits)])
        return self.size * rng.normal(size=count)

    def drift(self, kind: str, qubits: tuple[int, ...]) -> float:
        """The factor by which an error rate has changed since the calibration."""
        return _DRIFT ** (self.size + self.draw(kind, qubits)[0])


class WorkingChip(CalibratedChip):
    """A calibrated chip with hidden errors, twirling and dynamical decoupling.

    A twirled error is its mean over all randomisations.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        hidden: HiddenErrors,
        *,
        twirling: Twirling,
        decoupling: Decoupling,
        fractional_gates: bool,
    ) -> None:
        super().__init__(snapshot, fractional_gates=fractional_gates)
        self._hidden, self._twirling, self._axes = hidden, twirling, _PULSE_AXES[decoupling]

    def error(self, name: str, qubits: tuple[int, ...]) -> SuperOp | None:
        channel = super().error(name, qubits)
        if channel is None:
            return None
        if len(qubits) == 1:
            excess = _PULSE_RADIANS * self._hidden.draw("pulse", qubits)[0]
            return channel.compose(RXGate(excess))
        zz, z, x = _STRAY_RADIANS * self._hidden.draw("stray", qubits, 3)
        lower, higher = np.argsort(qubits).tolist()  # so that both directions of a gate agree
        channel = channel.compose(RZZGate(zz))
        return self._twirled(channel.compose(RZGate(z), [lower]).compose(RXGate(x), [higher]))

    def readout(self, qubit: int) -> np.ndarray:
        flips = super().readout(qubit)[[0, 1], [1, 0]] * self._hidden.drift("readout", (qubit,))
        up, down = flips / max(1, flips.sum())
        return confusion(up, down, self._twirling)

    def wait(self, qubit: int, seconds: float) -> SuperOp:
        pulses = len(self._axes)
        free = seconds - pulses * self.length("x", (qubit,))
        if not pulses or free <= 0:
            return self._twirled(self._precession(qubit, seconds))
        gap = self._precession(qubit, free / pulses / 2)
        flip = SuperOp(XGate()).compose(self.error("x", (qubit,)))
        steps = [
            step
            for axis in np.pi * np.array(self._axes)
            for step in (gap, RZGate(-axis), flip, RZGate(axis), gap)
        ]
        return self._twirled(reduce(SuperOp.compose, steps))

    def _precession(self, qubit: int, seconds: float) -> SuperOp:
        hertz = _DETUNING_HERTZ * self._hidden.draw("frequency", (qubit,))[0]
        return self.relaxation(qubit, seconds).compose(RZGate(2 * np.pi * hertz * seconds))

    def reported(self, name: str, qubits: tuple[int, ...]) -> float:
        return super().reported(name, qubits) * self._hidden.drift("gate", qubits)

    def _twirled(self, channel: SuperOp) -> SuperOp:
        if self._twirling not in ("gates", "all"):
            return channel
        return SuperOp(PTM(np.diag(np.diag(PTM(channel).data))))
