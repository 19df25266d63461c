"""Look for signs that a table has several rows for one person.

A sign is a reason to ask, and never to guess: other units are another promise. The evidence is in
pairs of rows that share a *key*, which is one column or several.
"""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.frames import Groups, is_sparse, ranked, take
from fairbound.data.withholding import ID
from fairbound.errors import Code
from fairbound.words import listing

_MANY, _SOME = 60, 20  # Values from which a column could name people; or may, given more evidence.
_MATERIAL = 0.03  # Of the rows.
_ALWAYS, _MOSTLY = 0.97, 0.9  # Of the agreement that chance leaves room for.
_UNLIKELY = math.log(1e-7)
_MOST_COLUMNS = 60
_PERSON = re.compile("person|patient|customer|client|student|member|user|applicant", re.IGNORECASE)
_MOST_ROWS_EACH = 30  # Where only the label agrees, a value with more rows is just a good feature.
_ANY = "Set `units` to a column that names each person, or, if every row is an independent draw,"
_THIS = "If {!r} names a person, set `units` to it. If it is a place or a category, set"


def check_repeats(X: Any, labels: Array, groups: Groups, tested: Array | None) -> None:
    """Refuse a table that shows repeated people, or whose `tested` rows repeat the others."""
    sample = _Sample(X, labels := pd.factorize(labels, use_na_sentinel=False)[0], groups)
    sign, name = next(sample.signs(), (None, None))
    known = (c.codes for c in (sample.target, *sample.groups.values(), *sample.repeating.values()))
    if not sign and (tested is not None or 3 * _repeats(_joined(known)) >= sample.material):
        repeating = (codes for codes in _columns(X).values() if codes.max() + 1 < len(labels))
        kinds = pd.factorize(_joined([labels, *map(ranked, groups.values()), *repeating]))[0]
        sign = (None if tested is None else _overlap(kinds, tested)) or _too_regular(kinds)
    if sign:
        why = "A model can learn a person by heart, so the test must count each once."
        fix = f"{_ANY if name is None else _THIS.format(name)} `units=None`."
        raise Code.REPEATED_UNITS(f"The table seems to repeat people: {sign}. {why} {fix}")


def row_kinds(X: Any) -> Array:
    """Number the rows, alike where they are identical."""
    return np.asarray(pd.factorize(_joined([np.zeros(X.shape[0], int), *_columns(X).values()]))[0])


class _Column:
    """Codes in the order of the values, with `pairs` of rows that share one and `near` pairs."""

    def __init__(self, codes: Array) -> None:
        self.codes, self.counts = codes, np.bincount(codes)
        self.chance = int(self.counts @ (self.counts - 1)) / max(len(codes) * (len(codes) - 1), 1)
        self.pairs, self.near = _neighbours(codes)

    def agreement(self, pairs: Array) -> float:
        return np.count_nonzero(self.codes[pairs[0]] == self.codes[pairs[1]]) / max(len(pairs.T), 1)

    def agrees(self, pairs: Array, share: float = _ALWAYS, near: Array | None = None) -> bool:
        """Whether the pairs agree that far beyond chance, and are too many for it to be luck."""
        nearby = 0.0 if near is None else self.agreement(near)
        if nearby >= self.chance + (1 - self.chance) * 0.8:  # This is only a band of the key.
            return False
        chance = max(self.chance, nearby)
        telling = len(pairs.T) * math.log(max(chance, 0.5)) < _UNLIKELY
        return bool(telling and self.agreement(pairs) >= chance + share * (1 - chance))


