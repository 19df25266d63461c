"""Faults that void the promise, patched in from outside, each with a case that exposes it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from fairbound import Dataset
from fairbound.core import auditing
from fairbound.core import walk as walking
from fairbound.core.bounds import Inequality
from fairbound.core.bounds.exact import ExactBound, Share
from fairbound.core.counting import HitCounter
from fairbound.core.evidence import Rows
from fairbound.core.safety import SafetyTest
from fairbound.core.split import Split
from fairbound.estimators.base import SeldonianEstimator
from fairbound.records import certifying


class Fault(NamedTuple):
    """`wrapper(original, *arguments)` replaces the method `name` of `owner`."""

    case: str
    owner: Any
    name: str
    wrapper: Callable[..., Any]
    effort: int = 1  # A fault that only doubles the errors needs so many times the trials.

    def injected(self):
        faulty = partial(self.wrapper, getattr(self.owner, self.name))
        return patch.object(self.owner, self.name, lambda *args, **kwargs: faulty(*args, **kwargs))


def stratify(make_split, *arguments):
    """Give each combination of label and first column the same share of safety rows."""
    split = make_split(*arguments)
    order = np.concatenate([split.candidates, split.safety])
    by_stratum = order[np.lexsort((split.table.rows.labels[order], split.table.X[order, 0]))]
    safety = np.isin(order, by_stratum[np.isin(np.arange(len(order)) % 5, (0, 2, 4))])
    return replace(split, candidates=order[~safety], safety=order[safety])


def skip_shuffle(make_split, *arguments):
    split = make_split(*arguments)
    candidates, safety = np.split(np.arange(len(split.table.rows.labels)), [len(split.candidates)])
    return replace(split, candidates=candidates, safety=safety)


def _on_all_rows(split):
    return replace(split, candidates=np.concatenate([split.candidates, split.safety]))


def train_on_all_rows(make_split, *arguments):
    return _on_all_rows(make_split(*arguments))


def refit_afterwards(fit, model, X, y, **roles):
    """Test honestly, and then keep the rule but train the model under it on all rows."""
    if fit(model, X, y, **roles).certificate_.passed:
        split = model._split(Dataset.of(X, y, **roles))
        refitted = model._learn(_on_all_rows(split).training).estimator
        model.reader_ = replace(model.reader_, estimator=refitted)
    return model


def go_on_after_failure(walk, held_out, rules, *settings):
    outcomes = [walk(held_out, [rule], *settings) for rule in rules]
    return next((outcome for outcome in reversed(outcomes) if outcome.passed), outcomes[0])


def order_by_safety_results(walk, held_out, rules, *settings):
    [plan] = held_out.plans
    ordered = sorted(rules, key=lambda rule: held_out.evidence(rule).value(plan.constraint))
    return walk(held_out, ordered, *settings)


def no_walk_back(one_side, plan, moved, backwards, share):
    return one_side(plan, frozenset() if backwards else moved, backwards, share)


def whole_delta_each(one_side, plan, moved, backwards, share):
    return one_side(plan, moved, backwards, 1.0)


def test_every_kept_row(thinned, *arguments):
    return replace(thinned(*arguments), ends=None)


def test_trained_rows(thinned, split, *arguments):
    return replace(thinned(split, *arguments), safety=split.safety, ends=None)


def blank_is_a_label(find, rows, wanted):
    return find(replace(rows, known=np.ones(rows.size, bool)), wanted)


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


def split_by_row(unit_codes, data):
    return np.arange(len(data.units))


def every_row(one_row_each, units, rng):
    return rng.permutation(len(units))


_BY_HEART, _HALVES = "fit: labels learnt by heart", "fit: 20 broken rules, sorted"

_WINDOW = "fit: window with no rule in it"

FAULTS = {
    "stratified split": Fault(_BY_HEART, SeldonianEstimator, "_split", stratify),
    "no shuffle": Fault(_HALVES, SeldonianEstimator, "_split", skip_shuffle),
    "training sees safety rows": Fault(_BY_HEART, SeldonianEstimator, "_split", train_on_all_rows),
    "refit on all rows": Fault("fit: logistic", SeldonianEstimator, "fit", refit_afterwards),
    "going on after a failure": Fault(_HALVES, certifying, "walk", go_on_after_failure),
    "order by safety results": Fault(_HALVES, certifying, "walk", order_by_safety_results),
    "no walk back": Fault(_WINDOW, walking, "one_side", no_walk_back),
    "each walk has all of delta": Fault(_WINDOW, walking, "one_side", whole_delta_each, 10),
    "a set is tested past its share": Fault(
        "fit: thinned, overlapping sets", Split, "thinned", test_every_kept_row
    ),
    "rows given back are tested": Fault(
        "fit: thinned, by heart", Split, "thinned", test_trained_rows
    ),
    "a blank counts as a label": Fault("fit: missing labels", Rows, "find", blank_is_a_label),
    "sample size of the whole table": Fault(
        "group of 20", HitCounter, "_count", size_from_whole_table
    ),
    "normal approximation": Fault("extreme rates", ExactBound, "_on_grid", trust_the_score),
    "empty set passes": Fault("often empty set", SafetyTest, "passes", pass_on_nan),
    "range taken from rows": Fault("rare large errors", Inequality, "below", range_from_rows),
    "a unit on both sides": Fault("units: fit by heart", Dataset, "unit_codes", split_by_row),
    "every row of a unit counts": Fault(
        "units: audit of a rate", auditing, "one_row_each", every_row
    ),
}
