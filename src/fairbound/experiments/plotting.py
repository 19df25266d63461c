"""The three plots: performance, solution rate and violation rate against training rows."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairbound import Code
from fairbound.checks import check_choice
from fairbound.experiments.results import BASELINE, check_trials, read_trials, summarize_trials
from fairbound.words import choices

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with colour blindness can tell apart, and two darker ones.
_COLOURS = ("#0072B2", "#009E73", "#D55E00", "#CC79A7", "#E69F00", "#56B4E9", "#5D3A9B", "#7F5539")
_MARKERS = "os^DvPX<>*h"
_LEGEND_COLUMNS = 3
_INK = "#333333"
_PLACES = {"pool": "the pool", "held_out": "the held-out rows"}


def plot_experiment(
    trials: pd.DataFrame | str | PathLike[str],
    *,
    labels: Mapping[str, str] | None = None,
    order: Sequence[str] = (),
    title: str | None = None,
    unsolved: str = "fallback",
    violations: str = "pool",
) -> Figure:
    """Draw a row of three panels for each constraint.

    Parameters
    ----------
    trials : pandas.DataFrame or path
        From `run_experiment`, or the folder where it stored them. Filter it to draw less.
    labels : dict, optional
        What to write in place of a model's name, a constraint's text or the measure's name.
    order : list of str
        Models and constraints to put first, in this order.
    title : str, optional
        A heading for the whole figure.
    unsolved : {"fallback", "omit"}
        In the performance panel, whether a trial without a solution scores as a constant
        prediction or is left out.
    violations : {"pool", "held_out"}
        Where violations are counted. The guarantee is about the pool.

    Returns
    -------
    matplotlib.figure.Figure
        Its `axes` run row by row. Save it with `savefig`.

    Examples
    --------
    >>> from fairbound.experiments import run_experiment
    >>> X, y = [[0], [1]] * 200, [0, 1] * 200
    >>> trials = run_experiment(X, y, constraints="ERR <= 0.2", fractions=[0.1, 1], trials=2,
    ...                         workers=1, progress=False)
    >>> [panel.get_ylabel() for panel in plot_experiment(trials).axes]
    ['Accuracy', 'Solution rate', 'Violation rate']
    """
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    table = trials if isinstance(trials, pd.DataFrame) else read_trials(trials)
    check_trials(table)
    names = dict(labels or {})
    known = [*table.model, *table.constraint, *table.measure]
    check_plot(known, labels=names, order=order, unsolved=unsolved, violations=violations)
    models, constraints = (_ordered(table[name], order) for name in ("model", "constraint"))
    styles = _styles(models, set(table.model[table.baseline]))
    kept = table.performance.where(table.returned | (unsolved == "fallback"))
    means = summarize_trials(table.assign(performance=kept))
    measure = table.measure.iloc[0]
    panels = {
        "performance": names.get(measure, measure[:1].upper() + measure[1:]),
        "returned": "Solution rate",
        "violated" if violations == "pool" else "violated_held_out": "Violation rate",
    }

    legend_rows = len(models) // _LEGEND_COLUMNS + 1
    height = 2.7 * len(constraints) + 0.75 + 0.25 * legend_rows + 0.35 * bool(title)
    figure = Figure(
        figsize=(11, height), dpi=150, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.1)
    )
    grid = figure.subplots(len(constraints), 3, sharex=True, sharey="col", squeeze=False)
    for row, constraint in zip(grid, constraints, strict=True):
        for axes, (column, label) in zip(row, panels.items(), strict=True):
            _panel(axes, means[means.constraint == constraint], column, styles)
            axes.set_ylabel(_text(label))
        _heading(row[0], names.get(constraint, constraint))
        delta = _delta_line(row[2], table.delta[table.constraint == constraint].iloc[0])
    for axes in grid[-1]:
        axes.set_xlabel("Training rows")
    _legend(figure, [(names.get(model, model), styles[model]) for model in models], delta, title)
    figure.supxlabel(_caption(table, unsolved, violations), fontsize=8.5, color=_INK)
    return figure


def check_plot(
    known: Iterable[str],
    *,
    labels: Iterable[str] = (),
    order: Iterable[str] = (),
    unsolved: str = "fallback",
    violations: str = "pool",
    title: str | None = None,
) -> None:
    """Raise unless the options suit results with these models, constraints and measure."""
    check_choice("unsolved", unsolved, ("fallback", "omit"))
    check_choice("violations", violations, _PLACES)
    names = dict.fromkeys(known)
    for key, given in (("labels", labels), ("order", order)):
        for name in given:
            if name not in names:
                raise Code.BAD_SETTING(
                    f"`{key}` has {name!r}, which is no model, constraint or measure of this "
                    f"experiment. {choices(name, names)}"
                )


def _ordered(names: Iterable[str], order: Sequence[str]) -> list[str]:
    present = dict.fromkeys(names)
    return [name for name in dict.fromkeys([*order, *present]) if name in present]


def _text(text: str) -> str:
    """Keep Matplotlib from reading the user's text as mathematics."""
    return text.replace("$", r"\$")


