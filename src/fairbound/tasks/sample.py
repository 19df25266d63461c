"""A problem, with every name resolved and every test planned; and rows that are coded for it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbound.core.evidence import Rows, Seed
from fairbound.core.plan import Plan, make_plan
from fairbound.core.returns import Log
from fairbound.core.types import Array, Constraint, Group, RowSet
from fairbound.data.coding import code_profiles
from fairbound.data.dataset import Dataset
from fairbound.data.frames import take
from fairbound.data.withholding import Columns
from fairbound.errors import Code
from fairbound.language.groups import Profiles
from fairbound.language.measures import Measure
from fairbound.language.resolve import Resolver
from fairbound.tasks.spec import Spec
from fairbound.tasks.task import Task, column_name


@dataclass(frozen=True)
class Units:
    """What a table has several rows for: the column that names them, and how many there are."""

    column: str | None
    count: int


@dataclass(frozen=True)
class Shares:
    """On what part of the safety rows each set is tested, and the `least` for any kind of row.

    The safety rows are the share `whole` of the table. The training rows at hand are `trained`.
    """

    by_set: Mapping[RowSet, float]
    least: float
    whole: float
    trained: float
    rehearsed: bool = False  # Whether those are only the rows that always train, as in a forecast.

    def of(self, rows: Rows) -> Array:
        """For each row, the part of its kind that is kept for the test."""
        shares, rows = np.full(len(rows.labels), self.least), replace(rows, ends=None)
        for found, share in sorted(self.by_set.items(), key=lambda item: item[1]):
            shares[rows.find(found)] = share
        return shares


@dataclass(frozen=True)
class Problem:
    """What is asked of one table. It knows the groups and classes, and holds no row."""

    spec: Spec
    task: Task
    profiles: Profiles
    constraints: tuple[Constraint, ...]
    objective: Constraint | None
    units: Units | None = None
    shares: Shares | None = None

    def with_units(self, ids: Any, codes: Array) -> "Problem":
        return replace(self, units=Units(column_name(ids), int(codes.max()) + 1))

    @property
    def rows(self) -> int:
        return int(self.profiles.counts.sum())

    def profile_sizes(self, rows: Rows) -> Array:
        """How many of some rows have each profile."""
        return np.bincount(rows.profiles, rows.counts, len(self.profiles.counts)).astype(np.int64)

    @cached_property
    def groups(self) -> list[Group]:
        """The groups that the constraints and the objective name."""
        stated = filter(None, [*self.constraints, self.objective])
        found = (v.rows.group for constraint in stated for v in constraint.variables)
        return [group for group in dict.fromkeys(found) if group.conditions]

    @cached_property
    def sets(self) -> list[RowSet]:
        """The conditioning sets of the constraints, whatever the rule."""
        return list(dict.fromkeys(v.rows.widest for c in self.constraints for v in c.variables))

    @cached_property
    def plans(self) -> tuple[Plan, ...]:
        spec = self.spec
        for variable in (v for constraint in self.constraints for v in constraint.variables):
            if spec.bound.distribution_free and not all(map(math.isfinite, variable.limits)):
                raise Code.MISSING_SETTING(
                    f"The test of {variable.text} needs the target's range. Set `y_range` to the "
                    "least and greatest value possible: from its definition, not from the data."
                )
        pairs = zip(self.constraints, spec.deltas, strict=True)
        return tuple(make_plan(*pair, classic=spec.safety_test == "classic") for pair in pairs)


@dataclass(frozen=True)
class Sample:
    """Rows with their features. Once some are taken, `X` has the estimator's columns only."""

    problem: Problem
    X: Any
    rows: Rows
    whole: Any  # Every column, if the user's own measures are to read them.
    columns: Columns | None = None  # Those of `X` that the estimator gets, if not all.
    units: Array | None = None
    log: Log | None = None

    def features(self, positions: Array | slice) -> Any:
        X = take(self.X, positions)
        return X if self.columns is None else self.columns.features(X)

    def take(self, positions: Array | slice) -> Self:
        whole = None if self.whole is None else take(self.whole, positions)
        units = None if self.units is None else self.units[positions]
        X, rows = self.features(positions), self.rows.take(positions)
        log = self.log and self.log.take(positions)
        return replace(self, X=X, rows=rows, whole=whole, columns=None, units=units, log=log)

    @cached_property
    def firsts(self) -> Array | slice:
        """The first row of each unit. Among shuffled rows that is a random one, as in the test."""
        if self.units is None:
            return slice(None)
        return np.sort(np.unique(self.units, return_index=True)[1])

    @cached_property
    def labelled(self) -> Self:
        return self if self.rows.known is None else self.take(np.flatnonzero(self.rows.known))

    @cached_property
    def weights(self) -> Array | None:
        """Of training rows, to make up for those of their kind that are tested. The mean is 1."""
        if (shares := self.problem.shares) is None or shares.rehearsed:
            return None
        weights = 1 / (1 - shares.whole * shares.of(self.rows))
        return np.asarray(weights / weights.mean())

    @cached_property
    def one_each(self) -> Self:
        return self if self.units is None else self.take(self.firsts)

    def label_keys(self) -> list[Array]:
        """Keys by which `deal` spreads the labels evenly."""
        return [key for key in (self.rows.labels, self.rows.known) if key is not None]

    def deal(self, keys: list[Array], folds: int) -> Array:
        """Each row's fold. Units stay whole, and the last key is spread the most evenly."""
        dealt = np.argsort(np.lexsort([key[self.firsts] for key in keys])) % folds
        return dealt if self.units is None else dealt[pd.factorize(self.units)[0]]

    @cached_property
    def y(self) -> Array:
        return self.problem.task.for_estimator(self.rows.labels)

    @property
    def classes(self) -> Array:
        """The labels, as `y` has them."""
        return self.problem.task.for_estimator(np.arange(len(self.problem.task.classes or ())))

    @cached_property
    def own(self) -> Callable[[Any], dict[str, Array]]:
        return self.own_values(slice(None))

    def own_values(self, positions: Array | slice) -> Callable[[Any], dict[str, Array]]:
        """The values of the user's measures on some rows, as a function of the outputs there."""
        task, found = self.problem.task, {}
        for name, measure in task.measures.items():
            y = task.decode(self.rows.labels[positions])
            X = None if self.whole is None else take(self.whole, positions)
            found[name] = task.own_values(partial(_checked, name, measure, y, X), len(y))
        return lambda outputs: {name: values(outputs) for name, values in found.items()}

    def membership(self) -> Array:
        """Whether each row is in each group."""
        masks = np.array([group.mask for group in self.problem.groups], bool)
        return masks.T[self.rows.profiles] if len(masks) else np.empty((len(self.y), 0), bool)

    def most_rows(self, found: RowSet) -> int:
        """The rows in a set or, where it depends on the decisions, the most that it could have."""
        return len(self.rows.find(found.widest))

    def smallest_set(self) -> RowSet | None:
        sets = (v.rows for constraint in self.problem.constraints for v in constraint.variables)
        return min(sets, key=self.most_rows, default=None)


