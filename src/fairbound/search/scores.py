"""Rules for any classifier: its score, plus points that come from the programme, and a cut-off."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fairbound.core.tree import Group
from fairbound.core.types import Array
from fairbound.core.walk import Rule
from fairbound.models.points import CutoffRule, PointsReader, plain_scores
from fairbound.models.readers import calibrate
from fairbound.models.rules import CostRule, untied
from fairbound.models.wrapping import transform
from fairbound.search.adjusting import Adjuster, guide_for
from fairbound.search.cells import Cells
from fairbound.search.fitting import fit_and_score
from fairbound.search.interface import Goal, Proposal
from fairbound.search.margins import Moments
from fairbound.search.order import BANDS, keeps_order, score_bands
from fairbound.search.pools import Pool, choose, join, trimmed
from fairbound.search.programme import Solution, follow_path
from fairbound.search.walks import easy_checks
from fairbound.tasks.sample import Sample

_LEVELS = (-2.0, 0.0, 0.0, 2.0, 5.0)  # The programme is solved at these; rules between are mixed.
_BETWEEN = 3
_BEYOND = (1.1, 1.25, 1.6, 2.4)
_STRETCHES = np.array(
    [0, 0.06, 0.12, 0.2, 0.3, 0.45, 0.65, 0.9, 1.3, 2, 3.5]
)  # Of the score's spread.
_FINE, _MOST_STEPS = 0.18, 70  # Standard errors between the rules of a path, and how many it has.
_CUTOFFS = 96
_TRUSTED_ROWS = 400  # In a set of this size, counts and the model's expectation weigh the same.
_FINE_CUTOFFS = 512  # On the plain score, where the cut-off may be all that can be tuned.
_LUCK = 0.15
_FAR = 0.1  # The weight of a row that is far from the cut-off, against 1 for one that is on it.


class ScoreFamily:
    """Rules on a classifier's scores. Unless `blind`, points use what columns reveal of groups."""

    def __init__(self, estimator: Any, training: Sample, *, blind: bool) -> None:
        self.classes = classes = training.classes
        guide = None if blind else guide_for(estimator, training)
        self.estimator, self.counted, self.odds = fit_and_score(
            estimator,
            training,
            lambda fitted, X: plain_scores(*transform(fitted, X), classes),
            guide,
        )
        rows, weights = self.counted.rows, self.counted.weights
        known = slice(None) if rows.known is None else rows.known
        self.calibration = calibrate(
            self.odds[known].T, rows.labels[known], None if weights is None else weights[known]
        )
        self.chances = self.calibration.apply(self.odds.T, np.empty((len(classes), rows.size))).T
        self.adjuster = None
        if not blind:
            binary = len(classes) == 2
            near = _FAR + 4 * self.chances.prod(axis=1) if binary else None
            scores = self.odds[:, 0] if binary else self.odds
            self.adjuster = Adjuster.of(self.estimator, guide, self.counted, scores, near)
        # By label: each row's chance of each group, and each group's table.
        self.by_label: list[tuple[Array, Array]] = []
        if adjuster := self.adjuster:
            scoped: Any = any(found.scope for found in training.problem.sets)
            scoped = np.full(rows.size, scoped) if rows.known is None else rows.known & scoped
            for label in range(len(classes)):
                self.by_label.append(adjuster.among((rows.labels == label) & scoped))

    def propose(self, goal: Goal) -> Proposal:
        cells = Cells(self.counted, goal.predictor)
        search, anchor = _Search(self, cells), cells.best_constant()
        solutions = [search.plain]
        if search.groups or cells.classes > 2:
            levels = _LEVELS if goal.strategy.sequential else (-1.0, 0.0, 0.0, 0.0, 0.5)
            found = follow_path(search.typical_rows(), cells, goal, levels, search.count)
            solutions = [search.table @ solution.weights for solution in found]
        others = [k for k in range(cells.classes) if k != anchor and cells.classes > 2]
        bare = [search.sweep(search.plain, anchor, _FINE_CUTOFFS)]
        bare += [search.sweep(search.plain, k, _CUTOFFS) for k in others]
        objective = goal.predictor.objective_values(cells.means(bare[0].sums))
        best = int(objective.argmin())
        if cells.classes == 2:  # The model's own cut-off stands, unless another is plainly better.
            own, luck = search.own_rule(), _LUCK * np.ptp(objective) / cells.rows**0.5
            if goal.predictor.objective_values(cells.means(own.sums))[0] <= objective[best] + luck:
                bare, best = [own, *bare], 0
        mixed = _mixtures(solutions)
        pools = [*bare, *(search.sweep(costs, anchor, _CUTOFFS) for costs in mixed)]
        if self.adjuster and self.adjuster.declared:
            # Points cannot weaken a declared column, but they can strengthen all the others.
            tried = itertools.product(mixed[-len(_BEYOND) - 1 :], (1.0, 3.0, 10.0, 30.0))
            pools += [search.sweep(costs, anchor, _CUTOFFS, boost) for costs, boost in tried]
        start = sum(len(pool.sums) for pool in pools)
        if len(solutions) > 1 and goal.strategy.sequential:
            pools += search.path(solutions[min(2, len(solutions) - 1)], goal)
        pool, binary = join(pools), cells.classes == 2
        options: dict[str, Any] = {
            "best": best if binary else None,
            "path": range(start, len(pool.sums)),
        }
        return trimmed(choose(pool, cells, goal, search.reader(), pool.build(best), **options))


