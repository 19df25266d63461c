"""Everything that a worker needs, and one trial: draw, train, and measure."""

import inspect
import re
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairbound import Code, ConstraintError, Dataset, Population, Spec

Record = dict[str, Any]

# How scikit-learn says that it needs more rows. It has no exception of its own for that.
_NEEDS_ROWS = re.compile(
    r"n_splits=\d+ (cannot be )?greater than|n_neighbors <= n_samples|least populated class"
    r"|less than \d+ examples|only (one|1) (class|sample)|at least 2 classes|\d+ sample\(s\)"
    r"|n_components=\d+ must be between|number of samples must be more than|_size = \d+ should be"
)
_FEW_ROWS = 100  # With this many of each class, such an error has another cause.


def starts(data: Dataset) -> Any:
    """The first row of each thing that is drawn: a row, or a logged episode."""
    return np.flatnonzero(data.y.iloc[:, 1] <= 0) if data.y.ndim == 2 else range(len(data.y))


def rows_of(data: Dataset, picked: Any) -> Any:
    if len(firsts := starts(data)) == len(data.y):
        return picked
    lengths = np.diff(firsts, append=len(data.y))[picked]
    return np.repeat(firsts[picked] + lengths - lengths.cumsum(), lengths) + range(lengths.sum())


class Trial(NamedTuple):
    """One row of the results. The constraint is given by its position."""

    constraint: int
    model: str
    fraction: float
    number: int


