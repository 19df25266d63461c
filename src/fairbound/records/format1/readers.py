"""Readers that only files of format 1 hold. They ask a model of the groups about each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.models.portable.features import Encoder
from fairbound.models.portable.model import Portable
from fairbound.models.portable.programs import Table
from fairbound.models.readers import (
    FLOOR,
    BasisReader,
    Calibration,
    ModelReader,
    class_chances,
    log_odds,
    model_predictions,
    model_scores,
)
from fairbound.models.tracing import Feature
from fairbound.models.wrapping import stock_name, transform


@dataclass(frozen=True)
class Membership:
    """A linear estimate of each group's chance given the features, plus a shift for each label.

    Beside a `Portable`, its `encoder` is the list of the features that it reads.
    """

    encoder: Any
    means: Array  # Stand in for missing values.
    weights: Array
    shifts: Array

    def predict(self, features: Any) -> Array:
        """One row per group, one column per row of the table, before the shift for its label."""
        matrix = _matrix(features, self.encoder)
        with np.errstate(invalid="ignore"):
            chances = np.asarray(self.weights.T @ matrix.T)
        if not np.isfinite(chances.sum()):
            chances = np.asarray(self.weights.T @ _filled(matrix, self.means).T)
        return chances

    def graph(self, table: Table, model: Portable) -> Any:
        features: Sequence[Feature] = self.encoder
        matrix = Encoder(table, model.names, finite=True).rows(features)
        return self.weights.T @ np.isnan(matrix).op("Where", self.means[:, None], matrix)


def _matrix(features: Any, encoder: Any) -> Any:
    features = encoder.transform(features) if encoder else features
    if isinstance(features, pd.DataFrame):
        return features.to_numpy(float, na_value=np.nan)
    return features.tocsr() if sparse.issparse(features) else np.asarray(features, float)


def _filled(matrix: Any, means: Any) -> Any:
    if not sparse.issparse(matrix):
        return np.where(np.isfinite(matrix), matrix, means)
    filled = matrix.astype(float)
    gaps = ~np.isfinite(filled.data)
    filled.data[gaps] = np.broadcast_to(means, filled.shape[1])[filled.indices[gaps]]
    return filled


@dataclass(frozen=True)
class CellReader(ModelReader):
    """Reads the chance of each label, then of each together with each group."""

    classes: Array
    calibration: Calibration
    membership: Membership | None

    def ask(self, X: Any) -> Array:
        final, features = transform(self.estimator, X)
        if self._gives_odds(stock_name(final), final):
            odds = np.clip(final.decision_function(features), np.log(FLOOR), -np.log(FLOOR))[None]
        else:
            odds = log_odds(model_scores(final, features, self.classes))
        if not np.isfinite(odds.sum()):
            raise Code.BAD_ESTIMATOR("The estimator gave scores that are NaN or infinite.")
        cells = [self.calibration.apply(odds, np.empty((len(self.classes), odds.shape[1])))]
        if self.membership:
            pairs = zip(self.membership.predict(features), self.membership.shifts.T, strict=True)
            cells += [(group + shifts[:, None]).clip(0, 1) * cells[0] for group, shifts in pairs]
        return np.concatenate(cells).T

    def graph(self, table: Table) -> Any:
        model = self.estimator
        if self._gives_odds(model.steps[-1], model):
            scores = model.scores(table)
            odds = scores.clip(np.log(FLOOR), -np.log(FLOOR)) + 0 * scores
        else:
            logs = np.log(class_chances(model, table, self.classes) + FLOOR)
            odds = logs[range(1, len(self.classes))] - logs[[0]]
        labels = self.calibration.graph(odds)
        if self.membership is None:
            return labels
        groups, shifts = self.membership.graph(table, model), enumerate(self.membership.shifts.T)
        return labels.stack(*((groups[[g]] + s[:, None]).clip(0, 1) * labels for g, s in shifts))

    def _gives_odds(self, name: str, final: Any) -> bool:
        return name == "LogisticRegression" and len(self.classes) == len(final.classes_) == 2


@dataclass(frozen=True)
class GroupReader(BasisReader):
    """Reads 1, the prediction, each group's chance and, with `slopes`, their products."""

    membership: Membership | None = None

    def ask(self, X: Any) -> Array:
        final, features = transform(self.estimator, X)
        known = self.membership
        groups = known.predict(features).T + known.shifts if known else None
        return self.combine(model_predictions(final, features), groups)

    def graph(self, table: Table) -> Any:
        own = super().graph(table)
        if self.membership is None:
            return own
        groups = self.membership.graph(table, self.estimator) + self.membership.shifts.T
        return own.stack(groups, *[groups * own[[1]]] * self.slopes)
