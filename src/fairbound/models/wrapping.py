"""Look inside scikit-learn's pipelines, searches and frozen estimators."""

from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree

from fairbound.models.encoding import TableEncoder
from fairbound.models.scorecard import Scorecard


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy, in which every part that has no seed has this one."""
    copy = clone(estimator)
    if isinstance(copy, FrozenEstimator):
        return copy
    settings = copy.get_params()
    for splitter in (part for part in settings.values() if hasattr(part, "get_n_splits")):
        if getattr(splitter, "random_state", seed) is None:
            splitter.random_state = seed
    unset = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
    # Rows are read more than once, so no step may overwrite them.
    in_place = [k for k, v in settings.items() if k.endswith(("copy", "copy_X")) and v is False]
    return copy.set_params(**dict.fromkeys(unset, seed), **dict.fromkeys(in_place, True))


def active_steps(pipeline: Any) -> list[Any]:
    """The steps of a pipeline that do something."""
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """The transformers and the final model inside pipelines, searches and frozen estimators."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if type(estimator) is Pipeline:
        steps = active_steps(estimator)
        later, final = unwrap(steps[-1])
        return [*steps[:-1], *later], final
    if type(estimator).__name__.endswith("SearchCV") and hasattr(estimator, "estimator"):
        return unwrap(getattr(estimator, "best_estimator_", estimator.estimator))
    return [], estimator


def transform(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The final model of a fitted estimator, and the features that it gets for X."""
    steps, final = unwrap(estimator)
    for step in steps:
        X = step.transform(X)
    return final, X


def takes_raw_tables(estimator: Any) -> bool:
    """Whether this is a ready-made model, whose first step encodes whatever it is given."""
    steps, final = unwrap(estimator)
    return isinstance([*steps, final][0], TableEncoder | Scorecard) and not has_frozen_model(
        estimator
    )


def is_tree(estimator: Any) -> bool:
    return isinstance(unwrap(estimator)[1], BaseDecisionTree)


def is_linear(estimator: Any) -> bool:
    final = type(unwrap(estimator)[1])
    module, name = final.__module__, final.__name__
    return module.startswith("sklearn.linear_model") or name.startswith("Linear")


def has_frozen_model(estimator: Any) -> bool:
    return isinstance(estimator, FrozenEstimator) or any(
        isinstance(value, FrozenEstimator) for value in estimator.get_params().values()
    )
