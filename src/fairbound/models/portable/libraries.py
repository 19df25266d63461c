"""Read the last step of a fitted estimator, from whichever library, by its attributes alone.

No library is imported, so the stored attributes of a file of format 1 can be read the same way.
Each function gives fields of `Portable`, and raises ValueError for what they cannot hold.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.models.portable.trees import Trees
from fairbound.models.wrapping import is_a, is_linear, library_of

_FORESTS = ("BaseDecisionTree", "BaseForest", "BaseBagging")
# By a part of an objective's name.
_LINKS = {"multiclassova": "each"} | dict.fromkeys(("binary", "multi", "cross_entropy"), "logit")
_LINKS |= dict.fromkeys(("poisson", "gamma", "tweedie"), "exp")


class _Tree(NamedTuple):
    """One tree. `nodes` has the first six arrays of `Trees`, and `sets` has its sets by node."""

    nodes: Sequence[Any]
    output: int = 0
    sets: Mapping[int, Any] = {}
    root: int = 0


def read_model(model: Any) -> dict[str, Any]:
    """`categories` is no field: by feature, it lists those that the trees know by their places."""
    if library_of(model) == "lightgbm":
        return _lightgbm(getattr(model, "booster_", model))
    if library_of(model) == "xgboost":
        return _xgboost(model)
    readers = {"Additive": _additive, "BaseHistGradientBoosting": _histogram_boosting}
    readers |= {"BaseGradientBoosting": _gradient_boosting} | dict.fromkeys(_FORESTS, _forest)
    return next((read for kind, read in readers.items() if is_a(model, kind)), _linear)(model)


def _link(model: Any, objective: Any = "") -> str:
    """The link of one of scikit-learn's classifiers, or else of the objective."""
    named = (link for name, link in _LINKS.items() if name in str(objective).lower())
    return "logit" if hasattr(model, "classes_") else next(named, "identity")


def _joined(trees: Sequence[_Tree], **more: Any) -> Trees:
    sizes, members = [len(tree.nodes[0]) for tree in trees], list[float]()
    columns = zip(*(tree.nodes for tree in trees), strict=True)
    feature, threshold, missing, left, right, value = map(np.concatenate, columns)
    starts, threshold = np.cumsum([0, *sizes[:-1]]), threshold.astype(float)
    for start, tree in zip(starts, trees, strict=True):
        for node, among in sorted(tree.sets.items()):
            threshold[start + node] = np.nan
            members += [*(among if len(among) else [-1]), np.nan]  # ONNX takes no empty set.
    children = np.stack([left, right]) + np.repeat(starts, sizes)
    left, right = np.where(left < 0, -1, children).astype(np.int32)
    value = np.where(left[:, None] < 0, value.reshape(len(value), -1), 0.0)
    nodes = feature.astype(np.int32), threshold, missing.astype(bool), left, right, value
    roots, outputs = starts + [tree.root for tree in trees], np.array([t.output for t in trees])
    return Trees(*nodes, np.array(members, float), starts, roots, outputs, **more)


def _rounding_to_at_most(threshold: Array) -> Any:
    """The greatest double that is at most the threshold once it is rounded to single precision."""
    with np.errstate(over="ignore"):
        last = threshold.astype(np.float32)
        last = np.where(last > threshold, np.nextafter(last, -np.inf), last)
        edge = (last.astype(float) + np.nextafter(last, np.inf)) / 2
        return np.where(edge.astype(np.float32) > last, np.nextafter(edge, -np.inf), edge)


def _bits(words: Any) -> Array:
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view("u1"), bitorder="little"))


def _linear(model: Any) -> dict[str, Any]:
    if not is_linear(model) or is_a(model, "RANSACRegressor"):
        raise ValueError(f"{type(model).__name__} is not a tree, an ensemble or a linear model")
    weights = np.atleast_2d(np.asarray(model.coef_, float))
    link = _link(model, type(model).__name__.replace("Multi", ""))
    if is_a(model, "TweedieRegressor") and model.link != "log":
        link = "exp" if model.link == "auto" and model.power > 0 else "identity"
    if (loss := getattr(model, "loss", None)) == "modified_huber":
        raise ValueError("its chances are not log odds")
    logistic, scheme = is_a(model, "LogisticRegression"), getattr(model, "multi_class", None)
    if loss == "log_loss" or (logistic and (scheme == "ovr" or model.solver == "liblinear")):
        link = "each"  # Each class against the rest.
    constant = np.zeros(len(weights)) + model.intercept_
    return {"link": link, "constant": constant, "weights": weights}


