"""Write the outcome of a safety test down as a certificate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairbound.core.evidence import Evidence, Rows
from fairbound.core.plan import Plan
from fairbound.core.safety import SafetyTest
from fairbound.core.split import Split
from fairbound.core.types import Array, Group, Variable
from fairbound.core.walk import HeldOut, Rule, walk
from fairbound.data.withholding import Columns
from fairbound.records.certificate import Certificate
from fairbound.records.results import ConstraintResult, GroupCount, VariableResult
from fairbound.records.tallies import GroupTally, partitions, tally
from fairbound.search.diagnosis import Diagnosis, diagnose, is_broken, variance
from fairbound.search.interface import Proposal
from fairbound.search.performance import flags, measure_performance, share_changed, useless
from fairbound.tasks.sample import Problem
from fairbound.tasks.spec import STRATEGIES
from fairbound.words import finite, versions

_Results = Sequence[ConstraintResult]
_MOST_LEFT_OUT = 20  # Past this many combinations of values, they are counted together.
_MOST_TALLIED = 100  # Finer groups would all but put the rows into the certificate.
_UNSEEN = "No model, tuning or search saw the test rows before. The promise is for one attempt."


def certify(
    split: Split[Any], proposal: Proposal, saved: Certificate | None = None
) -> tuple[Rule, Certificate]:
    """Test the rules. Give the one that passed, or else one that did not, and the certificate.

    A model that is being verified has no plain rule. What needs one is taken from the `saved`.
    """
    problem: Problem = split.table.problem
    rules, plain = [candidate.rule for candidate in proposal.candidates], proposal.plain
    if not problem.plans:
        return rules[0], _of_fit(split, [])
    held_out = HeldOut(split, proposal.reader, problem.plans)
    rule, test, passed = walk(held_out, rules, problem.spec.bound, proposal.back)
    performance, error = measure_performance(held_out, test.evidence, plain)
    sequential = STRATEGIES[problem.spec.strategy].sequential
    # A bound would not hold for a rule that was picked by how it did in the test.
    bounded = not sequential and len(rules) == 1
    # Where the walks did not meet, the test has picked the rule, and its passes certify nothing.
    met = [plan for plan in problem.plans if passed or (rule is rules[0] and test.passes(plan))]
    met = met if passed or len(met) < len(problem.plans) else []
    verdicts = dict.fromkeys(problem.plans, "not certified") | dict.fromkeys(met, "certified")
    results = [_tested(problem, plan, test, verdict, bounded) for plan, verdict in verdicts.items()]
    if passed and sequential and not saved and (diagnosis := useless(performance, error)):
        passed, failure = False, dict[str, Any](passed=False, verdict="not certified")
        results = [replace(result, diagnosis=diagnosis, **failure) for result in results]
    changed = saved.changed if saved else None
    if not saved and not held_out.log:
        changed = share_changed(held_out, rule, plain)
    doubts = flags(held_out, test.evidence.outputs.values, performance, plain)
    notes = *(doubts if passed else ()), *_method_notes(problem, split.table.columns, changed)
    if saved and changed is None:  # Format 1 has no share, and its note on the groups stands.
        notes = saved.notes
    shares = problem.shares  # Some kinds of row may be tested more fully, and must weigh less.
    rows = replace(split.tested, counts=shares.least / shares.of(split.tested) if shares else None)
    tallies = _tallies(problem, rows, test.evidence.outputs.values)
    details: dict[str, Any] = {"notes": notes, "changed": changed, "tallies": tallies}
    if saved:  # Verifying is no attempt. And format 1 has no tallies to compare.
        details |= {"attempt": saved.attempt, "attempt_deltas": saved.attempt_deltas}
        details |= {"tallies": ()} if saved.format == 1 else {}
    return rule, _of_fit(split, results, performance=performance, **details)


def certify_audit(
    problem: Problem, test: SafetyTest, notes: tuple[str, ...], labelled: bool = True
) -> Certificate:
    """Test each constraint and, where that fails, its negation. The rows may not be `labelled`."""
    results = []
    for plan in problem.plans:
        verdict = "certified"
        if not test.passes(plan):
            verdict = "violated" if is_broken(plan, test, problem, plan.delta) else "inconclusive"
        results.append(_tested(problem, plan, test, verdict, True))
    rows = test.evidence.rows
    seen = rows if labelled else replace(rows, known=np.zeros(len(rows.labels), bool))
    tallies = _tallies(problem, seen, test.evidence.outputs.values)
    return _certificate(problem, rows, results, kind="audit", notes=notes, tallies=tallies)


def _tallies(problem: Problem, rows: Rows, outputs: Array) -> tuple[GroupTally, ...]:
    """The counts of the group table, if there is a positive class."""
    conditions = [condition for group in problem.groups for condition in group.conditions]
    if (positive := problem.task.positive) is None or problem.task.returns:
        return ()
    found = (p for p in partitions(problem.profiles, _MOST_TALLIED, conditions) if p[1])
    return tuple(t for partition in found for t in tally(rows, outputs, positive, *partition))


def untrained_certificate(split: Split[Any], reasons: Sequence[Diagnosis | None]) -> Certificate:
    """A failure that spent no attempt. So it shows the safety rows' groups, and no label."""
    problem, results = split.table.problem, []
    sizes = problem.profile_sizes(split.tested)

    def unseen(v: Variable) -> VariableResult:
        rows = 0 if v.rows.scope or v.rows.labelled else int(sizes[v.rows.group.mask].sum())
        return VariableResult(v.text, v.name, str(v.rows.group), None, None, rows)

    for plan, reason in zip(problem.plans, reasons, strict=True):
        variables = tuple(map(unseen, plan.constraint.variables))
        missing = {"estimate": None, "bound": None, "variables": variables, "diagnosis": reason}
        results.append(_result(problem, plan, split.tested, verdict="not certified", **missing))
    return _of_fit(split, results, notes=("No model was trained, so no attempt was spent.",))


