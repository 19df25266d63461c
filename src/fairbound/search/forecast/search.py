"""Find, with few questions, the limit and the number of rows from which a pass is likely."""

import itertools
import math
from collections.abc import Callable

from fairbound.search.chance import LIKELY, round_up
from fairbound.search.forecast.results import Scenario

_STRIDES = 5  # Ever longer steps away from the start, before giving up.
_HALVINGS = 4
_FILLERS = 3  # Points added to a curve where it has the fewest.
_NATURAL_ENDS = (0.0, -1.0)  # A gap cannot be under 0, nor a negated ratio or rate under -1.


def search_rows(now: Scenario, foresee: Callable[[int], Scenario]) -> tuple[Scenario, ...]:
    """This table; the least that makes a pass likely and a larger one, or else a huge one."""
    low = high = now
    for _ in range(_STRIDES + 1):
        if high.chance < LIKELY:
            low, high = high, foresee(round_up(4 * high.rows))
    if high.chance < LIKELY:
        return now, high
    if high is not now:
        for _ in range(_HALVINGS - 1):
            middle = foresee(round_up(math.sqrt(low.rows * high.rows)))
            low, high = (low, middle) if middle.chance >= LIKELY else (middle, high)
    return tuple(dict.fromkeys([now, high, foresee(round_up(4 * high.rows))]))


def search_limits(
    limit: float, given: Scenario, foresee: Callable[[float], Scenario], loose: float, step: float
) -> tuple[dict[float, Scenario], float | None]:
    """Scenarios by limit, and the tightest limit that is likely to pass. Larger limits are looser.

    `given` is the scenario at `limit`. From about `loose`, the constraint costs nothing.
    """
    found = {limit: given}
    digits = 1 - math.floor(math.log10(step / 2))

    def likely(trial: float) -> bool:
        if trial not in found:
            found[trial] = foresee(trial)
        return found[trial].chance >= LIKELY

    def between(low: float, high: float) -> float:
        return round((low + high) / 2, digits)

    likely(round(loose, digits))
    for stride in range(_STRIDES):
        lowest, highest = min(found), max(found)
        if not likely(highest):
            likely(round(highest + step * 2**stride, digits))
        elif all(map(likely, list(found))):
            ends = [end for end in _NATURAL_ENDS if end < lowest]
            likely(max([round(lowest - step * 2**stride, digits), *ends]))
    for _ in range(_HALVINGS):
        if edge := _edge(found):
            likely(between(*edge))
    for _ in range(_FILLERS):
        likely(between(*max(itertools.pairwise(sorted(found)), key=lambda p: p[1] - p[0])))
    if edge := _edge(found):
        return found, edge[1]
    return found, min(found) if likely(max(found)) else None


def _edge(found: dict[float, Scenario]) -> tuple[float, float] | None:
    """The loosest limit that is not likely to pass, and the next looser one."""
    low = max((limit for limit, s in found.items() if s.chance < LIKELY), default=math.inf)
    looser = [limit for limit in found if limit > low]
    return (low, min(looser)) if looser else None
