"""Rewrites a circuit that measures, resets, branches or loops as one that is unitary.

This is the principle of deferred measurement. A measured qubit holds its own result until a gate
would disturb it, and only then is the result copied to an added qubit. A gate that depends on a
result is controlled by the qubit that holds it. Every output then has its mean over all results.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from qiskit.circuit import (
    Barrier,
    BoxOp,
    Clbit,
    ControlFlowOp,
    Delay,
    ForLoopOp,
    Gate,
    IfElseOp,
    Instruction,
    Measure,
    Operation,
    Parameter,
    QuantumCircuit,
    Qubit,
    Reset,
    SwitchCaseOp,
)
from qiskit.circuit.library import CXGate

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.conditions import chosen_block, tested_bits
from qiskit_qccnn.circuits.definitions import alone, written_definition
from qiskit_qccnn.circuits.limits import check_gates
from qiskit_qccnn.circuits.lowering import lower_timed

MAX_TESTED_BITS = 8
"""A condition is worked out for every value of the results that it reads."""

_FIXED_LOOP = "Use a for_loop over a fixed range, with an if_test in it."
_REMEDIES = {
    "while_loop": _FIXED_LOOP,
    "break_loop": _FIXED_LOOP,
    "continue_loop": _FIXED_LOOP,
    "store": "Measure into a bit, and test that bit.",
}


class Unitary(NamedTuple):
    """A circuit without measurements, and the qubit that holds each measured bit's last result."""

    circuit: QuantumCircuit
    results: dict[Clbit, int]


class _Control(NamedTuple):
    """Gates under it act only where this qubit has this value."""

    qubit: int
    value: int


def defer_measurements(circuit: QuantumCircuit, turned: Collection[int] = ()) -> Unitary:
    """``circuit`` itself if it is unitary, and else one with added qubits after its own.

    The qubits in ``turned`` are going to be read in the X or Y basis, which disturbs a result.
    """
    if all(instruction.is_standard_gate() for instruction in circuit.data):
        return Unitary(circuit, {})
    writer = _Writer(circuit)
    writer.add_block(circuit, range(circuit.num_qubits), circuit.clbits, None)
    writer.release(turned)
    return Unitary(writer.circuit if writer.has_rewritten else circuit, writer.results)


