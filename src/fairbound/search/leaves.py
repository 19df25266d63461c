"""Rules for one tree: choose each leaf's decision. The result is still a readable tree."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairbound.core.types import Array
from fairbound.models.readers import LeafReader
from fairbound.models.rules import LeafRule
from fairbound.models.wrapping import has_frozen_model, transform
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal, Proposal
from fairbound.search.order import BANDS, keeps_order, leaf_bands
from fairbound.search.pools import Pool, choose, join
from fairbound.search.programme import Solution, follow_path
from fairbound.search.shrinkage import Nodes
from fairbound.tasks.sample import Sample

_LEVELS = (-1.5, 0.0, 1.5, 3.0, 6.0)
_CORE = 7  # Leaves whose decisions are tried in every combination.
_FEW = 12  # With no more leaves, each one matters much, and all are in the core.
_CUTOFFS = 64


class LeafFamily:
    """Rules on the leaves of a fitted classification tree."""

    def __init__(self, fitted: Any, training: Sample) -> None:
        self.estimator, self.reader, self._training = fitted, LeafReader(fitted), training
        tree, features = transform(fitted, training.X)
        self._tree, self._nodes = tree.tree_, Nodes(tree.tree_, tree.apply(features))

    def propose(self, goal: Goal) -> Proposal:
        cells = Cells(self._training, goal.predictor)
        grown = not has_frozen_model(self.estimator)
        labels = np.where(cells.known, cells.labels, cells.classes)
        shares = self._nodes.cell_shares(cells.codes, labels, cells.strata, grown=grown)
        sizes = self._nodes.sizes
        tuned = np.flatnonzero((self._tree.children_left < 0) & (sizes > 0))
        rates = shares * cells.weights @ np.eye(cells.classes + 1)[labels, :-1] + 1e-12
        search = _Search(
            items=np.tensordot(sizes[tuned, None] * shares[tuned], cells.table, 1),
            tuned=tuned,
            sizes=sizes[tuned],
            rates=rates / rates.sum(axis=1, keepdims=True),
            anchor=cells.best_constant,
        )
        levels = _LEVELS if goal.strategy.sequential else (0.0, 0.0, 0.0, 0.2)
        plain, *path = follow_path(search.items, cells, goal, levels, search.sums)
        pools = search.pools([plain, *path], randomized=goal.randomized)
        if len(tuned) <= _FEW:
            pools.append(search.core(plain, _FEW))
        elif not all(search.in_order(step.chances[None])[0] for step in path):
            # Start again, with the best and the worst leaves held to their plain decisions.
            held = search.holding(plain)
            again = follow_path(held.items, cells, goal, levels, held.sums)
            pools += held.pools(list(again), randomized=goal.randomized)
        return choose(join(pools), cells, goal, self.reader, search.rule(plain.chances))


@dataclass(frozen=True)
class _Search:
    """Pools of rules around the programme's solutions. `items` has the `tuned` leaves' sums."""

    items: Array
    tuned: Array
    sizes: Array
    rates: Array
    anchor: int
    held: Array | None = None  # For each leaf, the decision that it is held to, or else -1.

    def sums(self, solution: Solution) -> Array:
        return np.tensordot(solution.chances, self.items, 2)

    def holding(self, plain: Solution) -> "_Search":
        ends = np.isin(self._bands, (0, BANDS - 1))
        held, items = np.where(ends, plain.chances.argmax(axis=1), -1), self.items.copy()
        items[ends] = items[ends, held[ends], None]
        return replace(self, items=items, held=held)

    def pools(self, path: list[Solution], *, randomized: bool) -> list[Pool]:
        pools = [pool for step in path for pool in (self.core(step), self.sweep(step))]
        pairs = itertools.pairwise(path if randomized else ())
        return [*pools, self.surest(path[0]), *(self.between(*pair) for pair in pairs)]

    @cached_property
    def _bands(self) -> Array:
        return leaf_bands(self.rates[self.tuned, self.anchor], self.sizes)

    def _settled(self, chances: Array) -> Array:
        if self.held is None:
            return chances
        return np.where(self.held[:, None] < 0, chances, np.eye(chances.shape[-1])[self.held])

    def in_order(self, chances: Array) -> Array:
        """Per rule, whether its best leaves fare no worse than others, nor its worst any better."""
        by_band = np.eye(BANDS)[self._bands] * self.sizes[:, None]
        return keeps_order(self._settled(chances)[..., self.anchor] @ by_band, by_band.sum(axis=0))

    def _pool(self, sums: Array, chances: Array) -> Pool:
        kept = np.flatnonzero(self.in_order(chances))
        return Pool(sums[kept], lambda index: self.rule(chances[kept[index]]))

    def rule(self, chances: Array) -> LeafRule:
        # Nodes that no candidate row ends in copy a leaf, so as not to widen the range.
        chances = self._settled(chances.astype(float))
        table = np.tile(chances[chances[:, self.anchor].argmax()], (len(self.rates), 1))
        table[self.tuned] = chances
        return LeafRule(table, self.rates)

    def between(self, first: Solution, second: Solution) -> Pool:
        """Randomized rules on the way from one solution to the next."""
        shares = np.linspace(0, 1, 7)[1:]
        sums = self.sums(first) + np.outer(shares, self.sums(second) - self.sums(first))
        step = second.chances - first.chances
        return self._pool(sums, first.chances + shares[:, None, None] * step)

    def core(self, solution: Solution, size: int = _CORE) -> Pool:
        """Solve the integer programme on its core: the leaves closest to a tie, in every way."""
        costs = self.items @ solution.weights
        order = np.argsort(costs - 1e-9 * np.abs(costs).max() * solution.chances, axis=1)
        best, second = order[:, 0], order[:, 1]
        every = np.arange(len(costs))
        lead = (costs[every, second] - costs[every, best]) / self.sizes**0.5
        core = np.argsort(lead if self.held is None else np.where(self.held < 0, lead, np.inf))
        core = core[:size]
        return self._switching(best, second, core, _subsets(len(core)))

    def sweep(self, solution: Solution) -> Pool:
        """Give ever more leaves to the best constant class, the cheapest per row first."""
        costs = self.items @ solution.weights
        anchored = costs[:, self.anchor].copy()
        costs[:, self.anchor] = np.inf
        order = np.argsort((anchored - costs.min(axis=1)) / self.sizes)
        ends = np.unique(np.linspace(0, len(order), _CUTOFFS).round())
        switched = np.arange(len(order)) < ends[:, None]
        anchors = np.full(len(order), self.anchor)
        return self._switching(costs.argmin(axis=1), anchors, order, switched)

    def surest(self, plain: Solution) -> Pool:
        """Rules that leave the constant class for a few leaves only, so their rates vary little."""
        costs = self.items @ plain.weights
        best = costs.argmin(axis=1)
        gains = costs[:, self.anchor] - costs.min(axis=1)
        order = np.argsort(-gains / self.sizes**1.25)[: _CORE + 1]  # Small leaves first.
        return self._switching(np.full(len(best), self.anchor), best, order, _subsets(len(order)))

    def _switching(self, first: Array, second: Array, leaves: Array, switched: Array) -> Pool:
        """Each row of `switched` says which of `leaves` take their second decision."""
        changes = self.items[leaves, second[leaves]] - self.items[leaves, first[leaves]]
        sums = self.items[np.arange(len(first)), first].sum(axis=0) + switched @ changes
        decisions = np.tile(first.astype(np.int8), (len(switched), 1))
        decisions[:, leaves] = np.where(switched > 0, second[leaves], first[leaves])
        return self._pool(sums, np.eye(self.items.shape[1], dtype=bool)[decisions])


def _subsets(count: int) -> Array:
    return np.asarray((np.arange(2**count)[:, None] >> np.arange(count)) & 1)
