"""Rules for any classifier: its score, plus points that come from the programme, and a cut-off."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from fairbound.core.types import Array
from fairbound.core.walk import Rule
from fairbound.models.readers import calibrate
from fairbound.models.rules import CostRule, CutoffRule, PointsReader, plain_scores, trim, untied
from fairbound.models.wrapping import transform
from fairbound.search.adjusting import adjuster_for, guide_for
from fairbound.search.cells import Cells
from fairbound.search.fitting import fit_and_score
from fairbound.search.interface import Goal, Proposal
from fairbound.search.pools import Pool, choose, follow_path, join
from fairbound.search.sweeps import Ranking, Sweeper, stretch
from fairbound.tasks.sample import Sample

_LEVELS = (-2.0, 0.0, 0.0, 2.0, 5.0)
_CUTOFFS = 512  # On the plain score, where the cut-off may be all that can be tuned.
_FAR = 0.1  # The weight of a row that is far from the cut-off, against 1 for one that is on it.


class ScoreFamily:
    """Rules on a classifier's scores. Unless `blind`, points use what columns reveal of groups.

    `labels` has each counted row's chance of each label. `chances` adds those of each label
    together with each group, and `tables` holds the points for each group and label.
    """

    def __init__(self, estimator: Any, training: Sample, *, blind: bool) -> None:
        self.classes = classes = training.classes
        guide = None if blind else guide_for(estimator, training)
        self.estimator, self.counted, self.odds = fit_and_score(
            estimator, training, lambda *both: plain_scores(*transform(*both), classes), guide
        )
        rows, labelled = self.counted.rows, self.counted.labelled
        known = np.ones(rows.size, bool) if rows.known is None else rows.known
        self.calibration = calibrate(self.odds[known].T, rows.labels[known], labelled.weights)
        self.labels = self.calibration.apply(self.odds.T).T
        self.chances, self.adjuster = self.labels, None
        if not blind:
            near = _FAR + 4 * self.labels.prod(axis=1) if len(classes) == 2 else None
            scores = self.odds[:, 0] if len(classes) == 2 else self.odds
            self.adjuster = adjuster_for(self.estimator, guide, self.counted, scores, near)
        if self.adjuster:
            scoped = known & any(found.scope for found in training.problem.sets)
            each = (self.adjuster.among(scoped & (rows.labels == k)) for k in range(len(classes)))
            groups, self.tables = (np.dstack(part) for part in zip(*each, strict=True))
            both = groups.clip(0, 1) * self.labels[:, None]
            self.chances = np.hstack([self.labels, both.reshape(rows.size, -1)])

    def propose(self, goal: Goal) -> Proposal:
        cells, predictor = Cells(self.counted, goal.predictor), goal.predictor
        groups, binary = self.counted.problem.groups if self.adjuster else [], cells.classes == 2
        sweeper = Sweeper(cells, self.chances, groups)
        ranker = _Ranker(self, anchor := 0 if binary else cells.best_constant)
        plain = sweeper.table @ cells.objective_weights()
        pools, path = [sweeper.sweep(ranker.ranking(plain), _CUTOFFS)[0]], list[Pool]()
        objective = predictor.objective_values(cells.means(pools[0].sums))
        best = int(objective.argmin())
        if binary:  # The model's own cut-off stands, unless another is plainly better.
            own = sweeper.one(ranker.with_points(None), None)
            luck = 0.15 * np.ptp(objective) / cells.rows**0.5
            if predictor.objective_values(cells.means(own.sums))[0] <= objective[best] + luck:
                pools, best = [own, *pools], 0

        def count(weights: Array) -> Array:
            costs = sweeper.table @ weights
            share = np.mean(CostRule(costs).decide(self.chances) == anchor)
            return np.asarray(sweeper.one(ranker.ranking(costs), share).sums[0])

        if groups or not binary:
            solutions = follow_path(sweeper.typical_rows(plain), cells, goal, _LEVELS, count)
            # Of two classes the cut-off is tuned afterwards, so two steps give the direction.
            *_, (_, last) = itertools.islice(solutions, 3 if binary else None)
            if toward := ranker.toward(plain, sweeper.table @ last):
                swept, path = stretch(toward, sweeper, goal)
                pools += swept
        pool = join([*pools, *path])
        steps = np.arange(len(pool.sums))[::-1] < len(path) if path else None
        pool = pool._replace(best=best if binary else None, path=steps)
        found = choose(pool, cells, goal, ranker.reader(), pool.build(best))
        reader, rules = trim(found.reader, [found.plain, *(c.rule for c in found.candidates)])
        candidates = [c._replace(rule=r) for c, r in zip(found.candidates, rules[1:], strict=True)]
        return found._replace(reader=reader, candidates=candidates, plain=rules[0])


class _Ranker:
    """Ranks the counted rows as nearly by some costs as points can, and keeps those points."""

    def __init__(self, family: ScoreFamily, anchor: int) -> None:
        self.family, self.anchor, self.classes = family, anchor, len(family.classes)
        self.adjuster: Any = family.adjuster
        self._tables: list[Array] = []

    def reader(self) -> PointsReader:
        calibration = self.family.calibration if self.classes > 2 else None
        points = (self.adjuster.basis, np.column_stack(self._tables)) if self._tables else ()
        return PointsReader(self.family.estimator, self.family.classes, calibration, *points)

    def toward(self, plain: Array, costs: Array) -> Callable[[float], Ranking] | None:
        """Rankings from the plain one on, in the direction of these costs, if they have one."""
        if self.classes > 2:
            return lambda length: self.ranking(plain + 2 * length * (costs - plain))
        table = self._wanted(costs)
        if table is None or not (size := (self.adjuster.design @ table).std()):
            return None
        unit = table * self.family.odds.std() / size
        return lambda length: self.with_points(unit * length if length else None)

    def ranking(self, costs: Array) -> Ranking:
        classes, anchor, tables = self.classes, self.anchor, self._wanted(costs)
        if classes == 2:
            return self.with_points(tables)
        own = costs[:classes] + untied(costs[:classes])  # The programme leaves rows on a tie.
        scores, start = self.family.labels @ -own, classes + len(self._tables)
        if tables is not None:
            scores += self.adjuster.design @ tables
            self._tables += list(tables.T)

        def rule(cutoff: float) -> Rule:
            tilted = -np.eye(classes + len(self._tables), classes, -start) * (tables is not None)
            tilted[:classes] = own - cutoff * np.eye(classes)[anchor]
            return CostRule(tilted / max(np.abs(own).max(), 1e-300))

        others = np.delete(scores, anchor, axis=1)
        return Ranking(others.max(axis=1) - scores[:, anchor], anchor, others.argmax(axis=1), rule)

    def with_points(self, table: Array | None) -> Ranking:
        """Of two classes: by the log odds, plus as much of the table as reverses no column."""
        score, column = self.family.odds[:, 0], 0
        if table is not None:
            self._tables.append(self.adjuster.allowed(table))
            score, column = score + self.adjuster.design @ self._tables[-1], len(self._tables)

        def rule(cutoff: float) -> Rule:
            return CutoffRule(np.isin(np.arange(1 + len(self._tables)), [0, column]) * 1.0, cutoff)

        return Ranking(score, 0, 0, rule)

    def _wanted(self, costs: Array) -> Array | None:
        """The points that would act like these costs near the cut-off, whatever they reverse."""
        classes, family = self.classes, self.family
        own, by_group = costs[:classes], costs[classes:].reshape(-1, classes, classes)
        if np.abs(by_group).max(initial=0) <= 1e-9 * np.abs(own).max():
            return None
        if classes > 2:  # Between two classes, a close case is as likely either.
            likely = (np.eye(classes) * (classes - 2) + 1) / (2 * classes - 2)
            return np.tensordot(family.tables, -by_group * likely, 2)
        gains = by_group[:, :, 0] - by_group[:, :, 1]  # By group and label.
        wrong, right = own[:, 0] - own[:, 1] + self.adjuster.chances.mean(axis=0) @ gains
        stake = max(right - wrong, 0.05 * np.abs(gains).max())
        close = float(np.clip(-wrong / stake, 0.05, 0.95))  # The chance at the cut-off.
        per_odds = stake * close * (1 - close) * family.calibration.slope
        return np.tensordot(family.tables, gains * [1 - close, close] / per_odds, 2)
