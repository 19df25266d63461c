"""Look for signs that a table has several rows for one person.

A sign is a reason to ask, and never to guess: other units are another promise. The evidence is in
pairs of rows that share a *key*, which is one column or several.
"""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.data.frames import factorize, take
from fairbound.data.identifiers import ID
from fairbound.errors import Code, InputError
from fairbound.words import listing

_MANY, _SOME = 60, 20  # Values from which a column could name people; or may, given more evidence.
_MATERIAL = 0.03  # Of the rows.
_ALWAYS, _MOSTLY = 0.97, 0.9  # Of the agreement that chance leaves room for.
_UNLIKELY = math.log(1e-7)
_MOST_COLUMNS = 60
_PERSON = re.compile("person|patient|customer|client|student|member|user|applicant", re.IGNORECASE)
_MOST_ROWS_EACH = 30  # Where only the label agrees, a value with more rows is just a good feature.


def _refusal(sign: str, name: Any = None) -> InputError:
    ways = (
        "Set `units` to a column that names each person, or, if every row is an independent draw,"
    )
    if name is not None:
        ways = f"If {name!r} names a person, set `units` to it. If it is a place or a category, set"
    return Code.REPEATED_UNITS(
        f"The table seems to repeat people: {sign}. A model can learn a person by heart, so the "
        f"test must count each once. {ways} `units=None`."
    )


def check_repeats(X: Any, labels: Array, groups: Mapping[str, Any], tested: Array | None) -> None:
    """Refuse a table that shows repeated people, or whose `tested` rows repeat the others."""
    rows = len(labels)
    # A sample of this size holds about as many of the pairs, however long the table is.
    some = np.random.default_rng(0).permutation(rows)[: max(3000, round(50 * rows**0.5))]
    columns = _columns(take(X, some))
    traits = {f"the group {name!r}": _banded(column.iloc[some]) for name, column in groups.items()}
    sample = _Sample(columns, traits, pd.factorize(labels[some], use_na_sentinel=False)[0], rows)
    if found := next(sample.signs(), None):
        raise _refusal(*found)
    repeating = [name for name, codes in columns.items() if codes.max() + 1 < len(some)]
    keyed = [sample.labels, *traits.values(), *(columns[name] for name in repeating)]
    if tested is None and not sample.is_material(len(_pairs(_joined(keyed))[0]) * 3):
        return
    columns, known = _columns(X), map(_ranks, groups.values())
    keyed = [pd.factorize(labels)[0], *known, *(c for c in columns.values() if c.max() + 1 < rows)]
    kinds = pd.factorize(_joined(keyed))[0]
    if sign := (None if tested is None else _overlap(kinds, tested)) or _too_regular(kinds):
        raise _refusal(sign)


def row_kinds(X: Any) -> Array:
    """Number the rows, alike where they are identical."""
    return np.asarray(pd.factorize(_joined([np.zeros(X.shape[0], int), *_columns(X).values()]))[0])


