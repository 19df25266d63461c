"""What a fit returns, refuses and leaves behind."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fairbound import KKT, Measure, NoSolutionFound, SeldonianClassifier

PARITY = "demographic_parity(sex) <= 0.1"


def fit(loans, constraints=PARITY, estimator=None, **settings):
    model = SeldonianClassifier(estimator or LogisticRegression(), constraints, **settings)
    return model.fit(loans.X, loans.y)


def repaid(model, X):
    return pd.Series(model.predict_proba(X)[:, 1], X.index)


def parity_gap(model, loans):
    return np.ptp(repaid(model, loans.X_new).groupby(loans.X_new.sex).mean())


def test_no_constraint_fits_freely_and_promises_nothing(loans):
    X = loans.X.drop(columns="sex")
    model = fit(loans._replace(X=X), None)
    np.testing.assert_array_equal(model.predict(X), LogisticRegression().fit(X, loans.y).predict(X))
    assert "nothing is promised" in model.certificate_.promise
    assert parity_gap(model, loans) > 0.15


def test_the_objective_counts_with_no_constraint(loans):
    blind = loans._replace(X=loans.X.drop(columns="sex"))
    plain, costly = (fit(blind, None, minimize=m, pos_label="repaid") for m in ("ERR", "9*FP + FN"))
    assert repaid(costly, loans.X_new).mean() < repaid(plain, loans.X_new).mean() - 0.15


@pytest.mark.parametrize("estimator", [LogisticRegression(), DecisionTreeClassifier(max_depth=4)])
@pytest.mark.parametrize("safety_test", ["joint", "classic"])
@pytest.mark.parametrize("strategy", ["sequence", "doubled", "two-term"])
def test_each_strategy_and_test_returns_a_fair_model(strategy, safety_test, estimator, loans):
    large = loans._replace(X=loans.X_new[:12_000], y=loans.y_new[:12_000])
    model = fit(large, estimator=estimator, strategy=strategy, safety_test=safety_test)
    (result,) = model.certificate_.constraints
    assert model.certificate_.safety_test == safety_test
    assert parity_gap(model, loans) < 0.1 and model.score(loans.X, loans.y) > 0.62
    if strategy == "sequence":
        assert result.bound is None
    else:
        assert result.estimate < result.bound <= result.limit == 0.1


@pytest.mark.parametrize("randomized", [False, True])
def test_the_certificate_is_about_what_predict_returns(randomized, loans):
    safety = np.arange(len(loans.y)) % 2 == 0
    model = SeldonianClassifier(LogisticRegression(), PARITY, randomized=randomized)
    model.fit(loans.X, loans.y, safety_rows=safety)
    observed = parity_gap(model, loans._replace(X_new=loans.X[safety]))
    assert model.certificate_.constraints[0].estimate == pytest.approx(observed)
    if not randomized:
        np.testing.assert_array_equal(repaid(model, loans.X), model.predict(loans.X) == "repaid")


def test_a_large_table_is_predicted_as_its_parts_are(loans):
    model = fit(loans)
    whole = model.predict(pd.concat([loans.X_new] * 3))
    np.testing.assert_array_equal(whole, np.tile(model.predict(loans.X_new), 3))


@pytest.fixture
def drawing(loans):
    small = loans._replace(X=loans.X[:300], y=loans.y[:300])
    model = fit(small, "demographic_parity(sex) <= 0.05", randomized=True)
    chance = repaid(model, loans.X_new)
    row = loans.X_new.loc[[(chance - 0.5).abs().idxmin()]]
    assert 0.05 < repaid(model, row).item() < 0.95
    return model, row


def test_randomized_decisions_follow_predict_proba(drawing):
    model, row = drawing
    decided = model.predict(row.iloc[np.zeros(20_000, int)], random_state=np.random.default_rng(0))
    assert (decided == "repaid").mean() == pytest.approx(repaid(model, row).item(), abs=0.015)


def test_each_call_draws_afresh_unless_given_a_generator(drawing):
    model, row = drawing
    X = row.iloc[np.zeros(500, int)]
    assert (model.predict(X) != model.predict(X)).any()
    first, second = (model.predict(X, random_state=np.random.default_rng(1)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    with refused("bad-setting", "random_state"):
        model.predict(X, random_state=0)


def test_a_failed_test_discards_the_earlier_model(loans):
    model = fit(loans).set_params(constraints="highest(ERR, sex) <= 0.05")
    with pytest.warns(UserWarning, match=r"(?s)No solution found.*<= 0.05.*k times delta"):
        assert model.fit(loans.X, loans.y) is model
    assert not model.certificate_.passed
    assert not {"estimator_", "reader_", "rule_"} & set(vars(model))
    for method in (model.predict, model.predict_proba, model.decision_function):
        with pytest.raises(NoSolutionFound, match="No solution found"):
            method(loans.X)


def test_an_unfitted_model_is_not_a_failed_one(loans):
    with pytest.raises(NotFittedError) as caught:
        SeldonianClassifier().predict(loans.X)
    assert not isinstance(caught.value, NoSolutionFound)


@pytest.mark.parametrize(
    ("constraint", "members", "one_class", "cause"),
    [
        (PARITY, 1, False, "thin"),
        (PARITY, 8, False, "thin"),
        ("equal_opportunity(sex) <= 0.1", 300, True, "thin"),
    ],
)
def test_a_group_too_small_to_pass_is_found_before_training(
    constraint, members, one_class, cause, loans, spy
):
    inside = np.arange(len(loans.y)) < members
    X, y = loans.X.assign(sex=loans.X.sex.mask(inside, "X")), loans.y
    y = y.mask(inside, "defaulted") if one_class else y
    model = SeldonianClassifier(spy[0], constraint, pos_label="repaid")
    with pytest.warns(UserWarning, match="No model can pass"):
        model.fit(X, y, safety_rows=np.arange(len(y)) % 2 == 0)
    diagnosis = model.certificate_.constraints[0].diagnosis
    assert (diagnosis.cause, diagnosis.groups, spy[1]) == (cause, ("sex=X",), [])


@pytest.mark.filterwarnings("ignore:No solution")
@pytest.mark.parametrize("constraint", [PARITY, "equal_opportunity(sex) <= 0.1"])
def test_a_refusal_before_training_is_the_same_whatever_the_tested_labels(constraint, loans):
    rows = np.arange(len(loans.y))
    X, tested = loans.X.assign(sex=loans.X.sex.mask(rows < 30, "X")), rows % 2 == 0

    def refusal(y):
        model = SeldonianClassifier(LogisticRegression(), constraint, pos_label="repaid")
        certificate = model.fit(X, y, safety_rows=tested).certificate_
        assert certificate.is_untrained
        return replace(certificate, fingerprint="")

    flipped = loans.y.map({"repaid": "defaulted", "defaulted": "repaid"})
    shuffled = pd.Series(np.random.default_rng(0).permutation(loans.y))
    expected = refusal(loans.y)
    for labels in (flipped, shuffled, "repaid", "defaulted"):
        assert refusal(loans.y.mask(tested, labels)) == expected
    if constraint != PARITY:  # The training rows' labels may be read, and here they matter.
        assert refusal(loans.y.mask(~tested, flipped)) != expected


def test_a_constant_model_is_flagged(loans):
    noise = loans._replace(X=loans.X.assign(income=1.0, debt=1.0, hours=1.0))
    with pytest.warns(UserWarning, match="model is constant"):
        model = fit(noise, estimator=DecisionTreeClassifier())
    assert model.certificate_.passed and "constant" in model.certificate_.notes[0]


def lopsided(rows=6000):
    """One score reveals the group, so one cut-off is fair only where it accepts nearly everyone."""
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=rows)
    X = pd.DataFrame({"g": g, "score": rng.normal(size=rows) + 1.5 * g})
    return X, (X.score + rng.normal(size=rows) > 2).astype(int)


@pytest.mark.parametrize("randomized", [False, True])
def test_a_model_clearly_worse_than_a_fair_constant_is_withheld(randomized):
    X, y = lopsided()
    options = {"pos_label": 1, "optimizer": "threshold", "randomized": randomized}
    model = SeldonianClassifier(LogisticRegression(), "disparate_impact(g) >= 0.8", **options)
    assert model.forecast(X, y).chance < 0.1
    with pytest.warns(UserWarning, match="worse than a constant"):
        certificate = model.fit(X, y).certificate_
    assert not certificate.passed and not hasattr(model, "rule_")
    assert certificate.constraints[0].diagnosis.cause == "useless"
    assert certificate.performance.constant == pytest.approx(y.mean(), abs=0.02)


def test_a_published_strategy_returns_such_a_model_with_a_warning():
    X, y = lopsided()
    upside_down = FrozenEstimator(LogisticRegression().fit(X[["score"]], 1 - y))
    model = SeldonianClassifier(upside_down, "PR <= 0.99", optimizer=KKT(iterations=0))
    with pytest.warns(UserWarning):
        assert not model.fit(X[["score"]], y).certificate_.passed
    with pytest.warns(UserWarning, match="no better than the best constant|frozen"):
        assert model.set_params(strategy="doubled").fit(X[["score"]], y).certificate_.passed
    assert "no better" in model.certificate_.notes[0]


@pytest.mark.filterwarnings("error")
def test_only_constants_that_meet_the_constraints_are_compared():
    """Accepting 70% costs accuracy, but only accepting everyone does so among constants."""
    X, y = lopsided()
    model = SeldonianClassifier(LogisticRegression(), "PR >= 0.7").fit(X, y)
    performance = model.certificate_.performance
    assert y.mean() < performance.model < performance.constant
    assert performance.constant == pytest.approx(1 - y.mean(), abs=0.02)
    model.set_params(constraints=["PR >= 0.7", "PR <= 0.9"]).fit(X, y)
    assert model.certificate_.performance.constant is None
    assert "No constant" in str(model.certificate_) and "No constant" in str(model.forecast(X, y))


@pytest.mark.filterwarnings("error")
def test_a_useful_model_raises_no_warning(loans):
    performance = fit(loans).certificate_.performance
    assert performance.plain < performance.model < performance.constant


def lost(y, decided, X):
    return ((y == "defaulted") & (decided == "repaid")) * np.where(X.debt > 0, 3.0, 1.0)


@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize("estimator", [LogisticRegression(), DecisionTreeClassifier(max_depth=5)])
def test_an_own_measure_is_held_to_its_limit(estimator, randomized, loans):
    safety = np.arange(len(loans.y)) % 2 == 0
    model = SeldonianClassifier(
        estimator,
        "(lost | [sex=M]) <= 0.1",
        measures={"lost": Measure(lost, limits=(0, 3))},
        randomized=randomized,
    ).fit(loans.X, loans.y, safety_rows=safety)

    def expected(X, y):
        return (repaid(model, X) * lost(y, "repaid", X))[X.sex == "M"].mean()

    estimate = model.certificate_.constraints[0].estimate
    assert estimate == pytest.approx(expected(loans.X[safety], loans.y[safety]))
    assert 0.03 < expected(loans.X_new, loans.y_new) < 0.11


def test_an_own_measure_as_the_objective(loans):
    def cost(y, decided, X):
        return (y != decided) * np.where(y == "defaulted", 9, 1)

    own = fit(loans, minimize="cost", measures={"cost": Measure(cost, limits=(0, 9))})
    written = fit(loans, minimize="9*FP + FN", pos_label="repaid")
    assert (own.predict(loans.X_new) == written.predict(loans.X_new)).mean() > 0.97


def own(function):
    return {"constraints": "m <= 0.5", "measures": {"m": Measure(function, limits=(0, 1))}}


BAD_SETTINGS = [
    ({"constraints": "demographic_parity(sex <= 0.1"}, ("syntax", "constraints", "^")),
    (
        {"constraints": "demographic_parity(gender) <= 0.1"},
        ("unresolved", "constraints", "'gender'"),
    ),
    ({"constraints": "(ERR | [sex=Q]) <= 0.1"}, ("unresolved", "constraints", "'Q'")),
    ({"constraints": "equal_opportunity(sex) <= 0.1"}, ("missing-setting", "pos_label")),
    ({"constraints": "Mean_Error <= 0.1"}, ("unresolved", "constraints", "Mean_Error")),
    ({"constraints": iter([PARITY])}, ("bad-setting", "constraints")),
    ({"constraints": 0.1}, ("syntax", "constraints", "0.1")),
    ({"pos_label": "paid"}, ("bad-setting", "pos_label", "'paid'")),
    ({"delta": 0}, ("bad-setting", "delta")),
    ({"delta": 1.5}, ("bad-setting", "delta")),
    ({"delta": [0.1, 0.1]}, ("bad-setting", "delta", "[0.1, 0.1]")),
    ({"safety_fraction": 1}, ("bad-setting", "safety_fraction")),
    ({"inequality": "chebyshev"}, ("bad-setting", "inequality", "'gaffke'")),
    ({"optimizer": "adam"}, ("bad-setting", "optimizer")),
    ({"strategy": "bold"}, ("bad-setting", "strategy")),
    ({"safety_test": "easy"}, ("bad-setting", "safety_test")),
    ({"randomized": "no"}, ("bad-setting", "randomized")),
    ({"group_blind": "no"}, ("bad-setting", "group_blind")),
    ({"random_state": -1}, ("bad-setting", "random_state")),
    ({"minimize": None}, ("bad-setting", "minimize")),
    ({"minimize": "ERR <= 1"}, ("bad-setting", "minimize", "'ERR <= 1'")),
    ({"estimator": PARITY}, ("bad-estimator", "estimator", PARITY)),
    ({"estimator": LogisticRegression}, ("bad-estimator", "estimator", repr(LogisticRegression))),
    ({"estimator": LinearRegression()}, ("bad-estimator", "estimator", "LinearRegression()")),
    ({"estimator": StandardScaler()}, ("bad-estimator", "estimator", "StandardScaler()")),
    ({"estimator": SVC(kernel="precomputed")}, ("bad-estimator", "estimator", "safety rows")),
    (own(lambda y, decided, X: 0.5), ("bad-measure", "measures", "per row")),
    (own(lambda y, decided, X: X.debt), ("bad-measure", "measures", "(0, 1)")),
    (own(lambda y, decided, X: X.debt.rank(pct=True)), ("bad-measure", "measures", "other rows")),
]


def assert_refused(model, refusal, loans, spy, change):
    model.fit(loans.X, loans.y)
    certificate, decisions, fits = model.certificate_, model.predict(loans.X), len(spy[1])
    with refused(*refusal):
        change()
    assert model.certificate_ is certificate and len(spy[1]) == fits
    np.testing.assert_array_equal(model.predict(loans.X), decisions)


@pytest.mark.parametrize(("settings", "refusal"), BAD_SETTINGS)
def test_bad_settings_raise_before_training_and_keep_the_model(settings, refusal, loans, spy):
    model = SeldonianClassifier(spy[0], PARITY)
    assert_refused(
        model, refusal, loans, spy, lambda: model.set_params(**settings).fit(loans.X, loans.y)
    )


def with_gap(column, value):
    return column.astype(object).mask(column.index == 4, value)


MISALIGNED, NO_GROUP = ("misaligned",), ("missing-value", None, "'sex'")
BAD_DATA = {
    "short y": (lambda X, y: {"y": y[:-1]}, ("bad-shape", None, "2,999")),
    "short groups": (
        lambda X, y: {"sensitive_features": {"sex": ["F"]}},
        ("bad-shape", None, "has 1"),
    ),
    "y in another order": (lambda X, y: {"y": y[::-1]}, MISALIGNED),
    "groups in another order": (lambda X, y: {"sensitive_features": X.sex[::-1]}, MISALIGNED),
    "a dict in another order": (
        lambda X, y: {"sensitive_features": {"sex": X.sex[::-1]}},
        MISALIGNED,
    ),
    "no label at all": (lambda X, y: {"y": y.where(y == "?")}, ("missing-value", "y")),
    "no group at all": (
        lambda X, y: {"X": X.assign(sex=" ")},
        NO_GROUP,
    ),
    "unknown name": (
        lambda X, y: {"sensitive_features": "gender"},
        ("missing-column", "sensitive_features", ["'gender'", "'debt'"]),
    ),
    "two spellings": (
        lambda X, y: {"X": X.assign(sex=with_gap(X.sex, "f"))},
        ("ambiguous", None, "'f'"),
    ),
    "mixed labels": (lambda X, y: {"y": with_gap(y, 1)}, ("bad-value", "y", "1, 'defaulted'")),
    "one class": (lambda X, y: {"y": y.mask(y != "", "repaid")}, ("bad-value", "y", "one class")),
    "numbers as labels": (lambda X, y: {"y": X.debt}, ("bad-value", "y", "SeldonianRegressor")),
    "three classes": (lambda X, y: {"y": with_gap(y, "late")}, ("unresolved", "pos_label", "PR_[")),
    "array with no groups": (
        lambda X, y: {"X": X.to_numpy()},
        ("unresolved", None, ["'sex'", "sensitive_features"]),
    ),
    "only the group": (lambda X, y: {"X": X[["sex"]]}, ("bad-shape", "X", "withheld")),
    "repeated name": (lambda X, y: {"X": X[["debt", "debt", "sex"]]}, ("bad-shape", "X", "'debt'")),
    "weights": (lambda X, y: {"sample_weight": np.ones(len(y))}, ("bad-setting", "sample_weight")),
    "positions as a mask": (
        lambda X, y: {"safety_rows": np.arange(len(y))},
        ("bad-value", "safety_rows"),
    ),
    "no rows": (lambda X, y: {"X": X[:0], "y": y[:0]}, ("bad-shape", "X", "0 sample")),
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_bad_data_raises_before_training_and_keeps_the_model(name, loans, spy):
    change, refusal = BAD_DATA[name]
    model, arguments = SeldonianClassifier(spy[0], PARITY), change(loans.X, loans.y)
    assert_refused(
        model, refusal, loans, spy, lambda: model.fit(**{"X": loans.X, "y": loans.y, **arguments})
    )


def test_an_error_in_the_estimator_keeps_the_earlier_model(loans):
    model = fit(loans)
    certificate = model.certificate_
    with pytest.raises(ValueError, match="NaN"):
        model.fit(loans.X.assign(debt=np.nan), loans.y)
    assert model.certificate_ is certificate and model.score(loans.X, loans.y) > 0.7


def centred(X):
    return X - X.mean()


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(FunctionTransformer(centred), LogisticRegression()),
        make_pipeline(FunctionTransformer(pd.DataFrame.rank), DecisionTreeClassifier(max_depth=4)),
        DummyClassifier(strategy="stratified"),
    ],
    ids=["batch mean", "batch rank", "random"],
)
def test_a_model_that_looks_across_rows_is_never_certified(estimator, loans):
    with refused("batch-dependent", "estimator"):
        fit(loans, estimator=estimator)


def test_a_step_that_works_in_place_changes_nothing(loans):
    def decisions(copy):
        X = loans.X.drop(columns="sex").to_numpy() * 5 + 3
        model = SeldonianClassifier(
            make_pipeline(StandardScaler(copy=copy), LogisticRegression()), PARITY
        )
        return model.fit(X, loans.y, sensitive_features=loans.X.sex).predict(X)

    np.testing.assert_array_equal(decisions(copy=False), decisions(copy=True))


def test_a_model_little_better_than_a_constant_says_so(loans):
    notes = [
        fit(loans, f"highest(PR, sex) <= {limit}", pos_label="repaid").certificate_.notes
        for limit in (0.05, 0.9)
    ]
    assert [any("little better" in note for note in found) for found in notes] == [True, False]


def test_the_target_left_among_the_features_is_refused(loans):
    with refused("bad-value", "X", "'outcome'"):
        fit(loans._replace(X=loans.X.assign(outcome=loans.y)))


def test_reading_the_safety_rows_in_blocks_changes_nothing(loans, monkeypatch):
    whole = fit(loans, estimator=DecisionTreeClassifier(max_depth=4)).certificate_
    monkeypatch.setattr("fairbound.core.walk._BLOCK", 500)
    assert fit(loans, estimator=DecisionTreeClassifier(max_depth=4)).certificate_ == whole


def test_a_step_that_codes_categories_by_the_batch_is_refused():
    jobs = pd.Series(np.random.default_rng(0).choice(["chef", "clerk", "pilot"], 1000))
    code = FunctionTransformer(lambda X: X.apply(lambda x: x.astype("category").cat.codes))
    model = SeldonianClassifier(make_pipeline(code, DecisionTreeClassifier()), "ERR <= 0.1")
    with refused("batch-dependent", "estimator"):
        model.fit(jobs.to_frame("job"), jobs == "pilot")
