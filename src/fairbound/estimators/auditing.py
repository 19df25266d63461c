"""Fixed predictions, whatever system made them: their intake, their audit and their group table."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairbound.core.auditing import audited_rows, counted_evidence, shuffled_evidence
from fairbound.core.evidence import Evidence, Outputs, Rows, Seed, as_chances, digest
from fairbound.core.safety import SafetyTest
from fairbound.core.types import Array, Limits
from fairbound.data.coding import code_profiles, in_own_precision
from fairbound.data.dataset import Dataset
from fairbound.data.frames import as_column, row_count, take
from fairbound.data.repeats import check_repeats
from fairbound.data.values.text import StrPath
from fairbound.errors import Code, check_share
from fairbound.language.measures import Measure
from fairbound.records.certificate import Certificate
from fairbound.records.certifying import certify_audit
from fairbound.records.tallies import partitions, rates, seldom_seen, tally
from fairbound.tasks.classification import find_label
from fairbound.tasks.sample import Sample, make_sample
from fairbound.tasks.spec import Spec
from fairbound.words import listing

_MOST_IN_ORDER = 20_000_000
MAX_GROUPS = 2000
_SCORES = (
    "AUC and calibration are descriptive. Calibration is the mean score less the share of the "
    "outcome that it points to, where scores lie from 0 to 1."
)


class Audited(NamedTuple):
    """Coded rows, one for each unit, with their outputs and how many people each stands for."""

    sample: Sample
    outputs: Array
    counts: Array | None
    notes: tuple[str, ...]
    countable: bool  # Whether the outputs are hard decisions, judged by built-in measures.
    sensitive: Mapping[str, Any]  # The columns of groups, as they were given.
    positions: Array | slice  # Of these rows, among those given.

    def evidence(self) -> list[Evidence]:
        """The rows under one shuffle or, if that is in doubt, many."""
        if self.countable:
            return counted_evidence(self.sample.rows, self.outputs, self.counts)
        outputs = Outputs(self.outputs, own=self.sample.own(self.outputs))
        return shuffled_evidence(self.sample.rows, outputs)


def observe(spec: Spec, y_true: ArrayLike | None, y_pred: ArrayLike, **given: Any) -> Audited:
    """Check and code the arguments that `audit` describes."""
    for _, reference in spec.label_readers() if y_true is None else ():
        message = f"{reference.name} needs the true labels. Give `y_true`."
        raise reference.at.error(message, "missing-setting")
    X, counts, threshold, high = map(given.get, ("X", "counts", "threshold", "score_label"))
    roles = {name: given.get(name) for name in ("sensitive_features", "units")}
    data = Dataset.of(X, y_true, **roles, beside={"y_pred": y_pred, "counts": counts})
    data = data.with_groups(spec.columns)
    repeats = None if counts is None else _check_counts(counts, spec)
    sensitive, kept = data.sensitive, cast("Array | slice", slice(None))
    if repeats is not None and not repeats.all():  # Such a row stands for no one.
        y_pred = as_column(y_pred, "y_pred").iloc[kept := np.flatnonzero(repeats)]
        data, repeats = data.take(kept), repeats[kept]
    if not row_count(y_pred):
        raise Code.BAD_SHAPE("There are no rows to audit.", "y_pred")

    task, labels, outputs, notes = spec.target.observe(data.y, y_pred, threshold, high)
    countable = outputs.dtype.kind != "f" and not task.measures
    if repeats is not None and not countable:
        raise Code.CONFLICTING_SETTINGS("`counts` needs hard decisions and built-in measures.")
    sample = make_sample(spec, data, task, labels, repeats)
    spec.check_meaning(task.classes)
    if not given.get("screened"):
        _check_outcomes_are_seen(sample, outputs, repeats)
    if isinstance(data.units, str):
        if data.X is None:
            raise Code.MISSING_SETTING("`units='check'` needs the people's columns, as `X`.")
        repeated = outputs if outputs.ndim == 1 else sample.rows.labels
        check_repeats(data.X, repeated, data.sensitive, None)
    if (owners := data.unit_codes()) is not None:
        if repeats is not None:
            raise Code.CONFLICTING_SETTINGS("Give `units` or `counts`, which are of whole units.")
        sample, kept = _one_row_each(sample, outputs, data.units, owners)
        outputs = outputs[kept]
    return Audited(sample, outputs, repeats, notes, countable, sensitive, kept)


def _one_row_each(sample: Sample, outputs: Array, ids: Any, units: Array) -> tuple[Sample, Array]:
    spec, rows = sample.problem.spec, sample.rows
    labels = rows.labels if rows.known is None else np.where(rows.known, rows.labels, -math.e)
    table = np.column_stack([rows.profiles, labels, outputs, *sample.own(outputs).values()])
    picked, predictable = audited_rows(table, units, spec.seed)
    if predictable and spec.random_state == 0:  # So simple a table cannot seed a real draw.
        spec = replace(spec, random_state=None)
        picked = audited_rows(table, units, spec.seed)[0]
    problem = replace(sample.problem, spec=spec).with_units(ids, units)
    rows = replace(rows.take(picked), seed=Seed(spec.seed, rows.seed.fingerprint))
    whole = None if sample.whole is None else take(sample.whole, picked)
    return Sample(problem, None, rows, whole), picked


def _check_outcomes_are_seen(sample: Sample, outputs: Array, counts: Array | None) -> None:
    """Refuse a measure that needs the outcomes of a decision that seldom has one, as a decline."""
    rows, task = sample.rows, sample.problem.task
    if rows.known is None or not task.classes:
        return
    chances, every = as_chances(outputs, len(task.classes)), np.arange(len(task.classes))
    chances = chances if counts is None else chances * counts[:, None]
    constraints = sample.problem.constraints
    for variable in (labelled := [v for c in constraints for v in c.variables if v.rows.labelled]):
        inside = variable.rows.group.mask[rows.profiles]
        short = seldom_seen(inside @ chances, seen := (inside & rows.known) @ chances)
        if variable.rows.depends_on_decisions and variable.rows.scope:
            short &= variable.rows.scope.holds(every, every) & (seen == 0)
        if short.any():
            raise Code.MISSING_VALUE(
                f"{variable.text} needs the outcomes of those decided as "
                f"{task.words(int(short.argmax()))}, and `y_true` has few or none. Use measures of "
                "decisions alone, such as PR, or of the other decision's outcomes, such as PPV."
            )
    if (labelled or not constraints) and len(recorded := np.unique(rows.labels[rows.known])) == 1:
        message = f"`y_true` is either {task.words(recorded[0])} or missing."
        raise Code.AMBIGUOUS(f"{message} If a blank stands for the other outcome, fill it in.")


def _check_counts(counts: ArrayLike, spec: Spec) -> Array:
    repeats = in_own_precision(as_column(counts, "counts")).astype(float)
    if not ((repeats >= 0) & (repeats == repeats.round())).all() or repeats.sum() >= 1e9:
        raise Code.BAD_VALUE("`counts` must be whole numbers, from 0, and under a billion in all.")
    if spec.bound.ordered and repeats.sum() > _MOST_IN_ORDER:
        message = f"`inequality={spec.inequality!r}` takes at most {_MOST_IN_ORDER:,} counted rows"
        raise Code.PAST_LIMIT(f"{message}, as it needs each in memory. Use the default.")
    return repeats.astype(np.int64)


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
    ledger: StrPath | None = None,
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
    sensitive_features, constraints, delta, pos_label, y_range, inequality, safety_test, measures
        As for the estimators and their `fit`. So are `random_state` and `ledger`.
    threshold : float, optional
        Scores at or above this are decisions for `score_label`.
    score_label : label, optional
        The label that a high score, or a single column of chances, points to. By default it is
        the positive one; where that is in doubt, as for a risk score, it must be given.
    randomized : bool
        Whether decisions are drawn from `y_pred`: the chance of `score_label`, or one column of
        chances per class. Named columns go by name, and others in the labels' sorted order.
    X : table, optional
        Columns for your own measures to read, and by default those that define groups.
    counts : array-like of int, optional
        How many independent, identical rows each row stands for, in a table of hard decisions
        that was counted beforehand. These are not weights.
    units : array of ids, or the name of a column of `X`, optional
        Whose row each is, where a person has several. One random row of each is tested.
        "check" searches `X` for repeated people, as `fit` does.

    Examples
    --------
    >>> decided, groups = [1, 0, 0, 1] * 500, {"sex": ["F", "F", "M", "M"] * 500}
    >>> result = audit(None, decided, sensitive_features=groups, constraints="gap(PR, sex) <= 0.1")
    >>> result.constraints[0].verdict, round(result.constraints[0].bound, 2)
    ('certified', 0.04)
    """
    asked: dict[str, Any] = {"constraints": constraints, "delta": delta, "measures": measures}
    asked |= {"inequality": inequality, "safety_test": safety_test, "random_state": random_state}
    spec = Spec(pos_label=pos_label, y_range=y_range, randomized=randomized, **asked)
    if not spec.statements:
        raise Code.MISSING_SETTING("An audit needs `constraints`, such as 'gap(PR, sex) <= 0.1'.")
    table = {"sensitive_features": sensitive_features, "X": X, "counts": counts, "units": units}
    audited = observe(spec, y_true, y_pred, threshold=threshold, score_label=score_label, **table)
    first, *others = audited.evidence()
    test = SafetyTest(first, spec.bound, others)
    certificate = certify_audit(audited.sample.problem, test, audited.notes, y_true is not None)
    # The outcomes mark the same rows under another system's decisions, or other groups.
    marked = ledger is not None and y_true is not None and counts is None
    return certificate.recorded(ledger, *[digest([audited.sample.rows.labels])] if marked else ())


