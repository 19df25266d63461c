"""What a forecast holds for each size and limit, as plain data."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Scenario:
    """A fit on `rows` rows: its chance to pass, and its expected objective if it does.

    `limit` is set where one constraint's limit was varied. `objective` is None where a pass is
    all but ruled out.
    """

    rows: int
    chance: float
    objective: float | None
    limit: float | None = None


@dataclass(frozen=True)
class LimitForecast:
    """How the fit changes with one constraint's limit.

    `tightest_limit` is the tightest that is likely to certify, or None if none was found. The
    other constraints stay as written, unless they are unlikely to pass whatever this one's limit:
    then they are left out, and `alone` is true. `curve` runs from tight to loose.
    """

    text: str
    operator: Literal["<=", ">="]
    limit: float
    tightest_limit: float | None
    alone: bool
    curve: tuple[Scenario, ...]
