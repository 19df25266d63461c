"""Turn a pool of classification rules into the sequence to test."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule
from fairbound.models.points import trim
from fairbound.search.cells import Cells
from fairbound.search.interface import Candidate, Goal, Proposal
from fairbound.search.margins import Moments
from fairbound.search.mixing import Mixing
from fairbound.search.sequence import levels
from fairbound.search.walks import plan_walks

# The share of the best gain over a constant that rules must keep, if one is then this cautious.
_USEFUL = ((0.3, 4.0), (0.15, 3.0), (0.07, 2.5), (0.03, -2.0))
_BLOCK = 500_000  # Checks times rules predicted at once.


class Pool(NamedTuple):
    """Many rules: a row of sums for each, and a way to build the one at a position."""

    sums: Array
    build: Callable[[int], Rule]


def join(pools: Sequence[Pool]) -> Pool:
    starts = np.cumsum([0, *(len(pool.sums) for pool in pools)])

    def build(index: int) -> Rule:
        which = int(np.searchsorted(starts, index, side="right")) - 1
        return pools[which].build(index - starts[which])

    return Pool(np.concatenate([pool.sums for pool in pools]), build)


def choose(
    pool: Pool,
    cells: Cells,
    goal: Goal,
    reader: Reader,
    plain: Rule,
    *,
    best: int | None = None,
    path: Sequence[int] = (),
) -> Proposal:
    """The rules to test. None counts as better than the one at `best`, which is the plain one."""
    predictor, moments = goal.predictor, cells.moments(pool.sums)
    objective = predictor.objective_values(moments.mean)
    if best is not None:  # Points are for meeting the constraints, and never for a lucky gain.
        objective = np.maximum(
            objective, objective[best] + 1e-9 * (np.arange(len(objective)) != best)
        )
    if goal.randomized and predictor.checks and predictor.linear:
        mixing, step = Mixing(cells, levels(goal)), max(1, _BLOCK // len(predictor.checks))
        for block in (slice(start, start + step) for start in range(0, len(objective), step)):
            prediction = goal.predict(Moments(*(part[:, block] for part in moments)), cells.rows)
            mixing.consider(prediction, objective[block], block.start)
        if mixed := mixing.candidates(pool.build):
            return Proposal(reader, mixed, plain)
    varied = ~cells.is_constant(pool.sums) | (not predictor.checks)

    def allowed(z_score: Array) -> Array:
        return _worthwhile(cells, z_score, objective, varied) if predictor.checks else varied

    walks = plan_walks(goal, moments, cells.rows, objective, allowed, cells.fallback, path)
    pairs = zip(walks.order, walks.z_score, strict=True)
    candidates = [Candidate(pool.build(i), float(objective[i]), float(z)) for i, z in pairs]
    return Proposal(reader, candidates, plain, walks.back, walks.window)


def trimmed(proposal: Proposal) -> Proposal:
    """Without the tables of points that no candidate uses."""
    reader, rules = trim(proposal.reader, [proposal.plain, *(c.rule for c in proposal.candidates)])
    candidates = [c._replace(rule=r) for c, r in zip(proposal.candidates, rules[1:], strict=True)]
    return proposal._replace(reader=reader, candidates=candidates, plain=rules[0])


def _worthwhile(cells: Cells, z_score: Array, objective: Array, varied: Array) -> Array:
    """Leave out rules that pass by being nearly constant: they certify nothing of use."""
    means = cells.means(cells.constants)
    fair = cells.predictor.lowest(-cells.predictor.values(means)) > -1e-6  # A ratio of 0/0 counts.
    if fair.any():
        constant = cells.predictor.objective_values(means)[fair].min()
        for share, wanted in _USEFUL:
            useful = varied & (objective < constant - share * (constant - objective.min()))
            if useful.any() and z_score[useful].max() > wanted:
                return np.asarray(useful)
    return varied if varied.any() else ~varied
