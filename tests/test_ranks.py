"""Ranks, against SciPy's."""

import numpy as np
import pytest
from scipy.stats import percentileofscore

from qiskit_qccnn._ranks import share_below


def test_ties_count_half(rng):
    values, others = rng.integers(-2, 9, 30), rng.integers(7, size=20)
    expected = percentileofscore(others, values, kind="mean") / 100
    assert share_below(values, others) == pytest.approx(expected)


def test_a_nan_gets_no_rank_and_gives_none():
    sound, unsound = np.array([1.0, 2.0]), np.array([0.0, np.nan])
    assert np.isnan([share_below(sound, unsound), share_below(unsound, sound)]).all()
