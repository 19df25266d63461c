"""What the columns reveal about the groups: how well, and as points that reverse no column."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import roc_auc_score

from fairbound.core.types import Array
from fairbound.data.frames import take
from fairbound.models.additive import Smoother
from fairbound.models.basis import BANDS, CURVE, LINE, Basis
from fairbound.models.encoding import TableEncoder
from fairbound.models.guards import declared_directions
from fairbound.models.scorecard import DIGITS, Boosted, Guide, Scorecard
from fairbound.models.wrapping import is_linear, transform, unwrap
from fairbound.tasks.sample import Sample

_SOME = slice(20_000)  # The rows that tables are learnt on.
_FEWEST, _PULL = 20, 0.3
_REVEALING = 0.03  # Of all that the columns reveal.
_EVIDENT = 8.0  # About a chi-squared.
_MOST_ROWS = 20_000
_FEWEST_SHOWN = 10  # Rows in a group, and outside it, that each half needs.
_NOISE = 3.0  # Standard errors above chance from which a column is named.
_NAMED, _TRIED = 3, 6


def guide_for(estimator: Any, training: Sample) -> Guide | None:
    """The basis for points on a table, and the columns that tell most about the groups."""
    if training.X.ndim != 2 or not training.problem.groups:
        return None
    final, some = unwrap(estimator)[1], training.take(_SOME)
    shape = BANDS if isinstance(final, Scorecard) else LINE if is_linear(final) else CURVE
    basis, revealing = Basis.learn(some.X, shape), set[int]()
    if isinstance(final, Boosted):
        smoother, member = Smoother(basis, some.X, some.weights), some.membership()
        for table in smoother.fit(2 * member / member.std(axis=0).clip(1e-9), 0.25)[0].T:
            least = max(_REVEALING * np.var(smoother.design @ table), 4 * _EVIDENT / len(member))
            revealing |= {i for i, s in basis.ordered.items() if smoother.spread(table, s) > least}
    return Guide(basis, frozenset(revealing))


def adjuster_for(
    fitted: Any, guide: Guide | None, counted: Sample, scores: Array, near: Array | None = None
) -> "Adjuster | None":
    """None where there are no columns to give points to, as with images."""
    # Documents have none, but the features that are made of them may.
    X = counted.X if guide or not counted.problem.groups else transform(fitted, counted.X)[1]
    if not counted.problem.groups or np.ndim(X) != 2:
        return None
    basis = guide.basis if guide else Basis.learn(take(X, _SOME), LINE)
    adjuster = Adjuster(fitted, basis, X, counted, near)
    if scores.ndim == 1:
        adjuster.find_directions(counted, scores[_SOME])
    return adjuster


class Adjuster:
    """Tables of points for a fitted model, learnt on the columns `X` of some `rows`.

    `chances` has each row's chance of each group. `groups` has a table for each, fitted mostly to
    the rows whose decisions are `near` a cut-off.
    """

    def __init__(self, fitted: Any, basis: Basis, X: Any, rows: Sample, near: Array | None) -> None:
        self.basis, self._fitted, self._X = basis, fitted, take(X, _SOME)
        self._member = rows.membership()[_SOME].astype(float)
        self._near = 1.0 if near is None else near[_SOME] / near[_SOME].mean()
        weights = None if rows.weights is None else rows.weights[_SOME]
        self._smoother = smoother = Smoother(basis, self._X, weights)
        self.design = smoother.design if X.shape[0] <= _SOME.stop else basis.design(X)
        self.groups, constants = smoother.fit(self._member, 0.25)
        self.chances = self.design @ self.groups + constants
        if near is not None:
            self.groups = smoother.fit(self._member, 0.25 * self._near)[0]
        self._directions: dict[int, int] = {}
        self._effect, self._free = np.zeros(basis.size), np.ones(basis.size, bool)
        self._rounded = isinstance(final := unwrap(fitted)[1], Scorecard) and is_classifier(final)

    def find_directions(self, counted: Sample, scores: Array) -> None:
        """Find each direction, and the part of the score along it that points may cancel."""
        (steps, final), basis, smoother = unwrap(self._fitted), self.basis, self._smoother
        own = final.basis_ if isinstance(final, Scorecard | Boosted) else None
        same = all(isinstance(step, TableEncoder) for step in steps)
        if own and same and len(own.spans) == len(basis.spans):
            self._directions = final.directions_
            for index in (i for i in final.directions_ if own.levels[i] == basis.levels[i]):
                self._effect[basis.spans[index]] = final.table_[own.spans[index]]
            return
        rows = counted.rows.take(_SOME)
        known = np.arange(rows.size) if rows.known is None else np.flatnonzero(rows.known)
        learner = smoother if rows.known is None else Smoother(basis, take(self._X, known))
        fit = learner.fit_target(rows.labels[known] * 1.0, classes=bool(rows.target.classes))
        self._directions = learner.directions(fit)
        whole = smoother.fit(scores[:, None], 1.0, 1e-3 if is_linear(final) else 0.1)[0][:, 0]
        self._effect = smoother.project(whole, self._directions)
        names = getattr(self._X, "columns", [f"x{i}" for i in range(len(basis.spans))])
        # Among interactions the model's smallest step may be 0, so points may cancel none of it.
        for index, sign in declared_directions(self._fitted, list(map(str, names))).items():
            self._directions[index], self._effect[basis.spans[index]] = sign, 0.0
            if not sign or index not in basis.ordered:
                del self._directions[index]
                self._free[basis.spans[index]] = False

    def among(self, rows: Array) -> tuple[Array, Array]:
        """`chances` and `groups` for those with one label, whose group may show otherwise."""
        rows, smoother = rows[_SOME], self._smoother
        if rows.sum() < _FEWEST:
            return self.chances, self.groups
        table, constants = smoother.fit(self._member - self.chances[_SOME], 0.25 * rows, _PULL)
        left = self._member - smoother.design @ self.groups
        closer = smoother.fit(left, 0.25 * rows * self._near, _PULL)[0]
        return self.chances + self.design @ table + constants, self.groups + closer

    def allowed(self, table: Array, slope: float = 1.0) -> Array:
        """The nearest table that, added to `slope` times the score, reverses nothing."""
        total = self._smoother.project(table + slope * self._effect, self._directions)
        table = (total.round(DIGITS) if self._rounded else total) - slope * self._effect
        return np.where(self._free & (np.abs(table) > 1e-12 * np.abs(total).max()), table, 0.0)


class Reveal(NamedTuple):
    """The AUC for one group: of the columns together, and of the best alone. None if too few."""

    group: str
    auc: float | None
    columns: list[tuple[str, float]]


class Proxies(NamedTuple):
    """The groups, most revealed first, and the rows that the measurement took."""

    rows: int
    groups: list[Reveal]


def find_proxies(training: Sample, names: tuple[str, ...]) -> Proxies | None:
    """Learn each group on half of the rows, and score the rest. None without groups or columns."""
    if not names or not training.problem.groups:
        return None
    some = training.take(slice(_MOST_ROWS))
    member, rows = some.membership().astype(float), len(some.y)
    learn, check = slice(rows // 2), slice(rows // 2, None)
    halves = member[learn], 1 - member[learn], member[check], 1 - member[check]
    sizes = np.array([half.sum(axis=0) for half in halves])
    found = [Reveal(str(group), None, []) for group in training.problem.groups]
    if len(enough := np.flatnonzero(sizes.min(axis=0) >= _FEWEST_SHOWN)):
        basis = Basis.learn(known := take(some.X, learn), CURVE, most=rows)
        smoother, design = Smoother(basis, known), basis.design(take(some.X, check))
        together = design @ smoother.fit(member[learn])[0]
        alone, explained = smoother.fit_each(member[learn])
    for k in enough:
        truth, likeliest = member[check, k], np.argsort(-explained[:, k])[:_TRIED]
        floor = 0.5 + _NOISE * np.sqrt((len(truth) + 1) / (12 * sizes[2:, k].prod()))
        points = {names[i]: design[:, basis.spans[i]] @ alone[basis.spans[i], k] for i in likeliest}
        aucs = {name: float(roc_auc_score(truth, each)) for name, each in points.items()}
        best = sorted((pair for pair in aucs.items() if pair[1] > floor), key=lambda p: -p[1])
        # Idle columns can blur the joint model, but all together reveal what any one does.
        auc = max([float(roc_auc_score(truth, together[:, k])), *(score for _, score in best)])
        found[k] = Reveal(found[k].group, auc, best[:_NAMED])
    return Proxies(rows, sorted(found, key=lambda reveal: -(reveal.auc or -1)))
