"""Scores on held-out images, with how far each patient moves them.

Accuracy, recall and a loss are means over images. To first order an AUC is one too, of each image's
rank among the other class (DeLong et al. 1988). Summing those terms patient by patient gives a
variance that counts patients, however many images each has (Obuchowski 1997).
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from qiskit_qccnn._ranks import share_below

WIDENING_FOR_FOLDS = math.sqrt(2)
"""The factor on the standard error of a score that is pooled over folds.

Two patients in different folds meet twice, since each trains the model that tests the other. A
chance likeness between them so moves the score twice in the same direction, which at most doubles
the variance that such pairs bring. The patients' own scatter counts the two moves as independent.
"""

NO_ERROR = 1e-12
"""A standard error below this is rounding, as when the classes are perfectly apart."""


@dataclass(frozen=True)
class PatientScore:
    """A score, and what is known of how other patients would change it.

    Attributes:
        value: The score.
        influence: A number for each patient. Their squares add up to the score's variance, and
            those of a difference between two scores are the differences of theirs.
        freedom: The degrees of freedom of that variance. They are about one less than the patients
            of the rarest class, and fewer if a few patients have most of the images.
        images: How many images were scored.
        cases: How many independent cases the score would be worth if each patient's images were
            all alike. For a share of one image a patient, it is the number of images.
    """

    value: float
    influence: np.ndarray
    freedom: float
    images: int
    cases: float

    def widened(self, factor: float) -> Self:
        """The same score with ``factor`` times its standard error."""
        return replace(self, influence=factor * self.influence, cases=self.cases / factor**2)


class Term(NamedTuple):
    """A mean of ``values``, which has one for each image that is true in ``members``."""

    values: np.ndarray
    members: np.ndarray
    weight: float


def column_means(values: np.ndarray, members: np.ndarray, weight: float = 1) -> list[Term]:
    """Terms for the mean, over the columns that have members, of their members' mean value."""
    present = np.flatnonzero(members.any(0))
    return [
        Term(values[members[:, k], k].astype(float), members[:, k], weight / len(present))
        for k in present
    ]


def sum_of_means(terms: Sequence[Term], patients: Sequence[Hashable]) -> PatientScore:
    """The weighted sum of these means, where ``patients`` says whose each image is."""
    numbers: dict[Hashable, int] = {}
    owners = np.array([numbers.setdefault(patient, len(numbers)) for patient in patients])
    value, influence, leverage = 0.0, np.zeros(len(numbers)), np.zeros(len(numbers))
    for values, members, weight in terms:
        mean, size = values.mean(), len(values)
        deviations = np.bincount(owners[members], values - mean, len(numbers))
        images = np.bincount(owners[members], minlength=len(numbers))
        value += weight * mean
        # A patient pulls the mean towards their own images, which hides part of their deviation.
        # Bell and McCaffrey's correction restores it. With one image each, it is Bessel's.
        influence += weight * deviations / np.sqrt(size * np.maximum(size - images, 1))
        leverage += (weight * images / size) ** 2
    effective_patients = leverage.sum() ** 2 / (leverage**2).sum()
    freedom = round(effective_patients - 1, 9)
    return PatientScore(float(value), influence, freedom, len(owners), 1 / leverage.sum())


def mean_auc(
    flags: np.ndarray,
    scores: np.ndarray,
    patients: Sequence[Hashable],
    folds: np.ndarray | None = None,
) -> PatientScore | None:
    """The mean AUC of the columns ``(images, classes)`` that have both kinds of image.

    With ``folds``, which has a number for each image, an image is ranked only within its own fold.
    """
    groups = [np.ones(len(flags), bool)] if folds is None else [folds == k for k in set(folds)]
    wins, is_ranked = np.zeros(flags.shape), np.zeros(flags.shape, bool)
    for group in groups:
        for column in mixed_columns(flags[group]):
            members, others = group & flags[:, column], group & ~flags[:, column]
            inside, outside = scores[members, column], scores[others, column]
            wins[members, column] = share_below(inside, outside)
            wins[others, column] = 1 - share_below(outside, inside)
            is_ranked[group, column] = True
    if not is_ranked.any():
        return None
    of_members = column_means(wins, is_ranked & flags)
    terms = of_members + column_means(wins, is_ranked & ~flags)
    # Both sides of a column add to the variance, but the mean of either one is the whole AUC.
    area = float(np.mean([term.values.mean() for term in of_members]))
    both_sides = sum_of_means(terms, patients)
    # One side or the other can have the greatest scatter, but not both. So the cases are the
    # harmonic mean of the two sides' sizes.
    return replace(both_sides, value=area, cases=2 * both_sides.cases)


def mean_precision(
    flags: np.ndarray, scores: np.ndarray, patients: Sequence[Hashable]
) -> PatientScore | None:
    """The same for average precision, which is the mean precision at each member's score."""
    if not (columns := mixed_columns(flags)):
        return None
    terms, areas = [], []
    for column in columns:
        members = flags[:, column]
        # Images of one score pass a threshold together. The highest score is level 0.
        levels = np.unique(-scores[:, column], return_inverse=True)[1]
        new_members, passed = np.bincount(levels, members), np.bincount(levels).cumsum()
        precisions = new_members.cumsum() / passed
        areas.append(precisions[levels[members]].mean())
        # An image also takes part in the precision at each member that scores no higher.
        gains = (new_members * (1 - precisions) / passed)[::-1].cumsum()[::-1]
        losses = (new_members * precisions / passed)[::-1].cumsum()[::-1]
        effects = np.where(members, (precisions - areas[-1] + gains)[levels], -losses[levels])
        # The effects add up to 0, but not within either side, so they make one term.
        everyone = np.ones(len(members), bool)
        terms.append(Term(effects / members.mean(), everyone, 1 / len(columns)))
    auc = mean_auc(flags, scores, patients)  # It rests on the same patients.
    assert auc
    influence = sum_of_means(terms, patients).influence
    cases = sum_of_means(column_means(flags[:, columns], flags[:, columns]), patients).cases
    return replace(auc, value=float(np.mean(areas)), influence=influence, cases=cases)


def mixed_columns(flags: np.ndarray) -> list[int]:
    """The classes that some images have and others lack."""
    return np.flatnonzero(flags.any(0) & ~flags.all(0)).tolist()
