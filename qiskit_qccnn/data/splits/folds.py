"""Deals the patients into folds, so that each image is tested once."""

import warnings

import numpy as np

from qiskit_qccnn.data.cases import Findings, Labels, sizes
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.splits.given import LEFT_OUT
from qiskit_qccnn.data.splits.making import strata_of

NO_PATIENTS_KNOWN = (
    "No patients are known, so the folds may part images of one person that the dataset's own "
    "splits kept together. Name the patients with `patient_column`, or give `no_patients=True` if "
    "each person has one image."
)


def without_given_splits(
    given: np.ndarray, settings: DataSettings, findings: Findings
) -> np.ndarray:
    """``given`` with ``"train"`` for every image that goes into the folds."""
    is_used = given != LEFT_OUT
    if settings.keep_test:
        if "test" not in given:
            findings.faults.append(f"{settings.dataset} has no test split for `keep_test`.")
        findings.remarks.append(
            f"The {np.sum(given == 'test'):,} images of the dataset's own test split are in no "
            f"fold, and were not scored."
        )
        is_used &= given != "test"
    if len(set(given[is_used])) > 1:
        remark = (
            "The folds replace the dataset's own splits, so the scores cannot be compared with "
            "those published for its test split."
        )
        if "test" in given[is_used]:
            remark += " To keep that split out of the folds, give `keep_test=True`."
        findings.remarks.append(remark)
    return np.where(is_used, "train", LEFT_OUT).astype(given.dtype)


def describe_folds(unit: str, given_by: str, settings: DataSettings) -> str:
    """What the folds were made by. ``unit`` is what stays together, such as ``"image"``."""
    phrase = f"{unit}, in {settings.folds} folds"
    if settings.keep_test:
        return f"{phrase} of all but the dataset's own test split ({given_by})"
    return f"{phrase} in place of the dataset's own splits ({given_by})" if given_by else phrase


def deal_folds(
    given: np.ndarray, labels: Labels, ties: np.ndarray, folds: int, seed: int
) -> list[np.ndarray]:
    """For each fold, ``given`` with that fold's images marked ``"test"``.

    No group of ``ties`` is parted, and the classes are as evenly spread as the groups allow.
    """
    # This import takes a second, which a run without folds need not spend.
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    rows = np.flatnonzero(given == "train")
    strata, groups = strata_of(labels)[rows], ties[rows]
    # Of several labels, some are the rarest of only a few images. Those are dealt together.
    strata = np.where(np.bincount(strata)[strata] < folds, -1, strata)
    chance = np.random.RandomState(np.random.MT19937(seed))
    if sizes(groups).max() == 1:  # The grouped splitter takes a step in Python for each group.
        dealt = StratifiedKFold(folds, shuffle=True, random_state=chance).split(rows, strata)
    else:
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=chance)
        dealt = splitter.split(rows, strata, groups)
    marked = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for _, tested in dealt:
            marked.append(given.copy())
            marked[-1][rows[tested]] = "test"
    return marked
