"""One table with its roles, whether it came from a frame or from a file."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data import frames
from fairbound.data.coding import code_units, fingerprint
from fairbound.data.frames import UNNAMED, Groups, as_column, check_aligned, factorize, take
from fairbound.data.values.columns import Field
from fairbound.errors import Code
from fairbound.words import choices

CHECK = "check"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features `X`, target `y`, groups and `safety_rows`, checked to belong together.

    Make one with `Dataset.of`. Whatever takes `X` and `y` also takes a Dataset in their place.

    Attributes
    ----------
    sensitive : dict of Series
        The columns that define groups, by name. If empty, they are looked for in `X`.
    units : Series, "check" or None
        Whose row each is. Otherwise each row is a unit, and "check" looks for signs against that.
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
    sensitive: Groups = field(default_factory=dict)
    safety_rows: Array | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    recipe: Mapping[str, Any] | None = None  # How a file was read, as a model stores it.
    known: Sequence[str] = ()  # The columns that a constraint could have named.
    units: Any = CHECK
    # How a file wrote its columns. None for a model from before there were schemas.
    fields: Mapping[Any, Field] | None = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        safety_rows: Any = None,
        units: Any = CHECK,
        beside: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """Check the arguments of `fit`. An audit has columns `beside` them, and may have no `X`."""
        if isinstance(X, Dataset):
            if any(part is not None for part in (y, sensitive_features, safety_rows)):
                raise Code.CONFLICTING_SETTINGS("With a Dataset, pass no `y` or groups.")
            given = not isinstance(units, str) or units != CHECK
            return replace(X, units=_as_units(units, X.X, X.y)) if given else X
        features = None if X is None and beside else frames.as_features(X)
        groups = frames.look_up_columns(sensitive_features, features)
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        target = None if y is None else as_column(y, "y_true" if beside else "y")
        sensitive = {} if groups is None else frames.as_sensitive(groups)
        check_aligned(X=X, y=y, sensitive_features=groups, safety_rows=safety_rows, **beside or {})
        units = _as_units(units, features, X, y, groups, *(beside or {}).values())
        mask = None if safety_rows is None else as_column(safety_rows, "safety_rows").to_numpy()
        if mask is not None and (mask.dtype != bool or mask.all() or not mask.any()):
            sides = "True for the safety rows and False for the candidate rows, with some of each"
            raise Code.BAD_VALUE(f"`safety_rows` must be a boolean mask, one entry a row: {sides}.")
        return cls(features, target, sensitive, mask, units=units)

    def unit_codes(self) -> Array | None:
        """Each row's unit, numbered as they first come; None if units are not given."""
        return code_units(self.units) if isinstance(self.units, pd.Series) else None

    def unit_columns(self) -> list[Any]:
        """The columns of X that hold the units' ids."""
        if not isinstance(self.units, pd.Series) or frames.is_sparse(self.X) or self.X.ndim != 2:
            return []
        table, ids = pd.DataFrame(self.X, copy=False), self.units.tolist()
        likely = [n for n, top in table.iloc[0].items() if pd.notna(top) is True and top == ids[0]]
        named = [n for n in getattr(self.X, "columns", ()) if n == self.units.name]
        return named + [name for name in likely if table[name].tolist() == ids]

    def with_groups(self, names: Sequence[str | None]) -> "Dataset":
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
        X, apart = self.X, dict(self.sensitive)
        for name in apart.keys() & (X.columns if isinstance(X, pd.DataFrame) else ()):
            if self.recipe or np.array_equal(factorize(apart[name])[0], factorize(X[name])[0]):
                del apart[name]
        return fingerprint(X, labels, apart.values())

    def take(self, positions: Any) -> "Dataset":
        """Some rows, by position."""

        def part(values: Any) -> Any:
            values = None if values is None else take(values, positions)
            framed = isinstance(values, pd.DataFrame | pd.Series)
            return values.reset_index(drop=True) if framed else values

        sensitive = {name: part(column) for name, column in self.sensitive.items()}
        units = part(self.units) if isinstance(self.units, pd.Series) else self.units
        return Dataset(part(self.X), part(self.y), sensitive, known=self.known, units=units)

    def append(self, other: "Dataset") -> "Dataset":
        """These rows, and then those of a table with the same columns."""
        mine, theirs = (pd.DataFrame(data.take(slice(None)).sensitive) for data in (self, other))
        X, y, groups = _stacked(self.X, other.X), _stacked(self.y, other.y), _stacked(mine, theirs)
        return Dataset(X, y, dict(groups.items()), known=self.known, units=None)


def _as_units(units: Any, features: Any, *others: Any) -> Any:
    if not isinstance(units, str):
        aligned = next((part for part in others if hasattr(part, "iloc")), None)
        check_aligned(units=units, rows=next(p for p in (aligned, *others) if p is not None))
        return None if units is None else as_column(units, "`units`")
    if units == CHECK:
        return CHECK
    names = features.columns.tolist() if isinstance(features, pd.DataFrame) else []
    if units not in names:
        fix = choices(units, names) if names else "Give an id for each row."
        raise Code.MISSING_COLUMN(f"`units` is {units!r}, which is no column. {fix}")
    return features[units]


def _stacked(first: Any, second: Any) -> Any:
    mine, theirs = (
        sorted(map(str, part.columns)) if isinstance(part, pd.DataFrame) else part.shape[1:]
        for part in (first, second)
    )
    if mine != theirs:
        raise Code.MISSING_COLUMN(f"`held_out` needs the same columns as X: {mine}, not {theirs}.")
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat([first, second], ignore_index=True)
    if frames.is_sparse(first):
        from scipy import sparse

        return sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])
