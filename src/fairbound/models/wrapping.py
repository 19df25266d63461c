"""Look inside scikit-learn's pipelines, searches and frozen estimators."""

from typing import Any

_STOCK = ("sklearn.", "lightgbm.", "xgboost.", "fairbound.")


def is_a(thing: Any, *names: str) -> bool:
    """Like `isinstance`, by the names of classes, so that no library need be imported."""
    return any(kind.__name__ in names for kind in type(thing).__mro__)


def stock_name(thing: Any) -> str:
    """The name of its class, unless that is the user's: a subclass may work in some other way."""
    return type(thing).__name__ if type(thing).__module__.startswith(_STOCK) else ""


def library_of(model: Any) -> str:
    """The boosting library that a model comes from, if any."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next(iter(packages & {"lightgbm", "xgboost"}), "")


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy, in which every part that has no seed has this one."""
    from sklearn.base import clone

    copy = clone(estimator)
    if is_a(copy, "FrozenEstimator"):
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
    if is_a(estimator, "FrozenEstimator"):
        return unwrap(estimator.estimator)
    if stock_name(estimator) == "Pipeline":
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
    return is_a([*steps, final][0], "TableEncoder", "Scorecard") and not has_frozen_model(estimator)


def is_tree(estimator: Any) -> bool:
    return is_a(unwrap(estimator)[1], "BaseDecisionTree")


def is_linear(estimator: Any) -> bool:
    final = type(unwrap(estimator)[1])
    module, name = final.__module__, final.__name__
    return module.startswith("sklearn.linear_model") or name.startswith("Linear")


def has_frozen_model(estimator: Any) -> bool:
    return any(is_a(p, "FrozenEstimator") for p in (estimator, *estimator.get_params().values()))
