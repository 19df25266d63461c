"""Open a file by its ending, with the Toolkit's metadata if it has no header."""

import codecs
import csv
import datetime
import gzip
import io
import json
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal
from zipfile import BadZipFile, ZipFile

import msgspec
import pandas as pd

from fairbound.data.tables.delimited import HEAD_LINES, TextSource
from fairbound.data.tables.sources import Source
from fairbound.data.values.text import (
    FORMAT_1,
    Dialect,
    MissingColumn,
    Names,
    StrPath,
    finder,
    fold,
)
from fairbound.errors import Code
from fairbound.words import listing

_LOGGED = re.compile("episode_index|R|pi_b|R_alt_.*")
_Names = tuple[Annotated[str, msgspec.Meta(min_length=1)], ...]
_Classification = Literal["classification", "binary_classification", "multiclass_classification"]
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A cell with a formula and no stored value. One that gave empty text has the type "str".
_UNCOMPUTED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?!<v>[^<])')


class Metadata(msgspec.Struct, frozen=True):
    """The columns of a file in order, and their roles."""

    columns: tuple[str, ...]
    target: str
    sensitive: tuple[str, ...]
    features: tuple[str, ...]


class _Supervised(msgspec.Struct, tag_field="regime", tag="supervised_learning"):
    all_col_names: _Names
    label_col_names: tuple[str]
    sensitive_col_names: _Names
    sub_regime: Literal[_Classification, "regression"]
    feature_col_names: _Names | None = None


class _Episodes(msgspec.Struct, tag_field="regime", tag="RL"):
    all_col_names: _Names
    label_col_names: tuple[str] = ("A",)  # The action.
    sensitive_col_names: _Names = ()
    feature_col_names: _Names | None = None


def read_metadata(path: StrPath) -> Metadata:
    try:
        given = msgspec.convert(json.loads(Path(path).read_bytes()), _Supervised | _Episodes)
        columns, [label], sensitive, *_, features = msgspec.structs.astuple(given)
        if features is None:
            logged = filter(_LOGGED.fullmatch, columns) if isinstance(given, _Episodes) else ()
            others = {label, *sensitive, *logged}
            features = tuple(name for name in columns if name not in others)
        for names in (columns, sensitive, (label, *features)):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                problem = f"the label {label!r} as a feature" * (label in features)
                raise ValueError(f"it repeats {problem or listing(repeated)}. Name it once.")
            if unknown := [name for name in names if name not in columns]:
                raise ValueError(f"'all_col_names' lacks {listing(unknown)}. Add it there.")
    except (OSError, ValueError, msgspec.ValidationError) as error:
        message = f"Cannot use {str(path)!r} as Toolkit metadata JSON: {error}"
        raise Code.UNREADABLE_FILE(message, "metadata") from None
    return Metadata(columns, label, sensitive, features)


def _r(file: Path, encoding: str) -> Any:
    rdata = import_module("rdata")
    alone = file.suffix.lower() == ".rds"
    stored = [rdata.read_rds(file)] if alone else rdata.read_rda(file).values()
    [frame] = (part for part in stored if isinstance(part, pd.DataFrame))
    return frame


def _weka(file: Path, encoding: str) -> Any:
    with file.open(encoding=encoding) as lines:
        frame: Any = pd.DataFrame(import_module("scipy.io.arff").loadarff(lines)[0])
    nominal = (name for name in frame if frame[name].dtype == object)
    labels = {name: frame[name].str.decode("ascii") for name in nominal}
    return frame.assign(**{n: c.where(c != "?").astype("category") for n, c in labels.items()})


_READERS: dict[str, tuple[str, Callable[[Path, str], Any]]] = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), ("R", _r)),
    ".dta": ("Stata", lambda file, _: pd.read_stata(file)),
    ".sas7bdat": ("SAS", lambda file, encoding: pd.read_sas(file, encoding=encoding)),
    # pandas reads a transport file's 0 as 5e-79.
    ".xpt": ("SAS transport", lambda file, _: import_module("pyreadstat").read_xport(file)[0]),
    ".sav": ("SPSS", lambda file, _: pd.read_spss(file)),
    ".arff": ("Weka", _weka),
    ".feather": ("Feather", lambda file, _: pd.read_feather(file)),
}
_NOT_READ = {".mat": "MATLAB", ".h5": "HDF5", ".pdf": "PDF", ".xml": "XML", ".numbers": "Numbers"}
_NOT_READ |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON")
_NOT_READ |= dict.fromkeys((".zip", ".7z", ".bz2", ".xz", ".zst", ".tar"), "an archive")
_NOT_READ |= dict.fromkeys((".db", ".sqlite", ".duckdb", ".mdb", ".accdb"), "a database")
_NOT_READ |= dict.fromkeys((".pkl", ".pickle"), "a Python pickle")


