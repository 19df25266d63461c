import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from fairbound.bounds import confidence_interval
from fairbound.core.bounds.registry import INEQUALITIES

ROOT = Path(__file__).parents[3]
UNIT = {"delta": 0.05, "limits": (0, 1)}
BETTING, T_TEST = INEQUALITIES["betting"], INEQUALITIES["t-test"]

pytestmark = pytest.mark.filterwarnings("error")


def each(condition=lambda inequality: True):
    chosen = {name: item for name, item in INEQUALITIES.items() if condition(item)}
    return pytest.mark.parametrize("inequality", chosen.values(), ids=chosen)


def test_closed_forms():
    values = np.random.default_rng(0).uniform(-1, 2, 500)
    level = math.log(2 / 0.05)
    widths = {
        "hoeffding": 4 * math.sqrt(math.log(1 / 0.05) / 1000),
        "bernstein": math.sqrt(2 * values.var(ddof=1) * level / 500) + 7 * 4 * level / (3 * 499),
        "t-test": stats.t.isf(0.05, 499) * stats.sem(values),
    }
    for name, width in widths.items():
        inequality, settings = INEQUALITIES[name], {"delta": 0.05, "limits": (-1, 3)}
        assert 0 < inequality.upper(values, **settings) - (values.mean() + width) < 1e-9
        lower = -inequality.upper(-values, delta=0.05, limits=(-3, 1))
        assert 0 < (values.mean() - width) - lower < 1e-9


@pytest.mark.parametrize("n", [1, 7, 60, 2000])
def test_betting_rounds_a_plain_loop_outwards(n):
    plain_upper = runpy.run_path(str(ROOT / "benchmarks" / "betting.py"))["plain_upper"]
    rng = np.random.default_rng(n)
    for values in (rng.random(n), 1.0 * (rng.random(n) < 0.02), np.full(n, 0.4)):
        assert -1e-9 <= BETTING.upper(values, **UNIT) - plain_upper(values.tolist(), 0.05) < 1e-5


def test_betting_survives_capital_that_overflows_or_vanishes():
    values = np.random.default_rng(0).random(400_000)
    assert BETTING.below(values / 10, 0.9, **UNIT)
    assert not BETTING.below(0.9 + values / 10, 0.1, **UNIT)


def miss_rate(inequality, rate, n):
    """The exact chance that the upper bound on n coin flips is below their rate."""
    return sum(
        stats.binom.pmf(k, n, rate)
        for k in range(n + 1)
        if inequality.below(np.array([0.0, 1.0]), rate, counts=np.array([n - k, k]), **UNIT)
    )


@each(lambda inequality: inequality.distribution_free and not inequality.ordered)
def test_exact_error_on_coin_flips_is_within_delta(inequality):
    for n in (1, 5, 20, 100):
        assert max(miss_rate(inequality, rate, n) for rate in (0.01, 0.06, 0.5, 0.93)) <= 0.05


def test_the_t_test_exceeds_delta_on_rare_events():
    assert miss_rate(T_TEST, 0.06, 100) > 0.1


@pytest.mark.parametrize("delta", [0.05, 0.3])
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_exact_error_of_betting_over_every_sequence_is_within_delta(rate, delta):
    flips = (np.arange(2**10)[:, None] >> np.arange(10)) % 2
    chances = np.where(flips, rate, 1 - rate).prod(axis=1)
    assert chances @ [BETTING.below(row, rate, delta=delta, limits=(0, 1)) for row in flips] < delta


@each(lambda inequality: inequality.distribution_free)
def test_error_is_within_delta_for_unlike_values_with_a_common_mean(inequality):
    rng = np.random.default_rng(1)
    heights = np.linspace(0.2, 1, 60)
    samples = heights * (rng.random((1500, 60)) < 0.2 / heights)
    misses = [inequality.below(row, 0.2, delta=0.2, limits=(0, 1)) for row in samples]
    assert np.mean(misses) <= 0.2 + 3 * math.sqrt(0.2 * 0.8 / 1500)


