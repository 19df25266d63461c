"""The betting bound of Waudby-Smith and Ramdas."""

import math

import numpy as np

from fairbound.core.bounds.inequality import SLACK, Inequality, least_passing
from fairbound.core.types import Counts, Floats, Limits

_STAKE = 0.75  # The largest share of the capital that one value can lose.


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
