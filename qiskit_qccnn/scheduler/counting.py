"""Draws how often each outcome comes up, several times faster than NumPy's ``multinomial``.

The shots are split between the two halves of the outcomes, then between the halves of those, and
so on. Each split is a binomial draw: how many of so many uniform numbers are below a chance. The
numbers are drawn a binary digit at a time. Those whose digit differs from that of the chance are
decided, which is half of them, and only the count of the rest is kept.

Each inner loop runs over a block of rows without a branch, so that it becomes vector instructions.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from qiskit_qccnn._jit import compile_once, count_threads, run_on_threads
from qiskit_qccnn.simulator import lanes
from qiskit_qccnn.simulator.lanes import at, claim, count_bits, further

BLOCK = 64
"""Rows that are drawn side by side."""

_word, _whole, _real = np.uint32, np.int32, np.float32


def draw_shares(columns: np.ndarray, shots: int, seeds: list[int], length: int) -> np.ndarray:
    """Each outcome's share of the shots, for weights ``(2**bits, rows)``.

    Each seed gives a *stream* of random bits, which serves ``length`` rows.
    """
    weights, shares = np.ascontiguousarray(columns, _real), np.empty(columns.shape)
    size, rows = columns.shape
    generators = np.array([np.random.PCG64(seed).random_raw(2 * BLOCK) for seed in seeds])
    threads = count_threads(max(1, len(seeds)))
    trees = np.zeros((threads, 2, 2 * size, BLOCK), _whole)
    addresses = [array.ctypes.data for array in (weights, shares, generators, trees)]
    run_on_threads(_compiled(), threads, [0, size, rows, shots, length, *addresses])
    return shares


@cache
def _compiled() -> Any:
    return compile_once(_draw, [lanes])


def _draw(thread: int, _: int, address: int) -> None:
    next_stream = at(address, 0)
    size, rows, shots, length = at(address + 8, (0, 0, 0, 0))[0]
    of_weights, of_shares, of_generators, of_trees = at(address + 40, (0, 0, 0, 0))[0]
    weights = numba.carray(at(of_weights, _real(0)), (size, rows))
    shares = numba.carray(at(of_shares, 0.0), (size, rows))
    # A binary tree: node `k` has the children `2k` and `2k + 1`, and the outcomes are the leaves.
    tree_bytes = 2 * size * BLOCK * 4
    masses = numba.carray(at(of_trees + 2 * thread * tree_bytes, _real(0)), (2 * size, BLOCK))
    of_counts = of_trees + (2 * thread + 1) * tree_bytes
    counts = numba.carray(at(of_counts, _whole(0)), (2 * size, BLOCK))
    stream = claim(next_stream)
    while stream * length < rows:
        # In place, two threads would keep taking from each other a cache line that both write to.
        seeded = further(at(of_generators, _word(0)), stream * 4 * BLOCK)
        generators = numba.carray(seeded, 4 * BLOCK).copy()
        for first in range(stream * length, min(rows, (stream + 1) * length), BLOCK):
            used = min(BLOCK, rows - first)
            for outcome in range(size):
                given = weights[outcome, first:]
                for row in range(used):
                    masses[size + outcome, row] = max(given[row], _real(0))
            for row in range(BLOCK):
                counts[1, row] = shots if row < used else 0
            _split_shots(masses, counts, generators)
            for outcome in range(size):
                drawn = shares[outcome, first:]
                for row in range(used):
                    drawn[row] = counts[size + outcome, row] / shots
        stream = claim(next_stream)


@register_jitable(error_model="numpy")
def _split_shots(masses: np.ndarray, counts: np.ndarray, generators: np.ndarray) -> None:
    """From the masses of a tree's leaves and the count of its root, draw all other counts."""
    size, pointer = len(masses) // 2, at(np.int64(generators.ctypes.data), _word(0))
    chances, trials = np.empty(BLOCK, _real), np.empty(BLOCK, _whole)
    differing = np.empty(BLOCK, _whole)
    for node in range(size - 1, 0, -1):
        for row in range(BLOCK):
            masses[node, row] = masses[2 * node, row] + masses[2 * node + 1, row]
    for node in range(1, size):
        for row in range(BLOCK):
            chances[row] = masses[2 * node, row] / masses[node, row]
            trials[row] = counts[node, row]
            counts[2 * node, row] = 0
        _add_binomial(counts[2 * node], trials, chances, differing, pointer)
        for row in range(BLOCK):
            counts[2 * node + 1, row] = counts[node, row] - counts[2 * node, row]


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
