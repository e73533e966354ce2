"""Groupings of images. One is an array with a number for each image, or ``NONE``."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

import numpy as np
import scipy

NONE = -1
"""Stands for an image about which a grouping says nothing."""


def grouped(values: Iterable[Hashable]) -> tuple[np.ndarray, list]:
    """The grouping by equal values, other than ``None``, and the value of each group.

    Example:
        >>> grouped(["b", None, "a", "b"])
        (array([ 0, -1,  1,  0]), ['b', 'a'])
    """
    values = list(values)
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    numbers: dict[Hashable, int] = {value: number for number, value in enumerate(distinct)}
    numbers[None] = NONE
    return np.fromiter(map(numbers.__getitem__, values), int, len(values)), distinct


def merged(
    groups: np.ndarray, values: Sequence, keys: Iterable[Hashable]
) -> tuple[np.ndarray, list]:
    """The grouping in which groups of equal keys are one, and the first value of each new group.

    ``values`` and ``keys`` have an entry for each of ``groups``. A key of ``None`` dissolves one.

    Example:
        >>> merged(np.array([0, 1, 2, 1]), ["P1", "?", "p1"], ["p1", None, "p1"])
        (array([ 0, -1,  0, -1]), ['P1'])
    """
    new_groups, _ = grouped(keys)
    numbers, firsts = np.unique(new_groups, return_index=True)
    first_values = [values[place] for place in firsts[numbers != NONE].tolist()]
    return np.append(new_groups, NONE)[groups], first_values  # NONE indexes the last entry


def linked(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The grouping of ``count`` images in which each of ``first`` is with that of ``second``."""
    links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1].astype(int)


def joined(*groupings: np.ndarray) -> np.ndarray:
    """The finest grouping that parts no group of any of these. It has every image in a group."""
    everyone, members, heads = np.arange(len(groupings[0])), [], []
    for groups in groupings:
        members.append(everyone[groups != NONE])
        heads.append(first_members(groups)[groups != NONE])
    return linked(len(everyone), np.concatenate(members), np.concatenate(heads))


def first_members(groups: np.ndarray) -> np.ndarray:
    """For each image, the first of its group. Two groupings are equal if these are.

    Example:
        >>> first_members(np.array([7, 3, NONE, 3, 7]))
        array([ 0,  1, -1,  1,  0])
    """
    firsts = np.full(groups.max(initial=0) + 2, NONE)  # NONE indexes the last entry
    rows = np.flatnonzero(groups != NONE)[::-1]
    firsts[groups[rows]] = rows
    return firsts[groups]


def sizes(groups: np.ndarray) -> np.ndarray:
    """The size of each group that has members."""
    counts = np.bincount(groups[groups != NONE])
    return counts[counts > 0]


def spans(groups: np.ndarray, others: np.ndarray, count: int = 0) -> np.ndarray:
    """For each of at least ``count`` groups, how many groups of ``others`` its members are in.

    Example:
        >>> spans(np.array([0, 0, 1, 1]), np.array([5, 7, 3, 3]))
        array([2, 1])
    """
    base = others.max(initial=0) + 1
    return np.bincount(np.unique(groups * base + others) // base, minlength=count)


def effective_count(groups: np.ndarray) -> float:
    """The number of groups, with the small ones counting for little (the inverse Simpson index)."""
    counts = sizes(groups)
    return float(counts.sum() ** 2 / max(1, (counts**2).sum()))


def thinned[Items: Sequence | np.ndarray](items: Items, most: int) -> Items:
    """An evenly spaced sample of at most ``most`` of the items."""
    return cast(Items, items[:: 1 + len(items) // most])