@contextmanager
def open_table(
    path: StrPath, dialect: Dialect, names: Names, metadata: StrPath | Metadata | None
) -> Iterator[Source]:
    """Open a local file. Whatever is wrong with it becomes a ValueError that names it."""
    toolkit = metadata and (metadata if isinstance(metadata, Metadata) else read_metadata(metadata))
    columns = toolkit.columns if toolkit else None
    file, cannot = Path(path).absolute(), f"Cannot read {str(path)!r}"
    try:
        if not file.is_file():
            raise ValueError("there is no such file. Give the path of one local file.")
        if (suffix := file.suffix.lower()) in _NOT_READ:
            raise ValueError(f"it is {_NOT_READ[suffix]}. Save the table as CSV or Parquet.")
        if suffix in (".parquet", ".pq", *_READERS):
            from fairbound.data.tables.typed import open_typed

            table = _read_frame(file, dialect.encoding) if suffix in _READERS else file
            with open_typed(table, dialect) as source:
                yield source
        elif suffix in _WORKBOOKS:
            text, dialect = _sheet_as_csv(file, dialect, names), replace(dialect, separator=",")
            yield TextSource(lambda: io.StringIO(text, newline=None), dialect, names, columns)
        else:
            opener = gzip.open if suffix == ".gz" else open
            with opener(file, "rb") as start:
                marked = start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            encoding = "utf-16" if marked else dialect.encoding
            yield TextSource(lambda: opener(file, "rt", encoding=encoding), dialect, names, columns)
    except MissingColumn as error:
        error.args = (f"{cannot}: {error}",)
        raise
    except UnicodeError as error:
        fix = "Set `encoding`: Excel on Windows saves 'cp1252'."
        message = f"{cannot}: it is not {dialect.encoding} text ({error}). {fix}"
        raise Code.UNREADABLE_FILE(message) from None
    except (ValueError, OSError, EOFError, zlib.error, csv.Error) as error:
        raise Code.UNREADABLE_FILE(f"{cannot}: {error}") from None


def _read_frame(file: Path, encoding: str) -> pd.DataFrame:
    """The one table in a file whose ending is among `_READERS`. Labelled values are categories."""
    name, read = _READERS[file.suffix.lower()]
    try:
        frame = read(file, encoding)
    except ImportError:
        fix = "Run: pip install 'fairbound[formats]'. Or save it as CSV."
        raise ValueError(f"reading {name} files takes a further library. {fix}") from None
    except Exception as error:  # Each library has errors of its own.
        problem = f"it was not read as one table of {name} ({error!r:.200})"
        raise ValueError(f"{problem}. Save the table as CSV or Parquet.") from None
    for labelled in frame.select_dtypes("category"):
        frame[labelled] = frame[labelled].cat.rename_categories(str)
    return pd.DataFrame(frame.rename(columns=str))


def _sheet_as_csv(file: Path, dialect: Dialect, names: Names) -> str:
    """The workbook's table as text, so that one reader serves both."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            book = CalamineWorkbook.from_path(file)
            sheet = _choose_sheet(book, dialect.sheet, set(map(fold, names)))
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error}). Save it again.") from None
    if not FORMAT_1.get():
        _check_computed(file, book.sheet_names.index(sheet.name))
        with suppress(CalamineError):  # Not every format tells.
            _unmerge(rows, sheet.merged_cell_ranges or ())
    mark, out = dialect.decimal or ".", io.StringIO()
    csv.writer(out).writerows([_shown(cell, mark) for cell in row] for row in rows)
    return out.getvalue()


def _choose_sheet(book: Any, chosen: str | None, wanted: set[str]) -> Any:
    titles = book.sheet_names
    if chosen is not None:
        sheets = [book.get_sheet_by_name(titles[i]) for i in finder(titles)(chosen)]
    else:
        seen = [s.name for s in book.sheets_metadata if str(s.visible).endswith(".Visible")]
        sheets = [book.get_sheet_by_name(title) for title in (titles if FORMAT_1.get() else seen)]
        sheets = [sheet for sheet in sheets if sheet.height] or sheets[:1]
        if len(sheets) > 1:
            tops = ((s, s.to_python(nrows=HEAD_LINES)) for s in sheets)
            sheets = [s for s, top in tops if wanted <= {fold(str(c)) for row in top for c in row}]
    if len(sheets) != 1:
        problem = "it has several sheets" if chosen is None else f"it has no sheet {chosen!r}"
        raise ValueError(f"{problem}. Set `sheet` to one of: {listing(titles)}.")
    return sheets[0]


def _check_computed(file: Path, index: int) -> None:
    with suppress(BadZipFile, KeyError), ZipFile(file) as archive:
        if found := _UNCOMPUTED.search(archive.read(f"xl/worksheets/sheet{index + 1}.xml")):
            problem = f"cell {found[1].decode()} holds a formula whose value was never stored"
            raise ValueError(f"{problem}. Open the workbook in a spreadsheet program, and save it.")


def _unmerge(rows: list[list[Any]], ranges: Any) -> None:
    """Give a merged cell's value to all that it covers, unless it is a title, alone in its row."""
    for (top, left), (bottom, right) in ranges:
        if top < len(rows) and sum(cell != "" for cell in rows[top]) > 1:
            value = rows[top][left : left + 1]
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = value * len(row[left : right + 1])


def _shown(cell: object, mark: str) -> str:
    """Write a cell as a spreadsheet would."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", mark)
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)