class _Sample:
    """Some rows of a table of `rows` rows, as codes. Codes of one column follow its order."""

    def __init__(
        self, columns: dict[Any, Array], groups: dict[str, Array], labels: Array, rows: int
    ) -> None:
        self.columns, self.groups, self.labels, self.rows = columns, groups, labels, rows
        self.chances = {name: _chance(codes) for name, codes in columns.items()}

    def is_material(self, pairs: int) -> bool:
        return pairs >= _MATERIAL / 2 * len(self.labels) ** 2 / self.rows

    def signs(self) -> Iterator[tuple[str, Any]]:
        """Each sign in words, with the column that may name people."""
        values = {name: int(codes.max()) + 1 for name, codes in self.columns.items()}
        repeating = sorted(
            (n for n in values if values[n] < len(self.labels)), key=values.__getitem__
        )
        many = max([_SOME, *(2 * group.max() for group in self.groups.values())])
        for name in (name for name in reversed(repeating) if values[name] > many):
            if trait := self._by_column(name):
                yield f"rows with the same {name!r} virtually always agree on {trait}", name
        # A column that follows from a group, or from which one follows, would agree in any table.
        finest = [name for name in reversed(repeating) if not self._restates(name)]
        keys = [finest, *([n for n in finest if n != left] for left in finest if len(finest) > 2)]
        hashes = {name: _joined([self.columns[name]], place) for place, name in enumerate(finest)}
        for key in filter(None, [*keys, *itertools.combinations(finest[:4], 2)]):
            pairs = _pairs(sum(hashes[name] for name in key))
            expected = len(self.labels) ** 2 / 2 * math.prod(self.chances[name] for name in key)
            trait = self._shared(pairs, self.groups) if len(pairs[0]) > 10 * expected else None
            if trait and 2 * len({*key, *self._constant(pairs)}) > len(finest):
                same = "identical" if key == finest else "nearly identical"
                yield f"there are many {same} rows, which agree on {trait} far beyond chance", None

    def _restates(self, name: Any) -> bool:
        codes = self.columns[name]
        both = [(codes, group) for group in self.groups.values()]
        both += [(group, codes) for group in self.groups.values()]
        return any(_agrees(b, _pairs(a), _chance(b)) for a, b in both)

    def _constant(self, pairs: Any, near: Any = None) -> list[Any]:
        """The columns that pairs mostly agree on."""
        return [
            name
            for name, codes in self.columns.items()
            if _agrees(codes, pairs, _baseline(codes, self.chances[name], near), _MOSTLY)
        ]

    def _by_column(self, name: Any) -> str | None:
        """What a column's repeats agree on, and rows with the next value up do not."""
        codes = self.columns[name]
        order = _sorted(codes)
        order = order[np.bincount(codes)[codes[order]] < len(codes) / 15]  # Not 0, or "none".
        same = codes[order[1:]] == codes[order[:-1]]
        pairs, near = ((order[1:][kept], order[:-1][kept]) for kept in (same, ~same))
        if not self.is_material(len(pairs[0])):
            return None
        agreed = [_agrees(group, pairs, _chance(group), _MOSTLY) for group in self.groups.values()]
        if agreed and not any(agreed):
            return None
        # A person keeps their traits from row to row. So does a place, but not its people's groups.
        traits = [other for other in self._constant(pairs, near) if other != name]
        if len(traits) >= max(3, 0.4 * len(self.columns) - 1):
            return listing(traits, most=4)
        # A survey weight nearly fixes a person's sex, and on few pairs seems to do so always.
        clear = len(pairs[0]) >= 200 or _PERSON.search(str(name)) or ID.search(str(name))
        if codes.max() < _MANY or not clear:
            return None
        few = self.rows * self.chances[name] <= _MOST_ROWS_EACH and all(agreed)
        by_group = self._shared(pairs, self.groups, near) if self.groups else None
        return by_group or (self._shared(pairs, {}, near) if few else None)

    def _shared(self, pairs: Any, groups: dict[str, Array], near: Any = None) -> str | None:
        """A group that the pairs agree on; with no groups, the target."""
        for words, codes in (groups or {"the target": self.labels}).items():
            chance = _baseline(codes, _chance(codes), near)
            if self.is_material(len(pairs[0])) and _agrees(codes, pairs, chance):
                return words
        return None


def _columns(X: Any) -> dict[Any, Array]:
    """Each column as codes. A wide table is cut short."""
    if sparse.issparse(X):
        return {"row": _ranks(X @ np.random.default_rng(0).random(X.shape[1]))}
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.reshape(X, (len(X), -1)))
    levels = enumerate(table.index.names)
    named = {f"{name} (the index)": table.index.get_level_values(i) for i, name in levels if name}
    # The likeliest ids first: by their name, then text, then whole numbers.
    keys = [
        (not ID.search(str(n)), kind.kind == "f", kind.kind != "O")
        for n, kind in table.dtypes.items()
    ]
    first = table.iloc[:, sorted(sorted(range(len(keys)), key=keys.__getitem__)[:_MOST_COLUMNS])]
    return {name: _ranks(column) for name, column in (*first.items(), *named.items())}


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


def _sorted(keys: Array) -> Array:
    """A stable order. Small codes sort several times faster in a small type."""
    return np.argsort(keys.astype(np.int16) if keys.max(initial=0) < 2**15 else keys, kind="stable")


def _pairs(keys: Any) -> tuple[Array, Array]:
    """Each row whose key has come before, and the last row that had it."""
    order = _sorted(keys)
    same = keys[order[1:]] == keys[order[:-1]]
    return order[1:][same], order[:-1][same]


def _chance(codes: Array) -> float:
    """How often two rows agree."""
    counts = np.bincount(codes + 1).astype(float)
    return float(counts @ (counts - 1)) / max(len(codes) * (len(codes) - 1), 1)


def _agreement(codes: Array, pairs: tuple[Array, Array]) -> float:
    return np.count_nonzero(codes[pairs[0]] == codes[pairs[1]]) / max(len(pairs[0]), 1)


def _baseline(codes: Array, chance: float, near: tuple[Array, Array] | None) -> float:
    """The agreement to expect; 1 where the `near` pairs show one column to be bands of another."""
    nearby = 0.0 if near is None else _agreement(codes, near)
    return 1.0 if nearby >= chance + (1 - chance) * 0.8 else max(chance, nearby)


def _agrees(
    codes: Array, pairs: tuple[Array, Array], chance: float, share: float = _ALWAYS
) -> bool:
    """Whether the pairs agree that far beyond chance, and are too many for it to be luck."""
    telling = len(pairs[0]) * math.log(max(chance, 0.5)) < _UNLIKELY
    return telling and _agreement(codes, pairs) >= chance + share * (1 - chance)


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
