"""A term's limits hold for every row that a population could produce."""

import itertools

import numpy as np
import pytest
from core.trees import resolve
from refusals import refused

from fairbound.core.evidence import Evidence, Outputs, Rows, Seed, term_limits
from fairbound.core.lowering import lower
from fairbound.tasks.classification import Classification
from fairbound.tasks.task import Regression

THREE = Classification(classes=[0, 1, 2], name="y")

# Each row's value from its label and decision, or None for a row outside the set.
TERMS = {
    "5 * FN_[1] + FP_[1]": lambda y, d: 5 * (y == 1 != d) + (y != 1 == d),
    "2 * TPR_[0] - 3 * CM_[0,2]": lambda y, d: 2 * (d == 0) - 3 * (d == 2) if y == 0 else None,
    "ACC - 2 * PR_[2]": lambda y, d: (y == d) - 2 * (d == 2),
    "FPR_[1] + TNR_[1]": lambda y, d: 1 if y != 1 else None,
    "TN_[0] + TN_[1] + TN_[2] - ACC": lambda y, d: len({0, 1, 2} - {y, d}) - (y == d),
}


def only_term(text, target):
    linear = lower(resolve(text, target).subject).above
    return linear.term(next(iter(linear.weights)).rows)


@pytest.mark.parametrize("text", TERMS)
def test_limits_of_hard_decisions_allow_for_classes_that_the_rows_lack(text):
    values = [TERMS[text](y, d) for y, d in itertools.product(range(6), repeat=2)]
    values = [value for value in values if value is not None]
    limits = term_limits(only_term(text, THREE), THREE, None)
    assert limits == pytest.approx((min(values), max(values)), abs=1e-9)


@pytest.mark.parametrize("text", TERMS)
def test_limits_of_chances_are_those_of_the_rules_extremes(text):
    output_range = np.random.default_rng(0).dirichlet(np.ones(3), 4)
    by_label = [[TERMS[text](y, d) for d in range(3)] for y in range(6)]
    values = np.array([row for row in by_label if None not in row]) @ output_range.T
    limits = term_limits(only_term(text, THREE), THREE, output_range)
    assert limits == pytest.approx((values.min(), values.max()))


@pytest.mark.parametrize("output_range", [None, np.array([1.0, 2.0])])
def test_limits_of_losses_hold_on_a_grid(output_range):
    target = Regression(limits=(-1.0, 4.0), name="y")
    ends = target.limits if output_range is None else output_range
    y, p = np.meshgrid(np.linspace(*target.limits, 51), np.linspace(*ends, 51))
    for text, values in {
        "0 - Mean_Error": y - p,
        "Mean_Squared_Error - 3 * Mean_Absolute_Error": (p - y) ** 2 - 3 * abs(p - y),
        "Mean_Prediction - 2 * Mean_Error": p - 2 * (p - y),
    }.items():
        low, high = term_limits(only_term(text, target), target, output_range)
        assert low <= values.min() and values.max() <= high


def test_an_output_beyond_the_stated_range_is_refused():
    [variable] = resolve("PR_[0]", THREE).variables
    rows = Rows(np.zeros(1, int), np.zeros(1, int), THREE, Seed(0, "0"))
    outputs = Outputs(
        np.array([[0.9, 0.1, 0.0]]), output_range=np.array([[0.5, 0.5, 0], [0, 0, 1]])
    )
    with refused("bad-value", naming="its limits"):
        Evidence(rows, outputs).values(variable)
