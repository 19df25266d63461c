"""Before training: whether the sets are large enough to test, and how much of each to test.

That spends no attempt, so it may read which groups the safety rows are in, and never their labels.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import linprog
from scipy.special import betaincinv

from fairbound.core.plan import Atom, Plan
from fairbound.core.split import Split
from fairbound.core.types import Array, RowSet
from fairbound.language.lookup import BANDING
from fairbound.search.chance import find_need, round_up
from fairbound.search.diagnosis import Diagnosis, set_words
from fairbound.search.margins import MarginPredictor, Moments, conjuncts
from fairbound.tasks.intake import by_unit
from fairbound.tasks.sample import Sample, Shares
from fairbound.words import counted

_GENEROUS = 0.9  # The quantile of a label's share that is assumed.
_AMPLE = 1000  # With sets this large, finding out by training costs little by comparison.
_PLENTY = (
    1500  # Tested rows of the smallest set, past which its margin costs less than its rows do.
)
_FEWEST = 150  # Of any set. Below this, every row counts.
_MEASURED = 600  # Rows of all kinds, on which performance is measured.
_WORTH = 0.05  # The least gain in training rows.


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


def choose_shares(training: Sample, size: int) -> tuple[float, ...]:
    """A share of the `size` safety rows for each set, and then the least for any row; or none.

    A margin depends most on the smallest set that it compares, so larger ones can spare rows.
    """
    problem, training = training.problem, training.one_each
    scale = size / max(training.rows.size, 1)
    sizes = {rows: max(training.most_rows(rows) * scale, 1.0) for rows in problem.sets}
    least = min(max(0.15, _MEASURED / max(size, 1)), 1.0)
    shares = dict.fromkeys(sizes, least)
    for constraint in problem.constraints:
        sets = {variable.rows.widest for variable in constraint.variables}
        smallest = max(min(map(sizes.__getitem__, sets)), _FEWEST)
        top = min(max((_PLENTY / smallest) ** 0.3, 0.5), 1.0)
        for rows in sets:
            shares[rows] = max(shares[rows], min(top * (smallest / sizes[rows]) ** 0.5, 1.0))
    kept = Shares(shares, least, 0.0, 0.0).of(training.rows).mean()
    return (*shares.values(), least) if (1 - kept) * scale >= _WORTH else ()


def with_shares(sample: Sample, shares: tuple[float, ...], trained: float | None = None) -> Sample:
    """Tell a sample of the shares. Unless `trained` is given, it has had no rows given back."""
    if not shares:
        return sample
    problem, whole = sample.problem, sample.problem.spec.fraction
    by_set = dict(zip(problem.sets, shares[:-1], strict=True))
    told = Shares(by_set, shares[-1], whole, trained or 1 - whole, rehearsed=trained is None)
    return replace(sample, problem=replace(problem, shares=told))


def thin(split: Split[Sample], shares: tuple[float, ...]) -> Split[Sample]:
    """The split in which each set is tested on its share."""
    if not shares:
        return split
    problem = split.table.problem
    thinned = split.thinned(dict(zip(problem.sets, shares[:-1], strict=True)), shares[-1])
    trained = 1 - problem.spec.fraction * len(thinned.safety) / len(split.safety)
    return by_unit(replace(thinned, table=with_shares(split.table, shares, trained)))
