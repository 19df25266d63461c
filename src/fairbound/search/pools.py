"""Turn a pool of classification rules into the sequence to test."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule
from fairbound.models.rules import Shrunk
from fairbound.search.cells import Cells
from fairbound.search.interface import Candidate, Goal, Proposal
from fairbound.search.margins import Prediction
from fairbound.search.walks import levels, plan_walks, predict_blocks

# The share of the best gain over a constant that rules must keep, if one is then this cautious.
_USEFUL = ((0.3, 4.0), (0.15, 3.0), (0.07, 2.5), (0.03, -2.0))


class Pool(NamedTuple):
    """Many rules: a row of sums for each, and a way to build the one at a position."""

    sums: Array
    build: Callable[[int], Rule]
    best: int | None = None  # The plain rule, if no other may count as better.
    path: Array | None = None  # Marks the rules that differ little from one to the next.


def join(pools: Sequence[Pool]) -> Pool:
    starts = np.cumsum([0, *(len(pool.sums) for pool in pools)])

    def build(index: int) -> Rule:
        which = int(np.searchsorted(starts, index, side="right")) - 1
        return pools[which].build(index - starts[which])

    return Pool(np.concatenate([pool.sums for pool in pools]), build)


def choose(pool: Pool, cells: Cells, goal: Goal, reader: Reader, plain: Rule) -> Proposal:
    """The rules of the pool to test, in order."""
    predictor, moments = goal.predictor, cells.moments(pool.sums)
    objective = predictor.objective_values(moments.mean)
    if (best := pool.best) is not None:  # Points are for the constraints, never for a lucky gain.
        objective = objective.clip(objective[best] + 1e-9 * (np.arange(len(objective)) != best))
    mixable = goal.randomized and predictor.checks and predictor.linear
    if mixable and (mixed := _mixtures(pool, objective, cells, goal)):
        return Proposal(reader, mixed, plain)
    allowed = partial(_worthwhile, cells, objective, ~cells.is_constant(pool.sums))
    walks = plan_walks(goal, moments, cells.rows, objective, allowed, cells.fallback, pool.path)
    pairs = zip(walks.order, walks.z_score, strict=True)
    candidates = [Candidate(pool.build(i), float(objective[i]), float(z)) for i, z in pairs]
    tried = moments, objective, cells.rows
    return Proposal(reader, candidates, plain, walks.back, walks.window, pool=tried)


def _worthwhile(cells: Cells, objective: Array, varied: Array, z_score: Array) -> Array:
    """Leave out rules that pass by being nearly constant: they certify nothing of use."""
    if not cells.predictor.checks:
        return np.ones_like(varied)
    means = cells.means(cells.constants)
    fair = cells.predictor.lowest(-cells.predictor.values(means)) > -1e-6  # A ratio of 0/0 counts.
    if fair.any():
        constant = cells.predictor.objective_values(means)[fair].min()
        for share, wanted in _USEFUL:
            useful = varied & (objective < constant - share * (constant - objective.min()))
            if useful.any() and z_score[useful].max() > wanted:
                return np.asarray(useful)
    return varied if varied.any() else ~varied


def _mixtures(pool: Pool, objective: Array, cells: Cells, goal: Goal) -> list[Candidate]:
    """For each z-score, the best mixture of a rule and a constant that meets the checks, if any.

    Even few rows can certify these. A linear check of a mixture is the same mixture of the two
    checks, margin included, so the longest span that fits has a closed form.
    """
    predictor, pure, even = goal.predictor, np.eye(cells.classes), 1 / cells.classes
    bases = np.unique(np.vstack([pure * s + even * (1 - s) for s in (1, 0.9, 0.5, 0)]), axis=0)
    means = cells.means(bases @ cells.constants)
    values, own = predictor.values(means).T, predictor.objective_values(means)
    # A constant is of use if it meets the checks, and no better one has as much to spare.
    alike = np.array([np.isclose(values, each, atol=1e-6).all(axis=1) for each in values])
    useful = (predictor.lowest(-values.T) > 1e-9) & ~(alike & (own < own[:, None])).any(axis=1)
    if not useful.any():
        return []
    bases, own, spares = bases[useful], own[useful, None], (-values[useful, :, None]).clip(1e-15)

    def longest(found: Prediction) -> list[list[Array]]:
        excesses = ((found.value + found.margin + z * found.error).clip(0) for z in levels(goal))
        return [[predictor.lowest(s / (s + excess)) for s in spares] for excess in excesses]

    blocks = predict_blocks(goal, cells.moments(pool.sums), cells.rows)
    chosen: dict[object, Candidate] = {}
    for level, spans in zip(levels(goal), np.dstack(list(map(longest, blocks))), strict=True):
        mixed = own + spans * (objective - own)
        base, index = divmod(int(mixed.argmin()), len(objective))
        span, rule = float(spans[base, index]), pool.build(index)
        key = (index, base, span) if span < 1 else index
        rule = Shrunk(rule, bases[base], span) if span < 1 else rule
        chosen.setdefault(key, Candidate(rule, float(mixed.min()), level))
    return list(chosen.values())
