"""Ready-made models that take a raw table."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from sklearn.pipeline import Pipeline

from fairbound.checks import check_keys
from fairbound.errors import Code
from fairbound.models import scorecard
from fairbound.models.encoding import TableEncoder
from fairbound.words import choices

MODELS = ("boosted", "scorecard", "tree", "forest", "logistic", "linear")
_LIBRARIES = ("lightgbm", "xgboost")


def ready_model(task: str, name: str, settings: Mapping[str, Any]) -> Pipeline:
    """The named model for a kind of task, behind the steps that encode a table for it."""
    from sklearn import ensemble, linear_model, preprocessing, tree

    if name in _LIBRARIES:
        final = _library_model(task, name)
        check_keys(settings, [*final.get_params(), "monotone_constraints"])
        return Pipeline(
            [("encode", TableEncoder(tidy=True)), ("model", final.set_params(**settings))]
        )
    if name not in MODELS:
        message = f"There is no model {name!r}. {choices(str(name), MODELS + _LIBRARIES)}"
        raise Code.BAD_SETTING(message, "model")
    final = {
        "classification": {
            "boosted": scorecard.BoostedClassifier(),
            "scorecard": scorecard.ScorecardClassifier(),
            "tree": tree.DecisionTreeClassifier(max_depth=5),
            "forest": ensemble.RandomForestClassifier(n_estimators=50, max_depth=5),
            "linear": linear_model.LogisticRegression(max_iter=500),
        },
        "regression": {
            "boosted": scorecard.BoostedRegressor(),
            "scorecard": scorecard.ScorecardRegressor(),
            "tree": tree.DecisionTreeRegressor(max_depth=5),
            "forest": ensemble.RandomForestRegressor(n_estimators=50, max_depth=5),
            "linear": linear_model.Ridge(),
        },
    }[task][name.replace("logistic", "linear")]
    check_keys(settings, final.get_params())
    scaling = [("scale", preprocessing.StandardScaler())] * (name in ("logistic", "linear"))
    encoding = [("encode", TableEncoder(one_hot=name != "boosted"))] * (name != "scorecard")
    return Pipeline([*encoding, *scaling, ("model", final.set_params(**settings))])


def _library_model(task: str, name: str) -> Any:
    try:
        library = import_module(name)
    except ImportError:
        message = f"The model {name!r} needs its library: pip install 'fairbound[{name}]'."
        raise Code.NOT_AVAILABLE(message, "model") from None
    if name == "lightgbm":
        return (library.LGBMRegressor if task == "regression" else library.LGBMClassifier)(
            verbose=-1
        )
    from fairbound.models.labelled import LabelledXGBClassifier

    kind = library.XGBRegressor if task == "regression" else LabelledXGBClassifier
    return kind(enable_categorical=True)
