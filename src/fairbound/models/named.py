"""Ready-made models that take a raw table."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from sklearn import ensemble, tree
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fairbound.errors import Code, check_keys
from fairbound.models import scorecard
from fairbound.models.encoding import TableEncoder
from fairbound.words import choices

MODELS = ("boosted", "scorecard", "tree", "forest", "logistic", "linear")
_LIBRARIES = ("lightgbm", "xgboost")


def ready_model(task: str, name: str, settings: Mapping[str, Any]) -> Pipeline:
    """The named model for a kind of task, behind the steps that encode a table for it."""
    if name not in MODELS + _LIBRARIES:
        message = f"There is no model {name!r}. {choices(str(name), MODELS + _LIBRARIES)}"
        raise Code.BAD_SETTING(message, "model")
    final = _last_step(name, "Regressor" if task == "regression" else "Classifier")
    check_keys(settings, [*final.get_params(), *["monotone_constraints"] * (name == "lightgbm")])
    encoder = TableEncoder(one_hot=name not in ("boosted", *_LIBRARIES), tidy=name in _LIBRARIES)
    scaling = [("scale", StandardScaler())] * (name in ("logistic", "linear"))
    encoding = [("encode", encoder)] * (name != "scorecard")
    return Pipeline([*encoding, *scaling, ("model", final.set_params(**settings))])


def _last_step(name: str, kind: str) -> Any:
    if name in ("boosted", "scorecard"):
        return getattr(scorecard, name.title() + kind)()
    if name == "tree":
        return getattr(tree, f"DecisionTree{kind}")(max_depth=5)
    if name == "forest":
        return getattr(ensemble, f"RandomForest{kind}")(n_estimators=50, max_depth=5)
    if name not in _LIBRARIES:
        return Ridge() if kind == "Regressor" else LogisticRegression(max_iter=500)
    try:
        library = import_module(name)
    except ImportError:
        message = f"The model {name!r} needs its library: pip install 'fairbound[{name}]'."
        raise Code.NOT_AVAILABLE(message, "model") from None
    if name == "lightgbm":
        return getattr(library, f"LGBM{kind}")(verbose=-1, n_jobs=0)  # As many as OpenMP allows.
    from fairbound.models.labelled import LabelledXGBClassifier

    model = library.XGBRegressor if kind == "Regressor" else LabelledXGBClassifier
    return model(enable_categorical=True)
