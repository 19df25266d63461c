"""One table, checked and split. From here on, candidate and safety rows go separate ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairbound._rows import take
from fairbound._types import Array
from fairbound.inputs.frames import as_column
from fairbound.inputs.own import OwnMeasures
from fairbound.inputs.problem import Problem
from fairbound.inputs.withholding import Columns
from fairbound.language.groups import Group
from fairbound.outlook.margins import Outlook
from fairbound.outlook.sizes import most_rows
from fairbound.safety.evidence import Rows
from fairbound.safety.plan import Plan
from fairbound.safety.shuffle import Seed
from fairbound.selection.interface import Goal, Training, plain_labels


@dataclass(frozen=True)
class Job:
    """`candidates` and `safety` hold positions in the table, each in shuffled order."""

    problem: Problem
    X: Any
    own: OwnMeasures  # Also holds the user's own labels.
    labels: Array
    seed: Seed
    columns: Columns
    candidates: Array
    safety: Array

    def features(self, positions: Array) -> Any:
        return self.columns.select(take(self.X, positions))

    @cached_property
    def groups(self) -> list[Group]:
        """The groups that the constraints and the objective name."""
        stated = [*(plan.constraint for plan in self.problem.plans), self.problem.objective]
        found = (v.rows.group for constraint in stated if constraint for v in constraint.variables)
        return [group for group in dict.fromkeys(found) if group.conditions]

    def training(self) -> Training:
        """All that selection may see."""
        # The fingerprint depends on the safety rows, so selection gets the user's seed alone.
        rows = self._rows(self.candidates, Seed(self.seed.random_state, "0"))
        X, own = self.features(self.candidates), self.own.take(self.candidates)
        sets = {v.rows for plan in self.problem.plans for v in plan.constraint.variables}
        share = min((most_rows(found, rows) / rows.size for found in sets), default=1.0)
        y, classes = self.own.y[self.candidates], self.problem.target.classes
        if classes and not isinstance(classes[0], str | int | float):
            y = plain_labels(classes)[rows.labels]
        return Training(X, y, rows, own, self.groups, share)

    def goal(
        self, strategy: str, *, plans: Sequence[Plan] | None = None, safety_rows: int | None = None
    ) -> Goal:
        """What selection aims for: this job's own test, unless other plans or rows are given."""
        problem, settings = self.problem, self.problem.settings
        assert problem.objective is not None
        outlook = Outlook(
            problem.plans if plans is None else plans,
            problem.target,
            settings.inequality,
            objective=problem.objective.subject,
        )
        return Goal(outlook, safety_rows or len(self.safety), settings.randomized, strategy)

    @cached_property
    def safety_rows(self) -> Rows:
        return self._rows(self.safety, self.seed)

    def _rows(self, positions: Array, seed: Seed) -> Rows:
        return Rows(self.problem.profile, self.labels, self.problem.target, seed).take(positions)


def check_safety_rows(safety_rows: Any) -> Array | None:
    if safety_rows is None:
        return None
    mask = as_column(safety_rows, "safety_rows").to_numpy()
    if mask.dtype != bool or mask.all() or not mask.any():
        raise ValueError(
            "safety_rows must be a boolean mask with one entry per row: True for the safety rows "
            "and False for the candidate rows, with some of each."
        )
    return np.asarray(mask)
