"""Turns a native circuit and its noise into a measurement that either simulator can run.

Whatever lies between rotations, fixed gates and noise alike, becomes superoperators on one or two
qubits. The rotations keep their angles' numbers, so the shift rule and the grid still hold.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, Parameter
from qiskit.circuit.library import XGate, ZGate
from qiskit.quantum_info import SuperOp

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.expressions import read_expressions
from qiskit_qccnn.circuits.lowering import CHANNEL, Gate, lower, without_idle_barriers
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.noise.chips import CalibratedChip
from qiskit_qccnn.noise.user_model import ModelledChip

Native = list[tuple[Instruction, tuple[int, ...]]]
"""Operations, and the numbers on the chip of their qubits."""


def split_native(circuit: QuantumCircuit) -> tuple[Native, list[int]]:
    """The gates and delays of a native circuit, and the qubit that each bit is read from."""
    gates, read, number = [], {}, {qubit: k for k, qubit in enumerate(circuit.qubits)}
    for instruction in circuit.data:
        qubits = tuple(map(number.__getitem__, instruction.qubits))
        if instruction.name == "measure":
            read[circuit.find_bit(instruction.clbits[0]).index] = qubits[0]
        elif instruction.name != "barrier":
            gates.append((instruction.operation, qubits))
    return gates, [read[bit] for bit in range(len(read))]


def timed_native(circuit: QuantumCircuit) -> Native:
    """The gates and delays of a native circuit, with the barriers between them."""
    number = {qubit: k for k, qubit in enumerate(circuit.qubits)}
    gates = [
        Gate(instruction.operation, tuple(number[qubit] for qubit in instruction.qubits))
        for instruction in circuit.data
        if instruction.name != "measure"
    ]
    return [(gate.operation, gate.qubits) for gate in without_idle_barriers(gates)]


def active_qubits(circuit: QuantumCircuit) -> list[int]:
    """The qubits that a native circuit uses."""
    gates, measured = split_native(circuit)
    return sorted({*measured, *(qubit for _, qubits in gates for qubit in qubits)})


def add_noise(
    ideal: Measurement,
    native: QuantumCircuit,
    angles: Sequence[Parameter],
    chip: CalibratedChip | ModelledChip,
    clock: CalibratedChip | None,
) -> Measurement:
    """``ideal`` as it comes out when run as ``native``. With a ``clock``, waiting qubits relax."""
    gates, measured = timed_native(native), split_native(native)[1]
    active = active_qubits(native)
    fuser, errors = _Fuser(active), {}
    waits = _waits(gates, measured, clock.duration) if clock else [{}] * len(gates)
    for (operation, qubits), pauses in zip(gates, waits, strict=True):
        if operation.name == "delay":
            fuser.add_channel(chip.delay_error(operation, qubits[0]), qubits)
        elif operation.name != "barrier":
            fuser.add_gate(operation, qubits, angles)
            if (key := (operation.name, qubits)) not in errors:
                errors[key] = chip.error(*key)
            if (error := errors[key]) is not None:
                fuser.add_channel(error, qubits)
        for qubit, seconds in pauses.items():
            assert clock
            if qubit in active:  # a barrier may also span a qubit that nothing else uses
                fuser.add_channel(clock.wait(qubit, seconds), (qubit,))
    for qubit in measured:
        if (error := chip.error("measure", (qubit,))) is not None:
            fuser.add_channel(error, (qubit,))
        readout = np.zeros((4, 4))
        readout[::3, ::3] = chip.readout(qubit).T  # it acts on the diagonal of ρ
        fuser.add_channel(SuperOp(readout), (qubit,))
    return replace(
        ideal,
        wires=tuple(active),
        gates=tuple(fuser.gates()),
        qubits=tuple(map(active.index, measured)),
        bases="Z" * len(measured),
        pauses=(),
    )


def _waits(
    gates: Native, measured: list[int], length: Callable[[Instruction, tuple[int, ...]], float]
) -> list[dict[int, float]]:
    """How long each gate's qubits wait after it, if every gate runs as late as it can."""
    # The seconds before the readout at which each qubit is next used.
    needed = dict.fromkeys(measured, 0.0)
    waits = []
    for operation, qubits in reversed(gates):
        end = max(needed.get(qubit, 0.0) for qubit in qubits)
        waits.append({q: end - needed[q] for q in qubits if end - needed.get(q, end) > 1e-15})
        needed.update(dict.fromkeys(qubits, end + length(operation, qubits)))
    return waits[::-1]


class _Fuser:
    """Collects rotations and channels, multiplying each channel into its neighbours."""

    def __init__(self, active: list[int]) -> None:
        self._active = active
        self._items: list[tuple[Gate | SuperOp, tuple[int, ...]] | None] = []
        self._last_channel: dict[int, int | None] = dict.fromkeys(active)

    def add_gate(
        self, operation: Instruction, qubits: tuple[int, ...], angles: Sequence[Parameter]
    ) -> None:
        if not operation.is_parameterized():
            return self.add_channel(SuperOp(operation), qubits)
        alone = QuantumCircuit(len(qubits))
        alone.append(operation, alone.qubits)
        pieces, expressions = lower(alone)
        used = [k for k, angle in enumerate(angles) if angle in alone.parameters]
        sums = read_expressions(expressions, [angles[k] for k in used], [])
        for piece in pieces:
            own = tuple(qubits[qubit] for qubit in piece.qubits)
            if piece.angle is None:
                self.add_channel(SuperOp(piece.operation), own)
                continue
            # The transpiler may have added up angles and constants, or negated an angle.
            for term, factor in sums[piece.angle].items():
                if term is None:
                    self.add_channel(SuperOp(piece.operation.base_class(factor)), own)
                elif term.operands or abs(abs(factor) - 1) > 1e-12:
                    raise InputError(f"The device's '{operation.name}' gate is not supported.")
                else:
                    self._add_rotation(piece._replace(angle=used[term.index]), own, factor < 0)
        return None

    def add_channel(self, channel: SuperOp, qubits: tuple[int, ...]) -> None:
        item: tuple[SuperOp, tuple[int, ...]] | None  # only channels are remembered as the last
        earlier = [self._last_channel[qubit] for qubit in qubits]
        if earlier[0] is not None and len(set(earlier)) == 1 and (item := self._items[earlier[0]]):
            places = [item[1].index(qubit) for qubit in qubits]
            self._items[earlier[0]] = item[0].compose(channel, places), item[1]
            return
        for place, index in enumerate(earlier):
            if index is not None and (item := self._items[index]) and len(item[1]) == 1:
                channel, self._items[index] = channel.compose(item[0], [place], front=True), None
        self._last_channel.update(dict.fromkeys(qubits, len(self._items)))
        self._items.append((channel, qubits))

    def gates(self) -> Iterator[Gate]:
        for item, qubits in filter(None, self._items):
            own = tuple(map(self._active.index, qubits))
            if isinstance(item, Gate):
                yield item._replace(qubits=own)
            else:
                yield Gate(Instruction(CHANNEL, len(own), 0, [item.data]), own)

    def _add_rotation(self, gate: Gate, qubits: tuple[int, ...], negated: bool) -> None:
        mirror = SuperOp(ZGate() if gate.paulis[0] == "X" else XGate())
        if negated:
            self.add_channel(mirror, qubits[:1])
        self._last_channel.update(dict.fromkeys(qubits))
        self._items.append((gate, qubits))
        if negated:
            self.add_channel(mirror, qubits[:1])
