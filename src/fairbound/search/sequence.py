"""Order the best of a pool of rules for testing, the most cautious first."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fairbound.core.types import Array
from fairbound.core.walk import Rule
from fairbound.search.cells import Cells
from fairbound.search.interface import Candidate, Goal
from fairbound.search.margins import Moments, Prediction
from fairbound.search.mixing import Mixing

# Standard errors by which each candidate in turn is expected to pass.
# The first are far out, since on many rows a model's bias can be many standard errors.
_CAUTIOUS = (25.0, 12.0, 6.0, 4.0, 3.0, 2.0, 1.5, 1.0, 0.6, 0.3)
_BOLD = (-0.3, -0.6, -1.0, -1.5, -2.0, -3.0)
LEVELS = (*_CAUTIOUS, 0.0, *_BOLD)
_STEP = 0.3  # Standard errors between candidates.
_SHORT, _LONG = 0.003, 0.1  # The least and most that a step should gain, as shares of the whole.
# The share of the best gain over a constant that rules must keep, if one is then this cautious.
_USEFUL = ((0.3, 4.0), (0.15, 3.0), (0.07, 2.5), (0.03, -2.0))
_SURE = 6.0  # From this z-score on, a failure is not worth planning for.
_FEW_CHECKS = 50  # Each candidate is tested on every check, so past this many, steps get longer.
_BLOCK = 500_000  # Checks times rules predicted at once.


class Pool(NamedTuple):
    """Many rules: a row of sums for each, and a way to build the one at a position."""

    sums: Array
    build: Callable[[int], Rule]


def join(pools: Sequence[Pool]) -> Pool:
    starts = np.cumsum([0, *(len(pool.sums) for pool in pools)])

    def build(index: int) -> Rule:
        which = int(np.searchsorted(starts, index, side="right")) - 1
        return pools[which].build(index - starts[which])

    return Pool(np.concatenate([pool.sums for pool in pools]), build)


def levels(goal: Goal) -> tuple[float, ...]:
    """The z-scores to aim for. A single candidate has its caution in its margin."""
    return LEVELS if goal.strategy.sequential else (0.0,)


def pick(goal: Goal, z_score: Array, objective: Array, allowed: Array) -> list[int]:
    """Walk from the most cautious rule to the best one, in small steps that each gain something.

    The test stops at the first failure, so a long step risks all that lies within it.
    """
    highest, lowest = levels(goal)[0], levels(goal)[-1]
    # Rules that are as good as sure, or as sure as any can be, differ only in their objective.
    top = z_score[allowed].max()
    z_score = np.minimum(z_score, highest if top >= highest else top - 0.1)
    first, *rest = frontier = _frontier(z_score, objective, allowed, lowest)
    boldest = objective[frontier[-1]]
    sure = allowed & (z_score >= min(_SURE, z_score[first]))
    whole_gain = objective[sure].min() - boldest
    stride = max(1.0, len(goal.predictor.checks) / _FEW_CHECKS) ** 0.3

    def is_one_step(start: int, end: int) -> bool:
        """Whether two rules are so close that none between them needs testing."""
        gain = objective[start] - objective[end]
        if gain >= _LONG * stride * whole_gain and z_score[end] < _SURE:
            return False
        # Among cautious rules a failure is rare, so steps grow with the z-score.
        step = _STEP * stride * max(1.0, z_score[end] - 1, 3 * z_score[end] - 9)
        return bool(z_score[start] - z_score[end] < step or gain < _SHORT * whole_gain)

    sequence = [first]
    for rule, following in itertools.zip_longest(rest, rest[1:]):
        if following is not None and is_one_step(sequence[-1], following):
            continue
        # Testing this rule keeps its gain if a bolder one fails, but may itself end the sequence.
        gain = objective[sequence[-1]] - objective[rule]
        risk = min(ndtr(-z_score[rule]), 0.3) * (objective[rule] - boldest)
        if gain >= risk:
            sequence.append(rule)
    return sequence


def _frontier(z_score: Array, objective: Array, allowed: Array, lowest: float) -> list[int]:
    """The rules that beat every more cautious one, from the most cautious down to `lowest`.

    The first is kept even if its z-score is below that.
    """
    rules = np.flatnonzero(allowed)
    rules = rules[np.lexsort((objective[rules], -z_score[rules]))]
    best_so_far = np.minimum.accumulate(objective[rules])
    first, *rest = rules[np.append(True, np.diff(best_so_far) < 0)].tolist()
    return [first, *(rule for rule in rest if z_score[rule] >= lowest)]


def score(goal: Goal, prediction: Prediction) -> Array:
    """Each rule's z-score. A single candidate must clear each margin, and no more."""
    if goal.strategy.sequential:
        return goal.predictor.z_score(prediction)
    return goal.predictor.lowest(prediction.z_score)


def choose(pool: Pool, cells: Cells, goal: Goal) -> list[Candidate]:
    """The sequence of classification rules to test."""
    predictor = goal.predictor
    moments = cells.moments(pool.sums)
    objective = predictor.objective_values(moments.mean)
    if not predictor.checks:
        best = int(objective.argmin())
        return [Candidate(pool.build(best), float(objective[best]), np.inf)]

    step = max(1, _BLOCK // len(predictor.checks))
    blocks = [slice(start, start + step) for start in range(0, len(objective), step)]
    mixing = Mixing(cells, levels(goal)) if goal.randomized and predictor.linear else None
    z_score = np.empty(len(objective))
    for block in blocks:
        prediction = goal.predict(Moments(*(part[:, block] for part in moments)), cells.rows)
        z_score[block] = score(goal, prediction)
        if mixing:
            mixing.consider(prediction, objective[block], block.start)

    if mixing and (mixed := mixing.candidates(pool.build)):
        return mixed
    varied = ~cells.is_constant(pool.sums)
    chosen = pick(goal, z_score, objective, _worthwhile(cells, z_score, objective, varied))
    return [Candidate(pool.build(i), float(objective[i]), float(z_score[i])) for i in chosen]


def _worthwhile(cells: Cells, z_score: Array, objective: Array, varied: Array) -> Array:
    """Leave out rules that pass by being nearly constant: they certify nothing of use."""
    means = cells.means(cells.constants)
    fair = cells.predictor.lowest(-cells.predictor.values(means)) > -1e-6  # A ratio of 0/0 counts.
    if fair.any():
        constant = cells.predictor.objective_values(means)[fair].min()
        for share, wanted in _USEFUL:
            useful = varied & (objective < constant - share * (constant - objective.min()))
            if useful.any() and z_score[useful].max() > wanted:
                return np.asarray(useful)
    return varied if varied.any() else ~varied
