"""A fingerprint of a whole table, to seed its shuffle and to recognise it later."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.evidence import digest
from fairbound.core.types import Array
from fairbound.data.frames import Series, factorize, is_sparse

_RARE = 50  # A column with under one in this many nonzero is hashed by those entries alone.


def fingerprint(X: Any, labels: Array, sensitive: Iterable[Series] = ()) -> str:
    """Hash the set of columns, and the labels.

    The container and the columns' names, order and number types do not count, nor does a sensitive
    column that X has too, nor the spelling of classes. So one table gets one split.
    """
    if isinstance(X, pd.DataFrame | pd.Series):
        own: Iterable[str] = (_digest(column) for _, column in pd.DataFrame(X, copy=False).items())
    else:
        own = _sparse_digests(X) if is_sparse(X) else map(_digest, X.reshape(len(X), -1).T)
    columns = {*own, *map(_digest, sensitive)}
    labels = _floats(labels) if labels.dtype.kind == "f" else pd.factorize(labels)[0].astype("<i8")
    return digest([_text(sorted(columns)), labels])


def _sparse_digests(X: Any) -> Iterator[str]:
    """The digests that the columns would have if they were dense."""
    X = X.tocsc(copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    rows, values = X.indices.astype("<i8"), _floats(X.data)
    for start, end in itertools.pairwise(X.indptr.tolist()):
        if (end - start) * _RARE < X.shape[0]:
            yield digest([rows[start:end], values[start:end]])
        else:
            column = np.zeros(X.shape[0], "<f8")
            column[rows[start:end]] = values[start:end]
            yield digest([column])


def _digest(column: Any) -> str:
    if column.dtype.kind in "biuf":
        bare = isinstance(column, np.ndarray)
        column = _floats(column if bare else column.to_numpy(float, na_value=np.nan))
        if np.count_nonzero(nonzero := column != 0) * _RARE < len(column):
            return digest([np.flatnonzero(nonzero).astype("<i8"), column[nonzero]])
        return digest([column])
    codes, found = factorize(pd.Series(column))
    values = pd.Series(np.asarray(found)).infer_objects()
    if values.dtype.kind in "biuf":
        return _digest(np.append(values.to_numpy(float), np.nan)[codes])
    if values.dtype.kind == "M":
        moments = pd.DatetimeIndex(values).as_unit("us").to_numpy("datetime64[us]")
        return digest([codes.astype("<i8"), moments.astype("<i8")])
    return digest([codes.astype("<i8"), _text(values.tolist())])


def _floats(values: Array) -> Array:
    floats = np.add(values, 0.0, dtype="<f8")  # Adding zero turns -0.0 into 0.0.
    floats[np.isnan(floats)] = np.nan  # NaN has many bit patterns.
    return np.asarray(floats)


def _text(values: Iterable[Any]) -> Array:
    return np.frombuffer("\0".join(map(str, values)).encode(errors="replace"), np.uint8)
