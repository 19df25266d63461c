import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from fairbound import Measure, SeldonianRegressor

GAP = "gap(Mean_Error, M) <= 0.25"


def fit(estimator, constraint, grades, rows=12_000, **settings):
    model = SeldonianRegressor(estimator, constraint, **{"y_range": (0, 4), **settings})
    return model.fit(grades.X[:rows], grades.y[:rows])


def held_out(model, grades):
    predicted = model.predict(grades.X_new)
    return pd.DataFrame({"predicted": predicted, "error": predicted - grades.y_new}).join(
        grades.X_new.M
    )


def gap(rows, values):
    return np.ptp(values.groupby(rows.M).mean())


def test_a_plain_linear_model_breaks_the_limit(grades):
    rows = held_out(fit(LinearRegression(), None, grades._replace(X=grades.X.iloc[:, 2:])), grades)
    assert gap(rows, rows.error) > 0.27


MODELS = {
    "linear": LinearRegression(),
    "tree": DecisionTreeRegressor(max_depth=5),
    "forest": RandomForestRegressor(20, max_depth=5, max_features=3),
    "boosting": HistGradientBoostingRegressor(max_iter=25),
    "neighbours": KNeighborsRegressor(40, algorithm="brute"),
    "wrapped": TransformedTargetRegressor(LinearRegression(), transformer=StandardScaler()),
    "default": None,
}


@pytest.mark.parametrize("name", MODELS)
def test_any_regressor_certifies_on_gpa_and_beats_the_mean(name, grades):
    model = fit(MODELS[name], GAP, grades)
    rows = held_out(model, grades)
    assert gap(rows, rows.error) < 0.27
    assert (rows.error**2).mean() < (0.99 if name == "tree" else 0.97) * grades.y_new.var()
    assert rows.predicted.between(0, 4).all()


def test_a_linear_model_stays_linear(grades):
    predicted = fit(LinearRegression(), GAP, grades).predict(grades.X_new)
    inside = (predicted > 0) & (predicted < 4)
    X, predicted = grades.X_new.iloc[inside, 2:], predicted[inside]
    np.testing.assert_allclose(LinearRegression().fit(X, predicted).predict(X), predicted)


def test_a_tree_stays_a_tree_with_tuned_leaves(grades):
    model = fit(DecisionTreeRegressor(max_depth=5), GAP, grades)
    X = grades.X_new.iloc[:, 2:]
    assert pd.Series(model.predict(X)).groupby(model.estimator_.apply(X)).nunique().max() == 1
    assert not np.allclose(model.predict(X), model.estimator_.predict(X), atol=0.01)


def worst_tenth(values):
    return np.sort(values)[-len(values) // 10 :].mean()


MEASURES = {
    "Mean_Error >= 0.1": lambda r: 0.1 - r.error.mean(),
    "(Mean_Error | [F]) >= -0.1": lambda r: -0.1 - r.error[r.M == 0].mean(),
    "(Mean_Squared_Error | [F]) <= 0.55": lambda r: (r.error[r.M == 0] ** 2).mean() - 0.55,
    "gap(Mean_Squared_Error, M) <= 0.25": lambda r: gap(r, r.error**2) - 0.25,
    "gap(Mean_Absolute_Error, M) <= 0.08": lambda r: gap(r, r.error.abs()) - 0.08,
    "gap(Mean_Prediction, M) <= 0.03": lambda r: gap(r, r.predicted) - 0.03,
    "CVaRSQE <= 3.1": lambda r: worst_tenth(r.error**2) - 3.1,
    "abs(MED_MF) + 0 * (Mean_Error | [M]) <= 0.25": lambda r: gap(r, r.error) - 0.25,
}


@pytest.mark.parametrize("constraint", MEASURES)
@pytest.mark.parametrize("name", ["linear", "tree"])
def test_every_regression_measure(name, constraint, grades):
    model = SeldonianRegressor(MODELS[name], constraint, y_range=(0, 4))
    model.fit(grades.X, grades.y, sensitive_features=grades.X[["M", "F"]])
    rows = held_out(model, grades)
    assert MEASURES[constraint](rows) < 0.02
    assert (rows.error**2).mean() < grades.y_new.var()


def test_threshold_only_shifts_and_rescales(grades):
    model = fit(MODELS["boosting"], "Mean_Error >= 0.1", grades, optimizer="threshold")
    X = grades.X_new[:1000]
    assert np.corrcoef(model.predict(X), model.estimator_.predict(X))[0, 1] > 0.9999


def test_the_objective_counts_with_no_constraint():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 1))
    y = X[:, 0] + rng.exponential(size=4000)
    model = SeldonianRegressor(LinearRegression(), minimize="Mean_Absolute_Error").fit(X, y)
    assert model.predict([[0.5]])[0] == pytest.approx(0.5 + np.log(2), abs=0.06)


