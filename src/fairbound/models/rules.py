"""Decision rules, among them one score and its points against a cut-off. They hold no code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairbound.core.evidence import as_chances
from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule
from fairbound.models.basis import Basis
from fairbound.models.portable.model import Encoder, points
from fairbound.models.portable.programs import Table
from fairbound.models.readers import FLOOR, Calibration, ModelReader, finite, model_scores
from fairbound.models.tracing import Feature
from fairbound.models.wrapping import stock_name, transform

_TIE = 1.234e-4  # Of the largest cost. It must outweigh rounding in a model of single precision.
_GIVE_ODDS = ("LogisticRegression", "BoostedClassifier", "ScorecardClassifier")


@dataclass(frozen=True)
class LeafRule:
    """A chance of each class for every node of a tree. The reading is each row's leaf."""

    chances: Array
    rates: Array  # Each node's share of each label, which orders rows with the same decision.

    @property
    def output_range(self) -> Array:
        return np.unique(self.chances, axis=0)

    def decide(self, reading: Array) -> Array:
        if (self.chances.max(axis=1) == 1).all():
            return np.asarray(self.chances.argmax(axis=1).take(reading))
        return self.chances.take(reading, axis=0)

    def score(self, reading: Array) -> Array:
        return np.asarray((0.6 * self.chances + 0.4 * self.rates).take(reading, axis=0))


@dataclass(frozen=True)
class CostRule:
    """Decide for the class of least expected cost. The reading is each cell's chance."""

    costs: Array

    @property
    def output_range(self) -> Array:
        return np.eye(self.costs.shape[1])

    def decide(self, reading: Array) -> Array:
        if self.costs.shape[1] == 2:
            return np.asarray(reading @ (self.costs[:, 0] - self.costs[:, 1]) > 0).astype(np.int8)
        return np.asarray(self.score(reading).argmax(axis=1))

    def score(self, reading: Array) -> Array:
        return np.asarray(reading @ -self.costs)


@dataclass(frozen=True)
class ChanceRule:
    """The estimator's own output, unchanged: the reading is each row's chance of each class."""

    classes: int
    randomized: bool

    @property
    def output_range(self) -> Array:
        return np.eye(self.classes)

    def decide(self, reading: Array) -> Array:
        return reading if self.randomized else np.asarray(reading.argmax(axis=1))

    def score(self, reading: Array) -> Array:
        return reading


@dataclass(frozen=True)
class Shrunk:
    """Follow `rule` with chance `span`, and otherwise draw a class from `base`.

    Its chances stay in a short range that is known beforehand, so the test's margin is small.
    """

    rule: Rule
    base: Array
    span: float

    @property
    def output_range(self) -> Array:
        return (1 - self.span) * self.base + self.span * self.rule.output_range

    def decide(self, reading: Array) -> Array:
        chances = as_chances(self.rule.decide(reading), len(self.base))
        return (1 - self.span) * self.base + self.span * chances

    def score(self, reading: Array) -> Array:
        return self.rule.score(reading)


@dataclass(frozen=True)
class LinearRule:
    """A number: a weighted sum of the reading's columns, clipped to `output_range`."""

    weights: Array
    output_range: Array

    def decide(self, reading: Array) -> Array:
        return np.clip(self.score(reading), self.output_range[0], self.output_range[1])

    def score(self, reading: Array) -> Array:
        return np.asarray(reading @ self.weights)


@dataclass(frozen=True)
class LeafValues:
    """A number for every node of a tree. The reading is each row's leaf."""

    values: Array

    @property
    def output_range(self) -> Array:
        return np.array([self.values.min(), self.values.max()])

    def decide(self, reading: Array) -> Array:
        return self.values.take(reading)

    score = decide


def untied(costs: Array) -> Array:
    """A small, distinct charge for each decision, to add to costs under which classes may tie.

    Rounding differs between a batch and a single row, and would decide an exact tie.
    """
    classes = np.arange(costs.shape[1])
    return np.asarray(np.sqrt(classes / len(classes)) * _TIE * np.abs(costs).max())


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

    def ask(self, X: Any) -> Any:
        final, features = transform(self.estimator, X)
        own = plain_scores(final, features, self.classes)
        if self.classes is None:
            own = np.hstack([own * 0 + 1, own])
        elif self.calibration:
            own = self.calibration.apply(own.T).T
        if self.basis is None or self.tables is None:
            return own
        if isinstance(X, Table):
            columns = [Feature(name) for name in final.names]
            added = points(Encoder(X, final.names), self.basis, self.tables, columns).T
        else:
            added = self.basis.points(X if X.ndim == 2 else features, self.tables)
        return np.hstack([own, added])


def plain_scores(final: Any, features: Any, classes: Array | None) -> Any:
    """A column of predictions, or one with the log odds of each class against the first."""
    planned = isinstance(features, Table)
    if classes is None:
        return final.graph(features) if planned else finite(final.predict(features)).reshape(-1, 1)
    kind = final.steps[-1] if planned else stock_name(final)
    if kind not in _GIVE_ODDS or not len(classes) == len(final.classes_) == 2:
        return as_odds(model_scores(final, features, classes), len(classes))
    odds = final.scores(features) if planned else finite(final.decision_function(features))[None]
    return odds.T


def as_odds(chances: Any, count: int = 0) -> Any:
    count = count or chances.shape[1]
    logs = np.log(chances + FLOOR if count > 2 else chances.clip(FLOOR, np.inf))
    return logs @ (np.eye(count)[:, 1:] - np.eye(count)[:, :1])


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
