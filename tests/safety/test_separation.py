"""Safety rows reach the test and nothing else."""

import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from validation.faults import FAULTS

from fairbound import SeldonianClassifier, SeldonianRegressor
from fairbound.estimators.trial import Trial
from fairbound.safety.test import last_to_pass

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS, PARITY, TREE = 1000, "demographic_parity(g) <= 0.2", DecisionTreeClassifier(max_depth=4)
SAFETY = np.arange(ROWS) % 5 < 3
MODELS = {
    "tree": SeldonianClassifier(TREE, PARITY),
    "randomized": SeldonianClassifier(TREE, PARITY, randomized=True),
    "kkt": SeldonianClassifier(TREE, PARITY, randomized=True, optimizer="kkt"),
    "forest": SeldonianClassifier(RandomForestClassifier(10), "gap(TPR, g) <= 0.3"),
    "pipeline": SeldonianClassifier(make_pipeline(StandardScaler(), LogisticRegression()), PARITY),
    "threshold": SeldonianClassifier(LogisticRegression(), PARITY, optimizer="threshold"),
    "default": SeldonianClassifier(None, PARITY),
    "ridge": SeldonianRegressor(Ridge(), "gap(Mean_Error, g) <= 0.2", y_range=(0, 1)),
    "tail": SeldonianRegressor(
        DecisionTreeRegressor(max_depth=2), "CVaRSQE <= 0.9", y_range=(0, 1), strategy="doubled"
    ),
}


def table(seed, *, share=0.5, slope=1.0):
    rng = np.random.default_rng(seed)
    g = (rng.random(ROWS) < share) * 1
    X = pd.DataFrame({"g": g, "a": slope * (rng.normal(size=ROWS) + g), "b": rng.normal(size=ROWS)})
    return X, (X.a + rng.normal(size=ROWS) > 0.5).to_numpy() * 1


def proposed(model, X, y):
    """All that selection hands to the test: the rules' outputs on a probe, reach and cut-offs."""
    with patch.object(Trial, "run", autospec=True, side_effect=Trial.run) as run:
        model.fit(X, y, safety_rows=SAFETY)
    trial, rules = run.call_args.args
    reading = trial.reader.read(model.columns_.select(table(9)[0]))
    tails = [list(trial.test(rule).evidence.outputs.tails.values()) for rule in rules]
    return [
        reading,
        tails,
        *(part for rule in rules for part in (rule.decide(reading), rule.reach)),
    ]


def assert_blind_to_safety_rows(model):
    (X, y), (other_X, other_y) = table(0), table(1, share=0.3, slope=-3.0)
    other_X.loc[~SAFETY], other_y[~SAFETY] = X.loc[~SAFETY], y[~SAFETY]
    np.testing.assert_equal(proposed(model, other_X, other_y), proposed(model, X, y))


@pytest.mark.parametrize("name", MODELS)
def test_changing_the_safety_rows_changes_no_candidate(name):
    assert_blind_to_safety_rows(MODELS[name])


def test_that_comparison_notices_a_leak():
    with FAULTS["training sees safety rows"].injected(), pytest.raises(AssertionError):
        assert_blind_to_safety_rows(MODELS["pipeline"])


@pytest.mark.parametrize("name", ["randomized", "pipeline", "ridge"])
def test_the_model_returned_is_the_one_that_was_tested(name):
    X, y = table(0)
    model = MODELS[name].fit(X, y, safety_rows=SAFETY)
    values = model.predict(X) - y if name == "ridge" else model.predict_proba(X)[:, 1]
    gap = np.ptp([values[SAFETY & (X.g == g)].mean() for g in (0, 1)])
    assert model.certificate_.constraints[0].estimate == pytest.approx(gap, abs=1e-12)


def test_the_split_is_a_plain_shuffle_even_of_sorted_tables():
    """The safety rows' count of a label, or of a group, varies as in a draw from an urn."""
    rng, counts = np.random.default_rng(0), []
    y, g = np.repeat([0, 1], 50), np.tile(np.repeat([0, 1], 25), 2)
    for _ in range(300):
        job = MODELS["tree"]._job(rng.normal(size=(100, 1)), y, {"g": g}, None)
        assert sorted([*job.candidates, *job.safety]) == list(range(100))
        counts.append([y[job.safety].sum(), g[job.safety].sum(), y[job.safety[:30]].sum()])
    urns = hypergeom(100, 50, np.array([60, 60, 30]))
    np.testing.assert_allclose(np.mean(counts, axis=0), urns.mean(), atol=0.5)
    np.testing.assert_allclose(np.var(counts, axis=0), urns.var(), rtol=0.3)


def test_the_sequence_ends_at_the_first_failure():
    tested = []

    def passes(candidate):
        tested.append(candidate)
        return candidate != "c"

    assert (last_to_pass("abcd", passes), tested) == ("b", ["a", "b", "c"])
    assert last_to_pass("cd", passes) is None


def test_the_safety_test_imports_no_training_code():
    code = "import sys, fairbound.safety.test; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fairbound.safety.test" in modules
    assert not [name for name in modules if name.startswith(("sklearn", "fairbound.selection"))]
