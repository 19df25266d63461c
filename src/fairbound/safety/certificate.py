"""The certificate: plain data that says what was tested, what came out and what is promised."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FORMAT = 2


@dataclass(frozen=True)
class VariableResult:
    """A base variable as observed on the safety rows. `deviation` is that of one row's value."""

    text: str
    measure: str
    group: str
    estimate: float | None
    deviation: float | None
    rows: int


@dataclass(frozen=True)
class GroupCount:
    """A group, with its rows in the whole table and among the safety rows."""

    group: str
    rows: int
    safety_rows: int


@dataclass(frozen=True)
class Diagnosis:
    """Why a constraint was not certified. The row counts are estimates, for the whole table.

    `cause` is "unfair" where the limit is broken by more than chance explains, "thin" where there
    are too few rows to tell, "undefined" where the constraint has no value, and "useless" where
    the model that passed is clearly worse than a constant which meets the constraints.
    """

    cause: Literal["unfair", "thin", "undefined", "useless"]
    groups: tuple[str, ...]
    message: str
    rows_needed: int | None = None
    rows_by_group: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ConstraintResult:
    """The outcome for one constraint, which reads `estimate operator limit`.

    `estimate` is None where it has no finite value. `bound` is a 1 - delta bound on the same
    scale; it is None for a model picked from a tested sequence, or where none is finite. Only an
    audit gives the verdicts "violated" and "inconclusive".
    """

    text: str
    meaning: str
    passed: bool
    verdict: Literal["certified", "not certified", "violated", "inconclusive"]
    estimate: float | None
    operator: Literal["<=", ">="]
    limit: float
    bound: float | None
    delta: float
    variables: tuple[VariableResult, ...]
    groups: tuple[GroupCount, ...]
    left_out: tuple[GroupCount, ...]
    diagnosis: Diagnosis | None


@dataclass(frozen=True)
class Performance:
    """The objective on the safety rows, lower being better. Descriptive, and not certified."""

    objective: str
    model: float | None
    plain: float | None  # The same fitted model with no constraint.
    constant: float | None  # The best constant prediction that meets the constraints, if any does.


@dataclass(frozen=True, repr=False)
class Certificate:
    """The outcome of a safety test. Print it for a table that anyone can read.

    Attributes
    ----------
    passed : bool
        Whether every constraint was certified.
    constraints : tuple of ConstraintResult
        One result per constraint, in order.
    assumptions : tuple of str
        What the promise rests on, and the data cannot show.
    notes : tuple of str
        What a reader should know about the model, such as that it is constant.
    """

    passed: bool
    constraints: tuple[ConstraintResult, ...]
    kind: Literal["fit", "audit"]
    delta: float  # The largest of the constraints' own.
    inequality: str
    approximate: bool
    safety_test: str
    randomized: bool
    target: str | None
    positive: str | None
    rows: int
    safety_rows: int
    assumptions: tuple[str, ...]
    seed: int
    fingerprint: str
    versions: Mapping[str, str]
    columns_used: tuple[str, ...] = ()
    columns_withheld: tuple[str, ...] = ()
    performance: Performance | None = None
    notes: tuple[str, ...] = ()
    format: int = FORMAT

    @property
    def promise(self) -> str:
        """The promise, in one sentence."""
        if not self.constraints:
            return "No constraint was given, so nothing is promised."
        if not self.passed and not any(c.passed and self.kind == "audit" for c in self.constraints):
            return "Nothing is certified."
        about = "about " if self.approximate else ""
        deltas = [f"{100 * constraint.delta:g}%" for constraint in self.constraints]
        chance, which = deltas[0], "a constraint" if self.passed else "a given constraint"
        if len(set(deltas)) > 1:
            chance, which = f"its own delta ({', '.join(deltas)})", "a given constraint"
        subject = "a model that breaks" if self.kind == "fit" else "decisions that break"
        return (
            f"If the rows are independent draws from the population, the chance that this "
            f"procedure certifies {subject} {which} on that population is at most {about}{chance}."
        )

    def to_json(self) -> str:
        """The certificate as versioned JSON, with the same field names."""
        return json.dumps({**asdict(self), "promise": self.promise}, indent=2, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Certificate:
        """Read what `to_json` wrote."""
        fields = json.loads(text, object_hook=_with_tuples)
        if fields.get("format") not in range(1, FORMAT + 1):
            raise ValueError(
                f"This certificate has format {fields.get('format')!r}, and this version of "
                f"fairbound reads up to format {FORMAT}. Upgrade fairbound."
            )
        del fields["promise"]
        fields["constraints"] = tuple(map(_constraint, fields["constraints"]))
        fields["performance"] = fields["performance"] and Performance(**fields["performance"])
        return cls(**fields)

    def __repr__(self) -> str:
        from fairbound.safety.summary import summarize

        return summarize(self)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def _constraint(fields: dict[str, Any]) -> ConstraintResult:
    fields["variables"] = tuple(VariableResult(**item) for item in fields["variables"])
    for key in ("groups", "left_out"):
        fields[key] = tuple(GroupCount(**item) for item in fields[key])
    fields["diagnosis"] = fields["diagnosis"] and Diagnosis(**fields["diagnosis"])
    return ConstraintResult(**fields)
