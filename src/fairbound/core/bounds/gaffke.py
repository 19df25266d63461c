"""Gaffke's bound, and the chance that a weighted sum of exponential variables is positive.

With weights c and M(s) = prod (1 - s c) ** -count, that chance is the integral of
M(s) / (2 pi i s) along any path that climbs through the real axis between 0 and 1 / max(c). The
integrand's poles are all real and its two halves mirror each other, so we start at its saddle
point and walk downhill through the upper half plane, one straight leg at a time.

Three errors arise, and each is added to the result: a cut-off power series and the path's unwalked
end, both bounded, and the quadrature's, estimated by the gap to a much coarser rule.
"""

import cmath
import math

import numpy as np
from scipy.special import betainc, betainccinv, ndtri, roots_sh_legendre

from fairbound.core.bounds import SLACK, Inequality, least_passing, moments, total
from fairbound.core.types import Array, Counts, Floats, Limits

_COARSE_NODES, _COARSE_WEIGHTS = roots_sh_legendre(16)
_FINE_NODES, _FINE_WEIGHTS = roots_sh_legendre(22)
_NODES = np.concatenate([_COARSE_NODES, _FINE_NODES, [1.0]])
_ORDERS = np.arange(1, 15)
_MAX_STEPS = 60
_MAX_TILT = math.pi / 5
_TOLERANCE = 1e-7
# The Berry-Esseen constant for unlike summands (Shevtsova 2010, Doklady Mathematics 82, 862-864),
# times E|X - 1|^3 = 12 / e - 2 for an exponential X, rounded up.
_BERRY_ESSEEN = 0.56 * 2.415


def log_chance_positive(weights: Floats, counts: Floats) -> float:
    """Bound from above the log of P(sum of weight * Gamma(count) > 0).

    The largest weight must be 1, and every count at least 1.
    """
    saddle, tilted, curvature = _saddle(weights, counts)
    log_chernoff = -float(counts @ np.log1p(-saddle * weights))
    # The factor 1 / s acts as one more weight. The unit of length is the width of the peak.
    unit = 1 / math.sqrt(curvature)
    area = _walk(np.append(tilted, -1 / saddle) * unit, np.append(counts, 1.0))
    share = area * unit / (math.pi * saddle)
    # Chernoff's bound always holds, so it stands in if the walk has gone wrong.
    return log_chernoff + (math.log(share) if 0 < share < 1 else 0.0) + SLACK


def _saddle(weights: Floats, counts: Floats) -> tuple[float, Floats, float]:
    """Roughly minimize log(M(s) / s). Any s in (0, 1) is valid; the minimum is merely quickest.

    Returns s, the weights c / (1 - s c) seen from there, and the second derivative.
    """
    mean, variance = float(counts @ weights), float(counts @ weights**2)
    root = math.sqrt(mean**2 + 4 * variance)
    proposal = min(2 / (root + mean) if mean > 0 else (root - mean) / (2 * variance), 0.9)
    low, high = 0.0, 1.0
    for _ in range(_MAX_STEPS):
        point = proposal if low < proposal < high else (low + high) / 2
        tilted = weights / (1 - point * weights)
        slope = float(counts @ tilted) - 1 / point
        curvature = float(counts @ tilted**2) + 1 / point**2
        if slope**2 < 0.02 * curvature or point > 1 - 1e-12:
            break
        low, high = (point, high) if slope < 0 else (low, point)
        proposal = point - slope / curvature
    return point, tilted, curvature


def _walk(weights: Floats, counts: Floats) -> float:
    """Bound the imaginary part of the integral of prod (1 - u w) ** -count from 0 to i infinity."""
    area, position, leg = 0.0, 0j, 6.5j
    for _ in range(_MAX_STEPS):
        heights, errors = _integrand(position + leg * _NODES, weights, counts)
        fine_part = slice(len(_COARSE_NODES), -1)
        coarse = leg * complex(heights[: fine_part.start] @ _COARSE_WEIGHTS)
        fine = leg * complex(heights[fine_part] @ _FINE_WEIGHTS)
        area += fine.imag + abs(fine - coarse) + abs(leg) * float(errors[fine_part] @ _FINE_WEIGHTS)
        position += leg
        slope = complex((weights / (1 - position * weights)) @ counts)
        # Straight up from here, the integrand falls at least as fast as height ** -decay: apply
        # the inequality of weighted arithmetic and geometric means to each factor.
        decay = position.imag * slope.imag
        if decay > 1:
            rest = float(abs(heights[-1]) + errors[-1]) * position.imag / (decay - 1)
            if rest < _TOLERANCE * area:
                return area + rest
        # Go downhill, but keep clear of the poles and keep the leg short enough to resolve.
        tilt = min(max(math.pi / 2 - cmath.phase(slope), -_MAX_TILT), _MAX_TILT)
        leg = cmath.rect(min(3 * abs(position), 18 / abs(slope)), math.pi / 2 + tilt)
    return math.inf


def _integrand(points: Array, weights: Floats, counts: Floats) -> tuple[Array, Floats]:
    """Evaluate prod (1 - u w) ** -count at each complex point u, with a bound on the error.

    The last point must be the farthest from 0. Small weights enter through their power sums, so
    that a million of them cost a few passes, not a logarithm each at every point.
    """
    radius = abs(points[-1])
    large = np.abs(weights) > 0.5 / radius
    real = np.multiply.outer(points.real, weights[large])
    imaginary = np.multiply.outer(points.imag, weights[large])
    moduli = np.log1p(real * (real - 2) + imaginary**2) @ counts[large]
    logs = 1j * (np.arctan2(imaginary, 1 - real) @ counts[large]) - moduli / 2
    if large.all():
        return np.exp(logs), np.zeros(len(points))

    small = np.where(large, 0.0, weights * radius)
    term, sums = counts.copy(), np.empty(len(_ORDERS))
    for index in range(len(_ORDERS)):
        sums[index] = term @ small
        term *= small
    powers = (points / radius)[:, None] ** _ORDERS
    heights = np.exp(logs + powers @ (sums / _ORDERS))
    # Each |u w| is at most 1/2, so the terms left out add up to less than the last, an even one.
    remainder = np.abs(powers[:, -1]) * (sums[-1] / _ORDERS[-1])
    return heights, np.abs(heights) * np.expm1(remainder)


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
