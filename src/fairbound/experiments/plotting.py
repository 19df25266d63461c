"""The table of trials, its means, and their plots against the number of training rows."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd

from fairbound import Code
from fairbound.errors import check_choice
from fairbound.words import choices, listing

TRIALS = "trials.csv"
BASELINE = " (baseline)"  # Ends the name of every baseline.
_LEARNER = {"constraint": str, "model": str, "baseline": bool}
_DRAW = {"fraction": float, "rows": "int64", "trial": "int64"}
_VERDICTS = {"returned": bool, "violated": bool, "violated_held_out": "boolean"}
_FIGURES = {"performance": float, "value": float, "value_held_out": float, "seconds": float}
_NOTES = {"reason": str, "delta": float, "measure": str, "fallback": str}
COLUMNS: dict[str, Any] = {**_LEARNER, **_DRAW, **_VERDICTS, **_FIGURES, **_NOTES}
_TEXT = [name for name, kind in COLUMNS.items() if kind is str]
_QUOTED = r"^'(?='*[=+\-@\t\r])"  # The apostrophe that keeps a spreadsheet from running a cell.
_MEANS = ["performance", *_VERDICTS, "seconds"]
if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with colour blindness can tell apart, and two darker ones.
_COLOURS = ("#0072B2", "#009E73", "#D55E00", "#CC79A7", "#E69F00", "#56B4E9", "#5D3A9B", "#7F5539")
_MARKERS = "os^DvPX<>*h"
_INK = "#333333"
_PLACES = {"pool": "the pool", "held_out": "the held-out rows"}


def read_trials(path: str | PathLike[str]) -> pd.DataFrame:
    """Read an experiment's `out` folder, or its ``trials.csv``, as `run_experiment` returned it.

    Examples
    --------
    >>> read_trials("nowhere")
    Traceback (most recent call last):
    fairbound.core.errors.InputError: There are no results at 'nowhere'. ...
    """
    file = Path(path, TRIALS) if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise Code.UNREADABLE_FILE(f"There are no results at {str(path)!r}. Finish the run first.")
    # Python's float reads back every digit, which the parser of some versions of pandas does not.
    exact = {name: lambda text: float(text or "nan") for name in COLUMNS if COLUMNS[name] is float}
    kinds = {name: kind for name, kind in COLUMNS.items() if name not in exact}
    gaps = {name: [""] for name in kinds if name not in _TEXT}
    trials = pd.read_csv(file, dtype=kinds, converters=exact, keep_default_na=False, na_values=gaps)
    check_trials(trials)
    return trials.replace(dict.fromkeys(_TEXT, _QUOTED), "", regex=True)


def check_trials(trials: pd.DataFrame) -> None:
    if (missing := [name for name in COLUMNS if name not in trials]) or trials.empty:
        lack = listing(missing) or "rows"
        raise Code.BAD_SHAPE(f"The results lack {lack}. Use a table from run_experiment.")


def summarize_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Means over trials, and their standard errors: the numbers behind the figure.

    The `trials` come from `run_experiment` or `read_trials`. Each `constraint`, `model` and number
    of `rows` gets a row with its number of `trials`, and the means of `performance`, `returned`,
    `violated`, `violated_held_out` and `seconds`, each beside its error, as in `performance_se`.

    Examples
    --------
    >>> from fairbound.experiments import run_experiment
    >>> X, y = [[0], [1]] * 200, [0, 1] * 200
    >>> trials = run_experiment(X, y, constraints="ERR <= 0.2", models="tree", fractions=[0.02, 1],
    ...                         trials=2, workers=1, progress=False)
    >>> summarize_trials(trials)[["rows", "trials", "returned", "returned_se"]]
       rows  trials  returned  returned_se
    0     5       2       0.0          0.0
    1   268       2       1.0          0.0
    """
    numbers = trials.astype(dict.fromkeys(_MEANS, float))
    groups = numbers.groupby(["constraint", "model", "rows"], sort=False)
    columns = {"trials": groups.size()}
    for name in _MEANS:
        columns |= {name: groups[name].mean(), f"{name}_se": groups[name].sem()}
    return pd.DataFrame(columns).reset_index()


class PlotOptions(msgspec.Struct, forbid_unknown_fields=True):
    """The options of `plot_experiment`."""

    labels: Mapping[str, str] = {}
    order: Sequence[str] = ()
    title: str | None = None
    unsolved: str = "fallback"
    violations: str = "pool"

    def check(self, known: Iterable[str]) -> None:
        """Raise unless they suit results with these models, constraints and measure."""
        check_choice("unsolved", self.unsolved, ("fallback", "omit"))
        check_choice("violations", self.violations, _PLACES)
        names = dict.fromkeys(known)
        for key in ("labels", "order"):
            if wrong := [name for name in getattr(self, key) if name not in names]:
                fix = choices(wrong[0], names)
                raise Code.BAD_SETTING(f"{wrong[0]!r} in `{key}` is not in the experiment. {fix}")


