"""Rules for one tree: estimate what is in each leaf, and choose its decision.

This is hierarchical shrinkage (Agarwal et al., ICML 2022), with each split's weight taken from
its chi-squared statistic. It keeps the overall mean.
"""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

from fairbound.core.types import Array
from fairbound.models.readers import LeafReader
from fairbound.models.rules import LeafRule
from fairbound.models.wrapping import has_frozen_model, transform
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal, Proposal
from fairbound.search.performance import BANDS, keeps_order, leaf_bands
from fairbound.search.pools import Pool, choose, follow_path, join
from fairbound.tasks.sample import Sample

# The statistic at which a split is believed by half. A tree is grown to make its leaves' labels
# look different, which even noise does to about the second figure; it is not grown on the groups.
_DOUBT, _DOUBT_IF_GROWN = 4.0, 18.0
_BLUR = 300.0  # Rows of the root that each node is mixed with, for how labels and groups combine.
_CORE = 7  # Leaves whose decisions are tried in every combination.
_FEW = 12  # With no more leaves, each one matters much, and all are in the core.


class Nodes:
    """The nodes of a fitted scikit-learn tree, and the leaves that some rows fall in."""

    def __init__(self, tree: Any, leaves: Array) -> None:
        self._left, self._right, self._leaves = tree.children_left, tree.children_right, leaves
        self._levels, nodes = [], np.zeros(1, int)
        while len(nodes := nodes[self._left[nodes] >= 0]):
            self._levels.append(nodes)
            nodes = np.concatenate([self._left[nodes], self._right[nodes]])
        self.in_leaves = np.bincount(leaves, minlength=len(self._left)).astype(float)
        self.sizes = self._summed(self.in_leaves.copy())

    def shares(self, member: Array) -> Array:
        """Each node's share of each group, given whether each row is in it."""
        entries = np.ones(len(member)), self._leaves, np.arange(len(member) + 1)
        totals = sparse.csc_array(entries, (len(self._left), len(member))) @ member
        # No search picks single leaves by these shares, so their noise does little harm.
        return self._shrunk(self._summed(totals), 1.0)

    def cell_shares(self, cells: Array, labels: Array, strata: Array, *, grown: bool) -> Array:
        """Each node's share of each cell, given the rows' cells and the cells' labels and strata.

        `grown` says whether the tree was grown on these rows.
        """
        shape = len(self._left), len(labels)
        counts = np.bincount(self._leaves * shape[1] + cells, minlength=shape[0] * shape[1])
        totals = self._summed(counts.reshape(shape).astype(float))
        margins = []
        for codes, doubt in ((strata, _DOUBT), (labels, _DOUBT_IF_GROWN if grown else _DOUBT)):
            adding = sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
            margins.append((codes, adding, self._shrunk(totals @ adding, doubt)))
        # Start from the counts, blurred towards the root's, and scale them to fit both margins and
        # the cells' totals. Label and group are then related only as far as the tree leaves open.
        shares = totals + _BLUR * totals[0] / self.sizes[0]
        for _ in range(6):
            shares *= totals[0] / np.maximum(self.in_leaves @ shares, 1e-300)
            for codes, adding, wanted in margins:
                shares *= (wanted / np.maximum(shares @ adding, 1e-300))[:, codes]
        return np.asarray(shares)

    def _summed(self, totals: Array) -> Array:
        for parents in reversed(self._levels):
            totals[parents] = totals[self._left[parents]] + totals[self._right[parents]]
        return totals

    def _shrunk(self, totals: Array, doubt: float) -> Array:
        raw = totals / np.maximum(self.sizes, 1)[:, None]
        means, freedom = raw.copy(), max(totals.shape[1] - 1, 1)
        doubt = 1 + (doubt - 1) / freedom**0.5  # The statistic of noise settles at 1.
        for parents in self._levels:
            left, right = self._left[parents], self._right[parents]
            distance = (raw[left] - raw[right]) ** 2 / np.maximum(raw[parents], 1e-12)
            rows = self.sizes[left] * self.sizes[right] / np.maximum(self.sizes[parents], 1)
            statistic = rows * distance.sum(axis=1) / freedom
            belief = (1 - 1 / (1 + (statistic / doubt) ** 3))[:, None]
            for children in (left, right):
                means[children] = means[parents] + belief * (raw[children] - raw[parents])
        return np.asarray(means.clip(0, 1))


