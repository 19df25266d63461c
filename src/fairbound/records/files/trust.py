"""Which of other libraries' types a file may hold, and how much it may unfold to."""

import json
from collections.abc import Iterable
from functools import cache
from typing import Any
from zipfile import ZipFile

import skops.io
from sklearn import feature_selection, metrics, model_selection
from skops.io.exceptions import UntrustedTypesFoundException

from fairbound.records.files.archive import Refused, check_size, plain_members

_LINKS = ("HalfLogitLink", "IdentityLink", "Interval", "LogitLink", "LogLink", "MultinomialLogit")
_LOSSES = (
    *("AbsoluteError", "ExponentialLoss", "HalfBinomialLoss", "HalfGammaLoss"),
    *("HalfMultinomialLoss", "HalfPoissonLoss", "HalfSquaredError", "HalfTweedieLoss"),
    *("HalfTweedieLossIdentity", "HuberLoss", "PinballLoss"),
)
# On top of skops' own list: scikit-learn's estimators, NumPy's arrays and ufuncs, and builtins.
_TRUSTED = (
    *(f"sklearn._loss.link.{name}" for name in _LINKS),
    *(f"sklearn._loss.loss.{name}" for name in _LOSSES),
    "_loss.CyHalfMultinomialLoss",
    "builtins.object",
    "functools.partial",
    "numpy.dtype",
    "numpy.floating",
    "numpy.integer",
    "numpy.mean",
    "numpy.median",
    "numpy.number",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.impute._iterative.IterativeImputer",
    "sklearn.impute._iterative._ImputerTriplet",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._search_successive_halving.HalvingGridSearchCV",
    "sklearn.model_selection._search_successive_halving.HalvingRandomSearchCV",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
    # These two index memory with no checks of their own: see `check_indices`.
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
)
_ENDINGS = (
    (metrics, ("_score", "_loss", "_error", "_deviance", "_corrcoef")),
    (feature_selection, ("chi2", "_classif", "_regression")),
    (model_selection, ("KFold", "ShuffleSplit", "TimeSeriesSplit", "LeaveOneOut")),
)
_NATIVE = ("lightgbm", "xgboost", "catboost")
_NODE_BYTES = 64  # Less than any object takes in the file, so no honest file is counted too high.


def untrusted(names: Iterable[str]) -> Refused:
    names = sorted(names)
    fix = "Replace it with one of scikit-learn's own estimators, or with a NumPy ufunc."
    if any(name.startswith(_NATIVE) for name in names):
        fix = (
            "That library reads its models in native code, with indices that fairbound cannot "
            "check. Use the default estimator, which is histogram boosting."
        )
    return Refused(f"It holds {', '.join(map(repr, names))}, which is not trusted. {fix}")


def loads(data: bytes) -> Any:
    """Rebuild what skops stored, having first looked at every type that it names."""
    archive = plain_members(data)
    _Unfolding(archive).size(json.loads(archive.read("schema.json")))
    try:
        return skops.io.loads(data, trusted=_trusted())
    except UntrustedTypesFoundException:
        raise untrusted(set(skops.io.get_untrusted_types(data=data)) - set(_trusted())) from None


@cache
def _trusted() -> list[str]:
    public = [
        getattr(module, name)
        for module, endings in _ENDINGS
        for name in module.__all__
        if name.endswith(endings)
    ]
    return [*_TRUSTED, *(f"{item.__module__}.{item.__name__}" for item in public)]


class _Unfolding:
    """Parts of a file can refer to one another, so a small one could unfold to any size."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive, self._sizes, self._arrays = archive, dict[Any, int](), 0

    def size(self, node: Any) -> int:
        if isinstance(node, list):
            return sum(map(self.size, node))
        if not isinstance(node, dict):
            return 0
        loader, key = node.get("__loader__"), node.get("__id__")
        if loader is None:
            return sum(map(self.size, node.values()))
        if key in self._sizes:
            return self._sizes[key]
        if loader == "SparseMatrixNode":  # Compressed once more, and with unchecked indices.
            raise untrusted([f"{node['__module__']}.{node['__class__']}"])
        if "file" in node:
            self._arrays += self._archive.getinfo(node["file"]).compress_size
        size = _NODE_BYTES + sum(map(self.size, node.values()))
        check_size(max(size, self._arrays))
        if key:
            self._sizes[key] = size
        return size
