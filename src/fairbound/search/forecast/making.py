"""Forecast a fit from the candidate rows alone.

Of the safety rows this may use their number, and the lists of groups and classes. Anything more
would let users tune on them, and void the promise of the fit that follows.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from fairbound.core.arithmetic import enclose
from fairbound.core.plan import Plan
from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.language.lookup import BANDING
from fairbound.models.rules import trim
from fairbound.search.chance import LIKELY, resampled_chance, round_up
from fairbound.search.diagnosis import set_words
from fairbound.search.forecast.rehearsal import Rehearsal, can_rehearse
from fairbound.search.forecast.results import Forecast, LimitForecast, Scenario
from fairbound.search.interface import Family, Goal, Proposal
from fairbound.search.margins import Moments
from fairbound.search.performance import CLEARLY
from fairbound.search.walks import pick, predict_blocks
from fairbound.tasks.sample import Problem, Sample
from fairbound.words import counted, finite

_MOST_CURVES = 9
_MOST_SEARCHED = 2  # With more constraints, other limits get no search of their own.
_FEW_ROWS = 30
_HANDFUL, _MOST_RETESTED = 15, 12  # Rows of a set; and checks.
_RULED_OUT = 0.01  # Under this chance, what a pass would be worth is not forecast.
_STRIDES = 5  # Ever longer steps away from the start, before giving up.
_HALVINGS = 4
_USEFUL = 0.03  # Of the best rule's lead over a constant.
_FILLERS = 3  # Points added to a curve where it has the fewest.
_NATURAL_ENDS = (0.0, -1.0)  # A gap cannot be under 0, nor a negated ratio or rate under -1.


def make_forecast(
    training: Sample, learn: Callable[[Sample], Family], mask: Array, size: int
) -> Forecast:
    """Rehearse the fit, whose test has `size` rows, and ask about other limits and sizes."""
    plans, objective = training.problem.plans, training.problem.objective
    if not plans or objective is None:
        message = "A forecast needs `constraints`, such as 'demographic_parity(sex) <= 0.1'."
        raise Code.MISSING_SETTING(message)
    given = objective.text, len(mask), mask
    if not can_rehearse(training):
        note = f"The {training.rows.size:,} training rows are too few, or nearly all of one class."
        return Forecast(0.0, *given, notes=(note,))

    forecaster = _Forecaster(training, learn, size)
    now, rehearsal = forecaster.now, forecaster.rehearsal
    objectives = now.objective, finite(rehearsal.plain), finite(rehearsal.constant)
    by_rows = forecaster.vary_rows()
    needed = next((s.rows for s in by_rows if s.chance >= LIKELY), None)
    limits = tuple(map(forecaster.vary_limit, plans[:_MOST_CURVES]))
    notes = tuple(_notes(training))
    return Forecast(now.chance, *given, *objectives, needed, limits, by_rows, notes)


class _Forecaster:
    """The search's own predictions, less the optimism that a rehearsal finds in them."""

    def __init__(self, training: Sample, learn: Callable[[Sample], Family], size: int) -> None:
        self.problem, self.size, self.family = training.problem, size, learn(training)
        self.rehearsal = Rehearsal(training, learn, size)
        self._plain = self.family.propose(Goal.of(self.problem, size, ())).candidates[0].objective
        self._some = training.one_each
        proposal = self.family.propose(goal := Goal.of(self.problem, size))
        self._sequential, self._tried = goal.strategy.sequential, None
        self.now = self._scenario(goal, proposal, self.rehearsal.chance)
        if proposal.pool and len(self.problem.plans) > _MOST_SEARCHED:
            self._tried = _Tried(self.problem, goal, proposal.pool)

    def foresee(self, plans: Sequence[Plan], rows: int | None = None) -> Scenario:
        """A fit on a table of `rows` rows like these."""
        growth = (rows := rows or self.problem.rows) / self.problem.rows
        if self._tried and growth == 1:
            with suppress(KeyError):  # A limit can weigh values anew, as in TP / PR >= 0.8.
                sequence = self._tried.sequence([*plans], self.rehearsal.constant)
                return self._outcome(rows, *sequence)
        goal = Goal.of(self.problem, round(self.size * growth), plans, growth)
        return self._scenario(goal, self.family.propose(goal))

    def _scenario(self, goal: Goal, proposal: Proposal, rehearsed: Any = None) -> Scenario:
        _, objectives, z_scores = zip(*proposal.candidates, strict=True)
        chance = self._nearly_constant_chance(proposal, goal) if goal.growth == 1 else None
        if chance is None and rehearsed is not None:
            # A fold may have found a sure rule of a kind that all the rows together do not give.
            chance = min(rehearsed, float(ndtr(z_scores[0] + 1)))
        rows = round(goal.growth * self.problem.rows)
        return self._outcome(rows, np.array(objectives), z_scores, chance, proposal.window)

    def _outcome(
        self, rows: int, objectives: Array, z_scores: Any, chance: Any = None, window: float = 1.0
    ) -> Scenario:
        """What a sequence is likely to bring. `chance` is that of its first rule, if known."""
        # Candidates are much alike, so the test gets past one about as often as that one passes.
        reached = ndtr(np.minimum.accumulate(z_scores) - self.rehearsal.optimism)
        chance = window * float(reached[0] if chance is None else chance)
        returned = -np.diff(reached, append=0.0) + 1e-12
        if self._sequential and self.rehearsal.error > 0:
            # A rule that a constant clearly beats is withheld.
            behind = (objectives - self.rehearsal.constant) / self.rehearsal.error
            kept = ndtr(CLEARLY - behind) + 1e-12
            chance *= float(np.average(kept, weights=returned))
            returned *= kept
        objective = float(np.average(objectives, weights=returned))
        return Scenario(rows, chance, self._realistic(objective) if chance >= _RULED_OUT else None)

    def _nearly_constant_chance(self, proposal: Proposal, goal: Goal) -> float | None:
        """The chance of a rule that sets only a handful of any set apart; None for any other.

        Such a rule hangs on single rows, so the rehearsal's folds would not choose its like.
        """
        problem = self.problem
        if proposal.back.checks or problem.task.measures or not problem.task.classes:
            return None
        if len(goal.predictor.checks) > _MOST_RETESTED or problem.spec.bound.ordered:
            return None
        reader, [rule] = trim(proposal.reader, [proposal.candidates[0].rule])
        if (decisions := rule.decide(reader.read(self._some.X))).dtype.kind == "f":
            return None
        rows, apart = self._some.rows, decisions != np.bincount(decisions).argmax()
        if max(apart[rows.find(found.widest)].sum() for found in problem.sets) > _HANDFUL:
            return None
        return resampled_chance(problem, goal.predictor.plans, rows, rule, decisions, self.size)

    def _realistic(self, objective: float) -> float | None:
        """Correct a predicted objective as the plain model's, by the share of its lead it keeps."""
        plain, constant = self.rehearsal.plain, self.rehearsal.constant
        if math.isnan(constant):
            return finite(objective + plain - self._plain)
        kept = np.clip((constant - objective) / max(constant - self._plain, 1e-12), 0, 1)
        return finite(objective + kept * (plain - self._plain))

    def vary_rows(self) -> tuple[Scenario, ...]:
        """This table; the least that makes a pass likely and a larger one, or else a huge one."""
        plans = self.problem.plans
        low = high = self.now
        for _ in range(_STRIDES + 1):
            if high.chance < LIKELY:
                low, high = high, self.foresee(plans, round_up(4 * high.rows))
        if high.chance < LIKELY:
            return self.now, high
        for _ in range(0 if high is self.now else _HALVINGS - 1):
            middle = self.foresee(plans, round_up(math.sqrt(low.rows * high.rows)))
            low, high = (low, middle) if middle.chance >= LIKELY else (middle, high)
        return tuple(dict.fromkeys([self.now, high, self.foresee(plans, round_up(4 * high.rows))]))

    def vary_limit(self, plan: Plan) -> LimitForecast:
        constraint, plans = plan.constraint, self.problem.plans
        others = [other for other in plans if other is not plan]
        apart = bool(others) and self.now.chance < LIKELY and self.foresee(others).chance < LIKELY

        def foresee(limit: float) -> Scenario:
            return self.foresee([*(() if apart else others), replace(plan, limit=limit)])

        value, loose = self.rehearsal.plain_range(plan)
        if not math.isfinite(loose - value) or loose <= value:
            value, loose = plan.limit, plan.limit + (abs(plan.limit) or 1.0)
        given = foresee(plan.limit) if apart else self.now
        found, tightest = _search_limits(plan.limit, given, foresee, loose, loose - value)
        if tightest is not None and tightest >= enclose(plan.node, {})[1]:
            tightest = None  # Every model meets such a limit.

        written = {limit: constraint.sign * limit + 0.0 for limit in sorted(found)}  # Never -0.0.
        curve = tuple(replace(found[limit], limit=shown) for limit, shown in written.items())
        operator: Any = "<=" if constraint.sign > 0 else ">="
        tightest = None if tightest is None else written[tightest]
        return LimitForecast(constraint.text, operator, constraint.limit, tightest, apart, curve)


def _notes(training: Sample) -> Iterator[str]:
    problem, smallest = training.problem, training.one_each.smallest_set()
    if smallest and (size := training.one_each.most_rows(smallest)) < _FEW_ROWS:
        few = f"{set_words(smallest, problem.task.words)} has only {counted(size, 'training row')}"
        yield f"These figures are rough: {few}." + f" {BANDING}" * (len(problem.groups) > 2)
    if len(problem.plans) > _MOST_CURVES:
        yield f"Other limits were tried for the first {_MOST_CURVES} constraints only."


def _search_limits(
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
            likely(round(sum(edge) / 2, digits))
    for _ in range(_FILLERS):
        widest = max(itertools.pairwise(sorted(found)), key=lambda gap: gap[1] - gap[0])
        likely(round(sum(widest) / 2, digits))
    if edge := _edge(found):
        return found, edge[1]
    return found, min(found) if likely(max(found)) else None


def _edge(found: dict[float, Scenario]) -> tuple[float, float] | None:
    """The loosest limit that is not likely to pass, and the next looser one."""
    low = max((limit for limit, s in found.items() if s.chance < LIKELY), default=math.inf)
    looser = [limit for limit in found if limit > low]
    return (low, min(looser)) if looser else None


class _Tried:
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
