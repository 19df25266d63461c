import json

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import stats

from fairbound import Measure, audit

RNG = np.random.default_rng(2)
SEX = pd.Series(RNG.choice(["F", "M"], 4000), name="sex")
Y = RNG.integers(2, size=4000)
SCORE = RNG.random(4000) * np.where(SEX == "F", 0.8, 1.0)
PRED = (SCORE >= 0.5).astype(int)  # Rates of 0.375 and 0.5.


def first(y_true, y_pred, text, **options):
    options.setdefault("sensitive_features", SEX)
    return audit(y_true, y_pred, constraints=text, **options).constraints[0]


@pytest.mark.parametrize(
    ("limit", "verdict"), [(0.2, "certified"), (0.125, "inconclusive"), (0.05, "violated")]
)
def test_the_three_verdicts(limit, verdict):
    result = first(None, PRED, f"demographic_parity(sex) <= {limit}")
    assert (result.verdict, result.passed) == (verdict, verdict == "certified")
    assert (result.bound < limit) == result.passed


def test_the_bound_on_one_rate_is_clopper_pearson():
    hits, rows = PRED[Y == 1].sum(), Y.sum()
    expected = stats.beta.ppf(0.01, hits, rows - hits + 1)
    assert first(Y, PRED, "TPR >= 0.3", delta=0.01).bound == pytest.approx(expected, abs=1e-7)


def test_the_classic_test_adds_up_one_interval_per_variable():
    men, women = PRED[SEX == "M"], PRED[SEX == "F"]
    high = stats.beta.isf(0.025, men.sum() + 1, len(men) - men.sum())
    low = stats.beta.ppf(0.025, women.sum(), len(women) - women.sum() + 1)
    classic = first(None, PRED, "PR(M) - PR(F) <= 0.2", safety_test="classic")
    assert classic.bound == pytest.approx(high - low, abs=1e-7)
    assert first(None, PRED, "PR(M) - PR(F) <= 0.2").bound < classic.bound


def test_each_constraint_keeps_its_own_delta():
    both = audit(Y, PRED, constraints=["PR <= 0.5", "PR <= 0.5"], delta=[0.2, 0.001])
    assert both.constraints[0].bound < both.constraints[1].bound
    assert "20%, 0.1%" in both.promise


def test_hard_decisions_give_one_certificate_in_any_order_or_as_counts():
    table = pd.DataFrame({"y": Y, "pred": PRED, "sex": SEX})
    counted = table.value_counts().reset_index()
    certificates = [
        audit(t.y, t.pred, X=t, constraints="equalized_odds(sex) <= 0.2", counts=t.get("count"))
        for t in (table, table.sort_values(["pred", "sex"]), counted)
    ]
    assert certificates[0] == certificates[1] == certificates[2]
    assert certificates[0].rows == 4000


def test_labels_are_needed_only_where_a_constraint_reads_them():
    with refused("missing-setting", "y_true", "TPR"):
        first(None, PRED, "equal_opportunity(sex) <= 0.1", pos_label=1)
    missed = Measure(lambda y, decided, X: y > decided, limits=(0, 1))
    with refused("missing-setting", "y_true", "Own"):
        first(None, PRED, "Own <= 0.1", measures={"Own": missed})
    declined = Measure(lambda y, decided, X: decided == 0, limits=(0, 1), reads_labels=False)
    assert first(None, PRED, "Own <= 0.6", measures={"Own": declined}).passed


def test_counts_too_large_to_put_in_order_are_refused():
    with refused("past-limit", "inequality", "20,000,000"):
        audit(None, [0, 1], counts=[4 * 10**8] * 2, constraints="PR <= 1", inequality="betting")


@pytest.mark.parametrize("scores", [SCORE, (SCORE * 10).astype(int)])
def test_scores_are_never_guessed_at(scores):
    with refused("bad-value", "y_pred", ["threshold", "randomized"]):
        first(Y, scores, "PR <= 0.5")


def test_scores_with_a_threshold_are_decisions_and_probabilities_are_averaged():
    assert first(Y, SCORE, "PR <= 0.5", threshold=0.5) == first(Y, PRED, "PR <= 0.5")
    expected = np.where(Y, SCORE, 1 - SCORE).mean()
    for chances in (SCORE, np.column_stack([1 - SCORE, SCORE])):
        assert first(Y, chances, "ACC >= 0.4", randomized=True).estimate == pytest.approx(expected)
    with refused("bad-value", naming="from 0 to 1"):
        first(Y, SCORE * 2, "PR <= 0.5", randomized=True)


def test_a_high_score_means_the_positive_class_whichever_it_is():
    labels = np.array(["bad", "good"])[Y]
    found = first(labels, SCORE, "TPR >= 0.1", threshold=0.5, pos_label="bad")
    assert found.estimate == pytest.approx(PRED[Y == 0].mean())
    assert "predicting 'bad'" in found.meaning


