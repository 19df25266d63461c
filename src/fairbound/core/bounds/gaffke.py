"""Gaffke's bound."""

import math

import numpy as np
from scipy.special import betainc, betainccinv, ndtri

from fairbound.core.bounds.inequality import SLACK, Inequality, least_passing, moments, total
from fairbound.core.bounds.inversion import log_chance_positive
from fairbound.core.types import Counts, Floats, Limits

# The Berry-Esseen constant for unlike summands (Shevtsova 2010, Doklady Mathematics 82, 862-864),
# times E|X - 1|^3 = 12 / e - 2 for an exponential X, rounded up.
_BERRY_ESSEEN = 0.56 * 2.415


class Gaffke(Inequality):
    """The 1 - delta quantile of D_0 * top + sum D_j * value_j, with D uniform on the simplex.

    Theorem (Vlassis and Thomas, arXiv 2607.08415, a preprint): if the values are independent, are
    at most `top` and share a mean, the quantile falls below that mean with probability at most
    delta. They need not share a distribution, and the bottom limit plays no part.

    D is a vector of exponential variables over its sum. So the quantile is below a limit just
    when the p-value, P(sum E_j * (value_j - limit) >= 0) with `top` as one more value, is below
    delta.
    """

    name = "gaffke"
    monotone = True

    def _upper(self, values: Floats, delta: float, limits: Limits, counts: Counts) -> float:
        top = limits[1]
        points, repeats = _tally(values, counts, top)
        least = float(points[0])
        if len(points) == 1:
            return top
        if len(points) == 2:
            share = betainccinv(repeats[1], repeats[0], delta * (1 - _beta_error(repeats)))
            return least + (top - least) * float(share) * (1 + 1e-14)

        n, mean, std = moments(values, counts)
        margin = float(self.margin(std=std, n=n, room=top - mean, span=top - least, delta=delta))
        # The root of minus the log p-value is nearly linear in the limit, which speeds the search.
        needed = math.sqrt(-math.log(delta))
        return least_passing(
            lambda limit: needed - math.sqrt(max(-_log_p_value(points, repeats, limit), 0.0)),
            guess=mean + margin,
            step=max(0.05 * abs(margin), 0.05 * (top - least) / (n + 1), math.ulp(mean)),
            within=(least, top),
        )

    def _below(
        self, values: Floats, limit: float, delta: float, limits: Limits, counts: Counts
    ) -> bool:
        bottom, top = limits
        room = top - limit
        # With hardly any room, the squares of the weights would overflow.
        if room <= 1e-100 * (top - bottom):
            return super()._below(values, limit, delta, limits, counts)
        weights = values - limit
        weights *= 1 / room
        if (verdict := _verdict_from_moments(weights, counts, delta)) is not None:
            return verdict
        return _log_p_value(*_tally(values, counts, top), limit) < math.log(delta)

    def _margin(self, std: Floats, n: Floats, room: Floats, span: Floats, delta: Floats) -> Floats:
        # Take the data with this mean and spread that has two values, one at the top. Its bound is
        # a quantile of a beta variable X, and -log(1 - X) is close to a gamma variable: exactly
        # exponential when std is 0. We match two moments and expand the gamma's quantile.
        odds = np.minimum(std / np.maximum(room, 1e-150), 1e6) ** 2
        low = n / (1 + odds)
        gap = (n - low) / (low + 0.5)
        mean = 1 / low + np.log1p(gap)
        deviation = np.sqrt(1 / low**2 + gap / (n + 0.5))
        z = -ndtri(delta)
        skew_of_many, skew_of_one = (z**2 - 1) / 3, -np.log(delta) - 1 - z
        spread = deviation / mean
        skew = skew_of_many + (skew_of_one - skew_of_many) * spread
        quantile = mean + deviation * (z + skew * spread)
        return np.asarray(-room * np.expm1(np.log1p(odds) - np.maximum(quantile, 0.0)))


class Auto(Gaffke):
    """Gaffke's bound, where there is no exact test."""

    name = "auto"
    exact = True


def _verdict_from_moments(weights: Floats, counts: Counts, delta: float) -> bool | None:
    """Say whether P(S >= 0) < delta where a theorem settles it from S's moments; else None.

    S is a sum of exponential variables with these weights, which are at most 1, and one more of 1.
    """
    squares = float(weights @ weights) if counts is None else total(weights**2, counts)
    mean, std = total(weights, counts) + 1, math.sqrt(squares + 1)
    if math.isnan(mean):
        return False
    # Chernoff's bound, with log E exp(s (S - mean)) <= (s * std)^2 / (2 (1 - s)) for 0 < s < 1.
    level = -math.log(delta)
    if -mean > (std * math.sqrt(2 * level) + level) * (1 + SLACK):
        return True
    # S is log-concave, so it exceeds its mean with probability at least 1 / e.
    if mean >= 0 and level >= 1:
        return False
    normal = math.erfc(-mean / (std * math.sqrt(2))) / 2
    largest = max(1.0, -float(weights.min()))
    if abs(normal - delta) > _BERRY_ESSEEN * largest / std + SLACK:
        return normal < delta
    return None


def _tally(values: Floats, counts: Counts, top: float) -> tuple[Floats, Floats]:
    """Return the distinct values, `top` added once, in rising order, and how often each occurs."""
    values = np.append(values, top)
    if counts is None:
        points, occurrences = np.unique(values, return_counts=True)
        return points, occurrences.astype(np.float64)
    points, index = np.unique(values, return_inverse=True)
    repeats = np.bincount(index, weights=np.append(counts, 1)).astype(np.float64)
    return points[repeats > 0], repeats[repeats > 0]


def _beta_error(repeats: Floats) -> float:
    """Allow for the relative error of SciPy's beta functions, which grows with the counts."""
    return SLACK + 1e-15 * float(repeats.sum())


def _log_p_value(points: Floats, repeats: Floats, limit: float) -> float:
    """Bound from above the log of the chance that a random mix of the points reaches `limit`."""
    least, top = points[0], points[-1]
    if limit <= least:
        return 0.0
    # The floors keep the logarithm and the weights finite, and can only raise the p-value.
    if limit >= top:
        return math.log(math.ulp(0.0))
    room = top - limit
    if len(points) == 2:
        chance = betainc(repeats[0], repeats[1], math.nextafter(room / (top - least), 1.0))
        return math.log(max(chance, 1e-300)) + _beta_error(repeats)
    return log_chance_positive(np.maximum(points - limit, -1e30 * room) / room, repeats)