def test_an_own_measure(grades):
    short = Measure(lambda y, predicted, X: np.maximum(y - predicted, 0), limits=(0, 4))
    model = fit(LinearRegression(), "(short | [F]) <= 0.25", grades, measures={"short": short})
    rows = held_out(model, grades)
    assert 0.2 < np.maximum(-rows.error[rows.M == 0], 0).mean() < 0.26


def test_predictions_are_clipped_to_the_range(grades):
    model = fit(LinearRegression(), GAP, grades)
    predicted = model.predict(grades.X_new[:15] * 50)
    assert (predicted.min(), predicted.max()) == (0, 4)


@pytest.mark.parametrize(
    ("y_range", "refusal"),
    [
        (None, ("missing-setting", "y_range")),
        ((1, 4), ("bad-value", "y", "(1, 4)")),
        ((4, 0), ("bad-setting", "y_range")),
        ((0, 1e200), ("bad-setting", "y_range")),
    ],
)
def test_a_missing_or_wrong_range_is_named(y_range, refusal, grades):
    with refused(*refusal):
        fit(LinearRegression(), GAP, grades, y_range=y_range)


def test_the_t_test_needs_no_range_and_says_it_is_approximate(grades):
    certificate = fit(
        LinearRegression(), GAP, grades, y_range=None, inequality="t-test"
    ).certificate_
    assert certificate.passed and certificate.approximate


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
@pytest.mark.parametrize("name", ["linear", "boosting"])
def test_a_nearly_perfect_model_gives_up_accuracy_to_pass(name, unit, loans):
    def target(X):
        return (X.income - X.debt).clip(-3, 3) * unit

    constraint = f"gap(Mean_Prediction, sex) <= {0.4 * unit}"
    model = SeldonianRegressor(MODELS[name], constraint, y_range=(-3 * unit, 3 * unit))
    predicted = pd.Series(model.fit(loans.X, target(loans.X)).predict(loans.X_new))
    assert np.ptp(predicted.groupby(loans.X_new.sex.to_numpy()).mean()) < 0.41 * unit
    assert model.score(loans.X_new, target(loans.X_new)) > 0.6


def test_the_unit_of_the_target_does_not_change_the_model(loans):
    def predictions(unit):
        constraint = f"gap(Mean_Prediction, sex) <= {0.4 * unit}"
        model = SeldonianRegressor(LinearRegression(), constraint, y_range=(-3 * unit, 3 * unit))
        y = (loans.X.income - loans.X.debt).clip(-3, 3) * unit
        model.fit(loans.X, y, safety_rows=np.arange(len(y)) % 5 < 3)
        return model.predict(loans.X_new) / unit

    np.testing.assert_allclose(predictions(1e7), predictions(1), atol=0.02)


@pytest.mark.filterwarnings("ignore:This model does no better")
def test_an_objective_that_a_constant_meets_exactly(loans):
    y = (loans.X.income - loans.X.debt).clip(-3, 3)
    model = SeldonianRegressor(
        LinearRegression(),
        "Mean_Squared_Error <= 0.6",
        minimize="gap(Mean_Prediction, sex)",
        y_range=(-3, 3),
    ).fit(loans.X, y)
    performance = model.certificate_.performance
    assert model.certificate_.passed and performance.model < 0.3
