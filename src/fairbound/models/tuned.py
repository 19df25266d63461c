"""Readers and rules for tuned ensembles and logistic regression.

With two classes, tables have one column, for the second class. Otherwise they have one for each.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.models.ensembles import as_leaf_model
from fairbound.models.portable.programs import Table
from fairbound.models.readers import LeavesReader, ModelReader
from fairbound.models.wrapping import transform


def squash(logits: Array) -> Array:
    """Chances from log odds."""
    return np.asarray(expit(logits) if logits.shape[1] == 1 else softmax(logits, axis=1))


def every_class(chances: Array) -> Array:
    return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances


class EnsembleReader(LeavesReader):
    def ask(self, X: Any) -> Any:
        final, features = transform(self.estimator, X)
        model = as_leaf_model(final)
        return model.leaf_indices(features) if model else final.apply(features)


class FeatureReader(ModelReader):
    """Reads the numbers that the last step of the estimator gets. Sparse ones stay sparse."""

    def ask(self, X: Any) -> Any:
        from sklearn.utils import check_array

        return check_array(transform(self.estimator, X)[1], "csr", dtype=np.float64)

    def graph(self, table: Table) -> Any:
        return self.estimator.guarded(table, self.estimator.encode(table)).T


@dataclass(frozen=True)
class Leaves:
    """Chances from trees: the mean of probabilities or, if `logit`, the sum of log odds.

    `values` has every tree's nodes in turn, and `starts` says where each tree begins.
    """

    values: Array
    starts: Array
    logit: bool

    @property
    def output_range(self) -> Array:
        if self.values.shape[1] > 1:
            return np.eye(self.values.shape[1])
        ends = [end.reduceat(self.values, self.starts).sum() for end in (np.fmin, np.fmax)]
        return every_class(self._finish(np.array(ends)[:, None]))

    def chances(self, reading: Array) -> Array:
        total = np.zeros((len(reading), self.values.shape[1]))
        for leaves, values in zip(reading.T, np.split(self.values, self.starts[1:]), strict=True):
            total += values.take(leaves, axis=0)
        if np.isnan(total).any():
            raise Code.BAD_ESTIMATOR("leaf_indices gave an index that is no leaf in leaf_values.")
        chances = self._finish(total)
        # The safety test relies on the output_range, so not even rounding may leave it.
        chances = chances.clip(*self.output_range[:, 1]) if total.shape[1] == 1 else chances
        return every_class(chances)

    def _finish(self, total: Array) -> Array:
        return squash(total) if self.logit else total / len(self.starts)


@dataclass(frozen=True)
class Weights:
    """Chances from logistic regression. The first row of `values` is the intercept."""

    values: Array

    @property
    def output_range(self) -> Array:
        return np.eye(max(self.values.shape[1], 2))

    def chances(self, reading: Array) -> Array:
        return every_class(squash(self.values[0] + reading @ self.values[1:]))


@dataclass(frozen=True)
class TunedRule:
    """Draw from the model's chances or, given `costs[label, decision]`, take the cheapest class."""

    model: Leaves | Weights
    costs: Array | None

    @property
    def output_range(self) -> Array:
        return self.model.output_range if self.costs is None else np.eye(len(self.costs))

    def decide(self, reading: Array) -> Array:
        scores = self.score(reading)
        return scores if self.costs is None else np.asarray(scores.argmax(axis=1))

    def score(self, reading: Array) -> Array:
        chances = self.model.chances(reading)
        return chances if self.costs is None else chances @ -self.costs