class LeafFamily:
    """Rules on the leaves of a fitted classification tree."""

    def __init__(self, fitted: Any, training: Sample) -> None:
        self.estimator, self.reader, self._training = fitted, LeafReader(fitted), training
        tree, features = transform(fitted, training.X)
        self._nodes = Nodes(tree.tree_, tree.apply(features))

    def propose(self, goal: Goal) -> Proposal:
        cells, grown = Cells(self._training, goal.predictor), not has_frozen_model(self.estimator)
        labels, anchor = np.where(cells.known, cells.labels, cells.classes), cells.best_constant
        shares = self._nodes.cell_shares(cells.codes, labels, cells.strata, grown=grown)
        rates = shares * cells.weights @ np.eye(cells.classes + 1)[labels, :-1] + 1e-12
        rates /= rates.sum(axis=1, keepdims=True)
        sizes = self._nodes.in_leaves[tuned := np.flatnonzero(self._nodes.in_leaves)]
        items = np.tensordot(sizes[:, None] * shares[tuned], cells.table, 1)
        by_band = np.eye(BANDS)[leaf_bands(rates[tuned, anchor], sizes)] * sizes[:, None]
        costs = items @ cells.objective_weights()
        plain = np.eye(cells.classes)[costs.argmin(axis=1)]

        def rule(chances: Array) -> LeafRule:
            # Nodes that no candidate row ends in copy a leaf, so as not to widen the range.
            table = np.tile(chances[chances[:, anchor].argmax()] * 1.0, (len(rates), 1))
            table[tuned] = chances
            return LeafRule(table, rates)

        def pool(chances: Array) -> Pool:
            kept = chances[keeps_order(chances[..., anchor] @ by_band, by_band.sum(axis=0))]
            return Pool(np.tensordot(kept, items, 2), lambda index: rule(kept[index]))

        def solve(held: Array) -> list[tuple[Array, Array]]:
            """The chances and the costs at each level, with some leaves `held` as they were."""
            fixed = np.where(held[..., None], np.einsum("lc,lcs->ls", plain, items)[:, None], items)
            levels = (-1.5, 0.0, 1.5, 3.0, 6.0) if goal.strategy.sequential else (0, 0, 0, 0.2)
            path = []
            for solved, weights in follow_path(fixed, cells, goal, levels):
                chances, found = np.where(held, plain, solved), fixed @ weights
                bonus = np.abs(found).max() * np.where(held, 1e6, 1e-9)  # 1e-9 breaks ties.
                path.append((chances, found - bonus * chances))
            return path

        path, found = solve(np.zeros((len(tuned), 1), bool)), [_surest(costs, sizes, anchor)]
        if len(tuned) <= _FEW:
            found.append(_core(costs, sizes, _FEW))
        elif len(pool(np.array([chances for chances, _ in path])).sums) < len(path):
            # Some upset the order. Start again, with the best and the worst leaves held.
            path += solve(by_band[:, [0]] + by_band[:, [-1]] > 0)
        for _, each in path:
            found += [_core(each, sizes, _CORE), _sweep(each, sizes, anchor)]
        if goal.randomized:
            found += [np.linspace(a, b, 7)[1:] for (a, _), (b, _) in itertools.pairwise(path)]
        return choose(join(list(map(pool, found))), cells, goal, self.reader, rule(plain))


def _core(costs: Array, sizes: Array, count: int) -> Array:
    """Solve the integer programme on its core: the leaves closest to a tie, in every way."""
    best, second = np.argsort(costs, axis=1).T[:2]
    lead = np.diff(np.sort(costs, axis=1))[:, 0] / sizes**0.5
    return _switching(best, second, np.argsort(lead)[:count], costs.shape[1])


def _sweep(costs: Array, sizes: Array, anchor: int) -> Array:
    """Give ever more leaves to the best constant class, the cheapest per row first."""
    others = np.where(np.arange(costs.shape[1]) == anchor, np.inf, costs)
    ranks = np.argsort((costs[:, anchor] - others.min(axis=1)) / sizes).argsort()
    ends = np.unique(np.linspace(0, len(ranks), 64).round())
    decisions = np.where(ranks < ends[:, None], anchor, others.argmin(axis=1))
    return np.eye(costs.shape[1], dtype=bool).take(decisions, axis=0)


def _surest(costs: Array, sizes: Array, anchor: int) -> Array:
    """Rules that leave the constant class for a few small leaves, so their rates vary little."""
    leaves = np.argsort((costs.min(axis=1) - costs[:, anchor]) / sizes**1.25)[: _CORE + 1]
    return _switching(np.full(len(costs), anchor), costs.argmin(axis=1), leaves, costs.shape[1])


def _switching(first: Array, second: Array, leaves: Array, classes: int) -> Array:
    """The chances of every rule in which some of these `leaves` take their second decision."""
    switched = (np.arange(2 ** len(leaves))[:, None] >> np.arange(len(leaves))) & 1
    chances = np.tile((pure := np.eye(classes, dtype=bool))[first], (len(switched), 1, 1))
    chances[:, leaves] = pure[np.where(switched, second[leaves], first[leaves])]
    return chances
