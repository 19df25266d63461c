import dataclasses
import importlib
import pkgutil
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import stats
from sklearn import ensemble, model_selection, preprocessing
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fairbound.selection
from fairbound import (
    KKT,
    MODELS,
    Measure,
    NoSolutionFound,
    SeldonianPolicy,
    SeldonianRegressor,
    load,
    save,
)
from fairbound.cli import main
from fairbound.estimators import named_model
from fairbound.estimators.verification import verify
from fairbound.models.encoding import TableEncoder
from fairbound.models.portable.programs import Program
from fairbound.models.readers import LeavesReader, ModelReader
from fairbound.records.files.registry import CLASSES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_same(model, loaded, X):
    assert loaded.certificate_ == model.certificate_
    assert vars(loaded).keys() == vars(model).keys()
    methods = ["predict_proba", "decision_function"] if hasattr(model, "classes_") else []
    for method in methods + ["predict"] * (not model.certificate_.randomized):
        np.testing.assert_array_equal(
            getattr(loaded, method)(X), getattr(model, method)(X), strict=True
        )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "settings", [{}, {"randomized": True}, {"optimizer": "threshold"}, {"constraints": None}]
)
def test_classifiers(table, fit, reloaded, name, settings):
    model = fit(name, **settings)
    assert_same(model, reloaded(model), table[0])


@pytest.mark.parametrize("name", MODELS)
def test_regressors(table, small, reloaded, name):
    X, y, _ = table
    estimator = named_model(name, regression=True, **small.get(name, {}))
    model = SeldonianRegressor(estimator, "gap(Mean_Error, sex) <= 0.5", y_range=(-3, 3)).fit(X, y)
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    assert verify(loaded, X, y) == model.certificate_


@pytest.mark.parametrize("name", ["tree", "boosted"])
@pytest.mark.parametrize(
    "labels", [(False, True), (-1, 1), (0.0, 1.0), ("007", "7"), ("é", "b", "=1"), (3, 5, 9)]
)
def test_labels_keep_their_type(table, fit, reloaded, name, labels):
    X, outcome, _ = table
    y = np.array(labels)[pd.qcut(outcome, len(labels), labels=False)]
    model = fit(name, y=y)
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    assert [type(label) for label in loaded.classes_.tolist()] == list(map(type, labels))
    assert verify(loaded, X, y).passed