class _Sample:
    """Some rows, which hold about as many of the pairs however long the table is."""

    def __init__(self, X: Any, labels: Array, groups: Groups) -> None:
        self.rows = rows = len(labels)
        some = np.random.default_rng(0).permutation(rows)[: max(3000, round(50 * rows**0.5))]
        self.size, self.material = len(some), _MATERIAL / 2 * len(some) ** 2 / rows  # In pairs.
        self.columns = {name: _Column(codes) for name, codes in _columns(take(X, some)).items()}
        self.groups = {f"the group {n!r}": _banded(c.iloc[some]) for n, c in groups.items()}
        self.target = _Column(labels[some])
        coarse_first = sorted(self.columns.items(), key=lambda item: len(item[1].counts))
        self.repeating = {name: c for name, c in reversed(coarse_first) if c.pairs.size}

    def signs(self) -> Iterator[tuple[str | None, Any]]:
        """Each sign in words, with the column that may name people."""
        many = max([_SOME, *(2 * group.codes.max() for group in self.groups.values())])
        for name, column in self.repeating.items():
            if len(column.counts) > many and (trait := self._by_column(name, column)):
                yield f"rows with the same {name!r} virtually always agree on {trait}", name
        finest = [name for name, column in self.repeating.items() if not self._restates(column)]
        keys = [finest, *([n for n in finest if n != left] for left in finest if len(finest) > 2)]
        hashes = {n: _joined([self.columns[n].codes], place) for place, n in enumerate(finest)}
        for key in filter(None, [*keys, *itertools.combinations(finest[:4], 2)]):
            joined: Any = sum(hashes[name] for name in key)
            expected = self.size**2 / 2 * math.prod(self.columns[name].chance for name in key)
            if (repeats := _repeats(joined)) >= self.material and repeats > 10 * expected:
                trait = self._shared(pairs := _neighbours(joined)[0], self.groups)
                if trait and 2 * len({*key, *self._constant(pairs)}) > len(finest):
                    same = "identical rows" if key == finest else "nearly identical rows"
                    yield f"there are many {same}, which agree on {trait} far beyond chance", None

    def _restates(self, column: _Column) -> bool:
        """A column that follows from a group, or that one follows from, agrees in any table."""
        return any(g.agrees(column.pairs) or column.agrees(g.pairs) for g in self.groups.values())

    def _constant(self, pairs: Array, near: Array | None = None) -> list[Any]:
        """The columns that pairs mostly agree on."""
        return [name for name, c in self.columns.items() if c.agrees(pairs, _MOSTLY, near)]

    def _by_column(self, name: Any, column: _Column) -> str | None:
        """What a column's repeats agree on, and rows with the next value up do not."""
        rare = column.counts[column.codes] < self.size / 15  # Not 0, or "none".
        pairs, near = (column.pairs, column.near) if rare.all() else _neighbours(column.codes, rare)
        agreed = [group.agrees(pairs, _MOSTLY) for group in self.groups.values()]
        if len(pairs.T) < self.material or (agreed and not any(agreed)):
            return None
        # A person keeps their traits from row to row. So does a place, but not its people's groups.
        traits = [other for other in self._constant(pairs, near) if other != name]
        if len(traits) >= max(3, 0.4 * len(self.columns) - 1):
            return listing(traits, most=4)
        # A survey weight nearly fixes a person's sex, and on few pairs seems to do so always.
        clear = len(pairs.T) >= 200 or _PERSON.search(str(name)) or ID.search(str(name))
        if len(column.counts) <= _MANY or not clear:
            return None
        few = self.rows * column.chance <= _MOST_ROWS_EACH and all(agreed)
        by_group = self._shared(pairs, self.groups, near) if self.groups else None
        return by_group or (self._shared(pairs, {}, near) if few else None)

    def _shared(self, pairs: Array, groups: dict[str, _Column], near: Any = None) -> str | None:
        """A group that the pairs agree on; with no groups, the target."""
        traits = groups or {"the target": self.target}
        return next((words for words, c in traits.items() if c.agrees(pairs, near=near)), None)


def _columns(X: Any) -> dict[Any, Array]:
    """Each column as codes from 0, with missing values last. A wide table is cut short."""
    if is_sparse(X):
        return {"row": ranked(pd.Series(X @ np.random.default_rng(0).random(X.shape[1])))}
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.reshape(X, (len(X), -1)))
    levels = enumerate(table.index.names)
    named = {f"{name} (the index)": table.index.get_level_values(i) for i, name in levels if name}
    # The likeliest ids first: by their name, then text, then whole numbers.
    keys = [(not ID.search(str(n)), t.kind == "f", t.kind != "O") for n, t in table.dtypes.items()]
    first = table.iloc[:, sorted(sorted(range(len(keys)), key=keys.__getitem__)[:_MOST_COLUMNS])]
    return {name: _codes(column) for name, column in (*first.items(), *named.items())}


def _codes(column: Any) -> Array:
    return np.where((codes := ranked(column)) < 0, codes.max() + 1, codes)


def _banded(column: Any) -> _Column:
    """A group's codes. Amounts, such as ages, make four bands."""
    if (codes := _codes(column)).max() > 10 and column.dtype.kind in "iuf":
        codes = np.searchsorted(np.quantile(codes, [0.25, 0.5, 0.75]), codes)
    return _Column(codes)


def _joined(columns: Iterable[Array], seed: int = 0) -> Any:
    """A hash for each row. Hashes with different seeds can be added."""
    rng = np.random.default_rng(seed)
    return sum(rng.integers(2**64, size=c.max() + 2, dtype=np.uint64)[c] for c in columns)


def _repeats(keys: Array) -> int:
    """How many rows have a key that came before. This is much quicker than finding them."""
    return len(keys) - 1 - int(np.count_nonzero(np.diff(np.sort(keys))))


def _neighbours(keys: Array, among: Array | None = None) -> tuple[Array, Array]:
    """Pairs of rows that are next in the order of their keys: with one key, and with two."""
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")  # Small is fast.
    order = order if among is None else order[among[order]]
    pairs, same = np.array([order[1:], order[:-1]]), np.diff(keys[order]) == 0
    return pairs.compress(same, axis=1), pairs.compress(~same, axis=1)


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
