"""Work out what is predicted: the classes and the positive one, or the range of a number."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbound._types import Array, Limits
from fairbound._words import listing
from fairbound.language.arithmetic import evaluate
from fairbound.language.groups import Profiles, as_number, matches
from fairbound.language.measures import Rate
from fairbound.language.resolve import Resolver, Target
from fairbound.language.syntax import Statement
from fairbound.language.tree import Variable

MAX_CLASSES = 100
MAX_END = 1e50  # The variance of a squared error must not overflow.


def column_name(column: "pd.Series[Any]") -> str | None:
    return column.name if isinstance(column.name, str) else None


def check_classes(classes: Sequence[Any], what: str, *, fix: str) -> None:
    """Refuse values that are measurements, not classes."""
    fractions = [c for c in classes if isinstance(c, float) and not c.is_integer()]
    if fractions:
        raise ValueError(
            f"Unknown label type: {what} holds continuous values such as {fractions[0]}. {fix}"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{what} has {len(classes):,} classes, past the limit of {MAX_CLASSES}. {fix}"
        )


def find_positive(classes: Sequence[Any], pos_label: Any) -> int | None:
    """The code of the positive class: the one named, or 1 among 0/1, -1/1 or booleans."""
    if pos_label is None:
        return 1 if [as_number(c) for c in classes] in ([0, 1], [-1, 1]) else None
    return find_label(classes, pos_label, "pos_label (--positive)")


def find_label(classes: Sequence[Any], label: Any, parameter: str) -> int:
    """The code of the class that a parameter names."""
    found = [i for i, c in enumerate(classes) if c == label] or matches(str(label), classes)
    if len(found) != 1:
        raise ValueError(
            f"The class {label!r} is not one of the labels. Set {parameter} to one of: "
            f"{listing(classes)}."
        )
    return found[0]


def settle_positive(target: Target, profiles: Profiles, statements: Sequence[Statement]) -> Target:
    """Pick one of two classes as positive where it makes no difference; else refuse to guess."""
    if target.classes is None or len(target.classes) != 2 or target.positive is not None:
        return target
    resolvers = [Resolver(profiles, replace(target, positive=code)) for code in (0, 1)]
    for statement in statements:
        both = [resolver.constraint(statement) for resolver in resolvers]
        first, second = (
            evaluate(c.subject, {v: _random_means(v) for v in c.variables}) for c in both
        )
        if not np.allclose(first, second, equal_nan=True):
            raise ValueError(
                f"{statement.text!r} depends on which class is positive. Set pos_label "
                f"(--positive) to one of: {listing(target.classes)}."
            )
    return resolvers[1].target


def _random_means(variable: Variable) -> Array:
    """The variable's value on many random confusion tables, the same ones for each group."""
    rng = np.random.default_rng(zlib.crc32(str(variable.rows.group).encode(errors="replace")))
    tables = rng.random((2, 2, 256)) ** 6
    if not isinstance(variable.measure, Rate):
        return rng.uniform(*variable.limits, 256)
    values, inside = variable.table(2)
    return np.asarray(values[inside] @ tables[inside] / tables[inside].sum(axis=0))


def check_range(y_range: Any) -> Limits:
    if y_range is None:
        return -math.inf, math.inf
    ends = [as_number(end) for end in np.ravel(y_range)]
    if len(ends) != 2 or not -MAX_END <= ends[0] < ends[1] <= MAX_END:
        raise ValueError(
            f"y_range must be two numbers, (low, high), within {MAX_END:g} of 0; got {y_range!r}."
        )
    return ends[0], ends[1]


def as_numbers(column: "pd.Series[Any]", what: str, limits: Limits) -> Array:
    """A column of finite numbers within the limits."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} must hold real numbers.")
    numbers = in_own_precision(column)
    with np.errstate(over="ignore"):
        low, high = np.array(limits, numbers.dtype)
    wrong = np.flatnonzero(~(np.isfinite(numbers) & (low <= numbers) & (numbers <= high)))
    if len(wrong):
        row = wrong[0]
        problem = "which is missing (NaN), infinite or not a number. Fill in or remove such rows"
        if np.isfinite(numbers[row]):
            problem = (
                f"outside the range ({limits[0]:g}, {limits[1]:g}). The range (y_range) must "
                "cover every value that the population could have"
            )
        raise ValueError(f"{what} has {column.iloc[row]} in row {row + 1:,}, {problem}.")
    return np.asarray(numbers, float).clip(*limits)


def in_own_precision(column: "pd.Series[Any]") -> Array:
    """A column as floats that are no wider than it had, with NaN for what is no number.

    A limit is compared in that precision: in single precision, 0.7 is a little under the double.
    """
    numbers = pd.to_numeric(column, errors="coerce")
    kind = np.dtype(getattr(numbers.dtype, "numpy_dtype", getattr(numbers.dtype, "type", float)))
    return numbers.to_numpy(kind if kind.kind == "f" else float, na_value=np.nan)
