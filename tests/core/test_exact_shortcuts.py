"""The exact bound's score and its first, rough bound, against brute force."""

import numpy as np
import pytest
from scipy import stats

from fairbound.core.bounds.exact import ExactBound, Fraction, Share, _radius

FORMS = {"gap": (1, [(1, 0), (-1, 0)]), "ratio": (0, [(-1, 0), (0, 1)])}
FORMS["damped ratio"] = (0.5, [(1, 0), (0, 1)])


def bound(form, rows, hits):
    below, weights = FORMS[form]
    shares = [Share(n, k, *w) for n, k, w in zip(rows, hits, weights, strict=True)]
    return ExactBound(Fraction(0, below, shares), 0.05)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("rows", "hits"), [((20, 30), (0, 9)), ((9000, 40), (4000, 40))])
def test_the_score_is_the_greatest_value_on_the_oval(form, rows, hits):
    found, angles, rates = bound(form, rows, hits), np.linspace(0, 2 * np.pi, 40_001), []
    for n, k, step in zip(rows, hits, (np.cos(angles), np.sin(angles)), strict=True):
        down, up = (_radius(n, count, found._z) for count in (n - k, k))
        rates.append(k / n + step * np.where(step > 0, up, down))
    assert found._score == pytest.approx(found._fraction.at(*rates).max(), abs=1e-7)


@pytest.mark.parametrize("form", ["gap", "damped ratio"])
def test_the_rough_bound_rules_out_only_what_the_exact_test_does(form):
    rows, grid = (25, 40), np.linspace(0, 1, 101)
    every = [[bound(form, rows, (i, j)) for j in range(rows[1] + 1)] for i in range(rows[0] + 1)]
    scores = np.array([[found._score for found in line] for line in every])
    first, second = (stats.binom.pmf(np.arange(n + 1), n, grid[:, None]) for n in rows)
    for found in (found for line in every[::5] for found in line[::8]):
        p_values = first @ (scores <= found._score) @ second.T
        ruled_out = found._fraction.at(grid[:, None], grid) >= found._rough(found._score)
        assert p_values[ruled_out].max(initial=0) < 0.049
