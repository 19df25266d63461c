"""Whole fits. The returned model is judged by its exact value on the population."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

from fairbound import SeldonianClassifier, SeldonianRegressor
from fairbound.core.walk import Back
from fairbound.models.rules import LeafRule, LinearRule
from fairbound.search.interface import Candidate, Proposal
from validation.populations import (
    applicants,
    by_group,
    coin_flips,
    draw,
    mean,
    uneven_regions,
    worst_tenth,
)

REGIONS = 40


@dataclass(frozen=True)
class Fit:
    """`broken(population, outputs)` gets a regressor's numbers, or the last class's chances."""

    model: Any
    population: pd.DataFrame
    broken: Callable[[pd.DataFrame, np.ndarray], bool]
    rows: int
    sort_by: tuple[str, ...] = ()
    seen: Callable[[pd.DataFrame], Any] | None = None  # Each row's chance to have its label.

    def trial(self, rng):
        """Whether a model was returned, and whether it was returned and broken."""
        table = draw(self.population, self.rows, rng, sort_by=self.sort_by)
        groups = {"g": table.g.to_numpy()}
        y = table.y.to_numpy()
        if self.seen:
            y = np.where(rng.random(len(y)) < self.seen(table), y, np.nan)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            model = clone(self.model).fit(
                _features(table), y, sensitive_features=groups, units=None
            )
        if not model.certificate_.passed:
            return {"auto": False, "returned": False}
        X = _features(self.population)
        outputs = model.predict_proba(X)[:, -1] if is_classifier(model) else model.predict(X)
        return {"auto": bool(self.broken(self.population, outputs)), "returned": True}


def _features(table):
    return table.drop(columns=["g", "y", "share"]).to_numpy(float)


def _family(rules, read, back=lambda checks: Back()):
    """Stands in for selection, which the promise allows to be any heuristic at all."""
    candidates = [Candidate(rule, 0.5, 0.0) for rule in rules]
    proposal = Proposal(SimpleNamespace(read=read), candidates, rules[0])
    return SimpleNamespace(
        estimator=BaseEstimator(),
        propose=lambda goal: proposal._replace(back=back(goal.predictor.checks)),
    )


def _by_region(*decisions, **walks):
    rules = [LeafRule(chances, chances) for chances in np.eye(2)[np.array(decisions, int)]]
    return _family(rules, lambda X: X[:, 0].astype(int), **walks)


class Halves(SeldonianClassifier):
    """Proposes 20 unrelated rules, each of which accepts exactly half of the regions."""

    def _learn(self, training):
        first, rng = np.arange(REGIONS) < REGIONS / 2, np.random.default_rng(0)
        return _by_region(first, *(rng.permutation(first) for _ in range(19)))


class ByHeart(SeldonianClassifier):
    """Proposes the commoner label of each region's candidate rows."""

    def _learn(self, training):
        return _by_region(np.bincount(training.X[:, 0].astype(int), training.y - 0.5, REGIONS) > 0)


class ThinnedByHeart(ByHeart):
    """Also trains on two thirds of its safety rows, for any shares are allowed."""

    def _shares(self, split, data):
        return (1 / 3,) * (len(split.table.problem.sets) + 1)


class Lowest(SeldonianClassifier):
    """Proposes to accept the lower half of the regions, whatever the rows."""

    def _learn(self, training):
        return _by_region(np.arange(REGIONS) < REGIONS / 2)


class Window(SeldonianClassifier):
    """Accepts ever more regions. The second constraint walks back, on half of delta."""

    def _learn(self, training):
        rules = (np.arange(REGIONS) < count for count in range(16, 26))
        return _by_region(*rules, back=lambda checks: Back(frozenset(checks[1:]), 0.5))


class Line(SeldonianRegressor):
    """Proposes `line`, whatever the rows."""

    def _learn(self, training):
        rule = LinearRule(np.ones(1), np.array([0.0, 1.0]))
        return _family([rule], lambda X: line(X[:, :1]))


def line(score):
    return 0.5 + 0.2 * score


def misses_over(limit):
    return lambda p, d: mean(p, 1 - d, p.y == 1) > limit


BINARY, BANDS, GRADES = applicants([0, 1]), applicants([0, 1, 2]), applicants([0.0, 0.5, 1.0])
FULL_TREE, PARITY = DecisionTreeClassifier(), "demographic_parity(g) <= 0.15"
TAIL_LIMIT = np.floor(1e4 * worst_tenth(GRADES, (line(GRADES.score) - GRADES.y) ** 2)) / 1e4

