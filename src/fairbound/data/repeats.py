"""Look for signs that a table has several rows for one person.

A sign is a reason to ask, and never to guess: other units are another promise. The evidence is in
pairs of rows that share a *key*, which is one column or several.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.errors import Code
from fairbound.core.types import Array
from fairbound.data.frames import factorize, take
from fairbound.words import listing

_MANY = 60  # Values, from which a column could name people.
_MATERIAL = 0.03  # Of the rows.
_ALWAYS = 0.97  # Of the agreement that chance leaves room for.
_UNLIKELY = math.log(1e-7)
_MOST_COLUMNS = 60
_MOST_ROWS_EACH = 30  # Where only the label agrees, a value with more rows is just a good feature.
_WAYS_ON = (
    "A model can learn a person by heart, so the test needs each counted once. Set `units` to the "
    "column that names each person{}; or `units=None` if every row is an independent draw."
)


def check_repeats(X: Any, labels: Array, groups: Mapping[str, Any], tested: Array | None) -> None:
    """Refuse a table that shows repeated people, or whose `tested` rows repeat the others."""
    rows = len(labels)
    # A sample of this size holds about as many of the pairs, however long the table is.
    some = np.random.default_rng(0).permutation(rows)[: max(3000, round(50 * rows**0.5))]
    columns = _columns(take(X, some))
    traits = {f"the group {name!r}": _banded(column.iloc[some]) for name, column in groups.items()}
    sample = _Sample(columns, traits, pd.factorize(labels[some])[0], rows)
    for sign, name in sample.signs():
        hint = "" if name is None else f", which may be {name!r}"
        raise Code.REPEATED_UNITS(f"The table repeats people: {sign}. {_WAYS_ON.format(hint)}")
    repeating = [name for name, codes in columns.items() if codes.max() + 1 < len(some)]
    keyed = [sample.labels, *traits.values(), *(columns[name] for name in repeating)]
    if tested is None and not sample.is_material(len(_pairs(_joined(keyed))[0]) * 3):
        return
    columns, known = _columns(X), map(_ranks, groups.values())
    keyed = [pd.factorize(labels)[0], *known, *(c for c in columns.values() if c.max() + 1 < rows)]
    kinds = pd.factorize(_joined(keyed))[0]
    if found := (None if tested is None else _overlap(kinds, tested)) or _too_regular(kinds):
        raise Code.REPEATED_UNITS(f"The table repeats people: {found}. {_WAYS_ON.format('')}")


class _Sample:
    """Some rows of a table of `rows` rows, as codes. Codes of one column follow its order."""

    def __init__(
        self, columns: dict[Any, Array], groups: dict[str, Array], labels: Array, rows: int
    ) -> None:
        self.columns, self.groups, self.labels, self.rows = columns, groups, labels, rows

    def is_material(self, pairs: int) -> bool:
        return pairs >= _MATERIAL / 2 * len(self.labels) ** 2 / self.rows

    def signs(self) -> Iterator[tuple[str, Any]]:
        """Each sign in words, with the column that may name people."""
        values = {name: int(codes.max()) + 1 for name, codes in self.columns.items()}
        # A column that follows from a group, or from which one follows, would agree in any table.
        free = [n for n in values if values[n] < len(self.labels) and not self._restates(n)]
        many = max([_MANY, *(2 * group.max() for group in self.groups.values())])
        found = [(self._by_column(name), name) for name in values if values[name] > many]
        for trait, name in sorted((f for f in found if f[0]), key=lambda f: -values[f[1]]):
            yield f"rows with the same {name!r} virtually always agree on {trait}", name
        finest = sorted(free, key=lambda name: -values[name])
        keys = [finest, *([n for n in finest if n != left] for left in finest if len(finest) > 2)]
        hashes = {name: _joined([self.columns[name]], place) for place, name in enumerate(finest)}
        chances = {name: _chance(self.columns[name]) for name in finest}
        for key in filter(None, [*keys, *itertools.combinations(finest[:4], 2)]):
            pairs = _pairs(sum(hashes[name] for name in key))
            expected = len(self.labels) ** 2 / 2 * math.prod(chances[name] for name in key)
            if len(pairs[0]) > 10 * expected and (trait := self._shared(pairs, self.groups)):
                same = (
                    "identical rows" if key == finest else f"rows alike in {listing(key, most=4)}"
                )
                yield f"there are many {same}, which agree on {trait} far beyond chance", None

    def _restates(self, name: Any) -> bool:
        codes = self.columns[name]
        both = [(codes, group) for group in self.groups.values()]
        both += [(group, codes) for group in self.groups.values()]
        return any(_always(b, _pairs(a), _chance(b)) for a, b in both)

    def _by_column(self, name: Any) -> str | None:
        """What a column's repeats agree on, and rows with the next value up do not."""
        codes = self.columns[name]
        order = np.argsort(codes, kind="stable")
        order = order[np.bincount(codes)[codes[order]] < len(codes) / 20]  # Not 0, or "none".
        same = codes[order[1:]] == codes[order[:-1]]
        pairs, near = ((order[1:][kept], order[:-1][kept]) for kept in (same, ~same))
        if trait := self._shared(pairs, self.groups, near) if self.groups else None:
            return trait
        few = self.rows * _chance(codes) <= _MOST_ROWS_EACH
        banded = all(_always(group, pairs, _chance(group)) for group in self.groups.values())
        return self._shared(pairs, {}, near) if few and banded else None

    def _shared(self, pairs: Any, groups: dict[str, Array], near: Any = None) -> str | None:
        """A group that the pairs agree on; with no groups, the target."""
        if not self.is_material(len(pairs[0])):
            return None
        for words, codes in (groups or {"the target": self.labels}).items():
            nearby = 0.0 if near is None else _agreement(codes, near)
            if (chance := _chance(codes)) + (1 - chance) * 0.8 > nearby and _always(
                codes, pairs, max(chance, nearby)
            ):
                return words
        return None


