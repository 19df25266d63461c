"""Keep sensitive columns, and columns that merely recode them, from the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.frames import Groups, is_sparse
from fairbound.data.giveaways import find_recodings
from fairbound.data.values.schema import Schema
from fairbound.errors import Code
from fairbound.words import choices, listing


@dataclass(frozen=True)
class Columns:
    """The columns of X at `fit`, and the positions of those that the estimator gets."""

    names: tuple[Any, ...]
    used: tuple[int, ...]
    framed: bool
    dropped: tuple[int, ...] = ()
    schema: Schema | None = None  # Of the columns that are used, for a frame.

    def features(self, X: Any) -> Any:
        """What the estimator gets for some of the rows that it was fitted and tested on."""
        return self.select(X) if self.schema is None else self.schema.code(self.select(X))

    def labels(self, *, used: bool) -> tuple[str, ...]:
        withheld = sorted(set(range(len(self.names))) - {*self.used, *self.dropped})
        return tuple(str(self.names[index]) for index in (self.used if used else withheld))

    def select(self, X: Any, *, owner: str = "the model") -> Any:
        """The estimator's columns: by name from a DataFrame, and otherwise by position."""
        if not self.names:
            return X
        wanted = [self.names[index] for index in self.used]
        if self.framed and isinstance(X, pd.DataFrame):
            present = X.columns.tolist()
            if missing := sorted(set(wanted) - set(present), key=wanted.index):
                lack = f"The model needs the column(s) {listing(missing)}, which the data lacks."
                raise Code.MISSING_COLUMN(f"{lack} It has {listing(present)}.", "X")
            return X if present == wanted else X[wanted]
        X = X.to_numpy() if isinstance(X, pd.DataFrame) else X
        if X.ndim != 2:
            raise Code.BAD_SHAPE(f"X has shape {X.shape}. Reshape your data into rows.", "X")
        if X.shape[1] not in (len(self.used), len(self.names)):
            expected = f"{owner} is expecting {len(self.names)} features as input"
            raise Code.BAD_SHAPE(f"X has {X.shape[1]} features, but {expected}.", "X")
        if X.shape[1] == len(self.names) and self.used != tuple(range(len(self.names))):
            X = X[:, list(self.used)]
        elif list(self.used) != sorted(self.used):
            X = X[:, np.argsort(np.argsort(self.used))]
        framed = self.framed and not is_sparse(X)
        return pd.DataFrame(X, columns=wanted).infer_objects() if framed else X


def choose_columns(
    X: Any, withheld: Groups, candidates: Array, drop: Sequence[Any] = (), ids: Sequence[Any] = ()
) -> Columns:
    """Leave out `drop`, `ids`, and the `withheld` columns with what recodes them on some rows."""
    if X.ndim != 2 and not drop:
        return Columns((), (), framed=False)
    framed = isinstance(X, pd.DataFrame)
    width = int(np.prod(X.shape[1:2]))
    names = X.columns.tolist() if framed else [f"x{index}" for index in range(width)]
    places = {key: i for i, name in enumerate(names) for key in ([name] if framed else [name, i])}
    if absent := [name for name in drop if name not in places]:
        message = f"`drop` has {absent[0]!r}, which is no column. {choices(str(absent[0]), names)}"
        raise Code.MISSING_COLUMN(message)
    dropped = tuple(sorted({places[name] for name in drop}))
    keep = np.array([not framed or name not in withheld for name in names], bool)
    keep[[*dropped, *(places[name] for name in ids)]] = False
    if withheld and keep.any() and len(candidates):
        keep[find_recodings(X, np.flatnonzero(keep), list(withheld.values()), candidates)] = False
    if not keep.any():
        problem = f"X has 0 feature(s) (shape={(X.shape[0], 0)}) while a minimum of 1 is required."
        why = "Sensitive columns and their recodings are withheld"
        raise Code.BAD_SHAPE(f"{problem} {why}: add columns, or set `group_blind=False`.", "X")
    return Columns(tuple(names), tuple(np.flatnonzero(keep).tolist()), framed, dropped)
