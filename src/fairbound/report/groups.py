"""The group table in words and figures, for a terminal or a page."""

import math
import textwrap
from typing import Any

import pandas as pd

from fairbound.words import printable

_PARTS = {
    "Selection": {
        "rows": "Rows",
        "selected": "Selected",
        "PR": "Rate",
        "impact_ratio": "Impact ratio",
    },
    "Errors": {"outcomes": "Outcomes", "TPR": "TPR", "FPR": "FPR", "PPV": "PPV", "ERR": "ERR"},
    "Scores, descriptive": {"AUC": "AUC", "mean_score": "Mean score", "calibration": "Calibration"},
}


def parts(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By title, tables of text. A cell holds a figure and then any interval, in brackets."""

    def cell(row: dict[Any, Any], name: str) -> str:
        if math.isnan(value := row[name]):
            return "-"
        if name in ("rows", "selected", "outcomes"):
            return f"{value:,.0f}"
        low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
        return f"{value:z,.3f}" + ("" if low is None else f" ({low:.3f}-{high:.3f})")

    rows = table.to_dict("records")
    return {
        title: pd.DataFrame(
            {heading: [cell(row, name) for row in rows] for name, heading in columns.items()},
            index=table.index.rename(None).map(printable),
        )
        for title, columns in _PARTS.items()
        if columns.keys() <= set(table)
    }


def as_text(table: pd.DataFrame) -> str:
    shown = parts(table)
    shown["Selection"][""] = table.note.to_numpy()
    notes = (textwrap.fill(printable(note), 96) for note in table.attrs["notes"])
    tables = (f"{title.upper()}\n{part.to_string()}\n" for title, part in shown.items())
    return "\n".join(map(str.rstrip, "\n".join([*tables, *notes]).split("\n")))
