"""A quick, seeded slice of benchmarks/validity.py."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from validation.audits import AUDITS
from validation.faults import FAULTS
from validation.fits import FITS
from validation.populations import by_group
from validation.running import most_errors, run
from validation.units import UNITS

from fairbound import audit

TRIALS, FAULT_TRIALS = 200, 100


def test_these_trials_catch_an_error_rate_of_three_times_delta():
    assert binom.sf(most_errors(TRIALS), TRIALS, 0.15) > 0.95


@pytest.mark.parametrize("case", [*AUDITS, *FITS, *UNITS])
def test_errors_stay_within_delta(case):
    counts = run(case, range(TRIALS))
    rigorous = ("auto", "gaffke", "betting", "bernstein", "hoeffding", "bound")
    assert max(counts[key] for key in rigorous) <= most_errors(TRIALS)


@pytest.mark.parametrize("fault", FAULTS)
def test_half_of_those_trials_catch_an_injected_fault(fault):
    trials = FAULT_TRIALS * FAULTS[fault].effort
    assert run(fault, range(trials))["auto"] > most_errors(trials)


@pytest.mark.parametrize("case", AUDITS)
def test_each_truth_matches_the_estimate_on_many_rows(case):
    """Else a limit could be far from the truth, and the case could not fail."""
    case = AUDITS[case]
    shares = case.population.share / case.population.share.sum()
    table = case.population.loc[shares.index.repeat((20_000 * shares).round().astype(int))]
    [found] = audit(
        table.y,
        table.d,
        sensitive_features=table[["g"]],
        constraints=f"{case.claim} {case.value + (0.5 if '<' in case.claim else -0.5)}",
        **case.options,
    ).constraints
    assert found.estimate == pytest.approx(case.value, abs=0.003)


@pytest.mark.parametrize("sort_by", [(), ("y", "g")])
def test_an_easy_constraint_returns_a_model_that_keeps_it(sort_by):
    hard = FITS["fit: randomized tree, sorted"]
    model = clone(hard.model).set_params(
        estimator=LogisticRegression(), constraints="gap(PR, g) <= 0.5", randomized=False
    )
    easy = replace(
        hard, model=model, broken=lambda p, d: np.ptp(by_group(p, d)) > 0.5, sort_by=sort_by
    )
    outcomes = [easy.trial(np.random.default_rng(seed)) for seed in range(8)]
    assert outcomes == [{"auto": False, "returned": True}] * 8
