import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

from fairbound.estimators import SeldonianClassifier

ALWAYS = DummyClassifier(strategy="constant", constant=1)
HELD = np.arange(1500) >= 1000


def test_the_truth_is_exact_on_the_pool_and_on_the_held_out_rows(run, rows):
    limits = ["gap(ERR, sex) <= 0.1", "gap(ERR, sex) <= 0.9"]
    trials = run(constraints=limits, models=[], baselines=ALWAYS, held_out=HELD)
    for column, part in (("value", rows[~HELD]), ("value_held_out", rows[HELD])):
        assert np.allclose(trials[column], np.ptp((part.grade > 0.5).groupby(part.sex).mean()))
    assert trials.violated.tolist() == trials.violated_held_out.tolist() == [1, 1, 0, 0]
    assert np.allclose(trials.performance, (rows.grade[HELD] > 0.5).mean())
    assert (trials.rows == 500).all()


def test_all_models_see_one_draw_from_the_pool_with_replacement(run, rows):
    draws = []

    class Spy(DummyClassifier):
        def fit(self, X, y):
            draws.append(X.score.tolist())
            return super().fit(X, y)

    run(models=[], baselines={"a": Spy(), "b": Spy()}, held_out=HELD, fractions=[1])
    assert draws[0] == draws[1] != draws[2] == draws[3]
    assert set(draws[0]) <= set(rows.score[~HELD])
    assert len(draws[0]) == 1000
    assert len(set(draws[0])) == pytest.approx(1000 * (1 - np.exp(-1)), abs=40)


def test_a_certified_model_keeps_a_constraint_that_its_baseline_breaks(run):
    trials = run(baselines="logistic", fractions=[1], sensitive_features="sex")
    assert trials.returned.all()
    assert trials.violated.tolist() == trials.baseline.tolist() == [False, False, True, True]


def test_the_default_sizes_are_fifteen_on_a_log_scale(run):
    trials = run(models=[], baselines="uniform", fractions=None, trials=1)
    assert np.allclose(np.log10(trials.fraction), np.linspace(-4, 0, 15))


def test_random_baselines_score_their_expected_accuracy(run, rows):
    y = rows.grade > 2
    trials = run(y=y, models=[], baselines=["uniform", "weighted"], held_out=HELD, trials=1)
    pool, held = y[~HELD].mean(), y[HELD].mean()
    assert trials.performance[0] == 0.5
    assert trials.performance[1] == pytest.approx(pool * held + (1 - pool) * (1 - held), abs=0.04)
    assert np.allclose(trials.value, 0)


def test_every_named_baseline_learns(run):
    small = {"n_estimators": 5}
    trials = run(models=[], baselines={"tree": {}, "tuned-tree": {}, "forest": small}, trials=1)
    assert (trials.performance > 0.68).all()


def test_fairlearn_narrows_the_gap(run):
    pytest.importorskip("fairlearn")
    trials = run(models=[], baselines=["fairlearn", "logistic"], trials=1)
    assert trials.value[0] < 0.3 < trials.value[1]
    with refused("conflicting-settings", naming=["fairlearn", "predictive_parity(sex)"]):
        run(baselines="fairlearn", constraints="predictive_parity(sex) <= 0.1")


def test_an_estimator_and_its_settings_are_the_same_however_given(run):
    method = {"inequality": "t-test", "safety_fraction": 0.5}
    model = LogisticRegression(C=0.01)
    shared = run(models=model, **method)
    own = run(models=SeldonianClassifier(model, **method))
    assert shared.value.tolist() == own.value.tolist() != run(models=model).value.tolist()


def test_a_draw_that_is_too_small_or_lacks_a_group_has_no_solution(run, rows):
    X = rows[["sex", "score"]].assign(sex=np.where(np.arange(1500) == 0, 2, rows.sex))
    trials = run(X, baselines="tree", fractions=[0.001, 0.02], held_out=HELD)
    assert trials.reason.tolist() == (["too few rows"] * 2 + ["no rows with sex=2"] * 2) * 2
    assert not (trials.returned | trials.violated).any()
    y = rows.grade > 0.5
    assert np.allclose(trials.performance, (y[HELD] == (y[~HELD].mean() > 0.5)).mean())
    trials = run(models=[], baselines=KNeighborsClassifier(50), fractions=[0.03])
    assert (trials.reason == "too few rows for the estimator").all()


