"""A row gets one decision: alone or in a batch, before or after saving, and in any container."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from refusals import refused
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale
from sklearn.tree import DecisionTreeClassifier

from fairbound import KKT, SeldonianClassifier, SeldonianRegressor, load, named_model, save, verify
from fairbound.experiments import run_experiment

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Few kinds of row, so that whole kinds sit on any tie.
KINDS = np.array(list(itertools.product([0, 1], [1, 2, 3], [0, 1])), float)
BRIEF = KKT(iterations=40, step=0.05)
FAMILIES = {
    "logistic": ("logistic", {}),
    "randomized": ("logistic", {"randomized": True}),
    "threshold": ("logistic", {"optimizer": "threshold"}),
    "tree": ("tree", {}),
    "forest": ("forest", {}),
    "boosted": ("boosted", {}),
    "kkt weights": ("logistic", {"optimizer": BRIEF}),
    "kkt tree": ("tree", {"optimizer": BRIEF}),
    "kkt forest": ("forest", {"optimizer": BRIEF}),
}
SMALL = {"forest": {"n_estimators": 5}, "boosted": {"max_iter": 10}}


def table(seed, classes, rows=3000):
    rng = np.random.default_rng([51, seed])
    centred, kind = KINDS - KINDS.mean(axis=0), rng.integers(len(KINDS), size=rows)
    chances = np.exp(centred @ rng.normal(size=(3, classes)))
    chances = (chances / chances.sum(axis=1, keepdims=True)).cumsum(axis=1)
    g = rng.random(rows) < 1 / (1 + np.exp(centred @ rng.normal(size=3)))[kind]
    return KINDS[kind], (rng.random((rows, 1)) > chances[kind]).sum(axis=1), {"g": g * 1}


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def assert_one_decision(model, path=None):
    alone = np.concatenate([outputs(model, row[None]) for row in KINDS])
    others = [outputs(model, np.tile(KINDS, (copies, 1)))[-len(KINDS) :] for copies in (1, 201)]
    others.append(outputs(model, np.asfortranarray(KINDS)))
    if path:
        save(model, path)
        others.append(outputs(load(path), KINDS))
    for other in others:
        np.testing.assert_allclose(other, alone, rtol=0, atol=1e-12)


def certified(model, classes, seeds, to=lambda y: y):
    for seed in seeds:
        X, y, groups = table(seed, classes)
        if model.fit(X, to(y), sensitive_features=groups).certificate_.passed:
            yield model


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_of_classifiers(family, classes, tmp_path):
    name, options = FAMILIES[family]
    model = SeldonianClassifier(
        named_model(name, **SMALL.get(name, {})), "gap(PR_[1], g) <= 0.15", **options
    )
    assert_one_decision(next(certified(model, classes, range(10))), tmp_path / "model")


@pytest.mark.parametrize("name", ["linear", "tree", "forest", "boosted"])
def test_every_family_of_regressors(name, tmp_path):
    inner = named_model(name, regression=True, **SMALL.get(name, {}))
    model = SeldonianRegressor(inner, "gap(Mean_Prediction, g) <= 0.2", y_range=(0, 3))
    assert_one_decision(next(certified(model, 4, range(10), np.float64)), tmp_path / "model")


def test_no_kind_of_row_is_left_on_a_tie_between_classes():
    """Whether rounding tips a tie depends on the machine, so look for the ties themselves."""
    model, leads = SeldonianClassifier(LogisticRegression(), "gap(PR_[2], g) <= 0.05"), []
    for fitted in certified(model, 4, range(40)):
        assert_one_decision(fitted)
        leads.append(np.diff(np.sort(fitted.decision_function(KINDS))[:, -2:]).min())
    assert len(leads) > 25 and min(leads) > 1e-9


def centre(X):
    return X - X.mean(axis=0)


def fill(X):
    return np.where(np.isnan(X), np.nan_to_num(np.nanmax(X, axis=0)), X)


@pytest.mark.parametrize(
    "grid",
    [
        {"step": [FunctionTransformer(centre)]},
        [{"step__func": [scale]}],
        {"step": [make_pipeline(FunctionTransformer(), FunctionTransformer(centre))]},
    ],
)
def test_a_step_that_reads_the_batch_is_found_inside_a_search(grid):
    pipeline = Pipeline([("step", FunctionTransformer()), ("model", LogisticRegression())])
    model = SeldonianClassifier(make_pipeline(GridSearchCV(pipeline, grid, cv=2)), "ERR <= 0.6")
    with refused("batch-dependent", "estimator"):
        model.fit(*table(0, 2)[:2])


def test_a_step_that_fills_a_few_cells_from_the_batch_is_found():
    X, y, _ = table(0, 2)
    X[::100, 1] = np.nan
    model = SeldonianClassifier(
        make_pipeline(FunctionTransformer(fill), LogisticRegression()), "ERR <= 0.6"
    )
    with refused("batch-dependent", "estimator"):
        model.fit(X, y)


@pytest.mark.parametrize("inner", [LogisticRegression(), Ridge()])
def test_sparse_and_dense_give_one_model(inner):
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=4000)
    X = (rng.normal(size=(4000, 4)) + np.outer(g, [0.7, 1.5, 0, 0])) * (rng.random((4000, 4)) < 0.7)
    y = 1 * (X[:, 0] + 0.6 * rng.normal(size=4000) > 0.3)
    model = SeldonianClassifier(inner, "demographic_parity(g) <= 0.1")
    if isinstance(inner, Ridge):
        model = SeldonianRegressor(inner, "gap(Mean_Prediction, g) <= 0.08", y_range=(0, 1))
    dense, other = (
        model.fit(Z, y, sensitive_features=g).predict(Z) for Z in (X, sparse.csr_array(X))
    )
    assert np.abs(dense - other).mean() < 1e-3


def test_declared_categories_reach_the_estimator():
    seen, kind = [], pl.Enum(["low", "unused", "high"])

    def codes(X):
        seen.append(X.band.cat.categories.tolist())
        return X.band.cat.codes.to_frame()

    X = pl.DataFrame({"band": pl.Series(["low", "high"] * 200, dtype=kind)})
    model = SeldonianClassifier(
        make_pipeline(FunctionTransformer(codes), LogisticRegression()), "ERR <= 0.2"
    )
    assert model.fit(X, [0, 1] * 200).predict(X[1:2]).tolist() == [1]
    assert seen == [["low", "unused", "high"]] * len(seen)


def test_columns_are_never_paired_by_position():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["net income", "noise"])
    y = 1 * (X["net income"] > 0)
    with refused("missing-column", "X", "'net income'"):
        named_model("tree").fit(X, y).predict(X.set_axis(["a", "b"], axis=1))
    trained = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, verbose=-1).fit(X, y)
    model = SeldonianClassifier(FrozenEstimator(trained), "ERR <= 0.1").fit(X.iloc[:, ::-1], y)
    assert model.score(X, y) == model.score(X.iloc[:, ::-1].to_numpy(), y) > 0.97


@pytest.mark.parametrize("name", ["boosted", "tree", "logistic"])
def test_bands_from_cut_are_labels(name, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=1500), "age": pd.cut(rng.integers(18, 70, 1500), [17, 40, 70])}
    )
    y = pd.cut(X.x * 10, [-99, -5, 10, 99])
    top = y.cat.categories[-1]
    model = SeldonianClassifier(named_model(name), "demographic_parity(age) <= 0.2", pos_label=top)
    save(model.fit(X, y), tmp_path / "model")
    assert (load(tmp_path / "model").predict(X) == y).mean() > 0.95
    assert verify(load(tmp_path / "model"), X, y).passed


@pytest.mark.parametrize("optimizer", ["auto", "threshold", BRIEF])
@pytest.mark.parametrize(
    "inner", [LogisticRegression(), DecisionTreeClassifier(max_depth=3), RandomForestClassifier(5)]
)
@pytest.mark.parametrize("kept", [2, 3])
def test_a_frozen_model_may_know_a_further_class(inner, optimizer, kept):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (3000, 1))
    trained = FrozenEstimator(inner.fit(X[:500], X[:500, 0].astype(int)))
    X = X[500:][X[500:, 0] >= 4 - kept]
    model = SeldonianClassifier(trained, "ERR <= 0.15", optimizer=optimizer).fit(
        X, X[:, 0].astype(int)
    )
    assert model.predict([[3.5], [2.5]]).tolist() == [3, 2]
    assert model.predict([[0.5]])[0] in model.classes_


def test_with_no_seed_a_fit_keeps_the_split_of_a_forecast():
    X, y, groups = table(99, 2)

    def model(limit):
        return SeldonianClassifier(
            LogisticRegression(), f"gap(PR, g) <= {limit}", random_state=None
        )

    assert (
        len({model(0.3).fit(X, y, sensitive_features=groups).certificate_.seed for _ in "ab"}) == 2
    )
    masks = [
        model(limit).forecast(X, y, sensitive_features=groups).safety_rows for limit in (0.2, 0.3)
    ]
    fitted = model(0.4).fit(X, y, sensitive_features=groups)
    assert np.array_equal(*masks)
    assert verify(fitted, X, y, sensitive_features=groups, safety_rows=masks[0]).passed


def test_an_option_that_is_none_does_not_change_the_task():
    X, y, _ = table(0, 2)
    options = {"fractions": [1], "trials": 1, "workers": 1, "progress": False}
    trials = run_experiment(X, y, constraints="ERR <= 0.6", y_range=None, **options)
    assert trials.measure.tolist() == ["accuracy"]
