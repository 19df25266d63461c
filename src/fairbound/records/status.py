"""What a monitor has found so far, as plain data that prints itself."""

import json
import textwrap
from dataclasses import asdict, dataclass

from fairbound.words import number, printable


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
