"""Join settings and data: resolve every name, and plan every test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairbound.core.evidence import Rows
from fairbound.core.plan import Plan, make_plan
from fairbound.core.tree import Constraint, Group, RowSet
from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.language.groups import Profiles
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
