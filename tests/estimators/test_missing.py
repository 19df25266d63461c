"""A missing outcome or group never passes for a value, and seldom falls by chance."""

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.linear_model import LogisticRegression

from fairbound import Measure, SeldonianClassifier, audit

pytestmark = pytest.mark.filterwarnings("ignore::fairbound.OutcomeWarning")
RNG = np.random.default_rng(0)
SEX, Y = RNG.choice(["F", "M"], 4000), RNG.integers(2, size=4000)
DECIDED = (RNG.random(4000) < np.where(SEX == "F", 0.2, 0.7)) * 1


@pytest.mark.parametrize(
    ("seen", "randomized"),
    [
        (DECIDED == 1, True),
        ((DECIDED == 1) | (np.arange(4000) % 100 == 0), False),
        ((DECIDED == 1) | (SEX == "M"), False),
    ],
)
def test_a_rate_that_needs_the_declined_is_refused_where_few_have_outcomes(seen, randomized):
    settings = {"sensitive_features": {"sex": SEX}, "randomized": randomized}
    with refused("missing-value"):
        audit(np.where(seen, Y, np.nan), DECIDED, constraints="TPR(F) >= 0.9", **settings)


def test_outcomes_that_are_missing_at_random_are_accepted():
    y = np.where(np.arange(4000) % 10, np.nan, Y)
    [found] = audit(y, DECIDED, constraints="TPR >= 0.3").constraints
    assert found.estimate == pytest.approx(DECIDED[y == 1].mean())


def test_yes_or_blank_is_ambiguous():
    y, decided = np.where(Y, "yes", ""), np.where(DECIDED, "yes", "no")
    with refused("ambiguous", "y_true"):
        audit(y, decided, pos_label="yes", constraints="PPV >= 0.95")


@pytest.mark.parametrize("mark", ["NA", "NULL", "?"])
def test_a_mark_for_no_outcome_is_not_a_third_class(mark):
    y = np.where(np.arange(4000) % 2, np.where(Y, "yes", "no"), mark)
    with refused("ambiguous", "y_true", mark):
        audit(y, np.where(DECIDED, "yes", "no"), pos_label="yes", constraints="NPV >= 0.7")
    with refused("ambiguous", "y", mark):
        SeldonianClassifier(constraints="NPV >= 0.7", pos_label="yes").fit(DECIDED[:, None], y)
    assert audit(y, y, constraints="ERR <= 0.1").passed  # The decisions show that it is a class.


def test_nan_in_a_nullable_column_is_in_no_group():
    values = np.tile([0.0, 1.0, np.nan], 1000)
    groups = {"f": pd.Series(pd.arrays.FloatingArray(values, np.zeros(3000, bool)))}
    result = audit(
        None, [0, 1, 1] * 1000, sensitive_features=groups, constraints="(PR | [f!=1]) >= 0.4"
    )
    assert result.constraints[0].estimate == 0


def test_a_measure_that_disowns_the_labels_may_not_read_them():
    measures = {"m": Measure(lambda y, d, X: (y == d) * 1.0, (0, 1), reads_labels=False)}
    with refused("bad-measure"):
        audit(Y, DECIDED, measures=measures, constraints="m <= 0.6")


def test_the_search_expects_the_rates_of_those_who_have_outcomes():
    """High scorers mostly have one. Taken for typical rows, they would make the FPR look low."""
    passed = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1500, 1))
        y = (X[:, 0] + rng.logistic(size=1500) > 0) * 1.0
        y[rng.random(1500) > np.where(X[:, 0] > 0, 0.6, 0.1)] = np.nan
        model = SeldonianClassifier(LogisticRegression(), "FPR <= 0.4", strategy="doubled")
        passed.append(model.fit(X, y).certificate_.passed)
    assert sum(passed) >= 7
