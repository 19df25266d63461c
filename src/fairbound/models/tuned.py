"""Readers and rules for tuned models, and the leaves of several libraries' ensembles.

With two classes, tables have one column, for the second class. Otherwise they have one for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, cast

import numpy as np
from scipy.special import expit, softmax

from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.models.portable.libraries import read_model
from fairbound.models.portable.programs import Table
from fairbound.models.readers import LeavesReader, ModelReader
from fairbound.models.wrapping import is_a, library_of, transform


class LeafModel(Protocol):
    """What a scikit-learn classifier adds so that ``optimizer="kkt"`` can tune its leaves.

    Attributes
    ----------
    leaf_scale : {"probability", "logit"}
        Whether the trees' values are probabilities that are averaged, or log odds that are added.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> class Stump(DecisionTreeClassifier):
    ...     leaf_scale = "probability"
    ...     def leaf_indices(self, X):
    ...         return self.apply(X)[:, None] - 1
    ...     def leaf_values(self):
    ...         return [self.tree_.value[1:, 0, 1]]
    >>> Stump(max_depth=1).fit([[0], [1]], [0, 1]).leaf_values()
    [array([0., 1.])]
    """

    @property
    def leaf_scale(self) -> Literal["probability", "logit"]: ...

    def leaf_indices(self, X: Any) -> Array:
        """Each row's leaf in each tree, with shape (rows, trees), from that row alone."""

    def leaf_values(self) -> Sequence[Array]:
        """For each tree, the value at each index; NaN where the index is not a leaf.

        A value is for the second of two classes, or else a row with one number for each class.
        """


class _Stock(NamedTuple):
    """The trees of scikit-learn, LightGBM or XGBoost."""

    model: Any
    leaf_scale: Literal["probability", "logit"]

    def leaf_indices(self, X: Any) -> Array:
        from sklearn.utils import check_array

        if is_a(self.model, "BaggingClassifier"):
            X = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite="allow-nan")
            parts = zip(self.model.estimators_, self.model.estimators_features_, strict=True)
            return np.column_stack([tree.apply(X[:, columns]) for tree, columns in parts])
        lightgbm = library_of(self.model) == "lightgbm"
        leaves = self.model.predict(X, pred_leaf=True) if lightgbm else self.model.apply(X)
        return np.reshape(leaves, (len(leaves), -1))

    def leaf_values(self) -> list[Array]:
        found = read_model(self.model)
        trees, constant = found["trees"], found["constant"]
        values = trees.value
        if self.leaf_scale == "logit":  # Each tree adds to one class, and the first the constant.
            values = values * np.eye(len(constant))[trees.output[trees.owners]]
            values[trees.owners == 0] += constant
        values[trees.children_left >= 0] = np.nan
        return np.split(values, trees.starts[1:])


def as_leaf_model(model: Any) -> LeafModel | None:
    """The model's leaves, if it has any."""
    if all(hasattr(model, name) for name in ("leaf_scale", "leaf_indices", "leaf_values")):
        return cast(LeafModel, model)
    member = model.estimator if is_a(model, "BaggingClassifier") else model
    if member is None or is_a(member, "DecisionTreeClassifier", "ForestClassifier"):
        return _Stock(model, "probability")
    if not library_of(model):
        return _Stock(model, "logit") if is_a(model, "GradientBoostingClassifier") else None
    setting = model.get_params().get
    added = setting("booster") in (None, "gbtree") and setting("boosting_type") != "rf"
    plain = setting("multi_strategy") != "multi_output_tree" and not setting("linear_tree")
    return _Stock(model, "logit") if added and plain else None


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
