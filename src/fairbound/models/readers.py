"""Readers: what the fitted models make of each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from fairbound.core.types import Array
from fairbound.core.walk import Rule
from fairbound.errors import Code
from fairbound.models.portable.model import Portable, squashed
from fairbound.models.portable.programs import Compiled, Table
from fairbound.models.wrapping import transform

_MOST_CALIBRATED = 4000
FLOOR = 1e-4  # No probability counts as more certain than this.


def model_scores(final: Any, features: Any, classes: Array) -> Array:
    """A classifier's probabilities, or else its decision function, or else its decisions.

    There is one column per class, in the order of `classes`.
    """
    known = np.asarray(getattr(final, "classes_", classes)).tolist()
    positions = class_positions(known, classes)
    if hasattr(final, "predict_proba"):
        scores = np.asarray(final.predict_proba(features), float)
    elif hasattr(final, "decision_function") and _one_against_rest(final, len(known)):
        scores = np.asarray(final.decision_function(features), float)
        scores = softmax(scores if len(known) > 2 else np.outer(scores, [0, 1]), axis=1)
    else:
        scores = (np.asarray(final.predict(features))[:, None] == np.array(known, object)) * 1.0
    if known == classes.tolist():
        return scores
    widened = np.zeros((len(scores), len(classes) + 1))
    widened[:, positions] = scores
    if len(classes) in positions:  # A class that the table lacks is never the decision.
        kept = widened[:, :-1] + 1e-12
        return np.asarray(kept / kept.sum(axis=1, keepdims=True))
    return widened[:, :-1]


def class_positions(known: list[Any], classes: Array | list[Any]) -> list[int]:
    """Where each of an estimator's `known` classes is among the target's, or else after them."""
    labels = classes if isinstance(classes, list) else classes.tolist()
    strangers = [label for label in known if label not in labels]
    if strangers and not all(label in known for label in labels):
        raise Code.BAD_ESTIMATOR(
            f"The estimator predicts {strangers}, and the labels are {classes}."
        )
    return [len(labels) if label in strangers else labels.index(label) for label in known]


def _one_against_rest(final: Any, classes: int) -> bool:
    return classes == 2 or getattr(final, "decision_function_shape", "ovr") == "ovr"


def log_odds(scores: Array) -> Array:
    """The log odds of each class against the first, with one row per class but that one."""
    return np.asarray(np.log((scores.T[1:] + FLOOR) / (scores.T[0] + FLOOR), order="C"))


@dataclass(frozen=True)
class Calibration:
    """One slope and a bias per class on log odds, which undo class weights and overconfidence."""

    slope: float
    biases: Array

    def apply(self, odds: Array, out: Array) -> Array:
        """Write the chances into `out`, one row per class. This is most of a prediction's cost."""
        first, rest = out[0], out[1:]
        np.multiply(odds, self.slope, out=rest)
        rest += self.biases[:, None]
        np.exp(np.minimum(rest, 600.0, out=rest), out=rest)
        np.add(rest[0] if len(rest) == 1 else rest.sum(axis=0), 1.0, out=first)
        rest *= np.reciprocal(first, out=first)
        return out

    def graph(self, odds: Any) -> Any:
        shifted = odds * self.slope + self.biases[:, None]
        return squashed((shifted[[0]] * 0).stack(shifted), 2)


def calibrate(odds: Array, labels: Array, weights: Array | None = None) -> Calibration:
    """Fit by likelihood, pulled towards leaving the odds alone, and never reversing them."""
    from scipy.optimize import minimize

    odds = odds[:, :_MOST_CALIBRATED]
    classes, count = len(odds) + 1, odds.shape[1]
    truth = np.eye(classes)[:, labels[:count]]
    identity, weights = np.eye(classes)[0], np.ones(count) if weights is None else weights[:count]

    def loss(point: Array) -> tuple[float, Array]:
        chances = Calibration(point[0], point[1:]).apply(odds, np.empty(truth.shape))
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

    def read(self, X: Any) -> Array:
        return self.program.read(X) if isinstance(self.estimator, Portable) else self.ask(X)

    def ask(self, X: Any) -> Array:
        raise NotImplementedError

    def check(self, rule: Rule) -> None:
        """Raise unless plain data from a file makes a program whose reading suits the rule."""
        if isinstance(self.estimator, Portable):
            rule.decide(self._example(self.program.run(np.zeros((len(self.program.slots), 1)))))

    def _example(self, reading: Array) -> Array:
        return reading


class LeavesReader(ModelReader):
    """Reads each row's leaf in each tree."""

    def graph(self, table: Table) -> Any:
        return self.estimator.leaves(table)

    def _example(self, reading: Array) -> Array:
        """The last leaf of each tree, for which the rule too must have an entry."""
        trees = self.estimator.trees
        return np.maximum.reduceat(trees.places * (trees.children_left < 0), trees.starts)[None]


def class_chances(model: Portable, table: Table, classes: Array) -> Any:
    """What `model_scores` gives, in a graph."""
    known, chances = np.asarray(model.classes_).tolist(), model.graph(table)
    if known == classes.tolist():
        return chances
    positions = class_positions(known, classes)
    chances = np.eye(len(classes) + 1)[:-1, positions] @ chances
    return (chances + 1e-12) / (chances + 1e-12).sum() if len(classes) in positions else chances


@dataclass(frozen=True)
class ScoreReader(ModelReader):
    """Reads the estimator's own chance of each class."""

    classes: Array

    def ask(self, X: Any) -> Array:
        return model_scores(*transform(self.estimator, X), self.classes)

    def graph(self, table: Table) -> Any:
        return class_chances(self.estimator, table, self.classes)


@dataclass(frozen=True)
class LeafReader(LeavesReader):
    """Reads each row's leaf."""

    def read(self, X: Any) -> Array:
        return super().read(X).astype(np.intp, copy=False).ravel()

    def ask(self, X: Any) -> Array:
        tree, features = transform(self.estimator, X)
        return np.asarray(tree.apply(features))


@dataclass(frozen=True)
class BasisReader(ModelReader):
    """Reads 1 and the prediction. The search adds groups' chances and, for `slopes`, products."""

    centre: float = 0.0
    scale: float = 1.0
    slopes: bool = False

    def ask(self, X: Any) -> Array:
        return self.combine(model_predictions(*transform(self.estimator, X)), None)

    def graph(self, table: Table) -> Any:
        standard = (self.estimator.graph(table) - self.centre) / self.scale
        return (standard * 0 + 1).stack(standard)

    def combine(self, predictions: Array, groups: Array | None) -> Array:
        standard = (predictions[:, None] - self.centre) / self.scale
        columns = [np.ones_like(standard), standard]
        if groups is not None:
            columns += [groups, groups * standard] if self.slopes else [groups]
        return np.hstack(columns)


def model_predictions(final: Any, features: Any) -> Array:
    predictions = np.asarray(final.predict(features), float).ravel()
    if not np.isfinite(predictions).all():
        raise Code.BAD_ESTIMATOR("The estimator gave predictions that are NaN or infinite.")
    return predictions
