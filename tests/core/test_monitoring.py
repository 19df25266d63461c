"""The monitor's factors, summed exactly, and its false alarms and delays, simulated."""

import itertools
import math

import monitor as simulated
import numpy as np
import pytest
from scipy import stats

from fairbound import Spec
from fairbound.core.evidence import Evidence, Outputs, Rows
from fairbound.core.lowering import leaves
from fairbound.core.monitoring import Batch, Capital
from fairbound.core.plan import make_plan
from fairbound.estimators.auditing import observe

QUICK = {"runs": 200, "batches": 40}


def counted(kinds, counts):
    rows = kinds.rows
    rows = Rows(rows.profiles, rows.labels, rows.target, rows.seed, np.asarray(counts))
    return Batch(Evidence(rows, kinds.outputs))


def tables(rows, cells):
    """Every way to put so many rows into so many cells."""
    picks = itertools.combinations_with_replacement(range(cells), rows)
    return np.array([np.bincount(pick, minlength=cells) for pick in picks])


def first_factors(constraint, batch, negate):
    plan = make_plan(constraint, 0.5, negate=negate)
    return np.exp(batch.factors(next(leaves(plan.formula)), plan, negate))


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("rows", [1, 2, 7])
@pytest.mark.parametrize(
    ("text", "rates", "shares"),
    [
        ("(PR | [g=1]) - (PR | [g=0]) <= 0.1", [0.45, 0.55], [1, 1]),
        ("(PR | [g=1]) - (PR | [g=0]) <= 0.9", [0.02, 0.92], [1, 4]),
        ("(PR | [g=0]) / (PR | [g=1]) >= 0.8", [0.08, 0.1], [1, 1]),
        ("(PR | [g=1]) - PR <= 0.6", [0.1, 0.9], [3, 1]),
        ("TPR - PR <= 0", [0.3, 0.3], [1, 1]),
        ("(PPV | [g=0]) - (PPV | [g=1]) <= 0", [0.4, 0.9], [1, 1]),
        ("PPV >= 0.5", [0.2, 0.7], [1, 1]),
    ],
)
def test_at_the_limit_a_factor_has_a_mean_of_at_most_one(text, rates, shares, rows, negate):
    case = simulated.Case(text, lambda t: rates, shares=lambda t: shares)
    (constraint, kinds), counts = simulated.kinds_of(case), tables(rows, 8)
    factors = first_factors(constraint, simulated.Batches(kinds, counts), negate)
    means = stats.multinomial.pmf(counts, rows, case.cells(0)) @ factors
    assert means.max() <= 1 + 1e-12 and means[-1] > 0.99


@pytest.mark.parametrize("negate", [False, True])
def test_so_has_a_curves(negate):
    constraint, kinds = simulated.kinds_of(simulated.Case("PR * PR <= 0.25", lambda t: [0, 0]))
    batches = (counted(kinds, [40 - hits, hits, 0, 0, 0, 0, 0, 0]) for hits in range(41))
    factors = np.array([first_factors(constraint, batch, negate) for batch in batches])
    assert (stats.binom.pmf(range(41), 40, 0.5) @ factors).max() <= 1 < factors.max() / 1000


@pytest.mark.parametrize("values", [[0.9], [0.1, 0.4], [0.0, 0.05, 0.1, 0.3, 1.0]])
def test_a_factor_is_at_most_the_mean_over_all_orders_of_one_bet_on_each_row(values):
    sample = observe(
        Spec(constraints="Mean_Prediction <= 0.5", y_range=(0, 1)), None, values
    ).sample
    batch = Batch(Evidence(sample.rows, Outputs(np.array(values))))
    stakes, capitals = 0.7 / 2.0 ** np.arange(12), []
    for order in itertools.permutations(values):
        guesses = [np.mean(order[:i]) if i else 0.5 for i in range(len(order))]
        pairs = zip(order, guesses, strict=True)
        steps = [(1 + stakes * (c - x)) * np.exp(stakes * (0.5 - c)) for x, c in pairs]
        capitals.append(np.prod(steps, axis=0))
    factors = first_factors(sample.problem.constraints[0], batch, False)
    assert (factors <= np.mean(capitals, axis=0) + 1e-12).all()
    np.testing.assert_allclose(factors[3:], np.mean(capitals, axis=0)[3:], rtol=0.01)


@pytest.mark.parametrize("name", ["a ratio", "PPV", "overlapping sets"])
def test_the_simulation_plays_as_real_batches_do(name):
    case, rng = simulated.AT_THE_LIMIT[name], np.random.default_rng(0)
    (constraint, kinds), together, alone = simulated.kinds_of(case), Capital(), Capital()
    for number, counts in enumerate(rng.multinomial(50, case.cells(0), (3, 2)), 1):
        both = together.play(constraint, simulated.Batches(kinds, counts), number)
        first = alone.play(constraint, counted(kinds, counts[0]), number)
    np.testing.assert_allclose(np.array(both)[:, 0], first)


def test_no_more_than_one_unit_of_money_ever_goes_in():
    constraint, kinds = simulated.kinds_of(simulated.AT_THE_LIMIT["two groups"])
    capital, one_group = Capital(), counted(kinds, [5, 5, 5, 5, 0, 0, 0, 0])
    for number in range(1, 191):
        against, _ = capital.play(constraint, one_group, number)
    assert math.exp(against) == pytest.approx(0.95)


@pytest.mark.parametrize("name", simulated.AT_THE_LIMIT)
def test_false_alarms_at_the_limit_are_rare(name):
    assert simulated.false_alarms(name, **QUICK)[0] <= simulated.DELTA


@pytest.mark.parametrize("name", simulated.FAULTS)
def test_the_simulation_catches_a_fault(name):
    case, *fault = simulated.FAULTS[name]
    assert simulated.false_alarms(case, fault, **QUICK)[0] > 4 * simulated.DELTA


@pytest.mark.parametrize(("gap", "most"), [(0.15, 7), (0.2, 3)])
def test_a_change_is_caught_soon(gap, most):
    assert 1 <= simulated.delay(gap, runs=200) <= most
