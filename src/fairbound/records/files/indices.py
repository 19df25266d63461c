"""Check the indices in trees. scikit-learn follows them in compiled code, with no checks."""

from typing import Any

import numpy as np

from fairbound.core.types import Array
from fairbound.records.files.archive import Refused


def check_indices(part: Any) -> None:
    """Refuse a rebuilt object whose trees would read outside their memory, or never end."""
    state = getattr(part, "__dict__", {})
    if "tree_" in state:
        _check_tree(part)
    if "_predictors" in state:
        _check_histogram_boosting(part)
    if "estimators_" in state and "train_score_" in state:
        _check_gradient_boosting(part)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise Refused(f"It was altered after it was saved: a tree has {what}.")


def _within(indices: Array, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def _depth(left: Array, right: Array, splits: Array) -> int:
    """The depth of a tree, if every node but the root is the child of one earlier node."""
    parents = np.flatnonzero(splits)
    children = np.stack([left[parents], right[parents]]).astype(np.int64)
    once = np.array_equal(np.sort(children, axis=None), np.arange(1, len(splits)))
    _require(len(splits) and once and (children > parents).all(), "a node index out of place")
    depth, nodes = 0, np.zeros(1, int)
    while len(nodes := nodes[splits[nodes]]):
        depth, nodes = depth + 1, np.concatenate([left[nodes], right[nodes]])
    return depth


def _check_tree(estimator: Any) -> None:
    tree = estimator.tree_
    _require(0 < tree.node_count <= tree.capacity, "a wrong count of nodes")
    splits = tree.children_left != -1
    depth = _depth(tree.children_left, tree.children_right, splits)
    _require(depth <= tree.max_depth <= tree.node_count, "a wrong depth")
    _require(tree.n_features == estimator.n_features_in_, "a wrong count of features")
    _require(_within(tree.feature[splits], tree.n_features), "a feature index out of range")


def _check_gradient_boosting(model: Any) -> None:
    """All trees read the table that the first one checked, and each writes to its own column."""
    _require(model.estimators_.shape[1] == model.n_trees_per_iteration_, "no class to vote for")
    for member in model.estimators_.flat:
        _require(member.tree_.n_features == model.n_features_in_, "a wrong count of features")


def _check_histogram_boosting(model: Any) -> None:
    categorical = model._bin_mapper.is_categorical_.astype(bool)
    width = model.n_features_in_
    if model._preprocessor is not None:
        width = sum(np.count_nonzero(mask) for _, _, mask in model._preprocessor.transformers_)
    _require(width == len(categorical), "a wrong count of features")
    for tree in (tree for step in model._predictors for tree in step):
        nodes, bitsets = tree.nodes, tree.raw_left_cat_bitsets
        splits = nodes["is_leaf"] == 0
        _depth(nodes["left"], nodes["right"], splits)
        _require(_within(nodes["feature_idx"][splits], width), "a feature index out of range")
        by_set = nodes[splits & (nodes["is_categorical"] != 0)]
        known = _within(by_set["bitset_idx"], len(bitsets)) and bitsets.shape[1] == 8
        _require(known and categorical[by_set["feature_idx"]].all(), "a category out of range")
