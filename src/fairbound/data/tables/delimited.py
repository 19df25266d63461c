"""A table as separated text. It is read in one pass, and never copied."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import IO

import numpy as np

from fairbound.core.types import Array
from fairbound.data.tables.layout import HEAD_LINES, Row, find_layout, find_notes, records
from fairbound.data.tables.sources import Source
from fairbound.data.values.dialect import Dialect
from fairbound.data.values.numbers import fitting_marks
from fairbound.data.values.text import FORMAT_1, Names, tidy

_BLANK = " \t\u00a0\ufeff\x1a"
_LONGEST_CELL = 2**25
_BLOCK = 250  # Records at a time. So few stay in the cache.
_QUOTING = "A cell that holds the separator or a quote needs double quotes around it."


class TextSource(Source):
    """`opener` opens the file anew, with every line end read as "\\n"."""

    def __init__(
        self, opener: Callable[[], IO[str]], dialect: Dialect, names: Names, columns: Names | None
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        self._opener = opener
        head = [line.removeprefix("\ufeff") for line in islice(self._lines(), HEAD_LINES)]
        if head and "\0" in head[0][:-2]:
            raise UnicodeError("it holds zero bytes")
        self._separator, header, self._skip, notation = find_layout(head, dialect, names, columns)
        self._repeat = None if any(map(fitting_marks, header)) else header
        super().__init__(header, notation, dialect)

    def load(self, places: Sequence[int], *, counted: bool = False) -> Array:
        # A column's cells are joined by "\r", which none holds, to take a fraction of the memory.
        parts: dict[int, list[str]] = {i: [] for i in places}
        counts, rows = Counter[tuple[str, ...]](), 0
        for block in filter(None, map(self._data, self._blocks())):
            columns = [map(itemgetter(i), block) for i in parts]
            if counted:
                counts.update(zip(*columns, strict=True))
                continue
            rows += len(block)
            for part, cells in zip(parts.values(), columns, strict=True):
                part.append("\r".join(cells))
        kept = {i: map(itemgetter(k), counts) if counted else parts[i] for k, i in enumerate(parts)}
        self._columns = {i: "\r".join(cells) for i, cells in kept.items()}
        return np.array([*counts.values()]) if counted else np.ones(rows, int)

    def text(self, i: int) -> Array:
        return np.array(self._columns[i].split("\r"), object)

    def locate(self, i: int, value: str) -> str:
        found = (f"line {row.first}" for row in self._rows() if row.cells[i : i + 1] == [value])
        return next(found, "a line")

    def _lines(self) -> Iterator[str]:
        with self._opener() as lines:
            yield next(lines, "").removeprefix("\ufeff")
            yield from lines

    def _rows(self) -> Iterator[Row]:
        """The slow way through the table, which knows its lines."""
        return (row for row in records(self._lines(), self._separator) if row.first > self._skip)

    def _blocks(self) -> Iterator[list[list[str]]]:
        """The records under the header. The last block is long enough to hold any notes."""
        mark = re.escape(self._separator)
        lines: Iterator[str] = islice(self._lines(), self._skip, None)
        if FORMAT_1.get() and self._separator != " ":  # To it, a quote after two spaces was text.
            lines = (re.sub(f'(^|{mark})  +"', '\\1\u00a0"', line) for line in lines)
        # Only a strict reader notices an open quote, and it allows no spaces after a closing one.
        padded = re.compile(rf'((?<!")(?:"")*+"|(?:^|{mark}) *"") +(?={mark}|$)')
        trimmed = (padded.sub(r"\1", line) if '" ' in line else line for line in lines)
        trimmed = (line.strip() for line in lines) if self._separator == " " else trimmed
        reader = csv.reader(trimmed, delimiter=self._separator, skipinitialspace=True, strict=True)
        held: list[list[str]] = []
        try:
            while len(block := [*islice(reader, _BLOCK)]) == _BLOCK:
                if any("".join(row).strip(_BLANK) for row in block):
                    yield held
                    held = []
                held += block
        except csv.Error:
            line = max(r.first for r in self._rows() if r.first <= self._skip + reader.line_num)
            problem = "opens a quote that is never closed, or that has text after its end"
            raise ValueError(f"line {line} {problem}. {_QUOTING}") from None
        yield self._without_foot(held + block)

    def _without_foot(self, block: list[list[str]]) -> list[list[str]]:
        """Leave out notes under the table, and refuse totals."""
        width = len(self.header)
        backwards = (Row(k, k, [*map(tidy, block[k])]) for k in reversed(range(len(block))))
        tail = [*islice((row for row in backwards if row.filled), HEAD_LINES)][::-1]
        if not FORMAT_1.get() and (note := find_notes(tail, width)):
            start, tail = note.cells[0][:60], tail[: tail.index(note)]
            message = f"The lines under the table, from {start!r} on, are left out as notes."
            warnings.warn(message, stacklevel=2)
        if tail and tail[-1].is_total(width):
            i, value = next((i, cell) for i, cell in enumerate(tail[-1].cells) if cell)
            found = [*islice((r.first for r in self._rows() if r.cells[i : i + 1] == [value]), 2)]
            if len(found) == 1:
                raise ValueError(f"line {found[0]} holds totals ({value!r}). Remove it.")
        return block[: tail[-1].last + 1] if tail else []

    def _data(self, block: list[list[str]]) -> list[list[str]]:
        """The records that are neither empty nor the header again."""
        width, starts = len(self.header), ("", self.header[0])
        if width == 1:  # In a single column, an empty line is a missing value.
            return [row if len(row) == 1 else [self._checked(row or [""])[0]] for row in block]
        return [
            row
            for row in block
            if (len(row) == width and row[0].strip(_BLANK) not in starts)
            or (any(bare := [c.strip(_BLANK) for c in row]) and self._checked(bare) != self._repeat)
        ]

    def _checked(self, cells: list[str]) -> list[str]:
        """Refuse a record with too few cells, or too many that are filled."""
        width = len(self.header)
        if len(cells) < width or any(cells[width:]):
            tidied = [*map(tidy, cells)]
            line = next((row.first for row in self._rows() if row.cells == tidied), "?")
            problem = "missing columns" if len(cells) < width else "too many columns"
            shown = f"{self._separator.join(cells)[:120]!r}. Correct or remove it. {_QUOTING}"
            raise ValueError(f"line {line} is not a row of {width} cells ({problem}): {shown}")
        return cells[:width]