class _Writer:
    """Writes the unitary circuit, one instruction of the original at a time."""

    def __init__(self, original: QuantumCircuit) -> None:
        self.circuit = QuantumCircuit(original.num_qubits, name=original.name)
        self.results: dict[Clbit, int] = {}
        self.has_rewritten = False
        self._holding: set[int] = set()  # measured, and not disturbed since
        self._used: set[int] = set()  # no longer sure to be in |0⟩
        self._steps = 0

    def add_block(
        self,
        block: QuantumCircuit,
        qubits: Sequence[int],
        clbits: Sequence[Clbit],
        control: _Control | None,
    ) -> None:
        """Add a circuit whose bits stand for ``qubits`` and ``clbits`` of the whole."""
        wire = dict(zip(block.qubits, qubits, strict=True))
        bit = dict(zip(block.clbits, clbits, strict=True))
        for instruction in block.data:
            self._steps += 1
            check_gates(self._steps)
            operation = instruction.operation
            own_qubits = [wire[qubit] for qubit in instruction.qubits]
            own_bits = [bit[clbit] for clbit in instruction.clbits]
            self.has_rewritten |= isinstance(operation, Measure | Reset | ControlFlowOp)
            if operation.name in _REMEDIES and not isinstance(operation, Gate):
                raise InputError(
                    f"The circuit's '{operation.name}' cannot be written as a fixed list of "
                    f"gates. {_REMEDIES[operation.name]}"
                )
            match operation:
                case Measure():
                    self._measure(own_qubits[0], own_bits[0], control)
                case Reset():
                    self._reset(own_qubits[0], control)
                case IfElseOp() | SwitchCaseOp():
                    self.release(own_qubits)
                    for body, own in self._branches(operation, bit, control):
                        self.add_block(body, own_qubits, own_bits, own)
                case Barrier() | Delay():
                    self.circuit.append(operation, own_qubits)
                case Instruction() if not isinstance(operation, Gate):
                    for body in _bodies(operation):
                        self.add_block(body, own_qubits, own_bits, control)
                case _:
                    self.release(own_qubits)
                    self._add_gate(operation, own_qubits, control)

    def release(self, qubits: Collection[int]) -> None:
        """Copy the results that these qubits hold to added ones, so that gates may act on them."""
        for qubit in sorted(self._holding.intersection(qubits)):
            copy = self._copy(qubit, None)
            self._holding.remove(qubit)
            self.results |= {bit: copy for bit, at in self.results.items() if at == qubit}

    def _measure(self, qubit: int, bit: Clbit, control: _Control | None) -> None:
        if control is None:
            self._holding.add(qubit)
            self.results[bit] = qubit
            return
        result = self._copy(qubit, control)
        if bit in self.results:  # where the measurement does not happen, the bit stays as it was
            otherwise = _Control(control.qubit, 1 - control.value)
            earlier = self.results[bit]
            if earlier != control.qubit:
                self._add_gate(CXGate(), [earlier, result], otherwise)
            elif otherwise.value:
                self.circuit.cx(earlier, result)
        self.results[bit] = result

    def _reset(self, qubit: int, control: _Control | None) -> None:
        if qubit not in self._used:
            return
        copy = self._copy(qubit, control)
        self.circuit.cx(copy, qubit)
        if control is None:
            self._used.remove(qubit)
            self._holding.discard(qubit)
            self.results |= {bit: copy for bit, at in self.results.items() if at == qubit}

    def _copy(self, qubit: int, control: _Control | None) -> int:
        """An added qubit that is 1 where ``qubit`` is."""
        copy = self._add_qubit()
        self._add_gate(CXGate(), [qubit, copy], control)
        return copy

    def _add_qubit(self) -> int:
        self.circuit.add_bits([Qubit()])
        return self.circuit.num_qubits - 1

    def _add_gate(self, gate: Operation, qubits: list[int], control: _Control | None) -> None:
        self._used.update(qubits)
        if control is None:
            self.circuit.append(gate, qubits)
            return
        # Lowering drops a global phase. Under a control that was measured, it is still unseen.
        for piece in lower_timed(alone(gate))[0]:
            if not piece.is_pause:
                controlled = piece.operation.control(ctrl_state=control.value, annotated=False)
                self.circuit.append(controlled, [control.qubit, *(qubits[q] for q in piece.qubits)])

    def _branches(
        self, branch: IfElseOp | SwitchCaseOp, bit: Mapping[Clbit, Clbit], outer: _Control | None
    ) -> list[tuple[QuantumCircuit, _Control | None]]:
        """Each block that can run, and the control under which it does."""
        holders = {own: self.results.get(bit[own]) for own in tested_bits(branch)}
        qubits = sorted({qubit for qubit in holders.values() if qubit is not None})
        if len(qubits) > MAX_TESTED_BITS:
            raise InputError(
                f"The circuit's '{branch.name}' tests {len(qubits)} measured bits, and the limit "
                f"is {MAX_TESTED_BITS}. Nest conditions on fewer bits."
            )
        if outer and outer.qubit not in qubits:
            qubits.append(outer.qubit)
        states: list[set[int]] = [set() for _ in branch.blocks]
        for state in range(2 ** len(qubits)):
            value: dict[int | None, int] = {q: (state >> k) & 1 for k, q in enumerate(qubits)}
            # A bit that has not been measured is 0.
            index = chosen_block(branch, {own: value.get(at, 0) for own, at in holders.items()})
            is_reached = outer is None or value[outer.qubit] == outer.value
            if is_reached and index is not None and index < len(states):
                states[index].add(state)
        if len(states) == 2 and all(states) and sum(map(len, states)) == 2 ** len(qubits):
            # One qubit tells both blocks when to run.
            first = self._control_for(qubits, states[0])
            assert first
            second = _Control(first.qubit, 1 - first.value)
            return [(branch.blocks[0], first), (branch.blocks[1], second)]
        pairs = zip(branch.blocks, states, strict=True)
        return [(block, self._control_for(qubits, own)) for block, own in pairs if own]

    def _control_for(self, qubits: list[int], states: set[int]) -> _Control | None:
        """A control that holds in just these basis states of ``qubits``. None means always."""
        others = set(range(2 ** len(qubits))) - states
        if not others:
            return None
        if len(qubits) == 1:
            return _Control(qubits[0], min(states))
        flag, fewer = self._add_qubit(), min(states, others, key=len)
        for state in sorted(fewer):
            self.circuit.mcx(qubits, flag, ctrl_state=state)
        return _Control(flag, int(fewer is states))


def _bodies(operation: Instruction) -> list[QuantumCircuit]:
    """The circuits that a loop, a box or a block of instructions runs in turn."""
    if isinstance(operation, BoxOp):
        return [operation.body]
    if not isinstance(operation, ForLoopOp):
        return [written_definition(operation)]
    indices, counter, body = operation.params
    check_gates(len(indices) * max(1, len(body)))
    if not isinstance(counter, Parameter):
        return [body] * len(indices)
    return [body.assign_parameters({counter: index}, strict=False) for index in indices]
