"""Read each row's leaves, and the leaves' values, from the tree models of several libraries."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol, cast

import numpy as np

from fairbound.core.types import Array
from fairbound.models.portable.libraries import read_model
from fairbound.models.wrapping import is_a, library_of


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
