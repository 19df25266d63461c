"""The settings of the gradient method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbound.checks import bad_setting, check_whole
from fairbound.core.types import Array
from fairbound.errors import Code

_MOST_ITERATIONS = 100_000


@dataclass(frozen=True, kw_only=True)
class KKT:
    """Settings for ``optimizer=KKT(...)``. The defaults are those of ``optimizer="kkt"``.

    Adam descends on the model's leaves or weights, and ascends on one Lagrange multiplier for
    each constraint's predicted bound. No setting affects the guarantee.

    Parameters
    ----------
    multipliers : float or sequence of float
        The first multiplier, for all constraints or for each.
    step, multiplier_step : float
        The step sizes for the model and for the multipliers.
    betas : pair of float
        Adam's decay rates, for the gradient and for its square.
    iterations : int
        The number of steps, at most 100,000.
    start : float, array or callable, optional
        Where to start, in place of the fitted values: leaf probabilities for a tree or a forest,
        leaf log odds for boosted trees, or the intercept and then the weights for logistic
        regression. With more than two classes there is a column for each. A callable is given
        the fitted values and returns new ones.

    Examples
    --------
    >>> KKT(step=0.05, iterations=200).betas
    (0.9, 0.95)
    """

    multipliers: float | Sequence[float] = 0.5
    step: float = 0.005
    multiplier_step: float = 0.005
    betas: tuple[float, float] = (0.9, 0.95)
    iterations: int = 800
    start: Any = None

    def __post_init__(self) -> None:
        check_whole("iterations", self.iterations, most=_MOST_ITERATIONS)
        first, step, ascent = map(_numbers, (self.multipliers, self.step, self.multiplier_step))
        betas, given = _numbers(self.betas), not callable(self.start) and self.start is not None
        for name, valid, need in (
            ("multipliers", first.ndim <= 1 and (first >= 0).all(), "numbers from 0 up"),
            ("step", step.ndim == 0 and step > 0, "a positive number"),
            ("multiplier_step", ascent.ndim == 0 and ascent >= 0, "a number from 0 up"),
            ("betas", betas.shape == (2,) and (betas // 1 == 0).all(), "two numbers in [0, 1)"),
            ("start", not given or np.isfinite(_numbers(self.start)).all(), "finite, or callable"),
        ):
            if not valid:
                raise bad_setting(name, need, getattr(self, name))

    def _first_multipliers(self, constraints: int) -> Array:
        given = _numbers(self.multipliers)
        if given.ndim and len(given) != constraints:
            raise Code.BAD_SETTING(
                f"KKT has {len(given)} `multipliers` for {constraints} constraint(s). Give one "
                "number for all, or one for each."
            )
        return np.full(constraints, given)

    def _first_values(self, fitted: Array, *, probabilities: bool) -> Array:
        """The starting point, in the shape of `fitted`: one column for two classes."""
        if self.start is None:
            return fitted
        shown = fitted[:, 0] if fitted.shape[1] == 1 else fitted
        start = _numbers(self.start(shown.copy()) if callable(self.start) else self.start)
        if np.isnan(start).any() or start.shape not in ((), shown.shape):
            raise Code.BAD_SETTING(
                f"KKT's `start` must be one finite number, or an array of them with shape "
                f"{shown.shape}; got {start!r}. A function, start=lambda fitted: ..., is given "
                "the fitted values in that shape."
            )
        if probabilities and not 0 <= start.min() <= start.max() <= 1:
            raise Code.BAD_SETTING(
                f"KKT's `start` holds this model's leaf probabilities, and runs from "
                f"{start.min():g} to {start.max():g}. Keep it between 0 and 1."
            )
        return np.full(shown.shape, start).reshape(fitted.shape)


def _numbers(value: Any) -> Array:
    """The value as floats, with NaN for whatever is not a finite number."""
    try:
        array = np.asarray(value)
    except ValueError:  # Rows of unequal length.
        return np.array(np.nan)
    if array.dtype.kind not in "iuf":
        return np.array(np.nan)
    return np.where(np.isfinite(array), array, np.nan)
