"""The Lagrangian, and Adam on it: down on theta and up on the multipliers."""

import math
from collections.abc import Callable

import numpy as np

from fairbound.core.plan import Curve
from fairbound.core.types import Array, variables
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal
from fairbound.search.kkt.settings import KKT
from fairbound.search.kkt.surfaces import Point
from fairbound.search.margins import Moments

_LEAST_VARIANCE = 1e-8  # At 0, a standard deviation has no slope.
_NUDGE = 1e-8  # Per candidate row.
_FEW_CHECKS = 30
_BLOCK = 500_000  # Checks times rules predicted at once.
# Theta travels this far before the bounds are linearized again: five steps of the default size.
_TRUSTED = 0.025
_MOST_STORED = 20_000_000  # Past this many numbers, only evenly spaced iterates are stored.


class Tally:
    """From rows' chances to a rule's sums (see `Cells`), and from slopes in the sums back again.

    Rows of one cell and one kind have the same chances, so one in `rows` stands for them all.
    The sums are linear in each cell's total chances and, for a randomized rule, total products of
    chances: its test squares each row's expected value, and not a drawn one.
    """

    def __init__(self, cells: Cells, kinds: Array, *, randomized: bool) -> None:
        keys = cells.codes * (int(kinds.max()) + 1) + kinds
        _, self.rows, counts = np.unique(keys, return_index=True, return_counts=True)
        self.cells = cells
        self._counts, self._randomized = counts[:, None].astype(float), randomized
        self._lengths = np.bincount(cells.codes[self.rows])
        self._starts = self._lengths.cumsum() - self._lengths

        # A row's sums are `base + chances @ slopes`.
        base, slopes = np.zeros_like(cells.table[:, 0]), cells.table.copy()
        if cells.classes == 2:
            base, slopes = cells.table[:, 0].copy(), np.diff(cells.table, axis=1)
        self._width = slopes.shape[1]
        # Where a term's set depends on the decision, the test does draw one.
        drawn = np.array([term.rows.depends_on_decisions for term in cells.predictor.terms], bool)
        self._soft = np.flatnonzero(randomized & ~drawn)
        if randomized:  # The square of an expected value has slopes in products of chances too.
            values, squares = self._soft + cells.terms, self._soft + 2 * cells.terms
            start, change = base[:, values], slopes[:, :, values]
            base[:, squares], slopes[:, :, squares] = start**2, 2 * start[:, None] * change
            products = np.zeros((len(slopes), self._width, *slopes.shape[1:]))
            products[..., squares] = change[:, :, None] * change[:, None, :]
            slopes = np.hstack([slopes, products.reshape(len(slopes), self._width**2, -1)])
        self._base, self._slopes = cells.counts @ base, slopes.reshape(-1, slopes.shape[2])
        self.varying = np.flatnonzero(self._slopes[:, : 3 * cells.terms].any(axis=0))

    def sums(self, chances: Array) -> Array:
        if self._randomized:
            counted = self._counts * chances
            products = (counted[:, :, None] * chances[:, None, :]).reshape(len(chances), -1)
            totals = np.hstack([np.add.reduceat(x, self._starts) for x in (counted, products)])
        else:
            each = np.arange(self._width)
            decided = chances.argmax(axis=1)[:, None] == each if len(each) > 1 else chances > 0.5
            totals = np.add.reduceat(self._counts * decided, self._starts)
        return np.asarray(self._base + totals.ravel() @ self._slopes)

    def moments(self, sums: Array) -> Moments:
        """As for `Cells`, but chances that vary little may have the small variance they show."""
        moments, soft = self.cells.moments(sums), self._soft
        size, squares = sums.T[soft], sums.T[soft + 2 * self.cells.terms]
        variance = squares / np.maximum(size, 1) - moments.mean[soft] ** 2
        moments.variance[soft] = np.maximum(variance, _LEAST_VARIANCE)
        return moments

    def gradient(self, weights: Array) -> Callable[[Array], Array]:
        """The gradient of `weights @ sums`, as a function of the chances.

        Hard decisions have none, so the chances stand in for them.
        """
        by_cell = (self._slopes @ weights).reshape(len(self._lengths), -1, self._width)
        by_row = by_cell.repeat(self._lengths, axis=0) * self._counts[:, None]
        if not self._randomized:
            return lambda chances: by_row[:, 0]
        linear, quadratic = by_row[:, 0], 2 * by_row[:, 1:]
        return lambda chances: linear + (quadratic * chances[:, None, :]).sum(axis=2)


class Lagrangian:
    """Row 0 of each result is the objective, and the others are bounds minus their limits."""

    def __init__(self, tally: Tally, goal: Goal) -> None:
        self.tally, self._goal, self._rows = tally, goal, tally.cells.rows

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
            worst = np.abs(bounds + predictor.score(plan.formula, -bounds)).argmin()
            if isinstance(check := predictor.checks[worst], Curve):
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
        first, second = self._betas
        self._count += 1
        self._mean = first * self._mean + (1 - first) * gradient
        self._square = second * self._square + (1 - second) * gradient**2
        deviation = np.sqrt(self._square / (1 - second**self._count)) + 1e-10
        return np.asarray(self._size / (1 - first**self._count) * self._mean / deviation)


def descend(
    theta: Array, at: Callable[[Array], Point], lagrangian: Lagrangian, levels: Array, settings: KKT
) -> tuple[Array, Array, dict[int, Array]]:
    """Visit one iterate for each of `levels`, the standard errors by which it aims to pass.

    Gives every iterate's sums and multipliers, and theta for those that were stored.
    """
    tally = lagrangian.tally
    multipliers = settings._first_multipliers(len(tally.cells.predictor.plans))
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
