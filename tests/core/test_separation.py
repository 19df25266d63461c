"""Safety rows reach the test and nothing else."""

import ast
import sys
from pathlib import Path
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

from fairbound import Dataset, SeldonianClassifier, SeldonianRegressor, core
from fairbound.core.safety import last_to_pass
from fairbound.core.walk import walk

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
    """All that selection hands to the test: the rules' outputs on a probe, ranges and cut-offs."""
    with patch("fairbound.records.certifying.walk", side_effect=walk) as run:
        model.fit(X, y, safety_rows=SAFETY)
    held_out, rules, _, back = run.call_args.args
    reading = held_out.reader.read(model.columns_.features(table(9)[0]))
    tails = [list(held_out.evidence(rule).outputs.tails.values()) for rule in rules]
    return [
        reading,
        (len(back.checks), back.share),
        tails,
        *(part for rule in rules for part in (rule.decide(reading), rule.output_range)),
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
        split = MODELS["tree"]._split(
            Dataset.of(rng.normal(size=(100, 1)), y, sensitive_features={"g": g})
        )
        assert sorted([*split.candidates, *split.safety]) == list(range(100))
        counts.append([y[split.safety].sum(), g[split.safety].sum(), y[split.safety[:30]].sum()])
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


def test_the_core_imports_only_numpy_and_scipy_and_is_short():
    files = list(Path(core.__file__).parent.rglob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    names |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    outside = {name.partition(".")[0] for name in names if not name.startswith("fairbound.core")}
    assert outside - sys.stdlib_module_names == {"numpy", "scipy"}
    # The safety test itself, and then with the monitor's bets and the returns of policies.
    lengths = {
        file.stem: len(file.read_text().splitlines())
        for file in files
        if file.stem in ("monitoring", "returns")
    }
    everything = sum(len(file.read_text().splitlines()) for file in files)
    assert everything - sum(lengths.values()) <= 2500 and everything <= 2700
