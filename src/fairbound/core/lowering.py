"""Rewrite a tree as ANDs and ORs of atoms, each linear in means or a ratio of two such."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from fairbound.core.types import Node, RowSet, Variable

MAX_ATOMS = 20_000

Leaf = TypeVar("Leaf")


class NotLinear(Exception):
    """The tree has no form in atoms, so interval arithmetic must bound it."""


class TooManyAtoms(Exception):
    """The tree lowers to more atoms than the limit, which is the argument."""


class Term(NamedTuple):
    """A weighted sum, row by row, of variables that share one conditioning set."""

    rows: RowSet
    weights: tuple[tuple[Variable, float], ...]

    @classmethod
    def of(cls, variable: Variable) -> "Term":
        return cls(variable.rows, ((variable, 1.0),))


@dataclass(frozen=True)
class Linear:
    """`constant + sum of weight * variable`. A zero weight stays, so the sets never change."""

    weights: dict[Variable, float] = field(default_factory=dict)
    constant: float = 0.0

    def __add__(self, other: "Linear") -> "Linear":
        sums = {v: self.weights.get(v, 0.0) + w for v, w in other.weights.items()}
        return Linear(self.weights | sums, self.constant + other.constant)

    def __mul__(self, factor: float) -> "Linear":
        return Linear({v: w * factor for v, w in self.weights.items()}, self.constant * factor)

    def term(self, rows: RowSet) -> Term:
        """The part of the sum that is taken over one set."""
        return Term(rows, tuple([(v, w) for v, w in self.weights.items() if v.rows == rows]))

    def lowest(self) -> float:
        return self.constant + sum(v.limits[w < 0] * w for v, w in self.weights.items() if w)


ONE = Linear(constant=1.0)


class Ratio(NamedTuple):
    """`above / below`, where `below` cannot be negative. It is `ONE` for a plain sum."""

    above: Linear
    below: Linear = ONE

    def minus(self, limit: float) -> Linear:
        """The sum that is negative only where the ratio is under `limit`; so 0/0 never is."""
        return self.above + self.below * -limit


@dataclass(frozen=True)
class Junction(Generic[Leaf]):
    """The max of its children, under a limit if `every` one is; or the min, if any one is."""

    every: bool
    children: tuple["Junction[Leaf] | Leaf", ...]


Formula: TypeAlias = Junction[Leaf] | Leaf
Ratios: TypeAlias = Formula[Ratio]


def leaves(formula: Formula[Any]) -> Iterator[Any]:
    if isinstance(formula, Junction):
        for child in formula.children:
            yield from leaves(child)
    else:
        yield formula


def lower(node: Node) -> Ratios:
    """Rewrite a tree as maxima and minima of ratios, with the same value."""
    return _map(_lower(node), _unfold_rate_among_decisions)


def _lower(node: Node) -> Ratios:
    if isinstance(node, float | int):
        return Ratio(Linear(constant=node))
    if isinstance(node, Variable):
        if node.tail:
            raise NotLinear
        return Ratio(Linear({node: 1.0}))
    parts = [_lower(operand) for operand in node.operands]
    first, last = node.operands[0], node.operands[-1]
    if node.name in ("max", "min"):
        return _join(node.name == "max", parts)
    if node.name == "abs":
        return _join(True, [parts[0], _scale(parts[0], -1.0)])
    if node.name == "-":
        return _scale(parts[0], -1.0)
    if node.name == "+":
        return reduce(_add, parts)
    if node.name == "*" and isinstance(first, float):
        return _scale(parts[1], first)
    if node.name in ("*", "/") and isinstance(last, float):
        return _scale(parts[0], last if node.name == "*" else 1 / last)
    if node.name == "/":
        return _divide(*parts)
    raise NotLinear


def _size(formula: Ratios) -> int:
    return sum(1 for _ in leaves(formula))


def _join(every: bool, parts: list[Ratios]) -> Ratios:
    """A branch, with children of its own kind flattened into it."""
    children: list[Ratios] = []
    for part in parts:
        children += part.children if isinstance(part, Junction) and part.every == every else [part]
    branch: Ratios = Junction(every, tuple(children))
    if len(children) > 2 and _size(branch) > MAX_ATOMS:
        raise TooManyAtoms(MAX_ATOMS)
    return branch


def _map(formula: Ratios, change: Callable[[Ratio], Ratios], *, flip: bool = False) -> Ratios:
    if isinstance(formula, Ratio):
        return change(formula)
    return _join(formula.every != flip, [_map(c, change, flip=flip) for c in formula.children])


def _scale(formula: Ratios, factor: float) -> Ratios:
    return _map(formula, lambda leaf: Ratio(leaf.above * factor, leaf.below), flip=factor < 0)


def _add(left: Ratios, right: Ratios) -> Ratios:
    if _size(left) * _size(right) > MAX_ATOMS:
        raise TooManyAtoms(MAX_ATOMS)
    return _map(left, lambda a: _map(right, lambda b: _add_ratios(a, b)))


def _add_ratios(a: Ratio, b: Ratio) -> Ratio:
    if a.below == b.below:
        return Ratio(a.above + b.above, a.below)
    for ratio, other in ((a, b), (b, a)):
        if other.below is ONE and not other.above.weights:
            return Ratio(ratio.minus(-other.above.constant), ratio.below)
    raise NotLinear


def _divide(above: Ratios, below: Ratios) -> Ratios:
    # Multiplying through by a divisor that could be negative would flip the comparison.
    if not isinstance(below, Ratio) or below.below is not ONE or not below.above.lowest() >= 0:
        raise NotLinear
    if any(leaf.below is not ONE for leaf in leaves(above)):
        raise NotLinear
    return _map(above, lambda leaf: Ratio(leaf.above, below.above))


def _unfold_rate_among_decisions(leaf: Ratio) -> Ratio:
    """A lone PPV is TP / PR over the whole group, which needs no decisions to be drawn."""
    numbers = [leaf.above.constant, *leaf.above.weights.values(), *leaf.below.weights.values()]
    if not all(map(math.isfinite, numbers)):
        raise NotLinear
    if leaf.below is ONE and len(leaf.above.weights) == 1:
        [(variable, weight)] = leaf.above.weights.items()
        if variable.quotient:
            hits, decided = variable.quotient
            return Ratio(Linear({hits: weight, decided: leaf.above.constant}), Linear({decided: 1}))
    return leaf
