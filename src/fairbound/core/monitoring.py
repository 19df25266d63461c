"""Bet against a constraint, and on it, batch after batch. docs/monitoring.md has the proof.

Theorem (Ville): capital that is never negative, and that each batch multiplies by a factor whose
mean given the past is at most 1, ever reaches 1 / delta times the money put in with probability at
most delta. Each factor here has such a mean if its claim is false of that batch's own population.
"""

import itertools
import math
from dataclasses import dataclass, field
from functools import cache, reduce

import numpy as np

from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.evidence import Evidence
from fairbound.core.lowering import MAX_ATOMS, Formula, Junction, Term, leaves
from fairbound.core.plan import Atom, Check, Curve, Plan, make_plan
from fairbound.core.safety import SafetyTest
from fairbound.core.types import Array, Constraint

_STAKES = 0.7 / 2.0 ** np.arange(12)  # Each has a capital of its own, on every array's last axis.
_LEVELS = 0.2, 0.05, 1e-2, 1e-3, 1e-4, 1e-6  # At which a curve is tested.
_NOTHING = np.full(len(_STAKES), -1e300)  # Capitals and factors are held as logarithms.


class Batch:
    """The factors that one batch gives. Its rows' order plays no part in an atom's."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.size, self.moments = evidence, evidence.rows.size, cache(self._moments)

    def _moments(self, term: Term, drawn: bool) -> tuple[float, float, float, float, float]:
        """A term's number of rows, mean and variance, and its limits."""
        evidence = self.evidence.drawn if drawn else self.evidence
        size, counts = evidence.size(term.rows), evidence.counts(term.rows)
        values = sum(weight * evidence.values(variable) for variable, weight in term.weights)
        mean = np.average(values, weights=counts) if size else 0.0
        variance = np.average((values - mean) ** 2, weights=counts) if size else 0.0
        return size, mean, variance, *evidence.limits(term)

    def factors(self, check: Check, plan: Plan, negate: bool) -> Array:
        """For each stake, the factor of a bet that the check is under the plan's limit."""
        if isinstance(check, Curve):
            test = SafetyTest(self.evidence, INEQUALITIES["auto"])
            plans = (make_plan(plan.constraint, level, negate=negate) for level in _LEVELS)
            payoff = sum(1 / passed.delta for passed in itertools.takewhile(test.passes, plans))
            return np.log1p(_STAKES * (payoff / len(_LEVELS) - 1))
        linear, families = check.ratio.minus(plan.limit), len(check.families)
        sets = [
            self.moments(linear.term(rows), any(other.depends_on_decisions for other in family))
            for family in check.families
            for rows in family
        ]
        spans = [high - low or 1.0 for *_, low, high in sets]
        if families == 1:  # An empty set makes the bet 0.
            bet = _STAKES * reduce(np.minimum, (s[0] / w for s, w in zip(sets, spans, strict=True)))
        else:  # Where sets overlap, one's size tells of another's values, so no bet may read it.
            bet = _STAKES * self.size / (families * sum(spans) or 1.0)
        gain = -bet * linear.constant
        for (size, mean, variance, low, high), span in zip(sets, spans, strict=True):
            rows = np.maximum(size, 1)
            stake = np.minimum(families * bet * span / rows, 0.9)
            # The squared error of guessing each value from the earlier ones, over all their orders.
            squares = variance * (rows + (np.log(rows) + 1) * rows / np.maximum(rows - 1, 1) + 1)
            squares = (squares + (mean - (low + high) / 2) ** 2) / span**2
            cost = bet * mean + (-np.log1p(-stake) - stake) * squares / families
            gain = gain - np.where((size > 0) & (stake < 0.9), cost, bet * high)
        return gain


@dataclass
class Capital:
    """A constraint's capitals: `against` each of its AND-ed parts, and `on` each of its checks."""

    against: dict[str, Array] = field(default_factory=dict)
    since: dict[str, Array] = field(default_factory=dict)  # When most of that money went in.
    on: dict[str, Array] = field(default_factory=dict)
    restarts: int = 0  # How often new groups have changed the checks.

    def play(self, constraint: Constraint, batch: Batch, number: int) -> tuple[Array, Array]:
        """Bet on the batch of this number, from 1. Give the capital against, and that in favour."""
        claim, denial = (make_plan(constraint, 0.5, negate=negate) for negate in (False, True))
        # The groups that turn up decide what is bet on. Unless groups are disjoint, that tells of
        # their values, so a bet must then wait for the batch after the one that brought it.
        groups = dict.fromkeys(variable.rows.group for variable in constraint.variables)
        apart = all(a.excludes(b) for a, b in itertools.combinations(groups, 2))
        parts = _parts(denial.formula, denial, batch)
        sharing = parts if apart else self.against
        # These weights sum to 1 over all numbers. A part that is no longer there loses its money.
        fresh = math.log(10 / ((number + 9) * (number + 10) * len(_STAKES) * max(len(sharing), 1)))
        before, since, self.against, self.since = self.against, self.since, {}, {}
        for name, factors in parts.items():
            held = before.get(name, _NOTHING)
            self.against[name] = factors + (np.logaddexp(held, fresh) if name in sharing else held)
            self.since[name] = np.where(held < fresh, number, since.get(name, number))

        checks = {_name(check): check for check in leaves(claim.formula)}
        if renewed := checks.keys() != self.on.keys():
            self.on, self.restarts = dict.fromkeys(checks, 0 * _STAKES), self.restarts + 1
        for name, check in checks.items() if apart or not renewed else ():
            self.on[name] = self.on[name] + batch.factors(check, claim, False)
        favour = self._worth(claim.formula) - math.log(self.restarts * (self.restarts + 1))
        return np.logaddexp.reduce(reduce(np.logaddexp, self.against.values()), axis=-1), favour

    def _worth(self, formula: Formula[Check]) -> Array:
        """Of a false AND some child is false, and of a false OR every one."""
        if not isinstance(formula, Junction):
            return _average(list(np.moveaxis(self.on[_name(formula)], -1, 0)))
        children = [self._worth(child) for child in formula.children]
        return reduce(np.minimum, children) if formula.every else _average(children)


def _parts(denial: Formula[Check], plan: Plan, batch: Batch) -> dict[str, Array]:
    """The constraint's AND-ed parts, by name, and the factors of the bets against them."""
    if not isinstance(denial, Junction):
        return {_name(denial): batch.factors(denial, plan, True)}
    children = [_parts(child, plan, batch) for child in denial.children]
    if not denial.every:
        return {name: factors for child in children for name, factors in child.items()}
    if math.prod(map(len, children)) > MAX_ATOMS:
        children = [{" and ".join(child): _average([*child.values()])} for child in children]
    # The branch of an OR that holds may differ between batches, so each takes its least factor.
    choices = (dict(choice) for choice in itertools.product(*(c.items() for c in children)))
    return {" or ".join(choice): reduce(np.minimum, choice.values()) for choice in choices}


def _average(logarithms: list[Array]) -> Array:
    return np.asarray(reduce(np.logaddexp, logarithms) - math.log(len(logarithms)))


def _name(check: Check) -> str:
    """What tells a check from the constraint's others, in every batch. It shows its groups."""
    if not isinstance(check, Atom):
        return " ".join(sorted({variable.text for variable, _ in check.deltas}))
    sides = ((side.weights.items(), side.constant) for side in check.ratio)
    return " / ".join("".join(f"{w:+} {v.text} " for v, w in ws) + f"{c:+}" for ws, c in sides)
