"""Makes the splits that a dataset lacks, and takes subsets."""

import hashlib
from collections import defaultdict

import numpy as np

from qiskit_qccnn.data.cases.groups import sizes
from qiskit_qccnn.data.cases.labels import Labels

HELD_OUT = 0.15
"""The share of the training images that goes to each missing split."""


def fingerprint(image: np.ndarray) -> bytes:
    """A digest of an image's pixels."""
    return hashlib.sha1(np.ascontiguousarray(image).data, usedforsecurity=False).digest()


def missing_splits(given: np.ndarray) -> list[str]:
    """The splits that must be made from the training images."""
    return [split for split in ("test", "val") if split not in given]


def holders(ties: np.ndarray, labels: Labels, given: np.ndarray) -> np.ndarray:
    """For each class, how many groups of the training images have it."""
    training = np.flatnonzero(given == "train")
    if labels.values.ndim == 1:
        rows, classes = training, labels.values[training]
    else:
        places, classes = np.nonzero(labels.values[training])
        rows = training[places]
    pairs = np.unique(classes * len(ties) + ties[rows])
    return np.bincount(pairs // len(ties), minlength=len(labels.classes))


def can_be_split(before: np.ndarray, after: np.ndarray, labels: Labels, given: np.ndarray) -> bool:
    """Whether the missing splits can be made about as well with coarser ties."""
    missing, training = missing_splits(given), given == "train"
    if not missing:
        return True
    had, has = (holders(ties, labels, given) > len(missing) for ties in (before, after))
    largest = sizes(after[training]).max()
    is_lopsided = largest > max(training.sum() / 2, sizes(before[training]).max())
    return not is_lopsided and (labels.values.ndim == 2 or bool((has == had).all()))


def complete_splits(
    given: np.ndarray, labels: Labels, ties: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move training images to each missing split, class by class, a group of ``ties`` at a time."""
    missing = missing_splits(given)
    splits, training = given.astype("U5"), np.flatnonzero(given == "train").tolist()
    strata = _strata(labels)
    if not missing:
        return splits
    groups: dict[int, list[int]] = defaultdict(list)
    for index, tie in zip(training, ties[training].tolist(), strict=True):
        groups[tie].append(index)
    members = list(groups.values())
    members = [members[place] for place in rng.permutation(len(members))]
    counts = np.bincount(strata[training], minlength=strata.max() + 1)
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    # A group counts towards its rarest class, which so gets first choice.
    by_stratum: dict[int, list[list[int]]] = defaultdict(list)
    for group in members:
        by_stratum[min(strata[group], key=rarity.__getitem__)].append(group)
    for stratum in np.argsort(rarity):
        own = strata == stratum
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


def _strata(labels: Labels) -> np.ndarray:
    """Each image's class or, of several labels, its rarest."""
    if labels.values.ndim == 1:
        return labels.values
    frequency = np.where(labels.values, labels.values.sum(0), np.inf)
    return np.where(labels.values.any(1), frequency.argmin(1), len(labels.classes))
