"""Pick the family of rules that suits an estimator and an optimizer."""

from typing import Any, NamedTuple

import numpy as np

from fairbound.core.walk import Reader, Rule
from fairbound.errors import bad_setting
from fairbound.models.guards import declares_directions
from fairbound.models.readers import ScoreReader
from fairbound.models.rules import ChanceRule, LinearRule, PointsReader
from fairbound.models.wrapping import is_tree, seeded
from fairbound.search.fitting import fit
from fairbound.search.interface import Candidate, Family, Goal, Proposal
from fairbound.search.kkt.family import KKTFamily, check_tunable
from fairbound.search.kkt.settings import KKT
from fairbound.search.leaves import LeafFamily
from fairbound.search.regression import RegressionFamily
from fairbound.search.scores import ScoreFamily
from fairbound.tasks.sample import Sample


def check_optimizer(optimizer: Any, estimator: Any) -> None:
    """Raise, before any training, unless the optimizer is known and suits the estimator."""
    if isinstance(optimizer, KKT) or optimizer == "kkt":
        check_tunable(estimator)
    elif optimizer not in ("auto", "threshold"):
        raise bad_setting("optimizer", "'auto', 'threshold' or 'kkt'", optimizer)


def learn(estimator: Any, training: Sample) -> Family:
    """Fit a copy of the estimator on the candidate rows."""
    spec, family = training.problem.spec, _FAMILIES[training.problem.task.kind]
    estimator = seeded(estimator, spec.seed)
    if isinstance(settings := KKT() if spec.optimizer == "kkt" else spec.optimizer, KKT):
        return KKTFamily(fit(estimator, training), training.one_each, settings)
    return family(estimator, training, blind=spec.optimizer == "threshold")


class Untuned(NamedTuple):
    """The estimator as it is, for fits that ask for nothing else."""

    estimator: Any
    reader: Reader
    rule: Rule

    def propose(self, goal: Goal) -> Proposal:
        return Proposal(self.reader, [Candidate(self.rule, np.nan, np.inf)], self.rule)


def _classifier(estimator: Any, training: Sample, *, blind: bool) -> Family:
    if not (spec := training.problem.spec).is_tuned:
        fitted, rule = fit(estimator, training), ChanceRule(len(training.classes), spec.randomized)
        return Untuned(fitted, ScoreReader(fitted, training.classes), rule)
    if is_tree(estimator) and not blind and not declares_directions(estimator):
        fitted = fit(estimator, training)
        if is_tree(fitted) and not declares_directions(fitted):  # A search may have changed it.
            return LeafFamily(fitted, training.one_each)
    return ScoreFamily(estimator, training, blind=blind)


def _regressor(estimator: Any, training: Sample, *, blind: bool) -> Family:
    if training.problem.spec.is_tuned:
        return RegressionFamily(estimator, training, blind=blind)
    rule = LinearRule(np.array([0.0, 1.0]), np.array(training.problem.task.limits))
    return Untuned(fitted := fit(estimator, training), PointsReader(fitted, None), rule)


_FAMILIES = {"classification": _classifier, "regression": _regressor}
