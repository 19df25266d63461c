"""The Lagrangian, and Adam on it: down on theta and up on the multipliers."""

import math
from collections.abc import Callable

import numpy as np

from fairbound.core.plan import Curve
from fairbound.core.tree import variables
from fairbound.core.types import Array
from fairbound.search.interface import Goal
from fairbound.search.kkt.settings import KKT
from fairbound.search.kkt.surfaces import Point
from fairbound.search.kkt.tally import Tally
from fairbound.search.margins import Moments

_NUDGE = 1e-8  # Per candidate row.
_FEW_CHECKS = 30
_BLOCK = 500_000  # Checks times rules predicted at once.
# Theta travels this far before the bounds are linearized again: five steps of the default size.
_TRUSTED = 0.025
_MOST_STORED = 20_000_000  # Past this many numbers, only evenly spaced iterates are stored.
_EPSILON = 1e-10


class Lagrangian:
    """Row 0 of each result is the objective, and the others are bounds minus their limits."""

    def __init__(self, tally: Tally, goal: Goal) -> None:
        self.tally, self._goal, self._rows = tally, goal, tally.cells.rows
        self.plans = goal.predictor.plans

    def values(self, sums: Array, level: float = 0.0) -> Array:
        """One column per row of `sums`. Each bound is raised by `level` standard errors."""
        predictor, step = self._goal.predictor, _BLOCK // (len(self._goal.predictor.checks) + 1) + 1
        if len(sums) > step:
            blocks = np.split(sums, range(step, len(sums), step))
            return np.hstack([self.values(block, level) for block in blocks])
        moments = self.tally.moments(sums)
        rows = [predictor.objective_values(moments.mean)]
        if predictor.checks:
            bounds = self._check_bounds(moments, level)
            rows += [-predictor.score(plan.formula, -bounds) for plan in predictor.plans]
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
            check = predictor.checks[
                np.abs(bounds + predictor.score(plan.formula, -bounds)).argmin()
            ]
            if isinstance(check, Curve):
                sets |= {variable.rows for variable, _ in check.deltas}
            else:
                sets |= {rows for family in check.families for rows in family}
        read = np.array([term.rows in sets for term in predictor.terms])
        return np.asarray(varying[read[varying % len(read)]])

    def _check_bounds(self, moments: Moments, level: float) -> Array:
        value, margin, error = self._goal.predict(moments, self._rows)
        return np.asarray(value + margin + level * error)


class Adam:
    """Kingma and Ba (2015), Algorithm 1."""

    def __init__(self, size: float, betas: tuple[float, float]) -> None:
        self._size, self._betas, self._count = size, betas, 0
        self._mean: Array | float = 0.0
        self._square: Array | float = 0.0

    def step(self, gradient: Array) -> Array:
        """The next move along the gradient."""
        first, second = self._betas
        self._count += 1
        self._mean = first * self._mean + (1 - first) * gradient
        self._square = second * self._square + (1 - second) * gradient**2
        deviation = np.sqrt(self._square / (1 - second**self._count)) + _EPSILON
        return np.asarray(self._size / (1 - first**self._count) * self._mean / deviation)


def descend(
    theta: Array, at: Callable[[Array], Point], lagrangian: Lagrangian, levels: Array, settings: KKT
) -> tuple[Array, Array, dict[int, Array]]:
    """Visit one iterate for each of `levels`, the standard errors by which it aims to pass.

    Gives every iterate's sums and multipliers, and theta for those that were stored.
    """
    tally, multipliers = lagrangian.tally, settings._first_multipliers(len(lagrangian.plans))
    down, up = Adam(settings.step, settings.betas), Adam(settings.multiplier_step, settings.betas)
    period = min(max(round(_TRUSTED / settings.step), 1), 5)
    stride = math.ceil(len(levels) * theta.size / _MOST_STORED)
    all_sums, all_multipliers, thetas = [], [], {}
    for index, level in enumerate(levels):
        chances, pull_back = at(theta)
        all_sums.append(sums := tally.sums(chances))
        all_multipliers.append(multipliers)
        if index % stride == 0 or index == len(levels) - 1:
            thetas[index] = theta
        if index % period == 0:
            values, slopes = lagrangian.linearize(sums, level)
            gradient = tally.gradient(slopes[0] + multipliers @ slopes[1:])
            # An undefined bound is huge, and would stall Adam long after it has gone.
            bounds = values[1:].clip(-1, 1)
        theta = theta - down.step(pull_back(gradient(chances)))
        multipliers = np.maximum(multipliers + up.step(bounds), 0.0)
    return np.array(all_sums), np.array(all_multipliers), thetas
