"""Choosing actions, from a log that shows the reward of the action taken and of no other."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairbound.core.returns import Log, worth
from fairbound.core.types import Array, Rate, Return
from fairbound.errors import Code, bad_setting, check_whole
from fairbound.language.groups import as_number
from fairbound.tasks.classification import Classification, code_classes
from fairbound.tasks.task import check_range

ALONE = -1  # The step of a row that is in no episode.
BAND = "A policy picks among a few actions, so band them."


@dataclass(frozen=True)
class Policy(Classification):
    """The classes are the actions, and outputs are their chances.

    The target is a frame with each row's action, step and propensity, and then its rewards.
    """

    reward_range: Any = None
    discount: float = 1.0
    horizon: int | None = None
    episodic: bool = False

    kind, estimator_type, measure_type = "policy", "regressor", Return
    objective, performance, fallback = "-Reward", "reward", "the logging policy"
    other_measures, settings = "Improvement", ("reward_range", "discount", "horizon")

    def __post_init__(self) -> None:
        if self.reward_range is None:
            raise Code.MISSING_SETTING(
                "Set `reward_range` to the least and greatest reward that one step could ever "
                "give: from its definition, not from the data."
            )
        if not 0 < as_number(self.discount) <= 1:
            raise bad_setting("discount", "a number above 0, and at most 1", self.discount)
        if self.horizon is not None:
            check_whole("horizon", self.horizon, least=1)

    def takes(self, measure: Any) -> bool:
        decisions = isinstance(measure, Rate) and not measure.reads_labels
        return isinstance(measure, Return) or (decisions and not self.episodic)

    def with_labels(self, y: Any, *, learnt: bool = True) -> tuple[Self, Array]:
        taken, episodic = y.iloc[:, 0], bool(y.iloc[0, 1] != ALONE)
        codes, actions = code_classes(taken, "actions", BAND)
        if learnt and len(actions) < 2:
            raise Code.BAD_VALUE(f"`actions` is always {actions[0]!r}, so there is no choice.")
        task = replace(self, episodic=episodic)._typed_like(taken, codes, actions)
        if not task.episodic and (self.discount != 1 or self.horizon not in (None, 1)):
            message = "Give `episodes`, or leave out `discount` and `horizon`, which are for them."
            raise Code.CONFLICTING_SETTINGS(message)
        if not math.isfinite(whole := float(worth(task._steps, self.discount))):
            raise Code.MISSING_SETTING("Episodes need a `horizon` of steps, or `discount` under 1.")
        names = map(str, y.columns[3:])
        returns = {n: tuple(ends * whole) for n, ends in zip(names, task._ranges(y), strict=True)}
        return replace(task, returns=returns), codes

    @property
    def _steps(self) -> float:
        return float(self.horizon or math.inf) if self.episodic else 1.0

    def _ranges(self, y: Any) -> Array:
        """Each column's range. An episode that has ended earns 0, so theirs must hold that."""
        rewards, given = y.iloc[:, 3:], self.reward_range
        several = np.iterable(given) and all(np.ndim(ends) == 1 for ends in given)
        pairs = given if several else [given] * rewards.shape[1]
        if len(pairs) != rewards.shape[1]:
            raise bad_setting("reward_range", "one pair, or one for each column of rewards", given)
        ranges = np.array([check_range(pair, "reward_range") for pair in pairs])
        for (name, column), (low, high) in zip(rewards.items(), ranges, strict=True):
            if not low <= column.min() <= column.max() <= high:
                raise Code.BAD_VALUE(
                    f"The rewards in {name!r} run from {column.min():g} to {column.max():g}, but "
                    f"`reward_range` is {low:g} to {high:g}. It must hold for every possible step."
                )
        return ranges.clip([-np.inf, 0], [0, np.inf]) if self._steps > 1 else ranges

    def log(self, y: Any, codes: Array, *, approximate: bool) -> Log:
        steps, numbers = y.iloc[:, 1].to_numpy().clip(0), y.iloc[:, 2:].to_numpy(float)
        logged = (steps == 0).cumsum() - 1, steps, codes, numbers[:, 0], numbers[:, 1:]
        return Log(*logged, self._ranges(y), float(self.discount), self._steps, approximate)

    def identifying(self, y: Any, codes: Array) -> Array:
        return np.append(y.iloc[:, 0].factorize()[0], y.iloc[:, 1:].to_numpy(float))

    def sampling(self, units: bool) -> str:
        if not self.episodic:
            return super().sampling(units)
        return (
            "The episodes are drawn from the population that the policy will meet. Each is in the "
            "groups of its first step, and is logged to its end or to the horizon."
        )

    def assumptions(self) -> Iterator[str]:
        yield "The propensities are the true chances with which the logged actions were taken."
        yield "Every action that the policy can take was possible under logging."
        for name, (low, high) in self.returns.items():
            what = "return" if self.episodic else "reward"
            yield f"The {what} in {name!r} always lies between {low:g} and {high:g}."
        if self.episodic:
            most = f", over at most {self.horizon:,} steps" if self.horizon else ""
            yield f"A return adds up an episode's rewards at a discount of {self.discount:g}{most}."
