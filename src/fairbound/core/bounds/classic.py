"""Bounds with published proofs: betting, Hoeffding's, empirical Bernstein and Student's t."""

import math

import numpy as np
from scipy.special import stdtrit

from fairbound.core.bounds import SLACK, Inequality, least_passing, moments
from fairbound.core.bounds.gaffke import Gaffke
from fairbound.core.types import Counts, Floats, Limits

_ROUNDING = 1e-13  # A spread this small, relative to the size of the numbers, is rounding error.
_STAKE = 0.75  # The largest share of the capital that one value can lose.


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


class Betting(Inequality):
    """The least mean that a gambler can refute by betting that each value will fall short of it.

    Theorem (Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting"):
    if each value has mean m given those before it, and each bet depends on earlier values alone,
    the capital is a nonnegative martingale. By Ville's inequality it ever reaches 1 / delta with
    probability at most delta.

    The code works with shortfalls y = (top - value) / span. Against a mean shortfall g, a value
    multiplies the capital by 1 + min(bet, stake / g) * (y - g). Both branches fall as g rises, so
    whatever refutes one mean refutes every higher mean too, and a root finder may be used.
    """

    name = "betting"
    ordered = True

    def _upper(self, values: Floats, delta: float, limits: Limits, counts: Counts) -> float:
        bottom, top = limits
        span, n = top - bottom, len(values)
        shortfalls = (top - values) / span
        bets = _bets(shortfalls, delta)
        step = span * -math.log(delta) / (n * min(bets[-1], 1e3))
        return least_passing(
            lambda mean: _excess(shortfalls, bets, (top - mean) / span, delta),
            guess=float(values.mean()) + 2 * step,
            step=max(step / 2, math.ulp(span)),
            within=limits,
        )

    def _below(
        self, values: Floats, limit: float, delta: float, limits: Limits, counts: Counts
    ) -> bool:
        bottom, top = limits
        shortfalls = (top - values) / (top - bottom)
        bets = _bets(shortfalls, delta)
        return _excess(shortfalls, bets, (top - limit) / (top - bottom), delta) < 0

    def _margin(self, std: Floats, n: Floats, room: Floats, span: Floats, delta: Floats) -> Floats:
        level = -np.log(delta) / n
        growth = np.expm1(level)
        # The margin of the best bet, blended with that of constant data at the largest bet.
        return np.asarray(np.hypot(std * np.sqrt(2 * level), room * growth / (_STAKE + growth)))


def _bets(shortfalls: Floats, delta: float) -> Floats:
    """Size each bet from the variance of the earlier values, starting from a variance of 1/4."""
    n = len(shortfalls)
    # A bet that saw its own value would void the guarantee: hence the shift by one place.
    earlier = np.concatenate([[0.5], shortfalls[:-1]])
    seen = np.arange(1.0, n + 1)
    squares = (earlier - earlier.cumsum() / seen) ** 2
    squares[0] = 0.25
    return np.asarray(np.sqrt(-2 * math.log(delta) / n * seen / squares.cumsum()))


def _excess(shortfalls: Floats, bets: Floats, tested: float, delta: float) -> float:
    """Return the log of 1 / delta over the peak capital: negative where the mean is refuted."""
    factors = shortfalls - tested
    factors *= np.minimum(bets, _STAKE / tested) if tested > 0 else bets
    factors += 1
    # Capital that overflows has passed already, and capital that underflows cannot pass.
    with np.errstate(over="ignore", under="ignore"):
        peak = min(float(factors.cumprod().max()), 1e300)
    return SLACK + 1e-15 * len(bets) - math.log(delta) - math.log(peak)
