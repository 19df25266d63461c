"""Someone who follows the printed rules must get what the model predicts."""

import json
import operator
import re

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from fairbound import (
    NoSolutionFound,
    SeldonianClassifier,
    SeldonianRegressor,
    load,
    make_report,
    named_model,
    plot_tree,
    save,
    tree_rules,
)
from fairbound.models.encoding import TableEncoder
from fairbound.models.rules import Shrunk

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories")

JOBS = ["chef", "missing", "not paid, part time", "pilot", "judge", "diver", np.nan]
NUMBERS, WORDS = ["age", "debt", "serial"], ["job", "town"]
SIGNS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}
LIMIT = "gap(PR, g) <= 0.26"


def people(seed, rows=2500):
    rng = np.random.default_rng(seed)
    job = rng.choice(7, rows, p=[0.3, 0.2, 0.15, 0.15, 0.03, 0.03, 0.14])
    X = pd.DataFrame(
        {
            "job": np.array(JOBS, object)[job],
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 70, rows)),
            "debt": rng.normal(0, 0.3, rows).round(2),
            "town": rng.choice(["a", "b", "c"], rows),
            "serial": 1_700_000_000 + rng.integers(0, 3000, rows),  # Past single precision.
        }
    )
    score = np.array([0, 1, -1, 0.5, 2, 2, -2])[job] + (X.age.fillna(90) - 45) / 20 + 2 * X.debt
    score += (X.town == "b") + (X.serial % 1500) / 1500 + rng.normal(0, 0.5, rows)
    return X.assign(g=np.where(rng.normal(0, 3, rows) < score, "u", "v")), score


X, SCORE = people(0)
YES = np.where(SCORE > 1, "yes", "no")
BAND = np.array(["low", "mid", "top"])[np.digitize(SCORE, [0, 2])]
NEW = people(1, 600)[0]
NEW.loc[::11, "job"] = "never seen"
NEW.loc[::13, "debt"] = np.nan
NEW.loc[::17, "town"] = np.nan


def holds(condition, row):
    if match := re.fullmatch(r"(\w+) ([<>]=?) (.+?)( \(or missing\))?", condition):
        name, sign, cutoff, or_missing = match.groups()
        read = pd.Timestamp if isinstance(row[name], pd.Timestamp) else float
        return bool(or_missing) if pd.isna(row[name]) else SIGNS[sign](row[name], read(cutoff))
    name, negated, listed = re.fullmatch(r"(\w+) is (not )?(?:one of )?(.+)", condition).groups()
    words = re.findall(r'"[^"]*"|[\w.+-]+', listed)
    values = [None if w == "missing" else json.loads(w) if w[0] == '"' else w for w in words]
    return ((None if pd.isna(row[name]) else str(row[name])) in values) != bool(negated)


