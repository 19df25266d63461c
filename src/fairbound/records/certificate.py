"""The certificate: plain data that says what was tested, what came out and what is promised."""

import json
import sqlite3
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, Self

import msgspec
import pandas as pd

from fairbound.data.values.text import StrPath
from fairbound.errors import Code
from fairbound.language.resolve import class_words
from fairbound.records.ledger import enter
from fairbound.records.results import ConstraintResult, GroupCount
from fairbound.records.tallies import GroupTally, rates
from fairbound.search.performance import Performance
from fairbound.tasks.sample import Units
from fairbound.words import counted, number, printable

FORMAT = 2
_WIDTH, _INDENT = 96, 15
_MOST = 12  # Items listed before the rest are counted.
_BOUND = "Observed is on the test rows. Bound is the worst that the true value is likely to be."
_LONGEST = 52  # A longer constraint is cut short in the table, and given in full below it.


@dataclass(frozen=True, repr=False)
class Certificate:
    """The outcome of a safety test. Print it for a table that anyone can read.

    Attributes
    ----------
    passed : bool
        Whether every one of the `constraints` was certified. Each has a `ConstraintResult`.
    assumptions : tuple of str
        What the promise rests on, and the data cannot show.
    changed : float or None
        The share of test rows decided otherwise than by one cut-off on the plain score, at the same
        overall rate. Descriptive.
    units : Units or None
        Their `column` and `count`, if units were given. One row of each is tested.
    notes : tuple of str
        What a reader should know about the model, such as that it is constant.
    attempt : int or None
        Which attempt on these rows this was, if a ledger was kept. `attempt_deltas` has the delta
        of each that the ledger then held.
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
    units: Units | None = None
    changed: float | None = None
    tallies: tuple[GroupTally, ...] = ()
    attempt: int | None = None
    attempt_deltas: tuple[float, ...] = ()
    format: int = FORMAT

    @property
    def promise(self) -> str:
        """The promise, in one sentence."""
        if not self.constraints:
            return "No constraint was given, so nothing is promised."
        if not self.passed and not any(c.passed and self.kind == "audit" for c in self.constraints):
            return "Nothing is certified."
        deltas = [f"{100 * constraint.delta:g}%" for constraint in self.constraints]
        alike, about = len(set(deltas)) == 1, "about " * self.approximate
        chance = deltas[0] if alike else f"its own delta ({', '.join(deltas)})"
        which = "a constraint" if self.passed and alike else "a given constraint"
        subject = "a model that breaks" if self.kind == "fit" else "decisions that break"
        drawn = "units" if self.units else "rows"
        return (
            f"If the {drawn} are independent draws from the population, the chance that this "
            f"procedure certifies {subject} {which} on that population is at most {about}{chance}."
        )

    @property
    def attempts(self) -> str | None:
        """What the attempts on these rows promise together, if there were several."""
        if (count := len(self.attempt_deltas)) < 2:
            return None
        return (
            f"This is attempt {self.attempt} of {count} on these rows. The chance that any of them "
            f"passes falsely is at most {100 * min(sum(self.attempt_deltas), 1):g}%, and only if "
            "none was tuned to an earlier one's test figures."
        )

    def recorded(self, ledger: StrPath | None, *identities: str) -> Self:
        """Enter this test in a ledger, and give the certificate with its `attempt`.

        The rows are known by their fingerprint, and by any other `identities`. An identical test
        counts once. None or "off" is no ledger, and one that cannot be written only warns.
        """
        if ledger in (None, "off") or not self.constraints or self.is_untrained:
            return self
        if self.kind == "audit" and self.tallies:  # Other decisions leave these counts as they are.
            identities += (str(sorted((t.rows, round(t.TP + t.FN)) for t in self.tallies)),)
        test = replace(self, versions={}, attempt=None, attempt_deltas=()).to_json()
        try:
            attempt, deltas = enter(Path(ledger), [self.fingerprint, *identities], test, self.delta)
        except (OSError, sqlite3.Error, TypeError) as error:
            warnings.warn(f"The ledger {ledger} did not count this attempt: {error}.", stacklevel=3)
            return self
        return replace(self, attempt=attempt, attempt_deltas=tuple(deltas))

    def group_table(self) -> pd.DataFrame | None:
        """As `group_table` gives it, on test rows. None without groups or a positive class."""
        if not self.tallies:
            return None
        notes = [f"Selected means decided as {class_words(self.target, self.positive)}."]
        notes += ["The figures are of the test rows."] * (self.kind == "fit")
        if any(t.rows % 1 for t in self.tallies):
            notes.append("Kinds of row that were tested more fully count for less than one each.")
        return rates(self.tallies, notes, 0)

    @property
    def sizes(self) -> str:
        """The rows, and how they were shared out."""
        text, count, tested = f"{self.rows:,}", self.rows, self.safety_rows
        if self.units:
            count, column = self.units.count, self.units.column
            text += f", of {count:,} units" + (f" ({column})" if column else "")
        return text + f": {count - tested:,} to train, {tested:,} to test" * (0 < tested < count)

    def to_json(self) -> str:
        """The certificate as versioned JSON, with the same field names."""
        return json.dumps({**asdict(self), "promise": self.promise}, indent=2, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` wrote."""
        if (found := (stored := json.loads(text)).get("format")) not in range(1, FORMAT + 1):
            message = f"This certificate has format {found!r}, and the latest known is {FORMAT}."
            raise Code.BAD_MODEL_FILE(f"{message} Upgrade fairbound.")
        return msgspec.convert(stored, cls)

    @property
    def is_untrained(self) -> bool:
        """Whether a fit stopped before training, because no model could pass."""
        return self.kind == "fit" and not self.passed and not self.performance

    @property
    def headline(self) -> str:
        """The verdict in a few words."""
        if not self.constraints:
            return "FITTED WITHOUT CONSTRAINTS"
        failure = "NO SOLUTION FOUND" if self.kind == "fit" else "NOT CERTIFIED"
        return ("CERTIFIED" if self.passed else failure) + " (approximate)" * self.approximate

    def __repr__(self) -> str:
        lines = [self.headline, "", *([*_table(self), ""] if self.constraints else [])]
        for label, *texts in _facts(self):
            for index, text in enumerate(filter(None, texts)):
                first = f"{'' if index else label} ".ljust(_INDENT)
                wrapper = textwrap.TextWrapper(_WIDTH, first, " " * _INDENT, break_on_hyphens=False)
                lines += wrapper.wrap(printable(text))
        return "\n".join(lines)


