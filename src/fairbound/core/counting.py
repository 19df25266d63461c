"""Find the atoms that depend on one or two binomial rates alone, and count their hits."""

from typing import NamedTuple

import numpy as np

from fairbound.core.bounds.exact import Fraction, Share
from fairbound.core.errors import InputError
from fairbound.core.evidence import Evidence, possible_values
from fairbound.core.lowering import Term
from fairbound.core.plan import Atom
from fairbound.core.types import Rate


class _Counted(NamedTuple):
    """A set's values on a miss, above and below the bar, and what its hits add."""

    above: float
    below: float
    share: Share


class HitCounter:
    """Counts each set of one rule's evidence once."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._counted: dict[tuple[Term, Term], _Counted | None] = {}

    def fraction(self, atom: Atom) -> Fraction | None:
        """The atom in terms of rates, if each of its one or two disjoint sets has two values."""
        if self._evidence.is_randomized or len(atom.families) != 1 or len(atom.families[0]) > 2:
            return None
        above, below = atom.ratio
        sets = []
        for rows in atom.families[0]:
            terms = above.term(rows), below.term(rows)
            if terms not in self._counted:
                self._counted[terms] = self._count(*terms)
            if (counted := self._counted[terms]) is None:
                return None
            sets.append(counted)
        top = above.constant + sum(counted.above for counted in sets)
        bottom = below.constant + sum(counted.below for counted in sets)
        return Fraction(top, bottom, [counted.share for counted in sets])

    def _count(self, above: Term, below: Term) -> _Counted | None:
        evidence, rows = self._evidence, above.rows
        # A complex number carries a row's value above the bar together with that below it.
        weights = [*above.weights, *((variable, 1j * w) for variable, w in below.weights)]
        if not all(isinstance(variable.measure, Rate) for variable, _ in weights):
            return None
        # The two values must follow from the definitions. Rows that merely show two prove nothing.
        target, output_range = evidence.rows.target, evidence.outputs.output_range
        possible = np.unique(sum(w * possible_values(v, target, output_range) for v, w in weights))
        if len(possible) != 2 or not (size := evidence.size(rows)):
            return None
        miss, hit = map(complex, possible)
        values = sum(w * evidence.values(variable) for variable, w in weights)
        hits, counts = np.asarray(values == possible[1]), evidence.counts(rows)
        if not (hits | (values == possible[0])).all():
            raise InputError("bad-estimator", "The `estimator` gave a decision outside its range.")
        count = np.count_nonzero(hits) if counts is None else counts[hits].sum()
        step = hit - miss
        return _Counted(miss.real, miss.imag, Share(size, int(count), step.real, step.imag))
