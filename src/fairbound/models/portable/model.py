"""A fitted estimator, with its encoders, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.models.basis import CATEGORIES, CURVE, LINE, Basis
from fairbound.models.portable.graph import Value
from fairbound.models.portable.programs import FIRST, MISSING, Compiled, Slot, Table
from fairbound.models.portable.trees import Trees
from fairbound.models.tracing import Feature

Link = Literal["identity", "exp", "logit", "each", "mean"]

MOST_FEATURES = 2000
_MOST_LOOKUPS = 5_000_000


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
    complete: bool = False  # Whether it needs every feature to be a finite number.

    def __post_init__(self) -> None:
        if self.link not in get_args(Link):
            raise ValueError(f"the link {self.link!r} is unknown")
        if len(self.features) > MOST_FEATURES:
            raise ValueError(f"it has more than {MOST_FEATURES:,} features")
        if self.trees:
            self.trees.check(len(self.features), len(self.constant))

    def __repr__(self) -> str:
        return f"Portable({', '.join(self.steps)})"

    def predict_proba(self, X: Any) -> Array:
        """The estimator's own chance of each class, which is not certified."""
        if isinstance(X, pd.DataFrame) and set(self.names) <= set(X.columns):
            X = X[list(self.names)]
        return self.program.read(X if hasattr(X, "shape") else pd.DataFrame(X))

    def predict(self, X: Any) -> Array:
        """The estimator's own class or number, which is not certified."""
        outputs = self.predict_proba(X)
        return outputs[:, 0] if self.classes_ is None else self.classes_[outputs.argmax(axis=1)]

    def graph(self, table: Table) -> Value:
        scores = self.scores(table)
        if self.link == "mean" and self.trees:
            scores = scores / len(self.trees.roots)
        elif self.link == "exp":
            scores = np.exp(scores)
        elif self.link == "each" and len(self.constant) > 1:  # Each class against the rest.
            scores = 0 - np.log(1 + np.exp(0 - scores))
        chances: Value = squashed(scores, len(self.constant)) if self.is_logit else scores
        return chances

    @property
    def is_logit(self) -> bool:
        return self.link in ("logit", "each")

    def scores(self, table: Table) -> Any:
        scores = self.constant[:, None]
        if self.trees or self.weights is not None:  # A scorecard reads its text as it is.
            scores = scores + self.refusals(table, features := self.encode(table))
        if self.trees:
            scores = scores + self.trees.scores(features, len(self.features), len(self.constant))
        if self.weights is not None:
            scores = scores + self.weights @ features
        if self.basis and self.table is not None:
            scores = scores + points(table, self.basis, self.table, self.features, self.names)
        return scores

    def leaves(self, table: Table) -> Any:
        assert self.trees
        features = self.encode(table)
        return self.refusals(table, features) + self.trees.leaves(features, len(self.features))

    def encode(self, table: Table) -> Any:
        return encode(table, self.features, self.names, finite="TableEncoder" in self.steps)

    def refusals(self, table: Table, features: Value) -> Any:
        """NaN for a row that the estimator would refuse, and otherwise 0."""
        known = encode(table, self.guards, self.names, finite=False).sum() if self.guards else 0.0
        return (features * 0).sum() + known if self.complete else known


def squashed(odds: Any, count: int) -> Value:
    """The chance of every class, from the log odds of each or of the second alone."""
    chances: Value = (odds if count > 1 else (odds * 0).stack(odds)).op("Softmax", axis=0)
    return chances


def encode(table: Table, features: Sequence[Feature], names: Sequence[str], *, finite: bool) -> Any:
    """A row for each feature. To be `finite`, infinite numbers count as missing."""
    levels: dict[str, dict[Any, int]] = {}
    for feature in features:
        known = levels.setdefault(feature.name, {})
        for category in (category for category in feature.levels or () if category is not None):
            known.setdefault(category, FIRST + len(known))
    if sum(len(levels[feature.name]) for feature in features) > _MOST_LOOKUPS:
        raise ValueError("it has too many categories")
    places, slots, lookups = {name: place for place, name in enumerate(names)}, [], []
    for feature in features:
        known, values = levels[feature.name], dict(feature.levels or {})
        categories = None if feature.levels is None else tuple(known)
        slots.append(Slot(places[feature.name], feature.name, categories, feature.date))
        lookups.append(np.full(FIRST + len(categories or ()), feature.unseen, float))
        lookups[-1][MISSING] = values.pop(None, feature.missing)
        lookups[-1][[known[category] for category in values]] = list(values.values())

    cells: Any = table.cells(slots)
    coded = np.array([slot.categories is not None for slot in slots])
    cells = cells + 0 * cells if finite else cells
    if not (coded.all() or np.isnan(fills := [row[MISSING] for row in lookups])[~coded].all()):
        cells = np.isnan(cells).op("Where", np.array(fills)[:, None], cells)
    if coded.any():
        starts = np.cumsum([0, *map(len, lookups)])[:-1][coded, None]
        looked_up = (cells[np.flatnonzero(coded)] + starts).pick(np.concatenate(lookups))
        order = np.where(coded, len(coded) + coded.cumsum() - 1, np.arange(len(coded)))
        cells = looked_up if coded.all() else cells.stack(looked_up)[order]
    scale, shift = np.array([[[feature.scale], [feature.shift]] for feature in features]).swapaxes(
        0, 1
    )
    return cells * scale + shift if any(feature.scalers for feature in features) else cells


def points(
    table: Table, basis: Basis, tables: Array, features: Sequence[Feature], names: Sequence[str]
) -> Any:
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
        total = total + encode(table, coded, names, finite=False).pick(tables).sum().T
    if numbers:
        cells = encode(table, numbers, names, finite=True)
        missing, (zeros, *changes) = np.isnan(cells), np.transpose(gaps)
        total = total + np.array(changes) @ missing.astype("float64")
    if ramps:
        rows, low, high, origin = np.transpose(ramps)[:, :, None]
        risen = missing.op("Where", zeros[:, None], cells)[rows[:, 0]].clip(low, high) - origin
        total = total + np.transpose(slopes) @ risen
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
