"""Tests and intervals for scores that were measured once for each seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

_SAME = 1e-12
"""Scores whose standard deviation is below this differ by rounding alone."""
_PERMUTATIONS = 9999


@dataclass(frozen=True)
class Comparison:
    """A model's scores against a control's. What cannot be computed is ``None``.

    Attributes:
        means: The model's mean, then the control's.
        counts: How many scores each has.
        difference: The model's mean minus the control's.
        interval: Welch's two-sided interval for the difference.
        effect_size: Hedges' g: the difference in pooled standard deviations, corrected for the
            size of the samples.
        p_value: The one-tailed p-value of Welch's test.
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

    Example:
        >>> round(welch_test([0.84, 0.86, 0.88], [0.80, 0.83, 0.81]).p_value, 3)
        0.018
        >>> welch_test([0.84], [0.80]).reason
        'A single seed shows nothing of the scatter between runs, so there is no p-value.'
    """
    a, b = _scores("model", model), _scores("control", control)
    counts = len(a), len(b)
    if not min(counts):
        means = [float(side.mean()) if len(side) else None for side in (a, b)]
        reason = "One side has no score, so there is no p-value."
        return Comparison((means[0], means[1]), counts, None, reason=reason)
    difference = float(a.mean() - b.mean())
    known = (float(a.mean()), float(b.mean())), counts, difference
    if min(counts) < 2:
        reason = "A single seed shows nothing of the scatter between runs, so there is no p-value."
        return Comparison(*known, reason=reason)
    variances, sizes = np.array([a.var(ddof=1), b.var(ddof=1)]), np.array(counts)
    if variances.max() < _SAME**2:
        reason = "Every seed gave the same score on each side, so there is no p-value."
        return Comparison(*known, reason=reason)
    # Written out, because SciPy's own test warns whenever one side's scores are all equal.
    shares = variances / sizes
    error = math.sqrt(shares.sum())
    freedom = shares.sum() ** 2 / (shares**2 / (sizes - 1)).sum()
    p_value = scipy.stats.t.sf((difference if higher_is_better else -difference) / error, freedom)
    margin = _quantile(level, freedom) * error
    pooled = sum(counts) - 2
    unbiased = (
        math.exp(math.lgamma(pooled / 2) - math.lgamma((pooled - 1) / 2)) / (pooled / 2) ** 0.5
    )
    effect = unbiased * difference / math.sqrt(variances @ (sizes - 1) / pooled)
    return Comparison(*known, (difference - margin, difference + margin), effect, float(p_value))


def mean_interval(scores: ArrayLike, *, level: float = 0.95) -> tuple[float, float] | None:
    """Student's interval for the mean, or ``None`` for fewer than two scores."""
    values = _scores("scores", scores)
    if len(values) < 2:
        return None
    margin = _quantile(level, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values. A test that could not be made still counts among the family.

    Example:
        >>> holm([0.01, 0.04, 0.03])
        [0.03, 0.06, 0.06]
    """
    values = np.array([1.0 if p is None else p for p in p_values])
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"p_values must lie between 0 and 1, got {list(p_values)}.")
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
        raise ValueError(f"x and y must be equally long, got {len(a)} and {len(b)} values.")
    if len(a) < 3 or not (a.std() and b.std()):
        return None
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


def _scores(name: str, scores: ArrayLike) -> np.ndarray:
    values = np.asarray(scores, dtype=float)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise ValueError(f"{name} must be a list of finite numbers, got {scores!r:.80}.")
    return values


def _quantile(level: float, freedom: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, got {level}.")
    return float(scipy.stats.t.ppf((1 + level) / 2, freedom))
