"""The price of the guarantee: default fits beside OxonFair, a plain model and a constant.

Each run learns from some rows of a real table, and is judged on up to 25,000 others.
"""

import argparse
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import peers
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from fairbound import SeldonianClassifier, SeldonianRegressor

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ERROR, BALANCED, SQUARED = "ERR", "FNR + FPR", "Mean_Squared_Error"


@cache
def load(name):
    """Features, with text as categories; the target; and the groups."""
    if name.startswith("Adult"):
        parts = (
            pd.read_csv(DATA / f"adult.{end}", skipinitialspace=True) for end in ("data", "test")
        )
        X = pd.concat(parts, ignore_index=True).drop(columns=["fnlwgt", "relationship"])
        y, sex = X.pop("outcome").str.startswith(">"), X.pop("sex")
        groups = sex if name == "Adult" else X.pop("race") == "White"
    elif name.startswith("GPA"):
        X = pd.read_csv(DATA / "gpa.csv", names=["M", "F", *"abcdefghi", "GPA"]).drop(columns="F")
        y, groups = X.pop("GPA"), X.pop("M")
        y = y >= 3 if name == "GPA" else y
    elif name == "Credit cards":
        X = pd.read_csv(DATA / "credit-card-clients.csv")
        y, groups = X.pop("default payment"), X.pop("SEX")
    else:
        X = pd.read_csv(DATA / "bank.csv", sep=";")
        y, groups = X.pop("y") == "yes", X.pop("marital") == "married"
    text = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
    return X.astype(text), y.to_numpy() * 1, pd.factorize(groups)[0]


class Task(NamedTuple):
    table: str
    measure: str
    limit: float
    objective: str = ERROR

    @property
    def constraint(self):
        if self.objective == SQUARED:
            return f"gap({self.measure}, g) <= {self.limit}"
        sign = ">=" if self.measure == "disparate_impact" else "<="
        return f"{self.measure}(g) {sign} {self.limit}"

    def loss(self, y, outputs):
        if self.objective == BALANCED:
            return sum((outputs != y)[y == label].mean() for label in (0, 1))
        return ((outputs - y) ** 2).mean()

    def broken(self, y, outputs, groups):
        values = outputs - y if self.objective == SQUARED else outputs
        scopes = {"equal_opportunity": [y == 1], "equalized_odds": [y == 1, y == 0]}
        means = [
            [values[scope & (groups == g)].mean() for g in (0, 1)]
            for scope in scopes.get(self.measure, [True])
        ]
        if self.measure == "disparate_impact":
            return np.min(means) < self.limit * np.max(means)
        return np.ptp(means, axis=1).max() > self.limit

    def constant(self, y):
        return y.mean() if self.objective == SQUARED else y.mean().round()

    def plain(self, X, y, X_new):
        weights = "balanced" if self.objective == BALANCED else None
        model = HistGradientBoostingClassifier(class_weight=weights, random_state=0)
        if self.objective == SQUARED:
            model = HistGradientBoostingRegressor(random_state=0)
        return model.fit(X, y).predict(X_new)

    def certified(self, X, y, groups, X_new):
        model = SeldonianClassifier(minimize=self.objective, pos_label=1)
        if self.objective == SQUARED:
            model = SeldonianRegressor(y_range=(0, 4))
        with warnings.catch_warnings(action="ignore"):
            model.set_params(constraints=self.constraint).fit(
                X, y, sensitive_features={"g": groups}
            )
        return model.predict(X_new) if model.certificate_.passed else self.constant(y)


TASKS = [
    Task("Adult", "demographic_parity", 0.1),
    Task("Adult", "disparate_impact", 0.8),
    Task("Adult", "equal_opportunity", 0.1),
    Task("GPA", "demographic_parity", 0.1),
    Task("GPA", "equalized_odds", 0.1),
    # No setting of the library was chosen on the tasks from here on.
    Task("Credit cards", "demographic_parity", 0.05, BALANCED),
    Task("Bank", "demographic_parity", 0.1, BALANCED),
    Task("Adult by race", "demographic_parity", 0.08),
    Task("GPA as a number", "Mean_Error", 0.25, SQUARED),
]


def measure(task, rows, seeds, folder):
    """Each system's loss and whether it broke the limit, for each seed. No model breaks none."""
    (X, y, groups), judged, jobs = load(task.table), [], []
    found = {"Constant": [], "Plain": [], "fairbound": []}
    for seed in range(seeds):
        seen, new = np.split(
            np.random.default_rng(seed).permutation(len(y))[: rows + 25_000], [rows]
        )
        learn = X.iloc[seen].reset_index(drop=True), y[seen], groups[seen], X.iloc[new]
        found["Constant"].append(task.constant(y[seen]))
        found["Plain"].append(task.plain(*learn[:2], learn[3]))
        found["fairbound"].append(task.certified(*learn))
        jobs.append((*learn, task.measure, task.limit, task.objective == BALANCED))
        judged.append(new)
    if folder and task.objective != SQUARED:
        found["OxonFair"] = peers.ask("oxonfair", folder, jobs)
    for system, outputs in found.items():
        for each, new in zip(outputs, judged, strict=True):
            broken = np.ndim(each) and task.broken(y[new], np.asarray(each), groups[new])
            yield system, task.loss(y[new], np.asarray(each)), broken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--peers", default=".venv-peers", metavar="DIR", help="'' skips OxonFair")
    options = parser.parse_args()
    print("| Table | Constraint | Loss | Rows | Constant | Plain | fairbound | OxonFair |")
    print("|---" * 8 + "|")
    for task in (task for task in TASKS if task.table in (options.tables or [task.table])):
        for rows in (2_000, 10_000)[: 1 + (len(load(task.table)[1]) > 20_000)]:
            runs = pd.DataFrame(measure(task, rows, options.seeds, options.peers))
            means = runs.astype({2: float}).groupby(0, sort=False).mean().to_numpy()
            cells = [
                f"{loss:.3f}" + (f" ({broken:.0%})" if broken else "") for loss, broken in means
            ]
            names = [task.table, f"`{task.constraint}`", f"`{task.objective}`", f"{rows:,}"]
            print("|", " | ".join([*names, *cells, ""][:8]), "|", flush=True)


if __name__ == "__main__":
    main()
