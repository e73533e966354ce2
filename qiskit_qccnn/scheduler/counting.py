"""Draws how often each outcome comes up, several times faster than NumPy's ``multinomial``.

The shots are split between the two halves of the outcomes, then between the halves of those, and
so on. Each split is a binomial draw: how many of so many uniform numbers are below a chance. The
numbers are drawn a binary digit at a time. Those whose digit differs from that of the chance are
decided, which is half of them, and only the count of the rest is kept.

Each inner loop runs over a block of rows without a branch, so that it becomes vector instructions.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from qiskit_qccnn._jit import compile_once
from qiskit_qccnn.simulator import lanes
from qiskit_qccnn.simulator.lanes import count_bits, pointer_to

BLOCK = 64
"""Rows that are drawn side by side."""

_word, _whole = np.uint32, np.int32


def replace_by_shares(columns: np.ndarray, begin: int, end: int, shots: int, seed: int) -> None:
    """Turn these columns of weights ``(2**bits, rows)`` into each outcome's share of the shots."""
    assert columns.flags.c_contiguous
    assert columns.dtype == float
    generators = np.random.PCG64(seed).random_raw(2 * BLOCK).view(_word)
    _compiled()(columns, begin, min(end, columns.shape[1]), shots, generators)


@cache
def _compiled() -> Callable:
    return compile_once(_draw, [np.zeros((1, 1)), 0, 0, 0, np.zeros(1, _word)], [lanes])


def _draw(columns: np.ndarray, begin: int, end: int, shots: int, generators: np.ndarray) -> None:
    # A binary tree: node `k` has the children `2k` and `2k + 1`, and the outcomes are the leaves.
    size = len(columns)
    masses, counts = np.zeros((2 * size, BLOCK), np.float32), np.zeros((2 * size, BLOCK), _whole)
    chances, trials = np.empty(BLOCK, np.float32), np.empty(BLOCK, _whole)
    differing = np.empty(BLOCK, _whole)
    for first in range(begin, end, BLOCK):
        used = min(BLOCK, end - first)
        for outcome in range(size):
            own = columns[outcome, first:]
            for row in range(used):
                masses[size + outcome, row] = max(own[row], 0.0)
        for node in range(size - 1, 0, -1):
            for row in range(BLOCK):
                masses[node, row] = masses[2 * node, row] + masses[2 * node + 1, row]
        for row in range(BLOCK):
            counts[1, row] = shots if row < used else 0
        for node in range(1, size):
            for row in range(BLOCK):
                chances[row] = masses[2 * node, row] / masses[node, row]
                trials[row] = counts[node, row]
                counts[2 * node, row] = 0
            _add_binomial(counts[2 * node], trials, chances, differing, pointer_to(generators))
            for row in range(BLOCK):
                counts[2 * node + 1, row] = counts[node, row] - counts[2 * node, row]
        for outcome in range(size):
            own = columns[outcome, first:]
            for row in range(used):
                own[row] = counts[size + outcome, row] / shots


@register_jitable
def _add_binomial(
    successes: np.ndarray,
    trials: np.ndarray,
    chances: np.ndarray,
    differing: np.ndarray,
    state: Any,
) -> None:
    while True:
        most = _whole(0)
        for row in range(BLOCK):
            most, differing[row] = max(most, trials[row]), 0
        if not most:
            return
        for done in range(0, most, 32):
            for row in range(BLOCK):
                left = _whole(trials[row] - done)
                mask = _word(_word(0xFFFFFFFF) >> _word(_word(-min(left, _whole(32))) & 31))
                bits = _word(_random_bits(state, row) & (mask if left > 0 else _word(0)))
                differing[row] += count_bits(np.int64(bits))
        for row in range(BLOCK):
            doubled = chances[row] + chances[row]
            digit = doubled >= np.float32(1)
            chances[row] = doubled - np.float32(digit)
            successes[row] += differing[row] if digit else _whole(0)
            trials[row] -= differing[row]


@register_jitable(forceinline=True)
def _random_bits(state: Any, row: int) -> Any:
    """32 bits from a row's own generator, which is xoshiro128++."""
    a, b, c, d = state[row], state[row + BLOCK], state[row + 2 * BLOCK], state[row + 3 * BLOCK]
    state[row], state[row + BLOCK] = a ^ b ^ d, a ^ b ^ c
    state[row + 2 * BLOCK], state[row + 3 * BLOCK] = a ^ c ^ b << 9, _rotated(_word(b ^ d), 11)
    return _word(_rotated(_word(a + d), 7) + a)


@register_jitable(forceinline=True)
def _rotated(bits: Any, places: int) -> Any:
    return _word(bits << places) | _word(bits >> 32 - places)
