"""What each column meant in training. Every table that a model reads is coded by it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace

from fairbound.core.types import Array
from fairbound.data.frames import Series, factorize, plain
from fairbound.data.values import columns
from fairbound.data.values.columns import FEWEST_ROWS, Field, TextColumn, read_as, spelling
from fairbound.data.values.numbers import BadValue, Notation, find_unit, is_date
from fairbound.data.values.text import PLAIN, Dialect
from fairbound.errors import Code
from fairbound.language.groups import as_number
from fairbound.words import listing

_NUMBERS = ("decimal", "integer", "floating", "mixed-integer-float")
_AS_THEY_ARE = {"number": "biuf", "date": "M", "category": ""}  # The dtypes that need no coding.
_FEWEST_SIZED, _MOST_SIZED = 50, 20_000  # Numbers that tell a column's scale.
_FEWEST_JUDGED, _MOST_JUDGED = 20, 500  # Rows by which a later table's is judged.


@dataclass(frozen=True)
class Schema:
    """A `Field` for each of a model's columns, in order, as JSON.

    For a ready-made model the categories are `closed`: any other counts as missing. An estimator
    of the user's own gets such a value as it is.
    """

    stored: str
    closed: bool
    missing: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls, training: pd.DataFrame, fields: Sequence[Field], *, closed: bool, missing: Any = ()
    ) -> "Schema":
        """Add to each column's field what its training rows show."""
        bare = cls(_json(fields), closed, tuple(missing))
        learnt = [
            _with_categories(field, column, closed)
            if field.kind == "category"
            else _with_sizes(field, bare._code(i, column.iloc[:_MOST_SIZED]))
            for i, (field, (_, column)) in enumerate(zip(fields, training.items(), strict=True))
        ]
        return cls(_json(learnt), closed, tuple(missing))

    @cached_property
    def fields(self) -> list[Field]:
        return msgspec.json.decode(self.stored, type=list[Field])

    @cached_property
    def _categories(self) -> dict[int, "_Categories"]:
        return {i: _Categories(f) for i, f in enumerate(self.fields) if f.kind == "category"}

    def reordered(self, order: Sequence[int]) -> "Schema":
        return Schema(_json([self.fields[index] for index in order]), self.closed, self.missing)

    def code(self, X: pd.DataFrame) -> pd.DataFrame:
        """The model's columns with their values as in training. No cell depends on another row."""
        pairs = zip(self.fields, X.dtypes, strict=True)
        ready = [dtype.kind in _AS_THEY_ARE.get(field.kind, dtype.kind) for field, dtype in pairs]
        due = {name: i for i, name in enumerate(X) if self.missing or not ready[i]}
        coded = columns.each_column(due, lambda name: self._code(due[name], X[name]))
        every = {n: coded[n].set_axis(X.index) if n in coded else X[n] for n in X if coded}
        return pd.DataFrame(every, X.index, copy=False) if coded else X

    def _code(self, index: int, column: Series) -> Series:
        field, kind = self.fields[index], column.dtype.kind
        if field.kind == "category":
            return self._categories[index].code(column, self.closed)
        if field.kind == "other" or (field.kind, kind) in (("date", "M"), ("number", "b")):
            return column
        if kind in "iuf":
            dated = field.kind == "date"
            return columns.from_serials(column) if dated else columns.unmarked(column, self.missing)
        if kind == "O" and _kind_of(column) == field.kind and not self.missing:
            return column
        cells = TextColumn.printed(column).without({marker.casefold() for marker in self.missing})
        return read_as(field, cells, Notation(), Dialect(missing=self.missing))[0]

    def later(self, X: pd.DataFrame) -> pd.DataFrame:
        """Code a later table, unless a column has plainly changed its scale, kind or groups."""
        coded, enough, changes = self.code(X), len(X) >= _FEWEST_JUDGED, []
        some = slice(None, None, len(X) // _MOST_JUDGED + 1)
        for index, (field, name) in enumerate(zip(self.fields, X, strict=True)):
            if field.groups:
                _check_groups(field, X[name])
            if field.sizes and (enough or field.unit == "%"):
                changes.append((name, _other_scale(field, _sizes(coded[name].array[some]))))
            elif len(field.categories) > 1 and enough:
                changes.append((name, self._categories[index].other_kind(X[name].array[some])))
        if found := [f"Column {name!r} {change}." for name, change in changes if change]:
            raise Code.BAD_VALUE(" ".join([*found, "Write values as they were in training."]), "X")
        return coded

    def unknown(self, X: pd.DataFrame) -> Iterator[tuple[Any, Series]]:
        """Each column with values that count as missing because training had too few of them."""
        for index, categories in self._categories.items() if self.closed else ():
            column = X.iloc[:, index]
            lost = column.notna().to_numpy() & categories.code(column, True).isna().to_numpy()
            if lost.any():
                yield column.name, column[lost]


def _check_groups(field: Field, column: Series) -> None:
    known = _Categories(replace(field, categories=field.groups))
    if new := [v for v in map(plain, column.dropna().unique()) if v != "" and known.find(v) < 0]:
        found = f"Column {column.name!r} has the group {listing(new, most=5)}"
        problem = "which the fit never saw and the certificate does not cover"
        raise Code.BAD_VALUE(f"{found}, {problem}. It had {listing(field.groups)}.", "X")


class _Categories:
    """Finds a value among a field's categories: as it is, however it is typed, or by number."""

    def __init__(self, field: Field) -> None:
        self.field, known = field, [*enumerate(field.categories)][::-1]
        self._exact = {value: code for code, value in known}
        self._typed = {spelling(str(value)): code for code, value in known}
        self._numbers = {as_number(value): code for code, value in known}
        self._numbers.pop(math.nan, None)
        self._dtype = pd.CategoricalDtype(pd.Index(field.categories, dtype=object))

    def find(self, value: Any) -> int:
        if (code := self._exact.get(value)) is None:
            code = self._typed.get(spelling(str(value)))
        return self._numbers.get(as_number(value), -1) if code is None else code

    def other_kind(self, cells: Any) -> str | None:
        """Numbers where there were only words, as when M and F became 1 and 2; or the reverse."""
        values = [plain(v) for v in factorize(pd.Series(cells))[1][:_FEWEST_JUDGED].tolist()]
        now = {math.isnan(as_number(value)) for value in values}
        then = {math.isnan(as_number(value)) for value in self.field.categories[:_MOST_JUDGED]}
        if len(values) < 2 or now & then or any(self.find(value) >= 0 for value in values):
            return None
        mine, theirs = (listing(some, most=3) for some in (values, self.field.categories))
        return f"has changed its kind: it holds {mine}, and held {theirs}"

    def code(self, column: Series, closed: bool) -> Series:
        if closed and column.dtype is self._dtype:
            return column
        codes, found = factorize(column)
        values, known = found.tolist(), self.field.categories
        places = [self.find(plain(value)) for value in values]
        if closed:
            codes = np.array([*places, -1])[codes]
            return pd.Series(pd.Categorical.from_codes(codes, dtype=self._dtype))
        numeric = known and not any(isinstance(value, str) for value in known)
        others = [as_number(v) if numeric and not math.isnan(as_number(v)) else v for v in values]
        meant = [known[place] if place >= 0 else v for place, v in zip(places, others, strict=True)]
        column = column if meant == values else TextColumn([], codes).spread(meant)
        return column.astype("category") if self.field.declared else column


def describe(column: Series, *, parse: bool) -> Field:
    """The field of a frame's column. With `parse`, dates and amounts as text count as such."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        simple = parse or column.dtype.categories.inferred_type in ("string", "integer", "floating")
        return Field("category", declared=True) if simple else Field("other")
    if (kind := _kind_of(column)) != "category":
        return Field(kind if kind != "other" or not parse or column.dtype != object else "category")
    first = column.iloc[:_MOST_JUDGED].dropna()[:_FEWEST_JUDGED].tolist()
    with suppress(BadValue):
        if parse and (any(map(is_date, first)) or find_unit(first)):
            return read_as(None, TextColumn.printed(column), Notation(), PLAIN)[1]
    return Field("category")


def _kind_of(column: Series) -> Any:
    kind = column.dtype.kind
    held = pd.api.types.infer_dtype(column) if kind == "O" else None
    if kind in "biuf" or held in _NUMBERS:
        return "number"
    if kind == "M" or held in ("date", "datetime"):
        return "date"
    return "category" if held == "string" else "other"


def _with_categories(field: Field, column: Series, merge: bool) -> Field:
    """Keep what enough rows hold. To `merge` spellings, keep the commonest of them alone."""
    codes, found = factorize(column)
    counts, ways = np.bincount(codes + 1, minlength=len(found) + 1)[1:], dict[Any, list[Any]]()
    order = np.argsort(-counts, kind="stable")
    for value, count in zip(found[order].tolist(), counts[order].tolist(), strict=True):
        value = plain(value) if merge or not isinstance(value, str) else value
        ways.setdefault(spelling(str(value)) if merge else value, [value, 0])[1] += count
    return replace(field, categories=tuple(v for v, n in ways.values() if n >= FEWEST_ROWS))


def _sizes(column: Any) -> Array:
    sizes = np.abs(column.to_numpy(float, na_value=np.nan))
    return np.sort(sizes[(sizes > 0) & (sizes < np.inf)])


def _with_sizes(field: Field, column: Series) -> Field:
    """To one digit, with the ends rounded outwards, so that they are no one's own value."""
    if field.kind != "number" or len(sizes := _sizes(column)) < _FEWEST_SIZED:
        return field
    picked = sizes[[0, len(sizes) // 20, len(sizes) // 2, -1]].clip(1e-300, 1e300)
    steps = 10.0 ** np.floor(np.log10(picked))
    rounded = (np.floor(picked / steps + [-1e-9, 0.5, 0.5, 1]).clip(0.9) * steps).tolist()
    return replace(field, sizes=tuple(float(f"{size:.1g}") for size in rounded))


def _other_scale(field: Field, sizes: Array) -> str | None:
    _, low, middle, greatest = field.sizes
    # One value throughout is a what-if, and few values are too little to go by.
    varied = len(sizes) >= _FEWEST_JUDGED and np.count_nonzero(np.diff(sizes)) >= FEWEST_ROWS
    if not varied and not (field.unit == "%" and len(sizes)):
        return None
    typical = sizes[len(sizes) // 2]
    if typical > (2 if varied else 5) * greatest or (varied and sizes[-len(sizes) // 10] < low / 2):
        return f"has changed its scale: a typical value is {typical:.3g}, and was {middle:g}"
    return None


def _json(fields: Sequence[Field]) -> str:
    return msgspec.json.encode(fields).decode()
