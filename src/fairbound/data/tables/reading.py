"""Reading a table's rows, or counting them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbound.data.tables.dialect import PLAIN, Dialect
from fairbound.data.tables.fetching import Fetcher
from fairbound.data.tables.metadata import Metadata, read_metadata
from fairbound.data.tables.sources import Source, open_table
from fairbound.data.tables.text import MissingColumn, StrPath, find_name
from fairbound.words import listing


def read_table(
    path: StrPath,
    *,
    metadata: StrPath | Metadata | None = None,
    names: Collection[str] = (),
    verbatim: Collection[str] = (),
    text: Collection[str] = (),
    only: Collection[str] | None = None,
    drop: Collection[str] = (),
    dialect: Dialect = PLAIN,
) -> pd.DataFrame:
    """Read a CSV, TSV, gzipped text, Parquet or Excel file.

    Every column that an argument names must exist. A header that differs from such a name only
    by letter case or spaces takes that name.

    Parameters
    ----------
    path : path
        One local file.
    metadata : path or Metadata, optional
        Names the columns of a file without a header.
    names : collection of str
        Columns that the caller will ask for.
    verbatim : collection of str
        Label and group columns. They come back as written but for spaces at the ends, and as
        numbers only if those print back the same. Only empty cells are missing.
    text : collection of str
        Columns of categories, kept as text even if they look like numbers.
    only : collection of str, optional
        Read just these columns and those in `names`, `verbatim` and `text`.
    drop : collection of str
        Columns to leave unread.
    dialect : Dialect
        Settles what the file leaves open.

    Returns
    -------
    pandas.DataFrame
        A row for each row of data, with columns in the file's order. Other columns are numbers
        or text, and dates become day numbers, as in a spreadsheet.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "loans.csv"
    >>> _ = path.write_text("Loans in May\\n\\nBranch;Rate\\n007;3,5\\n012;n/a\\n")
    >>> read_table(path, verbatim=["branch"]).to_dict("list")
    {'branch': ['007', '012'], 'Rate': [3.5, nan]}
    """
    needed = [*names, *verbatim, *text, *(only or ())]
    with open_table(path, dialect, [*needed, *drop], _columns(metadata)) as source:
        places = _places(source.header, needed, others=only is None, drop=drop)
        cells = _load(source, dialect, places)
        return _frame(cells, places, needed, verbatim=verbatim, text=text)


def read_cases(
    path: StrPath,
    *,
    labels: Collection[str] = (),
    amounts: Collection[str] = (),
    unused: Collection[str] = (),
    names: Collection[str] = (),
    text: Collection[str] = (),
    only: Collection[str] | None = None,
    metadata: StrPath | Metadata | None = None,
    dialect: Dialect = PLAIN,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read every column as a feature; and apart, complete, the targets and groups.

    Those are `labels`, read as written, or `amounts`, read like features. The features do not
    depend on which they are, nor then does the split. A flaw in an `unused` column is not refused.
    """
    needed = [*labels, *amounts, *unused, *names, *text, *(only or ())]
    with open_table(path, dialect, needed, _columns(metadata)) as source:
        places = _places(source.header, needed, others=only is None)
        cells = _load(source, dialect, places)
        features = _frame(cells, places, needed, text=text, unused={*unused} - {*amounts})
        roles = {name: features[name] for name in amounts}
        roles |= {name: cells.verbatim(places[name], name) for name in labels}
        for name, column in roles.items():
            cells.check_filled(places[name], name, column)
        return features, pd.DataFrame(roles, index=features.index, copy=False)


def count_rows(
    path: StrPath,
    columns: Collection[str],
    *,
    amounts: Collection[str] = (),
    complete: bool = False,
    metadata: StrPath | Metadata | None = None,
    dialect: Dialect = PLAIN,
) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """Each combination of some columns, sorted, and its count. The rows are never loaded.

    Columns are read as written, but for `amounts`. If `complete`, a missing value is refused.
    """
    with open_table(path, dialect, columns, _columns(metadata)) as source:
        places = _places(source.header, columns, others=False)
        keys = ", ".join(f"c{i}" for i in places.values())
        query = f"SELECT {keys}, count(*) n FROM ({source.query}) GROUP BY {keys}"
        cells = Fetcher.load(source, dialect, query)
        keyed = []
        for name in dict.fromkeys(columns):
            read = cells.feature if name in amounts else cells.verbatim
            keyed.append(read(places[name], name).rename(name))
            if complete:
                cells.check_filled(places[name], name, keyed[-1])
        # Cleaning can make two combinations one.
        counts = cells.numbers("n").groupby(keyed, dropna=False).sum()
    return counts.index.to_frame(index=False), counts.to_numpy(np.int64)


def _load(source: Source, dialect: Dialect, places: dict[str, int]) -> Fetcher:
    selected = ", ".join(f"c{i}" for i in places.values())
    source.database.execute("RESET memory_limit")  # The result must fit in memory anyway.
    return Fetcher.load(source, dialect, f"SELECT {selected} FROM ({source.query})")


def _frame(
    cells: Fetcher,
    places: dict[str, int],
    needed: Collection[str],
    *,
    text: Collection[str],
    verbatim: Collection[str] = (),
    unused: Collection[str] = (),
) -> pd.DataFrame:
    header = cells.source.header
    categories = {_place(name, header) for name in (*text, *cells.dialect.categories)}
    columns = {}
    for name, i in places.items():
        if name in verbatim:
            column = cells.verbatim(i, name)
        elif i in categories:
            column = cells.text(i)
        else:
            column = cells.unused(i, name) if name in unused else cells.feature(i, name)
        if header[i] or name in needed or not _is_padding(column):
            columns[name] = column
    return pd.DataFrame(columns, copy=False)


def _columns(metadata: StrPath | Metadata | None) -> tuple[str, ...] | None:
    if metadata is None:
        return None
    return (metadata if isinstance(metadata, Metadata) else read_metadata(metadata)).columns


def _titles(header: list[str]) -> list[str]:
    return [name or f"column {i}" for i, name in enumerate(header, start=1)]


def _place(name: str, header: list[str]) -> int:
    found = find_name(name, _titles(header))
    if not found:
        message = f"it has no column {name!r}. Its columns: {listing(_titles(header))}."
        error = MissingColumn("missing-column", message)
        error.name, error.columns = name, _titles(header)
        raise error
    if len(found) > 1:
        numbers = " and ".join(str(i + 1) for i in found)
        raise ValueError(f"columns {numbers} are each named {name!r}. Rename all but one.")
    return found[0]


def _places(
    header: list[str], needed: Iterable[str], *, others: bool, drop: Iterable[str] = ()
) -> dict[str, int]:
    """Map the name of each column to read to its place in the file, in the file's order."""
    places = {name: _place(name, header) for name in needed}
    spellings: dict[int, str] = {}
    for name, i in places.items():
        if (other := spellings.setdefault(i, name)) != name:
            raise ValueError(f"{other!r} and {name!r} name the same column. Spell it one way.")
    taken = {*places.values(), *(_place(name, header) for name in drop)}
    if others:
        rest = [name for i, name in enumerate(_titles(header)) if i not in taken]
        places |= {name: _place(name, header) for name in rest}
    if not places:
        raise ValueError("no column was asked for. Name at least one.")
    return dict(sorted(places.items(), key=lambda item: item[1]))


def _is_padding(column: pd.Series[Any]) -> bool:
    """Tell whether a column without a name is empty, or holds row numbers."""
    return bool(column.isna().all() or (column.dtype.kind == "i" and column.is_unique))
