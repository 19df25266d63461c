"""Find columns that are functions of the sensitive ones, as F is of M, or a band is of age."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.coding import combine
from fairbound.data.frames import is_sparse, ranked, take

_FIRST_LOOK = 300  # Rows on which most columns already show that they are no recoding.
_CHANCE = 1e-4  # An unrelated column may look like a recoding this often, over a whole table.


def find_recodings(
    X: Any, suspects: Array, sensitive: Sequence["pd.Series[Any]"], rows: Array
) -> Array:
    """The positions, among `suspects`, of the columns that recode sensitive ones on these rows."""
    needed = np.log(len(suspects) / _CHANCE)
    for part in (rows[:_FIRST_LOOK], rows):
        values = _comparable(take(X, part), suspects)
        ranks = [ranked(column.iloc[part]) + 1 for column in sensitive]
        joint, example = combine(ranks, len(part))
        follows = _count(values != values[example[joint]]) == 0
        suspects, values = suspects[follows], values[:, np.flatnonzero(follows)]
        if not len(suspects):
            return np.asarray(suspects)
    # Evidence is minus the log of the chance that a shuffled column would fit as well.
    marks = _marks(values)
    shuffles = _ways(marks)
    evidence = [shuffles - _ways_to_agree(values, marks, codes) for codes in (joint, *ranks)]
    evidence += [np.where(_is_monotone(values, codes), shuffles, 0.0) for codes in ranks]
    return np.asarray(suspects[np.max(evidence, axis=0) > needed])


def _ways(marks: Any) -> Array:
    """Per column, the log of the number of ways to place its marks."""
    from scipy.special import gammaln

    rows, marked = marks.shape[0], _count(marks)
    return np.asarray(gammaln(rows + 1) - gammaln(marked + 1) - gammaln(rows - marked + 1))


def _ways_to_agree(values: Any, marks: Any, codes: Array) -> Array:
    """The same, where rows with one code are marked together; infinite if they are not."""
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(_count(values != values[first[codes]]) == 0, _ways(marks[first]), np.inf)


def _is_monotone(values: Any, ranks: Array) -> Array:
    """Order is the only evidence where sensitive values seldom repeat."""
    order = np.argsort(ranks, kind="stable")
    before, after = values[order[:-1]], values[order[1:]]
    return np.asarray((_count(after > before) == 0) | (_count(after < before) == 0))


def _marks(values: Any) -> Any:
    """Split each column's values in two, near their middle, and mark one side."""
    if is_sparse(values):
        means = _count(values)[values.indices] / values.shape[0]
        marks = values.astype(bool)
        marks.data = np.where(means < 0, values.data < means, values.data > means)
        return marks
    middle = np.quantile(values, 0.5, axis=0, method="lower")
    below, above = values < middle, values > middle
    return np.where(_count(below) > _count(above), below, above)


def _comparable(X: Any, columns: Array) -> Any:
    """Some columns, as numbers in the same order of size. Missing values are equal, and lowest."""
    if is_sparse(X):
        return X[:, columns].astype(float)
    table = pd.DataFrame(X, copy=False).iloc[:, columns]
    if all(dtype.kind in "biuf" for dtype in set(table.dtypes)):
        return np.fmax(table.to_numpy(float, na_value=np.nan), -np.inf)
    return np.column_stack([ranked(column) for _, column in table.items()])


def _count(marks: Any) -> Array:
    return np.asarray(marks.sum(axis=0)).ravel()