def plot_experiment(
    trials: pd.DataFrame | str | PathLike[str],
    *,
    labels: Mapping[str, str] | None = None,
    order: Sequence[str] = (),
    title: str | None = None,
    unsolved: str = "fallback",
    violations: str = "pool",
) -> "Figure":
    """A Matplotlib figure with a row of three panels for each constraint.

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

    table = trials if isinstance(trials, pd.DataFrame) else read_trials(trials)
    check_trials(table)
    names, measure = dict(labels or {}), table.measure.iloc[0]
    options = PlotOptions(names, order, title, unsolved, violations)
    options.check([*table.model, *table.constraint, measure])
    found = table.model.unique(), table.constraint.unique()
    models, constraints = (sorted(f, key=lambda name: [*order, name].index(name)) for f in found)
    styles = _styles(models, set(table.model[table.baseline]))
    kept = table.performance.where(table.returned | (unsolved == "fallback"))
    means = summarize_trials(table.assign(performance=kept)).sort_values("rows")
    panels = {
        "performance": names.get(measure, measure[:1].upper() + measure[1:]),
        "returned": "Solution rate",
        "violated" if violations == "pool" else "violated_held_out": "Violation rate",
    }

    height = 2.7 * len(constraints) + 1 + 0.25 * (len(models) // 3) + 0.35 * bool(title)
    figure = Figure(figsize=(11, height), dpi=150, layout="constrained")
    grid = figure.subplots(len(constraints), 3, sharex=True, sharey="col", squeeze=False)
    for row, constraint in zip(grid, constraints, strict=True):
        for axes, (column, label) in zip(row, panels.items(), strict=True):
            _panel(axes, means[means.constraint == constraint], column, styles)
            axes.set(xlabel="Training rows" * (constraint == constraints[-1]), ylabel=_text(label))
        heading = textwrap.fill(names.get(constraint, constraint), 110, max_lines=2)
        row[1].set_title(_text(heading), size=11, weight="bold")
        delta = table.delta[table.constraint == constraint].iloc[0]
        row[2].axhline(delta, color=_INK, linestyle=":", linewidth=1.2)
        row[2].text(1.01, delta, f"δ = {delta:g}", size=9, transform=row[2].get_yaxis_transform())
    texts = [*(_text(names.get(model, model)) for model in models), "Allowed violation rate, δ"]
    legend = figure.legend(row[2].lines, texts, loc="outside upper center", ncols=3, frameon=False)
    legend.set_title(_text(title or ""))
    legend.get_title().set(size=13, weight="bold")
    figure.supxlabel(_caption(table, unsolved, violations), fontsize=8.5, color=_INK)
    return figure


def _text(text: str) -> str:
    """Keep Matplotlib from reading the user's text as mathematics."""
    return text.replace("$", r"\$")


def _styles(models: list[str], baselines: set[str]) -> dict[str, dict[str, Any]]:
    """A baseline is dashed and hollow, in the colour of the certified model of its name.

    Rates often coincide, at 0 or 1. Later lines are thinner or dashed out of step, to hide none.
    """
    kinds = {model: model.removesuffix(BASELINE) for model in models}
    distinct, styles = list(dict.fromkeys(kinds.values())), {}
    for model, kind in kinds.items():
        place, plain = distinct.index(kind), model in baselines
        turn = [other for other in models if (other in baselines) == plain].index(model) % 3
        colour, marker = _COLOURS[place % len(_COLOURS)], _MARKERS[place % len(_MARKERS)]
        hollow = {"markersize": 5, "mfc": "none", "linestyle": (2 * turn, (3, 3)), "linewidth": 1.1}
        solid = {"markersize": (6, 4, 3.2)[turn], "linewidth": (2.2, 1.6, 1.1)[turn], "zorder": 3}
        styles[model] = {"color": colour, "marker": marker, **(hollow if plain else solid)}
    return styles


def _panel(axes: Any, means: pd.DataFrame, column: str, styles: dict[str, dict[str, Any]]) -> None:
    for model, style in styles.items():
        rows, mean, error = means[means.model == model][["rows", column, f"{column}_se"]].T.values
        axes.semilogx(rows, mean, label=_text(model), markeredgewidth=0.8, **style)
        axes.fill_between(rows, mean - error, mean + error, color=style["color"], alpha=0.15, lw=0)
    axes.tick_params(labelbottom=True, labelleft=True, labelsize=9)
    axes.grid(alpha=0.3, linewidth=0.7)
    axes.spines[["top", "right"]].set_visible(False)
    if column != "performance":
        axes.set_ylim(-0.04, 1.04)


def _caption(table: pd.DataFrame, unsolved: str, violations: str) -> str:
    scored = "is left out of performance"
    if unsolved == "fallback":
        scores = table.performance[~table.returned]
        score = f" ({scores.iloc[0]:.3f})" if len(scores) else ""
        scored = f"scores as always predicting {table.fallback.iloc[0]}{score}"
    count = table.trial.nunique()
    shown = f"Means of {count} trials, with bands of one standard error"
    return _text(
        f"{shown if count > 1 else 'One trial'}. Performance is measured on the held-out rows, "
        f"and violations on {_PLACES[violations]}.\n"
        f"A trial without a solution {scored}, and is not a violation."
    )