def follow(rules, row):
    """The one prediction that the rules reach for a row."""
    reached, depth = [], 0
    for line in rules:
        text = line.lstrip()
        if text.startswith("#") or (indent := (len(line) - len(text)) // 4) > depth:
            continue
        if text.startswith("if "):
            depth = indent + holds(text[3:-1], row)
        else:
            reached.append(text.removeprefix("predict "))
    (prediction,) = reached
    return prediction


def check(model, table, given=None):
    rules, given = tree_rules(model).splitlines(), table if given is None else given
    found = [follow(rules, row) for row in table.to_dict("records")]
    assert len(set(found)) > 1
    if isinstance(model, SeldonianRegressor):
        np.testing.assert_allclose(np.array(found, float), model.predict(given), rtol=1e-5)
        return
    drawn = [dict(re.findall(r"(\w+) \((\S+)%\)", text)) or {text: 100} for text in found]
    chances = [[float(d.get(str(label), 0)) / 100 for label in model.classes_] for d in drawn]
    np.testing.assert_allclose(chances, model.predict_proba(given), atol=1e-4)


def classifier(estimator=None, constraints=LIMIT, **options):
    return SeldonianClassifier(estimator or named_model("tree"), constraints, **options)


@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize("optimizer", ["auto", "threshold", "kkt"])
@pytest.mark.parametrize(("y", "limit"), [(YES, LIMIT), (BAND, "gap(PR_[top], g) <= 0.26")])
def test_tuned_classes(y, limit, optimizer, randomized):
    check(classifier(None, limit, optimizer=optimizer, randomized=randomized).fit(X, y), NEW)


@pytest.mark.parametrize("options", [{}, {"randomized": True}, {"minimize": "5*FN + FP"}])
def test_no_constraint(options):
    check(classifier(None, None, pos_label="yes", **options).fit(X.drop(columns="g"), YES), NEW)


def test_a_class_that_the_tree_never_met():
    y, safety = np.where(X.index == 0, "a", YES), X.index % 2 == 0
    check(classifier(None, None).fit(X, y, safety_rows=safety), NEW)


def test_shrunk_decisions():
    model = classifier(randomized=True).fit(X, YES)
    model.rule_ = Shrunk(model.rule_, np.array([0.3, 0.7]), 0.4)
    check(model, NEW)


@pytest.mark.parametrize("optimizer", ["auto", "threshold"])
@pytest.mark.parametrize("limit", [None, "gap(Mean_Prediction, g) <= 0.8"])
def test_numbers(limit, optimizer):
    tree = named_model("tree", regression=True)
    model = SeldonianRegressor(tree, limit, y_range=(-2, 4), optimizer=optimizer)
    check(model.fit(X, SCORE.clip(-2, 4)), NEW)


def by_kind(numbers, words, **options):
    return make_column_transformer((words, WORDS), (numbers, NUMBERS), **options)


def one_hot(**options):
    return pre.OneHotEncoder(**{"handle_unknown": "ignore", "sparse_output": False, **options})


def ordinal(**options):
    return pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, **options)


PIPELINES = {
    "one-hot": [by_kind("passthrough", one_hot())],
    "dropped": [by_kind(pre.StandardScaler(), one_hot(drop="first"))],
    "rare": [by_kind("drop", one_hot(min_frequency=0.145, handle_unknown="infrequent_if_exist"))],
    "rare dropped": [by_kind("drop", one_hot(min_frequency=0.05, drop=["pilot", "b"]))],
    "sparse": [by_kind(SimpleImputer(), one_hot(sparse_output=True), sparse_threshold=1)],
    "ordinal": [by_kind(pre.RobustScaler(), ordinal())],
    "ordinal rare": [by_kind(pre.MaxAbsScaler(), ordinal(max_categories=4))],
    "ordinal filled": [by_kind("passthrough", ordinal(encoded_missing_value=-2))],
    "imputed first": [
        by_kind(
            make_pipeline(SimpleImputer(add_indicator=True), pre.MinMaxScaler()),
            make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()),
        )
    ],
    "imputed last": [
        by_kind(pre.StandardScaler(), ordinal()),
        SimpleImputer(strategy="median", add_indicator=True),
        pre.StandardScaler(),
    ],
    "weighted": [by_kind("passthrough", one_hot(), verbose_feature_names_out=False)],
    "remainder": [
        make_column_transformer(
            (one_hot(), make_column_selector("job|town")), remainder=SimpleImputer()
        ).set_output(transform="pandas"),
        SelectKBest(k=7),
    ],
    "positions": [make_column_transformer((ordinal(), [3, 0]), ("passthrough", slice(1, 3)))],
    "numbers as categories": [make_column_transformer((one_hot(), ["age", "job"]))],
    "codes": [TableEncoder()],
    "target means": [TableEncoder(one_hot=True, most=3)],
}
PIPELINES["weighted"][0].set_params(transformer_weights={"passthrough": -0.5})


@pytest.mark.parametrize("name", PIPELINES)
def test_columns_are_traced_through_a_pipeline(name):
    tree = DecisionTreeClassifier(max_depth=7)
    model = classifier(make_pipeline(*PIPELINES[name], tree), None, randomized=True)
    check(model.fit(X.drop(columns="g"), YES), NEW)


