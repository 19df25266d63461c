"""Reading a table's rows, or counting them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.frames import Series
from fairbound.data.tables.opening import Metadata, open_table
from fairbound.data.tables.sources import Source
from fairbound.data.values.columns import Field, as_serials, each_column
from fairbound.data.values.numbers import BadValue
from fairbound.data.values.text import (
    FORMAT_1,
    PLAIN,
    Dialect,
    MissingColumn,
    Names,
    StrPath,
    finder,
)
from fairbound.words import listing


def read_table(
    path: StrPath,
    *,
    metadata: StrPath | Metadata | None = None,
    names: Names = (),
    verbatim: Names = (),
    text: Names = (),
    only: Names | None = None,
    drop: Names = (),
    dialect: Dialect = PLAIN,
) -> pd.DataFrame:
    """Read a table from text, Parquet, a workbook or the file of a statistical tool.

    Columns come in the file's order, as numbers or text; dates are day numbers, as in a
    spreadsheet. One that an argument names must exist, and takes that name if its header differs
    only by letter case or spaces. A damaged or ambiguous file is refused.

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
    only, drop : collection of str, optional
        Read just these columns and those in `names`, `verbatim` and `text`; or leave these unread.
    dialect : Dialect
        Settles what the file leaves open.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "loans.csv"
    >>> _ = path.write_text("Loans in May\\n\\nBranch;Rate\\n007;3,5\\n012;n/a\\n")
    >>> read_table(path, verbatim=["branch"]).to_dict("list")
    {'branch': ['007', '012'], 'Rate': [3.5, nan]}
    """
    options: dict[str, Any] = {"names": names, "only": only, "drop": drop, "verbatim": verbatim}
    table = read_cases(path, text=text, metadata=metadata, dialect=dialect, **options)[0]
    return pd.DataFrame({name: as_serials(column) for name, column in table.items()}, copy=False)


def read_cases(
    path: StrPath,
    *,
    labels: Names = (),
    amounts: Names = (),
    unused: Names = (),
    complete: Names = (),
    names: Names = (),
    verbatim: Names = (),
    text: Names = (),
    fields: dict[str, Field] | None = None,
    only: Names | None = None,
    drop: Names = (),
    metadata: StrPath | Metadata | None = None,
    dialect: Dialect = PLAIN,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read every column as a feature; and apart, the targets and groups.

    Those are `labels`, read as written, or `amounts`. The features do not depend on which they
    are, nor then does the split. A flaw in an `unused` column is not refused, and a missing value
    in a `complete` one is. The other arguments are those of `read_table`, but `fields`: it says how
    the columns in it are to be read, and gets how the others were.
    """
    found = {} if fields is None else fields
    known = found | dict.fromkeys(text, Field("category"))
    needed = dict.fromkeys([*labels, *amounts, *unused, *names, *verbatim, *known, *(only or ())])
    roles: dict[str, Any] = dict.fromkeys([*amounts, *labels])
    with open_table(path, dialect, [*needed, *drop], metadata) as source:
        places = _places(source, needed, rest=only is None, drop=drop)
        categories = _places(source, dialect.categories).values()
        _load(source, places)

        def read(name: str) -> Series:
            i, text = places[name], Field("category")
            if name in verbatim:
                return source.verbatim(i)
            try:
                field = known.get(name, text if i in categories else None)
                column, found[name] = source.feature(i, field)
            except BadValue:
                if name not in unused or name in amounts:
                    raise
                column, found[name] = source.feature(i, text)
            if name in roles:
                role = source.verbatim(i) if name in labels else as_serials(column)
                roles[name] = source.filled(i, role) if name in complete else role
            return as_serials(column) if FORMAT_1.get() else column

        features = each_column(places, read, lambda name, value: source.locate(places[name], value))
    # A column without a name is left out if it is empty, or holds row numbers.
    for name in (name for name, i in places.items() if not source.header[i] and name not in needed):
        if (cells := features[name]).isna().all() or (cells.dtype.kind == "i" and cells.is_unique):
            del features[name]
    for name in (name for name in found if name not in known and name not in unused):
        if words := [word for word, value in found[name].words.items() if value is None]:
            message = f"Among the numbers of column {name!r}, {listing(words)} counts as missing."
            warnings.warn(message, stacklevel=2)
    frame = pd.DataFrame(features, copy=False)
    return frame, pd.DataFrame(roles, index=frame.index, copy=False)


def count_rows(
    path: StrPath,
    columns: Names,
    *,
    amounts: Names = (),
    complete: Names = (),
    metadata: StrPath | Metadata | None = None,
    dialect: Dialect = PLAIN,
) -> tuple[pd.DataFrame, Array]:
    """Each combination of some columns, sorted, and its count. The rows are never loaded.

    Columns are read as written, but for `amounts`. A `complete` one may have no missing value.
    """
    with open_table(path, dialect, columns, metadata) as source:
        counts = _load(source, places := _places(source, columns), counted=True)

        def read(name: str) -> Series:
            i = places[name]
            column = as_serials(source.feature(i)[0]) if name in amounts else source.verbatim(i)
            return (source.filled(i, column) if name in complete else column).rename(name)

        keyed = each_column(columns, read, lambda name, value: source.locate(places[name], value))
    # Cleaning can make two combinations one.
    totals = pd.Series(counts).groupby([*keyed.values()], dropna=False).sum()
    return totals.index.to_frame(index=False), totals.to_numpy(np.int64)


def _load(source: Source, places: dict[str, int], *, counted: bool = False) -> Any:
    if not places:
        raise ValueError("no column was asked for. Name at least one.")
    if not len(counts := source.load([*places.values()], counted=counted)):
        raise ValueError("it has no rows of data.")
    return counts


def _places(source: Source, needed: Names, rest: bool = False, drop: Names = ()) -> dict[str, int]:
    """Map the name of each column to read to its place in the file, in the file's order."""
    titles = [name or f"column {i}" for i, name in enumerate(source.header, start=1)]
    find = finder(titles)

    def place(name: str) -> int:
        if not (found := find(name)):
            message = f"it has no column {name!r}. Its columns: {listing(titles)}."
            error = MissingColumn("missing-column", message)
            error.name, error.columns = name, titles
            raise error
        if len(found) > 1 and not source.are_copies(found):
            numbers = " and ".join(str(i + 1) for i in found)
            raise ValueError(f"columns {numbers} are each named {name!r}. Rename all but one.")
        return found[0]

    places = {name: place(name) for name in needed}
    spellings: dict[int, str] = {}
    for name, i in places.items():
        if (other := spellings.setdefault(i, name)) != name:
            raise ValueError(f"{other!r} and {name!r} name the same column. Spell it one way.")
    taken = {i for name in (*places, *drop) for i in find(name) or [place(name)]}
    if rest:
        places |= {name: place(name) for i, name in enumerate(titles) if i not in taken}
    return dict(sorted(places.items(), key=lambda item: item[1]))
