"""Predicting a number within a known range."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbound.checks import bad_setting
from fairbound.core.tree import Loss
from fairbound.core.types import Array, Limits
from fairbound.data.coding import as_numbers
from fairbound.data.frames import as_column
from fairbound.errors import Code
from fairbound.language.groups import as_number
from fairbound.tasks.task import Observed, Task, column_name

MAX_END = 1e50  # The variance of a squared error must not overflow.


@dataclass(frozen=True)
class Regression(Task):
    """Codes and outputs are the numbers themselves."""

    kind, estimator_type, measure_type = "regression", "regressor", Loss
    objective, performance, fallback = "Mean_Squared_Error", "mean squared error", "the mean"
    other_measures = "demographic_parity(sex)"
    excludes, reads_numbers, spread = ("randomized",), True, 0.1

    def with_labels(self, y: pd.Series[Any], *, learnt: bool = True) -> tuple[Self, Array]:
        # A model that is only measured need not keep to the range.
        task = self if learnt else replace(self, limits=check_range(None))
        return replace(task, name=column_name(y)), as_numbers(y, "`y`", task.limits, gaps=True)

    def observe(self, y: Any, y_pred: Any, threshold: float | None, score_label: Any) -> Observed:
        if threshold is not None or score_label is not None:
            message = "`threshold` and `score_label` apply to classes, and this is regression."
            raise Code.CONFLICTING_SETTINGS(message)
        # Clipping would certify other predictions than the system makes.
        outputs = as_numbers(as_column(y_pred, "y_pred"), "`y_pred`", self.limits)
        labels = outputs if y is None else as_numbers(y, "`y_true`", self.limits, gaps=True)
        return Observed(replace(self, name=column_name(y)), labels, outputs)

    def encode(self, predictions: Any) -> Array:
        return np.ravel(predictions).astype(float)

    def filled(self, codes: Array) -> tuple[Array, Array]:
        usual = float(np.clip(self.limits, -1, 1).mean())  # Not an end, where a measure may fail.
        return np.nan_to_num(codes, nan=usual).clip(*self.limits), ~np.isnan(codes)

    def strata(self, codes: Array) -> Array:
        return np.zeros(len(codes), int)

    def constants(self, codes: Array, outputs: Array) -> Array:
        deciles = np.quantile(codes, np.arange(1, 10) / 10)
        return np.append([codes.mean(), outputs.mean()], deciles).clip(*self.limits)

    def assumptions(self) -> Iterator[str]:
        low, high = self.limits
        if math.isfinite(low):
            yield f"The target and its predictions always lie between {low:g} and {high:g}."

    def narrowest_ranges(self) -> list[Array]:
        ends = np.linspace(*self.limits, 3) if math.isfinite(self.limits[0]) else ()
        return [np.array([end, end]) for end in ends]


def check_range(y_range: Any, name: str = "y_range") -> Limits:
    if y_range is None:
        return -math.inf, math.inf
    ends = [as_number(end) for end in np.ravel(y_range)]
    if len(ends) != 2 or not -MAX_END <= ends[0] < ends[1] <= MAX_END:
        raise bad_setting(name, f"two numbers, low and high, within {MAX_END:g} of 0", y_range)
    return ends[0], ends[1]
