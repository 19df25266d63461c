"""The estimators behave as scikit-learn's own do."""

import copy
import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairbound import SeldonianClassifier, SeldonianRegressor
from fairbound.estimators import named_model

PARITY = "demographic_parity(sex) <= 0.2"
WIDE = {"constraints": "Mean_Error <= 1e9", "y_range": (-1e4, 1e4)}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        SeldonianClassifier(LogisticRegression(), "ERR <= 2"),
        SeldonianClassifier(DecisionTreeClassifier(max_depth=4), "ERR <= 2"),
        SeldonianClassifier(LogisticRegression()),
        SeldonianClassifier(constraints="ERR <= 2"),
        SeldonianRegressor(Ridge(), **WIDE),
        # The checks fit noise, on which the default strategy would withhold a tree as useless.
        SeldonianRegressor(DecisionTreeRegressor(max_depth=4), strategy="doubled", **WIDE),
        SeldonianRegressor(Ridge()),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_cross_validate_with_groups_in_x(loans):
    model = SeldonianClassifier(LogisticRegression(), PARITY)
    found = cross_validate(
        model, loans.X, loans.y, cv=2, scoring=["accuracy", "roc_auc"], error_score="raise"
    )
    assert found["test_accuracy"].min() > 0.7 and found["test_roc_auc"].min() > 0.75


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("piped", [False, True])
def test_cross_validate_with_groups_apart(piped, routing, loans):
    model, name = SeldonianClassifier(LogisticRegression(), PARITY), "sensitive_features"
    with sklearn.config_context(enable_metadata_routing=routing):
        model = model.set_fit_request(sensitive_features=True) if routing else model
        found = cross_validate(
            make_pipeline(FunctionTransformer(), model) if piped else model,
            loans.X.drop(columns="sex"),
            loans.y,
            params={f"seldonianclassifier__{name}" if piped and not routing else name: loans.X.sex},
            cv=2,
            error_score="raise",
        )
    assert found["test_score"].min() > 0.7


def test_cross_validate_a_regressor(loans):
    model = SeldonianRegressor(Ridge(), "gap(Mean_Error, sex) <= 0.3", y_range=(-3, 3))
    y = (loans.X.income - loans.X.debt).clip(-3, 3)
    assert cross_validate(model, loans.X, y, cv=2, error_score="raise")["test_score"].min() > 0.9


@pytest.mark.parametrize("name", ["boosted", "tree", "forest", "logistic"])
def test_clones_and_pickles_decide_alike(name, loans):
    given = named_model(name, **({"max_iter": 20} if name == "boosted" else {}))
    before = pickle.dumps(given)
    model = SeldonianClassifier(given, PARITY).fit(loans.X, loans.y)
    assert pickle.dumps(given) == before and not hasattr(clone(model), "certificate_")
    refitted = clone(model).fit(loans.X, loans.y)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), refitted):
        assert other.certificate_ == model.certificate_
        np.testing.assert_array_equal(other.predict(loans.X), model.predict(loans.X))


def test_a_pickle_does_not_hold_the_rows(loans):
    model = SeldonianClassifier(LogisticRegression(), PARITY).fit(loans.X_new, loans.y_new)
    assert len(pickle.dumps(model)) < 10_000


@pytest.mark.parametrize(
    "spell",
    [
        lambda good: good,
        lambda good: good * 2 - 1,
        lambda good: good * 3.0 + 2,
        lambda good: good.astype("boolean"),
        lambda good: good.map({True: "a", False: "b"}).astype("category"),
        lambda good: good.map({True: 10, False: 7}).astype(object),
        lambda good: good.map({True: "yes", False: "no"}).tolist(),
    ],
)
def test_predictions_are_in_the_users_labels(spell, loans):
    y = spell(loans.y == "repaid")
    decided = SeldonianClassifier(LogisticRegression(), PARITY).fit(loans.X, y).predict(loans.X)
    labels = pd.Series(y).tolist()
    assert set(map(repr, decided.tolist())) == set(map(repr, labels))
    assert np.mean(decided == np.array(labels)) > 0.7


def polars():
    return pytest.importorskip("polars")


GROUPS = {
    "frame": lambda sex: sex.to_frame(),
    "dict": lambda sex: {"sex": sex.tolist()},
    "list": lambda sex: sex.tolist(),
    "column vector": lambda sex: sex.to_numpy()[:, None],
    "unnamed series": lambda sex: sex.rename(None),
    "categorical": lambda sex: pd.Categorical(sex, ["X", "M", "F"]),
    "polars frame": lambda sex: polars().DataFrame({"sex": sex.tolist()}),
    "polars series": lambda sex: polars().Series("sex", sex.tolist(), polars().Categorical),
}