def _columns(X: Any) -> dict[Any, Array]:
    """Each column as codes. A wide table is cut short."""
    if sparse.issparse(X):
        return {"row": _ranks(X @ np.random.default_rng(0).random(X.shape[1]))}
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.reshape(X, (len(X), -1)))
    floating = [dtype.kind == "f" for dtype in table.dtypes]  # These are the least likely ids.
    first = table.iloc[:, np.sort(np.argsort(floating, kind="stable")[:_MOST_COLUMNS])]
    return {name: _ranks(column) for name, column in first.items()}


def _ranks(column: Any) -> Array:
    codes, found = factorize(pd.Series(column))
    values = np.asarray(found)
    order = (values if values.dtype.kind in "biufMm" else values.astype(str)).argsort()
    return np.asarray(np.append(order.argsort(), len(order))[codes])


def _banded(column: Any) -> Array:
    """A group's codes. Amounts, such as ages, make four bands."""
    codes = _ranks(column)
    amounts = column.dtype.kind in "iuf" and codes.max() > 10
    return np.searchsorted(np.quantile(codes, [0.25, 0.5, 0.75]), codes) if amounts else codes


def _joined(columns: list[Array], seed: int = 0) -> Any:
    """A hash for each row. Hashes with different seeds can be added."""
    rng = np.random.default_rng(seed)
    return sum(rng.integers(2**64, size=c.max() + 2, dtype=np.uint64)[c] for c in columns)


def _pairs(keys: Any) -> tuple[Array, Array]:
    """Each row whose key has come before, and the last row that had it."""
    order = np.argsort(keys, kind="stable")
    same = keys[order[1:]] == keys[order[:-1]]
    return order[1:][same], order[:-1][same]


def _chance(codes: Array) -> float:
    """How often two rows agree."""
    counts = np.bincount(codes + 1).astype(float)
    return float(counts @ (counts - 1)) / max(len(codes) * (len(codes) - 1), 1)


def _agreement(codes: Array, pairs: tuple[Array, Array]) -> float:
    return np.count_nonzero(codes[pairs[0]] == codes[pairs[1]]) / max(len(pairs[0]), 1)


def _always(codes: Array, pairs: tuple[Array, Array], chance: float) -> bool:
    """Whether the pairs virtually always agree, and are too many for that to be luck."""
    telling = len(pairs[0]) * math.log(max(chance, 0.5)) < _UNLIKELY
    return telling and _agreement(codes, pairs) >= chance + _ALWAYS * (1 - chance)


def _too_regular(kinds: Array) -> str | None:
    """Whether rows occur some number of times more often than independent draws could make them.

    If f[k] kinds of row occur k times, then in any population k! f[k] is about log-convex in k.
    """
    counts = np.bincount(kinds)
    f = np.bincount(counts, minlength=52)[:52]
    low, high = np.maximum(f - 4 * f**0.5, 0), f + 4 * f**0.5 + 8
    excess = (low[2:-1] ** 2 > 1.5 * high[1:-2] * high[3:]) & (f[2:-1] >= _MATERIAL * len(counts))
    times = int(excess.argmax()) + 2 if excess.any() else int(np.gcd.reduce(counts))
    if times == 1 or len(counts) < _MANY:
        return None
    return f"far more rows come in {times} identical copies than chance would give"


def _overlap(kinds: Array, tested: Array) -> str | None:
    """Whether more kinds of row lie on both sides than a random split would put there."""
    counts, inside, share = np.bincount(kinds), np.bincount(kinds, tested), tested.mean()
    chances = 1 - share**counts - (1 - share) ** counts
    excess = np.count_nonzero((inside > 0) & (inside < counts)) - chances.sum()
    if excess <= max(4 * math.sqrt(abs(chances @ (1 - chances))), 0.002 * tested.sum(), 3):
        return None
    copies = int(inside[inside < counts].sum())
    return f"{copies:,} of the {tested.sum():,} safety rows are also training rows, beyond chance"
