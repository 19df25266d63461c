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


@dataclass(frozen=True)
class Split(Generic[T]):
    """Positions of a table's candidate rows and of its safety rows, each in shuffled order."""

    table: T
    seed: Seed
    candidates: Array
    safety: Array

    @classmethod
    def draw(cls, table: T, seed: Seed, fraction: float, chosen: Array | None) -> "Split[T]":
        """Keep the `chosen` rows for the test, or else a random fraction."""
        # A plain shuffle. Stratifying would make the rows of a set dependent, and void the promise.
        order = seed.generator("split").permutation(len(table.rows.labels))
        if chosen is None:
            chosen = np.zeros(len(order), bool)
            chosen[order[: round(len(order) * fraction)]] = True
        # Given the split, nothing about the safety rows may reach the search, not even as a seed.
        candidates = np.random.default_rng(seed.random_state).permutation(np.flatnonzero(~chosen))
        return cls(table, seed, candidates, order[chosen[order]])

    @cached_property
    def training(self) -> T:
        """All that the search and forecasts may see."""
        return self.table.take(self.candidates)

    @cached_property
    def tested(self) -> Rows:
        return replace(self.table.rows.take(self.safety), seed=self.seed)
