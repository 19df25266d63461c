"""The chance that one rule passes all of its checks together, and the rows that make it likely."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fairbound.core.auditing import counted_evidence
from fairbound.core.evidence import Evidence, Outputs, Rows
from fairbound.core.plan import Plan
from fairbound.core.safety import SafetyTest
from fairbound.core.types import Array
from fairbound.core.walk import Rule
from fairbound.search.margins import MarginPredictor, Moments
from fairbound.tasks.sample import Problem

LIKELY = 0.9  # The chance from which a pass is called likely.
_DRAWS, _RETESTS = 2000, 40
_MOST_VALUES = 2_000_000  # Checks times draws, so that memory stays flat with many groups.
_FACTORS = np.geomspace(1.1, 1e4, 127)
_MOST_NAMED = 4


def joint_chance(predictor: MarginPredictor, moments: Moments, z_score: Array) -> float:
    """Simulate sampling error in each term's mean, and count how often every check still passes.

    Checks share their terms, so their chances do not multiply: the two sides of a gap never fail
    in the same way, and all the pairs with one small group fail together.
    """
    noise = check_noise(predictor, moments, min(_DRAWS, _MOST_VALUES // len(z_score)))
    return float((predictor.lowest(z_score - noise) > 0).mean())


def check_noise(predictor: MarginPredictor, moments: Moments, draws: int) -> Array:
    """Draws of each check's error, in standard errors, for one rule."""
    spread = np.sqrt((moments.variance + 1e-12) / np.maximum(moments.share, 1e-9))
    loadings = predictor.slopes(moments.mean)[1] * spread.T
    loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
    # Terms get their noise in the order of their figures, so that names play no part.
    places = np.lexsort(np.round([spread[:, 0], moments.share[:, 0]], 9)).argsort()
    noise = np.random.default_rng(0).standard_normal((len(spread), draws))
    return np.asarray(loadings @ noise[places])


def resampled_chance(
    problem: Problem, plans: Sequence[Plan], rows: Rows, rule: Rule, decisions: Array, tested: int
) -> float:
    """How often hard decisions pass the test itself, on `tested` rows that are drawn from these.

    Where a handful of rows decide the outcome, the margin moves with their count, and no normal
    approximation holds.
    """
    [cells, *_] = counted_evidence(rows, decisions, None)
    kinds, rng = cells.rows, np.random.default_rng(0)
    assert kinds.counts is not None
    rates = kinds.counts / kinds.size * (problem.shares.of(kinds) if problem.shares else 1.0)
    passes = 0
    for counts in rng.poisson(tested * rates, (_RETESTS, len(rates))):
        drawn = replace(kinds.take(found := np.flatnonzero(counts)), counts=counts[found])
        evidence = Evidence(drawn, Outputs(cells.outputs.values[found], rule.output_range))
        passes += all(map(SafetyTest(evidence, problem.spec.bound).passes, plans))
    return passes / _RETESTS


class Need(NamedTuple):
    """Rows of the whole table: with every group grown alike, or else only the smallest ones."""

    rows: int
    by_group: dict[str, int]

    def __str__(self) -> str:
        text = f"about {self.rows:,} rows in all"
        if not self.by_group or "all rows" in self.by_group:
            return text
        named = [f"{rows:,} of {group}" for group, rows in self.by_group.items()]
        if len(named) > _MOST_NAMED + 1:
            named[_MOST_NAMED:] = [f"and so on for {len(named) - _MOST_NAMED} more groups"]
        return f"{text} (or, by group, {'; '.join(named)})"


def round_up(rows: float) -> int:
    """An estimated number of rows, to two significant figures."""
    unit: int = 10 ** max(len(str(int(rows))) - 2, 0)
    return math.ceil(rows / unit) * unit


def find_need(
    predictor: MarginPredictor, moments: Moments, tested: Array, table_rows: int
) -> Need | None:
    """The rows with which one rule would likely pass, if its moments are the truth.

    `tested` counts the safety rows by profile. None means that no plausible number would do.
    """

    def likely(share: Array) -> bool:
        grown = moments._replace(share=share)
        z_score = predictor.predict(grown, rows=tested.sum(), seen=math.inf).z_score
        # The worst check, and all checks' risks added up, settle most cases without a draw.
        worst, risks = ndtr(predictor.lowest(z_score)[0]), ndtr(-z_score).sum()
        unsettled = worst >= LIKELY and risks >= 1 - LIKELY
        return bool((joint_chance(predictor, grown, z_score) if unsettled else worst) >= LIKELY)

    alike = bisect.bisect_left(_FACTORS, True, key=lambda factor: likely(moments.share * factor))
    if alike == len(_FACTORS):
        return None
    # Raise the smallest sets to a common floor. At the last floor, every set has grown enough.
    shares = moments.share[moments.share > 0]
    floors = np.geomspace(1.1 * shares.min(), _FACTORS[alike] * shares.max(), 127)
    level = bisect.bisect_left(floors[:-1], True, key=lambda low: likely(moments.share.clip(low)))
    by_group, per_tested = dict[str, int](), table_rows / tested.sum()
    for index in moments.share[:, 0].argsort(kind="stable"):
        if 0 < (share := moments.share[index, 0]) < floors[level]:
            group = predictor.terms[index].rows.group
            rows = tested[group.mask].sum() * per_tested * floors[level] / share
            by_group.setdefault(str(group), round_up(rows))
    return Need(round_up(table_rows * _FACTORS[alike]), by_group)
