import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from fairbound import SeldonianClassifier
from fairbound.data.withholding import choose_columns
from fairbound.estimators import named_model

PARITY = "demographic_parity(sex) <= 0.1"
CONTAINERS = {"frame": pd.DataFrame, "array": np.asarray, "sparse": sparse.csr_array}


def withheld(X, **sensitive):
    rows = np.random.default_rng(0).permutation(X.shape[0])
    columns = choose_columns(X, {k: pd.Series(v) for k, v in sensitive.items()}, rows)
    return sorted(set(range(X.shape[1])) - set(columns.used))


@pytest.mark.parametrize("container", CONTAINERS)
def test_recodings_never_reach_the_estimator(container, loans, spy):
    male = (loans.X.sex == "M").to_numpy()
    numbers = loans.X.drop(columns="sex").to_numpy()
    X = CONTAINERS[container](np.column_stack([1 - male, numbers, 1 + male, -3.0 * male]))
    model = SeldonianClassifier(spy[0], PARITY).fit(X, loans.y, sensitive_features=loans.X.sex)
    assert {seen.shape[1] for seen, _ in spy[1]} == {3}
    assert [name[-1] for name in model.certificate_.columns_withheld] == ["0", "4", "5"]
    assert sparse.issparse(spy[1][0][0]) == (container == "sparse")
    np.testing.assert_array_equal(model.predict(X), model.predict(numbers))


@pytest.mark.parametrize("container", CONTAINERS)
def test_one_hot_columns_and_intersections_are_recodings(container):
    rng = np.random.default_rng(0)
    race, sex = rng.choice(5, 2000, p=[0.5, 0.3, 0.003, 0.1, 0.097]), rng.integers(2, size=2000)
    X = np.column_stack([np.eye(5)[race], (race == 1) * sex, race + rng.random(2000)])
    assert withheld(CONTAINERS[container](X), race=race, sex=sex) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("digits", [0, 12])
def test_bands_and_rescalings_of_a_number_are_recodings(container, digits):
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 90, 1000).round(digits)
    X = np.column_stack([2020 - age, age >= 62, np.log(age), age + rng.normal(size=1000)])
    assert withheld(CONTAINERS[container](X), age=age) == [0, 1, 2]


def test_text_recodings_are_found(loans):
    X = loans.X.assign(
        title=loans.X.sex.map({"F": "Ms", "M": "Mr"}).astype("category"),
        maternity=loans.X.sex.map({"F": "eligible", "M": None}),
    )
    model = SeldonianClassifier(LogisticRegression(), PARITY).fit(X, loans.y)
    assert model.certificate_.columns_withheld == ("sex", "title", "maternity")
    assert model.certificate_.columns_used == ("income", "debt", "hours")


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("values", [2, 40, 400, 10**9])
@pytest.mark.parametrize("rows", [12, 60, 1000])
def test_unrelated_columns_are_never_withheld(container, values, rows):
    rng = np.random.default_rng(rows)
    flags = rng.random((rows, 300)) < np.geomspace(0.001, 0.5, 300)
    X = np.column_stack([flags, np.ones(rows), np.arange(rows), rng.normal(size=rows)])
    group = rng.integers(values, size=rows)
    assert withheld(CONTAINERS[container](X), group=group, sex=rng.integers(2, size=rows)) == []


def test_only_named_columns_of_adult_are_withheld(adult):
    X = pd.get_dummies(adult.X[:8000], columns=["workclass", "occupation", "native-country"])
    found = withheld(X, **{name: X[name] for name in ("sex", "race", "age")})
    assert X.columns[found].tolist() == ["age", "race", "sex"]


def test_numbered_columns_are_not_mistaken_for_one_another(loans):
    X = pd.DataFrame(loans.X.drop(columns="sex").to_numpy())
    model = SeldonianClassifier(LogisticRegression(), "abs(ERR(F) - ERR(M)) <= 0.1")
    model.fit(X, loans.y, sensitive_features=pd.DataFrame(loans.X.sex.to_numpy()))
    assert model.certificate_.columns_withheld == ()


def test_withheld_columns_are_optional_and_ignored_at_predict(loans):
    model = SeldonianClassifier(LogisticRegression(), PARITY).fit(loans.X, loans.y)
    expected = model.predict(loans.X_new)
    for X in (loans.X_new.drop(columns="sex"), loans.X_new.assign(sex="F").iloc[:, ::-1]):
        np.testing.assert_array_equal(model.predict(X), expected)
    with refused("missing-column", "X", "'debt'"):
        model.predict(loans.X_new.drop(columns="debt"))


