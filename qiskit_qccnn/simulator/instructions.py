"""What each instruction does. Numba compiles all of it.

Every real number here stands for many windows. ``values`` are the registers. ``state`` holds the
amplitudes, and ``pull`` the slopes of the loss by their real and imaginary parts. A backward pass
stores no states: gates are unitary, so it undoes each of them on both ``state`` and ``pull``.
"""

import math
from typing import Any

from numba.extending import register_jitable

from qiskit_qccnn.circuits.pixel_maps import NEGLIGIBLE
from qiskit_qccnn.simulator import program
from qiskit_qccnn.simulator.lanes import (
    Complex,
    count_bits,
    larger,
    prefetch,
    swap_lanes,
    wave,
)
from qiskit_qccnn.simulator.program import FIRST_TURN, GENERAL, LIKE_H, LIKE_RX, LIKE_RY

# A function that is inlined is compiled anew for the constants that it is given.
_inlined = register_jitable(forceinline=True)

_AHEAD = 16
"""How many vectors early an amplitude is asked for."""


@register_jitable
def run(code: tuple, first: int, end: int, values: Any, state: Any, pull: Any, spread: int) -> None:
    """Carry out the rows of the code from ``first`` up to ``end``."""
    rows, numbers, factors = code
    for row in range(5 * first, 5 * end, 5):
        kind, block, slopes = rows[row], rows[row + 1], rows[row + 2]
        count, start = rows[row + 3], rows[row + 4]
        if kind == program.PRODUCTS:
            for k in range(count):
                result, left, right = _three(numbers, start + 3 * k)
                values[result] += factors[block + k] * values[left] * values[right]
        elif kind == program.WAVES:
            for k in range(count):
                cos, sin, angle = _three(numbers, start + 3 * k)
                values[cos], values[sin] = wave(factors[block + k] * values[angle])
        elif abs(kind) == program.TURN:
            flip, read, shape = _three(numbers, start)
            turn = kind < 0, block, slopes, flip, read, count, numbers[start + 3]
            # Half of the work goes with the zeros of these shapes, which are the commonest.
            if spread > 1:
                _turn(turn, values, state, pull, GENERAL, spread)
            elif shape == FIRST_TURN:
                _turn(turn, values, state, pull, FIRST_TURN, 1)
            elif shape == LIKE_RY:
                _turn(turn, values, state, pull, LIKE_RY, 1)
            elif shape == LIKE_RX:
                _turn(turn, values, state, pull, LIKE_RX, 1)
            elif shape == LIKE_H:
                _turn(turn, values, state, pull, LIKE_H, 1)
            else:
                _turn(turn, values, state, pull, GENERAL, 1)
        elif abs(kind) == program.WALSH:  # its matrix is symmetric
            _walsh(values, block if kind > 0 else slopes, count)
        elif abs(kind) == program.PHASE:
            _shift_phases(kind < 0, values, state, pull, block, slopes, count, numbers, start)
        elif abs(kind) == program.LOAD:
            _load(kind < 0, values, state, pull, block, slopes, count)
        elif kind == program.START:
            zero = 0 * values[0]
            for i in range(count):
                state[i] = Complex(zero, zero)
            state[0] = Complex(values[block], zero)
        elif kind == program.MEASURE:
            for i in range(count):
                values[block + i] = state[i].re * state[i].re + state[i].im * state[i].im
        elif kind == -program.MEASURE:
            for i in range(count):
                slope = 2 * values[slopes + i]
                pull[i] = Complex(slope * state[i].re, slope * state[i].im)
        elif kind == program.COPY:
            for i in range(count):
                values[block + 2 * i], values[block + 2 * i + 1] = state[i]


