"""Rules for any classifier: decide by expected cost, the costs coming from the programme."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fairbound.core.tree import Group
from fairbound.core.types import Array
from fairbound.models.membership import MEMBERSHIP_ROWS, fit_membership
from fairbound.models.readers import CellReader, ScoreReader, calibrate, log_odds
from fairbound.models.rules import CostRule, untied
from fairbound.models.wrapping import transform
from fairbound.search.cells import Cells
from fairbound.search.fitting import fit_and_score
from fairbound.search.interface import Goal, Proposal
from fairbound.search.order import BANDS, keeps_order, score_bands
from fairbound.search.programme import Solution, follow_path
from fairbound.search.sequence import Pool, choose, join
from fairbound.tasks.sample import Sample

_LEVELS = (-2.0, 0.0, 2.0, 5.0)  # The programme is solved at these; rules between are mixed.
_BETWEEN = 4
_CUTOFFS = 96
_TRUSTED_ROWS = 400  # In a set of this size, counts and the model's expectation weigh the same.
_FINE_CUTOFFS = 512  # On the plain score, where the cut-off may be all that can be tuned.


class ScoreFamily:
    """Rules on a classifier's scores. Unless `blind`, they use what features reveal of groups."""

    def __init__(self, estimator: Any, training: Sample, *, blind: bool) -> None:
        classes = training.classes
        self.estimator, self._counted, scores = fit_and_score(
            estimator, training, lambda fitted, X: ScoreReader(fitted, classes).read(X)
        )
        features = membership = None
        if not blind and training.problem.groups:
            sample = training.take(slice(MEMBERSHIP_ROWS))
            labels = np.eye(len(classes))[sample.rows.labels]
            features = transform(self.estimator, sample.X)[1]
            membership = fit_membership(features, sample.membership(), labels)
            features = transform(self.estimator, self._counted.X)[1]
        odds = log_odds(scores)
        calibration = calibrate(odds, self._counted.rows.labels)
        self.reader = CellReader(self.estimator, classes, calibration, membership)
        self._reading = self.reader.combine(odds, features)

    def propose(self, goal: Goal) -> Proposal:
        cells = Cells(self._counted, goal.predictor)
        groups = self._counted.problem.groups if self.reader.membership is not None else ()
        search = _Search(self._reading, cells, groups)
        path = [search.plain]
        if groups or cells.classes > 2:
            levels = _LEVELS if goal.strategy.sequential else (-1.0, 0.0, 0.0, 0.5)
            solutions = follow_path(search.typical_rows(), cells, goal, levels, search.count)
            path = [search.table @ solution.weights for solution in solutions]
        anchor = cells.best_constant()
        pools = [search.sweep(search.plain, anchor, _FINE_CUTOFFS)]
        pools += [search.sweep(costs, anchor, _CUTOFFS) for costs in _mixtures(path)]
        if cells.classes > 2:
            others = [k for k in range(cells.classes) if k != anchor]
            pools += [search.sweep(search.plain, k, _CUTOFFS) for k in others]
        objective = goal.predictor.objective_values(cells.means(pools[0].sums))
        return Proposal(choose(join(pools), cells, goal), pools[0].build(int(objective.argmin())))


