"""The chance that a weighted sum of independent exponential variables is positive.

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
from scipy.special import roots_sh_legendre

from fairbound.core.bounds.inequality import SLACK
from fairbound.core.types import Array, Floats

_COARSE_NODES, _COARSE_WEIGHTS = roots_sh_legendre(16)
_FINE_NODES, _FINE_WEIGHTS = roots_sh_legendre(22)
_NODES = np.concatenate([_COARSE_NODES, _FINE_NODES, [1.0]])
_ORDERS = np.arange(1, 15)
_MAX_STEPS = 60
_MAX_TILT = math.pi / 5
_TOLERANCE = 1e-7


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
