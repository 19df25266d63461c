"""Check a log of decisions, and make one table of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.types import Array
from fairbound.data.coding import as_numbers, code_values
from fairbound.data.dataset import Dataset
from fairbound.data.frames import as_column, as_features, check_aligned, to_pandas
from fairbound.errors import Code
from fairbound.tasks.policy import ALONE
from fairbound.tasks.spec import Spec
from fairbound.words import choices, listing

_DOUBT = 1e-5  # How often true propensities may be refused.
_MOST_GROUPS = 20  # Of one column, within each of which the propensities are checked.
_ANY = -np.inf, np.inf


def as_states(X: Any) -> Any:
    """Features, of which one value per row is a column of states."""
    X = as_features(X)
    return X if X.ndim != 1 else pd.Series(X).infer_objects().to_frame("state")


def log_dataset(
    spec: Spec,
    X: Any,
    actions: Any = None,
    rewards: Any = None,
    *,
    propensities: Any = None,
    episodes: Any = None,
    **roles: Any,
) -> Dataset:
    """The table for `Policy`. Any part of the log may be named among the columns of X."""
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
    chances = _propensities(parts["propensities"], taken, list(data.sensitive.values()))
    y = pd.DataFrame({0: taken.array, 1: steps, 2: chances}).rename(columns={0: taken.name or 0})
    y = pd.concat([y, _rewards(parts["rewards"])], axis=1)

    X = pd.DataFrame(index=y.index) if data.X is None else data.X
    if isinstance(X, pd.DataFrame):
        X, y.index = X.drop(columns=[n for _, names in found.values() for n in names]), X.index
    return replace(data, X=X, y=y)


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
    return pd.DataFrame({n: as_numbers(c, "`rewards`", _ANY) for n, c in table.items()})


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
            message = f"The steps of `episodes` are out of order, going by {name!r}. {fix}"
            raise Code.MISALIGNED(message)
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
            raise Code.AMBIGUOUS(
                f"`{name}` has the columns {listing(every)}, and the actions are "
                f"{listing(values)}. Give each action one column, and name it after that action."
            )
        every = every.set_axis(values, axis=1)
    table = np.column_stack([as_numbers(c, f"`{name}`", (0, 1)) for _, c in every.items()])
    if not np.allclose(table.sum(axis=1), 1, atol=0.02):
        raise Code.BAD_VALUE(f"The columns of `{name}`, one for each action, must add up to 1.")
    places = np.array([[*map(str, every)].index(str(value)) for value in values])
    return table[np.arange(len(codes)), places[codes]], every


def _propensities(given: Any, actions: "pd.Series[Any]", groups: Sequence[Any]) -> Array:
    """Refuse those that the log contradicts.

    One over the propensity, on the rows with some action, averages to the share of rows on which
    that action was possible. So it cannot be over 1, and some action should come up to 1.
    """
    chances, every = chances_taken(given, actions, "propensities")
    if not chances.all():
        raise Code.BAD_VALUE(
            f"`propensities` is 0 in {(chances == 0).sum():,} row(s), and an action that was taken "
            "had some chance. Give that of the logged action, without rounding it."
        )
    codes, values = code_values(actions, "`actions`")
    sets = {"": chances < 1}
    for column in (column for column in groups if column.nunique() <= _MOST_GROUPS):
        owners, names = column.factorize()
        sets |= {f" for {column.name}={n}": sets[""] & (owners == i) for i, n in enumerate(names)}
    bound, delta = INEQUALITIES["gaffke"], _DOUBT / len(sets) / len(values)
    for where, rows in ((w, r) for w, r in sets.items() if r.any() and len(values) <= 100):
        some, taken = chances[rows], codes[rows]
        top = max(1 / some.min(), (len(values) - 1) / (1 - some.max()))
        over, under = np.zeros((2, len(values)), bool)
        for code in range(len(values)):
            shown = np.append(1 / some[taken == code], 0.0)
            counts = np.append(np.ones(len(shown) - 1), max(len(some) - len(shown) + 1, 0))
            over[code] = bound.below(-shown, -1.01, delta=delta, limits=(-top, 0), counts=counts)
            under[code] = bound.below(shown, 0.99, delta=delta, limits=(0, top), counts=counts)
        if over.any() or (under.all() and every is None):
            code = int(over.argmax())
            raise Code.BAD_VALUE(
                f"The log contradicts `propensities`{where}: {values[code]!r} was taken in "
                f"{(taken == code).mean():.1%} of {len(some):,} rows, too "
                f"{'often' if over.any() else 'seldom'} for its propensities, which average "
                f"{some[taken == code].mean():.3g}. Give the true chance of the action taken in "
                "each row or, where not all were possible, a column for each action."
            )
    return chances