class _Scored(NamedTuple):
    """Each row's score for each class, the costs of a reading's own part, and tables of points."""

    scores: Array
    own: Array
    tables: Array | None


class _Search:
    """Rules on the counted rows.

    The programme sees each row through its chance of each label, and of each label with each group.
    `table` has the sums that one row adds, for each of those chances and each decision.
    """

    def __init__(self, family: ScoreFamily, cells: Cells) -> None:
        self.family, self.cells = family, cells
        self.adjuster: Any = family.adjuster
        self.groups = family.counted.problem.groups if self.adjuster else []
        self.reading, self.table = _cell_chances(family), _expected_table(cells, self.groups)
        self._rows, self._adds = self.reading * cells.weights[cells.codes, None], self.table
        if not cells.known.all():  # Who has an outcome seldom falls by chance.
            kinds = cells.known, ~cells.known
            self._rows = np.hstack([self._rows * kind[cells.codes, None] for kind in kinds])
            self._adds = np.concatenate([_expected_table(cells, self.groups, k) for k in kinds])
        self.plain = self.table @ cells.objective_weights()
        # Counting is unbiased, and noisy on few rows; the model's expectation is the reverse.
        sizes = cells.constants[:, : cells.terms].mean(axis=0)
        trust = np.append(np.tile(_TRUSTED_ROWS / (_TRUSTED_ROWS + sizes), 3), [0] * cells.classes)
        self._blend = np.concatenate([cells.table * (1 - trust), self._adds * trust])
        self._bands: dict[int, Array] = {}
        self._rows = np.ascontiguousarray(self._rows)
        self._tables: list[Array] = []
        self._own = 1 if cells.classes == 2 else cells.classes

    def reader(self) -> PointsReader:
        family, calibration = self.family, self.family.calibration if self._own > 1 else None
        points = (
            (self.adjuster.basis, np.hstack(self._tables)) if self.adjuster and self._tables else ()
        )
        return PointsReader(family.estimator, family.classes, calibration, *points)

    def typical_rows(self) -> Array:
        """The expected sums of a few rows, spread over the scores, each standing for many."""
        rows = len(self.reading)
        count = int(min(rows, np.clip(rows / 100, 160 + 15 * len(self.groups), 2000)))
        order = np.argsort(self.reading @ (self.plain[:, -1] - self.plain[:, 0]))
        mass = self.cells.weights[self.cells.codes[order]].cumsum()
        picked = order[np.searchsorted(mass, (np.arange(count) + 0.5) * mass[-1] / count)]
        return np.asarray(np.tensordot(self.reading[picked], self.table, 1) * (rows / count))

    def count(self, solution: Solution) -> Array:
        costs = self.table @ solution.weights
        rate = CostRule(costs).decide(self.reading).mean()
        return np.asarray(self._one(self._scores(costs), rate).sums[0])

    def own_rule(self) -> Pool:
        return self._one(self._with_points(None), None)

    def _one(self, scored: _Scored, rate: float | None) -> Pool:
        """One rule. Of two classes, it gives the second to the share `rate` of the rows."""
        scores, edge = scored.scores, 0.0
        if self._own == 1 and rate is not None:
            edges = _edges(-scores[:, 1], np.array([rate]))
            edge = edges[len(edges) // 2]
        tally = self._tally(
            scores.argmax(1) if self._own > 1 else scores[:, 1] > -edge, self.cells.classes
        )
        build = self._builder(scored, 1)
        return Pool(np.tensordot(tally.T, self._blend, 2)[None], lambda _: build(edge))

    def path(self, costs: Array, goal: Goal) -> list[Pool]:
        """Rules in small steps from the plain one, in the direction of these costs and far on."""
        if self._own > 1:
            stretches, rates = _STRETCHES * 2, _STRETCHES

            def scored(stretch: float) -> _Scored:
                return self._scores(self.plain + stretch * (costs - self.plain))
        else:
            table: Any = self._wanted(costs)
            size = 0 if table is None else (self.adjuster.design @ table).std()
            stretches = _STRETCHES * self.family.odds.std() / max(size, 1e-300)

            def scored(stretch: float) -> _Scored:
                return self._with_points(table * stretch if stretch else None)

            if not size:
                return []
            rates = self._best_rates(list(map(scored, stretches)), goal)
        rules, z_scores, due = dict[float, Pool](), dict[float, Array](), list(stretches)
        while due and len(rules) < _MOST_STEPS:
            rules |= {s: self._one(scored(s), np.interp(s, stretches, rates)) for s in due}
            moments = self.cells.moments(np.concatenate([rules[stretch].sums for stretch in due]))
            z_scores |= zip(due, goal.predict(moments, self.cells.rows).z_score.T, strict=True)
            behind = ~easy_checks(goal, z_scores[0.0])
            worst = [
                (s, z_scores[s][behind].min(initial=6.0).clip(-3.5, 6.0)) for s in sorted(rules)
            ]
            steps = itertools.takewhile(lambda step: step[0][1] < 6.0, itertools.pairwise(worst))
            due = [
                (a + b) / 2
                for (a, low), (b, high) in steps
                if high - low > _FINE * max(1, low - 1) and b > 1.002 * a
            ]
        return [rules[stretch] for stretch in sorted(rules)]

    def _best_rates(self, scored: list[_Scored], goal: Goal) -> Array:
        """For ever more points, the share of the second class that costs least for what it mends.

        This goes by the model's expectation alone. Counts would make the shares jump about.
        """
        cells, shares = self.cells, np.linspace(0, 1, _CUTOFFS)
        swept = [self._swept(each.scores, 1, shares)[2][:, len(cells.counts) :] for each in scored]
        changes = self._adds[:, 1] - self._adds[:, 0]
        start = self._rows.sum(axis=0) @ self._adds[:, 0]
        sums = np.concatenate([start + tally.cumsum(axis=0) @ changes for tally in swept])
        owners = np.repeat(np.arange(len(swept)), list(map(len, swept)))
        moments = cells.moments(sums)
        objective = goal.predictor.objective_values(moments.mean)
        best = int(objective.argmin())
        plain = goal.predict(Moments(*(part[:, [best]] for part in moments)), cells.rows)
        behind = ~easy_checks(goal, plain.z_score[:, 0])
        # Margins stay as they are, or the path would lead to a constant.
        excess = ((goal.predictor.values(moments.mean) + plain.margin) / (plain.error + 1e-9))[
            behind
        ].max(axis=0)
        prices = (
            np.geomspace(1e-4, 3, 80)[:, None] * np.ptp(objective) / max(np.ptp(excess), 1e-9) * 3
        )
        chosen = np.append(best, (objective + prices * excess).argmin(axis=1))
        rates, places = sums[chosen, -1] / cells.rows, owners[chosen]
        found = np.unique(places)
        return np.asarray(
            np.interp(range(len(swept)), found, [rates[places == k].mean() for k in found])
        )

    def _builder(self, scored: _Scored, anchor: int) -> Callable[[float], Rule]:
        """Keep some tables for the reader. The function makes their rule at any cut-off."""
        _, own, tables = scored
        start, classes = self._own + sum(t.shape[1] for t in self._tables), self.cells.classes
        self._tables += [] if tables is None else [tables]

        def build(edge: float) -> Rule:
            width = self._own + sum(table.shape[1] for table in self._tables)
            if self._own == 1:
                weights = np.isin(np.arange(width), [0, 0 if tables is None else start]) * 1.0
                return CutoffRule(weights, float(-edge if anchor else edge) + 0.0)
            tilted = np.zeros((width, classes))
            tilted[:classes] = own - edge * np.eye(classes)[anchor]
            if tables is not None:
                tilted[start : start + classes] = -np.eye(classes)
            return CostRule(tilted / max(np.abs(own).max(), 1e-300))

        return build

    def _scores(self, costs: Array, boost: float = 0.0) -> _Scored:
        """The nearest that points come to these costs."""
        classes, adjuster, tables = self.cells.classes, self.adjuster, self._wanted(costs)
        if classes == 2:
            boosted = boost and adjuster and tables is not None
            return self._with_points(boost * (tables + adjuster.whole) if boosted else tables)
        own = costs[:classes] + untied(costs[:classes])  # The programme leaves rows on a tie.
        points = 0.0 if tables is None else adjuster.design @ tables
        return _Scored(self.family.chances @ -own + points, own, tables)

    def _with_points(self, table: Array | None) -> _Scored:
        score = self.family.odds[:, 0]
        if self.adjuster and table is not None:
            table = self.adjuster.allowed(table)[:, None]
            score = score + (self.adjuster.design @ table)[:, 0]
        return _Scored(np.column_stack([np.zeros(len(score)), score]), np.empty(0), table)

    def _wanted(self, costs: Array) -> Array | None:
        """The points that would act like these costs near the cut-off, whatever they reverse."""
        classes, adjuster = self.cells.classes, self.adjuster
        own, by_group = costs[:classes], costs[classes:].reshape(-1, classes, classes)
        if adjuster is None or np.abs(by_group).max() <= 1e-9 * np.abs(own).max():
            return None
        tables = np.stack([groups for _, groups in self.family.by_label], axis=2)
        if classes > 2:  # Between two classes, a close case is as likely either.
            likely = (np.eye(classes) * (classes - 2) + 1) / (2 * classes - 2)
            return np.tensordot(tables, -by_group * likely, 2)
        gains = by_group[:, :, 0] - by_group[:, :, 1]  # By group and label.
        wrong, right = own[:, 0] - own[:, 1] + adjuster.chances.mean(axis=0) @ gains
        stake = max(right - wrong, 0.05 * np.abs(gains).max())
        close = float(np.clip(-wrong / stake, 0.05, 0.95))  # The chance at the cut-off.
        per_odds = stake * close * (1 - close) * self.family.calibration.slope
        return np.tensordot(tables, gains * [1 - close, close] / per_odds, 2)

    def _tally(self, places: Array, size: int) -> Array:
        """For each place, its rows in each cell; then the total of each column of their reading."""
        cells, count = self.cells, len(self.cells.counts)
        places = places.astype(np.intp)
        counted = np.bincount(places * count + cells.codes, minlength=size * count)
        entries = np.ones(cells.rows), places, np.arange(cells.rows + 1)
        expected = sparse.csc_array(entries, (size, cells.rows)) @ self._rows
        return np.hstack([counted.reshape(size, count), expected])

    def _swept(self, scores: Array, anchor: int, shares: Array) -> tuple[Array, Array, Array]:
        """Cut-offs, each row's bin between them, and each bin's tally by the class it would get."""
        others, classes = np.flatnonzero(np.arange(scores.shape[1]) != anchor), scores.shape[1]
        behind = scores[:, others].max(axis=1) - scores[:, anchor]
        otherwise = scores[:, others].argmax(axis=1) if classes > 2 else 0
        edges = _edges(behind, shares)
        bins, count = np.searchsorted(edges[1:], behind), len(edges) - 1
        tally = self._tally(bins * (classes - 1) + otherwise, count * (classes - 1))
        return edges, bins, tally.reshape(count, -1)

    def sweep(self, costs: Array, anchor: int, cutoffs: int, boost: float = 0.0) -> Pool:
        """The rules that these costs give as the class `anchor` gets ever more of the rows."""
        scored, shares = (
            self._scores(costs, boost),
            (1 - np.cos(np.linspace(0, np.pi, cutoffs))) / 2,
        )
        edges, bins, tally = self._swept(scored.scores, anchor, shares)
        # The first rule never decides for the anchor. Each later one hands it one more bin of rows.
        table = self._blend.swapaxes(0, 1)
        others = np.delete(table, anchor, axis=0)
        gains = (table[anchor] - others).reshape(tally.shape[1], -1)
        sums = np.vstack([tally.sum(axis=0) @ others.reshape(gains.shape), tally @ gains]).cumsum(0)
        kept = np.flatnonzero(self._in_order(anchor, bins, len(edges) - 1))
        build = self._builder(scored, anchor)
        return Pool(sums[kept], lambda index: build(edges[kept[index]]))

    def _in_order(self, anchor: int, bins: Array, count: int) -> Array:
        """Which rules keep the model's order, as the bins go over to `anchor` in turn."""
        if anchor not in self._bands:
            self._bands[anchor] = score_bands(self.reading[:, anchor])
        by_band = np.bincount(bins * BANDS + self._bands[anchor], minlength=count * BANDS)
        chosen = np.vstack([np.zeros(BANDS), by_band.reshape(-1, BANDS)]).cumsum(axis=0)
        return keeps_order(chosen, chosen[-1])


def _edges(values: Array, shares: Array) -> Array:
    """Cut-offs: under all values, over about these shares of them, and over all.

    Each keeps clear of the values, as rounding could decide a tie one way in a batch and another
    way alone.
    """
    ordered = np.sort(values)
    scale = max(np.abs(ordered).max(), 1e-300)
    gaps = np.flatnonzero(np.diff(ordered) > 1e-7 * scale)
    wanted = shares * len(ordered)
    gaps = (
        gaps[np.unique(np.searchsorted(gaps, wanted).clip(max=len(gaps) - 1))]
        if len(gaps)
        else gaps
    )
    between = ordered[gaps] + 0.4567 * (ordered[gaps + 1] - ordered[gaps])
    return np.concatenate([ordered[:1] - 1e3 * scale, between, ordered[-1:] + 1e3 * scale])


def _cell_chances(family: ScoreFamily) -> Array:
    """Each row's chance of each label; then of each label together with each group in turn."""
    labels = family.chances
    if family.adjuster is None:
        return np.asarray(labels)
    chances = np.stack([chances for chances, _ in family.by_label], axis=2)
    return np.hstack([labels, (chances.clip(0, 1) * labels[:, None]).reshape(len(labels), -1)])


def _expected_table(cells: Cells, groups: Sequence[Group], among: Any = True) -> Array:
    """The sums of one row `among` some cells, laid out as `_cell_chances` are."""
    by_label = cells.by_label() * among

    def average(rows: Array) -> Array:
        return np.tensordot(rows / np.maximum(rows @ cells.weights, 1e-9)[:, None], cells.table, 1)

    blocks = [average(by_label)]
    for group in groups:
        own = np.tile([term.rows.group is group for term in cells.predictor.terms], 3)
        own = np.append(own, np.zeros(cells.classes, bool))
        blocks[0] = blocks[0] * ~own
        blocks.append(average(by_label * group.mask[cells.profiles]) * own)
    return np.concatenate(blocks)


def _mixtures(path: list[Array]) -> list[Array]:
    """The costs along the path after its start, between its points, and beyond its end."""
    shares = np.arange(1, _BETWEEN + 1) / _BETWEEN
    between = [a + share * (b - a) for a, b in itertools.pairwise(path) for share in shares]
    beyond = [path[0] + s * (path[-1] - path[0]) for s in _BEYOND if len(path) > 1]
    return [*between, *beyond]
