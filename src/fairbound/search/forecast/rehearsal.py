"""Rehearse a fit inside the candidate rows, so that rules are judged on rows new to them.

Selection picks the rule that looks best on its own rows, so its own view of that rule is too
hopeful. Here each fold in turn stands in for the safety rows, and the folds' results are pooled.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fairbound.core.plan import Plan
from fairbound.core.safety import SafetyTest
from fairbound.core.split import Split
from fairbound.core.walk import HeldOut
from fairbound.search.chance import joint_chance
from fairbound.search.interface import Family, Goal
from fairbound.search.margins import MarginPredictor, Moments, Prediction, observed_moments
from fairbound.search.performance import measure_performance
from fairbound.tasks.sample import Sample

_FOLDS = 3
_SURE = 4.0  # Normal scores past this all mean the same, and their differences nothing.


def can_rehearse(training: Sample) -> bool:
    """Whether every fold leaves something to learn from."""
    labels = training.one_each.labelled.rows.labels
    return len(labels) >= 2 * _FOLDS and training.problem.task.can_learn(labels, each=2)


class Rehearsal:
    """The pooled results of the folds.

    `chance` is that the first candidate, and so the fit, passes; it leaves out the `window`, the
    chance that two walks meet. Selection overrates that candidate by `optimism` standard errors.
    `plain` is the objective with no constraint, and `constant` that of the best constant that meets
    the constraints, or NaN. `error` is the standard error of the first candidate's lead over that
    constant, on the safety rows. `expected` holds the objective and the first constraint's value
    for the rule that is likely to be returned.
    """

    def __init__(self, training: Sample, learn: Callable[[Sample], Family], size: int) -> None:
        goal = Goal.of(training.problem, size, growth=_FOLDS / (_FOLDS - 1))
        with warnings.catch_warnings(action="ignore"):  # The fit on all candidate rows gives them.
            folds = [_rehearse(fold, learn(fold.training), goal) for fold in _deal(training)]
        self._plain_tests = [test for test, _ in folds]
        mean = {name: np.mean([found[name] for _, found in folds], axis=0) for name in folds[0][1]}
        z_score = Prediction(*mean["prediction"]).z_score
        self.chance = joint_chance(goal.predictor, Moments(*mean["moments"]), z_score)
        hoped, found = np.clip([mean["hoped"], goal.predictor.joint(z_score)[0]], -_SURE, _SURE)
        self.optimism, self.window = max(float(hoped - found), 0.0), float(mean["window"])
        self.plain, self.constant, self.error, *self.expected = mean["figures"].tolist()
        first = training.problem.plans[0]
        self.plain_value = sum(test.estimate(first) for test in self._plain_tests) / _FOLDS

    def plain_range(self, plan: Plan) -> tuple[float, float]:
        """The value of a plan's node with no constraint, and a limit which that clears."""
        value, bound = np.mean([(t.estimate(plan), t.bound(plan)) for t in self._plain_tests], 0)
        return plan.constraint.sign * float(value), float(bound)


def _deal(training: Sample) -> Iterator[Split[Sample]]:
    """The folds, with every group and class spread evenly."""
    keys = [*training.membership().T, training.problem.task.strata(training.rows.labels)]
    keys += training.label_keys()[1:]
    folds, firsts = training.deal(keys, _FOLDS), np.arange(len(training.y))[training.firsts]
    for held in (folds == fold for fold in range(_FOLDS)):
        yield Split(training, training.rows.seed, np.flatnonzero(~held), firsts[held[firsts]])


def _rehearse(fold: Split[Sample], family: Family, goal: Goal) -> tuple[SafetyTest, dict[str, Any]]:
    """The plain rule's test; and what the fold's own rows show of the first candidate."""
    proposal, problem = family.propose(goal), fold.table.problem
    objective = problem.objective
    assert objective is not None
    first, held_out = proposal.candidates[0], HeldOut(fold, proposal.reader, problem.plans)
    evidence = held_out.evidence(first.rule)
    performance, error = measure_performance(held_out, evidence, proposal.plain)
    known: Any = {"objective": goal.predictor.objective, "output_range": first.rule.output_range}
    known["shares"] = problem.shares
    predictor = MarginPredictor(problem.plans, problem.task, problem.spec.bound, **known)
    moments = observed_moments(evidence, predictor.terms, predictor.sides)
    # A set that this fold lacks could have any mean that the rule allows.
    middle = np.nan_to_num(predictor.limits / 2).sum(axis=1, keepdims=True)
    moments = moments._replace(mean=np.where(moments.share > 0, moments.mean, middle))
    seen = fold.table.one_each.rows.size
    prediction = predictor.predict(moments, rows=goal.safety_size, seen=seen)
    back = np.array([check in proposal.back.checks for check in predictor.checks])[:, None]
    # The first candidate is not meant to pass the checks that walk back.
    passing = -prediction.margin - _SURE * np.maximum(prediction.error, 1e-9)
    prediction = prediction._replace(value=np.where(back, passing, prediction.value))
    error *= (fold.tested.size / goal.safety_size) ** 0.5
    likely = [first, *itertools.takewhile(lambda c: c.z_score >= 0, proposal.candidates)][-1]
    expected = map(held_out.evidence(likely.rule).value, (objective, problem.constraints[0]))
    figures = np.array([performance.plain, performance.constant, error, *expected], float)
    found = {"moments": moments, "prediction": prediction, "figures": figures}
    plain = SafetyTest(held_out.evidence(proposal.plain), problem.spec.bound)
    return plain, found | {"hoped": first.z_score, "window": proposal.window}
