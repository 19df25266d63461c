"""The interface that every inequality implements."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fairbound._types import Array, Floats, Limits

Counts: TypeAlias = Array | None

# Relative allowance for floating-point error, always applied against passing.
SLACK = 1e-9


class Inequality(ABC):
    """A way to bound the common mean of independent values from one side.

    The methods check nothing. The caller must ensure that the values lie within the limits,
    that the limits were fixed without seeing them, and that their order is random.

    Attributes
    ----------
    name, title, assumption, summary : str
        The key that selects it, and three descriptions for people.
    distribution_free : bool
        Whether it holds at every sample size. Those that do need finite limits.
    ordered : bool
        Whether the result depends on the order of the values. If so, it takes no `counts`.
    monotone : bool
        Whether raising a value or the top limit never lowers the upper bound, whatever the
        bottom limit.
    exact : bool
        Whether one or two sets of 0/1 values get the exact test in its place.

    Examples
    --------
    >>> from fairbound.bounds import get_inequality
    >>> values, counts = np.array([0.0, 1.0]), np.array([98, 2])
    >>> gaffke = get_inequality("gaffke")
    >>> round(gaffke.upper(values, counts=counts, delta=0.05, limits=(0, 1)), 4)
    0.0616
    >>> gaffke.below(values, 0.06, counts=counts, delta=0.05, limits=(0, 1))
    False
    """

    name: ClassVar[str]
    title: ClassVar[str]
    assumption: ClassVar[str] = "Independent values within known limits"
    summary: ClassVar[str]
    distribution_free: ClassVar[bool] = True
    ordered: ClassVar[bool] = False
    monotone: ClassVar[bool] = False
    exact: ClassVar[bool] = False
    _fewest: ClassVar[int] = 1

    def upper(
        self, values: Floats, *, delta: float, limits: Limits, counts: Counts = None
    ) -> float:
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

    def lower(
        self, values: Floats, *, delta: float, limits: Limits, counts: Counts = None
    ) -> float:
        """Return a bound that lies above the mean with probability at most `delta`."""
        mirrored = np.negative(values, dtype=np.float64)
        return 0.0 - self.upper(
            mirrored, delta=delta, limits=(-limits[1], -limits[0]), counts=counts
        )

    def below(
        self, values: Floats, limit: float, *, delta: float, limits: Limits, counts: Counts = None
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
        std, n, room, span, delta = (
            np.asarray(argument, dtype=np.float64) for argument in (std, n, room, span, delta)
        )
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
