"""Redo the safety test of a fitted model on its original table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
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
from fairbound.search.precheck import thin
from fairbound.tasks.intake import make_split
from fairbound.tasks.sample import Sample
from fairbound.tasks.spec import Spec
from fairbound.words import listing

_WORDING = ("meaning", "assumptions", "notes")  # Another release may word these differently.
_MOST_SHOWN = 5
OTHER_TABLE = "This is not the table that the model was fitted on"
_CAUSES = (
    "The model's rule, its settings or its certificate changed, columns or labels of the table "
    "were swapped, or `safety_rows` is not what the fit was given."
)
_FIRST_LOOK = 1000  # Rows that show whether the model can read the table at all.


class Mismatch(InputError):
    """The table, the model and the certificate do not belong together."""


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise Mismatch("mismatch", otherwise)


def split_again(model: Any, spec: Spec, data: Dataset) -> Split[Sample]:
    """The split that the fit had, if this is its table."""
    saved, schema = model.certificate_, model.columns_.schema
    if isinstance(data.X, pd.DataFrame):  # The fingerprint leaves out the names, and their order.
        fitted, given = model.columns_.names, tuple(data.X.columns)
        odd = {"lacks": set(fitted) - set(given), "also has": set(given) - set(fitted)}
        causes = [f"it {how} {listing(sorted(some, key=str))}" for how, some in odd.items() if some]
        detail = ", and ".join(causes) or f"their order was {listing(fitted)}"
        _require(fitted == given, f"{OTHER_TABLE}, as its columns differ: {detail}.")
    try:
        if isinstance(data.units, str):  # The fit has checked the table, or has named its units.
            if saved.units and saved.units.column not in getattr(data.X, "columns", ()):
                raise Code.MISSING_SETTING("It was fitted with `units`. Give them here too.")
            data = Dataset.of(data, units=saved.units and saved.units.column)
        spec = spec if spec.random_state else replace(spec, random_state=saved.seed)
        data = format1.dataset(model, data) if saved.format == 1 else data
        split = make_split(spec, data, raw=bool(schema and schema.closed))
    except InputError as error:
        raise Mismatch("mismatch", f"The table does not suit the settings. {error}") from error
    problem, columns = split.table.problem, split.table.columns
    rows = f"{problem.rows:,} rows, and the certificate is for {saved.rows:,}"
    _require(problem.rows == saved.rows, f"{OTHER_TABLE}: it has {rows}.")
    changed = "a cell, a label, a sensitive column or the order of the rows has changed"
    same = split.seed.fingerprint == saved.fingerprint
    _require(same, f"{OTHER_TABLE}, as its fingerprint differs: {changed}.")
    labels, known = list(problem.task.classes or ()), list(getattr(model, "classes_", ()))
    theirs = listing(np.array(known).tolist())
    _require(labels == known, f"The labels are {listing(labels)}, and the model's are {theirs}.")
    same = len(shares := getattr(model, "shares_", ())) in (0, len(problem.sets) + 1)
    _require(same, "The model's constraints or groups are not those that it was tested on.")
    split = thin(split, shares)
    tested, groups = problem.profile_sizes(split.tested), {str(g): g for g in problem.groups}
    covered = (g for result in saved.constraints for g in result.groups if g.group in groups)
    same = all(tested[groups[g.group].mask].sum() == g.safety_rows for g in covered)
    _require(same, "The rows do not split as in the fit: `safety_rows`, or a setting, differs.")
    same = columns is not None and set(columns.used) == set(model.columns_.used)
    used = listing(model.columns_.labels(used=True))
    _require(same, f"The model reads the columns {used}, and this table and settings give others.")
    return replace(split, table=replace(split.table, columns=model.columns_))


def certify_again(model: Any, spec: Spec, data: Dataset) -> Certificate:
    """The certificate that the model's rule gets now, if that is the one that it has."""
    saved = model.certificate_
    certified = saved.passed and saved.constraints and hasattr(model, "rule_")
    _require(certified, "The model was not certified, so there is nothing to verify.")
    _require(spec.statements, "The model's settings have no constraints, and its certificate has.")
    split = split_again(model, spec, data)
    checks = [check for plan in split.table.problem.plans for check in leaves(plan.formula)]
    moved, share = getattr(model, "back_", ((), 0.0))
    back = Back(frozenset(checks[index] for index in moved if index < len(checks)), share)
    try:
        model.reader_.read(split.table.features(split.safety[:_FIRST_LOOK]))
    except (TypeError, ValueError) as error:
        raise Mismatch("mismatch", f"The model cannot read the table. {error}") from error
    proposal = Proposal(model.reader_, [Candidate(model.rule_, 0.0, 0.0)], model.rule_, back)
    redone = certify(split, proposal, saved)[1]
    # The unconstrained rule is not kept, so what describes the model against it is carried over.
    performance = redone.performance and replace(redone.performance, plain=saved.performance.plain)
    alike = {*saved.notes, LITTLE_BETTER, UPSET} == {*redone.notes, LITTLE_BETTER, UPSET}
    redone = replace(redone, performance=performance, notes=saved.notes if alike else redone.notes)
    same_release = saved.versions.get("fairbound") == redone.versions["fairbound"]
    skipped = "versions", *(() if same_release else _WORDING)
    skipped += format1.NOT_COMPARED if saved.format == 1 else ()
    found = list(_differences(asdict(saved), asdict(redone), "certificate", skipped))
    rest = [f"and {len(found) - _MOST_SHOWN} more"] if len(found) > _MOST_SHOWN else []
    lines = "The safety test does not give the model's certificate.", *found[:_MOST_SHOWN], *rest
    _require(not found, "\n- ".join(lines) + f"\n{_CAUSES}")
    return redone


def _differences(saved: Any, redone: Any, name: str, skipped: tuple[str, ...]) -> Iterator[str]:
    if isinstance(saved, Mapping) and isinstance(redone, Mapping):
        for key in (key for key in redone if key not in skipped):
            yield from _differences(saved.get(key), redone[key], f"{name}.{key}", skipped)
    elif isinstance(saved, tuple) and isinstance(redone, tuple):
        if len(saved) != len(redone):
            yield f"{name} has {len(saved)} entries, and the test gives {len(redone)}"
        for index, pair in enumerate(zip(saved, redone, strict=False)):
            yield from _differences(pair[0], pair[1], f"{name}[{index}]", skipped)
    elif saved != redone:
        # Sums round differently from one machine to the next.
        numbers = isinstance(saved, float) and isinstance(redone, float)
        if not (numbers and math.isclose(saved, redone, rel_tol=1e-7, abs_tol=1e-10)):
            yield f"{name} is {saved!r}, and the test gives {redone!r}"
