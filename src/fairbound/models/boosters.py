"""A trained `Booster` of LightGBM or XGBoost, behind scikit-learn's interface."""

import json
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.frozen import FrozenEstimator

from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.models.columns import kind_of_numbers
from fairbound.models.portable.libraries import read_model
from fairbound.models.wrapping import is_a, library_of
from fairbound.words import listing


class Trained(BaseEstimator):  # type: ignore[misc]
    """It picks its columns by name, or by position if it was trained without names."""

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        if library_of(booster) == "lightgbm":
            names, count = booster.feature_name(), booster.num_model_per_iteration()
            self.n_features_in_, names = len(names), None if names[0] == "Column_0" else names
            coded = booster.pandas_categorical and booster.params.get("categorical_column")
            self._categories = dict.fromkeys(coded or ())
        else:
            shape = json.loads(booster.save_config())["learner"]["learner_model_param"]
            names, count = booster.feature_names, int(shape["num_class"])
            self.n_features_in_, kinds = booster.num_features(), booster.feature_types or ()
            self._categories = read_model(booster)["categories"] if "c" in kinds else {}
        if names:
            self.feature_names_in_ = np.array(names, object)
        if isinstance(self, ClassifierMixin):
            self.classes_ = np.arange(max(count, 2))

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def features(self, X: Any) -> Any:
        if not isinstance(X, pd.DataFrame):
            return X
        # LightGBM writes spaces as underscores.
        found = {str(name).replace(" ", "_"): column for name, column in X.items()}
        found |= {str(name): column for name, column in X.items()}
        names = list(getattr(self, "feature_names_in_", map(str, X.columns)))
        if absent := [name for name in names if name not in found]:
            message = f"The Booster needs the column(s) {listing(absent)}, which X lacks."
            raise Code.MISSING_COLUMN(message, "X")
        for index, name in enumerate(names):
            if index in self._categories or not kind_of_numbers(found[name]):
                column, known = found[name].astype("category"), self._categories.get(index)
                found[name] = column.cat.set_categories(known) if known else column
        return pd.DataFrame({name: found[name] for name in names})

    def predict(self, X: Any) -> Array:
        run = getattr(self.booster, "inplace_predict", self.booster.predict)
        return np.asarray(run(self.features(X)), float)


class TrainedRegressor(RegressorMixin, Trained):  # type: ignore[misc]
    pass


class TrainedClassifier(ClassifierMixin, Trained):  # type: ignore[misc]
    def predict_proba(self, X: Any) -> Array:
        chances = super().predict(X)
        chances = np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
        if chances.shape[1] != len(self.classes_) or chances.min() < 0:
            raise Code.BAD_ESTIMATOR("The Booster's objective must give each class's probability.")
        return chances

    def predict(self, X: Any) -> Array:
        return np.asarray(self.predict_proba(X).argmax(axis=1))


def with_interface(estimator: Any, kind: str) -> Any:
    """The estimator itself; or for a Booster, frozen or not, a frozen classifier or regressor."""
    booster = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    if not (library_of(booster) and is_a(booster, "Booster")):
        return estimator
    wrapper = TrainedRegressor if kind == "regressor" else TrainedClassifier
    return FrozenEstimator(wrapper(booster))
