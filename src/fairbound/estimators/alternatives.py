"""Try other ways to fit, each rehearsed on the candidate rows, so that no attempt is spent."""

import shlex
import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn.base import clone

from fairbound.checks import as_tuple
from fairbound.data.dataset import Dataset
from fairbound.errors import Code, InputError
from fairbound.models.named import ready_model
from fairbound.search.alternatives import Alternative
from fairbound.search.forecast.rehearsal import Rehearsal, can_rehearse
from fairbound.search.proxies import find_proxies

_READY = ("boosted", "scorecard", "logistic", "tree", "forest")
_MOST_DROPPED = 3


def compare(model: Any, data: Dataset) -> pd.DataFrame:
    training, split = model._rehearsing(data)
    if not training.problem.plans or not can_rehearse(training):
        raise Code.BAD_SHAPE("Alternatives need `constraints`, and enough rows to train on.")
    found: list[Alternative] = []
    with warnings.catch_warnings(action="ignore"):
        for name, settings, options, changes in _variants(model, training, split.table.columns):
            other = clone(model).set_params(**changes)
            try:
                rows = other._rehearsing(data)[0]
                rehearsal = Rehearsal(rows, other._learn, len(split.safety))
            except InputError:  # It does not suit this table, or this estimator needs the column.
                continue
            if not found:
                found.append(
                    Alternative("No constraint", rehearsal.plain, rehearsal.plain_value, 0, "", "")
                )
            found.append(
                Alternative(
                    name,
                    *rehearsal.expected,
                    rehearsal.chance * rehearsal.window,
                    settings,
                    options,
                )
            )
    return pd.DataFrame(found)


def _variants(
    model: Any, training: Any, columns: Any
) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """Each one's name, its parameters and options in words, and the parameters themselves."""
    yield "Your settings", "", "", {}
    kind = training.problem.task.kind
    for name in _READY:
        estimator = ready_model(kind, name, {})
        if repr(estimator) != repr(model._inner()) or model.optimizer != "auto":
            regression = ", regression=True" * (kind == "regression")
            settings = f"estimator=named_model({name!r}{regression}), optimizer='auto'"
            changes = {"estimator": estimator, "optimizer": "auto"}
            yield f"{name.title()}, adjusted", settings, f"--model {name} --optimizer auto", changes
    proxies = find_proxies(training.one_each, tuple(columns.labels(used=True)))
    ranked = sorted(
        (c for g in (proxies.groups if proxies else ()) for c in g.columns), key=lambda c: -c[1]
    )
    names = {str(name): name for name in columns.names}
    revealing = [names[name] for name in dict.fromkeys(name for name, _ in ranked)][:_MOST_DROPPED]
    for gone in (revealing[:count] for count in range(len(revealing) + 1)):
        drop = [*as_tuple(model.drop), *gone]
        yield (
            "One cut-off" + f", without {', '.join(map(str, gone))}" * bool(gone),
            "optimizer='threshold'" + f", drop={drop}" * bool(gone),
            shlex.join(
                ["--optimizer", "threshold", *(w for n in gone for w in ("--drop", str(n)))]
            ),
            {"optimizer": "threshold", "drop": drop},
        )
