"""From the text of a column's cells to labels, numbers or categories."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from fairbound.core.types import Array
from fairbound.data.frames import Series, factorize
from fairbound.data.values import numbers as parsing
from fairbound.data.values.numbers import BadValue, Notation, fitting_marks, is_date, to_dates
from fairbound.data.values.text import FORMAT_1, FORMULA, Dialect, fold, tidy
from fairbound.errors import Code

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n"})
MISSING |= {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # In spreadsheets.
#: Missing among numbers, but a fair name for a category.
NO_NUMBER = frozenset({"none", "missing", ".", "-", "--", "\u2013", "\u2014"})

_WITH_UNIT = re.compile(r"(\D{0,4}?) ?[+-]?\d[\d.,]* ?(\D{0,12})")
_DECIMAL = re.compile(r"-?\d+\.\d+")
_FEW_CATEGORIES, _MOST_BANDS = 20, 100
_MOST_LOCATED = 20
_TRUTH = {"true": 1.0, "false": 0.0}
_SERIALS = (10_000, 80_000)  # A spreadsheet's numbers for the years 1927 to 2119.
_Values = tuple[bool | int | float | str, ...]
FEWEST_ROWS = 5  # A value that fewer rows hold may be someone's own, and is never stored.


class Field(Struct, frozen=True, omit_defaults=True):
    """What a column holds, and how it is written."""

    kind: Literal["number", "date", "category", "other"]
    unit: str = ""
    decimal: str | None = None
    date_format: str | None = None
    words: dict[str, float | None] = {}  # Text among numbers, such as Exempt or >60, and its value.
    groups: _Values = ()  # Of a sensitive column: all that it may hold.
    # From training rows alone:
    categories: _Values = ()
    declared: bool = False  # Whether it had the type of a pandas category.
    sizes: tuple[float, ...] = ()  # The least, low, middle and greatest size of its numbers but 0.


class TextColumn(NamedTuple):
    """A column as its distinct values, so that each is looked at once."""

    values: list[str]
    codes: Array  # For each row its place in `values`, or -1 if it is missing.

    @classmethod
    def of(cls, column: Array) -> "TextColumn":
        codes, values = pd.factorize(column)
        tidied = [tidy(value) for value in values]
        if "'" in "".join(tidied) and not FORMAT_1.get():  # Undo what keeps formulas from running.
            tidied = [v.removeprefix("'") if FORMULA.match(v) else v for v in tidied]
        if tidied == values.tolist():
            return cls(tidied, codes)
        merged, values = pd.factorize(np.array(tidied, dtype=object))
        return cls(values.tolist(), merged[codes])

    @classmethod
    def printed(cls, column: Series) -> "TextColumn":
        """A column of any type, with "" for a missing value."""
        codes, values = factorize(column)
        text = cls.of(np.array([*map(str, values.tolist()), ""], object))
        return cls(text.values, text.codes[codes])

    def without(self, markers: Collection[str]) -> "TextColumn":
        """Make the values among `markers` missing, in any letter case."""
        if not markers:
            return self
        kept = np.array([value.casefold() not in markers for value in self.values], dtype=bool)
        places = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
        return TextColumn([self.values[i] for i in np.flatnonzero(kept)], places[self.codes])

    def spread(self, distinct: Any, dtype: Any = None) -> Series:
        """Give each row the entry of `distinct` that stands for its value."""
        if isinstance(distinct, np.ndarray) and distinct.dtype == float:  # The same, but quicker.
            return pd.Series(np.append(distinct, np.nan)[self.codes], copy=False)
        array = pd.Series(distinct, dtype=dtype).array
        return pd.Series(array.take(self.codes, allow_fill=True))

    def dominated_by(self, chosen: Array) -> bool:
        """Tell whether the chosen values are most of the values, or fill half the rows."""
        return bool(chosen.mean() > 0.5 or chosen[self.codes[self.codes >= 0]].mean() >= 0.5)


def as_written(cells: TextColumn) -> Series:
    """Return labels or groups: numbers if they print back as written, or else text."""
    cells = cells.without({""})
    for kind, dtype in (int, "int64" if (cells.codes >= 0).all() else "Int64"), (float, None):
        with suppress(ValueError):
            if all(str(number := kind(v)) == v and abs(number) < 2**63 for v in cells.values):
                return cells.spread([*map(kind, cells.values)], dtype)
    first: dict[str, str] = {}
    for value in cells.values:
        if (other := first.setdefault(spelling(value), value)) != value:
            ways = "letter case, spaces, punctuation or trailing zeros"
            fix = "Spell it one way throughout, or it would count as another label or group."
            raise BadValue(value, f"differs from {other!r} only by {ways}. {fix}")
    return cells.spread(cells.values)


def _infer(cells: TextColumn, notation: Notation) -> Field:
    """Numbers if most values are numbers, dates likewise, and otherwise categories."""
    filled = cells.without(MISSING | NO_NUMBER)
    if not filled.values:
        return Field("category" if cells.without(MISSING).values else "number")
    if all(value.lower() in _TRUTH for value in filled.values):
        return Field("number")
    # A sample spares a million names or codes the full parse.
    sample = filled.values[:: len(filled.values) // 2000 + 1]
    if any(map(fitting_marks, sample)):
        numeric = ~np.isnan(parsing.to_numbers(filled.values, notation)[0])
        if filled.dominated_by(numeric):
            return _numbers_or_bands(filled, numeric)
    if any(map(is_date, sample)) and filled.dominated_by(np.array([*map(is_date, filled.values)])):
        return Field("date")
    units = {found and found.groups() for found in map(_WITH_UNIT.fullmatch, sample)}
    unit = units.pop() if len(units) == 1 and len(sample) > _FEW_CATEGORIES else None
    if unit and (unit[1] or f"{unit[0]} " in sample[0]):  # Each '72 kg' would become a category.
        fix = "Remove the unit, or name the column in `categories`."
        raise BadValue(sample[0], f"is a number with a unit, like the rest of its column. {fix}")
    return Field("category")


def _numbers_or_bands(cells: TextColumn, numeric: Array) -> Field:
    """Text that several rows hold is meant: a word, or a band. Any other is taken for a slip."""
    sizes = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1)[1:]
    others = [(cells.values[i], sizes[i]) for i in np.flatnonzero(~numeric)[:_MOST_BANDS]]
    words: dict[str, float | None] = {}
    for value in (v for v, rows in others if rows >= FEWEST_ROWS and not fitting_marks(v)):
        ends = [float(end.replace(",", "")) for end in re.findall(r"\d[\d,]*\.?\d*", value)]
        words[value.casefold()] = float(np.mean(ends)) if ends else None
    banded = any(value is not None for value in words.values())
    few = len(cells.values) <= _MOST_BANDS
    return Field("category") if banded and few else Field("number", words=words)


def read_as(
    given: Field | None, cells: TextColumn, notation: Notation, dialect: Dialect
) -> tuple[Series, Field]:
    """The cells as values, and their field. One that is `given` was learnt from another table."""
    field, learnt = given or _infer(cells, notation), given is not None
    if field.kind in ("category", "other"):
        cells = cells.without(MISSING - {str(known).casefold() for known in field.categories})
        return cells.spread(cells.values), field
    cells = cells.without(MISSING | NO_NUMBER)
    if field.kind == "date" and not any(map(fitting_marks, cells.values[:1])):
        if not cells.values:
            return cells.spread([], "datetime64[us]"), field
        dates, date_format = to_dates(cells.values, dialect.date_format, field.date_format, learnt)
        return cells.spread(dates), replace(field, date_format=date_format)

    numbers, decimal = parsing.to_numbers(cells.values, notation, field.decimal)
    unread = np.flatnonzero(~np.isfinite(numbers)).tolist()
    written = np.delete(np.array(cells.values, object), unread).tolist() if unread else cells.values
    known = field.words | (_TRUTH if learnt or not written else {})
    if wrong := [v for i in unread if (v := cells.values[i]).casefold() not in known]:
        fix = "Correct it, add it to `missing`, or name the column in `categories`."
        before = "The column held numbers before. Correct it, or leave it empty."
        raise BadValue(wrong[0], f"is not a number. {before if learnt else fix}")
    unit = parsing.find_unit(written)
    for index in unread:
        meant, per = known[cells.values[index].casefold()], 100 if field.unit == "%" else 1
        numbers[index] = np.nan if meant is None else meant / (100 if unit == "%" else per)
    if learnt and unit != field.unit and field.kind == "number":
        _check_same_unit(field, unit, numbers, cells.values)
    column = narrow(cells.spread(numbers))
    column = column if FORMAT_1.get() else unmarked(column, dialect.missing)
    if field.kind == "date":
        return from_serials(column), field
    return column, replace(field, unit=unit, decimal=decimal)


def _check_same_unit(field: Field, unit: str, numbers: Array, values: list[str]) -> None:
    """A currency's sign may come and go. So may a per cent sign, if 12% plainly became 0.12."""
    sizes = np.abs(numbers[np.abs(numbers) > 0])
    if not len(sizes) or ("" in (unit, field.unit) and "%" not in (unit, field.unit)):
        return
    if field.sizes and {unit, field.unit} == {"", "%"}:
        both = np.outer([1, 100 if unit else 0.01], sizes)
        same, other = ((field.sizes[0] <= both) & (both <= field.sizes[-1])).sum(axis=1)
        if same > other:
            return
    before = f"was in {field.unit}" if field.unit else "had no unit"
    value = values[int((np.abs(numbers) > 0).argmax())]
    raise BadValue(value, f"may be on another scale: the column {before}. Write it as it was.")


