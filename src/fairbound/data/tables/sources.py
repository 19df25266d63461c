"""A file of any format as a DuckDB query with the columns c0, c1 and so on."""

from __future__ import annotations

import codecs
import csv
import glob
import gzip
import json
import os
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, TYPE_CHECKING

from fairbound.data.tables.formats import NOT_READ, READERS, read_frame
from fairbound.data.tables.layout import (
    HEAD_LINES,
    Layout,
    Row,
    find_layout,
    find_notes,
    is_total,
    split_rows,
)
from fairbound.data.tables.workbooks import WORKBOOKS, save_sheet
from fairbound.data.values.dialect import Dialect
from fairbound.data.values.numbers import Notation, fitting_marks
from fairbound.data.values.text import FORMAT_1, MissingColumn, StrPath, tidy
from fairbound.errors import Code

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TAIL_BYTES = 16384
_BLANK = " \t\u00a0\ufeff"
_LONGEST_ROW = 2**25  # In bytes.
_END = "\x04end"
_FIRST_COLUMNS = 20  # These tell a row from a repeated header.


def literal(text: str) -> str:
    """Quote text for SQL."""
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Source:
    """An open table. Its column names never enter SQL."""

    database: DuckDBPyConnection
    query: str
    header: list[str]
    types: list[str]
    notation: Notation

    def check_rows(self) -> None:
        """After the query has run, raise if it left out a row."""

    def are_copies(self, columns: Sequence[int]) -> bool:
        differ = " OR ".join(f"c{columns[0]} IS DISTINCT FROM c{i}" for i in columns[1:])
        return not self.database.execute(f"FROM ({self.query}) WHERE {differ} LIMIT 1").fetchall()

    def locate(self, column: int, value: str) -> str:
        """Say where a value first stands."""
        rows = self.database.execute(
            f"SELECT n FROM (SELECT row_number() OVER () n, c{column} FROM ({self.query})) "
            f"WHERE nfc_normalize(trim(coalesce(c{column}::VARCHAR, ''))) = ? LIMIT 1",
            [value],
        ).fetchall()
        return f"row {rows[0][0]}" if rows else "a row"


@dataclass(frozen=True)
class TextSource(Source):
    """A table that DuckDB reads from `body`, a copy of its data lines."""

    body: Path
    layout: Layout

    def check_rows(self) -> None:
        rejects = self.database.execute(
            "SELECT line_byte_position, error_type, csv_line FROM reject_errors "
            "WHERE trim(csv_line, ?) <> '' ORDER BY line LIMIT 1",
            [f"{_BLANK}\n\x1a{self.layout.separator}"],
        ).fetchall()
        if not rejects:
            with self.body.open(encoding="utf-8") as cells:
                line = max(row.first for row in split_rows(cells, self.layout.separator))
            raise ValueError(f"line {line + self.layout.skip} opens a quote that is never closed.")
        start, problem, text = rejects[0]
        if not text.strip().startswith(_END):
            # DuckDB counts records, where people count lines.
            start += len(text) - len(text.lstrip("\n"))
            with self.body.open("rb") as lines:
                ends = enumerate(accumulate(map(len, lines)), start=self.layout.skip + 1)
                line = next(line for line, end in ends if end >= start)
            raise ValueError(
                f"line {line} is not a row of {len(self.header)} cells ({problem.lower()}): "
                f"{text.partition(_END)[0].strip()[:120]!r}. Correct or remove it. A cell that "
                f"holds {self.layout.separator!r} or a quote needs double quotes around it."
            )
        for row in _tail(self.body, self.layout)[1][-2:-1]:
            column, value = next((i, cell) for i, cell in enumerate(row.cells) if cell)
            if is_total(row, len(self.header)):
                found = [*islice(self._lines_with(column, value), 2)]
                if len(found) == 1:
                    raise ValueError(f"line {found[0]} holds totals ({value!r}). Remove it.")

    def locate(self, column: int, value: str) -> str:
        return next((f"line {line}" for line in self._lines_with(column, value)), "a line")

    def _lines_with(self, column: int, value: str) -> Iterator[int]:
        with self.body.open(encoding="utf-8") as lines:
            for row in split_rows(lines, self.layout.separator):
                if row.cells[column : column + 1] == [value]:
                    yield row.first + self.layout.skip


