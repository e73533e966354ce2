"""Makes the splits that a dataset lacks, and takes subsets.

A stored run is found again by a digest of its split, so the order of the random draws here must not
change. scikit-learn's splitters would deal the same patients differently.
"""

from collections import defaultdict

import numpy as np

from qiskit_qccnn.data.cases import Labels, sizes, spans

HELD_OUT = 0.15
"""The share of the training images that goes to each missing split."""


def missing_splits(given: np.ndarray) -> list[str]:
    """The splits that must be made from the training images."""
    return [split for split in ("test", "val") if split not in given]


def holders(ties: np.ndarray, labels: Labels, given: np.ndarray) -> np.ndarray:
    """For each class, how many groups of the training images have it."""
    rows = np.flatnonzero(given == "train")
    if not labels.multilabel:
        return spans(labels.values[rows], ties[rows], len(labels.classes))
    places, classes = np.nonzero(labels.values[rows])
    return spans(classes, ties[rows[places]], len(labels.classes))


def can_be_split(before: np.ndarray, after: np.ndarray, labels: Labels, given: np.ndarray) -> bool:
    """Whether the missing splits can be made about as well with coarser ties."""
    missing, training = missing_splits(given), given == "train"
    if not missing:
        return True
    had_enough, has_enough = (
        holders(each, labels, given) > len(missing) for each in (before, after)
    )
    largest = sizes(after[training]).max()
    is_lopsided = largest > max(training.sum() / 2, sizes(before[training]).max())
    return not is_lopsided and (labels.multilabel or np.array_equal(has_enough, had_enough))


def complete_splits(
    given: np.ndarray, labels: Labels, ties: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move training images to each missing split, class by class, a group of ``ties`` at a time."""
    missing = missing_splits(given)
    splits, training = given.astype("U5"), np.flatnonzero(given == "train").tolist()
    if not missing:
        return splits
    members: dict[int, list[int]] = defaultdict(list)
    for index, tie in zip(training, ties[training].tolist(), strict=True):
        members[tie].append(index)
    groups, strata = list(members.values()), strata_of(labels)
    counts = np.bincount(strata[training], minlength=strata.max() + 1)
    # A group counts towards its rarest class, which so gets first choice.
    by_stratum: dict[int, list[list[int]]] = defaultdict(list)
    for place in rng.permutation(len(groups)):
        rarest = min(strata[groups[place]], key=lambda stratum: (counts[stratum], stratum))
        by_stratum[rarest].append(groups[place])
    for stratum in np.argsort(counts, kind="stable").tolist():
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
    strata, place = strata_of(labels)[indices], np.zeros(len(indices))
    for stratum in np.unique(strata):
        size = np.sum(strata == stratum)
        place[strata == stratum] = rng.permutation(size) / size
    return np.sort(indices[np.argsort(place, kind="stable")[:count]])


def strata_of(labels: Labels) -> np.ndarray:
    """Each image's class or, of several labels, its rarest."""
    if not labels.multilabel:
        return labels.values
    frequency = np.where(labels.values, labels.values.sum(0), np.inf)
    return np.where(labels.values.any(1), frequency.argmin(1), len(labels.classes))
