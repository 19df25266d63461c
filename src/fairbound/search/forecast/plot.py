"""Draw a forecast: what each limit is likely to cost, and the chance that it certifies."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairbound.search.chance import LIKELY

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#555555"
_COLUMNS = 3
_LEAST = 0.1  # Under this chance, the accuracy of a pass is mostly noise.


def draw(constraints: list[Any], lines: dict[str, Any], measure: str, value: Any) -> Figure:
    """`lines` are objectives to compare with, and `value` turns one into the `measure`."""
    columns, rows = min(len(constraints), _COLUMNS), math.ceil(len(constraints) / _COLUMNS)
    figure = Figure(figsize=(max(5.0 * columns, 6.6), 4.8 * rows + 0.6), layout="constrained")
    grid: Any = figure.add_gridspec(rows, columns)
    legend: dict[str, Any] = {}
    for index, constraint in enumerate(constraints):
        above, below = grid[index].subgridspec(2, 1, height_ratios=[2, 1]).subplots(sharex=True)
        useful = (s for s in constraint.curve if s.objective is not None and s.chance >= _LEAST)
        points = np.reshape([(s.limit, value(s.objective)) for s in useful], (-1, 2))
        above.plot(*points.T, "o-", color=_BLUE, label="Certified model")
        for (label, objective), style in zip(lines.items(), ("--", ":"), strict=True):
            if objective is not None:
                above.axhline(value(objective), color=_GREY, ls=style, label=label.capitalize())
        title = textwrap.shorten(constraint.text, 140) + " (on its own)" * constraint.alone
        above.set_title(textwrap.fill(title, 52), fontsize=10, parse_math=False)
        above.set_ylabel(f"Expected {measure}", parse_math=False)
        below.plot(*np.transpose([(s.limit, s.chance) for s in constraint.curve]), "o-", c=_BLUE)
        below.set(ylim=(-0.06, 1.06), yticks=(0, 0.5, 1), xlabel="Limit", ylabel="Chance to pass")
        below.yaxis.set_major_formatter(PercentFormatter(1))
        for axes in (above, below):
            axes.axvline(constraint.limit, color="black", linewidth=1, label="Your limit")
            if constraint.tightest_limit is not None:
                label = f"Tightest likely limit ({LIKELY:.0%})"
                axes.axvline(constraint.tightest_limit, color=_ORANGE, linestyle="-.", label=label)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.25)
        legend |= {line.get_label(): line for line in above.lines}
    figure.legend(handles=legend.values(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def draw_frontier(table: Any, objective: str, constraint: str, limit: float) -> Figure:
    """Each alternative's objective against its disparity, numbered as in the table."""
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
