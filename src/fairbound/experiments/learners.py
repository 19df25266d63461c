"""The models and baselines of an experiment: how each is named, built and trained.

A learner has `check`, which raises if it cannot take a constraint, and `predict`, which trains on
the rows `drawn` from the pool. That gives labels, a frame of chances or numbers for the whole
table, or else the reason that there is no model.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from fairbound import MODELS, Code, InputError, Spec, make_estimator, named_model, seeded
from fairbound.errors import check_choice, check_keys
from fairbound.experiments.plotting import BASELINE
from fairbound.experiments.study import Study
from fairbound.words import versions

# These say what the problem is, so no model has its own.
_SHARED = {"pos_label", "y_range", "measures", "drop", "allow"}
_SHARED |= {"reward_range", "discount", "horizon"}
_METHOD = {f.name for f in fields(Spec)} - {*_SHARED, "constraints", "delta", "random_state"}
_GUESSES = {"uniform": "uniform", "weighted": "prior"}
_BOUNDS = ("difference_bound", "ratio_bound")
_MOMENTS = {
    "DemographicParity": {"PR", "NR"},
    "TruePositiveRateParity": {"TPR", "FNR"},
    "FalsePositiveRateParity": {"FPR", "TNR"},
    "EqualizedOdds": {"TPR", "FNR", "FPR", "TNR"},
    "ErrorRateParity": {"ERR", "ACC"},
}


class Certified(NamedTuple):
    """A Seldonian estimator that gets its constraint and its seed from the trial."""

    estimator: Any

    def check(self, study: Study, index: int) -> None:
        self._under(study.spec, index, 0).check(study.pool.data)

    def predict(self, study: Study, index: int, drawn: Any, seed: int) -> Any:
        model = self._under(study.spec, index, seed).fit(study.pool.data.take(drawn))
        return _predictions(model, study.data.X, randomized=True)

    def _under(self, spec: Spec, index: int, seed: int) -> Any:
        text, delta = spec.statements[index].text, spec.deltas[index]
        return clone(self.estimator).set_params(constraints=text, delta=delta, random_state=seed)


class Baseline(NamedTuple):
    """An estimator as it is. If `randomized`, decisions are drawn from its probabilities."""

    estimator: Any
    randomized: bool

    def check(self, study: Study, index: int) -> None:
        """It reads no constraint, so any will do, and one fit serves them all."""

    def predict(self, study: Study, index: int, drawn: Any, seed: int) -> Any:
        data = study.pool.data.take(drawn)
        model = seeded(self.estimator, seed).fit(study.select(data.X), data.y.to_numpy())
        return _predictions(model, study.select(study.data.X), randomized=self.randomized)


class Greedy(Baseline):
    """A policy with no constraint."""

    def predict(self, study: Study, index: int, drawn: Any, seed: int) -> Any:
        model = clone(self.estimator).set_params(random_state=seed)
        return _predictions(model.fit(study.pool.data.take(drawn)), study.data.X, randomized=True)


class Reduction:
    """Fairlearn's mixture of logistic regressions. It aims at the constraint, with no test."""

    def __init__(self, settings: dict[str, Any]) -> None:
        if not find_spec("fairlearn"):
            raise Code.NOT_AVAILABLE("This needs Fairlearn: pip install 'fairbound[fairlearn]'")
        check_keys(settings, (*_BOUNDS, "eps", "max_iter", "nu", "eta0"))
        self.bound = {key: settings.pop(key) for key in _BOUNDS if key in settings}
        self.settings, self.versions = settings, versions("fairlearn")  # Both enter a trial's key.

    def check(self, study: Study, index: int) -> None:
        _translate(study, index)

    def predict(self, study: Study, index: int, drawn: Any, seed: int) -> pd.DataFrame:
        from fairlearn import reductions

        pool, variables = study.pool, study.pool.constraints[index].variables
        name, bound = _translate(study, index)
        masks = np.array([variable.rows.group.mask for variable in variables])
        groups = np.unique(masks.T, axis=0, return_inverse=True)[1].ravel()[pool.profiles[drawn]]
        positive = next((v.classes[0] for v in variables if v.classes), 1)
        y = (pool.codes[drawn] == positive).astype(int)
        logistic = seeded(named_model("logistic"), seed)
        X = logistic[:-1].fit_transform(study.select(pool.data.take(drawn).X), y)
        moment = getattr(reductions, name)(**(self.bound or bound))
        mixture = reductions.ExponentiatedGradient(logistic[-1], moment, **self.settings)
        weights = mixture.fit(X, y, sensitive_features=groups).weights_
        X = logistic[:-1].transform(study.select(study.data.X))
        votes = (w * mixture.predictors_[i].predict(X) for i, w in weights.items() if w > 0)
        chance, labels = np.clip(sum(votes), 0, 1), np.array([1 - positive, positive])
        return pd.DataFrame(np.column_stack([1 - chance, chance]), columns=pool.task.decode(labels))


