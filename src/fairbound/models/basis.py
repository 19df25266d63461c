"""Tables of points: a number for each category, band or stretch of each of the user's columns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.data.frames import factorize, plain, take
from fairbound.data.values.columns import FEWEST_ROWS
from fairbound.models.columns import as_floats, kind_of_numbers

# How a column enters. Its levels are: a centre and a scale; the knots that straight lines join; the
# least value of each band but the first; or the categories.
LINE, CURVE, BANDS, CATEGORIES = "lcbk"
_MOST_CATEGORIES = 250
_WIDE = 150  # Past this many columns, numbers enter as lines.
_BLOCK = 1_000_000  # Cells at once.


@dataclass(frozen=True)
class Basis:
    """The entries of a table of points. Each column has some for its levels, and one for the rest.

    `shapes` has a letter for each column, in capitals for dates. A sparse matrix has no levels:
    its columns are lines as they stand.
    """

    shapes: str
    levels: list[list[Any]]

    @classmethod
    def learn(cls, X: Any, shape: str, most: int = _MOST_CATEGORIES) -> Self:
        """Place the levels for some training rows, with numbers entering in this shape."""
        if sparse.issparse(X):
            return cls(LINE * X.shape[1], [])
        shape = LINE if X.shape[1] > _WIDE and shape == CURVE else shape
        count = int(np.clip(len(X) ** 0.3, 3, 8 if shape == BANDS else 16))
        found = [_place(c, shape, count, most) for _, c in pd.DataFrame(X, copy=False).items()]
        return cls("".join(shape for shape, _ in found), [levels for _, levels in found])

    def with_numbers_of(self, other: Self) -> Self:
        """This basis, with the other's levels for the columns that both have in one shape."""
        parts = zip(self.shapes, self.levels, other.shapes.lower(), other.levels, strict=True)
        levels = [b if mine == theirs != CATEGORIES else a for mine, a, theirs, b in parts]
        return replace(self, levels=levels)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each column's entries are."""
        extra = {LINE: 0, CURVE: 1, BANDS: 2, CATEGORIES: 1}
        pairs = zip(self.shapes.lower(), self.levels, strict=False)
        sizes = [len(levels) + extra[shape] for shape, levels in pairs] or [1] * len(self.shapes)
        return [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]

    @property
    def size(self) -> int:
        return int(self.spans[-1].stop)

    @cached_property
    def ordered(self) -> dict[int, slice]:
        """By column of numbers, its entries from low to high. A line has one: its slope."""
        spans = (slice(span.start, span.stop - bool(self.levels)) for span in self.spans)
        return {i: span for i, span in enumerate(spans) if self.shapes[i] != CATEGORIES}

    def design(self, X: Any) -> Any:
        """The matrix that gives each row's points when multiplied with a table."""
        if not self.levels:
            return sparse.csr_array(X).astype(float)
        table = pd.DataFrame(X.toarray() if sparse.issparse(X) else X, copy=False)
        entries: list[tuple[Array, Any]] = []
        for index, ((_, column), span) in enumerate(zip(table.items(), self.spans, strict=True)):
            entries += ((at + span.start, weights) for at, weights in self._entries(index, column))
        places, weights = np.empty((2, len(table), len(entries)))
        places = places.view(np.int64)
        for at, entry in enumerate(entries):
            places[:, at], weights[:, at] = entry
        ends = np.arange(len(table) + 1) * len(entries)
        return sparse.csr_array((weights.ravel(), places.ravel(), ends), (len(table), self.size))

    def points(self, X: Any, tables: Array) -> Array:
        """Each row's points under one table, or under each of several in columns."""
        step = max(_BLOCK // len(self.shapes), 1) if self.levels else max(X.shape[0], 1)
        blocks = (take(X, slice(start, start + step)) for start in range(0, X.shape[0] or 1, step))
        return np.concatenate([self.design(block) @ tables for block in blocks])

    def _entries(self, index: int, column: "pd.Series[Any]") -> list[tuple[Array, Any]]:
        shape, levels = self.shapes[index], self.levels[index]
        if shape == CATEGORIES:
            codes, values = factorize(column)
            known = {level: place for place, level in enumerate(levels)}
            found = [known.get(plain(value), len(levels)) for value in values.tolist()]
            return [(np.array([*found, len(levels)])[codes], 1.0)]
        numbers = as_floats(column, dates=shape.isupper())
        gaps = np.isnan(numbers)
        if shape.lower() == LINE:
            return [(gaps * 1, np.where(gaps, 1.0, (numbers - levels[0]) / levels[1]))]
        if shape.lower() == BANDS:
            bands = np.searchsorted(levels, numbers, "right")
            return [(np.where(gaps, len(levels) + 1, bands), 1.0)]
        place = np.where(gaps, len(levels), np.interp(numbers, levels, np.arange(len(levels))))
        below = place.astype(np.int64)
        return [(below, 1 + below - place), (np.minimum(below + 1, len(levels)), place - below)]

    def rows(self, table: Array, names: Any) -> Iterator[tuple[str, str, Any]]:
        """A table in words: the column, its value or band, and the points."""
        for index, (name, span) in enumerate(zip(names, self.spans, strict=True)):
            shape, points = self.shapes[index], table[span].copy()
            if not points.any():
                continue
            levels = self.levels[index] if self.levels else [0.0, 1.0]
            date = shape.isupper()
            shown = [str(v) if shape == CATEGORIES else shown_level(v, date) for v in levels]
            if shape.lower() == LINE:
                points[0] /= levels[1]
                words = [f"for each {'day' if date else 1} above {shown[0]}"]
            elif shape.lower() == BANDS and shown:
                between = (f"{low} to under {high}" for low, high in pairwise(shown))
                words = [f"under {shown[0]}", *between, f"{shown[-1]} or more"]
            elif shape.lower() == CURVE and len(shown) > 1:
                words = [f"{shown[0]} or less", *shown[1:-1], f"{shown[-1]} or more"]
            else:
                words = shown or ["any"] * (shape.lower() == BANDS)
            rest = "other or missing" if shape == CATEGORIES else "missing"
            yield from zip([str(name)] * len(points), [*words, rest], points, strict=False)


def _place(column: "pd.Series[Any]", shape: str, count: int, most: int) -> tuple[str, list[Any]]:
    if (kind := kind_of_numbers(column)) is None:
        codes, found = factorize(column)
        counts = np.bincount(codes + 1, minlength=len(found) + 1)[1:]
        kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= FEWEST_ROWS)]
        return CATEGORIES, sorted({*map(plain, found[kept[:most]].tolist())}, key=str)
    numbers = as_floats(column, dates=kind == "date")
    letter = shape.upper() if kind == "date" else shape
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if not len(values):
        return letter, [0.0, 1.0]
    if shape == LINE:
        centre, scale = float(np.nanmean(numbers)), float(np.nanstd(numbers))
        # A rare indicator has a tiny deviation, which would let its few rows be learnt by heart.
        scale = max(scale, np.ptp(values) / 2 * (len(values) == 2), 1e-9 * abs(centre)) or 1.0
        return letter, [_rounded(centre, scale), scale]
    shares = np.linspace(0.004, 0.996, count + 1) if shape == CURVE else np.arange(1, count) / count
    most_rows = counts[counts < counts.max()].sum() / count + 1
    picked = values if len(values) <= count else quantiles(values, counts, shares, most_rows)
    picked = picked[picked > values[0]] if shape == BANDS else picked
    room = np.gradient(picked) if len(picked) > 1 else np.full(len(picked), np.ptp(values) / count)
    exact = len(values) <= count and counts.min() >= FEWEST_ROWS
    levels = np.unique(picked if exact else list(map(_rounded, picked, room))).astype(float)
    if shape == BANDS:  # Rounding must leave no band empty.
        below = np.searchsorted(values, levels)
        levels = levels[(np.diff(below, prepend=0) > 0) & (below < len(values))]
    return letter, levels.tolist()


def quantiles(values: Array, counts: Array, shares: Array, most: float) -> Array:
    """Counts are capped at `most`, so that a common value, such as 0, cannot take every share."""
    mass = np.minimum(counts, most).cumsum()
    return np.unique(values[np.searchsorted(mass, shares * mass[-1])])


def _rounded(value: float, room: float) -> float:
    """To the round number that is near enough, given the room to the next."""
    return round(float(value), -math.floor(math.log10(max(room, 1e-300) / 1.5)))


def shown_level(level: float, date: bool) -> str:
    if not date:
        return f"{level:.15g}"
    return str(pd.Timestamp(round(level * 86_400), unit="s")).removesuffix(" 00:00:00")
