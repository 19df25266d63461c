"""Judge other limits and sizes on the rules that one search has tried, and spare more searches."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from fairbound.core.plan import Plan
from fairbound.core.types import Array
from fairbound.search.interface import Goal
from fairbound.search.margins import Moments
from fairbound.search.walks import pick, predict_blocks
from fairbound.tasks.problem import Problem


class Tried:
    """A search at a much tighter limit may find better rules, so this tends to be gloomy."""

    def __init__(self, problem: Problem, goal: Goal, pool: tuple[Moments, Array, int]) -> None:
        self._problem, self._goal = problem, goal
        self._moments, self._objective, self._seen = pool
        self._places = {term: place for place, term in enumerate(goal.predictor.terms)}
        self._log_chances: dict[tuple[int, float], Array] = {}

    def sequence(self, plans: list[Plan]) -> tuple[Array, Array]:
        """The objectives and z-scores of the rules that one walk would test."""
        z_score = ndtri_exp(sum(self._log_chance(plan) for plan in plans))
        order = pick(self._goal, z_score, self._objective, np.ones(len(z_score), bool))
        return self._objective[order], z_score[order]

    def _log_chance(self, plan: Plan) -> Array:
        if (key := (id(plan.constraint), plan.limit)) not in self._log_chances:
            goal = Goal.of(self._problem, self._goal.safety_size, [plan])
            places = [self._places[term] for term in goal.predictor.terms]
            moments = Moments(*(part[places] for part in self._moments))
            scores = np.hstack([p.z_score for p in predict_blocks(goal, moments, self._seen)])
            self._log_chances[key] = log_ndtr(goal.predictor.joint(scores))
        return self._log_chances[key]
