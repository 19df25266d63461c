"""Say in words, and in the user's own labels, what a constraint measures."""

from collections.abc import Callable
from typing import TypeAlias

from fairbound.core.types import Rate
from fairbound.language.groups import LISTS
from fairbound.language.measures import MEASURES
from fairbound.language.parser import Call, Reference, Spread, Syntax

Classes: TypeAlias = Callable[[Reference], list[str]]

_SPREADS = {
    "gap": "the largest difference between two groups ({}) in {}",
    "ratio": "the smallest ratio between two groups ({}) in {}",
    "highest": "the highest that any group ({}) has for {}",
    "lowest": "the lowest that any group ({}) has for {}",
}
_OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "divided by", "**": "to the power of"}
_FUNCTIONS = {"abs": "the absolute value of", "exp": "e to the power of", "log": "the logarithm of"}


def describe(node: Syntax, classes: Classes) -> str:
    """Describe a node. `classes` names the classes that a measure is about."""
    match node:
        case Reference():
            return _measure(node, classes) + (f" for {_rows(node)}" if node.clauses else "")
        case Spread(form, inner):
            return _SPREADS[form].format(_grouping(node), _operand(inner, classes))
        # These three usual ways to compare groups would read badly operator by operator.
        case Call("abs", [Call("+", [a, Call("-", [b])])]):
            return f"the difference, either way, between {_compared(a, b, classes)}"
        case Call("min", [Call("/", [a, b]), Call("/", [c, d])]) if _mirrored(classes, a, b, c, d):
            return f"the smaller ratio, either way, between {_compared(a, b, classes)}"
        case Call("max", [Spread("gap") as a, Spread("gap") as b]) if _grouping(a) == _grouping(b):
            return f"{describe(a, classes)}, or in {_operand(b.inner, classes)}"
        case Call("min" | "max" as name, operands):
            parts = "; ".join(describe(operand, classes) for operand in operands)
            return f"the {'smallest' if name == 'min' else 'largest'} of ({parts})"
        case Call(name, [operand]):
            return f"{(_FUNCTIONS | _OPERATORS)[name]} {_operand(operand, classes)}"
        case Call("+", terms) if all(_signed("+", term)[0] == "+" for term in terms[1:]):
            return f"the sum of {' and '.join(_operand(term, classes) for term in terms)}"
        case Call(name, terms):
            signed = (_signed(name, term) for term in terms[1:])
            rest = (f" {_OPERATORS[sign]} {_operand(term, classes)}" for sign, term in signed)
            return _operand(terms[0], classes) + "".join(rest)
    return f"{node:g}"


def _operand(node: Syntax, classes: Classes) -> str:
    """Bracketed where the words around it could be read as part of it."""
    words = describe(node, classes)
    compound = node.name == "MED_MF" if isinstance(node, Reference) else not isinstance(node, float)
    return f"({words})" if compound else words


def _compared(first: Syntax, second: Syntax, classes: Classes) -> str:
    """Two values, with their measure named once if they differ only by group."""
    if isinstance(first, Reference) and isinstance(second, Reference):
        measure = _measure(first, classes)
        if measure == _measure(second, classes):
            return f"{_rows(first)} and {_rows(second)} in {measure}"
    return f"{_operand(first, classes)} and {_operand(second, classes)}"


def _mirrored(classes: Classes, *sides: Syntax) -> bool:
    words = [describe(side, classes) for side in sides if isinstance(side, Reference)]
    return len(words) == len(sides) and words == words[::-1]


def _signed(operator: str, term: Syntax) -> tuple[str, Syntax]:
    """Adding a negated term is subtracting it."""
    if operator == "+" and isinstance(term, Call) and term.name == "-":
        return "-", term.operands[0]
    return operator, term


def _measure(reference: Reference, classes: Classes) -> str:
    if reference.name not in MEASURES:
        return f"the mean of {reference.name}"
    measure = MEASURES[reference.name]
    words, named = measure.words, classes(reference)
    if named and "{" not in words:
        words += " for {0} against the rest" if isinstance(measure, Rate) else " (in {0})"
    return f"the {words.format(*named)}"


def _rows(reference: Reference) -> str:
    flag = "" if reference.short else "=1"
    conditions = (str(c) + ("" if c.operator else flag) for c in reference.clauses)
    return " with ".join(conditions) or "everyone"


def _grouping(spread: Spread) -> str:
    clauses = (str(c) + " or not" * (c.operator not in ("", *LISTS)) for c in spread.clauses)
    return f"by {' and '.join(clauses)}"
