"""From the text of a column's cells to labels, numbers or categories."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbound.core.types import Floats
from fairbound.data.tables.numbers import (
    BadValue,
    Notation,
    check_units,
    fitting_marks,
    is_date,
    to_days,
    to_numbers,
)
from fairbound.data.tables.text import fold, tidy

MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n"}
    | {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
)
#: Missing among numbers, but a fair name for a category.
NO_NUMBER = frozenset({"none", "missing", ".", "-", "--", "\u2013", "\u2014"})

_WITH_UNIT = re.compile(r"(\D{0,4}?) ?[+-]?\d[\d.,]* ?(\D{0,12})")
_DECIMAL = re.compile(r"-?\d+\.\d+")
_FEW_CATEGORIES = 20
_SAMPLE = 2000


@dataclass(frozen=True)
class TextColumn:
    """A column as its distinct values, so that each is looked at once."""

    values: list[str]
    codes: NDArray[np.intp]
    """For each row its place in `values`, or -1 if it is missing."""

    @classmethod
    def of(cls, column: NDArray[Any]) -> TextColumn:
        codes, values = pd.factorize(column)
        tidied = [tidy(value) for value in values]
        if tidied == values.tolist():
            return cls(tidied, codes)
        merged, values = pd.factorize(np.array(tidied, dtype=object))
        return cls(values.tolist(), merged[codes])

    def without(self, markers: Collection[str]) -> TextColumn:
        """Make the values among `markers` missing, in any letter case."""
        if not markers:
            return self
        kept = np.array([value.casefold() not in markers for value in self.values], dtype=bool)
        places = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
        return TextColumn([self.values[i] for i in np.flatnonzero(kept)], places[self.codes])

    def spread(self, distinct: Any, dtype: Any = None) -> pd.Series[Any]:
        """Give each row the entry of `distinct` that stands for its value."""
        array = pd.Series(distinct, dtype=dtype).array
        return pd.Series(array.take(self.codes, allow_fill=True))

    def dominated_by(self, chosen: NDArray[np.bool_]) -> bool:
        """Tell whether the chosen values are most of the values, or fill half the rows."""
        return bool(chosen.mean() > 0.5 or chosen[self.codes[self.codes >= 0]].mean() >= 0.5)


def as_text(cells: TextColumn) -> pd.Series[Any]:
    """Return categories."""
    cells = cells.without(MISSING)
    return cells.spread(cells.values)


def as_written(cells: TextColumn) -> pd.Series[Any]:
    """Return labels or groups: numbers if they print back as written, or else text."""
    cells = cells.without({""})
    if _print_back(cells.values, int):
        complete = (cells.codes >= 0).all()
        return cells.spread([int(v) for v in cells.values], "int64" if complete else "Int64")
    if _print_back(cells.values, float):
        return cells.spread([float(v) for v in cells.values])
    if clash := spelling_clash(cells.values):
        raise BadValue(clash[0], f"{clash[1]}, or it would count as another label or group.")
    return cells.spread(cells.values)


def as_feature(cells: TextColumn, notation: Notation, date_format: str | None) -> pd.Series[Any]:
    """Return numbers if most values are numbers or dates, or else categories."""
    filled = cells.without(MISSING | NO_NUMBER)
    if not filled.values:
        return as_text(cells) if cells.without(MISSING).values else filled.spread([], float)
    if all(value.lower() in ("true", "false") for value in filled.values):
        # Spreadsheets, pandas and databases each spell these in their own letter case.
        return narrow(filled.spread([value.lower() == "true" for value in filled.values], float))
    # A sample spares a million names or codes the full parse.
    sample = filled.values[:: len(filled.values) // _SAMPLE + 1]
    if any(map(fitting_marks, sample)):
        numbers = to_numbers(filled.values, notation)
        if filled.dominated_by(~np.isnan(numbers)):
            return as_amounts(filled, numbers)
    if any(map(is_date, sample)) and filled.dominated_by(np.array([*map(is_date, filled.values)])):
        return narrow(filled.spread(to_days(filled.values, date_format)))
    _check_not_measured(sample)
    return as_text(cells)


def as_amounts(cells: TextColumn, numbers: Floats) -> pd.Series[Any]:
    """Return the numbers that were read from `cells`, if every value gave one."""
    if not (finite := np.isfinite(numbers)).all():
        raise BadValue(
            cells.values[finite.argmin()],
            "is not a number like the rest of its column. Correct it, add it to "
            "`missing`, or name the column in `categories` if it does not hold amounts.",
        )
    check_units(cells.values)
    return narrow(cells.spread(numbers))


def narrow(numbers: pd.Series[Any]) -> pd.Series[Any]:
    """Return integers where the numbers are all whole."""
    whole = (numbers == numbers.round()).all() and (numbers.abs() < 2**53).all()
    return numbers.astype("int64") if whole else numbers


def _print_back(values: Sequence[str], kind: type[int] | type[float]) -> bool:
    try:
        return all(str(number := kind(v)) == v and abs(number) < 2**63 for v in values)
    except ValueError:
        return False


def spelling(value: str) -> str:
    """Return what the ways of typing one label or group have in common."""
    key = value.rstrip("0") if _DECIMAL.fullmatch(value) else fold(value).strip('"')
    return key.rstrip(".")


def spelling_clash(values: Sequence[str]) -> tuple[str, str] | None:
    """Find a value that is another one typed differently, and say what is wrong with it."""
    first: dict[str, str] = {}
    for value in values:
        if (other := first.setdefault(spelling(value), value)) != value:
            ways = "letter case, spaces, punctuation or trailing zeros"
            return value, f"differs from {other!r} only by {ways}. Spell it one way throughout"
    return None


def _check_not_measured(values: Sequence[str]) -> None:
    """Refuse many amounts such as '72 kg', which would each become a category."""
    if len(values) <= _FEW_CATEGORIES:
        return
    units = {found and found.groups() for found in map(_WITH_UNIT.fullmatch, values)}
    if len(units) == 1 and (unit := units.pop()) and (unit[1] or f"{unit[0]} " in values[0]):
        raise BadValue(
            values[0],
            "is a number with a unit, like the rest of its column. Remove the unit, "
            "or name the column in `categories`.",
        )
