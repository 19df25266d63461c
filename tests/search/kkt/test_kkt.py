import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import sparse, stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fairbound import KKT, Dataset, Measure, SeldonianClassifier, SeldonianRegressor
from fairbound.models.readers import LeafReader
from fairbound.models.rules import LeafRule
from fairbound.search.cells import Cells
from fairbound.search.interface import Goal
from fairbound.search.kkt import descent
from fairbound.search.kkt.descent import Lagrangian, Tally

PARITY = "demographic_parity(g) <= 0.15"
TUTORIAL = {"inequality": "t-test", "strategy": "doubled", "safety_test": "classic"}
QUICK = KKT(step=0.02, multiplier_step=0.02, iterations=200)
TREE = DecisionTreeClassifier(max_depth=4, min_samples_leaf=20)


class Voters(RandomForestClassifier):
    """A stand-in for another library, which has only the three documented members."""

    leaf_scale = "probability"

    def leaf_indices(self, X):
        return self.apply(X)

    def leaf_values(self):
        return [tree.tree_.value[:, 0].squeeze() for tree in self.estimators_]


def optional(library, name, **options):
    return lambda: getattr(pytest.importorskip(library), name)(n_estimators=8, n_jobs=1, **options)


MODELS = {
    "tree": lambda: TREE,
    "forest": lambda: RandomForestClassifier(6, max_depth=4, min_samples_leaf=20),
    "extra": lambda: ExtraTreesClassifier(6, max_depth=4, max_features=None, min_samples_leaf=20),
    "bagged": lambda: BaggingClassifier(TREE, 6, max_features=2),
    "boosted": lambda: GradientBoostingClassifier(n_estimators=8, learning_rate=0.3),
    "lightgbm": optional("lightgbm", "LGBMClassifier", num_leaves=6, verbose=-1),
    "xgboost": optional("xgboost", "XGBClassifier", max_depth=3),
    "logistic": LogisticRegression,
    "pipeline": lambda: make_pipeline(StandardScaler(), TREE),
    "search": lambda: GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2),
    "plug-in": lambda: Voters(6, max_depth=4, min_samples_leaf=20),
}


def people(rows, seed=0, classes=2):
    """The second feature gives away the group, so a plain model has a parity gap near 0.3."""
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=rows)
    X = rng.normal(size=(rows, 3)) + np.outer(group - 0.5, [0, 2, 0])
    merit = X[:, 0] + 0.5 * X[:, 1] + 0.6 * rng.normal(size=rows)
    return X, np.digitize(merit, [0] if classes == 2 else [-0.6, 0.6]), group


def fit(estimator, constraints=PARITY, *, rows=5000, classes=2, optimizer=QUICK, **options):
    X, y, group = people(rows, classes=classes)
    model = SeldonianClassifier(estimator, constraints, optimizer=optimizer, **options)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit(X, y, sensitive_features={"g": group})


def truth(model, classes=2):
    """Accuracy, and the gap in the rate of the last class, on many new rows."""
    X, y, group = people(30_000, seed=1, classes=classes)
    chances = model.predict_proba(X)
    gap = chances[group == 1, -1].mean() - chances[group == 0, -1].mean()
    return chances[np.arange(len(y)), y].mean(), abs(gap)


def parts(estimator, constraints, classes=2, **options):
    """The pieces of a descent, before its first step."""
    X, y, group = people(1000, classes=classes)
    model = SeldonianClassifier(estimator, constraints, optimizer="kkt", randomized=True, **options)
    split = model._split(Dataset.of(X * [1, 30, 1] + 5, y, sensitive_features={"g": group}))
    family, goal, training = (
        model._learn(split.training),
        Goal.of(split.table.problem, len(split.safety)),
        split.training,
    )
    tally = Tally(Cells(training, goal.predictor), family.surface.kinds, randomized=True)
    return family, tally, Lagrangian(tally, goal), training, group[split.candidates]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["tree", "forest", "boosted", "logistic"])
