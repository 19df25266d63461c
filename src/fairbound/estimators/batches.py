"""Code one batch as if it had every group and label that earlier ones had."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.evidence import Evidence, Outputs, Seed
from fairbound.core.split import one_row_each
from fairbound.core.types import Constraint
from fairbound.data.coding import code_values
from fairbound.data.dataset import Dataset
from fairbound.errors import Code, InputError
from fairbound.estimators.auditing import observe
from fairbound.language.groups import as_number, matches
from fairbound.language.resolve import Resolver
from fairbound.tasks.spec import Spec
from fairbound.words import listing

AMPLE = 200  # Fewer rows may well lack a group or a label by chance.


@dataclass
class Seen:
    """The labels that outcomes and decisions have had, and each combination of groups' values."""

    outcomes: list[Any] = field(default_factory=list)
    decisions: list[Any] = field(default_factory=list)
    groups: list[dict[str, Any]] = field(default_factory=list)
    brought: list[int] = field(default_factory=list)  # How many of those had come by each batch.

    def add_labels(self, y: Any, decided: Any, earlier_rows: int) -> None:
        for known, found in (self.outcomes, _labels(y)), (self.decisions, _labels(decided)):
            new, lacking = sorted({*found} - {*known}, key=str), {*known} - {*found}
            if new and lacking and len(known) == 2 and earlier_rows >= AMPLE:
                message = f"Earlier batches had {listing(known)}, and this has {listing(found)}."
                raise Code.BAD_VALUE(f"{message} Write the labels alike in every batch.")
            known += new

    def add_groups(self, spec: Spec, data: Dataset, new: bool) -> None:
        named = [name or next(iter(data.sensitive), "") for name in spec.columns]
        table = pd.DataFrame({n: _plain(c) for n, c in data.sensitive.items() if n in named})
        for name, column in table.items():
            clauses = [c for s in spec.statements for c in s.column_clauses() if c.name == name]
            # An amount could tell who someone is, so only its side of each limit is kept.
            if clauses and all(clause.operator.startswith(("<", ">")) for clause in clauses):
                cuts = np.array([as_number(clause.literals[0]) for clause in clauses])
                sides = np.unique([np.nextafter(cuts, end) for end in (-np.inf, cuts, np.inf)])
                amounts = pd.to_numeric(column, errors="coerce").astype(float)
                table[name] = pd.cut(amounts, [-np.inf, *sides[1:], np.inf], False, sides.tolist())
        found = table.drop_duplicates().astype(object).to_dict("records")
        rows = ({str(name): v for name, v in row.items() if pd.notna(v)} for row in found)
        self.groups = list({frozenset(row.items()): row for row in (*self.groups, *rows)}.values())
        self.brought += [len(self.groups)] * new


def evidence_of(
    spec: Spec, data: Dataset, seen: Seen, seed: Seed, *, y_pred: Any, counts: Any, **scoring: Any
) -> tuple[Constraint, Evidence]:
    """Resolve one constraint on a batch followed by stand-ins for all `seen`, and drop those."""
    y, outcomes, labels = data.y, seen.outcomes, [*dict.fromkeys(seen.outcomes + seen.decisions)]
    if len(labels) == 1 and labels[0] not in (0, 1) and spec.pos_label and y_pred.shape[1] == 1:
        others = spec.pos_label, scoring["score_label"], f"not {spec.pos_label}"
        outcomes = labels = [*labels, next(o for o in others if o and not matches(str(o), labels))]
    groups = list(seen.groups)
    for clause in (c for c in spec.statements[0].column_clauses() if c.operator == "not in"):
        values = [row.get(clause.name) for row in groups]
        groups += [{clause.name: v} for v in clause.literals if not matches(v, values)]
    extra = max(len(labels), len(groups))
    order = np.pad(np.arange(len(y_pred)), (0, extra))

    def padded(column: Any, values: list[Any]) -> Any:
        if all(value is None for value in values):
            return column.iloc[order].reset_index(drop=True)
        last = _plain(pd.Series([*islice(cycle(values), extra)], name=column.name))
        return pd.concat([_plain(column), last], ignore_index=True)

    hard = scoring["threshold"] is None and not spec.randomized
    sensitive = {n: padded(c, [row.get(n) for row in groups]) for n, c in data.sensitive.items()}
    y, y_pred = y if y is None else padded(y, outcomes), y_pred.apply(padded, args=(labels * hard,))
    table = {"sensitive_features": sensitive or None, "X": data.take(order).X}
    table["units"] = data.units if isinstance(data.units, str) else None
    table["counts"] = None if counts is None else np.append(counts, [1] * extra)
    found = observe(spec, y, y_pred, **table, **scoring)
    units = data.unit_codes()
    if units is not None and counts is not None:
        raise Code.CONFLICTING_SETTINGS("Give `units` or `counts`, which are of whole units.")
    units = np.arange(len(found.outputs) - extra) if units is None else units
    picked, problem = one_row_each(units, seed.generator("units")), found.sample.problem
    problem.plans  # noqa: B018 (This refuses a measure that has no limits.)
    rows = found.sample.rows.take(picked)
    rows = replace(rows, seed=seed, counts=None if found.counts is None else found.counts[picked])
    # Whether this batch happens to have a blank outcome must not change the sets.
    rows = replace(rows, known=np.ones(len(picked), bool)) if rows.known is None else rows
    resolver = Resolver(problem.profiles, replace(problem.task, unlabelled=1))
    own = {name: values[picked] for name, values in found.sample.own(found.outputs).items()}
    evidence = Evidence(rows, Outputs(found.outputs[picked], own=own))
    return resolver.constraint(spec.statements[0]), evidence


def one_beside_blanks(y: Any) -> bool:
    """Whether outcomes are of one kind or missing, so that a blank might stand for the other."""
    return len(only := _labels(y)) == 1 and not y.isin(only).all()


def _labels(column: Any) -> list[Any]:
    with suppress(InputError):  # It is all blank, or else `observe` will say what is wrong.
        return [] if column is None else code_values(_plain(column), "", gaps=True)[1]
    return []


def _plain(column: Any) -> Any:
    """Whole numbers, other numbers or text, whatever type this batch has them in."""
    column = (column.astype(object) if column.dtype == "category" else column).convert_dtypes()
    return column if column.dtype.kind in "biuf" else column.astype("string")
