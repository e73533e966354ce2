"""Tests and intervals for scores that were measured once for each seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.evaluation.influence import PatientScore

_SAME = 1e-12
"""Scores whose standard deviation is below this differ by rounding alone."""
_PERMUTATIONS = 9999

_FEWEST_DISAGREEMENTS = 0.5
"""Two models are taken to differ on at least so many cases.

Models that are nearly always right may differ on patients whom the test set lacks.
"""


@dataclass(frozen=True)
class Comparison:
    """A model's scores against a control's. What cannot be computed is ``None``.

    Attributes:
        means: The model's mean, then the control's.
        counts: How many scores each has.
        difference: The model's mean minus the control's.
        interval: The two-sided interval for the difference.
        effect_size: Hedges' g: the difference in pooled standard deviations between seeds,
            corrected for their number.
        p_value: The one-tailed p-value.
        reason: Why there is no p-value.
    """

    means: tuple[float | None, float | None]
    counts: tuple[int, int]
    difference: float | None
    interval: tuple[float, float] | None = None
    effect_size: float | None = None
    p_value: float | None = None
    reason: str | None = None


def welch_test(
    model: ArrayLike, control: ArrayLike, *, higher_is_better: bool = True, level: float = 0.95
) -> Comparison:
    """Test whether the model's mean score is better than the control's, as Kulkarni et al. do.

    It allows for the luck of training alone. ``patient_test`` allows for the test set as well.

    Example:
        >>> round(welch_test([0.84, 0.86, 0.88], [0.80, 0.83, 0.81]).p_value, 3)
        0.018
        >>> welch_test([0.84], [0.80]).reason
        'A single seed shows nothing of the scatter between runs, so there is no p-value.'
    """
    return _compare(_scores("model", model), _scores("control", control), higher_is_better, level)


def patient_test(
    model: Sequence[PatientScore],
    control: Sequence[PatientScore],
    *,
    higher_is_better: bool = True,
    level: float = 0.95,
) -> Comparison:
    """Test whether the model would also be better with other seeds and on other patients.

    Each side has a score for each seed, all on the same images. The variance of the difference
    between their means has three parts: each side's scatter between seeds, as in Welch's test, and
    the scatter of that difference between patients, which no number of seeds reduces.
    """
    a = _scores("model", [score.value for score in model])
    b = _scores("control", [score.value for score in control])
    if not (model and control):
        return welch_test(a, b)
    if len({(score.images, len(score.influence)) for score in (*model, *control)}) > 1:
        raise InputError("model and control must be scored on the same images and patients.")
    if model[0].freedom < 1:
        return _untested(a, b, "A class has too few patients to show their scatter")
    ours, theirs = (np.mean([score.influence for score in side], 0) for side in (model, control))
    least = _FEWEST_DISAGREEMENTS / model[0].cases ** 2
    between_patients = max(float(np.square(ours - theirs).sum()), least)
    return _compare(a, b, higher_is_better, level, between_patients, model[0].freedom)


def mean_interval(scores: ArrayLike, *, level: float = 0.95) -> tuple[float, float] | None:
    """Student's interval for the mean, or ``None`` for fewer than two scores."""
    values = _scores("scores", scores)
    if len(values) < 2:
        return None
    margin = _quantile(level, len(values) - 1) * scipy.stats.sem(values)
    return float(values.mean() - margin), float(values.mean() + margin)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values. A test that could not be made still counts among the family.

    Example:
        >>> holm([0.01, 0.04, 0.03])
        [0.03, 0.06, 0.06]
    """
    values = np.array([1.0 if p is None else p for p in p_values])
    if not ((values >= 0) & (values <= 1)).all():
        raise InputError(f"p_values must lie between 0 and 1, got {list(p_values)}.")
    # The k-th smallest of n is multiplied by n - k + 1, and none may fall below a smaller one.
    order = values.argsort()
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    pairs = zip(p_values, values.clip(max=1).tolist(), strict=True)
    return [None if p is None else adjusted for p, adjusted in pairs]


def rank_correlation(x: ArrayLike, y: ArrayLike) -> tuple[float, float] | None:
    """Spearman's ρ and its two-sided p-value; ``None`` below three points, or if one side is flat.

    The p-value comes from permutations, since the usual approximation fails for few points.
    """
    a, b = (scipy.stats.rankdata(_scores("x and y", side).round(12)) for side in (x, y))
    if len(a) != len(b):
        raise InputError(f"x and y must be equally long, got {len(a)} and {len(b)} values.")
    if len(a) < 3 or not (a.std() and b.std()):
        return None
    # Spearman's ρ is the mean product of the standardised ranks. Rounding keeps ties tied.
    a, b = scipy.stats.zscore(a), scipy.stats.zscore(b)
    test = scipy.stats.permutation_test(
        (a,),
        lambda ranks, axis: abs((ranks * b).mean(axis)).round(12),
        permutation_type="pairings",
        n_resamples=_PERMUTATIONS,
        alternative="greater",
        rng=0,
    )
    return float(np.mean(a * b)), float(test.pvalue)


def _compare(
    a: np.ndarray,
    b: np.ndarray,
    higher_is_better: bool,
    level: float,
    shared_variance: float = 0,
    shared_freedom: float = math.inf,
) -> Comparison:
    """Welch's test, with a further variance that the seeds share, and its degrees of freedom."""
    known = _means(a, b)
    if known.difference is None:
        return _untested(a, b, "One side has no score")
    if min(known.counts) < 2:
        return _untested(a, b, "A single seed shows nothing of the scatter between runs")
    variances = np.array([a.var(ddof=1) / len(a), b.var(ddof=1) / len(b), shared_variance])
    freedoms = np.array([len(a) - 1, len(b) - 1, shared_freedom])
    error = math.sqrt(variances.sum())
    if error < _SAME:
        return _untested(a, b, "Every seed gave the same score on each side")
    freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()  # This is Satterthwaite's.
    lead = known.difference if higher_is_better else -known.difference
    margin = _quantile(level, freedom) * error
    return replace(
        known,
        interval=(known.difference - margin, known.difference + margin),
        effect_size=_hedges_g(a, b),
        p_value=float(scipy.stats.t.sf(lead / error, freedom)),
    )


def _untested(a: np.ndarray, b: np.ndarray, why: str) -> Comparison:
    return replace(_means(a, b), reason=f"{why}, so there is no p-value.")


def _means(a: np.ndarray, b: np.ndarray) -> Comparison:
    first, second = (float(side.mean()) if len(side) else None for side in (a, b))
    difference = None if first is None or second is None else first - second
    return Comparison((first, second), (len(a), len(b)), difference)


def _hedges_g(a: np.ndarray, b: np.ndarray) -> float | None:
    freedom = len(a) + len(b) - 2
    deviation = math.sqrt((len(a) * a.var() + len(b) * b.var()) / freedom)
    if deviation < _SAME:
        return None
    unbiased = scipy.special.poch((freedom - 1) / 2, 0.5) / math.sqrt(freedom / 2)
    return float(unbiased * (a.mean() - b.mean()) / deviation)


def _scores(name: str, scores: ArrayLike) -> np.ndarray:
    values = np.asarray(scores, dtype=float)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(f"{name} must be a list of finite numbers, got {scores!r:.80}.")
    return values


def _quantile(level: float, freedom: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, got {level}.")
    return float(scipy.stats.t.ppf((1 + level) / 2, freedom))