@_inlined
def _turn(turn: tuple, values: Any, state: Any, pull: Any, shape: int, spread: int) -> None:
    """Apply ``[[a, -b*], [b, a*]]`` to a qubit, or undo it and add to the slopes of its entries.

    The qubit's value at index ``i`` is the parity of ``i & read``, and ``i ^ flip`` changes it
    alone. So each ``i`` that lacks the ``highest`` bit of ``flip`` names one pair of amplitudes.
    """
    undo, matrix, slopes, flip, read, size, highest = turn
    a: Any = Complex(values[matrix] * (shape & 1), values[matrix + 1] * (shape >> 1 & 1))
    b: Any = Complex(values[matrix + 2] * (shape >> 2 & 1), values[matrix + 3] * (shape >> 3 & 1))
    about_z: Any = Complex(0 * a.re, 0 * a.re)
    about_xy = about_z
    # Where a state is spread, both amplitudes may lie in one vector. Each pair then comes twice.
    skipped, share = (highest, 1.0) if spread == 1 or flip >= spread else (0, 0.5)
    for number in range(0, size >> 1 if skipped else size, spread):
        i = number + (number & -skipped)
        if spread > 1:  # a wide state is not in the cache, and no processor foresees this order
            ahead = (i + _AHEAD * spread ^ flip) >> count_bits(spread - 1)
            prefetch(state, ahead)
            prefetch(pull if undo else state, ahead)
        i ^= flip * (count_bits(i & read) & 1)
        x, y = _get(state, i, spread), _get(state, i ^ flip, spread)
        if undo:
            g, h = _get(pull, i, spread), _get(pull, i ^ flip, spread)
            about_z = about_z + (g * _star(x) + _star(h) * y)
            about_xy = about_xy + (h * _star(x) - _star(g) * y)
            _set(pull, i, spread, _star(a) * g + _star(b) * h)
            _set(state, i, spread, _star(a) * x + _star(b) * y)
            if shape != FIRST_TURN:
                _set(pull, i ^ flip, spread, a * h - b * g)
                _set(state, i ^ flip, spread, a * y - b * x)
        else:
            _set(state, i, spread, a * x if shape == FIRST_TURN else a * x - _star(b) * y)
            _set(state, i ^ flip, spread, b * x if shape == FIRST_TURN else b * x + _star(a) * y)
    if undo:
        # These are the slopes by a further small turn about each axis. A matrix that keeps its
        # shape can turn about only one of them, unless that shape is general.
        z_part, x_part = int(shape >= GENERAL), int(shape >= GENERAL or shape == LIKE_RX)
        about_z = Complex(0 * a.re, about_z.im * z_part)
        about_xy = Complex(about_xy.re * int(shape != LIKE_RX), about_xy.im * x_part)
        of_a, of_b = about_z * a - _star(about_xy) * b, about_xy * a - about_z * b
        for k, slope in enumerate((of_a.re, of_a.im, of_b.re, of_b.im)):
            values[slopes + k] += share * slope


@_inlined
def _get(state: Any, i: int, spread: int) -> Any:
    """Amplitude ``i``. Of a state that is spread, each lane gets amplitude ``i ^ lane``."""
    return _swapped(state[i >> count_bits(spread - 1)], i, spread)


@_inlined
def _set(state: Any, i: int, spread: int, x: Any) -> None:
    state[i >> count_bits(spread - 1)] = _swapped(x, i, spread)


@_inlined
def _swapped(x: Any, i: int, spread: int) -> Any:
    lane = i & (spread - 1)
    return x if spread == 1 else Complex(swap_lanes(x.re, lane), swap_lanes(x.im, lane))


@_inlined
def _shift_phases(
    undo: bool,
    values: Any,
    state: Any,
    pull: Any,
    table: int,
    slopes: int,
    size: int,
    numbers: Any,
    start: int,
) -> None:
    """Multiply each amplitude by its entry in a table, or undo that."""
    place = 0
    for i in range(size):
        phase = Complex(values[table + 2 * place], values[table + 2 * place + 1])
        if undo:
            x, g = state[i] * _star(phase), pull[i]
            state[i], pull[i] = x, g * _star(phase)
            slope = g * _star(x)
            values[slopes + 2 * place] += slope.re
            values[slopes + 2 * place + 1] += slope.im
        else:
            state[i] = state[i] * phase
        # Each bit of a place is a parity of the bits of `i`. So how it changes depends only on how
        # many bits the next step flips, and the numbers have the change for each such count.
        place ^= numbers[start + count_bits(i ^ (i + 1)) - 1]


@_inlined
def _walsh(values: Any, first: int, size: int) -> None:
    """Replace entry ``m`` by the sum of all entries ``i``, each times ``(-1)^|i & m|``."""
    for bit in range(count_bits(size - 1)):
        for number in range(size >> 1):
            i = first + number + (number & -(1 << bit))
            x, y = values[i], values[i + (1 << bit)]
            values[i], values[i + (1 << bit)] = x + y, x - y


@_inlined
def _load(
    undo: bool, values: Any, state: Any, pull: Any, pixels: int, slopes: int, count: int
) -> None:
    """Set the state to the pixels as ``Amplitudes.state`` does, or pass the pull back to them."""
    peak = total = along = zero = 0 * values[0]
    for i in range(count):
        peak = larger(abs(values[pixels + i]), peak)
    is_used = peak > NEGLIGIBLE
    scale = is_used / larger(peak, NEGLIGIBLE)  # so that no square overflows
    for i in range(count):
        scaled = scale * values[pixels + i]
        total += scaled * scaled
    scale = scale / math.sqrt(total + (1 - is_used))
    if undo:
        for i in range(count):  # normalising cancels the part of the pull that lies along the state
            along += pull[i].re * state[i].re
        for i in range(count):
            values[slopes + i] += scale * (pull[i].re - along * state[i].re)
    else:
        for i in range(count):
            state[i] = Complex(scale * values[pixels + i], zero)
        state[0] = Complex(state[0].re + (1 - is_used), zero)


@_inlined
def _three(numbers: Any, first: int) -> tuple:
    return numbers[first], numbers[first + 1], numbers[first + 2]


@_inlined
def _star(number: Any) -> Any:
    return Complex(number.re, -number.im)
