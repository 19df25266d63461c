"""The models and baselines of an experiment: how each is named, built and trained."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from fairbound import MODELS, Code, InputError, Spec, make_estimator, seeded
from fairbound.checks import check_choice, check_keys
from fairbound.experiments.draw import Draw
from fairbound.experiments.reductions import Reduction
from fairbound.experiments.results import BASELINE

# These say what the problem is, so no model has its own.
_SHARED = ("pos_label", "y_range", "measures", "drop", "allow")
_METHOD = {f.name for f in fields(Spec)} - {*_SHARED, "constraints", "delta", "random_state"}
_DUMMIES = {
    "classification": {
        "uniform": DummyClassifier(strategy="uniform"),
        "weighted": DummyClassifier(strategy="prior"),
    },
    "regression": {"mean": DummyRegressor()},
}


class NoSolution(Exception):
    """A trial returns no model, for the reason given."""


class Learner(Protocol):
    @property
    def reads_constraint(self) -> bool: ...
    def predict(self, draw: Draw) -> Any:
        """Train on the draw. Give labels, a frame of chances or numbers for the whole table."""


@dataclass(frozen=True)
class Certified:
    """A Seldonian estimator that gets its constraint and its seed from the trial."""

    estimator: Any
    reads_constraint: ClassVar[bool] = True

    def under(self, text: str, delta: float, seed: int) -> Any:
        return clone(self.estimator).set_params(constraints=text, delta=delta, random_state=seed)

    def predict(self, draw: Draw) -> Any:
        model = self.under(draw.constraint.text, draw.delta, draw.seed).fit(draw.data)
        return _predictions(model, draw.everyone, randomized=True)


@dataclass(frozen=True)
class Baseline:
    """An estimator as it is. If `randomized`, decisions are drawn from its probabilities."""

    estimator: Any
    randomized: bool
    reads_constraint: ClassVar[bool] = False

    def predict(self, draw: Draw) -> Any:
        model = seeded(self.estimator, draw.seed).fit(
            draw.select(draw.data.X), draw.data.y.to_numpy()
        )
        return _predictions(model, draw.select(draw.everyone), randomized=self.randomized)


def _predictions(model: Any, X: Any, *, randomized: bool) -> Any:
    if hasattr(model, "certificate_") and not model.certificate_.passed:
        raise NoSolution("not certified")
    if randomized and hasattr(model, "predict_proba"):
        return pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    return np.asarray(model.predict(X))


def make_learners(models: Any, baselines: Any, spec: Spec) -> dict[str, Learner]:
    """Learners by the names that they have in the results."""
    # What each trial sets is left out, so that another constraint changes no stored trial's key.
    spec = replace(spec, task=spec.target.kind, constraints=None, delta=Spec.delta)
    learners: dict[str, Learner] = {}
    for name, (key, recipe) in name_learners(models, baselines).items():
        try:
            learners[name] = (_certified if key == "models" else _baseline)(recipe, spec)
        except InputError as error:
            message = f"In `{key}`, {name.removesuffix(BASELINE)!r}: {error}"
            raise InputError(error.code, message) from None
    return learners


def name_learners(models: Any, baselines: Any) -> dict[str, tuple[str, Any]]:
    """Each name in the results, with the argument that it came from and its recipe."""
    named = {}
    for key, given, suffix in (("models", models, ""), ("baselines", baselines, BASELINE)):
        for name, recipe in _recipes(key, given):
            if name + suffix in named:
                raise Code.BAD_SETTING(f"`{key}` has {name!r} twice. Name each apart, in a table.")
            named[name + suffix] = key, recipe
    if not named:
        raise Code.BAD_SETTING("`models` and `baselines` are empty. Name one, such as 'logistic'.")
    return named


def _recipes(key: str, given: Any) -> Iterator[tuple[str, Any]]:
    """Each name, with an estimator or with settings that include the `kind` of model."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        items = given if isinstance(given, list | tuple) else [given]
        pairs = [(item if isinstance(item, str) else _default_name(item), item) for item in items]
    for name, recipe in pairs:
        if isinstance(recipe, str):
            yield str(name), {"kind": recipe}
        elif isinstance(recipe, Mapping) and isinstance(given, Mapping):
            yield str(name), {"kind": name, **recipe}
        elif hasattr(recipe, "get_params") and not isinstance(recipe, type):
            yield str(name), recipe
        else:
            raise Code.BAD_SETTING(
                f"`{key}` takes a list of names or scikit-learn estimators, or a table from names "
                f"to those or to settings; got {recipe!r}."
            )


def _default_name(estimator: Any) -> str:
    return type(estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator).__name__


def _certified(recipe: Any, spec: Spec) -> Learner:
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


def _baseline(recipe: Any, spec: Spec) -> Learner:
    if not isinstance(recipe, dict):
        # The probabilities of a Seldonian classifier are exactly those of its decisions.
        return Baseline(clone(recipe), spec.randomized or hasattr(recipe, "forecast"))
    dummies, kind = _DUMMIES[spec.target.kind], recipe.pop("kind")
    check_choice("kind", kind, [*MODELS, *dummies, "tuned-tree", "fairlearn"])
    if kind == "fairlearn":
        return Reduction.of(recipe)
    if kind in dummies:
        check_keys(recipe, ())
        return Baseline(dummies[kind], True)
    randomized = recipe.pop("randomized", spec.randomized)
    if kind != "tuned-tree":
        return Baseline(make_estimator(spec, kind, **recipe).estimator, randomized)
    tuning = Spec(task=spec.task, optimizer="kkt", randomized=randomized, random_state=None)
    return Baseline(make_estimator(tuning, "tree", **recipe), True)
