"""Certify fixed predictions, whatever system made them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairbound._types import Array, Limits
from fairbound.certifying import certificate, tested_result
from fairbound.inputs.decisions import Observed, observe_classes, observe_numbers
from fairbound.inputs.fingerprint import fingerprint
from fairbound.inputs.frames import as_column, as_features, check_aligned, count_rows
from fairbound.inputs.own import OwnMeasures
from fairbound.inputs.problem import Problem, find_sensitive, pose
from fairbound.inputs.settings import Settings, check_meaning, check_settings
from fairbound.inputs.targets import in_own_precision
from fairbound.language.errors import error_at
from fairbound.language.measures import MEASURES, Loss, Measure
from fairbound.safety.certificate import Certificate
from fairbound.safety.evidence import Evidence, Outputs, Rows
from fairbound.safety.shuffle import Seed, digest, has_little_entropy
from fairbound.safety.test import SafetyTest

_Draw = Callable[[int], Evidence]

_REDRAWS = 15
_FEW_KINDS = 200  # With more distinct outputs than this, rows have entropy enough.
_MOST_IN_ORDER = 20_000_000


def audit(
    y_true: ArrayLike | None,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any = None,
    constraints: str | Iterable[str],
    delta: float | Sequence[float] = 0.05,
    pos_label: Any = None,
    y_range: Limits | None = None,
    threshold: float | None = None,
    score_label: Any = None,
    randomized: bool = False,
    inequality: str = "auto",
    safety_test: str = "joint",
    measures: Mapping[str, Measure] | None = None,
    X: Any = None,
    counts: ArrayLike | None = None,
    random_state: int | None = 0,
) -> Certificate:
    """Test the predictions of a model that never saw these rows.

    Each constraint is "certified", "violated" or "inconclusive". Either of the first two is
    wrong with probability at most `delta`.

    Parameters
    ----------
    y_true : array-like or None
        True labels or numbers. None where no constraint reads them.
    y_pred : array-like
        Decisions in the labels of `y_true`; or scores, with `threshold`; or probabilities, with
        `randomized`; or numbers, for regression measures.
    sensitive_features : DataFrame, Series, dict or array, optional
        The columns that define groups. By default they are taken from `X`.
    constraints : str or list of str
        Such as ``"demographic_parity(sex) <= 0.1"``.
    delta : float or list of float
        The allowed chance of a false verdict, for all constraints or for each.
    pos_label : label, optional
        The positive class. It is the favourable outcome in `disparate_impact` and
        `equal_opportunity`, which require it. Elsewhere 1 and True need no naming.
    y_range : (float, float), optional
        For regression, limits that every true value and prediction must keep.
    threshold : float, optional
        Scores at or above this are decisions for `score_label`.
    score_label : label, optional
        The label that a high score, or a single column of chances, points to. By default it is
        the positive one; where that is in doubt, as for a risk score, it must be given.
    randomized : bool
        Whether decisions are drawn from `y_pred`: the chance of `score_label`, or one column of
        chances per class. Named columns go by name, and others in the labels' sorted order.
    inequality : {"auto", "gaffke", "betting", "bernstein", "hoeffding", "t-test"}
        The confidence bound. The last is approximate.
    safety_test : {"joint", "classic"}
        "classic" bounds each base variable apart, as published methods do. It needs more rows.
    measures : dict of Measure, optional
        Your own measures, by the names that constraints use.
    X : table, optional
        Columns for your own measures to read.
    counts : array-like of int, optional
        How many independent, identical rows each row stands for, in a table of hard decisions
        that was counted beforehand. These are not weights.
    random_state : int
        Seeds the shuffle, together with the data.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> decisions, sex = [1, 0, 0, 1] * 500, ["F", "F", "M", "M"] * 500
    >>> result = audit(None, decisions, sensitive_features={"sex": sex},
    ...                constraints="demographic_parity(sex) <= 0.1")
    >>> result.constraints[0].verdict, round(result.constraints[0].bound, 2)
    ('certified', 0.04)
    """
    settings = check_settings(
        constraints=constraints,
        delta=delta,
        inequality=inequality,
        safety_test=safety_test,
        randomized=randomized,
        measures=measures,
        random_state=random_state,
    )
    if not settings.statements:
        raise ValueError("An audit needs a constraint, such as 'demographic_parity(sex) <= 0.1'.")
    if y_true is None:
        _check_reads_no_labels(settings)
    features = None if X is None else as_features(X)
    sensitive, known = find_sensitive(settings, sensitive_features, features)
    truth = None if y_true is None else as_column(y_true, "y_true")
    check_aligned(
        y_true=y_true, y_pred=y_pred, sensitive_features=sensitive_features, X=X, counts=counts
    )
    repeats = None if counts is None else _check_counts(counts, settings)
    if repeats is not None and not repeats.all():  # Such a row stands for no one.
        kept = np.flatnonzero(repeats)
        repeats, y_pred = repeats[kept], as_column(y_pred, "y_pred").iloc[kept]
        truth = None if truth is None else truth.iloc[kept]
        sensitive = {name: column.iloc[kept] for name, column in sensitive.items()}
    if not count_rows(y_pred):
        raise ValueError("There are no rows to audit.")

    if _is_regression(settings, y_range):
        if threshold is not None or randomized or score_label is not None:
            raise ValueError("threshold and randomized apply to classes, and this is regression.")
        seen = observe_numbers(truth, y_pred, settings, y_range)
    else:
        seen = observe_classes(truth, y_pred, settings, pos_label, threshold, score_label)
    countable = seen.outputs.dtype.kind != "f" and not settings.measures
    if repeats is not None and not countable:
        raise ValueError("counts works with hard class decisions and the built-in measures only.")
    problem = pose(
        settings, seen.target, sensitive, known=known, rows=len(seen.labels), counts=repeats
    )
    check_meaning(settings, pos_label, seen.target.classes)
    if countable:
        draw, doubtful = _counted(problem, seen, repeats)
    else:
        labels = np.full(len(seen.labels), np.nan) if truth is None else truth.to_numpy()
        own = OwnMeasures(settings.measures, labels, features, seen.target.classes)
        draw, doubtful = _shuffled(problem, seen, own(seen.outputs))

    evidence = draw(settings.seed)
    redraws = [draw(settings.seed + 2**32 * (k + 1)) for k in range(_REDRAWS * doubtful)]
    test = SafetyTest(evidence, settings.inequality, redraws)
    results = [
        tested_result(problem, plan, test, passed=test.passes(plan), bounded=True, audit=True)
        for plan in problem.plans
    ]
    notes = []
    if seen.high is not None and threshold is not None:
        notes.append(f"A score of {threshold:g} or more counts as {seen.target.words(seen.high)}.")
    return certificate(problem, evidence.rows, results, kind="audit", notes=tuple(notes))


def _is_regression(settings: Settings, y_range: Limits | None) -> bool:
    named = [MEASURES.get(r.name) for s in settings.statements for r in s.references()]
    return y_range is not None or any(isinstance(measure, Loss) for measure in named)


def _check_reads_no_labels(settings: Settings) -> None:
    known: dict[str, Any] = {**MEASURES, **settings.measures}
    for statement in settings.statements:
        for reference in statement.references():
            if reference.name in known and known[reference.name].reads_labels:
                message = f"{reference.name} needs the true labels. Pass y_true (--target)."
                raise error_at(statement.text, reference.at, message)


def _check_counts(counts: ArrayLike, settings: Settings) -> Array:
    repeats = in_own_precision(as_column(counts, "counts")).astype(float)
    if not ((repeats >= 0) & (repeats == repeats.round())).all() or repeats.sum() >= 1e9:
        raise ValueError(
            "counts must be whole numbers of rows, from 0, and under a billion in all."
        )
    if settings.inequality.ordered and repeats.sum() > _MOST_IN_ORDER:
        raise ValueError(
            f"The {settings.inequality.name} inequality needs every row in memory, and takes at "
            f"most {_MOST_IN_ORDER:,} counted rows. Use the default inequality."
        )
    return repeats.astype(np.int64)


def _counted(problem: Problem, seen: Observed, repeats: Array | None) -> tuple[_Draw, bool]:
    """Hard decisions as counts, for any seed; and whether they have little entropy."""
    classes = len(seen.target.classes or ())
    cells = problem.profile * classes
    cells += seen.labels
    cells *= classes
    cells += seen.outputs
    counts = np.bincount(cells, repeats).astype(np.int64)
    found = np.flatnonzero(counts)
    profiles, labels, counts = found // classes**2, found // classes % classes, counts[found]
    # Sorted, so that neither the order of the rows nor any name plays a part.
    hashed = digest([np.sort(counts).astype("<i8")])

    def draw(seed: int) -> Evidence:
        rows = Rows(profiles, labels, problem.target, Seed(seed, hashed), counts)
        return Evidence(rows, Outputs(found % classes))

    return draw, has_little_entropy(profiles, counts)


def _shuffled(problem: Problem, seen: Observed, own: Mapping[str, Array]) -> tuple[_Draw, bool]:
    """The rows in a random order, for any seed; and whether they have little entropy."""
    table = np.column_stack([problem.profile, seen.outputs, *own.values()])
    hashed = fingerprint(table, seen.labels, [], coded=seen.target.classes is not None)

    def draw(seed: int) -> Evidence:
        order = Seed(seed, hashed).generator("split").permutation(len(table))
        rows = Rows(problem.profile, seen.labels, problem.target, Seed(seed, hashed)).take(order)
        return Evidence(rows, Outputs(seen.outputs[order], own={k: own[k][order] for k in own}))

    kinds = pd.DataFrame(table).assign(label=seen.labels)
    if len(kinds.head(10 * _FEW_KINDS).drop_duplicates()) > _FEW_KINDS + len(
        problem.profiles.counts
    ):
        return draw, False
    counts = kinds.value_counts()
    strata = counts.index.get_level_values(0).to_numpy(int)
    return draw, has_little_entropy(strata, counts.to_numpy())
