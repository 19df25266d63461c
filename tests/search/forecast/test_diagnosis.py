import warnings

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from fairbound import Dataset, SeldonianClassifier, SeldonianRegressor, Spec, audit
from fairbound.search.chance import joint_chance
from fairbound.search.margins import MarginPredictor, Moments
from fairbound.tasks.intake import make_split

PARITY = "demographic_parity(g) <= 0.1"


def audited(sizes, rates, rng, constraint=PARITY):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    decisions = rng.random(len(groups)) < np.array(rates)[groups]
    found = audit(None, decisions, sensitive_features={"g": groups}, constraints=constraint)
    return found.constraints[0]


def fitted(sizes, constraint=PARITY, seed=0, **options):
    """The result of a fit on groups that are alike, with every second row kept for safety."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(groups), 2))
    y = X[:, 0] + rng.normal(size=len(groups)) > 0
    model = SeldonianClassifier(LogisticRegression(), constraint, **options)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y, sensitive_features={"g": groups}, safety_rows=np.arange(len(y)) % 2 == 0)
    return model.certificate_.constraints[0]


@pytest.mark.parametrize(
    ("sizes", "rates", "constraint"),
    [
        ([100, 100], [0.5, 0.5], PARITY),
        ([900, 60], [0.5, 0.48], PARITY),
        ([40] * 5, [0.5] * 5, PARITY),
        ([700, 100], [0.3, 0.3], "ratio(PR, g) >= 0.8"),
        ([300, 20], [0.01, 0.01], "highest(PR, g) <= 0.05"),
    ],
)
def test_the_estimated_rows_certify_in_all_and_by_group(sizes, rates, constraint):
    rng, passes = np.random.default_rng(0), []
    for _ in range(20):
        found = audited(sizes, rates, rng, constraint).diagnosis
        if found and found.rows_needed:
            in_all = np.multiply(sizes, found.rows_needed) // sum(sizes)
            by_group = [found.rows_by_group.get(f"g={g}", size) for g, size in enumerate(sizes)]
            passes.append([audited(s, rates, rng, constraint).passed for s in (in_all, by_group)])
    assert len(passes) >= 12
    assert np.mean(passes, axis=0).min() >= 0.7


def test_the_estimated_rows_are_those_of_the_normal_approximation():
    decisions, groups = [1, 0] * 100, [0] * 100 + [1] * 100
    found = audit(None, decisions, sensitive_features={"g": groups}, constraints=PARITY)
    # Each side of the gap needs 1.645 standard errors for the test, and as many to pass 95%.
    each = 2 * 0.25 * (2 * 1.645 / 0.1) ** 2
    assert found.constraints[0].diagnosis.rows_needed == pytest.approx(2 * each, rel=0.25)


def test_the_rows_for_a_tail_allow_for_its_wide_band():
    def tail(rows):
        rng = np.random.default_rng(rows)
        y = rng.uniform(0, 4, rows)
        predicted = (y + rng.normal(0, 0.5, rows)).clip(0, 4)
        return audit(y, predicted, constraints="CVaRSQE <= 3", y_range=(0, 4)).constraints[0]

    needed = tail(200).diagnosis.rows_needed
    assert tail(needed).passed
    assert not tail(needed // 4).passed


def test_fair_decisions_on_many_small_groups_are_thin_and_not_unfair():
    rng = np.random.default_rng(0)
    causes = [audited([25] * 10, [0.5] * 10, rng).diagnosis.cause for _ in range(15)]
    assert causes.count("thin") >= 14


def test_unfair_names_the_groups_that_differ_and_not_the_smallest():
    result = audited([2000, 2000, 6], [0.3, 0.6, 0.45], np.random.default_rng(0))
    found = result.diagnosis
    assert (result.verdict, found.cause, found.rows_needed) == ("violated", "unfair", None)
    assert set(found.groups) == {"g=0", "g=1"}
    assert "model" not in found.message


def test_thin_names_the_small_group_and_asks_for_its_rows_alone():
    found = audited([5000, 5000, 40], [0.5] * 3, np.random.default_rng(1)).diagnosis
    assert (found.cause, found.groups[0], list(found.rows_by_group)) == ("thin", "g=2", ["g=2"])


def test_no_rows_are_promised_where_the_gap_is_real_and_just_past_the_limit():
    decisions, groups = np.repeat([1, 0, 1, 0], [500, 500, 390, 610]), np.repeat([0, 1], 1000)
    found = audit(None, decisions, sensitive_features={"g": groups}, constraints=PARITY)
    diagnosis = found.constraints[0].diagnosis
    assert (diagnosis.cause, diagnosis.rows_needed) == ("thin", None)


def test_a_ratio_of_nothing_is_undefined():
    result = audited([50, 50], [0, 0], np.random.default_rng(0), "ratio(PR, g) >= 0.8")
    assert result.diagnosis.cause == "undefined"


def test_a_fit_that_cannot_reach_its_limit_points_to_the_forecast():
    found = fitted([500, 500], "ACC >= 0.9").diagnosis
    assert found.cause == "unfair"
    assert "forecast" in found.message


@pytest.mark.parametrize("inequality", ["gaffke", "betting", "bernstein", "hoeffding"])
def test_training_is_refused_only_where_the_best_decisions_fail(inequality):
    """Deciding every row alike has no gap and no variance, which is the best case."""
    refused, possible = [], []
    for size in (10, 28, 30, 45, 100, 140, 200, 500, 700):
        groups = np.repeat([0, 1], [size, 900])
        options = {"constraints": PARITY, "inequality": inequality}
        best = audit(None, 0 * groups, sensitive_features={"g": groups}, **options)
        possible.append(best.passed)
        refused.append(fitted([2 * size, 1800], inequality=inequality).estimate is None)
    assert any(refused)
    assert refused == [not passed for passed in possible]


def test_the_rows_given_with_a_refusal_certify():
    found = fitted([20, 400]).diagnosis
    assert found.groups == ("g=0",)
    by_group = [found.rows_by_group[group] for group in ("g=0", "g=1")]
    for sizes in (by_group, np.array([20, 400]) * found.rows_needed // 420):
        assert np.mean([fitted(sizes, seed=seed).passed for seed in range(5)]) >= 0.8


def test_a_regression_tree_with_a_short_range_is_not_refused():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(400, 1)), np.arange(400) % 2
    model = SeldonianRegressor(
        DecisionTreeRegressor(max_depth=1), "gap(Mean_Prediction, g) <= 0.5", y_range=(-100, 100)
    )
    assert model.fit(X, np.sign(X[:, 0]), sensitive_features={"g": groups}).certificate_.passed


@pytest.mark.parametrize("z_score", [-0.5, 0.5, 1.5])
def test_the_two_sides_of_a_gap_share_their_noise(z_score):
    data = Dataset.of([[0], [1]], [0, 1], sensitive_features={"g": [0, 1]})
    problem = make_split(Spec(constraints=PARITY), data, raw=False).table.problem
    predictor = MarginPredictor(problem.plans, problem.task, problem.spec.bound)
    moments = Moments(*np.full((3, 2, 1), 0.25))
    chance = joint_chance(predictor, moments, np.full((2, 1), z_score))
    assert chance == pytest.approx(max(2 * norm.cdf(z_score) - 1, 0), abs=0.03)
