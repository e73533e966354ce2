"""The compiled draw of shots, against the exact multinomial distribution."""

import numpy as np
import pytest
from scipy import stats

from qiskit_qccnn.scheduler.steps import sample_shots

ROWS = 20_000
UNLIKELY = 1e-4


@pytest.mark.parametrize("shots", [1, 5, 31, 32, 33, 64, 1000, 2**14, 2**14 + 1])
def test_counts_and_their_sums_are_binomial(shots, rng):
    chances = np.array([0.5, 0, 1e-4, 0.25, 1 / 30, 0.06, 0.1, 0])
    chances[-1] = 1 - chances.sum()
    rows = ROWS if shots < 2000 else 2000
    counts = (shots * sample_shots(np.tile(chances, (rows, 1)), shots, rng)).round()
    assert (counts.sum(1) == shots).all()
    assert not counts[:, 1].any()
    # Sums across the halves of the tree would show any dependence between its draws.
    for group in [0], [2], [3], [4], [7], [0, 4], [3, 5, 6]:
        exact, seen = stats.binom(shots, chances[group].sum()), counts[:, group].sum(1)
        # A count, spread at random over its step of the distribution function, is uniform.
        uniform = exact.cdf(seen) - rng.random(rows) * exact.pmf(seen)
        assert stats.kstest(uniform, "uniform").pvalue > UNLIKELY


def test_rows_are_independent_and_each_has_its_own_chances(rng):
    chances = rng.uniform(0.1, 0.9, ROWS)
    shares = sample_shots(np.stack([chances, 1 - chances], 1), 100, rng)[:, 0]
    errors = (shares - chances) / np.sqrt(chances * (1 - chances) / 100)
    assert errors.var() == pytest.approx(1, abs=5 * (2 / ROWS) ** 0.5)
    for lag in 1, 8, 64, 2048:  # a lane, a vector, a block and a stream
        assert abs(np.mean(errors[lag:] * errors[:-lag])) < 5 * ROWS**-0.5


def test_certain_outcomes_stay_certain_despite_rounding(rng):
    chances = np.eye(4) * 0.9999 - 1e-9
    assert (sample_shots(chances, 1000, rng) == np.eye(4)).all()
