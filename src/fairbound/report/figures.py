"""A report's figures: intervals and their scales, and the group table as text."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from fairbound import Certificate, ConstraintResult, VariableResult
from fairbound.words import printable

LEVEL = 0.95
_SELECTION = {"rows": "Rows", "selected": "Selected", "PR": "Rate", "impact_ratio": "Impact ratio"}
_PARTS = {
    "Selection": _SELECTION,
    "Errors": {"outcomes": "Outcomes", "TPR": "TPR", "FPR": "FPR", "PPV": "PPV", "ERR": "ERR"},
    "Scores, descriptive": {"AUC": "AUC", "mean_score": "Mean score", "calibration": "Calibration"},
}


class Scale:
    """An axis between round numbers, around some values."""

    def __init__(self, values: Iterable[float | None], *, zero: bool = True) -> None:
        from matplotlib.ticker import MaxNLocator

        known = [value for value in values if value is not None] + [0.0] * zero
        low, high = min(known, default=0.0), max(known, default=0.0)
        high = high if high > low else low + (abs(low) or 1.0)
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        self.ticks = [float(f"{tick:.12g}") + 0.0 for tick in ticks]

    def at(self, value: float) -> float:
        """How far along the axis a value lies, in percent."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    def show(self, value: float | None) -> str:
        """A value with as many decimals as every other on this axis."""
        decimals = max(0, 2 - math.floor(math.log10(self.ticks[-1] - self.ticks[0]) - 1e-9))
        return "undefined" if value is None else f"{value:z,.{decimals}f}"


class Estimate(NamedTuple):
    """One group's value of a measure, with an interval where there can be one."""

    variable: VariableResult
    low: float | None = None
    high: float | None = None
    exact: bool = False


def panels(certificate: Certificate) -> Iterator[tuple[str, str, list[Estimate], Scale]]:
    """Each measure of the constraints, with its words, its value in each group and a scale."""
    by_measure: dict[str, dict[str, VariableResult]] = {}
    for variable in (v for constraint in certificate.constraints for v in constraint.variables):
        by_measure.setdefault(variable.ungrouped, {})[variable.group] = variable
    for measure, variables in by_measure.items():
        estimates = [Estimate(v, *(v.interval(LEVEL) or ())) for v in variables.values()]
        values = [value for e in estimates for value in (e.low, e.variable.estimate, e.high)]
        if any(value is not None for value in values):
            words = estimates[0].variable.words(certificate.target, certificate.positive)
            yield measure, words, estimates, Scale(values)


def constraint_scale(constraint: ConstraintResult) -> Scale:
    """An axis with room on both sides of the limit."""
    values = [v for v in (constraint.estimate, constraint.bound, constraint.limit) if v is not None]
    room = 0.15 * (max(map(abs, values)) or 1.0)
    least = constraint.limit - room
    least = max(least, 0.0) if constraint.limit > 0 else least
    return Scale([*values, least, constraint.limit + room])


def group_parts(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By title, tables of text. A cell holds a figure and then any interval, in brackets."""

    def cell(row: dict[Any, Any], name: str) -> str:
        if math.isnan(value := row[name]):
            return "-"
        if name in ("rows", "selected", "outcomes"):
            return f"{value:,.0f}"
        low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
        return f"{value:z,.3f}" + ("" if low is None else f" ({low:.3f}-{high:.3f})")

    rows, groups, parts = table.to_dict("records"), table.index.rename(None).map(printable), {}
    for title, columns in _PARTS.items():
        if columns.keys() <= set(table):
            cells = [[cell(row, name) for name in columns] for row in rows]
            parts[title] = pd.DataFrame(cells, groups, list(columns.values()))
    return parts


def group_text(table: pd.DataFrame) -> str:
    shown = group_parts(table)
    shown["Selection"][""] = table.note.to_numpy()
    notes = (textwrap.fill(printable(note), 96) for note in table.attrs["notes"])
    tables = (f"{title.upper()}\n{part.to_string()}\n" for title, part in shown.items())
    return "\n".join(map(str.rstrip, "\n".join([*tables, *notes]).split("\n")))