def test_a_model_that_is_not_blind_uses_the_column_and_says_so(loans):
    X, X_new = (x.assign(sex=(x.sex == "M") * 1) for x in (loans.X, loans.X_new))
    model = SeldonianClassifier(LogisticRegression(), PARITY, group_blind=False).fit(X, loans.y)
    assert model.certificate_.columns_withheld == ()
    assert any("may use the sensitive column(s) sex" in note for note in model.certificate_.notes)
    assert (model.predict(X_new) != model.predict(X_new.assign(sex=0))).any()
    with refused("missing-column", "X", "'sex'"):
        model.predict(X_new.drop(columns="sex"))


def test_a_model_that_is_not_blind_says_so_for_an_array_too(loans):
    X = loans.X.assign(sex=loans.X.sex == "M").to_numpy(float)
    model = SeldonianClassifier(LogisticRegression(), PARITY, group_blind=False)
    model.fit(X, loans.y, sensitive_features=loans.X.sex)
    assert any("group_blind=False" in note for note in model.certificate_.notes)


def test_threshold_is_one_cut_off_on_one_score(loans):
    def crossings(**settings):
        model = SeldonianClassifier(LogisticRegression(), "gap(PR, sex) <= 0.15", **settings)
        X = loans.X_new.drop(columns="sex")
        order = model.fit(loans.X, loans.y).estimator_.decision_function(X).argsort()
        decided = model.predict(X)[order]
        told = any("tuned with the groups" in note for note in model.certificate_.notes)
        return (decided[1:] != decided[:-1]).sum(), told

    assert crossings(optimizer="threshold") == (1, False)
    with refused("conflicting-settings", "optimizer", "group_blind"):
        crossings(optimizer="threshold", group_blind=False)
    changes, told = crossings()
    assert changes > 100 and told


def picking(columns):
    return make_pipeline(make_column_transformer((StandardScaler(), columns)), LogisticRegression())


@pytest.mark.parametrize(
    "estimator",
    [
        picking(["income", "sex"]),
        picking([0, 3]),
        picking(slice(1, 3)),
        picking([True, False, True, True]),
        GridSearchCV(picking(["sex"]), {}),
        VotingClassifier([("a", picking(["sex"]))]),
        make_pipeline(make_union(picking([2])[0]), LogisticRegression()),
        HistGradientBoostingClassifier(categorical_features=["sex"]),
        HistGradientBoostingClassifier(monotonic_cst={"sex": 1}),
        HistGradientBoostingClassifier(monotonic_cst=[1, -1, 0, 0]),
    ],
    ids=range(10),
)
def test_an_estimator_that_needs_a_withheld_column_is_refused(estimator, loans):
    with refused("withheld-column", "estimator", "'sex'"):
        SeldonianClassifier(estimator, PARITY).fit(
            loans.X[["income", "debt", "sex", "hours"]], loans.y
        )


@pytest.mark.parametrize(
    "columns", [[0, 1], slice(0, 2), slice("income", "debt"), ["hours", "debt"]]
)
def test_choices_that_withholding_does_not_shift_are_accepted(columns, loans):
    model = SeldonianClassifier(picking(columns), "demographic_parity(sex) <= 0.3")
    assert model.fit(loans.X[["income", "debt", "sex", "hours"]], loans.y).certificate_.passed


@pytest.mark.parametrize(
    "inner", [LogisticRegression(), named_model("tree")], ids=["plain", "named"]
)
def test_a_frozen_model_that_reads_the_column_is_refused(inner, loans):
    X = loans.X.assign(sex=loans.X.sex == "M")
    frozen = FrozenEstimator(inner.fit(X, loans.y))
    with refused("withheld-column", "estimator", "'sex'"):
        SeldonianClassifier(frozen, PARITY).fit(X, loans.y)


def test_sensitive_columns_can_be_given_by_name(loans):
    model = SeldonianClassifier(LogisticRegression(), "demographic_parity(sex) <= 0.3")
    model.fit(loans.X, loans.y, sensitive_features=["sex", "hours"])
    assert model.certificate_.columns_withheld == ("hours", "sex")
