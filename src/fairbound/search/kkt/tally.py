"""From rows' chances to a rule's sums (see `Cells`), and from slopes in the sums back again."""

from collections.abc import Callable

import numpy as np

from fairbound.core.types import Array
from fairbound.search.cells import Cells
from fairbound.search.margins import Moments

_LEAST_VARIANCE = 1e-8  # At 0, a standard deviation has no slope.


class Tally:
    """Rows of one cell and one kind have the same chances, so one in `rows` stands for them all.

    The sums are linear in each cell's total chances and, for a randomized rule, total products of
    chances: its test squares each row's expected value, and not a drawn one.
    """

    def __init__(self, cells: Cells, kinds: Array, *, randomized: bool) -> None:
        keys = cells.codes * (int(kinds.max()) + 1) + kinds
        _, self.rows, counts = np.unique(keys, return_index=True, return_counts=True)
        self.cells = cells
        self._counts, self._randomized = counts[:, None].astype(float), randomized
        self._lengths = np.bincount(cells.codes[self.rows])
        self._starts = self._lengths.cumsum() - self._lengths

        # A row's sums are `base + chances @ slopes`.
        base, slopes = np.zeros_like(cells.table[:, 0]), cells.table.copy()
        if cells.classes == 2:
            base, slopes = cells.table[:, 0].copy(), np.diff(cells.table, axis=1)
        self._width = slopes.shape[1]
        # Where a term's set depends on the decision, the test does draw one.
        drawn = np.array([term.rows.depends_on_decisions for term in cells.predictor.terms], bool)
        self._soft = np.flatnonzero(randomized & ~drawn)
        if randomized:  # The square of an expected value has slopes in products of chances too.
            values, squares = self._soft + cells.terms, self._soft + 2 * cells.terms
            start, change = base[:, values], slopes[:, :, values]
            base[:, squares], slopes[:, :, squares] = start**2, 2 * start[:, None] * change
            products = np.zeros((len(slopes), self._width, *slopes.shape[1:]))
            products[..., squares] = change[:, :, None] * change[:, None, :]
            slopes = np.hstack([slopes, products.reshape(len(slopes), self._width**2, -1)])
        self._base, self._slopes = cells.counts @ base, slopes.reshape(-1, slopes.shape[2])
        self.varying = np.flatnonzero(self._slopes[:, : 3 * cells.terms].any(axis=0))

    def sums(self, chances: Array) -> Array:
        if self._randomized:
            counted = self._counts * chances
            products = (counted[:, :, None] * chances[:, None, :]).reshape(len(chances), -1)
            totals = np.hstack([np.add.reduceat(x, self._starts) for x in (counted, products)])
        else:
            each = np.arange(self._width)
            decided = chances.argmax(axis=1)[:, None] == each if len(each) > 1 else chances > 0.5
            totals = np.add.reduceat(self._counts * decided, self._starts)
        return np.asarray(self._base + totals.ravel() @ self._slopes)

    def moments(self, sums: Array) -> Moments:
        """As for `Cells`, but chances that vary little may have the small variance they show."""
        moments, soft = self.cells.moments(sums), self._soft
        size, squares = sums.T[soft], sums.T[soft + 2 * self.cells.terms]
        variance = squares / np.maximum(size, 1) - moments.mean[soft] ** 2
        moments.variance[soft] = np.maximum(variance, _LEAST_VARIANCE)
        return moments

    def gradient(self, weights: Array) -> Callable[[Array], Array]:
        """The gradient of `weights @ sums`, as a function of the chances.

        Hard decisions have none, so the chances stand in for them.
        """
        by_cell = (self._slopes @ weights).reshape(len(self._lengths), -1, self._width)
        by_row = by_cell.repeat(self._lengths, axis=0) * self._counts[:, None]
        if not self._randomized:
            return lambda chances: by_row[:, 0]
        linear, quadratic = by_row[:, 0], 2 * by_row[:, 1:]
        return lambda chances: linear + (quadratic * chances[:, None, :]).sum(axis=2)
