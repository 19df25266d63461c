"""Taking typed columns out of DuckDB."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbound.data.tables.sources import Source, literal
from fairbound.data.values.columns import (
    MISSING,
    Field,
    TextColumn,
    as_written,
    from_serials,
    infer,
    narrow,
    read_as,
    unmarked,
)
from fairbound.data.values.dialect import Dialect
from fairbound.data.values.numbers import BadValue
from fairbound.data.values.text import FORMAT_1, tidy

_NUMBER_TYPE = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL.*\)")
_FEW_ROWS = 3000  # Up to here, a query for each column would cost more than its cells do.


class Fetcher:
    """The result of a query on a source, run in its one pass over the file.

    Columns are named by their `places` in the file.
    """

    def __init__(self, source: Source, dialect: Dialect, query: str, places: Sequence[int]) -> None:
        self.source, self.dialect, self._run = source, dialect, source.database.sql
        self._markers = {tidy(marker).casefold() for marker in dialect.missing}
        source.database.execute(f"CREATE TABLE cells AS {query}")
        source.check_rows()
        [(rows,)] = self._run("SELECT count(*) FROM cells").fetchall()
        if not rows:
            raise ValueError("it has no rows of data.")
        self._fetched: Any = {}
        if rows <= _FEW_ROWS:
            selected = ", ".join(f"{self._cell(i)} c{i}" for i in places)
            self._fetched = self._run(f"SELECT {selected} FROM cells").fetchnumpy()

    def numbers(self, expression: str) -> pd.Series[Any]:
        """Return the values of a numeric SQL expression."""
        frame: pd.DataFrame = self._run(f"SELECT {expression} n FROM cells").df()
        return frame["n"]

    def verbatim(self, i: int) -> pd.Series[Any]:
        """Return labels or groups."""
        return self._stored(i) if self._is_number(i) else as_written(self._cells(i))

    def feature(self, i: int, field: Field | None = None) -> tuple[pd.Series[Any], Field]:
        """Return numbers, dates or categories: as the `field` says, or else as the values show."""
        kind, notation = self.source.types[i], self.source.notation
        if field and field.kind == "other":
            field = None
        if field is None and kind.startswith("ENUM"):
            field = Field("category")
        if field is None or field.kind != "category":
            if self._is_number(i):
                numbers = self._stored(i)
                kept = numbers.dtype.kind == "f" and not FORMAT_1.get()
                numbers = numbers.astype(float) if numbers.hasnans and not kept else numbers
                dated = field is not None and field.kind == "date"
                return from_serials(numbers) if dated else numbers, field or Field("number")
            ordinary = field is None or (field.kind, field.unit, field.decimal) == (
                "number",
                "",
                None,
            )
            quick = kind == "VARCHAR" and ordinary and (not self._fetched or FORMAT_1.get())
            if quick and self._is_plain(i):
                numbers = self.numbers(f"TRY_CAST(c{i} AS DOUBLE)")
                return narrow(unmarked(numbers, self.dialect.missing)), field or Field("number")
        cells, learnt = self._cells(i), field is not None
        return read_as(
            field or infer(cells, notation), cells, notation, self.dialect, learnt=learnt
        )

    def filled(self, i: int, column: pd.Series[Any]) -> pd.Series[Any]:
        """Refuse a missing value in `column`, which was fetched from place `i`."""
        if column.hasnans:
            query = f"SELECT coalesce(c{i}::VARCHAR, '') FROM cells LIMIT 1 OFFSET ?"
            found = self.source.database.execute(query, [int(column.isna().to_numpy().argmax())])
            raise BadValue(
                tidy(found.fetchall()[0][0]),
                "is a missing value, and every row needs one here. Fill in or remove such rows.",
            )
        return column

    def _is_number(self, i: int) -> bool:
        return _NUMBER_TYPE.fullmatch(self.source.types[i]) is not None

    def _stored(self, i: int) -> pd.Series[Any]:
        fetched = self._fetched.get(f"c{i}")
        whole = fetched is not None and not np.ma.is_masked(fetched)
        column = pd.Series(np.asarray(fetched)) if whole else self.numbers(f"c{i}")
        return unmarked(column, self.dialect.missing)

    def _is_plain(self, i: int) -> bool:
        """Tell whether DuckDB's cast reads the column rightly, which is many times faster."""
        notation = self.source.notation
        plain = f"isfinite(TRY_CAST(c{i} AS DOUBLE)) AND NOT contains(c{i}, '_')"
        if notation.usual == "," or not notation.trust_points:
            # One number like 0.5 or 2.25 shows that the point does not mark thousands.
            shown = rf"regexp_matches(c{i}, '\.(\d\d?|\d{{4,}})\s*$')"
            if "." not in notation.marks or not self._any(shown):
                plain += f" AND NOT contains(c{i}, '.')"
        markers = ", ".join(map(literal, sorted(MISSING | self._markers)))
        return not self._any(
            f"CASE WHEN c{i} IS NULL OR ({plain}) THEN false "
            f"ELSE lower(trim(c{i})) NOT IN ({markers}) END"
        )

    def _any(self, condition: str) -> bool:
        return bool(self._run(f"SELECT 1 FROM cells WHERE {condition} LIMIT 1").fetchall())

    def _cell(self, i: int) -> str:
        """A column as numbers, if it is stored so, and otherwise as text."""
        if self.source.types[i] == "BOOLEAN":
            return f"CASE c{i} WHEN true THEN 'True' WHEN false THEN 'False' END"
        return (
            f"c{i}" if self.source.types[i] == "VARCHAR" or self._is_number(i) else f"c{i}::VARCHAR"
        )

    def _cells(self, i: int) -> TextColumn:
        cells = None if self._is_number(i) else self._fetched.get(f"c{i}")
        if cells is None:
            query = f"SELECT coalesce(({self._cell(i)})::VARCHAR, '') c FROM cells"
            cells = self._run(query).fetchnumpy()["c"]
        return TextColumn.of(np.ma.filled(cells, "")).without(self._markers)
