"""One score, visible points and reasons; and no column turned against its direction."""

import io

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fairbound import SeldonianClassifier, SeldonianRegressor, load, make_report, named_model, save
from fairbound.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::fairbound.OutcomeWarning")
PARITY = "demographic_parity(g) <= 0.08"


def borrowers(rows=8000, seed=0):
    """Arrears raise the risk, and are commoner in one group."""
    rng = np.random.default_rng(seed)
    g = rng.integers(2, size=rows)
    X = pd.DataFrame({"arrears": rng.negative_binomial(1, np.where(g, 0.2, 0.35)) * 1.0})
    X = X.assign(other=rng.normal(size=rows), hours=rng.normal(0.3 * g), g=g)
    risk = 0.7 * np.log1p(X.arrears) + 0.6 * X.other + rng.logistic(size=rows) / 2
    return X, risk


X, RISK = borrowers()
Y, NEW = (RISK > 0.9) * 1, borrowers(3000, seed=1)[0].drop(columns="g")


def boosting(library, **settings):
    return pytest.importorskip(library).__dict__[settings.pop("kind")](n_estimators=30, **settings)


def reordered(name):
    turn = make_column_transformer(("passthrough", ["hours", "other", "arrears"]))
    turn.set_params(verbose_feature_names_out=False).set_output(transform="pandas")
    return make_pipeline(turn, named_model(name, monotonic_cst={"arrears": 1}))


MONOTONE = {
    "reordered boosted": lambda: reordered("boosted"),
    "reordered scorecard": lambda: reordered("scorecard"),
    "lightgbm's alias": lambda: boosting(
        "lightgbm", kind="LGBMClassifier", mc=[1, 0, 0], verbose=-1
    ),
    "default": lambda: None,
    "scorecard": lambda: named_model("scorecard"),
    "default, declared": lambda: named_model("boosted", monotonic_cst={"arrears": 1}),
    "linear": LogisticRegression,
    "boosting": lambda: HistGradientBoostingClassifier(monotonic_cst={"arrears": 1}, max_iter=30),
    "scaled": lambda: make_pipeline(
        StandardScaler(), HistGradientBoostingClassifier(monotonic_cst=[1, 0, 0], max_iter=30)
    ),
    "forest": lambda: RandomForestClassifier(20, max_depth=5, monotonic_cst=[1, 0, 0]),
    "tree": lambda: DecisionTreeClassifier(max_depth=5, monotonic_cst=[1, 0, 0]),
    "lightgbm": lambda: boosting(
        "lightgbm", kind="LGBMClassifier", monotone_constraints=[1, 0, 0], verbose=-1
    ),
    "xgboost": lambda: boosting("xgboost", kind="XGBClassifier", monotone_constraints="(1,0,0)"),
}


def assert_rises(output):
    for step in (0.01, 0.5, 1, 3, 8, 25):
        assert (
            output(NEW[:400].assign(arrears=NEW.arrears + step)) >= output(NEW[:400]) - 1e-9
        ).all()


@pytest.mark.parametrize("name", MONOTONE)
def test_more_arrears_never_lower_the_risk(name):
    model = SeldonianClassifier(MONOTONE[name](), PARITY).fit(X, Y)
    assert model.score(X, Y) > 0.66
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(model.columns_.schema), "later", type(model.columns_.schema).code)
        assert_rises(model.decision_function)
        assert_rises(model.predict)


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        HistGradientBoostingRegressor(monotonic_cst={"arrears": 1}, max_iter=30),
        DecisionTreeRegressor(max_depth=4, monotonic_cst=[1, 0, 0]),
    ],
)
def test_nor_a_predicted_number(estimator):
    model = SeldonianRegressor(estimator, "gap(Mean_Prediction, g) <= 0.12", y_range=(-2, 4))
    assert_rises(model.fit(X, RISK.clip(-2, 4)).predict)


@pytest.mark.parametrize(
    ("name", "signs", "y"),
    [("boosted", [1, 0, 0, 0], Y), ("scorecard", {"arrears": 1}, np.digitize(RISK, [0, 1]))],
)
def test_directions_that_could_not_be_kept_are_refused(name, signs, y):
    model = SeldonianClassifier(named_model(name, monotonic_cst=signs), "gap(ERR, g) <= 0.2")
    with refused("bad-setting", "monotonic_cst"):
        model.fit(X, y)


def test_the_gradient_method_refuses_a_monotone_model():
    with refused("conflicting-settings", "optimizer"):
        SeldonianClassifier(MONOTONE["forest"](), PARITY, optimizer="kkt").fit(X, Y)


@pytest.fixture(scope="module")
def fitted():
    return SeldonianClassifier(constraints=PARITY).fit(X, Y)


def test_the_decision_is_the_score_plus_the_listed_points_against_the_cutoff(fitted):
    score = fitted.estimator_.decision_function(NEW)
    plain = score.copy()
    for name, rows in fitted.adjustments_.groupby("column"):
        rows = rows[rows.value != "missing"]
        score += np.interp(NEW[name], rows.value.str.split().str[0].astype(float), rows.points)
    np.testing.assert_allclose(fitted.decision_function(NEW), score, atol=1e-9)
    decided = fitted.predict(NEW)
    assert (decided == (score > fitted.cutoff_)).all()
    ranked = plain > np.quantile(plain, 1 - decided.mean())
    assert fitted.certificate_.changed == pytest.approx((ranked != decided).mean(), abs=0.03)
    assert any("reveal" in note for note in fitted.certificate_.notes)
    assert "The points" in make_report(fitted).html


