"""The ready-made models that are built on a table of points: a scorecard, and boosted trees."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.class_weight import compute_sample_weight

from fairbound.core.types import Array
from fairbound.data.frames import take
from fairbound.errors import Code
from fairbound.models.additive import MOST_ROWS, Fitted, Smoother, newton_step
from fairbound.models.basis import BANDS, CATEGORIES, CURVE, Basis, quantiles
from fairbound.words import listing

DIGITS = 2  # Of a scorecard's points, in log odds.
_KEPT = 0.7  # Of the additive model. The trees are left to find the rest.
_BINS = 255


class Guide(NamedTuple):
    """The basis on which points will be added, and the columns that may need some."""

    basis: Basis
    revealing: frozenset[int]


class Additive(BaseEstimator):  # type: ignore[misc]
    """A model whose score holds a table of points, in which no clear direction is reversed.

    `basis_`, `table_` and `constant_` hold it, with a column for each of more than two classes.
    `directions_` has, by position, the columns with which it never falls (1) or rises (-1).
    """

    constant_: Any

    def _targets(self, X: Any, y: Any) -> Array:
        self.n_features_in_, names = X.shape[1], getattr(X, "columns", [0])
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        if not is_classifier(self):
            return np.asarray(y, float)
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        return np.asarray(codes)

    def _scores(self, X: Any) -> Array:
        return np.asarray(self.basis_.points(X, self.table_) + self.constant_)

    def predict(self, X: Any) -> Array:
        return self._scores(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Classifier(ClassifierMixin):  # type: ignore[misc]
    def decision_function(self, X: Any) -> Array:
        return np.asarray(self._scores(X))

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        return np.asarray(softmax(scores if scores.ndim > 1 else np.outer(scores, [0, 1]), axis=1))

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


class Scorecard(Additive):
    """Points for each band or category of each column, and nothing else. It takes a raw table.

    Parameters
    ----------
    monotonic_cst : dict, optional
        By column name: 1 if the score must never fall with it, -1 if never rise, 0 if it is free.
    """

    def __init__(self, monotonic_cst: Any = None) -> None:
        self.monotonic_cst = monotonic_cst

    def fit(self, X: Any, y: Any, sample_weight: Any = None, guide: Guide | None = None) -> Self:
        codes, some = self._targets(X, y), slice(MOST_ROWS * 4)
        classes = len(getattr(self, "classes_", ()))
        self.basis_ = guide.basis if guide else Basis.learn(take(X, slice(MOST_ROWS)), BANDS)
        weights = None if sample_weight is None else np.asarray(sample_weight)[some]
        smoother, codes = Smoother(self.basis_, take(X, some), weights), codes[some]
        if classes > 2:
            if self.monotonic_cst is not None:
                raise Code.BAD_SETTING("`monotonic_cst` is for two classes, or for numbers.")
            fits = [smoother.fit_target(codes == k, classes=True) for k in range(classes)]
            self.table_ = np.column_stack([each.table for each in fits])
            self.constant_, self.directions_ = np.array([each.constant for each in fits]), {}
        else:
            table, constant, *_ = fitted = smoother.fit_target(codes, classes=classes > 0)
            self.directions_ = _directions(smoother, fitted, self.monotonic_cst, X)
            self.table_, self.constant_ = smoother.project(table, self.directions_), constant
        if classes:
            self.table_ = self.table_.round(DIGITS)
            self.constant_ = np.round(self.constant_, DIGITS)
        return self


class Boosted(Additive):
    """An additive model, and small boosted trees that find what it leaves, sized to the rows.

    The settings are those of scikit-learn's histogram boosting, for the trees. Any that is "auto"
    is chosen from the number of rows. With more than two classes, or a loss of your own, there is
    no additive model.
    """

    _trees: ClassVar[Any]

    def __init__(self, **settings: Any) -> None:
        defaults = self._trees().get_params() | dict.fromkeys(_sized(1, {}), "auto")
        self.__dict__.update(defaults | {"early_stopping": False} | settings)

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(cls._trees().get_params())

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.own.items())})"

    @property
    def own(self) -> dict[str, Any]:
        """The settings that are the user's."""
        usual = type(self)().get_params()
        given = {name: getattr(self, name, value) for name, value in usual.items()}
        return {n: v for n, v in given.items() if repr(v) != repr(usual[n]) and n != "random_state"}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, guide: Guide | None = None) -> Self:
        X, target, own = pd.DataFrame(X), self._targets(X, y), self.own
        classes = len(getattr(self, "classes_", ()))
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        if own.get("class_weight") is not None:
            weights = weights * compute_sample_weight(own.pop("class_weight"), y)
        settings = _sized(len(X), own) | own | {"random_state": self.random_state}
        self.directions_: dict[int, int] = {}
        self.basis_: Any = None
        if classes > 2 or "loss" in own:
            self.trees_ = self._trees(**settings).fit(_binned(X), target, sample_weight=weights)
            return self

        some = slice(MOST_ROWS)
        self.basis_ = Basis.learn(X.iloc[some], CURVE)
        if guide and len(guide.basis.shapes) == X.shape[1]:  # With the same knots, points cancel.
            self.basis_ = self.basis_.with_numbers_of(guide.basis)
        smoother = Smoother(self.basis_, X.iloc[some], weights[some])
        table, constant, *_ = fitted = smoother.fit_target(target[some], classes=classes > 0)
        self.directions_ = _directions(smoother, fitted, self.monotonic_cst, X)
        # The trees never see a directed column that points may have to weaken.
        apart = sorted(self.directions_.keys() & (guide.revealing if guide else ()))
        self.table_ = smoother.project(table, self.directions_)
        for index, span in enumerate(self.basis_.spans):
            self.table_[span] *= 1.0 if index in apart else _KEPT
        first, rest = self.basis_.points(X, np.column_stack([table, self.table_])).T
        if classes:
            target, precision = newton_step(first + constant, target)
            weights = weights * precision
        self.constant_ = 0.0
        settings["monotonic_cst"] = [self.directions_.get(i, 0) for i in range(X.shape[1])]
        self.trees_ = HistGradientBoostingRegressor(**settings)
        self.trees_.fit(_binned(X, apart), target - rest, sample_weight=weights)
        return self

    def _scores(self, X: Any) -> Array:
        scores = getattr(self.trees_, "decision_function", self.trees_.predict)(X)
        return np.asarray(scores if self.basis_ is None else super()._scores(X) + scores)


