"""Speed on GPA and Adult: fits beside the peers and beside plain fits, and predictions."""

import math
from functools import cache

import gpa
import numpy as np
import pandas as pd
import peers
from peers import each_from_all
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier

from fairbound import KKT, SeldonianClassifier
from timing.meters import timed
from timing.table import Run, faster, within

TUTORIAL = {
    "randomized": True,
    "inequality": "t-test",
    "strategy": "doubled",
    "safety_test": "classic",
}
SPLIT = {"safety_fraction": 0.6}  # The Toolkit's. By default more rows train, which takes longer.
GAP = 0.1
NO_SOLUTION = "no solution"


def nearest_moment(constraint, pool):
    """Fairlearn's nearest to a GPA constraint. It has no sum of gaps, nor a ratio of groups."""
    among = {label: pool.male[pool.y == label] for label in (0, 1)}
    return {
        "disparate_impact": ("DemographicParity", {"ratio_bound": math.sqrt(0.9)}),
        "demographic_parity": ("DemographicParity", each_from_all(GAP, pool.male)),
        "equalized_odds": ("EqualizedOdds", each_from_all(0.15 / 2, pool.male)),
        "equal_opportunity": ("TruePositiveRateParity", each_from_all(GAP, among[1])),
        "predictive_equality": ("FalsePositiveRateParity", each_from_all(GAP, among[0])),
    }[constraint]


def read_adult(name):
    table = pd.read_csv(gpa.DATA / name, skipinitialspace=True)
    return table.drop(columns="outcome"), table.outcome.str.startswith(">").to_numpy(int)


def as_categories(X):
    """Adult's features as plain boosting takes them."""
    X = X.drop(columns="sex")
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def scored(seconds, chances, y):
    return Run(
        seconds, NO_SOLUTION if chances is None else np.where(y, chances, 1 - chances).mean()
    )


def certified(model, X, y, X_test, y_test, **groups):
    seconds, _ = timed(lambda: model.fit(X, y, **groups))
    chances = model.predict_proba(X_test)[:, 1] if model.certificate_.passed else None
    return scored(seconds, chances, y_test)


