"""Say in words, and in the user's own labels, what a constraint measures."""

from collections.abc import Callable
from typing import TypeAlias

from fairbound.core.tree import Rate
from fairbound.language.groups import LISTS
from fairbound.language.measures import MEASURES
from fairbound.language.syntax import Call, Clause, Reference, Spread, Syntax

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
    if isinstance(node, Reference):
        return _measure(node, classes) + (f" for {_rows(node)}" if node.clauses else "")
    if isinstance(node, Spread):
        return _SPREADS[node.form].format(_grouping(node), _operand(node.inner, classes))
    if not isinstance(node, Call):
        return f"{node:g}"
    return _idiom(node, classes) or _literally(node, classes)


def _idiom(call: Call, classes: Classes) -> str | None:
    """Words for the usual ways to compare groups, which read badly operator by operator."""
    first, *rest = call.operands
    if call.name == "abs" and (pair := _pair(first, "-")):
        return f"the difference, either way, between {_compared(*pair, classes)}"
    if call.name == "+" and all(_negated(term) is None for term in rest):
        return f"the sum of {' and '.join(_operand(term, classes) for term in call.operands)}"
    if len(rest) != 1:
        return None
    (second,) = rest
    if call.name == "min" and (pair := _pair(first, "/")) and (other := _pair(second, "/")):
        words = [describe(side, classes) for side in (*pair, *other) if isinstance(side, Reference)]
        if len(words) == 4 and words == words[::-1]:
            return f"the smaller ratio, either way, between {_compared(*pair, classes)}"
    if call.name == "max" and isinstance(first, Spread) and isinstance(second, Spread):
        gaps = first.form == second.form == "gap"
        if gaps and _grouping(first) == _grouping(second):
            return f"{describe(first, classes)}, or in {_operand(second.inner, classes)}"
    return None


def _literally(call: Call, classes: Classes) -> str:
    if call.name in ("min", "max"):
        parts = "; ".join(describe(operand, classes) for operand in call.operands)
        return f"the {'smallest' if call.name == 'min' else 'largest'} of ({parts})"
    first, *rest = call.operands
    words = _operand(first, classes)
    if not rest:
        return f"{(_FUNCTIONS | _OPERATORS)[call.name]} {words}"
    for operand in rest:
        negated = _negated(operand) if call.name == "+" else None
        name, term = (call.name, operand) if negated is None else ("-", negated)
        words += f" {_OPERATORS[name]} {_operand(term, classes)}"
    return words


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


def _pair(node: Syntax, operator: str) -> tuple[Syntax, Syntax] | None:
    """The two sides of a plain difference ("-") or quotient ("/")."""
    name = "+" if operator == "-" else operator
    if not isinstance(node, Call) or node.name != name or len(node.operands) != 2:
        return None
    first, second = node.operands
    other = _negated(second) if operator == "-" else second
    return None if other is None else (first, other)


def _negated(node: Syntax) -> Syntax | None:
    return node.operands[0] if isinstance(node, Call) and node.name == "-" else None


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
    conditions = [_clause(c) + ("" if c.operator else flag) for c in reference.clauses]
    return " with ".join(conditions) or "everyone"


def _grouping(spread: Spread) -> str:
    clauses = [
        _clause(clause) + (" or not" if clause.operator not in ("", *LISTS) else "")
        for clause in spread.clauses
    ]
    return f"by {' and '.join(clauses)}"


def _clause(clause: Clause) -> str:
    if clause.operator in LISTS:
        return f"{clause.name} {clause.operator} [{', '.join(clause.literals)}]"
    return clause.name + clause.operator + "".join(clause.literals)
