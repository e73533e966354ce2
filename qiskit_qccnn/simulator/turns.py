"""A turn of one qubit, and its reverse. The kernel spends most of its time here.

A turn applies ``[[a, -b*], [b, a*]]`` to each pair of amplitudes ``i`` and ``i ^ flip``. The
branches here that seem to do the same thing each pass a constant on. So each gets a loop of its
own, without the products that are zero or not wanted.
"""

from typing import Any

from qiskit_qccnn.simulator.code import NOWHERE, Row
from qiskit_qccnn.simulator.lanes import (
    Complex,
    count_bits,
    further,
    inlined,
    lowest_bit,
    prefetch,
    star,
    swap_lanes,
)
from qiskit_qccnn.simulator.program import (
    ABOUT_ANY,
    ABOUT_X,
    ABOUT_Y,
    ABOUT_Z,
    FIRST_TURN,
    GENERAL,
    LIKE_H,
    LIKE_RX,
    LIKE_RY,
)

_BITS_AHEAD = 4
"""A wide state's amplitudes are asked for 2 to the power of this many steps early."""


@inlined
def next_place(place: int, step: int, changes: Any) -> int:
    """The place that a loop visits after its ``step``, which is counted from 0.

    Each bit of a place is a parity of the step's bits. So how it changes depends only on how many
    bits the next step flips, and ``changes`` has the change for each such count.
    """
    return place ^ changes[lowest_bit(step + 1)]


@inlined
def turn(row: Row, numbers: Any, values: Any, states: Any, pull: Any, spread: int) -> None:
    """Apply a turn, or undo it and add to the slopes of its entries."""
    shape, work = numbers[0], (row, numbers, values, states, pull)
    if spread > 1:
        _of_shape(work, GENERAL, spread)
    elif shape == FIRST_TURN:
        _of_shape(work, FIRST_TURN, 1)
    elif shape == LIKE_RY:
        _of_shape(work, LIKE_RY, 1)
    elif shape == LIKE_RX:
        _of_shape(work, LIKE_RX, 1)
    elif shape == LIKE_H:
        _of_shape(work, LIKE_H, 1)
    else:
        _of_shape(work, GENERAL, 1)


@inlined
def _of_shape(work: tuple, shape: int, spread: int) -> None:
    row = work[0]
    if row.kind > 0:
        _loop(work, shape, spread, False, False, 0)
    elif shape == FIRST_TURN or row.before != NOWHERE:
        _reverse(work, shape, spread, True)
    else:
        _reverse(work, shape, spread, False)


@inlined
def _reverse(work: tuple, shape: int, spread: int, undoes_state: bool) -> None:
    axes = work[0].axes
    if shape < GENERAL:  # a matrix that keeps its shape can turn about only one axis
        axes &= ABOUT_X if shape == LIKE_RX else ABOUT_Y
    if axes == 0:
        _loop(work, shape, spread, True, undoes_state, 0)
    elif axes == ABOUT_X:
        _loop(work, shape, spread, True, undoes_state, ABOUT_X)
    elif axes == ABOUT_Y:
        _loop(work, shape, spread, True, undoes_state, ABOUT_Y)
    else:
        _loop(work, shape, spread, True, undoes_state, ABOUT_ANY)


@inlined
def _loop(work: tuple, shape: int, spread: int, undo: bool, undoes_state: bool, axes: int) -> None:
    row, numbers, values, states, pull = work
    flip, steps, changes = numbers[1], numbers[2], further(numbers, 3)
    state, earlier = further(states, row.after), further(states, row.before)
    matrix = further(values, row.block)
    a: Any = Complex(matrix[0] * (shape & 1), matrix[1] * (shape >> 1 & 1))
    b: Any = Complex(matrix[2] * (shape >> 2 & 1), matrix[3] * (shape >> 3 & 1))
    about_x = about_y = about_z = zero = 0 * a.re
    lane_bits = count_bits(spread - 1)
    place, ahead = 0, changes[_BITS_AHEAD] ^ changes[_BITS_AHEAD - 1]
    for step in range(steps):
        i, j, sign = place >> lane_bits, (place ^ flip) >> lane_bits, 1
        if spread > 1:
            # A wide state is not in the cache, and no processor foresees this order.
            prefetch(state, (ahead ^ flip) >> lane_bits)
            prefetch(pull if undo else state, (ahead ^ flip) >> lane_bits)
            ahead = next_place(ahead, step + (1 << _BITS_AHEAD), changes)
            sign = 1 - 2 * (place & 1)
        # Where the pair's first amplitude is the one in which the qubit is 1, two signs change.
        c: Any = Complex(a.re, a.im * sign)
        d: Any = Complex(b.re * sign, b.im)
        if undo:
            x, y = state[i], _in_pair_order(state[j], flip, spread)
            g, h = pull[i], _in_pair_order(pull[j], flip, spread)
            if axes & ABOUT_X:
                about_x += (h * star(x) - star(g) * y).im
            if axes & ABOUT_Y:
                about_y += (h * star(x) - star(g) * y).re * sign
            if axes & ABOUT_Z:
                about_z += (g * star(x) + star(h) * y).im * sign
            pull[i] = star(c) * g + star(d) * h
            if shape != FIRST_TURN:
                pull[j] = _in_pair_order(c * h - d * g, flip, spread)
            if undoes_state:
                state[i] = star(c) * x + star(d) * y
            if undoes_state and shape != FIRST_TURN:
                state[j] = _in_pair_order(c * y - d * x, flip, spread)
        elif shape == FIRST_TURN:
            x = state[i]
            state[i], state[j] = c * x, d * x
        else:
            x, y = earlier[i], _in_pair_order(earlier[j], flip, spread)
            state[i] = c * x - star(d) * y
            state[j] = _in_pair_order(d * x + star(c) * y, flip, spread)
        place = next_place(place, step, changes)
    if axes:
        # Where both amplitudes of a pair lie in one vector, the pair has come twice.
        share = 0.5 if spread > 1 and flip < spread else 1.0
        z_part: Any = Complex(zero, about_z)
        xy_part: Any = Complex(about_y, about_x)
        of_a, of_b = z_part * a - star(xy_part) * b, xy_part * a - z_part * b
        for k, slope in enumerate((of_a.re, of_a.im, of_b.re, of_b.im)):
            values[row.slopes + k] += share * slope


@inlined
def _in_pair_order(x: Any, flip: int, spread: int) -> Any:
    """Of a state that is spread, the lanes that are paired with lanes 0, 1, 2…, and back again."""
    mask = flip & (spread - 1)
    return x if spread == 1 else Complex(swap_lanes(x.re, mask), swap_lanes(x.im, mask))
