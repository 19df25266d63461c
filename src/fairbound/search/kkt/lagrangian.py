"""The objective and each constraint's predicted bound, as functions of a rule's sums."""

from functools import reduce

import numpy as np

from fairbound.core.lowering import Formula, Junction
from fairbound.core.plan import Check, Curve
from fairbound.core.tree import variables
from fairbound.core.types import Array
from fairbound.search.interface import Goal
from fairbound.search.kkt.tally import Tally
from fairbound.search.margins import Moments

_NUDGE = 1e-8  # Per candidate row.
_FEW_CHECKS = 30
_BLOCK = 500_000  # Checks times rules predicted at once.


class Lagrangian:
    """Row 0 of each result is the objective, and the others are bounds minus their limits."""

    def __init__(self, tally: Tally, goal: Goal) -> None:
        self.tally, self._goal, self._rows = tally, goal, tally.cells.rows
        self.plans = goal.predictor.plans
        self._position = {check: i for i, check in enumerate(goal.predictor.checks)}

    def values(self, sums: Array, level: float = 0.0) -> Array:
        """One column per row of `sums`. Each bound is raised by `level` standard errors."""
        predictor, step = self._goal.predictor, max(1, _BLOCK // max(len(self._position), 1))
        if len(sums) > step:
            blocks = np.split(sums, range(step, len(sums), step))
            return np.hstack([self.values(block, level) for block in blocks])
        moments = self.tally.moments(sums)
        rows = [predictor.objective_values(moments.mean)]
        if predictor.checks:
            bounds = self._check_bounds(moments, level)
            rows += [self._bound(plan.formula, bounds) for plan in predictor.plans]
        return np.array(rows)

    def linearize(self, sums: Array, level: float) -> tuple[Array, Array]:
        """The values for one rule, and their slopes in each of its sums.

        The sums are few, so one batch of differences serves every inequality and constraint.
        """
        moved, nudge = self._worth_moving(sums, level), _NUDGE * self._rows
        nudged = np.tile(sums, (len(moved) + 1, 1))
        nudged[np.arange(len(moved)) + 1, moved] += nudge
        values = self.values(nudged, level)
        slopes = np.zeros((len(values), len(sums)))
        slopes[:, moved] = (values[:, 1:] - values[:, :1]) / nudge
        return values[:, 0], slopes

    def _worth_moving(self, sums: Array, level: float) -> Array:
        """The sums that may have a slope. Among many groups, only those of the worst pair do."""
        predictor, varying = self._goal.predictor, self.tally.varying
        if len(predictor.checks) <= _FEW_CHECKS:
            return varying
        bounds = self._check_bounds(self.tally.moments(sums[None]), level)[:, 0]
        sets = {variable.rows for variable in variables(predictor.objective)}
        for plan in predictor.plans:
            check = predictor.checks[np.abs(bounds - self._bound(plan.formula, bounds)).argmin()]
            if isinstance(check, Curve):
                sets |= {variable.rows for variable, _ in check.deltas}
            else:
                sets |= {rows for family in check.families for rows in family}
        read = np.array([term.rows in sets for term in predictor.terms])
        return np.asarray(varying[read[varying % len(read)]])

    def _check_bounds(self, moments: Moments, level: float) -> Array:
        value, margin, error = self._goal.predict(moments, self._rows)
        return np.asarray(value + margin + level * error)

    def _bound(self, formula: Formula[Check], bounds: Array) -> Array:
        if not isinstance(formula, Junction):
            return np.asarray(bounds[self._position[formula]])
        children = (self._bound(child, bounds) for child in formula.children)
        return reduce(np.maximum if formula.every else np.minimum, children)
