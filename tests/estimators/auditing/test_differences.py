"""An inconclusive audit says whether the groups differ at all."""

import numpy as np
import pytest
from scipy import stats

from fairbound import audit


def result(hits, rows, constraint):
    groups, decided = {"g": np.tile(np.arange(len(hits)), 2)}, np.repeat([1, 0], len(hits))
    counts = [*hits, *np.subtract(rows, hits)]
    found = audit(None, decided, sensitive_features=groups, counts=counts, constraints=constraint)
    assert found.constraints[0].verdict == "inconclusive"
    return found.constraints[0].diagnosis


def fisher(hits, rows):
    return stats.fisher_exact([hits, np.subtract(rows, hits)]).pvalue


@pytest.mark.parametrize(
    ("hits", "rows"),
    [([15, 32], [59, 59]), ([0, 3], [7, 9]), ([5, 5], [20, 20]), ([40_000, 4_060], [10**5, 10**4])],
)
def test_two_groups_get_fishers_p_value(hits, rows):
    gap = np.ptp(np.divide(hits, rows))
    found = result(hits, rows, f"gap(PR, g) <= {gap + 0.001}")
    assert found.p_value == pytest.approx(fisher(hits, rows), rel=1e-6)
    assert ("groups do differ" in found.message) == (found.p_value <= 0.05)
    assert ("luck" in found.message) == (found.p_value > 0.05)


def test_a_tiny_group_does_not_hide_a_difference_between_large_ones():
    found = result([400, 480, 1], [1000, 1000, 4], "gap(PR, g) <= 0.15")
    assert found.p_value == pytest.approx(3 * fisher([400, 480], [1000, 1000]))


def test_many_equal_groups_are_seldom_said_to_differ():
    draws = np.random.default_rng(0).binomial(40, 0.4, (60, 5))
    assert sum(result(hits, 40, "gap(PR, g) <= 0.2").p_value <= 0.05 for hits in draws) <= 6


def test_one_rate_has_nothing_to_differ_from():
    assert result([10], [20], "PR <= 0.5").p_value is None


def test_numbers_get_an_approximate_one():
    said = np.random.default_rng(1).random((2, 200)) * 0.9 + [[0], [0.06]]
    groups, limit = {"g": np.repeat([0, 1], 200)}, "gap(Mean_Prediction, g) <= 0.06"
    found = audit(None, said.ravel(), sensitive_features=groups, constraints=limit, y_range=(0, 1))
    diagnosis = found.constraints[0].diagnosis
    assert diagnosis.p_value == pytest.approx(stats.ttest_ind(*said).pvalue, rel=0.15)
    assert "about" in diagnosis.message
