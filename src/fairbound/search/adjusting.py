"""What the columns reveal about the groups, as points that reverse no column's direction."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fairbound.core.types import Array
from fairbound.data.frames import take
from fairbound.models.additive import Smoother
from fairbound.models.basis import BANDS, CURVE, LINE, Basis
from fairbound.models.directions import declared_directions
from fairbound.models.encoding import TableEncoder
from fairbound.models.scorecard import DIGITS, Additive, Boosted, Guide, Scorecard
from fairbound.models.wrapping import is_linear, transform, unwrap
from fairbound.tasks.sample import Sample

_MOST_ROWS = 20_000
_FEWEST, _PULL = 20, 0.3
_REVEALING = 0.03  # Of all that the columns reveal.
_EVIDENT = 8.0  # About a chi-squared.


def guide_for(estimator: Any, training: Sample) -> Guide | None:
    """The basis for points on a table, and the columns that tell most about the groups."""
    if training.X.ndim != 2 or not training.problem.groups:
        return None
    final, some = unwrap(estimator)[1], training.take(slice(_MOST_ROWS))
    shape = BANDS if isinstance(final, Scorecard) else LINE if is_linear(final) else CURVE
    basis, revealing = Basis.learn(some.X, shape), set[int]()
    if isinstance(final, Boosted):
        smoother, member = Smoother(basis, some.X, some.weights), _standard(some.membership())
        for table in smoother.fit(member, 0.25)[0].T:
            spreads = {index: smoother.spread(table, span) for index, span in basis.ordered()}
            least = max(_REVEALING * np.var(smoother.design @ table), 4 * _EVIDENT / len(member))
            revealing |= {index for index, spread in spreads.items() if spread > least}
    return Guide(basis, frozenset(revealing))


def _standard(member: Array) -> Array:
    return np.asarray(2 * member / np.maximum(member.std(axis=0), 1e-9))


class Adjuster:
    """Tables of points for a fitted model, learnt on some rows and their `scores`.

    Attributes
    ----------
    chances : array
        Each row's chance of each group.
    groups : array
        A table for each group, fitted mostly to the rows whose decisions are close.
    """

    def __init__(
        self, fitted: Any, basis: Basis, counted: Sample, scores: Array, near: Array | None = None
    ) -> None:
        self.basis, self._final = basis, unwrap(fitted)[1]
        self.X = counted.X if counted.X.ndim == 2 else transform(fitted, counted.X)[1]
        some, member = slice(_MOST_ROWS), counted.membership().astype(float)
        weights = None if counted.weights is None else counted.weights[some]
        self._smoother = smoother = Smoother(basis, take(self.X, some), weights)
        self.design = smoother.design if len(member) <= _MOST_ROWS else basis.design(self.X)
        self.groups, constants = smoother.fit(member[some], 0.25)
        self.chances = self.design @ self.groups + constants
        self._member, self._near = (
            member[some],
            1.0 if near is None else near[some] / near[some].mean(),
        )
        if near is not None:
            self.groups = smoother.fit(self._member, 0.25 * self._near)[0]

        self._fixed: list[slice] = []
        self.directions: dict[int, int] = {}
        self._effect, self.declared = np.zeros(basis.size), False
        if scores.ndim == 1:
            self._find_directions(fitted, counted.take(some), scores[some])

    @classmethod
    def of(
        cls,
        fitted: Any,
        guide: Guide | None,
        counted: Sample,
        scores: Array,
        near: Array | None = None,
    ) -> "Adjuster | None":
        """None where there are no columns to give points to, as with images."""
        if guide is None:  # Documents have none, but the features that are made of them may.
            features = transform(fitted, take(counted.X, slice(_MOST_ROWS)))[1]
            if np.ndim(features) != 2 or not counted.problem.groups:
                return None
            guide = Guide(Basis.learn(features, LINE), frozenset())
        return cls(fitted, guide.basis, counted, scores, near)

    def _find_directions(self, fitted: Any, some: Sample, scores: Array) -> None:
        """Find each direction, and the part of the score along it that points may cancel."""
        final, basis, smoother = self._final, self.basis, self._smoother
        same = all(isinstance(step, TableEncoder) for step in unwrap(fitted)[0])
        if (
            isinstance(final, Additive)
            and final.basis_
            and same
            and len(final.basis_.spans) == len(basis.spans)
        ):
            for index, sign in final.directions_.items():
                self.directions[index] = sign
                if final.basis_.levels[index] == basis.levels[index]:
                    self._effect[basis.spans[index]] = final.table_[final.basis_.spans[index]]
            return
        known = np.ones(len(scores), bool) if some.rows.known is None else some.rows.known
        learner = smoother if known.all() else Smoother(basis, take(self.X, np.flatnonzero(known)))
        labels = some.rows.labels[known].astype(float)
        fit = learner.fit_target(labels, classes=bool(some.problem.task.classes))
        self.directions = learner.directions(fit)
        self.whole = smoother.fit(scores[:, None], 1.0, 1e-3 if is_linear(final) else 0.1)[0][:, 0]
        self._effect = smoother.project(self.whole, self.directions)
        names = [str(n) for n in getattr(self.X, "columns", ())] or [
            f"x{i}" for i in range(len(basis.spans))
        ]
        # Among interactions the model's smallest step may be 0, so points may cancel none of it.
        for index, sign in declared_directions(fitted, names).items():
            self.directions[index], self._effect[basis.spans[index]], self.declared = (
                sign,
                0.0,
                True,
            )
            if not sign or index not in dict(basis.ordered()):
                del self.directions[index]
                self._fixed.append(basis.spans[index])

    def among(self, rows: Array) -> tuple[Array, Array]:
        """`chances` and `groups` for those with one label, whose group may show otherwise."""
        rows, smoother = rows[:_MOST_ROWS], self._smoother
        if rows.sum() < _FEWEST:
            return self.chances, self.groups
        table, constants = smoother.fit(
            self._member - self.chances[:_MOST_ROWS], 0.25 * rows, _PULL
        )
        left = self._member - smoother.design @ self.groups
        closer = smoother.fit(left, 0.25 * rows * self._near, _PULL)[0]
        return self.chances + self.design @ table + constants, self.groups + closer

    def allowed(self, table: Array, slope: float = 1.0) -> Array:
        """The nearest table that, added to `slope` times the score, reverses nothing."""
        total = self._smoother.project(table + slope * self._effect, self.directions)
        if isinstance(self._final, Scorecard) and is_classifier(self._final):
            total = total.round(DIGITS)
        table = total - slope * self._effect
        for span in self._fixed:
            table[span] = 0.0
        return np.where(np.abs(table) > 1e-12 * np.abs(total).max(), table, 0.0)
