"""The mean of a score over runs, with an interval that allows for patients and for seeds.

An interval of so many standard errors either way is too short on the side away from 0 or 1. So
each kind of score gets its interval on a scale on which its errors are about even.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy

from qiskit_qccnn.evaluation.influence import NO_ERROR, PatientScore

Scale = Literal["plain", "share", "logit", "log"]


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
    scores: Sequence[PatientScore | None], scale: Scale, widening: float = 1
) -> Bounded | None:
    """The mean of the runs' scores on the same images, or ``None`` if a run has no such score.

    ``widening`` is a factor on the standard error between patients.
    """
    runs = [score for score in scores if score]
    if len(runs) < len(scores):
        return None
    values = np.array([run.value for run in runs])
    value, weakest = float(values.mean()), min(runs, key=lambda run: run.freedom)
    if weakest.freedom < 1:
        return Bounded(value)
    variance = float(np.square(widening * np.mean([run.influence for run in runs], 0)).sum())
    quantile = weakest.quantile
    if len(runs) > 1 and (between_seeds := scipy.stats.sem(values) ** 2) > NO_ERROR**2:
        parts = variance**2 / weakest.freedom + between_seeds**2 / (len(runs) - 1)
        variance += between_seeds
        quantile = scipy.stats.t.ppf(0.975, variance**2 / parts)  # This is Satterthwaite's.
    if scale == "share":
        return _wilson(value, variance, quantile, weakest.freedom, widening)
    if math.sqrt(variance) < NO_ERROR:
        return Bounded(value)
    margins = quantile * math.sqrt(variance) * np.array([-1, 1])
    if scale == "plain":
        ends = (value + margins).clip(0, 1)
    elif scale == "logit":
        ends = scipy.special.expit(scipy.special.logit(value) + margins / (value * (1 - value)))
    else:
        ends = value * np.exp(margins / value)
    return Bounded(value, *ends.tolist())


def _wilson(
    share: float, variance: float, quantile: float, freedom: float, widening: float
) -> Bounded:
    """Wilson's interval, for as many independent cases as would give this variance.

    Where every answer is right or every one wrong, nothing shows how alike a patient's images are,
    so each patient counts once.
    """
    cases = (freedom + 1) / widening**2
    if math.sqrt(variance) >= NO_ERROR:
        # The last factor takes out Bessel's correction, which Wilson's interval does not use.
        cases = share * (1 - share) / variance * (freedom + 1) / freedom
    pull = quantile**2 / cases
    centre = (share + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4) / (1 + pull)
    return Bounded(share, *np.clip([centre - margin, centre + margin], 0, 1).tolist())
