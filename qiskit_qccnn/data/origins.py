"""Whose each held-out image is, and whether the model has met it before."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from qiskit_qccnn.data.cases import SPLITS


class Origins(NamedTuple):
    """What the statistics need to know about the images of a split.

    Attributes:
        patients: The patient of each image. Images that are tied to one another, as copies are,
            share one. An image of no known patient is its own, under its name.
        leaked: For each image, whether it or its patient is also in an earlier split.
    """

    patients: list[str]
    leaked: list[bool]


def find_origins(
    splits: np.ndarray,
    names: Sequence[str],
    patients: Sequence[str | None],
    ties: Sequence[Sequence[Hashable]],
) -> dict[str, Origins]:
    """The origins of each split's images.

    Args:
        splits: The split of each image, or ``""`` if it is in none.
        names: The name of each image.
        patients: The patient of each image, where known.
        ties: Images that share a value other than ``None`` in any of these count as one patient.
    """
    used = np.flatnonzero(splits != "")
    groups = _tied_groups([[values[row] for row in used.tolist()] for values in (patients, *ties)])
    group_names: dict[int, str] = {}
    for candidates in patients, names:
        for group, row in zip(groups.tolist(), used.tolist(), strict=True):
            if (name := candidates[row]) is not None:
                group_names.setdefault(group, name)
    origins, earlier = {}, groups[:0]
    for split in SPLITS:
        own = groups[splits[used] == split]
        leaked = np.isin(own, earlier)
        origins[split] = Origins([group_names[group] for group in own.tolist()], leaked.tolist())
        earlier = np.concatenate([earlier, own])
    return origins


def _tied_groups(ties: Sequence[Sequence[Hashable]]) -> np.ndarray:
    """A number for each image, which is the same for all that a chain of ties joins."""
    count, links = len(ties[0]), []
    for values in ties:
        first: dict[Hashable, int] = {}
        for row, value in enumerate(values):
            links.append((row, row if value is None else first.setdefault(value, row)))
    graph = scipy.sparse.coo_array((np.ones(len(links)), np.array(links).T), (count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
