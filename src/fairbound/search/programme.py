"""The linear programme: the best chances for some items, at each z-score.

An item is a leaf of a tree, or a typical row under a score model. The programme's multipliers
give each decision a cost, and so a rule for rows that it has not seen.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from fairbound.core.types import Array
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal

_Count = Callable[[Array], Array]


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
