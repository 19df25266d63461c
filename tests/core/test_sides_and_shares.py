"""A walk for each side, a share for each set, and rows that have no outcome."""

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.linear_model import LogisticRegression, Ridge

from fairbound import Dataset, SeldonianClassifier, SeldonianRegressor, audit, verify
from fairbound.cli import main
from fairbound.core.lowering import leaves
from fairbound.core.plan import one_side
from fairbound.search.precheck import thin

OVERLAPPING = ["gap(TPR, g) <= 0.15", "gap(PR, g) <= 0.2", "gap(PPV, g) <= 0.4"]


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    g = (rng.random(rows) < 0.25) * 1
    X = pd.DataFrame({"g": g, "a": rng.normal(0.5 * g), "b": rng.normal(1.5 * g)})
    return X, (X.a + rng.normal(size=rows) > 1.2) * 1


def split_of(constraints, X, y):
    model, data = SeldonianClassifier(LogisticRegression(), constraints), Dataset.of(X, y)
    split = model._split(data)
    return split, model._shares(split, data)


def test_each_set_is_tested_on_all_its_rows_up_to_one_place_and_the_rest_train():
    split, shares = split_of(OVERLAPPING, *people(8000))
    thinned = thin(split, shares)
    assert sorted([*thinned.candidates, *thinned.safety]) == list(range(8000))
    assert set(split.candidates) < set(thinned.candidates)
    for rows, share in zip(split.table.problem.sets, shares, strict=False):
        found = split.tested.find(rows)
        wanted = split.safety[found[found < share * len(split.safety)]]
        np.testing.assert_array_equal(thinned.safety[thinned.tested.find(rows)], wanted)


def test_weights_undo_the_thinning():
    X, y = people(40_000)
    training = thin(*split_of(OVERLAPPING[0], X, y)).training
    assert training.y.mean() < y.mean() - 0.04
    assert np.average(training.y, weights=training.weights) == pytest.approx(y.mean(), abs=0.005)


def test_a_number_keeps_its_meaning_and_auto_verifies():
    X, y = people(6000)
    fixed = SeldonianClassifier(LogisticRegression(), OVERLAPPING, safety_fraction=0.6).fit(X, y)
    auto = SeldonianClassifier(LogisticRegression(), OVERLAPPING).fit(X, y)
    assert auto.certificate_.safety_rows < fixed.certificate_.safety_rows == 3600
    assert verify(auto, X, y) == auto.certificate_


def test_the_two_sides_hold_each_check_once_and_an_or_stays_whole():
    split, _ = split_of("max(gap(PR, g), min(FPR, gap(TPR, g))) <= 0.2", *people(500))
    [plan] = split.table.problem.plans
    checks = list(leaves(plan.formula))
    ahead, back = (one_side(plan, frozenset(checks[1:]), side, 0.25) for side in (False, True))
    assert [c.ratio for c in leaves(back.formula)] == [checks[1].ratio]
    assert [(c.ratio, c.delta) for c in leaves(ahead.formula)] == [
        (c.ratio, c.delta / 4) for c in (checks[0], *checks[2:])
    ]


def test_a_narrow_window_is_met_from_both_sides_by_an_accurate_rule():
    X, y = people(6000)
    model = SeldonianClassifier(LogisticRegression(), "gap(TPR, g) <= 0.11").fit(X, y)
    assert model.back_[0]
    X, y = people(100_000, seed=1)
    assert np.ptp(pd.Series(model.predict(X))[y == 1].groupby(X.g).mean()) < 0.11
    assert model.score(X, y) > 1 - y.mean() + 0.02


def test_an_audit_counts_a_row_without_an_outcome_only_where_none_is_needed():
    X, y = people(4000)
    decided, seen = (X.a > 0.5) * 1, y.where(X.b > 0)
    claims = ["gap(PR, g) <= 1", "FPR <= 1", "PPV >= 0", "(NPV | [g=1]) >= 0", "ERR <= 1"]
    for options in ({}, {"randomized": True}):
        found = audit(seen, decided, X=X, constraints=claims, **options).constraints
        whole = audit(y, decided, X=X, constraints=claims, **options).constraints
        kept = X.b > 0
        part = audit(y[kept], decided[kept], X=X[kept], constraints=claims, **options).constraints
        expected = [result.estimate for result in (whole[0], *part[1:])]
        assert [result.estimate for result in found] == pytest.approx(expected)
        assert [result.needs_labels for result in found] == [False, *[True] * 4]


def test_outcomes_of_one_decision_serve_only_its_own_measures():
    X, y = people(2000)
    decided = (X.a > 0) * 1
    assert audit(y.where(decided == 1), decided, constraints=["PPV >= 0.2", "PR <= 0.7"]).passed
    for measure in ("TPR", "NPV", "ERR"):
        with refused("missing-value", "y_true"):
            audit(y.where(decided == 1), decided, constraints=f"{measure} <= 1")


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_applicants_without_outcomes_certify_a_limit_that_the_labelled_cannot(estimator):
    X, y = people(30_000)
    model = SeldonianClassifier(estimator, "disparate_impact(g) >= 0.85", pos_label=1)
    model.fit(X, y.where(y.index < 1000))
    assert "everyone" in model.certificate_.constraints[0].population
    assert model.score(X, y) > 1 - y.mean() + 0.02
    assert verify(model, X, y.where(y.index < 1000)).passed


def test_a_regression_takes_rows_without_outcomes():
    X, _ = people(6000)
    y = (X.a + X.b).clip(-4, 6).where(X.index % 3 == 0)
    claims = ["gap(Mean_Prediction, g) <= 1", "Mean_Error <= 0.5"]
    first, second = (
        SeldonianRegressor(Ridge(), claims, y_range=(-4, 6)).fit(X, y).certificate_.constraints
    )
    assert first.passed
    assert second.variables[0].rows < 2000 * 0.65


def test_a_safety_file_needs_no_target_where_no_constraint_reads_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = people(1000)
    X.assign(y=np.where(y, "yes", "no")).to_csv("t.csv", index=False)
    people(8000, seed=1)[0].to_csv("applicants.csv", index=False)
    fit = ["fit", "t.csv", "--target=y", "--safety=applicants.csv", "--out=m", "--report=r.html"]
    assert main([*fit, "--constraint=gap(PR, g) <= 0.1"]) == 0
    assert main(["verify", "m", "t.csv", "--safety=applicants.csv"]) == 0
    assert main([*fit, "--constraint=gap(ERR, g) <= 0.1"]) == 2


def test_an_audit_bounds_the_worst_errors_closely():
    errors = np.random.default_rng(0).normal(0, 0.1, 5000)
    found = audit(0.5 + 0 * errors, 0.5 + errors, constraints="CVaRSQE <= 1", y_range=(0, 1))
    assert 0 < found.constraints[0].bound - found.constraints[0].estimate < 0.02
