"""Test planned constraints on the safety rows, and bound them."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fairbound.core.arithmetic import enclose
from fairbound.core.bounds import Inequality
from fairbound.core.bounds.exact import MOST_ROWS, ExactBound
from fairbound.core.chunks import Frequencies, cut, deal
from fairbound.core.counting import HitCounter
from fairbound.core.evidence import Evidence, above_cutoff, best_cutoff, check_within
from fairbound.core.lowering import ONE, Formula, Junction, Linear, Ratio, Term
from fairbound.core.plan import Atom, Check, Curve, Plan
from fairbound.core.types import TAIL, Array, Limits, Return, RowSet, Variable

Candidate = TypeVar("Candidate")

_FEWEST_TO_CUT = 100
_ROUNDING = 1e-9  # Covers the error of adding up a long chunk, and only makes passing harder.


def last_to_pass(
    candidates: Iterable[Candidate], passes: Callable[[Candidate], bool]
) -> Candidate | None:
    """Test candidates in their given order, each at the whole delta."""
    chosen = None
    for candidate in candidates:
        # Never go on after a failure. Returning a broken candidate then needs the first broken
        # one to pass, which is a single test.
        if not passes(candidate):
            break
        chosen = candidate
    return chosen


class SafetyTest:
    """The test of one rule's evidence.

    `redraws` holds the same evidence under other shuffles. It is given where the shuffle is seeded
    by so little that it cannot pass for a fresh draw, and is then never trusted alone.
    """

    def __init__(
        self, evidence: Evidence, inequality: Inequality, redraws: Sequence[Evidence] = ()
    ) -> None:
        self.evidence, self.inequality = evidence, inequality
        self._redraws = [SafetyTest(other, inequality) for other in redraws]
        self._counter = HitCounter(evidence)
        self._exact: dict[Atom, tuple[ExactBound | None, bool]] = {}
        self._dealt: dict[tuple[Atom, Sequence[RowSet]], Frequencies] = {}

    def estimate(self, plan: Plan) -> float:
        return self.evidence.value(plan.constraint)

    def passes(self, plan: Plan) -> bool:
        """If the plan's claim is false, this is true with probability at most its delta."""
        return not math.isnan(self.estimate(plan)) and self._holds(plan.formula, plan.limit)

    def bound(self, plan: Plan) -> float:
        """A 1 - delta upper bound on the plan's node."""
        ceiling = float(np.fmin(enclose(plan.node, {})[1], math.inf))
        if math.isnan(self.estimate(plan)):
            return math.inf
        return min(self._upper(plan.formula, plan.limit), ceiling)

    def _holds(self, formula: Formula[Check], limit: float) -> bool:
        if isinstance(formula, Junction):
            results = (self._holds(child, limit) for child in formula.children)
            return all(results) if formula.every else any(results)
        if isinstance(formula, Curve):
            return self._curve_upper(formula) < limit
        exact, alone = self._exact_bound(formula)
        if exact and not exact.below(limit):
            return False
        if not alone and not self._chunks_hold(formula, limit):
            return False
        votes = [test._chunks_hold(half, limit) for test, half in self._checkers(formula)]
        return not votes or 2 * sum(votes) > len(votes)

    def _upper(self, formula: Formula[Check], limit: float) -> float:
        if isinstance(formula, Curve):
            return self._curve_upper(formula)
        if isinstance(formula, Atom):
            exact, alone = self._exact_bound(formula)
            uppers = [exact.upper] if exact else []
            if not alone:
                uppers.append(self._chunks_upper(formula, limit))
            if votes := [test._chunks_upper(half, limit) for test, half in self._checkers(formula)]:
                uppers.append(statistics.median_high(votes))
            return max(uppers)
        if not formula.every:
            return min(self._upper(child, limit) for child in formula.children)
        highest = -math.inf
        for child in sorted(formula.children, key=self._worst_first):
            if highest == math.inf:
                break
            comparable = self.inequality.monotone and highest > -math.inf
            if not (comparable and self._holds(child, highest)):
                highest = max(highest, self._upper(child, limit))
        return highest

    def _worst_first(self, formula: Formula[Check]) -> float:
        if not isinstance(formula, Atom):
            return 0.0
        above, below = (
            linear.constant + sum(w * self.evidence.mean(v) for v, w in linear.weights.items())
            for linear in formula.ratio
        )
        return -above / (below + 1e-300)

    def _exact_bound(self, atom: Atom) -> tuple[ExactBound | None, bool]:
        """The exact bound, if it is to be used; and whether it decides alone."""
        if atom not in self._exact:
            # Only the sets' sizes may pick between two tests, and never their values.
            sizes = [self.evidence.size(rows) for family in atom.families for rows in family]
            alone = self.inequality.exact and (len(sizes) < 2 or min(sizes) <= MOST_ROWS)
            fraction = self._counter.fraction(atom) if alone or self._is_doubted(atom) else None
            bound = None if fraction is None else ExactBound(fraction, atom.delta)
            self._exact[atom] = bound, alone and bound is not None
        return self._exact[atom]

    def _is_doubted(self, atom: Atom) -> bool:
        """Whether the atom's test reads a shuffle that is not to be trusted alone."""
        if not self._redraws or not self.inequality.distribution_free:
            return False
        drawn = any(rows.depends_on_decisions for family in atom.families for rows in family)
        chunked = any(len(family) > 1 for family in atom.families)
        return self.inequality.ordered or chunked or (drawn and self.evidence.is_randomized)

    def _checkers(self, atom: Atom) -> list[tuple["SafetyTest", Atom]]:
        """The other shuffles, most of which must pass too where no exact bound vouches for one.

        By Markov's inequality, most shuffles pass at half of delta with probability at most delta.
        """
        if self._exact_bound(atom)[0] or not self._is_doubted(atom):
            return []
        half = replace(atom, delta=atom.delta / 2)
        return [(test, half) for test in self._redraws]

    def _chunks_hold(self, atom: Atom, limit: float) -> bool:
        if len(atom.families) != 1:
            return self._atom_upper(atom, limit) < 0
        values, counts, limits = self._sample(atom, atom.families[0], limit)
        room = -atom.ratio.minus(limit).constant
        return self.inequality.below(values, room, delta=atom.delta, limits=limits, counts=counts)

    def _chunks_upper(self, atom: Atom, limit: float) -> float:
        return self._atom_upper(atom, 0.0) if atom.ratio.below is ONE else self._invert(atom, limit)

    def _invert(self, atom: Atom, limit: float) -> float:
        """The least limit that a ratio passes. Limits are searched as `limit + tan(angle)`."""
        low, high = -math.pi / 2, math.pi / 2
        if self.inequality.monotone:
            for _ in range(24):
                middle = (low + high) / 2
                passed = self._chunks_hold(atom, limit + math.tan(middle))
                low, high = (low, middle) if passed else (middle, high)
        else:  # Bisection needs passing to imply passing every looser limit; a sequence does not.
            angles = np.arange(511, -512, -1) * math.pi / 1024

            def holds(angle: float) -> bool:
                tested = limit + math.tan(angle)
                # A limit that the ratio cannot exceed needs no test, and must not end the sequence.
                certain = (atom.ratio.minus(tested) * -1).lowest() >= 0
                return certain or self._chunks_hold(atom, tested)

            last = last_to_pass(angles, holds)
            high = high if last is None else last
        return math.inf if high == math.pi / 2 else limit + math.tan(high)

    def _atom_upper(self, atom: Atom, limit: float) -> float:
        """An upper bound on `above - limit * below`."""
        total = atom.ratio.minus(limit).constant
        for family in atom.families:
            values, counts, limits = self._sample(atom, family, limit)
            total += self.inequality.upper(values, delta=atom.delta, limits=limits, counts=counts)
        return total

    def _sample(
        self, atom: Atom, family: Sequence[RowSet], limit: float
    ) -> tuple[Array, Array | None, Limits]:
        """Independent values whose mean is the family's part of `above - limit * below`."""
        # Where a set depends on the decisions, every set must see the same drawn decisions.
        drawn = any(rows.depends_on_decisions for rows in family)
        evidence = self.evidence.drawn if drawn else self.evidence
        linear, chunks = atom.ratio.minus(limit), min(map(evidence.size, family))
        if evidence.rows.counts is None:
            parts = (cut(_row_values(evidence, linear, rows), chunks) for rows in family)
            values, counts = np.asarray(sum(parts)) if chunks else np.empty(0), None
        else:
            if (atom, family) not in self._dealt:
                self._dealt[atom, family] = _deal_family(evidence, atom.ratio, family)
            sums, counts = self._dealt[atom, family]
            values = sums.real - limit * sums.imag
        if counts is not None and self.inequality.ordered:
            rng = evidence.rows.seed.generator("order")
            values, counts = rng.permutation(np.repeat(values, counts)), None

        ends = [evidence.limits(linear.term(rows)) for rows in family]
        slack = _ROUNDING * (_extent(atom.ratio.above) + abs(limit) * _extent(atom.ratio.below))
        limits = sum(end[0] for end in ends) - slack, sum(end[1] for end in ends) + slack
        if not any(isinstance(variable.measure, Return) for variable in linear.weights):
            check_within(values, limits, "a constraint's terms")
        elif self.inequality.distribution_free:  # Weights leave only the top limit in force.
            check_within(values, (-math.inf, limits[1]), "a constraint's terms")
        return values, counts, limits

    def _curve_upper(self, curve: Curve) -> float:
        intervals = {variable: list(variable.limits) for variable, _ in curve.deltas}
        for (variable, end), delta in curve.deltas.items():
            bound = end * self._variable_upper(variable, end, delta)
            intervals[variable][end > 0] = float(np.clip(bound, *variable.limits))
        upper = float(enclose(curve.node, {v: (i[0], i[1]) for v, i in intervals.items()})[1])
        return math.inf if math.isnan(upper) else upper

    def _variable_upper(self, variable: Variable, sign: int, delta: float) -> float:
        """An upper bound on `sign * variable`."""
        if not variable.tail:
            return self._upper(Atom(Ratio(Linear({variable: sign})), ((variable.rows,),), delta), 0)
        values, top = self.evidence.values(variable), self.evidence.limits(Term.of(variable))[1]
        cutoff = self.evidence.outputs.tails.get(variable)
        ample = len(values) >= _FEWEST_TO_CUT and top < math.inf and not self._redraws
        if sign > 0 and cutoff is None and ample:
            tenth = len(values) // 10  # These fix the cut-off, and so are not tested.
            cutoff, values = best_cutoff(values[:tenth]), values[tenth:]
        if sign < 0 or cutoff is None:
            return sign * _tail_band(values, top, sign, delta)
        limits = cutoff, float(above_cutoff(np.array(top), cutoff))
        return self.inequality.upper(above_cutoff(values, cutoff), delta=delta, limits=limits)


