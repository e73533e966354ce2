"""Groupings of images. One is an array with a number for each image, or ``NONE``."""

from collections.abc import Hashable, Iterable, Sequence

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


def first_values(groups: np.ndarray, values: Sequence) -> list:
    """For each group, the value of its first member."""
    numbers, firsts = np.unique(groups, return_index=True)
    return [values[row] for row in firsts[numbers != NONE].tolist()]


def linked(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The grouping of ``count`` images in which each of ``first`` is with that of ``second``."""
    links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1].astype(int)


def joined(*groupings: np.ndarray) -> np.ndarray:
    """The finest grouping that parts no group of any of these. It has every image in a group."""
    members, heads = [], []
    for groups in groupings:
        rows = np.flatnonzero(groups != NONE)
        head_of_group = np.zeros(groups.max(initial=0) + 1, int)
        head_of_group[groups[rows]] = rows
        members.append(rows)
        heads.append(head_of_group[groups[rows]])
    return linked(len(groupings[0]), np.concatenate(members), np.concatenate(heads))


def sizes(groups: np.ndarray) -> np.ndarray:
    """The size of each group that has members."""
    counts = np.bincount(groups[groups != NONE])
    return counts[counts > 0]


def effective_count(groups: np.ndarray) -> float:
    """The number of groups, with the small ones counting for little (the inverse Simpson index)."""
    counts = sizes(groups)
    return float(counts.sum() ** 2 / max(1, (counts**2).sum()))
