"""Rules for one tree: choose each leaf's decision. The result is still a readable tree."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbound.core.types import Array
from fairbound.models.readers import LeafReader
from fairbound.models.rules import LeafRule
from fairbound.models.wrapping import has_frozen_model, transform
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal, Proposal
from fairbound.search.programme import Solution, follow_path
from fairbound.search.sequence import Pool, choose, join
from fairbound.search.shrinkage import Nodes
from fairbound.tasks.sample import Sample

_LEVELS = (-1.5, 0.0, 1.5, 3.0, 6.0)
_CORE = 7  # Leaves whose decisions are tried in every combination.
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
        shares = self._nodes.cell_shares(cells.codes, cells.labels, cells.strata, grown=grown)
        sizes = self._nodes.sizes
        tuned = np.flatnonzero((self._tree.children_left < 0) & (sizes > 0))
        search = _Search(
            items=np.tensordot(sizes[tuned, None] * shares[tuned], cells.table, 1),
            tuned=tuned,
            sizes=sizes[tuned],
            rates=shares @ np.eye(cells.classes)[cells.labels],
            anchor=cells.best_constant(),
        )
        levels = _LEVELS if goal.strategy.sequential else (0.0, 0.0, 0.0, 0.2)
        path = list(follow_path(search.items, cells, goal, levels, search.sums))
        pools = [pool for step in path for pool in (search.core(step), search.sweep(step))]
        pools.append(search.surest(path[0]))
        if goal.randomized:
            pools += [search.between(a, b) for a, b in itertools.pairwise(path)]
        return Proposal(choose(join(pools), cells, goal), search.rule(path[0].chances))


@dataclass(frozen=True)
class _Search:
    """Pools of rules around the programme's solutions. `items` has the `tuned` leaves' sums."""

    items: Array
    tuned: Array
    sizes: Array
    rates: Array
    anchor: int

    def sums(self, solution: Solution) -> Array:
        return np.tensordot(solution.chances, self.items, 2)

    def rule(self, chances: Array) -> LeafRule:
        # Nodes that no candidate row ends in copy a leaf, so as not to widen the range.
        table = np.tile(chances[chances[:, self.anchor].argmax()], (len(self.rates), 1))
        table[self.tuned] = chances
        return LeafRule(table, self.rates)

    def between(self, first: Solution, second: Solution) -> Pool:
        """Randomized rules on the way from one solution to the next."""
        shares = np.linspace(0, 1, 7)[1:]
        sums = self.sums(first) + np.outer(shares, self.sums(second) - self.sums(first))
        step = second.chances - first.chances
        return Pool(sums, lambda index: self.rule(first.chances + shares[index] * step))

    def core(self, solution: Solution) -> Pool:
        """Solve the integer programme on its core: the leaves closest to a tie, in every way."""
        costs = self.items @ solution.weights
        order = np.argsort(costs - 1e-9 * np.abs(costs).max() * solution.chances, axis=1)
        best, second = order[:, 0], order[:, 1]
        every = np.arange(len(costs))
        core = np.argsort((costs[every, second] - costs[every, best]) / self.sizes**0.5)[:_CORE]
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

        def build(index: int) -> LeafRule:
            decisions, changed = first.copy(), leaves[switched[index] > 0]
            decisions[changed] = second[changed]
            return self.rule(np.eye(self.items.shape[1])[decisions])

        return Pool(sums, build)


def _subsets(count: int) -> Array:
    return np.asarray((np.arange(2**count)[:, None] >> np.arange(count)) & 1)
