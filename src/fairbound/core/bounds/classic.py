"""Bounds of the form mean plus width: Hoeffding, empirical Bernstein and Student's t."""

import math

import numpy as np
from scipy.special import stdtrit

from fairbound.core.bounds.gaffke import Gaffke
from fairbound.core.bounds.inequality import SLACK, Inequality, moments
from fairbound.core.types import Counts, Floats, Limits

_ROUNDING = 1e-13  # A spread this small, relative to the size of the numbers, is rounding error.


class _MeanPlusWidth(Inequality):
    """A bound whose margin is a formula, so that the prediction and the bound are one."""

    def _upper(self, values: Floats, delta: float, limits: Limits, counts: Counts) -> float:
        bottom, top = limits
        # The theorems need both limits, and raising a value only makes passing harder.
        n, mean, std = moments(values.clip(bottom) if self.distribution_free else values, counts)
        width = float(self._margin(*np.array([std, n, top - mean, top - bottom, delta])))
        return mean + width + SLACK * abs(width) + _ROUNDING * abs(mean)


class Hoeffding(_MeanPlusWidth):
    """Mean plus span * sqrt(log(1 / delta) / (2 n)).

    Theorem (Hoeffding 1963, JASA 58(301), Theorem 1): this holds for independent values within
    the limits, which need not share a distribution.
    """

    name = "hoeffding"

    def _margin(self, std: Floats, n: Floats, room: Floats, span: Floats, delta: Floats) -> Floats:
        return np.asarray(span * np.sqrt(-np.log(delta) / (2 * n)))


class Bernstein(_MeanPlusWidth):
    """Mean plus sqrt(2 v L / n) + 7 span L / (3 (n - 1)), with L = log(2 / delta).

    Theorem (Maurer and Pontil 2009, arXiv 0907.3740, Theorem 11): with v the sample variance, this
    holds for two or more independent values within the limits, which need not share a
    distribution.
    """

    name = "bernstein"
    _fewest = 2

    def _margin(self, std: Floats, n: Floats, room: Floats, span: Floats, delta: Floats) -> Floats:
        level = np.log(2 / delta)
        range_term = 7 * span * level / (3 * np.maximum(n - 1, 1e-9))
        return np.asarray(range_term + std * np.sqrt(2 * level / n))


class StudentT(_MeanPlusWidth):
    """Mean plus Student's quantile times the standard error. Approximate.

    It is exact only for independent draws from one normal distribution (Student 1908). Constant
    data would give it no width at all, so Gaffke's bound is used there.
    """

    name = "t-test"
    distribution_free = False
    _fewest = 2

    def _upper(self, values: Floats, delta: float, limits: Limits, counts: Counts) -> float:
        _, mean, std = moments(values, counts)
        scale = max(abs(number) for number in (mean, *limits) if math.isfinite(number))
        if std > _ROUNDING * scale:
            return max(super()._upper(values, delta, limits, counts), limits[0])
        if math.isinf(limits[1]):
            return math.inf
        return Gaffke().upper(values, delta=delta, limits=limits, counts=counts)

    def _margin(self, std: Floats, n: Floats, room: Floats, span: Floats, delta: Floats) -> Floats:
        # Far out in the tail, SciPy's quantile overflows with the wrong sign.
        quantile = np.copysign(stdtrit(np.maximum(n - 1, 1), delta), 0.5 - delta)
        width = quantile * std / np.sqrt(n)
        constant = -room * np.expm1(np.log(delta) / n)
        return np.where(n < 2, room, np.where(std > 0, width, constant))
