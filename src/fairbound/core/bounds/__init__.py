"""The interface that every inequality implements."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fairbound.core.types import Array, Counts, Floats, Limits

SLACK = 1e-9  # Relative allowance for floating-point error, always applied against passing.
_TOLERANCE = 1e-6  # How closely a bound is located, as a share of the search's first step.


class Inequality(ABC):
    """A way to bound the common mean of independent values from one side.

    The methods check nothing. The caller must ensure that no value is over the top limit, nor their
    mean under the bottom one, that both were fixed without seeing them, and that their order is
    random.
    """

    name: ClassVar[str]  # The key that selects it.
    distribution_free: ClassVar[bool] = True  # It holds at every size, and needs finite limits.
    ordered: ClassVar[bool] = False  # It depends on the values' order, and so takes no `counts`.
    # Raising a value or the top limit never lowers the upper bound, whatever the bottom limit.
    monotone: ClassVar[bool] = False
    exact: ClassVar[bool] = False  # One or two sets of 0/1 values get the exact test in its place.
    _fewest: ClassVar[int] = 1

    def upper(self, values: Array, *, delta: float, limits: Limits, counts: Counts = None) -> float:
        """Return a bound that falls below the mean with probability at most `delta`.

        `counts` says how often each value occurs. Too few values give the top limit, which the
        bound never exceeds. NaN among the values gives NaN.
        """
        bottom, top = limits
        values = np.asarray(values, dtype=np.float64)
        if math.isnan(values.sum()):
            return math.nan
        if bottom == top or size(values, counts) < self._fewest:
            return float(top)
        bound = math.nextafter(self._upper(values, delta, limits, counts), math.inf)
        # Written so that a computation that failed with NaN gives the top limit.
        return float(bound if bound < top else top)

    def below(
        self, values: Array, limit: float, *, delta: float, limits: Limits, counts: Counts = None
    ) -> bool:
        """Say whether the upper bound is strictly below `limit`. NaN never passes."""
        bottom, top = limits
        values = np.asarray(values, dtype=np.float64)
        if not limit > bottom:
            return False
        if top < limit:
            return not math.isnan(values.sum())
        if size(values, counts) < self._fewest:
            return False
        return bool(self._below(values, limit, delta, limits, counts))

    def margin(
        self, *, std: ArrayLike, n: ArrayLike, room: ArrayLike, span: ArrayLike, delta: ArrayLike
    ) -> Floats:
        """Predict the distance from the sample mean to the upper bound. This guarantees nothing.

        `std` is the standard deviation of the `n` values, `room` is the top limit minus their
        mean, and `span` is the distance between the limits. All five arguments broadcast. The
        result is at most `room`.
        """
        std, n, room, span, delta = (np.asarray(x, np.float64) for x in (std, n, room, span, delta))
        room = np.maximum(room, 0.0)
        predicted = np.empty(np.broadcast(std, n, room, span, delta).shape)
        return np.minimum(self._margin(std, n, room, span, delta), room, out=predicted)

    @abstractmethod
    def _upper(self, values: Floats, delta: float, limits: Limits, counts: Counts) -> float:
        """Bound the mean, given enough values and limits that differ."""

    def _below(
        self, values: Floats, limit: float, delta: float, limits: Limits, counts: Counts
    ) -> bool:
        """Decide `below`, given enough values and bottom < limit <= top."""
        return self.upper(values, delta=delta, limits=limits, counts=counts) < limit

    @abstractmethod
    def _margin(self, std: Floats, n: Floats, room: Floats, span: Floats, delta: Floats) -> Floats:
        """Predict the margin, before it is cut off at `room`."""


def size(values: Floats, counts: Counts) -> float:
    """Count the values, repeats included."""
    return len(values) if counts is None else float(counts.sum())


def total(values: Floats, counts: Counts) -> float:
    """Add up the values, repeats included."""
    return float(values.sum() if counts is None else values @ counts)


def moments(values: Floats, counts: Counts) -> tuple[float, float, float]:
    """Return the number of values, their mean and their sample standard deviation."""
    n = size(values, counts)
    mean = total(values, counts) / n
    deviations = values - mean
    # Squares of tiny numbers would vanish, and a variance of zero makes a bound too tight.
    unit = float(np.abs(deviations).max()) or 1.0
    return n, mean, unit * math.sqrt(total((deviations / unit) ** 2, counts) / max(n - 1, 1))


def least_passing(
    excess: Callable[[float], float], *, guess: float, step: float, within: Limits
) -> float:
    """Find where a decreasing function turns negative, erring upwards.

    The result is the top of `within` or a point at which `excess` was seen to be negative, so
    its validity does not rest on the root finder.
    """
    from scipy.optimize import brentq  # Slow to import, and an exact test has no use for it.

    floor, top = within
    passing = [top]

    @functools.cache
    def observe(point: float) -> float:
        value = excess(point)
        if value < 0:
            passing.append(point)
        # An exact zero would end the search on a point that does not pass.
        return value or 1e-300

    start = end = min(max(guess, floor), top)
    passes = observe(start) < 0
    stride = -step if passes else step
    while (observe(end) < 0) == passes:
        if end == (floor if passes else top):
            return min(passing)
        start, end = end, min(max(end + stride, floor), top)
        stride *= 4
    brentq(observe, start, end, xtol=max(_TOLERANCE * step, 1e-300), disp=False)
    return min(passing)
