"""Ranks, without ``scipy.stats``, whose import would take a tenth of a short run."""

import numpy as np


def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of ``others`` below it, with ties counting half."""
    if np.isnan(values).any() or np.isnan(others).any():
        return np.full(len(values), np.nan)
    ordered = np.sort(others)
    below, not_above = ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")
    return (below + not_above) / (2 * len(others))