def group_table(
    y_true: ArrayLike | None,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    threshold: float | str | None = None,
    min_share: float = 0,
    score_label: Any = None,
    randomized: bool = False,
    counts: ArrayLike | None = None,
    units: Any = None,
) -> pd.DataFrame:
    """Selection rates, impact ratios and error rates, for each group and intersection.

    The figures describe the rows, and certify nothing. Other arguments are those of `audit`.

    Parameters
    ----------
    pos_label : label
        The favourable decision, which counts as selected. Scores with no `y_true` need none.
    threshold : float or "median", optional
        Scores at or above a number count as high, or those strictly above the median of all.
    min_share : float
        Groups under this share of the rows keep their rates, but play no part in impact ratios.

    Returns
    -------
    pandas.DataFrame
        By group: `rows`, `selected`, `PR` and `impact_ratio`; with `y_true`, the number of
        `outcomes`, `TPR`, `FNR`, `FPR`, `PPV` and `ERR`; each rate with its 95% interval, as
        `PR_low` and `PR_high`. Scores add `AUC`, `mean_score` and `calibration`. A further row
        counts those of unknown group. `make_report` takes the table.

    Examples
    --------
    >>> hired, sex = [1, 0, 0, 0, 1, 1, 0, 0] * 50, list("FFFFMMMM") * 50
    >>> table = group_table(None, hired, sensitive_features={"sex": sex}, pos_label=1)
    >>> table.loc["sex=F", ["rows", "selected", "PR", "impact_ratio"]].astype(float).tolist()
    [200.0, 50.0, 0.25, 0.5]
    """
    min_share = check_share("min_share", min_share) if min_share else 0
    spec, median = Spec(pos_label=pos_label, randomized=randomized), threshold == "median"
    given: dict[str, Any] = {"threshold": 0 if median else threshold, "score_label": score_label}
    given |= {"sensitive_features": sensitive_features, "counts": counts, "units": units}
    audited = observe(spec, y_true, y_pred, **given)
    task, outputs, notes = audited.sample.problem.task, audited.outputs, list(audited.notes)
    if pos_label is None and (threshold is None or y_true is not None or score_label is not None):
        message = "Impact ratios need the favourable outcome. Set `pos_label` to one of"
        raise Code.MISSING_SETTING(f"{message}: {listing(task.classes or ())}.")
    if not (columns := audited.sensitive):
        raise Code.MISSING_SETTING("Give the columns that define groups, as `sensitive_features`.")
    assert task.classes and task.positive is not None
    codes, profiles = code_profiles(columns, used=[*columns], known=(), rows=row_count(y_pred))
    rows = replace(audited.sample.rows, profiles=codes[audited.positions], counts=audited.counts)
    rows = rows if y_true is not None else replace(rows, known=np.zeros(len(outputs), bool))

    high = find_label(task.classes, score_label, "") if score_label is not None else task.positive
    if threshold is not None:
        scores = in_own_precision(as_column(y_pred, "y_pred"))[audited.positions]
    if median:
        middle = np.quantile(scores, 0.5, method="inverted_cdf", weights=rows.counts)
        outputs = np.where(scores > middle, high, 1 - high)
        notes = [f"A score above the median, here above {middle:g}, counts as {task.words(high)}."]

    tallies, scored = [], []
    for by, names, groups in partitions(profiles, MAX_GROUPS):
        if not names:
            message = f"{by} has over {MAX_GROUPS:,} groups, the limit. Merge values into bands."
            raise Code.PAST_LIMIT(message, "sensitive_features")
        tallies += tally(rows, outputs, task.positive, by, names, groups)
        if threshold is not None and y_true is not None:
            scored.append(_of_scores(rows, groups, scores, high).rename(index=names.__getitem__))
    notes.insert(0, f"Selected means decided as {task.words(task.positive)}.")
    notes += [_SCORES] * bool(scored)
    notes += ["One random row of each unit is counted."] * (units is not None)
    table = rates(tallies, notes, min_share)
    for name, column in pd.concat(scored).items() if scored else ():
        table.insert(table.shape[1] - 1, name, column.where(table.get("ERR", column).notna()))
    return table


def _of_scores(rows: Rows, groups: Array, scores: Array, high: int) -> pd.DataFrame:
    """Each group's AUC, in which ties count half, and its mean score against its outcomes."""
    weights = 1.0 if rows.counts is None else rows.counts
    weights = weights * (1.0 if rows.known is None else rows.known)
    parts = {"yes": rows.labels == high, "no": rows.labels != high, "total": scores.astype(float)}
    weighted = pd.DataFrame(parts).mul(weights, axis=0).iloc[order := np.argsort(scores)]
    keys = groups[rows.profiles[order]], np.cumsum(np.diff(scores[order], prepend=-np.inf) > 0)
    ties = weighted.groupby([*keys], sort=False).sum()
    ties["wins"] = ties.yes * (ties.no.groupby(level=0).cumsum() - ties.no / 2)
    sums, are_chances = ties.groupby(level=0).sum(), 0 <= scores.min() <= scores.max() <= 1
    size = sums.yes + sums.no
    found = pd.DataFrame({"AUC": sums.wins / (sums.yes * sums.no), "mean_score": sums.total / size})
    return found.assign(calibration=found.mean_score - sums.yes / size if are_chances else np.nan)
