"""Rules for any regressor: shift and rescale its predictions, and add points.

Under constraints on mean errors, the prediction with the least squared error is the plain one
plus a weighted sum of the groups' chances, which the points stand for. A linear model stays linear,
and a tree stays a tree with tuned leaf values.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from fairbound.core.evidence import Evidence, Outputs, best_cutoff
from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule
from fairbound.models.directions import declares_directions
from fairbound.models.points import PointsReader
from fairbound.models.readers import BasisReader, LeafReader, model_predictions
from fairbound.models.rules import LeafValues, LinearRule
from fairbound.models.wrapping import is_tree, transform
from fairbound.search.adjusting import Adjuster, guide_for
from fairbound.search.fitting import fit_and_score
from fairbound.search.interface import Candidate, Goal, Proposal
from fairbound.search.margins import Moments, observed_moments, term_values
from fairbound.search.sequence import levels
from fairbound.search.shrinkage import Nodes
from fairbound.search.walks import easy_checks, plan_walks
from fairbound.tasks.sample import Sample

_MOST_ROWS = 20_000
_STAY = 1e-3  # A slight pull towards the plain model, which settles directions that do not matter.
_SURE = 4.0
_STRETCHES = (0.5, 1.0, 2.0, 4.0)


class RegressionFamily:
    """Rules on a regressor's predictions. If `blind`, only one shift and one slope are tuned."""

    def __init__(self, estimator: Any, training: Sample, *, blind: bool) -> None:
        guide = None if blind else guide_for(estimator, training)
        self.estimator, counted, honest = fit_and_score(
            estimator, training, lambda fitted, X: model_predictions(*transform(fitted, X)), guide
        )
        self._counted, honest = counted.take(slice(_MOST_ROWS)), honest[:_MOST_ROWS]
        y = training.labelled.y
        self._centre, self._scale = float(y.mean()), float(y.std()) or 1.0
        self._adjuster = self._nodes = groups = None
        leafy = is_tree(self.estimator) and not declares_directions(self.estimator)
        basis = BasisReader(None, self._centre, self._scale, slopes=leafy)
        if leafy:
            final, features = transform(self.estimator, self._counted.X)
            leaves = LeafReader(self.estimator).read(training.X)
            shares = Nodes(final.tree_, leaves).shares(training.membership())[
                :, : 0 if blind else None
            ]
            self._nodes = basis.combine(final.tree_.value[:, 0, 0], shares)
            groups = shares[final.apply(features)]
        elif not blind:
            self._adjuster = adjuster = Adjuster.of(self.estimator, guide, self._counted, honest)
            groups = (adjuster.design @ adjuster.groups) if adjuster else None
        self._basis = basis.combine(honest, groups)

    def propose(self, goal: Goal) -> Proposal:
        search = _Search(self._basis * self._scale, self._counted, goal, self._scale)
        points, adjuster = search.path(self._centre / self._scale), self._adjuster
        tables = None if adjuster is None else adjuster.groups * self._scale
        if adjuster and tables is not None and len(points) > 1:
            wanted = [(tables @ point[2:], max(point[1], 1e-3)) for point in points]
            if not all(np.allclose(adjuster.allowed(*pair), pair[0]) for pair in wanted):
                # Tables that reverse nothing still do not when mixed, so search among mixtures.
                ends = dict.fromkeys([1, len(points) // 2, len(points) - 1])
                stretched = (
                    wanted[i][0] * s / max(wanted[i][1], 0.3) for i in ends for s in _STRETCHES
                )
                tables = np.column_stack([adjuster.allowed(table) for table in stretched])
                basis = np.hstack([search.basis[:, :2], (adjuster.design @ tables)])
                search = _Search(basis, self._counted, goal, self._scale, mixing=True)
                points = search.path(self._centre / self._scale)

        objective = np.array([search.objective(point) for point in points])
        moments = Moments(*np.concatenate([search.moments(point) for point in points], axis=2))
        every = np.ones(len(points), bool)
        walks = plan_walks(
            goal, moments, len(self._basis), objective, lambda _: every, search.constant
        )
        limits, chosen = np.array(self._counted.rows.target.limits), [*walks.order, 0]
        reader: Reader = LeafReader(self.estimator)
        if self._nodes is not None:
            values = (self._nodes @ points[i] * self._scale for i in chosen)
            rules: list[Rule] = [LeafValues(each.clip(*limits)) for each in values]
        else:
            picked, reader = np.array(points)[chosen], PointsReader(self.estimator, None)
            weights = np.column_stack([picked[:, :2] @ [self._scale, -self._centre], picked[:, 1]])
            if adjuster and tables is not None:
                reader = PointsReader(
                    self.estimator, None, None, adjuster.basis, tables @ picked[:, 2:].T
                )
                weights = np.hstack([weights, np.eye(len(chosen))])
            rules = [LinearRule(each, limits) for each in weights]
        candidates = list(map(Candidate, rules, objective[walks.order], walks.z_score))
        return Proposal(reader, candidates, rules[-1], walks.back, walks.window)


class _Search:
    """Sequential quadratic programming on the weights, with margins held at their last value."""

    def __init__(
        self, basis: Array, training: Sample, goal: Goal, scale: float, *, mixing: bool = False
    ) -> None:
        """With `mixing`, the weights of points are from 0, and add up to no more than the slope."""
        self.mixing, self._rows = mixing, replace(training.rows, counts=training.weights)
        self.basis, self.training, self.goal, self.step = basis, training, goal, 1e-6 * scale
        self._last: tuple[bytes, Array, Array] | None = None
        # Losses count in units of a poor model's, so that no move costs more than a standard error
        # of slack. The model's own loss would not do: near zero, it makes giving up cheaper.
        offset, slope = np.eye(2, basis.shape[1])
        constant = offset * training.labelled.y.mean() / scale
        poor = (constant, constant + offset / 2, constant + slope)
        self.unit = max(abs(self.objective(point)) for point in poor) or 1.0
        self.constant = self.objective(constant)

    def path(self, centre: float) -> list[Array]:
        """The plain rule, and ever surer ones: on every check and, if need be, on one side."""
        plain = self.improve(np.append([centre, 1.0], np.zeros(self.basis.shape[1] - 2)), None)
        points, goal = [plain], self.goal
        if not goal.predictor.checks:
            return points
        back = easy_checks(goal, self._scores(plain)[:, 0])
        for skipped in (np.zeros_like(back), back):
            last = plain
            for level in reversed(levels(goal) if goal.strategy.sequential else (0.02,) * 3):
                if self.z_score(last, skipped) < level:
                    points.append(last := self.improve(last, level + 0.05, skipped))
            if self.z_score(last, skipped) > _SURE or not (goal.strategy.sequential and back.any()):
                break
        return points

    def _evidence(self, scores: Array, tails: Any = None) -> Evidence:
        predictions = np.clip(scores, *self.training.rows.target.limits)
        outputs = Outputs(predictions, own=self.training.own(predictions), tails=tails or {})
        return Evidence(self._rows, outputs)

    def _best_cutoffs(self, evidence: Evidence) -> dict[Any, float]:
        """For each CVaRSQE, the cut-off that is best on these rows."""
        return {v: best_cutoff(evidence.values(v)) for v in self.goal.predictor.variables if v.tail}

    def moments(self, point: Array) -> Moments:
        return observed_moments(self._evidence(self.basis @ point), self.goal.predictor.terms)

    def objective(self, point: Array) -> float:
        return float(self.goal.predictor.objective_values(self._means(point)[0])[0])

    def _scores(self, point: Array) -> Array:
        return self.goal.predict(self.moments(point), len(self.basis)).z_score

    def z_score(self, point: Array, skipped: Array) -> float:
        scores, predictor = (
            np.where(skipped[:, None], np.inf, self._scores(point)),
            self.goal.predictor,
        )
        return float(
            (predictor.joint if self.goal.strategy.sequential else predictor.lowest)(scores)[0]
        )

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
                    mass = (
                        np.ones(len(found))
                        if self._rows.counts is None
                        else self._rows.counts[found]
                    )
                    means[index] = values @ mass / mass.sum()
                    gradient[index] = slopes * mass @ self.basis.take(found, axis=0) / mass.sum()
            self._last = point.tobytes(), means, gradient
        return self._last[1:]

    def improve(self, start: Array, level: float | None, skipped: Any = ()) -> Array:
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

        constraints, slack = list[Any](), 0.0
        if level is not None:
            prediction = self.goal.predict(self.moments(start), len(self.basis))
            checks = [i for i in predictor.required(prediction.z_score[:, 0]) if not skipped[i]]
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
        if self.mixing and level is not None:
            left = np.array([0.0, 1.0, *[-1.0] * (free - 2), 0.0])
            constraints += [{"type": "ineq", "fun": left.__matmul__, "jac": lambda _: left}]
        result = minimize(
            loss,
            np.append(start[:free], slack),
            jac=True,
            method="SLSQP",
            bounds=[
                (None, None),
                (0, None),
                *[(0 if self.mixing else None, None)] * (free - 2),
                (0, None),
            ],
            constraints=constraints,
            options={"maxiter": 25, "ftol": 1e-5},
        )
        point = weights(result.x) if np.isfinite(result.x).all() else start
        if self.mixing:  # The solver may end a little outside its constraints.
            point[2:] = point[2:].clip(0)
            point[1] = max(point[1], point[2:].sum())
        return point
