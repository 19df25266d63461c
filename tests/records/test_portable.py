"""Plain data must say what the library's own model says: in Python, in a file, and exported."""

import json
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from refusals import refused
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from fairbound import KKT, SeldonianClassifier, SeldonianRegressor, load, named_model, save, verify
from fairbound.cli import main
from fairbound.models.portable import converting
from fairbound.models.portable.model import Portable

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::fairbound.OutcomeWarning",
    "ignore:The frozen estimator",
    "ignore:X does not have valid feature names",
    "ignore:Found unknown categories",
)
JOBS = [f"job {k}" for k in range(70)]
NUMBERS, TEXT = ["debt", "years", "spend"], ["job", "town"]


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], rows),
            "debt": rng.normal(size=rows).round(1),
            "years": rng.integers(-2, 9, rows) * 1.0,
            "job": rng.choice(JOBS, rows),
            "town": rng.choice(["Ash", "Elm", "Oak"], rows),
            "spend": rng.lognormal(size=rows) * (rng.random(rows) < 0.6),
        }
    )
    X["years"] += X.sex == "M"
    X.loc[rng.random(rows) < 0.1, "debt"] = np.nan
    X.loc[rng.random(rows) < 0.1, "town"] = np.nan
    score = X.debt.fillna(2) + X.years / 3 + X.job.isin(JOBS[::3]) * 2 + (X.town == "Elm") - 2
    return X, (score + (X.spend == 0) + rng.normal(0, 0.5, rows)).clip(-5, 5)


X, OUTCOME = draw(1500, 0)
TARGETS = {
    "two": 1 * (OUTCOME > 0.5),
    "three": np.digitize(OUTCOME, [0, 1.5]),
    "number": OUTCOME + 5,
}


def awkward(kind):
    """New rows: with values on every split and knot and next to them, missing, and never seen."""
    rng, new = np.random.default_rng(1), draw(600, 1)[0]
    plain = fitted(kind).reader_.estimator
    for name in NUMBERS:
        levels = [0.0, *X[name].dropna()[:30]]
        for index, feature in enumerate(plain.features):
            if plain.trees and feature.name == name and not feature.scalers:
                cuts = plain.trees.threshold[plain.trees.feature == index]
                cuts = cuts[(np.abs(cuts) < 1e30) & (np.abs(cuts) > 1e-30)]
                single = cuts.astype(np.float32)
                levels += [*cuts, *np.nextafter(cuts, np.inf), *single, *np.nextafter(single, 9)]
        new.loc[100:, name] = rng.choice(levels, 500)
    new.loc[::7, "job"], new.loc[::11, "town"] = "astronaut", "Yew"
    new.loc[::13, "job"], new.loc[::17, "years"] = np.nan, np.nan
    return new


def encoded(model, scaler="passthrough", encoder=None, **imputing):
    numbers = make_pipeline(SimpleImputer(**imputing), scaler)
    encoder = encoder or preprocessing.OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (encoder, TEXT)), model)


def ordinal():
    return preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)


def boosting(library, kind="Classifier", **settings):
    name = {"lightgbm": "LGBM", "xgboost": "XGB"}[library] + kind
    quiet = {"verbose": -1} if library == "lightgbm" else {}
    return getattr(pytest.importorskip(library), name)(
        n_estimators=8, n_jobs=1, **quiet, **settings
    )


def named(name, **settings):
    library = name in ("lightgbm", "xgboost") and pytest.importorskip(name)
    return named_model(name, **settings | ({"n_jobs": 1} if library else {}))


def native(library, target="two", **settings):
    """A Booster that was trained elsewhere, on some of the columns in another order."""
    module, (old, outcome) = pytest.importorskip(library), draw(900, 2)
    old = old[["town", "years", "job", "debt"]].astype(dict.fromkeys(TEXT, "category"))
    y = outcome + 5 if target == "number" else 1 * (outcome > 0.5)
    if library == "xgboost":
        return module.train(settings, module.DMatrix(old, y, enable_categorical=True), 6)
    stopping = {"valid_sets": [module.Dataset(old[:200], y[:200].sample(frac=1, random_state=0))]}
    settings |= {"verbose": -1, "min_data_per_group": 5, "min_data_in_leaf": 5}
    settings |= {"early_stopping_round": 4, "num_threads": 1}
    return module.train(settings, module.Dataset(old, y), 9, keep_training_booster=True, **stopping)


