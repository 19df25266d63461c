"""Keep from the estimator the sensitive columns, and those that give a group or a person away.

A *recoding* is a function of the sensitive columns, as F is of M, or a band is of age. A
*give-away* states a group on many rows, as Husband and Wife do. An *identifier* names a person.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.coding import combine
from fairbound.data.frames import Groups, Series, factorize, is_sparse, ranked, take
from fairbound.data.values.columns import FEWEST_ROWS, Field
from fairbound.data.values.schema import Schema
from fairbound.errors import Code
from fairbound.words import choices, listing

_FIRST_LOOK = 300  # Rows on which most columns already show that they are no recoding.
_LUCK = 1e-4  # An unrelated column may look like a recoding this often, over a whole table.
_SURE, _MATERIAL = 0.99, 0.05  # How often the group is as stated, and on what share of the rows.
_BANDS, _NEARLY_ALL = 18, 0.8  # The tails of an amount may lean one way without stating anything.
_FEWEST = 4  # Other rows with a value, from which it can state anything.
_CHANCE = 1e-3
_FEWEST_IDS = 20  # Distinct values. Fewer may be the categories of a small table.
ID = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|num|number|ssn|sin|nino|iban|mrn|zip|phone|account|index)\.?$)"
    r"|[a-z](ID|Id|No|Key|Number)$|(?i:^(id|unnamed)[\W_])"
)


def find_recodings(X: Any, suspects: Array, sensitive: Sequence[Series], rows: Array) -> Array:
    """The positions, among `suspects`, of the columns that recode sensitive ones on these rows."""
    needed = np.log(len(suspects) / _LUCK)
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
    for codes in ranks:  # Order is the only evidence where sensitive values seldom repeat.
        order = np.argsort(codes, kind="stable")
        before, after = values[order[:-1]], values[order[1:]]
        monotone = (_count(after > before) == 0) | (_count(after < before) == 0)
        evidence.append(np.where(monotone, shuffles, 0.0))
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


def gives_away(column: Series, groups: Sequence[Array]) -> bool:
    """Whether a column's values tell, on many rows, that a row is in or is outside some group."""
    sizes = np.bincount(codes := ranked(column) + 1)
    ways = [(codes, sizes, _MATERIAL)]
    if column.dtype.kind in "iuf" and len(filled := sizes[1:]) > _BANDS:
        ranks = (filled.cumsum() - (filled - 1) / 2) / filled.sum()
        bands = np.append(0, np.ceil(_BANDS * ranks)).astype(int)[codes]
        ways.append((bands, np.bincount(bands), _NEARLY_ALL))
    for (codes, sizes, share), group in itertools.product(ways, groups):
        inside, usable = np.bincount(codes, group).astype(int), sizes > _FEWEST
        parts = inside[usable], (sizes - inside)[usable]
        rate = np.count_nonzero(group) / len(group)
        if _stated(*parts, rate) + _stated(*parts[::-1], 1 - rate) >= share * len(codes):
            return True
    return False


def _stated(inside: Array, outside: Array, rate: float) -> int:
    """How many rows their value puts inside. Each is judged by the others that have that value."""
    from scipy.special import bdtr

    wrong = min(1 - _SURE, (1 - rate) / 20)  # A group that nearly all are in is no news.
    most = wrong * (inside + outside - 1)
    misses = outside @ (outside - 1 <= most)
    count = misses + inside @ (outside <= most)
    sure = misses <= 1.5 * wrong * count and bdtr(misses, max(count, 1), 5 * wrong) < _CHANCE
    return int(count) if sure else 0


def is_identifier(column: Series, field: Field, places: Any) -> bool:
    """Whether training rows, which stood at `places`, hold people's names or ids, or free text."""
    if field.kind == "category":
        codes, values = factorize(column)
        counts = np.bincount(codes[codes >= 0])
        return len(values) >= _FEWEST_IDS and len(counts[counts < FEWEST_ROWS]) > counts.sum() / 2
    if field.kind != "number" or field.unit or column.dtype.kind not in "iuf":
        return False
    numbers = column.to_numpy(float, na_value=np.nan)
    if len(first := numbers[:_FEWEST_IDS]) < _FEWEST_IDS or (first > np.floor(first)).any():
        return False
    if ID.search(str(column.name)):
        return bool(column.nunique() > 0.9 * max(column.count(), _FEWEST_IDS))
    # The rows' own numbers.
    return bool((numbers == places + (numbers[0] - places[0])).all() and np.isfinite(numbers[0]))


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
