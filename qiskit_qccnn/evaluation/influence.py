"""Scores on held-out images, with how far each patient moves them.

Accuracy, recall and a loss are means over images. To first order an AUC is one too, of each image's
rank among the other class (DeLong et al. 1988). Summing those terms patient by patient gives a
variance that counts patients, however many images each has (Obuchowski 1997).
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

_NO_ERROR = 1e-12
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
    """

    value: float
    influence: np.ndarray
    freedom: float
    images: int

    def interval(self) -> tuple[float, float] | None:
        """The 95% interval, unless the patients are too few or too alike to give one."""
        error = float(np.linalg.norm(self.influence))
        if error < _NO_ERROR or self.freedom < 1:
            return None
        # With one image a patient, the normal quantile makes it DeLong's interval, as published.
        freedom = np.inf if self.images == len(self.influence) else self.freedom
        quantile = float(scipy.stats.t.ppf(0.975, freedom))
        return self.value - quantile * error, self.value + quantile * error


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
    return PatientScore(float(value), influence, round(effective_patients - 1, 9), len(owners))


def mean_auc(
    flags: np.ndarray, scores: np.ndarray, patients: Sequence[Hashable]
) -> PatientScore | None:
    """The mean AUC of the columns ``(images, classes)`` that have both kinds of image."""
    columns = [k for k, members in enumerate(flags.T) if members.any() and not members.all()]
    if not columns:
        return None
    terms = []
    for column in columns:
        members = flags[:, column]
        inside, outside = scores[members, column], scores[~members, column]
        terms.append(Term(_share_below(inside, outside), members, 1 / len(columns)))
        terms.append(Term(1 - _share_below(outside, inside), ~members, 1 / len(columns)))
    # Both sides of a column add to the variance, but the mean of either one is the whole AUC.
    area = float(np.mean([term.values.mean() for term in terms[::2]]))
    return replace(sum_of_means(terms, patients), value=area)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of ``others`` below it, with ties counting half."""
    ranks = scipy.stats.rankdata(np.concatenate([values, others]))[: len(values)]
    return (ranks - scipy.stats.rankdata(values)) / len(others)