def _tree(member: Any, value: Array, output: int = 0, columns: Any = None) -> _Tree:
    if np.any(getattr(member, "is_categorical_", False)):
        raise ValueError("it splits by sets of categories")
    nodes = member.tree_
    feature = nodes.feature if columns is None else columns[nodes.feature.clip(0)]
    sides = nodes.missing_go_to_left, nodes.children_left, nodes.children_right
    return _Tree([feature, _rounding_to_at_most(nodes.threshold), *sides, value], output)


def _forest(model: Any) -> dict[str, Any]:
    members, width = getattr(model, "estimators_", [model]), len(getattr(model, "classes_", [0]))
    subsets, trees = getattr(model, "estimators_features_", [None] * len(members)), []
    for member, columns in zip(members, subsets, strict=True):
        values = np.zeros((len(member.tree_.value), width))
        met = slice(None) if member is model or width == 1 else member.classes_.astype(int)
        values[:, met] = member.tree_.value[:, 0]
        trees.append(_tree(member, values, 0, columns))
    sizes = np.array(model.tree_.n_node_samples) if members[0] is model else None
    forest = _joined(trees, n_node_samples=sizes)
    return {"link": "mean", "constant": np.zeros(width), "trees": forest}


def _gradient_boosting(model: Any) -> dict[str, Any]:
    rate = model.learning_rate * (2 if model.loss == "exponential" else 1)
    members = np.ndenumerate(model.estimators_)
    trees = [_tree(tree, rate * tree.tree_.value[:, 0], output) for (_, output), tree in members]
    constant = np.zeros(model.estimators_.shape[1])
    if model.init is None and hasattr(model, "classes_"):
        odds = np.log(model.init_.class_prior_)
        constant = odds if len(odds) > 2 else np.diff(odds)
    elif model.init is None:
        constant = np.ravel(model.init_.constant_)
    return {"link": _link(model), "constant": constant, "trees": _joined(trees)}


def _histogram_boosting(model: Any) -> dict[str, Any]:
    order, categories, trees = np.arange(model.n_features_in_), {}, []
    if model._preprocessor is not None:  # It puts the columns of categories first.
        order = np.argsort(~model.is_categorical_, kind="stable")
        known = model._preprocessor.transformers_[0][1].categories_
        categories = {int(i): values.tolist() for i, values in zip(order, known, strict=False)}
    for output, tree in (pair for step in model._predictors for pair in enumerate(step)):
        nodes, leaf = tree.nodes, tree.nodes["is_leaf"] > 0
        by_set, bitsets = np.flatnonzero(nodes["is_categorical"] * ~leaf), tree.raw_left_cat_bitsets
        sets = {node: _bits(bitsets[nodes["bitset_idx"][node]]) for node in by_set.tolist()}
        tests = order[nodes["feature_idx"]], nodes["num_threshold"], nodes["missing_go_to_left"]
        children = (np.where(leaf, -1, nodes[side].astype(int)) for side in ("left", "right"))
        trees.append(_Tree([*tests, *children, nodes["value"]], output, sets))
    link, constant = _link(model, model.loss), np.ravel(model._baseline_prediction)
    return {"link": link, "constant": constant, "trees": _joined(trees), "categories": categories}


def _additive(model: Any) -> dict[str, Any]:
    found = _histogram_boosting(model.trees_) if hasattr(model, "trees_") else {"constant": 0.0}
    if model.basis_ is None:
        return found
    constant = np.atleast_1d(found["constant"] + model.constant_)
    own = {"basis": model.basis_, "table": model.table_}
    return found | own | {"link": _link(model), "constant": constant}


