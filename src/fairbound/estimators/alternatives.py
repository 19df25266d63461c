"""Try other ways to fit, each rehearsed on the candidate rows, so that no attempt is spent."""

import shlex
import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn.base import clone

from fairbound.data.dataset import Dataset
from fairbound.errors import Code, InputError, as_tuple
from fairbound.models.named import ready_model
from fairbound.search.adjusting import find_proxies
from fairbound.search.forecast.rehearsal import Rehearsal, can_rehearse

_MOST_DROPPED = 3
_COLUMNS = ["name", "objective", "disparity", "chance", "settings", "options"]


def compare(model: Any, data: Dataset) -> pd.DataFrame:
    training, split = model._rehearsing(data)
    if not training.problem.plans or not can_rehearse(training):
        raise Code.BAD_SHAPE("Alternatives need `constraints`, and enough rows to train on.")
    found: list[tuple[Any, ...]] = []
    with warnings.catch_warnings(action="ignore"):
        for name, settings, options, changes in _variants(model, training, split.table.columns):
            other = clone(model).set_params(**changes)
            try:
                seen = Rehearsal(other._rehearsing(data)[0], other._learn, len(split.safety))
            except InputError:  # It does not suit this table, or this estimator needs the column.
                continue
            found = found or [("No constraint", seen.plain, seen.plain_value, 0, "", "")]
            found.append((name, *seen.expected, seen.chance * seen.window, settings, options))
    return pd.DataFrame(found, columns=_COLUMNS)


def _variants(model: Any, training: Any, columns: Any) -> Iterator[tuple[str, str, str, Any]]:
    """Each one's name, its parameters and options in words, and the parameters themselves."""
    yield "Your settings", "", "", {}
    kind = training.problem.task.kind
    for name in ("boosted", "scorecard", "logistic", "tree", "forest"):
        estimator = ready_model(kind, name, {})
        if repr(estimator) != repr(model._inner()) or model.optimizer != "auto":
            regression = ", regression=True" * (kind == "regression")
            settings = f"estimator=named_model({name!r}{regression}), optimizer='auto'"
            changes = {"estimator": estimator, "optimizer": "auto"}
            yield f"{name.title()}, adjusted", settings, f"--model {name} --optimizer auto", changes
    proxies = find_proxies(training.one_each, tuple(columns.labels(used=True)))
    aucs = [pair for group in (proxies.groups if proxies else ()) for pair in group.columns]
    ranked = dict(sorted(aucs, key=lambda pair: -pair[1]))
    names = {str(name): name for name in columns.names}
    revealing = [names[name] for name in ranked][:_MOST_DROPPED]
    for gone in (revealing[:count] for count in range(len(revealing) + 1)):
        drop = [*as_tuple(model.drop), *gone]
        name = "One cut-off" + f", without {', '.join(map(str, gone))}" * bool(gone)
        settings = "optimizer='threshold'" + f", drop={drop}" * bool(gone)
        options = "--optimizer threshold" + "".join(f" --drop {shlex.quote(str(n))}" for n in gone)
        yield name, settings, options, {"optimizer": "threshold", "drop": drop}
