"""Comparing and quoting what people type."""

import os
import unicodedata
from collections.abc import Sequence
from contextvars import ContextVar

from fairbound.core.errors import InputError

# Format 1 widened floats, and read no declared categories. Its models are verified so.
KEEPS_TYPES = ContextVar("keeps_types", default=True)
StrPath = str | os.PathLike[str]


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


def find_name(wanted: str, existing: Sequence[str]) -> list[int]:
    """Return the positions of `wanted` as spelled or, failing that, as folded."""
    exact = [i for i, name in enumerate(existing) if name == tidy(wanted)]
    return exact or [i for i, name in enumerate(existing) if fold(name) == fold(wanted)]
