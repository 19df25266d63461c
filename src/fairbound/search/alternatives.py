"""Draw the record of a search for less discriminatory models."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BLUE = "#0072b2"


def draw_frontier(table: pd.DataFrame, objective: str, constraint: str, limit: float) -> Figure:
    """Each alternative's objective against its disparity, numbered as in the table."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, likely = figure.add_subplot(), table.chance >= 0.5
    axes.axvline(limit, color="black", linewidth=1, label="Your limit")
    kinds = (likely, _BLUE, "Likely to certify"), (~likely, "none", "Unlikely, or not tested")
    for rows, face, label in kinds:
        spots = table.disparity[rows], table.objective[rows]
        axes.scatter(*spots, 45, face, edgecolors=_BLUE, label=label)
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
