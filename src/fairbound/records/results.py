"""What a certificate holds for each constraint, and a monitor's status, as plain data."""

import json
import math
import textwrap
from dataclasses import asdict, dataclass
from typing import Literal

from scipy.special import stdtrit

from fairbound.core.types import Rate
from fairbound.language.measures import MEASURES
from fairbound.language.resolve import class_words
from fairbound.records.tallies import exact_interval
from fairbound.search.diagnosis import Diagnosis
from fairbound.words import number, printable


@dataclass(frozen=True)
class VariableResult:
    """A base variable as observed on the safety rows. `deviation` is that of one row's value."""

    text: str
    measure: str
    group: str
    estimate: float | None
    deviation: float | None
    rows: int

    def interval(self, level: float) -> tuple[float, float, bool] | None:
        """A descriptive interval, and whether it is Clopper and Pearson's rather than Student's."""
        mean, deviation, rows = self.estimate, self.deviation, self.rows
        measure, tail = MEASURES.get(self.measure), (1 - level) / 2
        if mean is None or deviation is None or getattr(measure, "tail", False):
            return None
        # Values from 0 to 1 have this variance only if each is 0 or 1.
        if isinstance(measure, Rate) and abs(deviation**2 - mean * (1 - mean)) < 1e-12:
            low, high = map(float, exact_interval(round(mean * rows), rows, level))
            return low, high, True
        if rows < 2:
            return None
        margin = float(stdtrit(rows - 1, 1 - tail)) * deviation / math.sqrt(rows - 1)
        low, high = (0.0, 1.0) if isinstance(measure, Rate) else (-math.inf, math.inf)
        return max(mean - margin, low), min(mean + margin, high), False

    @property
    def ungrouped(self) -> str:
        """The variable as written, without its group."""
        text = self.text.removesuffix(f" | [{self.group}])")
        return text[1:] if text != self.text else text

    def words(self, target: str | None, positive: str | None) -> str:
        """The measure in words, given the certificate's target and positive label."""
        text, name = self.ungrouped, self.measure
        label = text[len(name) + 2 : -1] if text != name else positive
        labels = str(label).split(", ") if name == "CM" else [label]
        if name not in MEASURES or (name == "CM" and len(labels) != 2):
            return text
        words = MEASURES[name].words
        if text != name and not isinstance(MEASURES[name], Rate):  # A column of rewards.
            return f"{words} (in {label})"
        words += " for {0}" if text != name and "{" not in words else ""
        return words.format(*(class_words(target or "y", label) for label in labels))


@dataclass(frozen=True)
class GroupCount:
    """A group's rows, in all and among the safety rows. A measure may be tested on fewer."""

    group: str
    rows: int
    safety_rows: int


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
    unlabelled: int = 0  # Rows of the table that have no outcome.
    needs_labels: bool = False  # Whether some of the constraint's measures leave those out.

    @property
    def population(self) -> str | None:
        """Whom the constraint covers, where some rows have no outcome."""
        if not self.unlabelled:
            return None
        if self.needs_labels:
            missing = f"{self.unlabelled:,} rows have none"
            return f"Its measures of outcomes cover only those who have one; {missing}."
        return f"It covers everyone, with the {self.unlabelled:,} rows that have no outcome."


@dataclass(frozen=True)
class Watch:
    """One constraint, with its value in each batch so far, or None where that has none."""

    text: str
    values: tuple[float | None, ...] = ()
    operator: str = "<="
    limit: float | None = None  # None until the batches have had its outcomes, groups and labels.
    certified: bool = False
    alarm: str | None = None
    since: str | None = None
    groups: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        if self.alarm is not None:
            groups = f" for {' and '.join(self.groups)}" * bool(self.groups)
            return f"Alarm at batch {self.alarm}{groups}. It likely began at batch {self.since}."
        if self.limit is None:
            return "Not watched yet: it waits for outcomes, groups or labels."
        return f"No alarm. The batches so far {'' if self.certified else 'do not '}certify it."


@dataclass(frozen=True, repr=False)
class MonitorStatus:
    """What `Monitor.update` gives. Print it, or pass it to `make_report`.

    Attributes
    ----------
    alarm, certified : bool
        Whether any constraint has raised an alarm, and whether the batches certify every one.
    constraints : tuple
        For each, its `values` by batch and whether it is `certified`; or the batch that raised
        its `alarm`, the batch `since` which it is likely to have been broken, and the `groups`.
    batches : dict
        The number of rows in each batch, by its id, in order.
    """

    alarm: bool
    certified: bool
    delta: float
    constraints: tuple[Watch, ...]
    batches: dict[str, int]

    @property
    def promise(self) -> str:
        """What an alarm and a certification rest on."""
        return (
            "While every batch's population meets the constraints, the chance of ever raising an "
            f"alarm is at most {100 * self.delta:g}%. Certifying assumes one population throughout."
        )

    def to_json(self) -> str:
        """The status as JSON, with the same field names."""
        return json.dumps(asdict(self) | {"promise": self.promise}, indent=2, allow_nan=False)

    def __repr__(self) -> str:
        lines = [f"{'ALARM' if self.alarm else 'NO ALARM'} (batches: {len(self.batches):,})", ""]
        for watch in self.constraints:
            lines += [watch.text, f"  {watch.verdict}"]
            for batch, value in [*zip(self.batches, watch.values, strict=False)][-1:]:
                sign, limit = 1 if watch.operator == "<=" else -1, watch.limit
                past = value is not None and limit is not None and sign * value > sign * limit
                luck = ", which chance can explain" * (past and watch.alarm is None)
                lines.append(f"  Observed in batch {batch}: {number(value)}{luck}.")
        return "\n".join(map(printable, [*lines, "", *textwrap.wrap(self.promise, 96)]))
