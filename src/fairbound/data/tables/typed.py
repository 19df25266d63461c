"""A table whose columns have types: Parquet, or a frame. Its column names never enter SQL."""

import glob
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.frames import Series
from fairbound.data.tables.sources import Source
from fairbound.data.values.numbers import Notation
from fairbound.data.values.text import FORMAT_1, Dialect, tidy

_NUMBER_TYPE = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL.*\)")
_FEW_ROWS = 3000  # Up to here, a query for each column would cost more than its cells do.
_OFFLINE: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@contextmanager
def open_typed(table: Path | pd.DataFrame, dialect: Dialect) -> Iterator[Source]:
    try:
        # Nothing is downloaded, and no rows spill to disk.
        with duckdb.connect(config=_OFFLINE | {"temp_directory": ""}) as database:
            database.execute("SET enable_progress_bar = false")
            yield _TypedSource(database, table, dialect)
    except (RuntimeError, duckdb.Error) as error:
        if "interrupted" in str(error).lower():  # DuckDB answers a signal with an error.
            raise KeyboardInterrupt from None
        raise ValueError(error) from None


class _TypedSource(Source):
    def __init__(self, database: Any, table: Path | pd.DataFrame, dialect: Dialect) -> None:
        self._database, saved = database, set[str]()
        if isinstance(table, Path):
            file = database.read_parquet(path := glob.escape(str(table)), hive_partitioning=False)
            query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
            notes = [] if FORMAT_1.get() else database.execute(query, [path]).fetchall()
            columns = [c for (note,) in notes for c in json.loads(note).get("columns", ())]
            saved = {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}
        else:
            file = database.from_df(table)
        file.create_view("file")
        self._types, names = [*map(str, file.types)], file.columns
        self._file = f"file AS named({', '.join(f'c{i}' for i in range(len(self._types)))})"
        self._numeric = {i for i, kind in enumerate(self._types) if _NUMBER_TYPE.fullmatch(kind)}
        text = {i for i, name in enumerate(names) if name in saved and self._types[i] == "VARCHAR"}
        self.declared = text | {i for i, kind in enumerate(self._types) if kind.startswith("ENUM")}
        header = ["" if name.startswith("__index_level_") else tidy(name) for name in names]
        super().__init__(header, Notation.of(dialect.decimal), dialect)

    def load(self, places: Sequence[int], *, counted: bool = False) -> Array:
        keys = ", ".join(f"c{i}" for i in places)
        rest = f"count(*) n FROM {self._file} GROUP BY ALL" if counted else f"1 n FROM {self._file}"
        self._database.execute(f"CREATE OR REPLACE TABLE cells AS SELECT {keys}, {rest}")
        counts = self._select("n").fetchnumpy()["n"]
        usual = [f"c{i}" if i in self._numeric else self._as_text(i) for i in places]
        fetched = self._select(*usual).fetchnumpy() if len(counts) <= _FEW_ROWS else {}
        self._fetched = {name: c for name, c in fetched.items() if not np.ma.is_masked(c)}
        return np.asarray(counts)

    def text(self, i: int) -> Array:
        ready = f"t{i}" in self._fetched
        fetched = self._fetched if ready else self._select(self._as_text(i)).fetchnumpy()
        return np.asarray(fetched[f"t{i}"])

    def stored(self, i: int) -> "Series | None":
        if f"c{i}" in self._fetched:
            return pd.Series(np.asarray(self._fetched[f"c{i}"]))
        return self._select(f"c{i}").df()[f"c{i}"] if i in self._numeric else None

    def locate(self, i: int, value: str) -> str:
        numbered = f"SELECT row_number() OVER () n, {self._as_text(i)} FROM {self._file}"
        query = f"SELECT min(n) FROM ({numbered}) WHERE nfc_normalize(trim(t{i})) = ?"
        [row] = self._database.execute(query, [value]).fetchone()
        return f"row {row}" if row else "a row"

    def _select(self, *expressions: str) -> Any:
        return self._database.sql(f"SELECT {', '.join(expressions)} FROM cells")

    def _as_text(self, i: int) -> str:
        truth = f"CASE c{i} WHEN true THEN 'True' WHEN false THEN 'False' END"
        return f"coalesce({truth if self._types[i] == 'BOOLEAN' else f'c{i}::VARCHAR'}, '') t{i}"
