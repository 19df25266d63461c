"""A record of the search for less discriminatory models, made on candidate rows alone."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Alternative(NamedTuple):
    """One way to fit. Its figures are out of sample, and `disparity` is the first constraint's."""

    name: str
    objective: float
    disparity: float
    chance: float
    settings: str  # The parameters that reproduce it.
    options: str  # The same on the command line.


def draw_frontier(table: pd.DataFrame, objective: str, constraint: str, limit: float) -> Figure:
    """Each alternative's objective against its disparity, numbered as in the table."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, likely = figure.add_subplot(), table.chance >= 0.5
    axes.axvline(limit, color="black", linewidth=1, label="Your limit")
    for rows, face, label in (
        (likely, "#0072b2", "Likely to certify"),
        (~likely, "none", "Unlikely, or not tested"),
    ):
        axes.scatter(
            table.disparity[rows],
            table.objective[rows],
            45,
            face,
            edgecolors="#0072b2",
            label=label,
        )
    shown = table.dropna()
    steps = [(shown[n] / (np.ptp(shown[n]) / 20 or 1)).round() for n in ("disparity", "objective")]
    for _, near in shown.groupby(steps):  # Points that all but coincide share a label.
        spot = near.disparity.max(), near.objective.max()
        axes.annotate(", ".join(map(str, near.index + 1)), spot, (5, 5), textcoords="offset points")
    axes.set_xlabel(textwrap.shorten(f"Value under {constraint}", 80), parse_math=False)
    axes.set_ylabel(f"{objective} (lower is better)", parse_math=False)
    axes.margins(0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
