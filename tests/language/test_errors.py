"""A bad constraint gets the language's own error, which names the cause and points at it."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from refusals import refused

from fairbound import ConstraintError, audit
from fairbound.language.parser import parse

RNG = np.random.default_rng(1)
TABLE = pd.DataFrame(
    {
        "sex": RNG.choice(["F", "M"], 2000),
        "age": RNG.integers(18, 68, 2000),
        "id": np.arange(2000),
        "code": RNG.choice(["1", "1.0"], 2000),
        "M": RNG.integers(2, size=2000),
    }
)
Y, PRED = RNG.integers(2, size=(2, 2000))


def check(text):
    return audit(Y, PRED, sensitive_features=TABLE, constraints=text)


@pytest.mark.parametrize(
    ("text", "code", "cause", "pointed_at"),
    [
        ("PR < 0.1", "syntax", "<= or >=", "< 0.1"),
        ("0 <= PR <= 0.1", "syntax", "once", "<= 0.1"),
        ("PR^2 <= 0.1", "syntax", "**", "^2"),
        ("PR <= 10%", "syntax", "fraction", "%"),
        ("PR <= 0,1", "syntax", "point", ",1"),
        ("abs(PR - 1", "syntax", "ends early", ""),
        ("demographic_parity <= 0.1", "syntax", "needs a column", "demographic"),
        (
            "demografic_parity(sex) <= 0.1",
            "unresolved",
            "Did you mean 'demographic_parity'",
            "demografic",
        ),
        ("1 + tpr <= 1", "unresolved", "Did you mean 'TPR'", "tpr"),
        ("gap(PR, Sex) <= 0.1", "unresolved", ["Did you mean 'sex'", "'age'"], "Sex"),
        ("(PR | [age>1, sex=X]) <= 0.1", "unresolved", "'F', 'M'", "sex=X"),
        ("(PR | [sex]) <= 0.1", "unresolved", "not a 0/1 column", "sex"),
        ("(PR | [sex>1]) <= 0.1", "unresolved", "compares numbers", "sex>1"),
        ("(PR | [age>200]) <= 0.1", "unresolved", "No row", "age>200"),
        ("(PR | [code=01]) <= 0.1", "unresolved", "could mean", "code"),
        ("gap(PR, age>200) <= 0.1", "unresolved", "only one group", "age>200"),
        ("TPR(F) <= 0.1", "unresolved", "one sensitive column", "F)"),
        ("PR_[2] <= 0.1", "unresolved", "not a class", "PR_"),
        ("CM <= 0.1", "unresolved", "CM_[i,j]", "CM"),
        ("min(PR) <= 0.1", "syntax", "two or more", "min"),
        ("PR / 0 <= 1", "unresolved", "zero", "/ 0"),
        ("PR <= 9**9**9", "unresolved", "not a finite", "**9**9"),
        ("gap(PR, id) <= 0.1", "past-limit", ["2,000 groups", "band"], "id"),
    ],
)
def test_the_error_names_the_cause_and_points_at_it(text, code, cause, pointed_at):
    with refused(code, "constraints", cause) as caught:
        check(text)
    assert caught.type is ConstraintError
    *_, shown, caret = str(caught.value).splitlines()
    assert shown[caret.index("^") :].startswith(pointed_at)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("PR + " * 3000 + "1", "characters"),
        ("(" * 4000 + "PR" + ")" * 4000, "nested"),
        ("-" * 5000 + "PR", "nested"),
        ("PR*" * 3000 + "1", "nested"),
        (" + ".join(f"abs((PR | [age={age}]) - 0.5)" for age in range(18, 60)), "comparisons"),
        ("gap(TPR, age) + gap(FPR, age) <= 1", "comparisons"),
        ("gap(gap(gap(PR, age), age), age) <= 1", "terms"),
    ],
    ids=range(7),
)
def test_input_past_a_limit_is_refused(text, limit):
    with refused("past-limit", "constraints", limit) as caught:
        check(text)
    assert caught.type is ConstraintError


def test_a_gap_over_fifty_groups_is_within_the_limits():
    result = check("gap(PR, age) <= 0.9").constraints[0]
    assert result.passed
    assert len(result.groups) == 50
    assert result.estimate == pytest.approx(np.ptp(pd.Series(PRED).groupby(TABLE.age).mean()))


def test_text_is_never_run(tmp_path):
    with refused("syntax", "constraints"):
        check(f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()")
    assert not list(tmp_path.iterdir())


VALID = [
    "abs((PR | [M]) - (PR | [sex=F])) <= 0.1",
    "min((PR | [M])/(PR),(PR)/(PR | [M])) >= 0.9",
    "equalized_odds(sex, age>=40) <= 0.1",
    "-log(TNR) + FNR**2 <= e/10",
    'lowest(PPV, sex in [F, "M"]) >= CM_[0,1] * 0.5',
]
PIECES = [*"()[]|,<>=!+-*/.e019 \"'_\n\0é", "**", "<=", "in", "PR", "PPV", "gap(", "max(", "1e308"]


@st.composite
def mangled(draw):
    text = draw(st.sampled_from(VALID))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.integers(0, 3))
        text = text[:start] + draw(st.sampled_from(["", *PIECES])) + text[end:]
    return text


@settings(derandomize=True, deadline=None, max_examples=1500)
@given(
    st.text(max_size=40) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | mangled()
)
def test_any_text_gives_a_certificate_or_the_languages_own_error(text):
    with contextlib.suppress(ConstraintError):
        statement = parse(text)
        assert check(text).constraints[0].text == statement.text == text
