import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import stats

from fairbound.core.bounds.registry import INEQUALITIES

GAFFKE = INEQUALITIES["gaffke"]
DELTAS = [1e-9, 1e-4, 0.05, 0.5, 0.99]
SHAPES = {
    "uniform": lambda rng, n: rng.random(n),
    "mostly low": lambda rng, n: rng.random(n) ** 20,
    "mostly high": lambda rng, n: 1 - rng.random(n) ** 6,
    "three levels": lambda rng, n: rng.choice([0, 0.5, 0.9], n),
    "tiny variance": lambda rng, n: 0.5 + 1e-7 * rng.random(n),
    "many scales": lambda rng, n: 0.5 + rng.choice([-0.5, 0.5], n) * 10 ** -rng.uniform(0, 6, n),
}


def upper(values, delta, limits=(0, 1), counts=None):
    return GAFFKE.upper(np.asarray(values, float), delta=delta, limits=limits, counts=counts)


def exact_p_value(values, limit):
    """Race the exponential clocks above the limit against those below it, one pair at a time."""
    weights = np.append(values, 1) - limit
    above = weights[weights > 0].tolist()
    wins = [0.0] + [1.0] * len(above)
    for low in (-weights[weights < 0]).tolist():
        for j, high in enumerate(above):
            wins[j + 1] = (high * wins[j + 1] + low * wins[j]) / (high + low)
    return wins[-1]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("delta", DELTAS)
def test_bound_is_just_above_the_exact_quantile(shape, delta):
    rng = np.random.default_rng(0)
    for n in (1, 2, 3, 5, 10, 30, 100, 400):
        values = SHAPES[shape](rng, n)
        bound = upper(values, delta)
        assert exact_p_value(values, bound) <= delta
        assert exact_p_value(values, bound - 1e-4 * (1 - values.min()) / n) > delta


def residue_p_value(values, counts, limit):
    """Sum the residues in 100 digits. Each value above the limit must occur once."""
    with localcontext(prec=100):
        weights = [Decimal(value) - Decimal(limit) for value in [*values.tolist(), 1]]
        terms = list(zip(weights, [*counts.tolist(), 1], strict=True))
        return sum(
            math.prod((1 - weight / pole) ** -count for weight, count in terms if weight != pole)
            for pole in weights
            if pole > 0
        )


@pytest.mark.parametrize("delta", DELTAS[:-1])
def test_a_few_outliers_among_very_many_values(delta):
    rng = np.random.default_rng(5)
    for _ in range(25):
        many = int(10 ** rng.uniform(2, 8))
        values = np.concatenate([[0], 10 ** -rng.uniform(0, 9, 6), -rng.random(2) / many])
        counts = np.array([many, *[1] * 6, *rng.integers(0, many, 2)])
        bound = upper(values, delta, (-1, 1), counts)
        if bound > 0:
            assert 0.999 * delta < residue_p_value(values, counts, bound) <= delta
        else:
            assert residue_p_value(values, counts, 0) <= delta


def test_bound_is_the_quantile_of_a_simulated_random_mix():
    rng = np.random.default_rng(1)
    values = rng.uniform(-3, 1, 12)
    mixes = rng.dirichlet(np.ones(13), 200_000) @ np.append(values, 2)
    assert np.mean(mixes > upper(values, 0.1, (-3, 2))) == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize("delta", DELTAS)
@pytest.mark.parametrize("n", [1, 2, 3, 50, 10**8])
def test_constant_data_has_the_closed_form(n, delta):
    margin = -5 * math.expm1(math.log(delta) / n)
    bound = upper([-2], delta, (-4, 3), np.array([n]))
    assert bound + 2 == pytest.approx(margin, rel=1e-4, abs=1e-15)
    predicted = GAFFKE.margin(std=0, n=n, room=5, span=7, delta=delta)
    assert predicted == pytest.approx(margin, rel=1e-12, abs=0)


@pytest.mark.parametrize("delta", DELTAS)
@pytest.mark.parametrize("nudge", [0, 1e-30], ids=["closed form", "inversion"])
@pytest.mark.parametrize(
    ("ones", "n"),
    [(0, 2), (1, 3), (2, 100), (97, 100), (0, 10**8), (3, 10**8), (4 * 10**7, 10**8)],
)
def test_zeros_and_ones_give_clopper_pearson(ones, n, nudge, delta):
    bound = upper([0, nudge, 1], delta, counts=np.array([n - ones - 1, 1, ones]))
    assert stats.binom.cdf(ones, n, bound) <= delta
    assert stats.binom.cdf(ones, n, bound - 1e-4 * math.sqrt(ones + 1) / n) > delta


def test_many_distinct_values_approach_the_normal_margin():
    values = 0.3 + np.random.default_rng(2).uniform(-0.3, 0.3, 300_000)
    normal = stats.norm.isf(0.05) * stats.sem(values)
    assert upper(values, 0.05) - values.mean() == pytest.approx(normal, rel=0.01)


def test_a_very_wide_range_costs_only_its_closed_form():
    values = np.random.default_rng(3).random(5000)
    expected = (1e9 - values.mean()) * (1 - 0.05 ** (1 / 5000))
    assert upper(values, 0.05, (-1e9, 1e9)) - values.mean() == pytest.approx(expected, rel=1e-5)


def test_raising_a_value_or_the_top_raises_the_bound_and_the_bottom_is_ignored():
    rng = np.random.default_rng(4)
    for n in (1, 4, 40):
        values = rng.uniform(0, 0.9, n)
        bound = upper(values, 0.05)
        assert upper(values + 0.1 * (np.arange(n) == 0), 0.05) > bound
        assert upper(values, 0.05, (0, 1.1)) > bound
        assert upper(values, 0.05, (-100, 1)) == bound


@pytest.mark.parametrize("n", [10, 100, 3000])
def test_predicted_margin_tracks_the_real_one(n):
    ranks = np.arange(n)
    grid = (ranks + 0.5) / n
    for values in (grid, grid / 100, grid**8, ranks < 1, ranks < 3, ranks > 0, ranks < n / 2):
        mean = values.mean()
        predicted = GAFFKE.margin(std=values.std(), n=n, room=1 - mean, span=1, delta=0.05)
        assert predicted == pytest.approx(upper(values, 0.05) - mean, rel=0.1)
