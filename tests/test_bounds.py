import math

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import stats

from fairbound.bounds import confidence_interval, doubled_interval, two_term_interval
from fairbound.core.bounds.registry import INEQUALITIES

VALUES = np.random.default_rng(0).random(2000)


def test_booleans_get_the_exact_binomial_interval():
    expected = stats.binomtest(7, 40).proportion_ci(0.9)
    assert confidence_interval(pd.Series(np.arange(40) < 7), 0.1) == pytest.approx(expected)


@pytest.mark.parametrize("name", INEQUALITIES)
def test_one_side_pays_for_one_side(name):
    low, high = confidence_interval(VALUES, 0.1, name)
    assert confidence_interval(VALUES, 0.05, name, "upper") == (0, high)
    assert confidence_interval(VALUES, 0.05, name, "lower") == (low, 1)


@pytest.mark.parametrize("name", INEQUALITIES)
def test_too_few_values_give_the_widest_interval(name):
    assert confidence_interval([], inequality=name, limits=(-1, 4)) == (-1, 4)
    for predict in (doubled_interval, two_term_interval):
        assert predict([0.5], 100, inequality=name) == (0, 1)
        assert predict(VALUES, 0, inequality=name) == (0, 1)


def test_betting_is_repeatable_and_seeded():
    first = confidence_interval(VALUES, inequality="betting")
    assert confidence_interval(VALUES.tolist(), inequality="betting") == first
    assert confidence_interval(VALUES, inequality="betting", random_state=1) != first


def test_betting_stays_valid_on_sorted_input():
    samples = np.sort(np.random.default_rng(1).random((300, 200)), axis=1)
    intervals = np.array([confidence_interval(row, 0.1, "betting") for row in samples])
    assert np.mean((intervals[:, 0] > 0.5) | (intervals[:, 1] < 0.5)) <= 0.1


def test_predicted_t_intervals_have_the_published_widths():
    def width(n):
        return stats.t.isf(0.025, n - 1) * VALUES.std(ddof=1) / math.sqrt(n)

    for predict, half in [
        (doubled_interval, 2 * width(500)),
        (two_term_interval, width(2000) + width(500)),
    ]:
        expected = VALUES.mean() - half, VALUES.mean() + half
        assert predict(VALUES, 500, inequality="t-test") == pytest.approx(expected)


def test_predicted_gaffke_interval_doubles_each_side_of_a_rare_event():
    values = np.arange(1000) < 30
    low, high = confidence_interval(values)
    expected = 2 * low - 0.03, 2 * high - 0.03
    assert doubled_interval(values, 1000) == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        ({"values": [0.5, math.nan]}, ("bad-value", "values", ["position 1", "nan"])),
        ({"values": [0.5, None]}, ("bad-value", "values", ["position 1", "nan"])),
        ({"values": [0.5, 1.5]}, ("bad-value", "values", ["1.5", "(0.0, 1.0)"])),
        ({"values": ["yes"]}, ("bad-value", "values", "'yes'")),
        ({"values": [1j]}, ("bad-value", "values", "complex")),
        ({"values": np.ma.array([0, 1], mask=[0, 1])}, ("bad-value", "values", "masked")),
        ({"values": [[0, 1]]}, ("bad-shape", "values")),
        (
            {"values": [math.inf], "inequality": "t-test", "limits": (0, math.inf)},
            ("bad-value", "values", ["position 0", " inf "]),
        ),
        *(
            ({"delta": delta}, ("bad-setting", "delta"))
            for delta in (0, 1, math.nan, "0.05", None, True)
        ),
        ({"inequality": "ttest"}, ("bad-setting", "inequality", ["'ttest'", "'t-test'"])),
        ({"sides": "left"}, ("bad-setting", "sides", "'left'")),
        *(
            ({"limits": limits}, ("bad-setting", "limits", repr(limits)))
            for limits in ((1, 0), (0, math.nan), 1, (0, math.inf), (0, 1e200))
        ),
        ({"random_state": None}, ("bad-setting", "random_state")),
    ],
)
def test_bad_input_is_refused(arguments, refusal):
    with refused(*refusal):
        confidence_interval(**{"values": [0, 1], **arguments})


@pytest.mark.parametrize("n_safety", [-1, 2.5, True])
@pytest.mark.parametrize("predict", [doubled_interval, two_term_interval])
def test_bad_safety_size_is_refused(predict, n_safety):
    with refused("bad-setting", "n_safety"):
        predict(VALUES, n_safety)


@pytest.mark.parametrize("name", INEQUALITIES)
@pytest.mark.parametrize("delta", [0.05, 1e-300])
@pytest.mark.parametrize(
    ("values", "limits"),
    [
        ([5e-324, 0, 1e-320], (0, 1)),
        ([1e100, -1e100, 3], (-1e100, 1e100)),
        ([1, 1 - 1e-16, 1 - 2e-16] * 9, (0, 1)),
        ([0.1, 0.5, 0.7, 0.2], (0, 1)),
        ([0, 0, 0, 1, 1], (0, 1)),
    ],
)
def test_extreme_numbers_give_an_interval_around_the_mean(values, limits, delta, name):
    low, high = confidence_interval(values, delta, name, limits=limits)
    assert limits[0] <= low <= np.mean(values) <= high <= limits[1]
    assert high - low > 0.05 * (limits[1] - limits[0])
