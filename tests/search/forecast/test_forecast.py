import json
import warnings

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

from fairbound import SeldonianClassifier, SeldonianRegressor
from fairbound.search.scores import ScoreFamily

PARITY = "demographic_parity(sex) <= 0.1"


def people(rows, seed=0):
    """Features, a number to predict, and a sex that shifts the first feature."""
    rng = np.random.default_rng([rows, seed])
    female = rng.random(rows) < 0.4
    X = rng.normal(size=(rows, 3)) + np.outer(female, [0.6, 0.0, 1.0])
    score = (X[:, 0] + X[:, 1] + rng.normal(size=rows)).clip(-4, 4)
    return X, score, np.where(female, "F", "M")


def call(method, rows, seed=0):
    X, score, sex = people(rows, seed)
    y = score if isinstance(method.__self__, SeldonianRegressor) else score > 0
    with warnings.catch_warnings(action="ignore"):
        return method(X, y, sensitive_features={"sex": sex})


def pass_rate(model, rows, trials=20):
    return np.mean([call(model.fit, rows, seed).certificate_.passed for seed in range(trials)])


def logistic(constraints=PARITY, **options):
    return SeldonianClassifier(LogisticRegression(), constraints, **options)


def ridge(limit):
    return SeldonianRegressor(Ridge(), f"gap(Mean_Prediction, sex) <= {limit}", y_range=(-4, 4))


@pytest.mark.parametrize(
    "model",
    [
        logistic(),
        logistic("predictive_parity(sex) <= 0.2", randomized=True),
        SeldonianClassifier(DecisionTreeClassifier(max_depth=3), "equalized_odds(sex) <= 0.2"),
        ridge(0.5),
    ],
    ids=["scores", "drawn decisions", "tree", "regression"],
)
def test_nothing_in_the_safety_rows_changes_the_forecast(model):
    table, mask = people(900), np.arange(900) % 5 < 3

    def forecast(X, score, sex):
        y = score if isinstance(model, SeldonianRegressor) else score > 0
        return model.forecast(X, y, sensitive_features={"sex": sex}, safety_rows=mask).to_json()

    def with_other(rows):
        changed = [part.copy() for part in table]
        for part, other in zip(changed, people(900, seed=1), strict=True):
            part[rows] = other[rows]
        return changed

    X, score, sex = with_other(mask)
    sex[mask] = "M"  # Not even a group's absence from the safety rows may show.
    assert forecast(X, score, sex) == forecast(*table) != forecast(*with_other(~mask))


def test_the_split_is_the_one_that_fit_uses_and_the_estimator_is_untouched():
    X, score, sex = people(1000)
    model = logistic()
    before = dict(vars(model))
    mask = call(model.forecast, 1000).safety_rows
    assert vars(model) == before
    assert not hasattr(model.estimator, "coef_")
    with warnings.catch_warnings(action="ignore"):
        given = clone(model).fit(X, score > 0, sensitive_features={"sex": sex}, safety_rows=mask)
    counted = {
        g.group: g.safety_rows for g in call(model.fit, 1000).certificate_.constraints[0].groups
    }
    assert counted == {f"sex={value}": (sex[mask] == value).sum() for value in "FM"}
    assert given.certificate_.constraints[0].estimate == model.certificate_.constraints[0].estimate


@pytest.mark.parametrize("limit", [0.6, 0.7, 0.76, 0.85])
def test_the_chance_matches_the_pass_rate(limit):
    model = logistic(f"ACC >= {limit}", optimizer="threshold")
    chance = np.mean([call(model.forecast, 3000, seed).chance for seed in range(6)])
    assert chance == pytest.approx(pass_rate(model, 3000), abs=0.3)


