"""Whether forecasts come true, on tables resampled from GPA and Adult.

For each setting: the mean forecast chance against the share of fits that pass; and how often a
fit on a fresh table passes with the forecast number of rows, or at the forecast tightest limit.
Adult: Becker and Kohavi, UCI Machine Learning Repository, CC BY 4.0.
"""

import argparse
import time
import warnings
from functools import cache
from typing import NamedTuple

import gpa
import numpy as np
import pandas as pd

from fairbound import SeldonianClassifier, SeldonianRegressor, named_model

MOST_ROWS = 300_000  # Larger forecasts are counted, and not tried.


class Setting(NamedTuple):
    data: str
    model: str
    constraint: str  # Without its limit.
    limit: float
    rows: int
    randomized: bool = False


SETTINGS = [
    Setting("gpa", "logistic", "equalized_odds(sex) <=", 0.05, 500),
    Setting("gpa", "logistic", "demographic_parity(sex) <=", 0.1, 200),
    Setting("gpa", "logistic", "disparate_impact(sex) >=", 0.9, 500),
    Setting("gpa", "tree", "equal_opportunity(sex) <=", 0.1, 400),
    Setting("gpa", "tree", "equalized_odds(sex) <=", 0.1, 600),
    Setting("gpa", "tree", "disparate_impact(sex) >=", 0.9, 300, randomized=True),
    Setting("gpa", "linear", "gap(Mean_Error, sex) <=", 0.2, 1500),
    Setting("adult", "logistic", "equal_opportunity(sex) <=", 0.1, 1500),
    Setting("adult", "logistic", "demographic_parity(sex) <=", 0.05, 600),
    Setting("adult", "tree", "equal_opportunity(sex) <=", 0.1, 3000),
    Setting("adult", "tree", "disparate_impact(sex) >=", 0.8, 1000),
    Setting("adult", "boosted", "demographic_parity(sex) <=", 0.03, 1000),
]


@cache
def adult():
    table = pd.read_csv(gpa.DATA / "adult.data", skipinitialspace=True)
    return table.drop(columns="outcome"), (table.outcome == ">50K").to_numpy()


def run(method, setting, trial):
    """Call "fit" or "forecast" on one resampled table. Also give its CPU seconds."""
    regression = setting.model == "linear"
    if setting.data == "gpa":
        drawn = gpa.draw(setting.rows, trial)
        X, y, sex = drawn.X, drawn.gpa if regression else drawn.y, drawn.male
        inner = gpa.MODELS.get(setting.model)
    else:
        X, y = adult()
        rows = np.random.default_rng([setting.rows, trial]).integers(len(y), size=setting.rows)
        X, y, inner = X.iloc[rows].reset_index(drop=True), y[rows], None
        sex = X.sex
    if inner is None:
        inner = named_model(setting.model, regression=regression)
    constraint = f"{setting.constraint} {setting.limit}"
    if regression:
        model = SeldonianRegressor(inner, constraint, y_range=(0, 4))
    else:
        model = SeldonianClassifier(inner, constraint, randomized=setting.randomized, pos_label=1)
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        result = getattr(model, method)(X, y, units=None, sensitive_features={"sex": sex})
    return result, time.process_time() - began


def passes(setting, trial):
    return float(run("fit", setting, trial)[0].certificate_.passed)


def one_forecast(setting, trial):
    forecast, seconds = run("forecast", setting, trial)
    model, fit_seconds = run("fit", setting, trial)
    found = {"forecast": forecast.chance, "passed": float(model.certificate_.passed)}
    found |= {"seconds": seconds, "fit_seconds": fit_seconds, "rows_needed": forecast.rows_needed}
    if forecast.objective is not None and model.certificate_.passed:
        found["objective_error"] = forecast.objective - model.certificate_.performance.model
    needed, fresh = forecast.rows_needed, 1_000_000 + trial
    if needed is not None and setting.rows < needed <= MOST_ROWS:
        found["with_rows"] = passes(setting._replace(rows=needed), fresh)
    if forecast.constraints and (limit := forecast.constraints[0].tightest_limit) is not None:
        found["at_limit"] = passes(setting._replace(limit=limit), trial)
    return found


def summarize(setting, trials, found, fits):
    more = range(trials.stop, trials.start + fits)
    actual = np.mean([*found.passed, *(passes(setting, trial) for trial in more)])
    return {
        **setting._asdict(),
        "forecast": found.forecast.mean(),
        "actual": actual,
        "rows_needed": found.rows_needed.median(),
        "tried": found.with_rows.count(),
        "with_rows": found.with_rows.mean(),
        "at_limit": found.at_limit.mean(),
        "objective_error": found.objective_error.mean(),
        "cost_in_fits": found.seconds.sum() / found.fit_seconds.sum(),
    }


def cost_of_many(model):
    """A forecast's CPU time, in fits: all of Adult, with 10 constraints on intersections."""
    X, y = adult()
    X = X.assign(race=X.race == "White", old=X.age >= 40)
    limits = {"PR": 0.2, "TPR": 0.3, "FPR": 0.15, "ERR": 0.2, "NPV": 0.3}
    texts = [f"gap({m}, sex, {g}) <= {v}" for g in ("race", "old") for m, v in limits.items()]
    estimator, seconds = SeldonianClassifier(named_model(model), texts), {}
    for method in ("fit", "fit", "forecast"):  # The first is a warm-up.
        began = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            getattr(estimator, method)(X, y)
        seconds[method] = time.process_time() - began
    return seconds["forecast"] / seconds["fit"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forecasts", type=int, default=20, help="tables forecast per setting")
    parser.add_argument("--fits", type=int, default=60, help="tables fitted per setting")
    parser.add_argument("--first-trial", type=int, default=0)
    parser.add_argument("--settings", nargs="+", type=int, default=range(len(SETTINGS)))
    parser.add_argument("--many", action="store_true", help="only time 10 constraints")
    options = parser.parse_args()
    if options.many:
        for model in ("boosted", "logistic", "tree"):
            print(f"{model}: a forecast costs {cost_of_many(model):.1f} fits")
        return
    trials = range(options.first_trial, options.first_trial + options.forecasts)
    columns = "forecast passed rows_needed with_rows at_limit objective_error seconds fit_seconds"
    frames, lines = [], []
    for setting in (SETTINGS[index] for index in options.settings):
        found = [one_forecast(setting, trial) for trial in trials]
        frames.append(pd.DataFrame(found, columns=columns.split(), dtype=float))
        lines.append(summarize(setting, trials, frames[-1], options.fits))
    summary, every = pd.DataFrame(lines), pd.concat(frames)
    print(summary.round(3).to_string())
    print("\nSingle forecasts, by the chance that they gave")
    bands = pd.cut(every.forecast, [0, 0.1, 0.4, 0.7, 0.9, 1], include_lowest=True)
    by_band = every.groupby(bands.to_numpy(), observed=True)[["forecast", "passed"]]
    print(by_band.mean().assign(tables=by_band.size()).round(2))
    print(f"\nLargest difference: {(summary.forecast - summary.actual).abs().max():.2f}")
    for column, words in (("with_rows", "with the rows needed"), ("at_limit", "at the limit")):
        print(f"Passed {words}: {every[column].sum():.0f} of {every[column].count()}")
    untried = every.rows_needed.isna().sum(), (every.rows_needed > MOST_ROWS).sum()
    print("No number of rows given: {}; too many to try: {}".format(*untried))


if __name__ == "__main__":
    main()
