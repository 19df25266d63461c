"""Code the predictions of an audit. Whether they are decisions or scores is never guessed."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbound._types import Array, Limits
from fairbound._words import listing
from fairbound.inputs.coding import code_values, recode
from fairbound.inputs.frames import as_column, count_rows, to_pandas
from fairbound.inputs.scores import chances_by_class, find_high_class, from_scores
from fairbound.inputs.settings import Settings
from fairbound.inputs.targets import (
    as_numbers,
    check_classes,
    check_range,
    column_name,
    find_positive,
)
from fairbound.language.resolve import Target

_SAY_WHICH = (
    "Give scores a threshold (--threshold). Give probabilities, from which decisions are drawn, "
    "randomized=True (--randomized)."
)


class Observed(NamedTuple):
    target: Target
    labels: Array
    outputs: Array
    high: int | None = None  # The class that a high score points to.


def observe_numbers(
    truth: "pd.Series[Any] | None", y_pred: Any, settings: Settings, y_range: Limits | None
) -> Observed:
    limits = check_range(y_range)
    # Clipping would certify other predictions than the system makes.
    outputs = as_numbers(as_column(y_pred, "y_pred"), "y_pred", limits)
    labels = outputs if truth is None else as_numbers(truth, "y_true", limits)
    name = None if truth is None else column_name(truth)
    return Observed(Target(name, limits=limits, measures=settings.measures), labels, outputs)


def observe_classes(
    truth: "pd.Series[Any] | None",
    y_pred: Any,
    settings: Settings,
    pos_label: Any,
    threshold: float | None,
    score_label: Any,
) -> Observed:
    labels: Array = np.zeros(count_rows(y_pred), np.int8)
    classes: list[Any] = []
    if truth is not None:
        labels, classes = code_values(truth, "y_true")
        check_classes(classes, "y_true", fix="Use regression measures, or band it into classes.")
    if threshold is not None and settings.randomized:
        raise ValueError(f"threshold and randomized=True exclude each other. {_SAY_WHICH}")

    high, table = None, to_pandas(y_pred)
    several = settings.randomized and np.ndim(table) == 2 and np.shape(table)[1] > 1
    if score_label is not None and (several or (threshold is None and not settings.randomized)):
        raise ValueError("score_label is for one score per row, with threshold or randomized=True.")
    if threshold is None and not settings.randomized:
        outputs, decided = code_values(as_column(y_pred, "y_pred"), "y_pred")
        check_classes(decided, "y_pred", fix=_SAY_WHICH)
        _check_same_labels(classes, decided)
        every = _completed([*classes, *decided])
        outputs = _onto(every, outputs, decided)
    elif several:
        outputs, every = chances_by_class(table, _completed(classes))
    else:
        every = _completed(classes or _implied(pos_label, score_label))
        column, codes = as_column(y_pred, "y_pred"), _onto(every, labels, classes or every)
        positive = find_positive(every, pos_label)
        high = find_high_class(column, codes if classes else None, every, positive, score_label)
        outputs = from_scores(column, high, threshold)

    name = None if truth is None else column_name(truth)
    target = Target(name, every, find_positive(every, pos_label), measures=settings.measures)
    labels = labels if truth is None else _onto(every, labels, classes)
    return Observed(target, labels, outputs, high)


def _implied(pos_label: Any, score_label: Any) -> list[Any]:
    """The two classes of scores that come with no true labels."""
    named = list(dict.fromkeys(label for label in (pos_label, score_label) if label is not None))
    if len(named) != 1:
        return named or [0, 1]
    partners = {"0": "1", "1": "0", "false": "true", "true": "false"}
    if isinstance(named[0], str) and named[0].casefold() in partners:
        return [*named, partners[named[0].casefold()]]
    return named if named[0] in (0, 1) else [*named, 1 if named == [-1] else f"not {named[0]}"]


def _completed(values: list[Any]) -> list[Any]:
    """The sorted classes. A lone 0, 1 or boolean implies its partner."""
    if len(set(values)) == 1 and values[0] in (0, 1):
        values = [*values, type(values[0])(not values[0])]
    return recode(np.empty(0, int), values)[1]


def _onto(every: list[Any], codes: Array, values: list[Any]) -> Array:
    return codes if values == every else np.array([every.index(v) for v in values])[codes]


def _check_same_labels(classes: list[Any], decided: list[Any]) -> None:
    strangers = [value for value in decided if value not in classes]
    if not classes or not strangers:
        return
    # Few rows may lack a class. But two true classes have no third, and text is not a number.
    kinds = {isinstance(value, str) for value in (*classes, *decided)}
    spellings = {str(value).strip(" .").casefold() for value in (*classes, *strangers)}
    plausible = len(classes) != 2 and len(strangers) == 1 and len(kinds) == 1
    if not plausible or len(spellings) <= len(classes):
        raise ValueError(
            f"y_pred has {listing(strangers, most=5)}, and the labels are {listing(classes)}. "
            f"Write decisions in the same labels. {_SAY_WHICH}"
        )
