"""Estimate what is in each node of a tree, believing each split as far as the rows support it.

This is hierarchical shrinkage (Agarwal et al., ICML 2022), with each split's weight taken from
its chi-squared statistic. It keeps the overall mean.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fairbound.core.types import Array

# The statistic at which a split is believed by half. A tree is grown to make its leaves' labels
# look different, which even noise does to about the second figure; it is not grown on the groups.
_DOUBT, _DOUBT_IF_GROWN = 4.0, 18.0
_BLUR = 300.0  # Rows of the root that each node is mixed with, for how labels and groups combine.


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
