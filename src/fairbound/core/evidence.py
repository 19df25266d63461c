"""What one rule did on some rows: each variable's values, and the limits that they must keep."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairbound.core.arithmetic import evaluate
from fairbound.core.errors import InputError
from fairbound.core.lowering import Term
from fairbound.core.types import (
    TAIL,
    Array,
    Constraint,
    Domain,
    Limits,
    Loss,
    Rate,
    Return,
    RowSet,
    Variable,
)

_ROUNDING = 1e-12  # Limits are widened by this share, which can only make passing harder.


def digest(arrays: Iterable[Array]) -> str:
    """SHA-256 of arrays of numbers."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


class Seed(NamedTuple):
    """The user's seed, and the fingerprint of the whole table.

    With the user's seed alone every table of one length would get the same permutation, which on
    sorted files is far from a fresh draw.
    """

    random_state: int
    fingerprint: str

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, the same at every call."""
        entropy = [self.random_state, int(self.fingerprint, 16), *purpose.encode()]
        return np.random.default_rng(entropy)


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows in shuffled order or, with `counts`, the distinct rows and how often each occurs."""

    profiles: Array
    labels: Array  # Class codes, or numbers in regression.
    target: Domain
    seed: Seed
    counts: Array | None = None
    known: Array | None = None  # Where labels are missing, whether each is there.
    ends: Mapping[RowSet, int] | None = None  # Each set takes only so many leading rows.
    _found: dict[RowSet, Array] = field(default_factory=dict, repr=False, init=False)

    @property
    def size(self) -> int:
        return len(self.labels) if self.counts is None else int(self.counts.sum())

    def take(self, positions: Array | slice) -> "Rows":
        known = None if self.known is None else self.known[positions]
        parts = self.profiles[positions], self.labels[positions]
        return Rows(*parts, self.target, self.seed, known=known)

    def find(self, rows: RowSet) -> Array:
        """Positions of the rows in a set that does not depend on decisions."""
        if rows not in self._found:
            inside = rows.group.mask[self.profiles]
            if rows.scope:
                assert rows.scope.on == "label"
                inside &= rows.scope.holds(self.labels, self.labels)
            if rows.labelled:
                inside &= self.known
            if self.ends is not None:
                inside[self.ends[rows] :] = False
            self._found[rows] = np.flatnonzero(inside)
        return self._found[rows]


@dataclass(frozen=True, eq=False)
class Outputs:
    """A rule's outputs: class codes, a row of class probabilities each, or numbers.

    `output_range` says what the rule could output for any row at all, and must come from the rule
    and never from rows: rows of probabilities that every output is a mixture of, or the least and
    greatest number. None allows anything. `own` holds the values of the user's measures, one
    column per possible decision, or a log's returns. `tails` holds cut-offs for CVaRSQE, fixed on
    other rows.
    """

    values: Array
    output_range: Array | None = None
    own: Mapping[str, Array] = field(default_factory=dict)
    tails: Mapping[Variable, float] = field(default_factory=dict)


def draw_classes(probabilities: Array, rng: np.random.Generator) -> Array:
    """One class code per row, drawn from that row's probabilities."""
    totals = probabilities.cumsum(axis=1)
    points = rng.random(len(probabilities)) * totals[:, -1]
    return np.asarray((points[:, None] >= totals[:, :-1]).sum(axis=1))


def as_chances(outputs: Array, classes: int) -> Array:
    """A row of class probabilities for each output, be it a code or such a row already."""
    return outputs if outputs.ndim == 2 else np.eye(classes).take(outputs, axis=0)


def above_cutoff(values: Array, cutoff: float) -> Array:
    """Values whose mean is at least the worst tenth's, and equal to it at the best cut-off."""
    return cutoff + np.maximum(values - cutoff, 0.0) / TAIL


def best_cutoff(values: Array) -> float:
    return float(np.quantile(values, 1 - TAIL, method="inverted_cdf")) if len(values) else 0.0


