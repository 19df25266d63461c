"""Put rules to the safety test, and certify the outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fairbound._types import Array
from fairbound.certifying import certificate, finite, tested_result, untested_result
from fairbound.estimators.job import Job
from fairbound.estimators.performance import CLEARLY, best_constant, difference_error, value
from fairbound.language.tree import Variable
from fairbound.outlook.sizes import too_small
from fairbound.safety.certificate import Certificate, ConstraintResult, Diagnosis, Performance
from fairbound.safety.evidence import Evidence, Outputs, best_cutoff
from fairbound.safety.test import SafetyTest, last_to_pass
from fairbound.selection.interface import Reader, Rule
from fairbound.selection.order import keeps_order, score_bands
from fairbound.selection.rules import as_chances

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
_SAMPLE = 10_000
_BLOCK = 1_000_000  # Safety rows copied out of the table at once.


class Trial:
    """The safety rows, as read by one fitted model."""

    def __init__(self, job: Job, reader: Reader) -> None:
        self.job, self.reader = job, reader
        blocks = np.array_split(job.safety, 1 + len(job.safety) // _BLOCK)
        parts = [reader.read(job.features(block)) for block in blocks]
        stack = sparse.vstack if sparse.issparse(parts[0]) else np.concatenate
        self._reading = parts[0] if len(parts) == 1 else stack(parts)
        self._own = job.own.take(job.safety)
        self._by_class = self._own() if job.problem.target.classes else None

    def run(self, rules: Sequence[Rule]) -> tuple[Rule, SafetyTest, bool]:
        """The last rule to pass, or else the first, which failed; its test; whether it passed."""
        plans = self.job.problem.plans
        tests = ((rule, self.test(rule)) for rule in rules)
        chosen = last_to_pass(tests, lambda item: all(map(item[1].passes, plans)))
        return (*chosen, True) if chosen else (rules[0], self.test(rules[0]), False)

    def test(self, rule: Rule) -> SafetyTest:
        evidence = self._evidence(rule.decide(self._reading), rule.reach, self._tails(rule))
        return SafetyTest(evidence, self.job.problem.settings.inequality)

    def _evidence(self, outputs: Array, reach: Array | None = None, tails: Any = None) -> Evidence:
        own = self._own(outputs) if self._by_class is None else self._by_class
        return Evidence(self.job.safety_rows, Outputs(outputs, reach, own, tails or {}))

    def _tails(self, rule: Rule) -> dict[Variable, float]:
        """A cut-off for each CVaRSQE. It must be fixed on candidate rows, never on safety rows."""
        job = self.job
        tails = [v for plan in job.problem.plans for v in plan.constraint.variables if v.tail]
        if not tails:
            return {}
        training = job.training().take(slice(_SAMPLE))
        evidence = Evidence(training.rows, Outputs(rule.decide(self.reader.read(training.X))))
        return {variable: best_cutoff(evidence.values(variable)) for variable in tails}

    def results(self, test: SafetyTest, *, passed: bool, bounded: bool) -> list[ConstraintResult]:
        problem = self.job.problem
        return [
            tested_result(
                problem,
                plan,
                test,
                passed=passed or test.passes(plan),
                bounded=bounded,
                audit=False,
            )
            for plan in problem.plans
        ]

    def certify(
        self,
        rules: Sequence[Rule],
        plain: Rule,
        *,
        bounded: bool,
        notes: Sequence[str],
        useful: bool = False,
    ) -> tuple[Rule, Certificate]:
        """Test the rules in order. Give the one that `run` picks, and its certificate.

        If it must be `useful`, one that a constant clearly beats is withheld. That is valid.
        """
        rule, test, passed = self.run(rules)
        performance, error = self.performance(test.evidence, plain)
        results = self.results(test, passed=passed, bounded=bounded)
        if passed and useful and (diagnosis := _useless(performance, error)):
            passed = False
            results = [
                replace(result, passed=False, verdict="not certified", diagnosis=diagnosis)
                for result in results
            ]
        flags = list(_flags(test.evidence, performance)) if passed else []
        if passed and self._upsets_order(test.evidence.outputs.values, plain):
            flags.append(UPSET)
        return rule, fit_certificate(
            self.job, results, performance=performance, notes=(*flags, *notes)
        )

    def _upsets_order(self, outputs: Array, plain: Rule) -> bool:
        """Whether the decisions turn the plain model's order upside down at its ends."""
        classes = len(self.job.problem.target.classes or ())
        if not classes:
            return False
        scores = plain.score(self._reading[:_SAMPLE])
        bands = score_bands(scores[:, -1] - scores[:, :-1].max(axis=1))
        chosen = np.bincount(bands, as_chances(outputs[:_SAMPLE], classes)[:, -1])
        return not keeps_order(chosen[None], np.bincount(bands), tolerance=0.3)[0]

    def performance(self, evidence: Evidence, plain: Rule) -> tuple[Performance, float]:
        """The objective's values, and the standard error of the model's lead over the constant."""
        objective, plans = self.job.problem.objective, self.job.problem.plans
        assert objective is not None
        constraints = [plan.constraint for plan in plans]
        constant = best_constant(evidence, self._evidence, objective, constraints)
        compared = evidence, self._evidence(plain.decide(self._reading)), constant
        values = (finite(value(objective, found)) if found else None for found in compared)
        error = difference_error(objective, evidence, constant) if constant else np.nan
        return Performance(objective.text, *values), error


def _useless(performance: Performance, error: float) -> Diagnosis | None:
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


def _flags(evidence: Evidence, performance: Performance) -> Iterator[str]:
    outputs = evidence.outputs.values
    model, plain, constant = performance.model, performance.plain, performance.constant
    if (outputs == outputs[0]).all():
        yield CONSTANT
    elif model is not None and constant is not None:
        if model >= constant:
            yield NO_BETTER
        elif plain is not None and constant - model < LITTLE_LEAD * (constant - plain):
            yield LITTLE_BETTER


def fit_certificate(job: Job, results: Sequence[ConstraintResult], **details: Any) -> Certificate:
    """The certificate for these results, with the columns that were used and withheld."""
    columns = {"columns_used": job.columns.labels(used=True)}
    columns["columns_withheld"] = job.columns.labels(used=False)
    return certificate(job.problem, job.safety_rows, results, kind="fit", **columns, **details)


def hopeless(job: Job) -> Certificate | None:
    """A failed certificate, where the rows alone show that training would be in vain."""
    problem, settings = job.problem, job.problem.settings
    reasons = [
        too_small(
            plan,
            job.safety_rows,
            settings.inequality,
            randomized=settings.randomized,
            table_rows=problem.rows,
        )
        for plan in problem.plans
    ]
    labels = job.labels[job.candidates]
    if not len(labels) or (problem.target.classes and labels.min() == labels.max()):
        message = f"The {len(labels):,} training rows are too few, or have only one class."
        reasons = [reason or Diagnosis("thin", (), message) for reason in reasons]
    if not any(reasons):
        return None
    results = [
        untested_result(problem, plan, job.safety_rows, reason)
        for plan, reason in zip(problem.plans, reasons, strict=True)
    ]
    return fit_certificate(job, results, notes=("No model was trained, so no attempt was spent.",))
