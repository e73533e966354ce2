"""Writes a tensor network's contractions into a program, without the products that are zero.

Without noise, almost all of them are: a CNOT takes each string of Paulis to a single other one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qiskit_qccnn.simulator.network import Network, Order
from qiskit_qccnn.simulator.program import ENTRY, Program, entries

MOST_PRODUCTS = 2**19
"""An order is given up once it needs more than these, which take about half a second to write."""

_ROUNDING = 1e-14
"""An entry of a network's tensor below this stands for zero."""


class _Sparse(NamedTuple):
    """A tensor's entries that are not zero, and the index of each along each of the legs."""

    legs: Sequence[int]
    indices: np.ndarray
    entries: np.ndarray

    def places(self, legs: Sequence[int], lengths: dict[int, int]) -> np.ndarray:
        """Where each entry would lie in a flat array over just these legs."""
        places = np.zeros(len(self.indices), np.int64)
        for leg in legs:
            places = places * lengths[leg] + self.indices[:, self.legs.index(leg)]
        return places


def contract(
    program: Program, network: Network, order: Order, waves: list[np.ndarray], most: float
) -> np.ndarray | None:
    """The flat result, given each wave's entries, or ``None`` past the ``most`` products."""
    fixed = [entries(0, np.where(abs(array) < _ROUNDING, 0, array)) for array in network.arrays]
    tensors, lengths = [], network.lengths
    for legs, dense in zip(order.legs, [*fixed, *waves], strict=False):
        is_used = dense["factor"] != 0
        tensors.append(_Sparse(legs, np.argwhere(is_used), dense[is_used]))
    for step in order.steps:
        left, right, legs = tensors[step.left], tensors[step.right], order.legs[len(tensors)]
        shared = [leg for leg in left.legs if leg in right.legs]
        pairs = _matches(left.places(shared, lengths), right.places(shared, lengths), most)
        if pairs is None:
            return None
        a, b = pairs
        most -= len(a)
        both = [*left.legs, *right.legs]
        indices = np.hstack([left.indices[a], right.indices[b]])[:, list(map(both.index, legs))]
        places = _Sparse(legs, indices, left.entries[a]).places(legs, lengths)
        _, firsts, numbers = np.unique(places, return_index=True, return_inverse=True)
        sums = program.sums(len(firsts), numbers, left.entries[a], right.entries[b])
        is_used = sums["factor"] != 0
        tensors.append(_Sparse(legs, indices[firsts[is_used]], sums[is_used]))
    result = np.zeros(np.prod([lengths[leg] for leg in network.open_legs]), ENTRY)
    result[tensors[-1].places(network.open_legs, lengths)] = tensors[-1].entries
    return result


def _matches(left: np.ndarray, right: np.ndarray, most: float) -> tuple[np.ndarray, ...] | None:
    """All ``i`` and ``j`` with ``left[i] == right[j]``, unless there are over ``most`` pairs."""
    by_value = np.argsort(right, kind="stable")
    begins, ends = (np.searchsorted(right[by_value], left, side) for side in ("left", "right"))
    counts = ends - begins
    if counts.sum() > most:
        return None
    lefts = np.repeat(np.arange(len(left)), counts)
    return lefts, by_value[np.arange(len(lefts)) + (ends - np.cumsum(counts))[lefts]]
