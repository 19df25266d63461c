"""Wording that messages and records share."""

import difflib
import functools
import math
from collections.abc import Iterable
from importlib.metadata import version


def listing(items: Iterable[object], *, most: int = 60) -> str:
    """Quote items for a message, cutting a long list short."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def choices(wrong: str, options: Iterable[object]) -> str:
    """Say what could be written instead of `wrong`, the closest first."""
    options = list(options)
    folded = {str(option).casefold(): option for option in options[:1000]}
    close = difflib.get_close_matches(wrong.casefold(), folded, n=1)
    hint = f"Did you mean {folded[close[0]]!r}? " if close else ""
    return f"{hint}Use one of: {listing(options)}."


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """Text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4g}"


def finite(value: float) -> float | None:
    """A figure as plain data has it."""
    return float(value) if math.isfinite(value) else None


@functools.cache
def versions(*more: str) -> tuple[tuple[str, str], ...]:
    """The installed release of each library that results depend on."""
    names = "fairbound", "numpy", "scipy", "scikit-learn", "pandas", *more
    return tuple((name, version(name)) for name in names)
