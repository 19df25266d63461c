"""From a column and what the user typed to labels and the positive one among them."""

import math
import re
import warnings
from operator import eq, ge, gt, le, lt, ne

import numpy as np
import pandas as pd

from fairbound.data.frames import Series
from fairbound.data.values.columns import MISSING, NO_NUMBER, TextColumn, as_written, spelling
from fairbound.data.values.numbers import BadValue, Notation, find_unit, to_number, to_numbers
from fairbound.data.values.text import FORMAT_1, fold, tidy
from fairbound.errors import Code
from fairbound.words import listing

_CONDITION = re.compile(r"(>=|<=|==|!=|>|<|=)\s*(.+)")
_TESTS = {">=": ge, "<=": le, ">": gt, "<": lt, "==": eq, "=": eq, "!=": ne}
_OPPOSITES = {">=": "<", "<=": ">", ">": "<=", "<": ">=", "==": "!=", "=": "!=", "!=": "=="}


def labels_from(
    column: Series, positive: str | None, *, decimal: str | None = None
) -> tuple[Series, object | None]:
    """Find the positive label that a user typed, or make labels from a condition.

    Gives the labels, which are `column` itself or a condition's text and its opposite, and the
    positive one among them. That is None if none was typed, unless the labels are true and false.

    Parameters
    ----------
    column : pandas.Series
        Labels, or numbers to compare. Missing values stay missing.
    positive : str or None
        A label, matched by text, by number, then in any letter case; or else a condition.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are held as text.

    Examples
    --------
    >>> labels, positive = labels_from(pd.Series([3.5, 2.0]), ">=3")
    >>> labels.tolist(), positive
    (['>= 3', '< 3'], '>= 3')
    """
    distinct = column.dropna().drop_duplicates()
    if positive is None:
        words = {fold(label): label for label in distinct.head(3) if isinstance(label, str)}
        return column, words["true"] if words.keys() == {"true", "false"} else None
    typed, labels = tidy(positive), distinct.tolist()
    condition = _CONDITION.fullmatch(typed)
    # No number is spelled like a condition, and there may be a million to compare.
    spelled_like = [] if condition and pd.api.types.is_numeric_dtype(column) else labels
    for key in (str, fold) if math.isnan(to_number(typed)) else (str, to_number, fold):
        wanted = key(typed)
        found = [label for label in spelled_like if key(str(label)) == wanted]
        if len(found) > 1:
            raise Code.AMBIGUOUS(f"{typed!r} matches the labels {listing(found)}. Type just one.")
        if found:
            return column, found[0]
    if not condition or math.isnan(limit := to_number(condition[2])):
        fix = f"Use one of {listing(labels, most=12)}, or for numbers a condition such as '>= 3'."
        raise Code.BAD_SETTING(f"The label {typed!r} is not in column {column.name!r}. {fix}")
    compare, opposite = _TESTS[condition[1]], _OPPOSITES[condition[1]]
    numbers = numbers_from(column, decimal=decimal)
    # A label that starts with "=" would be a formula in a spreadsheet.
    yes, no = (f"{sign} {condition[2]}".lstrip("= ") for sign in (condition[1], opposite))
    codes = np.where(numbers.isna(), -1, compare(numbers, limit))
    made = TextColumn([no, yes], codes).spread([no, yes])
    return pd.Series(made.array, column.index, name=column.name), yes


def is_condition(positive: str | None) -> bool:
    """Tell whether a positive label, as typed, compares with a number: ">= 3", but not ">50K"."""
    condition = _CONDITION.fullmatch(tidy(positive or ""))
    return condition is not None and not math.isnan(to_number(condition[2]))


def respelled(column: Series, *, like: Series) -> Series:
    """Spell text labels as another column does, with a warning if any was spelled differently.

    Neither column may spell one label in two ways, so no two labels become one.

    Examples
    --------
    >>> with warnings.catch_warnings(action="ignore"):
    ...     respelled(pd.Series([">50K.", "other"]), like=pd.Series([">50K"])).tolist()
    ['>50K', 'other']
    """
    known, own = (
        {spelling(label): label for label in labels.unique() if isinstance(label, str)}
        for labels in (like, column)
    )
    changes = {label: known[key] for key, label in own.items() if known.get(key, label) != label}
    if changes:
        before, after = listing(changes, most=5), listing(changes.values(), most=5)
        warnings.warn(f"Reading {before} in column {column.name!r} as {after}.", stacklevel=2)
    return column.map(lambda label: changes.get(label, label)) if changes else column


def join_labels(first: Series, second: Series) -> Series:
    """Join the labels or groups of two files, spelled as in the first."""
    parts = first, respelled(second, like=first)
    if all(map(pd.api.types.is_numeric_dtype, parts)):
        return pd.concat(parts, ignore_index=True)
    both = pd.concat([part.astype(str).where(part.notna()) for part in parts])
    try:
        return pd.Series(as_written(TextColumn.printed(both)), name=first.name)
    except BadValue as bad:
        where = f"In column {first.name!r} of the two files"
        raise Code.AMBIGUOUS(f"{where}, {bad.value!r} {bad.problem}") from None


def numbers_from(column: Series, *, decimal: str | None = None) -> Series:
    """Return as floats a column that was read as written, such as a regression's target."""
    if pd.api.types.is_numeric_dtype(column):
        return column if column.dtype.kind == "f" and not FORMAT_1.get() else column.astype(float)
    cells = TextColumn.printed(column).without(MISSING | NO_NUMBER)
    try:
        numbers = to_numbers(cells.values, Notation.of(decimal))[0]
        if (unread := np.isnan(numbers)).any():
            raise BadValue(cells.values[unread.argmax()], "is not one. Correct or remove it.")
        find_unit(cells.values)
    except BadValue as bad:
        rule = f"Column {column.name!r} must hold numbers"
        raise Code.BAD_VALUE(f"{rule}, but {bad.value!r} {bad.problem}") from None
    return pd.Series(cells.spread(numbers).array, column.index, name=column.name)
