"""Fit a model, descend from its leaves or weights, and keep the best iterates."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.linear_model import LogisticRegression

from fairbound.core.walk import Reader
from fairbound.errors import Code, check_choice
from fairbound.models.guards import declares_directions
from fairbound.models.readers import LeafReader, class_positions
from fairbound.models.rules import untied
from fairbound.models.tuned import EnsembleReader, FeatureReader, as_leaf_model
from fairbound.models.wrapping import is_tree, unwrap
from fairbound.search.cells import Cells
from fairbound.search.interface import Candidate, Goal, Proposal
from fairbound.search.kkt.descent import Lagrangian, Tally, descend
from fairbound.search.kkt.settings import KKT, History
from fairbound.search.kkt.surfaces import LeafSurface, TreeSurface, WeightSurface
from fairbound.search.walks import Walks, plan_walks
from fairbound.tasks.sample import Sample

_MOST_VISITED = 50_000  # Rows that each step visits. One tree is counted, and has no limit.
# For a sequence: the standard errors to pass by, at some shares of the way through the descent.
_SCHEDULE = (0.0, 0.6, 1.0), (2.5, 2.5, -1.0)
# On many rows the second margin all but vanishes, beside the error of the rows that are visited and
# the luck of the best iterate. So from these numbers of safety rows, a single candidate aims to
# pass by these standard errors too, which then costs little. Under them the method is as published.
_SPARE = (30_000, 60_000), (0.0, 2.5)


def check_tunable(estimator: Any) -> None:
    """Raise unless the estimator ends in a model whose leaves or weights can be tuned."""
    final = unwrap(estimator)[1]
    if hasattr(final, "__sklearn_tags__") and is_regressor(final):
        raise Code.CONFLICTING_SETTINGS("`optimizer='kkt'` is for classification. Use 'auto'.")
    if declares_directions(estimator):
        problem = "moves leaves freely, and would break the estimator's monotone constraints"
        raise Code.CONFLICTING_SETTINGS(f"`optimizer='kkt'` {problem}. Use 'auto' to keep them.")
    if (model := as_leaf_model(final)) is not None:
        check_choice("leaf_scale", model.leaf_scale, ("probability", "logit"))
    elif not isinstance(final, LogisticRegression):
        raise Code.BAD_ESTIMATOR(
            f"`optimizer='kkt'` cannot tune this {type(final).__name__}: it needs weights, or "
            "leaves with one value each that the model exposes. Use a tree, a forest, bagging, "
            "GradientBoostingClassifier, LightGBM's or XGBoost's plain boosted trees or "
            "LogisticRegression; or `optimizer='auto'`, which takes any classifier."
        )


class KKTFamily:
    """The iterates of gradient descent from a fitted classifier."""

    def __init__(self, fitted: Any, training: Sample, settings: KKT) -> None:
        check_tunable(fitted)  # A search may have swapped the model for another.
        self.estimator, self._settings = fitted, settings
        self._training = training if is_tree(fitted) else training.take(slice(_MOST_VISITED))
        X, classes, final = self._training.X, training.classes, unwrap(fitted)[1]
        known = np.asarray(final.classes_).tolist()
        columns = np.array(class_positions(known, classes)), len(classes)
        self.surface: LeafSurface | WeightSurface
        if (model := as_leaf_model(final)) is None:
            self.reader: Reader = FeatureReader(fitted)
            self.surface = WeightSurface(final, self.reader.read(X), *columns)
        elif is_tree(fitted) and model is not final:
            self.reader = LeafReader(fitted)
            self.surface = TreeSurface(model, self.reader.read(X)[:, None], *columns)
        else:
            self.reader = EnsembleReader(fitted)
            self.surface = LeafSurface(model, self.reader.read(X), *columns)

    def propose(self, goal: Goal) -> Proposal:
        surface, settings, plans = self.surface, self._settings, goal.predictor.plans
        cells = Cells(self._training, goal.predictor)
        tally = Tally(cells, surface.kinds, randomized=goal.randomized)
        lagrangian, rows = Lagrangian(tally, goal), cells.rows
        start = settings._first_values(surface.fitted, probabilities=surface.probabilities)
        spare, at = np.interp(goal.safety_size, *_SPARE), surface.on(tally.rows)
        schedule = _SCHEDULE if goal.strategy.sequential else ((0.0,), (spare,))
        levels = np.interp(np.linspace(0, 1, settings.iterations + 1), *schedule)
        sums, multipliers, thetas = descend(surface.theta(start), at, lagrangian, levels, settings)
        values, moments = lagrangian.values(sums), tally.moments(sums)
        objective, stored = values[0], np.isin(np.arange(len(sums)), list(thetas))
        varied = stored & ~cells.is_constant(sums)
        allowed = varied if plans and varied.any() else stored
        if goal.strategy.sequential or not goal.predictor.checks:
            walks = plan_walks(goal, moments, rows, objective, lambda _: allowed, cells.fallback)
        else:  # The best iterate that is predicted to pass, or else the closest.
            z_score = goal.predictor.lowest(goal.predict(moments, rows).z_score)
            passing = allowed & (z_score >= min(spare, z_score[allowed].max()))
            best = int(np.where(passing, objective, np.inf).argmin())
            walks = Walks([best], z_score[[best]])

        errors = 1 - np.eye(cells.classes)
        costs = None if goal.randomized else errors + untied(errors)
        candidates = [
            Candidate(surface.rule(surface.values(thetas[i]), costs), objective[i], z_score)
            for i, z_score in zip(walks.order, walks.z_score, strict=True)
        ]
        texts = tuple(plan.constraint.text for plan in plans)
        history = History(objective, values[1:].T, multipliers, np.array(walks.order), texts)
        # The plain rule goes by what the objective charges for each decision, given each label.
        shares = (counts := cells.by_label()) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        plain = surface.rule(surface.fitted, shares @ (cells.table @ cells.objective_weights()))
        return Proposal(self.reader, candidates, plain, walks.back, walks.window, history)