def stopped_early():
    old, outcome = draw(600, 2)
    old, y = old[NUMBERS], 1 * (outcome > 0.5)
    model = boosting("xgboost", early_stopping_rounds=3)
    model.fit(old, y, eval_set=[(old, np.roll(y, 1))], verbose=False)
    assert model.best_iteration < model.get_booster().num_boosted_rounds() - 1
    return FrozenEstimator(make_pipeline(picked().fit(X.drop(columns="sex")), model))


def picked():
    return make_column_transformer(("passthrough", NUMBERS))


STANDARD, RANGE = preprocessing.StandardScaler(), preprocessing.MinMaxScaler()
RARE = preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=9)
HISTOGRAM = ensemble.HistGradientBoostingClassifier
FEW, QUICK = {"n_estimators": 4}, {"optimizer": KKT(iterations=5)}
# By name: the target, the estimator, and other settings.
KINDS = {
    "default": ("two", lambda: None),
    "default, randomized": ("two", lambda: None, {"randomized": True}),
    "default, three": ("three", lambda: named("boosted", max_iter=4)),
    "default, number": ("number", lambda: None),
    "scorecard": ("two", lambda: named("scorecard")),
    "scorecard, three": ("three", lambda: named("scorecard")),
    "tree": ("two", lambda: named("tree")),
    "tree, number": ("number", lambda: named("tree", regression=True)),
    "forest": ("three", lambda: named("forest", **FEW)),
    "forest, untuned": ("two", lambda: named("forest", **FEW), {"constraints": None}),
    "forest, kkt": ("two", lambda: named("forest", **FEW), QUICK),
    "logistic": ("two", lambda: named("logistic")),
    "logistic, kkt": ("three", lambda: named("logistic"), QUICK | {"randomized": True}),
    "ridge, untuned": ("number", lambda: named("linear", regression=True), {"constraints": None}),
    "own tree": ("two", lambda: make_pipeline(picked(), tree.DecisionTreeClassifier(max_depth=6))),
    "extra trees": ("two", lambda: encoded(ensemble.ExtraTreesClassifier(4), encoder=ordinal())),
    "bagging": ("two", lambda: encoded(ensemble.BaggingClassifier(None, 4, max_features=0.8))),
    "boosting": ("three", lambda: encoded(ensemble.GradientBoostingClassifier(**FEW), RANGE)),
    "scaled histograms": ("two", lambda: encoded(HISTOGRAM(max_iter=9), STANDARD, ordinal())),
    "histograms": ("two", lambda: HISTOGRAM(max_iter=9, categorical_features=TEXT)),
    "poisson": (
        "number",
        lambda: encoded(linear_model.PoissonRegressor(alpha=0.01), STANDARD, RARE),
    ),
    "margins": ("three", lambda: encoded(svm.LinearSVC(), RANGE, add_indicator=True)),
    "one against the rest": (
        "three",
        lambda: encoded(linear_model.SGDClassifier("log_loss", alpha=0.01), STANDARD),
    ),
    "target means": (
        "two",
        lambda: encoded(
            make_pipeline(SelectKBest(k=4), linear_model.LogisticRegression()),
            preprocessing.RobustScaler(),
            preprocessing.TargetEncoder(),
        ),
    ),
    "lightgbm": ("two", lambda: named("lightgbm", n_estimators=8, min_child_samples=5)),
    "lightgbm, zeros": ("three", lambda: encoded(boosting("lightgbm", zero_as_missing=True))),
    "lightgbm, kkt": ("two", lambda: make_pipeline(picked(), boosting("lightgbm")), QUICK),
    "lightgbm, number": ("number", lambda: encoded(boosting("lightgbm", "Regressor"), STANDARD)),
    "lightgbm booster": ("two", lambda: native("lightgbm", objective="binary")),
    "xgboost": ("three", lambda: named("xgboost", **FEW)),
    "xgboost, sparse": ("two", lambda: encoded(boosting("xgboost"))),
    "xgboost, scaled": ("two", lambda: encoded(boosting("xgboost"), STANDARD, ordinal())),
    "xgboost, stopped early": ("two", stopped_early),
    "xgboost booster": ("number", lambda: native("xgboost", "number", objective="reg:tweedie")),
}


