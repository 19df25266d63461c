"""Readers that only files of format 1 hold. They ask a model of the groups about each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.models.portable.model import Encoder, Portable
from fairbound.models.portable.programs import Table
from fairbound.models.readers import FLOOR, Calibration, ModelReader, finite, model_scores
from fairbound.models.rules import plain_scores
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

    def read(self, final: Any, features: Any) -> Any:
        """One row per group, one column per row of the table, before the shift for its label."""
        if isinstance(features, Table):
            return self._graph(features, final)
        matrix = _matrix(features, self.encoder)
        with np.errstate(invalid="ignore"):
            chances = np.asarray(self.weights.T @ matrix.T)
        if not np.isfinite(chances.sum()):
            chances = np.asarray(self.weights.T @ _filled(matrix, self.means).T)
        return chances

    def _graph(self, table: Table, model: Portable) -> Any:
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

    def ask(self, X: Any) -> Any:
        final, features = transform(self.estimator, X)
        planned = isinstance(X, Table)
        kind = final.steps[-1] if planned else stock_name(final)
        if kind == "LogisticRegression" and len(self.classes) == len(final.classes_) == 2:
            scores = final.scores(X) if planned else finite(final.decision_function(features))[None]
            odds = scores.clip(np.log(FLOOR), -np.log(FLOOR)) + 0 * scores
        else:
            logs = np.log(model_scores(final, features, self.classes).T + FLOOR)
            odds = logs[list(range(1, len(self.classes)))] - logs[[0]]
        labels = self.calibration.apply(odds)
        if self.membership is None:
            return labels.T
        groups, shifts = self.membership.read(final, features), enumerate(self.membership.shifts.T)
        cells = ((groups[[g]] + shift[:, None]).clip(0, 1) * labels for g, shift in shifts)
        return np.vstack([labels, *cells]).T


@dataclass(frozen=True)
class GroupReader(ModelReader):
    """Reads 1, the prediction, each group's chance and, with `slopes`, their products."""

    centre: float = 0.0
    scale: float = 1.0
    membership: Membership | None = None
    slopes: bool = False

    def ask(self, X: Any) -> Any:
        final, features = transform(self.estimator, X)
        standard = (plain_scores(final, features, None).T - self.centre) / self.scale
        rows = [standard * 0 + 1, standard]
        if self.membership is not None:
            groups = self.membership.read(final, features) + self.membership.shifts.T
            rows += [groups, groups * standard] if self.slopes else [groups]
        return np.vstack(rows).T
