"""The ready-made models take a table as it comes."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import sparse

from fairbound import SeldonianClassifier, SeldonianRegressor
from fairbound.estimators import named_model
from fairbound.models.encoding import TableEncoder

LOOSE = "demographic_parity(sex) <= 0.3"


def raw_table(rows=2500):
    rng = np.random.default_rng(0)
    town, day = rng.integers(300, size=rows), rng.integers(1000, size=rows)
    job = rng.choice(np.array(["chef", "pilot", "7", None]), rows)
    X = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], rows),
            "job": job,
            "town": [f"town {number}" for number in town],
            "account": [f"A{number}" for number in range(rows)],
            "opened": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(day, "D"),
            "born": [datetime.date(1950 + n % 50, 1, 1) for n in range(rows)],
            "waited": pd.to_timedelta(rng.integers(99, size=rows), "h"),
            "balance": [Decimal(n) / 4 for n in range(rows)],
            "children": pd.array(rng.choice(np.array([0, 1, None]), rows), "Int64"),
            "owner": pd.array(rng.choice(np.array([True, False, None]), rows), "boolean"),
            "ratio": rng.choice([0.5, np.inf, np.nan], rows),
            "grade": pd.Categorical(rng.choice([1, 2], rows), [1, 2, 3]),
            "tags": [["a"], ["b"]] * (rows // 2),
            "no text": None,
            "no number": np.nan,
        }
    )
    return X, (job == "7") * 1.0 + (day > 500) + rng.normal(size=rows) / 4


@pytest.fixture(scope="module", params=["boosted", "tree", "forest", "logistic"])
def fitted(request):
    X, score = raw_table()
    model = SeldonianClassifier(named_model(request.param), LOOSE)
    return model.fit(X[:2000], score[:2000] > 0.5), X[2000:], score[2000:] > 0.5


def test_every_kind_of_column_is_taken(fitted):
    model, X, y = fitted
    assert model.score(X, y) > 0.85


def test_one_row_is_decided_as_in_a_batch(fitted):
    model, X, _ = fitted
    alone = [model.decision_function(pd.DataFrame([row]))[0] for row in X[:6].to_dict("records")]
    np.testing.assert_allclose(alone, model.decision_function(X[:6]), atol=1e-9)


def test_unseen_categories_count_as_missing(fitted):
    model, X, _ = fitted
    unseen, missing = X.assign(job="mime", town="new"), X.assign(job=None, town=np.nan)
    np.testing.assert_array_equal(model.decision_function(unseen), model.decision_function(missing))


def test_a_row_with_nothing_in_it_is_decided(fitted):
    model, X, _ = fitted
    assert model.predict(pd.DataFrame([dict.fromkeys(X)]))[0] in model.classes_


def test_values_read_back_from_text_mean_the_same(fitted):
    model, X, _ = fitted
    X = X[X.job == "7"]
    read = X.assign(job=7, grade=X.grade.astype(str), opened=X.opened.astype(str))
    np.testing.assert_array_equal(model.decision_function(read), model.decision_function(X))


@pytest.mark.parametrize("column", ["ratio", "opened"])
def test_text_in_a_column_that_had_none_is_named(column, fitted):
    model, X, _ = fitted
    with refused("bad-value", naming=f"column '{column}'"):
        model.predict(X.assign(**{column: "many"}))


def test_the_default_regressor_takes_the_same_table():
    X, y = raw_table()
    model = SeldonianRegressor(constraints="gap(Mean_Error, sex) <= 0.2", y_range=(-2, 4))
    assert model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.75


@pytest.mark.parametrize("classes", [2, 3])
def test_a_many_valued_category_is_learned(classes):
    rng = np.random.default_rng(0)
    town = rng.integers(280, size=9000)
    X = pd.DataFrame({"sex": rng.choice(["F", "M"], 9000), "town": town.astype(str)})
    y = np.array(list("abc"))[town % classes]
    model = SeldonianClassifier(named_model("tree"), "gap(ERR, sex) <= 0.1").fit(X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.95


def test_a_rows_own_label_stays_out_of_its_encoding():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"town": rng.integers(600, size=4000).astype(str)}), rng.random(4000)
    encoder = TableEncoder()
    assert abs(np.corrcoef(encoder.fit_transform(X, y).iloc[:, 0], y)[0, 1]) < 0.07
    assert np.corrcoef(encoder.transform(X).iloc[:, 0], y)[0, 1] > 0.3


def test_values_seen_once_are_not_kept_in_the_model():
    X, y = raw_table()
    assert TableEncoder().fit(X[["account"]], y).categories_ == {0: []}


def test_the_fitted_copy_finds_its_columns_by_name(fitted):
    model, X, _ = fitted
    in_order = model.estimator_.predict_proba(X.drop(columns="sex"))
    np.testing.assert_array_equal(model.estimator_.predict_proba(X.iloc[:, ::-1]), in_order)


def test_sparse_input_is_refused_and_not_made_dense():
    with pytest.raises(ValueError, match="X is sparse"):
        SeldonianClassifier().fit(sparse.eye_array(20), np.arange(20) % 2)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [("bosted", {}, "no model 'bosted'.*boosted"), ("tree", {"depth": 2}, "no setting 'depth'")],
)
def test_an_unknown_model_or_setting_is_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        named_model(name, **settings)
