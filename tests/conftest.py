import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

SHARED = Path(__file__).resolve().parents[2] / "shared"
os.environ["FAIRBOUND_LEDGER"] = (
    "off"  # No test, and no process that it starts, writes the real one.
)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and cases: optional for users, required in CI."""
    if not (SHARED / "data").is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the real data in {SHARED}")
        pytest.skip("the real data in ../shared is absent")
    return SHARED


class Table(NamedTuple):
    """Rows to fit on, and rows held out."""

    X: pd.DataFrame
    y: pd.Series
    X_new: pd.DataFrame
    y_new: pd.Series


def _cut(frame, target, rows):
    X, y = frame.drop(columns=target), frame[target]
    return Table(X[:rows], y[:rows], X[rows:], y[rows:])


@pytest.fixture(scope="session")
def grades(shared):
    """Standardized exam scores, the 0/1 columns M and F, and GPA. The first rows are the pool."""
    exams = [f"exam{number}" for number in range(9)]
    frame = pd.read_csv(shared / "data" / "gpa.csv", names=["M", "F", *exams, "GPA"])
    frame[exams] = (frame[exams] - frame[exams].mean()) / frame[exams].std(ddof=0)
    return _cut(frame.iloc[np.random.default_rng(4).permutation(len(frame))], "GPA", 29_013)


@pytest.fixture(scope="session")
def adult(shared):
    train, test = (
        pd.read_csv(shared / "data" / name, skipinitialspace=True, na_values="?")
        for name in ("adult.data", "adult.test")
    )
    test["outcome"] = test["outcome"].str.rstrip(".")
    return _cut(pd.concat([train, test], ignore_index=True), "outcome", len(train))


@pytest.fixture(scope="session")
def bank(shared):
    frame = pd.read_csv(shared / "data" / "bank.csv", sep=";")
    return _cut(frame.sample(frac=1, random_state=0), "y", 3500)


def _applicants(rows, seed):
    rng = np.random.default_rng(seed)
    male = rng.random(rows) < 0.5
    income, debt = rng.normal(size=(2, rows))
    frame = pd.DataFrame({"income": income + 0.6 * male, "debt": debt})
    frame["hours"] = rng.normal(size=rows) + 1.5 * male
    frame["sex"] = np.where(male, "M", "F")
    repaid = frame.income - 0.7 * debt + 0.7 * rng.normal(size=rows) > 0.3
    return frame.assign(outcome=np.where(repaid, "repaid", "defaulted"))


@pytest.fixture
def loans():
    """Generated applicants, on whom a plain model's rates differ between the sexes by 0.19."""
    return _cut(_applicants(23_000, 0), "outcome", 3000)


@pytest.fixture
def spy():
    """A classifier, and the X and y of every fit of any copy of it."""
    seen: list[Any] = []

    class Spy(LogisticRegression):
        def fit(self, X, y):
            seen.append((X, y))
            return super().fit(X, y)

    return Spy(), seen