class _Search:
    """Cost rules on the counted rows.

    `table` has the sums that one row adds, for each column of the reading and each decision.
    """

    def __init__(self, reading: Array, cells: Cells, groups: Sequence[Group]) -> None:
        self.reading, self.cells, self.groups = reading, cells, groups
        self.table = _expected_table(cells, groups)
        self.plain = self.table @ cells.objective_weights()
        # Counting is unbiased, and noisy on few rows; the model's expectation is the reverse.
        sizes = cells.constants[:, : cells.terms].mean(axis=0)
        trust = np.append(np.tile(_TRUSTED_ROWS / (_TRUSTED_ROWS + sizes), 3), [0] * cells.classes)
        self._blend = np.concatenate([cells.table * (1 - trust), self.table * trust])
        self._bands: dict[int, Array] = {}
        self._rows = np.ascontiguousarray(reading)

    def typical_rows(self) -> Array:
        """The expected sums of a few rows, spread over the scores, each standing for many."""
        rows = len(self.reading)
        count = int(min(rows, np.clip(rows / 100, 120 + 15 * len(self.groups), 2000)))
        order = np.argsort(self.reading @ (self.plain[:, -1] - self.plain[:, 0]))
        picked = order[((np.arange(count) + 0.5) * rows / count).astype(int)]
        return np.asarray(np.tensordot(self.reading[picked], self.table, 1) * (rows / count))

    def count(self, solution: Solution) -> Array:
        decisions = CostRule(self.table @ solution.weights).decide(self.reading)
        return np.tensordot(self._tally(decisions, self.cells.classes).T, self._blend, 2)

    def _tally(self, places: Array, size: int) -> Array:
        """For each place, its rows in each cell; then the total of each column of their reading."""
        cells, count = self.cells, len(self.cells.counts)
        counted = np.bincount(places.astype(np.intp) * count + cells.codes, minlength=size * count)
        entries = np.ones(cells.rows), places, np.arange(cells.rows + 1)
        expected = sparse.csc_array(entries, (size, cells.rows)) @ self._rows
        return np.hstack([counted.reshape(size, count), expected])

    def sweep(self, costs: Array, anchor: int, cutoffs: int) -> Pool:
        """The rules that these costs give as the class `anchor` is made ever cheaper."""
        cells = self.cells
        if cells.classes > 2:  # The programme's solutions leave typical rows exactly on a tie.
            costs = costs.copy()
            costs[: cells.classes] += untied(costs)
        extra, otherwise = self._alternatives(costs, anchor)
        lowest = extra.min()
        width = max((extra.max() - lowest) / cutoffs, 1e-9 * np.abs(costs).max(), 1e-300)
        # Cut-offs keep clear of the lowest score and of zero, where many rows may tie: rounding
        # could otherwise decide them one way in a batch and another way alone.
        first = (np.floor(lowest / width - 0.01) + 0.001234) * width
        bins = ((extra - first) * (1 / width)).astype(np.intp)
        tally = self._tally(bins * cells.classes + otherwise, (cutoffs + 2) * cells.classes)
        tally = tally.reshape(cutoffs + 2, -1)
        # The first rule never decides for the anchor. Each later one hands it one more bin of rows.
        used = np.flatnonzero(tally.any(axis=1))
        table = self._blend.swapaxes(0, 1)
        gains = (table[anchor] - table).reshape(tally.shape[1], -1)
        start = tally.sum(axis=0) @ table.reshape(gains.shape)
        sums = np.vstack([start, tally[used] @ gains]).cumsum(axis=0)
        kept = self._in_order(anchor, bins, used)
        ends = np.append(0, used + 1)[kept]

        def build(index: int) -> CostRule:
            tilted = costs.copy()
            tilted[: cells.classes, anchor] -= first + ends[index] * width
            return CostRule(tilted / max(np.abs(tilted).max(), 1e-300))

        return Pool(sums[kept], build)

    def _alternatives(self, costs: Array, anchor: int) -> tuple[Array, Any]:
        """For each row, how much more `anchor` costs than the best other class, and that class."""
        others = np.flatnonzero(np.arange(self.cells.classes) != anchor)
        extra = (costs[:, [anchor]] - costs[:, others]).T @ self.reading.T
        if len(others) == 1:
            return extra[0], others[0]
        return extra.max(axis=0), others[extra.argmax(axis=0)]

    def _in_order(self, anchor: int, bins: Array, used: Array) -> Array:
        """Which rules keep the model's order, as the `used` bins go over to `anchor` in turn."""
        if anchor not in self._bands:
            self._bands[anchor] = score_bands(self.reading[:, anchor])
        by_band = np.bincount(bins * BANDS + self._bands[anchor], minlength=(used[-1] + 1) * BANDS)
        chosen = np.vstack([np.zeros(BANDS), by_band.reshape(-1, BANDS)[used]]).cumsum(axis=0)
        return keeps_order(chosen, chosen[-1])


def _expected_table(cells: Cells, groups: Sequence[Group]) -> Array:
    """The sums of one row, laid out as `CellReader` reads: by label, then by group and label."""
    by_label = np.eye(cells.classes)[cells.labels].T * cells.counts

    def average(weights: Array) -> Array:
        shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
        return np.tensordot(shares, cells.table, 1)

    blocks = [average(by_label)]
    for group in groups:
        own = np.tile([term.rows.group is group for term in cells.predictor.terms], 3)
        own = np.append(own, np.zeros(cells.classes, bool))
        blocks[0] = blocks[0] * ~own
        blocks.append(average(by_label * group.mask[cells.profiles]) * own)
    return np.concatenate(blocks)


def _mixtures(path: list[Array]) -> list[Array]:
    """The costs along the path after its start, between its points, and a little beyond its end."""
    shares = np.arange(1, _BETWEEN + 1) / _BETWEEN
    between = [a + share * (b - a) for a, b in itertools.pairwise(path) for share in shares]
    beyond = [path[0] + s * (path[-1] - path[0]) for s in (1.1, 1.25, 1.5) if len(path) > 1]
    return [*between, *beyond]
