"""The shuffle that the proof takes as random, seeded by the data so that it is repeatable."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from fairbound._types import Array

_LIKELY = 1e-4  # Input that repeats this often gives its hash too few values to average out.


def has_little_entropy(strata: Array, counts: Array) -> bool:
    """Whether new rows, as many in each stratum, could well give these very counts of each kind."""
    sizes = np.bincount(strata, counts)
    shares = counts / sizes[strata]
    log_chance = gammaln(sizes + 1).sum() + (xlogy(counts, shares) - gammaln(counts + 1)).sum()
    return bool(log_chance > np.log(_LIKELY))


def digest(arrays: Iterable[Array]) -> str:
    """SHA-256 of arrays of numbers."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


class Seed(NamedTuple):
    """The user's seed, and the fingerprint of the whole table.

    With the user's seed alone every table of one length would get the same permutation, which on
    sorted files is far from a fresh draw.
    """

    random_state: int
    fingerprint: str

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, the same at every call."""
        return np.random.default_rng(
            [self.random_state, int(self.fingerprint, 16), *purpose.encode()]
        )


def split(
    rows: int, seed: Seed, *, safety_fraction: float, safety_rows: Array | None = None
) -> tuple[Array, Array]:
    """Positions of the candidate rows and of the safety rows, each in shuffled order."""
    # A plain shuffle. Stratifying would make the rows of a set dependent, and void the promise.
    order = seed.generator("split").permutation(rows)
    if safety_rows is None:
        safety_rows = np.zeros(rows, bool)
        safety_rows[order[: round(rows * safety_fraction)]] = True
    # Given the split, nothing about the safety rows may reach selection, not even as a seed.
    candidates = np.random.default_rng(seed.random_state).permutation(np.flatnonzero(~safety_rows))
    return candidates, order[safety_rows[order]]
