"""An exact bound on a function of one or two binomial rates. Nothing in it is random.

One rate gets Clopper and Pearson's bound. Two get Buehler's, within Berger and Boos's box:

1. A *score*, fixed before the counts are seen, orders all possible pairs of counts.
2. Under the true rates, the chance of a score as low as the observed one is a p-value. So rates
   under which that chance is at most `level` are ruled out wrongly with at most that chance.
3. Rates outside a box of wide Clopper-Pearson intervals are ruled out too, with the rest of delta.
4. The bound is the function's greatest value on the rates that are left.

The score is the function's greatest value on an oval of plausible rates. Any score would be valid;
this one is nearly a confidence bound itself, which makes the result tight. It does not involve the
limit that is tested, so a test passes just when the bound is below its limit.

Step 2 is computed on a grid, and every shortcut there can only raise the chance.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainccinv, betaincinv, ndtri

from fairbound.core.bounds import SLACK
from fairbound.core.types import Array

MOST_ROWS = 10_000  # In the smaller of two sets. From here Gaffke's bound is as tight, and quicker.

_BOX = 0.01  # The share of delta for rates outside the box.
_WINDOW = 0.001  # The share of delta for counts too unlikely to be summed over.
_GRIDS = (16, 48, 128, 400)  # Cells for each rate. Few tests need the finer ones.
_HUGE = 1e9  # A score past this counts as infinite.
_MOST_ENTRIES = 1_000_000  # Cells times counts. A set past this has a rate that is all but known.


class Share(NamedTuple):
    """`hits` of `rows`, and the weights of their true rate above and below a fraction's bar."""

    rows: int
    hits: int
    above: float
    below: float


class Fraction(NamedTuple):
    """`(above + sum of weight * rate) / (below + sum of weight * rate)`, whose divisor is >= 0."""

    above: float
    below: float
    shares: Sequence[Share]

    def at(self, *rates: Any) -> Any:
        """The value at these rates. As no limit holds for 0/0, that counts as infinite."""
        above = self.above + sum(s.above * rate for s, rate in zip(self.shares, rates, strict=True))
        below = self.below + sum(s.below * rate for s, rate in zip(self.shares, rates, strict=True))
        above = above + 1e-13 * (abs(self.above) + sum(abs(s.above) for s in self.shares))
        infinite = np.where(above < 0, -np.inf, np.inf)
        with np.errstate(all="ignore"):
            return np.where(below > 0, np.divide(above, below), infinite)

    def rising(self, slopes: Sequence[float]) -> "Fraction":
        """The same function, with misses counted in place of hits where the slope is negative."""
        above, below, shares = self.above, self.below, []
        for share, slope in zip(self.shares, slopes, strict=True):
            if slope < 0:
                above, below = above + share.above, below + share.below
                share = Share(share.rows, share.rows - share.hits, -share.above, -share.below)
            shares.append(share)
        return Fraction(above, below, sorted(shares))  # Sorted, so that names play no part.


