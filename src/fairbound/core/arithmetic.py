"""Evaluate a tree on numbers or on intervals. Both work elementwise on arrays.

NaN means "may be undefined". It spreads to the root, where it can never count as a pass.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from fairbound.core.types import Node, Operation, Variable, variables

Interval: TypeAlias = tuple[Any, Any]

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: sum(terms),
    "-": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "min": lambda *terms: reduce(np.minimum, terms),
    "max": lambda *terms: reduce(np.maximum, terms),
}
_INCREASING = ("+", "exp", "log", "min", "max")


def evaluate(node: Node, means: Mapping[Variable, Any]) -> Any:
    """The tree's value, given each base variable's."""

    def value(node: Node) -> Any:
        if isinstance(node, Operation):
            return _FUNCTIONS[node.name](*map(value, node.operands))
        return means[node] if isinstance(node, Variable) else node

    with np.errstate(all="ignore"):
        return value(node)


def magnitude(node: Node) -> float:
    """The largest weight or constant that multiplying out the tree's numbers could give."""
    if not isinstance(node, Operation):
        return 1.0 if isinstance(node, Variable) else abs(node)
    sizes = [magnitude(operand) for operand in node.operands]
    if node.name == "*":
        return max(*sizes, sizes[0] * sizes[1])
    if node.name == "/":
        return max(*sizes, sizes[0] / (sizes[1] or 1.0))
    return max(sizes)


def enclose(node: Node, intervals: Mapping[Variable, Interval]) -> Interval:
    """An interval that holds the tree's value. A variable not given ranges over its limits."""
    if isinstance(node, Variable):
        return intervals.get(node, node.limits)
    if not isinstance(node, Operation):
        return node, node
    parts = [enclose(operand, intervals) for operand in node.operands]
    with np.errstate(all="ignore"):
        if node.name in _INCREASING:
            low, high = (_FUNCTIONS[node.name](*ends) for ends in zip(*parts, strict=True))
            return low, np.where(np.isnan(low), np.nan, high)
        if node.name == "**":
            return _power(parts[0], node.operands[1], parts[1])
        if node.name in ("*", "/"):
            return _product(*parts) if node.name == "*" else _quotient(*parts)
        return _absolute(*parts) if node.name == "abs" else (-parts[0][1], -parts[0][0])


def _absolute(x: Interval) -> Interval:
    return np.maximum(np.maximum(x[0], -x[1]), 0.0), np.maximum(-x[0], x[1])


def _product(x: Interval, y: Interval) -> Interval:
    # An infinite end stands for finite values without bound, so zero times it is zero.
    corners = [
        np.where(((a == 0) & np.isinf(b)) | (np.isinf(a) & (b == 0)), 0.0, np.multiply(a, b))
        for a in x
        for b in y
    ]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _quotient(x: Interval, y: Interval) -> Interval:
    # A divisor that reaches zero from above is allowed, unless that could make 0/0.
    defined = (y[0] > 0) | (y[1] < 0) | ((y[0] == 0) & (y[1] > 0) & ((x[0] > 0) | (x[1] < 0)))
    low, high = _product(x, (np.divide(1.0, y[1]), np.divide(1.0, y[0] + 0.0)))
    return np.where(defined, low, np.nan), np.where(defined, high, np.nan)


def _power(x: Interval, exponent: Node, y: Interval) -> Interval:
    if not isinstance(exponent, float):
        low, high = _product((np.log(x[0]), np.log(x[1])), y)
        return np.where(x[0] > 0, np.exp(low), np.nan), np.where(x[0] > 0, np.exp(high), np.nan)
    if exponent < 0:
        return _quotient((1.0, 1.0), _power(x, -exponent, y))
    low, high = (np.power(end, exponent) for end in (_absolute(x) if exponent % 2 == 0 else x))
    undefined = np.isnan(low) | np.isnan(x[0])
    return np.where(undefined, np.nan, low), np.where(undefined, np.nan, high)


def ends_read(node: Node) -> dict[Variable, set[int]]:
    """Which ends of each variable's interval (-1 low, 1 high) the tree's upper end depends on.

    This only saves delta. An end that is not read stays at the variable's own limit, so a
    mistake here could loosen a bound but never break it.
    """
    ends: dict[Variable, set[int]] = {variable: set() for variable in variables(node)}

    def visit(node: Node, wanted: set[int]) -> None:
        if isinstance(node, Variable):
            ends[node] |= wanted
        elif isinstance(node, Operation):
            for operand, slope in zip(node.operands, _slopes(node), strict=True):
                visit(operand, {end * slope for end in wanted} if slope else {-1, 1})

    visit(node, {1})
    return ends


def _sign(node: Node) -> int:
    """1 if the node is never negative, -1 if never positive, and otherwise 0."""
    low, high = enclose(node, {})
    return 1 if low >= 0 else -1 if high <= 0 else 0


def _slopes(node: Operation) -> list[int]:
    """For each operand: 1 if the result rises with it, -1 if it falls, 0 if it may do either."""
    if node.name == "log":
        return [max(_sign(node.operands[0]), 0)]  # Else the low end must show that it is defined.
    if node.name in _INCREASING:
        return [1] * len(node.operands)
    if node.name == "-":
        return [-1]
    first, last = _sign(node.operands[0]), _sign(node.operands[-1])
    by_sign = {"abs": [first], "*": [last, first], "/": [last, -first * max(last, 0)]}
    if node.name in by_sign:
        return by_sign[node.name]
    base, exponent = node.operands
    if isinstance(base, float) and base > 0:
        return [0, 1 if base >= 1 else -1]
    return [last if first > 0 and isinstance(exponent, float) else 0, 0]
