"""Fit an estimator so that some scores are out of sample."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import has_fit_parameter

from fairbound.core.types import Array
from fairbound.data.frames import take
from fairbound.models.rules import as_odds
from fairbound.models.scorecard import Additive, Boosted, Guide
from fairbound.models.wrapping import is_linear, unwrap
from fairbound.tasks.sample import Sample

_FOLDS, _FEWEST_TO_FOLD = 3, 60
_FEWEST_TO_BAG = 40  # Trees. With fewer, some row may be drawn by them all.
_FEWEST_TO_HOLD_OUT = 5000  # From here one fit and a held-out slice beat the cost of folds.
_FEWEST_IN_A_SET = 500  # With fewer held out, a constraint's value there is too noisy to tune on.
_MOST_COUNTED = 200_000


def fit(estimator: Any, training: Sample, guide: Guide | None = None) -> Any:
    """Fit on the rows that have labels, with weights that undo the thinning if it takes any."""
    rows, last = training.labelled, _last(estimator)
    options: dict[str, Any] = {"guide": guide} if guide and isinstance(last, Additive) else {}
    # A forest would draw its rows by weight, and a search would not score by it.
    weighs = hasattr(last, "get_params") and has_fit_parameter(last, "sample_weight")
    if rows.weights is not None and weighs and not _bags_trees(last):
        options["sample_weight"] = rows.weights
    prefix = f"{estimator.steps[-1][0]}__" if last is not estimator else ""
    with config_context(enable_metadata_routing=False) if options else nullcontext():
        return estimator.fit(rows.X, rows.y, **{prefix + k: v for k, v in options.items()})


def fit_and_score(
    estimator: Any, training: Sample, scores: Callable[..., Array], guide: Guide | None = None
) -> tuple[Any, Sample, Array]:
    """Fit the estimator. Also give a row of some units, scored by a fit that lacked them."""

    def scored(fitted: Any, rows: Sample) -> tuple[Any, Sample, Array]:
        return fitted, rows.one_each, scores(fitted, rows.one_each.X)

    count, units = len(training.y), len(training.one_each.labelled.y)
    counted = training.take(slice(_MOST_COUNTED)) if count > _MOST_COUNTED else training
    if _is_modest(estimator, training) or not _can_split(training):
        return scored(fit(estimator, training, guide), counted)
    enough = _bags_trees(bag := _last(estimator)) and bag.n_estimators >= _FEWEST_TO_BAG
    if enough and not bag.warm_start and units == count:
        return estimator, counted, _out_of_bag(estimator, training)[:_MOST_COUNTED]
    if is_linear(estimator):
        fitted = fit(estimator, training)
        weights = getattr(unwrap(fitted)[1], "coef_", None)
        if weights is not None and units >= 10 * np.shape(weights)[-1]:  # Too few to overfit.
            return scored(fitted, counted)
    held, smallest = min(count // 4, _MOST_COUNTED), training.smallest_set()
    share = 1.0 if smallest is None else training.one_each.most_rows(smallest) / count
    ample = units >= _FEWEST_TO_HOLD_OUT and held * share >= _FEWEST_IN_A_SET
    if ample and _can_split(rest := training.take(slice(held, None))):
        return scored(fit(estimator, rest, guide), training.take(slice(held)))
    dealt, parts = training.deal(training.label_keys(), _FOLDS), []
    for inside in (dealt == fold for fold in range(_FOLDS)):
        fitted = fit(clone(estimator), training.take(np.flatnonzero(~inside)), guide)
        parts.append(scores(fitted, take(training.X, np.flatnonzero(inside))))
    folded = np.concatenate(parts)[dealt.argsort(kind="stable").argsort()]
    return fit(estimator, training, guide), training.one_each, folded[training.firsts]


def _is_modest(estimator: Any, training: Sample) -> bool:
    """Whether this is frozen, or one of our own models, which learn few rows by heart."""
    final, spec = unwrap(estimator)[1], training.problem.spec
    if not isinstance(final, Additive) or training.units is not None:
        return isinstance(estimator, FrozenEstimator)
    return not isinstance(final, Boosted) or not (final.own or any(spec.label_readers()))


def _can_split(training: Sample) -> bool:
    labels = training.one_each.labelled.rows.labels
    rarest = training.problem.task.stratum_sizes(labels).min()
    return len(labels) >= _FEWEST_TO_FOLD and bool(rarest >= _FOLDS)


def _last(estimator: Any) -> Any:
    return estimator[-1] if type(estimator) is Pipeline else estimator


def _bags_trees(model: Any) -> bool:
    ensemble = type(model).__module__.startswith("sklearn.ensemble")
    draws = ensemble and getattr(model, "bootstrap", False)
    return draws and isinstance(model.estimator, BaseDecisionTree | None)


def _out_of_bag(estimator: Any, training: Sample) -> Array:
    """Fit, and score each row by the trees that did not draw it. The model keeps no score."""
    wanted = (bag := _last(estimator)).oob_score
    bag.oob_score = True
    fit(estimator, training)
    name = "oob_decision_function_" if is_classifier(bag) else "oob_prediction_"
    scores, bag.oob_score = getattr(bag, name) if wanted else vars(bag).pop(name), wanted
    return as_odds(scores) if is_classifier(bag) else np.asarray(scores)
