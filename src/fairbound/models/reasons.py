"""Split a score among the user's columns, by Shapley values against a few made-up typical rows.

Columns are switched one by one from a typical row's values to the case's, in an order and then in
its reverse, and each is credited with the change that it makes (Štrumbelj and Kononenko, 2014). The
parts always add up to the score less a constant. For an additive model they are its terms exactly.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.data.frames import factorize, plain, take
from fairbound.data.values.columns import FEWEST_ROWS
from fairbound.models.columns import kind_of_numbers

_PLACES = np.array([0.125, 0.375, 0.625, 0.875])
_SAMPLE = 2000
_BLOCK = 2_000_000  # Cells scored at once.


def typical_values(X: Any) -> list[list[Any]]:
    """For each column, a value for each typical row: rounded quantiles, or common categories."""
    if X.ndim != 2 or sparse.issparse(X):
        return []
    return [_typical(column) for _, column in pd.DataFrame(take(X, slice(_SAMPLE))).items()]


def _typical(column: "pd.Series[Any]") -> list[Any]:
    kind, filled = kind_of_numbers(column), column.dropna()
    if kind == "date" and len(filled):
        days = np.sort(pd.to_datetime(filled, utc=True).dt.strftime("%Y-%m-%d").to_numpy(str))
        return list(map(str, days[(_PLACES * len(days)).astype(int)]))
    if kind and len(filled) and column.dtype.kind != "m":
        numbers = np.quantile(filled.to_numpy(float), _PLACES, method="nearest").clip(-1e300, 1e300)
        # Two digits of the distance between them, so that they are no one's own values.
        digits = 1 - np.floor(np.log10(np.ptp(numbers) or abs(numbers[0]) or 1.0))
        return numbers.round(int(digits)).tolist()  # type: ignore[no-any-return]
    codes, values = factorize(filled)
    order = np.argsort(-(counts := np.bincount(codes)), kind="stable")
    if not len(order := order[counts[order] >= FEWEST_ROWS]) or kind:
        return ["" if pd.api.types.infer_dtype(filled) == "string" else None] * len(_PLACES)
    picked = order[np.searchsorted(counts[order].cumsum(), _PLACES * counts[order].sum())]
    return [v if isinstance(v, str) else plain(v) for v in values[picked].tolist()]


def contributions(score: Callable[[Any], Array], both: pd.DataFrame, rows: int) -> Array:
    """Each column's part, for the first `rows` rows of a table. The others are the typical ones."""
    width, typical = both.shape[1], len(both) - rows
    orders = [np.random.default_rng(seed).permutation(width) for seed in range(typical)]
    parts, step = np.zeros((rows, width)), max(1, _BLOCK // (width * (width + 1)))
    for start in range(0, rows, step):
        cases = np.arange(start, min(start + step, rows))
        stage, case = np.repeat(np.arange(width + 1), len(cases)), np.tile(cases, width + 1)
        for row, order in enumerate(orders, rows):
            for turns in (order, width - 1 - order):  # When each column is switched.
                sources = (np.where(stage > turn, case, row) for turn in turns)
                mixed = {name: column.array.take(next(sources)) for name, column in both.items()}
                scores = score(pd.DataFrame(mixed, copy=False)).reshape(width + 1, len(cases))
                parts[cases] += np.diff(scores, axis=0)[turns].T
    return parts / (2 * typical)
