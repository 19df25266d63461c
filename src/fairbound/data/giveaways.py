"""Find the columns whose values state a group, as Husband and Wife do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from fairbound.core.types import Array
from fairbound.data.frames import factorize

_SURE, _MATERIAL = 0.99, 0.05  # How often the group is as stated, and on what share of the rows.
_BANDS, _NEARLY_ALL = 18, 0.8  # The tails of an amount may lean one way without stating anything.
_FEWEST = 4  # Other rows with a value, from which it can state anything.
_CHANCE = 1e-3


def gives_away(column: "pd.Series[Any]", groups: Sequence[Array]) -> bool:
    """Whether a column's values tell, on many rows, that a row is in or is outside some group."""
    codes, values = factorize(column)
    ways = [(codes + 1, _MATERIAL)]
    if column.dtype.kind in "iuf" and len(values) > _BANDS:
        order, sizes = np.argsort(values), np.bincount(codes + 1)[1:]
        ranks = (sizes[order].cumsum() - (sizes[order] - 1) / 2)[order.argsort()] / sizes.sum()
        ways.append((np.append(np.ceil(_BANDS * ranks), 0).astype(int)[codes], _NEARLY_ALL))
    return any(
        _stated(codes, group) + _stated(codes, ~group) >= share * len(codes)
        for codes, share in ways
        for group in groups
    )


def _stated(codes: Array, inside: Array) -> int:
    """How many rows their value puts inside. Each is judged by the others that have that value."""
    wrong = min(1 - _SURE, (1 - inside.mean()) / 20)  # A group that nearly all are in is no news.
    sizes, outside = np.bincount(codes), np.bincount(codes, ~inside).astype(int)
    most = np.where(sizes > _FEWEST, wrong * (sizes - 1), -np.inf)
    misses = outside @ (outside - 1 <= most)
    count = misses + (sizes - outside) @ (outside <= most)
    sure = misses <= 1.5 * wrong * count and bdtr(misses, max(count, 1), 5 * wrong) < _CHANCE
    return int(count) if sure else 0
