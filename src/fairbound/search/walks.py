"""Choose between one walk through the rules, and a walk for each side.

One walk must start from a rule that is sure to pass every check, and between the two sides of a
tight gap only a nearly constant rule is. With two walks, the checks that hold the plain rule back
start from rules that overshoot, and the other checks come to meet them from the plain rule.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fairbound.core.types import Array
from fairbound.core.walk import Back
from fairbound.search.chance import check_noise
from fairbound.search.interface import Goal
from fairbound.search.margins import Moments, Prediction

# Standard errors by which candidates in turn are expected to pass.
# The first are far out, since on many rows a model's bias can be many standard errors.
_LEVELS = (25, 12, 6, 4, 3, 2, 1.5, 1, 0.6, 0.3, 0, -0.3, -0.6, -1, -1.5, -2, -3)
_STEP = 0.25  # Standard errors between candidates.
_FAR_ENOUGH = 7.0  # The z-score at which to start along a path.
_FEW_CHECKS = 50  # Each candidate is tested on every check, so past this many, steps get longer.
_BLOCK = 500_000  # Checks times rules predicted at once.
_EASY = 2.5  # The z-score of the plain rule from which a check may walk back.
_SURE = 4.0  # With this on every check, one walk will do.
_SHARES = (0.02, 0.15, 0.5)  # Of delta, for the walk back.


class Walks(NamedTuple):
    """Positions of the rules to test, with the fields of a `Proposal`."""

    order: list[int]
    z_score: Array
    back: Back = Back()
    window: float = 1.0


def levels(goal: Goal) -> tuple[float, ...]:
    """The z-scores to aim for. A single candidate has its caution in its margin."""
    return _LEVELS if goal.strategy.sequential else (0.0,)


def predict_blocks(goal: Goal, moments: Moments, seen: int) -> Iterator[Prediction]:
    """Predictions for a few rules at a time, so that memory stays flat with many groups."""
    step = max(1, _BLOCK // len(goal.predictor.checks))
    for start in range(0, moments.mean.shape[1], step):
        yield goal.predict(moments.of(slice(start, start + step)), seen)


def plan_walks(
    goal: Goal,
    moments: Moments,
    seen: int,
    objective: Array,
    allowed: Callable[[Array], Array],
    fallback: float,
    path: Array | None = None,
) -> Walks:
    """Pick among a pool of rules. `allowed` gives those that may be picked, from their z-scores.

    `fallback` is the objective that a failure is worth. A `path` marks rules that differ little
    from one to the next.
    """
    predictor = goal.predictor
    if not predictor.checks:
        best = int(np.where(allowed(np.full(len(objective), np.inf)), objective, np.inf).argmin())
        return Walks([best], np.array([np.inf]))
    scores = np.hstack([p.z_score.astype(np.float32) for p in predict_blocks(goal, moments, seen)])
    z_score = predictor.joint(scores) if goal.strategy.sequential else predictor.lowest(scores)
    order = pick(goal, z_score, objective, allowed(z_score))
    if not goal.strategy.sequential:
        return Walks(order, z_score[order])

    back = easy_checks(goal, scores[:, objective.argmin()])
    ahead, options = predictor.joint(np.where(back[:, None], np.inf, scores)), [(order, 0.0)]
    if path is not None:
        options += [(pick(goal, z_score.clip(max=_FAR_ENOUGH), objective, path), 0.0)]
        ahead = ahead.clip(max=_FAR_ENOUGH)
    if back.any():
        # A rule is of use if the checks that come back would pass it, were the others to stop.
        room = scores[back].min(axis=0) + np.maximum(ahead, 0.0)
        usable = allowed(np.minimum(ahead, room + 4)) & (room > min(0.5, room.max() - 0.5))
        order = pick(goal, ahead, objective, usable if path is None else path)
        options += [(order, share) for share in _SHARES]
    options = [option for option in options if option[0]]
    failure = max(fallback, *(objective[order[-1]] + 1e-9 for order, _ in options))

    def tried(order: list[int], share: float) -> tuple[float, Walks]:
        moved = back & (share > 0)
        reached, met = _simulate(goal, moments.of(order), seen, moved, share)
        worth = np.where(met, objective[order][reached - 1], failure).mean()
        checks = frozenset(itertools.compress(predictor.checks, moved))
        window = float(met.sum() / max(np.count_nonzero(reached), 1)) if share else 1.0
        scores = ahead if share else z_score
        return worth, Walks(order, scores[order], Back(checks, share), window)

    return min(itertools.starmap(tried, options), key=lambda pair: pair[0])[1]


def easy_checks(goal: Goal, plain: Array) -> Array:
    """The checks that could walk back, given the plain rule's z-scores."""
    easy = (plain >= min(_EASY, plain.max() - 0.3)) & (plain > plain.min() + 0.3)
    return np.asarray(goal.predictor.movable & easy & (plain.min() < _SURE))


def pick(goal: Goal, z_score: Array, objective: Array, allowed: Array) -> list[int]:
    """Rules that beat every more cautious one, from the most cautious on."""
    if not len(rules := np.flatnonzero(allowed)):
        return []
    highest, lowest, top = levels(goal)[0], levels(goal)[-1], z_score[rules].max()
    # Rules that are as good as sure, or as sure as any can be, differ only in their objective.
    z_score = np.minimum(z_score, highest if top >= highest else top - 0.1)
    rules = rules[np.lexsort((objective[rules], -z_score[rules]))]
    better = np.diff(np.minimum.accumulate(objective[rules])) < 0
    rules = rules[np.append(True, better & (z_score[rules[1:]] >= lowest))]
    # A failure loses all that lies within a step. Among cautious rules it is rare, so steps grow.
    step = _STEP * max(1, len(goal.predictor.checks) / _FEW_CHECKS) ** 0.3
    sequence = [rules.item(0)]
    for rule, after in zip(rules[1:].tolist(), [*z_score[rules[2:]], -np.inf], strict=False):
        if z_score[sequence[-1]] > after + step * max(1, after - 1, 4 * after - 12):
            sequence.append(rule)
    return sequence


def _simulate(
    goal: Goal, moments: Moments, seen: int, back: Array, share: float
) -> tuple[Array, Array]:
    """For many draws of the safety rows: how many rules pass in turn, and if one is returned."""
    predictor, prediction = goal.predictor, goal.predict(moments, seen)
    checks, rules = prediction.value.shape
    delta = min(min(plan.delta for plan in predictor.plans), 0.2)
    widening = ndtri(delta * np.where(back, share, 1 - share)) / ndtri(delta)
    z_score = prediction._replace(margin=prediction.margin * widening[:, None]).z_score
    draws = int(np.clip(6 * _BLOCK // (checks * rules), 20, 400))
    # The rules decide most rows alike, so one draw of the error serves them all.
    noise = check_noise(predictor, moments.of([rules // 2]), draws)
    scores = (z_score[:, :, None] - noise[:, None]).reshape(checks, -1)
    sides = (np.where(skipped[:, None], np.inf, scores) for skipped in (back, ~back))
    ahead, behind = ((predictor.lowest(side) > 0).reshape(rules, draws) for side in sides)
    reached = ahead.cumprod(axis=0).sum(axis=0)
    return reached, (reached > 0) & (behind[::-1].cumprod(axis=0).sum(axis=0) > rules - reached)
