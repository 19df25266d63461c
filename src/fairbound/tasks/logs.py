"""Check a log of decisions, and make one table of it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.returns import overweight
from fairbound.core.types import Array
from fairbound.data.coding import as_numbers, code_values
from fairbound.data.dataset import Dataset
from fairbound.data.frames import as_column, as_features, check_aligned, factorize, to_pandas
from fairbound.errors import Code, as_tuple
from fairbound.tasks.classification import code_classes
from fairbound.tasks.policy import ALONE, BAND
from fairbound.tasks.spec import Spec
from fairbound.words import choices, listing

_MOST_COLUMNS, _MOST_LEVELS, _MOST_ROWS = 50, 20, 50_000  # By which propensities are checked.


def as_states(X: Any) -> Any:
    """Features, of which one value per row is a column of states."""
    X = as_features(X)
    return X if X.ndim != 1 else pd.Series(X).infer_objects().to_frame("state")


def log_dataset(
    spec: Spec, X: Any, actions: Any = None, rewards: Any = None, **roles: Any
) -> Dataset:
    """The table for `Policy`. Any part of the log may be named among the columns of X."""
    propensities, episodes = roles.pop("propensities", None), roles.pop("episodes", None)
    given = {"actions": actions, "rewards": rewards, "propensities": propensities}
    if isinstance(X, Dataset):
        if isinstance(X.y, pd.DataFrame):  # It has been checked. Episodes may have been redrawn.
            first = X.y.iloc[:, 1] == 0
            return replace(X, units=first.cumsum()) if X.units is None and first.any() else X
        data, given["actions"] = Dataset.of(X, **roles), X.y
    else:
        X = None if X is None else as_states(X)
        data = Dataset.of(X, beside={"actions": _part(actions, X, "actions")[0]}, **roles)
    if absent := [name for name, part in given.items() if part is None]:
        raise Code.MISSING_SETTING(f"A log needs `{absent[0]}`, with a value for each decision.")
    given |= {} if episodes is None else {"episodes": episodes}
    found = {name: _part(part, data.X, name) for name, part in given.items()}
    parts = {name: part for name, (part, _) in found.items()}
    taken = as_column(parts["actions"], "`actions`")
    if np.ndim(parts["propensities"]) == 0:
        parts["propensities"] = np.full(len(taken), parts["propensities"])
    check_aligned(X=data.X, sensitive_features=data.sensitive, **parts)
    if not len(taken):
        raise Code.BAD_SHAPE("The log has no rows.", "actions")

    data, steps = data.with_groups(spec.columns), np.full(len(taken), ALONE)
    if episodes is not None:
        if not isinstance(data.units, pd.Series):
            data = replace(data, units=as_column(parts["episodes"], "`episodes`"))
        elif [data.units.name] != found["episodes"][1]:
            raise Code.CONFLICTING_SETTINGS("Give `episodes` or `units`: an episode is a unit.")
        steps = _steps(data)
        firsts = np.arange(len(steps)) - steps
        groups = {n: c.iloc[firsts].set_axis(c.index) for n, c in data.sensitive.items()}
        data = replace(data, sensitive=groups)
    X = pd.DataFrame(index=range(len(taken))) if data.X is None else data.X
    if isinstance(X, pd.DataFrame):
        X = X.drop(columns=[name for _, names in found.values() for name in names])
    table = pd.DataFrame() if sparse.issparse(X) else pd.DataFrame(X).iloc[:, :_MOST_COLUMNS]
    known = dict(data.sensitive) | {n: c for n, c in table.items() if n not in as_tuple(spec.drop)}
    chances = _propensities(parts["propensities"], taken, steps, known)
    y = pd.DataFrame({0: taken.array, 1: steps, 2: chances}).rename(columns={0: taken.name or 0})
    y = pd.concat([y, _rewards(parts["rewards"])], axis=1)
    return replace(data, X=X, y=y.set_axis(X.index) if isinstance(X, pd.DataFrame) else y)


def _part(given: Any, X: Any, name: str) -> tuple[Any, list[Any]]:
    """A part of the log, and the columns of X that it was named as."""
    names, columns = [given] if isinstance(given, str) else given, getattr(X, "columns", ())
    listed = isinstance(names, list) and len(columns) and len(names) < len(X)
    if not isinstance(given, str) and not (listed and all(isinstance(n, str) for n in names)):
        return to_pandas(given), []
    if absent := [column for column in names if column not in columns]:
        fix = choices(absent[0], columns) if len(columns) else "Give a value for each row."
        raise Code.MISSING_COLUMN(f"`{name}` has {absent[0]!r}, which is no column. {fix}")
    return X[names], names


def _rewards(given: Any) -> pd.DataFrame:
    table = pd.DataFrame(given)
    if table.columns.equals(pd.RangeIndex(table.shape[1])):
        table.columns = pd.Index(["reward", *map(str, table.columns[1:])])
    if table.isna().any(axis=None):
        raise Code.MISSING_VALUE(
            f"`rewards` is missing in {table.isna().any(axis=1).sum():,} row(s). Leaving those out "
            "would bias the test. Fill in the worst reward or, for unfinished episodes, keep "
            "only those that began early enough for all to have reached the horizon."
        )
    anything = -np.inf, np.inf
    return pd.DataFrame({name: as_numbers(c, "`rewards`", anything) for name, c in table.items()})


def _steps(data: Dataset) -> Array:
    """Each row's place in its episode."""
    codes = data.units.factorize()[0]
    if (codes < 0).any():
        raise Code.MISSING_VALUE("`episodes` is missing in some rows. Each needs its episode's id.")
    steps, back = np.arange(len(codes)) - np.searchsorted(codes, codes), np.diff(codes) < 0
    fix = "Sort the rows by episode, and within each by time."
    if back.any():
        episode = data.units.iloc[[back.argmax() + 1]].tolist()[0]
        raise Code.MISALIGNED(f"The steps of {episode!r} in `episodes` are out of order. {fix}")
    # A column that numbers the steps shows their order.
    numbers = data.X.select_dtypes("number").items() if isinstance(data.X, pd.DataFrame) else ()
    for name, column in numbers:
        counted = column.to_numpy(float, na_value=np.nan) - column.min()
        alike = counted.sum() == steps.sum() and (counted != steps).any()
        if alike and (counted[np.lexsort((counted, codes))] == steps).all():
            raise Code.MISALIGNED(f"The steps of `episodes` are out of order by {name!r}. {fix}")
    return np.asarray(steps)


