"""Read a later file, a batch to monitor, or the original file again, as a fitted model needs it."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import pandas as pd

from fairbound.data.dataset import Dataset
from fairbound.data.tables.labels import is_condition, labels_from, numbers_from
from fairbound.data.tables.opening import read_metadata
from fairbound.data.tables.reading import read_cases, read_table
from fairbound.data.values.columns import Field
from fairbound.data.values.text import Dialect, MissingColumn, StrPath
from fairbound.errors import Code, InputError
from fairbound.records.format1 import tables as format1
from fairbound.tasks.recipe import Recipe
from fairbound.words import listing

_MEANINGS = ("decimal", "date_format")
_FEW_ROWS = 20  # Among these, a column may well be empty.


def read_for_predict(
    model: Any, path: StrPath, *, metadata: StrPath | None = None, **dialect: Any
) -> pd.DataFrame:
    """A model's columns in a file, each read as it was in training.

    Further arguments are fields of `Dialect`. What a cell means carries over from the fit, and how
    that file was saved does not. Categories that the model does not know get a warning.
    """
    first = _recipe(model).dialect if hasattr(model, "recipe_") else Dialect()
    columns, schema = model.columns_, model.columns_.schema
    dialect["missing"] = (*first.missing, *dialect.get("missing", ()))
    meanings = {} if schema else {name: getattr(first, name) for name in _MEANINGS}
    options: dict[str, Any] = {"metadata": metadata, "dialect": Dialect(**meanings | dialect)}
    if not (columns.framed and columns.used):
        return read_table(path, **options)
    if schema is None:
        X = format1.read_later(model, path, **options)
    else:
        X = read_cases(path, only=(), fields=_fields(model), **options)[0]
    X = columns.select(X.rename(columns={str(name): name for name in columns.names}))
    if len(X) > _FEW_ROWS and len(empty := X.columns[X.isna().all()]):
        warnings.warn(f"The model uses {listing(empty)}, which no row has filled.", stacklevel=2)
    for name, unknown in schema.unknown(X) if schema else ():
        rare = f"Column {name!r} has values that training seldom or never saw"
        found = f"{len(unknown):,} of {len(X):,} rows: {listing(unknown.unique(), most=5)}"
        warnings.warn(f"{rare}, in {found}. They count as missing.", stacklevel=2)
    return pd.DataFrame(X)


def _fields(model: Any) -> dict[str, Field]:
    names, schema = model.columns_.labels(used=True), model.columns_.schema
    return dict(zip(names, schema.fields, strict=True)) if schema else {}


def read_for_verify(
    model: Any,
    path: StrPath,
    *,
    safety: StrPath | None = None,
    split: StrPath | None = None,
    metadata: StrPath | None = None,
    units: str | None = None,
    **dialect: Any,
) -> Dataset:
    """The table that a model was fitted on, read as it was then unless `dialect` says otherwise.

    Raises `Mismatch` if the file lacks what the fit had.
    """
    from fairbound.records.verifying import OTHER_TABLE, Mismatch

    recipe, names = _recipe(model), model.columns_.names
    options: dict[str, Any] = {"safety": safety, "split": split}
    if recipe.target is None:
        message = "This model was fitted on labels with no name, so verify it in Python."
        raise Code.MISSING_COLUMN(message)
    if recipe.split_by and not options[recipe.split_by]:
        message = f"This model was fitted with `{recipe.split_by}`. Give that file here too."
        raise Code.MISSING_SETTING(message)
    toolkit = recipe.metadata if metadata is None else read_metadata(metadata)
    recipe = replace(recipe, dialect=replace(recipe.dialect, **dialect), metadata=toolkit)
    recipe = replace(recipe, units=units or recipe.units)
    if model.columns_.framed and not hasattr(model, "recipe_"):
        options |= {"only": list(map(str, names)), "fields": _fields(model)}
    try:
        old = model.certificate_.format == 1
        data = format1.read(model, recipe, path, **options) if old else recipe.read(path, **options)
    except InputError as error:
        if error.code == "unreadable-file":
            raise
        raise Mismatch("mismatch", f"{OTHER_TABLE}. {error}") from error
    # Python may have had labels of any type.
    labels = {str(label).casefold(): label for label in getattr(model, "classes_", ())}
    if hasattr(model, "recipe_") or not labels:
        return data
    return replace(data, y=data.y.map(lambda label: labels.get(str(label).casefold(), label)))


def _recipe(model: Any) -> Recipe:
    """The recipe in a model. For one fitted in Python, what its settings tell."""
    if (stored := getattr(model, "recipe_", None)) is not None:
        return msgspec.convert(format1.recipe(stored) if "roles" in stored else stored, Recipe)
    spec = model._spec()
    texts, numbers = [s.text for s in spec.everything], spec.target.reads_numbers
    units = model.certificate_.units and model.certificate_.units.column
    return Recipe(texts=texts, target=model.certificate_.target, numbers=numbers, units=units)


def read_for_monitor(
    model: Any, path: StrPath, *, target: Any = None, units: Any = None, **options: Any
) -> dict[str, Any]:
    """The arguments of `Monitor.update` for a file, which is read as by `read_for_predict`.

    The outcomes, if it has any, and the units are by default in the columns that the fit used.
    The model's training table is refused.
    """
    X, recipe = read_for_predict(model, path, **options), _recipe(model)
    if len(X) == model.certificate_.rows and _fitted_on(model, path, **options):
        message = f"The model was fitted on {str(path)!r}, which would flatter it. Give later rows."
        raise Code.REPEATED_UNITS(message)
    metadata = options.pop("metadata", None)
    recipe = replace(recipe, target=target or recipe.target, units=units or recipe.units)
    dialect = Dialect(**{"missing": recipe.dialect.missing, **options})
    recipe = replace(recipe, dialect=dialect, metadata=metadata and read_metadata(metadata))
    try:
        table = recipe._read(path, only=())[1]
    except MissingColumn:  # Without outcomes, that is. Any other column is missed again.
        table = replace(recipe, target=target)._read(path, only=())[1]
    y: Any = table.get(recipe.target)
    if y is None or y.isna().all():
        y = None
    elif recipe.numbers or is_condition(recipe.positive):
        y = numbers_from(y) if recipe.numbers else labels_from(y, recipe.positive)[0]
    else:
        labels = {str(label).casefold(): label for label in model.classes_}
        y = y.map(lambda label: labels.get(str(label).casefold(), label))
    if getattr(model, "randomized", False):
        found = {"y_true": y, "y_pred": pd.DataFrame(model.predict_proba(X), None, model.classes_)}
    else:
        found = {"y_true": y, "y_pred": model.predict(X)}
    groups = {name: table.get(name, [0] * len(X)) for name in recipe.sensitive}
    return found | {"sensitive_features": groups, "units": table.get(recipe.units)}


def _fitted_on(model: Any, path: StrPath, **options: Any) -> bool:
    recipe, saved = _recipe(model), model.certificate_
    with suppress(InputError):
        data = recipe.read(path) if recipe.split_by else read_for_verify(model, path, **options)
        checked = saved.format == 1 and hasattr(model, "recipe_") and not recipe.split_by
        labels = model._spec().target.with_labels(data.y)[1]
        return checked or bool(data.identity(labels) == saved.fingerprint)
    return False