def test_a_score_that_meets_the_constraints_gets_no_points():
    model = SeldonianClassifier(constraints="demographic_parity(g) <= 0.4").fit(X, Y)
    assert model.adjustments_.empty
    assert (model.certificate_.changed, model.certificate_.notes) == (0, ())


def test_reasons_add_up_to_the_score(fitted, tmp_path):
    save(fitted, tmp_path / "m")
    parts = load(tmp_path / "m").explain(X[:200])
    assert list(parts) == ["arrears", "other", "hours"]
    assert np.ptp(fitted.decision_function(X[:200]) - parts.sum(axis=1)) < 1e-9
    np.testing.assert_allclose(fitted.explain(X[7:8], label=0), -parts[7:8], atol=1e-9)


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray, sparse.csr_array])
def test_reasons_are_a_linear_models_terms(container):
    table = X.drop(columns="g")
    model = SeldonianClassifier(LogisticRegression(), "demographic_parity(g) <= 0.4")
    model.fit(container(table), Y, sensitive_features=X.g)
    left = model.explain(container(table[:50])).to_numpy() - table[:50] * model.estimator_.coef_
    assert np.ptp(left.to_numpy(), axis=0).max() < 1e-9


def test_reasons_for_numbers_dates_categories_and_more_classes():
    table = X.assign(
        job=np.where(X.hours > 0, "chef", None), since=pd.Timestamp("2020-01-01", tz="UTC")
    )
    table["since"] += pd.to_timedelta(np.arange(len(X)) % 300, "D")
    model = SeldonianRegressor(constraints="gap(Mean_Error, g) <= 0.3", y_range=(-9, 9))
    parts = model.fit(table, RISK).explain(table[:40])
    assert np.ptp(model.predict(table[:40]) - parts.sum(axis=1)) < 1e-9
    model = SeldonianClassifier(constraints="gap(PR_[2], g) <= 0.1")
    parts = model.fit(table, np.digitize(RISK, [0, 1.3])).explain(table[:40], label=2)
    assert np.ptp(model.decision_function(table[:40])[:, 2] - parts.sum(axis=1)) < 1e-9


def test_a_give_away_is_withheld_unless_it_is_allowed():
    rng = np.random.default_rng(0)
    role = np.where(rng.random(len(X)) < 0.15, np.where(X.g, "Husband", "Wife"), "Single")
    job = np.where(rng.random(len(X)) < np.where(X.g, 0.3, 0.02), "pilot", "clerk")
    table, model = X.assign(role=role, job=job), SeldonianClassifier(constraints=PARITY)
    assert model.fit(table, Y).certificate_.columns_withheld == ("g", "role")
    assert model.set_params(allow="role").fit(table, Y).certificate_.columns_withheld == ("g",)


@pytest.mark.parametrize(("values", "new"), [([1, 2], 3), (["F", "M"], "Other")])
def test_a_group_that_the_fit_never_saw_is_refused(values, new):
    table = X.assign(g=np.take(values, X.g))
    model = SeldonianClassifier(constraints=PARITY, group_blind=False).fit(table, Y)
    with refused("bad-value", naming=repr(new)):
        model.predict(table[:3].assign(g=new))


def test_alternatives_read_no_tested_row_and_say_how_to_repeat_them():
    model = SeldonianClassifier(LogisticRegression(), PARITY)
    tested = model.forecast(X[:3000], Y[:3000]).safety_rows
    table = model.alternatives(X[:3000], Y[:3000], safety_rows=tested).set_index("name")
    other = model.alternatives(X[:3000], Y[:3000].mask(tested, 0), safety_rows=tested)
    np.testing.assert_allclose(other.objective, table.objective)
    assert table.disparity["No constraint"] > 0.11 > table.disparity["Scorecard, adjusted"]
    assert table.options["One cut-off, without arrears"] == "--optimizer threshold --drop arrears"


def test_a_printed_scorecard_gives_the_decisions_and_declines_get_reasons(tmp_path, capsys):
    table = X.round(1).assign(y=np.where(Y, "decline", "approve"))
    table.to_csv(data := tmp_path / "t.csv", index=False)
    fit = ["fit", str(data), "--target=y", "--positive=approve", f"--constraint={PARITY}"]
    assert main([*fit, "--model=scorecard", f"--out={tmp_path / 'm'}"]) == 0
    *lines, last = capsys.readouterr().out.partition("Scorecard\n")[2].splitlines()
    total = np.full(len(table), float(lines[1].split()[-1]))
    for name, *words, points in map(str.split, lines[2:]):
        ends = [float(word) for word in words if word[-1].isdigit()]
        ends = [-np.inf, *ends] if words[0] == "under" else [*ends, np.inf, np.inf]
        total += float(points) * ((ends[0] <= table[name]) & (table[name] < ends[1]))
    assert main(["predict", str(tmp_path / "m"), str(data), "--reasons=2"]) == 0
    out = pd.read_csv(io.StringIO(capsys.readouterr().out))
    declined = out.prediction == "decline"
    assert (declined == (total > float(last.split()[3]))).all()
    assert (out.reason_1.notna() == declined).all()
    worst = table.other.idxmax()
    assert out.reason_1[worst] == f"other = {table.other[worst]}"
