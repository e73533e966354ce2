"""One tile: a measurement made native for one place on a chip, as it is sent and simulated."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from qiskit.circuit import Instruction
from qiskit.circuit.library import RXGate, RZGate

from qiskit_qccnn.circuits.expressions import read_expressions
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware import tariff
from qiskit_qccnn.hardware.settings import TileRules
from qiskit_qccnn.noise import Device, Snapshot
from qiskit_qccnn.noise.channels import active_qubits, add_noise, split_native, timed_native
from qiskit_qccnn.noise.effects import HiddenErrors, WorkingChip
from qiskit_qccnn.scheduler.torch_program import TorchProgram

NO_HIDDEN_ERRORS = HiddenErrors()

Step = tuple[Instruction, tuple[int, ...], np.ndarray | None]
"""An operation, its qubits and, if it has a parameter, that angle in each row."""


class Tile:
    """A measurement, made native for one place on a chip.

    Without ``qubits``, the rules' pass manager chooses the place.

    Attributes:
        qubits: The chip's qubit for each of the measurement's, then any that routing may use.
        measured: The chip's qubit that each bit is read from.
    """

    def __init__(
        self, measurement: Measurement, snapshot: Snapshot, qubits: Sequence[int], rules: TileRules
    ) -> None:
        self._snapshot, self._rules = snapshot, rules
        self._measurement = replace(measurement, wires=tuple(range(measurement.num_qubits)))
        device = Device(
            snapshot,
            qubits=qubits or None,
            fractional_gates=rules.fractional_gates,
            pass_manager=rules.pass_manager,
        )
        self._native, self._angles = device.route(self._measurement)
        self.qubits = tuple(qubits or active_qubits(self._native))
        self.measured = split_native(self._native)[1]
        self._programs: dict[HiddenErrors, TorchProgram] = {}
        self._last: dict[HiddenErrors, tuple[np.ndarray, np.ndarray]] = {}
        self._folded: dict[int, Tile] = {1: self}

    def folded(self, factor: int) -> Tile:
        """The tile with each two-qubit gate, which is its own inverse, run ``factor`` times."""
        if factor not in self._folded:
            twin = self._folded[factor] = copy.copy(self)
            for name in "gates", "timed_gates", "seconds", "instructions":
                vars(twin).pop(name, None)
            twin._native, twin._programs, twin._last = self._native.copy_empty_like(), {}, {}
            for each in self._native.data:
                for _ in range(factor if each.name in ("cx", "cz", "ecr") else 1):
                    twin._native.append(each)
        return self._folded[factor]

    @cached_property
    def gates(self) -> list[tuple[Instruction, tuple[int, ...]]]:
        """The native gates and delays, on the chip's qubit numbers."""
        return split_native(self._native)[0]

    @cached_property
    def timed_gates(self) -> list[tuple[Instruction, tuple[int, ...]]]:
        """The gates and delays, with the barriers between them."""
        return timed_native(self._native)

    def probabilities(
        self, rows: np.ndarray, hidden: HiddenErrors = NO_HIDDEN_ERRORS
    ) -> np.ndarray:
        """The probability of each outcome for each row, under the calibration and ``hidden``."""
        if hidden not in self._programs:
            self._programs[hidden] = TorchProgram(self.noisy(hidden))
        # The grid asks for the same rows again and again.
        if not (hidden in self._last and np.array_equal(self._last[hidden][0], rows)):
            self._last[hidden] = rows, self._programs[hidden](rows.astype(float))
        return self._last[hidden][1]

    def noisy(self, hidden: HiddenErrors) -> Measurement:
        """The measurement as it comes out here."""
        chip = self._chip(hidden)
        return add_noise(self._measurement, self._native, list(self._angles), chip, chip)

    def steps(self, rows: np.ndarray) -> Iterator[Step]:
        """What is sent for rows of the measurement's angles."""
        phases = iter(self._phases(rows))
        for operation, qubits in self.timed_gates:
            angles = next(phases) if operation.is_parameterized() else None
            if operation.name == "rzz":
                fixed = angles is None
                angles = np.full(len(rows), float(operation.params[0])) if fixed else angles
                yield from _within_a_quarter_turn(operation, qubits, np.asarray(angles))
            else:
                yield operation, qubits, angles

    @cached_property
    def num_angles(self) -> int:
        """How many angles are sent for one row."""
        no_rows = np.zeros((0, len(self._measurement.angles)))
        return sum(angles is not None for _, _, angles in self.steps(no_rows))

    @cached_property
    def seconds(self) -> float:
        """How long one shot's gates and readout take."""
        chip, ends = self._chip(NO_HIDDEN_ERRORS), defaultdict[int, float](float)
        for operation, wires in self.timed_gates:
            length = chip.duration(operation, wires)
            if self._gains_pulses(operation, wires):
                length += 2 * chip.length("sx", wires[:1])
            ends.update(dict.fromkeys(wires, max(ends[q] for q in wires) + length))
        readout = max(chip.length("measure", (qubit,)) for qubit in self.measured)
        return max(ends.values(), default=0) + readout

    @cached_property
    def instructions(self) -> int:
        """The most control instructions that one qubit needs for one row."""
        counts = Counter[int]()
        for operation, wires in self.timed_gates:
            count = tariff.INSTRUCTIONS.get(operation.name, tariff.TWO_QUBIT_INSTRUCTIONS)
            if self._gains_pulses(operation, wires):
                count += 2 * tariff.INSTRUCTIONS["sx"] + 3 * tariff.INSTRUCTIONS["rz"]
            counts.update(dict.fromkeys(wires, count))
        return max(counts.values(), default=0) + tariff.SHOT_INSTRUCTIONS

    @cached_property
    def gate_error(self) -> float:
        """The largest error among its two-qubit gates."""
        errors: dict[tuple, float] = {c.qubits: c.error or 0 for c in self._snapshot.couplings}
        return max((errors[wires] for _, wires in self.gates if wires[1:]), default=0)

    @cached_property
    def readout_error(self) -> float:
        """The largest readout error among its measured qubits."""
        return max(self._snapshot.qubits[qubit].readout_error for qubit in self.measured)

    def survival(self, bits: np.ndarray) -> float:
        """About what share of a signal on these bits is left, if any error in its past ends it."""
        chip, share = self._chip(NO_HIDDEN_ERRORS), 1.0
        reached = {qubit for qubit, used in zip(self.measured, bits, strict=True) if used}
        for operation, wires in reversed(self.gates):
            if operation.name != "delay" and reached.intersection(wires):
                reached.update(wires)
                share *= 1 - chip.reported(operation.name, wires)
        return share

    def _chip(self, hidden: HiddenErrors) -> WorkingChip:
        options = self._rules.model_dump(include={"twirling", "decoupling", "fractional_gates"})
        return WorkingChip(self._snapshot, hidden, **options)

    def _gains_pulses(self, operation: Instruction, wires: tuple[int, ...]) -> bool:
        """Whether twirling, or the limits on an angle, put two more pulses beside this gate."""
        is_twirled = self._rules.twirling in ("gates", "all") and len(wires) == 2
        return operation.name == "rzz" or (is_twirled and operation.name != "barrier")

    def _phases(self, rows: np.ndarray) -> np.ndarray:
        """``(gates, rows)``; the angle of each native gate that has a parameter."""
        turning = [gate.params[0] for gate, _ in self.gates if gate.is_parameterized()]
        sums = read_expressions(turning, [self._angles[k] for k in self._measurement.angles], [])
        phases = np.zeros((len(sums), len(rows)))
        for phase, terms in zip(phases, sums, strict=True):
            for term, factor in terms.items():
                phase += factor if term is None else factor * rows[:, term.index].astype(float)
        return phases


def _within_a_quarter_turn(
    rzz: Instruction, qubits: tuple[int, ...], angles: np.ndarray
) -> list[Step]:
    """An ``rzz`` by any angles, from one between 0 and π/2, which is all that IBM allows.

    A half turn of ZZ is a half turn of Z on each qubit, and X on one qubit changes the sign.
    """
    half_turns = np.pi * np.round(angles / np.pi)
    rest = angles - half_turns
    mirror: Step = RXGate(0), qubits[:1], np.where(rest < 0, np.pi, 0)
    turn: Step = rzz, qubits, np.abs(rest).clip(max=np.pi / 2)
    return [mirror, turn, mirror, *((RZGate(0), (qubit,), half_turns) for qubit in qubits)]
