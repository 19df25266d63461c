"""The types of the core: arrays, measures, sets of rows, and resolved constraints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = Array | None  # How often each value occurs, unless all do once.
Limits: TypeAlias = tuple[float, float]
TAIL = 0.1  # The share of rows that CVaRSQE averages.


@dataclass(frozen=True)
class Domain:
    """What a label can be: one of `classes` or, where that is None, a number within `limits`."""

    classes: Sequence[Any] | None = None
    limits: Limits = (-np.inf, np.inf)


@dataclass(frozen=True)
class Rate:
    """A classification measure.

    `value(label, decision, *classes)` works on class codes. `among` picks the rows whose label,
    or decision, is (True) or is not (False) the first class. A rate among decisions is the
    `quotient` of two plain ones.
    """

    words: str
    value: Callable[..., Any]
    among: tuple[Literal["label", "decision"], bool] | None = None
    classes: tuple[int, ...] = (1,)
    reads_labels: bool = True
    quotient: tuple[str, str] | None = None


@dataclass(frozen=True)
class Loss:
    """A regression measure: `value(label, prediction)`, and its limits given theirs."""

    words: str
    value: Callable[[Array, Array], Array]
    limits: Callable[[Limits, Limits], Limits]
    reads_labels: bool = True
    tail: bool = False


@dataclass(frozen=True)
class Return:
    """A measure of policies: `new` times the new one's return, plus `logged` times the log's."""

    words: str
    new: int
    logged: int
    kind: int = 0  # Which column of rewards.
    reads_labels: bool = True


@dataclass(frozen=True, eq=False)
class Group:
    """The profiles that meet every condition. Equal groups are one object, so identity compares."""

    conditions: tuple[Any, ...]
    mask: Array

    def __str__(self) -> str:
        return ", ".join(map(str, self.conditions)) or "all rows"

    def excludes(self, other: Group) -> bool:
        """Whether the conditions alone, whatever the data, keep a row from being in both."""
        return any(a.excludes(b) for a in self.conditions for b in other.conditions)


class Scope(NamedTuple):
    """The rows whose label, or decision, is (or is not) one class."""

    on: Literal["label", "decision"]
    code: int
    equal: bool

    def holds(self, labels: Array, decisions: Array) -> Array:
        codes = labels if self.on == "label" else decisions
        return np.asarray(codes == self.code if self.equal else codes != self.code)

    def excludes(self, other: Scope) -> bool:
        apart = self.equal != other.equal if self.code == other.code else self.equal & other.equal
        return self.on == other.on and apart


class RowSet(NamedTuple):
    """A conditioning set: the rows of a group that are in scope and, if so marked, `labelled`."""

    group: Group
    scope: Scope | None
    labelled: bool = False

    @property
    def depends_on_decisions(self) -> bool:
        """Whether the rule decides which rows are in the set, as for PPV."""
        return self.scope is not None and self.scope.on == "decision"

    @property
    def widest(self) -> RowSet:
        """The rows that are in the set under some rule."""
        return self._replace(scope=None) if self.depends_on_decisions else self


@dataclass(frozen=True, eq=False)
class Variable:
    """A base variable: one measure over one set. Equal variables are one object."""

    name: str
    measure: Rate | Loss | Return | None  # None is the user's own.
    classes: tuple[int, ...]
    rows: RowSet
    limits: Limits  # Of one row's value, or of a true return, from the definition alone.
    text: str
    quotient: tuple[Variable, Variable] | None = None

    @property
    def tail(self) -> bool:
        """Whether this is the mean of the worst values, and so not a plain mean."""
        return isinstance(self.measure, Loss) and self.measure.tail

    def table(self, size: int) -> tuple[Array, Array]:
        """A rate's value for each label and decision, and which of those pairs are in scope."""
        assert isinstance(self.measure, Rate)
        return _table(self.measure, self.classes, self.rows.scope, size)


@lru_cache(maxsize=256)
def _table(
    rate: Rate, classes: tuple[int, ...], scope: Scope | None, size: int
) -> tuple[Array, Array]:
    labels, decisions = np.indices((size, size))
    values = rate.value(labels, decisions, *classes).astype(float)
    inside = scope.holds(labels, decisions) if scope else np.ones((size, size), bool)
    values.flags.writeable = inside.flags.writeable = False  # Every caller shares them.
    return values, inside


@dataclass(frozen=True, eq=False)
class Operation:
    """One of `+ * / ** abs exp log min max`, or `-`, which negates."""

    name: str
    operands: tuple[Node, ...]


Node: TypeAlias = float | Variable | Operation


def variables(node: Node) -> list[Variable]:
    """The distinct base variables under a node, in order of appearance."""
    if isinstance(node, Operation):
        return list(dict.fromkeys(v for operand in node.operands for v in variables(operand)))
    return [node] if isinstance(node, Variable) else []


@dataclass(frozen=True, eq=False)
class Constraint:
    """`subject <= limit` where `sign` is 1, and `subject >= limit` where it is -1."""

    text: str
    subject: Node
    sign: int
    limit: float
    meaning: str

    @cached_property
    def variables(self) -> list[Variable]:
        return variables(self.subject)