def _extent(linear: Linear) -> float:
    """How large the terms of a sum can be before they cancel, which sets its rounding error."""
    ends = ((w, end) for variable, w in linear.weights.items() for end in variable.limits)
    return sum(abs(weight * end) for weight, end in ends if math.isfinite(end))


def _row_values(evidence: Evidence, linear: Linear, rows: RowSet) -> Array:
    weighted = [w * evidence.values(variable, w) for variable, w in linear.term(rows).weights]
    return sum(weighted[1:], weighted[0]) if weighted else np.zeros(len(evidence.find(rows)))


def _deal_family(evidence: Evidence, ratio: Ratio, family: Sequence[RowSet]) -> Frequencies:
    sets = []
    for rows in family:
        above, below = (_row_values(evidence, linear, rows) for linear in ratio)
        # A complex number carries a row's two values through the same draw.
        sets.append(Frequencies(above + 1j * below, np.asarray(evidence.counts(rows))))
    return deal(sets, min(map(evidence.size, family)), evidence.rows.seed.generator("chunks"))


def _tail_band(values: Array, top: float, end: int, delta: float) -> float:
    """One end of a band for the mean of the worst tenth of values in [0, top].

    The distribution function is within `shift` of the empirical one, on one side, with
    probability 1 - delta (Dvoretzky, Kiefer and Wolfowitz; Massart's constant needs delta <= 1/2).
    """
    shift = math.sqrt(-math.log(min(delta, 0.5)) / (2 * len(values)))
    mass = np.concatenate([[0.0], np.sort(values)[::-1].cumsum() / len(values)])
    shares = [TAIL + shift, shift, TAIL - shift]
    wider, skipped, narrower = map(float, np.interp(shares, np.linspace(0, 1, len(mass)), mass))
    return (wider - skipped if end < 0 else min(shift, TAIL) * top + narrower) / TAIL
