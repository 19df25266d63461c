"""Error rates summed over every possible count, under the default seed. Nothing is simulated."""

import bisect
import itertools
from unittest.mock import patch

import numpy as np
import pytest
from scipy.stats import beta, binom

from fairbound import Measure, audit, confidence_interval
from fairbound.core.bounds.exact import ExactBound, Fraction, Share
from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.chunks import cut

RIGOROUS = ["auto", "gaffke", "betting", "bernstein", "hoeffding"]
RATES = np.linspace(0, 1, 201)
DELTA = 0.05


@pytest.fixture(autouse=True)
def no_diagnosis():
    with patch("fairbound.records.certifying.diagnose", lambda *args, **kwargs: None):
        yield


def chances(rows):
    return binom.pmf(np.arange(rows + 1), rows, RATES[:, None])


def worst_for_one(uppers):
    """The highest chance, over all true rates, that the bound is under the rate."""
    misses = np.array(uppers) < RATES[:, None]
    return (chances(len(uppers) - 1) * misses).sum(axis=1).max()


def worst_for_two(uppers, truth):
    first, second = (chances(size - 1) for size in uppers.shape)
    with np.errstate(all="ignore"):
        truths = np.nan_to_num(truth(RATES[:, None], RATES), nan=np.inf)
    misses = (uppers < row[:, None, None] for row in truths)
    return max(
        np.einsum("a,jab,jb->j", p, m, second).max() for p, m in zip(first, misses, strict=True)
    )


def sorted_rows(hits, rows):
    return [1] * hits + [0] * (rows - hits)


def two_groups(sizes, text, **options):
    """The result for each pair of counts."""
    groups = {"g": np.repeat(["a", "b"], sizes)}
    results = np.empty(np.add(sizes, 1), object)
    for hits in np.ndindex(results.shape):
        decided = np.concatenate(list(map(sorted_rows, hits, sizes)))
        [results[hits]] = audit(
            None, decided, sensitive_features=groups, constraints=text, **options
        ).constraints
    return results


@pytest.mark.parametrize("inequality", RIGOROUS)
@pytest.mark.parametrize("rows", [30, 100])
def test_one_group(inequality, rows):
    results = [
        audit(
            None, sorted_rows(k, rows), constraints="PR <= 0.2", inequality=inequality
        ).constraints[0]
        for k in range(rows + 1)
    ]
    assert worst_for_one([result.bound for result in results]) <= DELTA
    for verdict in ("certified", "violated"):
        assert (
            binom.pmf(range(rows + 1), rows, 0.2) @ [r.verdict == verdict for r in results] <= DELTA
        )


@pytest.mark.parametrize("inequality", RIGOROUS)
@pytest.mark.parametrize("side", ["lower", "upper"])
def test_an_interval_on_sorted_values(inequality, side):
    ends = np.array(
        [confidence_interval(sorted_rows(k, 100), DELTA, inequality, side) for k in range(101)]
    )
    assert worst_for_one(ends[:, 1] if side == "upper" else 1 - ends[::-1, 0]) <= DELTA


@pytest.mark.parametrize("inequality", RIGOROUS)
@pytest.mark.parametrize("sizes", [(30, 30), (8, 25)])
def test_two_groups(inequality, sizes):
    if inequality in ("bernstein", "hoeffding") and sizes == (30, 30):
        sizes = 15, 15  # These are far from delta, and not worth the time.
    results = two_groups(sizes, "PR(a) - PR(b) <= 0.2", inequality=inequality)
    bounds = np.vectorize(lambda result: result.bound)(results)
    assert worst_for_two(bounds, np.subtract) <= DELTA
    assert (np.vectorize(lambda result: result.passed)(results) == (bounds < 0.2)).all()


