"""Makes the splits that a dataset lacks, takes subsets, and finds what two splits share."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
import scipy

from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import SPLITS
from qiskit_qccnn.data.labels import Labels

HELD_OUT = 0.15
"""The share of the training images that goes to each missing split."""


def fingerprint(image: np.ndarray) -> bytes:
    """A digest of an image's pixels."""
    return hashlib.sha1(np.ascontiguousarray(image).data, usedforsecurity=False).digest()


def complete_splits(
    given: np.ndarray, labels: Labels, ties: Sequence[Sequence[Hashable]], rng: np.random.Generator
) -> np.ndarray:
    """Move training images to each missing split, class by class.

    Images that share a value other than ``None`` in any of ``ties`` move together.
    """
    missing = [split for split in SPLITS[:0:-1] if split not in given]
    splits, training = given.astype("U5"), np.flatnonzero(given == "train").tolist()
    strata = _strata(labels)
    if not missing:
        return splits
    groups = scipy.cluster.hierarchy.DisjointSet(training)
    for values in ties:
        first: dict[Hashable, int] = {}
        for index in training:
            if values[index] is not None:
                groups.merge(index, first.setdefault(values[index], index))
    members = sorted(sorted(group) for group in groups.subsets())
    members = [members[place] for place in rng.permutation(len(members))]
    counts = np.bincount(strata[training], minlength=strata.max() + 1)
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    # A group counts towards its rarest class, which so gets first choice.
    by_stratum: dict[int, list[list[int]]] = defaultdict(list)
    for group in members:
        by_stratum[min(strata[group], key=rarity.__getitem__)].append(group)
    for stratum in np.argsort(rarity):
        own = strata == stratum
        holders = {groups[index] for index in training if own[index]}
        if labels.values.ndim == 1 and len(holders) <= len(missing):
            count = own[training].sum()
            tied = f" ({len(holders)}, counting each patient once)" * bool(count > len(holders))
            raise ValueError(
                f"The class {labels.classes[stratum]!r} has {count} training "
                f"example{'s' * bool(count != 1)}{tied}, and needs {len(missing) + 1}: one to "
                f"train on, and one for {' and for '.join(missing)}."
            )
        held = {split: np.sum(own & (splits == split)) for split in missing}
        for group in by_stratum[stratum][1:]:  # the first stays in training
            split, size = min(missing, key=held.__getitem__), own[group].sum()
            if not held[split] or held[split] + size / 2 <= HELD_OUT * counts[stratum]:
                splits[group] = split
                held[split] += size
    return splits


def take_subset(
    indices: np.ndarray, labels: Labels, count: int, rng: np.random.Generator
) -> np.ndarray:
    """``count`` of ``indices``, with the classes in proportion and, if it allows, all present."""
    strata, place = _strata(labels)[indices], np.zeros(len(indices))
    for stratum in np.unique(strata):
        size = np.sum(strata == stratum)
        place[strata == stratum] = rng.permutation(size) / size
    return np.sort(indices[np.argsort(place, kind="stable")[:count]])


def shared_between_splits(
    kind: str, splits: np.ndarray, values: Sequence[Hashable], names: Sequence[str]
) -> list[str]:
    """A note for each pair of splits that share a value, naming the images concerned."""
    seen: dict[str, dict[Hashable, str]] = {split: {} for split in SPLITS}
    for split, value, name in zip(splits.tolist(), values, names, strict=True):
        if split in seen and value is not None:
            seen[split].setdefault(value, name)
    notes = []
    for first, second in combinations(SPLITS, 2):
        if shared := [name for value, name in seen[second].items() if value in seen[first]]:
            notes.append(
                f"{len(shared)} {kind}{'s are' if len(shared) > 1 else ' is'} in both {first} and "
                f"{second}, which flatters the {second} scores: {some(shared)}."
            )
    return notes


def _strata(labels: Labels) -> np.ndarray:
    """Each image's class or, of several labels, its rarest."""
    if labels.values.ndim == 1:
        return labels.values
    frequency = np.where(labels.values, labels.values.sum(0), np.inf)
    return np.where(labels.values.any(1), frequency.argmin(1), len(labels.classes))
