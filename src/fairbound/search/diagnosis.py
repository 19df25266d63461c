"""Explain why a constraint was not certified, and what would help."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import betaln, stdtr

from fairbound.core.evidence import Evidence
from fairbound.core.plan import Atom, Plan, make_plan
from fairbound.core.safety import SafetyTest
from fairbound.core.types import Rate, RowSet, Variable, variables
from fairbound.language.lookup import BANDING
from fairbound.search.chance import Need, find_need
from fairbound.search.margins import MarginPredictor, Moments, observed_moments
from fairbound.tasks.sample import Problem
from fairbound.words import counted

_DOUBT = 0.05  # How often decisions that keep the limit may be said to look unfair.
_MOST_QUOTED = 4
_TINY = 100  # Rows in a set, under which leaving its group out or merging it is worth suggesting.
_APART = 2.5  # Standard errors from the others at which a group is plainly not treated alike.

_UNFAIR_AUDIT = "More rows will not help: the decisions, or the limit, would have to change."
_UNFAIR_FIT = (
    "More test rows will not help this model. Loosen the limit, or change the model or its "
    "columns. A forecast (--dry-run) compares such choices, and larger tables too."
)
_THIN_FIT = (
    "A new fit adapts to its rows and often needs fewer; a forecast (--dry-run) estimates how "
    "many, and which limit these rows could certify."
)


@dataclass(frozen=True)
class Diagnosis:
    """Why a constraint was not certified. The row counts are estimates, for the whole table.

    `cause` is "unfair" where the limit is broken by more than chance explains, "thin" where there
    are too few rows to tell, "undefined" where the constraint has no value, and "useless" where
    the model that passed is clearly worse than a constant which meets the constraints. For an
    inconclusive audit, `p_value` is that of the groups' being treated exactly alike.
    """

    cause: Literal["unfair", "thin", "undefined", "useless"]
    groups: tuple[str, ...]
    message: str
    rows_needed: int | None = None
    rows_by_group: Mapping[str, int] = field(default_factory=dict)
    p_value: float | None = None


def set_words(rows: RowSet, words: Callable[[int], str]) -> str:
    """A conditioning set in the user's own labels."""
    if (scope := rows.scope) is None:
        return str(rows.group)
    return f"{rows.group} where the {scope.on} is{' not' * (not scope.equal)} {words(scope.code)}"


def diagnose(plan: Plan, test: SafetyTest, problem: Problem, verdict: str) -> Diagnosis:
    """Find the check that held a constraint back, and whether more rows would fix it."""
    evidence, words, table_rows = test.evidence, problem.task.words, problem.rows
    if math.isnan(test.estimate(plan)):
        return _undefined(plan, evidence, words)
    audit, unfair = verdict != "not certified", verdict == "violated"
    target, output_range = evidence.rows.target, evidence.outputs.output_range
    predictor = MarginPredictor([plan], target, test.inequality, output_range=output_range)
    moments = _moments(evidence, predictor)
    now = predictor.predict(moments, rows=evidence.rows.size, seen=math.inf)

    within = plan.constraint.sign * test.estimate(plan) < plan.limit
    if not (within or unfair) and (not audit or plan.delta < _DOUBT):
        unfair = is_broken(plan, test, problem, max(plan.delta, _DOUBT))
    unfair &= not within
    scores = ((now._replace(margin=0 * now.margin) if unfair else now).z_score)[:, 0]
    check = predictor.checks[min(predictor.required(scores), key=scores.__getitem__)]
    worst = [*check.ratio.minus(1.0).weights] if isinstance(check, Atom) else variables(check.node)
    sets = sorted(dict.fromkeys(variable.rows for variable in worst), key=evidence.size)
    groups = tuple(dict.fromkeys(str(rows.group) for rows in sets))
    observed = _observed(worst, evidence, words)
    if unfair:
        subject = "The decisions look" if audit else "Even the most cautious model found looks"
        advice = _UNFAIR_AUDIT if audit else _UNFAIR_FIT
        message = f"{subject} to break this limit, by more than chance explains. {observed}"
        return Diagnosis("unfair", groups, f"{message} {advice}")

    tested = problem.profiles.counts * evidence.rows.size / table_rows
    as_seen = find_need(predictor, moments, tested, table_rows)
    alike = _alike(moments, predictor, evidence.rows.size)
    if_alike = alike and find_need(predictor, alike, tested, table_rows)
    difference = _difference(plan.constraint.variables, evidence) if audit else None
    p_value, figure = difference or (None, "")
    side, luck = ("within", "luck") if within else ("not within", "bad luck")
    doubt = f"That is {side} the limit, but with so few rows it could be {luck}."
    doubt += f" Nor is it clear that the groups differ at all ({figure})." * bool(difference)
    if p_value is not None and p_value <= _DOUBT:
        if_alike, doubt = None, f"That is {side} the limit. The groups do differ ({figure}), and "
        doubt += "what is unclear is whether they differ by more than the limit allows."
    sentences = ["The data is too thin to tell.", observed, doubt, _rows_advice(as_seen, if_alike)]
    many = len({v.rows.group for v in plan.constraint.variables}) > 2
    sentences += [BANDING] * (many and evidence.size(sets[0]) < _TINY)
    message = " ".join(sentences if audit else [*sentences, _THIN_FIT])
    rows_needed, rows_by_group = as_seen or if_alike or (None, {})
    return Diagnosis("thin", groups, message, rows_needed, rows_by_group, p_value)


