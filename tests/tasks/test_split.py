"""One table gets one split, and nothing about its safety rows reaches training."""

import gc
from inspect import ismodule

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from fairbound import Dataset, SeldonianClassifier, SeldonianRegressor
from fairbound.search.fitting import fit_and_score
from fairbound.search.interface import Goal

PARITY = "demographic_parity(sex) <= 0.1"


def safety_rows(X, y, groups=None, *, estimator=None, constraints=PARITY, **settings):
    model = SeldonianClassifier(estimator, constraints, **settings)
    return model._split(Dataset.of(X, y, sensitive_features=groups)).safety.tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"estimator": DecisionTreeClassifier()},
        {"constraints": ["gap(ERR, sex) <= 0.3", "ERR <= 0.4"]},
        {"constraints": "ERR <= 0.4"},
        {"delta": 0.2, "randomized": True, "group_blind": False, "strategy": "doubled"},
    ],
)
def test_the_model_and_the_limit_do_not_change_the_split(settings, loans):
    assert safety_rows(loans.X, loans.y, **settings) == safety_rows(loans.X, loans.y)


def test_the_spelling_of_labels_does_not_change_the_split(loans):
    good = loans.y == "repaid"
    spellings = [good, ~good, good * 2 - 1, good * 1.0, loans.y.astype("category"), list(loans.y)]
    expected = safety_rows(loans.X, loans.y)
    assert all(safety_rows(loans.X, y) == expected for y in spellings)


def test_the_container_does_not_change_the_split(loans):
    polars = pytest.importorskip("polars")
    X = loans.X.assign(rare=(loans.X.debt > 2.6) * 2, flag=loans.X.debt > 1, zero=0)
    numbers, sex = X.drop(columns="sex"), X.sex
    forms = [
        (X.iloc[:, ::-1].rename(columns={"debt": "owed"}), None),
        (X.astype({"sex": "category", "rare": "category", "flag": "Int8"}), None),
        (X.astype(object), sex),
        (polars.DataFrame(X.to_dict("list")), None),
        (numbers, {"sex": list(sex)}),
        (numbers.to_numpy(float), sex.to_numpy(str)),
        (numbers.to_numpy().tolist(), list(sex)),
        (sparse.csr_matrix(numbers.to_numpy(float)), sex),
        (sparse.coo_array(numbers.to_numpy(float)), sex),
    ]
    expected = safety_rows(X, loans.y)
    assert [safety_rows(X, loans.y, groups) == expected for X, groups in forms] == [True] * 9


def test_the_unit_of_dates_does_not_change_the_split(loans):
    days = pd.to_datetime(np.arange(len(loans.y)), unit="D")
    first, second = (loans.X.assign(day=days.as_unit(unit)) for unit in ("s", "ns"))
    assert safety_rows(first, loans.y) == safety_rows(second, loans.y)


def test_one_changed_cell_or_another_seed_gives_a_fresh_split(loans):
    first = np.arange(len(loans.y)) == 0
    other_sex = loans.X.sex.mask(first, loans.X.sex.map({"F": "M", "M": "F"}))
    splits = [
        safety_rows(loans.X.assign(debt=loans.X.debt + first), loans.y),
        safety_rows(loans.X.assign(sex=other_sex), loans.y),
        safety_rows(loans.X, loans.y.mask(first, loans.y[::-1].to_numpy()).iloc[::-1].to_numpy()),
        safety_rows(loans.X, loans.y, random_state=1),
    ]
    usual = set(safety_rows(loans.X, loans.y))
    assert len(usual) == 1800
    for split in splits:
        assert len(usual & set(split)) / len(usual) == pytest.approx(0.6, abs=0.04)


def test_the_estimator_never_sees_a_safety_row(loans, spy):
    SeldonianClassifier(spy[0], PARITY).fit(loans.X, loans.y)
    seen = {row for X, _ in spy[1] for row in X.index}
    assert seen == set(loans.X.index) - set(safety_rows(loans.X, loans.y))


@pytest.mark.parametrize("estimator", [None, LogisticRegression(), RandomForestClassifier(20)])
def test_what_is_proposed_does_not_depend_on_the_safety_rows(estimator, loans):
    safety = np.arange(len(loans.y)) % 3 > 0

    def proposed(X, y):
        model = SeldonianClassifier(estimator, PARITY)
        split = model._split(Dataset.of(X, y, safety_rows=safety))
        goal = Goal.of(split.table.problem, len(split.safety))
        reader, candidates, *_ = model._learn(split.training).propose(goal)
        reading = reader.read(split.table.columns.features(loans.X_new[:500]))
        return [candidate.rule.score(reading) for candidate in candidates]

    X = loans.X.assign(debt=loans.X.debt.mask(safety, 9.0), sex=loans.X.sex.mask(safety, "F"))
    changed = proposed(X, loans.y.mask(safety, "repaid"))
    np.testing.assert_array_equal(changed, proposed(loans.X, loans.y))


@pytest.mark.parametrize(
    ("wrapper", "bag"),
    [
        (SeldonianClassifier, RandomForestClassifier(40, max_depth=4)),
        (SeldonianClassifier, BaggingClassifier(n_estimators=40, max_features=2)),
        (SeldonianRegressor, RandomForestRegressor(40, max_depth=4)),
    ],
)
def test_out_of_bag_scores_match_those_of_scikit_learn(wrapper, bag, loans):
    X, y = loans.X.drop(columns="sex")[:400], (loans.y[:400] == "repaid") * 1
    training = wrapper(bag)._split(Dataset.of(X, y)).training
    fitted, _, scores = fit_and_score(
        bag.set_params(oob_score=True, random_state=0), training, None
    )
    name = "oob_prediction_" if wrapper is SeldonianRegressor else "oob_decision_function_"
    chances = scores if wrapper is SeldonianRegressor else expit(scores * [-1, 1])
    np.testing.assert_allclose(chances, getattr(fitted, name), atol=2e-4)


def test_training_holds_no_reference_to_the_whole_table(loans):
    """Follow every reference from what the search is given, and look for a whole column."""
    training = SeldonianClassifier(None, PARITY)._split(Dataset.of(loans.X, loans.y)).training
    waiting, seen, sizes = [training], set(), set()
    while waiting:
        if id(part := waiting.pop()) not in seen and not callable(part) and not ismodule(part):
            seen.add(id(part))
            sizes.update(part.shape if isinstance(part, np.ndarray | pd.Index) else ())
            waiting += [part.base] if isinstance(part, np.ndarray) else gc.get_referents(part)
    assert training.rows.size in sizes and max(sizes) < len(loans.y)


@pytest.mark.parametrize(
    ("constraint", "fits"), [(PARITY, 1), ("gap(FPR, sex, debt >= 1) <= 0.2", 4)]
)
def test_folds_replace_a_held_out_slice_where_a_set_is_small(constraint, fits, loans):
    seen = []

    class Counting(GaussianNB):
        def fit(self, X, y):
            seen.append(len(y))
            return super().fit(X, y)

    model = SeldonianClassifier(Counting(), constraint, pos_label="repaid")
    model._learn(model._split(Dataset.of(loans.X_new, loans.y_new)).training)
    assert len(seen) == fits
