"""Numbers and dates as people write them."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairbound.core.types import Floats

_SPACES = " \u00a0\u202f\u2009'\u2019"
_DIGITS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:\{other}\d\d)*\{other}\d{{3}}|(?:[{_SPACES}]\d{{3}})+"
        rf"|(?:\{other}\d{{3}})+))(?:\{mark}\d*)?|\{mark}\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in (".,", ",.")}
_CURRENCY = re.compile(r"\s*([$€£¥₹])\s*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}|(?:19|20)\d\d-(?:0\d|1[0-2])"
    rf"|\d\d?\.?[- /]{_MONTH}[- /,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T ,]+\d.*)?",
    re.IGNORECASE,
)
# Day 0 in spreadsheets, so that a date saved as its serial number means the same.
_EPOCH = np.datetime64("1899-12-30")


class BadValue(ValueError):
    """A value that spoils its column, for a caller that knows where it stands to report."""

    def __init__(self, value: str, problem: str) -> None:
        super().__init__(value, problem)
        self.value, self.problem = value, problem


@dataclass(frozen=True)
class Notation:
    """What a file as a whole says about its decimal mark."""

    marks: str = ".,"
    """The marks that a column may use."""
    usual: str | None = None
    """The mark that other numbers in the file leave no doubt of."""
    trust_points: bool = True
    """Whether 1.234 is a little over one where nothing else tells."""

    @classmethod
    def of(cls, decimal: str | None) -> "Notation":
        """Return the notation that the decimal option states, if it is set."""
        return cls(marks=decimal or ".,", usual=decimal)


def to_number(text: str, mark: str) -> float:
    """Read a number that has this decimal mark, or return NaN."""
    scale = 1
    if not _DIGITS[mark].fullmatch(text):
        text = _CURRENCY.sub("", text, count=1).replace("\u2212", "-").removeprefix("'")
        if text.startswith("(") and text.endswith(")"):
            text = "-" + text[1:-1]
        if text.endswith("%"):
            text, scale = text[:-1].rstrip(), 100
        if not _DIGITS[mark].fullmatch(text):
            return np.nan
    return float(text.translate(_TO_PLAIN[mark])) / scale


def fitting_marks(text: str) -> str:
    """Return the decimal marks with which `text` is a number."""
    return "".join(mark for mark in ".," if not np.isnan(to_number(text, mark)))


def to_numbers(values: Sequence[str], notation: Notation) -> Floats:
    """Read values by the one decimal mark that suits most of them. The rest are NaN."""
    marks = notation.marks if any("," in v or "." in v for v in values) else "."
    readings = {mark: np.array([to_number(v, mark) for v in values], float) for mark in marks}
    failures = {mark: np.isnan(reading).sum() for mark, reading in readings.items()}
    best = min(marks, key=lambda mark: (failures[mark], mark != notation.usual))
    undecided = failures.get(".") == failures.get(",") == 0 and notation.usual is None
    # Without the rows that show the comma, the same file would read 1.234 as a little over one.
    fragile = best == "," and notation.trust_points
    if len(marks) == 2 and (undecided or fragile):
        differs = np.abs(readings["."] - readings[","]) > 0
        differing = (values[i] for i in np.flatnonzero(differs).tolist())
        doubtful = next(
            (
                v
                for v in differing
                if (undecided if "," in v else fragile or not notation.trust_points)
            ),
            None,
        )
        if doubtful is not None:
            raise BadValue(
                doubtful,
                f"could be {to_number(doubtful, '.'):g} or {to_number(doubtful, ','):g}. "
                "Set `decimal` to '.' or ',', whichever is the file's decimal mark.",
            )
    return readings[best]


def check_units(values: Sequence[str]) -> None:
    """Refuse numbers that are not on one scale: two currencies, or 5% beside 7."""
    first: dict[str, str] = {}
    for value in values:
        if found := _CURRENCY.search(value):
            first.setdefault(found[1], value)
    if len(first) < 2:
        first = {str(v.endswith("%")): v for v in reversed(values) if v.strip("0.,% ")}
    if len(first) > 1:
        one, other = list(first.values())[:2]
        raise BadValue(other, f"is not in the unit of {one!r}. Use one unit for the column.")


def is_date(text: str) -> bool:
    """Tell whether `text` has the shape of a date."""
    return _DATE.fullmatch(text) is not None


def to_days(values: Sequence[str], date_format: str | None) -> Floats:
    """Read dates as spreadsheet serial numbers, by the one format that suits them all."""
    formats = ["ISO8601"] if re.match(r"\d{4}[-/.]", values[0]) else _guess_formats(values[0])
    if date_format and not np.isnan(_days(values[:1], date_format)[0]):
        formats = [date_format]
    readings = sorted((_days(values, f) for f in formats), key=lambda days: np.isnan(days).sum())
    fix = "Set `date_format`, as in '%d/%m/%Y', or list it in `categories`."
    unread = np.isnan(readings[0]) if readings else np.array([True])
    if unread.any():
        raise BadValue(values[int(unread.argmax())], f"is not a date in a known format. {fix}")
    if not np.isnan(readings[-1]).any() and (differ := readings[0] != readings[-1]).any():
        raise BadValue(values[differ.argmax()], f"could have its day or its month first. {fix}")
    return readings[0]


def _guess_formats(date: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = {guess_datetime_format(date, dayfirst=first) for first in (True, False)}
    return sorted(guess for guess in guesses if guess)


def _days(values: Sequence[str], date_format: str) -> Floats:
    dates = pd.to_datetime(list(values), format=date_format, errors="coerce", utc=True)
    elapsed = dates.tz_localize(None).to_numpy("datetime64[us]") - _EPOCH
    return np.asarray(elapsed / np.timedelta64(1, "D"), dtype=float)
