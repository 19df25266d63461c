"""Read an audit's scores and chances. Which label a column is about is asked, where in doubt."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.coding import as_numbers, in_own_precision
from fairbound.errors import Code
from fairbound.language.groups import as_number, matches
from fairbound.tasks.task import Series
from fairbound.words import listing

_CLEAR = 3.0  # Standard errors from which the true labels show which way a score points.
_ROUNDED = 0.005  # The most that rounding to two places moves a chance.


def labels_named(name: Any, classes: Sequence[Any]) -> list[int]:
    """The classes that a column's name stands for, as `low`, `p_low` and `P(Low)` do for low."""
    text, spellings = str(name).strip().casefold(), [str(c).strip().casefold() for c in classes]
    if text in spellings:
        return [spellings.index(text)]
    if same := [i for i, label in enumerate(classes) if as_number(label) == as_number(name)]:
        return same
    # A label stands apart where letters or digits do not run on into it: p1 names 1, and p10 not.
    found = {}
    for code, label in enumerate(spellings):
        before, after = (r"\d" if end.isdigit() else r"[^\W\d_]" for end in (label[:1], label[-1:]))
        if re.search(rf"(?<!{before}){re.escape(label)}(?!{after})", text):
            found[code] = label
    # "very_low" is not also about "low".
    return [c for c, a in found.items() if not any(a != b and a in b for b in found.values())]


def chances_by_class(table: Any, classes: list[Any]) -> tuple[Array, list[Any]]:
    """A column of chances for each class, and the classes. Named columns go by their names."""
    names: Any = table.columns.tolist() if isinstance(table, pd.DataFrame) else None
    chances, width = np.asarray(table, float), np.shape(table)[1]
    if names is None or names == list(range(width)):
        return _normalized(chances, classes or list(range(width))), classes or list(range(width))
    if set(classes) <= set(names):  # The rows may lack a class.
        classes = sorted(names, key=lambda name: (isinstance(name, str), name))
    found = [labels_named(name, classes) for name in names]
    if sorted(found) != [[code] for code in range(len(classes))]:
        fix = f"Give one for each label, named after it: {listing(classes)}."
        raise Code.AMBIGUOUS(f"The chances are in the columns {listing(names)}. {fix}")
    return _normalized(chances[:, np.argsort(np.ravel(found))], classes), classes


def _normalized(table: Array, classes: Sequence[Any]) -> Array:
    totals = table.sum(axis=1, keepdims=True)
    near = np.abs(totals - 1) <= min(_ROUNDED * len(classes), 0.05) + 1e-6
    if table.shape[1] != len(classes) or not ((table >= 0).all() and near.all()):
        raise Code.BAD_VALUE(
            "`y_pred`, with `randomized=True`, must hold probabilities from 0 to 1: that of the "
            f"positive class, or a column for each of {listing(classes)}, summing to 1."
        )
    return np.asarray(table / totals)


def from_scores(column: Series, high: int, threshold: float | None) -> Array:
    """Decisions, or else chances, from one score per row that points to the class `high`."""
    scores = as_numbers(column, "`y_pred`", (-math.inf, math.inf))
    if threshold is None:
        return _normalized(np.column_stack([1 - scores, scores][:: 1 if high else -1]), (0, 1))
    if not math.isfinite(as_number(threshold)):
        raise Code.BAD_SETTING(f"`threshold` must be a finite number; got {threshold!r}.")
    scores = in_own_precision(column)
    with np.errstate(over="ignore"):
        return np.asarray((scores >= scores.dtype.type(str(threshold))) == high, np.int8)


def find_high_class(
    column: Series, labels: Array | None, classes: list[Any], positive: int | None, score_label: Any
) -> int:
    """The class that a high score points to: the one named or, beyond doubt, the positive one."""
    if len(classes) != 2 or (positive is None and score_label is None):
        needs = "two classes, and `pos_label` to say which one a high score means"
        raise Code.MISSING_SETTING(f"A score needs {needs}. The labels are {listing(classes)}.")
    if score_label is not None:
        return find_label(classes, score_label, "score_label")
    assert positive is not None
    mine, other = classes[positive], classes[1 - positive]
    lead = 0.0 if labels is None else _lead(in_own_precision(column), labels == positive)
    if lead < -_CLEAR:
        doubt = f"rows labelled {other!r} have the higher scores"
    elif lead > _CLEAR:
        return positive
    elif re.fullmatch(rf"((score|chance)_)?{re.escape(str(other))}", str(column.name or "")):
        doubt = f"the column is called {column.name!r}"
    elif _as_rank(mine) < _as_rank(other):
        doubt = "that is the lower label, which a high risk score points away from"
    else:
        return positive
    raise Code.AMBIGUOUS(
        f"A high score would count as the positive label, {mine!r}, but {doubt}. Set `score_label` "
        f"to the label that a high score points to: {listing(classes)}."
    )


def _as_rank(label: Any) -> float:
    return {"false": 0.0, "true": 1.0}.get(str(label).casefold(), as_number(label))


def _lead(scores: Array, inside: Array) -> float:
    """By how many standard errors the rows inside outrank the others, as in Wilcoxon's test."""
    stride = len(scores) // 50_000 + 1
    ranks, inside = pd.Series(scores[::stride], dtype=float).rank().to_numpy(), inside[::stride]
    if np.ptp(ranks) > 0 and 0 < inside.mean() < 1:
        return float(np.corrcoef(ranks, inside)[0, 1] * math.sqrt(len(ranks)))
    return 0.0


def find_label(classes: Sequence[Any], label: Any, parameter: str) -> int:
    """The code of the class that a parameter names."""
    found = [i for i, c in enumerate(classes) if c == label] or matches(str(label), classes)
    if len(found) != 1:
        fix = f"Set `{parameter}` to one of: {listing(classes)}."
        raise Code.BAD_SETTING(f"The class {label!r} is not one of the labels. {fix}")
    return found[0]