@cache
def fitted(name):
    target, make, *settings = KINDS[name]
    if target == "number":
        model = SeldonianRegressor(make(), "gap(Mean_Error, sex) <= 1.5", y_range=(0, 10))
    else:
        model = SeldonianClassifier(make(), "gap(PR_[1], sex) <= 0.22")
    return model.set_params(**dict(*settings)).fit(X, TARGETS[target])


def outputs(model, rows):
    return model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)


def run_exported(model, rows, path, **more):
    model.export(path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    kinds = {i.name: object if "string" in i.type else float for i in session.get_inputs()}
    given = {
        name: np.asarray((more if name in more else rows)[name], kinds[name]) for name in kinds
    }
    found = zip(session.get_outputs(), session.run(None, given), strict=True)
    return {output.name: values for output, values in found}, session


@pytest.mark.parametrize("name", KINDS)
def test_it_reads_as_the_library_does(name):
    model, rows = fitted(name), awkward(name)
    assert isinstance(model.reader_.estimator, Portable)
    coded = model.columns_.features(rows)
    own = type(model.reader_)(**model.reader_.__getstate__() | {"estimator": model.estimator_})
    theirs = own.read(coded)
    theirs = theirs.toarray() if hasattr(theirs, "toarray") else theirs
    tolerance = 1e-4 if "xgboost" in name else 1e-9  # It works in single precision.
    np.testing.assert_allclose(model.reader_.read(coded), theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", KINDS)
def test_one_row_a_batch_and_the_exported_file_agree(name, tmp_path):
    model, rows = fitted(name), awkward(name)
    batch, reading = (
        outputs(model, rows),
        model.reader_.read(coded := model.columns_.features(rows)),
    )
    for row in (slice(start, start + 1) for start in range(95, 120, 2)):
        np.testing.assert_allclose(model.reader_.read(coded[row]), reading[row], atol=1e-13)
        np.testing.assert_allclose(outputs(model, rows[row]), batch[row], rtol=1e-13)
    draws = np.random.default_rng(0).random(len(rows))
    found, session = run_exported(model, rows, tmp_path / "rule.onnx", draw=draws)
    np.testing.assert_allclose(found.get("chances", found["prediction"]), batch, atol=1e-12)
    if hasattr(model, "classes_"):
        drawn = (draws[:, None] >= batch.cumsum(axis=1)[:, :-1]).sum(axis=1)
        assert found["prediction"].tolist() == model.classes_[drawn].tolist()
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["certificate"]) == json.loads(model.certificate_.to_json())


WITHOUT_LIBRARIES = """
import sys
for name in "sklearn", "lightgbm", "xgboost", "skops", "onnx":
    sys.modules[name] = None
from fairbound.cli import main
for stem in sys.argv[1:]:
    scores = [] if "number" in stem else ["--scores"]
    files = f"{stem}.model", f"{stem}.parquet", "--out", f"{stem}.csv"
    assert not main(["predict", *files, *scores])
assert not main(["export", f"{stem}.model", "--out", f"{stem}.onnx"])
"""


def test_predict_needs_no_training_library(tmp_path):
    stems = {}
    for index, (name, (target, *_)) in enumerate(KINDS.items()):
        try:
            model = fitted(name)
        except pytest.skip.Exception:
            continue
        stems[name] = stem = tmp_path / f"{index}-{target}"
        save(model, f"{stem}.model")
        awkward(name).to_parquet(f"{stem}.parquet")
    command = [sys.executable, "-c", WITHOUT_LIBRARIES, *(stem.name for stem in stems.values())]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name, stem in stems.items():
        model, found = fitted(name), pd.read_csv(f"{stem}.csv")
        if model.certificate_.randomized:
            np.testing.assert_allclose(found.filter(like="chance"), outputs(model, awkward(name)))
        else:
            np.testing.assert_allclose(found.prediction, model.predict(awkward(name)))


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "lightgbm booster"])
def test_a_saved_booster_verifies(name, reloaded):
    model, y = fitted(name), TARGETS[KINDS[name][0]]
    loaded = reloaded(model)
    assert verify(loaded, X, y) == model.certificate_
    if "booster" in name:
        with refused("bad-estimator", naming="set_params(estimator="):
            loaded.fit(X, y)
    else:
        assert loaded.fit(X, y).certificate_ == model.certificate_


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_booster_names_the_column_that_it_lacks(library):
    objective = {"lightgbm": "binary", "xgboost": "binary:logistic"}[library]
    model = SeldonianClassifier(FrozenEstimator(native(library, objective=objective)), "ERR <= 0.5")
    with refused("missing-column", naming="'years'"):
        model.fit(X.drop(columns="years"), TARGETS["two"])
    with refused("bad-estimator", naming="probability"):
        model.set_params(estimator=native(library, "number")).fit(X, TARGETS["two"])


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_named_boosters_take_any_labels_and_column_names(library, reloaded):
    table, y = X.rename(columns={"debt": 'debt [<"k">]: a,b'}), np.where(OUTCOME > 0, "ja", "nej")
    model = SeldonianClassifier(named(library, **FEW), "ERR <= 0.4").fit(table, y)
    assert (reloaded(model).predict(table) == y).mean() > 0.7


