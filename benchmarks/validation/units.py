"""People with several rows each, strongly alike. The truth counts each person once."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from fairbound import SeldonianClassifier, audit

LEVELS, MOST = 8, 12


def visits(people, rng):
    """Those with a low level come back most. A first visit scores low, and later ones do not."""
    level, g = rng.integers(LEVELS, size=people), rng.integers(2, size=people)
    sizes = np.where(level < LEVELS / 2, rng.integers(MOST // 2, MOST + 1, people), 2)
    person = np.repeat(np.arange(people), sizes)
    score = (level + g)[person] - (np.diff(person, prepend=-1) > 0)
    y = (rng.random(people) < (level + 0.5) / LEVELS)[person]
    mark = rng.random(people)[person]  # Says nothing, but lets a tree tell people apart.
    return pd.DataFrame({"person": person, "g": g[person], "score": score, "mark": mark, "y": y})


def _population():
    """Every kind of visit, with its share of a person's weight."""
    rows = []
    for level, g, y, first in np.ndindex(LEVELS, 2, 2, 2):
        sizes = np.arange(MOST // 2, MOST + 1) if level < LEVELS / 2 else np.array([2])
        chance, opening = (level + 0.5) / LEVELS, (1 / sizes).mean()
        share = (chance if y else 1 - chance) * (opening if first else 1 - opening)
        rows.append((g, level + g - first, bool(y), share))
    return pd.DataFrame(rows, columns=["g", "score", "y", "share"])


POPULATION = _population()


def _rate(values, among=True):
    return np.average(values, weights=POPULATION.share * among)


@dataclass(frozen=True)
class UnitAudit:
    """The decision is `score >= 5`, and the claim is just false."""

    claim: str
    truth: float
    rows: int  # People.

    @property
    def constraint(self):
        return f"{self.claim} <= {self.truth - 1e-6:.6f}"

    def trial(self, rng):
        t = visits(self.rows, rng)
        groups = {"g": t.g}
        result = audit(
            t.y,
            t.score >= 5,
            sensitive_features=groups,
            constraints=self.constraint,
            units=t.person,
        )
        return {"auto": result.passed, "returned": result.passed}


@dataclass(frozen=True)
class UnitFit:
    """`value(decisions)` is the truth, given a row of decisions for each kind of visit."""

    estimator: object
    claim: str
    limit: float
    value: object
    rows: int  # People.

    @property
    def constraint(self):
        return f"{self.claim} <= {self.limit}"

    def trial(self, rng):
        t = visits(self.rows, rng)
        with warnings.catch_warnings(action="ignore"):
            model = SeldonianClassifier(self.estimator, self.constraint)
            model.fit(t[["person", "score", "mark"]], t.y, units="person")
        if not model.certificate_.passed:
            return {"auto": False, "returned": False}
        marks = (np.arange(500) + 0.5) / 500
        X = pd.DataFrame({"score": POPULATION.score.repeat(500), "mark": np.tile(marks, 2**6)})
        chances = model.predict(X).reshape(len(POPULATION), -1).mean(axis=1)
        return {"auto": bool(self.value(chances) > self.limit), "returned": True}


_P, _DECIDED = POPULATION, POPULATION.score >= 5
_TPR_GAP = _rate(_DECIDED, _P.y & (_P.g == 1)) - _rate(_DECIDED, _P.y & (_P.g == 0))

UNITS = {
    "units: audit of a rate": UnitAudit("PR", _rate(_DECIDED), 150),
    "units: audit of a gap": UnitAudit("gap(TPR, g)", _TPR_GAP, 300),
    "units: fit of a rate": UnitFit(LogisticRegression(), "PR", 0.3, _rate, 300),
    "units: fit by heart": UnitFit(
        DecisionTreeClassifier(), "ERR", 0.3, lambda d: _rate(np.where(_P.y, 1 - d, d)), 400
    ),
}