class Evidence:
    """One rule's outputs on a set of rows."""

    def __init__(self, rows: Rows, outputs: Outputs) -> None:
        self.rows, self.outputs = rows, outputs
        self._values: dict[Variable, Array] = {}
        self._sizes: dict[RowSet, int] = {}
        self._estimates: dict[Constraint, float] = {}
        self._means: dict[Variable, float] = {}
        self._limits: dict[Term, Limits] = {}

    @property
    def is_randomized(self) -> bool:
        return self.outputs.values.ndim == 2

    @cached_property
    def drawn(self) -> "Evidence":
        """The evidence with each decision drawn once, for sets that depend on the decision."""
        if not self.is_randomized:
            return self
        codes = draw_classes(self.outputs.values, self.rows.seed.generator("decisions"))
        return Evidence(self.rows, replace(self.outputs, values=codes, output_range=None))

    def find(self, rows: RowSet) -> Array:
        """Positions of the rows in a set."""
        found = self.rows.find(rows.widest)
        if not rows.scope or rows.scope.on == "label":
            return found
        decisions = self.drawn.outputs.values[found]
        return np.asarray(found[rows.scope.holds(self.rows.labels[found], decisions)])

    def counts(self, rows: RowSet) -> Array | None:
        return None if self.rows.counts is None else self.rows.counts[self.find(rows)]

    def size(self, rows: RowSet) -> int:
        if rows not in self._sizes:
            counts = self.counts(rows)
            self._sizes[rows] = len(self.find(rows)) if counts is None else int(counts.sum())
        return self._sizes[rows]

    def values(self, variable: Variable, side: float = 0.0) -> Array:
        """The variable's value on each row of its set, checked against its limits.

        Estimates of a return keep only to the top limit, or to the bottom one if `side` is under 0.
        """
        if isinstance(measure := variable.measure, Return):
            logged, *new = self.outputs.own[str(measure.kind)][self.find(variable.rows)].T
            return np.asarray(measure.new * new[int(np.sign(side))] + measure.logged * logged)
        if variable.quotient and self.drawn is not self:
            return self.drawn.values(variable)
        if variable not in self._values:
            values = self._values[variable] = self._compute(variable)
            check_within(values, self.limits(Term.of(variable)), variable.text)
        return self._values[variable]

    def _compute(self, variable: Variable) -> Array:
        found = self.find(variable.rows)
        labels, outputs = self.rows.labels[found], self.outputs.values.take(found, axis=0)
        if isinstance(variable.measure, Loss):
            return variable.measure.value(labels, outputs)
        if isinstance(variable.measure, Rate):
            if outputs.ndim == 1:
                return np.asarray(variable.measure.value(labels, outputs, *variable.classes), float)
            options = variable.table(outputs.shape[1])[0].take(labels, axis=0)
        else:
            options = self.outputs.own[variable.name][found]
            if options.ndim == 1:
                return options
            if outputs.ndim == 1:
                return np.asarray(options[np.arange(len(found)), outputs])
        return np.asarray(np.einsum("ij,ij->i", options, outputs))

    def mean(self, variable: Variable) -> float:
        """The variable's observed value; NaN if its set is empty."""
        if variable.quotient:
            hits, decided = map(self.mean, variable.quotient)
            return hits / decided if decided > 0 else np.nan
        if variable not in self._means and self.size(variable.rows):
            values = self.values(variable)
            if variable.tail:
                values = above_cutoff(values, best_cutoff(values))
            self._means[variable] = float(np.average(values, weights=self.counts(variable.rows)))
        return self._means.get(variable, np.nan)

    def value(self, constraint: Constraint) -> float:
        """The observed value of a constraint's subject. An empty set or 0/0 gives NaN."""
        if constraint not in self._estimates:
            means = {variable: self.mean(variable) for variable in constraint.variables}
            empty = any(map(math.isnan, means.values()))
            value = math.nan if empty else float(evaluate(constraint.subject, means))
            self._estimates[constraint] = value
        return self._estimates[constraint]

    def limits(self, term: Term) -> Limits:
        if term not in self._limits:
            self._limits[term] = term_limits(term, self.rows.target, self.outputs.output_range)
        return self._limits[term]


def term_limits(term: Term, target: Domain, output_range: Array | None) -> Limits:
    """The least and greatest value of a term on any row that the population could produce."""
    low = high = 0.0
    rates: Array | float = 0.0
    for variable, weight in term.weights:
        if isinstance(variable.measure, Rate):
            rates = rates + weight * possible_values(variable, target, output_range)
        elif weight:
            ends = variable.limits
            if isinstance(variable.measure, Loss) and output_range is not None:
                ends = variable.measure.limits(target.limits, (output_range[0], output_range[1]))
            low, high = low + weight * ends[weight < 0], high + weight * ends[weight > 0]
    low, high = low + float(np.min(rates)), high + float(np.max(rates))
    slack = _ROUNDING * max((abs(end) for end in (low, high) if abs(end) < np.inf), default=0.0)
    return low - slack, high + slack


def possible_values(variable: Variable, target: Domain, output_range: Array | None) -> Array:
    """A rate's value for every label and extreme output that is in its scope."""
    assert target.classes is not None
    # Two more classes stand for a label and a decision that these rows happen not to have.
    values, inside = variable.table(len(target.classes) + 2)
    if output_range is None or variable.quotient:
        return np.asarray(values[inside])
    return np.asarray(values[inside[:, 0], :-2] @ output_range.T).ravel()


def check_within(values: Array, limits: Limits, name: str) -> None:
    """Refuse values outside the limits that a bound is about to rely on."""
    # NaN compares false, so ask for success.
    if len(values) and not limits[0] <= values.min() <= values.max() <= limits[1]:
        raise InputError(
            "bad-value",
            f"The values of {name} run from {values.min():g} to {values.max():g}, outside its "
            f"limits of {limits[0]:g} to {limits[1]:g}. The guarantee needs limits that hold for "
            "every possible row.",
        )