def _method_notes(problem: Problem, columns: Columns, changed: float | None) -> Iterator[str]:
    if sensitive := set(problem.profiles.sensitive) & set(columns.labels(used=True)):
        yield f"The model may use the sensitive column(s) {', '.join(sorted(sensitive))}."
    elif problem.groups and not problem.spec.group_blind:
        yield "No column was withheld, because of `group_blind=False`."
    if problem.groups and changed and problem.spec.optimizer != "threshold":
        yield (
            f"The rule was tuned with the groups, and uses what its columns reveal about them: "
            f"{max(changed, 0.001):.1%} of the test rows fare otherwise than their plain score "
            "alone would have it. Where that is not allowed, use `optimizer='threshold'`."
        )


def _of_fit(split: Split[Any], results: _Results, **details: Any) -> Certificate:
    details["columns_used"] = split.table.columns.labels(used=True)
    details["columns_withheld"] = split.table.columns.labels(used=False)
    return _certificate(split.table.problem, split.tested, results, kind="fit", **details)


def _certificate(problem: Problem, rows: Rows, results: _Results, **details: Any) -> Certificate:
    spec, task = problem.spec, problem.task
    positive = None if task.returns else task.positive  # No action of a policy is the positive one.
    label = None if positive is None else str((task.classes or ())[positive])
    details |= {"target": task.name, "positive": label, "randomized": task.randomized}
    details |= {"rows": problem.rows, "safety_rows": rows.size, "units": problem.units}
    details |= {"inequality": spec.inequality, "approximate": not spec.bound.distribution_free}
    details |= {"safety_test": spec.safety_test, "delta": max(spec.deltas, default=0.0)}
    details |= {"seed": spec.seed, "fingerprint": rows.seed.fingerprint}
    details["assumptions"] = tuple(_assumptions(problem)) if results else ()
    passed = all(result.passed for result in results)
    return Certificate(passed, tuple(results), versions=dict(versions()), **details)


def _tested(
    problem: Problem, plan: Plan, test: SafetyTest, verdict: str, bounded: bool
) -> ConstraintResult:
    found: dict[str, Any] = {"verdict": verdict, "estimate": finite(test.estimate(plan))}
    found["bound"] = finite(plan.constraint.sign * test.bound(plan)) if bounded else None
    found["variables"] = tuple(_observed(v, test.evidence) for v in plan.constraint.variables)
    found["diagnosis"] = None if verdict == "certified" else diagnose(plan, test, problem, verdict)
    return _result(problem, plan, test.evidence.rows, **found)


def _result(problem: Problem, plan: Plan, rows: Rows, **outcome: Any) -> ConstraintResult:
    constraint = plan.constraint
    groups = [g for g in dict.fromkeys(v.rows.group for v in constraint.variables) if g.conditions]
    in_table, tested = problem.profiles.counts, problem.profile_sizes(rows)

    def count(name: str, mask: Any) -> GroupCount:
        return GroupCount(name, int(in_table[mask].sum()), int(tested[mask].sum()))

    outcome["groups"] = tuple(count(str(group), group.mask) for group in groups)
    outcome["left_out"] = tuple(count(*item) for item in _left_out(groups)) if groups else ()
    outcome["needs_labels"] = any(variable.rows.labelled for variable in constraint.variables)
    outcome |= {"operator": "<=" if constraint.sign > 0 else ">=", "limit": constraint.limit}
    outcome |= {"delta": plan.delta, "unlabelled": problem.task.unlabelled}
    passed = outcome["verdict"] == "certified"
    return ConstraintResult(constraint.text, constraint.meaning, passed, **outcome)


def _left_out(groups: Sequence[Group]) -> list[tuple[str, Any]]:
    """The profiles in none of the groups, by their values in the groups' columns."""
    outside = np.flatnonzero(~np.any([group.mask for group in groups], axis=0))
    columns = dict.fromkeys(c.column for group in groups for c in group.conditions)
    found: dict[str, list[int]] = {}
    for profile in outside.tolist():
        values = {c: c.values[k] if (k := c.codes[profile]) >= 0 else "(blank)" for c in columns}
        name = ", ".join(f"{column.name}={value}" for column, value in values.items())
        found.setdefault(name, []).append(profile)
        if len(found) > _MOST_LEFT_OUT:
            return [("all other rows", outside)]
    return list(found.items())


def _observed(variable: Variable, evidence: Evidence) -> VariableResult:
    size = evidence.size(variable.rows)
    deviation = math.sqrt(variance(variable, evidence)) if size else None
    group, mean = str(variable.rows.group), finite(evidence.mean(variable))
    return VariableResult(variable.text, variable.name, group, mean, deviation, size)


def _assumptions(problem: Problem) -> Iterator[str]:
    yield from (problem.task.sampling(bool(problem.units)), _UNSEEN)
    for first, second in dict.fromkeys(p for plan in problem.plans for p in plan.assumed_disjoint):
        yield f"No one is in both [{first}] and [{second}]. No row here is."
    yield from problem.task.assumptions()
    for name, measure in problem.task.measures.items():
        yield f"{name} always lies between {measure.limits[0]:g} and {measure.limits[1]:g}."
    if not problem.spec.bound.distribution_free:
        yield "The t-test is approximate. With few rows or rare events it errs more than delta."
