"""Code labels and groups as small integers, and a whole table as a fingerprint."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.evidence import digest
from fairbound.core.types import Array, Limits
from fairbound.data.frames import Groups, Series, factorize, is_sparse
from fairbound.data.values.text import Names
from fairbound.errors import Code
from fairbound.language.groups import Column, Profiles

# Also what converting to text makes of a missing value. "None" and "NA" may be real answers.
_BLANK = {"", "nan", "NaN", "<NA>", "NaT"}
_RARE = 50  # A column with under one in this many nonzero is hashed by those entries alone.


def code_values(column: Series, what: str, *, gaps: bool = False) -> tuple[Array, list[Any]]:
    """The sorted distinct values, after each row's place among them. Allowed `gaps` get -1."""
    if column.dtype.kind == "c":
        raise Code.BAD_VALUE(f"Complex data not supported: {what} must hold real numbers or text.")
    codes, found = factorize(column)
    if isinstance(found, pd.CategoricalIndex):
        found = found.astype(found.categories.dtype)
    values: Any = found.to_numpy()
    if found.dtype.kind in "iuf":  # There may be a million numbers.
        numbers, ranks = np.unique(values, return_inverse=True)
        # pandas has no index of half precision, and would hand back single.
        numbers = numbers.astype(np.float16) if column.dtype == np.float16 else numbers
        if numbers.dtype in (np.float16, np.float32):  # Their 0.7 is 0.7, and not 0.699999988.
            numbers = numbers.astype(str).astype(float)
        if len(numbers) and np.isnan(numbers[-1]):  # A nullable column may hold NaN as a value.
            ranks, numbers = np.where(np.isnan(values), -1, ranks), numbers[:-1]
        codes = np.append(ranks, -1).astype(np.min_scalar_type(-len(numbers) - 1))[codes]
        values = numbers.tolist()
    else:
        values = [v.item() if isinstance(v, np.generic) else v for v in found.tolist()]
        filled = [None if isinstance(v, str) and v.strip() in _BLANK else v for v in values]
        codes, values = recode(codes, filled)
    if not (gaps and values):
        _check_filled(codes, what, "Fill in or remove those rows.")
    return codes, values


def _check_filled(codes: Array, what: str, fix: str) -> None:
    if len(missing := np.flatnonzero(codes < 0)):
        where = f"{len(missing):,} row(s), first in row {missing[0] + 1:,}, counting from 1"
        raise Code.MISSING_VALUE(f"{what} is missing (empty or NaN) in {where}. {fix}")


def recode(codes: Array, values: Sequence[Any]) -> tuple[Array, list[Any]]:
    """Sort the values, merge equal ones, and change the codes to match. None is missing."""
    distinct = sorted(set(values) - {None}, key=lambda value: (isinstance(value, str), value))
    position = {value: index for index, value in enumerate(distinct)}
    changed = [position.get(value, -1) for value in (*values, None)]
    return np.array(changed, np.min_scalar_type(-len(distinct) - 1))[codes], distinct


def code_groups(column: Series, name: str) -> tuple[Array, list[Any]]:
    """Code a sensitive column. Stray spaces make no new group, and letter case is not guessed."""
    codes, values = code_values(column, what := f"The group column {name!r}", gaps=True)
    if not values or not isinstance(values[-1], str):  # Text sorts last.
        return codes, values
    if (stripped := [v.strip() if isinstance(v, str) else v for v in values]) != values:
        codes, values = recode(codes, stripped)
    first: dict[str, Any] = {}
    for value in values:
        if (other := first.setdefault(str(value).casefold(), value)) is not value:
            fix = "which differ only by letter case or type. Give each group one spelling."
            raise Code.AMBIGUOUS(f"{what} has the values {other!r}, {value!r}, {fix}")
    return codes, values


def code_units(column: Series) -> Array:
    """Number the units as they first come. Stray spaces make no new one."""
    codes, values = factorize(column)
    if values.dtype.kind == "O":
        text = values.astype(str).str.strip()
        codes = np.append(pd.factorize(text.where(~text.isin(_BLANK)))[0], -1)[codes]
    _check_filled(codes, "`units`", "Give such a row an id of its own, or remove it.")
    return codes


def combine(columns: Sequence[Array], rows: int) -> tuple[Array, Array]:
    """Number the combinations of codes in sorted order; also give one row that has each."""
    joint, size = np.zeros(rows, np.intp), 1
    for codes in columns:
        width = int(codes.max(initial=0)) + 1
        joint = joint * width + codes if size > 1 else codes
        size *= width
        if size > max(rows, 1000):
            distinct, joint = np.unique(joint, return_inverse=True)
            size = len(distinct)
        joint = joint.astype(np.intp, copy=False)
    example = np.full(size, -1)
    example[joint] = np.arange(rows)
    occurs = example >= 0
    return (joint if occurs.all() else (occurs.cumsum() - 1)[joint]), example[occurs]


def code_profiles(
    sensitive: Groups, *, used: Names, known: Sequence[str], rows: int, counts: Array | None = None
) -> tuple[Array, Profiles]:
    """Each row's profile: its combination of values in the columns that constraints use."""
    coded = {name: code_groups(sensitive[name], name) for name in sensitive if name in used}
    profile, example = combine([codes + np.intp(1) for codes, _ in coded.values()], rows)
    columns = {n: Column(n, values, codes[example]) for n, (codes, values) in coded.items()}
    sizes = np.bincount(profile, counts).astype(np.int64)
    return profile, Profiles(columns, sizes, list(sensitive), known)


def as_numbers(column: Series, what: str, limits: Limits, *, gaps: bool = False) -> Array:
    """A column of finite numbers within the limits. With `gaps`, some rows may be missing."""
    if column.dtype.kind == "c":
        raise Code.BAD_VALUE(f"Complex data not supported: {what} must hold real numbers.")
    numbers = in_own_precision(column)
    with np.errstate(over="ignore"):
        low, high = np.array(limits, numbers.dtype)
    right = np.isfinite(numbers) & (low <= numbers) & (numbers <= high)
    if (wrong := ~(right | (column.isna().to_numpy() & gaps & right.any()))).any():
        problem = "which is missing (NaN), infinite or not a number. Fill in or remove such rows"
        if np.isfinite(numbers[row := int(wrong.argmax())]):
            fix = "`y_range` must cover every value that the population could have"
            problem = f"outside the range ({limits[0]:g}, {limits[1]:g}). {fix}"
        raise Code.BAD_VALUE(f"{what} has {column.iloc[row]} in row {row + 1:,}, {problem}.")
    return np.asarray(numbers, float).clip(*limits)


def in_own_precision(column: Series) -> Array:
    """A column as floats that are no wider than it had, with NaN for what is no number.

    A limit is compared in that precision: in single precision, 0.7 is a little under the double.
    """
    numbers = pd.to_numeric(column, errors="coerce")
    kind = np.dtype(getattr(numbers.dtype, "numpy_dtype", getattr(numbers.dtype, "type", float)))
    return numbers.to_numpy(kind if kind.kind == "f" else float, na_value=np.nan)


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
