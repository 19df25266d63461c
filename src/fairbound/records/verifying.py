"""Redo the safety test of a fitted model on its original table."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.lowering import leaves
from fairbound.core.split import Split
from fairbound.core.walk import Back
from fairbound.data.dataset import Dataset
from fairbound.errors import Code, InputError
from fairbound.records.certificate import Certificate
from fairbound.records.certifying import certify
from fairbound.records.format1 import tables as format1
from fairbound.search.interface import Candidate, Proposal
from fairbound.search.performance import LITTLE_BETTER, UPSET
from fairbound.search.shares import thin
from fairbound.tasks.intake import make_split
from fairbound.tasks.sample import Sample
from fairbound.tasks.spec import Spec
from fairbound.words import listing

_WORDING = ("meaning", "assumptions", "notes")  # Another release may word these differently.
_MOST_SHOWN = 5
_FIRST_LOOK = 1000  # Rows that show whether the model can read the table at all.


class Mismatch(InputError):
    """The table, the model and the certificate do not belong together."""


def _mismatch(message: str) -> Mismatch:
    return Mismatch("mismatch", message)


def split_again(model: Any, spec: Spec, data: Dataset) -> Split[Sample]:
    """The split that the fit had, if this is its table."""
    saved, schema = model.certificate_, model.columns_.schema
    if isinstance(data.X, pd.DataFrame):
        _check_names(model.columns_.names, tuple(data.X.columns))
    try:
        if isinstance(data.units, str):  # The fit has checked the table, or has named its units.
            if saved.units and saved.units.column not in getattr(data.X, "columns", ()):
                raise Code.MISSING_SETTING("It was fitted with `units`. Give them here too.")
            data = Dataset.of(data, units=saved.units and saved.units.column)
        spec = spec if spec.random_state else replace(spec, random_state=saved.seed)
        data = format1.dataset(model, data) if saved.format == 1 else data
        split = make_split(spec, data, raw=bool(schema and schema.closed))
    except InputError as error:
        raise _mismatch(f"The table does not suit the model's settings. {error}") from error
    problem, columns = split.table.problem, split.table.columns
    if problem.rows != saved.rows:
        rows = f"{problem.rows:,} rows, and the certificate is for {saved.rows:,}"
        raise _mismatch(f"This is not the table that the model was fitted on: it has {rows}.")
    if split.seed.fingerprint != saved.fingerprint:
        raise _mismatch(
            "This is not the table that the model was fitted on, as its fingerprint differs: a "
            "cell, a label, a sensitive column or the order of the rows has changed."
        )
    labels, known = list(problem.task.classes or ()), list(getattr(model, "classes_", ()))
    if labels != known:
        theirs = listing(np.array(known).tolist())
        raise _mismatch(f"The table's labels are {listing(labels)}, and the model's are {theirs}.")
    if len(shares := getattr(model, "shares_", ())) not in (0, len(problem.sets) + 1):
        raise _mismatch("The model's constraints or groups are not those that it was tested on.")
    split = thin(split, shares)
    tested, groups = problem.profile_sizes(split.tested), {str(g): g for g in problem.groups}
    covered = (g for result in saved.constraints for g in result.groups if g.group in groups)
    if any(tested[groups[g.group].mask].sum() != g.safety_rows for g in covered):
        raise _mismatch(
            "The rows do not split as in the fit: `safety_rows`, or a setting, differs."
        )
    if columns is None or set(columns.used) != set(model.columns_.used):
        raise _mismatch(
            f"The model reads the columns {listing(model.columns_.labels(used=True))}, and this "
            "table and its settings give others."
        )
    return replace(split, table=replace(split.table, columns=model.columns_))


def certify_again(model: Any, spec: Spec, data: Dataset) -> Certificate:
    """The certificate that the model's rule gets now, if that is the one that it has."""
    saved = model.certificate_
    if not saved.passed or not saved.constraints or not hasattr(model, "rule_"):
        raise _mismatch("The model was not certified, so there is nothing to verify.")
    if not spec.statements:
        raise _mismatch("The model's settings have no constraints, and its certificate has.")
    split = split_again(model, spec, data)
    checks = [check for plan in split.table.problem.plans for check in leaves(plan.formula)]
    moved, share = getattr(model, "back_", ((), 0.0))
    back = Back(frozenset(checks[index] for index in moved if index < len(checks)), share)
    try:
        model.reader_.read(split.table.features(split.safety[:_FIRST_LOOK]))
    except (TypeError, ValueError) as error:
        raise _mismatch(f"The model cannot read the table. {error}") from error
    proposal = Proposal(model.reader_, [Candidate(model.rule_, 0.0, 0.0)], model.rule_, back)
    redone = certify(split, proposal, saved)[1]
    # The unconstrained rule is not kept, so what describes the model against it is carried over.
    performance = redone.performance and replace(redone.performance, plain=saved.performance.plain)
    alike = {*saved.notes, LITTLE_BETTER, UPSET} == {*redone.notes, LITTLE_BETTER, UPSET}
    redone = replace(redone, performance=performance, notes=saved.notes if alike else redone.notes)
    same_release = saved.versions.get("fairbound") == redone.versions["fairbound"]
    skipped = "versions", *(() if same_release else _WORDING)
    skipped += format1.NOT_COMPARED if saved.format == 1 else ()
    before, after = dataclasses.asdict(saved), dataclasses.asdict(redone)
    if found := list(_differences(before, after, "certificate", skipped)):
        raise _mismatch(_report(found))
    return redone


def _check_names(fitted: tuple[Any, ...], given: tuple[Any, ...]) -> None:
    """The fingerprint leaves out the names of columns, and their order."""
    if fitted == given:
        return
    causes = []
    if missing := [name for name in fitted if name not in given]:
        causes.append(f"it lacks {listing(missing)}")
    if extra := [name for name in given if name not in fitted]:
        causes.append(f"it also has {listing(extra)}")
    detail = ", and ".join(causes) or f"their order was {listing(fitted)}"
    raise _mismatch(
        f"The table's columns differ from those that the model was fitted on: {detail}."
    )


def _differences(saved: Any, redone: Any, name: str, skipped: tuple[str, ...]) -> Iterator[str]:
    if isinstance(saved, Mapping) and isinstance(redone, Mapping):
        for key in (key for key in redone if key not in skipped):
            yield from _differences(saved.get(key), redone[key], f"{name}.{key}", skipped)
    elif isinstance(saved, tuple) and isinstance(redone, tuple):
        if len(saved) != len(redone):
            yield f"{name} has {len(saved)} entries, and the test gives {len(redone)}"
        for index, pair in enumerate(zip(saved, redone, strict=False)):
            yield from _differences(pair[0], pair[1], f"{name}[{index}]", skipped)
    elif not _same(saved, redone):
        yield f"{name} is {saved!r}, and the test gives {redone!r}"


def _same(saved: Any, redone: Any) -> bool:
    if isinstance(saved, float) and isinstance(redone, float):
        # Sums round differently from one machine to the next.
        return math.isclose(saved, redone, rel_tol=1e-7, abs_tol=1e-10)
    return bool(saved == redone)


def _report(found: list[str]) -> str:
    lines = [f"- {difference}" for difference in found[:_MOST_SHOWN]]
    if len(found) > _MOST_SHOWN:
        lines.append(f"- and {len(found) - _MOST_SHOWN} more")
    causes = (
        "The model's rule, its settings or its certificate changed, columns or labels of the "
        "table were swapped, or `safety_rows` is not what the fit was given."
    )
    return "\n".join(["The safety test does not give the model's certificate.", *lines, causes])
