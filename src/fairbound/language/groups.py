"""Groups of rows, defined by conditions on the sensitive columns.

A *profile* is one combination of sensitive values that occurs in the table. Groups are masks over
profiles, so that nothing here grows with the number of rows.
"""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairbound.core.types import Array

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LISTS = ("in", "not in")
_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def as_number(value: Any) -> float:
    """The value as a number, or NaN."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def matches(literal: str, values: Sequence[Any]) -> list[int]:
    """Positions of the values that a literal names: by text or, failing that, by number."""
    by_text = [i for i, value in enumerate(values) if str(value).strip() == literal.strip()]
    number = as_number(literal)
    return by_text or [i for i, value in enumerate(values) if as_number(value) == number]


def clause_text(name: str, operator: str, values: Iterable[Any]) -> str:
    shown = ", ".join(map(str, values))
    return f"{name} {operator} [{shown}]" if operator in LISTS else f"{name}{operator}{shown}"


@dataclass(frozen=True, eq=False)
class Column:
    """A sensitive column: its distinct values, and which of them each profile has."""

    name: str
    values: Sequence[Any]
    codes: Array

    @cached_property
    def numbers(self) -> Array:
        return np.array([as_number(value) for value in self.values])


@dataclass(frozen=True, eq=False)
class Profiles:
    """The profiles' values in the columns that constraints use, and the rows that each has."""

    columns: Mapping[str, Column]
    counts: Array
    sensitive: Sequence[str]  # Every sensitive column, used or not.
    known: Sequence[str]  # Every column that a constraint could have named.


@dataclass(frozen=True)
class Condition:
    """A test of one column. Unless it compares numbers, `operand` holds positions in its values."""

    column: Column
    operator: str
    operand: tuple[Any, ...]

    def opposite(self) -> "Condition":
        return Condition(self.column, _OPPOSITE[self.operator], self.operand)

    def holds(self, codes: Array, numbers: Array) -> Array:
        if self.operator in _ORDER:
            return np.asarray(_ORDER[self.operator](numbers, self.operand[0]))
        return np.isin(codes, self.operand, invert=self.operator in ("!=", "not in"))

    @cached_property
    def mask(self) -> Array:
        column = self.column
        numbers = column.numbers if self.operator in _ORDER else np.empty(0)
        # A row with no value is in no group.
        return np.append(self.holds(np.arange(len(column.values)), numbers), False)[column.codes]

    def __str__(self) -> str:
        if self.operator in _ORDER:
            return f"{self.column.name}{self.operator}{self.operand[0]:.15g}"
        values = (self.column.values[i] for i in self.operand)
        return clause_text(self.column.name, self.operator, values)

    def excludes(self, other: "Condition") -> bool:
        """Whether no value at all meets both."""
        if self.column is not other.column:
            return False
        if self.operator == other.operator == "=":
            return self.operand != other.operand
        # A value that meets both, if there is one, is a named value, or next to one, or unnamed.
        codes, numbers = [-1], [math.nan]
        for condition in (self, other):
            for item in condition.operand:
                ordered = condition.operator in _ORDER
                number = item if ordered else as_number(condition.column.values[item])
                codes += [-1 if ordered else item, -1, -1]
                numbers += [number, *np.nextafter(number, [-math.inf, math.inf])]
        probes = np.array(codes), np.array(numbers)
        return not (self.holds(*probes) & other.holds(*probes)).any()
