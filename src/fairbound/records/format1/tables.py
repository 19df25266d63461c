"""How a model of format 1 was read, split and certified. New refusals do not apply to it.

Users' files depend on this module. Whatever changes elsewhere must be frozen here first.
"""

import contextvars
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.evidence import Seed
from fairbound.core.types import Array
from fairbound.data.coding import fingerprint
from fairbound.data.dataset import Dataset
from fairbound.data.tables.labels import numbers_from
from fairbound.data.tables.reading import read_table
from fairbound.data.values.columns import as_serials
from fairbound.data.values.text import FORMAT_1, StrPath
from fairbound.errors import Code
from fairbound.models.portable.model import Portable
from fairbound.models.wrapping import is_a
from fairbound.tasks.recipe import Recipe

# Its best constant did not have to meet the constraints, and its wording is of its own release.
NOT_COMPARED = ("format", "constant", "meaning", "assumptions", "notes")


@dataclass(frozen=True, eq=False)
class _Dataset(Dataset):
    def identity(self, labels: Array) -> str:
        """Every sensitive column counts, even beside a column of X that has its name."""
        return fingerprint(self.X, labels, self.sensitive.values())


def dataset(model: Any, data: Dataset) -> Dataset:
    """The table as it was fingerprinted and grouped: numbers in groups were widened to doubles."""
    groups = {
        name: column.astype(float) if column.dtype in (np.float16, np.float32) else column
        for name, column in data.sensitive.items()
    }
    return replace(
        _Dataset(**vars(data)), X=features(model, data.X), sensitive=groups, units=None, fields=None
    )


def recipe(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Recipe`, from those that the command line stored."""
    roles, option = dict(stored["roles"]), stored["split_by"]
    roles["numbers"] = roles.pop("regression")
    kept = {key: stored[key] for key in ("drop", "group_blind", "dialect", "metadata")}
    return roles | kept | {"split_by": option and option.removeprefix("--")}


def read(model: Any, recipe: Recipe, path: StrPath, **options: Any) -> Dataset:
    """The arguments that `fit` had. Raises if this is another table.

    The command line took dropped columns out, and split by a fingerprint of its own that had them.
    """
    context = contextvars.copy_context()
    context.run(FORMAT_1.set, True)
    data = context.run(recipe.read, path, **options)
    if not hasattr(model, "recipe_"):
        return data
    dropped = data.settings["drop"]
    unread = [name for name in dropped if name not in data.sensitive] if options["safety"] else []
    codes = data.y.to_numpy() if recipe.numbers else data.y.factorize()[0]
    whole = fingerprint(data.X.drop(columns=unread), codes)
    if whole != model.recipe_["fingerprint"]:
        raise Code.BAD_VALUE("A value, a column or the order differs.")
    mask = data.safety_rows
    if mask is None:
        order = Seed(model.certificate_.seed, whole).generator("split").permutation(len(codes))
        mask = np.isin(np.arange(len(codes)), order[: round(len(codes) * model.safety_fraction)])
    return replace(data, X=data.X.drop(columns=dropped), safety_rows=mask)


def features(model: Any, X: Any) -> Any:
    """The command line gave a model its dates as a spreadsheet's numbers."""
    if not hasattr(model, "recipe_") or not isinstance(X, pd.DataFrame):
        return X
    return pd.DataFrame({name: as_serials(column) for name, column in X.items()})


def read_later(model: Any, path: StrPath, **options: Any) -> pd.DataFrame:
    """A model's columns in a later file. It has no schema, so their cells show what they hold."""
    used, stored = model.columns_.labels(used=True), getattr(model, "recipe_", None)
    text, dates = _text_and_dates(getattr(model, "estimator_", None))
    if stored is None:  # In Python, "?" may be a category, and dates are not days.
        return read_table(path, only=used, verbatim=[*text, *dates], **options)
    text = [name for name in used if name in (*text, *stored["text"])]
    X = read_table(path, only=used, text=text, **options)
    return X.assign(**{name: numbers_from(X[name]) for name in used if name not in text})


def _text_and_dates(estimator: Any) -> tuple[list[str], list[str]]:
    """The columns that a ready-made model reads as text, and as dates."""
    if isinstance(estimator, Portable):
        found = estimator.features if "TableEncoder" in estimator.steps else []
        text = [f.name for f in found if any(type(level) is str for level in f.levels or ())]
        return list(dict.fromkeys(text)), [f.name for f in found if f.date]
    encoder: Any = getattr(estimator, "named_steps", {}).get("encode")
    if not is_a(encoder, "TableEncoder"):
        return [], []
    known = encoder.categories_.items()
    text = [encoder.columns_[i] for i, levels in known if any(type(x) is str for x in levels)]
    return text, [encoder.columns_[i] for i in encoder.dates_]
