"""Check an experiment's arguments, run it, and tabulate its trials."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbound._words import listing
from fairbound.experiments.data import prepare
from fairbound.experiments.journal import Journal
from fairbound.experiments.learners import make_learners
from fairbound.experiments.results import COLUMNS, write_trials
from fairbound.experiments.schedule import Schedule
from fairbound.experiments.study import Study
from fairbound.experiments.truth import DEFAULT_PERFORMANCE, PERFORMANCE, measuring
from fairbound.inputs.settings import Settings, check_choice, check_meaning
from fairbound.language.measures import MEASURES, Loss

MAX_TRIALS = 1_000_000


def run_experiment(
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    constraints: str | Iterable[str],
    models: Any = "logistic",
    baselines: Any = (),
    fractions: Iterable[float] | None = None,
    trials: int = 20,
    delta: float | Sequence[float] = 0.05,
    held_out: Any = 0.33,
    performance: str | Callable[..., float] | None = None,
    violation: Callable[..., Any] | None = None,
    task: str | None = None,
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

    Parameters
    ----------
    X, y, sensitive_features
        As for `SeldonianClassifier.fit`.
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
    delta : float or list of float
        For all constraints, or for each.
    held_out : float, boolean array or tuple
        The share of rows to hold out, a mask of them, or other rows as ``(X, y)`` or
        ``(X, y, sensitive_features)``.
    performance : str or callable, optional
        Measured on the held-out rows: "accuracy", "error rate", "balanced accuracy", "F1", "mean
        squared error", "mean absolute error", an expression such as ``"5*FN + FP"``, or a
        ``function(y_true, y_pred)``. A function also gets `X`, `sensitive_features` and `chances`
        (of each class) if it has parameters of those names. By default, accuracy or squared error.
    violation : callable, optional
        Replaces the constraint as the judge. It is called like `performance`, may also ask for
        `constraint`, and returns True or a positive number for a violation.
    task : {"classification", "regression"}, optional
        By default regression where there is a `y_range`, or a constraint has a measure for it.
    seed : int
        Seeds the held-out split, the draws and the models.
    out : path, optional
        A folder for ``trials.csv``. Trials are stored there as they finish, and never run twice.
    workers : int, optional
        Local processes; by default one for each core. Results do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, to use in place of local processes.
    progress : bool
        Whether to show a progress bar.
    **options
        Parameters of `SeldonianClassifier` or `SeldonianRegressor`, such as `randomized`,
        `optimizer`, `inequality`, `safety_fraction`, `pos_label` and `y_range`. With
        ``randomized=True``, baselines also draw their decisions from their probabilities.

    Returns
    -------
    pandas.DataFrame
        A row for each constraint, model, fraction and trial. One that `returned` no model is not
        `violated`, and has the `performance` of the pool's majority class, or of its mean.

    Raises
    ------
    RuntimeError
        If a trial crashes. Those that finished before are kept in `out`.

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
    options = {
        k: v for k, v in options.items() if v is not None or k not in ("y_range", "pos_label")
    }
    _check_run(trials, seed, workers, scheduler, violation)
    sizes, texts = _fractions(fractions), _constraints(constraints)
    regression = is_regression(task, measuring(texts, None, options.get("measures")), options)
    if performance is None:
        performance = DEFAULT_PERFORMANCE["regression" if regression else "classification"]
    settings = _settings(texts, performance, options.get("measures"), delta, seed)
    check_meaning(settings, 1 if regression else options.get("pos_label"))
    learners = make_learners(models, baselines, options, regression=regression)
    if (total := len(texts) * len(learners) * len(sizes) * trials) > MAX_TRIALS:
        raise ValueError(f"{total:,} trials are past the limit of {MAX_TRIALS:,}. Lower trials.")
    data = prepare(
        (X, y, sensitive_features),
        held_out,
        settings,
        regression=regression,
        pos_label=options.get("pos_label"),
        group_blind=options.get("group_blind", True),
    )
    study = Study(data, settings, learners, performance, violation)
    study.check()

    folder = None if out is None else _folder(Path(out))
    schedule = Schedule(study, sizes, trials, Journal(folder))
    schedule.complete(workers=workers, scheduler=scheduler, progress=progress)
    table = pd.DataFrame(schedule.rows(), columns=list(COLUMNS)).astype(COLUMNS)
    if folder:
        write_trials(table, folder)
    return table


def _check_run(trials: Any, seed: Any, workers: Any, scheduler: Any, violation: Any) -> None:
    counts = {"trials": (trials, 1), "seed": (seed, 0)}
    counts |= {} if workers is None else {"workers": (workers, 1)}
    for name, (value, least) in counts.items():
        whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if not whole or not least <= value < 2**32:
            raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    if workers is not None and scheduler is not None:
        raise ValueError("Give workers or scheduler, not both: a cluster has its own workers.")
    if violation is not None and not callable(violation):
        raise ValueError(f"violation must be a function(y_true, y_pred); got {violation!r}.")


def _fractions(fractions: Any) -> list[float]:
    given = np.logspace(-4, 0, 15) if fractions is None else fractions
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values or not all(isinstance(v, numbers.Real) and 0 < float(v) <= 1 for v in values):
        raise ValueError(
            "fractions must be a list of shares of the pool, above 0 and at most 1, such as "
            f"[0.01, 0.1, 1.0]; got {fractions!r}."
        )
    return sorted(set(map(float, values)))


def _constraints(constraints: Any) -> list[str]:
    several = isinstance(constraints, Iterable) and not isinstance(constraints, str | dict)
    texts = list(constraints) if several else [constraints]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ValueError(
            "constraints must be a list of texts, such as ['demographic_parity(sex) <= 0.1']; "
            f"got {constraints!r}."
        )
    if len(set(texts)) < len(texts):
        raise ValueError(f"constraints has the same text twice: {listing(texts)}. Remove one.")
    return texts


def is_regression(task: str | None, settings: Settings, options: dict[str, Any]) -> bool:
    if check_choice("task", task, ("classification", "regression", None)):
        return task == "regression"
    names = {r.name for statement in settings.statements for r in statement.references()}
    losses = {name for name, measure in MEASURES.items() if isinstance(measure, Loss)}
    return options.get("y_range") is not None or bool(names & losses)


def _settings(texts: list[str], performance: Any, measures: Any, delta: Any, seed: int) -> Settings:
    if callable(performance):
        return measuring(texts, None, measures, delta=delta, seed=seed)
    try:
        objective = measuring([], str(performance), measures).objective
        names = {reference.name for reference in objective.references()} if objective else set()
    except ValueError:
        names = set()
    if not names or names - {*MEASURES, *(measures or ())}:
        raise ValueError(
            f"performance={performance!r} is not known. Use one of {listing(PERFORMANCE)}, or an "
            "expression such as '5*FN + FP'."
        )
    return measuring(texts, performance, measures, delta=delta, seed=seed)


def _folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"out must name a folder that can be written to: {error}") from None
    return path
