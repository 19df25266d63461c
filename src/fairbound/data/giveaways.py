"""Find the columns whose values state a group, as Husband and Wife do."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.frames import ranked

_SURE, _MATERIAL = 0.99, 0.05  # How often the group is as stated, and on what share of the rows.
_BANDS, _NEARLY_ALL = 18, 0.8  # The tails of an amount may lean one way without stating anything.
_FEWEST = 4  # Other rows with a value, from which it can state anything.
_CHANCE = 1e-3


def gives_away(column: "pd.Series[Any]", groups: Sequence[Array]) -> bool:
    """Whether a column's values tell, on many rows, that a row is in or is outside some group."""
    sizes = np.bincount(codes := ranked(column) + 1)
    ways = [(codes, sizes, _MATERIAL)]
    if column.dtype.kind in "iuf" and len(filled := sizes[1:]) > _BANDS:
        ranks = (filled.cumsum() - (filled - 1) / 2) / filled.sum()
        bands = np.append(0, np.ceil(_BANDS * ranks)).astype(int)[codes]
        ways.append((bands, np.bincount(bands), _NEARLY_ALL))
    for (codes, sizes, share), group in itertools.product(ways, groups):
        inside, usable = np.bincount(codes, group).astype(int), sizes > _FEWEST
        parts = inside[usable], (sizes - inside)[usable]
        rate = np.count_nonzero(group) / len(group)
        if _stated(*parts, rate) + _stated(*parts[::-1], 1 - rate) >= share * len(codes):
            return True
    return False


def _stated(inside: Array, outside: Array, rate: float) -> int:
    """How many rows their value puts inside. Each is judged by the others that have that value."""
    from scipy.special import bdtr

    wrong = min(1 - _SURE, (1 - rate) / 20)  # A group that nearly all are in is no news.
    most = wrong * (inside + outside - 1)
    misses = outside @ (outside - 1 <= most)
    count = misses + inside @ (outside <= most)
    sure = misses <= 1.5 * wrong * count and bdtr(misses, max(count, 1), 5 * wrong) < _CHANCE
    return int(count) if sure else 0
