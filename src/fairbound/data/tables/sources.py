"""A file of any format as a DuckDB query with the columns c0, c1 and so on."""

from __future__ import annotations

import csv
import glob
import gzip
import json
import shutil
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from fairbound.core.errors import Code
from fairbound.data.tables.dialect import Dialect
from fairbound.data.tables.layout import HEAD_LINES, Layout, find_layout, split_rows
from fairbound.data.tables.numbers import Notation, fitting_marks
from fairbound.data.tables.text import KEEPS_TYPES, MissingColumn, StrPath, fold, tidy
from fairbound.data.tables.workbooks import WORKBOOKS, save_sheet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TAIL_BYTES = 16384
_BLANK = " \t\u00a0\ufeff"
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal")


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
        self._check_rejects()
        self._check_totals()

    def locate(self, column: int, value: str) -> str:
        return next((f"line {line}" for line in self._lines_with(column, value)), "a line")

    def _lines_with(self, column: int, value: str) -> Iterator[int]:
        with self.body.open(encoding="utf-8") as lines:
            for row in split_rows(lines, self.layout.separator):
                if row.cells[column : column + 1] == [value]:
                    yield row.first + self.layout.skip

    def _check_rejects(self) -> None:
        rejects = self.database.execute(
            "SELECT line_byte_position, error_type, csv_line FROM reject_errors "
            "WHERE trim(csv_line, ?) <> '' ORDER BY line LIMIT 1",
            [f"{_BLANK}\n\x1a{self.layout.separator}"],
        )
        for start, problem, text in rejects.fetchall():
            # DuckDB counts records, where people count lines.
            start += len(text) - len(text.lstrip("\n"))
            with self.body.open("rb") as lines:
                ends = enumerate(accumulate(map(len, lines)), start=self.layout.skip + 1)
                line = next(line for line, end in ends if end >= start)
            raise ValueError(
                f"line {line} is not a row of {len(self.header)} cells ({problem.lower()}): "
                f"{text.strip()[:120]!r}. Correct or remove it. A cell that holds "
                f"{self.layout.separator!r} or a quote needs double quotes around it."
            )

    def _check_totals(self) -> None:
        with self.body.open("rb") as copy:
            copy.seek(max(0, self.body.stat().st_size - _TAIL_BYTES))
            tail = copy.read().decode(errors="replace").split("\n")
        for row in [*split_rows(iter(tail), self.layout.separator)][-1:]:
            column, value = next((i, cell) for i, cell in enumerate(row.cells) if cell)
            if fold(value).rstrip(":") in _TOTALS and row.filled < len(self.header):
                lines = [*islice(self._lines_with(column, value), 2)]
                if len(lines) == 1:
                    raise ValueError(f"line {lines[0]} holds totals ({value!r}). Remove it.")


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
        with TemporaryDirectory(prefix="fairbound-") as scratch, _connect(scratch) as database:
            if file.suffix.lower() in (".parquet", ".pq"):
                yield _open_parquet(database, file, dialect)
                return
            if file.suffix.lower() in WORKBOOKS:
                file = save_sheet(file, Path(scratch, "sheet.csv"), dialect, names)
                dialect = replace(dialect, encoding="utf-8", separator=",")
            yield _open_text(database, file, Path(scratch, "body.csv"), dialect, names, columns)
    except MissingColumn as error:
        error.args = (f"Cannot read {str(path)!r}: {error}",)
        raise
    except UnicodeError as error:
        raise Code.UNREADABLE_FILE(
            f"Cannot read {str(path)!r}: it is not {dialect.encoding} text ({error}). Set "
            "`encoding`: Excel on Windows saves 'cp1252', or 'utf-16' as Unicode Text."
        ) from None
    except (ValueError, OSError, EOFError, zlib.error, csv.Error, duckdb.Error) as error:
        raise Code.UNREADABLE_FILE(f"Cannot read {str(path)!r}: {error}") from None


def _connect(scratch: str) -> DuckDBPyConnection:
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(Path(scratch, "spill")),
            "memory_limit": "1GB",
        }
    )
    database.execute("SET enable_progress_bar = false")
    return database


def _open_parquet(database: DuckDBPyConnection, file: Path, dialect: Dialect) -> Source:
    scan = f"read_parquet({literal(glob.escape(str(file)))}, hive_partitioning = false)"
    table = database.sql(f"FROM {scan}")
    aliases = ", ".join(f"c{i}" for i in range(len(table.columns)))
    header = ["" if name.startswith("__index_level_") else tidy(name) for name in table.columns]
    types = [str(kind) for kind in table.types]
    for name in _declared_categories(database, file) if KEEPS_TYPES.get() else ():
        if name in table.columns and types[table.columns.index(name)] == "VARCHAR":
            types[table.columns.index(name)] = "ENUM"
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
    with opener(file, "rt", encoding=dialect.encoding) as lines:
        head = [line.removeprefix("\ufeff") for line in islice(lines, HEAD_LINES)]
        if head and "\0" in head[0][:-2]:
            raise UnicodeError("it holds zero bytes")
        layout = find_layout(head, dialect, names, columns)
        with body.open("w", encoding="utf-8", newline="\n") as copy:
            copy.writelines(head[layout.skip :])
            shutil.copyfileobj(lines, copy)
    types = ["VARCHAR"] * len(layout.header)
    query = _text_query(body, layout)
    return TextSource(database, query, layout.header, types, layout.notation, body, layout)


def _text_query(body: Path, layout: Layout) -> str:
    """Select the rows that are neither empty nor the header again."""
    types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(layout.header)))
    scan = (
        f"read_csv({literal(glob.escape(str(body)))}, columns = {{{types}}}, "
        f"delim = {literal(layout.separator)}, quote = '\"', escape = '\"', header = false, "
        "auto_detect = false, hive_partitioning = false, store_rejects = true)"
    )
    if len(layout.header) == 1:
        # In a single column, an empty line before the last value is a missing value.
        return (
            f"SELECT c0 FROM (SELECT c0, row_number() OVER () n FROM {scan}) "
            "QUALIFY n <= max(n) FILTER (trim(c0) <> '') OVER () ORDER BY n"
        )
    header = layout.header
    kept = _some(f"regexp_matches(c{i}, '[^{_BLANK}]')" for i in range(len(header)))
    if not any(map(fitting_marks, header)):
        kept += " AND " + _some(
            f"NOT contains(coalesce(c{i}, ''), {name}) OR trim(c{i}, '{_BLANK}') <> {name}"
            for i, name in enumerate(map(literal, header))
        )
    return f"FROM {scan} WHERE {kept}"


def _some(conditions: Iterable[str]) -> str:
    """Join by OR, but stop at the first that holds: for most rows, the very first."""
    return f"CASE {' '.join(f'WHEN {c} THEN true' for c in conditions)} ELSE false END"
