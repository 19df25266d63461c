"""How a model of format 1 was read, split and certified. New refusals do not apply to it.

Users' files depend on this module. Whatever changes elsewhere must be frozen here first.
"""

import contextvars
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairbound.core.evidence import Seed
from fairbound.core.types import Array
from fairbound.data.dataset import Dataset
from fairbound.data.fingerprint import fingerprint
from fairbound.data.tables.text import KEEPS_TYPES, StrPath
from fairbound.tasks.recipe import Recipe

# Its best constant did not have to meet the constraints, and its wording is of its own release.
NOT_COMPARED = ("format", "constant", "meaning", "assumptions", "notes")


@dataclass(frozen=True, eq=False)
class _Dataset(Dataset):
    def identity(self, labels: Array) -> str:
        """Every sensitive column counts, even beside a column of X that has its name."""
        return fingerprint(self.X, labels, self.sensitive.values())


def dataset(data: Dataset) -> Dataset:
    """The table as it was fingerprinted and grouped: numbers in groups were widened to doubles."""
    groups = {
        name: column.astype(float) if column.dtype in (np.float16, np.float32) else column
        for name, column in data.sensitive.items()
    }
    return replace(_Dataset(**vars(data)), sensitive=groups, units=None)


def recipe(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Recipe`, from those that the command line stored."""
    roles, option = dict(stored["roles"]), stored["split_by"]
    roles["numbers"] = roles.pop("regression")
    kept = {key: stored[key] for key in ("drop", "group_blind", "dialect", "metadata", "text")}
    return roles | kept | {"split_by": option and option.removeprefix("--")}


def read(model: Any, recipe: Recipe, path: StrPath, **options: Any) -> Dataset | None:
    """The arguments that `fit` had; None if this is another table.

    The command line took dropped columns out, and split by a fingerprint of its own that had them.
    """
    context = contextvars.copy_context()
    context.run(KEEPS_TYPES.set, False)
    data = context.run(recipe.read, path, **options)
    if not hasattr(model, "recipe_"):
        return data
    dropped = data.settings["drop"]
    unread = [name for name in dropped if name not in data.sensitive] if options["safety"] else []
    codes = data.y.to_numpy() if recipe.numbers else data.y.factorize()[0]
    whole = fingerprint(data.X.drop(columns=unread), codes)
    if whole != model.recipe_["fingerprint"]:
        return None
    mask = data.safety_rows
    if mask is None:
        order = Seed(model.certificate_.seed, whole).generator("split").permutation(len(codes))
        mask = np.isin(np.arange(len(codes)), order[: round(len(codes) * model.safety_fraction)])
    return replace(data, X=data.X.drop(columns=dropped), safety_rows=mask)
