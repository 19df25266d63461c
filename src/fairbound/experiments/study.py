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
from numpy.typing import NDArray

from fairbound import Code, ConstraintError, Dataset, Population, Spec
from fairbound.experiments.draw import Draw
from fairbound.experiments.learners import Certified, Learner, NoSolution
from fairbound.experiments.reductions import Reduction, translate

Record = dict[str, Any]

# How scikit-learn says that it needs more rows. It has no exception of its own for that.
_NEEDS_ROWS = re.compile(
    r"n_splits=\d+ (cannot be )?greater than|n_neighbors <= n_samples|least populated class"
    r"|less than \d+ examples|only (one|1) (class|sample)|at least 2 classes|\d+ sample\(s\)"
    r"|n_components=\d+ must be between|number of samples must be more than|_size = \d+ should be"
)
_FEW_ROWS = 100  # With this many of each class, such an error has another cause.


class Trial(NamedTuple):
    """One fit, to be judged on some constraints, which are given by position."""

    model: str
    constraints: tuple[int, ...]
    fraction: float
    number: int


@dataclass(frozen=True, eq=False)
class Study:
    """The table with the pool first, the settings that all learners share, and the measures."""

    data: Dataset
    pool_size: int
    spec: Spec
    learners: Mapping[str, Learner]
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
    def _select(self) -> Callable[[Any], Any]:
        return self.pool.columns().select

    @cached_property
    def fallback(self) -> float:
        """The performance of the pool's majority class, or of its mean."""
        task, codes = self.pool.task, self.pool.codes
        constant = task.decode(task.constants(codes, codes)[:1])
        return self._performance(constant.repeat(len(self.held_out.codes)), seed=0)

    def size(self, fraction: float) -> int:
        return max(1, round(fraction * self.pool_size))

    def check(self) -> None:
        """Raise ValueError now for bad input, which in a trial would look like a crash."""
        if self.pool.task.unlabelled or self.held_out.task.unlabelled:
            raise Code.MISSING_VALUE("An experiment measures the truth, so each row needs its `y`.")
        for constraint in self.pool.constraints:
            if variable := self.pool.empty(constraint):
                raise Code.BAD_SHAPE(
                    f"The pool has no rows for {variable}, so {constraint.text!r} has no true "
                    "value. Leave that group out of the constraint, or use more data."
                )
            for learner in self.learners.values():
                if isinstance(learner, Reduction):
                    translate(constraint, self.pool)
                elif isinstance(learner, Certified):
                    learner.under(constraint.text, self.spec.deltas[0], 0).check(self.pool.data)
        self.fallback  # noqa: B018 (Tries the performance measure.)

    def run(self, trial: Trial) -> list[Record]:
        """A record for each of the trial's constraints."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._run(trial)
        except Exception as error:
            texts = " and ".join(repr(self.spec.statements[i].text) for i in trial.constraints)
            raise RuntimeError(
                f"Trial {trial.number} of {trial.model!r} crashed on {self.size(trial.fraction):,} "
                f"rows, under {texts}. {type(error).__name__}: {error}"
            ) from error

    def _run(self, trial: Trial) -> list[Record]:
        # Nothing about the model or the constraint may enter here: all must see the same draw.
        entropy = [self.spec.seed, trial.number, *trial.fraction.as_integer_ratio()]
        rng = np.random.default_rng(entropy)
        seed = int(rng.integers(2**31))
        positions = rng.integers(self.pool_size, size=self.size(trial.fraction))
        reasons = {index: self._lack(positions, index) for index in trial.constraints}
        found: dict[int, Record] = {}
        seconds = 0.0
        if usable := [index for index, reason in reasons.items() if not reason]:
            start = time.perf_counter()
            try:
                outputs = self._train(self.learners[trial.model], positions, usable[0], seed)
            except NoSolution as failure:
                outputs = None
                reasons |= dict.fromkeys(usable, str(failure))
            seconds = time.perf_counter() - start
            found = {} if outputs is None else self._judge(outputs, usable, seed)
        return [
            (found.get(index) or self._unsolved(reason)) | {"seconds": seconds}
            for index, reason in reasons.items()
        ]

    def _lack(self, positions: NDArray[Any], index: int) -> str | None:
        """Why a draw cannot be trained on."""
        task, codes = self.pool.task, self.pool.codes[positions]
        lacks_positive = task.positive is not None and task.positive not in codes
        if len(positions) < 2 or lacks_positive or not task.can_learn(codes):
            return "too few rows"
        # A model certified on the groups of its draw would promise less than the pool asks.
        for variable in self.pool.constraints[index].variables:
            if not variable.rows.group.mask[self.pool.profiles[positions]].any():
                return f"no rows with {variable.rows.group}"
        return None

    def _train(self, learner: Learner, positions: NDArray[Any], index: int, seed: int) -> Any:
        pool, delta = self.pool, self.spec.deltas[index]
        given = pool.data.take(positions), positions, pool, self.data.X, self._select
        try:
            return learner.predict(Draw(*given, pool.constraints[index], delta, seed))
        except ConstraintError:  # It resolves on the pool, so the draw lacks a value that it names.
            raise NoSolution("no rows with a value that the constraint names") from None
        except ValueError as error:
            sizes = pool.task.stratum_sizes(pool.codes[positions])
            fewest = sizes[sizes > 0].min()
            if fewest < _FEW_ROWS and _NEEDS_ROWS.search(str(error)):
                raise NoSolution("too few rows for the estimator") from None
            raise

    def _judge(self, predictions: Any, indices: list[int], seed: int) -> dict[int, Record]:
        pooled, held = predictions[: self.pool_size], predictions[self.pool_size :]
        shared = {"returned": True, "performance": self._performance(held, seed), "reason": ""}
        records = {index: dict(shared) for index in indices}
        for suffix, truth, part in (("", self.pool, pooled), ("_held_out", self.held_out, held)):
            for index in indices:
                constraint = truth.constraints[index]
                value = truth.value(constraint, part)
                # A value on the limit meets the constraint. An undefined one (0/0) does not.
                met = constraint.sign * (value - constraint.limit) <= 1e-12
                broken = None if truth.empty(constraint) else not met
                if self.violation:
                    excess = _call(self.violation, truth, part, seed, constraint=constraint.text)
                    broken = not float(excess) <= 0
                records[index] |= {f"violated{suffix}": broken, f"value{suffix}": value}
        return records

    def _performance(self, held: Any, seed: int) -> float:
        if callable(self.performance):
            return float(_call(self.performance, self.held_out, held, seed))
        assert self.held_out.objective is not None
        return self.held_out.value(self.held_out.objective, held)

    def _unsolved(self, reason: str | None) -> Record:
        verdicts = dict.fromkeys(("returned", "violated", "violated_held_out"), False)
        values = dict.fromkeys(("value", "value_held_out"), np.nan)
        return verdicts | values | {"performance": self.fallback, "reason": reason}


def _call(function: Any, truth: Population, predictions: Any, seed: int, **more: Any) -> Any:
    """Call the user's `function(y_true, y_pred)`, with the extras that it asks for by name."""
    task, data, outputs = truth.task, truth.data, truth.task.encode(predictions)
    groups = pd.DataFrame(data.sensitive) if data.sensitive else None
    more |= {"X": data.X, "sensitive_features": groups, "chances": task.chances(outputs)}
    decided = task.decode(outputs, np.random.default_rng([seed, len(outputs)]))
    wanted = more.keys() & inspect.signature(function).parameters
    return function(task.decode(truth.codes), decided, **{name: more[name] for name in wanted})
