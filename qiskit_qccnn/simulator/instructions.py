"""What each instruction of a program does, forward and in reverse. Numba compiles all of it.

Every number here is ``Lanes``, and stands for many windows. ``values`` are the registers, and
``slopes`` the derivatives of the loss by them. ``state`` holds the amplitudes, and ``pull`` the
derivatives by their real and imaginary parts.

The backward pass stores no states. Gates are unitary, so it undoes each on ``state`` and ``pull``.
"""

import math
from typing import Any

from numba.extending import register_jitable

from qiskit_qccnn.circuits.pixel_maps import NEGLIGIBLE
from qiskit_qccnn.simulator import program
from qiskit_qccnn.simulator.lanes import Complex, count_bits, larger, wave


@register_jitable
def forward(
    code: Any, factors: Any, lists: Any, first: int, end: int, values: Any, state: Any
) -> None:
    """Run the rows of the code from ``first`` up to ``end``."""
    for row in range(first, end):
        kind, a, b, c, d = _row(code, row)
        if kind == program.PRODUCT:
            values[a] += factors[row] * values[b] * values[c]
        elif kind == program.WAVE:
            values[a], values[a + 1] = wave(factors[row] * values[b])
        elif kind == program.WALSH:
            _walsh(values, a, c)
        elif kind == program.START:
            zero = values[0] - values[0]
            for i in range(c):
                state[i] = Complex(zero, zero)
            state[0] = Complex(values[0], zero)
        elif kind == program.LOAD:
            values[a] = _load(state, values, b, c)
        elif kind == program.TURN:
            _turn(state, values, a, lists[d], lists[d + 1], c)
        else:
            place = 0
            for i in range(c):
                x = state[i]
                if kind == program.PHASE:
                    state[i] = x * _complex(values, a + 2 * place)
                elif kind == program.MEASURE:
                    values[a + place] += x.re * x.re + x.im * x.im
                else:  # COPY
                    values[a + 2 * place], values[a + 2 * place + 1] = x
                place = _next_place(place, i, lists, d)


@register_jitable
def backward(
    code: Any,
    factors: Any,
    lists: Any,
    first: int,
    end: int,
    values: Any,
    state: Any,
    slopes: Any,
    pull: Any,
) -> None:
    """Pass the slopes back through those rows."""
    for row in range(end - 1, first - 1, -1):
        kind, a, b, c, d = _row(code, row)
        if kind == program.PRODUCT:
            slope = factors[row] * slopes[a]
            slopes[b] += slope * values[c]
            slopes[c] += slope * values[b]
        elif kind == program.WAVE:
            slope = slopes[a + 1] * values[a] - slopes[a] * values[a + 1]
            slopes[b] += math.pi * factors[row] * slope
        elif kind == program.WALSH:  # its matrix is symmetric
            _walsh(slopes, a, c)
        elif kind == program.LOAD:
            _undo_load(state, pull, values[a], slopes, b, c)
        elif kind == program.TURN:
            _undo_turn(state, pull, values, slopes, a, lists[d], lists[d + 1], c)
        elif kind == program.PHASE:
            place = 0
            for i in range(c):
                undo, g = _conjugate(_complex(values, a + 2 * place)), pull[i]
                x = state[i] * undo
                state[i], pull[i] = x, g * undo
                _add_complex(slopes, a + 2 * place, g * _conjugate(x))
                place = _next_place(place, i, lists, d)
        elif kind == program.MEASURE:
            place = 0
            for i in range(c):
                slope = 2 * slopes[a + place]
                pull[i] = Complex(slope * state[i].re, slope * state[i].im)
                place = _next_place(place, i, lists, d)


@register_jitable
def _row(code: Any, row: int) -> tuple:
    return code[5 * row], code[5 * row + 1], code[5 * row + 2], code[5 * row + 3], code[5 * row + 4]


@register_jitable
def _complex(registers: Any, first: int) -> Any:
    return Complex(registers[first], registers[first + 1])


@register_jitable
def _add_complex(registers: Any, first: int, number: Any) -> None:
    registers[first] += number.re
    registers[first + 1] += number.im


