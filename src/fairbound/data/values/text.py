"""What people type: the options that settle what a file leaves open, and how names compare."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from fairbound.errors import InputError, bad_setting, check_choice, check_whole

# Set while a model of format 1 is verified: the few cells that it read otherwise are read so again.
FORMAT_1 = ContextVar("format_1", default=False)
# What a spreadsheet would run as a formula. An apostrophe before it makes it text.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
StrPath = str | os.PathLike[str]
Names = Collection[str]


class MissingColumn(InputError):
    """A file has no column `name`. It has `columns`."""

    name: str
    columns: Sequence[str]


def tidy(text: str) -> str:
    """Strip the ends, visible or not, and give each accented letter one spelling."""
    return unicodedata.normalize("NFC", text).strip().strip("\0\ufeff\u200b").strip()


def fold(text: str) -> str:
    """Return what spellings that differ only by letter case or spaces have in common."""
    return " ".join(unicodedata.normalize("NFKC", tidy(text)).split()).casefold()


def finder(existing: Sequence[str]) -> Callable[[str], list[int]]:
    """Return a function that gives the positions of a name as spelled or, failing that, folded."""
    exact, folded = defaultdict(list), defaultdict(list)
    for i, name in enumerate(existing):
        exact[name].append(i)
        folded[fold(name)].append(i)
    return lambda wanted: exact[tidy(wanted)] or folded[fold(wanted)]


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a table was saved. An ordinary file needs none of this.

    Parameters
    ----------
    encoding : str
        Of a text file, by any name that Python knows. UTF-16 is known by its mark.
    separator : str, optional
        One character, or ``"tab"``. By default a comma, semicolon, tab, bar or spaces, as found.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as ``1,234`` that can be read either way.
    date_format : str, optional
        A `strptime` format, for dates such as ``01/02/2024`` that can be read either way.
    sheet : str, optional
        The name of a sheet, for a workbook that holds several tables.
    header_line : int, optional
        The line, counted from 1, that holds the column names.
    missing : tuple of str
        More ways to write a missing value, such as ``"unknown"`` or ``"-999"``.
    categories : tuple of str
        Columns that are text although they look like numbers or dates.

    Examples
    --------
    >>> Dialect(encoding="cp1252", decimal=",").decimal
    ','
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    missing: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise bad_setting("encoding", "a name such as 'cp1252'", self.encoding) from None
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise bad_setting("separator", "one character or 'tab'", self.separator)
        check_choice("decimal", self.decimal, (".", ",", None))
        check_whole("header_line", 1 if self.header_line is None else self.header_line, least=1)
        for option in ("missing", "categories"):
            value = getattr(self, option)
            object.__setattr__(self, option, (value,) if isinstance(value, str) else tuple(value))


PLAIN = Dialect()
