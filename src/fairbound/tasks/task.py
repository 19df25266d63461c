"""What labels, outputs and measures mean, with numbers as the plain case. Nothing else asks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

from fairbound.core.returns import Log
from fairbound.core.types import Array, Limits, Loss
from fairbound.data.coding import as_numbers
from fairbound.data.frames import as_column
from fairbound.errors import Code, bad_setting
from fairbound.language.groups import Profiles, as_number
from fairbound.language.parser import Statement
from fairbound.language.resolve import Target

# An audit's task, its labels and its outputs, and what its certificate should note.
Observed: TypeAlias = tuple["Task", Array, Array, tuple[str, ...]]
Series: TypeAlias = "pd.Series[Any]"
MAX_END = 1e50  # The variance of a squared error must not overflow.


@dataclass(frozen=True)
class Task(Target):
    """A kind of task and, once it has seen them, its labels. Those are held as `codes`.

    Unless a subclass says otherwise, labels and outputs are numbers, and are their own codes.
    """

    pos_label: Any = None
    randomized: bool = False

    estimator_type: ClassVar[str]  # In scikit-learn's words.
    objective: ClassVar[str]  # What is minimized by default.
    performance: ClassVar[str]  # What experiments measure by default.
    fallback: ClassVar[str]  # The first of `constants`, in words.
    excludes: ClassVar[tuple[str, ...]]  # Settings that have no meaning here.
    other_measures: ClassVar[str]  # What to use with those.
    reads_numbers: ClassVar[bool]  # Whether a file's target is read as numbers, or as written.
    settings: ClassVar[tuple[str, ...]] = ("pos_label", "randomized")  # Fields that `Spec` fills.
    spread: ClassVar[float]  # A typical standard deviation, as a share of a term's range.

    def with_labels(self, y: Series, *, learnt: bool = True) -> tuple[Self, Array]:
        """The task for this target, and its codes. They may have to be `learnt` from."""
        # A model that is only measured need not keep to the range.
        task = self if learnt else replace(self, limits=(-math.inf, math.inf))
        return replace(task, name=column_name(y)), as_numbers(y, "`y`", task.limits, gaps=True)

    def observe(self, y: Any, y_pred: Any, threshold: float | None, score_label: Any) -> Observed:
        """Code what an audit is given. The true labels `y` may be None."""
        if threshold is not None or score_label is not None:
            message = "`threshold` and `score_label` apply to classes, and this is regression."
            raise Code.CONFLICTING_SETTINGS(message)
        # Clipping would certify other predictions than the system makes.
        outputs = as_numbers(as_column(y_pred, "y_pred"), "`y_pred`", self.limits)
        labels = outputs if y is None else as_numbers(y, "`y_true`", self.limits, gaps=True)
        return replace(self, name=column_name(y)), labels, outputs, ()

    def encode(self, predictions: Any) -> Array:
        """Outputs, from a model's predictions or from a frame with its chance of each label."""
        return np.ravel(predictions).astype(float)

    def filled(self, codes: Array) -> tuple[Array, Array]:
        """The codes with a fixed stand-in for those that are missing, and which are not."""
        usual = float(np.clip(self.limits, -1, 1).mean())  # Not an end, where a measure may fail.
        return np.nan_to_num(codes, nan=usual).clip(*self.limits), ~np.isnan(codes)

    def strata(self, codes: Array) -> Array:
        """The kind of label that each row has, numbered from 0."""
        return np.zeros(len(codes), int)

    def constants(self, codes: Array, outputs: Array) -> Array:
        """The constant outputs to compare a model with, starting with the most typical."""
        deciles = np.quantile(codes, np.arange(1, 10) / 10)
        return np.append([codes.mean(), outputs.mean()], deciles).clip(*self.limits)

    def decode(self, outputs: Array, rng: np.random.Generator | None = None) -> Array:
        """Codes or outputs in the user's own terms. Chances are drawn from."""
        return outputs

    def chances(self, outputs: Array) -> Array | None:
        """Each row's chance of each class, if there are classes."""
        return None

    def for_estimator(self, codes: Array) -> Array:
        """The target as an estimator is given it."""
        return codes

    def own_values(self, of: Callable[[Array], Array], rows: int) -> Callable[[Any], Array]:
        """What the test needs of a user's measure, given its values `of` any predictions."""
        return of

    def settled(self, profiles: Profiles, statements: Sequence[Statement]) -> Self:
        """The task with whatever the constraints leave open filled in."""
        return self

    def log(self, y: Any, codes: Array, *, approximate: bool) -> Log | None:
        """What a table of logged decisions holds beside the actions."""
        return None

    def identifying(self, y: Any, codes: Array) -> Array:
        """What the table's fingerprint takes from the target."""
        return codes

    def sampling(self, units: bool) -> str:
        """How the rows must have been drawn."""
        drawn = "drawn from the population that the model will meet."
        rates = "each counts once, through one of its rows picked at random, however many it has."
        if units:
            return f"The units are {drawn} Rates are per unit: {rates}"
        return f"One row per person, none oversampled, {drawn}"

    def assumptions(self) -> Iterator[str]:
        low, high = self.limits
        if math.isfinite(low):
            yield f"The target and its predictions always lie between {low:g} and {high:g}."

    def narrowest_ranges(self) -> list[Array]:
        """Ranges of outputs under which a test's margin is at its smallest."""
        ends = np.linspace(*self.limits, 3) if math.isfinite(self.limits[0]) else ()
        return [np.array([end, end]) for end in ends]

    def stratum_sizes(self, codes: Array) -> Array:
        return np.bincount(self.strata(codes), minlength=len(self.classes or [None]))

    def can_learn(self, codes: Array, *, each: int = 1) -> bool:
        """Whether there is something to tell apart, with `each` rows on either side."""
        sizes = self.stratum_sizes(codes)
        return bool((sizes >= each).sum() >= min(len(sizes), 2))


def column_name(column: "Series | None") -> str | None:
    return column.name if column is not None and isinstance(column.name, str) else None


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
