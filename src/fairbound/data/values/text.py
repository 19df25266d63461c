"""Comparing and quoting what people type."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar

from fairbound.errors import InputError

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
