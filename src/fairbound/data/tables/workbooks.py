"""Finding the table in a workbook, and writing its cells as text."""

import csv
import datetime
import io
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from fairbound.data.tables.layout import HEAD_LINES
from fairbound.data.values.dialect import Dialect
from fairbound.data.values.text import FORMAT_1, Names, finder, fold
from fairbound.words import listing

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A cell with a formula and no stored value. One that gave empty text has the type "str".
_UNCOMPUTED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?!<v>[^<])')


def sheet_as_csv(file: Path, dialect: Dialect, names: Names) -> str:
    """The workbook's table as text, so that one reader serves both."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            book = CalamineWorkbook.from_path(file)
            sheet = _choose_sheet(book, dialect.sheet, set(map(fold, names)))
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error}). Save it again.") from None
    if not FORMAT_1.get():
        _check_computed(file, book.sheet_names.index(sheet.name))
        with suppress(CalamineError):  # Not every format tells.
            _unmerge(rows, sheet.merged_cell_ranges or ())
    mark, out = dialect.decimal or ".", io.StringIO()
    csv.writer(out).writerows([_shown(cell, mark) for cell in row] for row in rows)
    return out.getvalue()


def _choose_sheet(book: Any, chosen: str | None, wanted: set[str]) -> Any:
    titles = book.sheet_names
    if chosen is not None:
        sheets = [book.get_sheet_by_name(titles[i]) for i in finder(titles)(chosen)]
    else:
        seen = [s.name for s in book.sheets_metadata if str(s.visible).endswith(".Visible")]
        sheets = [book.get_sheet_by_name(title) for title in (titles if FORMAT_1.get() else seen)]
        sheets = [sheet for sheet in sheets if sheet.height] or sheets[:1]
        if len(sheets) > 1:
            tops = ((s, s.to_python(nrows=HEAD_LINES)) for s in sheets)
            sheets = [s for s, top in tops if wanted <= {fold(str(c)) for row in top for c in row}]
    if len(sheets) != 1:
        problem = "it has several sheets" if chosen is None else f"it has no sheet {chosen!r}"
        raise ValueError(f"{problem}. Set `sheet` to one of: {listing(titles)}.")
    return sheets[0]


def _check_computed(file: Path, index: int) -> None:
    with suppress(BadZipFile, KeyError), ZipFile(file) as archive:
        if found := _UNCOMPUTED.search(archive.read(f"xl/worksheets/sheet{index + 1}.xml")):
            problem = f"cell {found[1].decode()} holds a formula whose value was never stored"
            raise ValueError(f"{problem}. Open the workbook in a spreadsheet program, and save it.")


def _unmerge(rows: list[list[Any]], ranges: Any) -> None:
    """Give a merged cell's value to all that it covers, unless it is a title, alone in its row."""
    for (top, left), (bottom, right) in ranges:
        if top < len(rows) and sum(cell != "" for cell in rows[top]) > 1:
            value = rows[top][left : left + 1]
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = value * len(row[left : right + 1])


def _shown(cell: object, mark: str) -> str:
    """Write a cell as a spreadsheet would."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", mark)
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)
