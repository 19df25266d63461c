"""The table of trials: its columns, its file, and its means."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fairbound import Code
from fairbound.words import listing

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
