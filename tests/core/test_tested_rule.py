"""The rule that is tested is the one that predicts, and its range holds for rows of any kind."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fairbound import SeldonianClassifier, SeldonianRegressor
from fairbound.core.walk import apply_rule, walk

RNG = np.random.default_rng(0)
G = RNG.integers(2, size=900)
# Few distinct rows, so that a cut-off on a tie would move many decisions.
X = np.column_stack([RNG.random(900) < 0.3 + 0.4 * G, RNG.integers(3, size=(900, 2))]) * 1.0
Y = (RNG.random(900) < 0.1 + 0.4 * X[:, 0] + 0.2 * X[:, 1]).astype(int)
SAFETY = RNG.random(900) < 0.6
STRANGERS = RNG.standard_cauchy((2000, 3))


def classifier(estimator, limit=0.25, **options):
    return SeldonianClassifier(estimator, f"demographic_parity(g) <= {limit}", **options)


TREE, FOREST = DecisionTreeClassifier(max_depth=3), RandomForestClassifier(3, max_depth=2)
MODELS = {
    "costs": classifier(LogisticRegression()),
    "shrunk costs": classifier(LogisticRegression(), 0.05, randomized=True),
    "leaves": classifier(TREE),
    "shrunk leaves": classifier(TREE, 0.05, randomized=True),
    "kkt weights": classifier(LogisticRegression(), 0.4, optimizer="kkt"),
    "kkt forest": classifier(FOREST, 0.4, optimizer="kkt", randomized=True),
    "leaf values": SeldonianRegressor(
        DecisionTreeRegressor(max_depth=3), "gap(Mean_Prediction, g) <= 0.3", y_range=(0, 1)
    ),
}


@pytest.mark.filterwarnings("ignore:This model")
@pytest.mark.parametrize("name", MODELS)
def test_each_row_alone_gets_the_output_that_was_tested_within_the_range(name, monkeypatch):
    runs = []

    def recorded(held_out, *arguments):
        outcome = walk(held_out, *arguments)
        runs.append((held_out.split.safety, outcome.test.evidence.outputs))
        return outcome

    monkeypatch.setattr("fairbound.records.certifying.walk", recorded)
    monkeypatch.setattr("fairbound.core.walk._BLOCK", 100)
    table = sparse.csr_array(X) if name == "kkt weights" else X
    model = MODELS[name].fit(table, Y, sensitive_features={"g": G}, safety_rows=SAFETY)
    [(positions, tested)] = runs

    def output(rows):
        return (
            model.predict_proba(rows)[:, 1] if hasattr(model, "classes_") else model.predict(rows)
        )

    values, output_range = (
        x[:, 1] if x.ndim == 2 else x for x in (tested.values, tested.output_range)
    )
    distinct, places = np.unique(X[positions], axis=0, return_inverse=True)
    alone = np.concatenate([output(row[None]) for row in distinct])
    assert np.ptp(values) > 0
    np.testing.assert_allclose(alone[places.ravel()], values, rtol=0, atol=1e-12)
    assert (
        output_range.min()
        <= output(STRANGERS).min()
        <= output(STRANGERS).max()
        <= output_range.max()
    )


@pytest.mark.parametrize(
    ("outputs", "ends", "kept"),
    [
        ([-5, 0.3, 9], [0, 1], [0, 0.3, 1]),
        ([0, 1, 2], [[1, 0, 0], [0, 1, 0]], [0, 1, 0]),
        ([[0.1, 0.9], [0.5, 0.5]], [[0.6, 0.4], [0.4, 0.6]], [[0.6, 0.4], [0.5, 0.5]]),
    ],
)
def test_a_rule_is_kept_to_the_range_that_it_states(outputs, ends, kept):
    rule = SimpleNamespace(decide=lambda reading: reading, output_range=np.array(ends, float))
    assert apply_rule(rule, np.array(outputs)).tolist() == kept
