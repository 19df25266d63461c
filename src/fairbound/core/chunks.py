"""Cut disjoint sets into equally many chunks, and add up the j-th chunk means of all sets.

Given who is in which set, these sums are independent, and each has the sum of the sets' true
means as its own mean.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from fairbound.core.types import Array


class Frequencies(NamedTuple):
    """Values, and how often each occurs."""

    values: Array
    counts: Array


def cut(values: Array, chunks: int) -> Array:
    """The chunk means of a shuffled set, dealt out like cards."""
    rounds, extra = divmod(len(values), chunks)
    sums: Array = values[: rounds * chunks].reshape(rounds, chunks).sum(axis=0)
    sums[:extra] = (sums[:extra] + values[rounds * chunks :]) / (rounds + 1)
    sums[extra:] /= rounds
    return sums


def deal(sets: Sequence[Frequencies], chunks: int, rng: np.random.Generator) -> Frequencies:
    """Draw, from counts alone, the sums that shuffling each set and cutting it would give."""
    merged = [_merge(*tally) for tally in sets]
    # Each set is measured from its lowest value, and takes its turn by its contents. So neither
    # the groups' names nor which class is called positive changes the draw.
    start = sum(values[0] for values, _ in merged)
    ordered = sorted((Frequencies(v - v[0], counts) for v, counts in merged), key=_contents)
    means = [_deal_set(tally, chunks, rng) for tally in ordered]
    sums, counts = reduce(lambda first, second: _pair(first, second, rng), means)
    return Frequencies(start + sums, counts)


def _contents(tally: Frequencies) -> list[list[float]]:
    return [tally.counts.tolist(), tally.values.real.tolist(), tally.values.imag.tolist()]


def _merge(values: Array, counts: Array) -> Frequencies:
    order = np.flatnonzero(counts)
    order = order[values[order].argsort()]
    values = values[order]
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]])[: len(values)])
    return Frequencies(values[starts], np.add.reduceat(counts[order], starts).astype(np.int64))


def _draw(urn: Array, size: int, rng: np.random.Generator) -> Array:
    """Take `size` items out of an urn of counts, without replacement."""
    taken = rng.multivariate_hypergeometric(urn, size)
    urn -= taken
    return taken


def _pair(first: Frequencies, second: Frequencies, rng: np.random.Generator) -> Frequencies:
    """Match the items of two equally large tallies at random, and add each pair."""
    urn = first.counts.copy()
    counts = np.array([_draw(urn, count, rng) for count in second.counts])
    return _merge(np.add.outer(second.values, first.values).ravel(), counts.ravel())


def _deal_set(tally: Frequencies, chunks: int, rng: np.random.Generator) -> Frequencies:
    values, urn = tally.values, tally.counts.copy()
    rounds, extra = divmod(int(urn.sum()), chunks)
    if chunks < 2000 * rounds:  # Few, long chunks: give each value its places among them.
        sizes = rounds + (np.arange(chunks) < extra)
        free = sizes.copy()
        sums = sum(value * _draw(free, n, rng) for value, n in zip(values, urn, strict=True))
        return _merge(sums / sizes, np.ones(chunks))
    # Many, short chunks: deal round by round, keeping only how many chunks have each sum.
    hands = (Frequencies(values, _draw(urn, chunks, rng)) for _ in range(rounds))
    short = reduce(lambda held, hand: _pair(held, hand, rng), hands)
    extended = Frequencies(short.values, _draw(short.counts, extra, rng))
    long = _pair(extended, Frequencies(values, urn), rng)
    means = np.concatenate([short.values / rounds, long.values / (rounds + 1)])
    return _merge(means, np.concatenate([short.counts, long.counts]))
