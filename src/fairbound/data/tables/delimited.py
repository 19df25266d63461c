"""A table as separated text. Its first lines show its layout, and one pass reads the rest."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from operator import itemgetter
from typing import IO, NamedTuple

import numpy as np

from fairbound.core.types import Array
from fairbound.data.tables.sources import Source
from fairbound.data.values.numbers import Notation, fitting_marks
from fairbound.data.values.text import FORMAT_1, Dialect, Names, fold, tidy
from fairbound.words import listing

HEAD_LINES = 200  # The header is looked for among this many lines.
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal")
_NOTE = re.compile(r"(sources?|notes?|quelle|fonte|fuente) ?:|[*#]+ ?[^\W\d]+ ", re.IGNORECASE)
_BLANK = " \t\u00a0\ufeff\x1a"
_LONGEST_CELL = 2**25
_BLOCK = 250  # Records at a time. So few stay in the cache.
_QUOTING = "A cell that holds the separator or a quote needs double quotes around it."


class Row(NamedTuple):
    """The cells of one record, with the first and last line that it takes."""

    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numeric(self) -> bool:
        return any(map(fitting_marks, self.cells))

    def found(self, wanted: set[str]) -> int:
        return len(wanted.intersection(map(fold, self.cells))) if wanted else 0

    def is_total(self, width: int) -> bool:
        return fold(next(filter(None, self.cells))).rstrip(":") in _TOTALS and self.filled < width


def _records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the records that hold anything."""
    lines = map(str.strip, lines) if separator == " " else lines
    reader, first = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        row = Row(first, reader.line_num, [tidy(cell) for cell in cells])
        first = row.last + 1
        if row.filled:
            yield row


def _find_layout(
    head: list[str], dialect: Dialect, names: Names, columns: Names | None
) -> tuple[str, list[str], int, Notation]:
    """From a file's `head`: its separator, its header, the header's last line, and its notation.

    `names` are expected in the header. `columns` stand in for it if there is none.
    """
    wanted = {fold(name) for name in columns or names}
    # A comma comes last, to lose a tie: it also occurs in numbers.
    splits = {s: list(_records(head, s)) for s in dialect.separator or "\t;|,"}
    separator = max(splits, key=lambda s: _evidence(splits[s], wanted))
    rows = splits[separator]
    if not dialect.separator and _usual_width(rows)[1] <= len(rows) / 2:
        spaced = list(_records(head, " "))
        found, even = _evidence(spaced, wanted)
        # The values of a lone column may hold spaces too, but then its name is no better found.
        width = _usual_width(spaced)[0]
        tabular = width > 2 and len(spaced[0].cells) >= width - 1 and spaced[-1].numeric
        if even >= len(spaced) - 3 > 0 and (found > _evidence(rows, wanted)[0] or tabular):
            separator, rows = " ", spaced
    if not rows:
        raise ValueError("it is empty.")
    if dialect.header_line:
        if not (header := next((row for row in rows if row.first == dialect.header_line), None)):
            raise ValueError(f"no row near the top starts on `header_line`, {dialect.header_line}.")
    elif columns and max(row.found(wanted) for row in rows) <= len(columns) / 2:
        header = _stand_in(rows, columns)
    else:
        header = _header_row(rows, wanted)
    body = [row for row in rows if row.first > header.last]
    if body and set(body[0].cells) == {"", "-"}:
        raise ValueError(f"line {body[0].first} looks like a row of units, not data. Remove it.")
    cells = header.cells
    if separator == " " and body and len(cells) == _usual_width(body)[0] - 1:
        cells = ["", *cells]  # R gives its row names no heading.
    if body and not any(cells[(width := _usual_width(body)[0]) :]):
        cells = cells[:width]
    return separator, cells, header.last, _notation(body, separator, dialect)


def _find_notes(tail: list[Row], width: int) -> Row | None:
    """The first of some last rows that are notes: words that are plainly no row of the table."""
    first = None
    for before, row in reversed([*pairwise(tail)]):
        start = row.cells[0]
        worded = re.search(r"[^\W\d]{2}", start) and re.search("[ :]", start) and '"' not in start
        short = len(row.cells) < width if width > 2 else len(row.cells) == 1 < width
        if not worded or row.is_total(width) or not (short or row.filled == 1 < width):
            break
        labelled = _NOTE.match(start) or (len(row.cells) == 1 and ":" in start)
        if labelled or row.first > before.last + 1:
            first = row
    return first


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """Return the commonest number of cells, one being a last resort, and its count."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _evidence(rows: list[Row], wanted: set[str]) -> tuple[int, int]:
    return max((row.found(wanted) for row in rows), default=0), _usual_width(rows)[1]


def _header_row(rows: list[Row], wanted: set[str]) -> Row:
    """Return the first row about as full as the table, or a likelier one with wanted names."""
    width = _usual_width(rows)[0]
    fullest = max(row.filled for row in rows if len(row.cells) == width)
    # The corner above a column of row numbers is often empty.
    full = next(row for row in rows if row.filled + (not row.cells[0]) >= 0.75 * fullest)
    named = max([full, *rows], key=lambda row: row.found(wanted))
    found = named.found(wanted)
    # One name that many rows hold is a value, and taking it for the header would drop rows.
    singled_out = found > 1 or sum(row.found(wanted) for row in rows) == 1
    if named.first < full.first and (named.filled > 1 or full.numeric):
        return named
    if singled_out and (named is full or (named.first > full.first and not named.numeric)):
        return named
    if full.numeric:
        problem = f"looks like data, not column names: {listing(full.cells, most=6)}"
        fix = "Add a header, give Toolkit `metadata`, or set `header_line`."
        raise ValueError(f"line {full.first} {problem}. {fix}")
    return full


def _stand_in(rows: list[Row], columns: Names) -> Row:
    """Return `columns` as a header just above the first row that is not a title."""
    row = next((row for row in rows if row.filled > 1 or row.numeric), rows[0])
    if len(row.cells) < len(columns) or any(row.cells[len(columns) :]):
        problem = f"has {len(row.cells)} cells, but the metadata names {len(columns)} columns"
        raise ValueError(f"line {row.first} {problem}. Give this file's metadata, or add a header.")
    return Row(row.first - 1, row.first - 1, list(columns))


def _notation(body: list[Row], separator: str, dialect: Dialect) -> Notation:
    if dialect.decimal:
        return Notation.of(dialect.decimal)
    marked = {cell for row in body for cell in row.cells if "," in cell or "." in cell}
    proven = {marks for marks in map(fitting_marks, marked) if len(marks) == 1}
    if proven == {"."} or (proven == {","} and separator != ","):
        return Notation(usual=min(proven), trust_points=proven == {"."} or separator != ";")
    return Notation(trust_points=separator != ";" and "," not in proven)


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
        self._separator, header, self._skip, notation = _find_layout(head, dialect, names, columns)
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
        return (row for row in _records(self._lines(), self._separator) if row.first > self._skip)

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
        if not FORMAT_1.get() and (note := _find_notes(tail, width)):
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
