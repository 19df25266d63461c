"""Numbers and dates as people write them."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from fairbound.core.types import Array, Floats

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
_UNIT = re.compile("[%$€£¥₹]")
_PLAIN = re.compile(r"[0-9.eE+-]*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}|(?:19|20)\d\d-(?:0\d|1[0-2])"
    rf"|\d\d?\.?[- /]{_MONTH}[- /,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T ,]+\d.*)?",
    re.IGNORECASE,
)
EPOCH = np.datetime64("1899-12-30", "us")  # Day 0 in spreadsheets.


@dataclass(eq=False)
class BadValue(ValueError):
    """A value that spoils its column, for a caller that knows where it stands to report."""

    value: str
    problem: str


class Notation(NamedTuple):
    """What a file as a whole says about its decimal mark."""

    marks: str = ".,"  # Those that a column may use.
    usual: str | None = None  # The one that other numbers in the file leave no doubt of.
    trust_points: bool = True  # Whether 1.234 is a little over one where nothing else tells.

    @classmethod
    def of(cls, decimal: str | None) -> "Notation":
        """Return the notation that the decimal option states, if it is set."""
        return cls(marks=decimal or ".,", usual=decimal)


def to_number(text: str, mark: str = ".") -> float:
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


def to_numbers(
    values: Sequence[str], notation: Notation, learnt: str | None = None
) -> tuple[Floats, str | None]:
    """Read values by the one decimal mark that suits most of them. The rest are NaN.

    Where both do, the mark that was `learnt` for the column counts, or else the file's. Also gives
    the mark to remember: None, if these are numbers as any program writes them.
    """
    text = "".join(values)
    ordinary = "." not in text or (notation.trust_points and "," not in (notation.usual, learnt))
    if ordinary and "." in notation.marks and _PLAIN.fullmatch(text):
        with suppress(ValueError):
            return np.array(values, float), None
    marks = notation.marks if "," in text or "." in text else "."
    readings = {mark: np.array([to_number(v, mark) for v in values], float) for mark in marks}
    failures = {mark: np.isnan(reading).sum() for mark, reading in readings.items()}
    likely = {learnt, notation.usual} - {None}
    best = min(marks, key=lambda mark: (failures[mark], mark not in likely))
    if len(marks) == 2 and failures["."] == failures[","] and len(likely) != 1:
        differs = np.flatnonzero(np.abs(readings["."] - readings[","]) > 0).tolist()
        for value in (values[i] for i in differs):
            if "," in value or likely or not notation.trust_points:
                either = f"{to_number(value, '.'):g} or {to_number(value, ','):g}"
                fix = "Set `decimal` to '.' or ',', whichever is the file's decimal mark."
                raise BadValue(value, f"could be {either}. {fix}")
    shown = "," in text or ("." in text and (best == "," or not notation.trust_points))
    return readings[best], best if shown else None


def find_unit(values: Sequence[str]) -> str:
    """The numbers' currency or per cent sign. Two currencies, or 5% beside 7, are refused."""
    if not _UNIT.search("".join(values)):
        return ""
    first = {found[1]: v for v in reversed(values) if (found := _CURRENCY.search(v))}
    first = first or {"%" * v.endswith("%"): v for v in reversed(values) if v.strip("0.,% ")}
    if len(first) > 1:
        one, other = list(first.values())[:2]
        fix = "Use one unit for the column, or name it in `categories`."
        raise BadValue(one, f"is not in the unit of {other!r}. {fix}")
    return next(iter(first), "%")


def is_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def to_dates(
    values: Sequence[str], given: str | None, learnt: str | None, later: bool
) -> tuple[Array, str]:
    """Read dates by the one format that suits them all, and give that format.

    A format that is `given`, or else was `learnt` for the column, says whether the day comes first.
    """
    known = given or learnt or ""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = {guess_datetime_format(values[0], dayfirst=first) for first in (True, False)}
    formats = ["ISO8601"] if re.match(r"\d{4}[-/.]", values[0]) else sorted(filter(None, guesses))
    if known and not np.isnat(_dates(values[:1], known)[0]):
        formats = [known]
    elif _order(known) and any(map(_order, formats)):
        formats = [each for each in formats if _order(each) == _order(known)]
    readings = sorted(((_dates(values, f), f) for f in formats), key=lambda r: np.isnat(r[0]).sum())
    other_way = "write dates as in 2024-12-31" if later else "name the column in `categories`"
    fix = f"Set `date_format`, as in '%d/%m/%Y', or {other_way}."
    unread = np.isnat(readings[0][0]) if readings else np.array([True])
    if unread.any():
        shape = f"the format {known!r}" if _order(known) else "a known format"
        raise BadValue(values[int(unread.argmax())], f"is not a date in {shape}. {fix}")
    other = readings[-1][0]
    if not np.isnat(other).any() and (differ := readings[0][0] != other).any():
        raise BadValue(values[differ.argmax()], f"could have its day or its month first. {fix}")
    return readings[0]


def _order(date_format: str) -> str:
    """Which of day and month a format starts with, where both are numbers."""
    found = re.match(r"%([dm]).%[dm]", date_format)
    return found[1] if found else ""


def _dates(values: Sequence[str], date_format: str) -> Array:
    dates = pd.to_datetime(list(values), format=date_format, errors="coerce", utc=True)
    return np.asarray(dates.tz_localize(None).to_numpy("datetime64[us]"))
