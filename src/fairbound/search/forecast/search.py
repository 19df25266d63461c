"""Find, with few questions, the limit and the number of rows from which a pass is likely."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from fairbound.core.plan import Plan
from fairbound.core.types import Array
from fairbound.search.chance import LIKELY, round_up
from fairbound.search.forecast.results import Scenario
from fairbound.search.interface import Goal
from fairbound.search.margins import Moments
from fairbound.search.walks import pick, predict_blocks
from fairbound.tasks.problem import Problem

_STRIDES = 5  # Ever longer steps away from the start, before giving up.
_HALVINGS = 4
_USEFUL = 0.03  # Of the best rule's lead over a constant.
_FILLERS = 3  # Points added to a curve where it has the fewest.
_NATURAL_ENDS = (0.0, -1.0)  # A gap cannot be under 0, nor a negated ratio or rate under -1.


def search_rows(now: Scenario, foresee: Callable[[int], Scenario]) -> tuple[Scenario, ...]:
    """This table; the least that makes a pass likely and a larger one, or else a huge one."""
    low = high = now
    for _ in range(_STRIDES + 1):
        if high.chance < LIKELY:
            low, high = high, foresee(round_up(4 * high.rows))
    if high.chance < LIKELY:
        return now, high
    if high is not now:
        for _ in range(_HALVINGS - 1):
            middle = foresee(round_up(math.sqrt(low.rows * high.rows)))
            low, high = (low, middle) if middle.chance >= LIKELY else (middle, high)
    return tuple(dict.fromkeys([now, high, foresee(round_up(4 * high.rows))]))


def search_limits(
    limit: float, given: Scenario, foresee: Callable[[float], Scenario], loose: float, step: float
) -> tuple[dict[float, Scenario], float | None]:
    """Scenarios by limit, and the tightest limit that is likely to pass. Larger limits are looser.

    `given` is the scenario at `limit`. From about `loose`, the constraint costs nothing.
    """
    found = {limit: given}
    digits = 1 - math.floor(math.log10(step / 2))

    def likely(trial: float) -> bool:
        if trial not in found:
            found[trial] = foresee(trial)
        return found[trial].chance >= LIKELY

    def between(low: float, high: float) -> float:
        return round((low + high) / 2, digits)

    likely(round(loose, digits))
    for stride in range(_STRIDES):
        lowest, highest = min(found), max(found)
        if not likely(highest):
            likely(round(highest + step * 2**stride, digits))
        elif all(map(likely, list(found))):
            ends = [end for end in _NATURAL_ENDS if end < lowest]
            likely(max([round(lowest - step * 2**stride, digits), *ends]))
    for _ in range(_HALVINGS):
        if edge := _edge(found):
            likely(between(*edge))
    for _ in range(_FILLERS):
        likely(between(*max(itertools.pairwise(sorted(found)), key=lambda p: p[1] - p[0])))
    if edge := _edge(found):
        return found, edge[1]
    return found, min(found) if likely(max(found)) else None


def _edge(found: dict[float, Scenario]) -> tuple[float, float] | None:
    """The loosest limit that is not likely to pass, and the next looser one."""
    low = max((limit for limit, s in found.items() if s.chance < LIKELY), default=math.inf)
    looser = [limit for limit in found if limit > low]
    return (low, min(looser)) if looser else None


class Tried:
    """The rules that one search tried, on which other limits can be judged with no new search.

    One at a much tighter limit may find better rules, so this tends to be gloomy.
    """

    def __init__(self, problem: Problem, goal: Goal, pool: tuple[Moments, Array, int]) -> None:
        self._problem, self._goal = problem, goal
        self._moments, self._objective, self._seen = pool
        self._places = {term: place for place, term in enumerate(goal.predictor.terms)}
        self._log_chances: dict[tuple[int, float], Array] = {}

    def sequence(self, plans: list[Plan], constant: float) -> tuple[Array, Array]:
        """The objectives and z-scores of the rules that one walk would test."""
        z_score = ndtri_exp(sum(self._log_chance(plan) for plan in plans))
        # As a search does, leave out rules that pass by being nearly `constant`, if others may.
        useful = self._objective < constant - _USEFUL * (constant - self._objective.min())
        allowed = useful | ~(useful & (z_score > -2)).any()
        order = pick(self._goal, z_score, self._objective, allowed)
        return self._objective[order], z_score[order]

    def _log_chance(self, plan: Plan) -> Array:
        if (key := (id(plan.constraint), plan.limit)) not in self._log_chances:
            goal = Goal.of(self._problem, self._goal.safety_size, [plan])
            places = [self._places[term] for term in goal.predictor.terms]
            moments = Moments(*(part[places] for part in self._moments))
            scores = np.hstack([p.z_score for p in predict_blocks(goal, moments, self._seen)])
            self._log_chances[key] = log_ndtr(goal.predictor.joint(scores))
        return self._log_chances[key]
