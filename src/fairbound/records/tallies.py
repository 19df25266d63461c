"""The group table: each group's decisions and outcomes, and their rates. It is descriptive."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from fairbound.core.evidence import Rows
from fairbound.core.types import Array
from fairbound.data.coding import combine
from fairbound.language.groups import Column, Condition, Profiles

LEVEL = 0.95
UNKNOWN = "(unknown)"
_SEEN = 0.25  # How often one decision must have an outcome, beside the one that most often has.
_ENDS = "", "_low", "_high"
_METHOD = (
    "The impact ratio is a group's rate over the highest one's, and takes selection as favourable.",
    f"Each interval is at {LEVEL:.0%}, for one figure alone: Clopper and Pearson's for a rate, and "
    "an approximate one for a ratio. The table certifies nothing.",
)


@dataclass(frozen=True)
class GroupTally:
    """A group's rows, those selected, and the four kinds among those that have an outcome."""

    group: str
    by: str
    rows: float  # Counts have fractions where rows are weighted, or decisions drawn at random.
    selected: float
    TP: float
    FP: float
    FN: float
    TN: float


def partitions(
    profiles: Profiles, most: int, conditions: Sequence[Condition] = ()
) -> Iterator[tuple[str, list[str], Array]]:
    """For each column and intersection: its name, its groups' names, and each profile's group.

    Past the `most` groups, none is named. A column that `conditions` compare with numbers is cut
    into their bands.
    """
    columns = list(profiles.columns.values())
    cuts = {c: [k for k in conditions if k.column is c and k.operator[0] in "<>"] for c in columns}

    def value(column: Column, profile: int) -> str:
        sides = (str(cut if cut.mask[profile] else cut.opposite()) for cut in cuts[column])
        named = f"{column.name}={column.values[column.codes[profile]]}"
        return ", ".join(dict.fromkeys(sides)) or named

    for size in range(1, len(columns) + 1) if len(columns) <= 3 else (1, len(columns)):
        for chosen in itertools.combinations(columns, size):
            blank = np.any([column.codes < 0 for column in chosen], axis=0)
            keys = [key for c in chosen for key in [k.mask for k in cuts[c]] or [c.codes]]
            groups, examples = combine([blank, *(key * ~blank for key in keys)], len(blank))
            by = " and ".join(column.name for column in chosen)
            names = [
                f"{by} {UNKNOWN}" if blank[p] else ", ".join(value(c, p) for c in chosen)
                for p in (examples if len(examples) <= most else ())
            ]
            yield by, names, groups


def tally(
    rows: Rows, outputs: Array, positive: int, by: str, names: Sequence[str], groups: Array
) -> list[GroupTally]:
    """Count the rows in the groups of one partition."""
    chosen = outputs == positive if outputs.ndim == 1 else outputs[:, positive]
    outcome = np.where(True if rows.known is None else rows.known, rows.labels != positive, 2)
    cells, weights = groups[rows.profiles] * 3 + outcome, 1 if rows.counts is None else rows.counts
    yes, no = (
        np.bincount(cells, weights * share, 3 * len(names)).reshape(-1, 3).tolist()
        for share in (chosen * 1.0, 1.0 - chosen)
    )
    return [
        GroupTally(name, by, round(sum(a + b), 6), sum(a), *a[:2], *b[:2])
        for name, a, b in zip(names, yes, no, strict=True)
        if sum(a + b)
    ]


def seldom_seen(decided: Array, seen: Array) -> Array:
    """For each decision, whether its outcomes are far more rarely recorded than another's."""
    due = decided * (seen / np.maximum(decided, 1)).max(axis=0)
    return np.asarray((seen < _SEEN * due) & (due >= 5 + 3 * seen))


def exact_interval(hits: Any, rows: Any, level: float = LEVEL) -> tuple[Array, Array]:
    """Clopper and Pearson's interval."""
    tail, misses = (1 - level) / 2, rows - hits
    low, high = betaincinv(hits, misses + 1, tail), betaincinv(hits + 1, misses, 1 - tail)
    return np.where(hits > 0, low, 0.0), np.where(misses > 0, high, 1.0)


def rates(tallies: Sequence[GroupTally], notes: Sequence[str], min_share: float) -> pd.DataFrame:
    """The table that `group_table` describes."""
    counts = pd.DataFrame(map(vars, tallies)).set_index("group")
    rows, selected, tp, fp, fn, tn = counts.drop(columns="by").to_numpy(float).T
    unknown = np.asarray(counts.index == counts.by + f" {UNKNOWN}")
    small = ~unknown & (rows / counts.groupby("by").rows.transform("sum").to_numpy() < min_share)
    table: dict[str, Any] = {"by": counts.by, "rows": rows.round().astype(int)}
    table["selected"] = selected.round().astype(int)

    def add(name: str, hits: Array, among: Array, hidden: Any = False) -> None:
        figures = np.array([hits / np.maximum(among, 1e-9), *exact_interval(hits, among)])
        figures[:, unknown | (among == 0) | hidden] = np.nan
        table.update(zip([name + end for end in _ENDS], figures, strict=True))

    add("PR", selected, rows)
    ratios = np.full((3, len(rows)), np.nan)
    for by in counts.by.unique():
        if selected[compared := (counts.by == by).to_numpy() & ~unknown & ~small].any():
            ratios[:, compared] = _impact(selected[compared], rows[compared])
    table.update(zip([f"impact_ratio{end}" for end in _ENDS], ratios, strict=True))
    seen = np.array([tp + fp, fn + tn])
    partial = seldom_seen(np.array([selected, rows - selected]), seen).any(axis=0)
    if seen.any():
        table["outcomes"] = seen.sum(axis=0).round().astype(int)
        add("TPR", tp, tp + fn, partial)
        add("FNR", fn, tp + fn, partial)
        add("FPR", fp, fp + tn, partial)
        add("PPV", tp, tp + fp)
        add("ERR", fp + fn, seen.sum(axis=0), partial)
    remarks = ["in no group", f"under {100 * min_share:g}% of rows", "one decision lacks outcomes"]
    frame = pd.DataFrame(table | {"note": np.select([unknown, small, partial], remarks, "")})
    frame.attrs["notes"] = [*notes, *_METHOD]
    return frame


def _impact(hits: Array, rows: Array) -> Array:
    """Each rate over the highest, and an interval for that whichever is in truth the highest."""
    rate = hits / rows

    def least(level: float) -> Array:
        """A lower bound on each rate over each other, with variances read off their intervals."""
        low, high = exact_interval(hits, rows, level)
        above, product = (low * (2 * rate - low))[:, None], np.outer(rate, rate)
        root = np.sqrt(np.maximum(product**2 - above * high * (2 * rate - high), 0))
        return np.where(np.eye(len(rate)), 1.0, above / np.maximum(product + root, 1e-300))

    # A ratio is high only if it is so against every group, but low if it is against any one.
    shared = 1 - (1 - LEVEL) / max(len(rate) - 1, 1)
    return np.array([rate / rate.max(), least(LEVEL).min(axis=1), 1 / least(shared).max(axis=0)])