def _styles(models: list[str], baselines: set[str]) -> dict[str, dict[str, Any]]:
    """A baseline is dashed and hollow, in the colour of the certified model of its name.

    Rates often coincide, at 0 or 1. Later lines are thinner or dashed out of step, to hide none.
    """
    kinds = {model: model.removesuffix(BASELINE) for model in models}
    places = {kind: place for place, kind in enumerate(dict.fromkeys(kinds.values()))}
    styles = {}
    for model, kind in kinds.items():
        colour, plain = _COLOURS[places[kind] % len(_COLOURS)], model in baselines
        turn = [other for other in models if (other in baselines) == plain].index(model) % 3
        styles[model] = {
            "color": colour,
            "marker": _MARKERS[places[kind] % len(_MARKERS)],
            "markersize": 5 if plain else (6, 4, 3.2)[turn],
            "markerfacecolor": "none" if plain else colour,
            "markeredgewidth": 0.8,
            "linestyle": (2 * turn, (3, 3)) if plain else "-",
            "linewidth": 1.1 if plain else (2.2, 1.6, 1.1)[turn],
            "zorder": 2 if plain else 3,
        }
    return styles


def _panel(axes: Axes, means: pd.DataFrame, column: str, styles: dict[str, dict[str, Any]]) -> None:
    for model, style in styles.items():
        line = means[means.model == model].sort_values("rows")
        mean, error = line[column], line[f"{column}_se"]
        axes.plot(line.rows, mean, label=_text(model), **style)
        axes.fill_between(
            line.rows, mean - error, mean + error, color=style["color"], alpha=0.15, linewidth=0
        )
    axes.set_xscale("log")
    axes.tick_params(labelbottom=True, labelleft=True, labelsize=9)
    axes.grid(color="#E6E6E6", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    if column != "performance":
        axes.set_ylim(-0.04, 1.04)


def _heading(axes: Axes, text: str) -> None:
    lines = textwrap.fill(text, 110, max_lines=2)
    # A blank title makes the room, since a long one would push the panels apart.
    axes.set_title("\n" * lines.count("\n") + " ", fontsize=11, pad=8)
    axes.annotate(
        _text(lines), (0, 1), (0, 8), "axes fraction", "offset points", size=11, weight="bold"
    ).set_in_layout(False)


def _delta_line(axes: Axes, delta: float) -> Any:
    axes.annotate(
        f"δ = {delta:g}", (1, delta), (3, 0), ("axes fraction", "data"), "offset points", size=9
    ).set(verticalalignment="center", color=_INK)
    return axes.axhline(delta, color=_INK, linestyle=":", linewidth=1.2)


def _legend(
    figure: Figure, styles: list[tuple[str, dict[str, Any]]], delta: Any, title: str | None
) -> None:
    from matplotlib.lines import Line2D

    entries = [(Line2D([], [], **style), _text(label)) for label, style in styles]
    entries.append((delta, "Allowed violation rate, δ"))
    # Matplotlib fills a legend column by column, and people read it row by row.
    dealt = [entry for start in range(_LEGEND_COLUMNS) for entry in entries[start::_LEGEND_COLUMNS]]
    figure.legend(
        *zip(*dealt, strict=True),
        loc="outside upper center",
        ncols=_LEGEND_COLUMNS,
        frameon=False,
        handlelength=3,
        title=title and _text(title),
        title_fontproperties={"size": 13, "weight": "bold"},
    )


def _caption(table: pd.DataFrame, unsolved: str, violations: str) -> str:
    scored = "is left out of performance"
    if unsolved == "fallback":
        scores = table.performance[~table.returned]
        score = f" ({scores.iloc[0]:.3f})" if len(scores) else ""
        scored = f"scores as always predicting {table.fallback.iloc[0]}{score}"
    count = table.trial.nunique()
    shown = (
        f"Means of {count} trials, with bands of one standard error" if count > 1 else "One trial"
    )
    return _text(
        f"{shown}. Performance is measured on the held-out rows, and violations on "
        f"{_PLACES[violations]}.\n"
        f"A trial without a solution {scored}, and is not a violation."
    )
