"""Rules for any regressor: shift and rescale its predictions by what features reveal of groups.

Under constraints on mean errors, the prediction with the least squared error is the plain one
plus a weighted sum of the groups' chances. The rules span that, and a slope for each group too.
A linear model stays linear, and a tree stays a tree with tuned leaf values.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from fairbound.core.evidence import Evidence, Outputs, best_cutoff
from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule
from fairbound.models.membership import MEMBERSHIP_ROWS, fit_membership
from fairbound.models.readers import BasisReader, LeafReader, model_predictions
from fairbound.models.rules import LeafValues, LinearRule
from fairbound.models.wrapping import is_linear, is_tree, transform
from fairbound.search.fitting import fit_and_score
from fairbound.search.interface import Candidate, Goal, Proposal
from fairbound.search.margins import Moments, observed_moments, term_values
from fairbound.search.sequence import levels, pick, score
from fairbound.search.shrinkage import Nodes
from fairbound.tasks.sample import Sample

_MOST_ROWS = 20_000
_STAY = 1e-3  # A slight pull towards the plain model, which settles directions that do not matter.


class RegressionFamily:
    """Rules on a regressor's predictions. If `blind`, only one shift and one slope are tuned."""

    def __init__(self, estimator: Any, training: Sample, *, blind: bool) -> None:
        self.estimator, counted, honest = fit_and_score(
            estimator, training, lambda fitted, X: model_predictions(*transform(fitted, X))
        )
        self._counted, honest = counted.take(slice(_MOST_ROWS)), honest[:_MOST_ROWS]
        self._centre, self._scale = float(training.y.mean()), float(training.y.std()) or 1.0
        final, features = transform(self.estimator, self._counted.X)
        membership = groups = self._nodes = None
        if is_tree(self.estimator):
            self.reader: Reader = LeafReader(self.estimator)
            leaves = self.reader.read(training.X)
            shares = Nodes(final.tree_, leaves).shares(training.membership())
            if blind:
                shares = shares[:, :0]
            basis = BasisReader(None, self._centre, self._scale, slopes=True)
            self._nodes = basis.combine(final.tree_.value[:, 0, 0], shares)
            groups = shares[final.apply(features)]
        else:
            if not blind:
                sample = training.take(slice(MEMBERSHIP_ROWS))
                known = transform(self.estimator, sample.X)[1]
                no_labels = np.empty((len(sample.y), 0))
                membership = fit_membership(known, sample.membership(), no_labels)
                groups = membership.predict(features).T if membership else None
            slopes = not is_linear(self.estimator)
            basis = BasisReader(self.estimator, self._centre, self._scale, membership, slopes)
            self.reader = basis
        self._basis = basis.combine(honest, groups)

    def propose(self, goal: Goal) -> Proposal:
        search = _Search(self._basis * self._scale, self._counted, goal, self._scale)
        point = np.zeros(self._basis.shape[1])
        point[:2] = self._centre / self._scale, 1.0
        points = [search.improve(point, None)]
        for level in reversed(levels(goal) if goal.strategy.sequential else (0.02,) * 3):
            if goal.predictor.checks and search.z_score(points[-1]) < level:
                points.append(search.improve(points[-1], level + 0.05))
        objective = np.array([search.objective(point) for point in points])
        z_score = np.array([search.z_score(point) for point in points])
        chosen = pick(goal, z_score, objective, np.ones(len(points), bool))
        return Proposal(
            [Candidate(self._rule(points[i]), objective[i], z_score[i]) for i in chosen],
            self._rule(points[0]),
        )

    def _rule(self, point: Array) -> Rule:
        rule = LinearRule(point * self._scale, np.array(self._counted.rows.target.limits))
        return rule if self._nodes is None else LeafValues(rule.decide(self._nodes))


