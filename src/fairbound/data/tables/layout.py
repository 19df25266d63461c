"""Finding the table in the first lines of a text file, and the notes in its last."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from fairbound.data.values.dialect import Dialect
from fairbound.data.values.numbers import Notation, fitting_marks
from fairbound.data.values.text import Names, fold, tidy
from fairbound.words import listing

HEAD_LINES = 200  # The header is looked for among this many lines.
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal")
_NOTE = re.compile(r"(sources?|notes?|quelle|fonte|fuente) ?:|[*#]+ ?[^\W\d]+ ", re.IGNORECASE)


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


def records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the records that hold anything."""
    lines = map(str.strip, lines) if separator == " " else lines
    reader, first = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        row = Row(first, reader.line_num, [tidy(cell) for cell in cells])
        first = row.last + 1
        if row.filled:
            yield row


def find_layout(
    head: list[str], dialect: Dialect, names: Names, columns: Names | None
) -> tuple[str, list[str], int, Notation]:
    """From a file's `head`: its separator, its header, the header's last line, and its notation.

    `names` are expected in the header. `columns` stand in for it if there is none.
    """
    wanted = {fold(name) for name in columns or names}
    # A comma comes last, to lose a tie: it also occurs in numbers.
    splits = {s: list(records(head, s)) for s in dialect.separator or "\t;|,"}
    separator = max(splits, key=lambda s: _evidence(splits[s], wanted))
    rows = splits[separator]
    if not dialect.separator and _usual_width(rows)[1] <= len(rows) / 2:
        spaced = list(records(head, " "))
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


def find_notes(tail: list[Row], width: int) -> Row | None:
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
