"""The split, which the proof takes as random. The data seeds it, so that it is repeatable."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from fairbound.core.evidence import Rows, Seed
from fairbound.core.types import Array, RowSet


class Table(Protocol):
    """What the core asks of a table."""

    @property
    def rows(self) -> Rows: ...
    @property
    def units(self) -> Array | None: ...
    def take(self, positions: Array) -> Self:
        """A copy of these rows, which keeps no other."""


T = TypeVar("T", bound=Table)


def one_row_each(units: Array, rng: np.random.Generator) -> Array:
    """A random row of each unit. Such rows are independent draws if the units are."""
    order = rng.permutation(len(units))
    # Shuffled again: units with many rows tend to come first in `order`.
    return np.asarray(rng.permutation(order[np.unique(units[order], return_index=True)[1]]))


@dataclass(frozen=True)
class Split(Generic[T]):
    """Positions of a table's candidate rows and of its safety rows, each in shuffled order."""

    table: T
    seed: Seed
    candidates: Array
    safety: Array
    ends: Mapping[RowSet, int] | None = None

    @classmethod
    def draw(cls, table: T, seed: Seed, fraction: float, chosen: Array | None) -> "Split[T]":
        """Keep the `chosen` rows for the test, or else a random fraction.

        With units, one row of each chosen unit is tested, and its other rows are not used.
        """
        # A plain shuffle. Stratifying would make the rows of a set dependent, and void the promise.
        rng, count, units = seed.generator("split"), len(table.rows.labels), table.units
        order = rng.permutation(count) if units is None else one_row_each(units, rng)
        safety = order[: round(len(order) * fraction)] if chosen is None else order[chosen[order]]
        return cls._around(table, seed, safety)

    def thinned(self, shares: Mapping[RowSet, float], least: float) -> "Split[T]":
        """Test each set on a leading share of the safety rows, and train on what no set needs.

        The shares must be fixed without those rows. The `least` share is kept of every kind of row.
        """
        count = len(self.safety)
        kept = np.arange(count) < least * count
        for rows, share in shares.items():
            kept[(found := self.tested.find(rows))[found < share * count]] = True
        ends = {rows: int(kept[: math.ceil(share * count)].sum()) for rows, share in shares.items()}
        return replace(self._around(self.table, self.seed, self.safety[kept]), ends=ends)

    @classmethod
    def _around(cls, table: T, seed: Seed, safety: Array) -> "Split[T]":
        owners = np.arange(len(table.rows.labels)) if table.units is None else table.units
        others = np.flatnonzero(~np.isin(owners, owners[safety], kind="table"))
        # Given the split, nothing about the safety rows may reach the search, not even as a seed.
        rng = np.random.default_rng(seed.random_state)
        return cls(table, seed, rng.permutation(others), safety)

    @cached_property
    def training(self) -> T:
        """All that the search and forecasts may see."""
        return self.table.take(self.candidates)

    @cached_property
    def tested(self) -> Rows:
        return replace(self.table.rows.take(self.safety), seed=self.seed, ends=self.ends)
