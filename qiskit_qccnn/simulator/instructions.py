"""What each instruction does. Numba compiles all of it.

Every real number here stands for many windows. ``values`` are the registers. ``state`` holds the
amplitudes, and ``pull`` the slopes of the loss by their real and imaginary parts. A backward pass
undoes each gate on the pull. It undoes it on the state too, unless it has stored the states.
"""

import math
from typing import Any

from numba.extending import register_jitable

from qiskit_qccnn.circuits.pixel_maps import NEGLIGIBLE
from qiskit_qccnn.simulator import program
from qiskit_qccnn.simulator.code import NOWHERE, Row
from qiskit_qccnn.simulator.lanes import Complex, count_bits, further, inlined, larger, star, wave
from qiskit_qccnn.simulator.turns import next_place, turn


@register_jitable
def run(
    code: tuple, first: int, end: int, values: Any, states: Any, pull: Any, spread: int
) -> None:
    """Carry out the rows of the code from ``first`` up to ``end``."""
    rows, all_numbers, factors = code
    for number in range(first, end):
        row = rows[number]
        kind, block, slopes, count = row.kind, row.block, row.slopes, row.size
        numbers, state = further(all_numbers, row.start), further(states, row.after)
        if kind == program.PRODUCTS:
            for k in range(count):
                result, left, right = _three(numbers, 3 * k)
                values[result] += factors[block + k] * values[left] * values[right]
        elif kind == program.WAVES:
            for k in range(count):
                cos, sin, angle = _three(numbers, 3 * k)
                values[cos], values[sin] = wave(factors[block + k] * values[angle])
        elif abs(kind) == program.TURN:
            turn(row, numbers, values, states, pull, spread)
        elif abs(kind) == program.WALSH:  # its matrix is symmetric
            _walsh(values, block if kind > 0 else slopes, count)
        elif abs(kind) == program.PHASE:
            _shift_phases(row, numbers, values, states, pull)
        elif abs(kind) == program.LOAD:
            _load(kind < 0, values, state, pull, block, slopes, count)
        elif kind == program.START:
            zero = 0 * values[0]
            for i in range(numbers[0]):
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


@inlined
def _shift_phases(row: Row, changes: Any, values: Any, states: Any, pull: Any) -> None:
    """Multiply each amplitude by its entry in a table, or undo that."""
    state, earlier = further(states, row.after), further(states, row.before)
    table, slopes, place = further(values, row.block), further(values, row.slopes), 0
    for i in range(row.size):
        phase = Complex(table[2 * place], table[2 * place + 1])
        if row.kind > 0:
            state[i] = earlier[i] * phase
        else:
            x, g = state[i] * star(phase), pull[i]
            pull[i] = g * star(phase)
            if row.before != NOWHERE:
                state[i] = x
            if row.axes:
                slope = g * star(x)
                slopes[2 * place] += slope.re
                slopes[2 * place + 1] += slope.im
        place = next_place(place, i, changes)


@inlined
def _walsh(values: Any, first: int, size: int) -> None:
    """Replace entry ``m`` by the sum of all entries ``i``, each times ``(-1)^|i & m|``."""
    bits, block = count_bits(size - 1), further(values, first)
    if bits & 1:
        for i in range(0, size, 2):
            block[i], block[i + 1] = block[i] + block[i + 1], block[i] - block[i + 1]
    # Storing takes longer than adding, so each pass deals with two bits.
    for bit in range(bits & 1, bits, 2):
        step = 1 << bit
        for number in range(size >> 2):
            i = number + 3 * (number & -step)
            w, x, y, z = block[i], block[i + step], block[i + 2 * step], block[i + 3 * step]
            w, x, y, z = w + x, w - x, y + z, y - z
            block[i], block[i + 2 * step] = w + y, w - y
            block[i + step], block[i + 3 * step] = x + z, x - z


@inlined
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


@inlined
def _three(numbers: Any, first: int) -> tuple:
    return numbers[first], numbers[first + 1], numbers[first + 2]
