"""Fit a table of points to a target, and find the columns that have a clear direction."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.optimize import isotonic_regression
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logit

from fairbound.core.types import Array
from fairbound.data.values.columns import FEWEST_ROWS
from fairbound.models.basis import BANDS, CURVE, LINE, Basis

# Pulls on log odds: towards 0, towards no step between levels, and towards a straight line.
LEVEL, STEP, BEND = 3.0, 3.0, 30.0
MOST_ROWS = 50_000  # That a table is fitted on.
_CLEAR = 0.8  # The share of a column's effect that a monotone curve must explain.
_EVIDENT = 12.0  # About a chi-squared, from which an effect is more than noise.
_MOST_SOLVED = 700  # Entries. Larger tables are found by iteration.


class Fitted(NamedTuple):
    """A table and its constant; and each row's precision and error, on the scale of the points."""

    table: Array
    constant: float
    precision: Array
    errors: Array


class Smoother:
    """Penalized regression on a basis, for some rows. Tables come centred, with a constant."""

    def __init__(self, basis: Basis, X: Any, weights: Array | None = None) -> None:
        self.basis, self.design, self._X = basis, basis.design(X), X
        if self.design.nnz * 3 > np.prod(self.design.shape):
            self.design = self.design.toarray()
        self.weights = np.ones(X.shape[0]) if weights is None else weights
        self._sums = self.design.T @ self.weights
        self._squares = (self.design * self.design).T @ self.weights
        self._penalty = _penalty(basis, self._squares / self.weights.sum())

    def fit(self, targets: Array, weights: Any = 1.0, pull: float = 1.0) -> tuple[Array, Array]:
        """Least squares, for each column of targets. `weights` are the rows' precisions."""
        design, weights = self.design, self.weights * weights
        total, penalty = weights.sum(), pull * self._penalty
        centre, means = design.T @ weights / total, weights @ targets / total
        right = design.T @ (weights[:, None] * (targets - means))

        def times(table: Array) -> Any:
            return design.T @ (weights * (design @ table - centre @ table)) + penalty @ table

        if self.basis.size <= _MOST_SOLVED:
            gram = design.T @ (design * weights[:, None]) - total * np.outer(centre, centre)
            tables = linalg.cho_solve(linalg.cho_factor(gram + penalty), right)
        else:
            gram = LinearOperator(penalty.shape, times, dtype=float)
            scale = sparse.diags_array(1 / (self._squares * weights.mean() + penalty.diagonal()))
            tables = np.column_stack([cg(gram, b, M=scale, maxiter=60)[0] for b in right.T])
        return tables, means - centre @ tables

    def fit_each(self, targets: Array) -> tuple[Array, Array]:
        """Tables in which each column is fitted alone; and the squares that each explains."""
        totals = self.design.T @ (targets - targets.mean(axis=0))
        tables = totals / (self._squares[:, None] + LEVEL)
        return tables, np.add.reduceat(tables * totals, [span.start for span in self.basis.spans])

    def fit_target(self, y: Array, *, classes: bool) -> Fitted:
        """A table for numbers; or for the log odds of 0/1 labels, by Newton's method."""
        if not classes:
            noise = whole = y.var() or 1.0
            for _ in range(2):  # The better the fit, the less need there is to smooth it.
                table, constant = self.fit(y[:, None], 0.25, noise / whole)
                errors = y - self.design @ table[:, 0] - constant
                noise = max(np.mean(errors**2), 1e-4 * whole)
            return Fitted(table[:, 0], float(constant[0]), np.full(len(y), 1 / noise), errors)
        odds = np.full(len(y), logit(np.clip(np.average(y, weights=self.weights), 1e-4, 1 - 1e-4)))
        for _ in range(8):
            target, precision = newton_step(odds, y)
            table, constant = self.fit(target[:, None], precision)
            before, odds = odds, self.design @ table[:, 0] + constant[0]
            if np.average((odds - before) ** 2, weights=precision) < 0.003:
                break
        return Fitted(table[:, 0], float(constant[0]), precision, target - odds)

    def spread(self, table: Array, span: slice) -> float:
        """The variance of one column's points, as if rows stood at its levels."""
        if span.stop - span.start == 1:
            variance = self._squares[span] - self._sums[span] ** 2 / self.weights.sum()
            return float((table[span] ** 2 @ variance) / self.weights.sum())
        mass = self._sums[span] + 1e-9
        return float(np.cov(table[span], aweights=mass, ddof=0) * mass.sum() / self.weights.sum())

    def directions(self, fitted: Fitted) -> dict[int, int]:
        """The columns whose effect plainly rises (1) or falls (-1) with their value."""
        table, precision, found = fitted.table, self.weights * fitted.precision, {}
        for index, span in self.basis.ordered.items():
            if (whole := self.spread(table, span)) * precision.sum() > _EVIDENT:
                whole += self._roughness(index, precision, fitted.errors)
                for sign in (1, -1):
                    if self.spread(self.project(table, {index: sign}), span) >= _CLEAR * whole:
                        found[index] = sign
        return found

    def _roughness(self, index: int, precision: Array, errors: Array) -> float:
        """The variance of what single values of a column add to its curve, if that is evident."""
        if self.basis.shapes[index] != CURVE:
            return 0.0
        column = self._X.iloc[:, index] if hasattr(self._X, "iloc") else self._X[:, index]
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        known, total = np.bincount(codes, precision), np.bincount(codes, precision * errors)
        shifts, repeated = total / (known + 1), np.bincount(codes) >= FEWEST_ROWS
        seen, expected = (shifts * total)[repeated].sum(), (known / (known + 1))[repeated]
        if seen - expected.sum() < 4 * np.sqrt(2 * expected @ expected) + 4:
            return 0.0
        return float(np.mean((shifts * repeated)[codes] ** 2))

    def project(self, table: Array, directions: dict[int, int]) -> Array:
        """The nearest table in which no column goes against its direction."""
        table = table.copy()
        for index, sign in directions.items():
            span = self.basis.ordered[index]
            if self.basis.shapes[index].lower() == LINE:
                table[span] *= sign * table[span] > 0
            else:
                mass = self._sums[span] + 1e-9
                table[span] = isotonic_regression(table[span], weights=mass, increasing=sign > 0).x
        return table


def newton_step(odds: Array, hits: Array) -> tuple[Array, Array]:
    """The target and the weights with which least squares improves log odds."""
    chances = expit(odds)
    precision = np.maximum(chances * (1 - chances), 1e-3)
    return odds + (hits - chances) / precision, precision


def _penalty(basis: Basis, squares: Array) -> Any:
    if not basis.levels:  # As if each column had been scaled, but for rare indicators.
        return sparse.diags_array(LEVEL * (squares * 100).clip(max=0.25).clip(squares) + 1e-9)
    size, ridge = basis.size, np.full(basis.size, LEVEL)
    steps, bends = np.zeros((2, size))
    for index, span in basis.ordered.items():
        if basis.shapes[index].lower() in (CURVE, BANDS):
            ridge[span], count = 0.03, span.stop - span.start
            steps[span.start : span.stop - 1] = STEP
            bends[span.start : max(span.stop - 2, span.start)] = BEND * (count / 10) ** 2
    step = sparse.eye_array(size, k=1) - sparse.eye_array(size)
    rough = [(step, steps), (step @ step, bends)]
    return sum((d.T @ sparse.diags_array(w) @ d for d, w in rough), sparse.diags_array(ridge))
