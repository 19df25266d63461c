"""What selection is given, and what it hands to the safety test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from fairbound._rows import take
from fairbound._types import Array
from fairbound.language.groups import Group
from fairbound.outlook.margins import Moments, Outlook, Prediction
from fairbound.safety.evidence import Rows

STRATEGIES = ("sequence", "doubled", "two-term")


def plain_labels(classes: Sequence[Any]) -> Array:
    """Labels that any estimator takes: those such as intervals or dates become text."""
    return np.array([c if isinstance(c, str | int | float) else str(c) for c in classes])


class OwnValues(Protocol):
    """The user's own measures on some rows: for each class, or for the given numbers."""

    def take(self, positions: Array | slice) -> OwnValues: ...
    def __call__(self, predictions: Array | None = None) -> dict[str, Array]: ...


@dataclass(frozen=True)
class Training:
    """The candidate rows, in shuffled order. `X` has the estimator's columns only."""

    X: Any
    y: Array  # The user's own labels.
    rows: Rows
    own: OwnValues
    groups: Sequence[Group]  # Those that the constraints and the objective name.
    smallest_share: float = 1.0  # Of these rows, in the smallest set that a constraint measures.

    @property
    def classes(self) -> Array:
        """The labels, as `y` has them."""
        return plain_labels(self.rows.target.classes or ())

    def take(self, positions: Array | slice) -> Training:
        X, rows, own = take(self.X, positions), self.rows.take(positions), self.own.take(positions)
        return Training(X, self.y[positions], rows, own, self.groups, self.smallest_share)

    def membership(self) -> Array:
        """Whether each row is in each group."""
        masks = np.array([group.mask for group in self.groups], bool)
        return masks.T[self.rows.profiles] if self.groups else np.empty((len(self.y), 0), bool)


@dataclass(frozen=True)
class Goal:
    """The test that is coming. Of the safety rows, only their number is known."""

    outlook: Outlook
    safety_rows: int
    randomized: bool
    strategy: str

    def predict(self, moments: Moments, seen: int) -> Prediction:
        """The prediction, with the margin that the strategy asks for."""
        prediction = self.outlook.predict(moments, rows=self.safety_rows, seen=seen)
        if self.strategy == "sequence":
            return prediction
        other = prediction
        if self.strategy == "two-term":
            other = self.outlook.predict(moments, rows=seen, seen=seen)
        return prediction._replace(margin=prediction.margin + other.margin)


class Reader(Protocol):
    """The fitted models. What they say about each row is worked out once, for all rules."""

    def read(self, X: Any) -> Array: ...


class Rule(Protocol):
    """Turns a reading into outputs, each from its own row alone."""

    @property
    def reach(self) -> Array:
        """What the rule could output for any row at all; see `Outputs`."""

    def decide(self, reading: Array) -> Array:
        """Class codes, rows of class probabilities, or numbers."""

    def score(self, reading: Array) -> Array:
        """How strongly each class is favoured; in regression, the prediction before clipping."""


class Candidate(NamedTuple):
    """A rule, with its predicted objective and the normal score of its chance to pass."""

    rule: Rule
    objective: float
    caution: float


class Proposal(NamedTuple):
    """Candidates in the order of testing, and the best rule with no constraint."""

    candidates: list[Candidate]
    plain: Rule
    history: Any = None  # The optimizer's own record, if it keeps one.


class Family(Protocol):
    """A fitted estimator, and the rules that can be built on it."""

    @property
    def estimator(self) -> Any: ...
    @property
    def reader(self) -> Reader: ...
    def propose(self, goal: Goal) -> Proposal: ...