@each()
def test_below_agrees_with_upper(inequality):
    rng = np.random.default_rng(2)
    for _ in range(60):
        n = rng.choice([1, 2, 3, 20, 300, 5000])
        draws = np.round(rng.random(n) ** rng.choice([0.1, 1, 30]), rng.choice([0, 1, 9]))
        values = 5 * draws - 3
        settings = {"delta": rng.choice([1e-9, 0.05, 0.3, 0.5, 0.99]), "limits": (-3, 2)}
        bound = inequality.upper(values, **settings)
        assert -3 <= bound <= 2
        for gap in np.array([1e-3, 0.03, 0.3, 1, 3, 10]) / math.sqrt(n):
            assert inequality.below(values, bound + gap, **settings) is True
            assert inequality.below(values, bound - gap, **settings) is False


@each(lambda inequality: not inequality.ordered)
def test_counts_stand_for_repeats(inequality):
    values, counts = np.array([0.7, 0.0, 0.2, 1.0, 0.2, 0.4]), np.array([30, 0, 50, 0, 9, 1])
    bound = inequality.upper(np.repeat(values, counts), **UNIT)
    assert inequality.upper(values, counts=counts, **UNIT) == pytest.approx(bound)
    assert inequality.below(values, bound + 1e-5, counts=counts, **UNIT)
    assert not inequality.below(values, bound - 1e-5, counts=counts, **UNIT)
    assert inequality.upper(values, counts=0 * counts, **UNIT) == 1


@each()
def test_degenerate_input(inequality):
    assert inequality.upper(np.array([]), **UNIT) == 1
    assert not inequality.below(np.array([]), 1, **UNIT)
    assert inequality.upper(np.ones(50), **UNIT) == 1
    assert not inequality.below(np.ones(50), 1, **UNIT)
    assert inequality.below(np.zeros(50), 1, **UNIT)
    point = {"delta": 0.05, "limits": (-2, -2)}
    assert inequality.upper(np.full(5, -2.0), **point) == -2
    assert not inequality.below(np.full(5, -2.0), -2, **point)
    assert inequality.below(np.full(5, -2.0), -1.9, **point)


@each()
def test_nan_never_passes(inequality):
    for limit in (0.9, 1, 2):
        assert not inequality.below(np.append(np.zeros(500), np.nan), limit, **UNIT)
    assert not inequality.below(np.zeros(500), math.nan, **UNIT)


@pytest.mark.parametrize("values", [[0.3] * 40, [0.3, 0.1 + 0.2] * 20, [0, 1e-17] * 20])
def test_the_t_test_has_width_on_constant_data(values):
    expected = values[0] + (1 - values[0]) * (1 - 0.05 ** (1 / 40))
    assert T_TEST.upper(np.array(values), **UNIT) == pytest.approx(expected)


def test_the_t_test_accepts_infinite_limits():
    values, everything = [3.0, -8, 40, 11], (-math.inf, math.inf)
    expected = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    assert confidence_interval(values, 0.05, "t-test", limits=everything) == pytest.approx(expected)
    assert confidence_interval([3] * 9, 0.05, "t-test", limits=everything) == everything
    margin = T_TEST.margin(std=2, n=4, room=math.inf, span=math.inf, delta=0.05)
    assert margin == pytest.approx(stats.t.isf(0.05, 3))


@each()
def test_margin_broadcasts_and_stays_within_the_room(inequality):
    axes = [0, 0.01, 0.5], [1, 1.5, 30, 1e8], [0, 1e-9, 0.5], [1, 2], [1e-9, 0.05]
    std, n, room, span, delta = np.ix_(*axes)
    margins = inequality.margin(std=std, n=n, room=room, span=span, delta=delta)
    assert margins.shape == (3, 4, 3, 2, 2)
    assert np.all((margins >= 0) & (margins <= room))
    assert margins[2, 2, 2, 0, 1] == inequality.margin(std=0.5, n=30, room=0.5, span=1, delta=0.05)


@each()
def test_margin_predicts_the_typical_bound(inequality):
    samples = np.random.default_rng(3).random((30, 1000))
    real = np.median([inequality.upper(row, **UNIT) - row.mean() for row in samples])
    predicted = inequality.margin(std=12**-0.5, n=1000, room=0.5, span=1, delta=0.05)
    assert predicted == pytest.approx(real, rel=0.2)


def test_the_manual_lists_every_inequality():
    page = (ROOT / "docs" / "inequalities.md").read_text(encoding="utf-8")
    assert all(f"\n| `{name}` |" in page for name in INEQUALITIES)
