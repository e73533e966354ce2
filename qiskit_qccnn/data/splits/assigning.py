"""From the settings to the split of each image."""

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.cases import SPLITS, Labels
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.splits.folds import deal_folds
from qiskit_qccnn.data.splits.given import LEFT_OUT
from qiskit_qccnn.data.splits.making import complete_splits, take_subset


def assign_splits(
    labels: Labels, given: np.ndarray, ties: np.ndarray, settings: DataSettings
) -> list[np.ndarray]:
    """The split of each image, or ``LEFT_OUT``: once, or for each fold that is to be run."""
    seed = settings.split_seed
    if not settings.folds:
        splits = complete_splits(given, labels, ties, np.random.default_rng(seed))
        return [_cut_to_size(splits, labels, settings, settings.dataset)]
    by_fold = []
    for number, marked in enumerate(deal_folds(given, labels, ties, settings.folds, seed), 1):
        if settings.fold not in (None, number):
            continue
        name = f"Fold {number} of {settings.dataset}"
        if "test" not in marked:
            raise InputError(f"{name} has no patient to test. Use fewer `folds`.")
        splits = complete_splits(marked, labels, ties, np.random.default_rng([seed, 0, number]))
        by_fold.append(_cut_to_size(splits, labels, settings, name))
    return by_fold


def _cut_to_size(
    splits: np.ndarray, labels: Labels, settings: DataSettings, name: str
) -> np.ndarray:
    """Leave out what is beyond the sizes asked for. ``name`` is the dataset's, for a message."""
    for number, split in enumerate(SPLITS):
        indices, count = np.flatnonzero(splits == split), getattr(settings, f"{split}_size")
        if len(indices) < (count or 1):
            asked = f", fewer than `{split}_size={count}`" if count else ""
            raise InputError(f"{name} has {len(indices)} images for {split}{asked}.")
        if count:
            rng = np.random.default_rng([settings.split_seed, number])
            splits[np.setdiff1d(indices, take_subset(indices, labels, count, rng))] = LEFT_OUT
    return splits
