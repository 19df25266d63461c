"""The price of the guarantee: default fits beside two peers, a plain model and a constant.

Each run learns from some rows of a real table, and is judged on up to 25,000 others.
"""

import argparse
import warnings
from collections import defaultdict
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
MOMENTS = {"equal_opportunity": "TruePositiveRateParity", "equalized_odds": "EqualizedOdds"}
COLOURS = {"fairbound": "#0072b2", "OxonFair": "#e69f00", "Fairlearn": "#999999"}
SYSTEMS = ["Constant", "Plain", *COLOURS]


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
        return (abs(outputs - y) ** (2 if self.objective == SQUARED else 1)).mean()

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

    def reduction(self, y, groups):
        """Fairlearn's settings. Its method refits many times, so the boosting is a small one."""
        among = groups[y == 1] if self.measure == "equal_opportunity" else groups
        bounds = peers.each_from_all(self.limit, among)
        if self.measure == "disparate_impact":  # As a ratio of the smaller group to everyone.
            smaller = min(groups.mean(), 1 - groups.mean())
            bounds = {"ratio_bound": self.limit / (1 - (1 - self.limit) * smaller)}
        small = {"max_iter": 30, "learning_rate": 0.2, "max_leaf_nodes": 8, "max_bins": 64}
        return {
            "estimator": HistGradientBoostingClassifier(random_state=0, **small),
            "moment": MOMENTS.get(self.measure, "DemographicParity"),
            "bounds": bounds,
            "iterations": 50,
        }

    def certified(self, X, y, groups, X_new):
        model = SeldonianClassifier(minimize=self.objective, pos_label=1)
        if self.objective == SQUARED:
            model = SeldonianRegressor(y_range=(0, 4))
        with warnings.catch_warnings(action="ignore"):
            model.set_params(constraints=self.constraint).fit(
                X, y, sensitive_features={"g": groups}
            )
        return model.predict(X_new) if model.certificate_.passed else self.constant(y)


PROTOCOL = [
    Task("Adult", "demographic_parity", 0.1),
    Task("Adult", "disparate_impact", 0.8),
    Task("Adult", "equal_opportunity", 0.1),
    Task("GPA", "demographic_parity", 0.1),
    Task("GPA", "equalized_odds", 0.1),
]
TASKS = [
    *PROTOCOL,
    # The library's settings were not chosen on these.
    Task("Credit cards", "demographic_parity", 0.05, BALANCED),
    Task("Bank", "demographic_parity", 0.1, BALANCED),
    Task("Adult by race", "demographic_parity", 0.08),
    Task("GPA as a number", "Mean_Error", 0.25, SQUARED),
]


def measure(task, rows, seeds, folder):
    """Each system's loss and whether it broke the limit, for each seed. No model breaks none."""
    (X, y, groups), judged, jobs = load(task.table), [], defaultdict(list)
    found = {"Constant": [], "Plain": [], "fairbound": []}
    for seed in range(seeds):
        seen, new = np.split(
            np.random.default_rng(seed).permutation(len(y))[: rows + 25_000], [rows]
        )
        learn = X.iloc[seen].reset_index(drop=True), y[seen], groups[seen], X.iloc[new]
        found["Constant"].append(task.constant(y[seen]))
        found["Plain"].append(task.plain(*learn[:2], learn[3]))
        found["fairbound"].append(task.certified(*learn))
        judged.append(new)
        if task.objective != SQUARED:
            settings = {"measure": task.measure, "limit": task.limit}
            settings["balanced"] = task.objective == BALANCED
            jobs["OxonFair"].append((learn[:3], learn[3], settings))
        if task in PROTOCOL:
            jobs["Fairlearn"].append((learn[:3], learn[3], task.reduction(*learn[1:3])))
    for system in jobs if folder else ():
        found[system] = [outputs for _, outputs in peers.ask(system.lower(), folder, jobs[system])]
    for system, outputs in found.items():
        for each, new in zip(outputs, judged, strict=True):
            broken = np.ndim(each) and task.broken(y[new], np.asarray(each), groups[new])
            yield system, task.loss(y[new], np.asarray(each)), float(broken)


def summary(results):
    """By rows and system: the share kept of the plain model's lead, and of limits broken."""
    means = pd.concat(results, names=["rows", "task", "system"])
    loss = means.loss.unstack()
    kept = loss.rsub(loss.Constant, axis=0).div(loss.Constant - loss.Plain, axis=0)
    return means.assign(kept=kept.stack()).groupby(["rows", "system"])[["kept", "broken"]].mean()


def draw(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.9), layout="constrained")
    titles = {
        "broken": "Runs that broke the limit on new rows",
        "kept": "Accuracy (constant 0%, plain boosting 100%)",
    }
    for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        shares = table[column].unstack()
        for place, (system, colour) in enumerate(COLOURS.items()):
            spots = np.arange(len(shares)) + 0.28 * (place - 1)
            bars = axes.bar(spots, shares[system], 0.26, color=colour, label=system)
            axes.bar_label(bars, fmt="{:.0%}", padding=2)
        axes.set_xticks(range(len(shares)), [f"{rows:,} rows" for rows in shares.index])
        axes.set(yticks=[], ylim=(0, 1.25))
        axes.set_title(title, fontsize=11)
        axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(path, dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--peers", default=".venv-peers", metavar="DIR", help="'' skips them")
    parser.add_argument("--figure", metavar="PNG", help="draw the five Adult and GPA tasks here")
    options, results = parser.parse_args(), {}
    if options.figure and (options.tables or not options.peers):
        parser.error("--figure needs every table, and the peers.")
    print("| Table | Constraint | Loss | Rows |", " | ".join(SYSTEMS), "|")
    print("|---" * (4 + len(SYSTEMS)) + "|")
    for task in (task for task in TASKS if task.table in (options.tables or [task.table])):
        for rows in (2_000, 10_000)[: 1 + (len(load(task.table)[1]) > 20_000)]:
            runs = measure(task, rows, options.seeds, options.peers)
            means = (
                pd.DataFrame(runs, columns=["system", "loss", "broken"]).groupby("system").mean()
            )
            cells = {
                system: f"{loss:.3f}" + (f" ({broken:.0%})" if broken else "")
                for system, loss, broken in means.itertuples()
            }
            names = [task.table, f"`{task.constraint}`", f"`{task.objective}`", f"{rows:,}"]
            print("|", " | ".join([*names, *(cells.get(s, "") for s in SYSTEMS)]), "|", flush=True)
            if task in PROTOCOL:
                results[rows, PROTOCOL.index(task)] = means
    if results:
        print(f"\n{summary(results).round(3)}")
    if options.figure:
        draw(summary(results), options.figure)


if __name__ == "__main__":
    main()