def _translate(study: Study, index: int) -> tuple[str, dict[str, float]]:
    """Fairlearn's name for a constraint, and the loosest bound there that implies ours.

    Fairlearn holds each group near the overall rate, where constraints compare groups.
    """
    pool, constraint = study.pool, study.pool.constraints[index]
    names = {variable.name for variable in constraint.variables}
    name = next((name for name, measures in _MOMENTS.items() if names <= measures), None)
    slack = np.linspace(0, 0.5, 5001)[1:]
    # A ratio, unlike a gap, stays as it is when all rates double.
    rates, doubled = (pool.extremes(constraint, ends) for ends in ((0.2, 0.3), (0.4, 0.6)))
    ratio = np.allclose(rates, doubled)
    near = (0.5 * (1 - slack), 0.5 / (1 - slack)) if ratio else (0.5 - slack, 0.5 + slack)
    worst = pool.extremes(constraint, near)
    allowed = slack[constraint.sign * (worst[constraint.sign > 0] - constraint.limit) <= 1e-9]
    groups = {variable.rows.group for variable in constraint.variables}
    if not (name and len(allowed) and len(groups) > 1 and len(pool.task.classes or ()) == 2):
        raise Code.CONFLICTING_SETTINGS(
            f"Leave fairlearn out of `baselines`: it cannot express {constraint.text!r}. It needs "
            "two classes, and a difference or ratio of PR, TPR, FPR or ERR between groups."
        )
    most = float(allowed.max())
    return name, {"ratio_bound": 1 - most} if ratio else {"difference_bound": most}


def _predictions(model: Any, X: Any, *, randomized: bool) -> Any:
    if hasattr(model, "certificate_") and not model.certificate_.passed:
        return "not certified"
    if randomized and hasattr(model, "predict_proba"):
        return pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    return np.asarray(model.predict(X))


def make_learners(models: Any, baselines: Any, spec: Spec) -> dict[str, Any]:
    """Learners by the names that they have in the results."""
    # What each trial sets is left out, so that another constraint changes no stored trial's key.
    spec = replace(spec, task=spec.target.kind, constraints=None, delta=Spec.delta)
    learners, roles = {}, {"models": ("", _certified), "baselines": (BASELINE, _baseline)}
    for (key, (suffix, make)), given in zip(roles.items(), (models, baselines), strict=True):
        for name, recipe in _named(given):
            if name + suffix in learners:
                raise Code.BAD_SETTING(f"`{key}` has {name!r} twice. Name each apart, in a table.")
            try:
                learners[name + suffix] = make(_as_recipe(name, recipe), spec)
            except InputError as error:
                raise InputError(error.code, f"In `{key}`, {name!r}: {error}") from None
    if not learners:
        raise Code.BAD_SETTING("`models` and `baselines` are empty. Name one, such as 'logistic'.")
    return learners


def _named(given: Any) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return [(str(name), recipe) for name, recipe in given.items()]
    items = given if isinstance(given, list | tuple) else [given]
    finals = [item.steps[-1][1] if hasattr(item, "steps") else item for item in items]
    names = [final if isinstance(final, str) else type(final).__name__ for final in finals]
    return list(zip(names, items, strict=True))


def _as_recipe(name: str, given: Any) -> Any:
    """An estimator, or settings that include the `kind` of model."""
    if isinstance(given, str | Mapping):
        return {"kind": given} if isinstance(given, str) else {"kind": name, **given}
    if isinstance(given, type) or not hasattr(given, "get_params"):
        raise Code.BAD_SETTING(f"{given!r} is no name, estimator or table of settings.")
    return given


def _certified(recipe: Any, spec: Spec) -> Any:
    if isinstance(recipe, dict):
        own = {key: recipe.pop(key) for key in recipe.keys() & _METHOD}
        return Certified(make_estimator(replace(spec, **own), str(recipe.pop("kind")), **recipe))
    made = make_estimator(spec, clone(recipe))
    if not hasattr(recipe, "forecast"):  # It is not Seldonian yet.
        return Certified(made)
    if not isinstance(recipe, type(made)):
        raise Code.BAD_ESTIMATOR(f"This experiment needs a {type(made).__name__}.")
    shared = {k: v for k in _SHARED if (v := getattr(made, k, None)) not in (None, ())}
    return Certified(clone(recipe).set_params(**shared))


def _baseline(recipe: Any, spec: Spec) -> Any:
    if spec.reward_range is not None:
        return Greedy(_certified(recipe, spec).estimator, True)
    if not isinstance(recipe, dict):
        # The probabilities of a Seldonian classifier are exactly those of its decisions.
        return Baseline(clone(recipe), spec.randomized or hasattr(recipe, "forecast"))
    guesses = {name: DummyClassifier(strategy=strategy) for name, strategy in _GUESSES.items()}
    dummies = {"mean": DummyRegressor()} if spec.target.reads_numbers else guesses
    kind = recipe.pop("kind")
    check_choice("kind", kind, [*MODELS, *dummies, "tuned-tree", "fairlearn"])
    if kind == "fairlearn":
        return Reduction(recipe)
    if kind in dummies:
        check_keys(recipe, ())
        return Baseline(dummies[kind], True)
    randomized = recipe.pop("randomized", spec.randomized)
    if kind != "tuned-tree":
        return Baseline(make_estimator(spec, kind, **recipe).estimator, randomized)
    tuning = Spec(task=spec.task, optimizer="kkt", randomized=randomized, random_state=None)
    return Baseline(make_estimator(tuning, "tree", **recipe), True)
