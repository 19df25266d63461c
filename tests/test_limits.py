"""Every limit that the manual states works at the limit, and refuses just past it."""

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.linear_model import LogisticRegression

from fairbound import (
    KKT,
    SeldonianClassifier,
    SeldonianRegressor,
    audit,
    confidence_interval,
    make_report,
    named_model,
)
from fairbound.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
ROWS = 30_000
X = pd.DataFrame({"g": np.arange(ROWS) % 100, "score": RNG.normal(size=ROWS)})
Y = 1 * (X.score + RNG.normal(size=ROWS) > 0)


def audited(constraints, groups=X.g):
    return audit(Y, 1 * (X.score > 0), sensitive_features={"g": groups}, constraints=constraints)


def fitted(constraints):
    return (
        SeldonianClassifier(LogisticRegression(), constraints).fit(X[:2000], Y[:2000]).certificate_
    )


@pytest.mark.parametrize("run", [audited, fitted])
@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda n: ("PR" + "+0*PR" * 1990 + "<=0.9").ljust(n), 10_000),
        (lambda n: "(" * n + "PR" + ")" * n + " <= 0.9", 50),
        (lambda n: "max(0," * n + "PR" + ")" * n + " <= 0.9", 50),
        (lambda n: [f"PR <= {0.8 + k / 1e4}" for k in range(n)], 1000),
    ],
    ids=["characters", "brackets", "functions", "constraints"],
)
def test_limits_on_the_text(run, make, limit):
    assert run(make(limit)).passed
    with refused("past-limit", "constraints", f"{limit:,}"):
        run(make(limit + 1))


def test_comparisons():
    """A maximum of 100 values plus a maximum of 200 is a maximum of 20,000 sums."""
    text = "highest(PR, g) + max(highest(TPR, g), highest(FPR, g){}) <= 1.9"
    assert audited(text.format("")).passed
    with refused("past-limit", "constraints", "20,000"):
        audited(text.format(", ERR"))


def test_terms():
    text = "gap(exp({}), g) <= 9"  # With k terms in each of 100 groups, this has 19,900 k.
    assert audited(text.format("PR + NR")).passed
    with refused("past-limit", "constraints", "100,000"):
        audited(text.format("PR + -NR"))


def test_a_hundred_groups_in_an_audit():
    assert "g=99" in make_report(audited("demographic_parity(g) <= 0.4")).html
    with refused("past-limit", "constraints", ["101", "limit of 100"]):
        audited("demographic_parity(g) <= 0.4", np.arange(ROWS) % 101)


@pytest.mark.parametrize(
    "model",
    [
        SeldonianClassifier(LogisticRegression(), "demographic_parity(g) <= 0.4"),
        SeldonianClassifier(named_model("tree"), "demographic_parity(g) <= 0.4", randomized=True),
        SeldonianClassifier(LogisticRegression(), "gap(PR, g) <= 0.5", optimizer=KKT(iterations=5)),
        SeldonianRegressor(
            named_model("linear", regression=True), "gap(Mean_Error, g) <= 0.4", y_range=(0, 1)
        ),
    ],
    ids=["scores", "leaves", "kkt", "regression"],
)
def test_a_hundred_groups_in_a_fit(model):
    assert model.fit(X, Y).certificate_.passed
    assert model.predict(X[:2]).shape == (2,)


@pytest.mark.parametrize("name", ["tree", "logistic"])
def test_a_hundred_classes(name):
    y = np.arange(6000) % 100
    table = pd.DataFrame({"g": RNG.integers(2, size=6000), "x": y + RNG.random(6000)})
    settings = {"max_depth": 12} if name == "tree" else {"max_iter": 20}
    model = SeldonianClassifier(named_model(name, **settings), "gap(PR_[99], g) <= 0.1").fit(
        table, y
    )
    assert model.score(table, y) > 0.03
    assert audit(y, y, sensitive_features=table.g, constraints="gap(CM_[99,98], g) <= 0.5").passed
    with refused("past-limit", "y", ["101", "limit of 100"]):
        model.fit(table, np.arange(6000) % 101)


@pytest.mark.parametrize("small", [500, 400_000_000])
def test_a_billion_counted_rows(small):
    large = 999_999_999 - small
    counts = [small // 2, small // 2, large // 2, large - large // 2]
    options = {"sensitive_features": list("aabb"), "constraints": "gap(PR, g) <= 0.1"}
    assert audit(None, [0, 1, 0, 1], counts=counts, **options).passed
    with refused("bad-value", "counts", "billion"):
        audit(None, [0, 1, 0, 1], counts=np.add(counts, [1, 0, 0, 0]), **options)


def test_the_largest_numbers():
    low, high = confidence_interval([-1e100, 1e100] * 500, limits=(-1e100, 1e100))
    assert -1e99 < low < 0 < high < 1e99
    assert fitted("1e9 * PR <= 9e8").passed


def test_a_header_on_line_200(tmp_path):
    (tmp_path / "t.csv").write_text("A title\n" * 199 + "sex,hired\nF,1\nM,0\n")
    assert read_table(tmp_path / "t.csv", names=["sex", "hired"]).shape == (2, 2)
