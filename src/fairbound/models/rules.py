"""Decision rules. They are plain arrays, so that a saved model holds no code."""

from dataclasses import dataclass

import numpy as np

from fairbound.core.evidence import as_chances
from fairbound.core.types import Array
from fairbound.core.walk import Rule

_TIE = 1.234e-4  # Of the largest cost. It must outweigh rounding in a model of single precision.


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