def make_sample(
    spec: Spec, data: Dataset, task: Task, labels: Array, counts: Array | None = None
) -> Sample:
    """A whole table's rows, coded for the constraints. Its groups must have been named."""
    used = [next(iter(data.sensitive), "") if name is None else name for name in spec.columns]
    codes, profiles = code_profiles(
        data.sensitive, used=used, known=data.known, rows=len(labels), counts=counts
    )
    labels, known = task.filled(labels)
    unlabelled = int(np.count_nonzero(~known) if counts is None else counts[~known].sum())
    task = replace(task, unlabelled=unlabelled).settled(profiles, spec.everything)
    resolve = Resolver(profiles, task).constraint
    constraints = tuple(map(resolve, spec.statements))
    objective = resolve(spec.objective) if spec.objective else None
    problem = Problem(spec, task, profiles, constraints, objective)
    # The table's fingerprint depends on the safety rows, so rows to train on get the seed alone.
    rows = Rows(codes, labels, task, Seed(spec.seed, "0"), known=known if unlabelled else None)
    log = task.log(data.y, labels, approximate=not spec.bound.distribution_free)
    return Sample(problem, data.X, rows, data.X if task.measures else None, log=log)


def _checked(name: str, measure: Measure, y: Array, X: Any, predictions: Array) -> Array:
    values = np.asarray(measure.function(y, predictions, X), float)
    if values.shape != y.shape:
        raise Code.BAD_MEASURE(f"The measure {name!r} must return one number per row.")
    if not measure.limits[0] <= values.min() <= values.max() <= measure.limits[1]:
        raise Code.BAD_MEASURE(
            f"The measure {name!r} gave values from {values.min():g} to {values.max():g}, outside "
            f"its limits {measure.limits}. They must hold for every possible row."
        )
    # Values that depend on other rows are not independent, which would void the promise.
    for rows in (slice(1), slice(len(values) // 2, None)):
        labels = y[rows] if measure.reads_labels else y[rows][::-1]
        part = measure.function(labels, predictions[rows], None if X is None else take(X, rows))
        if not np.allclose(part, values[rows]):
            raise Code.BAD_MEASURE(
                f"The measure {name!r} gives a row another value when other rows are left out. "
                "Each must come from its row alone, and with `reads_labels=False` not from `y`."
            )
    return values
