"""Pick the reader of a file by its ending."""

import codecs
import csv
import gzip
import io
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fairbound.data.tables.delimited import TextSource
from fairbound.data.tables.formats import NOT_READ, READERS, read_frame
from fairbound.data.tables.sources import Source
from fairbound.data.tables.workbooks import WORKBOOKS, sheet_as_csv
from fairbound.data.values.dialect import Dialect
from fairbound.data.values.text import MissingColumn, StrPath
from fairbound.errors import Code


@contextmanager
def open_table(
    path: StrPath, dialect: Dialect, names: Collection[str], columns: Sequence[str] | None
) -> Iterator[Source]:
    """Open a local file. Whatever is wrong with it becomes a ValueError that names it."""
    file, cannot = Path(path).absolute(), f"Cannot read {str(path)!r}"
    try:
        if not file.is_file():
            raise ValueError("there is no such file. Give the path of one local file.")
        if (suffix := file.suffix.lower()) in NOT_READ:
            raise ValueError(f"it is {NOT_READ[suffix]}. Save the table as CSV or Parquet.")
        if suffix in (".parquet", ".pq", *READERS):
            from fairbound.data.tables.typed import open_typed

            table = read_frame(file, dialect.encoding) if suffix in READERS else file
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
