"""The evidence of an audit, which has no split: under one shuffle or, if that is in doubt, many."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, xlogy

from fairbound.core.evidence import Evidence, Outputs, Rows, Seed, digest
from fairbound.core.split import one_row_each
from fairbound.core.types import Array

_REDRAWS = 15
_LIKELY = 1e-4  # Input that repeats this often gives its hash too few values to average out.
_FEW_KINDS = 200  # With so many distinct rows beyond one for each profile, there is entropy enough.


def has_little_entropy(strata: Array, counts: Array) -> bool:
    """Whether new rows, as many in each stratum, could well give these very counts of each kind."""
    sizes = np.bincount(strata, counts)
    shares = counts / sizes[strata]
    log_chance = gammaln(sizes + 1).sum() + (xlogy(counts, shares) - gammaln(counts + 1)).sum()
    return bool(log_chance > np.log(_LIKELY))


def _mixed(table: Array) -> Array:
    """A number for each row that tells unequal rows apart."""
    return np.asarray(sum(column * np.sqrt(k + np.pi) for k, column in enumerate(table.T)))


def audited_rows(table: Array, units: Array, random_state: int) -> tuple[Array, bool]:
    """A random row of each unit, whatever their order; and whether that needs a fresh seed."""
    order = np.argsort(mixed := _mixed(table))
    kinds = np.bincount(units[order], 2 + np.cos(mixed[order]))
    ranks = kinds.argsort().argsort()[units]
    order = np.lexsort((mixed, ranks))
    rng = Seed(random_state, digest([np.sort(kinds)])).generator("units")
    counts = np.unique(kinds, return_counts=True)[1]
    matters = bool(np.diff(mixed[order])[np.diff(ranks[order]) == 0].any())
    picked = order[one_row_each(ranks[order], rng)]
    return picked, matters and has_little_entropy(np.zeros_like(counts), counts)


def _seeds(rows: Rows, hashed: str, doubtful: bool) -> list[Seed]:
    count = 1 + _REDRAWS * doubtful
    return [Seed(rows.seed.random_state + 2**32 * k, hashed) for k in range(count)]


def counted_evidence(rows: Rows, decisions: Array, repeats: Array | None) -> list[Evidence]:
    """Hard decisions as counts, which say all that independent rows do."""
    classes = len(rows.target.classes or ())
    shape = int(rows.profiles.max()) + 1, 2, classes, classes
    known = 1 if rows.known is None else rows.known
    cells = ((rows.profiles * 2 + known) * classes + rows.labels) * classes + decisions
    counts = np.bincount(cells, repeats).astype(np.int64)
    profiles, there, labels, decided = np.unravel_index(found := np.flatnonzero(counts), shape)
    counts = counts[found]
    # Sorted, so that neither the order of the rows nor any name plays a part.
    hashed = digest([np.sort(counts).astype("<i8")])
    return [
        Evidence(Rows(profiles, labels, rows.target, seed, counts, there > 0), Outputs(decided))
        for seed in _seeds(rows, hashed, has_little_entropy(profiles, counts))
    ]


def shuffled_evidence(rows: Rows, outputs: Outputs) -> list[Evidence]:
    """Any outputs, with the rows in a random order."""
    table = np.column_stack([rows.profiles, rows.labels, outputs.values, *outputs.own.values()])
    first = table[: 10 * _FEW_KINDS]
    doubtful = len(np.unique(first, axis=0)) <= _FEW_KINDS + len(np.unique(first[:, 0]))
    if doubtful:
        _, examples, counts = np.unique(_mixed(table), return_index=True, return_counts=True)
        doubtful = has_little_entropy(rows.profiles[examples], counts)

    def shuffle(seed: Seed) -> Evidence:
        order = seed.generator("split").permutation(len(table))
        own = {name: values[order] for name, values in outputs.own.items()}
        shuffled = replace(rows.take(order), seed=seed)
        return Evidence(shuffled, Outputs(outputs.values[order], own=own))

    return list(map(shuffle, _seeds(rows, digest([table.astype("<f8")]), doubtful)))
