"""Learn, from logged steps, what each action earns and how the logging policy chose."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from fairbound.core.returns import worth
from fairbound.core.types import Array
from fairbound.core.walk import Reader
from fairbound.data.frames import take
from fairbound.models.policies import RewardReader, StateReader, states_of
from fairbound.tasks.problem import Problem
from fairbound.tasks.sample import Sample

_PER_STATE = 20  # Rows of each state and action, on average, from which a table beats a model.
_FEWEST, _AMPLE = 10, 20_000  # Rows on which a regressor is fitted.


def has_few_states(steps: Sample) -> bool:
    if sparse.issparse(steps.X):
        return False
    most = max(len(steps.y) / len(steps.classes) / _PER_STATE, 1)
    varied = len(set(np.asarray(take(steps.X, slice(2000)))[:, 0])) > 1000
    return not varied and len(states_of(steps.X)[1]) <= most


def leans_by_group(problem: Problem) -> bool:
    """Whether a policy estimates the groups: if it may see them, or must even out their rates."""
    named = (variable for constraint in problem.constraints for variable in constraint.variables)
    return not problem.spec.group_blind or any(v.classes and v.rows.group.conditions for v in named)


class _Means:
    """Each state's mean, pulled a little towards that of all."""

    rounds = 200

    def __init__(self, X: Any) -> None:
        self.codes, self.names = states_of(X)

    def fit(self, y: Array, actions: Any = 0, count: int = 1) -> Any:
        cells, size = self.codes * count + actions, (len(self.names) + 1) * count
        sums, rows = (np.bincount(cells, w, size).reshape(-1, count) for w in (y, None))
        usual = (sums.sum(axis=0) + 1e-9 * y.min()) / (rows.sum(axis=0) + 1e-9)
        return list(((sums + 0.1 * usual) / (rows + 0.1)).T)

    def predict(self, models: Any) -> Array:
        return np.transpose(models).take(self.codes, axis=0)

    def reader(self, channels: Any) -> Reader:
        return StateReader(self.names, np.stack(np.broadcast_arrays(*channels)).transpose(2, 0, 1))


class _Regressors:
    """A copy of the estimator for each action."""

    rounds = 6

    def __init__(self, X: Any, estimator: Any) -> None:
        self.X, self.estimator = X, estimator

    def fit(self, y: Array, actions: Array | None = None, count: int = 1) -> Any:
        if actions is None:  # The logging policy and the groups need no more rows than these.
            return [self._one(np.arange(min(len(y), _AMPLE)), y)]
        return [self._one(np.flatnonzero(actions == code), y) for code in range(count)]

    def _one(self, rows: Array, y: Array) -> Any:
        if len(rows) < _FEWEST or np.ptp(y[rows]) < 1e-9 * np.abs(y).max() + 1e-300:
            return float(y[rows].mean() if len(rows) else y.min())
        return clone(self.estimator).fit(take(self.X, rows), y[rows])

    def predict(self, models: Any) -> Array:
        return RewardReader([models]).read(self.X)[:, 0]

    def reader(self, channels: Any) -> Reader:
        return RewardReader(channels)


def learn_rewards(estimator: Any, steps: Sample) -> Reader:
    """Fit every channel of a reading, on whole episodes in order. No estimator means a table."""
    log, count = steps.log, len(steps.classes)
    assert log is not None
    learner = _Means(steps.X) if estimator is None else _Regressors(steps.X, estimator)

    # The logged action's chance is known. The rest is shared among the others as last estimated.
    taken, known = np.eye(count, dtype=bool)[log.actions], log.propensities[:, None]
    chances = (taken * known).sum(axis=0) / taken.sum(axis=0).clip(1)
    for _ in range(1 if count == 2 else learner.rounds // 20 + 2):
        others = np.where(taken, 0.0, chances.clip(1e-9))
        chances = np.where(taken, known, (1 - known) * others / others.sum(axis=1, keepdims=True))
        logging = [learner.fit(column)[0] for column in chances.T]
        chances = learner.predict(logging) if count > 2 else chances

    going_on = log.discount * np.append(log.steps[1:] > 0, False)[:, None]
    later, carried = log.rewards.copy(), going_on.copy()
    for shift in 2 ** np.arange(int(log.steps.max()).bit_length()):  # What each step led to.
        later[:-shift] += carried[:-shift] * later[shift:]
        carried[:-shift] = carried[:-shift] * carried[shift:]
    channels = [logging, *(found := [learner.fit(y, log.actions, count) for y in later.T])]
    if log.horizon > 1:  # Fitted Q iteration, for the policy that is greedy in the first reward.
        limits = (log.ranges * worth(log.horizon, log.discount)).T
        for _ in range(int(min(learner.rounds, log.horizon))):
            values = np.stack([learner.predict(models) for models in found], axis=2)
            best = np.where(chances > 0.01 / count, values[:, :, 0], -np.inf).argmax(axis=1)
            ahead = np.roll(values[np.arange(len(best)), best], -1, axis=0).clip(*limits)
            before, later = later, log.rewards + going_on * ahead
            found = [learner.fit(y, log.actions, count) for y in later.T]
            if np.abs(later - before).max() < 1e-4 * np.ptp(log.ranges, axis=1).min():
                break
        channels += found
    if leans_by_group(steps.problem):
        channels += [learner.fit(inside * 1.0) for inside in steps.membership().T]
    return learner.reader(channels)
