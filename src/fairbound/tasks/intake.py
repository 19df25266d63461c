"""The one way from settings and a table to a split. Bad input raises here, before any training."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from msgspec import structs
from scipy import sparse

from fairbound.core.auditing import has_little_entropy
from fairbound.core.evidence import Seed
from fairbound.core.split import Split
from fairbound.core.types import Array
from fairbound.data.dataset import Dataset
from fairbound.data.frames import factorize, plain, take
from fairbound.data.repeats import check_repeats, row_kinds
from fairbound.data.values.columns import Field
from fairbound.data.values.schema import Schema, describe
from fairbound.data.withholding import Columns, choose_columns, gives_away, is_identifier
from fairbound.errors import Code, as_tuple
from fairbound.tasks.sample import Sample, make_sample
from fairbound.tasks.spec import Spec
from fairbound.words import choices, listing

_FEW_RUNS = 8
_SCREENED, _TOLD = 200_000, 10_000  # Candidate rows that show identifiers, and give-aways.
_MOST_GROUPS = 20  # Past this many, the values of a sensitive column are amounts.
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
        raise Code.BAD_SHAPE(f"The table has {len(data.y)} sample(s), and a fit needs more.", "X")
    data = data.with_groups(spec.columns)
    task, labels = spec.target.with_labels(data.y)
    _check_target_is_not_a_feature(data.X, data.y)
    identity = data.identity(task.identifying(data.y, labels))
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
        tested = data.safety_rows
        if tested is not None and len(both := np.intersect1d(units[tested], units[~tested])):
            message = f"{len(both):,} of the `units` have both safety rows and training rows."
            raise Code.REPEATED_UNITS(f"{message} Put all of a unit's rows on one side.")
    elif data.units is not None and sample.problem.plans and 0 not in data.X.shape:
        check_repeats(data.X, labels, data.sensitive, data.safety_rows)

    fraction = spec.fraction if sample.problem.plans else 0.0
    split = by_unit(Split.draw(sample, Seed(spec.seed, identity), fraction, data.safety_rows))
    if not spec.is_tuned and data.safety_rows is None:
        split = replace(split, candidates=np.arange(len(labels)))  # A plain fit keeps their order.
    columns = _choose_columns(split, data, raw)
    if len(tried := split.candidates[:200]):
        sample.own_values(tried)(sample.rows.labels[tried])  # A faulty measure raises now.
    return replace(split, table=replace(sample, columns=columns))


def by_unit(split: Split[Sample]) -> Split[Sample]:
    """Put each unit's candidate rows side by side, so that a slice of them holds whole units."""
    if split.table.units is None:
        return split
    owners = pd.factorize(split.table.units[split.candidates])[0]
    places = np.random.default_rng(split.seed.random_state).permutation(owners.max(initial=0) + 1)
    return replace(split, candidates=split.candidates[np.argsort(places[owners], kind="stable")])


def _is_predictable(X: Any, labels: Array) -> bool:
    """Whether a table is a few runs of identical rows, whose hash is no fresh draw."""
    if np.count_nonzero(labels[1:] != labels[:-1]) >= _FEW_RUNS or 0 in X.shape:
        return False
    kinds = row_kinds(X) * 2 + np.append(0, labels[1:] != labels[:-1]).cumsum() % 2
    runs = np.diff(np.flatnonzero(np.diff(kinds, prepend=-1, append=-1)))
    return len(runs) <= _FEW_RUNS and has_little_entropy(np.zeros_like(runs), runs)


