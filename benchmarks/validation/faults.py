"""Faults that void the promise, patched in from outside, each with a case that exposes it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from fairbound.bounds import ExactBound, Inequality, Share
from fairbound.estimators.base import SeldonianEstimator
from fairbound.estimators.trial import Trial
from fairbound.safety.counting import Counter
from fairbound.safety.test import SafetyTest


class Fault(NamedTuple):
    """`wrapper(original, *arguments)` replaces the method `name` of `owner`."""

    case: str
    owner: type
    name: str
    wrapper: Callable[..., Any]

    def injected(self):
        faulty = partial(self.wrapper, getattr(self.owner, self.name))
        return patch.object(self.owner, self.name, lambda *args, **kwargs: faulty(*args, **kwargs))


def stratify(make_job, *arguments):
    """Give each combination of label and first column the same share of safety rows."""
    job = make_job(*arguments)
    order = np.concatenate([job.candidates, job.safety])
    by_stratum = order[np.lexsort((job.labels[order], job.X[order, 0]))]
    safety = np.isin(order, by_stratum[np.isin(np.arange(len(order)) % 5, (0, 2, 4))])
    return replace(job, candidates=order[~safety], safety=order[safety])


def skip_shuffle(make_job, *arguments):
    job = make_job(*arguments)
    candidates, safety = np.split(np.arange(len(job.labels)), [len(job.candidates)])
    return replace(job, candidates=candidates, safety=safety)


def _on_all_rows(job):
    return replace(job, candidates=np.concatenate([job.candidates, job.safety]))


def train_on_all_rows(make_job, *arguments):
    return _on_all_rows(make_job(*arguments))


def refit_afterwards(fit, model, X, y, *, sensitive_features):
    """Test honestly, and then keep the rule but train the model under it on all rows."""
    if fit(model, X, y, sensitive_features=sensitive_features).certificate_.passed:
        job = model._job(X, y, sensitive_features, None)
        model.reader_ = model._learn(_on_all_rows(job)).reader
    return model


def go_on_after_failure(run, trial, rules):
    outcomes = [run(trial, [rule]) for rule in rules]
    return next((outcome for outcome in reversed(outcomes) if outcome[-1]), outcomes[0])


def order_by_safety_results(run, trial, rules):
    [plan] = trial.job.problem.plans
    return run(trial, sorted(rules, key=lambda rule: trial.test(rule).estimate(plan)))


def size_from_whole_table(count, counter, *terms):
    counted = count(counter, *terms)
    rows, hits, *weights = counted.share
    times = counter._evidence.rows.size // rows
    return counted._replace(share=Share(rows * times, hits * times, *weights))


def trust_the_score(on_grid, bound, fraction, score, cells):
    """Take the approximate bound that orders the counts for the exact one."""
    return score


def pass_on_nan(passes, test, plan):
    return math.isnan(test.estimate(plan)) or passes(test, plan)


def range_from_rows(below, inequality, values, limit, *, limits, **options):
    return below(inequality, values, limit, limits=(values.min(), values.max()), **options)


_BY_HEART, _HALVES = "fit: labels learnt by heart", "fit: 20 broken rules, sorted"

FAULTS = {
    "stratified split": Fault(_BY_HEART, SeldonianEstimator, "_job", stratify),
    "no shuffle": Fault(_HALVES, SeldonianEstimator, "_job", skip_shuffle),
    "training sees safety rows": Fault(_BY_HEART, SeldonianEstimator, "_job", train_on_all_rows),
    "refit on all rows": Fault("fit: logistic", SeldonianEstimator, "fit", refit_afterwards),
    "going on after a failure": Fault(_HALVES, Trial, "run", go_on_after_failure),
    "order by safety results": Fault(_HALVES, Trial, "run", order_by_safety_results),
    "sample size of the whole table": Fault(
        "group of 20", Counter, "_count", size_from_whole_table
    ),
    "normal approximation": Fault("extreme rates", ExactBound, "_on_grid", trust_the_score),
    "empty set passes": Fault("often empty set", SafetyTest, "passes", pass_on_nan),
    "range taken from rows": Fault("rare large errors", Inequality, "below", range_from_rows),
}
