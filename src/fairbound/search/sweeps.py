"""Sum many rules at once, each a cut-off on one ranking, as their points stretch from none."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fairbound.core.types import Array, Group
from fairbound.core.walk import Rule
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal
from fairbound.search.performance import BANDS, keeps_order, score_bands
from fairbound.search.pools import Pool
from fairbound.search.walks import easy_checks

_TRUSTED_ROWS = 400  # In a set of this size, counts and the model's expectation weigh the same.
_LENGTHS = (0.0, 0.06, 0.12, 0.2, 0.3, 0.45, 0.65, 0.9, 1.3, 2.0, 3.5)  # Of the score's spread.
_FINE, _MOST_STEPS = 0.26, 70  # Standard errors between the rules of a path, and how many it has.
_CUTOFFS = 96
_SURE = 6.0


class Ranking(NamedTuple):
    """A row gets the class `anchor`, unless its `lead` is above the cut-off of the `rule`."""

    lead: Array
    anchor: int
    other: Any  # What it gets then, as a position among the other classes.
    rule: Callable[[float], Rule]


class Sweeper:
    """Counts what rules do, and blends that with what the model expects of them.

    `chances` has each row's chance of each label; then of each label with each group in turn.
    `table` has the sums that one row adds, for each of those chances and each decision.
    """

    def __init__(self, cells: Cells, chances: Array, groups: Sequence[Group]) -> None:
        self.cells, self.chances, self.table = cells, chances, _expected_table(cells, groups)
        # Who has an outcome seldom falls by chance, so those with and without one are kept apart.
        kinds = [cells.known == known for known in np.unique(cells.known)]
        parts = [chances * (cells.weights * kind)[cells.codes, None] for kind in kinds]
        self._rows = np.ascontiguousarray(np.hstack(parts))
        expected = np.concatenate([_expected_table(cells, groups, kind) for kind in kinds])
        # Counting is unbiased, and noisy on few rows; the model's expectation is the reverse.
        sizes = cells.constants[:, : cells.terms].mean(axis=0)
        trust = np.append(np.tile(_TRUSTED_ROWS / (_TRUSTED_ROWS + sizes), 3), [0] * cells.classes)
        blend = np.concatenate([cells.table * (1 - trust), expected * trust])
        self._adds = np.concatenate([blend, np.concatenate([0 * cells.table, expected])], axis=2)
        self._bands = cache(lambda anchor: score_bands(chances[:, anchor]))

    def typical_rows(self, costs: Array) -> Array:
        """The expected sums of a few rows, spread over these costs, each standing for many."""
        rows, groups = self.cells.rows, len(self.table) // self.cells.classes - 1
        count = int(min(rows, np.clip(rows / 100, 160 + 15 * groups, 2000)))
        order = np.argsort(self.chances @ (costs[:, -1] - costs[:, 0]))
        mass = self.cells.weights[self.cells.codes[order]].cumsum()
        picked = order[np.searchsorted(mass, (np.arange(count) + 0.5) * mass[-1] / count)]
        return np.asarray(np.tensordot(self.chances[picked], self.table, 1) * (rows / count))

    def one(self, ranking: Ranking, share: float | None) -> Pool:
        """The rule that gives this share of the rows to the anchor, or else cuts off at 0."""
        cutoff = 0.0 if share is None else float(_cutoffs(ranking.lead, np.array([share]))[1])
        sums = self._sums(ranking, (ranking.lead > cutoff).astype(np.intp), 1)[0]
        return Pool(sums, lambda _: ranking.rule(cutoff))

    def sweep(self, ranking: Ranking, count: int) -> tuple[Pool, Array]:
        """The rules that keep the model's order, and the expected sums at every cut-off."""
        cutoffs = _cutoffs(ranking.lead, (1 - np.cos(np.linspace(0, np.pi, count))) / 2)
        bins, count = np.searchsorted(cutoffs, ranking.lead), len(cutoffs)
        sums, expected = self._sums(ranking, bins, count)
        by_band = np.bincount(bins * BANDS + self._bands(ranking.anchor), minlength=count * BANDS)
        anchored = by_band.reshape(-1, BANDS).cumsum(axis=0)
        kept = np.flatnonzero(keeps_order(anchored, anchored[-1]))
        return Pool(sums[kept], lambda index: ranking.rule(cutoffs.item(kept[index]))), expected

    def _sums(self, ranking: Ranking, bins: Array, count: int) -> list[Array]:
        """Blended and expected sums of `count` rules, each of which anchors one more bin."""
        cells, others = self.cells, self.cells.classes - 1
        places, size, width = bins * others + ranking.other, (count + 1) * others, len(cells.counts)
        counted = np.bincount(places * width + cells.codes, minlength=size * width)
        entries = np.ones(cells.rows), places, np.arange(cells.rows + 1)
        expected = sparse.csc_array(entries, (size, cells.rows)) @ self._rows
        tally = np.hstack([counted.reshape(size, width), expected]).reshape(count + 1, others, -1)
        led = np.delete(self._adds, ranking.anchor, axis=1).swapaxes(0, 1)
        led = tally.reshape(count + 1, -1) @ led.reshape(-1, led.shape[2])
        gains = tally.sum(axis=1) @ self._adds[:, ranking.anchor] - led
        return np.hsplit(led.sum(axis=0) + gains[:-1].cumsum(axis=0), 2)


