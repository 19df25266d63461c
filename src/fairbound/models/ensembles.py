"""Read each row's leaves, and the leaves' values, from the tree models of several libraries."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

from fairbound.core.types import Array
from fairbound.data.frames import take


class LeafModel(Protocol):
    """What a scikit-learn classifier adds so that ``optimizer="kkt"`` can tune its leaves.

    Attributes
    ----------
    leaf_scale : {"probability", "logit"}
        Whether the trees' values are probabilities that are averaged, or log odds that are added.

    Examples
    --------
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


@dataclass(frozen=True)
class _Averaged:
    """scikit-learn's tree, forests and bagged trees."""

    model: Any
    leaf_scale: Literal["probability"] = "probability"

    def leaf_indices(self, X: Any) -> Array:
        if not isinstance(self.model, BaggingClassifier):
            return _by_row(self.model.apply(X))
        X = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite="allow-nan")
        parts = zip(self.model.estimators_, self.model.estimators_features_, strict=True)
        return np.column_stack([tree.apply(X[:, columns]) for tree, columns in parts])

    def leaf_values(self) -> list[Array]:
        tables = []
        for tree in getattr(self.model, "estimators_", [self.model]):
            table = np.zeros((tree.tree_.node_count, len(self.model.classes_)))
            columns = slice(None) if tree is self.model else tree.classes_.astype(int)
            table[:, columns] = tree.tree_.value[:, 0]
            table[tree.tree_.children_left >= 0] = np.nan
            tables.append(table)
        return tables


@dataclass(frozen=True)
class _Boosted:
    """Trees that each add to one class's log odds. The start is read off the `known` rows."""

    model: Any
    known: Any
    leaf_scale: Literal["logit"] = "logit"

    def leaf_indices(self, X: Any) -> Array:
        if _library(self.model) == "lightgbm":
            return _by_row(self.model.predict(X, pred_leaf=True))
        return _by_row(self.model.apply(X))

    def leaf_values(self) -> list[Array]:
        rows = take(self.known, slice(100))
        read = {"lightgbm": _lightgbm, "xgboost": _xgboost}.get(_library(self.model), _sklearn)
        trees, scores = read(self.model, rows)
        leaves, scores = self.leaf_indices(rows).T, _by_row(scores).astype(float)
        # After early stopping, the model holds more trees than it uses.
        tables = [np.outer(v, np.eye(scores.shape[1])[k]) for k, v in trees[: len(leaves)]]
        added = sum(table[leaf] for table, leaf in zip(tables, leaves.astype(int), strict=True))
        tables[0] += (scores - added).mean(axis=0)
        return [table[:, 0] for table in tables] if scores.shape[1] == 1 else tables


def _sklearn(model: Any, rows: Any) -> tuple[list[tuple[int, Array]], Array]:
    """Each tree's class and values, and the log odds of some rows."""
    factor = 2 if model.loss == "exponential" else 1
    trees = []
    for (_, column), tree in np.ndenumerate(model.estimators_):
        values = factor * model.learning_rate * tree.tree_.value[:, 0, 0]
        trees.append((int(column), np.where(tree.tree_.children_left < 0, values, np.nan)))
    return trees, factor * model.decision_function(rows)


def _lightgbm(model: Any, rows: Any) -> tuple[list[tuple[int, Array]], Array]:
    booster, trees = model.booster_, []
    for index, tree in enumerate(booster.dump_model()["tree_info"]):
        values = [booster.get_leaf_output(index, leaf) for leaf in range(tree["num_leaves"])]
        trees.append((index % booster.num_model_per_iteration(), np.array(values)))
    return trees, model.predict(rows, raw_score=True)


def _xgboost(model: Any, rows: Any) -> tuple[list[tuple[int, Array]], Array]:
    saved = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]
    values = (
        np.where(np.array(tree["left_children"]) < 0, tree["split_conditions"], np.nan)
        for tree in saved["trees"]
    )
    trees = list(zip(saved["tree_info"], values, strict=True))
    return trees, model.predict(rows, output_margin=True)


def _by_row(values: Any) -> Array:
    return np.reshape(values, (len(values), -1))


def _library(model: Any) -> str:
    """The boosting library that a model comes from, found without importing any."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next(iter(packages & {"lightgbm", "xgboost"}), "")


def _adds_plain_leaves(model: Any) -> bool:
    if not _library(model):
        return isinstance(model, GradientBoostingClassifier)
    options = model.get_params()
    return (
        options.get("booster") in (None, "gbtree")
        and options.get("multi_strategy") != "multi_output_tree"
        and options.get("boosting_type") != "rf"
        and not options.get("linear_tree")
    )


def as_leaf_model(model: Any, known: Any = None) -> LeafModel | None:
    """The model's leaves, if it has any. Boosted trees need some `known` rows for their values."""
    if all(hasattr(model, name) for name in ("leaf_scale", "leaf_indices", "leaf_values")):
        own: LeafModel = model
        return own
    if isinstance(model, BaggingClassifier):
        suits = model.estimator is None or isinstance(model.estimator, DecisionTreeClassifier)
        return _Averaged(model) if suits else None
    if isinstance(model, DecisionTreeClassifier | RandomForestClassifier | ExtraTreesClassifier):
        return _Averaged(model)
    return _Boosted(model, known) if _adds_plain_leaves(model) else None