def unmarked(numbers: Series, missing: Sequence[str]) -> Series:
    """Make the numbers that stand for a missing value, such as -999, missing."""
    if not missing:
        return numbers
    kind = numbers.dtype if numbers.dtype == np.float32 else float
    marked = numbers.isin(np.array([*map(parsing.to_number, missing)], kind))
    return numbers.mask(marked) if marked.any() else numbers


def from_serials(numbers: Series) -> Series:
    """Dates, from the numbers that spreadsheets keep them as."""
    if len(odd := numbers[(numbers < _SERIALS[0]) | (numbers > _SERIALS[1])]):
        raise BadValue(f"{odd.iloc[0]:.15g}", "is not a date, and the column held dates before.")
    moments = (numbers.astype(float) * 86_400).round()
    return pd.Series(parsing.EPOCH + pd.to_timedelta(moments, unit="s"))


def as_serials(column: Series) -> Series:
    """A column of dates as a spreadsheet's numbers. Any other stays as it is."""
    if column.dtype.kind != "M":
        return column
    days = (column.to_numpy("datetime64[us]") - parsing.EPOCH) / np.timedelta64(1, "D")
    return narrow(pd.Series(days, column.index, name=column.name))


def narrow(numbers: Series) -> Series:
    """Return integers where the numbers are all whole."""
    values = numbers.to_numpy()
    whole = ((values == values.round()) & (np.abs(values) < 2**53)).all()
    return numbers.astype("int64") if whole else numbers


def spelling(value: str) -> str:
    """Return what the ways of typing one label or group have in common."""
    key = value.rstrip("0") if _DECIMAL.fullmatch(value) else fold(value).strip('"')
    return key.rstrip(".")


def each_column(names: Iterable[Any], read: Callable[[Any], Any], locate: Any = None) -> Any:
    """Read each column. One message names each bad value, at the place that `locate` gives."""
    found, problems = {}, list[str]()
    for name in names:
        try:
            found[name] = read(name)
        except BadValue as bad:
            located = locate and len(problems) < _MOST_LOCATED
            where = f", {locate(name, bad.value)}" if located else ""
            problems.append(f"column {name!r}{where}: {bad.value[:80]!r} {bad.problem}")
    if problems:
        heading = [f"{len(problems)} columns are at fault."] * (len(problems) > 1)
        raise Code.BAD_VALUE("\n  ".join([*heading, *problems]))
    return found
