"""Read a batch for a monitor from a file, with a model's own decisions."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from fairbound.data.tables.labels import is_condition, labels_from, numbers_from
from fairbound.data.tables.metadata import read_metadata
from fairbound.data.values.dialect import Dialect
from fairbound.data.values.text import MissingColumn, StrPath
from fairbound.errors import Code, InputError
from fairbound.estimators.reading import _recipe, read_for_predict, read_for_verify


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