def _tail(body: Path, layout: Layout) -> tuple[list[bytes], list[Row]]:
    """The last lines of a file, and their rows."""
    with body.open("rb") as copy:
        copy.seek(max(0, body.stat().st_size - _TAIL_BYTES))
        lines = copy.readlines()
    return lines, [*split_rows((line.decode(errors="replace") for line in lines), layout.separator)]


@contextmanager
def open_table(
    path: StrPath, dialect: Dialect, names: Collection[str], columns: Sequence[str] | None
) -> Iterator[Source]:
    """Open a local file. Whatever is wrong with it becomes a ValueError that names it."""
    import duckdb

    file = Path(path).absolute()
    try:
        if not file.is_file():
            raise ValueError("there is no such file. Give the path of one local file.")
        if (suffix := file.suffix.lower()) in NOT_READ:
            raise ValueError(f"it is {NOT_READ[suffix]}. Save the table as CSV or Parquet.")
        with _connect() as database, _scratch() as (body, _), _scratch() as (sheet, cells):
            if suffix in (".parquet", ".pq"):
                yield _open_parquet(database, file, dialect)
            elif suffix in READERS:
                database.register("frame", read_frame(file, dialect.encoding))
                yield _open_typed(database, "frame", dialect)
            else:
                if suffix in WORKBOOKS:
                    save_sheet(file, cells, dialect, names)
                    file, dialect = sheet, replace(dialect, encoding="utf-8", separator=",")
                yield _open_text(database, file, body, dialect, names, columns)
    except (RuntimeError, duckdb.InterruptException) as error:
        # DuckDB answers a signal with an error of its own.
        if "interrupted" in str(error).lower():
            raise KeyboardInterrupt from None
        raise
    except MissingColumn as error:
        error.args = (f"Cannot read {str(path)!r}: {error}",)
        raise
    except UnicodeError as error:
        raise Code.UNREADABLE_FILE(
            f"Cannot read {str(path)!r}: it is not {dialect.encoding} text ({error}). Set "
            "`encoding`: Excel on Windows saves 'cp1252'."
        ) from None
    except (ValueError, OSError, EOFError, zlib.error, csv.Error, duckdb.Error) as error:
        raise Code.UNREADABLE_FILE(f"Cannot read {str(path)!r}: {error}") from None


@contextmanager
def _scratch() -> Iterator[tuple[Path, IO[str]]]:
    """A file for a copy of the table. It has no name, so not even a kill can leave it behind."""
    if Path("/proc/self/fd").is_dir():
        with TemporaryFile("w", encoding="utf-8", newline="") as file:
            yield Path(f"/proc/self/fd/{file.fileno()}"), file
    else:
        with (
            TemporaryDirectory(prefix="fairbound-") as folder,
            (path := Path(folder, "copy")).open("w", encoding="utf-8", newline="") as named,
        ):
            yield path, named


def _connect() -> DuckDBPyConnection:
    import duckdb

    known = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**known, "temp_directory": ""})  # No rows spill to disk.
    database.execute("SET enable_progress_bar = false")
    return database


def _open_parquet(database: DuckDBPyConnection, file: Path, dialect: Dialect) -> Source:
    scan = f"read_parquet({literal(glob.escape(str(file)))}, hive_partitioning = false)"
    declared = () if FORMAT_1.get() else _declared_categories(database, file)
    return _open_typed(database, scan, dialect, declared)


def _open_typed(
    database: DuckDBPyConnection, scan: str, dialect: Dialect, declared: Collection[str] = ()
) -> Source:
    table = database.sql(f"FROM {scan}")
    aliases = ", ".join(f"c{i}" for i in range(len(table.columns)))
    header = ["" if name.startswith("__index_level_") else tidy(name) for name in table.columns]
    kinds = zip(table.columns, map(str, table.types), strict=True)
    types = ["ENUM" if kind == "VARCHAR" and name in declared else kind for name, kind in kinds]
    query = f"FROM {scan} AS file({aliases})"
    return Source(database, query, header, types, Notation.of(dialect.decimal))


