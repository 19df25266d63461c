"""Write model files that stand for users' own: python tests/persistence/make.py

They go into a folder named for the installed format and scikit-learn. Add folders, and never write
one again. It also runs under release 0.1.0, which writes format 1.
"""

import json
from pathlib import Path

import pandas as pd
import sklearn
from sklearn import ensemble, linear_model, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import fairbound
from fairbound import KKT, SeldonianClassifier, SeldonianRegressor, named_model, save

HERE = Path(__file__).parent
FORMAT = 2 if hasattr(fairbound.SeldonianClassifier, "export") else 1
PARITY, ERRORS = "demographic_parity(sex) <= 0.3", "gap(ERR, sex) <= 0.3"


def encoded(model):
    numbers = make_pipeline(SimpleImputer(), preprocessing.StandardScaler())
    text = preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=2)
    steps = make_column_transformer((numbers, ["score"]), (text, ["job"]), sparse_threshold=0)
    return make_pipeline(steps, model)


def models():
    forest = named_model("forest", n_estimators=3)
    histograms = ensemble.HistGradientBoostingClassifier(max_iter=4, categorical_features=["job"])
    rest = make_column_transformer(
        (preprocessing.OrdinalEncoder(), ["job"]), remainder="passthrough"
    )
    boosting = make_pipeline(rest, ensemble.GradientBoostingClassifier(n_estimators=9, max_depth=2))
    numbers = named_model("boosted", regression=True, max_iter=9)
    yield "default", "repaid", SeldonianClassifier(constraints=PARITY)
    yield "tree", "repaid", SeldonianClassifier(named_model("tree"), PARITY, randomized=True)
    yield "forest", "band", SeldonianClassifier(forest, ERRORS)
    yield "kkt", "repaid", SeldonianClassifier(forest, PARITY, optimizer=KKT(iterations=9))
    yield (
        "linear",
        "repaid",
        SeldonianClassifier(encoded(linear_model.LogisticRegression()), PARITY),
    )
    yield "histograms", "band", SeldonianClassifier(histograms, ERRORS)
    yield "boosting", "repaid", SeldonianClassifier(boosting, PARITY)
    yield (
        "number",
        "grade",
        SeldonianRegressor(numbers, "gap(Mean_Error, sex) <= 0.5", y_range=(0, 4)),
    )
    if FORMAT > 1:
        yield "scorecard", "repaid", SeldonianClassifier(named_model("scorecard"), PARITY)
        for name in ("lightgbm", "xgboost"):
            yield name, "band", SeldonianClassifier(named_model(name, n_estimators=3), ERRORS)


if __name__ == "__main__":
    folder = HERE / f"format{FORMAT}-sklearn{sklearn.__version__.rpartition('.')[0]}"
    folder.mkdir()
    table, recorded = pd.read_csv(HERE / "format1" / "table.csv"), {}
    X = table[["sex", "job", "score"]]
    for name, target, model in models():
        save(model.fit(X, table[target]), folder / f"{name}.model")
        method = "predict_proba" if model.certificate_.randomized else "predict"
        recorded[name] = {method: getattr(model, method)(X[:100]).tolist()}
        if hasattr(model, "classes_"):
            recorded[name]["decision_function"] = model.decision_function(X[:10]).tolist()
    (folder / "recorded.json").write_text(json.dumps(recorded) + "\n")
