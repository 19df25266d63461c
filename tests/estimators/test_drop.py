"""`drop` keeps a column from the model, and changes neither the table's identity nor its split."""

import numpy as np
import pytest
from refusals import refused
from sklearn.linear_model import LinearRegression, LogisticRegression

from fairbound import SeldonianClassifier, SeldonianRegressor


def classifier(**settings):
    return SeldonianClassifier(LogisticRegression(), "gap(PR, sex) <= 0.4", **settings)


def regressor(**settings):
    limit = "gap(Mean_Error, sex) <= 0.4"
    return SeldonianRegressor(LinearRegression(), limit, y_range=(0, 1), **settings)


@pytest.fixture(params=[classifier, regressor])
def make(request):
    return request.param


def test_the_fingerprint_and_the_split_stay(make, loans):
    X, y = loans.X, 1 * (loans.y == "repaid")

    def identity(model, X):
        return model.fit(X, y).certificate_.fingerprint, model.forecast(X, y).safety_rows.tolist()

    whole = identity(make(), X)
    assert identity(make(drop=["debt"]), X) == whole
    fingerprint, split = identity(make(), X.drop(columns="debt"))
    assert fingerprint != whole[0] and split != whole[1]


def test_the_model_is_that_of_a_table_without_the_column(make, loans):
    X, y, tested = loans.X, 1 * (loans.y == "repaid"), np.arange(len(loans.y)) % 2 == 0
    model = make(drop=["debt"]).fit(X, y, safety_rows=tested)
    assert model.certificate_.columns_used == ("income", "hours")
    assert model.estimator_.feature_names_in_.tolist() == ["income", "hours"]
    narrow = loans.X_new.drop(columns="debt")
    expected = make().fit(X.drop(columns="debt"), y, safety_rows=tested).predict(narrow)
    for rows in (loans.X_new, narrow):
        np.testing.assert_allclose(model.predict(rows), expected)


def test_a_column_that_is_not_there_is_refused(loans):
    with refused("missing-column", "drop", "'dept'"):
        classifier(drop=["dept"]).fit(loans.X, loans.y)
