"""Forecast a fit from the candidate rows alone.

Of the safety rows this may use their number, and the lists of groups and classes. Anything more
would let users tune on them, and void the promise of the fit that follows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from fairbound._words import counted
from fairbound.certifying import finite
from fairbound.estimators.forecast.rehearsal import GrownGoal, Rehearsal, can_rehearse
from fairbound.estimators.forecast.results import Forecast, LimitForecast, Scenario
from fairbound.estimators.forecast.search import search_limits, search_rows
from fairbound.estimators.job import Job
from fairbound.estimators.performance import CLEARLY
from fairbound.language.arithmetic import enclose
from fairbound.language.lookup import BANDING
from fairbound.outlook.chance import LIKELY, resampled_chance
from fairbound.outlook.diagnosis import set_words
from fairbound.outlook.sizes import most_rows
from fairbound.safety.plan import Plan
from fairbound.selection.interface import Family, Goal, Rule

_MOST_CURVES = 9
_FEW_ROWS = 30
_HANDFUL = 10
_RULED_OUT = 0.01  # Under this chance, what a pass would be worth is not forecast.


def make_forecast(job: Job, learn: Callable[[Job], Family], strategy: str) -> Forecast:
    """Rehearse the fit as it stands, and ask its model about other limits and sizes."""
    plans, objective = job.problem.plans, job.problem.objective
    if not plans or objective is None:
        raise ValueError("A forecast needs a constraint, such as 'demographic_parity(sex) <= 0.1'.")
    mask = np.zeros(len(job.labels), bool)
    mask[job.safety] = True
    if not can_rehearse(job):
        note = f"The {len(job.candidates):,} training rows are too few, or nearly all of one class."
        return Forecast(0.0, objective.text, len(mask), mask, notes=(note,))

    oracle = _Oracle(job, learn, strategy)
    by_rows = search_rows(oracle.now, lambda rows: oracle.foresee(plans, rows))
    return Forecast(
        oracle.now.chance,
        objective.text,
        len(mask),
        mask,
        objective=oracle.now.objective,
        plain_objective=finite(oracle.rehearsal.plain),
        constant_objective=finite(oracle.rehearsal.constant),
        rows_needed=next((s.rows for s in by_rows if s.chance >= LIKELY), None),
        constraints=tuple(map(oracle.vary_limit, plans[:_MOST_CURVES])),
        by_rows=by_rows,
        notes=tuple(_notes(job)),
    )


class _Oracle:
    """Selection's own predictions, less the optimism that a rehearsal finds in them."""

    def __init__(self, job: Job, learn: Callable[[Job], Family], strategy: str) -> None:
        self.job, self.strategy, self.family = job, strategy, learn(job)
        self.rehearsal = Rehearsal(job, learn, strategy)
        self._plain = self.family.propose(job.goal(strategy, plans=())).candidates[0].objective
        training = job.training()
        self._rows, self._reading = training.rows, self.family.reader.read(training.X)
        self.now = self.foresee(job.problem.plans, chance=self.rehearsal.chance)

    def foresee(
        self, plans: Sequence[Plan], rows: int | None = None, *, chance: float | None = None
    ) -> Scenario:
        """A fit on a table of `rows` rows like these. `chance` is that of a rehearsal of it."""
        job = self.job
        rows = rows or len(job.labels)
        growth = rows / len(job.labels)
        goal = job.goal(self.strategy, plans=plans, safety_rows=round(len(job.safety) * growth))
        candidates = self.family.propose(GrownGoal.of(goal, growth)).candidates
        # Candidates are much alike, so the test gets past one about as often as that one passes.
        cautions = np.minimum.accumulate([c.caution for c in candidates])
        reached = ndtr(cautions - self.rehearsal.optimism)
        resampled = self._nearly_constant_chance(candidates[0].rule, goal) if growth == 1 else None
        if resampled is not None:
            chance = resampled
        elif chance is None:
            chance = float(reached[0])
        else:  # A fold may have found a sure rule of a kind that all the rows together do not give.
            chance = min(chance, float(ndtr(cautions[0] + 1)))
        returned = -np.diff(reached, append=0.0) + 1e-12
        objectives = np.array([c.objective for c in candidates])
        if self.strategy == "sequence" and self.rehearsal.error > 0:
            # A rule that a constant clearly beats is withheld.
            behind = (objectives - self.rehearsal.constant) / self.rehearsal.error
            kept = ndtr(CLEARLY - behind) + 1e-12
            chance *= float(np.average(kept, weights=returned))
            returned *= kept
        objective = float(np.average(objectives, weights=returned))
        return Scenario(rows, chance, self._realistic(objective) if chance >= _RULED_OUT else None)

    def _nearly_constant_chance(self, rule: Rule, goal: Goal) -> float | None:
        """The chance of a rule that sets only a handful of rows apart; None for any other.

        Such a rule hangs on single rows, so the rehearsal's folds would not choose its like.
        """
        problem = self.job.problem
        if problem.target.classes is None or problem.settings.measures:
            return None
        decisions = rule.decide(self._reading)
        if decisions.ndim > 1 or len(decisions) - np.bincount(decisions).max() > _HANDFUL:
            return None
        return resampled_chance(goal.outlook, self._rows, decisions, goal.safety_rows)

    def _realistic(self, objective: float) -> float | None:
        """Correct a predicted objective as the plain model's, by the share of its lead it keeps."""
        plain, constant = self.rehearsal.plain, self.rehearsal.constant
        if math.isnan(constant):
            return finite(objective + plain - self._plain)
        kept = np.clip((constant - objective) / max(constant - self._plain, 1e-12), 0, 1)
        return finite(objective + kept * (plain - self._plain))

    def vary_limit(self, plan: Plan) -> LimitForecast:
        constraint, plans = plan.constraint, self.job.problem.plans
        others = [other for other in plans if other is not plan]
        alone = bool(others) and self.now.chance < LIKELY and self.foresee(others).chance < LIKELY

        def foresee(limit: float) -> Scenario:
            return self.foresee([*(() if alone else others), replace(plan, limit=limit)])

        value, loose = self.rehearsal.plain_range(plan)
        if not math.isfinite(loose - value) or loose <= value:
            value, loose = plan.limit, plan.limit + (abs(plan.limit) or 1.0)
        given = foresee(plan.limit) if alone else self.now
        found, tightest = search_limits(plan.limit, given, foresee, loose=loose, step=loose - value)
        if tightest is not None and tightest >= enclose(plan.node, {})[1]:
            tightest = None  # Every model meets such a limit.

        def written(limit: float) -> float:
            return constraint.sign * limit + 0.0  # Adding zero turns -0.0 into 0.0.

        return LimitForecast(
            constraint.text,
            "<=" if constraint.sign > 0 else ">=",
            constraint.limit,
            None if tightest is None else written(tightest),
            alone,
            tuple(replace(found[limit], limit=written(limit)) for limit in sorted(found)),
        )


def _notes(job: Job) -> Iterator[str]:
    plans, rows = job.problem.plans, job.training().rows
    sets = [v.rows for plan in plans for v in plan.constraint.variables]
    smallest = min(sets, key=lambda found: most_rows(found, rows))
    if (size := most_rows(smallest, rows)) < _FEW_ROWS:
        banding = f" {BANDING}" if len(job.groups) > 2 else ""
        yield (
            f"These figures are rough: {set_words(smallest, job.problem.target.words)} has only "
            f"{counted(size, 'training row')}.{banding}"
        )
    if len(plans) > _MOST_CURVES:
        yield f"Other limits were tried for the first {_MOST_CURVES} constraints only."
