"""Check the indices in trees. scikit-learn follows them in compiled code, with no checks."""

from typing import Any

import numpy as np

from fairbound.models.portable.trees import check_paths, within
from fairbound.records.files.archive import Refused

_ROOT = np.zeros(1, int)


def check_indices(whole: Any) -> None:
    """Refuse rebuilt objects if any tree would read outside their memory, or never end."""
    waiting, seen = [whole], set[int]()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        state = {} if isinstance(part, type) else getattr(part, "__dict__", {})
        if isinstance(part, list | tuple | set | dict):
            waiting += part.values() if isinstance(part, dict) else part
        elif isinstance(part, np.ndarray) and part.dtype == object:
            waiting += part.flat
        waiting += state.values()
        if "memory" in state:
            state["memory"] = None  # A refit would unpickle the cache at this path.
        if "tree_" in state:
            _check_tree(part)
        if "_predictors" in state:
            _check_histogram_boosting(part)
        if "estimators_" in state and "train_score_" in state:
            _check_gradient_boosting(part)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise Refused(f"It was altered after it was saved: a tree has {what}.")


def _check_tree(estimator: Any) -> None:
    tree = estimator.tree_
    _require(0 < tree.node_count <= tree.capacity, "a wrong count of nodes")
    splits = tree.children_left != -1
    _require(tree.max_depth <= tree.node_count, "a wrong depth")
    check_paths(tree.children_left, tree.children_right, splits, _ROOT, tree.max_depth)
    _require(tree.n_features == estimator.n_features_in_, "a wrong count of features")
    _require(within(tree.feature[splits], tree.n_features), "a feature index out of range")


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
        check_paths(nodes["left"], nodes["right"], splits, _ROOT, len(nodes))
        _require(within(nodes["feature_idx"][splits], width), "a feature index out of range")
        by_set = nodes[splits & (nodes["is_categorical"] != 0)]
        known = within(by_set["bitset_idx"], len(bitsets)) and bitsets.shape[1] == 8
        _require(known and categorical[by_set["feature_idx"]].all(), "a category out of range")
