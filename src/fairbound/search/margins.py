"""Predict the safety test's margins from means and variances, for many rules at once.

Arrays have one row per term or check, and one column per rule.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from fairbound.core.arithmetic import enclose, evaluate
from fairbound.core.bounds import Inequality
from fairbound.core.evidence import Evidence, above_cutoff, best_cutoff, term_limits
from fairbound.core.lowering import Formula, Junction, Term, leaves
from fairbound.core.plan import Check, Curve, Plan
from fairbound.core.types import TAIL, Array, Domain, Node, Return, Variable, variables
from fairbound.tasks.sample import Shares

_FAR = 1e6  # Stands in for an infinite or undefined value, so that rules can still be ranked.
_Part = tuple[list[tuple[int, float]], float]  # Terms with their weights, and a delta.


class Moments(NamedTuple):
    """Each term's mean and variance, and the share of all rows that is in its set."""

    mean: Array
    variance: Array
    share: Array

    def of(self, rules: slice | list[int]) -> "Moments":
        return Moments(*(part[:, rules] for part in self))


class Prediction(NamedTuple):
    """Each check passes if `value + margin` is negative; `value` has standard error `error`."""

    value: Array
    margin: Array
    error: Array

    @property
    def z_score(self) -> Array:
        """By how many standard errors each check is expected to pass."""
        return np.asarray(-(self.value + self.margin) / np.maximum(self.error, 1e-9))


def term_values(evidence: Evidence, term: Term) -> Array:
    """A term's value on each row of its set."""
    total = np.zeros(len(evidence.find(term.rows)))
    for variable, weight in term.weights:
        values = evidence.values(variable)
        if variable.tail:
            cutoff = evidence.outputs.tails.get(variable)
            values = above_cutoff(values, best_cutoff(values) if cutoff is None else cutoff)
        total += weight * values
    return total


def observed_moments(evidence: Evidence, terms: Sequence[Term], sides: Any = None) -> Moments:
    """One rule's moments. Those of returns depend on the `sides` that are bounded."""
    table = np.zeros((3, len(terms), 1))
    for index, term in enumerate(terms):
        if size := evidence.size(term.rows):
            values, weights = term_values(evidence, term), evidence.counts(term.rows)
            mean = np.average(values, weights=weights)
            variance = np.average((values - mean) ** 2, weights=weights)
            if sides and (forms := [_as_tested(evidence, term, side) for side in sides[index]]):
                variance = max(form.var() for form in forms)
                # The test's values are noisier. Go by theirs only where they lag beyond doubt.
                [side, *both], doubt = sides[index], (variance / size) ** 0.5
                mean += 0 if both else side * max(side * (forms[0].mean() - mean) - 2 * doubt, 0)
            table[:, index, 0] = mean, variance, size / evidence.rows.size
    return Moments(*table)


def _as_tested(evidence: Evidence, term: Term, side: float) -> Array:
    """A term of returns, less its extremes: a lucky, huge weight would not count in a test."""
    values = np.asarray(sum(w * evidence.values(v, side * w) for v, w in term.weights))
    return values.clip(*np.partition(values, [2, -3])[[2, -3]]) if len(values) > 20 else values


