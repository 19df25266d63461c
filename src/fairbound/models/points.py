"""One score, one table of points and one cut-off."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule
from fairbound.errors import Code
from fairbound.models.basis import Basis
from fairbound.models.portable.features import Encoder, points
from fairbound.models.portable.programs import Table
from fairbound.models.readers import (
    FLOOR,
    Calibration,
    ModelReader,
    class_chances,
    log_odds,
    model_predictions,
    model_scores,
)
from fairbound.models.rules import CostRule, Shrunk
from fairbound.models.tracing import Feature
from fairbound.models.wrapping import stock_name, transform

_GIVE_ODDS = ("LogisticRegression", "BoostedClassifier", "ScorecardClassifier")


@dataclass(frozen=True)
class PointsReader(ModelReader):
    """Reads the model's own score, and then each row's points under each of some tables.

    That score is the log odds of the second of two classes, the chance of each of more, or 1 and a
    regressor's prediction.
    """

    classes: Array | None
    calibration: Calibration | None = None  # For more than two classes.
    basis: Basis | None = None
    tables: Array | None = None

    def ask(self, X: Any) -> Array:
        final, features = transform(self.estimator, X)
        own = self.own(plain_scores(final, features, self.classes))
        if self.basis is None or self.tables is None:
            return own
        return np.hstack([own, self.basis.points(X if X.ndim == 2 else features, self.tables)])

    def graph(self, table: Table) -> Any:
        model = self.estimator
        if self.classes is None:
            own = ((predictions := model.graph(table)) * 0 + 1).stack(predictions)
        elif model.steps[-1] in _GIVE_ODDS and len(self.classes) == len(model.classes_) == 2:
            own = model.scores(table)
        elif len(self.classes) == 2:
            own = np.array([[-1, 1]]) @ np.log(
                class_chances(model, table, self.classes).clip(FLOOR, 1)
            )
        else:
            logs = np.log(class_chances(model, table, self.classes) + FLOOR)
            own = logs[range(1, len(self.classes))] - logs[[0]]
        own = self.calibration.graph(own) if self.calibration else own
        if self.basis is None or self.tables is None:
            return own
        columns = [Feature(name) for name in model.names]
        return own.stack(points(Encoder(table, model.names), self.basis, self.tables, columns))

    def own(self, scores: Array) -> Array:
        if self.classes is None:
            return np.column_stack([np.ones(len(scores)), scores])
        if self.calibration is None:
            return scores
        return self.calibration.apply(scores.T, np.empty((len(self.classes), len(scores)))).T


def plain_scores(final: Any, features: Any, classes: Array | None) -> Array:
    """A regressor's predictions, or a column with the log odds of each class against the first."""
    if classes is None:
        return model_predictions(final, features)
    if stock_name(final) in _GIVE_ODDS and len(classes) == len(final.classes_) == 2:
        odds = final.decision_function(features)[:, None]
    else:
        odds = as_odds(model_scores(final, features, classes))
    if not np.isfinite(odds.sum()):
        raise Code.BAD_ESTIMATOR("The estimator gave scores that are NaN or infinite.")
    return np.asarray(odds)


def as_odds(chances: Array) -> Array:
    return log_odds(chances).T if chances.shape[1] > 2 else np.diff(np.log(chances.clip(FLOOR)))


@dataclass(frozen=True)
class CutoffRule:
    """Decide for the second class where a weighted sum of the reading is above the cut-off."""

    weights: Array
    cutoff: float

    @property
    def output_range(self) -> Array:
        return np.eye(2)

    def decide(self, reading: Array) -> Array:
        return np.asarray(reading @ self.weights > self.cutoff).astype(np.int8)

    def score(self, reading: Array) -> Array:
        return np.column_stack([np.zeros(len(reading)), reading @ self.weights])


def trim(reader: Reader, rules: Sequence[Rule]) -> tuple[Reader, list[Rule]]:
    """The same decisions, from a reader that keeps only the tables which these rules use."""
    if not isinstance(reader, PointsReader) or reader.tables is None:
        return reader, list(rules)
    inner: list[Any] = [rule.rule if isinstance(rule, Shrunk) else rule for rule in rules]
    name = "costs" if isinstance(inner[0], CostRule) else "weights"
    weights = np.column_stack([getattr(rule, name) for rule in inner])
    own = len(weights) - reader.tables.shape[1]
    used = np.flatnonzero(weights[own:].any(axis=1) & reader.tables.any(axis=0))
    kept = [*range(own), *(own + used)]
    inner = [replace(rule, **{name: getattr(rule, name)[kept]}) for rule in inner]
    pairs = zip(rules, inner, strict=True)
    rules = [replace(old, rule=new) if isinstance(old, Shrunk) else new for old, new in pairs]
    if not len(used):
        return replace(reader, basis=None, tables=None), rules
    return replace(reader, tables=reader.tables[:, used]), rules
