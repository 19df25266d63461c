"""An open table, and how its cells become labels or features."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.data.frames import Series
from fairbound.data.values import columns
from fairbound.data.values.columns import MISSING, Field, TextColumn, unmarked
from fairbound.data.values.numbers import BadValue, Notation
from fairbound.data.values.text import FORMAT_1, Dialect, tidy

# One number like 0.5 or 2.25 shows that the point does not mark thousands.
_DECIMAL_POINT = re.compile(r"\.(\d\d?|\d{4,})\s*$", re.MULTILINE)


class Source(ABC):
    """Columns go by their places in the file, and can be asked for once they are loaded."""

    declared: Collection[int] = ()  # The columns that the file itself calls categories.

    def __init__(self, header: list[str], notation: Notation, dialect: Dialect) -> None:
        self.header, self.notation, self.dialect = header, notation, dialect
        self._markers = {tidy(marker).casefold() for marker in dialect.missing}

    @abstractmethod
    def load(self, places: Sequence[int], *, counted: bool = False) -> Array:
        """Read the rows, or each `counted` combination once. Gives how many each stands for."""

    @abstractmethod
    def text(self, i: int) -> Array:
        """A column's cells as text, with "" for an empty one."""

    @abstractmethod
    def locate(self, i: int, value: str) -> str:
        """Say where a value first stands."""

    def stored(self, i: int) -> "Series | None":
        """A column that the file stores as numbers."""
        return None

    def are_copies(self, places: Sequence[int]) -> bool:
        self.load(places, counted=True)
        return all(np.array_equal(self.text(i), self.text(places[0])) for i in places)

    def verbatim(self, i: int) -> Series:
        """Labels or groups."""
        if (numbers := self.stored(i)) is None:
            return columns.as_written(TextColumn.of(self.text(i)).without(self._markers))
        return unmarked(numbers, self.dialect.missing)

    def feature(self, i: int, field: Field | None = None) -> tuple[Series, Field]:
        """Numbers, dates or categories: as the `field` says, or else as the values show."""
        if field is None or field.kind == "other":
            field = Field("category") if i in self.declared else None
        kind, missing = field.kind if field else "number", self.dialect.missing
        if kind != "category" and (numbers := self.stored(i)) is not None:
            numbers = unmarked(numbers, missing)
            kept = numbers.dtype.kind == "f" and not FORMAT_1.get()
            numbers = numbers.astype(float) if numbers.hasnans and not kept else numbers
            numbers = columns.from_serials(numbers) if kind == "date" else numbers
            return numbers, field or Field("number")
        text = self.text(i)
        ordinary = kind == "number" and not (field and (field.unit or field.decimal))
        if ordinary and (plain := self._plain(text.tolist())):
            return columns.narrow(unmarked(plain[0], missing)), field or plain[1]
        cells = TextColumn.of(text).without(self._markers)
        return columns.read_as(field, cells, self.notation, self.dialect)

    def filled(self, i: int, column: Series) -> Series:
        """Refuse a missing value in `column`, which came from place `i`."""
        if column.hasnans:
            fix = "is a missing value, and every row needs one here. Fill in or remove such rows."
            raise BadValue(tidy(self.text(i)[column.isna().argmax()]), fix)
        return column

    def _plain(self, cells: list[str]) -> tuple[Series, Field] | None:
        """Numbers as programs write them, which Python reads many times faster than others."""
        notation, text, missing = self.notation, "\n".join(cells), MISSING | self._markers
        doubted = "." in text and (notation.usual == "," or not notation.trust_points)
        unproven = doubted and not ("." in notation.marks and _DECIMAL_POINT.search(text))
        if unproven or "_" in text or not text.isascii():
            return None
        field = Field("number", decimal="." if doubted and not notation.trust_points else None)
        gapped = (np.nan if cell.strip().lower() in missing else cell for cell in cells)
        for tried in (cells, gapped):  # Looking for gaps costs more than reading does.
            with suppress(ValueError):
                numbers = np.fromiter(map(float, tried), float, len(cells))
                return None if np.isinf(numbers).any() else (pd.Series(numbers, copy=False), field)
        return None
