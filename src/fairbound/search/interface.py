"""What the search aims for, and what it hands to the safety test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from fairbound.core.plan import Plan
from fairbound.core.types import Array
from fairbound.core.walk import Back, Reader, Rule
from fairbound.search.margins import MarginPredictor, Moments, Prediction
from fairbound.tasks.sample import Problem
from fairbound.tasks.spec import STRATEGIES, Strategy


@dataclass(frozen=True)
class Goal:
    """The test that is coming. Of the safety rows, only their number is known.

    The search acts as if it had `growth` times its candidate rows.
    """

    predictor: MarginPredictor
    safety_size: int
    randomized: bool
    strategy: Strategy
    growth: float = 1.0

    @classmethod
    def of(
        cls, problem: Problem, size: int, plans: Sequence[Plan] | None = None, growth: float = 1.0
    ) -> Self:
        """The problem's own test on `size` rows, unless other plans are given."""
        spec, objective = problem.spec, problem.objective.subject if problem.objective else 0.0
        plans = problem.plans if plans is None else plans
        options: dict[str, Any] = {"objective": objective, "shares": problem.shares}
        predictor = MarginPredictor(plans, problem.task, spec.bound, **options)
        return cls(predictor, size, spec.randomized, STRATEGIES[spec.strategy], growth)

    def predict(self, moments: Moments, seen: int) -> Prediction:
        """The prediction, with the margin that the strategy asks for."""
        seen = max(round(seen * self.growth), 1)
        prediction = other = self.predictor.predict(moments, rows=self.safety_size, seen=seen)
        if self.strategy.second_margin is None:
            return prediction
        if self.strategy.second_margin == "candidate":
            other = self.predictor.predict(moments, rows=seen, seen=seen)
        return prediction._replace(margin=prediction.margin + other.margin)


class Candidate(NamedTuple):
    """A rule, with its predicted objective and the normal score of its chance to pass."""

    rule: Rule
    objective: float
    z_score: float


class Proposal(NamedTuple):
    """Candidates in the order of testing, and the best rule with no constraint.

    Where some checks walk `back`, a candidate's z-score is for the others, and `window` is the
    chance that the two walks meet.
    """

    reader: Reader
    candidates: list[Candidate]
    plain: Rule
    back: Back = Back()
    window: float = 1.0
    history: Any = None  # The optimizer's own record, if it keeps one.
    pool: tuple[Moments, Array, int] | None = None  # Of all rules: moments, objectives, rows seen.


class Family(Protocol):
    """A fitted estimator, and the rules that can be built on it."""

    @property
    def estimator(self) -> Any: ...
    def propose(self, goal: Goal) -> Proposal: ...
