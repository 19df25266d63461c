"""Which of other libraries' types a file may hold, and how much it may unfold to."""

import io
import json
import warnings
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any
from zipfile import ZIP_STORED, ZipFile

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
