"""Lowering keeps a tree's value, intervals enclose it, and delta is spent as the proof needs."""

import numpy as np
import pytest
from core.trees import CURVED, LINEAR, expressions, resolve
from hypothesis import assume, given, settings

from fairbound.core.arithmetic import enclose, ends_read, evaluate
from fairbound.core.lowering import Junction, NotLinear, leaves, lower
from fairbound.core.plan import Curve, make_plan

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def random_means(constraint, rng):
    """Fifty values for each variable, with every PPV and NPV the quotient that it stands for."""
    means = {}
    for variable in constraint.variables:
        parts = variable.quotient or (variable,)
        for part in parts:
            means.setdefault(part, rng.uniform(0.01, 1, 50))
        if variable.quotient:
            means[variable] = means[parts[0]] / means[parts[1]]
    return means


def sum_of(linear, means):
    return linear.constant + sum(w * means[v] for v, w in linear.weights.items()) + np.zeros(50)


def value_of(formula, means):
    if isinstance(formula, Junction):
        children = [value_of(child, means) for child in formula.children]
        return np.max(children, axis=0) if formula.every else np.min(children, axis=0)
    return sum_of(formula.above, means) / sum_of(formula.below, means)


def lowered(constraint):
    try:
        return lower(constraint.subject)
    except NotLinear:
        return None


@seeded
@given(expressions(*LINEAR))
def test_lowering_keeps_the_value(text):
    constraint = resolve(text)
    assume(formula := lowered(constraint))
    means = random_means(constraint, np.random.default_rng(0))
    expected = evaluate(constraint.subject, means)
    defined = np.isfinite(expected)
    with np.errstate(all="ignore"):
        found = value_of(formula, means)
    np.testing.assert_allclose(found[defined], expected[defined], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("divisor", ["(FPR - 0.5)", "(FPR - TPR)", "(0 - FPR)"])
def test_a_divisor_that_can_be_negative_is_never_multiplied_through(divisor):
    assert lowered(resolve(f"PR / {divisor}")) is None


@seeded
@given(expressions(*CURVED))
def test_intervals_enclose_every_value_inside(text):
    constraint, rng = resolve(text), np.random.default_rng(0)
    intervals, points = {}, {}
    for variable in constraint.variables:
        # Clipping puts many ends at exactly 0 or 1.
        low, high = np.sort(rng.uniform(-0.2, 1.2, (2, 200)).clip(0, 1), axis=0)
        intervals[variable] = low, high
        points[variable] = np.clip(rng.uniform(low - 0.1, high + 0.1, (20, 200)), low, high)
    low, high = enclose(constraint.subject, intervals)
    values = evaluate(constraint.subject, points)
    # NaN is no claim, and an infinite value is the pole of a quotient.
    slack = 1e-9 * (1 + abs(np.nan_to_num(values, posinf=0, neginf=0)))
    outside = (values < low - slack) | (values > high + slack)
    assert not (outside & np.isfinite(values)).any()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PR * FPR", {"PR": {1}, "FPR": {1}}),
        ("exp(PR - FPR)", {"PR": {1}, "FPR": {-1}}),
        ("PR / FPR", {"PR": {1}, "FPR": {-1}}),
        ("(PR - FPR) ** 2", {"PR": {-1, 1}, "FPR": {-1, 1}}),
        ("2 ** PR + 0.5 ** FPR", {"PR": {1}, "FPR": {-1}}),
    ],
)
def test_only_the_ends_that_matter_are_read(text, expected):
    assert {v.name: ends for v, ends in ends_read(resolve(text).subject).items()} == expected


def worst_error(formula):
    """The union bound on a false pass: a false AND has one false child, a false OR has all."""
    if isinstance(formula, Junction):
        errors = [worst_error(child) for child in formula.children]
        return max(errors) if formula.every else sum(errors)
    if isinstance(formula, Curve):
        return sum(formula.deltas.values())
    return formula.delta * max(len(formula.families), 1)


@seeded
@given(expressions(*CURVED))
def test_every_plan_spends_exactly_delta_on_disjoint_sets(text):
    for options in ({}, {"negate": True}, {"classic": True}):
        formula = make_plan(resolve(text), 0.05, **options).formula
        assert worst_error(formula) == pytest.approx(0.05)
        for family in (f for leaf in leaves(formula) for f in getattr(leaf, "families", ())):
            assert sum(map(members, family)).max() == 1


def members(rows):
    """For each kind of row, label and decision: 1 if it is in the set."""
    kinds, labels, decisions = np.indices((6, 2, 2))
    return 1 * (rows.group.mask[kinds] & (not rows.scope or rows.scope.holds(labels, decisions)))


@pytest.mark.parametrize(
    ("text", "negate", "deltas"),
    [
        ("gap(PR, g) <= 0.1", False, [0.06] * 6),
        ("gap(PR, g) <= 0.1", True, [0.01] * 6),
        ("ratio(PR, h) >= 0.8", False, [0.06] * 2),
        ("gap(TPR, h) + gap(FPR, h) <= 0.1", False, [0.06] * 4),
        ("min(FPR, FNR) <= 0.1", False, [0.03] * 2),
        ("min(FPR, FNR) <= 0.1", True, [0.06] * 2),
        ("(PR | [g=a]) - PR <= 0.1", False, [0.03]),
        ("5 * FN + FP <= 0.1", False, [0.06]),
    ],
)
def test_an_and_gets_the_whole_delta_while_an_or_or_an_overlap_splits_it(text, negate, deltas):
    formula = make_plan(resolve(text), 0.06, negate=negate).formula
    assert [atom.delta for atom in leaves(formula)] == pytest.approx(deltas)