@pytest.mark.parametrize("form", GROUPS)
def test_groups_come_in_any_container(form, loans):
    model = SeldonianClassifier(LogisticRegression(), PARITY)
    expected = model.fit(loans.X, loans.y).certificate_.constraints
    model.fit(loans.X.drop(columns="sex"), loans.y, sensitive_features=GROUPS[form](loans.X.sex))
    assert model.certificate_.constraints == expected


def test_polars_all_the_way(loans):
    X, y = polars().DataFrame(loans.X.to_dict("list")), polars().Series("y", loans.y.tolist())
    model = SeldonianClassifier(LogisticRegression(), PARITY)
    expected = model.fit(loans.X, loans.y).predict(loans.X)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)


def test_names_and_categories_reach_the_estimator(loans):
    X = loans.X.assign(owing=pd.cut(loans.X.debt, 3, labels=["low", "fair", "high"]))
    model = SeldonianClassifier(HistGradientBoostingClassifier(max_iter=10), PARITY).fit(X, loans.y)
    assert model.estimator_.feature_names_in_.tolist() == ["income", "debt", "hours", "owing"]
    assert model.estimator_.is_categorical_.tolist() == [False, False, False, True]
    assert model.feature_names_in_.tolist() == X.columns.tolist()


def test_a_sparse_matrix_too_wide_to_be_dense(loans, monkeypatch):
    rng, rows = np.random.default_rng(0), len(loans.y)
    noise = sparse.csr_array((np.ones(rows), (np.arange(rows), rng.integers(30_000, size=rows))))
    X = sparse.hstack([loans.X.drop(columns="sex").to_numpy(), noise], format="csr")
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    for kind in (sparse.csr_array, sparse.csc_array, sparse.coo_array):

        def narrow_only(self, *args, toarray=kind.toarray, **kwargs):
            assert np.prod(self.shape) < 10**6
            return toarray(self, *args, **kwargs)

        monkeypatch.setattr(kind, "toarray", narrow_only)
    model = SeldonianClassifier(LogisticRegression(solver="liblinear"), PARITY)
    assert model.fit(X, loans.y, sensitive_features=loans.X.sex).score(X, loans.y) > 0.7


def test_weights_that_are_absent_are_not_refused(loans):
    model = SeldonianClassifier(LogisticRegression(), PARITY)
    assert model.fit(loans.X, loans.y, sample_weight=None).certificate_.passed


def global_state():
    return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002


@pytest.mark.parametrize(
    "estimator",
    [
        named_model("boosted", max_iter=10),
        named_model("forest", n_estimators=20),
        GridSearchCV(named_model("tree"), {"model__max_depth": [3, 4]}, cv=KFold(2, shuffle=True)),
    ],
    ids=["boosted", "forest", "search"],
)
def test_global_random_state_is_neither_read_nor_changed(estimator, loans):
    X = loans.X.assign(town=(np.arange(len(loans.y)) % 401).astype(str))
    found = []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        before = global_state()
        model = SeldonianClassifier(estimator, PARITY, randomized=True).fit(X, loans.y)
        model.predict(X)
        assert global_state() == before
        found.append(model.decision_function(X))
    np.testing.assert_array_equal(*found)


def test_fits_in_threads_match_fits_in_turn(loans):
    shared_models = [
        LogisticRegression(),
        RandomForestClassifier(20, max_depth=3),
        named_model("tree"),
    ]
    tasks = [(inner, limit) for inner in shared_models for limit in (0.1, 0.12, 0.14)]

    def fit(task):
        model = SeldonianClassifier(task[0], f"demographic_parity(sex) <= {task[1]}")
        return model.fit(loans.X, loans.y).certificate_, model.decision_function(loans.X).tolist()

    # scikit-learn's own code swaps the warning filters; put them back for later tests.
    with warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, tasks)) == list(map(fit, tasks))


def test_the_inputs_are_left_as_they_were(loans):
    X, y = loans.X.copy(), loans.y.copy()
    SeldonianClassifier(named_model("logistic"), PARITY).fit(X, y).predict(X)
    pd.testing.assert_frame_equal(X, loans.X)
    pd.testing.assert_series_equal(y, loans.y)
