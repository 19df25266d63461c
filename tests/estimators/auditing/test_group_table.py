"""The group table, against Fairlearn, scipy, scikit-learn and simulation."""

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import stats
from sklearn import metrics

from fairbound import Certificate, SeldonianClassifier, audit, group_table, named_model, verify

rng = np.random.default_rng(0)
ROWS = 2000
GROUPS = pd.DataFrame(
    {
        "sex": rng.choice(["F", "M"], ROWS),
        "race": rng.choice(["a", "b", "c"], ROWS, p=[0.6, 0.39, 0.01]),
    }
)
SCORE = np.where(GROUPS.race == "c", 0.9, rng.random(ROWS).round(1))
TRUTH = (rng.random(ROWS) < SCORE**2) * 1
HIRED = (SCORE >= 0.6) * 1


def table(y=TRUTH, decided=HIRED, groups=GROUPS, **options):
    return group_table(y, decided, sensitive_features=groups, **{"pos_label": 1, **options})


@pytest.mark.parametrize("columns", [["sex"], ["race"], ["sex", "race"]])
def test_it_equals_fairlearns_metric_frame_on_adult(adult, columns):
    fair = pytest.importorskip("fairlearn.metrics")
    decided = np.where(adult.X.iloc[:, 4] + adult.X.age / 10 > 16, ">50K", "<=50K")
    ours = table(adult.y, decided, adult.X[["sex", "race"]], pos_label=">50K")
    ours = ours[ours.by == " and ".join(columns)]
    measures = {
        "rows": fair.count,
        "PR": fair.selection_rate,
        "TPR": fair.true_positive_rate,
        "FNR": fair.false_negative_rate,
        "FPR": fair.false_positive_rate,
        "PPV": metrics.precision_score,
        "ERR": metrics.zero_one_loss,
    }
    truth, said = (adult.y == ">50K") * 1, (decided == ">50K") * 1
    theirs = fair.MetricFrame(
        metrics=measures, y_true=truth, y_pred=said, sensitive_features=adult.X[columns]
    )
    keys = theirs.by_group.index.to_frame().to_dict("records")
    assert list(ours.index) == [", ".join(f"{c}={v}" for c, v in key.items()) for key in keys]
    np.testing.assert_allclose(ours[list(measures)], theirs.by_group, rtol=1e-12)
    assert ours.impact_ratio.min() == pytest.approx(theirs.ratio()["PR"], rel=1e-12)


def test_rates_have_exact_intervals():
    row, own = table().loc["sex=F, race=b"], (GROUPS.sex == "F") & (GROUPS.race == "b")
    for name, values in {"PR": HIRED[own], "FPR": HIRED[own & (TRUTH == 0)]}.items():
        exact = stats.binomtest(int(values.sum()), len(values)).proportion_ci()
        assert [row[f"{name}_low"], row[f"{name}_high"]] == pytest.approx(exact)


@pytest.mark.parametrize(
    ("rates", "sizes"), [([0.3] * 12, [60] * 12), ([0.04, 0.5, 0.45], [25, 15, 2000])]
)
def test_impact_intervals_cover_the_ratio_to_the_truly_highest_group(rates, sizes):
    rng, truth, covered = np.random.default_rng(1), np.divide(rates, max(rates)), []
    groups, decided = {"g": np.tile(np.arange(len(rates)), 2)}, np.repeat([1, 0], len(rates))
    for hits in rng.binomial(sizes, rates, (150, len(rates))):
        found = table(None, decided, groups, counts=[*hits, *(sizes - hits)])
        covered.append((found.impact_ratio_low <= truth) & (truth <= found.impact_ratio_high))
    assert np.mean(covered, axis=0).min() >= 0.92


def test_on_many_rows_the_impact_interval_is_the_usual_one():
    found = table(None, [1, 0, 1, 0], {"g": list("aabb")}, counts=[3000, 7000, 5000, 5000])
    usual = stats.contingency.relative_risk(3000, 10_000, 5000, 10_000).confidence_interval()
    ends = found.loc["g=a", ["impact_ratio_low", "impact_ratio_high"]].tolist()
    assert ends == pytest.approx(usual, abs=1e-3)


@pytest.mark.parametrize("scores", [SCORE, SCORE.astype("float32"), np.arange(ROWS), HIRED * 0.0])
def test_the_scoring_rate_is_strictly_above_the_median(scores):
    found = table(None, scores, pos_label=None, threshold="median")
    above = pd.Series(scores > np.median(scores)).groupby(GROUPS.race).sum()
    assert found.selected[found.by == "race"].tolist() == above.tolist()


def test_a_small_group_keeps_its_rate_and_sets_no_ratio():
    every, found = table(), table(min_share=0.02)
    assert every.impact_ratio["race=c"] == 1 and found.PR["race=c"] == 1
    assert np.isnan(found.impact_ratio["race=c"]) and "2%" in found.note["race=c"]
    larger = found.loc[["race=a", "race=b"]]
    assert larger.impact_ratio.tolist() == pytest.approx((larger.PR / larger.PR.max()).tolist())


