"""Notice rules that turn the model's order of merit upside down at its ends.

Where the features that predict the outcome are also the only ones that reveal the group, the most
accurate fair rule may refuse the very best cases and accept the very worst. Nobody wants that.
"""

import numpy as np

from fairbound.core.types import Array

_EDGES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
BANDS = len(_EDGES) + 1
_FEWEST = 15  # Rows in an end band.


def score_bands(scores: Array) -> Array:
    """Each row's band, from the lowest scores to the highest. The two end bands are narrow."""
    least = min(_FEWEST / len(scores), 0.5)
    ranked = np.sort(scores)
    edges = ranked[(_EDGES.clip(least, 1 - least) * (len(scores) - 1)).astype(int)]
    return np.asarray((scores > edges[:, None]).sum(axis=0))


def leaf_bands(scores: Array, sizes: Array) -> Array:
    """The same for a tree's leaves. Each end band has at least one."""
    order = np.argsort(scores, kind="stable")
    middles = (sizes[order].cumsum() - sizes[order] / 2) / sizes.sum()
    bands = np.searchsorted(_EDGES, middles)
    bands[[0, -1]] = 0, BANDS - 1
    return np.asarray(bands[order.argsort()])


def keeps_order(chosen: Array, sizes: Array, *, tolerance: float = 0.1) -> Array:
    """Per rule, whether a class is chosen most in its top band and least in its bottom one.

    `chosen` has a row for each rule: how many rows of each band get the class.
    """
    shares = chosen[:, sizes > 0] / sizes[sizes > 0]
    top, bottom = shares.max(axis=1) - shares[:, -1], shares[:, 0] - shares.min(axis=1)
    return np.asarray(np.maximum(top, bottom) <= tolerance)
