"""Ready-made models, and estimators for any settings."""

from typing import Any

from sklearn.pipeline import Pipeline

from fairbound.errors import as_tuple
from fairbound.estimators.policy import SeldonianPolicy
from fairbound.estimators.supervised import SeldonianClassifier, SeldonianRegressor
from fairbound.models.named import ready_model
from fairbound.tasks.spec import Spec

_ESTIMATORS = SeldonianClassifier, SeldonianRegressor, SeldonianPolicy


def make_estimator(spec: Spec, model: Any = None, /, **settings: Any) -> Any:
    """The estimator for a `Spec`'s task, around a `model` of your own or a ready-made one.

    Examples
    --------
    >>> make_estimator(Spec(constraints="Mean_Error <= 1"), "tree", max_depth=2).estimator[-1]
    DecisionTreeRegressor(max_depth=2)
    """
    kind = spec.target.kind
    if kind == "policy" and model == "boosted" and not settings:
        model = None  # Its own default is a table where there are few states.
    elif isinstance(model, str):
        model = ready_model("regression" if kind == "policy" else kind, model, settings)
    made = next(each for each in _ESTIMATORS if each._task.kind == kind)(model)
    own = {"estimator": model, "constraints": list(as_tuple(spec.constraints)) or None}
    given = vars(spec) | own | {"minimize": spec.minimize or made.minimize}
    return made.set_params(**{name: given[name] for name in made.get_params(deep=False)})


def named_model(name: str, *, regression: bool = False, **settings: Any) -> Pipeline:
    """A pipeline that encodes text and missing values, and ends in the named model.

    Parameters
    ----------
    name : {"boosted", "scorecard", "tree", "forest", "logistic", "linear", "lightgbm", "xgboost"}
        Boosted trees on an additive model, points for bands, a tree of depth 5, 50 such trees, or
        a linear model, which is logistic regression for classes and ridge regression for numbers.
        The last two are those libraries' own models, and need them installed.
    regression : bool
        Whether the target is a number.
    **settings
        Parameters of the final model, such as ``max_depth=8``.

    Examples
    --------
    >>> named_model("tree", max_depth=3)[-1]
    DecisionTreeClassifier(max_depth=3)
    """
    return ready_model("regression" if regression else "classification", name, settings)