@register_jitable
def _conjugate(number: Any) -> Any:
    return Complex(number.re, -number.im)


@register_jitable
def _next_place(place: int, i: int, lists: Any, first: int) -> int:
    """The place in a table for amplitude ``i + 1``, given that for amplitude ``i``.

    Each bit of a place is a parity of the bits of ``i``. So its change depends only on how many
    bits the step flips, and the list has the change for each such number.
    """
    return place ^ lists[first + count_bits(i ^ (i + 1)) - 1]


@register_jitable
def _pair(number: int, flip: int, read: int) -> tuple[int, int]:
    """Where a qubit is 0 and where it is 1, for one setting of all the other qubits.

    The qubit's value at ``i`` is the parity of ``i & read``, and ``i ^ flip`` changes it alone.
    """
    lowest = flip & -flip
    i = number + (number & -lowest)  # a zero is put in at that bit, so no pair comes twice
    i ^= flip * (count_bits(i & read) & 1)
    return i, i ^ flip


@register_jitable
def _turn(state: Any, values: Any, matrix: int, flip: int, read: int, size: int) -> None:
    """Apply ``[[a, -b*], [b, a*]]`` to a qubit."""
    a, b = _complex(values, matrix), _complex(values, matrix + 2)
    for number in range(size >> 1):
        i, j = _pair(number, flip, read)
        x, y = state[i], state[j]
        state[i] = a * x - _conjugate(b) * y
        state[j] = b * x + _conjugate(a) * y


@register_jitable
def _undo_turn(
    state: Any, pull: Any, values: Any, slopes: Any, matrix: int, flip: int, read: int, size: int
) -> None:
    a, b = _complex(values, matrix), _complex(values, matrix + 2)
    of_a, of_b = _complex(slopes, matrix), _complex(slopes, matrix + 2)
    for number in range(size >> 1):
        i, j = _pair(number, flip, read)
        x = _conjugate(a) * state[i] + _conjugate(b) * state[j]
        y = a * state[j] - b * state[i]
        g, h = pull[i], pull[j]
        of_a = of_a + (g * _conjugate(x) + _conjugate(h) * y)
        of_b = of_b + (h * _conjugate(x) - _conjugate(g) * y)
        state[i], state[j] = x, y
        pull[i] = _conjugate(a) * g + _conjugate(b) * h
        pull[j] = a * h - b * g
    slopes[matrix], slopes[matrix + 1] = of_a
    slopes[matrix + 2], slopes[matrix + 3] = of_b


@register_jitable
def _walsh(registers: Any, first: int, size: int) -> None:
    """Replace entry ``m`` by the sum of all entries ``i``, each times ``(-1)^|i & m|``."""
    for bit in range(count_bits(size - 1)):
        for number in range(size >> 1):
            i = first + number + (number & -(1 << bit))
            x, y = registers[i], registers[i + (1 << bit)]
            registers[i], registers[i + (1 << bit)] = x + y, x - y


@register_jitable
def _load(state: Any, values: Any, first_pixel: int, count: int) -> Any:
    """Set the state as ``Amplitudes.state`` does, and return what the pixels were multiplied by."""
    zero = values[0] - values[0]
    peak = total = zero
    for i in range(count):
        peak = larger(peak, abs(values[first_pixel + i]))
    is_used = peak > NEGLIGIBLE
    scale = is_used / larger(peak, NEGLIGIBLE)  # so that no square overflows
    for i in range(count):
        scaled = scale * values[first_pixel + i]
        total += scaled * scaled
    scale = scale / math.sqrt(total + (1 - is_used))
    for i in range(count):
        state[i] = Complex(scale * values[first_pixel + i], zero)
    state[0] = Complex(state[0].re + (1 - is_used), zero)
    return scale


@register_jitable
def _undo_load(
    state: Any, pull: Any, scale: Any, slopes: Any, first_pixel: int, count: int
) -> None:
    along = scale - scale  # normalising cancels the part of the pull that lies along the state
    for i in range(count):
        along += pull[i].re * state[i].re
    for i in range(count):
        slopes[first_pixel + i] += scale * (pull[i].re - along * state[i].re)
