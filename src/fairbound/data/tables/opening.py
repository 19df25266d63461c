"""Pick the reader of a file by its ending. Statistical tools' files take one call each."""

import codecs
import csv
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from fairbound.data.tables.delimited import TextSource
from fairbound.data.tables.metadata import Metadata, read_metadata
from fairbound.data.tables.sources import Source
from fairbound.data.tables.workbooks import WORKBOOKS, sheet_as_csv
from fairbound.data.values.dialect import Dialect
from fairbound.data.values.text import MissingColumn, Names, StrPath
from fairbound.errors import Code


def _r(file: Path, encoding: str) -> Any:
    rdata, alone = import_module("rdata"), file.suffix.lower() == ".rds"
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
        elif suffix in WORKBOOKS:
            text, dialect = sheet_as_csv(file, dialect, names), replace(dialect, separator=",")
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
