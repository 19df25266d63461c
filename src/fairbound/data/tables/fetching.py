"""Taking typed columns out of DuckDB, one at a time."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbound.data.tables.columns import (
    MISSING,
    TextColumn,
    as_feature,
    as_text,
    as_written,
    narrow,
    spelling_clash,
)
from fairbound.data.tables.dialect import Dialect
from fairbound.data.tables.numbers import BadValue, to_number
from fairbound.data.tables.sources import Source, literal
from fairbound.data.tables.text import KEEPS_TYPES, tidy

_NUMBER_TYPE = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL.*\)")
_MOST_CATEGORIES = 1000


@dataclass(frozen=True)
class Fetcher:
    """The DuckDB table `cells`, whose columns are named by their place in the file."""

    source: Source
    dialect: Dialect

    @classmethod
    def load(cls, source: Source, dialect: Dialect, query: str) -> Fetcher:
        """Run a query on the source, in its one pass over the file."""
        source.database.execute(f"CREATE TABLE cells AS {query}")
        source.check_rows()
        if not source.database.execute("FROM cells LIMIT 1").fetchall():
            raise ValueError("it has no rows of data.")
        return cls(source, dialect)

    def numbers(self, expression: str) -> pd.Series[Any]:
        """Return the values of a numeric SQL expression."""
        frame: pd.DataFrame = self.source.database.sql(f"SELECT {expression} n FROM cells").df()
        return frame["n"]

    def verbatim(self, i: int, name: str) -> pd.Series[Any]:
        """Return labels or groups."""
        if _NUMBER_TYPE.fullmatch(self.source.types[i]):
            return self._stored_numbers(i)
        with self._located(i, name):
            return as_written(self._cells(i))

    def text(self, i: int) -> pd.Series[Any]:
        """Return categories."""
        return as_text(self._cells(i))

    def feature(self, i: int, name: str) -> pd.Series[Any]:
        """Return numbers or categories, as the values show."""
        if _NUMBER_TYPE.fullmatch(self.source.types[i]):
            numbers = self._stored_numbers(i)
            kept = numbers.dtype.kind == "f" and KEEPS_TYPES.get()
            return numbers.astype(float) if numbers.hasnans and not kept else numbers
        if self.source.types[i] == "ENUM":
            return self.text(i)
        if self.source.types[i] == "VARCHAR" and self._is_plain(i):
            return narrow(self._unmarked(self.numbers(f"TRY_CAST(c{i} AS DOUBLE)")))
        cells = self._cells(i)
        with self._located(i, name):
            column = as_feature(cells, self.source.notation, self.dialect.date_format)
        is_category = column.dtype.kind == "O" and len(cells.values) <= _MOST_CATEGORIES
        if is_category and (clash := spelling_clash(cells.without(MISSING).values)):
            message = f"In column {name!r}, {clash[0]!r} {clash[1]}, or it is another category."
            warnings.warn(message, stacklevel=3)
        return column

    def unused(self, i: int, name: str) -> pd.Series[Any]:
        """Return a feature that no model will see, so that its flaws do not matter."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.feature(i, name)
        except ValueError:
            return self.text(i)

    def check_filled(self, i: int, name: str, column: pd.Series[Any]) -> None:
        """Refuse a missing value in `column`, which was fetched from place `i`."""
        if column.hasnans:
            query = f"SELECT coalesce(c{i}::VARCHAR, '') FROM cells LIMIT 1 OFFSET ?"
            found = self.source.database.execute(query, [int(column.isna().to_numpy().argmax())])
            with self._located(i, name):
                raise BadValue(
                    tidy(found.fetchall()[0][0]),
                    "is a missing value, and every row needs one here. Fill in or remove such "
                    "rows. A group that is not known can have a name of its own.",
                )

    def _stored_numbers(self, i: int) -> pd.Series[Any]:
        return self._unmarked(self.numbers(f"c{i}"))

    def _unmarked(self, numbers: pd.Series[Any]) -> pd.Series[Any]:
        """Make the numbers that the missing option lists, such as -999, missing."""
        if not self.dialect.missing:
            return numbers
        kind = numbers.dtype if numbers.dtype == np.float32 else float
        marks = np.array([to_number(marker, ".") for marker in self.dialect.missing], kind)
        return numbers.mask(numbers.isin(marks))

    def _is_plain(self, i: int) -> bool:
        """Tell whether DuckDB's cast reads the column rightly, which is many times faster."""
        notation = self.source.notation
        plain = f"isfinite(TRY_CAST(c{i} AS DOUBLE)) AND NOT contains(c{i}, '_')"
        if notation.usual == "," or not notation.trust_points:
            # One number like 0.5 or 2.25 shows that the point does not mark thousands.
            shown = rf"regexp_matches(c{i}, '\.(\d\d?|\d{{4,}})\s*$')"
            if "." not in notation.marks or not self._any(shown):
                plain += f" AND NOT contains(c{i}, '.')"
        markers = ", ".join(map(literal, sorted(MISSING | self._markers())))
        return not self._any(
            f"CASE WHEN c{i} IS NULL OR ({plain}) THEN false "
            f"ELSE lower(trim(c{i})) NOT IN ({markers}) END"
        )

    def _any(self, condition: str) -> bool:
        query = f"SELECT 1 FROM cells WHERE {condition} LIMIT 1"
        return bool(self.source.database.execute(query).fetchall())

    def _markers(self) -> set[str]:
        return {tidy(marker).casefold() for marker in self.dialect.missing}

    def _cells(self, i: int) -> TextColumn:
        cell = f"c{i}::VARCHAR"
        if self.source.types[i] == "BOOLEAN":
            cell = f"CASE c{i} WHEN true THEN 'True' WHEN false THEN 'False' END"
        column = self.source.database.sql(f"SELECT coalesce({cell}, '') AS cell FROM cells")
        return TextColumn.of(np.asarray(column.fetchnumpy()["cell"])).without(self._markers())

    @contextmanager
    def _located(self, i: int, name: str) -> Iterator[None]:
        try:
            yield
        except BadValue as bad:
            where = self.source.locate(i, bad.value)
            raise ValueError(f"column {name!r}, {where}: {bad.value!r} {bad.problem}") from None