def test_a_conversion_that_disagrees_is_dropped(monkeypatch, tmp_path, reloaded):
    def off_a_little(model):
        found = read_model(model)
        return found | {"constant": found["constant"] + 0.01}

    read_model = converting.read_model
    monkeypatch.setattr(converting, "read_model", off_a_little)
    model = fitted.__wrapped__("logistic")
    assert model.reader_.estimator is model.estimator_
    assert (reloaded(model).predict(X) == fitted("logistic").predict(X)).all()
    with refused("not-available", naming="cannot be exported"):
        model.export(tmp_path / "rule.onnx")


@pytest.mark.parametrize(("column", "value"), [("town", "Yew"), ("years", np.nan)])
def test_what_the_estimator_refuses_is_still_refused(column, value, tmp_path):
    steps = make_column_transformer(
        (preprocessing.OneHotEncoder(drop="first"), ["town"]), ("passthrough", ["years"])
    )
    estimator = make_pipeline(steps, ensemble.GradientBoostingClassifier(**FEW))
    model = SeldonianClassifier(estimator).fit(X, TARGETS["two"])
    assert isinstance(model.reader_.estimator, Portable)
    assert (model.predict(X) == model.estimator_.predict(X)).all()
    rows = X[:3].assign(**{column: value})
    with pytest.raises(ValueError):
        model.estimator_.predict(rows)
    with refused("bad-value", "X", repr(column)):
        model.predict(rows)
    with pytest.raises(Exception, match="refuse a missing or unknown value"):
        run_exported(model, rows, tmp_path / "rule.onnx")


def test_the_exported_file_finds_text_as_python_does(tmp_path):
    model, rows = fitted("default"), awkward("default")
    rows = rows.assign(
        job=rows.job.str.replace("job", "jOB").str.pad(12, "both"), town=rows.town.fillna("")
    )
    found = run_exported(model, rows, tmp_path / "rule.onnx")[0]
    assert (found["prediction"] == model.predict(awkward("default"))).all()
    blank = rows[:2].assign(town="")
    found = run_exported(model, blank, tmp_path / "rule.onnx")[0]
    assert (found["prediction"] == model.predict(blank)).all()


