"""One table with its roles, whether it came from a frame or from a file."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.errors import Code
from fairbound.core.types import Array
from fairbound.data.fingerprint import fingerprint
from fairbound.data.frames import (
    UNNAMED,
    as_column,
    as_features,
    as_sensitive,
    check_aligned,
    look_up_columns,
    take,
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features, target and groups, checked to belong together. Make one with `Dataset.of`.

    Whatever takes `X` and `y` also takes a Dataset in their place.

    Attributes
    ----------
    X : DataFrame, array or sparse matrix
    y : Series
    sensitive : dict of Series
        The columns that define groups, by name. If empty, they are looked for in `X`.
    safety_rows : boolean array or None
    settings : dict
        For a table from a file, the `pos_label` and `drop` that go with it.

    Examples
    --------
    >>> data = Dataset.of([[1], [2], [3]], ["no", "yes", "no"], sensitive_features=list("FMF"))
    >>> data.take([0, 2]).y.tolist(), list(data.with_groups(["sex"]).sensitive)
    (['no', 'no'], ['sex'])
    """

    X: Any
    y: Any
    sensitive: Mapping[str, pd.Series[Any]] = field(default_factory=dict)
    safety_rows: Array | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    recipe: Mapping[str, Any] | None = None  # How a file was read, as a model stores it.
    known: Sequence[str] = ()  # The columns that a constraint could have named.

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        safety_rows: Any = None,
        beside: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Check the arguments of `fit`. An audit has columns `beside` them, and may have no `X`."""
        if isinstance(X, Dataset):
            if any(part is not None for part in (y, sensitive_features, safety_rows)):
                raise Code.CONFLICTING_SETTINGS("With a Dataset, pass no `y` or groups.")
            return X
        features = None if X is None and beside else as_features(X)
        groups = look_up_columns(sensitive_features, features)
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        target = None if y is None else as_column(y, "y_true" if beside else "y")
        sensitive = {} if groups is None else as_sensitive(groups)
        check_aligned(X=X, y=y, sensitive_features=groups, safety_rows=safety_rows, **beside or {})
        return cls(features, target, sensitive, _as_mask(safety_rows))

    def with_groups(self, names: Sequence[str | None]) -> Dataset:
        """This table with the sensitive columns that constraints call by these names.

        A lone unnamed column takes the one name in use. With none given, they are taken from X.
        """
        named, given = [name for name in names if name is not None], self.sensitive
        if list(given) == [UNNAMED]:
            given = {named[0] if len(named) == 1 else "s0": given[UNNAMED]}
        if given:
            return replace(self, sensitive=given, known=self.known or list(given))
        present = {str(n): n for n in self.X.columns} if isinstance(self.X, pd.DataFrame) else {}
        found = {name: self.X[present[name]] for name in named if name in present}
        return replace(self, sensitive=found, known=list(present))

    def identity(self, labels: Array) -> str:
        """A fingerprint of the values. Which columns are groups, or dropped, plays no part."""
        own = self.X.columns if isinstance(self.X, pd.DataFrame) else ()
        apart = [column for name, column in self.sensitive.items() if name not in own]
        return fingerprint(self.X, labels, apart)

    def take(self, positions: Any) -> Dataset:
        """Some rows, by position."""

        def part(values: Any) -> Any:
            values = None if values is None else take(values, positions)
            framed = isinstance(values, pd.DataFrame | pd.Series)
            return values.reset_index(drop=True) if framed else values

        sensitive = {name: part(column) for name, column in self.sensitive.items()}
        return Dataset(part(self.X), part(self.y), sensitive, known=self.known)

    def append(self, other: Dataset) -> Dataset:
        """These rows, and then those of a table with the same columns."""
        groups = _stacked(
            *(pd.DataFrame(data.take(slice(None)).sensitive) for data in (self, other))
        )
        X, y = _stacked(self.X, other.X), _stacked(self.y, other.y)
        return Dataset(X, y, dict(groups.items()), known=self.known)


def _as_mask(safety_rows: Any) -> Array | None:
    mask = None if safety_rows is None else as_column(safety_rows, "safety_rows").to_numpy()
    if mask is not None and (mask.dtype != bool or mask.all() or not mask.any()):
        raise Code.BAD_VALUE(
            "`safety_rows` must be a boolean mask with one entry per row: True for the safety rows "
            "and False for the candidate rows, with some of each."
        )
    return mask


def _stacked(first: Any, second: Any) -> Any:
    mine, theirs = (
        sorted(map(str, part.columns)) if isinstance(part, pd.DataFrame) else part.shape[1:]
        for part in (first, second)
    )
    if mine != theirs:
        raise Code.MISSING_COLUMN(f"Both need the same columns: {mine}, not {theirs}.")
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat([first, second], ignore_index=True)
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])
