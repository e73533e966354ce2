import pytest
from scipy import stats

from qiskit_qccnn.evaluation import holm, judge, mean_interval, rank_correlation, welch_test


@pytest.mark.parametrize("sizes", [(2, 2), (3, 7), (30, 30)])
@pytest.mark.parametrize("alternative", ["greater", "less"])
def test_welch_equals_scipy(sizes, alternative, rng):
    a, b = rng.normal(0.8, 0.1, sizes[0]), rng.normal(0.7, 0.02, sizes[1])
    found = welch_test(a, b, higher_is_better=alternative == "greater")
    one_tailed = stats.ttest_ind(a, b, equal_var=False, alternative=alternative)
    assert found.p_value == pytest.approx(one_tailed.pvalue)
    two_tailed = stats.ttest_ind(a, b, equal_var=False)
    assert found.interval == pytest.approx(two_tailed.confidence_interval())
    assert mean_interval(a) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())


def test_hedges_g_of_a_worked_example():
    # The means are 2 pooled deviations apart, and the correction for 4 degrees of freedom is 0.798.
    assert welch_test([3, 4, 5], [1, 2, 3]).effect_size == pytest.approx(2 * 0.7979, abs=1e-3)


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ([0.9], [0.1, 0.2, 0.3], "single seed"),
        ([0.9] * 3, [0.1] * 3, "same score"),
        ([], [0.1, 0.2], "no score"),
    ],
)
def test_no_p_value_without_scatter(a, b, reason):
    found = welch_test(a, b)
    assert found.p_value is found.interval is found.effect_size is None
    assert reason in found.reason
    verdict = judge({"a": a, "b": b}, {"a": {"classical": "b"}})
    assert verdict.advantage is None
    assert reason in str(verdict)


def test_scatter_on_one_side_is_enough():
    found = welch_test([0.8, 0.9, 0.85], [0.5] * 3)
    assert found.p_value == pytest.approx(stats.ttest_1samp([0.8, 0.9, 0.85], 0.5).pvalue / 2)


def test_holm():
    assert holm([0.04, 0.001, 0.03, 0.5]) == pytest.approx([0.09, 0.004, 0.09, 0.5])
    assert holm([0.6, None, 0.01]) == [1, None, pytest.approx(0.03)]
    assert holm([]) == []
    with pytest.raises(ValueError, match="between 0 and 1"):
        holm([float("nan")])


def test_rank_correlation(rng):
    x = rng.normal(size=20)
    y = (x + 2 * rng.normal(size=20)).round()
    rho, p_value = rank_correlation(x, y)
    assert rho == pytest.approx(stats.spearmanr(x, y).statistic)
    assert p_value == pytest.approx(stats.spearmanr(x, y).pvalue, abs=0.03)
    assert rank_correlation([1, 2, 3], [9, 5, 1]) == pytest.approx((-1, 2 / 6))
    assert rank_correlation([1, 2], [1, 2]) is rank_correlation([1, 2, 3], [1, 1, 1]) is None


SCORES = {
    "good": [0.90, 0.91, 0.92],
    "fair": [0.80, 0.81, 0.82],
    "twin": [0.80, 0.82, 0.83],
    "frozen": [0.60, 0.61, 0.62],
}
BOTH = {"classical": "twin", "frozen": "frozen"}


def test_an_advantage_needs_every_control_beaten():
    verdict = judge(SCORES, {"fair": BOTH})
    assert (verdict.advantage, verdict.headline) == (False, "No evidence of an advantage.")
    assert [contest.won for contest in verdict.contests] == [False, True]
    verdict = judge(SCORES, {"good": BOTH, "fair": BOTH})
    assert (verdict.advantage, verdict.winners) == (True, ("good",))
    assert "classical and frozen controls" in verdict.headline
    assert not judge(SCORES, {"good": BOTH}, higher_is_better=False).advantage
    assert "no control" in str(judge(SCORES, {"good": {}}))


def test_twenty_equal_models_seldom_show_an_advantage(rng):
    controls = {str(model): {"classical": "20"} for model in range(20)}
    verdicts = [
        judge({str(k): own for k, own in enumerate(rng.normal(size=(21, 3)))}, controls)
        for _ in range(100)
    ]
    uncorrected = [min(c.comparison.p_value for c in v.contests) <= 0.05 for v in verdicts]
    assert sum(verdict.advantage for verdict in verdicts) <= 11  # 5 + 3 standard deviations
    assert sum(uncorrected) > 20
