"""Values keep their type and their names, and what they mean is asked and not guessed."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from refusals import refused

from fairbound import SeldonianClassifier, audit
from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.experiments import run_experiment

GROUPS = {"g": np.repeat(["A", "B"], 5000)}
DEFAULTED = np.repeat([0, 1, 0, 1], [1500, 3500, 1000, 4000])  # Of A, 30% repay; of B, 20%.
RISK = np.where(DEFAULTED, 9, 2)
IMPACT = {"sensitive_features": GROUPS, "constraints": "disparate_impact(g) >= 0.8"}
SINGLE = {
    "numpy": lambda values: np.array(values, "float32"),
    "half": lambda values: np.array(values, "float16"),
    "pandas": lambda values: pd.Series(values, dtype="Float32"),
    "arrow": lambda values: pd.Series(values, dtype="float32[pyarrow]"),
    "polars": lambda values: pl.Series(values, dtype=pl.Float32),
}


def estimate(y, decided, text=None, **options):
    options = {"constraints": text} | options
    return audit(y, decided, **options).constraints[0].estimate


@pytest.mark.parametrize("container", SINGLE)
def test_numbers_are_compared_in_their_own_precision(container):
    values = SINGLE[container]([0.7, 0.1, 0.1, 0.1] * 50)
    assert estimate(None, values, "PR <= 0.1", threshold=0.7) == 0.25
    assert estimate(values, values, "Mean_Squared_Error <= 1", y_range=(0.1, 0.7)) == 0
    for condition in ("share>=0.7", "share=0.7", "share>0.1"):
        text, groups = f"(PR | [{condition}]) <= 1", {"share": values}
        assert estimate(None, [1, 0, 0, 0] * 50, text, sensitive_features=groups) == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("form", ["{}", "p_{}", "chance_{}", "P({})"])
def test_columns_of_chances_go_by_name(frame, form):
    given = {"low": 0.6, "very_low": 0.25, "high": 0.15}
    chances = frame({form.format(label): [chance] * 90 for label, chance in given.items()})
    for label, chance in given.items():
        found = estimate(list(given) * 30, chances, f"PR_[{label}] <= 1", randomized=True)
        assert found == pytest.approx(chance)


def test_chances_in_other_forms():
    chances, y = pd.DataFrame({2: [0.6] * 90, 0: 0.3, 1: 0.1}), [0, 1, 2] * 30
    options = {"constraints": "PR_[2] <= 1", "randomized": True}
    assert (
        estimate(y, chances, **options) == estimate(None, chances, **options) == pytest.approx(0.6)
    )
    assert estimate([0, 1] * 45, chances, **options) == pytest.approx(0.6)
    assert estimate(y, chances.to_numpy(), **options) == pytest.approx(0.1)
    assert estimate(y, [[0.33] * 3] * 90, **options) == pytest.approx(1 / 3)
    with refused("ambiguous", naming="'a', 'b', 'c'"):
        estimate(y, chances.set_axis(list("abc"), axis=1), **options)
    with refused("bad-value", naming="summing to 1"):
        estimate(y, [[0.3] * 3] * 90, **options)


def test_index_levels_keep_their_names():
    index = pd.MultiIndex.from_product([[0, 1], [0, 1], range(50)], names=["sex", "race", "id"])
    hired = pd.Series(index.get_level_values("sex"), index)
    assert estimate(None, hired, "gap(PR, sex) <= 1", sensitive_features=index) == 1
    with refused("unresolved", "constraints", "'sex'"):
        estimate(
            None, hired, "gap(PR, sex) <= 1", sensitive_features=index.get_level_values("race")
        )
    with refused("misaligned"):
        estimate(hired.rename_axis(["race", "sex", "id"]), hired, "ERR <= 1")


@pytest.mark.parametrize("form", ["disparate_impact(g) >= 0.8", "equal_opportunity(g) <= 0.1"])
@pytest.mark.parametrize("y", [DEFAULTED, DEFAULTED == 1])
def test_every_entry_point_asks_for_the_favourable_label(form, y):
    X, model = RISK[:, None], SeldonianClassifier(constraints=form)
    for work in (
        lambda: audit(y, y, sensitive_features=GROUPS, constraints=form),
        lambda: model.fit(X, y, sensitive_features=GROUPS),
        lambda: model.forecast(X, y, sensitive_features=GROUPS),
        lambda: run_experiment(X, y, sensitive_features=GROUPS, constraints=form, baselines="tree"),
    ):
        with refused("missing-setting", "pos_label"):
            work()


def test_a_class_in_the_form_itself_is_enough():
    options = IMPACT | {"constraints": "disparate_impact_[0](g) >= 0.8"}
    assert estimate(None, DEFAULTED, **options) == pytest.approx(2 / 3)


WORDS = np.array(["repaid", "defaulted"])


@pytest.mark.parametrize(
    ("y", "scores", "favourable", "high"),
    [
        (DEFAULTED, RISK, 0, 1),
        (None, RISK, 0, 1),
        (None, RISK, False, True),
        (DEFAULTED + 1, RISK, 1, 2),
        (1 - DEFAULTED, RISK, 1, 0),
        (WORDS[DEFAULTED], RISK, "repaid", "defaulted"),
    ],
)
@pytest.mark.parametrize("reading", [{"threshold": 5}, {"randomized": True}])
def test_a_risk_score_is_never_read_upside_down(y, scores, favourable, high, reading):
    scores = scores if "threshold" in reading else (scores > 5) * 1.0
    options = IMPACT | reading | {"pos_label": favourable}
    with refused("ambiguous", "score_label"):
        estimate(y, scores, **options)
    assert estimate(y, scores, score_label=high, **options) == pytest.approx(2 / 3)


def test_a_score_that_plainly_points_to_the_low_label_needs_no_more():
    assert estimate(DEFAULTED, -RISK, threshold=-5, pos_label=0, **IMPACT) == pytest.approx(2 / 3)


def test_leaving_groups_out():
    groups = {"race": np.repeat(["A", "B", "Not known"], 1000)}
    hired = np.repeat([1, 0] * 3, [800, 200, 400, 600, 600, 400])

    def result(text):
        return audit(None, hired, sensitive_features=groups, constraints=text).constraints[0]

    kept = result("ratio(PR, race not  in [Not known]) >= 0.8")
    assert (kept.estimate, [g.group for g in kept.left_out]) == (0.5, ["race=Not known"])
    assert result("(PR | [race not in [A, B]]) <= 1").estimate == 0.6
    assert result(
        "(PR | [race != A]) - (PR | [race not in [B, Not known]])"
    ).estimate == pytest.approx(-0.3)
    with refused("ambiguous", "constraints", ["race not in [A]", "race = A"]):
        result("gap(PR, race != A) <= 0.1")


def test_error_rates_among_decisions():
    y, decided = np.repeat([1, 0], [40, 60]), np.repeat([1, 0, 1, 0], [30, 10, 15, 45])
    assert estimate(y, decided, "FDR <= 1") == pytest.approx(15 / 45)
    assert estimate(y, decided, "FOR <= 1") == pytest.approx(10 / 55)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("inequality", INEQUALITIES)
def test_an_infinite_ratio_is_violated(inequality):
    [result] = audit(
        None,
        np.repeat([1, 0], [300, 1700]),
        sensitive_features={"g": np.repeat(["a", "b"], 1000)},
        constraints="abs(PR(a) / PR(b) - 1) <= 0.2",
        inequality=inequality,
    ).constraints
    assert (result.verdict, result.bound) == ("violated", None)