def test_the_positive_class_is_asked_for_only_where_it_matters():
    labels, decided = np.array(["no", "yes"])[[Y, PRED]]
    for symmetric in (
        "demographic_parity(sex)",
        "equalized_odds(sex)",
        "abs(PR(F) - PR(M))",
        "ERR",
    ):
        expected = first(Y, PRED, symmetric).estimate
        assert first(labels, decided, symmetric).estimate == pytest.approx(expected)
    for lopsided in ("disparate_impact(sex)", "equal_opportunity(sex)", "PR(F) - PR(M)"):
        with refused("missing-setting", "pos_label", "'no', 'yes'"):
            first(labels, decided, lopsided)


@pytest.mark.parametrize("decided", [PRED, np.array(["no", "Yes"])[PRED]])
def test_decisions_in_other_labels_are_refused(decided):
    with refused("bad-value", "y_pred", "'no', 'yes'"):
        first(np.array(["no", "yes"])[Y], decided, "ERR <= 0.6")


def test_one_class_in_the_rows_does_not_prove_that_there_is_no_other():
    assert first(["a"] * 5, ["a"] * 5, "ERR <= 0.1", sensitive_features=None).verdict != "certified"


def test_an_empty_set_or_zero_over_zero_never_passes():
    no_positive_women = Y * (SEX == "M")
    for result in (
        first(no_positive_women, PRED, "gap(TPR, sex) <= 2"),
        first(Y, 0 * PRED, "ratio(PR, sex) >= 0"),
        first(Y, 0 * PRED, "PPV <= 2"),
    ):
        assert (result.verdict, result.estimate, result.bound) == ("inconclusive", None, None)
        assert result.diagnosis.cause == "undefined"


def test_groups_that_only_the_data_shows_to_be_disjoint_are_an_assumption():
    columns = {"M": SEX == "M", "F": SEX == "F", "sex": SEX}
    for text, assumed in (("(PR|[M]) - (PR|[F])", True), ("gap(PR, sex)", False)):
        certificate = audit(None, PRED, sensitive_features=columns, constraints=text)
        assert any("in both" in line for line in certificate.assumptions) == assumed


def test_regression_needs_a_range_that_the_values_keep():
    with refused("missing-setting", "y_range"):
        first(SCORE, SCORE, "Mean_Error <= 1")
    with refused("bad-value", "y_pred", "(0, 1)"):
        first(SCORE, SCORE + 1, "Mean_Error <= 1", y_range=(0, 1))
    approximate = audit(SCORE, SCORE[::-1], constraints="Mean_Error <= 1", inequality="t-test")
    assert approximate.passed
    assert "approximate" in str(approximate).splitlines()[0]


def test_an_own_measure_reads_other_columns_and_is_averaged_over_decisions():
    amounts = pd.DataFrame({"amount": RNG.uniform(0, 10, 4000)})
    lost = Measure(lambda y, decided, X: X.amount * (decided > y), limits=(0, 10))
    found = first(Y, SCORE, "Lost <= 2", measures={"Lost": lost}, X=amounts, randomized=True)
    assert found.estimate == pytest.approx((amounts.amount * SCORE * (1 - Y)).mean())
    assert found.passed


def test_the_certificate_is_json_and_prints_no_control_characters():
    groups = pd.Series(np.where(SEX == "F", "\x1b[31m<b>x</b>", "=1+1"), name="g")
    certificate = audit(None, PRED, sensitive_features=groups, constraints="gap(PR, g) <= 0.2")
    assert "\x1b" not in str(certificate)
    assert "<b>x</b>" in str(certificate)
    fields = json.loads(certificate.to_json())["constraints"][0]
    assert {"text", "passed", "estimate", "limit", "bound"} <= fields.keys()
    assert sum(variable["rows"] for variable in fields["variables"]) == 4000


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "Int64", "category", "object"])
def test_a_numeric_column_makes_the_same_groups_in_any_type(dtype):
    ages = pd.Series(np.random.default_rng(3).integers(-200, 200, 4000), name="age")
    found = first(None, PRED, "gap(PR, age>=7) <= 0.1", sensitive_features=ages.astype(dtype))
    assert found.estimate == pytest.approx(abs(PRED[ages >= 7].mean() - PRED[ages < 7].mean()))
    gaps = ages.mask(ages < 0).astype("float64" if dtype == "int64" else dtype)
    found = first(None, PRED, "gap(PR, age>=7) <= 0.1", sensitive_features=gaps)
    assert [g.rows for g in found.groups] == [(ages >= 7).sum(), ages.between(0, 6).sum()]
