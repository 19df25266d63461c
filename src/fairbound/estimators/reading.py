"""Read a later file, or the original one again, as a fitted model needs it."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import msgspec
import pandas as pd

from fairbound.core.errors import Code, InputError
from fairbound.data.dataset import Dataset
from fairbound.data.tables.dialect import Dialect
from fairbound.data.tables.labels import numbers_from
from fairbound.data.tables.metadata import read_metadata
from fairbound.data.tables.reading import read_table
from fairbound.data.tables.text import StrPath
from fairbound.models.encoding import TableEncoder
from fairbound.records import format1
from fairbound.records.verifying import Mismatch
from fairbound.tasks.recipe import Recipe
from fairbound.words import listing

_MEANINGS = ("decimal", "date_format")
_FEW_ROWS = 20  # Among these, a column may well be empty.
_ANOTHER_TABLE = "This is not the table that the model was fitted on"


def read_for_predict(
    model: Any, path: StrPath, *, metadata: StrPath | None = None, **dialect: Any
) -> pd.DataFrame:
    """A model's columns in a file, each of the kind that it had in training.

    Further arguments are fields of `Dialect`. What a cell means carries over from the fit, and how
    that file was saved does not. Categories that training never saw get a warning.
    """
    recipe, columns, encoder = _recipe(model), model.columns_, _encoder(model)
    dialect["missing"] = (*recipe.dialect.missing, *dialect.get("missing", ()))
    meanings = {name: getattr(recipe.dialect, name) for name in _MEANINGS}
    options: dict[str, Any] = {"metadata": metadata, "dialect": Dialect(**meanings | dialect)}
    if not columns.framed:
        return read_table(path, **options)
    used, categories = columns.labels(used=True), encoder.text_categories() if encoder else {}
    text = [name for name in used if name in recipe.text or name in categories]
    # To a model fitted in Python, "?" may be a category, and dates are not days.
    written = encoder.unparsed() if encoder and not hasattr(model, "recipe_") else []
    X = read_table(path, only=used, text=text, verbatim=written, **options)
    if hasattr(model, "recipe_"):
        X = X.assign(**{name: numbers_from(X[name]) for name in used if name not in text})
    if len(X) > _FEW_ROWS and len(empty := X.columns[X.isna().all()]):
        warnings.warn(f"The model uses {listing(empty)}, which no row has filled.", stacklevel=2)
    for name, known in categories.items():
        if name in X and len(unseen := X[name][~X[name].isin(known)].dropna()):
            warnings.warn(
                f"Column {name!r} has values that training never saw, in {len(unseen):,} of "
                f"{len(X):,} rows: {listing(unseen.unique(), most=5)}. They count as missing.",
                stacklevel=2,
            )
    return X.rename(columns={str(name): name for name in columns.names})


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
        options["only"] = list(map(str, names))
    try:
        old = model.certificate_.format == 1
        data = format1.read(model, recipe, path, **options) if old else recipe.read(path, **options)
    except InputError as error:
        if error.code == "unreadable-file":
            raise
        raise Mismatch("mismatch", f"{_ANOTHER_TABLE}. {error}") from error
    if data is None:
        raise Mismatch("mismatch", f"{_ANOTHER_TABLE}: a value, a column or the order differs.")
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


def _encoder(model: Any) -> TableEncoder | None:
    encoder = getattr(getattr(model, "estimator_", None), "named_steps", {}).get("encode")
    return encoder if isinstance(encoder, TableEncoder) else None