def test_dates_and_empty_columns():
    def dated(table):
        days = pd.to_timedelta(table.age * 30, unit="D")
        return table.assign(age=pd.Timestamp("2019-01-01") + days, town=None, debt=np.nan)

    model = classifier().fit(dated(X), YES)
    assert re.search(r"if age <=? 202\d-\d\d-\d\d", tree_rules(model))
    check(model, dated(NEW))


def test_a_search_a_frozen_tree_and_a_saved_one(tmp_path):
    search = GridSearchCV(named_model("tree"), {"model__max_depth": [2, 4]}, cv=2)
    check(classifier(search).fit(X, YES), NEW)
    other, score = people(2)
    trained = named_model("tree").fit(other.drop(columns="g"), np.where(score > 1, "yes", "no"))
    with pytest.warns(UserWarning, match="frozen"):
        check(classifier(FrozenEstimator(trained)).fit(X, YES), NEW)
    model = classifier().fit(X, YES)
    save(model, tmp_path / "model")
    assert tree_rules(load(tmp_path / "model")) == tree_rules(model)
    assert make_report(load(tmp_path / "model"), X, YES).html == make_report(model, X, YES).html


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("tree", [DecisionTreeClassifier, ExtraTreeClassifier])
def test_arrays(tree, kind):
    known, new = (table[NUMBERS].fillna(0).to_numpy() for table in (X, NEW))
    model = classifier(tree(max_depth=6)).fit(kind(known), YES, sensitive_features=X.g)
    check(model, pd.DataFrame(new, columns=["x0", "x1", "x2"]), kind(new))


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (pre.QuantileTransformer(n_quantiles=9), "age (after QuantileTransformer)"),
        (pre.PolynomialFeatures(), "age debt (after PolynomialFeatures)"),
        (PCA(1), "pca0 (after PCA)"),
        (pre.FunctionTransformer(np.cbrt), "output 1 from age, debt (after FunctionTransformer)"),
    ],
)
def test_a_step_that_cannot_be_traced_is_named(step, name):
    pipeline = make_pipeline(SimpleImputer(), step, DecisionTreeClassifier(max_depth=7))
    rules = tree_rules(classifier(pipeline, None).fit(X[["age", "debt"]], YES))
    assert f"if {name} " in rules
    assert all("(after " in line for line in rules.splitlines() if "if " in line)


class OwnLeaves(DecisionTreeClassifier):
    leaf_scale = "probability"

    def leaf_indices(self, X):
        return (np.asarray(X)[:, :1] > 0).astype(int)

    def leaf_values(self):
        return [np.array([0.3, 0.7])]


@pytest.mark.parametrize("estimator", [OwnLeaves(), named_model("forest", n_estimators=3)])
def test_a_model_that_no_one_tree_decides_has_no_rules(estimator):
    model = classifier(estimator, optimizer="kkt").fit(X[["debt", "g"]], YES)
    with refused("bad-estimator", "estimator"):
        tree_rules(model)
    assert 'id="tree"' not in make_report(model).html


def test_a_failed_fit_has_no_rules():
    with pytest.warns(UserWarning, match="No solution"):
        model = classifier(None, "ERR <= 0.001").fit(X, YES)
    with pytest.raises(NoSolutionFound):
        tree_rules(model)


def test_the_plot_has_every_rule_or_counts_those_it_folds():
    model = classifier(named_model("tree", max_depth=None), None).fit(X, YES)
    lines = [line.strip() for line in tree_rules(model).splitlines()]
    decisions = [line.removeprefix("predict ") for line in lines if line.startswith("predict")]

    def tips(most):
        texts = [text.get_text() for text in plot_tree(model, max_leaves=most).axes[0].texts]
        assert not any("(0.0%" in text for text in texts)
        return [text.split("  (")[0] for text in texts if text.endswith("of rows)")]

    assert tips(len(decisions)) == decisions
    folded = tips(8)
    assert len(folded) == 8
    assert sum(int(tip.split()[0]) if "more" in tip else 1 for tip in folded) == len(decisions)
