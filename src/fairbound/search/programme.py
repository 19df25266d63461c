"""The linear programme: the best chances for some items, at each z-score.

An item is a leaf of a tree, or a typical row under a score model. The programme's multipliers
give each decision a cost, and so a rule for rows that it has not seen.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from fairbound.core.types import Array
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal


class Solution(NamedTuple):
    """Each item's chance of each class. A decision's cost is its sums times `weights`."""

    chances: Array
    weights: Array


def follow_path(
    items: Array,
    cells: Cells,
    goal: Goal,
    levels: Sequence[float],
    count: Callable[[Solution], Array],
) -> Iterator[Solution]:
    """Start from the best rule with no constraint, and tighten it level by level.

    `items[item, decision]` holds sums, and `count` gives a solution's actual sums. Each step is
    linearized around the one before, which corrects for curved checks and for a wrong model.
    """
    predictor = goal.predictor
    weights = cells.objective_weights()
    solution = Solution(np.eye(cells.classes)[(items @ weights).argmin(axis=1)], weights)
    yield solution
    if not predictor.checks:
        return
    for level in levels:
        sums = count(solution)
        moments = cells.moments(sums[None])
        prediction = goal.predict(moments, cells.rows)
        z_score = prediction.z_score[:, 0]
        checks = predictor.required(z_score)
        if z_score[checks].min() >= level:
            continue
        objective, slopes = predictor.slopes(moments.mean)
        gradient = cells.gradient(sums)
        # In units of standard errors, so that one slack serves all checks.
        slopes = slopes[checks] / np.maximum(prediction.error[checks], 1e-9)
        solved = _solve(
            items @ gradient, solution.chances, objective, slopes, z_score[checks] - level
        )
        if solved is None:
            return
        chances, multipliers, slack = solved
        solution = Solution(chances, gradient @ (objective + multipliers @ slopes))
        yield solution
        if slack > 1:  # This level is out of reach, and so are those after it.
            return


class _Checks(NamedTuple):
    """In `linprog`'s terms: `A_ub @ unknowns <= b_ub` and `A_eq @ unknowns == b_eq`."""

    A_ub: Any
    b_ub: Array
    A_eq: Array | None = None
    b_eq: Array | None = None


def _solve(
    effects: Array, current: Array, objective: Array, slopes: Array, room: Array
) -> tuple[Array, Array, float] | None:
    """Minimize the objective while `slopes @ change in means <= room + slack`.

    `effects[item, decision]` is what that decision adds to each mean, and the change is from the
    `current` chances. The result is the new chances, each check's multiplier, and the slack.

    The unknowns are, in order: each item's chance of each class but the first; each mean's change,
    where checks outnumber means; and the slack. The slack costs as much as the objective's whole
    range, so it is used only where needed.
    """
    count, classes, terms = effects.shape
    moves = (effects[:, 1:] - effects[:, :1]).reshape(-1, terms)
    start = current[:, 1:].ravel() @ moves
    means = terms if len(slopes) > terms else 0
    checks = (_on_means if means else _on_chances)(moves, start, slopes, room)
    if classes > 2:
        checks = _with_totals(checks, count, classes)

    costs = moves @ objective
    scale = max(np.abs(costs).sum(), 1e-12) / len(moves)
    result = linprog(
        np.concatenate([costs / scale, np.zeros(means), [len(moves)]]),
        **checks._asdict(),
        bounds=np.repeat([(0, 1), (-np.inf, np.inf), (0, np.inf)], [len(moves), means, 1], axis=0),
        method="highs-ds",
        options={"presolve": False, "maxiter": 20 * (len(moves) + len(checks.b_ub))},
    )
    if not result.success:
        return None
    others = result.x[: len(moves)].reshape(count, -1)
    chances = np.column_stack([1 - others.sum(axis=1), others]).round(9).clip(0, 1)
    multipliers = -result.ineqlin.marginals[: len(slopes)] * scale
    return chances / chances.sum(axis=1, keepdims=True), multipliers, float(result.x[-1])


def _on_chances(moves: Array, start: Array, slopes: Array, room: Array) -> _Checks:
    """Each check written on the items' chances directly."""
    rows = sparse.csr_array(np.column_stack([slopes @ moves.T, -np.ones(len(room))]))
    return _Checks(rows, room + slopes @ start)


def _on_means(moves: Array, start: Array, slopes: Array, room: Array) -> _Checks:
    """Each mean tied to the chances once, so that checks on pairs of many groups stay short."""
    no_chances = sparse.csr_array((len(room), len(moves)))
    rows = sparse.hstack([no_chances, sparse.csr_array(slopes), -np.ones((len(room), 1))])
    ties = np.column_stack([moves.T, -np.eye(len(start)), np.zeros(len(start))])
    return _Checks(rows, room, ties, start)


def _with_totals(checks: _Checks, items: int, classes: int) -> _Checks:
    """Add that no item's chances sum to more than 1."""
    totals = sparse.kron(sparse.eye_array(items), np.ones((1, classes - 1)), format="csr")
    totals.resize(items, checks.A_ub.shape[1])
    return checks._replace(
        A_ub=sparse.vstack([checks.A_ub, totals]), b_ub=np.append(checks.b_ub, np.ones(items))
    )
