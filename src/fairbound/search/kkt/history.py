"""The record of a descent, and its plot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairbound.core.types import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
