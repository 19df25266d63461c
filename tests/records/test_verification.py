import copy
from dataclasses import replace

import numpy as np
import pytest
from refusals import refused

from fairbound import Mismatch, SeldonianRegressor
from fairbound.estimators import named_model
from fairbound.estimators.verification import verify


@pytest.fixture(scope="module")
def fitted(fit):
    return fit("logistic")


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"randomized": True, "constraints": "gap(PPV, sex) <= 0.4", "pos_label": "yes"},
        {"strategy": "doubled", "inequality": "hoeffding", "safety_test": "classic"},
        {"constraints": ["ERR <= 0.4", "demographic_parity(sex) <= 0.3"], "delta": [0.05, 0.1]},
        {"random_state": None, "limit": 0.5},
        {"group_blind": False},
    ],
)
def test_the_original_table_gives_the_certificate(table, fit, reloaded, settings):
    X, _, y = table
    model = fit(**settings)
    loaded = reloaded(model)
    assert verify(loaded, X, y) == model.certificate_
    assert loaded.random_state == model.random_state


def test_a_tail_constraint(table, reloaded):
    X, y, _ = table
    linear = named_model("linear", regression=True)
    model = SeldonianRegressor(linear, "CVaRSQE <= 9", y_range=(-3, 3)).fit(X, y)
    assert verify(reloaded(model), X, y) == model.certificate_


def test_arrays_with_a_given_split(table, model):
    X, y = table[0][["score", "debt"]].to_numpy(), table[2].to_numpy()
    groups, mask = {"sex": table[0].sex.to_numpy()}, np.arange(len(y)) >= 485
    model.fit(X, y, sensitive_features=groups, safety_rows=mask)
    assert verify(model, X, y, sensitive_features=groups, safety_rows=mask) == model.certificate_
    with refused("mismatch", naming="do not split"):
        verify(model, X, y, sensitive_features=groups)
    with refused("mismatch", naming="fingerprint"):
        verify(model, X, y, sensitive_features={"sex": groups["sex"][::-1]}, safety_rows=mask)


def one_changed(column, value):
    return column.mask(column.index == 5, value)


TABLES = {
    "cell": (lambda X, y: (X.assign(debt=one_changed(X.debt, 0.0)), y), "fingerprint"),
    "label": (lambda X, y: (X, one_changed(y, "no" if y[5] == "yes" else "yes")), "fingerprint"),
    "order": (lambda X, y: (X[::-1], y[::-1]), "fingerprint"),
    "fewer": (lambda X, y: (X[1:], y[1:]), ["1,212", "1,213"]),
    "renamed": (lambda X, y: (X.rename(columns={"sex": "gender"}), y), ["lacks 'sex'", "'gender'"]),
    "extra": (lambda X, y: (X.assign(copy=X.debt), y), "has 'copy'"),
    "headers": (lambda X, y: (X.rename(columns={"debt": "score", "score": "debt"}), y), "order"),
    "numbers": (lambda X, y: (X.assign(debt=X.score, score=X.debt), y), "swapped"),
    "text": (lambda X, y: (X.assign(debt=X.job, job=X.debt), y), ["cannot read", "'debt'"]),
    "groups": (lambda X, y: (X.assign(sex=X.job, job=X.sex), y), "groups"),
    "respelled": (lambda X, y: (X, y.str.upper()), "'YES'"),
    "inverted": (lambda X, y: (X, y.map({"yes": "no", "no": "yes"})), "swapped"),
    "target": (lambda X, y: (X, y.rename("hired")), "target is 'repaid'"),
}


@pytest.mark.parametrize("name", TABLES)
def test_another_table(table, model, name):
    change, naming = TABLES[name]
    with refused("mismatch", naming=naming) as caught:
        verify(model, *change(table[0], table[2]))
    assert caught.type is Mismatch


@pytest.mark.parametrize(
    ("settings", "naming"),
    [
        ({"constraints": "gap(ERR, sex) <= 0.29"}, "text is"),
        ({"constraints": None}, "no constraints"),
        ({"delta": 0.04}, "delta is 0.05"),
        ({"inequality": "betting"}, "inequality is 'auto'"),
        ({"random_state": 1}, "do not split"),
        ({"safety_fraction": 0.5}, "do not split"),
        ({"randomized": True}, "randomized is False"),
        ({"group_blind": False}, "reads the columns"),
        ({"strategy": "doubled"}, "bound is None"),
        ({"minimize": "2*ERR"}, "objective is 'ERR'"),
    ],
)
def test_other_settings(table, model, settings, naming):
    with refused("mismatch", naming=naming):
        verify(model.set_params(**settings), table[0], table[2])


def test_another_rule(table, model):
    model.reader_.estimator.constant[:] += 0.5
    with refused("mismatch", naming="estimate is"):
        verify(model, table[0], table[2])


def test_classes_that_changed_places(table, model):
    model.classes_ = model.classes_[::-1]
    with refused("mismatch", naming="labels are"):
        verify(model, table[0], table[2])


def test_an_edited_certificate(table, model):
    original = model.certificate_
    flattering = replace(original.constraints[0], estimate=0.0)
    for change in ({"constraints": (flattering,)}, {"assumptions": ()}, {"delta": 0.01}):
        model.certificate_ = replace(original, **change)
        with refused("mismatch", naming=f"certificate.{next(iter(change))}"):
            verify(model, table[0], table[2])


def test_another_release_may_word_things_differently(table, model):
    original = model.certificate_
    model.certificate_ = replace(original, versions={"fairbound": "0"}, notes=("Older words.",))
    assert verify(model, table[0], table[2]) == original


def test_a_rule_that_fails_the_test_is_never_verified(table, model):
    strict = replace(model.certificate_.constraints[0], text="gap(ERR, sex) <= 0.03", limit=0.03)
    model.certificate_ = replace(model.certificate_, constraints=(strict,))
    with refused("mismatch", naming="passed is True"):
        verify(model.set_params(constraints=strict.text), table[0], table[2])


@pytest.mark.filterwarnings("ignore:No solution")
@pytest.mark.parametrize("constraints", [None, "ERR <= 0.02"])
def test_models_that_were_not_certified(table, fit, constraints):
    with refused("mismatch", naming="was not certified"):
        verify(fit(constraints=constraints), table[0], table[2])
