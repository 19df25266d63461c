"""Adam, down on theta and up on the multipliers."""

import math
from collections.abc import Callable

import numpy as np

from fairbound.core.types import Array
from fairbound.search.kkt.lagrangian import Lagrangian
from fairbound.search.kkt.settings import KKT
from fairbound.search.kkt.surfaces import Point

# Theta travels this far before the bounds are linearized again: five steps of the default size.
_TRUSTED = 0.025
_MOST_STORED = 20_000_000  # Past this many numbers, only evenly spaced iterates are stored.
_EPSILON = 1e-10


class Adam:
    """Kingma and Ba (2015), Algorithm 1."""

    def __init__(self, size: float, betas: tuple[float, float]) -> None:
        self._size, self._betas, self._count = size, betas, 0
        self._mean: Array | float = 0.0
        self._square: Array | float = 0.0

    def step(self, gradient: Array) -> Array:
        """The next move along the gradient."""
        first, second = self._betas
        self._count += 1
        self._mean = first * self._mean + (1 - first) * gradient
        self._square = second * self._square + (1 - second) * gradient**2
        deviation = np.sqrt(self._square / (1 - second**self._count)) + _EPSILON
        return np.asarray(self._size / (1 - first**self._count) * self._mean / deviation)


def descend(
    theta: Array, at: Callable[[Array], Point], lagrangian: Lagrangian, levels: Array, settings: KKT
) -> tuple[Array, Array, dict[int, Array]]:
    """Visit one iterate for each of `levels`, the standard errors by which it aims to pass.

    Gives every iterate's sums and multipliers, and theta for those that were stored.
    """
    tally, multipliers = lagrangian.tally, settings._first_multipliers(len(lagrangian.plans))
    down, up = Adam(settings.step, settings.betas), Adam(settings.multiplier_step, settings.betas)
    period = min(max(round(_TRUSTED / settings.step), 1), 5)
    stride = math.ceil(len(levels) * theta.size / _MOST_STORED)
    all_sums, all_multipliers, thetas = [], [], {}
    for index, level in enumerate(levels):
        chances, pull_back = at(theta)
        all_sums.append(sums := tally.sums(chances))
        all_multipliers.append(multipliers)
        if index % stride == 0 or index == len(levels) - 1:
            thetas[index] = theta
        if index % period == 0:
            values, slopes = lagrangian.linearize(sums, level)
            gradient = tally.gradient(slopes[0] + multipliers @ slopes[1:])
            # An undefined bound is huge, and would stall Adam long after it has gone.
            bounds = values[1:].clip(-1, 1)
        theta = theta - down.step(pull_back(gradient(chances)))
        multipliers = np.maximum(multipliers + up.step(bounds), 0.0)
    return np.array(all_sums), np.array(all_multipliers), thetas