SKEWED, FLIPS = uneven_regions(REGIONS), coin_flips(REGIONS)


def often_low(p):
    return np.where(p.region < REGIONS / 2, 0.9, 0.3)


def often_high(p):
    return np.where(p.score > 0, 0.8, 0.3)


FITS = {
    "fit: overfitting tree": Fit(
        SeldonianClassifier(FULL_TREE, "FNR <= 0.3"), BINARY, misses_over(0.3), 300
    ),
    "fit: randomized tree, sorted": Fit(
        SeldonianClassifier(DecisionTreeClassifier(max_depth=3), PARITY, randomized=True),
        BINARY,
        lambda p, d: np.ptp(by_group(p, d)) > 0.15,
        600,
        sort_by=("y", "g", "score"),
    ),
    "fit: logistic": Fit(
        # A strong penalty makes the scores' scale depend on the rows, which exposes a refit.
        SeldonianClassifier(LogisticRegression(C=0.001), "FNR <= 0.1"),
        BINARY,
        misses_over(0.1),
        600,
    ),
    "fit: labels learnt by heart": Fit(
        ByHeart(FULL_TREE, "ERR <= 0.4999"),
        FLIPS,
        lambda p, d: mean(p, np.where(p.y, 1 - d, d)) > 0.4999,
        200,
    ),
    "fit: 20 broken rules, sorted": Fit(
        Halves(FULL_TREE, "PR <= 0.4999"),
        FLIPS,
        lambda p, d: mean(p, d) > 0.4999,
        300,
        sort_by=("region",),
    ),
    "fit: thinned sets": Fit(
        Lowest(FULL_TREE, "PR(0) - PR(1) <= 0.4999", allow=["x0"]),
        SKEWED,
        lambda p, d: np.subtract(*by_group(p, d)) > 0.4999,
        3000,
    ),
    "fit: thinned, overlapping sets": Fit(
        Lowest(FULL_TREE, "PR - PR(1) <= 0.4499", allow=["x0"]),
        SKEWED,
        lambda p, d: mean(p, d) - mean(p, d, p.g == 1) > 0.4499,
        5000,
    ),
    "fit: thinned, by heart": Fit(
        ThinnedByHeart(FULL_TREE, "ERR <= 0.4999"),
        FLIPS,
        lambda p, d: mean(p, np.where(p.y, 1 - d, d)) > 0.4999,
        300,
    ),
    "fit: window with no rule in it": Fit(
        Window(FULL_TREE, ["PR <= 0.5249", "PR >= 0.5001"], safety_fraction=0.9),
        FLIPS,
        lambda p, d: not 0.5001 <= mean(p, d) <= 0.5249,
        9000,
    ),
    "fit: narrow window": Fit(
        SeldonianClassifier(LogisticRegression(), "demographic_parity(g) <= 0.06"),
        BINARY,
        lambda p, d: np.ptp(by_group(p, d)) > 0.06,
        4000,
    ),
    "fit: missing labels": Fit(
        Lowest(FULL_TREE, "FPR <= 0.7499"),
        FLIPS,
        lambda p, d: mean(p, d, (p.y == 0) * often_low(p)) > 0.7499,
        500,
        seen=often_low,
    ),
    "fit: default model, missing labels": Fit(
        SeldonianClassifier(constraints=["disparate_impact(g) >= 0.8", "FPR <= 0.3"], pos_label=1),
        BINARY,
        lambda p, d: (
            by_group(p, d).min() < 0.8 * by_group(p, d).max()
            or mean(p, d, (p.y == 0) * often_high(p)) > 0.3
        ),
        2000,
        seen=often_high,
    ),
    "fit: multiclass": Fit(
        SeldonianClassifier(LogisticRegression(), "PR_[2] <= 0.3"),
        BANDS,
        lambda p, d: mean(p, d) > 0.3,
        400,
    ),
    "fit: regression": Fit(
        SeldonianRegressor(Ridge(), "(Mean_Error | [g=1]) <= 0", y_range=(0, 1)),
        GRADES,
        lambda p, d: mean(p, d - p.y, p.g == 1) > 0,
        400,
    ),
    "fit: CVaRSQE": Fit(
        Line(Ridge(), f"CVaRSQE <= {TAIL_LIMIT}", y_range=(0, 1)),
        GRADES,
        lambda p, d: worst_tenth(p, (d - p.y) ** 2) > TAIL_LIMIT,
        2000,
    ),
}
