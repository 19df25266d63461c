"""Check an experiment's arguments, run it, and tabulate its trials."""

import itertools
import numbers
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbound import Code, Dataset, InputError, Spec, make_estimator
from fairbound.errors import as_tuple, bad_setting, check_keys, check_whole
from fairbound.experiments.learners import make_learners
from fairbound.experiments.plotting import TRIALS
from fairbound.experiments.schedule import Journal, complete
from fairbound.experiments.study import Study, rows_of, starts
from fairbound.tables import write_predictions
from fairbound.words import listing

MAX_TRIALS = 1_000_000
LOG = ("rewards", "propensities", "episodes")
PERFORMANCE = {
    "accuracy": "ACC",
    "error rate": "ERR",
    "balanced accuracy": "(TPR + TNR) / 2",
    "F1": "2*TP / (2*TP + FP + FN)",
    "mean squared error": "Mean_Squared_Error",
    "mean absolute error": "Mean_Absolute_Error",
    "reward": "Reward",
}


def run_experiment(
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    constraints: str | Iterable[str],
    models: Any = "logistic",
    baselines: Any = (),
    fractions: Iterable[float] | None = None,
    trials: int = 20,
    delta: float | Sequence[float] = Spec.delta,
    held_out: Any = 0.33,
    performance: str | Callable[..., float] | None = None,
    violation: Callable[..., Any] | None = None,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Train models on many draws of many sizes, and measure each against the truth.

    Some rows are held out, and the rest are the *pool*. A trial draws from the pool with
    replacement, so the pool is the population, and a constraint's value there is exact.

    Returns a row for each constraint, model, fraction and trial. One that `returned` no model is
    not `violated`, and has the `performance` of the pool's majority class, or of its mean.

    Parameters
    ----------
    X, y, sensitive_features, delta
        As for `SeldonianClassifier` and its `fit`.
    constraints : str or list of str
        Each is an experiment of its own, and one row of the figure.
    models : list or dict
        What to certify: names ("boosted", "tree", "forest", "logistic", "linear") or estimators.
        A dict gives them your names, and may hold settings: ``{"deep": {"kind": "tree",
        "max_depth": 8, "inequality": "t-test"}}``. A Seldonian estimator keeps its own method.
    baselines : list or dict
        What to train with no safety test, in the same forms. Further names are "tuned-tree",
        "uniform", "weighted", "fairlearn" and, for regression, "mean".
    fractions : list of float, optional
        Sizes of the draws, as shares of the pool. By default 15, log-spaced from 1e-4 to 1.
    trials : int
        Draws of each size. Every model and constraint gets the same ones.
    held_out : float, boolean array or tuple
        The share of rows to hold out, a mask, or other rows as ``(X, y[, sensitive_features])``.
    performance : str or callable, optional
        Measured on the held-out rows: "accuracy", "error rate", "balanced accuracy", "F1", "mean
        squared error", "mean absolute error", an expression such as ``"5*FN + FP"``, or a
        ``function(y_true, y_pred)``. A function also gets `X`, `sensitive_features` and `chances`
        (of each class) if it has parameters of those names. By default, accuracy or squared error.
    violation : callable, optional
        Replaces the constraint as the judge. It is called like `performance`, may also ask for
        `constraint`, and returns True or a positive number for a violation.
    seed : int
        Seeds the held-out split, the draws and the models.
    out : path, optional
        A folder for ``trials.csv``. Trials are stored there as they finish, and never run twice.
        So a crash, which raises RuntimeError, loses none.
    workers : int, optional
        Local processes; by default one for each core. Results do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, to use in place of local processes.
    progress : bool
        Whether to show a progress bar.
    **options
        Parameters of the estimators, and the `task`: by default regression where there is a
        `y_range` or a measure for it. With ``randomized=True``, baselines too draw their decisions.
        With a `reward_range`, `y` holds logged actions, and `rewards`, `propensities` and
        `episodes` are as for `SeldonianPolicy.fit`. Values are then estimates from the log.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.integers(2, size=3000)
    >>> X = pd.DataFrame({"sex": sex, "score": rng.normal(sex)})
    >>> y = X.score + rng.normal(size=3000) > 0.5
    >>> trials = run_experiment(X, y, constraints="demographic_parity(sex) <= 0.2",
    ...                         baselines="logistic", fractions=[1], trials=2,
    ...                         workers=1, progress=False)
    >>> trials.groupby("model").violated.mean().to_dict()
    {'logistic': 0.0, 'logistic (baseline)': 1.0}
    """
    check_whole("trials", trials, least=1)
    check_whole("seed", seed)
    check_whole("workers", 1 if workers is None else workers, least=1)
    if workers is not None and scheduler is not None:
        raise Code.CONFLICTING_SETTINGS("Give local `workers` or a Dask `scheduler`, not both.")
    if violation is not None and not callable(violation):
        raise bad_setting("violation", "a function(y_true, y_pred)", violation)
    sizes = as_tuple(np.logspace(-4, 0, 15) if fractions is None else fractions)
    if not sizes or not all(isinstance(s, numbers.Real) and 0 < float(s) <= 1 for s in sizes):
        raise bad_setting("fractions", "shares above 0 and at most 1, as [0.1, 1.0]", fractions)
    sizes, texts = tuple(sorted(set(map(float, sizes)))), as_tuple(constraints)
    log = {key: options.pop(key) for key in LOG if key in options and "reward_range" in options}
    check_keys(options, {field.name for field in fields(Spec)} - {"random_state"})
    spec = Spec(constraints=texts, delta=delta, random_state=seed, **options)
    if not texts or len(set(texts)) < len(texts):
        raise bad_setting("constraints", "one or more texts, with none twice", constraints)
    spec.check_meaning()
    performance = spec.target.performance if performance is None else performance
    learners = make_learners(models, baselines, spec)
    if (total := len(texts) * len(learners) * len(sizes) * trials) > MAX_TRIALS:
        raise Code.PAST_LIMIT(f"Lower `trials`: {total:,} is past the limit of {MAX_TRIALS:,}.")
    # Trials draw rows with replacement, so their repeats are independent draws from the pool.
    roles = log | {"sensitive_features": sensitive_features, "units": None}
    data = replace(make_estimator(spec)._dataset(X, y, **roles), units=None)
    data, pool = _set_apart(data.with_groups(spec.columns), held_out, spec)
    study = Study(data, pool, _measuring(spec, performance), learners, performance, violation)
    study.check()

    if folder := None if out is None else Path(out):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Code.BAD_OUTPUT(f"`out` must be a folder to write to: {error}") from None
    draws = list(itertools.product(sizes, range(trials)))
    table = complete(study, draws, Journal(folder), progress, workers=workers, scheduler=scheduler)
    if folder:
        write_predictions(table, folder / TRIALS)
    return table


def _set_apart(data: Dataset, held_out: Any, spec: Spec) -> tuple[Dataset, int]:
    """The table with the pool first, and the size of the pool."""
    pool = rows = len(data.y)
    if isinstance(held_out, tuple) and len(held_out) in (2, 3):
        X, y, groups = (*held_out, None)[:3]
        data = data.append(Dataset.of(X, y, sensitive_features=groups).with_groups(spec.columns))
    elif isinstance(held_out, numbers.Real) and 0 < float(held_out) < 1:
        order = np.random.default_rng(spec.seed).permutation(len(starts(data)))
        pool = len(rows_of(data, order[: len(order) - round(len(order) * float(held_out))]))
        data = data.take(rows_of(data, order))
    elif (mask := np.asarray(held_out)).dtype == bool and mask.shape == (rows,):
        data, pool = data.take(np.argsort(mask, kind="stable")), int((~mask).sum())
    else:
        wanted = "a share between 0 and 1, a mask, or other rows as (X, y[, sensitive_features])"
        raise bad_setting("held_out", wanted, held_out if np.isscalar(held_out) else type(held_out))
    if not 0 < pool < len(data.y) or pool not in starts(data):
        message = f"`held_out` leaves {pool:,} of {len(data.y):,} rows in the pool."
        raise Code.BAD_SHAPE(f"{message} Both need some, and no episode may be cut.")
    return data, pool


def _measuring(spec: Spec, performance: Any) -> Spec:
    """The settings, with the performance as their objective unless it is a function."""
    text = None if callable(performance) else PERFORMANCE.get(performance, performance)
    with suppress(InputError):
        spec = replace(spec, task=spec.target.kind, minimize=text)
        if spec.objective is None or (spec.objective.references() and spec.knows(spec.objective)):
            return spec
    wanted = f"one of {listing(PERFORMANCE)}, or an expression"
    raise bad_setting("performance", wanted, performance)