def is_broken(plan: Plan, test: SafetyTest, problem: Problem, delta: float) -> bool:
    """Test the opposite claim. Unlike the worst gap alone, that allows for there being many."""
    classic = problem.spec.safety_test == "classic"
    return test.passes(make_plan(plan.constraint, delta, classic=classic, negate=True))


def _rows_advice(as_seen: Need | None, if_alike: Need | None) -> str:
    alike = "If the groups are in truth treated alike"
    if as_seen is None and if_alike is None:
        return "More rows would settle it, but may well confirm that the limit is broken."
    if as_seen is None:
        text = "More rows may only confirm that it is broken."
        return f"{text} {alike}, certifying that would take {if_alike}."
    text = f"If these figures hold, certifying them would take {as_seen}."
    if if_alike and 2 * if_alike.rows < as_seen.rows:
        text += f" {alike}, about {if_alike.rows:,} would do."
    return text


def _moments(evidence: Evidence, predictor: MarginPredictor) -> Moments:
    """The observed moments, with variances raised where they would promise too much."""
    moments = observed_moments(evidence, predictor.terms, predictor.sides)
    farthest = np.abs(predictor.limits - moments.mean).max(axis=1, keepdims=True)
    farthest = np.nan_to_num(farthest, posinf=0.0)
    # As if one row were at the far limit, so that a rate of 0 on few rows does not look certain.
    least = farthest**2 / (moments.share * evidence.rows.size + 4)
    for index, term in enumerate(predictor.terms):
        # A tail with no cut-off gets a band, as wide as the greatest variance would make it.
        tails = (v for v, _ in term.weights if v.tail and v not in evidence.outputs.tails)
        if any(evidence.size(v.rows) < 100 for v in tails):
            least[index] = (farthest[index] / 2) ** 2
    return moments._replace(variance=np.maximum(moments.variance, least))


def _alike(moments: Moments, predictor: MarginPredictor, tested: int) -> Moments | None:
    """The moments had every group the same value of each measure; None if the rows deny that."""
    kinds = [tuple((v.name, v.classes, w) for v, w in term.weights) for term in predictor.terms]
    codes, sizes = pd.factorize(pd.Series(kinds))[0], moments.share[:, 0] * tested + 1e-12
    mean, variance = (
        (np.bincount(codes, sizes * part[:, 0]) / np.bincount(codes, sizes))[codes, None]
        for part in (moments.mean, moments.variance)
    )
    if ((moments.mean - mean) ** 2 * sizes[:, None] > _APART**2 * variance).any():
        return None
    return Moments(mean, variance, moments.share)


def _observed(found: list[Variable], evidence: Evidence, words: Callable[[int], str]) -> str:
    """Each measure in words, with its value and rows in each group."""
    values: dict[str, list[str]] = {}
    for variable in found[:_MOST_QUOTED]:
        name, group = variable.name, variable.rows.group
        if variable.measure:
            name = variable.measure.words.format(*map(words, variable.classes))
        among = f" for {group}" if group.conditions else ""
        tested = counted(evidence.size(variable.rows), "test row")
        values.setdefault(name, []).append(f"{evidence.mean(variable):.3g}{among} (from {tested})")
    return " ".join(f"The {name} is {' and '.join(texts)}." for name, texts in values.items())


def _undefined(plan: Plan, evidence: Evidence, words: Callable[[int], str]) -> Diagnosis:
    empty = [v.rows for v in plan.constraint.variables if math.isnan(evidence.mean(v))]
    message = "The constraint has no value on these decisions, as with a ratio of 0 to 0 where no "
    message += "one gets the outcome. A limit on a gap, unlike one on a ratio, always has a value."
    if empty:
        message = f"There is no test row of {set_words(empty[0], words)}, so nothing can be "
        message += "measured there. Collect such rows, or constrain the other groups alone."
    return Diagnosis("undefined", tuple(dict.fromkeys(str(rows.group) for rows in empty)), message)


def _difference(found: list[Variable], evidence: Evidence) -> tuple[float, str] | None:
    """The p-value of the pair that differs most clearly, times the pairs compared; also in words.

    It is Fisher's exact one for hard decisions. Otherwise it is approximate, from Student's t.
    """
    seen = {v: size for v in found if not v.tail and (size := evidence.size(v.rows))}
    mean, spread = {v: evidence.mean(v) for v in seen}, {v: variance(v, evidence) for v in seen}
    pairs = list(itertools.combinations(seen, 2))
    pairs = [(a, b) for a, b in pairs if (a.name, a.classes) == (b.name, b.classes)]
    pairs = [(a, b) for a, b in pairs if a.rows.group.excludes(b.rows.group)]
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