def _lightgbm(booster: Any) -> dict[str, Any]:
    """From its text form, which ends at the best iteration."""
    head, *blocks = booster.model_to_string().partition("end of trees")[0].split("\nTree=")
    count, trees, missing = booster.num_model_per_iteration(), [], np.nan
    share = count / len(blocks) if "\naverage_output" in head else 1.0
    objective = head.partition("\nobjective=")[2].partition("\n")[0]
    share *= float(objective.partition("sigmoid:")[2] or 1)
    for index, block in enumerate(blocks):
        lines = (line.partition("=") for line in block.split("\n"))
        tree = {key: np.array(text.split(), float) for key, _, text in lines if text}
        if tree["is_linear"].any():
            raise ValueError("its leaves hold linear models")
        kind = tree.get("decision_type", np.empty(0)).astype(int)
        trees.append(_lightgbm_tree(tree, kind, share, index % count))
        missing = 0.0 if (kind >> 2 == 1).any() else missing
    found = {"constant": np.zeros(count), "trees": _joined(trees, missing=missing)}
    return found | {"link": _link(None, objective), "categories": booster.pandas_categorical}


def _lightgbm_tree(tree: dict[str, Array], kind: Array, share: float, output: int) -> _Tree:
    """Leaves come first, and so keep the numbers that LightGBM gives them."""
    leaves, none = len(tree["leaf_value"]), np.empty(0)
    left, right = (tree.get(side, none).astype(int) for side in ("left_child", "right_child"))
    left, right = (np.where(side < 0, ~side, side + leaves) for side in (left, right))
    threshold, sets = tree.get("threshold", none), {}
    for node in np.flatnonzero(kind & 1).tolist():
        start, stop = tree["cat_boundaries"][int(threshold[node]) :][:2].astype(int)
        sets[leaves + node] = _bits(tree["cat_threshold"][start:stop])
    # A split that saw no missing value reads one as 0. In a set of categories there is none.
    missing = np.where(kind >> 2 == 0, threshold >= 0, kind & 2 > 0) & (kind & 1 == 0)
    splits = tree.get("split_feature", none), threshold, missing, left, right
    nodes = [np.concatenate([np.full(leaves, -1), part]) for part in splits]
    value = np.concatenate([share * tree["leaf_value"], np.zeros(len(kind))])
    return _Tree([*nodes, value], output, sets, leaves if len(kind) else 0)


def _xgboost(model: Any) -> dict[str, Any]:
    """From its JSON. Its estimators stop at the best iteration, and a Booster does not."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = json.loads(booster.save_raw("json"))["learner"]
    saved, trees = learner["gradient_booster"]["model"], []
    best = booster.attr("best_iteration") if booster is not model else None
    used = saved["iteration_indptr"][-1 if best is None else int(best) + 1]
    for output, tree in zip(saved["tree_info"], saved["trees"][:used], strict=False):
        numbers, ends = np.array(tree["split_conditions"], "f4"), tree["categories_segments"]
        parts = (tree["categories"][a:b] for a, b in pairwise([*ends, None]))
        sets = dict(zip(tree["categories_nodes"], parts, strict=True))
        # It goes left below a threshold, and right in a set.
        threshold = _rounding_to_at_most(np.nextafter(numbers, -np.inf).astype(float))
        swapped = np.isin(np.arange(len(numbers)), list(sets))
        children = np.array([tree["left_children"], tree["right_children"]])
        sides = swapped != tree["default_left"], *np.where(swapped, children[::-1], children)
        trees.append(_Tree([tree["split_indices"], threshold, *sides, numbers], output, sets))
    link = _link(None, objective := learner["objective"]["name"])
    base = np.array(learner["learner_model_param"]["base_score"].strip("[]").split(","), float)
    if link == "exp" or "logistic" in objective:
        base = np.log(base if link == "exp" else base / (1 - base))
    forest = _joined(trees, missing=float(getattr(model, "missing", np.nan)))
    constant = np.zeros(max(saved["tree_info"]) + 1) + base
    categories = {}
    for index, column in enumerate(saved.get("cats", {}).get("enc", ())):
        if "offsets" not in column:
            categories[index] = column["values"]
        elif column["offsets"]:
            if min(column["values"], default=0) < 0:
                raise Code.BAD_ESTIMATOR("XGBoost garbles categories that are not in ASCII.")
            text = bytes(column["values"]).decode()
            categories[index] = [text[start:stop] for start, stop in pairwise(column["offsets"])]
    return {"link": link, "constant": constant, "trees": forest, "categories": categories}
