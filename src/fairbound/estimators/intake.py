"""Check an estimator's parameters and its data, and split the rows. Nothing is trained here."""

import numbers
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import get_tags

from fairbound._types import Array
from fairbound.estimators.guards import check_estimator, check_reads_no_withheld, in_frozen_order
from fairbound.estimators.job import Job, check_safety_rows
from fairbound.estimators.named import named_model
from fairbound.inputs.fingerprint import fingerprint
from fairbound.inputs.frames import as_column, as_features, check_aligned, look_up_columns
from fairbound.inputs.own import OwnMeasures
from fairbound.inputs.problem import find_sensitive, pose
from fairbound.inputs.settings import Settings, check_choice, check_meaning, check_settings
from fairbound.inputs.withholding import choose_columns
from fairbound.language.resolve import Target
from fairbound.safety.shuffle import Seed, split
from fairbound.selection.families import check_optimizer
from fairbound.selection.interface import STRATEGIES

_TRIED_ROWS = 200
# By table, the seed that a forecast drew. Another draw would test on rows that the forecast read.
FORECAST_SEEDS: dict[str, int] = {}


class Intake(MetaEstimatorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Turns the arguments of `fit` into a `Job`, or raises. It never changes the estimator."""

    _plain_objective: ClassVar[str]

    @abstractmethod
    def _read_target(self, y: "pd.Series[Any]", settings: Settings) -> tuple[Target, Array, Array]:
        """The target, the labels as the test sees them, and as the estimator does."""

    def _new_job(self, X: Any, y: Any, sensitive_features: Any, safety_rows: Any) -> Job:
        """The job of a fit or a forecast. A saved model is verified without these refusals."""
        if self.optimizer == "threshold" and not self.group_blind:
            raise ValueError(
                "optimizer='threshold' keeps sensitive columns from the model, and "
                "group_blind=False would let it use them. Leave one of the two out."
            )
        job = self._job(X, y, sensitive_features, safety_rows)
        problem = job.problem
        check_meaning(problem.settings, getattr(self, "pos_label", None), problem.target.classes)
        return job

    def _job(self, X: Any, y: Any, sensitive_features: Any, safety_rows: Any) -> Job:
        """Check everything, and split the rows."""
        settings = self._settings()
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        features = as_features(X)
        sensitive_features = look_up_columns(sensitive_features, features)
        sensitive, known = find_sensitive(settings, sensitive_features, features)
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        column = as_column(y, "y")
        check_aligned(X=X, y=y, sensitive_features=sensitive_features, safety_rows=safety_rows)
        if len(column) < 2:
            raise ValueError(f"The table has {len(column)} sample(s), and a fit needs more rows.")
        target, labels, own_labels = self._read_target(column, settings)
        _check_target_is_not_a_feature(features, column)
        problem = pose(settings, target, sensitive, known=known, rows=len(labels))

        extra = sensitive.values() if sensitive_features is not None else ()
        coded = target.classes is not None
        seed = Seed(settings.seed, fingerprint(features, labels, extra, coded=coded))
        if self.random_state is None and seed.fingerprint in FORECAST_SEEDS:
            seed = seed._replace(random_state=FORECAST_SEEDS[seed.fingerprint])
            problem = replace(problem, settings=replace(settings, seed=seed.random_state))
        mask = check_safety_rows(safety_rows)
        fraction = self.safety_fraction if problem.plans else 0.0
        candidates, safety = split(len(labels), seed, safety_fraction=fraction, safety_rows=mask)
        if not problem.plans and mask is None and not self._tunes():
            candidates = np.arange(len(labels))  # A plain fit gets the rows in their own order.
        columns = choose_columns(features, sensitive if self._is_blind() else {}, candidates)
        check_reads_no_withheld(self._inner(), columns)
        columns = in_frozen_order(self._inner(), columns)
        own = OwnMeasures(settings.measures, own_labels, features, target.classes)
        if settings.measures:  # A faulty measure should raise before any training.
            sample = own.take(candidates[:_TRIED_ROWS])
            sample(sample.y)
        return Job(problem, features, own, labels, seed, columns, candidates, safety)

    def _settings(self) -> Settings:
        fraction = self.safety_fraction
        if not isinstance(fraction, numbers.Real) or not 0 < float(fraction) < 1:
            raise ValueError(f"safety_fraction must be between 0 and 1; got {fraction!r}.")
        check_choice("strategy", self.strategy, STRATEGIES)
        check_choice("group_blind", self.group_blind, (True, False))
        if not isinstance(self.minimize, str):
            raise ValueError(
                f"minimize must be text, such as {self._plain_objective!r}; got {self.minimize!r}."
            )
        if isinstance(self.constraints, Iterator):
            raise ValueError(
                "constraints is an iterator, which a second fit would find empty. Pass a list."
            )
        inner = self._inner()
        check_estimator(inner, get_tags(self).estimator_type)
        check_optimizer(self.optimizer, inner)
        return check_settings(
            constraints=self.constraints,
            delta=self.delta,
            inequality=self.inequality,
            safety_test=self.safety_test,
            randomized=getattr(self, "randomized", False),
            measures=self.measures,
            random_state=self.random_state,
            minimize=self.minimize,
        )

    def _inner(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        return named_model("boosted", regression=get_tags(self).estimator_type == "regressor")

    def _is_blind(self) -> bool:
        return bool(self.group_blind or self.optimizer == "threshold")

    def _tunes(self) -> bool:
        """Whether a fit with no constraints is asked for more than the estimator's own rule."""
        return bool(self.minimize != self._plain_objective or self.optimizer != "auto")


def _check_target_is_not_a_feature(X: Any, y: "pd.Series[Any]") -> None:
    if (
        isinstance(X, pd.DataFrame)
        and isinstance(y.name, str)
        and y.name in X
        and X[y.name].equals(y)
    ):
        raise ValueError(
            f"X holds the target column {y.name!r}, so the model would learn to copy it. Pass "
            f"X.drop(columns={y.name!r})."
        )
