"""A fitted model as a smooth function from theta to the chances of some rows.

Theta is in log odds, scaled so that a step of one size suits every kind of model. *Values* are
the same numbers in the model's own units, as users and rules see them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from fairbound.core.types import Array
from fairbound.core.walk import Rule
from fairbound.errors import Code
from fairbound.models.rules import LeafRule
from fairbound.models.tuned import LeafModel, Leaves, TunedRule, Weights, every_class, squash

_PURITY = 0.1  # Shared among the classes, so that the default steps can turn a pure leaf round.
_ABSENT = -30.0  # The log odds of a class that the estimator never saw.
# Each row's chances, and the chain rule from a gradient in those to one in theta.
Point = tuple[Array, Callable[[Array], Array]]


def _through_squash(chances: Array, gradient: Array) -> Array:
    if chances.shape[1] == 1:
        return np.asarray(gradient * chances * (1 - chances))
    return np.asarray(chances * (gradient - (gradient * chances).sum(axis=1, keepdims=True)))


def _as_columns(values: Any, known: Array, classes: int, *, logit: bool) -> Array:
    """Values for the `known` classes, as one column for two classes or else one for each."""
    values = np.asarray(values, float).reshape(len(values), -1)
    if values.shape[1] == 1 and len(known) > 1:
        values = np.hstack([0 * values if logit else 1 - values, values])
    table = np.full((len(values), classes + 1), _ABSENT if logit else 0.0)
    table[:, known] = values
    table = table[:, :-1]
    if classes in known and not logit:  # The model knows a class that the table lacks.
        table = (table + 1e-12) / (table + 1e-12).sum(axis=1, keepdims=True)
    return table if classes > 2 else table[:, 1:] - logit * table[:, :1]


class LeafSurface:
    """Trees. A forest averages its leaves' sigmoids; boosting takes the sigmoid of their sum."""

    def __init__(self, model: LeafModel, reading: Array, known: Array, classes: int) -> None:
        self.probabilities = model.leaf_scale == "probability"
        logit = not self.probabilities
        tables = [_as_columns(v, known, classes, logit=logit) for v in model.leaf_values()]
        sizes, nodes = np.array([len(table) for table in tables]), np.concatenate(tables)
        self._starts, self._is_leaf = sizes.cumsum() - sizes, np.isfinite(nodes).all(axis=1)
        fits = reading.shape[1:] == sizes.shape and ((reading >= 0) & (reading < sizes)).all()
        if not (fits and self._is_leaf[reading + self._starts].all()):
            need = f"a column for each of {len(sizes)} tree(s), of leaves' positions in leaf_values"
            found = f"shape {reading.shape}, with indices from {reading.min()} to {reading.max()}"
            raise Code.BAD_ESTIMATOR(f"leaf_indices must give {need}; got {found}.")
        self.fitted = nodes[self._is_leaf]
        self._leaves = (self._is_leaf.cumsum() - 1)[reading + self._starts].astype(np.int32)
        # The rows of one tree's leaf are alike, so they are counted and not visited.
        self.kinds = self._leaves[:, 0] if len(sizes) == 1 else np.arange(len(reading))

    def theta(self, values: Array) -> Array:
        if not self.probabilities:
            return values * len(self._starts)
        chances = every_class(values)
        floor = _PURITY / chances.shape[1]
        logs = np.log(chances.clip(floor, 1 - floor))
        return np.asarray(logs if values.shape[1] > 1 else logs[:, 1:] - logs[:, :1])

    def values(self, theta: Array) -> Array:
        return squash(theta) if self.probabilities else theta / len(self._starts)

    def on(self, rows: Array) -> Callable[[Array], Point]:
        leaves, trees = self._leaves[rows].ravel(), len(self._starts)
        ends = np.arange(0, len(leaves) + 1, trees, dtype=np.int32)
        shape = len(rows), len(self.fitted)
        mean = sparse.csr_array((np.full(len(leaves), 1 / trees), leaves, ends), shape)
        spread = mean.T

        def forest(theta: Array) -> Point:
            chances = squash(theta)
            return mean @ chances, lambda slope: _through_squash(chances, spread @ slope)

        def boosted(theta: Array) -> Point:
            chances = squash(mean @ theta)
            return chances, lambda slope: spread @ _through_squash(chances, slope)

        return forest if self.probabilities else boosted

    def rule(self, values: Array, costs: Array | None) -> Rule:
        table = np.full((len(self._is_leaf), values.shape[1]), np.nan)
        table[self._is_leaf] = values
        return TunedRule(Leaves(table, self._starts, not self.probabilities), costs)


class TreeSurface(LeafSurface):
    """One scikit-learn tree, whose rule is a table that can be exported."""

    def rule(self, values: Array, costs: Array | None) -> Rule:
        # Inner nodes copy a leaf, so that they add nothing to the output_range.
        source = np.maximum(self._is_leaf.cumsum() - 1, 0)
        chances = every_class(values)[source]
        if costs is not None:
            chances = np.eye(len(costs))[(chances @ costs).argmin(axis=1)]
        return LeafRule(chances, every_class(self.fitted)[source])


class WeightSurface:
    """Logistic regression. Theta is its weights on standardized features."""

    probabilities = False

    def __init__(self, model: Any, reading: Any, known: Array, classes: int) -> None:
        weights = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
        intercept = np.full(len(weights), model.intercept_)
        self.fitted = _as_columns(np.vstack([intercept, weights.T]), known, classes, logit=True)
        if classes > 2:
            self.fitted[1:, np.setdiff1d(np.arange(classes), known)] = 0.0
        self._features, self.kinds = reading, np.arange(reading.shape[0])
        moments = StandardScaler(with_mean=False).fit(reading)
        # A rare indicator has a tiny deviation, which would give its few rows huge steps.
        least = np.minimum(MaxAbsScaler().fit(reading).scale_ / 2, 1.0)
        self._centre, self._scale = moments.mean_, np.maximum(moments.scale_, least)[:, None]

    def theta(self, values: Array) -> Array:
        return np.vstack([values[0] + self._centre @ values[1:], values[1:] * self._scale])

    def values(self, theta: Array) -> Array:
        weights = theta[1:] / self._scale
        return np.vstack([theta[0] - self._centre @ weights, weights])

    def on(self, rows: Array) -> Callable[[Array], Point]:
        features = self._features[rows]

        def point(theta: Array) -> Point:
            values = self.values(theta)
            chances = squash(values[0] + features @ values[1:])

            def pull_back(slope: Array) -> Array:
                slope = _through_squash(chances, slope)
                total = slope.sum(axis=0)
                centred = features.T @ slope - np.outer(self._centre, total)
                return np.vstack([total, centred / self._scale])

            return chances, pull_back

        return point

    def rule(self, values: Array, costs: Array | None) -> Rule:
        return TunedRule(Weights(values), costs)
