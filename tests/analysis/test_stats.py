import itertools

import numpy as np
import pytest
from scipy import stats as scipy_stats

from judge_core.analysis import stats


def sign_flip(differences):
    return stats.sign_flip(*np.unique(differences, return_counts=True))


@pytest.mark.parametrize(("fell", "rose"), [(5, 0), (9, 2), (1, 1), (3, 12), (1100, 1000), (26_000, 25_000), (9000, 0)])
def test_on_pass_and_fail_it_is_the_binomial_test(fell, rose):
    expected = [scipy_stats.binomtest(rose, fell + rose, alternative=side).pvalue for side in ("less", "greater")]
    assert stats.sign_flip([-3600, 0, 3600], [fell, 500, rose]) == pytest.approx(expected, rel=1e-4, abs=1e-300)


@pytest.mark.parametrize(
    ("differences", "error"),
    [
        ([-900, -900, -1800, 900, -2700, 0, -900, 1800, -3600, -900], 1e-9),
        ([-3511, -2903, -1777, 613, -2297, -829, 1409, -3089, -101, -1999, -2500], 0.05),
    ],
)
def test_it_agrees_with_trying_every_sign(differences, error):
    expected = [
        scipy_stats.permutation_test(
            (np.array(differences),), np.sum, permutation_type="samples", n_resamples=np.inf, alternative=side
        ).pvalue
        for side in ("less", "greater")
    ]
    assert sign_flip(differences) == pytest.approx(expected, rel=error)


def test_the_approximation_is_close_to_the_exact_tail(monkeypatch):
    rng = np.random.default_rng(0)
    samples = [(rng.normal(shift, 100, size)).astype(int) for size in (60, 150) for shift in (0, -15, -40)]
    approximate = [sign_flip(sample) for sample in samples]
    monkeypatch.setattr(stats, "EXACT_SUMS", 10**6)
    assert np.array(approximate) == pytest.approx(np.array([sign_flip(sample) for sample in samples]), rel=0.02)


def test_no_changes_are_no_evidence():
    assert stats.sign_flip([], []) == stats.sign_flip([0], [100]) == (1, 1)


def test_the_correction_is_holms_when_every_test_could_be_significant():
    adjusted = stats.adjust(np.array([0.04, 0.01, 0.03, 0.5]), np.zeros(4), np.ones(4))
    assert adjusted == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_tests_that_could_not_be_significant_cost_nothing():
    adjusted = stats.adjust(np.array([1 / 32, 1, 0.5, 0.25]), np.array([1 / 32, 1, 0.5, 0.25]), np.ones(4))
    assert adjusted[0] == 1 / 32


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.2])
def test_false_alarms_over_every_possible_outcome_stay_within_alpha(alpha):
    sizes, weights, chance = (5, 6, 9), np.array([1, 0.5, 0.5]), 0
    for rises in itertools.product(*(range(size + 1) for size in sizes)):
        p_values = np.array([stats.sign_flip([-1, 1], [n - up, up])[0] for n, up in zip(sizes, rises, strict=True)])
        if stats.adjust(p_values, 0.5 ** np.array(sizes), weights).min() <= alpha:
            chance += scipy_stats.binom.pmf(rises, sizes, 0.5).prod()
    assert 0 < chance <= alpha


def test_intervals_are_wilsons_for_shares_and_the_normal_one_for_many_scores(results):
    connection = results.connect()
    for passed, n in [(0, 10), (3, 10), (10, 10), (83, 100)]:
        ends = connection.sql(
            f"select share_end({passed} / {n}, {n}, 0), share_end({passed} / {n}, {n}, 1)"
        ).fetchall()[0]
        assert ends == pytest.approx(tuple(scipy_stats.binomtest(passed, n).proportion_ci(method="wilson")))
    scores = np.random.default_rng(0).integers(0, 5, 20_000) / 4
    ends = [
        connection.sql(f"select interval_end({scores.mean()}, {scores.var()}, 20000, {edge})").fetchall()[0][0]
        for edge in (0, 1)
    ]
    assert ends == pytest.approx(tuple(scipy_stats.ttest_1samp(scores, 0).confidence_interval()), abs=1e-4)
