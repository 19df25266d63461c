"""Order the best of a pool of rules for testing, the most cautious first."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from fairbound.core.types import Array
from fairbound.search.interface import Goal

# Standard errors by which each candidate in turn is expected to pass.
# The first are far out, since on many rows a model's bias can be many standard errors.
_CAUTIOUS = (25.0, 12.0, 6.0, 4.0, 3.0, 2.0, 1.5, 1.0, 0.6, 0.3)
_BOLD = (-0.3, -0.6, -1.0, -1.5, -2.0, -3.0)
LEVELS = (*_CAUTIOUS, 0.0, *_BOLD)
_STEP = 0.3  # Standard errors between candidates.
_SHORT, _LONG = 0.003, 0.1  # The least and most that a step should gain, as shares of the whole.
_FINE_STEP, _FAR_ENOUGH = 0.12, 7.0  # The same along a path, and the z-score at which to start one.
_SURE = 6.0  # From this z-score on, a failure is not worth planning for.
_FEW_CHECKS = 50  # Each candidate is tested on every check, so past this many, steps get longer.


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


def along(path: Sequence[int], z_score: Array) -> list[int]:
    """Walk a path of rules back to its plain start, from where it is as sure as need be."""
    if not len(path):
        return []
    scores = np.minimum(z_score[list(path)], _FAR_ENOUGH)
    sequence = [path[first := int((scores >= scores.max() - 0.05).argmax())]]
    for rule in reversed(path[:first]):
        step = _FINE_STEP * max(1.0, z_score[rule] - 1, 4 * z_score[rule] - 12)
        if z_score[sequence[-1]] > _BOLD[-1] and (
            z_score[sequence[-1]] - z_score[rule] > step or rule == path[0]
        ):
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
