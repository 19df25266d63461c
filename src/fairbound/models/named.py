"""Ready-made models that take a raw table."""

from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from fairbound.checks import check_keys
from fairbound.core.errors import Code
from fairbound.models.encoding import TableEncoder
from fairbound.words import choices

MODELS = ("boosted", "tree", "forest", "logistic", "linear")


def ready_model(task: str, name: str, settings: Mapping[str, Any]) -> Pipeline:
    """The named model for a kind of task, behind the steps that encode a table for it."""
    from sklearn import ensemble, linear_model, preprocessing, tree

    if name not in MODELS:
        message = f"There is no model {name!r}. {choices(str(name), MODELS)}"
        raise Code.BAD_SETTING(message, "model")
    final = {
        "classification": {
            "boosted": ensemble.HistGradientBoostingClassifier(),
            "tree": tree.DecisionTreeClassifier(max_depth=5),
            "forest": ensemble.RandomForestClassifier(n_estimators=50, max_depth=5),
            "linear": linear_model.LogisticRegression(max_iter=500),
        },
        "regression": {
            "boosted": ensemble.HistGradientBoostingRegressor(),
            "tree": tree.DecisionTreeRegressor(max_depth=5),
            "forest": ensemble.RandomForestRegressor(n_estimators=50, max_depth=5),
            "linear": linear_model.Ridge(),
        },
    }[task][name.replace("logistic", "linear")]
    check_keys(settings, final.get_params())
    scaling = [("scale", preprocessing.StandardScaler())] * (name in ("logistic", "linear"))
    encoder = TableEncoder(one_hot=name != "boosted")
    return Pipeline([("encode", encoder), *scaling, ("model", final.set_params(**settings))])