class ExactBound:
    """An upper bound on a fraction, which misses with probability at most `delta`.

    The caller must ensure that the sets are disjoint and not empty, and that given their sizes
    their rows are independent draws.

    Examples
    --------
    >>> gap = Fraction(0, 1, [Share(200, 110, 1, 0), Share(200, 100, -1, 0)])
    >>> round(ExactBound(gap, 0.05).upper, 2)
    0.13
    """

    def __init__(self, fraction: Fraction, delta: float) -> None:
        self._fraction, self._delta = fraction, delta
        self._z = max(-float(ndtri(delta)), 0.1)
        self._bounds = self._refine()
        self._least = math.inf

    @property
    def upper(self) -> float:
        """The bound, from the finest grid."""
        self._least = min([self._least, *self._bounds])
        return self._least

    def below(self, limit: float) -> bool:
        """Whether `upper` is under the limit, found with as little work as that takes."""
        if len(self._fraction.shares) == 2 and not self._score < limit:
            return False
        while not self._least < limit and (bound := next(self._bounds, None)) is not None:
            self._least = min(self._least, bound)
        return self._least < limit

    def _refine(self) -> Iterator[float]:
        """Ever closer upper bounds on one and the same exact bound."""
        above, below, shares = self._fraction
        if len(shares) == 1:
            fraction = self._fraction.rising([shares[0].above * below - shares[0].below * above])
            rows, hits = fraction.shares[0][:2]
            yield float(fraction.at(np.array([0.0, _highest(rows, hits, self._delta)])).max())
        elif (score := self._score) < math.inf:
            yield self._rough(score)
            fraction = self._fraction.rising([s.above - score * s.below for s in shares])
            for cells in _GRIDS:
                # Never under the score, which lets `below` fail at once.
                yield max(score, self._on_grid(fraction, score, cells))

    @cached_property
    def _score(self) -> float:
        """The greatest value on the oval that joins the ends of the rates' Wilson intervals."""
        above, below, shares = self._fraction
        spans = [[_radius(s.rows, k, self._z) for k in (s.rows - s.hits, s.hits)] for s in shares]

        def farthest(limit: float) -> tuple[float, float]:
            """The parts above and below the bar, where `above - limit * below` is greatest."""
            weights = [share.above - limit * share.below for share in shares]
            radii = [ends[weight > 0] for weight, ends in zip(weights, spans, strict=True)]
            length = math.hypot(*map(operator.mul, weights, radii)) or 1.0
            top, bottom = above, below
            for share, weight, radius in zip(shares, weights, radii, strict=True):
                rate = share.hits / share.rows + weight * radius**2 / length
                top, bottom = top + share.above * rate, bottom + share.below * rate
            return top, bottom

        if below == 1 and not any(share.below for share in shares):
            return farthest(0.0)[0]
        (top, bottom), score = farthest(_HUGE), -_HUGE
        if not top < _HUGE * bottom:
            return math.inf
        # Dinkelbach's iteration, which is Newton's on a convex function, rises to the greatest.
        while (parts := farthest(score))[1] > 0 and (value := parts[0] / parts[1]) > score:
            score = value
        # Too high a score only adds counts to those summed over.
        return score + 1e-12 * (1 + score**2) if score > -_HUGE else math.inf

    def _rough(self, score: float) -> float:
        """A bound that spares most pairs of many groups their grid.

        A score is never under the observed value. So for a true value this far above the score,
        Hoeffding's inequality puts the chance of step 2 under the level.
        """
        _, below, shares = self._fraction
        spread = sum((s.above - score * s.below) ** 2 / s.rows for s in shares)
        distance = math.sqrt(-spread * math.log(self._delta * (1 - _BOX - 2 * _WINDOW)) / 2)
        least = below + sum(min(s.below, 0.0) for s in shares)
        return score + distance / least if least > 0 else math.inf

    def _on_grid(self, fraction: Fraction, score: float, cells: int) -> float:
        grid = _small_grid if cells <= _GRIDS[1] else _make_grid
        first, second = (grid(*s[:2], self._delta, self._z, cells) for s in fraction.shares)
        a, b = (max(share.above - score * share.below, 0.0) for share in fraction.shares)
        constant = fraction.above - score * fraction.below
        # The counts whose score is at most the observed one; ties must not round their way out.
        # They lie under a falling curve, so their chance is greatest at a cell's lowest corner.
        room = SLACK * (a + b + abs(constant)) - constant - a * first.rates[:, None]
        room = room - b * second.rates
        inside = (a * first.radii[:, None]) ** 2 + (b * second.radii) ** 2 <= room * np.abs(room)
        chances = first.chances @ second.at_most[inside.sum(axis=1)]
        level = self._delta * (1 - _BOX - _WINDOW) * (1 - 1e-6)
        kept = (chances > level).sum(axis=1)
        # What is left is a staircase, and a fraction is greatest at one of its corners.
        steps = max(int(np.count_nonzero(kept)), 1)
        xs = np.concatenate([first.edges[1 : steps + 1], first.edges[[0, 0, steps]]])
        ys = second.edges[np.concatenate([kept[:steps], [kept[0], 0, 0]])]
        return float(fraction.at(xs, ys).max())


def _radius(rows: int, hits: Any, z: float) -> Any:
    """The distance from an observed rate up to Wilson's bound, which rises with the hits."""
    root = (hits * (rows - hits) / rows + z * z / 4) ** 0.5
    return (hits + z * z / 2 + z * root) / (rows + z * z) - hits / rows


def _highest(rows: int, hits: int, delta: float) -> float:
    """Clopper and Pearson's upper bound."""
    if hits == rows:
        return 1.0
    return float(betainccinv(hits + 1, rows - hits, delta * (1 - SLACK - 1e-15 * rows)))


class _Grid(NamedTuple):
    """One side of the box, cut into cells, and the likely counts, in runs."""

    edges: Array
    rates: Array  # Of each run's lowest count, which stands for the run.
    radii: Array
    chances: Array  # Of each run (column) at each cell's lower edge (row).
    at_most: Array  # Row j has the chance of the first j runs, at each cell's lower edge.


def _make_grid(rows: int, hits: int, delta: float, z: float, cells: int) -> _Grid:
    tail = delta * _BOX / 4
    low = float(betaincinv(hits, rows - hits + 1, tail * (1 - 1e-5))) if hits else 0.0
    high = _highest(rows, hits, tail)
    # By Bernstein's inequality, no rate in the box puts more than this share beyond either end.
    level = -math.log(delta * _WINDOW / 4)
    middle = min(max(0.5, low), high)
    spread = math.sqrt(2 * level * rows * middle * (1 - middle)) + 2 * level / 3
    fewest, most = max(int(rows * low - spread), 0), min(int(rows * high + spread) + 1, rows)
    counts = np.arange(fewest, most + 1)

    edges = np.linspace(low, high, min(cells, _MOST_ENTRIES // len(counts) + 2) + 1)
    log_odds = np.log(np.maximum(edges[:-1], 1e-300)) - np.log1p(-edges[:-1])
    log_ways = np.append(0.0, np.log((rows - counts[:-1]) / counts[1:]).cumsum())
    logs = np.outer(log_odds, counts - counts[0]) + log_ways
    logs -= logs.max(axis=1, keepdims=True)
    starts = np.arange(0, len(counts), math.ceil(len(counts) / (2 * cells)))
    chances = np.exp(np.maximum(logs, -700.0, out=logs), out=logs)
    if len(starts) < len(counts):
        chances = np.add.reduceat(chances, starts, axis=1)
    chances /= chances.sum(axis=1, keepdims=True)  # Given that the count is a likely one.
    at_most = np.vstack([np.zeros(len(chances)), chances.cumsum(axis=1).T])
    return _Grid(edges, counts[starts] / rows, _radius(rows, counts[starts], z), chances, at_most)


_small_grid = lru_cache(maxsize=512)(_make_grid)  # Among many groups, each is in many pairs.