def test_dates_arrays_and_clashing_names_export(tmp_path):
    days = (X.years * 100).to_numpy()
    table = X.assign(years=pd.to_datetime(days, unit="D")).rename(columns={"debt": "prediction"})
    model = SeldonianClassifier(None, "gap(PR, sex) <= 0.2").fit(table, OUTCOME > 0)
    found = run_exported(model, table, tmp_path / "rule.onnx", years=days)[0]
    assert found["prediction_"].tolist() == model.predict(table).tolist()
    matrix = X[NUMBERS].to_numpy(np.float32)
    model = SeldonianClassifier(tree.DecisionTreeClassifier()).fit(matrix, OUTCOME > 0)
    found = run_exported(
        model, dict(zip(["x0", "x1", "x2"], matrix.T, strict=True)), tmp_path / "a"
    )[0]
    assert found["prediction"].tolist() == model.estimator_.predict(matrix).tolist()


def test_a_model_that_has_run_can_be_pickled():
    model = fitted("default")
    decided = model.predict(X)
    assert (pickle.loads(pickle.dumps(model)).predict(X) == decided).all()


def test_a_light_model_explains_and_cannot_be_saved(path):
    save(model := fitted("scorecard"), path)
    pd.testing.assert_frame_equal(load(path, light=True).explain(X[:5]), model.explain(X[:5]))
    pd.testing.assert_frame_equal(load(path).inspect().scorecard, model.inspect().scorecard)
    with refused("bad-setting", "model"):
        save(load(path, light=True), path)


@pytest.mark.parametrize("name", ["boosted", "lightgbm"])
def test_the_exported_file_decides_adult_as_the_command_line_does(name, shared, tmp_path):
    if name == "lightgbm":
        pytest.importorskip(name)
    model, rule, out = (str(tmp_path / file) for file in ("a.model", "a.onnx", "a.csv"))
    train, test = (str(shared / "data" / f"adult.{part}") for part in ("data", "test"))
    settings = ["--set", "n_jobs=1", "--set", "n_estimators=30"] * (name == "lightgbm")
    question = "--target", "outcome", "--constraint", "demographic_parity(sex) <= 0.1"
    assert main(["fit", train, *question, "--model", name, *settings, "--out", model]) == 0
    assert main(["predict", model, test, "--out", out]) == 0
    assert main(["export", model, "--out", rule]) == 0
    assert main(["export", model, "--out", model]) == 2
    table = pd.read_csv(test).rename(columns=str.strip)  # Its text keeps its spaces, and "?".
    session = onnxruntime.InferenceSession(rule)
    kinds = {i.name: object if "string" in i.type else float for i in session.get_inputs()}
    found = session.run(["prediction"], {n: table[n].to_numpy(kind) for n, kind in kinds.items()})
    assert found[0].tolist() == pd.read_csv(out).prediction.tolist()
    assert len(set(found[0])) == 2


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with refused("not-available", "model", "fairbound[lightgbm]"):
        named_model("lightgbm")


def test_one_row_is_respelled_as_a_batch_is():
    table = X.assign(town=X.town.replace({"Elm": "oak ", "Ash": "OAK"}))
    model = SeldonianClassifier(encoded(linear_model.LogisticRegression())).fit(table, OUTCOME > 0)
    alone = [model.decision_function(table[row : row + 1])[0] for row in range(12)]
    np.testing.assert_allclose(alone, model.decision_function(table)[:12])


def test_a_tree_with_categories_of_its_own_is_kept_and_not_misread(reloaded):
    if "categorical_features" not in tree.DecisionTreeClassifier().get_params():
        pytest.skip("this needs scikit-learn 1.10")
    estimator = tree.DecisionTreeClassifier(max_depth=3, categorical_features=["town"])
    table = X[["town", "years"]].fillna("Ash")
    model = SeldonianClassifier(estimator).fit(table, TARGETS["two"])
    assert (reloaded(model).predict(table) == model.estimator_.predict(table)).all()
    assert model.inspect().tree is None
