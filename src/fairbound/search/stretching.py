"""Stretch a rule's points from none to far too many, each time with the cut-off that suits them."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from fairbound.core.types import Array
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal
from fairbound.search.pools import Pool
from fairbound.search.sweeps import Ranking, Sweeper
from fairbound.search.walks import easy_checks

_LENGTHS = (0.0, 0.06, 0.12, 0.2, 0.3, 0.45, 0.65, 0.9, 1.3, 2.0, 3.5)  # Of the score's spread.
_FINE, _MOST_STEPS = 0.26, 70  # Standard errors between the rules of a path, and how many it has.
_CUTOFFS = 96
_SURE = 6.0


def stretch(
    ranking: Callable[[float], Ranking], sweeper: Sweeper, goal: Goal
) -> tuple[Sequence[Pool], list[Pool]]:
    """Every cut-off at a few lengths; and a path of single rules, in small steps to a sure pass."""
    cells, rankings = sweeper.cells, list(map(ranking, _LENGTHS))
    swept, expected = zip(*(sweeper.sweep(each, _CUTOFFS) for each in rankings), strict=True)
    lengths, shares = _best_shares(expected, rankings[0].anchor, cells, goal)
    rules, z_scores = dict[float, Pool](), dict[float, Array]()
    due = dict(zip(_LENGTHS, rankings, strict=True))
    while due and len(rules) < _MOST_STEPS:
        rules |= {at: sweeper.one(due[at], np.interp(at, lengths, shares)) for at in due}
        moments = cells.moments(np.concatenate([rules[at].sums for at in due]))
        z_scores |= zip(due, goal.predict(moments, cells.rows).z_score.T, strict=True)
        behind = ~easy_checks(goal, z_scores[0.0])
        worst = [(at, max(z_scores[at][behind].min(initial=_SURE), -3.5)) for at in sorted(rules)]
        steps = itertools.takewhile(lambda step: step[0][1] < _SURE, itertools.pairwise(worst))
        wide = ((a, b) for (a, low), (b, high) in steps if high - low > _FINE * max(1, low - 1))
        due = {(a + b) / 2: ranking((a + b) / 2) for a, b in wide if b > 1.002 * a}
    return swept, [rules[at] for at in sorted(rules)]


def _best_shares(
    expected: Sequence[Array], anchor: int, cells: Cells, goal: Goal
) -> tuple[Array, Array]:
    """Some lengths, and at each the anchor's share of the rows that costs least for what it mends.

    This goes by the model's expectation alone. Counts would make the shares jump about.
    """
    sums, owners = np.concatenate(expected), np.repeat(_LENGTHS, list(map(len, expected)))
    objective = goal.predictor.objective_values(means := cells.means(sums))
    plain = goal.predict(cells.moments(sums[[objective.argmin()]]), cells.rows)
    # Margins stay as they are, or the path would lead to a constant.
    excess = (goal.predictor.values(means) + plain.margin) / (plain.error + 1e-9)
    excess = excess[~easy_checks(goal, plain.z_score[:, 0])].max(axis=0)
    prices = np.append(0, np.geomspace(3e-4, 9, 80)) * np.ptp(objective) / max(np.ptp(excess), 1e-9)
    chosen = (objective + np.outer(prices, excess)).argmin(axis=1)
    lengths, which = np.unique(owners[chosen], return_inverse=True)
    anchored = np.bincount(which, sums[chosen, anchor - cells.classes]) / np.bincount(which)
    return lengths, anchored / cells.rows