def test_a_measure_that_only_happens_to_have_two_values():
    """No exact test applies to it, so other shuffles must confirm the first."""
    own = {"hired": Measure(lambda y, decided, X: decided, (0, 1), reads_labels=False)}
    results = two_groups((9, 14), "hired(a) - hired(b) <= 0.2", measures=own)
    bounds = np.vectorize(lambda result: result.bound)(results)
    assert 0.005 < worst_for_two(bounds, np.subtract) <= DELTA


FRACTIONS = {
    "difference": (0, 1, (1, 0), (-1, 0)),
    "weighted sum": (0.3, 1, (2, 0), (0.5, 0)),
    "ratio": (0, 0, (1, 0), (0, 1)),
    "negated ratio": (0, 0, (-1, 0), (0, 1)),
    "ratio of misses": (1, 1, (-1, 0), (0, -1)),
    "relative difference": (0, 0, (1, 1), (-1, 1)),
}


@pytest.mark.parametrize("name", FRACTIONS)
@pytest.mark.parametrize(("sizes", "delta"), [((12, 12), 0.05), ((5, 40), 0.2), ((25, 3), 0.001)])
def test_the_exact_bound_on_any_fraction(name, sizes, delta):
    above, below, (a, c), (b, d) = FRACTIONS[name]
    uppers = np.empty(np.add(sizes, 1))
    for i, j in np.ndindex(uppers.shape):
        shares = [Share(sizes[0], i, a, c), Share(sizes[1], j, b, d)]
        uppers[i, j] = ExactBound(Fraction(above, below, shares), delta).upper
    worst = worst_for_two(uppers, lambda p, q: (above + a * p + b * q) / (below + c * p + d * q))
    assert delta / 2 < worst <= delta


@pytest.mark.parametrize(("p", "q"), [(0.5, 0.4), (0.03, 0.01)])
def test_the_exact_test_where_counts_are_lumped(p, q):
    """On thousands of rows, the grid is coarser than the counts."""
    first, second = 300, 9000

    def passes(i, j):
        gap = Fraction(0, 1, [Share(first, i, 1, 0), Share(second, j, -1, 0)])
        return ExactBound(gap, DELTA).below(p - q)

    error = 0.0
    for i in range(*map(int, binom.interval(1 - 1e-6, first, p))):
        least = bisect.bisect_left(range(second), True, key=lambda j, i=i: passes(i, j))
        error += binom.pmf(i, first, p) * binom.sf(least - 1, second, q)
    assert 0.03 < error <= DELTA


def test_one_set_gets_clopper_and_pearsons_bound():
    y = np.repeat([1, 0], [40, 60])
    decided = np.repeat([1, 0, 1, 0], [31, 9, 12, 48])
    results = audit(
        y, decided, constraints=["TPR - FNR >= 0", "FDR <= 0.5", "FOR <= 0.5"]
    ).constraints
    expected = 2 * beta.ppf(DELTA, 31, 10) - 1, beta.isf(DELTA, 13, 31), beta.isf(DELTA, 10, 48)
    assert [result.bound for result in results] == pytest.approx(expected, abs=1e-5)


def test_the_exact_test_is_more_powerful_than_gaffkes():
    rng, gaffke, powers = np.random.default_rng(0), INEQUALITIES["gaffke"], []
    for sizes, rate in itertools.product([(30, 30), (200, 200), (40, 2000)], [0.1, 0.5]):
        limit, passes = 2 * (rate * (1 - rate) * np.reciprocal(sizes, dtype=float).sum()) ** 0.5, []
        for _ in range(150):
            a, b = (1.0 * (rng.random(size) < rate) for size in sizes)
            gap = Fraction(
                0, 1, [Share(len(a), int(a.sum()), 1, 0), Share(len(b), int(b.sum()), -1, 0)]
            )
            chunked = gaffke.below(a - cut(b, len(a)), limit, delta=DELTA, limits=(-1, 1))
            passes.append((ExactBound(gap, DELTA).below(limit), chunked))
        powers.append(np.mean(passes, axis=0))
    exact, chunked = np.mean(powers, axis=0)
    assert exact > chunked + 0.03
