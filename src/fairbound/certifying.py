"""Write the outcome of a safety test down as a certificate."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from fairbound.inputs.problem import Problem
from fairbound.language.groups import Group
from fairbound.language.tree import RowSet, Variable
from fairbound.outlook.diagnosis import diagnose
from fairbound.safety.certificate import (
    Certificate,
    ConstraintResult,
    Diagnosis,
    GroupCount,
    VariableResult,
)
from fairbound.safety.evidence import Rows
from fairbound.safety.plan import Plan, make_plan
from fairbound.safety.test import SafetyTest

_MOST_LEFT_OUT = 20  # Past this many combinations of values, they are counted together.
_ASSUMPTIONS = (
    "One row per person, none oversampled, drawn from the population that the model will meet.",
    "No model, tuning or search saw the test rows before, and this is the only attempt on them.",
)


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def tested_result(
    problem: Problem, plan: Plan, test: SafetyTest, *, passed: bool, bounded: bool, audit: bool
) -> ConstraintResult:
    """The result of a test. Only a rule that was not picked from a sequence is `bounded`."""
    constraint = plan.constraint
    verdict: Any = "certified" if passed else "not certified"
    violated = None
    if audit and not passed:
        classic = problem.settings.safety_test == "classic"
        opposite = make_plan(constraint, plan.delta, classic=classic, negate=True)
        violated = test.passes(opposite)
        verdict = "violated" if violated else "inconclusive"
    return _result(
        problem,
        plan,
        test.evidence.rows,
        verdict=verdict,
        estimate=finite(test.estimate(plan)),
        bound=finite(constraint.sign * test.bound(plan)) if bounded else None,
        variables=tuple(_observed(variable, test) for variable in constraint.variables),
        diagnosis=None
        if passed
        else diagnose(plan, test, table_rows=problem.rows, violated=violated),
    )


def untested_result(
    problem: Problem, plan: Plan, rows: Rows, diagnosis: Diagnosis | None
) -> ConstraintResult:
    """The result where no model was trained."""

    def size(found: RowSet) -> int:
        return 0 if found.scope and found.scope.on == "decision" else len(rows.find(found))

    variables = tuple(
        VariableResult(v.text, v.name, str(v.rows.group), None, None, size(v.rows))
        for v in plan.constraint.variables
    )
    missing = {"estimate": None, "bound": None, "variables": variables, "diagnosis": diagnosis}
    return _result(problem, plan, rows, verdict="not certified", **missing)


def certificate(
    problem: Problem,
    rows: Rows,
    results: Sequence[ConstraintResult],
    *,
    kind: Literal["fit", "audit"],
    **details: Any,
) -> Certificate:
    settings, target = problem.settings, problem.target
    return Certificate(
        passed=all(result.passed for result in results),
        constraints=tuple(results),
        kind=kind,
        delta=max(settings.deltas, default=0.0),
        inequality=settings.inequality.name,
        approximate=not settings.inequality.distribution_free,
        safety_test=settings.safety_test,
        randomized=settings.randomized,
        target=target.name,
        positive=None if target.positive is None else str((target.classes or ())[target.positive]),
        rows=problem.rows,
        safety_rows=rows.size,
        assumptions=tuple(_assumptions(problem)) if results else (),
        seed=settings.seed,
        fingerprint=rows.seed.fingerprint,
        versions=dict(_versions()),
        **details,
    )


def _result(problem: Problem, plan: Plan, rows: Rows, **outcome: Any) -> ConstraintResult:
    constraint = plan.constraint
    groups = [g for g in dict.fromkeys(v.rows.group for v in constraint.variables) if g.conditions]
    in_table = problem.profiles.counts
    tested = np.bincount(rows.profiles, rows.counts, minlength=len(in_table))

    def count(name: str, mask: Any) -> GroupCount:
        return GroupCount(name, int(in_table[mask].sum()), int(tested[mask].sum()))

    return ConstraintResult(
        text=constraint.text,
        meaning=constraint.meaning,
        passed=outcome["verdict"] == "certified",
        operator="<=" if constraint.sign > 0 else ">=",
        limit=constraint.limit,
        delta=plan.delta,
        groups=tuple(count(str(group), group.mask) for group in groups),
        left_out=tuple(count(*item) for item in _left_out(groups)),
        **outcome,
    )


def _left_out(groups: Sequence[Group]) -> list[tuple[str, Any]]:
    """The profiles in none of the groups, by their values in the groups' columns."""
    if not groups:
        return []
    outside = np.flatnonzero(~np.any([group.mask for group in groups], axis=0))
    columns = list(dict.fromkeys(c.column for group in groups for c in group.conditions))
    found: dict[str, list[int]] = {}
    for profile in outside.tolist():
        name = ", ".join(f"{c.name}={c.values[c.codes[profile]]}" for c in columns)
        found.setdefault(name, []).append(profile)
        if len(found) > _MOST_LEFT_OUT:
            return [("all other rows", outside)]
    return list(found.items())


def _observed(variable: Variable, test: SafetyTest) -> VariableResult:
    evidence = test.evidence
    size, deviation = evidence.size(variable.rows), None
    if size:
        values, weights = evidence.values(variable), evidence.counts(variable.rows)
        centred = values - np.average(values, weights=weights)
        deviation = math.sqrt(np.average(centred**2, weights=weights))
    group, mean = str(variable.rows.group), finite(test.mean(variable))
    return VariableResult(variable.text, variable.name, group, mean, deviation, size)


def _assumptions(problem: Problem) -> Iterator[str]:
    yield from _ASSUMPTIONS
    pairs = list(dict.fromkeys(pair for plan in problem.plans for pair in plan.assumed_disjoint))
    for first, second in pairs:
        yield f"No one is in both [{first}] and [{second}]. No row here is."
    low, high = problem.target.limits
    if problem.target.classes is None and math.isfinite(low):
        yield f"The target and its predictions always lie between {low:g} and {high:g}."
    for name, measure in problem.settings.measures.items():
        yield f"{name} always lies between {measure.limits[0]:g} and {measure.limits[1]:g}."
    if not problem.settings.inequality.distribution_free:
        yield "The t-test is approximate. With few rows or rare events it errs more than delta."


@cache
def _versions() -> tuple[tuple[str, str], ...]:
    return tuple((n, version(n)) for n in ("fairbound", "numpy", "scipy", "scikit-learn", "pandas"))
