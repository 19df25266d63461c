"""Bring tables and columns to a few types, and check that their rows line up."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.words import listing

UNNAMED = ""  # A lone sensitive column, until a constraint names it.


def as_features(X: Any) -> Any:
    """A DataFrame, a Series, a CSR matrix or an array. Names, categories and sparsity are kept."""
    if X is None:
        raise Code.BAD_SHAPE("X is None. Pass a table with one row per case.", "X")
    X = to_pandas(X)
    if isinstance(X, pd.DataFrame) and X.columns.has_duplicates:
        repeated = listing(X.columns[X.columns.duplicated()].unique())
        raise Code.BAD_SHAPE(f"Several columns are called {repeated}. Give each its own name.", "X")
    if isinstance(X, pd.DataFrame | pd.Series):
        return X
    if sparse.issparse(X):
        return X.tocsr()
    array = np.asarray(X)
    if array.ndim == 0:
        raise Code.BAD_SHAPE(f"X must have one row per case, and is a {type(X).__name__}.", "X")
    # NumPy would turn the numbers of a mixed list into text.
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def as_column(values: Any, name: str) -> "pd.Series[Any]":
    """One value per row, as a Series."""
    values = to_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.api.extensions.ExtensionArray | np.ma.MaskedArray):
        return pd.Series(values)
    if not isinstance(values, list | tuple) or np.ndim(values) != 1:
        values = np.asarray(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
    if np.ndim(values) != 1:
        raise Code.BAD_SHAPE(
            f"{name} should be a 1d array, one value per row; got {np.shape(values)}."
        )
    return pd.Series(values, copy=False)


def look_up_columns(given: Any, X: Any) -> Any:
    """Where a name, or a list of names, stands for columns of X: those columns."""
    names = [given] if isinstance(given, str) else given
    if not isinstance(X, pd.DataFrame) or not isinstance(names, list | tuple):
        return given
    if len(names) >= min(len(X), X.shape[1] + 1) or not all(isinstance(n, str) for n in names):
        return given
    if missing := [name for name in names if name not in X.columns]:
        raise Code.MISSING_COLUMN(
            f"`sensitive_features` has {listing(missing)}. Give one value per row, or names among "
            f"the columns of X: {listing(X.columns)}."
        )
    return X[list(names)]


def as_sensitive(values: Any) -> dict[str, "pd.Series[Any]"]:
    """Sensitive columns by name. Several unnamed ones are called s0, s1 and so on."""
    values = values.toarray() if sparse.issparse(values) else to_pandas(values)
    if isinstance(values, pd.DataFrame):
        values = dict(as_features(values).items())
    elif isinstance(values, pd.Series) and values.name is not None:
        values = {values.name: values}
    elif not isinstance(values, Mapping):
        columns = [values]
        if np.ndim(values) == 2:
            columns = [column.to_numpy() for _, column in pd.DataFrame(values).items()]
        values = {f"s{i}" if len(columns) > 1 else UNNAMED: c for i, c in enumerate(columns)}
    return {str(k): as_column(v, f"The sensitive column {k!r}") for k, v in values.items()}


def check_aligned(**inputs: Any) -> None:
    """Check that inputs have equally many rows, and that those with an index have the same one."""
    items = [
        (f"{name}[{key!r}]" if key is not None else name, value)
        for name, given in inputs.items()
        for key, value in (given.items() if _is_columns(given) else [(None, given)])
        if value is not None
    ]
    lengths = {name: row_count(value) for name, value in items}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise Code.BAD_SHAPE(
            f"The inputs have inconsistent numbers of samples: {sizes}. Each needs one per row."
        )
    indexed = [(name, x.index) for name, x in items if isinstance(x, pd.DataFrame | pd.Series)]
    for name, index in indexed[1:]:
        first = indexed[0][1]
        swapped = index.names != first.names and set(index.names) == set(first.names)
        if swapped or not index.equals(first):
            raise Code.MISALIGNED(
                f"{indexed[0][0]} and {name} have different indexes, so their rows may not belong "
                "together. Align them with .loc, or pass .to_numpy() to pair them by position."
            )


def _is_columns(given: Any) -> bool:
    return isinstance(given, Mapping) and not sparse.issparse(given)  # One sparse format is a dict.


def row_count(values: Any) -> int:
    if hasattr(values, "shape") and len(values.shape):
        return int(values.shape[0])
    return len(values if hasattr(values, "__len__") else np.atleast_1d(np.asarray(values)))


def to_pandas(values: Any) -> Any:
    """Convert whatever has names, as polars frames and record arrays do. Leave the rest."""
    if isinstance(values, pd.MultiIndex):
        return values.to_frame(index=False)
    if isinstance(values, pd.Index):
        return pd.Series(values)
    if isinstance(values, np.ndarray) and values.dtype.names:
        return pd.DataFrame(values)
    if isinstance(values, pd.DataFrame | pd.Series | np.ndarray):
        return values
    frame = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return pd.DataFrame({column.name: _series(column) for column in frame.iter_columns()})
    return _series(frame) if isinstance(frame, nw.Series) else values


def _series(column: Any) -> "pd.Series[Any]":
    name = column.name or None
    if column.implementation.is_pyarrow():
        return pd.Series(column.to_pandas().array, name=name)
    values = column.to_numpy()
    if column.dtype == nw.Enum:  # The declared categories, in their order, even if no row has one.
        values = pd.Categorical(values, column.cat.get_categories().to_list(), ordered=True)
    elif column.dtype == nw.Categorical:
        values = pd.Categorical(values)
    elif column.dtype == nw.Boolean and values.dtype == object:
        values = pd.array(values, "boolean")
    return pd.Series(values, name=name)


def same_digits(numbers: Array) -> Array:
    """Doubles with the same digits: 0.7 in single precision is 0.7, and not 0.699999988."""
    if numbers.dtype.kind != "f" or numbers.dtype.itemsize >= 8:
        return numbers
    return numbers.astype(str).astype(float)


def factorize(column: "pd.Series[Any]") -> tuple[Array, "pd.Index[Any]"]:
    """Codes, with -1 for missing, and the values. Cells that hold lists or dicts count as text."""
    try:
        return pd.factorize(column)
    except TypeError:
        return pd.factorize(column.map(str, na_action="ignore"))


def take(X: Any, positions: Array | slice) -> Any:
    """Rows by position."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[positions]
    if isinstance(X, np.ndarray) and not isinstance(positions, slice):
        return X.take(positions, axis=0)
    return X[positions]


def plain(value: Any) -> Any:
    """A category as a number, or as text without spaces at its ends."""
    value = value.item() if isinstance(value, np.generic) else value
    finite = isinstance(value, int) or (isinstance(value, float) and np.isfinite(value))
    return value if finite else str(value).strip()
