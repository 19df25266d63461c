"""Bring tables and columns to a few types, and check that their rows line up."""

import itertools
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.words import listing

Series: TypeAlias = "pd.Series[Any]"
Groups = Mapping[str, Series]  # Sensitive columns by name.
UNNAMED = ""  # A lone sensitive column, until a constraint names it.


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr")  # Asking scipy would take its import.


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
    if is_sparse(X):
        return X.tocsr()
    array = np.asarray(X)
    if array.ndim == 0:
        raise Code.BAD_SHAPE(f"X must have one row per case, and is a {type(X).__name__}.", "X")
    # NumPy would turn the numbers of a mixed list into text.
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def as_column(values: Any, name: str) -> Series:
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
        if (values := values[:, 0] if values.shape[1:] == (1,) else values).ndim != 1:
            raise Code.BAD_SHAPE(f"{name} should be a 1d array, a value a row; got {values.shape}.")
    return pd.Series(values, copy=False)


def look_up_columns(given: Any, X: Any) -> Any:
    """Where a name, or a list of names, stands for columns of X: those columns."""
    names = [given] if isinstance(given, str) else given
    if not isinstance(X, pd.DataFrame) or not isinstance(names, list | tuple):
        return given
    if len(names) >= min(len(X), X.shape[1] + 1) or not all(isinstance(n, str) for n in names):
        return given
    if missing := [name for name in names if name not in X.columns]:
        fix = f"Give one value per row, or names among the columns of X: {listing(X.columns)}."
        raise Code.MISSING_COLUMN(f"`sensitive_features` has {listing(missing)}. {fix}")
    return X[list(names)]


def as_sensitive(values: Any) -> Groups:
    """Sensitive columns by name. Several unnamed ones are called s0, s1 and so on."""
    values = values.toarray() if is_sparse(values) else to_pandas(values)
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
    items: dict[str, Any] = {}
    for name, given in inputs.items():
        several = isinstance(given, Mapping) and not is_sparse(given)  # One sparse type is a dict.
        items |= {f"{name}[{k!r}]": v for k, v in given.items()} if several else {name: given}
    lengths = {name: row_count(value) for name, value in items.items() if value is not None}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        fix = "Each needs one per row."
        raise Code.BAD_SHAPE(f"The inputs have inconsistent numbers of samples: {sizes}. {fix}")
    indexed = [(n, x.index) for n, x in items.items() if isinstance(x, pd.DataFrame | pd.Series)]
    for (other, first), (name, index) in itertools.pairwise(indexed):
        swapped = index.names != first.names and set(index.names) == set(first.names)
        if swapped or not index.equals(first):
            raise Code.MISALIGNED(
                f"{other} and {name} have different indexes, so their rows may not belong "
                "together. Align them with .loc, or pass .to_numpy() to pair them by position."
            )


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
    if isinstance(values, pd.DataFrame | pd.Series | np.ndarray | dict | list):
        return values
    import narwhals.stable.v2 as nw

    frame = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return pd.DataFrame({column.name: _series(column) for column in frame.iter_columns()})
    return _series(frame) if isinstance(frame, nw.Series) else values


def _series(column: Any) -> Series:
    name = column.name or None
    if column.implementation.is_pyarrow():
        return pd.Series(column.to_pandas().array, name=name)
    values, kind = column.to_numpy(), type(column.dtype).__name__
    if kind == "Enum":  # The declared categories, in their order, even if no row has one.
        values = pd.Categorical(values, column.cat.get_categories().to_list(), ordered=True)
    elif kind == "Categorical":
        values = pd.Categorical(values)
    elif kind == "Boolean" and values.dtype == object:
        values = pd.array(values, "boolean")
    return pd.Series(values, name=name)


def factorize(column: Series) -> tuple[Array, "pd.Index[Any]"]:
    """Codes, with -1 for missing, and the values. Cells that hold lists or dicts count as text."""
    try:
        return pd.factorize(column)
    except TypeError:
        return pd.factorize(column.map(str, na_action="ignore"))


def ranked(column: Any) -> Array:
    """Each row's place among the sorted distinct values; -1 where it is missing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f":  # Sorting beats hashing.
        numbers, codes = np.unique(column.to_numpy(), return_inverse=True)
        return np.where(np.isnan(numbers)[codes], -1, codes)
    codes, found = factorize(column)
    values = np.asarray(found.infer_objects() if found.dtype == object else found)
    order = (values if values.dtype.kind in "biufMm" else values.astype(str)).argsort()
    return np.asarray(np.append(order.argsort(), -1)[codes])


def take(X: Any, positions: Array | slice) -> Any:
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
