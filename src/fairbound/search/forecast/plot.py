"""Draw a forecast: what each limit is likely to cost, and the chance that it certifies."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairbound.search.chance import LIKELY
from fairbound.search.forecast.scenarios import LimitForecast

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#555555"
_COLUMNS = 3
_WORTH_DRAWING = 0.1  # Under this chance, the accuracy of a pass is mostly noise.


def draw(
    constraints: Sequence[LimitForecast],
    lines: Mapping[str, float | None],
    measure: str,
    value: Callable[[float], float],
) -> Figure:
    """`lines` are objectives to compare with, and `value` gives an objective in the `measure`."""
    columns = min(len(constraints), _COLUMNS)
    rows = math.ceil(len(constraints) / columns)
    figure = Figure(figsize=(max(5.0 * columns, 6.6), 4.8 * rows + 0.6), layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[2, 1] * rows)
    for index, constraint in enumerate(constraints):
        row, column = divmod(index, columns)
        above = figure.add_subplot(grid[2 * row, column])
        below = figure.add_subplot(grid[2 * row + 1, column], sharex=above)
        _draw_worth(above, constraint, lines, value)
        above.set_ylabel(f"Expected {measure}", parse_math=False)
        _draw_chance(below, constraint)
        for axes in (above, below):
            _mark_limits(axes, constraint)
    found = (axes.get_legend_handles_labels() for axes in figure.axes)
    legend = {
        label: line for lines, labels in found for line, label in zip(lines, labels, strict=True)
    }
    figure.legend(
        legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False
    )
    return figure


def _draw_worth(
    axes: Axes, constraint: LimitForecast, lines: Mapping[str, Any], value: Any
) -> None:
    points = [
        (scenario.limit, value(scenario.objective))
        for scenario in constraint.curve
        if scenario.objective is not None and scenario.chance >= _WORTH_DRAWING
    ]
    axes.plot(*np.array(points).reshape(-1, 2).T, "o-", color=_BLUE, label="Certified model")
    for (label, objective), style in zip(lines.items(), ("--", ":"), strict=True):
        if objective is not None:
            axes.axhline(value(objective), color=_GREY, ls=style, label=label)
    title = textwrap.shorten(constraint.text, 140) + (" (on its own)" if constraint.alone else "")
    axes.set_title(textwrap.fill(title, 52), fontsize=10, parse_math=False)
    axes.tick_params(labelbottom=False)


def _draw_chance(axes: Axes, constraint: LimitForecast) -> None:
    points = [(scenario.limit, scenario.chance) for scenario in constraint.curve]
    axes.plot(*np.array(points).T, "o-", color=_BLUE)
    axes.set(ylim=(-0.06, 1.06), yticks=(0, 0.5, 1), xlabel="Limit", ylabel="Chance to pass")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _mark_limits(axes: Axes, constraint: LimitForecast) -> None:
    axes.axvline(constraint.limit, color="black", linewidth=1, label="Your limit")
    if constraint.tightest_limit is not None:
        label = f"Tightest likely limit ({LIKELY:.0%})"
        axes.axvline(constraint.tightest_limit, color=_ORANGE, linestyle="-.", label=label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