def _cutoffs(values: Array, shares: Array) -> Array:
    """Cut-offs: under all values, over about these shares of them, and over all.

    Each keeps clear of the values, as rounding could decide a tie one way in a batch and another
    way alone.
    """
    ordered = np.sort(values)
    scale = max(-ordered[0], ordered[-1], 1e-300)
    gaps = np.flatnonzero(np.diff(ordered) > 1e-7 * scale)
    if len(gaps):
        gaps = gaps[np.unique(np.searchsorted(gaps, shares * len(ordered)).clip(max=len(gaps) - 1))]
    between = ordered[gaps] + 0.4567 * (ordered[gaps + 1] - ordered[gaps])
    return np.concatenate([ordered[:1] - 1e3 * scale, between, ordered[-1:] + 1e3 * scale])


def _expected_table(cells: Cells, groups: Sequence[Group], among: Any = True) -> Array:
    """The sums of one row `among` some cells, laid out as a sweeper's chances are."""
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


def stretch(
    ranking: Callable[[float], Ranking], sweeper: Sweeper, goal: Goal
) -> tuple[Sequence[Pool], list[Pool]]:
    """Every cut-off at a few lengths; and a path of single rules, in small steps to a sure pass."""
    cells, rankings = sweeper.cells, list(map(ranking, _LENGTHS))
    swept, expected = zip(*(sweeper.sweep(each, _CUTOFFS) for each in rankings), strict=True)
    lengths, shares = _best_shares(expected, rankings[0].anchor, cells, goal)
    rules, z_scores = dict[float, Pool](), dict[float, Array]()
    due = dict(zip(_LENGTHS, rankings, strict=True))
    while due and len(rules) < _MOST_STEPS:
        rules |= {at: sweeper.one(due[at], np.interp(at, lengths, shares)) for at in due}
        moments = cells.moments(np.concatenate([rules[at].sums for at in due]))
        z_scores |= zip(due, goal.predict(moments, cells.rows).z_score.T, strict=True)
        behind = ~easy_checks(goal, z_scores[0.0])
        worst = [(at, max(z_scores[at][behind].min(initial=_SURE), -3.5)) for at in sorted(rules)]
        steps = itertools.takewhile(lambda step: step[0][1] < _SURE, itertools.pairwise(worst))
        wide = ((a, b) for (a, low), (b, high) in steps if high - low > _FINE * max(1, low - 1))
        due = {(a + b) / 2: ranking((a + b) / 2) for a, b in wide if b > 1.002 * a}
    return swept, [rules[at] for at in sorted(rules)]


def _best_shares(
    expected: Sequence[Array], anchor: int, cells: Cells, goal: Goal
) -> tuple[Array, Array]:
    """Some lengths, and at each the anchor's share of the rows that costs least for what it mends.

    This goes by the model's expectation alone. Counts would make the shares jump about.
    """
    sums, owners = np.concatenate(expected), np.repeat(_LENGTHS, list(map(len, expected)))
    objective = goal.predictor.objective_values(means := cells.means(sums))
    plain = goal.predict(cells.moments(sums[[objective.argmin()]]), cells.rows)
    # Margins stay as they are, or the path would lead to a constant.
    excess = (goal.predictor.values(means) + plain.margin) / (plain.error + 1e-9)
    excess = excess[~easy_checks(goal, plain.z_score[:, 0])].max(axis=0)
    prices = np.append(0, np.geomspace(3e-4, 9, 80)) * np.ptp(objective) / max(np.ptp(excess), 1e-9)
    chosen = (objective + np.outer(prices, excess)).argmin(axis=1)
    lengths, which = np.unique(owners[chosen], return_inverse=True)
    anchored = np.bincount(which, sums[chosen, anchor - cells.classes]) / np.bincount(which)
    return lengths, anchored / cells.rows
