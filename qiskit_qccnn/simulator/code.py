"""Assembles a program into code: the arrays that the kernel runs for one pass.

The code of a backward pass is the program followed by its reverse. The slope of the loss by each
register is one more register, so the reverse of arithmetic is just more arithmetic. Whatever does
not lead to a wanted result is then left out.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from qiskit_qccnn.simulator.program import (
    FIRST_TURN,
    PHASE,
    PRODUCTS,
    START,
    TURN,
    WALSH,
    WAVES,
    Instruction,
    Program,
)

FORWARD, TO_WEIGHTS, TO_PIXELS = range(3)
"""The passes. One that goes back to the pixels gives the weights' slopes too."""

NOWHERE = -1
"""The place of the state before a reversed gate, if the gate need not be undone on the state."""

_MOST_STORED_AMPLITUDES = 6144
"""More than these would not stay in a core's cache, and then undoing a gate is the quicker way."""


class Row(NamedTuple):
    """An ``Instruction``, as the kernel reads it.

    Attributes:
        block: Arithmetic has the start of its factors here.
        slopes: The first of the block's slopes.
        start: Where its numbers start.
    """

    kind: int
    block: int
    slopes: int
    size: int
    start: int
    axes: int
    before: int
    after: int


class Layout(NamedTuple):
    """Where the parts of the code lie.

    Registers and rows that are the same for every window are kept apart from those that *move*,
    so that they are run once for a filter. Such rows come both before and after the moving ones.
    """

    first_weight: int
    first_pixel: int
    first_weight_slope: int
    first_pixel_slope: int
    num_weights: int
    first_moving_register: int
    num_registers: int
    first_moving_row: int
    end_of_moving_rows: int
    num_rows: int
    num_amplitudes: int
    num_stored_amplitudes: int
    spread: int


class Code(NamedTuple):
    """One pass of a program.

    Attributes:
        rows: A ``Row`` for each instruction.
        numbers: Whole numbers. Arithmetic has three registers for each product or wave.
        factors: A real number for each product or wave.
        outputs: The register of each output or, in a backward pass, of its slope.
        layout: Where the parts lie.
        operations: About how many multiplications it takes, once for a filter and for each window.
    """

    rows: np.ndarray
    numbers: np.ndarray
    factors: np.ndarray
    outputs: np.ndarray
    layout: Layout
    operations: tuple[float, float]


def assemble(program: Program, which_pass: int) -> Code:
    """The code of one pass."""
    slope = len(program.moves)  # the slope of register `r` is register `r + slope`
    moves = np.tile(np.frombuffer(program.moves, bool), 2)
    weights, pixels = program.weights["register"], program.pixels["register"]
    outputs, needed = program.outputs["register"], np.zeros(len(moves), bool)
    needed[outputs] = True
    forward, backward = _needed_rows(program.instructions, needed), []
    size = max((step.size for step in forward if step.kind == START), default=0)
    if which_pass != FORWARD:
        stored = _storing_states(forward, size, which_pass)
        stores = max((step.after for step in stored), default=0) + size <= _MOST_STORED_AMPLITUDES
        forward = stored if stores else forward
        backward = [each for step in reversed(forward) for each in _reverse(step, slope, stores)]
        outputs, needed = outputs + slope, np.zeros(len(moves), bool)
        needed[weights + slope], needed[pixels + slope] = True, which_pass == TO_PIXELS
        backward, forward = _needed_rows(backward, needed), _needed_rows(forward, needed)
    needed[np.concatenate([np.arange(program.spread), weights, pixels, outputs])] = True
    order = np.concatenate([np.flatnonzero(needed & ~moves), np.flatnonzero(needed & moves)])
    renumbered = np.zeros(len(moves), np.int32)
    renumbered[order] = np.arange(len(order))

    rows: list[Row] = []
    numbers, factors, ends = [], [], []
    num_numbers = num_factors = 0
    for steps, moving in (forward, False), (forward + backward, True), (backward, False):
        for step in _section(steps, moves, moving):
            if step.kind in (PRODUCTS, WAVES):
                numbers.append(renumbered[np.hstack([step.results, step.operands])].ravel())
                factors.append(step.factors)
                own = num_factors, 0, len(step.factors)
                num_factors += len(step.factors)
            else:
                numbers.append(np.array(step.numbers, np.int32))
                own = renumbered[step.block], renumbered[step.block + slope], step.size
            axes = step.axes[which_pass == TO_PIXELS]
            rows.append(Row(step.kind, *own, num_numbers, axes, step.before, step.after))
            num_numbers += len(numbers[-1])
        ends.append(len(rows))
    firsts = program.spread + np.array([0, len(weights), slope, slope + len(weights)])
    layout = Layout._make(
        [
            *renumbered[firsts].tolist(),
            len(weights),
            int(np.sum(needed & ~moves)),
            len(order),
            *ends,
            size,
            size + max((step.after for step in forward), default=0),
            program.spread,
        ]
    )
    table = np.array(rows, np.int32).reshape(-1, len(Row._fields))
    kinds, sizes = table[:, 0], table[:, 3]
    work = np.select([kinds == PRODUCTS, kinds == WAVES, kinds < 0], [3, 25, 20], 7) * sizes
    each_window = work[ends[0] : ends[1]].sum()
    return Code(
        table,
        np.concatenate([np.zeros(0, np.int32), *numbers]),
        np.concatenate([np.zeros(0), *factors]),
        renumbered[outputs],
        layout,
        (float(work.sum() - each_window), float(each_window + len(order))),
    )


