"""Tell, before training, where the sizes of the sets rule out a pass.

That spends no attempt, so it may read which groups the safety rows are in, and never their labels.
"""

import math
from functools import cache

import numpy as np
from scipy.optimize import linprog
from scipy.special import betaincinv

from fairbound.core.plan import Atom, Plan
from fairbound.core.types import Array, RowSet
from fairbound.language.lookup import BANDING
from fairbound.search.chance import find_need, round_up
from fairbound.search.diagnosis import Diagnosis, set_words
from fairbound.search.margins import MarginPredictor, Moments, conjuncts
from fairbound.tasks.sample import Sample
from fairbound.words import counted

_GENEROUS = 0.9  # The quantile of a label's share that is assumed.
_AMPLE = 1000  # With sets this large, finding out by training costs little by comparison.


def precheck(training: Sample, tested: Array) -> list[Diagnosis | None]:
    """Why training would be in vain, by constraint. `tested` counts the safety rows by profile."""
    problem, labels = training.problem, training.labelled.rows.labels
    reasons = [_too_small(plan, training, tested) for plan in problem.plans]
    if problem.task.can_learn(labels):
        return reasons
    message = f"The {len(labels):,} training rows are too few, or have only one class."
    return [reason or Diagnosis("thin", (), message) for reason in reasons]


def _too_small(plan: Plan, training: Sample, tested: Array) -> Diagnosis | None:
    """Why no rule that varies with the row could pass on sets this small; None if one might."""
    task, inequality = training.problem.task, training.problem.spec.bound

    @cache
    def most_rows(found: RowSet) -> int:
        """The most safety rows that a set is likely to have, going by the candidates' labels."""
        inside, of_group = map(training.most_rows, (found, RowSet(found.group, None)))
        share = betaincinv(inside + 1, of_group - inside, _GENEROUS) if inside < of_group else 1
        return math.ceil(int(tested[found.group.mask].sum()) * share)

    sets = [variable.rows for variable in plan.constraint.variables]
    smallest = min(sets, key=most_rows)
    size, groups = most_rows(smallest), (str(smallest.group),)
    where = set_words(smallest, task.words)
    banding = f" {BANDING}" if len({found.group for found in sets}) > 2 else ""
    if not size:
        message = f"No model can pass: there is no test row of {where}. Collect such rows."
        return Diagnosis("undefined", groups, message + banding)
    # A linear programme can decide an AND of atoms. A randomized rule can always shrink its margin.
    plain = all(isinstance(check, Atom) for check in conjuncts(plan.formula))
    if task.randomized or size >= _AMPLE or not inequality.distribution_free or not plain:
        return None

    # In regression the margin depends on the range of the predictions, which may be short.
    ranges = [None, *task.narrowest_ranges()]
    predictors = [MarginPredictor([plan], task, inequality, output_range=ends) for ends in ranges]
    widest = predictors[0]
    sizes = np.array([[most_rows(term.rows)] for term in widest.terms], float)

    def could_pass(floor: float) -> bool:
        return any(_could_pass(o, np.maximum(sizes, floor)) for o in predictors)

    if could_pass(floor := size) or not could_pass(1e9):
        return None
    while not could_pass(floor):
        floor = math.ceil(floor * 1.2)
    some = "" if smallest.scope is None else "about "
    held = some + counted(size, "row") + ("" if where == "all rows" else f" of {where}")
    message = (
        f"No model can pass: the data is too thin. The test has only {held}, and even the best "
        f"case needs about {round_up(floor):,}. "
    )
    middle, variance = widest.limits.mean(axis=1, keepdims=True), np.diff(widest.limits) ** 2
    typical = Moments(middle, variance * task.spread**2, sizes / tested.sum())
    if need := find_need(widest, typical, tested, training.problem.rows):
        message += f"A typical model that treats the groups alike would take {need}."
        return Diagnosis("thin", groups, message + banding, *need)
    total = round_up(rows := training.problem.rows * floor / size)
    in_group = round_up(rows * tested[smallest.group.mask].sum() / tested.sum())
    message += f"That takes at least {total:,} rows in all, and a real model several times more."
    return Diagnosis("thin", groups, message + banding, total, {groups[0]: in_group})


def _could_pass(predictor: MarginPredictor, sizes: Array) -> bool:
    """Whether any means pass every check even with no variance, where margins are linear."""
    terms, limits = len(sizes), predictor.limits
    steps = np.maximum(np.diff(limits) / 4, 1e-9) * np.eye(terms, terms + 1)
    means = limits.mean(axis=1, keepdims=True) + steps
    moments = Moments(means, np.zeros_like(means), np.repeat(sizes, terms + 1, axis=1))
    upper = np.add(*predictor.predict(moments, rows=1, seen=1)[:2])  # Values plus margins.
    slopes = 2 * (upper[:, :-1] - upper[:, -1:])
    return bool(linprog(np.zeros(terms), slopes, -upper[:, -1], bounds=(-1, 1)).success)
