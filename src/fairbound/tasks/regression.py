"""Predicting a number within a known range."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbound.checks import bad_setting
from fairbound.core.tree import Loss
from fairbound.core.types import Limits
from fairbound.language.groups import as_number
from fairbound.tasks.task import Task

MAX_END = 1e50  # The variance of a squared error must not overflow.


@dataclass(frozen=True)
class Regression(Task):
    """Codes and outputs are the numbers themselves."""

    kind, estimator_type, measure_type = "regression", "regressor", Loss
    objective, performance, fallback = "Mean_Squared_Error", "mean squared error", "the mean"
    other_measures = "demographic_parity(sex)"
    excludes, reads_numbers, spread = ("randomized",), True, 0.1


def check_range(y_range: Any, name: str = "y_range") -> Limits:
    if y_range is None:
        return -math.inf, math.inf
    ends = [as_number(end) for end in np.ravel(y_range)]
    if len(ends) != 2 or not -MAX_END <= ends[0] < ends[1] <= MAX_END:
        raise bad_setting(name, f"two numbers, low and high, within {MAX_END:g} of 0", y_range)
    return ends[0], ends[1]
