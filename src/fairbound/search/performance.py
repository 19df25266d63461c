"""What a rule is worth, beside the constants that meet the constraints. None of it is certified."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from fairbound.core.arithmetic import evaluate
from fairbound.core.evidence import Evidence, Outputs, as_chances
from fairbound.core.lowering import Term
from fairbound.core.types import Array, Constraint
from fairbound.core.walk import HeldOut, Rule, apply_rule
from fairbound.search.diagnosis import Diagnosis
from fairbound.search.margins import term_values
from fairbound.words import finite

_EDGES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
BANDS = len(_EDGES) + 1
_FEWEST = 15  # Rows in an end band.
CLEARLY = 3.0  # Standard errors by which a model must trail a constant to be withheld.
CONSTANT = "This model is constant: it treats every case alike, and is of no use as a predictor."
NO_BETTER = (
    "This model does no better than the best constant prediction that meets the constraints."
)
LITTLE_LEAD = 0.25  # A model that keeps less of the plain one's lead over a constant is flagged.
LITTLE_BETTER = (
    "This model does little better than the best constant prediction. More rows, or a looser "
    "limit, would let it do more."
)
UPSET = (
    "To meet the constraints, this model overturns some of the plain model's surest decisions "
    "while keeping less sure ones. Check that its rules are acceptable."
)
TUNED_POLICY = "The policy was tuned with the groups, and uses what its columns reveal about them."
_SAMPLE = 10_000


def score_bands(scores: Array) -> Array:
    """Each row's band, from the lowest scores to the highest. The two end bands are narrow."""
    least = min(_FEWEST / len(scores), 0.5)
    ranked = np.sort(scores)
    edges = ranked[(_EDGES.clip(least, 1 - least) * (len(scores) - 1)).astype(int)]
    return np.asarray((scores > edges[:, None]).sum(axis=0))


def leaf_bands(scores: Array, sizes: Array) -> Array:
    """The same for a tree's leaves. Each end band has at least one."""
    order = np.argsort(scores, kind="stable")
    middles = (sizes[order].cumsum() - sizes[order] / 2) / sizes.sum()
    bands = np.searchsorted(_EDGES, middles)
    bands[[0, -1]] = 0, BANDS - 1
    return np.asarray(bands[order.argsort()])


def keeps_order(chosen: Array, sizes: Array, *, tolerance: float = 0.1) -> Array:
    """Per rule, whether a class is chosen most in its top band and least in its bottom one.

    `chosen` has a row for each rule: how many rows of each band get the class. Where the only
    columns that predict also reveal the group, the best fair rule may refuse the very best cases.
    """
    shares = chosen[:, sizes > 0] / sizes[sizes > 0]
    top, bottom = shares.max(axis=1) - shares[:, -1], shares[:, 0] - shares.min(axis=1)
    return np.asarray(np.maximum(top, bottom) <= tolerance)


@dataclass(frozen=True)
class Performance:
    """The objective on the safety rows, lower being better. Descriptive, and not certified."""

    objective: str
    model: float | None
    plain: float | None  # The same fitted model with no constraint.
    constant: float | None  # The best constant prediction that meets the constraints, if any does.


def measure_performance(
    held_out: HeldOut, model: Evidence, plain: Rule
) -> tuple[Performance, float]:
    """The objective's values, and the standard error of the model's lead over the constant."""
    problem = held_out.split.table.problem
    objective, rows = problem.objective, replace(model.rows, ends=None)
    if held_out.log:  # A policy is compared with the logging one, in place of a constant.
        found = (evidence.value(objective) for evidence in (model, held_out.evidence(plain)))
        logged = -model.outputs.own["0"][:, 0].mean()
        return Performance(objective.text, *map(finite, (*found, logged))), np.nan
    if problem.shares and not problem.shares.rehearsed:
        # Each row stands for those of its kind that were trained on.
        rows = replace(rows, counts=1 / problem.shares.of(rows))
    labels = rows.labels if rows.known is None else rows.labels[rows.known]
    if not len(labels):
        return Performance(objective.text, None, None, None), np.nan

    def seen(outputs: Array) -> Evidence:
        return Evidence(rows, Outputs(outputs, own=held_out.own(outputs)))

    model = seen(model.outputs.values)
    outputs = problem.task.constants(labels, model.outputs.values)
    values = [seen(np.full(len(rows.labels), output)).value(objective) for output in outputs]
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ranked = (seen(np.full(len(rows.labels), output)) for output in outputs[order])
    constant = next((e for e in ranked if all(_meets(c, e) for c in problem.constraints)), None)
    compared = model, seen(apply_rule(plain, held_out.reading)), constant
    figures = (finite(found.value(objective)) if found else None for found in compared)
    error = _difference_error(objective, model, constant) if constant else np.nan
    return Performance(objective.text, *figures), error