def chances_taken(given: Any, actions: "pd.Series[Any]", name: str) -> tuple[Array, Any]:
    """The chance of each logged action; and a frame with that of every action, if it is given."""
    given = to_pandas(given)
    every = pd.DataFrame(given) if np.ndim(given) == 2 and np.shape(given)[1] > 1 else None
    if every is None:
        return as_numbers(as_column(given, f"`{name}`"), f"`{name}`", (0, 1)), None
    codes, values = code_values(actions, "`actions`")
    if not {*map(str, values)} <= {*map(str, every)}:
        if not every.columns.equals(pd.RangeIndex(len(values))):
            fix = f"Give one for each action, named after it: {listing(values)}."
            raise Code.AMBIGUOUS(f"`{name}` has the columns {listing(every)}. {fix}")
        every = every.set_axis(values, axis=1)
    table = np.column_stack([as_numbers(c, f"`{name}`", (0, 1)) for _, c in every.items()])
    if not np.allclose(table.sum(axis=1), 1, atol=0.02):
        raise Code.BAD_VALUE(f"The columns of `{name}`, one for each action, must add up to 1.")
    table /= table.sum(axis=1, keepdims=True)  # Rounding would compound over an episode.
    places = np.array([[*map(str, every)].index(str(value)) for value in values])
    return table[np.arange(len(codes)), places[codes]], pd.DataFrame(table, columns=every.columns)


def _propensities(given: Any, actions: Any, steps: Array, known: dict[Any, Any]) -> Array:
    """Refuse those that the log contradicts, in all or by a column that was `known` beforehand.

    One over the propensity, on the rows with some action, averages to the share of rows on which
    that action was possible. So it cannot be over 1, and some action should come up to 1.
    """
    chances, every = chances_taken(given, actions, "propensities")
    if not chances.all():
        fix = "An action that was taken had some chance: give that, without rounding it."
        raise Code.BAD_VALUE(f"`propensities` is 0 in {(chances == 0).sum():,} row(s). {fix}")
    codes, values = code_classes(actions, "actions", BAND)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(chances < 1))[:_MOST_ROWS]
    if not len(rows):
        return chances
    ratios = (codes[rows] == np.arange(len(values))[:, None]) / chances[rows]

    def refusal(how: str) -> Exception:
        return Code.BAD_VALUE(
            f"The log contradicts `propensities`: {how}. Give the true chance of the action taken "
            "in each row, unrounded, or a column for each action; and no column set after it."
        )

    if overweight(ratios.mean(axis=0), steps):
        raise refusal(f"they are too small for {len(values)} actions to add up to 1")
    for name, column in {"": pd.Series(0, range(len(codes))), **known}.items():
        if (column := column.iloc[rows]).dtype.kind in "iuf" and column.nunique() > _MOST_LEVELS:
            column = pd.qcut(column, 4, duplicates="drop")
        cells, levels = factorize(column)
        for action, ratio in zip(values, ratios, strict=True):
            if (over := overweight(ratio, steps, cells + 1)).any():
                where = f" where {name} is {[None, *levels][over.argmax()]}" * (name != "")
                raise refusal(f"{action!r} was taken more often than they allow{where}")
    limits = 0, max(ratios.max(), (len(values) - 1) / (1 - chances[rows].max()))
    below = partial(INEQUALITIES["gaffke"].below, limit=0.99, delta=1e-6, limits=limits)
    if every is None and all(map(below, ratios)):
        raise refusal("every action was taken less often than they say")
    return chances