def _choose_columns(split: Split[Sample], data: Dataset, raw: bool) -> Columns:
    spec, candidates = split.table.problem.spec, split.candidates
    withheld = data.sensitive if spec.group_blind or spec.optimizer == "threshold" else {}
    allowed, ids = as_tuple(spec.allow), data.unit_columns()
    if split.table.log and isinstance(data.X, pd.DataFrame):
        named = tuple(data.X.columns)
        if {*named} <= {*withheld, *as_tuple(spec.drop), *ids}:  # A policy may treat all alike.
            return Columns(named, (), framed=True)
    columns = choose_columns(data.X, withheld, candidates, as_tuple(spec.drop), ids)
    if absent := [name for name in allowed if name not in columns.names]:
        fix = choices(str(absent[0]), columns.names)
        raise Code.MISSING_COLUMN(f"`allow` has {absent[0]!r}, which is no column. {fix}")
    if not columns.names or data.fields is None or sparse.issparse(data.X):
        return columns
    if (units := split.table.units) is not None:  # One person's many rows make no category.
        candidates = candidates[np.sort(np.unique(units[candidates], return_index=True)[1])]
    names = [columns.names[index] for index in columns.used]
    fields: dict[Any, Field] = {}
    if columns.framed:
        fields = {n: data.fields.get(n) or describe(data.X[n], parse=raw) for n in names}
    screened, groups = candidates[:_SCREENED], _groups(split.table, withheld, candidates[:_TOLD])
    table = pd.DataFrame(columns.select(take(data.X, screened))).set_axis(names, axis=1)
    unwanted = [
        name
        for name, column in table.items()
        if name not in allowed
        if (raw and fields and is_identifier(column, fields[name], screened))
        or (groups and gives_away(column.iloc[:_TOLD], groups))
    ]
    if len(unwanted) == len(names):
        raise Code.WITHHELD_COLUMN(
            f"Name a column in `allow`: the only ones left, {listing(unwanted)}, give a group away "
            "or hold identifiers or free text, and are withheld.",
            "allow",
        )
    used = tuple(index for index in columns.used if columns.names[index] not in unwanted)
    columns = replace(columns, used=used)
    if not fields:
        return columns
    for name in fields.keys() & data.sensitive.keys():
        most = _MOST_GROUPS if fields[name].kind == "number" else 5 * _MOST_GROUPS
        if (values := data.X[name].dropna().unique()).size <= most:
            fields[name] = structs.replace(fields[name], groups=tuple(map(plain, values.tolist())))
    missing = data.recipe["dialect"]["missing"] if data.recipe else ()
    kept = [field for name, field in fields.items() if name not in unwanted]
    training = columns.select(data.X).iloc[candidates]
    return replace(columns, schema=Schema.learn(training, kept, closed=raw, missing=missing))


def _groups(sample: Sample, withheld: Mapping[str, Any], rows: Array) -> list[Array]:
    """Whether some rows are in each group that no column should state."""
    found = [group.mask[sample.rows.profiles[rows]] for group in sample.problem.groups if withheld]
    for name in withheld.keys() - sample.problem.profiles.columns.keys():
        codes, values = factorize(withheld[name].iloc[rows])
        found += [codes == code for code in range(len(values)) if len(values) <= _MOST_GROUPS]
    # Each has its opposite tried too, so the second of two adds nothing.
    large = [inside for inside in found if len(rows) / 25 <= inside.sum() < len(rows)]
    return large[:1] if len(large) == 2 and (large[0] != large[1]).all() else large


def _check_target_is_not_a_feature(X: Any, y: Any) -> None:
    for name, column in y.items() if isinstance(y, pd.DataFrame) else [(y.name, y)]:
        named = isinstance(X, pd.DataFrame) and isinstance(name, str) and name in X
        if named and X[name].equals(column):
            message = f"`X` holds the target column {name!r}, so the model would learn to copy it."
            raise Code.BAD_VALUE(f"{message} Pass X.drop(columns={name!r}).")


def warn_of_copies(training: Sample) -> None:
    """Point out a column of a file that is the target under another name."""
    some = training.labelled.take(slice(_COMPARED))
    codes = pd.factorize(some.y)[0]
    if some.log or len(codes) < _TELLING or len(codes) - np.bincount(codes).max() < _TELLING / 2:
        return
    for name, column in some.X.items():
        recodes = codes.max() < len(codes) / 2 and (column.factorize()[0] == codes).all()
        if recodes or column.tolist() == some.y.tolist():
            fix = "Unless it is known when the decision is made, leave it out with `drop`."
            warnings.warn(f"Column {name!r} gives the target away. {fix}", stacklevel=4)
