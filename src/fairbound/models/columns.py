"""Read one column as a model does: as numbers, or as places among its categories."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.frames import plain
from fairbound.errors import Code
from fairbound.language.groups import as_number

_NUMBERS = ("decimal", "integer", "floating", "mixed-integer-float")


def kind_of_numbers(column: "pd.Series[Any]") -> str | None:
    """Whether a column holds "number"s or "date"s. None means categories."""
    held = pd.api.types.infer_dtype(column) if column.dtype == object else None
    if column.dtype.kind == "M" or held in ("date", "datetime"):
        return "date"
    return "number" if column.dtype.kind in "biufm" or held in _NUMBERS else None


def as_floats(column: "pd.Series[Any]", *, dates: bool, finite: bool = True) -> Array:
    """A column as floats. Dates become days and, to be `finite`, infinities become missing."""
    try:
        if dates:
            moments = pd.to_datetime(column, utc=True, format="ISO8601")
            column = moments - pd.Timestamp(0, unit="s", tz="UTC")
        if column.dtype.kind == "m":
            column = column.dt.total_seconds() / 86_400
        numbers = column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        held = f"The column {column.name!r} held {'dates' if dates else 'numbers'} in training"
        cause = str(error).splitlines()[0]
        raise Code.BAD_VALUE(f"{held}, and now has something else: {cause}") from None
    return np.where(np.isinf(numbers), np.nan, numbers) if finite else numbers


def find_categories(values: Sequence[Any], categories: Sequence[Any]) -> list[int]:
    """Each value's place, or -1. By text, then by number: one file has "7" where another has 7."""
    known = {category: place for place, category in enumerate(categories)}
    found = [known.get(value, known.get(plain(value), -1)) for value in values]
    if -1 not in found:
        return found
    numbers = {as_number(category): place for category, place in known.items()}
    numbers.pop(math.nan, None)
    pairs = zip(values, found, strict=True)
    return [numbers.get(as_number(plain(v)), -1) if place < 0 else place for v, place in pairs]
