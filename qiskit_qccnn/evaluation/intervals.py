"""The mean of a score over runs, with an interval that allows for patients and for seeds.

An interval of so many standard errors either way is too short near 0 or 1, where few errors have
been seen and the standard error is itself too small. So every score is taken for a share of as many
independent cases as would give its variance, and gets Agresti and Coull's interval for that share.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from qiskit_qccnn.evaluation.influence import NO_ERROR, PatientScore

_UNSEEN_ERRORS = 2
"""How many wrong cases a variance allows for beyond those seen, as Agresti and Coull add two.

Where a model makes few errors, a test set often holds none of the kind that it does make. The
scatter between its patients then says that the score is more certain than it is.
"""


class Bounded(NamedTuple):
    """A score and the ends of its 95% interval, which are ``None`` if the patients give none."""

    value: float
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.low is None:
            return f"{self.value:.3f}"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def bounded(
    scores: Sequence[PatientScore | None], widening: float = 1, highest: float = 1
) -> Bounded | None:
    """The mean of the runs' scores on the same images, or ``None`` if a run has no such score.

    Args:
        scores: A score for each run.
        widening: A factor on the standard error between patients.
        highest: The score lies between 0 and this.
    """
    runs = [score.widened(widening) for score in scores if score]
    if len(runs) < len(scores):
        return None
    values = np.array([run.value for run in runs])
    value, weakest = float(values.mean()), min(runs, key=lambda run: run.freedom)
    if weakest.freedom < 1:
        return Bounded(value)
    variance = float(np.square(np.mean([run.influence for run in runs], 0)).sum())
    # This takes out Bessel's correction, so that a share of independent images keeps their number.
    variance *= weakest.freedom / (weakest.freedom + 1)
    freedom = math.inf
    if len(runs) > 1 and (between_seeds := values.var(ddof=1) / len(runs)) > NO_ERROR**2:
        variance += between_seeds
        freedom = (len(runs) - 1) * (variance / between_seeds) ** 2  # This is Satterthwaite's.
    share = min(value / highest, 1)
    cases = _effective_cases(share, variance / highest**2, weakest.cases)
    low, high = _agresti_coull(share, cases, scipy.special.stdtrit(freedom, 0.975))
    return Bounded(value, highest * low, highest * high)


def _effective_cases(share: float, variance: float, cases: float) -> float:
    """How many independent cases would give a share this variance.

    The variance is read off the errors that were seen. The fewer they are, the nearer the result
    stays to ``cases``, which assumes that a patient's images are all right or all wrong together.
    """
    expected = cases * share * (1 - share) + _UNSEEN_ERRORS
    found = cases**2 * variance + _UNSEEN_ERRORS
    return cases * expected / found


def _agresti_coull(share: float, cases: float, quantile: float) -> tuple[float, float]:
    """The plain interval, after about two right cases and two wrong ones have been added."""
    total = cases + quantile**2
    centre = (share * cases + quantile**2 / 2) / total
    margin = quantile * math.sqrt(centre * (1 - centre) / total)
    return float(max(centre - margin, 0)), float(min(centre + margin, 1))
