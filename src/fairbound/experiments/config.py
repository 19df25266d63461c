"""An experiment described by a TOML file."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from fairbound import Code, InputError, Recipe, Spec
from fairbound.errors import as_tuple, check_choice, check_keys
from fairbound.experiments.learners import make_learners
from fairbound.experiments.plotting import TRIALS, PlotOptions, plot_experiment, read_trials
from fairbound.experiments.running import LOG, run_experiment
from fairbound.experiments.schedule import JOURNAL
from fairbound.tables import Dialect, atomic_path, check_output

_KEY_OF = {"pos_label": "positive", "safety": "held_out", "random_state": "seed", "y": "target"}


class _Config(msgspec.Struct):
    """The keys about files. Any other is an argument of `run_experiment`, which checks it."""

    data: str
    constraints: list[str]
    metadata: str | None = None
    target: str | None = None
    positive: str | int | float | bool | None = None
    sensitive: list[str] = []
    drop: list[str] = []
    dialect: dict[str, Any] = {}
    held_out: float | str = 0.33
    out: str = "results"
    plot: PlotOptions = msgspec.field(default_factory=PlotOptions)


def run_config(
    path: str | PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    plot_only: bool = False,
    formats: Iterable[str] = (),
) -> pd.DataFrame:
    """Run the experiment in a TOML file, and write ``trials.csv`` and ``figure.png``.

    Returns the trials, whose ``attrs["files"]`` lists the paths of the table and the figures.

    Parameters
    ----------
    path : path
        The file. Paths in it are relative to it.
    workers, scheduler
        As for `run_experiment`.
    plot_only : bool
        Draw the stored results again, without reading the data or running anything.
    formats : list of {"png", "pdf", "svg"}
        Further formats for the figure.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "rows.csv").write_text("x,y\\n" + "0,no\\n1,yes\\n" * 100)
    >>> keys = 'data="rows.csv"', 'target="y"', 'constraints=["ERR <= 0.2"]', "fractions=[1]"
    >>> _ = (folder / "study.toml").write_text("\\n".join([*keys, "trials=2"]))
    >>> run_config(folder / "study.toml", workers=1).returned.tolist()
    [True, True]
    """
    file = Path(path)
    suffixes = [check_choice("format", name, ("png", "pdf", "svg")) for name in ("png", *formats)]
    try:
        keys = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        config = msgspec.convert(keys, _Config)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        if key := re.search(r"missing required field `(\w+)`", str(error)):
            raise Code.MISSING_SETTING(f"{str(file)!r} needs the key {key[1]!r}.", key[1]) from None
        message = f"Cannot read {str(file)!r} as an experiment's TOML: {error}"
        raise Code.UNREADABLE_FILE(message.replace("`", "'")) from None
    out, named = file.parent / config.out, (config.data, config.metadata, config.held_out)
    figures = [out / f"figure.{suffix}" for suffix in dict.fromkeys(suffixes)]
    inputs = [file, *(file.parent / name for name in named if isinstance(name, str))]
    for output in (out / TRIALS, out / JOURNAL, *figures) if out.is_dir() else ():
        check_output(output, inputs)
    try:
        run = {"out": out, "workers": workers, "scheduler": scheduler}
        trials = read_trials(out) if plot_only else _run(config, keys, file.parent, run)
    except InputError as error:  # Name the file's keys, where the library names its parameters.
        message = re.sub(r"`(\w+)([^`]*)`", lambda m: _KEY_OF.get(m[1], m[1]) + m[2], str(error))
        raise type(error)(error.code, message, error.parameter) from None
    figure = plot_experiment(trials, **msgspec.structs.asdict(config.plot))
    for target in figures:
        with atomic_path(target) as temporary:
            figure.savefig(temporary)
    trials.attrs["files"] = [str(name) for name in (out / TRIALS, *figures)]
    return trials


def _run(config: _Config, keys: dict[str, Any], folder: Path, run: dict[str, Any]) -> pd.DataFrame:
    passed = {key: value for key, value in keys.items() if key not in config.__struct_fields__}
    settings = {field.name for field in fields(Spec)} - {*_KEY_OF, "measures"}
    arguments = {"models", "baselines", "fractions", "trials", "performance", "seed", *LOG}
    check_keys(passed, {*config.__struct_fields__, *settings, *arguments})
    check_keys(config.dialect, [field.name for field in fields(Dialect)])
    spec = Spec(pos_label=config.positive, **{key: keys[key] for key in keys.keys() & settings})
    try:
        dialect = msgspec.convert(config.dialect, Dialect)
    except msgspec.ValidationError as error:
        raise Code.BAD_SETTING(f"In [dialect]: {error}", "dialect") from None
    metadata = folder / config.metadata if config.metadata else None
    roles = dict[str, Any](target=config.target, sensitive=config.sensitive, metadata=metadata)
    apart = folder / config.held_out if isinstance(config.held_out, str) else None
    data = Recipe.of(spec, dialect=dialect, **roles).read(folder / config.data, safety=apart)

    # A misspelt name should not wait for the end of a long run.
    learners = make_learners(keys.get("models", "logistic"), keys.get("baselines", ()), spec)
    measure = keys.get("performance", spec.target.performance)
    config.plot.check([*learners, *config.constraints, measure])
    run["held_out"] = config.held_out if apart is None else data.safety_rows
    logged = [name for key in LOG for name in as_tuple(keys.get(key))]
    passed |= {**data.settings, "drop": [n for n in data.settings["drop"] if n not in logged]}
    return run_experiment(data, constraints=config.constraints, **passed, **run)