def test_blanks_are_counted_and_left_out_of_only_what_needs_them():
    race, truth = GROUPS.race.mask(GROUPS.index < 50), np.where(GROUPS.index % 9, TRUTH, np.nan)
    found = table(truth, groups=GROUPS.assign(race=race))
    assert found.rows[["race (unknown)", "sex and race (unknown)"]].tolist() == [50, 50]
    assert found.PR.isna().sum() == found.impact_ratio.isna().sum() == 2
    own = GROUPS.sex == "F"
    assert found.PR["sex=F"] == pytest.approx(HIRED[own].mean())
    assert found.TPR["sex=F"] == pytest.approx(HIRED[own & (truth == 1)].mean())
    assert found.outcomes["sex=F"] == (own & ~np.isnan(truth)).sum()


def test_outcomes_of_the_hired_alone_give_only_their_precision():
    row = table(np.where(HIRED, TRUTH, np.nan), SCORE, threshold=0.6).loc["sex=F"]
    assert row[["TPR", "FPR", "ERR", "AUC"]].isna().all() and row.note
    assert pytest.approx(TRUTH[(GROUPS.sex == "F") & (HIRED == 1)].mean()) == row.PPV


@pytest.mark.parametrize("threshold", [0.6, "median"])
def test_a_counted_table_gives_the_same_figures(threshold):
    counted = GROUPS.assign(y=TRUTH, score=SCORE).value_counts().reset_index()
    counted = pd.concat([counted[:1].assign(race="no one", score=9.0, count=0), counted])
    groups = counted[["sex", "race"]]
    found = table(counted.y, counted.score, groups, counts=counted["count"], threshold=threshold)
    pd.testing.assert_frame_equal(found, table(decided=SCORE, threshold=threshold))


def test_each_unit_counts_once():
    again = np.r_[np.arange(ROWS), np.repeat(np.flatnonzero(HIRED), 3)]
    groups = GROUPS.iloc[again].reset_index(drop=True)
    found = table(TRUTH[again], SCORE[again], groups, units=again, threshold="median")
    pd.testing.assert_frame_equal(found, table(decided=SCORE, threshold="median"))


def test_scores_are_judged_by_the_outcome_that_they_point_to():
    row = table(decided=SCORE, threshold=0.6, pos_label=0, score_label=1).loc["race=b"]
    own = GROUPS.race == "b"
    area, gap = metrics.roc_auc_score(TRUTH[own], SCORE[own]), (SCORE - TRUTH)[own].mean()
    assert [row.AUC, row.calibration, row.PR] == pytest.approx([area, gap, 1 - HIRED[own].mean()])


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("missing-setting", {"pos_label": None}),
        ("missing-setting", {"groups": None}),
        ("bad-setting", {"min_share": 2}),
        ("bad-setting", {"threshold": "mean"}),
        ("ambiguous", {"y": np.where(TRUTH, 1, np.nan)}),
        ("past-limit", {"y": None, "decided": [0, 1] * 1500, "groups": {"id": np.arange(3000)}}),
    ],
)
def test_refusals(code, options):
    with refused(code):
        table(**options)


def test_an_audits_certificate_holds_the_same_table():
    limit = "gap(TPR, sex, race) <= 0.1"
    stored = audit(TRUTH, HIRED, sensitive_features=GROUPS, constraints=limit).to_json()
    pd.testing.assert_frame_equal(Certificate.from_json(stored).group_table(), table())


def test_a_column_of_numbers_is_tabulated_in_the_constraints_bands():
    age = np.arange(ROWS) / 25
    found = audit(
        None, HIRED, sensitive_features={"age": age}, constraints="gap(PR, age >= 40) <= 0.1"
    )
    assert found.group_table().selected.to_dict() == {
        "age<40": HIRED[age < 40].sum(),
        "age>=40": HIRED[age >= 40].sum(),
    }


def test_a_fit_tabulates_its_test_rows_and_lists_those_with_no_group(loans):
    X, tested = loans.X.assign(sex=loans.X.sex.mask(loans.X.index < 30)), loans.X.index % 2 == 0
    model = SeldonianClassifier(named_model("logistic"), "gap(PR, sex) <= 0.3", pos_label="repaid")
    certificate = model.fit(X, loans.y, safety_rows=tested).certificate_
    truth = table(loans.y[tested], model.predict(X[tested]), X.sex[tested], pos_label="repaid")
    pd.testing.assert_frame_equal(certificate.group_table(), truth)
    assert "sex=(blank) (30 rows)" in str(certificate)


def test_a_fit_that_tests_mostly_positives_still_shows_the_populations_rates(loans):
    X, y = loans.X_new, (loans.y_new == "repaid") & (loans.X_new.debt < -0.5)
    model = SeldonianClassifier(named_model("logistic"), "gap(TPR, sex) <= 0.2", pos_label=True)
    found = model.fit(X, y).certificate_.group_table()
    assert found.rows.sum() < model.certificate_.safety_rows
    truth = pd.Series(model.predict(X), X.index).groupby(X.sex).mean().to_numpy()
    assert found.PR.to_numpy() == pytest.approx(truth, abs=0.04)
    tested = [variable.estimate for variable in model.certificate_.constraints[0].variables]
    assert sorted(found.TPR) == pytest.approx(sorted(tested), abs=0.01)
    assert verify(model, X, y).tallies == model.certificate_.tallies