@pytest.mark.parametrize("role", ["models", "baselines"])
def test_a_crash_is_a_crash_however_small_the_draw(run, role):
    with pytest.raises(RuntimeError, match=r"crashed on 201 rows.*max_depth"):
        run(**{"models": [], role: {"tree": {"max_depth": -1}}}, fractions=[0.2])


def test_own_functions_agree_with_the_built_in_measures(run):
    def excess(y_true, y_pred, sensitive_features, constraint):
        rates = pd.Series(y_pred).groupby(sensitive_features.sex).mean()
        return np.ptp(rates) - float(constraint.split()[-1])

    limits = [f"demographic_parity(sex) <= {limit}" for limit in (0.2, 0.9)]
    options = {"constraints": limits, "models": [], "baselines": "logistic"}
    own = run(performance=f1_score, violation=excess, **options)
    built_in = run(performance="F1", **options)
    assert np.allclose(own.performance, built_in.performance)
    assert own.violated.tolist() == built_in.violated.tolist() == [True, True, False, False]
    pool_only = run(violation=lambda y, p: len(y) > 1000, **options)
    assert pool_only.violated.all()
    assert not pool_only.violated_held_out.any()


def test_held_out_rows_may_be_given_apart(run, rows, assert_same):
    X, y = rows[["sex", "score"]], rows.grade > 0.5
    apart = run(X[~HELD], y[~HELD], held_out=(X[HELD][["score", "sex"]], y[HELD]))
    assert_same(apart, run(held_out=HELD))
    with refused("missing-column", naming="'grade'"):
        run(held_out=(rows, y))


def test_multiclass(run, rows):
    y = np.array(["low", "mid", "top"])[np.digitize(rows.grade, [0, 1.2])]
    top = DummyClassifier(strategy="constant", constant="top")
    trials = run(
        y=y,
        constraints="gap(PR_[top], sex) <= 0.25",
        baselines=[top, "logistic", "uniform"],
        held_out=HELD,
        fractions=[1],
        trials=1,
    )
    assert trials.returned.all()
    assert trials.violated.tolist() == [False, False, True, False]
    assert trials.performance[0] > 0.5
    assert trials.performance[[1, 3]].tolist() == pytest.approx([(y[HELD] == "top").mean(), 1 / 3])


def test_regression(run, rows):
    trials = run(
        y=rows.grade,
        constraints="gap(Mean_Error, sex) <= 1",
        inequality="t-test",
        models="linear",
        baselines="mean",
        held_out=HELD,
        trials=1,
    )
    assert trials.returned.all()
    assert trials.performance.tolist() == pytest.approx([1, rows.grade[HELD].var()], abs=0.15)
    assert trials.value[1] == pytest.approx(np.ptp(rows[~HELD].groupby("sex").grade.mean()))


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"fractions": [0, 2]}, ("bad-setting", "fractions")),
        ({"trials": 0}, ("bad-setting", "trials")),
        ({"trials": 10**7}, ("past-limit", "trials")),
        ({"held_out": 1.5}, ("bad-setting", "held_out")),
        ({"models": ["tree", "tree"]}, ("bad-setting", None, "'tree' twice")),
        ({"models": []}, ("bad-setting", None, "empty")),
        ({"baselines": "forrest"}, ("bad-setting", "baselines", ["'forrest'", "'forest'"])),
        ({"optimiser": "kkt"}, ("bad-setting", "optimiser", "mean 'optimizer'")),
        ({"inequality": "magic"}, ("bad-setting", "inequality", "'magic'")),
        ({"performance": "luck"}, ("bad-setting", "performance", "'luck'")),
        ({"constraints": "gap(PR, age) <= 0.1"}, ("unresolved", "constraints", "'age'")),
        ({"scheduler": "inproc://unused"}, ("conflicting-settings", "workers")),
    ],
)
def test_bad_input_is_refused_before_any_trial(run, tmp_path, options, refusal):
    with refused(*refusal):
        run(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