class MarginPredictor:
    """The checks of some plans, and an objective, as arithmetic on a shared list of terms.

    A *part* is one call of the inequality: a family of an atom, or one end of a variable of a
    curve. Each is a short weighted sum of terms.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        target: Domain,
        inequality: Inequality,
        *,
        objective: Node = 0.0,
        output_range: Array | None = None,
        shares: Shares | None = None,
    ) -> None:
        self.plans, self.inequality, self.objective = plans, inequality, objective
        named = [*variables(objective), *(v for plan in plans for v in plan.constraint.variables)]
        self.variables = list(dict.fromkeys(named))
        self._terms = {Term.of(variable): i for i, variable in enumerate(self.variables)}
        limits = [(check, plan.limit) for plan in plans for check in leaves(plan.formula)]
        self.checks: list[Check] = [check for check, _ in limits]
        found = [self._parts(check, limit) for check, limit in limits]
        parts = [part for some, _ in found for part in some]
        self._starts = np.cumsum([0, *(len(some) for some, _ in found)])
        self._constants = np.array([constant for _, constant in found])[:, None]
        self._position = {check: i for i, check in enumerate(self.checks)}
        self._curves = [(i, c) for i, c in enumerate(self.checks) if isinstance(c, Curve)]
        joined = dict.fromkeys(each for plan in plans for each in conjuncts(plan.formula))
        self._choices = [each for each in joined if isinstance(each, Junction)]
        # A check that is AND-ed with all the rest could be on a walk of its own.
        self.movable = np.array([check in joined for check in self.checks], bool)
        self.terms = list(self._terms)
        self.limits = np.array([term_limits(term, target, output_range) for term in self.terms])
        # The values behind a tail mean are stretched, and their top with them.
        self.limits[[i for i, v in enumerate(self.variables) if v.tail], 1] /= TAIL

        # Each term's part of the safety rows, and how well the training rows at hand show its set.
        self._tested, self._seen = np.ones((2, len(self.terms), 1))
        if shares:
            self._tested[:, 0] = [shares.by_set.get(term.rows.widest, 1.0) for term in self.terms]
            self._seen = (1 - shares.whole * self._tested) / shares.trained

        # Parts are padded to one length with their own first term, at weight zero.
        width = max((len(terms) for terms, _ in parts), default=1)
        padded = [terms + [(terms[0][0], 0.0)] * (width - len(terms)) for terms, _ in parts]
        table = np.array(padded).reshape(len(padded), width, 2)
        self._index, self._weight = table[..., 0].astype(int), table[..., 1:]
        deltas = np.array([delta for _, delta in parts])[:, None]
        ends = np.where(self._weight == 0, 0.0, self.limits[self._index]) * self._weight
        self._top = ends.max(axis=2).sum(axis=1, keepdims=True)
        span = self._top - ends.min(axis=2).sum(axis=1, keepdims=True)
        self._margin = partial(inequality.margin, span=span, delta=deltas)
        # Whether every check is linear in the chances of each decision.
        drawn = np.array([term.rows.depends_on_decisions for term in self.terms], bool)
        self.linear = not self._curves and not drawn[self._index].any()

    def _parts(self, check: Check, limit: float) -> tuple[list[_Part], float]:
        """A check's parts, and its constant."""
        if isinstance(check, Curve):
            ends = check.deltas.items()
            return [([(self._terms[Term.of(v)], end)], delta) for (v, end), delta in ends], -limit
        linear = check.ratio.minus(limit)
        sums = [[self._scaled_term(linear.term(rows)) for rows in each] for each in check.families]
        return [(terms, check.delta) for terms in sums or [[(0, 0.0)]]], linear.constant

    def _scaled_term(self, term: Term) -> tuple[int, float]:
        scale = 1.0
        if len(term.weights) == 1:
            term, scale = Term.of(term.weights[0][0]), term.weights[0][1]
        return self._terms.setdefault(term, len(self._terms)), scale

    @cached_property
    def sides(self) -> list[set[float]]:
        """For each term of returns, the signs with which the checks take it."""
        returns = (any(isinstance(v.measure, Return) for v, _ in t.weights) for t in self.terms)
        signs = np.sign(self._weight[..., 0])
        return [{*signs[(self._index == i) & kept]} - {0} for i, kept in enumerate(returns)]

    def _by_check(self, parts: Array) -> Array:
        one_each = len(parts) == len(self.checks)
        return parts.copy() if one_each else np.add.reduceat(parts, self._starts[:-1], axis=0)

    def _by_variable(self, rows: Array) -> dict[Variable, Array]:
        return dict(zip(self.variables, rows, strict=False))

    def objective_values(self, mean: Array) -> Array:
        return _finite(evaluate(self.objective, self._by_variable(mean)) + np.zeros(mean.shape[1:]))

    def values(self, mean: Array) -> Array:
        """Each check's value minus its limit."""
        value = self._by_check((self._weight * mean[self._index]).sum(axis=1))
        for index, curve in self._curves:
            value[index] = _finite(evaluate(curve.node, self._by_variable(mean)))
        return np.asarray(value + self._constants)

    def predict(self, moments: Moments, *, rows: float, seen: float) -> Prediction:
        """Predict a test on `rows` rows, from moments that were measured on `seen` others."""
        sizes = np.maximum(moments.share * self._tested * rows, 1.0)[self._index]
        chunks = sizes.min(axis=1)
        # Chunks of unequal length weigh their rows unequally, which adds a little variance.
        short, extra = np.divmod(sizes / chunks[:, None], 1.0)
        variance = self._weight**2 * moments.variance[self._index]
        std = np.sqrt((variance * ((1 - extra) / short + extra / (short + 1))).sum(axis=1))
        room = self._top - (self._weight * moments.mean[self._index]).sum(axis=1)
        margins = self._margin(std=std, n=chunks, room=room)
        trained = variance / sizes * (self._tested / self._seen)[self._index]
        errors = std**2 / chunks + trained.sum(axis=1) * (rows / seen)

        value = self.values(moments.mean)
        margin, error = self._by_check(margins), np.sqrt(self._by_check(errors))
        for index, curve in self._curves:
            own = slice(*self._starts[index : index + 2])
            # Variables err independently, so their errors do not add up as their margins do.
            noise = np.sqrt(errors[own] / len({variable for variable, _ in curve.deltas}))
            tested = self._curve_upper(curve, moments.mean, margins[own])
            wider = self._curve_upper(curve, moments.mean, margins[own] + noise)
            margin[index] = tested + self._constants[index] - value[index]
            error[index] = np.maximum(wider - tested, 1e-6)
        return Prediction(value, _finite(margin), error)

    def _curve_upper(self, curve: Curve, mean: Array, widths: Array) -> Array:
        means = self._by_variable(mean)
        ends = {variable: [means[variable]] * 2 for variable, _ in curve.deltas}
        for (variable, end), width in zip(curve.deltas, widths, strict=True):
            ends[variable][end > 0] = np.clip(means[variable] + end * width, *variable.limits)
        return _finite(enclose(curve.node, {v: (e[0], e[1]) for v, e in ends.items()})[1])

    def slopes(self, mean: Array) -> tuple[Array, Array]:
        """How the objective, and each check, change with each term's mean, for one rule."""
        step = 1e-6 * np.maximum(np.abs(mean[:, 0]), 1.0)
        nudged = mean + step[:, None] * np.eye(len(mean), len(mean) + 1)  # But the last column.
        objective, checks = self.objective_values(nudged), self.values(nudged)
        return (objective[:-1] - objective[-1]) / step, (checks[:, :-1] - checks[:, -1:]) / step

    def lowest(self, scores: Array) -> Array:
        """Per rule, the score of its worst check; an OR counts its best branch."""
        return np.asarray(self._by_conjunct(scores).min(axis=0))

    def joint(self, scores: Array) -> Array:
        """Per rule, the normal score of its chance to pass every check."""
        scores = np.clip(self._by_conjunct(scores), -_FAR, 30.0)
        # Checks on many groups fail together, so only the closest few count as separate risks.
        closest = np.partition(scores, 3, axis=0)[:3] if len(scores) > 3 else scores
        return np.asarray(ndtri_exp(log_ndtr(closest).sum(axis=0)))

    def _by_conjunct(self, scores: Array) -> Array:
        return np.vstack([scores[self.movable], *(self.score(f, scores) for f in self._choices)])

    def score(self, formula: Formula[Check], scores: Array) -> Any:
        if not isinstance(formula, Junction):
            return scores[self._position[formula]]
        children = np.array([self.score(child, scores) for child in formula.children])
        return children.min(axis=0) if formula.every else children.max(axis=0)

    def required(self, scores: Array) -> list[int]:
        """The checks to aim for, given one rule's scores: of an OR, the best branch alone."""
        needed = np.flatnonzero(self.movable).tolist()
        waiting: list[Formula[Check]] = list(self._choices)
        while waiting:
            if isinstance(formula := waiting.pop(), Junction):
                waiting += conjuncts(max(formula.children, key=lambda c: self.score(c, scores)))
            else:
                needed.append(self._position[formula])
        return sorted(needed)


def conjuncts(formula: Formula[Check]) -> list[Formula[Check]]:
    """The checks and the ORs that a formula is the AND of."""
    if isinstance(formula, Junction) and formula.every:
        return [each for child in formula.children for each in conjuncts(child)]
    return [formula]


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.where(values < 0, -_FAR, _FAR))
