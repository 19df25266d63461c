import numpy as np
import pandas as pd
import pytest

from fairbound import SeldonianClassifier, load, save
from fairbound.estimators import named_model


@pytest.fixture(scope="session")
def table():
    """Features, a numeric outcome and a label. The row count is a prime that nothing else has."""
    rng, rows = np.random.default_rng(0), 1213
    X = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], rows),
            "score": rng.normal(size=rows),
            "debt": rng.normal(size=rows),
            "job": rng.choice(["chef", "pilot", "café"], rows),
        }
    )
    outcome = (X.score + (X.job == "pilot") - 0.3 + rng.normal(0, 0.5, rows)).clip(-3, 3)
    return X, outcome, pd.Series(np.where(outcome > 0, "yes", "no"), name="repaid")


@pytest.fixture(scope="session")
def small():
    return {"boosted": {"max_iter": 5}, "forest": {"n_estimators": 3}}


@pytest.fixture(scope="session")
def fit(table, small):
    def fit(estimator="tree", *, X=table[0], y=table[2], limit=0.3, **settings):
        if isinstance(estimator, str):
            estimator = named_model(estimator, **small.get(estimator, {}))
        settings.setdefault("constraints", f"gap(ERR, sex) <= {limit}")
        return SeldonianClassifier(estimator, **settings).fit(X, y)

    return fit


@pytest.fixture
def path(tmp_path):
    return tmp_path / "loans.model"


@pytest.fixture
def reloaded(path):
    def reloaded(model):
        save(model, path)
        return load(path)

    return reloaded