def _table(certificate: Certificate) -> list[str]:
    constraints, untrained = certificate.constraints, certificate.is_untrained
    bounded = any(constraint.bound is not None for constraint in constraints)
    rows = [["", "Constraint", "Observed", *["Bound"] * bounded, "Limit", "Verdict"]]
    for index, c in enumerate(constraints, 1):
        limit = f"{'at most' if c.operator == '<=' else 'at least'} {c.limit:g}"
        bound = ["none" if c.bound is None else number(c.bound)] * bounded
        observed = "not tested" if untrained else number(c.estimate)
        text = c.text if len(c.text) <= _LONGEST else f"{c.text[: _LONGEST - 3]}..."
        rows.append([str(index), printable(text), observed, *bound, limit, c.verdict])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [*lines, *["", _BOUND] * bounded]


def _facts(certificate: Certificate) -> Iterator[tuple[str | None, ...]]:
    """Labels, each with its paragraphs. One that has none is not shown."""
    for index, c in enumerate(certificate.constraints, 1):
        meaning = f"{c.meaning[0].upper()}{c.meaning[1:]}."
        yield f"Constraint {index}", c.text * (len(c.text) > _LONGEST), meaning, c.population
        yield "  Covers", *_groups(c.groups)
        yield "  Leaves out", *_groups(c.left_out)
        yield "  Why not", c.diagnosis.message if c.diagnosis else None
    yield "Rows", certificate.sizes
    if certificate.kind == "fit" and not certificate.is_untrained:
        yield "Columns used", ", ".join(_some(certificate.columns_used)) or "none"
        yield "Withheld", ", ".join(_some(certificate.columns_withheld)) or "none"
    if certificate.randomized:
        yield "Decisions", "Drawn at random from each case's probabilities. Figures are averages."
    yield "Performance", _performance(certificate.performance) if certificate.performance else None
    yield "Promise", certificate.promise
    yield "Attempts", certificate.attempts
    yield "Assumes", *certificate.assumptions
    yield from (("Note", note) for note in certificate.notes)


def _performance(result: Performance) -> str:
    if result.model is None and result.plain is None:
        return "Not measured: the test rows have no outcomes, or give the objective no value."
    if result.objective == "-Reward":
        figures = result.model, result.constant, result.plain
        own, logged, greedy = (number(value and -value) for value in figures)
        text = f"The reward is {own} on the test rows, against {logged} under the logging policy."
        return f"{text} The greedy policy is estimated at {greedy}."
    name = "The error rate" if result.objective == "ERR" else result.objective
    constant = ". No constant prediction meets the constraints"
    if result.constant is not None:
        constant = f", and {number(result.constant)} if everyone gets the same prediction"
    text = f"{name} is {number(result.model)} on the test rows; lower is better."
    return f"{text} It is {number(result.plain)} with no constraint{constant}."


def _some(items: Sequence[str]) -> list[str]:
    return [*items[:_MOST], *[f"and {len(items) - _MOST} more"] * (len(items) > _MOST)]


def _groups(groups: Sequence[GroupCount]) -> list[str]:
    """On one line if they fit, and otherwise on a line each."""
    items = _some([f"{group.group} ({counted(group.rows, 'row')})" for group in groups])
    return [line] if len(line := "; ".join(items)) <= _WIDTH - _INDENT else items