def _declared_categories(database: DuckDBPyConnection, file: Path) -> list[str]:
    """The columns that pandas saved as categories."""
    notes = f"parquet_kv_metadata({literal(glob.escape(str(file)))})"
    found = database.sql(f"SELECT value FROM {notes} WHERE key = 'pandas'").fetchall()
    columns = [column for (note,) in found for column in json.loads(note).get("columns", ())]
    return [c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"]


def _open_text(
    database: DuckDBPyConnection,
    file: Path,
    body: Path,
    dialect: Dialect,
    names: Collection[str],
    columns: Sequence[str] | None,
) -> Source:
    # Python decodes, as DuckDB needs an extension for most encodings and one kind of line end.
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    with opener(file, "rb") as start:
        marked = start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_ROW))
    with opener(file, "rt", encoding="utf-16" if marked else dialect.encoding) as lines:
        head = [line.removeprefix("\ufeff") for line in islice(lines, HEAD_LINES)]
        if head and "\0" in head[0][:-2]:
            raise UnicodeError("it holds zero bytes")
        layout, quoted = find_layout(head, dialect, names, columns), False
        rest: Iterable[str] = iter(lambda: lines.read(2**20), "")
        with body.open("w", encoding="utf-8", newline="\n") as copy:
            if layout.separator == " ":  # DuckDB would take two spaces for an empty cell.
                spaced = map(str.strip, chain(head[layout.skip :], lines))
                rows = csv.reader(spaced, delimiter=" ", skipinitialspace=True)
                csv.writer(copy, lineterminator="\n").writerows(rows)
                layout = replace(layout, separator=",")
            else:
                for block in chain(head[layout.skip :], rest):
                    quoted = quoted or '"' in block
                    copy.write(block)
    last, rows_there = _tail(body, layout)
    if not FORMAT_1.get() and (first := find_notes(rows_there, len(layout.header))):
        os.truncate(body, body.stat().st_size - sum(map(len, last[first.first - 1 :])))
        message = (
            f"The lines under the table, from {first.cells[0][:60]!r} on, are left out as notes."
        )
        warnings.warn(message, stacklevel=2)
    with body.open("a", encoding="utf-8", newline="\n") as copy:
        # After an open quote, DuckDB drops the rest without a word. This row must be rejected.
        copy.write(f"\n{layout.separator.join([_END] * (len(layout.header) + 1))}\n")
    types, query = ["VARCHAR"] * len(layout.header), _text_query(body, layout, quoted)
    return TextSource(database, query, layout.header, types, layout.notation, body, layout)


def _text_query(body: Path, layout: Layout, quoted: bool) -> str:
    """Select the rows that are neither empty nor the header again."""
    types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(layout.header)))
    longest = min(body.stat().st_size + 2**16, _LONGEST_ROW)
    scan = (
        f"read_csv({literal(glob.escape(str(body)))}, columns = {{{types}}}, "
        f"delim = {literal(layout.separator)}, quote = '\"', escape = '\"', header = false, "
        "auto_detect = false, hive_partitioning = false, store_rejects = true, "
        f"max_line_size = {longest}, buffer_size = {longest + 2**20}, "
        # A thread that starts inside a quoted cell can take its line breaks for rows.
        f"parallel = {not quoted})"
    )
    if len(layout.header) == 1:
        # In a single column, an empty line before the last value is a missing value.
        return (
            f"SELECT c0 FROM (SELECT c0, row_number() OVER () n FROM {scan}) "
            "QUALIFY n <= max(n) FILTER (trim(c0) <> '') OVER () ORDER BY n"
        )
    header, cells = layout.header[:_FIRST_COLUMNS], [f"c{i}" for i in range(len(layout.header))]
    if len(cells) > len(header):
        cells[len(header) :] = [f"concat({', '.join(cells[len(header) :])})"]
    kept = _some(f"regexp_matches({cell}, '[^{_BLANK}]')" for cell in cells)
    if not any(map(fitting_marks, layout.header)):
        kept += " AND " + _some(
            f"NOT contains(coalesce(c{i}, ''), {name}) OR trim(c{i}, '{_BLANK}') <> {name}"
            for i, name in enumerate(map(literal, header))
        )
    return f"FROM {scan} WHERE {kept}"


def _some(conditions: Iterable[str]) -> str:
    """Join by OR, but stop at the first that holds: for most rows, the very first."""
    return f"CASE {' '.join(f'WHEN {c} THEN true' for c in conditions)} ELSE false END"