class Real:
    """Each public method gives rows of the table. A fit that several need is timed once."""

    def __init__(self, folder, *, quick):
        self.folder, self.quick = folder, quick
        rows = slice(4000 if quick else None)
        pool, self.held_out = gpa.load()
        self.pool = pool.take(rows)
        self.adult = tuple(part[rows] for part in read_adult("adult.data"))
        self.adult_test = read_adult("adult.test")
        self.iterations = 10 if quick else 800
        for name in ("_ours", "_ours_on_adult", "_toolkit"):
            setattr(self, name, cache(getattr(self, name)))

    def toolkit(self, model, least):
        constraint = self._slowest(model)
        runs = self._ours(model, constraint, False), self._toolkit(model, constraint)
        yield faster(f"{model.capitalize()} against the Toolkit ({constraint})", *runs, least)

    def kkt(self, model, least):
        # The Toolkit's forest takes minutes, so one run of it serves both of its rows.
        constraint = self._slowest(model, kkt=model != "forest")
        runs = self._ours(model, constraint, True), self._toolkit(model, constraint)
        yield faster(f"KKT {model} against the Toolkit ({constraint})", *runs, least)

    def plain(self, model):
        constraint, pool = self._slowest(model), self.pool
        seconds, fitted = timed(lambda: clone(gpa.MODELS[model]).fit(pool.X, pool.y))
        plain = Run(seconds, fitted.score(self.held_out.X, self.held_out.y))
        work = f"{model.capitalize()} against a plain fit ({constraint})"
        yield within(work, self._ours(model, constraint, False), plain, 1.5, plus=0.05)

    def plain_adult(self):
        (X, y), (X_test, y_test) = self.adult, self.adult_test
        model = HistGradientBoostingClassifier(random_state=0)
        seconds, _ = timed(lambda: model.fit(as_categories(X), y))
        plain = Run(seconds, model.score(as_categories(X_test), y_test))
        yield within("Boosting on Adult against a plain fit", self._ours_on_adult(), plain, 2)

    def default_fit(self):
        (X, y), (X_test, y_test) = (part[:10_000] for part in self.adult), self.adult_test
        model = SeldonianClassifier(None, f"demographic_parity(sex) <= {GAP}")
        ours, work = certified(model, X, y, X_test, y_test), "Default fit of 10,000 raw rows"
        model = HistGradientBoostingClassifier(random_state=0)
        seconds, _ = timed(lambda: model.fit(as_categories(X), y))
        plain = Run(seconds, model.score(as_categories(X_test), y_test))
        yield within(f"{work} against plain boosting", ours, plain, 2)
        rows, settings = (as_categories(X), y, (X.sex == "Male").to_numpy(int)), {"limit": GAP}
        settings["measure"] = "demographic_parity"
        other = peers.fit("oxonfair", self.folder, rows, as_categories(X_test), **settings)
        yield within(f"{work} against OxonFair", ours, scored(*other, y_test), 1)

    def fairlearn_tree(self):
        constraint = self._slowest("tree")
        moment, bounds = nearest_moment(constraint, self.pool)
        settings = self._reduction(gpa.MODELS["tree"], moment, bounds)
        runs = self._ours("tree", constraint, False), self._peer("fairlearn", **settings)
        yield faster(f"Tree against Fairlearn ({constraint})", *runs, 20)

    def fairlearn_adult(self):
        (X, y), (X_test, y_test) = self.adult, self.adult_test
        both = as_categories(pd.concat([X, X_test]))
        coded = (both.dtypes == "category").to_numpy()
        numbers = both.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
        male = (X.sex == "Male").to_numpy(int)
        model = HistGradientBoostingClassifier(categorical_features=coded, random_state=0)
        settings = self._reduction(model, "DemographicParity", each_from_all(GAP, male))
        rows, test = (numbers[: len(X)], y, male), numbers[len(X) :]
        other = scored(*peers.fit("fairlearn", self.folder, rows, test, **settings), y_test)
        yield faster("Boosting on Adult against Fairlearn", self._ours_on_adult(), other, 15)

    def fair_seldonian(self):
        ours = self._ours("logistic", "demographic_parity", False)
        other = self._peer("fair-seldonian", gap=GAP)
        yield faster("Logistic against fair-seldonian (demographic_parity)", ours, other)

    def predict(self, name):
        if name == "boosted":
            X, y = self.adult
            model = SeldonianClassifier(None, f"demographic_parity(sex) <= {GAP}").fit(X, y)
            X = X.drop(columns="sex")
        else:
            X, y = self.pool.X, self.pool.y
            model = SeldonianClassifier(gpa.MODELS[name], gpa.CONSTRAINTS["demographic_parity"])
            model.fit(X, y, sensitive_features=self.pool.groups)
        for rows in (1, 20_000 if self.quick else 1_000_000):
            cases = X.take(np.random.default_rng(0).integers(len(X), size=rows), axis=0)
            runs = [Run(timed(lambda: m.predict(cases))[0]) for m in (model, model.estimator_)]  # noqa: B023
            yield within(f"`predict` of {rows:,} against the inner model's: {name}", *runs, 2.5)

    def _slowest(self, model, *, kkt=False):
        return max(gpa.CONSTRAINTS, key=lambda name: self._ours(model, name, kkt).seconds)

    def _ours(self, model, constraint, kkt):
        options = {**TUTORIAL, "optimizer": KKT(iterations=self.iterations)} if kkt else SPLIT
        classifier = SeldonianClassifier(gpa.MODELS[model], gpa.CONSTRAINTS[constraint], **options)
        few = self.pool.take(slice(1000))
        classifier.fit(few.X, few.y, sensitive_features=few.groups)  # Loads what is imported late.
        rows = self.pool.X, self.pool.y, self.held_out.X, self.held_out.y
        return certified(classifier, *rows, sensitive_features=self.pool.groups)

    def _ours_on_adult(self):
        classifier = SeldonianClassifier(None, f"demographic_parity(sex) <= {GAP}", **SPLIT)
        classifier.fit(*(part[:1000] for part in self.adult))
        return certified(classifier, *self.adult, *self.adult_test)

    def _toolkit(self, model, constraint):
        text = gpa.CONSTRAINTS[constraint]
        return self._peer("toolkit", model=model, constraint=text, iterations=self.iterations)

    def _reduction(self, estimator, moment, bounds):
        iterations = 3 if self.quick else 50  # Fairlearn's default.
        return {
            "estimator": estimator,
            "moment": moment,
            "bounds": bounds,
            "iterations": iterations,
        }

    def _peer(self, peer, **settings):
        result = peers.fit(peer, self.folder, self.pool[:3], self.held_out.X, **settings)
        return scored(*result, self.held_out.y)
