"""Rules for any regressor: shift and rescale its predictions, and add points.

Under constraints on mean errors, the prediction with the least squared error is the plain one
plus a weighted sum of the groups' chances, which the points stand for. A linear model stays linear,
and a tree stays a tree with tuned leaf values.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from fairbound.core.evidence import Evidence, Outputs, best_cutoff
from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule
from fairbound.models.guards import declares_directions
from fairbound.models.readers import LeafReader, model_predictions
from fairbound.models.rules import LeafValues, LinearRule, PointsReader
from fairbound.models.wrapping import is_tree, transform
from fairbound.search.adjusting import adjuster_for, guide_for
from fairbound.search.fitting import fit_and_score
from fairbound.search.interface import Candidate, Goal, Proposal
from fairbound.search.leaves import Nodes
from fairbound.search.margins import Moments, Prediction, observed_moments, term_values
from fairbound.search.walks import easy_checks, levels, plan_walks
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
            estimator, training, lambda *both: model_predictions(*transform(*both)), guide
        )
        self._counted, honest = counted.take(slice(_MOST_ROWS)), honest[:_MOST_ROWS]
        y = training.labelled.y
        self._centre, self._scale = float(y.mean()), float(y.std()) or 1.0
        self._adjuster = self._nodes = None
        self._basis = self._columns(honest)
        if is_tree(self.estimator) and not declares_directions(self.estimator):
            tree, features = transform(self.estimator, self._counted.X)
            nodes = Nodes(tree.tree_, LeafReader(self.estimator).read(training.X))
            shares = nodes.shares(training.membership())[:, : 0 if blind else None]
            self._nodes = self._columns(tree.tree_.value[:, 0, 0], shares.T)
            self._basis = self._columns(honest, shares[tree.apply(features)].T)
        elif not blind and (found := adjuster_for(self.estimator, guide, self._counted, honest)):
            self._adjuster, points = found, found.design @ found.groups * self._scale
            self._basis = np.hstack([self._basis, points])

    def _columns(self, predictions: Array, shares: Any = ()) -> Array:
        """What a shift and a slope add: for everyone, and then for each group by its share."""
        both = np.column_stack([np.full(len(predictions), self._scale), predictions - self._centre])
        return np.hstack([both, *(both * share[:, None] for share in shares)])

    def propose(self, goal: Goal) -> Proposal:
        search, adjuster = _Search(self._basis, self._counted, goal, -np.inf), self._adjuster
        points = search.path(centre := self._centre / self._scale)
        slopes = points[:, 1]
        if adjuster:
            tables = adjuster.groups * self._scale
            wanted = [(tables @ point[2:], max(point[1], 1e-3)) for point in points]
            if not all(np.allclose(adjuster.allowed(*pair), pair[0]) for pair in wanted[1:]):
                # Scores that reverse nothing still do not when mixed, so search among mixtures.
                ends = (wanted[i] for i in dict.fromkeys([1, len(points) // 2, len(points) - 1]))
                stretched = (end * s / max(slope, 0.3) for end, slope in ends for s in _STRETCHES)
                tables = np.column_stack([adjuster.allowed(table) for table in stretched])
                scores = self._basis[:, 1:2] + adjuster.design @ tables
                search = _Search(np.hstack([self._basis[:, :2], scores]), self._counted, goal, 0.0)
                points = search.path(centre)
                slopes = points[:, 1:].sum(axis=1)

        moments = Moments(*np.concatenate([search.moments(point) for point in points], axis=2))
        objective, every = goal.predictor.objective_values(moments.mean), np.ones(len(points), bool)
        walks = plan_walks(goal, moments, search.rows, objective, lambda _: every, search.constant)
        limits, chosen = np.array(self._counted.rows.target.limits), [*walks.order, 0]
        reader: Reader = LeafReader(self.estimator)
        if (nodes := self._nodes) is not None:
            rules: list[Rule] = [LeafValues((nodes @ p).clip(*limits)) for p in points[chosen]]
        else:
            added = (adjuster.basis, tables @ points[chosen, 2:].T) if adjuster else ()
            reader = PointsReader(self.estimator, None, None, *added)
            own = np.column_stack([points[:, 0] * self._scale - slopes * self._centre, slopes])
            weights = np.hstack([own[chosen], np.eye(len(chosen), len(chosen) if added else 0)])
            rules = [LinearRule(each, limits) for each in weights]
        candidates = list(map(Candidate, rules, objective[walks.order], walks.z_score))
        tried = moments, objective, search.rows
        return Proposal(reader, candidates, rules[-1], walks.back, walks.window, pool=tried)


class _Search:
    """Sequential quadratic programming on the weights, with margins held at their last value.

    The weights are of a shift, of a slope that is never negative, and of others from `least` up.
    """

    def __init__(self, basis: Array, training: Sample, goal: Goal, least: float) -> None:
        self.basis, self.training, self.goal, self.rows = basis, training, goal, len(basis)
        self._rows, self._least = replace(training.rows, counts=training.weights), least
        self._mass = np.ones(len(basis)) if training.weights is None else training.weights
        # Losses count in units of a poor model's, so that no move costs more than a standard error
        # of slack. The model's own loss would not do: near zero, it makes giving up cheaper.
        offset, slope = np.eye(2, basis.shape[1])
        constant = offset * training.labelled.y.mean() / basis[0, 0]
        poor = [self.moments(constant + move).mean for move in (0, offset / 2, slope)]
        losses = goal.predictor.objective_values(np.hstack(poor))
        self.constant, self._unit = float(losses[0]), np.abs(losses).max() or 1.0

    def path(self, centre: float) -> Array:
        """The plain rule, and ever surer ones: on every check and, if need be, on one side."""
        goal, sequential = self.goal, self.goal.strategy.sequential
        points = [plain := self._improve(np.append([centre, 1], 0 * self.basis[0, 2:]), None)]
        if not goal.predictor.checks:
            return np.array(points)
        combine = goal.predictor.joint if sequential else goal.predictor.lowest
        first = goal.predict(self.moments(plain), self.rows)
        back = easy_checks(goal, first.z_score[:, 0])
        for skipped in (np.zeros_like(back), back):
            last, seen = plain, first
            for level in reversed(levels(goal) if sequential else (0.02,) * 3):
                if combine(np.where(skipped[:, None], np.inf, seen.z_score))[0] < level:
                    required = goal.predictor.required(seen.z_score[:, 0])
                    aimed = [check for check in required if not skipped[check]]
                    last = self._improve(last, (aimed, seen, level + 0.05))
                    seen = goal.predict(self.moments(last), self.rows)
                    points.append(last)
            if combine(seen.z_score)[0] > _SURE or not (sequential and back.any()):
                break
        return np.array(points)

    def moments(self, point: Array) -> Moments:
        return observed_moments(self._evidence(self.basis @ point, {}), self.goal.predictor.terms)

    def _evidence(self, scores: Array, tails: Any) -> Evidence:
        outputs = np.clip(scores, *self._rows.target.limits)
        return Evidence(self._rows, Outputs(outputs, own=self.training.own(outputs), tails=tails))

    def _means(self, point: Array) -> tuple[Array, Array]:
        """Each term's mean, and its gradient in the weights."""
        predictor, step = self.goal.predictor, 1e-6 * self.basis[0, 0]
        here = self._evidence(scores := self.basis @ point, {})
        tails = {v: best_cutoff(here.values(v)) for v in predictor.variables if v.tail}
        there, table = self._evidence(scores + step, tails), []
        for term in predictor.terms:
            found, values = here.find(term.rows), term_values(here, term)
            mass = self._mass[found] / self._mass[found].sum()
            slopes = (term_values(there, term) - values) / step * mass
            table.append([values @ mass, *(slopes @ self.basis.take(found, axis=0))])
        return np.array(table)[:, :1], np.array(table)[:, 1:]

    def _improve(self, start: Array, aim: tuple[list[int], Prediction, float] | None) -> Array:
        """The best weights at which some checks reach a z-score; or else the best shift and slope.

        The last unknown is a slack, in standard errors, for levels that cannot be reached.
        """
        predictor = self.goal.predictor
        checks, seen, level = aim or ([], Prediction(*np.empty((3, 0, 1))), 0.0)
        margin, error = seen.margin[checks], np.maximum(seen.error[checks], 1e-9)

        @lru_cache(1)
        def at(*unknowns: float) -> tuple[tuple[float, Array], Array, Array]:
            """The loss and its gradient; what each check has to spare; the gradients of that."""
            point, slack = np.array(unknowns[:-1]), unknowns[-1]
            (means, gradient), moved = self._means(point), point - start
            of_loss, of_checks = (slopes @ gradient for slopes in predictor.slopes(means))
            loss = predictor.objective_values(means)[0] / self._unit + _STAY * moved @ moved + slack
            spare = slack - level - (predictor.values(means)[checks] + margin) / error
            slopes = np.column_stack([-of_checks[checks] / error, np.ones(len(checks))])
            of_unknowns = np.append(of_loss / self._unit + 2 * _STAY * moved, 1)
            return (loss, of_unknowns), spare[:, 0], slopes

        others, ends = len(start) - 2, (self._least, np.inf) if aim else (0, 0)
        lowest = np.array([-np.inf, 0, *[ends[0]] * others, 0])
        found = minimize(
            lambda x: at(*x)[0],
            np.append(start, (level - seen.z_score[checks]).max(initial=0)),
            jac=True,
            method="SLSQP",
            bounds=Bounds(lowest, [np.inf, np.inf, *[ends[1]] * others, np.inf]),
            constraints={"type": "ineq", "fun": lambda x: at(*x)[1], "jac": lambda x: at(*x)[2]},
            options={"maxiter": 25, "ftol": 1e-6},
        ).x
        # The solver may end a little outside its bounds, and a direction would then be reversed.
        return np.maximum(found, lowest)[:-1] if np.isfinite(found).all() else start
