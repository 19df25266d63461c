"""Find the columns that name a person or hold free text, which a model can only learn by heart."""

import re
from typing import Any

import numpy as np
import pandas as pd

from fairbound.data.frames import factorize
from fairbound.data.values.columns import FEWEST_ROWS, Field

_FEWEST = 20  # Distinct values. Fewer may be the categories of a small table.
ID = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|num|number|ssn|sin|nino|iban|mrn|zip|phone|account|index)\.?$)"
    r"|[a-z](ID|Id|No|Key|Number)$|(?i:^(id|unnamed)[\W_])"
)


def is_identifier(column: "pd.Series[Any]", field: Field, places: Any) -> bool:
    """Judge a column by its training rows, which stood at `places` in the table."""
    if field.kind == "category":
        codes, values = factorize(column)
        counts = np.bincount(codes[codes >= 0])
        rare = counts[counts < FEWEST_ROWS]
        return len(values) >= _FEWEST and len(rare) > counts.sum() / 2
    if field.kind != "number" or field.unit or column.dtype.kind not in "iuf":
        return False
    numbers = column.to_numpy(float, na_value=np.nan)
    if len(numbers) < _FEWEST or (numbers[:_FEWEST] > np.floor(numbers[:_FEWEST])).any():
        return False
    if ID.search(str(column.name)):
        return bool(column.nunique() > 0.9 * max(column.count(), _FEWEST))
    # The rows' own numbers.
    return bool((numbers == places + (numbers[0] - places[0])).all() and np.isfinite(numbers[0]))