@pytest.mark.parametrize("options", [{}, TUTORIAL], ids=["default", "tutorial"])
def test_gradients_match_finite_differences(name, classes, options):
    constraints = ["ratio(PR_[1], g) >= 0.9", "gap(TPR_[1], g) <= 0.1", "PPV_[1] >= 0.7"]
    family, tally, lagrangian, *_ = parts(
        MODELS[name](), constraints, classes, minimize="ERR + FNR_[1]**2", **options
    )
    at, weights = family.surface.on(tally.rows), np.array([1, 0.5, 2, 0.3])
    theta = family.surface.theta(family.surface.fitted)
    chances, pull_back = at(theta)
    slopes = lagrangian.linearize(tally.sums(chances), 1.0)[1]
    gradient = pull_back(tally.gradient(weights @ slopes)(chances))

    def value(theta):
        return weights @ lagrangian.values(tally.sums(at(theta)[0])[None], 1.0)[:, 0]

    for direction in np.random.default_rng(0).normal(size=(5, *theta.shape)):
        slope = (value(theta + 1e-5 * direction) - value(theta - 1e-5 * direction)) / 2e-5
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("name", ["tree", "forest", "logistic"])
def test_the_predicted_bound_is_the_doubled_t_bound(name):
    family, tally, lagrangian, training, group = parts(
        MODELS[name](), "(PR | [g=1]) - (PR | [g=0]) <= 0.1", **TUTORIAL
    )
    surface = family.surface
    theta = surface.theta(surface.fitted)
    chances = surface.rule(surface.values(theta), None).decide(family.reader.read(training.X))[:, 1]
    bound = -0.1
    for sign, own in ((1, chances[group == 1]), (-1, chances[group == 0])):
        rows = 1.5 * len(own)
        bound += sign * own.mean() + 2 * stats.t.ppf(0.975, rows - 1) * own.std() / rows**0.5
    values = lagrangian.values(tally.sums(surface.on(tally.rows)(theta)[0])[None])
    assert values[:, 0] == pytest.approx([np.abs(chances - training.y).mean(), bound])


def test_with_many_groups_the_worst_pair_gives_every_slope(monkeypatch):
    X, y, _ = people(4000)
    constraints = ["demographic_parity(g) <= 0.1", "ratio(TPR, g) >= 0.8", "log(FPR) <= -2"]
    model = SeldonianClassifier(TREE, constraints, optimizer="kkt", randomized=True)
    split = model._split(
        Dataset.of(X, y, sensitive_features={"g": pd.qcut(X[:, 1], 8, labels=False)})
    )
    surface, goal = (
        model._learn(split.training).surface,
        Goal.of(split.table.problem, len(split.safety)),
    )
    tally = Tally(Cells(split.training, goal.predictor), surface.kinds, randomized=True)
    sums = tally.sums(surface.on(tally.rows)(surface.theta(surface.fitted))[0])
    lagrangian = Lagrangian(tally, goal)
    assert len(lagrangian._worth_moving(sums, 1.0)) < len(tally.varying) / 2
    slopes = lagrangian.linearize(sums, 1.0)[1]
    monkeypatch.setattr("fairbound.search.kkt.descent._FEW_CHECKS", 1000)
    assert slopes == pytest.approx(lagrangian.linearize(sums, 1.0)[1], abs=1e-9)


def test_own_measures_in_a_constraint_and_the_objective():
    missed = Measure(lambda y, decided, X: 1.0 * (y > decided), limits=(0, 1))
    options = {"rows": 3000, "randomized": True, "strategy": "doubled"}
    own = fit(TREE, "Missed <= 0.1", minimize="Missed + FP", measures={"Missed": missed}, **options)
    named = fit(TREE, "FN <= 0.1", minimize="FN + FP", **options)
    assert own.history_.constraint[:20] == pytest.approx(named.history_.constraint[:20], abs=1e-4)
    assert truth(own)[0] > 0.7


