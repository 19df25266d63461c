"""The settings of the gradient method, and the record of its descent."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairbound.core.types import Array
from fairbound.errors import bad_setting, check_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        check_whole("iterations", self.iterations, most=100_000)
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
            wanted = f"one number, or one for each of the {constraints} constraint(s)"
            raise bad_setting("multipliers", wanted, self.multipliers)
        return np.full(constraints, given)

    def _first_values(self, fitted: Array, *, probabilities: bool) -> Array:
        """The starting point, in the shape of `fitted`: one column for two classes."""
        if self.start is None:
            return fitted
        shown = fitted[:, 0] if fitted.shape[1] == 1 else fitted
        start = _numbers(self.start(shown.copy()) if callable(self.start) else self.start)
        if np.isnan(start).any() or start.shape not in ((), shown.shape):
            wanted = f"one finite number, or an array of them with shape {shown.shape}"
            raise bad_setting("start", f"{wanted}, in which a callable gets the fitted ones", start)
        if probabilities and not 0 <= start.min() <= start.max() <= 1:
            found = f"values from {start.min():g} to {start.max():g}"
            raise bad_setting("start", "between 0 and 1, as this model's leaves are", found)
        return np.full(shown.shape, start).reshape(fitted.shape)


def _numbers(value: Any) -> Array:
    """The value as floats, with NaN for whatever is not a finite number."""
    with suppress(ValueError):  # Rows of unequal length.
        if (array := np.asarray(value)).dtype.kind in "iuf":
            return np.where(np.isfinite(array), array, np.nan)
    return np.array(np.nan)


@dataclass(frozen=True)
class History:
    """What each iterate did on the candidate rows, with a row for each. Row 0 is the start.

    `objective` is the value of `minimize`. `constraint` says how far each predicted bound is past
    its limit, and `multiplier` holds the Lagrange multipliers. `kept` lists the iterates that were
    handed to the safety test, in order, and `texts` the constraints.
    """

    objective: Array
    constraint: Array
    multiplier: Array
    kept: Array
    texts: tuple[str, ...]

    def plot(self) -> "Figure":
        """Draw the objective, the constraints and the multipliers, with the kept iterates."""
        from matplotlib.figure import Figure

        panels = {"Objective": self.objective}
        if self.texts:
            panels["Predicted bound\npast the limit"] = self.constraint
            panels["Multiplier"] = self.multiplier
        figure = Figure(figsize=(7.5, 1 + 2 * len(panels)), layout="constrained")
        axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axis, (label, values) in zip(axes, panels.items(), strict=True):
            lines = axis.plot(values, color="0.3" if values.ndim == 1 else None)
            dots = axis.plot(self.kept, values[self.kept], "o", color="black", markersize=4)
            axis.set_ylabel(label)
        axes[-1].set_xlabel("Iteration")
        if self.texts:
            axes[1].axhline(0, color="0.5", linestyle="--", linewidth=1)
        handles = [*lines[: len(self.texts)], dots[0]]
        legend = figure.legend(handles, [*self.texts, "Kept"], loc="outside lower center")
        for text in legend.get_texts():
            text.set_parse_math(False)  # A dollar sign in a group's name is not mathematics.
        return figure
