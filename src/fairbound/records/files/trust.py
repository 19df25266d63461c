"""What a file may hold of other libraries' objects: no code, no training rows, no bad index."""

import io
import json
import warnings
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any
from zipfile import ZIP_STORED, ZipFile

import numpy as np

from fairbound.models.portable.trees import check_paths, within
from fairbound.records.files.archive import Refused, check_size

# By module, on top of skops' own list: scikit-learn's estimators, NumPy's ufuncs and builtins.
_TRUSTED = {
    "_loss": "CyHalfMultinomialLoss",
    "builtins": "object",
    "functools": "partial",
    "lightgbm.sklearn": "LGBMClassifier LGBMRegressor",
    "numpy": "dtype floating integer mean median number",
    "sklearn._loss.link": "HalfLogitLink IdentityLink Interval LogitLink LogLink MultinomialLogit",
    "sklearn._loss.loss": "AbsoluteError ExponentialLoss HalfBinomialLoss HalfGammaLoss HuberLoss "
    "HalfMultinomialLoss HalfPoissonLoss HalfSquaredError HalfTweedieLoss HalfTweedieLossIdentity "
    "PinballLoss",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.impute._iterative": "IterativeImputer _ImputerTriplet",
    "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._search_successive_halving": "HalvingGridSearchCV "
    "HalvingRandomSearchCV",
    "sklearn.multiclass": "_ConstantPredictor",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils.validation": "check_array",
    "xgboost.sklearn": "XGBClassifier XGBRegressor",
    # These two index memory with no checks of their own: see `check_indices`.
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.tree._tree": "Tree",
}
_ENDINGS = (
    ("metrics", ("_score", "_loss", "_error", "_deviance", "_corrcoef")),
    ("feature_selection", ("chi2", "_classif", "_regression")),
    ("model_selection", ("KFold", "ShuffleSplit", "TimeSeriesSplit", "LeaveOneOut")),
)
_NATIVE = ("lightgbm", "xgboost", "catboost")
_NODE_BYTES = 64  # Less than any object takes in the file, so no honest file is counted too high.
# By the start of a class's full name, after "sklearn.". Subclasses count too.
_CLUSTERS = ("_affinity_propagation", "_birch", "_dbscan", "_hdbscan", "_optics", "_spectral")
_STARTS = [*(f"cluster.{module}." for module in _CLUSTERS), "decomposition._kernel_pca."]
_STARTS += ["gaussian_process.", "impute._knn.", "kernel_approximation.Nystroem", "kernel_ridge."]
_STARTS += ["manifold.", "neighbors._base.", "neighbors._kde.", "svm._base."]
_STARTS += ["semi_supervised._label_propagation."]
_KEEP_ROWS = tuple(f"sklearn.{start}" for start in _STARTS)
# Prediction reads none of these. Those of the first three lines have an entry for each row.
_LEFTOVERS = {"_sample_weight", "oob_decision_function_", "oob_prediction_", "dist_", "outliers_"}
_LEFTOVERS |= {"inlier_mask_", "raw_support_", "labeled_iter_", "transduction_"}
_LEFTOVERS |= {"_x_scores", "_y_scores", "x_scores_", "y_scores_"}
_LEFTOVERS |= {"_metadata_request", "_optimizer"}
_LEFTOVERS_OF = dict.fromkeys(("EllipticEnvelope", "MinCovDet"), "support_")
_LEFTOVERS_OF |= dict.fromkeys(("KMeans", "MiniBatchKMeans", "MeanShift"), "labels_")
_LEFTOVERS_OF |= dict.fromkeys(("RidgeCV", "RidgeClassifierCV"), "cv_results_")
_ROOT = np.zeros(1, int)


def untrusted(names: Iterable[str]) -> Refused:
    names = sorted(names)
    fix = "Replace it with one of scikit-learn's own estimators, or with a NumPy ufunc."
    if any(name.startswith(_NATIVE) for name in names):
        saved = "only plain trees on a dense table, behind the usual encoders, are saved"
        fix = f"That library reads its models in native code, so {saved}, as plain data."
    return Refused(f"It holds {', '.join(map(repr, names))}, which is not trusted. {fix}")


def dumps(objects: list[Any]) -> bytes:
    import skops.io

    return bytes(skops.io.dumps(objects))


def loads(data: bytes) -> Any:
    """Rebuild what skops stored, having first looked at every type that it names."""
    import skops.io
    from sklearn.exceptions import InconsistentVersionWarning

    bounded_archive(data)
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            return skops.io.loads(data, trusted=_trusted())
    except skops.io.exceptions.UntrustedTypesFoundException:
        raise untrusted(set(skops.io.get_untrusted_types(data=data)) - set(_trusted())) from None


def bounded_archive(data: bytes) -> ZipFile:
    """Open what skops stored. It is not compressed, so it cannot grow past the limit."""
    archive = ZipFile(io.BytesIO(data))
    if any(member.compress_type != ZIP_STORED for member in archive.infolist()):
        raise Refused("It was altered after it was saved: it has a compressed inner archive.")
    sizes, arrays = dict[Any, int](), 0

    def unfolded(node: Any) -> int:
        """Parts of a file can refer to one another, so a small one could unfold to any size."""
        nonlocal arrays
        if not isinstance(node, dict):
            return sum(map(unfolded, node)) if isinstance(node, list) else 0
        if (loader := node.get("__loader__")) is None:
            return sum(map(unfolded, node.values()))
        if (key := node.get("__id__")) in sizes:
            return sizes[key]
        if loader == "SparseMatrixNode":  # Compressed once more, and with unchecked indices.
            raise untrusted([f"{node['__module__']}.{node['__class__']}"])
        arrays += archive.getinfo(node["file"]).compress_size if "file" in node else 0
        size = _NODE_BYTES + sum(map(unfolded, node.values()))
        check_size(max(size, arrays))
        if key:
            sizes[key] = size
        return size

    unfolded(json.loads(archive.read("schema.json")))
    return archive


def distribution(name: str) -> Any:
    """One of SciPy's, from which a search draws its settings."""
    from scipy import stats

    family = getattr(stats, name, None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise untrusted([f"scipy.stats.{name}"])
    return family


@cache
def _trusted() -> list[str]:
    found = [f"{module}.{name}" for module, names in _TRUSTED.items() for name in names.split()]
    for part, endings in _ENDINGS:
        module = import_module(f"sklearn.{part}")
        public = (getattr(module, name) for name in module.__all__ if name.endswith(endings))
        found += [f"{item.__module__}.{item.__name__}" for item in public]
    return found


def state_without_rows(part: Any) -> dict[str, Any]:
    """The attributes of a scikit-learn object that may be stored."""
    kind, state = type(part), vars(part)
    bases = (f"{base.__module__}.{base.__name__}" for base in kind.__mro__)
    if any(name.endswith("_") for name in state) and any(b.startswith(_KEEP_ROWS) for b in bases):
        raise Refused(
            f"{kind.__name__} stores rows of its training data, and a model file holds none. Use "
            "an estimator that keeps only parameters, such as trees, LinearSVC or SimpleImputer."
        )
    dropped = {*_LEFTOVERS, _LEFTOVERS_OF.get(kind.__name__)}
    kept = {name: value for name, value in state.items() if name not in dropped}
    # Ensembles expect to find this one.
    return kept | {"_sample_weight": None} if "_sample_weight" in state else kept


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
