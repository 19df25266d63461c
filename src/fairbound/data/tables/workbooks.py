"""Finding the table in a workbook, and writing its cells as text."""

import csv
import datetime
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from fairbound.data.tables.dialect import Dialect
from fairbound.data.tables.layout import HEAD_LINES
from fairbound.data.tables.text import find_name, fold
from fairbound.words import listing

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def save_sheet(file: Path, out: Path, dialect: Dialect, names: Collection[str]) -> Path:
    """Save the workbook's table as CSV, so that one reader serves both."""
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            file, sheet_name=None, engine="calamine", header=None, dtype=object, na_filter=False
        )
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error}). Save it again.") from None
    sheet = _choose_sheet({str(name): s for name, s in sheets.items()}, dialect.sheet, names)
    with out.open("w", encoding="utf-8", newline="") as copy:
        mark = dialect.decimal or "."
        csv.writer(copy).writerows([_shown(cell, mark) for cell in row] for row in sheet.values)
    return out


def _choose_sheet(
    sheets: dict[str, pd.DataFrame], chosen: str | None, names: Collection[str]
) -> pd.DataFrame:
    titles = list(sheets)
    if chosen is not None:
        candidates = [titles[i] for i in find_name(chosen, titles)]
    else:
        candidates = [title for title in titles if not sheets[title].empty] or titles[:1]
        wanted = set(map(fold, names))
        if len(candidates) > 1:
            tops = {title: sheets[title].values[:HEAD_LINES].flat for title in candidates}
            candidates = [t for t in tops if wanted <= {fold(str(cell)) for cell in tops[t]}]
    if len(candidates) != 1:
        problem = "it has several sheets" if chosen is None else f"it has no sheet {chosen!r}"
        raise ValueError(f"{problem}. Set `sheet` to one of: {listing(titles)}.")
    return sheets[candidates[0]]


def _shown(cell: object, mark: str) -> str:
    """Write a cell as a spreadsheet would."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return "" if pd.isna(cell) else repr(cell).replace(".", mark)
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)
