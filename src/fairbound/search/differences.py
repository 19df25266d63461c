"""Whether groups differ at all, whatever the limit."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaln, stdtr

from fairbound.core.evidence import Evidence
from fairbound.core.tree import Rate, Variable


def clearest_difference(found: Sequence[Variable], evidence: Evidence) -> tuple[float, str] | None:
    """The p-value of the pair that differs most clearly, times the pairs compared; also in words.

    It is Fisher's exact one for hard decisions. Otherwise it is approximate, from Student's t.
    """
    seen = {v: size for v in found if not v.tail and (size := evidence.size(v.rows))}
    mean, spread = {v: evidence.mean(v) for v in seen}, {v: variance(v, evidence) for v in seen}
    pairs = [
        (a, b)
        for a, b in itertools.combinations(seen, 2)
        if (a.name, a.classes) == (b.name, b.classes) and a.rows.group.excludes(b.rows.group)
    ]
    if not pairs:
        return None

    def z_score(a: Variable, b: Variable) -> float:
        """As if the groups were alike, so that a few equal rows do not look certain."""
        gap, share = mean[a] - mean[b], seen[a] / (seen[a] + seen[b])
        pooled = share * spread[a] + (1 - share) * (spread[b] + share * gap**2)
        error = max(pooled * (1 / seen[a] + 1 / seen[b]), spread[a] / seen[a] + spread[b] / seen[b])
        return abs(gap) / math.sqrt(error or 1.0)

    a, b = max(pairs, key=lambda pair: z_score(*pair))
    p_value = 2 * stdtr(max(min(seen[a], seen[b]) - 1, 1), -z_score(a, b))
    if exact := isinstance(a.measure, Rate) and not evidence.is_randomized:
        p_value = _fisher(round(mean[a] * seen[a]), seen[a], round(mean[b] * seen[b]), seen[b])
    p_value = min(float(p_value) * len(pairs), 1.0)
    figure = "< 0.0001" if p_value < 1e-4 else f"{'=' if exact else 'is about'} {p_value:.2g}"
    return p_value, f"p {figure}" + f", for {a.text} against {b.text}" * (len(pairs) > 1)


def variance(variable: Variable, evidence: Evidence) -> float:
    """Of one row's value, in a set that is not empty."""
    values, weights = evidence.values(variable), evidence.counts(variable.rows)
    return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights))


def _fisher(hits: int, rows: int, other_hits: int, other_rows: int) -> float:
    """The chance, given the total of hits, of sharing them out in no likelier a way."""
    total = hits + other_hits
    centre, reach = total * rows // (rows + other_rows), 20 * math.isqrt(min(rows, other_rows))
    low, high = max(total - other_rows, centre - reach, 0), min(total, rows, centre + reach)
    ours = np.append(np.arange(low, high + 1), hits)  # The likely counts, and last the one seen.
    theirs = total - ours
    logs = -betaln(ours + 1, rows - ours + 1) - betaln(theirs + 1, other_rows - theirs + 1)
    chances = np.exp(logs - logs.max())
    return float(chances[:-1] @ (chances[:-1] <= chances[-1] * (1 + 1e-7)) / chances[:-1].sum())