class _Search:
    """Sequential quadratic programming on the weights, with margins held at their last value."""

    def __init__(self, basis: Array, training: Sample, goal: Goal, scale: float) -> None:
        self.basis, self.training, self.goal, self.step = basis, training, goal, 1e-6 * scale
        self._last: tuple[bytes, Array, Array] | None = None
        # Losses count in units of a poor model's, so that no move costs more than a standard error
        # of slack. The model's own loss would not do: near zero, it makes giving up cheaper.
        offset, slope = np.eye(2, basis.shape[1])
        constant = offset * training.y.mean() / scale
        poor = (constant, constant + offset / 2, constant + slope)
        self.unit = max(abs(self.objective(point)) for point in poor) or 1.0

    def _evidence(self, scores: Array, tails: Any = None) -> Evidence:
        predictions = np.clip(scores, *self.training.rows.target.limits)
        outputs = Outputs(predictions, own=self.training.own(predictions), tails=tails or {})
        return Evidence(self.training.rows, outputs)

    def _best_cutoffs(self, evidence: Evidence) -> dict[Any, float]:
        """For each CVaRSQE, the cut-off that is best on these rows."""
        return {v: best_cutoff(evidence.values(v)) for v in self.goal.predictor.variables if v.tail}

    def _moments(self, point: Array) -> Moments:
        return observed_moments(self._evidence(self.basis @ point), self.goal.predictor.terms)

    def objective(self, point: Array) -> float:
        return float(self.goal.predictor.objective_values(self._means(point)[0])[0])

    def z_score(self, point: Array) -> float:
        if not self.goal.predictor.checks:
            return np.inf
        return float(score(self.goal, self.goal.predict(self._moments(point), len(self.basis)))[0])

    def _means(self, point: Array) -> tuple[Array, Array]:
        """Each term's mean, and its gradient in the weights."""
        if self._last is None or self._last[0] != point.tobytes():
            scores, terms = self.basis @ point, self.goal.predictor.terms
            tails = self._best_cutoffs(self._evidence(scores))
            here, there = self._evidence(scores, tails), self._evidence(scores + self.step, tails)
            means, gradient = np.zeros((len(terms), 1)), np.zeros((len(terms), len(point)))
            for index, term in enumerate(terms):
                if len(found := here.find(term.rows)):
                    values = term_values(here, term)
                    slopes = (term_values(there, term) - values) / self.step
                    means[index] = values.mean()
                    gradient[index] = slopes @ self.basis.take(found, axis=0) / len(found)
            self._last = point.tobytes(), means, gradient
        return self._last[1:]

    def improve(self, start: Array, level: float | None) -> Array:
        """The best weights at a z-score. None tunes shift and slope with no constraint.

        The last unknown is a slack, in standard errors, for levels that cannot be reached.
        """
        predictor, unit = self.goal.predictor, self.unit
        free = 2 if level is None else len(start)  # How many of the weights may move.

        def weights(unknowns: Array) -> Array:
            return np.concatenate([unknowns[:-1], start[free:]])

        def loss(unknowns: Array) -> tuple[float, Array]:
            means, gradient = self._means(weights(unknowns))
            moved = unknowns[:-1] - start[:free]
            value = predictor.objective_values(means)[0] / unit + _STAY * moved @ moved
            slope = predictor.slopes(means)[0] @ gradient[:, :free] / unit + 2 * _STAY * moved
            return value + unknowns[-1], np.append(slope, 1.0)

        constraints, slack = [], 0.0
        if level is not None:
            prediction = self.goal.predict(self._moments(start), len(self.basis))
            checks = predictor.required(prediction.z_score[:, 0])
            error = np.maximum(prediction.error[checks], 1e-9)
            slack = max(level - prediction.z_score[checks].min(), 0.0)

            def spare(unknowns: Array) -> Array:
                values = predictor.values(self._means(weights(unknowns))[0])
                return np.asarray(
                    -((values + prediction.margin)[checks] / error)[:, 0] - level + unknowns[-1]
                )

            def spare_slopes(unknowns: Array) -> Array:
                means, gradient = self._means(weights(unknowns))
                slopes = predictor.slopes(means)[1][checks] @ gradient / error
                return np.column_stack([-slopes, np.ones(len(checks))])

            constraints = [{"type": "ineq", "fun": spare, "jac": spare_slopes}]
        result = minimize(
            loss,
            np.append(start[:free], slack),
            jac=True,
            method="SLSQP",
            bounds=[(None, None)] * free + [(0, None)],
            constraints=constraints,
            options={"maxiter": 25, "ftol": 1e-5},
        )
        return weights(result.x) if np.isfinite(result.x).all() else start
