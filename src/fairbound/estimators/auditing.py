"""Certify fixed predictions, whatever system made them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairbound.core.auditing import audited_rows, counted_evidence, shuffled_evidence
from fairbound.core.evidence import Outputs, Seed
from fairbound.core.safety import SafetyTest
from fairbound.core.types import Array, Limits
from fairbound.data.coding import in_own_precision
from fairbound.data.dataset import Dataset
from fairbound.data.frames import as_column, row_count, take
from fairbound.data.repeats import check_repeats
from fairbound.errors import Code
from fairbound.language.measures import Measure
from fairbound.language.syntax import error_at
from fairbound.records.certificate import Certificate
from fairbound.records.certifying import certify_audit
from fairbound.tasks.sample import Sample, make_sample
from fairbound.tasks.spec import Spec

_SEEN = 0.25  # How often one decision must have an outcome, beside the one that most often has.
_MOST_IN_ORDER = 20_000_000


def audit(
    y_true: ArrayLike | None,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any = None,
    constraints: str | Iterable[str],
    delta: float | Sequence[float] = Spec.delta,
    pos_label: Any = None,
    y_range: Limits | None = None,
    threshold: float | None = None,
    score_label: Any = None,
    randomized: bool = Spec.randomized,
    inequality: str = Spec.inequality,
    safety_test: str = Spec.safety_test,
    measures: Mapping[str, Measure] | None = None,
    X: Any = None,
    counts: ArrayLike | None = None,
    units: Any = None,
    random_state: int | None = Spec.random_state,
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
    units : array of ids, or the name of a column of `X`, optional
        Whose row each is, where a person has several. One random row of each is tested.
        "check" searches `X` for repeated people, as `fit` does.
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
    spec = Spec(
        constraints=constraints,
        delta=delta,
        pos_label=pos_label,
        y_range=y_range,
        randomized=randomized,
        inequality=inequality,
        safety_test=safety_test,
        measures=measures,
        random_state=random_state,
    )
    if not spec.statements:
        message = "An audit needs `constraints`, such as 'demographic_parity(sex) <= 0.1'."
        raise Code.MISSING_SETTING(message)
    for statement, reference in spec.label_readers() if y_true is None else ():
        message = f"{reference.name} needs the true labels. Give `y_true`."
        raise error_at("missing-setting", statement.text, reference.at, message)
    beside = {"y_pred": y_pred, "counts": counts}
    data = Dataset.of(X, y_true, sensitive_features=sensitive_features, units=units, beside=beside)
    data = data.with_groups(spec.columns)
    repeats = None if counts is None else _check_counts(counts, spec)
    if repeats is not None and not repeats.all():  # Such a row stands for no one.
        kept = np.flatnonzero(repeats)
        data, repeats, y_pred = data.take(kept), repeats[kept], as_column(y_pred, "y_pred")
        y_pred = y_pred.iloc[kept]
    if not row_count(y_pred):
        raise Code.BAD_SHAPE("There are no rows to audit.", "y_pred")

    task, labels, outputs, notes = spec.target.observe(data.y, y_pred, threshold, score_label)
    countable = outputs.dtype.kind != "f" and not task.measures
    if repeats is not None and not countable:
        message = "`counts` works with hard class decisions and the built-in measures only."
        raise Code.CONFLICTING_SETTINGS(message)
    sample = make_sample(spec, data, task, labels, repeats)
    spec.check_meaning(task.classes)
    _check_outcomes_are_seen(sample, outputs, repeats)
    if isinstance(data.units, str):
        if data.X is None:
            raise Code.MISSING_SETTING("`units='check'` needs the people's columns, as `X`.")
        check_repeats(
            data.X, outputs if outputs.ndim == 1 else sample.rows.labels, data.sensitive, None
        )
    if (owners := data.unit_codes()) is not None:
        if repeats is not None:
            raise Code.CONFLICTING_SETTINGS("Give `units` or `counts`, which are of whole units.")
        sample, outputs = _one_row_each(sample, outputs, data, owners)
    if countable:
        draws = counted_evidence(sample.rows, outputs, repeats)
    else:
        draws = shuffled_evidence(sample.rows, Outputs(outputs, own=sample.own(outputs)))
    return certify_audit(sample.problem, SafetyTest(draws[0], spec.bound, draws[1:]), notes)


def _one_row_each(
    sample: Sample, outputs: Array, data: Dataset, units: Array
) -> tuple[Sample, Array]:
    spec, rows = sample.problem.spec, sample.rows
    labels = rows.labels if rows.known is None else np.where(rows.known, rows.labels, -math.e)
    table = np.column_stack([rows.profiles, labels, outputs, *sample.own(outputs).values()])
    picked, predictable = audited_rows(table, units, spec.seed)
    if predictable and spec.random_state == 0:  # So simple a table cannot seed a real draw.
        spec = replace(spec, random_state=None)
        picked = audited_rows(table, units, spec.seed)[0]
    problem = replace(sample.problem, spec=spec).with_units(data.units, units)
    rows = replace(rows.take(picked), seed=Seed(spec.seed, rows.seed.fingerprint))
    whole = None if sample.whole is None else take(sample.whole, picked)
    return Sample(problem, None, rows, whole), outputs[picked]


def _check_outcomes_are_seen(sample: Sample, outputs: Array, counts: Array | None) -> None:
    """Refuse a measure that needs the outcomes of a decision that seldom has one, as a decline."""
    rows, task = sample.rows, sample.problem.task
    if rows.known is None or not task.classes:
        return
    chances = outputs if outputs.ndim == 2 else np.eye(len(task.classes))[outputs]
    chances, every = (
        chances if counts is None else chances * counts[:, None],
        np.arange(len(task.classes)),
    )
    variables = (v for constraint in sample.problem.constraints for v in constraint.variables)
    for variable in (v for v in variables if v.rows.labelled):
        inside = variable.rows.group.mask[rows.profiles]
        decided, seen = inside @ chances, (inside & rows.known) @ chances
        due = decided * (seen / np.maximum(decided, 1)).max()
        short = (seen < _SEEN * due) & (due >= 5 + 3 * seen)
        if variable.rows.depends_on_decisions and variable.rows.scope:
            short &= variable.rows.scope.holds(every, every) & (seen == 0)
        if short.any():
            raise Code.MISSING_VALUE(
                f"{variable.text} needs the outcomes of those decided as "
                f"{task.words(int(short.argmax()))}, and `y_true` has few or none. Use measures of "
                "decisions alone, such as PR, or of the other decision's outcomes, such as PPV."
            )
        if len(recorded := np.unique(rows.labels[rows.known])) == 1:
            raise Code.AMBIGUOUS(
                f"`y_true` is either {task.words(recorded[0])} or missing. If a blank stands for "
                "the other outcome, fill it in."
            )


def _check_counts(counts: ArrayLike, spec: Spec) -> Array:
    repeats = in_own_precision(as_column(counts, "counts")).astype(float)
    if not ((repeats >= 0) & (repeats == repeats.round())).all() or repeats.sum() >= 1e9:
        message = "`counts` must be whole numbers of rows, from 0, and under a billion in all."
        raise Code.BAD_VALUE(message)
    if spec.bound.ordered and repeats.sum() > _MOST_IN_ORDER:
        raise Code.PAST_LIMIT(
            f"`inequality={spec.inequality!r}` needs every row in memory, and takes at most "
            f"{_MOST_IN_ORDER:,} counted rows. Use the default."
        )
    return repeats.astype(np.int64)