def test_untidy_columns(table, fit, reloaded):
    X, rng = table[0].copy(), np.random.default_rng(1)
    X["postcode"] = rng.integers(300, size=len(X)).astype(str)
    X["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=len(X)), "D")
    X["count"] = pd.array(rng.integers(9, size=len(X)), "Int64")
    X[7] = pd.Categorical(rng.choice(["a", "b"], len(X)))
    X.loc[::9, ["job", "count", "debt"]] = None
    model = fit("boosted", X=X, safety_fraction=0.3)
    assert_same(model, reloaded(model), X.assign(job="unseen"))


def encoded(*steps):
    return make_pipeline(TableEncoder(one_hot=True), *steps)


def by_column(numbers, text, encoder):
    scaled = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    return make_column_transformer((scaled, numbers), (encoder, text))


ONE_HOT = preprocessing.OneHotEncoder(handle_unknown="ignore", min_frequency=2)
MEMBERS = [("a", LogisticRegression()), ("b", DecisionTreeClassifier(max_depth=2))]
PIPELINES = {
    "columns": make_pipeline(by_column(pd.Index(["score"]), ["job"], ONE_HOT), LinearSVC()),
    "selectors": make_pipeline(
        by_column(
            make_column_selector(dtype_include=np.number),
            make_column_selector(dtype_exclude="number"),
            preprocessing.OrdinalEncoder(),
        ),
        SGDClassifier(),
    ),
    "remainder": make_pipeline(
        make_column_transformer(
            (preprocessing.OrdinalEncoder(), ["job"]), remainder="passthrough"
        ).set_output(transform="pandas"),
        ensemble.GradientBoostingClassifier(n_estimators=3, subsample=0.8),
    ),
    "imputed text": make_pipeline(
        SimpleImputer(strategy="most_frequent").set_output(transform="pandas"),
        make_column_transformer((ONE_HOT, ["job"])),
        LogisticRegression(),
    ),
    "words": make_pipeline(make_column_transformer((TfidfVectorizer(), "job")), LinearSVC()),
    "grid": model_selection.GridSearchCV(
        named_model("tree"),
        {"model__max_depth": range(1, 3), "encode": [TableEncoder(one_hot=True)]},
        cv=model_selection.StratifiedKFold(2),
        scoring="roc_auc",
    ),
    "random search": encoded(
        model_selection.RandomizedSearchCV(
            LogisticRegression(), {"C": stats.loguniform(0.1, 10)}, n_iter=2, cv=2
        )
    ),
    "network": encoded(preprocessing.FunctionTransformer(np.tanh), MLPClassifier(3, max_iter=9)),
    "calibrated": encoded(SelectKBest(k=2), CalibratedClassifierCV(LinearSVC(), cv=2)),
    "voting": encoded(ensemble.VotingClassifier(MEMBERS, voting="soft")),
    "stacking": encoded(ensemble.StackingClassifier(MEMBERS, LogisticRegression(), cv=2)),
    "adaboost": encoded(ensemble.AdaBoostClassifier(n_estimators=3)),
    "bagging": encoded(ensemble.BaggingClassifier(n_estimators=3, max_features=0.8)),
}


@pytest.mark.filterwarnings("ignore:This model")
@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines(table, fit, reloaded, name):
    X, _, y = table
    model = fit(PIPELINES[name])
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    assert loaded.reader_.estimator is loaded.estimator_
    assert clone(loaded).fit(X, y).certificate_ == model.certificate_


def test_frozen_estimator(table, fit, reloaded):
    X, _, y = table
    trained = named_model("tree").fit(X.drop(columns="sex")[:200], y[:200])
    with pytest.warns(UserWarning, match="frozen"):
        model = fit(FrozenEstimator(trained), X=X[200:], y=y[200:])
    assert_same(model, reloaded(model), X)


def test_class_weights_keep_their_keys(table, fit, reloaded):
    weights = {False: 1, True: 3}
    model = fit(encoded(LogisticRegression(class_weight=weights)), y=table[1] > 0)
    assert reloaded(model).estimator[-1].class_weight == weights


def test_a_failed_fit_keeps_its_reasons(table, fit, reloaded):
    with pytest.warns(UserWarning, match="No solution"):
        model = fit(constraints="ERR <= 0.02")
    loaded = reloaded(model)
    assert loaded.certificate_ == model.certificate_
    with pytest.raises(NoSolutionFound, match=r"ERR <= 0\.02"):
        loaded.predict(table[0])


def test_the_recipe_is_kept(fit, reloaded):
    model = fit()
    model.recipe_ = {"drop": ["é"], "more": {"fairbound:": "dict", "a": [None, 1.5, True, {}]}}
    assert reloaded(model).recipe_ == model.recipe_


def test_a_model_predicts_without_its_own_measures(table, fit, reloaded):
    X, _, y = table
    measures = {"Wrong": Measure(lambda y, decided, X: 1.0 * (y != decided), limits=(0, 1))}
    model = fit(constraints="Wrong <= 0.4", measures=measures)
    with pytest.warns(UserWarning, match="own functions are not in it"):
        loaded = reloaded(model)
    assert_same(model, loaded, X)
    with refused("mismatch", naming="set_params(measures"):
        verify(loaded, X, y)
    assert verify(loaded.set_params(measures=measures), X, y) == model.certificate_


@pytest.mark.filterwarnings("ignore:This model")
@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize("name", ["tree", "forest", "logistic"])
def test_gradient_descent_keeps_its_settings_and_history(table, fit, reloaded, name, randomized):
    X, _, y = table
    model = fit(name, optimizer=KKT(iterations=9, multipliers=(0.3,)), randomized=randomized)
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    assert loaded.optimizer == model.optimizer
    np.testing.assert_equal(vars(loaded.history_), vars(model.history_))
    assert verify(loaded, X, y) == model.certificate_


def test_a_starting_function_is_left_out(table, fit, reloaded):
    X, _, y = table
    model = fit(optimizer=KKT(iterations=9, start=lambda fitted: fitted))
    with pytest.warns(UserWarning, match="own functions are not in it"):
        loaded = reloaded(model)
    assert verify(reloaded(loaded), X, y) == model.certificate_
    with refused("missing-setting", naming="KKT(start"):
        loaded.fit(X, y)


def test_every_rule_and_reader_has_a_name():
    modules = pkgutil.walk_packages(fairbound.__path__, "fairbound.")
    found = {
        kind
        for module in modules
        if module.name.startswith(("fairbound.models", "fairbound.search"))
        and not module.name.endswith("labelled")  # It needs XGBoost.
        for kind in vars(importlib.import_module(module.name)).values()
        if isinstance(kind, type)
        and kind.__module__ == module.name
        and any(hasattr(kind, method) for method in ("decide", "read", "output_range"))
        and not getattr(kind, "_is_protocol", False)
        and kind not in (ModelReader, LeavesReader, Program)
    }
    assert len(found) >= 10
    named = {
        pkgutil.resolve_name(f"fairbound.{path}")
        for path in CLASSES.values()
        if "labelled" not in path
    }
    assert not found - named, "Add these to records/files/registry.py."
    assert all(map(dataclasses.is_dataclass, found))
    assert len(set(CLASSES.values())) == len(CLASSES)


@pytest.mark.parametrize("columns", [[], ["job"], ["job", "score"]])
def test_policies(table, path, columns):
    rng = np.random.default_rng(0)
    X = table[0][columns] if columns else None
    shown = rng.choice(["text", "video"], len(table[0]))
    log = X, shown, rng.random(len(shown)) < np.where(shown == "video", 0.8, 0.3)
    policy = SeldonianPolicy(constraints="Improvement >= 0", reward_range=(0, 1))
    save(policy.fit(*log, propensities=0.5), path)
    assert "objects.skops" not in ZipFile(path).namelist()
    assert verify(load(path), *log, propensities=0.5) == policy.certificate_
    table[0].to_csv(cases := path.with_name("cases.csv"), index=False)
    out = path.with_name("out.csv")
    assert main(["predict", str(path), str(cases), "--scores", "--out", str(out)]) == 0
    found = pd.read_csv(out)[["chance_text", "chance_video"]]
    np.testing.assert_allclose(found, policy.predict_proba(table[0]))
    with refused("not-available"):
        load(path, light=True).export(out)
