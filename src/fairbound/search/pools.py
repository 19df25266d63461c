"""Make a pool of classification rules by a linear programme, and turn it into a sequence.

An item is a leaf of a tree, or a typical row under a score model. The programme's multipliers
give each decision a cost, and so a rule for rows that it has not seen.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule
from fairbound.models.rules import Shrunk
from fairbound.search.cells import Cells
from fairbound.search.interface import Candidate, Goal, Proposal
from fairbound.search.margins import Prediction
from fairbound.search.walks import levels, plan_walks, predict_blocks

# The share of the best gain over a constant that rules must keep, if one is then this cautious.
_USEFUL = ((0.3, 4.0), (0.15, 3.0), (0.07, 2.5), (0.03, -2.0))
_Count = Callable[[Array], Array]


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


def follow_path(
    items: Array, cells: Cells, goal: Goal, levels: Sequence[float], count: _Count | None = None
) -> Iterator[tuple[Array, Array]]:
    """Start from the best rule with no constraint, and tighten it level by level.

    Each solution is the items' chances of each class, and the weights that turn sums into costs.
    `items[item, decision]` holds sums, and `count` may give the actual ones under some weights.
    Each step is linearized around the last, which corrects for curved checks and a wrong model.
    """
    predictor, weights = goal.predictor, cells.objective_weights()
    chances = np.eye(cells.classes)[(items @ weights).argmin(axis=1)]
    yield chances, weights
    for level in levels if predictor.checks else ():
        sums = count(weights) if count else np.tensordot(chances, items, 2)
        prediction = goal.predict(moments := cells.moments(sums[None]), cells.rows)
        checks = predictor.required(prediction.z_score[:, 0])
        if (room := prediction.z_score[checks, 0] - level).min() >= 0:
            continue
        (objective, slopes), gradient = predictor.slopes(moments.mean), cells.gradient(sums)
        # In units of standard errors, so that one slack serves all checks.
        slopes = slopes[checks] / np.maximum(prediction.error[checks], 1e-9)
        if not (solved := _solve(items @ gradient, chances, objective, slopes, room)):
            return
        chances, multipliers, slack = solved
        yield chances, (weights := gradient @ (objective + multipliers @ slopes))
        if slack > 1:  # This level is out of reach, and so are those after it.
            return


def _solve(
    effects: Array, current: Array, objective: Array, slopes: Array, room: Array
) -> tuple[Array, Array, float] | None:
    """Minimize the objective while `slopes @ change in means <= room + slack`.

    `effects[item, decision]` is what a decision adds to each mean. The unknowns are each item's
    chance of each class but the first; each mean's change from `current`; and the slack, which
    costs the objective's whole range. Gives the chances, each check's multiplier, and the slack.
    """
    count, classes, terms = effects.shape
    moves = (effects[:, 1:] - effects[:, :1]).reshape(-1, terms)
    checks = sparse.csr_array(np.column_stack([slopes, -np.ones(len(room))]))
    # No item's chances sum to more than 1. With two classes, their bounds see to that.
    totals = sparse.kron(sparse.eye_array(count * (classes > 2), count), np.ones((1, classes - 1)))
    costs = moves @ objective
    scale = max(np.abs(costs).sum(), 1e-12) / len(moves)
    result = linprog(
        np.concatenate([costs / scale, np.zeros(terms), [len(moves)]]),
        A_ub=sparse.block_array([[None, checks], [totals, None]]),
        b_ub=np.append(room, np.ones(totals.shape[0])),
        A_eq=np.hstack([moves.T, -np.eye(terms, terms + 1)]),
        b_eq=current[:, 1:].ravel() @ moves,
        bounds=np.repeat([(0, 1), (-np.inf, np.inf), (0, np.inf)], [len(moves), terms, 1], axis=0),
        method="highs-ds",
        options={"presolve": False, "maxiter": 20 * (len(moves) + count + len(room))},
    )
    if not result.success:
        return None
    others = result.x[: len(moves)].reshape(count, -1)
    chances = np.column_stack([1 - others.sum(axis=1), others]).round(9).clip(0, 1)
    multipliers = -result.ineqlin.marginals[: len(slopes)] * scale
    return chances / chances.sum(axis=1, keepdims=True), multipliers, float(result.x[-1])