class ScorecardClassifier(_Classifier, Scorecard):
    pass


class ScorecardRegressor(RegressorMixin, Scorecard):  # type: ignore[misc]
    pass


class BoostedClassifier(_Classifier, Boosted):
    _trees = HistGradientBoostingClassifier


class BoostedRegressor(RegressorMixin, Boosted):  # type: ignore[misc]
    _trees = HistGradientBoostingRegressor


def _sized(rows: int, own: dict[str, Any]) -> dict[str, Any]:
    root, slowness = rows**0.5, min(0.1 / own.get("learning_rate", 0.1), 10)
    return {
        "max_iter": int(np.clip(0.8 * root, 25, 150) * slowness),
        "max_leaf_nodes": 31 if "max_depth" in own else int(np.clip(root / 8, 4, 31)),
        "min_samples_leaf": int(np.clip(rows / 20, 1, 10)),
        "l2_regularization": 3.0,
        "max_features": 0.4,
        "early_stopping": False,
    }


def _binned(X: pd.DataFrame, apart: Any = ()) -> pd.DataFrame:
    """Few distinct numbers, which spare the trees their slow weighted quantiles; 0 if `apart`."""
    X, shares = X.copy(deep=False), (np.arange(_BINS) + 0.5) / _BINS
    for index, (_, column) in enumerate(list(X.items())):
        if index in apart:
            X.isetitem(index, np.zeros(len(X)))
        elif column.dtype.kind == "f":
            few, counts = np.unique(column.iloc[:MOST_ROWS].dropna(), return_counts=True)
            if len(few) > _BINS or (len(X) > MOST_ROWS and len(few)):
                if len(few) > _BINS:
                    few = quantiles(few, counts, shares, counts.sum() / _BINS)
                nearest = few[np.searchsorted((few[1:] + few[:-1]) / 2, column)]
                X.isetitem(index, np.where(column.isna(), np.nan, nearest))
    return X


def _directions(smoother: Smoother, fitted: Fitted, declared: Any, X: Any) -> dict[int, int]:
    """The clear directions, unless the user has declared others."""
    names = list(getattr(X, "columns", range(X.shape[1])))
    if declared is not None and not isinstance(declared, dict):
        if len(declared) != len(names):
            raise Code.BAD_SETTING(
                f"`monotonic_cst` has {len(declared)} entries, and the model gets the columns "
                f"{listing(names)}. Give it as a dict, by name."
            )
        declared = dict(zip(names, declared, strict=True))
    found = smoother.directions(fitted)
    for name, sign in (declared or {}).items():
        if name not in names or (sign and smoother.basis.shapes[names.index(name)] == CATEGORIES):
            raise Code.BAD_SETTING(f"`monotonic_cst` has {name!r}, which is no column of numbers.")
        found[names.index(name)] = int(sign)
    return {index: sign for index, sign in found.items() if sign}
