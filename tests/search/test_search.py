"""Selection's shortcuts, against brute force and against the rules that they stand for."""

import itertools

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from fairbound import Dataset, SeldonianClassifier, named_model
from fairbound.core.evidence import Evidence, Outputs
from fairbound.core.safety import SafetyTest
from fairbound.models.basis import BANDS as BANDED
from fairbound.models.basis import Basis
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal
from fairbound.search.leaves import Nodes
from fairbound.search.margins import observed_moments
from fairbound.search.performance import BANDS, keeps_order, leaf_bands

PARITY = "demographic_parity(group) <= 0.1"


def table(rows, *, classes=2, groups=2, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(groups, size=rows)
    level = group / (groups - 1)
    X = pd.DataFrame(
        {"skill": rng.normal(level, 1), "proxy": rng.normal(3 * level, 1), "group": group}
    )
    outcome = X.skill + rng.normal(size=rows)
    return X, pd.qcut(outcome, classes, labels=False).to_numpy()


def prepared(estimator, constraint, X, y, **options):
    model = SeldonianClassifier(estimator, constraint, **options)
    split = model._split(Dataset.of(X, y))
    return split, model._learn(split.training), Goal.of(split.table.problem, len(split.safety))


@pytest.mark.parametrize(
    "constraint", ["equalized_odds(group) <= 0.1", "PPV >= 0.7", "predictive_parity(group) <= 0.1"]
)
def test_cells_give_the_same_means_as_rows(constraint):
    split, _, goal = prepared(LogisticRegression(), constraint, *table(2000))
    training = split.training
    decisions = (training.X.skill > 0.3).to_numpy(int)
    cells = Cells(training, goal.predictor)
    from_cells = cells.moments(cells.table[cells.codes, decisions].sum(axis=0, keepdims=True))
    from_rows = observed_moments(Evidence(training.rows, Outputs(decisions)), goal.predictor.terms)
    np.testing.assert_allclose(from_cells.mean, from_rows.mean, atol=1e-9)
    np.testing.assert_allclose(from_cells.share, from_rows.share)


@pytest.mark.parametrize("safety_test", ["joint", "classic"])
@pytest.mark.parametrize("constraint", [PARITY, "(PR | [group=1]) - PR <= 0.3", "exp(FNR) <= 2"])
def test_the_predicted_margin_is_the_tests_own(constraint, safety_test):
    split, _, goal = prepared(
        LogisticRegression(), constraint, *table(3000), safety_test=safety_test
    )
    evidence = Evidence(
        split.tested, Outputs((split.table.features(split.safety).skill > 0).to_numpy(int))
    )
    [plan] = split.table.problem.plans
    predicted = goal.predict(
        observed_moments(evidence, goal.predictor.terms), len(split.candidates)
    )
    test = SafetyTest(evidence, split.table.problem.spec.bound)
    worst = predicted.value.argmax()
    assert predicted.margin[worst, 0] == pytest.approx(
        test.bound(plan) - test.estimate(plan), rel=0.2
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("count", "slack"), [(12, 0.01), (14, 0.02)])
def test_the_leaf_search_comes_near_trying_every_labelling_in_order(seed, count, slack):
    X, y = table(40_000, seed=seed)
    tree = DecisionTreeClassifier(max_leaf_nodes=count)
    split, family, goal = prepared(tree, PARITY, X, y, strategy="doubled")
    training = split.training
    cells, leaves = Cells(training, goal.predictor), family.reader.read(training.X)
    items = np.array([cells.table[cells.codes[leaves == leaf]].sum(axis=0) for leaf in set(leaves)])
    labellings = np.array(list(itertools.product((0, 1), repeat=count)))
    moments = cells.moments(items[np.arange(count), labellings].sum(axis=1))
    feasible = goal.predictor.lowest(goal.predict(moments, cells.rows).z_score) >= 0
    rates, sizes = (
        pd.Series(training.y).groupby(leaves).agg(["mean", "size"]).loc[[*set(leaves)]].T.values
    )
    by_band = np.eye(BANDS)[leaf_bands(rates, sizes)] * sizes[:, None]
    feasible &= keeps_order(labellings @ by_band, by_band.sum(axis=0))
    best = goal.predictor.objective_values(moments.mean)[feasible].min()
    [candidate] = family.propose(goal).candidates
    assert (candidate.rule.decide(leaves) != training.y).mean() == pytest.approx(best, abs=slack)


@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize("estimator", [LogisticRegression(), DecisionTreeClassifier(max_depth=4)])
def test_candidates_grow_bolder_and_better_and_do_what_was_predicted(estimator, randomized):
    X, y = table(20_000, classes=3)
    split, family, goal = prepared(
        estimator, "gap(PR_[2], group) <= 0.1", X, y, randomized=randomized
    )
    reader, candidates, *_ = family.propose(goal)
    assert len(candidates) > 2
    assert np.all(np.diff([min(c.z_score, 6) for c in candidates]) <= 0)
    assert np.all(np.diff([c.objective for c in candidates]) <= 0.003)
    training = split.training
    for candidate in candidates:
        outputs = Outputs(candidate.rule.decide(reader.read(training.X)))
        error = Evidence(training.rows, outputs).mean(split.table.problem.objective.subject)
        assert error == pytest.approx(candidate.objective, abs=0.02)


def test_cost_rules_come_close_to_the_best_fair_rule():
    # With the group in plain sight, the best rule has one cut-off on skill for each group.
    X, y = table(100_000)
    X["proxy"] = X.group + np.random.default_rng(0).normal(0, 0.01, len(X))
    model = SeldonianClassifier(LogisticRegression(), PARITY, allow="proxy").fit(X, y)
    cutoffs = [X.skill[X.group == g].quantile(0.5 + d) for g, d in ((0, 0.05), (1, -0.05))]
    best = (y == (X.skill > np.take(cutoffs, X.group))).mean()
    assert model.score(X, y) == pytest.approx(best, abs=0.006)


# A constant scores 0.5. A tree splits on skill alone, so it can only move its cut-off.
@pytest.mark.parametrize(
    ("estimator", "accuracy"),
    [(LogisticRegression(), 0.68), (DecisionTreeClassifier(max_depth=6), 0.6)],
)
def test_fifty_groups_certify_with_a_useful_model(estimator, accuracy):
    X, y = table(100_000, groups=50)
    model = SeldonianClassifier(estimator, "demographic_parity(group) <= 0.2").fit(X, y)
    X, y = table(200_000, groups=50, seed=1)
    assert np.ptp(pd.Series(model.predict(X)).groupby(X.group).mean()) < 0.2
    assert model.score(X, y) > accuracy


def test_shrinkage_keeps_real_splits_and_forgets_noise():
    rng = np.random.default_rng(0)
    X = rng.random((400, 5))
    y = (rng.random(400) < np.where(X[:, 0] > 0.5, 0.9, 0.1)).astype(int)
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    nodes = Nodes(tree.tree_, tree.apply(X))
    rates = nodes.cell_shares(y, np.arange(2), np.zeros(2, int), grown=True)[:, 1]
    assert rates[tree.apply(X)].mean() == pytest.approx(y.mean(), abs=0.01)
    fresh = rng.random((4000, 5))
    truth = np.where(fresh[:, 0] > 0.5, 0.9, 0.1)
    raw = tree.predict_proba(fresh)[:, 1]
    assert np.mean((rates[tree.apply(fresh)] - truth) ** 2) < np.mean((raw - truth) ** 2) / 2


def test_the_best_cases_are_never_refused_in_order_to_meet_a_constraint():
    # With one feature, the most accurate fair rule would swap the decisions at both ends.
    X, y = table(20_000)
    X, line = X.drop(columns="proxy"), pd.DataFrame({"skill": np.linspace(-2, 3, 50)})
    model = SeldonianClassifier(LogisticRegression(), "demographic_parity(group) <= 0.15").fit(X, y)
    decisions = model.predict(line)
    assert (decisions[0], decisions[-1]) == (0, 1)
    assert np.all(np.diff(decisions) >= 0)
    assert not any("overturns" in note for note in model.certificate_.notes)
    tree = model.set_params(estimator=DecisionTreeClassifier(max_depth=4)).fit(X, y)
    assert tuple(tree.predict(line)[[0, -1]]) != (1, 0)
    assert not any("overturns" in note for note in tree.certificate_.notes)


@pytest.mark.parametrize("constraint", [PARITY, "equalized_odds(group) <= 0.1"])
def test_a_fully_grown_tree_certifies(constraint):
    # Its thousands of leaves fit their own rows, which must not mislead the first candidate.
    model = SeldonianClassifier(DecisionTreeClassifier(), constraint).fit(*table(60_000))
    assert model.score(*table(20_000, seed=1)) > 0.58


def test_a_forest_refuses_directions_by_name():
    model = SeldonianClassifier(named_model("forest", monotonic_cst={"skill": 1}), PARITY)
    with refused("bad-setting", "monotonic_cst"):
        model.fit(*table(500))


@pytest.mark.parametrize("seed", range(20))
def test_no_band_of_a_scorecard_is_empty(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([17, 18, 19, 104, 996], 3000, p=rng.dirichlet(np.ones(5)))
    X = np.column_stack([values, rng.exponential(30, 3000).round() * (rng.random(3000) < 0.3) + 13])
    basis = Basis.learn(X, BANDED)
    rows = basis.design(X).sum(axis=0)
    assert all(rows[span].all() for span in basis.ordered.values())
