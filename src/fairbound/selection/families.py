"""Pick the family of rules that suits an estimator and an optimizer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbound.selection.chances import ScoreReader
from fairbound.selection.interface import Candidate, Family, Goal, Proposal, Reader, Rule, Training
from fairbound.selection.kkt.family import KKTFamily, check_tunable
from fairbound.selection.kkt.settings import KKT
from fairbound.selection.leaves import LeafFamily
from fairbound.selection.models import is_tree, seeded
from fairbound.selection.regression import BasisReader, RegressionFamily
from fairbound.selection.rules import ChanceRule, LinearRule
from fairbound.selection.scores import ScoreFamily


def check_optimizer(optimizer: Any, estimator: Any) -> None:
    """Raise, before any training, unless the optimizer is known and suits the estimator."""
    if _kkt_settings(optimizer):
        check_tunable(estimator)
    elif optimizer not in ("auto", "threshold"):
        raise ValueError(
            f"optimizer={optimizer!r} is not known. Use 'auto', 'threshold', 'kkt' or KKT(...)."
        )


def _kkt_settings(optimizer: Any) -> KKT | None:
    if isinstance(optimizer, KKT):
        return optimizer
    return KKT() if optimizer == "kkt" else None


def learn(estimator: Any, training: Training, optimizer: Any) -> Family:
    """Fit a copy of the estimator on the candidate rows."""
    estimator = seeded(estimator, training.rows.seed.random_state)
    if settings := _kkt_settings(optimizer):
        return KKTFamily(estimator.fit(training.X, training.y), training, settings)
    blind = optimizer == "threshold"
    if training.rows.target.classes is None:
        return RegressionFamily(estimator, training, blind=blind)
    if is_tree(estimator) and not blind:
        fitted = estimator.fit(training.X, training.y)
        if is_tree(fitted):  # A search may have swapped the tree for another model.
            return LeafFamily(fitted, training)
    return ScoreFamily(estimator, training, blind=blind)


@dataclass(frozen=True)
class Untuned:
    """The estimator as it is, for fits that ask for nothing else."""

    estimator: Any
    reader: Reader
    rule: Rule

    def propose(self, goal: Goal) -> Proposal:
        return Proposal([Candidate(self.rule, np.nan, np.inf)], self.rule)


def learn_untuned(estimator: Any, training: Training, *, randomized: bool) -> Family:
    fitted = seeded(estimator, training.rows.seed.random_state).fit(training.X, training.y)
    target = training.rows.target
    if target.classes is None:
        rule = LinearRule(np.array([0.0, 1.0]), np.array(target.limits))
        return Untuned(fitted, BasisReader(fitted), rule)
    reader = ScoreReader(fitted, training.classes)
    return Untuned(fitted, reader, ChanceRule(len(target.classes), randomized))
