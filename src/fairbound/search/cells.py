"""Reduce candidate rows to cells, so that the search for rules runs on small tables.

Rows of one cell have the same label, groups and weight. A rule's *sums* are, for each term, the
rows in its set, their total value and their total squared value; then the decisions for each
class. They add up over rows, leaves and cells.
"""

import numpy as np
import pandas as pd

from fairbound.core.types import Array, Rate
from fairbound.search.margins import MarginPredictor, Moments
from fairbound.tasks.sample import Sample

_OWN_BINS = 16  # The user's own measures vary within a cell, so cells are cut finer by them.


class Cells:
    """`table[cell, decision]` holds the sums of one row, and `codes` gives each row's cell."""

    def __init__(self, training: Sample, predictor: MarginPredictor) -> None:
        rows, own, weights = training.rows, training.own(None), training.weights
        self.predictor, self.rows = predictor, len(rows.labels)
        self.classes, self.terms = len(rows.target.classes or ()), len(predictor.terms)
        # Profiles are of one stratum where they are in the same groups.
        masks = [group.mask for group in training.problem.groups]
        strata = _combined(np.zeros(len(training.problem.profiles.counts), int), masks)
        outcomes = np.where(True if rows.known is None else rows.known, rows.labels, self.classes)
        self.codes = _combined(strata[rows.profiles], [outcomes])
        for values in own.values():
            by_cell = pd.Series(values @ np.arange(1, values.shape[1] + 1)).groupby(self.codes)
            self.codes = _combined(self.codes, [(by_cell.rank(pct=True) * _OWN_BINS).to_numpy(int)])
        self.counts = np.bincount(self.codes)
        example = np.empty(len(self.counts), int)
        example[self.codes] = np.arange(self.rows)
        self.labels, self.profiles = rows.labels[example], rows.profiles[example]
        self.strata, self.known = strata[self.profiles], outcomes[example] < self.classes
        self.weights = (np.ones(self.rows) if weights is None else weights)[example]

        inside = np.zeros((len(example), self.classes, self.terms))
        values = np.zeros_like(inside)
        for index, term in enumerate(predictor.terms):
            inside[..., index] = term.rows.group.mask[self.profiles, None]
            inside[~self.known, :, index] *= not term.rows.labelled
            for variable, weight in term.weights:
                if isinstance(variable.measure, Rate):
                    value, in_scope = variable.table(self.classes)
                    values[..., index] += weight * value[self.labels]
                    inside[..., index] *= in_scope[self.labels]
                else:
                    means = pd.DataFrame(own[variable.name]).groupby(self.codes).mean()
                    values[..., index] += weight * means.to_numpy()
        decided = np.broadcast_to(np.eye(self.classes), (*inside.shape[:2], self.classes))
        sums = np.dstack([inside, inside * values, inside * values**2, decided])
        self.table = sums * self.weights[:, None, None]
        self.constants = np.tensordot(self.counts, self.table, 1)  # Each class for every row.
        objectives = predictor.objective_values(self.means(self.constants))
        self.best_constant, self.fallback = int(objectives.argmin()), float(objectives.min())

    def means(self, sums: Array) -> Array:
        """Each term's mean, one column per row of `sums`. An empty set gives mid-range."""
        size, total = sums.T[: self.terms], sums.T[self.terms : 2 * self.terms]
        middle = self.predictor.limits.mean(axis=1, keepdims=True)
        return np.asarray((total + 1e-9 * middle) / (size + 1e-9))

    def moments(self, sums: Array) -> Moments:
        size, total, squares = (sums.T[i * self.terms : (i + 1) * self.terms] for i in range(3))
        # One more row at each limit, so that a rate of 0 on few rows does not look certain.
        low, high = self.predictor.limits.T[:, :, None]
        smoothed = (total + low + high) / (size + 2)
        variance = (squares + low**2 + high**2) / (size + 2) - smoothed**2
        return Moments(self.means(sums), np.maximum(variance, 0.0), size / self.rows)

    def gradient(self, sums: Array) -> Array:
        """How each term's mean (column) changes with each of one rule's sums (row)."""
        per_row = np.diag(1 / np.maximum(sums[: self.terms], 1.0))
        rest = np.zeros((len(sums) - 2 * self.terms, self.terms))
        return np.vstack([-per_row * self.means(sums[None]), per_row, rest])

    def objective_weights(self) -> Array:
        """The objective as a linear function of sums, around the rule that decides at random."""
        random = self.constants.mean(axis=0)
        slopes = self.predictor.slopes(self.means(random[None]))[0]
        return np.asarray(self.gradient(random) @ slopes)

    def by_label(self) -> Array:
        """The rows of each label in each cell. Those with no label are shared out among them."""
        rows = np.eye(self.classes)[self.labels].T * self.counts * self.known
        shares = rows @ self.weights / (rows @ self.weights).sum()
        return np.asarray(rows + np.outer(shares, self.counts * ~self.known))

    def is_constant(self, sums: Array) -> Array:
        return np.asarray(sums[:, -self.classes :].max(axis=1) > self.rows * (1 - 1e-9))


def _combined(codes: Array, others: list[Array]) -> Array:
    """Number the combinations of these codes with others."""
    for other in others:
        codes = pd.factorize(codes * (int(other.max()) + 1) + other)[0]
    return codes
