"""The one way from settings and a table to a split. Bad input raises here, before any training."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbound.checks import as_tuple
from fairbound.core.auditing import has_little_entropy
from fairbound.core.errors import Code
from fairbound.core.evidence import Seed
from fairbound.core.split import Split
from fairbound.core.types import Array
from fairbound.data.dataset import Dataset
from fairbound.data.identifiers import is_identifier
from fairbound.data.repeats import check_repeats, row_kinds
from fairbound.data.values.schema import Schema, describe
from fairbound.data.withholding import Columns, choose_columns
from fairbound.tasks.sample import Sample, make_sample
from fairbound.tasks.spec import Spec
from fairbound.words import choices, listing

_TRIED_ROWS = 200
_FEW_RUNS = 8
_SCREENED = 200_000  # Candidate rows on which columns are judged.
_COMPARED, _TELLING = 2000, 20  # The most rows compared with the target, and the fewest that tell.
# By table, the seed that a forecast drew. Another draw would test on rows that the forecast read.
_FORECAST_SEEDS: dict[str, int] = {}


def make_split(spec: Spec, data: Dataset, *, raw: bool, forecast: bool = False) -> Split[Sample]:
    """Code the table, split its rows, and pick the estimator's columns from the candidate rows.

    An estimator that takes `raw` tables leaves it to us to find out what their columns hold.
    """
    if data.y is None:
        raise Code.MISSING_SETTING("fit requires y to be passed, but the target y is None.", "y")
    if len(data.y) < 2:
        message = f"The table has {len(data.y)} sample(s), and a fit needs more rows."
        raise Code.BAD_SHAPE(message, "X")
    data = data.with_groups(spec.columns)
    task, labels = spec.target.with_labels(data.y)
    _check_target_is_not_a_feature(data.X, data.y)
    identity = data.identity(labels)
    if spec.random_state == 0 and data.fields is not None and _is_predictable(data.X, labels):
        spec = replace(spec, random_state=None)
    if spec.random_state is None:
        spec = replace(spec, random_state=_FORECAST_SEEDS.get(identity, spec.seed))
        if forecast:
            _FORECAST_SEEDS[identity] = spec.seed
    units = data.unit_codes()
    sample = replace(make_sample(spec, data, task, labels), units=units)
    if units is not None:
        sample = replace(sample, problem=sample.problem.with_units(data.units, units))
        _check_units_are_whole(units, data.safety_rows)
    elif data.units is not None and sample.problem.plans:
        check_repeats(data.X, labels, data.sensitive, data.safety_rows)

    fraction = spec.safety_fraction if sample.problem.plans else 0.0
    split = Split.draw(sample, Seed(spec.seed, identity), fraction, data.safety_rows, units)
    if units is not None:  # Each unit's rows side by side, so that a slice holds whole units.
        owners = pd.factorize(units[split.candidates])[0]
        places = np.random.default_rng(spec.seed).permutation(owners.max(initial=0) + 1)[owners]
        split = replace(split, candidates=split.candidates[np.argsort(places, kind="stable")])
    if not spec.is_tuned and data.safety_rows is None:
        split = replace(split, candidates=np.arange(len(labels)))  # A plain fit keeps their order.
    columns = _choose_columns(spec, data, split.candidates, raw)
    tried = split.candidates[:_TRIED_ROWS]
    if len(tried):
        sample.own_values(tried)(labels[tried])  # A faulty measure should raise before training.
    return replace(split, table=replace(sample, columns=columns))


def _is_predictable(X: Any, labels: Array) -> bool:
    """Whether a table is a few runs of identical rows, whose hash is no fresh draw."""
    if np.count_nonzero(labels[1:] != labels[:-1]) >= _FEW_RUNS:
        return False
    kinds = row_kinds(X) * 2 + np.append(0, labels[1:] != labels[:-1]).cumsum() % 2
    runs = np.diff(np.flatnonzero(np.diff(kinds, prepend=-1, append=-1)))
    return len(runs) <= _FEW_RUNS and has_little_entropy(np.zeros_like(runs), runs)


def _choose_columns(spec: Spec, data: Dataset, candidates: Array, raw: bool) -> Columns:
    withheld = data.sensitive if spec.group_blind or spec.optimizer == "threshold" else {}
    allowed, ids = as_tuple(spec.allow), data.unit_columns()
    columns = choose_columns(data.X, withheld, candidates, as_tuple(spec.drop), ids)
    if absent := [name for name in allowed if name not in columns.names]:
        fix = choices(str(absent[0]), columns.names)
        raise Code.MISSING_COLUMN(f"`allow` has {absent[0]!r}, which is no column. {fix}")
    if not columns.framed or data.fields is None:
        return columns
    if (units := data.unit_codes()) is not None:  # One person's many rows make no category.
        candidates = candidates[np.sort(np.unique(units[candidates], return_index=True)[1])]
    X = columns.select(data.X)
    fields = {name: data.fields.get(name) or describe(c, parse=raw) for name, c in X.items()}
    some = X.iloc[candidates[:_SCREENED]]
    suspects = (n for n in fields if raw and n not in allowed)
    ids = [n for n in suspects if is_identifier(some[n], fields[n], candidates[:_SCREENED])]
    if len(ids) == len(fields):
        raise Code.WITHHELD_COLUMN(
            f"The only columns left, {listing(ids)}, hold identifiers or free text, which are "
            "withheld. Name one in `allow` to use it.",
            "allow",
        )
    used = tuple(index for index in columns.used if columns.names[index] not in ids)
    kept = [field for name, field in fields.items() if name not in ids]
    missing = data.recipe["dialect"]["missing"] if data.recipe else ()
    schema = Schema.learn(X.drop(columns=ids).iloc[candidates], kept, closed=raw, missing=missing)
    return replace(columns, used=used, schema=schema)


def _check_units_are_whole(units: Array, tested: Array | None) -> None:
    if tested is not None and len(both := np.intersect1d(units[tested], units[~tested])):
        raise Code.REPEATED_UNITS(
            f"{len(both):,} of the `units` have rows among both the safety rows and the training "
            "rows. Put all of a unit's rows on one side."
        )


def _check_target_is_not_a_feature(X: Any, y: "pd.Series[Any]") -> None:
    named = isinstance(X, pd.DataFrame) and isinstance(y.name, str) and y.name in X
    if named and X[y.name].equals(y):
        raise Code.BAD_VALUE(
            f"`X` holds the target column {y.name!r}, so the model would learn to copy it. Pass "
            f"X.drop(columns={y.name!r})."
        )


def warn_of_copies(training: Sample) -> None:
    """Point out a column of a file that is the target under another name."""
    some = training.take(slice(_COMPARED))
    codes = pd.factorize(some.y)[0]
    if len(codes) < _TELLING or len(codes) - np.bincount(codes).max() < _TELLING / 2:
        return
    for name, column in some.X.items():
        recodes = codes.max() < len(codes) / 2 and (column.factorize()[0] == codes).all()
        if recodes or column.tolist() == some.y.tolist():
            warnings.warn(
                f"Column {name!r} gives the target away. Unless it is known when the decision is "
                "made, leave it out with `drop`.",
                stacklevel=4,
            )
