import math
import statistics

import pytest

from loopprof.reports.diff import significance

pytestmark = pytest.mark.untimed


def normal(count, mean, deviation):
    """Evenly spaced quantiles, stretched to exactly this mean and deviation."""
    values = [statistics.NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)]
    scale = deviation / statistics.stdev(values)
    return [mean + value * scale for value in values]


def outcome(before, after):
    return significance.tests_of({"only": (before, after)})["only"]


def test_the_dissertations_figures():
    before, after = normal(100, 870.19, 41.508), normal(100, 890.1329, 41.155)
    result = outcome(before, after)
    assert round(result.f_test_p, 3) == 0.932
    assert result.t_test == "student"
    assert round(result.t_test_p, 5) == 0.00078


def test_the_dissertations_figures_by_welch_when_a_sample_is_not_normal():
    two_humps = [870.19 + sign * 41.508 * math.sqrt(0.99) for sign in (-1, 1) * 50]
    result = outcome(two_humps, normal(100, 890.1329, 41.155))
    assert result.shapiro_before_p < 0.001 < result.shapiro_after_p
    assert result.t_test == "welch"
    assert (round(result.f_test_p, 3), round(result.t_test_p, 5)) == (0.932, 0.00078)


def test_unequal_sizes_and_variances_get_welch_where_student_would_cry_wolf():
    # Student's t is 3.97 here. Welch's is 1.34, on 4.01 degrees of freedom, where t(0.975) = 2.774.
    result = outcome(normal(40, 100, 1), normal(5, 106, 10))
    assert result.t_test == "welch"
    assert result.t_test_p == pytest.approx(0.251, abs=0.001)
    margin = 2.774 * math.sqrt(1 / 40 + 100 / 5)
    assert result.interval == pytest.approx((6 - margin, 6 + margin), abs=0.01)
    assert not result.significant


def test_mann_whitney_is_exact_for_samples_that_do_not_overlap():
    result = outcome([1, 2, 3, 4, 5], [6, 7, 8, 9, 10])
    assert result.mann_whitney_p == pytest.approx(2 / math.comb(10, 5))


def test_exact_counts():
    assert not outcome([2.0] * 4, [2.0] * 4).significant
    changed = outcome([2.0] * 4, [3.0] * 4)
    assert changed.significant
    assert changed.interval == (1, 1)
    assert changed.shapiro_before_p is changed.f_test_p is None
    assert outcome([0.0] * 4, [5.0, 5.1, 4.9, 5.0]).significant


def test_too_few_runs_are_not_tested():
    assert significance.tests_of({"one": ([1], [9]), "two": ([1, 1.1], [9, 9.1, 9.2])}) == {}


def test_a_lone_marginal_result_does_not_survive_the_correction():
    base = normal(8, 0, 1)
    family = dict.fromkeys(range(18), (base, base))
    # t is 2.4 on 14 degrees of freedom, so p is 0.031: second of 20, it is multiplied by 10.
    family |= {"marginal": (base, normal(8, 1.2, 1)), "real": (base, normal(8, 6, 1))}
    results = significance.tests_of(family)
    assert results["marginal"].t_test_p == pytest.approx(0.031, abs=0.001)
    assert results["marginal"].corrected_t_test_p == pytest.approx(0.31, abs=0.01)
    assert [key for key, each in results.items() if each.significant] == ["real"]
    for each in results.values():
        assert each.significant == (not each.interval[0] <= 0 <= each.interval[1])
