"""Verdicts and bounds, against closed forms and on awkward constraints."""

import math

import numpy as np
import pytest
from core.trees import CURVED, expressions
from hypothesis import given, settings
from refusals import refused
from scipy.stats import beta

from fairbound import audit, confidence_interval
from fairbound.core.bounds.registry import INEQUALITIES

_rng = np.random.default_rng(0)
Y, CHANCES = _rng.integers(2, size=300), _rng.random(300)
DECISIONS = (0.6 * CHANCES + 0.3 * Y > 0.4) * 1
GROUPS = {"g": _rng.choice(["a", "b", "c"], 300), "h": _rng.integers(2, size=300)}


def result(text, y=Y, decisions=DECISIONS, groups=GROUPS, **options):
    certificate = audit(y, decisions, sensitive_features=groups, constraints=text, **options)
    return certificate.constraints[0]


def test_a_rate_gets_clopper_pearsons_bound_on_its_own_set():
    misses, positives = (Y > DECISIONS).sum(), Y.sum()
    exact = beta.ppf(0.95, misses + 1, positives - misses)
    assert result("FNR <= 0.5").bound == pytest.approx(exact, abs=1e-6)


def test_ppv_gets_clopper_pearsons_bound_on_the_rows_decided_positive():
    hits, decided = (Y * DECISIONS).sum(), DECISIONS.sum()
    exact = beta.ppf(0.05, hits, decided - hits + 1)
    assert result("PPV >= 0.5").bound == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("inequality", INEQUALITIES)
@pytest.mark.parametrize(
    "claim", ["gap(PR, g) <=", "min(FPR, FNR) <=", "TPR - PR >=", "FPR * FNR <=", "ratio(PR, h) >="]
)
def test_a_limit_passes_just_beyond_the_bound_and_fails_just_short_of_it(claim, inequality):
    bound = result(f"{claim} 0.5", inequality=inequality).bound
    # Where bisection would not be valid, a ratio's bound comes from a grid.
    coarse = "ratio" in claim and inequality != "gaffke"
    step = (0.005 if coarse else 1e-5) * (1 if "<=" in claim else -1)
    looser, tighter = (
        result(f"{claim} {bound + s:.9f}", inequality=inequality) for s in (step, -step)
    )
    assert looser.passed and not tighter.passed
    assert looser.bound == pytest.approx(bound, abs=abs(step))


def test_a_certified_ratio_with_a_small_divisor_has_a_bound_within_its_limit():
    decisions, groups = np.repeat([1, 0, 1, 0], [180, 20, 4, 196]), np.repeat(["a", "b"], 200)
    found = result("PR(a) / PR(b) >= 0.8", None, decisions, {"g": groups}, inequality="hoeffding")
    assert found.passed and 0.8 <= found.bound <= found.estimate


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(expressions(*CURVED))
def test_any_constraint_gets_a_verdict_that_agrees_with_its_bound(text):
    for decisions, randomized in ((DECISIONS, False), (CHANCES, True)):
        found = result(f"{text} <= 0.37", decisions=decisions, randomized=randomized)
        if found.passed and found.bound is not None:
            assert found.bound <= 0.37 + 1e-6
        if found.estimate is not None and found.verdict != "inconclusive":
            assert (found.estimate <= 0.37) == found.passed


@pytest.mark.parametrize(
    "text",
    [
        "(FNR | [g=b]) <= 2",
        "0 * (FNR | [g=b]) + PR <= 2",
        "min(FNR(b), PR) <= 2",
        "PPV >= -1",
        "ratio(PR, g) >= -1",
        "exp(PR(a) / PR(b)) >= -1",
    ],
)
def test_an_empty_set_or_zero_over_zero_gives_no_verdict(text):
    for inequality in INEQUALITIES:
        groups = {"g": ["a", "b"] * 50}
        found = result(text, [1, 0] * 50, [0] * 100, groups, inequality=inequality)
        assert (found.verdict, found.estimate, found.bound) == ("inconclusive", None, None)


@pytest.mark.parametrize(
    "text",
    [
        "1e20 * PR + PR - 1e20 * PR <= 0.1",
        "PR + 1e20 + 0.5 - 1e20 <= 0.6",
        "1e8 * (1e8 * PR) + PR - PR / 1e-16 <= 0.1",
        "1e308 * PR + 1e308 * ACC <= 1",
        "PR / ACC <= 1e308",
    ],
)
def test_numbers_large_enough_to_swallow_a_term_are_refused(text):
    with refused("past-limit", "constraints", "rounding"):
        result(text)


def test_large_numbers_are_fine_for_a_measure_with_a_large_range():
    prices = 1e6 * CHANCES
    assert result("Mean_Squared_Error - 1e11", prices, 0.9 * prices, y_range=(0, 1e6)).passed


@pytest.mark.parametrize("inequality", INEQUALITIES)
def test_tiny_weights_scale_the_bound_and_no_more(inequality):
    plain = result("PR <= 0.5", inequality=inequality)
    tiny = result("1e-200 * PR <= 0.5e-200", inequality=inequality)
    assert tiny.bound * 1e200 == pytest.approx(plain.bound)


@pytest.mark.parametrize(
    "text", ["0.7 * PR / (0.1 * PR) <= 7", "(0.1*PR + 0.2*PR) / (3*PR) <= 0.1"]
)
def test_terms_that_cancel_up_to_rounding_give_no_verdict(text):
    assert result(text, decisions=CHANCES, randomized=True).verdict == "inconclusive"


def test_rounding_in_a_long_chunk_stays_within_the_limits():
    rows = 600_000
    text, groups = "0.7 * PR(False) + 0.007 * PR(True) <= 0.1", {"g": np.arange(rows) < 2}
    assert result(text, None, np.ones(rows), groups, randomized=True).verdict == "violated"


def test_the_t_test_needs_no_range_but_a_tail_does():
    errors, options = CHANCES - 0.5, {"inequality": "t-test"}
    expected = confidence_interval(errors, sides="upper", limits=(-math.inf, math.inf), **options)
    assert result("Mean_Error <= 1", 0 * Y, errors, **options).bound == pytest.approx(expected[1])
    assert not result("CVaRSQE <= 100", 0 * Y, errors, **options).passed


@pytest.mark.parametrize("operator", ["<=", ">="])
def test_the_band_for_a_tail_moves_the_dkw_share_of_the_mass(operator):
    # Of the squared errors, 6% are 1/4 and the rest are 0.
    errors = np.repeat([0.5, 0.0], [600, 9400])
    shift = math.sqrt(math.log(20) / 20_000)
    expected = (shift + 0.06 / 4) / 0.1 if operator == "<=" else (0.06 - shift) / 4 / 0.1
    found = result(f"CVaRSQE {operator} 0.2", 0 * errors, errors, None, y_range=(0, 1))
    assert (found.estimate, found.bound) == pytest.approx((0.15, expected))
