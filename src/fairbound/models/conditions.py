"""Word the two sides of a tree's split in the user's own columns and units."""

import json
import math
import re
from typing import NamedTuple

import numpy as np

from fairbound.models.basis import shown_level
from fairbound.models.tracing import Feature

_PRECISION, _TINY = 2.0**-23, 2.0**-126  # Of single precision, in which trees compare.


class NodeTest(NamedTuple):
    """One test of a tree. Features up to `threshold` go left."""

    feature: Feature
    threshold: float
    missing_left: bool

    def goes_left(self, value: float) -> bool:
        if math.isnan(value):
            return self.missing_left
        return float(np.float32(self.feature.scale * value + self.feature.shift)) <= self.threshold

    def words(self, *, may_be_missing: bool) -> tuple[str, str]:
        """The conditions for going left, and for going right."""
        name = self.feature.name
        if self.feature.levels is not None:
            return self._by_category()
        if math.isinf(self.threshold):
            return f"{name} is not missing", f"{name} is missing"
        cutoff, rising = self._cutoff(), self.feature.scale > 0
        below, above = ("<=", ">") if self.goes_left(cutoff) == rising else ("<", ">=")
        shown = shown_level(cutoff, self.feature.date)
        signs = (below, above) if rising else (above, below)
        sides = [f"{name} {sign} {shown}" for sign in signs]
        if may_be_missing:
            sides[0 if self.goes_left(self.feature.missing) else 1] += " (or missing)"
        return sides[0], sides[1]

    def _cutoff(self) -> float:
        """The threshold in the column's units, with no digits that are only rounding error."""
        feature, last = self.feature, np.float32(self.threshold)
        if float(last) > self.threshold:
            last = np.nextafter(last, np.float32(-np.inf))
        edge = (float(last) + float(np.nextafter(last, np.float32(np.inf)))) / 2
        exact = (edge - feature.shift) / feature.scale
        size = max(abs(edge), 1.0 if feature.scalers else 0.0)
        # However large the numbers, rounding must not carry the cut-off past a whole one.
        noise = min(1.5 * _PRECISION * size / abs(feature.scale) + _TINY, 0.25)
        rounded = (0.0, *(float(f"{exact:.{digits}g}") for digits in range(1, 18)))
        return next(value for value in rounded if abs(value - exact) <= noise)

    def _by_category(self) -> tuple[str, str]:
        """List the categories that part ways with one never seen, so that it too is covered."""
        feature, rest = self.feature, self.goes_left(self.feature.unseen)
        levels = (feature.levels or {}).items()
        listed = [_category(str(name)) for name, value in levels if self.goes_left(value) != rest]
        if self.goes_left(feature.missing) != rest:
            listed.append("missing")
        which = listed[0] if len(listed) == 1 else f"one of [{', '.join(listed)}]"
        among, outside = f"{feature.name} is {which}", f"{feature.name} is not {which}"
        return (outside, among) if rest else (among, outside)


def _category(name: str) -> str:
    """In quotes, where it could be taken for a part of the rule."""
    bare = re.fullmatch(r"[\w.+-]+", name) and name not in ("missing", "not")
    return name if bare else json.dumps(name, ensure_ascii=False)
