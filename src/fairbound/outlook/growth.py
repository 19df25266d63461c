"""Estimate how far the sets must grow before a pass is likely."""

import bisect
import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fairbound._types import Array
from fairbound.language.groups import Group
from fairbound.language.tree import RowSet
from fairbound.outlook.chance import LIKELY, joint_chance
from fairbound.outlook.margins import Moments, Outlook
from fairbound.safety.evidence import Rows

_FACTORS = np.geomspace(1.1, 1e4, 127)
_MOST_NAMED = 4


class Need(NamedTuple):
    """Rows of the whole table: with every group grown alike, or else only the smallest ones."""

    rows: int
    by_group: dict[str, int]

    def __str__(self) -> str:
        text = f"about {self.rows:,} rows in all"
        if not self.by_group or "all rows" in self.by_group:
            return text
        named = [f"{rows:,} of {group}" for group, rows in self.by_group.items()]
        if len(named) > _MOST_NAMED + 1:
            named[_MOST_NAMED:] = [f"and so on for {len(named) - _MOST_NAMED} more groups"]
        return f"{text} (or, by group, {'; '.join(named)})"


def round_up(rows: float) -> int:
    """An estimated number of rows, to two significant figures."""
    unit = 10 ** max(0, math.floor(math.log10(max(rows, 1))) - 1)
    return int(math.ceil(rows / unit) * unit)


def find_need(outlook: Outlook, moments: Moments, rows: Rows, *, table_rows: int) -> Need | None:
    """The rows with which one rule would likely pass, if its moments on `rows` are the truth.

    None means that no plausible number would do.
    """

    def first_likely(shares: Array) -> int | None:
        def likely(column: int) -> bool:
            grown = moments._replace(share=shares[:, [column]])
            caution = outlook.predict(grown, rows=rows.size, seen=math.inf).caution
            # The worst check, and all checks' risks added up, settle most cases without a draw.
            if ndtr(outlook.lowest(caution)[0]) < LIKELY or ndtr(-caution).sum() < 1 - LIKELY:
                return bool(ndtr(outlook.lowest(caution)[0]) >= LIKELY)
            return joint_chance(outlook, grown, caution) >= LIKELY

        first = bisect.bisect_left(range(shares.shape[1]), True, key=likely)
        return first if first < shares.shape[1] else None

    if (alike := first_likely(moments.share * _FACTORS)) is None:
        return None
    total = round_up(table_rows * _FACTORS[alike])
    # Raise the smallest sets to a common floor. At the last floor, every set has grown enough.
    shares = moments.share[moments.share > 0]
    floors = np.geomspace(1.1 * shares.min(), _FACTORS[alike] * shares.max(), 127)
    level = first_likely(np.maximum(moments.share, floors))
    floor = floors[-1 if level is None else level]
    factors: dict[Group, float] = {}
    for term, share in zip(outlook.terms, moments.share[:, 0], strict=True):
        if 0 < share < floor:
            factors[term.rows.group] = max(factors.get(term.rows.group, 1.0), floor / share)
    by_group = {
        str(group): round_up(_group_rows(rows, group) * table_rows / rows.size * factor)
        for group, factor in sorted(factors.items(), key=lambda item: -item[1])
    }
    return Need(total, by_group)


def _group_rows(rows: Rows, group: Group) -> int:
    found = rows.find(RowSet(group, None))
    return len(found) if rows.counts is None else int(rows.counts[found].sum())
