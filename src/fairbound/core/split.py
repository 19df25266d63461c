"""The split, which the proof takes as random. The data seeds it, so that it is repeatable."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from fairbound.core.evidence import Rows, Seed
from fairbound.core.types import Array


class Table(Protocol):
    """What the core asks of a table."""

    @property
    def rows(self) -> Rows: ...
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

    @classmethod
    def draw(
        cls, table: T, seed: Seed, fraction: float, chosen: Array | None, units: Array | None = None
    ) -> "Split[T]":
        """Keep the `chosen` rows for the test, or else a random fraction.

        With `units`, one row of each chosen unit is tested, and its other rows are not used.
        """
        # A plain shuffle. Stratifying would make the rows of a set dependent, and void the promise.
        rng, count = seed.generator("split"), len(table.rows.labels)
        order = rng.permutation(count) if units is None else one_row_each(units, rng)
        safety = order[: round(len(order) * fraction)] if chosen is None else order[chosen[order]]
        owners = np.arange(count) if units is None else units
        others = np.flatnonzero(~np.isin(owners, owners[safety], kind="table"))
        # Given the split, nothing about the safety rows may reach the search, not even as a seed.
        return cls(
            table, seed, np.random.default_rng(seed.random_state).permutation(others), safety
        )

    @cached_property
    def training(self) -> T:
        """All that the search and forecasts may see."""
        return self.table.take(self.candidates)

    @cached_property
    def tested(self) -> Rows:
        return replace(self.table.rows.take(self.safety), seed=self.seed)
