"""The one intake of fixed predictions, for an audit, a group table or a monitor."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from fairbound.core.auditing import audited_rows, counted_evidence, shuffled_evidence
from fairbound.core.evidence import Evidence, Outputs, Seed, as_chances
from fairbound.core.types import Array
from fairbound.data.coding import in_own_precision
from fairbound.data.dataset import Dataset
from fairbound.data.frames import as_column, row_count, take
from fairbound.data.repeats import check_repeats
from fairbound.errors import Code
from fairbound.records.tallies import seldom_seen
from fairbound.tasks.sample import Sample, make_sample
from fairbound.tasks.spec import Spec

_MOST_IN_ORDER = 20_000_000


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