def useless(performance: Performance, error: float) -> Diagnosis | None:
    model, constant = performance.model, performance.constant
    if model is None or constant is None or not model - constant > CLEARLY * error + 1e-12:
        return None
    name = "error rate" if performance.objective == "ERR" else performance.objective
    message = (
        f"The only models that passed are clearly worse than a constant: {name} {model:.3g}, "
        f"against {constant:.3g} if everyone gets the same prediction, which meets the constraints "
        "too. Loosen the limit, or change the model, its columns or the optimizer. A forecast "
        "(--dry-run) compares such choices, and larger tables too."
    )
    return Diagnosis("useless", (), message)


def flags(
    held_out: HeldOut, outputs: Array, performance: Performance, plain: Rule
) -> Iterator[str]:
    """What the reader of a certified model should be told."""
    model, free, constant = performance.model, performance.plain, performance.constant
    if held_out.log:
        if len(getattr(plain, "weights", ())) > 1 and held_out.split.table.problem.spec.group_blind:
            yield TUNED_POLICY
        return
    if (outputs == outputs[0]).all():
        yield CONSTANT
    elif model is not None and constant is not None:
        if model >= constant:
            yield NO_BETTER
        elif free is not None and constant - model < LITTLE_LEAD * (constant - free):
            yield LITTLE_BETTER
    scores = plain.score(held_out.reading[:_SAMPLE])
    if scores.ndim == 2:  # Do the decisions turn the plain model's order upside down at its ends?
        bands = score_bands(scores[:, -1] - scores[:, :-1].max(axis=1))
        chosen = np.bincount(bands, as_chances(outputs[:_SAMPLE], scores.shape[1])[:, -1])
        if not keeps_order(chosen[None], np.bincount(bands), tolerance=0.3)[0]:
            yield UPSET


def share_changed(held_out: HeldOut, rule: Rule, plain: Rule) -> float:
    """The share of rows decided otherwise than by ranking them on the plain score."""
    rule = getattr(rule, "rule", rule)  # Without its mixture with a constant.
    outputs, scores = apply_rule(rule, held_out.reading), plain.score(held_out.reading)
    if scores.ndim == 1:
        return float((~np.isclose(outputs[np.lexsort((outputs, scores))], np.sort(outputs))).mean())
    chances = as_chances(outputs, classes := scores.shape[1])
    if classes > 2:
        usual = as_chances(apply_rule(plain, held_out.reading), classes)
        return float(np.abs(chances - usual).sum(axis=1).mean() / 2)
    ranked = chances[np.lexsort((chances[:, 1], scores[:, 1] - scores[:, 0])), 1]
    return float(np.abs(ranked - np.sort(ranked)).mean())


def _meets(constraint: Constraint, evidence: Evidence) -> bool:
    present = all(evidence.size(variable.rows) for variable in constraint.variables)
    # Refusing everyone gives a ratio of 0 to 0. That cannot be certified, but treats all alike.
    return present and not constraint.sign * (evidence.value(constraint) - constraint.limit) > 1e-12


def _difference_error(objective: Constraint, first: Evidence, second: Evidence) -> float:
    """The standard error of the difference in the objective between two rules on the same rows."""
    difference = np.zeros(len(first.rows.labels))  # What each row adds to it, to first order.
    for sign, evidence in ((1, first), (-1, second)):
        means = {variable: evidence.mean(variable) for variable in objective.variables}
        for variable, mean in means.items():
            step, found = 1e-6 * max(abs(mean), 1.0), evidence.find(variable.rows)
            moved = evaluate(objective.subject, means | {variable: mean + step})
            slope = sign * (moved - evidence.value(objective)) / step
            mass = np.ones(len(found)) if first.rows.counts is None else first.rows.counts[found]
            apart = term_values(evidence, Term.of(variable)) - mean
            difference[found] += slope * apart * mass / mass.sum()
    # On few rows the error is itself uncertain, and Student's quantile allows for that.
    widening = stdtrit(max(len(difference) - 1, 1), ndtr(CLEARLY)) / CLEARLY
    return float(widening * np.linalg.norm(difference))