# 120 candidate rows cannot show the rare positives with which a classifier first passes, so its
# forecast errs further on the high side.
@pytest.mark.parametrize(
    ("model", "too_few"), [(logistic("equalized_odds(sex) <= 0.05"), 40), (ridge(0.1), 16)]
)
def test_a_fit_with_the_forecast_rows_passes(model, too_few):
    forecast = call(model.forecast, 300)
    assert forecast.chance < 0.3
    assert f"{forecast.rows_needed:,}" in str(forecast)
    assert pass_rate(model, forecast.rows_needed, trials=10) >= 0.7
    assert pass_rate(model, forecast.rows_needed // too_few, trials=10) <= 0.5


@pytest.mark.parametrize("text", ["ACC >= {}", "{} <= ACC", "ERR <= 1 - {}"])
def test_the_tightest_limit_certifies_and_is_close_to_the_truth(text):
    [found] = call(logistic(text.format(0.5)).forecast, 5000).constraints
    accuracy = found.tightest_limit if found.operator == ">=" else 1 - found.tightest_limit
    # The best possible accuracy is 1 - arctan(1 / sqrt(2.09)) / pi = 0.81.
    assert 0.75 < accuracy < 0.81
    assert pass_rate(logistic(f"ACC >= {accuracy}"), 5000, trials=10) >= 0.7


def test_the_expected_accuracy_is_that_of_the_certified_models():
    model, (X, score, _) = logistic("demographic_parity(sex) <= 0.06"), people(20_000)
    forecast = call(model.forecast, 6000)
    fits = (call(model.fit, 6000, seed) for seed in range(8))
    actual = [fit.score(X, score > 0) for fit in fits if fit.certificate_.passed]
    assert forecast.accuracy == pytest.approx(np.mean(actual), abs=0.03)
    assert forecast.plain_objective < forecast.objective < forecast.constant_objective


def test_a_tree_that_memorizes_is_not_believed():
    rng = np.random.default_rng(0)
    model = SeldonianClassifier(DecisionTreeClassifier(), "ACC >= 0.55")
    forecast = model.forecast(rng.normal(size=(1500, 4)), rng.random(1500) < 0.5)
    assert forecast.chance < 0.1
    assert forecast.plain_objective == pytest.approx(0.5, abs=0.06)


def test_it_says_where_more_rows_will_not_help_and_judges_other_limits_alone():
    forecast = call(logistic(["ACC >= 0.95", "demographic_parity(sex) <= 0.2"]).forecast, 2000)
    assert (forecast.chance, forecast.rows_needed, forecast.objective) == (0, None, None)
    assert "more rows will not help" in str(forecast)
    assert [c.alone for c in forecast.constraints] == [False, True]
    assert forecast.constraints[1].tightest_limit < 0.2


def test_it_warns_of_a_pass_that_is_worth_little():
    forecast = call(logistic("demographic_parity(sex) <= 0.005", randomized=True).forecast, 300)
    assert forecast.chance > 0.8
    assert "better than a constant" in " ".join(str(forecast).split("\n\n")[1].split())


def test_json_and_text_carry_the_split_and_the_caveat():
    forecast = call(logistic(minimize="5*FN + FP").forecast, 600)
    fields = json.loads(forecast.to_json())
    assert fields["safety_rows"] == np.flatnonzero(forecast.safety_rows).tolist()
    assert (fields["chance"], fields["accuracy"]) == (forecast.chance, None)
    assert fields["constraints"][0]["tightest_limit"] == forecast.constraints[0].tightest_limit
    assert "only while the split stays the same" in " ".join(str(forecast).split())


def test_the_plot_shows_the_curve_and_keeps_names_as_text(tmp_path):
    X, score, sex = people(1500)
    text = 'demographic_parity("$\\oops$") <= 0.1'
    groups = pd.DataFrame({"$\\oops$": sex})
    forecast = logistic(text).forecast(X, score > 0, sensitive_features=groups)
    figure = forecast.plot()
    figure.savefig(tmp_path / "forecast.png")  # Mathtext would fail here.
    worth, chance = (axes.lines[0] for axes in figure.axes)
    curve = forecast.constraints[0].curve
    assert list(chance.get_xdata()) == sorted(s.limit for s in curve)
    assert worth.get_ydata()[-1] == 1 - curve[-1].objective
    assert figure.axes[0].get_title() == text


def test_a_group_with_no_training_rows_is_named():
    X, score, sex = people(600)
    mask = np.arange(600) < 360
    sex[:3] = "X"
    forecast = logistic().forecast(X, score > 0, sensitive_features={"sex": sex}, safety_rows=mask)
    assert forecast.chance < 0.05
    assert "sex=X has only 0" in forecast.notes[0]


def test_too_few_rows_give_a_reason_and_no_constraint_is_refused():
    forecast = call(logistic().forecast, 8)
    assert (forecast.chance, forecast.rows_needed) == (0, None)
    assert "too few" in str(forecast)
    with refused("bad-shape", naming="no limits"):
        forecast.plot()
    with refused("missing-setting", "constraints"):
        call(logistic(None).forecast, 100)


def test_the_chance_of_a_nearly_constant_rule_matches_the_pass_rate():
    model = logistic()
    chance = np.mean([call(model.forecast, 220, seed).chance for seed in range(8)])
    assert chance == pytest.approx(pass_rate(model, 220, trials=40), abs=0.25)


MANY = ["gap(PR, sex) <= 0.25", "gap(TPR, sex) <= 0.3", "TP / PR >= 0.6", "ACC >= {}"]


def test_many_constraints_take_few_searches_and_their_limits_certify(monkeypatch):
    searches, propose = [], ScoreFamily.propose
    monkeypatch.setattr(ScoreFamily, "propose", lambda *a: searches.append(1) or propose(*a))
    texts = [text.format(0.5) for text in MANY if "/" not in text]
    limit = call(logistic(texts).forecast, 5000).constraints[-1].tightest_limit
    assert len(searches) <= 6  # Three folds, no constraint, this table and a larger one.
    assert 0.75 < limit < 0.81  # The best possible accuracy is 0.81.
    assert pass_rate(logistic([*texts[:-1], f"ACC >= {limit}"]), 5000, trials=10) >= 0.7


def test_a_ratio_within_one_set_has_its_limit_among_many_constraints():
    found = call(logistic([text.format(0.5) for text in MANY]).forecast, 3000).constraints[2]
    assert 0.75 < found.tightest_limit < 1
