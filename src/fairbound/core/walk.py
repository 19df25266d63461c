"""Put rules to the test on the safety rows, in a fixed order."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from fairbound.core.bounds import Inequality
from fairbound.core.evidence import Evidence, Outputs, best_cutoff
from fairbound.core.plan import Check, Plan, one_side
from fairbound.core.returns import Log
from fairbound.core.safety import SafetyTest, last_to_pass
from fairbound.core.split import Split
from fairbound.core.types import Array

_BLOCK = 1_000_000  # Safety rows copied out of the table at once.
_SAMPLE = 10_000  # Candidate rows that fix a cut-off.


class Reader(Protocol):
    """The fitted models. What they say about each row is worked out once, for all rules."""

    def read(self, X: Any) -> Array: ...


class Rule(Protocol):
    """Turns a reading into outputs, each from its own row alone."""

    @property
    def output_range(self) -> Array:
        """Rows of chances that every output is a mixture of, or the least and greatest number."""

    def decide(self, reading: Array) -> Array:
        """Class codes, rows of class probabilities, or numbers."""

    def score(self, reading: Array) -> Array:
        """How strongly each class is favoured; the unclipped number; or each action's returns."""


def apply_rule(rule: Rule, reading: Array) -> Array:
    """A rule's outputs, kept to its range. The test and `predict` must both take them from here."""
    outputs, ends = rule.decide(reading), rule.output_range
    if ends.ndim == 1:
        return np.asarray(outputs.clip(*ends))
    low, high = ends.min(axis=0), ends.max(axis=0)
    if outputs.ndim == 2:
        within = ((low - 1e-13 <= outputs) & (outputs <= high + 1e-13)).all(axis=1)
        return outputs if within.all() else np.where(within[:, None], outputs, ends[0])
    return outputs if high.all() else np.where(high[outputs] > 0, outputs, high.argmax())


class HeldOut:
    """The safety rows of a split, as one fitted model reads them."""

    def __init__(self, split: Split[Any], reader: Reader, plans: Sequence[Plan]) -> None:
        self.split, self.reader, self.plans = split, reader, plans
        read = split.safety if (log := split.table.log) is None else log.whole(split.safety)
        self.log: Log | None = log and log.take(read)
        blocks = np.array_split(read, 1 + len(read) // _BLOCK)
        parts = [reader.read(split.table.features(block)) for block in blocks]
        stack = sparse.vstack if sparse.issparse(parts[0]) else np.concatenate
        self.reading = parts[0] if len(parts) == 1 else stack(parts)
        self.own = split.table.own_values(split.safety)

    def evidence(self, rule: Rule) -> Evidence:
        """What a rule does on the safety rows."""
        tails = {v: 0.0 for plan in self.plans for v in plan.constraint.variables if v.tail}
        if tails:  # A cut-off for CVaRSQE must be fixed on candidate rows, never on safety rows.
            some = self.split.training.take(slice(_SAMPLE))
            seen = Evidence(some.rows, Outputs(apply_rule(rule, self.reader.read(some.X))))
            tails = {variable: best_cutoff(seen.values(variable)) for variable in tails}
        outputs = apply_rule(rule, self.reading)
        if self.log:
            self.log.check(outputs)
        own = self.log.returns(outputs, rule.score(self.reading)) if self.log else self.own(outputs)
        return Evidence(self.split.tested, Outputs(outputs, rule.output_range, own, tails))


class Outcome(NamedTuple):
    """The last rule to pass, or else the first, which failed; and its test."""

    rule: Rule
    test: SafetyTest
    passed: bool


class Back(NamedTuple):
    """The checks that walk from the last rule to the first, and their share of delta."""

    checks: frozenset[Check] = frozenset()
    share: float = 0.0


def walk(held_out: HeldOut, rules: Sequence[Rule], inequality: Inequality, back: Back) -> Outcome:
    """Test the rules in order until one fails. The checks that go `back` must then reach it too."""

    def test(rule: Rule, backwards: bool = False) -> Outcome:
        test, share = SafetyTest(held_out.evidence(rule), inequality), back.share
        share = share if backwards else 1 - share
        sides = (one_side(plan, back.checks, backwards, share) for plan in held_out.plans)
        return Outcome(rule, test, all(map(test.passes, sides)))

    if not (first := test(rules[0])).passed:
        return first
    last = last_to_pass(map(test, rules[1:]), lambda outcome: outcome.passed) or first
    bolder = itertools.dropwhile(lambda rule: rule is not last.rule, rules if back.checks else ())
    return last._replace(passed=all(test(rule, True).passed for rule in [*bolder][::-1]))
