"""Pick the family of rules that suits an estimator and an optimizer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbound.checks import bad_setting
from fairbound.core.walk import Reader, Rule
from fairbound.models.directions import declares_directions
from fairbound.models.points import PointsReader
from fairbound.models.readers import ScoreReader
from fairbound.models.rules import ChanceRule, LinearRule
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
    if _kkt_settings(optimizer):
        check_tunable(estimator)
    elif optimizer not in ("auto", "threshold"):
        raise bad_setting("optimizer", "'auto', 'threshold' or 'kkt'", optimizer)


def _kkt_settings(optimizer: Any) -> KKT | None:
    if isinstance(optimizer, KKT):
        return optimizer
    return KKT() if optimizer == "kkt" else None


def learn(estimator: Any, training: Sample) -> Family:
    """Fit a copy of the estimator on the candidate rows."""
    spec, (tuned, untuned) = training.problem.spec, FAMILIES[training.problem.task.kind]
    estimator = seeded(estimator, spec.seed)
    if settings := _kkt_settings(spec.optimizer):
        return KKTFamily(fit(estimator, training), training.one_each, settings)
    if not spec.is_tuned:
        return untuned(fit(estimator, training), training)
    return tuned(estimator, training, blind=spec.optimizer == "threshold")


@dataclass(frozen=True)
class Untuned:
    """The estimator as it is, for fits that ask for nothing else."""

    estimator: Any
    reader: Reader
    rule: Rule

    def propose(self, goal: Goal) -> Proposal:
        return Proposal(self.reader, [Candidate(self.rule, np.nan, np.inf)], self.rule)


def _classifier(estimator: Any, training: Sample, *, blind: bool) -> Family:
    if is_tree(estimator) and not blind and not declares_directions(estimator):
        fitted = fit(estimator, training)
        if is_tree(fitted) and not declares_directions(fitted):  # A search may have changed it.
            return LeafFamily(fitted, training.one_each)
    return ScoreFamily(estimator, training, blind=blind)


def _plain_classifier(fitted: Any, training: Sample) -> Family:
    rule = ChanceRule(len(training.classes), training.problem.spec.randomized)
    return Untuned(fitted, ScoreReader(fitted, training.classes), rule)


def _plain_regressor(fitted: Any, training: Sample) -> Family:
    rule = LinearRule(np.array([0.0, 1.0]), np.array(training.problem.task.limits))
    return Untuned(fitted, PointsReader(fitted, None), rule)


# By task: the family that is tuned, and the one that is not.
FAMILIES: dict[str, tuple[Callable[..., Family], Callable[[Any, Sample], Family]]] = {
    "classification": (_classifier, _plain_classifier),
    "regression": (RegressionFamily, _plain_regressor),
}
