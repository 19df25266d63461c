"""Rehearse a fit inside the candidate rows, so that rules are judged on rows new to them.

Selection picks the rule that looks best on its own rows, so its own view of that rule is too
hopeful. Here each fold in turn stands in for the safety rows, and the folds' results are pooled.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fairbound._types import Array
from fairbound.estimators.job import Job
from fairbound.estimators.trial import Trial
from fairbound.outlook.chance import joint_chance
from fairbound.outlook.margins import Moments, Outlook, Prediction, observed_moments
from fairbound.safety.plan import Plan
from fairbound.safety.shuffle import Seed
from fairbound.safety.test import SafetyTest
from fairbound.selection.interface import Family, Goal

_FOLDS = 3
_SURE = 4.0  # Normal scores past this all mean the same, and their differences nothing.


@dataclass(frozen=True)
class GrownGoal(Goal):
    """A goal for selection that acts as if it had `growth` times its candidate rows."""

    growth: float = 1.0

    @classmethod
    def of(cls, goal: Goal, growth: float) -> Self:
        return cls(**vars(goal), growth=growth)

    def predict(self, moments: Moments, seen: int) -> Prediction:
        return super().predict(moments, round(seen * self.growth))


class _Fold(NamedTuple):
    """What selection expected of its first candidate, and what the fold's own rows showed."""

    caution: float
    moments: Moments
    prediction: Prediction
    plain: SafetyTest
    objectives: tuple[float | None, ...]  # As `Rehearsal`'s plain, constant and error.


def can_rehearse(job: Job) -> bool:
    """Whether every fold leaves something to learn from."""
    labels = job.labels[job.candidates]
    if len(labels) < 2 * _FOLDS:
        return False
    return job.problem.target.classes is None or bool((np.bincount(labels) >= 2).sum() >= 2)


class Rehearsal:
    """The pooled results of the folds.

    Attributes
    ----------
    chance : float
        The chance that the first candidate, and so the fit, passes.
    optimism : float
        By how many standard errors selection overrates that candidate.
    plain, constant : float
        The objective of the model with no constraint, and of the best constant that meets the
        constraints; NaN if there is none.
    error : float
        The standard error of the first candidate's lead over that constant, on the safety rows.
    """

    def __init__(self, job: Job, learn: Callable[[Job], Family], strategy: str) -> None:
        goal = GrownGoal.of(job.goal(strategy), _FOLDS / (_FOLDS - 1))
        with warnings.catch_warnings(action="ignore"):  # The fit on all candidate rows gives them.
            self._folds = [_rehearse(job, held, learn, goal) for held in _deal(job)]
        moments = Moments(*np.mean([fold.moments for fold in self._folds], axis=0))
        prediction = Prediction(*np.mean([fold.prediction for fold in self._folds], axis=0))
        self.chance = joint_chance(goal.outlook, moments, prediction.caution)
        expected = np.mean([fold.caution for fold in self._folds])
        expected, found = np.clip([expected, goal.outlook.caution(prediction)[0]], -_SURE, _SURE)
        self.optimism = max(float(expected - found), 0.0)
        objectives = np.array([fold.objectives for fold in self._folds], float)
        self.plain, self.constant, self.error = map(float, objectives.mean(axis=0))

    def plain_range(self, plan: Plan) -> tuple[float, float]:
        """The value of a plan's node with no constraint, and a limit which that clears."""
        tests = [fold.plain for fold in self._folds]
        value = plan.constraint.sign * sum(test.estimate(plan) for test in tests) / _FOLDS
        return value, sum(test.bound(plan) for test in tests) / _FOLDS


def _deal(job: Job) -> list[Array]:
    """A mask over the candidate rows for each fold, with every group and class spread evenly."""
    keys = [group.mask[job.problem.profile[job.candidates]] for group in job.groups]
    labels = job.labels[job.candidates]
    keys.append(labels if job.problem.target.classes else np.zeros(len(labels)))
    places = np.argsort(np.lexsort(keys))
    return [places % _FOLDS == fold for fold in range(_FOLDS)]


def _rehearse(job: Job, held: Array, learn: Callable[[Job], Family], goal: Goal) -> _Fold:
    # The table's fingerprint depends on the safety rows, so it must not seed anything here.
    seed = Seed(job.seed.random_state, "0")
    fold = replace(job, seed=seed, candidates=job.candidates[~held], safety=job.candidates[held])
    family = learn(fold)
    proposal = family.propose(goal)
    first, plain, problem = proposal.candidates[0], proposal.plain, job.problem

    trial = Trial(fold, family.reader)
    performance, error = trial.performance(evidence := trial.test(first.rule).evidence, plain)
    outlook = Outlook(
        problem.plans,
        problem.target,
        problem.settings.inequality,
        objective=goal.outlook.objective,
        reach=first.rule.reach,
    )
    moments = observed_moments(evidence, outlook.terms)
    # A set that this fold lacks could have any mean that the rule allows.
    middle = np.nan_to_num(outlook.limits / 2).sum(axis=1, keepdims=True)
    moments = moments._replace(mean=np.where(moments.share > 0, moments.mean, middle))
    prediction = outlook.predict(moments, rows=len(job.safety), seen=len(job.candidates))
    objectives = (
        performance.plain,
        performance.constant,
        error * (held.sum() / len(job.safety)) ** 0.5,
    )
    return _Fold(first.caution, moments, prediction, trial.test(plain), objectives)
