"""Features, and tables of points on them, in a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairbound.core.types import Array
from fairbound.models.basis import CATEGORIES, CURVE, LINE, Basis
from fairbound.models.portable.programs import FIRST, MISSING, Slot, Table
from fairbound.models.tracing import Feature

_MOST_LOOKUPS = 5_000_000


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