def _storing_states(steps: list[Instruction], size: int, which_pass: int) -> list[Instruction]:
    """The steps, with a new place for the state wherever the backward pass wants the old one."""
    placed, place, is_wanted = [], 0, False
    for step in steps:
        before = place
        if is_wanted and _is_a_later_gate(step):
            place, is_wanted = place + size, False
        placed.append(step._replace(before=before, after=place))
        is_wanted = is_wanted or step.axes[which_pass == TO_PIXELS] != 0
    return placed


def _is_a_later_gate(step: Instruction) -> bool:
    """Whether it follows the first turns, which are so short that they are always undone."""
    return step.kind == PHASE or (step.kind == TURN and step.numbers[0] != FIRST_TURN)


def _reverse(step: Instruction, slope: int, stores: bool) -> Iterator[Instruction]:
    """The instructions that pass the slopes of a step's results on to its operands."""
    kind, results, operands, factors = step[:4]
    if kind == PRODUCTS:
        for own, other in (operands[:, :1], operands[:, 1:]), (operands[:, 1:], operands[:, :1]):
            yield Instruction(PRODUCTS, own + slope, np.hstack([results + slope, other]), factors)
    elif kind == WAVES:
        cos, sin = results[:, :1], results[:, 1:]
        for pair, rate in ([sin + slope, cos], np.pi), ([cos + slope, sin], -np.pi):
            yield Instruction(PRODUCTS, operands + slope, np.hstack(pair), rate * factors)
    else:
        # The Walsh transform is linear, so its reverse does not need the values.
        read = results + slope if kind == WALSH else np.hstack([results + slope, operands])
        before = NOWHERE if stores and _is_a_later_gate(step) else step.before
        yield step._replace(kind=-kind, results=operands + slope, operands=read, before=before)


def _needed_rows(steps: list[Instruction], needed: np.ndarray) -> list[Instruction]:
    """The rows that lead to a ``needed`` register. All that they use is then marked as needed."""
    kept = []
    for step in reversed(steps):
        kept.append(step.rows(needed[step.results].any(1)))
        needed[kept[-1].results] = needed[kept[-1].operands] = True
    return [step for step in reversed(kept) if len(step.factors)]


def _section(steps: list[Instruction], moves: np.ndarray, moving: bool) -> Iterator[Instruction]:
    """The rows that move, or those that do not, with neighbouring arithmetic joined."""
    own = [s.rows((moves[s.results].any(1) | moves[s.operands].any(1)) == moving) for s in steps]
    for kind, group in groupby((s for s in own if len(s.factors)), lambda step: step.kind):
        if kind in (PRODUCTS, WAVES):
            _, results, operands, factors, *_ = zip(*group, strict=True)
            yield Instruction(kind, np.vstack(results), np.vstack(operands), np.hstack(factors))
        else:
            yield from group
