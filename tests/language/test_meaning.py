"""What constraints mean, against values worked out with pandas and Python's own arithmetic."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from refusals import refused

from fairbound import audit, from_postfix

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "sex": RNG.choice(["F", "M"], 600),
        "home town": RNG.choice(["Rio", "São Paulo", "Asian-Pac", "a,b"], 600),
        "age": RNG.integers(18, 80, 600),
        "code": RNG.choice([1.0, 2.0, 3.0], 600),
        "vet": RNG.random(600) < 0.3,
    }
)
Y, PRED = RNG.integers(2, size=(2, 600))


def result(text, **options):
    return audit(Y, PRED, sensitive_features=TABLE, constraints=text, **options).constraints[0]


def rate(mask):
    return PRED[mask].mean()


@pytest.mark.parametrize(
    ("group", "mask"),
    [
        ("home town=São Paulo", TABLE["home town"] == "São Paulo"),
        ("'home town' = \"a,b\"", TABLE["home town"] == "a,b"),
        ("home town==Asian-Pac", TABLE["home town"] == "Asian-Pac"),
        ("home town in [Rio, São Paulo]", TABLE["home town"].isin(["Rio", "São Paulo"])),
        ("age>=40, age<60, sex!=M", TABLE.age.between(40, 59) & (TABLE.sex == "F")),
        ("code=2", TABLE.code == 2),
        ("vet", TABLE.vet),
        ("vet=False", ~TABLE.vet),
    ],
)
def test_a_group_picks_its_rows(group, mask):
    [variable] = result(f"(PR | [{group}]) <= 1").variables
    assert (variable.estimate, variable.rows) == (pytest.approx(rate(mask)), mask.sum())


@pytest.mark.parametrize(
    ("clauses", "keys"),
    [
        ("sex, code", [TABLE.sex, TABLE.code]),
        ("age>=62", [TABLE.age >= 62]),
        ("age>=30, age>=60", [TABLE.age >= 30, TABLE.age >= 60]),
        ("home town=Rio", [TABLE["home town"] == "Rio"]),
    ],
)
def test_all_group_forms_cover_each_combination(clauses, keys):
    rates = pd.Series(PRED).groupby(keys).mean()
    expected = {"gap": np.ptp(rates), "ratio": rates.min() / rates.max()}
    for form, value in {**expected, "highest": rates.max(), "lowest": rates.min()}.items():
        found = result(f"{form}(PR, {clauses}) <= 1")
        assert (found.estimate, len(found.groups)) == (pytest.approx(value), len(rates))


def test_picking_groups_lists_those_left_out():
    found = result("gap(PR, code in [1, 3]) <= 0.5")
    assert [g.group for g in found.groups] == ["code=1.0", "code=3.0"]
    assert [(g.group, g.rows) for g in found.left_out] == [("code=2.0", (TABLE.code == 2).sum())]


def test_a_gap_can_be_taken_of_an_expression_within_a_group():
    old = TABLE.age > 50
    rates = [2 * rate(old & (TABLE.sex == sex)) for sex in "FM"]
    assert result("gap(2 * (PR | [age>50]), sex) <= 1").estimate == pytest.approx(np.ptp(rates))


@pytest.mark.parametrize(
    ("text", "estimate", "operator", "limit"),
    [
        ("0.2 <= PR", PRED.mean(), ">=", 0.2),
        ("PR - 0.9", PRED.mean() - 0.9, "<=", 0),
        ("PR >= NR", 2 * PRED.mean() - 1, ">=", 0),
        ("PR <= -2**2 + 2**-1 * 3 / 2", PRED.mean(), "<=", -3.25),
        ("PR <= 2**3**2 - 1e1", PRED.mean(), "<=", 502),
    ],
)
def test_the_constant_side_is_the_limit(text, estimate, operator, limit):
    found = result(text)
    assert (found.estimate, found.operator, found.limit) == (
        pytest.approx(estimate),
        operator,
        limit,
    )


OPERATIONS = {"+": float.__add__, "-": float.__sub__, "*": float.__mul__, "/": float.__truediv__}
LEAVES = [
    ("PR", float(PRED.mean())),
    ("ACC", float((Y == PRED).mean())),
    ("0.3", 0.3),
    ("-2", -2.0),
]


def combined(parts):
    left, right, operator = parts
    assume(abs(right[1]) > 1e-3)
    return f"{left[0]} {right[0]} {operator}", OPERATIONS[operator](left[1], right[1])


POSTFIX = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.tuples(inner, inner, st.sampled_from(list(OPERATIONS))).map(combined)
        | inner.map(lambda part: (f"{part[0]} abs", abs(part[1])))
        | inner.map(lambda part: (f"{part[0]} 2 ^", part[1] ** 2))
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(POSTFIX)
def test_postfix_keeps_its_value(case):
    text, value = case
    assume("PR" in text and math.isfinite(value))
    assert result(from_postfix(text)).estimate == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("text", ["PR +", "PR 1", "", "abs", "PR 1 %"])
def test_broken_postfix_is_refused(text):
    with refused("syntax", "constraints"):
        from_postfix(text)
