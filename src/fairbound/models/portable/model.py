"""A fitted estimator, with its encoders and tables of points, as plain data and as a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairbound.core.types import Array
from fairbound.models.basis import CATEGORIES, CURVE, LINE, Basis
from fairbound.models.portable.programs import FIRST, MISSING, Compiled, Slot, Table, Value
from fairbound.models.portable.trees import Trees
from fairbound.models.tracing import Feature

_MOST_LOOKUPS = 5_000_000
Link = Literal["identity", "exp", "logit", "each", "mean"]
MOST_FEATURES = 2000


@dataclass(frozen=True)
class Encoder:
    """Makes features from the columns with these names. To be `finite`, infinities are missing."""

    table: Table
    names: Sequence[str]
    finite: bool = False

    def rows(self, features: Sequence[Feature]) -> Any:
        """A row for each feature."""
        slots, lookups = self._lookups(features)
        coded, parts = np.array([f.levels is not None for f in features]), []
        if numbers := [f for f in features if f.levels is None]:
            cells: Any = self.table.cells([slot for slot in slots if slot.categories is None])
            cells = cells + 0 * cells if self.finite else cells
            lines = np.array([[[f.missing], [f.scale], [f.shift]] for f in numbers])
            fills, scale, shift = lines.swapaxes(0, 1)
            cells = cells if np.isnan(fills).all() else np.isnan(cells).op("Where", fills, cells)
            parts.append(cells * scale + shift if any(f.scalers for f in numbers) else cells)
        if lookups:
            parts.append(self._look_up([s for s in slots if s.categories is not None], lookups))
        order = np.argsort(np.argsort(coded, kind="stable"))
        return np.vstack(parts)[order] if len(parts) > 1 else parts[0]

    def weighted(self, features: Sequence[Feature], weights: Array) -> Any:
        """`weights @ rows(features)`, with one look-up for all the features of a text column."""
        coded, parts = np.array([f.levels is not None for f in features]), []
        if numbers := [f for f in features if f.levels is None]:
            parts.append(weights[:, ~coded] @ self.rows(numbers))
        slots, lookups = self._lookups([f for f in features if f.levels is not None])
        sums: dict[Slot, Any] = {}
        for slot, lookup, weight in zip(slots, lookups, weights.T[coded], strict=True):
            sums[slot] = sums.get(slot, 0.0) + np.outer(lookup, weight)
        parts += [self._look_up(list(sums), list(sums.values())).sum().T] if sums else []
        return sum(parts[1:], parts[0])

    def _look_up(self, slots: list[Slot], lookups: list[Array]) -> Any:
        starts = np.cumsum([0, *map(len, lookups)])[:-1, None]
        return (self.table.cells(slots) + starts).pick(np.concatenate(lookups))

    def _lookups(self, features: Sequence[Feature]) -> tuple[list[Slot], list[Array]]:
        """Each feature's slot; and for each that reads categories, its value by their codes."""
        levels: dict[str, dict[Any, int]] = {feature.name: {} for feature in features}
        for name, category in ((f.name, c) for f in features for c in f.levels or ()):
            if category is not None:
                levels[name].setdefault(category, FIRST + len(levels[name]))
        if sum(len(levels[feature.name]) for feature in features) > _MOST_LOOKUPS:
            raise ValueError("it has too many categories")
        places, slots, lookups = {name: place for place, name in enumerate(self.names)}, [], []
        for feature in features:
            known, values = levels[feature.name], dict(feature.levels or {})
            categories = None if feature.levels is None else tuple(known)
            slots.append(Slot(places[feature.name], feature.name, categories, feature.date))
            if categories is not None:
                lookup = np.full(FIRST + len(known), feature.unseen, float)
                lookup[MISSING] = values.pop(None, feature.missing)
                lookup[[known[category] for category in values]] = list(values.values())
                lookups.append(lookup * feature.scale + feature.shift)
        return slots, lookups


def points(encoder: Encoder, basis: Basis, tables: Array, features: Sequence[Feature]) -> Any:
    """What `Basis.points` gives for these features, with a row for each table."""
    tables = tables.reshape(basis.size, -1)
    total: Any = np.zeros((tables.shape[1], 1))
    coded, numbers, ramps, slopes, gaps = (list[Any]() for _ in range(5))
    columns = zip(features, basis.shapes, basis.levels, basis.spans, strict=True)
    for feature, shape, levels, span in columns:
        if tables.any() and not tables[span].any():
            continue
        if shape == CATEGORIES:
            places = {level: place for place, level in enumerate(levels, span.start)}
            coded.append(feature.coded(places, span.stop - 1))
            continue
        first, ends, steps = _ramps(shape.lower(), np.array(levels), tables[span][:-1])
        ramps += [(len(numbers), *each) for each in zip(*ends, strict=True)]
        slopes += list(steps)
        gaps.append(([*ends[2], 0.0][0], *(tables[span][-1] - first)))
        numbers.append(replace(feature, date=True) if shape.isupper() else feature)
        total = total + first[:, None]
    if coded:
        total = total + encoder.rows(coded).pick(tables).sum().T
    if numbers:
        cells = replace(encoder, finite=True).rows(numbers)
        missing, (zeros, *changes) = np.isnan(cells), np.transpose(gaps)
        total = total + np.array(changes) @ missing.astype("float64")
    if ramps:
        rows, low, high, origin = np.transpose(ramps)[:, :, None]
        cells = missing.op("Where", zeros[:, None], cells)
        cells = cells if np.isinf(low).all() else cells[rows[:, 0]].clip(low, high)
        total = total + np.transpose(slopes) @ (cells - origin)
    return total


def _ramps(shape: str, levels: Array, entries: Array) -> tuple[Array, tuple[Any, ...], Array]:
    """A column's points as those of its lowest value, plus ramps with their slopes.

    Each ramp rises from a low end to a high one, and is 0 at its origin.
    """
    if shape == LINE:
        return 0 * entries[0], ([-np.inf], [np.inf], levels[:1]), entries / levels[1]
    if shape == CURVE:
        low, high = levels[:-1], levels[1:]
    else:  # A band starts with a ramp so short that no number lies on it.
        low, high = np.where(levels == 0, -1e-200, np.nextafter(levels, -np.inf)), levels
    return entries[0], (low, high, low), np.diff(entries, axis=0) / (high - low)[:, None]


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
