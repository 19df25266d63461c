"""Everything that a worker needs, and one trial: draw, train, and measure."""

import re
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairbound._types import Array
from fairbound.experiments.data import Data
from fairbound.experiments.learners import Certified, Draw, Learner, NoSolution
from fairbound.experiments.reductions import Reduction, translate
from fairbound.experiments.truth import Truth, is_broken
from fairbound.inputs.settings import Settings
from fairbound.language.errors import ConstraintError

Record = dict[str, Any]

# How scikit-learn says that it needs more rows. It has no exception of its own for that.
_NEEDS_ROWS = re.compile(
    r"n_splits=\d+ (cannot be )?greater than|n_neighbors <= n_samples|least populated class"
    r"|less than \d+ examples|only (one|1) (class|sample)|at least 2 classes|\d+ sample\(s\)"
    r"|n_components=\d+ must be between|number of samples must be more than|_size = \d+ should be"
)
_FEW_ROWS = 100  # With this many of each class, such an error has another cause.


class Task(NamedTuple):
    """One fit, to be judged on some constraints, which are given by position."""

    model: str
    constraints: tuple[int, ...]
    fraction: float
    trial: int


@dataclass(frozen=True, eq=False)
class Study:
    """The data, the learners and the measures. `settings` holds the constraints and the seed."""

    data: Data
    settings: Settings
    learners: Mapping[str, Learner]
    performance: str | Callable[..., float]
    violation: Callable[..., Any] | None

    @cached_property
    def pool(self) -> Truth:
        return Truth(self.data, self.settings, held_out=False)

    @cached_property
    def held_out(self) -> Truth:
        return Truth(self.data, self.settings, held_out=True)

    @cached_property
    def fallback(self) -> float:
        """The performance of the pool's majority class, or of its mean."""
        labels = self.pool.rows.labels
        constant = np.bincount(labels).argmax() if self.data.target.classes else labels.mean()
        return self._performance(np.full(len(self.data.labels), constant), seed=0)

    def size(self, fraction: float) -> int:
        return max(1, round(fraction * self.data.pool))

    def check(self) -> None:
        """Raise ValueError now for bad input, which in a trial would look like a crash."""
        table = self.pool.table
        for constraint in self.pool.constraints:
            if variable := self.pool.empty(constraint):
                raise ValueError(
                    f"The pool has no rows for {variable}, so {constraint.text!r} has no true "
                    "value. Leave that group out of the constraint, or use more data."
                )
            for learner in self.learners.values():
                if isinstance(learner, Reduction):
                    translate(constraint, self.data)
                elif isinstance(learner, Certified):
                    model = learner.posed(constraint.text, 0.05, 0)
                    model._new_job(table.X, table.y, table.groups, None)
        self.fallback  # noqa: B018 (Tries the performance measure.)

    def run(self, task: Task) -> list[Record]:
        """A record for each of the task's constraints."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._run(task)
        except Exception as error:
            texts = " and ".join(repr(self.settings.statements[i].text) for i in task.constraints)
            raise RuntimeError(
                f"Trial {task.trial} of {task.model!r} crashed on {self.size(task.fraction):,} "
                f"rows, under {texts}. {type(error).__name__}: {error}"
            ) from error

    def _run(self, task: Task) -> list[Record]:
        # Nothing about the model or the constraint may enter here: all must see the same draw.
        entropy = [self.settings.seed, task.trial, *task.fraction.as_integer_ratio()]
        rng = np.random.default_rng(entropy)
        seed = int(rng.integers(2**31))
        positions = rng.integers(self.data.pool, size=self.size(task.fraction))
        reasons = {index: self._lack(positions, index) for index in task.constraints}
        found: dict[int, Record] = {}
        seconds = 0.0
        if usable := [index for index, reason in reasons.items() if not reason]:
            start = time.perf_counter()
            try:
                outputs = self._train(self.learners[task.model], positions, usable[0], seed)
            except NoSolution as failure:
                outputs = None
                reasons |= dict.fromkeys(usable, str(failure))
            seconds = time.perf_counter() - start
            found = {} if outputs is None else self._judge(outputs, usable, seed)
        return [
            (found.get(index) or self._unsolved(reason)) | {"seconds": seconds}
            for index, reason in reasons.items()
        ]

    def _lack(self, positions: Array, index: int) -> str | None:
        """Why a draw cannot be trained on."""
        rows = self.pool.rows.take(positions)
        classes, positive = np.unique(rows.labels), self.data.target.positive
        one_sided = len(classes) < 2 or (positive is not None and positive not in classes)
        if len(positions) < 2 or (rows.target.classes and one_sided):
            return "too few rows"
        # A model certified on the groups of its draw would promise less than the pool asks.
        for variable in self.pool.constraints[index].variables:
            if not variable.rows.group.mask[rows.profiles].any():
                return f"no rows with {variable.rows.group}"
        return None

    def _train(self, learner: Learner, positions: Array, index: int, seed: int) -> Array:
        table, rows = self.data.table.take(positions), self.pool.rows.take(positions)
        constraint, delta = self.pool.constraints[index], self.settings.deltas[index]
        try:
            return learner.outputs(self.data, Draw(table, rows.profiles, seed, constraint, delta))
        except ConstraintError:  # It resolves on the pool, so the draw lacks a value that it names.
            raise NoSolution("no rows with a value that the constraint names") from None
        except ValueError as error:
            counts = np.unique(rows.labels, return_counts=True)[1]
            fewest = counts.min() if rows.target.classes else len(positions)
            if fewest < _FEW_ROWS and _NEEDS_ROWS.search(str(error)):
                raise NoSolution("too few rows for the estimator") from None
            raise

    def _judge(self, outputs: Array, indices: list[int], seed: int) -> dict[int, Record]:
        shared = {"returned": True, "performance": self._performance(outputs, seed), "reason": ""}
        records = {index: dict(shared) for index in indices}
        for suffix, truth in (("", self.pool), ("_held_out", self.held_out)):
            for index in indices:
                constraint = truth.constraints[index]
                value = truth.value(constraint, outputs)
                broken = None if truth.empty(constraint) else is_broken(constraint, value)
                if self.violation:
                    excess = truth.call(self.violation, outputs, seed, constraint=constraint.text)
                    broken = not float(excess) <= 0
                records[index] |= {f"violated{suffix}": broken, f"value{suffix}": value}
        return records

    def _performance(self, outputs: Array, seed: int) -> float:
        if callable(self.performance):
            return float(self.held_out.call(self.performance, outputs, seed))
        assert self.held_out.objective is not None
        return self.held_out.value(self.held_out.objective, outputs)

    def _unsolved(self, reason: str | None) -> Record:
        verdicts = dict.fromkeys(("returned", "violated", "violated_held_out"), False)
        values = dict.fromkeys(("value", "value_held_out"), np.nan)
        return verdicts | values | {"performance": self.fallback, "reason": reason}
