"""Readers: what the fitted models make of each row.

Asked about a `Table` in place of rows, a `Portable` answers with values in a graph. So the same
arithmetic reads any estimator, and writes the program that reads plain data.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbound.core.types import Array
from fairbound.core.walk import Rule
from fairbound.errors import Code
from fairbound.models.portable.model import Portable, squashed
from fairbound.models.portable.programs import Compiled, Table, Value
from fairbound.models.wrapping import transform

_MOST_CALIBRATED = 4000
FLOOR = 1e-4  # No probability counts as more certain than this.


def finite(outputs: Any) -> Any:
    """An estimator's outputs as floats. A program checks its own."""
    if isinstance(outputs, Value):
        return outputs
    if not np.isfinite(outputs := np.asarray(outputs, float)).all():
        raise Code.BAD_ESTIMATOR("The estimator gave outputs that are NaN or infinite.")
    return outputs


def model_predictions(final: Any, features: Any) -> Array:
    return np.ravel(finite(final.predict(features)))


def model_scores(final: Any, features: Any, classes: Array) -> Any:
    """A classifier's probabilities, or else its decision function, or else its decisions.

    There is one column per class, in the order of `classes`.
    """
    known = np.asarray(getattr(final, "classes_", classes)).tolist()
    positions = class_positions(known, classes)
    pairwise = len(known) > 2 and getattr(final, "decision_function_shape", "ovr") != "ovr"
    if hasattr(final, "predict_proba"):
        scores = finite(final.predict_proba(features))
    elif hasattr(final, "decision_function") and not pairwise:
        margins = np.atleast_2d(finite(final.decision_function(features)).T)
        scores = squashed(margins, len(margins)).T
    else:
        scores = (np.asarray(final.predict(features))[:, None] == np.array(known, object)) * 1.0
    if known == classes.tolist():
        return scores
    scores = scores @ np.eye(len(classes) + 1)[positions, :-1]
    if len(classes) not in positions:
        return scores
    # A class that the table lacks is never the decision.
    return (scores + 1e-12) / ((scores + 1e-12) @ np.ones((len(classes), 1)))


def class_positions(known: list[Any], classes: Array) -> list[int]:
    """Where each of an estimator's `known` classes is among the target's, or else after them."""
    labels = np.asarray(classes, object).tolist()
    strangers = [label for label in known if label not in labels]
    if strangers and not all(label in known for label in labels):
        raise Code.BAD_ESTIMATOR(f"The estimator predicts {strangers}. The labels are {labels}.")
    return [len(labels) if label in strangers else labels.index(label) for label in known]


@dataclass(frozen=True)
class Calibration:
    """One slope and a bias per class on log odds, which undo class weights and overconfidence."""

    slope: float
    biases: Array

    def apply(self, odds: Any) -> Any:
        """A row of chances for each class, from a row of log odds for each but the first."""
        return squashed(np.vstack([odds[[0]] * 0, odds * self.slope + self.biases[:, None]]), 2)


def calibrate(odds: Array, labels: Array, weights: Array | None = None) -> Calibration:
    """Fit by likelihood, pulled towards leaving the odds alone, and never reversing them."""
    from scipy.optimize import minimize

    odds = np.ascontiguousarray(odds[:, :_MOST_CALIBRATED])
    classes, count = len(odds) + 1, odds.shape[1]
    truth = np.eye(classes)[:, labels[:count]]
    identity, weights = np.eye(classes)[0], np.ones(count) if weights is None else weights[:count]

    def loss(point: Array) -> tuple[float, Array]:
        chances = Calibration(point[0], point[1:]).apply(odds)
        excess, moved = (chances - truth)[1:] * weights, point - identity
        value = moved @ moved - np.log((chances * truth).sum(axis=0) + 1e-300) @ weights
        slope = np.append((excess * odds).sum(), excess.sum(axis=1)) + 2 * moved
        return value / count, slope / count

    bounds = [(0.05, 20.0), *[(-100.0, 100.0)] * (classes - 1)]
    options = {"maxiter": 20, "gtol": 1e-3}
    best = minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Calibration(float(best[0]), best[1:])


@dataclass(frozen=True)
class ModelReader(Compiled):
    """Reads by asking its estimator or, if that is `Portable`, by running its own graph."""

    estimator: Any

    def read(self, X: Any) -> Any:
        return self.program.read(X) if isinstance(self.estimator, Portable) else self.ask(X)

    def ask(self, X: Any) -> Any:
        raise NotImplementedError

    def graph(self, table: Table) -> Any:
        return self.ask(table)

    def check(self, rule: Rule) -> None:
        """Raise unless plain data from a file makes a program whose reading suits the rule."""
        reading = self.program.run(np.zeros((len(self.program.slots), 1)))
        if isinstance(self, LeavesReader):  # The rule must have an entry for each tree's last leaf.
            trees = self.estimator.trees
            leaves = np.arange(len(trees.value)) * (trees.children_left < 0)
            reading = (np.maximum.reduceat(leaves, trees.starts) - trees.starts)[None]
        rule.decide(reading)


@dataclass(frozen=True)
class ScoreReader(ModelReader):
    """Reads the estimator's own chance of each class."""

    classes: Array

    def ask(self, X: Any) -> Any:
        return model_scores(*transform(self.estimator, X), self.classes)


class LeavesReader(ModelReader):
    """Reads each row's leaf in each tree."""

    def read(self, X: Any) -> Array:
        return np.asarray(super().read(X), np.int32, order="F")

    def ask(self, X: Any) -> Any:
        trees, features = transform(self.estimator, X)
        return trees.apply(features)


class LeafReader(LeavesReader):
    """Reads each row's leaf in the only tree."""

    def read(self, X: Any) -> Array:
        return super().read(X).ravel()
