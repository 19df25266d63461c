"""Ready-made models that take a raw table."""

from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from fairbound.checks import check_keys
from fairbound.errors import Code
from fairbound.models import scorecard
from fairbound.models.encoding import TableEncoder
from fairbound.words import choices

MODELS = ("boosted", "scorecard", "tree", "forest", "logistic", "linear")


def ready_model(task: str, name: str, settings: Mapping[str, Any]) -> Pipeline:
    """The named model for a kind of task, behind the steps that encode a table for it."""
    from sklearn import ensemble, linear_model, preprocessing, tree

    if name not in MODELS:
        message = f"There is no model {name!r}. {choices(str(name), MODELS)}"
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