def test_adam_matches_steps_worked_by_hand():
    adam = descent.Adam(0.1, (0.5, 0.75))
    assert adam.step(np.array([2.0])) == pytest.approx(0.1)
    assert adam.step(np.array([-4.0])) == pytest.approx(0.1 * -2 / (4.75 / 0.4375) ** 0.5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_the_fitted_values_give_the_estimators_own_probabilities(name, classes):
    family, _, _, training, _ = parts(MODELS[name](), "ERR <= 2", classes)
    rule = family.surface.rule(family.surface.fitted, None)
    expected = family.estimator.predict_proba(training.X)
    assert rule.decide(family.reader.read(training.X)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("randomized", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_each_model_certifies_and_meets_the_constraint(name, randomized):
    model = fit(MODELS[name](), randomized=randomized)
    accuracy, gap = truth(model)
    assert model.history_.constraint[0, 0] > 0 or randomized
    assert accuracy > 0.68
    assert gap < 0.16
    X = people(50, seed=2)[0]
    chances = model.predict_proba(X)
    assert np.isin(chances, (0, 1)).all() != randomized
    assert chances[7] == pytest.approx(model.predict_proba(X[7:8])[0], abs=1e-12)
    assert pickle.loads(pickle.dumps(model.rule_)).decide(model.reader_.read(X)).shape[0] == 50


@pytest.mark.parametrize("randomized", [True, False])
@pytest.mark.parametrize("name", ["tree", "forest", "boosted", "logistic"])
def test_three_classes(name, randomized):
    model = fit(MODELS[name](), "gap(PR_[2], g) <= 0.15", classes=3, randomized=randomized)
    accuracy, gap = truth(model, classes=3)
    assert accuracy > 0.5
    assert gap < 0.16


@pytest.mark.parametrize(
    "options",
    [
        TUTORIAL,
        {"strategy": "two-term"},
        {"inequality": "hoeffding"},
        {"inequality": "bernstein", "safety_test": "classic"},
        {"inequality": "betting", "strategy": "doubled"},
    ],
)
def test_other_tests_and_strategies(options):
    accuracy, gap = truth(fit(TREE, rows=20_000, randomized=True, **options))
    assert accuracy > 0.7
    assert gap < 0.15


@pytest.mark.parametrize("randomized", [True, False])
@pytest.mark.parametrize(
    "constraint",
    ["PPV >= 0.9", "min(FPR, FNR) <= 0.05", "log(TPR) >= -0.08", "equalized_odds(g) <= 0.1"],
)
def test_constraints_that_the_fitted_model_is_not_predicted_to_pass(constraint, randomized):
    model = fit(LogisticRegression(), constraint, rows=8000, randomized=randomized)
    assert model.history_.constraint[0, 0] > 0
    assert truth(model)[0] > 0.68


def test_one_candidate_is_the_best_iterate_predicted_to_pass():
    model = fit(TREE, randomized=True, optimizer="kkt", **TUTORIAL)
    history = model.history_
    assert history.objective.shape == (801,)
    assert history.multiplier[0] == [0.5]
    assert history.multiplier.min() >= 0
    passing = history.constraint[:, 0] <= 0
    assert 0 < passing.sum() < 801
    assert history.objective[history.kept] == [history.objective[passing].min()]
    assert isinstance(model.reader_, LeafReader)
    assert isinstance(model.rule_, LeafRule)


@pytest.mark.parametrize("name", ["tree", "logistic"])
def test_one_candidate_passes_on_a_large_table_at_little_cost(name):
    """The doubled margin alone leaves about one standard error, or less, so it often fails."""
    settings = {"randomized": True, "strategy": "doubled", "optimizer": QUICK}
    for seed in range(2, 8):
        X, y, group = people(120_000, seed)
        model = SeldonianClassifier(MODELS[name](), PARITY, **settings)
        model.fit(X, y, sensitive_features={"g": group}, units=None)
        accuracy, gap = truth(model)
        assert accuracy > 0.75
        assert model.certificate_.constraints[0].bound < 0.1475 and gap > 0.11


def test_a_sequence_grows_bolder():
    history = fit(TREE, randomized=True).history_
    assert len(history.kept) > 3
    assert (np.diff(history.objective[history.kept]) < 0).all()
    assert history.constraint[history.kept[0]] < 0 < history.constraint[history.kept[-1]]


@pytest.mark.parametrize("randomized", [True, False])
@pytest.mark.parametrize("name", ["tree", "forest", "boosted", "logistic"])
def test_the_history_is_of_the_decisions_that_predict_makes(name, randomized):
    X, y, _ = people(5000)
    safety = np.arange(5000) >= 2000
    model = SeldonianClassifier(
        MODELS[name](), "FPR <= 0.15", optimizer=QUICK, strategy="doubled", randomized=randomized
    ).fit(X, y, safety_rows=safety)
    error = np.abs(model.predict_proba(X[~safety])[:, 1] - y[~safety]).mean()
    assert model.history_.objective[model.history_.kept[0]] == pytest.approx(error)


def test_leaf_tuning_without_constraints_finds_each_leafs_cheapest_decision():
    model = fit(TREE, None, minimize="4*FN + FP", optimizer=KKT(step=0.02, iterations=300))
    X, y, _ = people(5000)
    rate = pd.Series(y).groupby(model.estimator_.apply(X)).transform("mean")
    assert (model.predict(X) == (rate > 0.2)).all()
    assert model.history_.multiplier.shape == (301, 0)
    assert len(model.history_.plot().axes) == 1


def test_pure_leaves_start_finite_and_can_be_turned_round():
    X = np.tile([[0.0], [1.0]], (500, 1))
    model = SeldonianClassifier(TREE, minimize="ACC", optimizer="kkt").fit(X, X[:, 0])
    assert model.predict([[0], [1]]).tolist() == [1, 0]


@pytest.mark.parametrize("name", ["forest", "boosted"])
def test_the_reach_is_that_of_every_combination_of_leaves(name):
    estimator = clone(MODELS[name]()).set_params(n_estimators=3, max_depth=2)
    model = fit(estimator, "ERR <= 2", randomized=True, rows=1000)
    trees = np.ravel(model.estimator_.estimators_)
    leaves = [np.flatnonzero(tree.tree_.children_left < 0) for tree in trees]
    chances = model.rule_.decide(np.array(list(itertools.product(*leaves))))[:, 1]
    low, high = model.rule_.output_range[:, 1]
    assert 0 < low <= chances.min() < low + 1e-12
    assert 1 > high >= chances.max() > high - 1e-12


def test_own_starting_points():
    def started(estimator, start):
        settings = KKT(start=start, iterations=0)
        model = fit(estimator, None, rows=500, randomized=True, optimizer=settings)
        return model.predict_proba(X)[:, 1]

    X = people(20)[0]
    assert started(TREE, 0.3) == pytest.approx(0.3)
    assert started(TREE, lambda fitted: 1 - fitted) == pytest.approx(1 - started(TREE, None))
    weights = [0.5, 1, 0, -2]
    assert started(LogisticRegression(), weights) == pytest.approx(expit(0.5 + X @ weights[1:]))
    with refused("bad-setting", naming=["start", "(4,)"]):
        started(LogisticRegression(), [1, 2])
    with refused("bad-setting", naming=["start", "from 3 to 3"]):
        started(TREE, 3)


def test_multipliers_for_each_constraint():
    settings = KKT(multipliers=[0, 2], multiplier_step=0, iterations=10)
    history = fit(TREE, [PARITY, "FPR <= 0.5"], optimizer=settings).history_
    assert (history.multiplier == [0, 2]).all()
    figure = history.plot()
    assert [text.get_text() for text in figure.legends[0].texts] == [PARITY, "FPR <= 0.5", "Kept"]
    assert (figure.axes[1].lines[1].get_ydata() == history.constraint[:, 1]).all()
    with refused("bad-setting", parameter="multipliers"):
        fit(TREE, optimizer=settings)


@pytest.mark.parametrize("name", ["bagged", "logistic"])
def test_sparse_features_text_labels_and_a_frozen_model(name):
    (X, y, group), (old_X, old_y, _) = people(5000), people(1000, seed=3)
    labels = np.array(["no", "yes"])
    estimator = clone(MODELS[name]()).set_params(random_state=0).fit(old_X, labels[old_y])
    model = SeldonianClassifier(FrozenEstimator(estimator), PARITY, optimizer=QUICK)
    with pytest.warns(UserWarning, match="frozen"):
        model.fit(sparse.csr_array(X), labels[y], sensitive_features={"g": group})
    assert (model.predict(sparse.csr_array(X)) == labels[y]).mean() > 0.68
    assert (estimator.predict(old_X) == model.estimator_.predict(old_X)).all()


def test_a_huge_model_keeps_only_stored_iterates(monkeypatch):
    monkeypatch.setattr(descent, "_MOST_STORED", 201)
    model = fit(LogisticRegression(), randomized=True)
    assert (model.history_.kept % 4 == 0).all()
    assert truth(model)[0] > 0.68


@pytest.mark.parametrize(
    "make",
    [
        lambda: None,
        lambda: make_pipeline(StandardScaler(), HistGradientBoostingClassifier()),
        lambda: BaggingClassifier(KNeighborsClassifier()),
        optional("xgboost", "XGBClassifier", booster="gblinear"),
        optional("lightgbm", "LGBMClassifier", linear_tree=True),
    ],
)
def test_unsuitable_estimators_are_refused_before_training(make):
    with refused("bad-estimator", "estimator", "cannot tune"):
        SeldonianClassifier(make(), optimizer="kkt").check([[0], [1]], [0, 1])


def test_regression_is_refused():
    with refused("conflicting-settings", "optimizer"):
        SeldonianRegressor(DecisionTreeRegressor(), optimizer="kkt").check([[0], [1]], [0, 1])


def test_a_plug_in_with_wrong_indices_is_refused():
    class Shifted(Voters):
        def leaf_indices(self, X):
            return self.apply(X) + 1

    with refused("bad-estimator", "estimator", "leaf_indices"):
        fit(Shifted(2, max_depth=2))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("step", 0),
        ("step", "0.1"),
        ("multiplier_step", np.inf),
        ("multipliers", [0.5, -1]),
        ("betas", (0.9, 1)),
        ("betas", 0.9),
        ("iterations", 1.5),
        ("iterations", 10**9),
        ("start", [1, [2]]),
    ],
)
def test_bad_settings(name, value):
    with refused("bad-setting", name):
        KKT(**{name: value})


def test_the_tutorials_method_on_real_data(shared):
    table = np.loadtxt(shared / "data" / "gpa.csv", delimiter=",")
    table = table[np.random.default_rng(4).permutation(len(table))]
    X, y, male = table[:, 2:11], table[:, 11] >= 3, table[:, 0] == 1
    model = SeldonianClassifier(
        DecisionTreeClassifier(max_depth=5),
        "demographic_parity(male) <= 0.1",
        randomized=True,
        optimizer="kkt",
        **TUTORIAL,
    ).fit(X[:29_013], y[:29_013], sensitive_features={"male": male[:29_013]})
    chances, y, male = model.predict_proba(X[29_013:])[:, 1], y[29_013:], male[29_013:]
    assert 1 - np.abs(chances - y).mean() > 0.605  # The Toolkit's accuracy.
    assert abs(chances[male].mean() - chances[~male].mean()) < 0.1
