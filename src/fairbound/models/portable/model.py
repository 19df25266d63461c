"""A fitted estimator, with its encoders, as plain data."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairbound.core.types import Array
from fairbound.models.basis import Basis
from fairbound.models.portable.features import Encoder, points
from fairbound.models.portable.graph import Value
from fairbound.models.portable.programs import Compiled, Table
from fairbound.models.portable.trees import Trees
from fairbound.models.tracing import Feature

Link = Literal["identity", "exp", "logit", "each", "mean"]
MOST_FEATURES = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Portable(Compiled):
    """Scores that are a constant plus what trees, weights and a table of points make of features.

    The `link` turns scores into outputs. For "logit" and "each", one score is the second class's.
    """

    names: tuple[str, ...]  # The columns that it gets.
    steps: tuple[str, ...]  # The classes that it was made from.
    features: list[Feature]
    guards: list[Feature]  # A row cannot be read if one of these is NaN.
    classes_: Array | None
    link: Link
    constant: Array
    trees: Trees | None = None
    weights: Array | None = None
    basis: Basis | None = None
    table: Array | None = None
    complete: bool = False  # Whether its trees need every feature to be a finite number.

    def __post_init__(self) -> None:
        if self.link not in get_args(Link):
            raise ValueError(f"the link {self.link!r} is unknown")
        if len(self.features) > MOST_FEATURES:
            raise ValueError(f"it has more than {MOST_FEATURES:,} features")
        if self.trees:
            self.trees.check(len(self.features), len(self.constant))

    def __repr__(self) -> str:
        return f"Portable({', '.join(self.steps)})"

    def predict_proba(self, X: Any) -> Any:
        """The estimator's own chance of each class, uncertified. For a `Table`, in its graph."""
        if isinstance(X, Table):
            return self.graph(X)
        rows = X if hasattr(X, "shape") else pd.DataFrame(X)
        named = set(self.names) <= set(getattr(rows, "columns", ()))
        return self.program.read(rows[list(self.names)] if named else rows)

    def predict(self, X: Any) -> Any:
        """The estimator's own class or number, which is not certified."""
        outputs = self.predict_proba(X)
        return outputs.T[0] if self.classes_ is None else self.classes_[outputs.argmax(axis=1)]

    def graph(self, table: Table) -> Any:
        scores, count = self.scores(table), len(self.constant)
        if self.link == "mean" and self.trees:
            scores = scores / len(self.trees.roots)
        elif self.link == "exp":
            scores = np.exp(scores)
        elif self.link == "each" and count > 1:  # Each class against the rest.
            scores = 0 - np.log(1 + np.exp(0 - scores))
        return (squashed(scores, count) if self.link in ("logit", "each") else scores).T

    def scores(self, table: Table) -> Any:
        scores = self.constant[:, None]
        if self.trees:
            features = self.encode(table)
            scores = self.trees.scores(features, len(self.features), len(self.constant)) + scores
            scores = scores + (features * 0).sum() if self.complete else scores
        if self.weights is not None:
            scores = scores + self._reader(table).weighted(self.features, self.weights)
        if self.basis and self.table is not None:
            scores = scores + points(self._reader(table), self.basis, self.table, self.features)
        return self.guarded(table, scores)

    def apply(self, table: Table) -> Any:
        assert self.trees
        leaves = self.trees.leaves(features := self.encode(table), len(self.features))
        return self.guarded(table, leaves + (features * 0).sum() if self.complete else leaves).T

    def encode(self, table: Table) -> Any:
        return self._reader(table).rows(self.features)

    def _reader(self, table: Table) -> Encoder:
        return Encoder(table, self.names, finite="TableEncoder" in self.steps)

    def guarded(self, table: Table, rows: Any) -> Any:
        """NaN for a case with a category that the estimator would refuse."""
        return rows + self._reader(table).rows(self.guards).sum() if self.guards else rows


def squashed(odds: Any, count: int) -> Any:
    """The chance of every class, from the log odds of each or of the second alone."""
    odds = odds if count > 1 else np.vstack([odds * 0, odds])
    return odds.op("Softmax", axis=0) if isinstance(odds, Value) else softmax(odds, axis=0)