@dataclass(frozen=True, eq=False)
class Study:
    """The table with the pool first, the settings that all learners share, and the measures."""

    data: Dataset
    pool_size: int
    spec: Spec
    learners: Mapping[str, Any]  # As in learners.py.
    performance: str | Callable[..., float]
    violation: Callable[..., Any] | None

    @cached_property
    def pool(self) -> Population:
        return Population(self.data.take(slice(self.pool_size)), self.spec)

    @cached_property
    def held_out(self) -> Population:
        # The held-out rows are judged on the pool's groups too, so that none drops out unseen.
        return Population(self.data, self.spec, slice(self.pool_size, None))

    @cached_property
    def select(self) -> Callable[[Any], Any]:
        """Picks the columns that a baseline may read."""
        return self.pool.columns().select

    @cached_property
    def fallback(self) -> float:
        """The performance of the pool's majority class, of its mean, or of the logging policy."""
        return self._performance(self.held_out.fallback(self.pool), seed=0)

    def size(self, fraction: float) -> int:
        return max(1, round(fraction * len(starts(self.pool.data))))

    def check(self) -> None:
        """Raise ValueError now for bad input, which in a trial would look like a crash."""
        if self.pool.task.unlabelled or self.held_out.task.unlabelled:
            raise Code.MISSING_VALUE("An experiment measures the truth, so each row needs its `y`.")
        for index, constraint in enumerate(self.pool.constraints):
            if variable := self.pool.empty(constraint):
                fix = f"Leave that group out of {constraint.text!r}, or use more data."
                raise Code.BAD_SHAPE(f"The pool has no rows for {variable}. {fix}")
            for learner in self.learners.values():
                learner.check(self, index)
        self.fallback  # noqa: B018 (Tries the performance measure.)

    def run(self, trials: list[Trial]) -> list[tuple[Trial, Record]]:
        """Make one fit, for trials that differ only in a constraint which it does not read."""
        try:
            # The order of a threaded sum, and so its result, varies with the threads.
            with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
                return self._run(trials)
        except Exception as error:
            _, model, fraction, number = trials[0]
            texts = " and ".join(repr(self.spec.statements[t.constraint].text) for t in trials)
            raise RuntimeError(
                f"Trial {number} of {model!r} crashed on {self.size(fraction):,} rows, under "
                f"{texts}. {type(error).__name__}: {error}"
            ) from error

    def _run(self, trials: list[Trial]) -> list[tuple[Trial, Record]]:
        _, _, fraction, number = trials[0]
        # Nothing about the model or the constraint may enter here: all must see the same draw.
        rng = np.random.default_rng([self.spec.seed, number, *fraction.as_integer_ratio()])
        seed = int(rng.integers(2**31))
        picked = rng.integers(len(starts(self.pool.data)), size=self.size(fraction))
        drawn = rows_of(self.pool.data, picked)
        lacks = {trial: self._lack(drawn, trial.constraint) for trial in trials}
        usable = next((trial for trial in trials if not lacks[trial]), None)
        start = time.perf_counter()
        outcome = usable and self._train(usable, drawn, seed)
        seconds = time.perf_counter() - start
        return [
            (trial, self._judge(lack or outcome, trial.constraint, seed) | {"seconds": seconds})
            for trial, lack in lacks.items()
        ]

    def _lack(self, drawn: Any, index: int) -> str | None:
        """Why a draw cannot be trained on."""
        task, codes = self.pool.task, self.pool.codes[drawn]
        lacks_positive = task.positive is not None and task.positive not in codes
        if len(drawn) < 2 or lacks_positive or not task.can_learn(codes):
            return "too few rows"
        # A model certified on the groups of its draw would promise less than the pool asks.
        for variable in self.pool.constraints[index].variables:
            if not variable.rows.group.mask[self.pool.profiles[drawn]].any():
                return f"no rows with {variable.rows.group}"
        return None

    def _train(self, trial: Trial, drawn: Any, seed: int) -> Any:
        """Predictions for the whole table, or the reason that there is no model."""
        try:
            return self.learners[trial.model].predict(self, trial.constraint, drawn, seed)
        except ConstraintError:  # It resolves on the pool, so the draw lacks a value that it names.
            return "no rows with a value that the constraint names"
        except ValueError as error:
            sizes = self.pool.task.stratum_sizes(self.pool.codes[drawn])
            if sizes[sizes > 0].min() < _FEW_ROWS and _NEEDS_ROWS.search(str(error)):
                return "too few rows for the estimator"
            raise

    def _judge(self, outcome: Any, index: int, seed: int) -> Record:
        if isinstance(outcome, str):
            verdicts = dict.fromkeys(("returned", "violated", "violated_held_out"), False)
            return verdicts | {"performance": self.fallback, "reason": outcome}
        pooled, held = outcome[: self.pool_size], outcome[self.pool_size :]
        record = {"returned": True, "performance": self._performance(held, seed), "reason": ""}
        for suffix, truth, part in (("", self.pool, pooled), ("_held_out", self.held_out, held)):
            constraint = truth.constraints[index]
            value = truth.value(constraint, part)
            # A value on the limit meets the constraint. An undefined one (0/0) does not.
            met = constraint.sign * (value - constraint.limit) <= 1e-12
            broken = None if truth.empty(constraint) else not met
            if self.violation:
                excess = _call(self.violation, truth, part, seed, constraint=constraint.text)
                broken = not float(excess) <= 0
            record |= {f"violated{suffix}": broken, f"value{suffix}": value}
        return record

    def _performance(self, held: Any, seed: int) -> float:
        if callable(self.performance):
            return float(_call(self.performance, self.held_out, held, seed))
        assert self.held_out.objective is not None
        return self.held_out.value(self.held_out.objective, held)


def _call(function: Any, truth: Population, predictions: Any, seed: int, **more: Any) -> Any:
    """Call the user's `function(y_true, y_pred)`, with the extras that it asks for by name."""
    task, data, outputs = truth.task, truth.data, truth.task.encode(predictions)
    groups = pd.DataFrame(data.sensitive) if data.sensitive else None
    more |= {"X": data.X, "sensitive_features": groups, "chances": task.chances(outputs)}
    decided = task.decode(outputs, np.random.default_rng([seed, len(outputs)]))
    wanted = more.keys() & inspect.signature(function).parameters
    return function(task.decode(truth.codes), decided, **{name: more[name] for name in wanted})
