"""Look up a statement's measures, classes and groups, and spell out the all-group forms."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from fairbound.core import types
from fairbound.core.arithmetic import evaluate
from fairbound.core.types import Group, Loss, Node, Operation, Rate, Return, Variable
from fairbound.errors import ConstraintError
from fairbound.language.describe import describe
from fairbound.language.groups import Profiles
from fairbound.language.lookup import BANDING, GroupFinder, find
from fairbound.language.measures import MEASURES, Measure
from fairbound.language.parser import NAMED_FORMS, Call, Place, Reference, Spread, Statement, Syntax
from fairbound.words import choices, listing

MAX_NODES = 100_000


def class_words(target: str | None, label: Any) -> str:
    """A class as the user would say it. A label such as ">= 3" is a comparison already."""
    if not target:
        return f"'{label}'"
    return f"{target} {label}" if re.match(r"([<>]=?|!=) ", str(label)) else f"{target} = {label}"


@dataclass(frozen=True)
class Target(types.Domain):
    """What is predicted, as far as the names in a constraint depend on it."""

    name: str | None = None
    positive: int | None = None
    measures: Mapping[str, Measure] = field(default_factory=dict)
    unlabelled: int = 0  # Rows that have no label.
    returns: Mapping[str, types.Limits] = field(
        default_factory=dict
    )  # By column of a log's rewards.

    kind: ClassVar[str]
    measure_type: ClassVar[type[Rate | Loss | Return]]

    def takes(self, measure: Any) -> bool:
        return isinstance(measure, self.measure_type | Measure)

    def words(self, code: int) -> str:
        return class_words(self.name, (self.classes or ())[code])


class Resolver:
    """Resolves statements against one table, making each distinct variable once."""

    def __init__(self, profiles: Profiles, target: Target) -> None:
        self.target = target
        self.groups = GroupFinder(profiles)
        self._made: dict[tuple[str, tuple[int, ...], Group, bool], Variable] = {}
        self._nodes = 0

    def constraint(self, statement: Statement) -> types.Constraint:
        """Resolve a statement. A constant side becomes the limit."""
        self._nodes = 0
        left = self._node(statement.left, self.groups.everyone)
        right = self._node(statement.right, self.groups.everyone)
        if isinstance(left, float) and isinstance(right, float):
            message = f"{statement.text!r} has no measure in it, such as PR or ERR."
            raise ConstraintError("syntax", message)
        sign = -1 if statement.operator == ">=" else 1
        first, second = (describe(s, self._class_words) for s in (statement.left, statement.right))
        if isinstance(right, float):
            return types.Constraint(statement.text, left, sign, right, first)
        if isinstance(left, float):
            return types.Constraint(statement.text, right, -sign, left, second)
        meaning = f"({first}) minus ({second})"
        return types.Constraint(statement.text, _difference(left, right), sign, 0.0, meaning)

    def _node(self, syntax: Syntax, within: Group) -> Node:
        if isinstance(syntax, Reference):
            return self._reference(syntax, within)
        if isinstance(syntax, Spread):
            return self._spread(syntax, within)
        if not isinstance(syntax, Call):
            return syntax
        operands = tuple(self._node(operand, within) for operand in syntax.operands)
        self._count(len(operands), syntax.at)
        node = Operation(syntax.name, operands)
        if syntax.name == "/" and operands[1] == 0:
            raise syntax.at.error("This divides by zero.")
        if not all(isinstance(operand, float) for operand in operands):
            return node
        value = float(evaluate(node, {}))
        if not math.isfinite(value):
            raise syntax.at.error(f"This comes to {value}, which is not a finite number.")
        return value

    def _count(self, nodes: int, at: Place) -> None:
        self._nodes += nodes
        if self._nodes > MAX_NODES:
            message = f"Spelled out, this has more than {MAX_NODES:,} terms, the limit. {BANDING}"
            raise at.error(message, "past-limit")

    def _spread(self, spread: Spread, within: Group) -> Node:
        parts = self.groups.every(spread.clauses)
        groups = [self.groups.group(*within.conditions, *part.conditions) for part in parts]
        before = self._nodes
        values = tuple(self._node(spread.inner, group) for group in groups)
        if isinstance(values[0], float):
            raise spread.at.error(f"{spread.form}(...) needs a measure first, such as PR.")
        if spread.form in ("highest", "lowest"):
            return Operation("max" if spread.form == "highest" else "min", values)
        # Each value stands in two pairs with each other one, and later passes walk every pair.
        self._count((self._nodes - before) * 2 * (len(groups) - 1), spread.at)
        pairs = itertools.permutations(values, 2)
        if spread.form == "gap":
            return Operation("max", tuple(_difference(a, b) for a, b in pairs))
        return Operation("min", tuple(Operation("/", pair) for pair in pairs))

    def _reference(self, reference: Reference, within: Group) -> Node:
        self._count(1, reference.at)
        classes = self._classes(reference)
        named = self.groups.named(reference.clauses, short=reference.short)
        conditions = (*within.conditions, *named.conditions)
        if reference.name != "MED_MF":
            return self._variable(reference.name, classes, self.groups.group(*conditions))
        first = self.groups.first_is_one(reference.at)
        groups = (self.groups.group(*conditions, side) for side in (first, first.opposite()))
        return _difference(*(self._variable("Mean_Error", (), group) for group in groups))

    def _measure(self, reference: Reference) -> Rate | Loss | Return | Measure:
        name, target = reference.name, self.target
        known: dict[str, Rate | Loss | Return | Measure] = {**MEASURES, **target.measures}
        usable = [n for n, m in known.items() if target.takes(m)]
        if name not in known:
            fix = choices(name, [*(NAMED_FORMS if "PR" in usable else ()), *usable])
            raise reference.at.error(f"There is no measure or function {name!r}. {fix}")
        if name not in usable:
            raise reference.at.error(f"{name} is not for {target.kind}. {choices('', usable)}")
        return known[name]

    def _classes(self, reference: Reference) -> tuple[int, ...]:
        """The codes of the classes that a measure is about, or of its column of rewards."""
        measure, name, at = self._measure(reference), reference.name, reference.at
        if isinstance(measure, Return) and len(reference.classes) == 1:
            names, [literal] = list(self.target.returns), reference.classes
            by_place = literal not in names and literal in map(str, range(len(names)))
            return (int(literal) if by_place else find(literal, names, at=at, where="a reward"),)
        counts = measure.classes if isinstance(measure, Rate) else (0,)
        labels = self.target.classes or ()
        if len(reference.classes) in counts:
            return tuple(find(x, labels, at=at, where="a class") for x in reference.classes)
        if reference.classes or counts != (1,):
            form = name + ("", "_[k]", "_[i,j]")[counts[-1]]
            raise at.error(f"{name} takes {counts[-1]} class(es). Write {form}.")
        if self.target.positive is None:
            fix = f"Write {name}_[{labels[-1]}], or set `pos_label` to the class meant."
            raise at.error(f"{name} needs a class, as the labels are {listing(labels)}. {fix}")
        return (self.target.positive,)

    def _class_words(self, reference: Reference) -> list[str]:
        if isinstance(self._measure(reference), Return):
            return [list(self.target.returns)[code] for code in self._classes(reference)]
        return [self.target.words(code) for code in self._classes(reference)]

    def _variable(
        self, name: str, classes: tuple[int, ...], group: Group, labelled: bool = False
    ) -> Variable:
        measure = MEASURES.get(name)
        # Both terms of a quotient must have the same rows.
        labelled |= (measure or self.target.measures[name]).reads_labels
        key = name, classes, group, labelled and self.target.unlabelled > 0
        if key in self._made:
            return self._made[key]
        scope, quotient, limits, text = None, None, (0.0, 1.0), name
        if measure is None:
            limits = self.target.measures[name].limits
        elif isinstance(measure, Loss):
            limits = measure.limits(self.target.limits, self.target.limits)
        elif isinstance(measure, Return):
            measure = replace(measure, kind=sum(classes))
            column, (low, high) = list(self.target.returns.items())[measure.kind]
            limits = (low - high, high - low) if measure.new and measure.logged else (low, high)
            if classes:
                words = f"{measure.words} (in {column.replace('{', '{{').replace('}', '}}')})"
                measure, text, classes = replace(measure, words=words), f"{name}_[{column}]", ()
        else:
            if measure.among:
                scope = types.Scope(measure.among[0], classes[0], measure.among[1])
            if measure.quotient:
                above, below = (self._variable(n, classes, group, True) for n in measure.quotient)
                quotient = above, below
        if classes not in ((), (self.target.positive,)):
            labels = self.target.classes or ()
            text += f"_[{', '.join(str(labels[code]) for code in classes)}]"
        if group.conditions:
            text = f"({text} | [{group}])"
        rows = types.RowSet(group, scope, key[-1])
        self._made[key] = Variable(name, measure, classes, rows, limits, text, quotient)
        return self._made[key]


def _difference(left: Node, right: Node) -> Operation:
    return Operation("+", (left, Operation("-", (right,))))
