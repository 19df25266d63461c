"""A constraint as written, before any name in it is looked up. Text is parsed, never evaluated."""

import math
import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

from lark import Lark, Token, Transformer, Tree, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError

from fairbound.errors import ConstraintError
from fairbound.language.groups import clause_text

MAX_LENGTH = 10_000
MAX_DEPTH = 50

NAMED_FORMS = {
    "demographic_parity": ("gap", ["PR"]),
    "disparate_impact": ("ratio", ["PR"]),
    "equal_opportunity": ("gap", ["TPR"]),
    "predictive_equality": ("gap", ["FPR"]),
    "equalized_odds": ("gap", ["TPR", "FPR"]),
    "predictive_parity": ("gap", ["PPV"]),
    "error_rate_parity": ("gap", ["ERR"]),
}

_NESTING = ("sum", "signed", "binary", "brackets", "function", "spread")
_FAVOURING = ("disparate_impact", "equal_opportunity")

_GRAMMAR = r"""
start: sum [COMPARISON sum]
?sum: product (SIGN product)*
?product: signed | product TIMES signed -> binary
?signed: power | SIGN signed
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number
     | "(" sum ")" -> brackets
     | FUNCTION "(" sum ("," sum)* ")" -> function
     | SPREAD "(" sum "," clauses ")" -> spread
     | NAME [literals] ["|" "[" clauses "]"] -> reference
     | NAME [literals] "(" clauses ")" -> short
clauses: clause ("," clause)*
clause: literal [TEST literal] | literal IN literals
literals: "[" literal ("," literal)* "]"
?literal: WORD | QUOTED

COMPARISON: "<=" | ">="
SIGN: "+" | "-"
TIMES: /\*(?!\*)|\//
POWER: "**"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
FUNCTION.2: /(abs|exp|log|min|max)\b/
SPREAD.2: /(gap|ratio|highest|lowest)\b/
NAME: /[^\W\d]\w*/
TEST: /[<>!=]=|[<>=]/
IN.2: /(not\s+)?in(?=\s*\[)/
WORD: /[^\s,()\[\]|<>=!"']+( +(?!(not\s+)?in\s*\[)[^\s,()\[\]|<>=!"']+)*/
QUOTED: /"[^"]*"|'[^']*'/
%ignore /\s+/
"""
_parser = cache(partial(Lark, _GRAMMAR, parser="lalr", maybe_placeholders=True))

_HINTS = {
    "<": "Compare with <= or >=, once. Quote a group name that holds such a sign.",
    "^": "Write a power as **.",
    "%": "Write a share as a fraction, such as 0.1.",
    ",": "Write decimals with a point, and give several constraints as a list.",
}
_HINTS |= dict.fromkeys(">=≤≥", _HINTS["<"])
_EXAMPLE = "A constraint looks like: demographic_parity(sex) <= 0.1"
_BINARY = {"+": "+", "-": "-", "*": "*", "/": "/", "^": "**"}
_TOKEN = re.compile(r"[^\s(]+\([^)]*\)|\S+")


class Place(NamedTuple):
    """A position in a constraint's text."""

    text: str
    at: int

    def error(self, message: str, code: str = "unresolved") -> ConstraintError:
        """An error that shows the constraint with a caret under this place."""
        start = max(0, self.at - 60)
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : self.at + 60])
        return ConstraintError(code, f"{message}\n    {shown}\n    {' ' * (self.at - start)}^")


class Clause(NamedTuple):
    """`sex`, `sex=F`, `age>=40`, `race in [A, B]` or `race not in [C]`."""

    name: str
    operator: str
    literals: tuple[str, ...]
    at: Place

    def __str__(self) -> str:
        return clause_text(self.name, self.operator, self.literals)


class Reference(NamedTuple):
    """A measure among some rows. In `TPR(F)`, which is `short`, a bare name is a value.

    It `favours` where the form that it stands in takes its class to be the favourable outcome.
    """

    name: str
    classes: tuple[str, ...]
    clauses: tuple[Clause, ...]
    at: Place
    short: bool = False
    favours: bool = False


class Spread(NamedTuple):
    """`gap`, `ratio`, `highest` or `lowest` of an expression over the groups that clauses make."""

    form: str
    inner: "Syntax"
    clauses: tuple[Clause, ...]
    at: Place


class Call(NamedTuple):
    """An arithmetic operator or function."""

    name: str
    operands: tuple["Syntax", ...]
    at: Place


Syntax: TypeAlias = float | Reference | Spread | Call
_Words = tuple[str, ...]
_Clauses = tuple[Clause, ...]


class Statement(NamedTuple):
    """A whole constraint. `operator` is "<=", ">=", or empty, which means `<= 0`."""

    text: str
    left: Syntax
    operator: str = ""
    right: Syntax = 0.0

    def references(self) -> list[Reference]:
        return [node for node in _walk(self.left, self.right) if isinstance(node, Reference)]

    def spreads(self) -> list[Spread]:
        return [node for node in _walk(self.left, self.right) if isinstance(node, Spread)]

    def column_clauses(self) -> list[Clause]:
        """The clauses that name a column, and not just a value of the first sensitive one."""
        nodes = (n for n in _walk(self.left, self.right) if isinstance(n, Reference | Spread))
        return [c for n in nodes for c in n.clauses if c.operator or not getattr(n, "short", False)]

    def columns(self) -> list[str | None]:
        """The columns that the statement names. None stands for the first sensitive column."""
        names: list[str | None] = [clause.name for clause in self.column_clauses()]
        for node in self.references():
            if node.name == "MED_MF" or (node.short and not all(c.operator for c in node.clauses)):
                names.append(None)
        return list(dict.fromkeys(names))


def _walk(*nodes: Syntax) -> Iterator[Syntax]:
    for node in nodes:
        yield node
        if isinstance(node, Call):
            yield from _walk(*node.operands)
        elif isinstance(node, Spread):
            yield from _walk(node.inner)


def parse(text: str) -> Statement:
    """Read one constraint, unless it is past the limits on length or nesting."""
    if not isinstance(text, str):
        raise ConstraintError("syntax", f"A constraint must be a string, not {text!r}. {_EXAMPLE}")
    if len(text) > MAX_LENGTH:
        message = f"The constraint has {len(text):,} characters, past the limit of {MAX_LENGTH:,}."
        raise ConstraintError("past-limit", f"{message} Split it, or use gap(...) over all groups.")
    return _parse(text)


@lru_cache(maxsize=256)
def _parse(text: str) -> Statement:
    try:
        if _depth(tree := _parser().parse(text)) > MAX_DEPTH:
            message = f"The constraint is nested more than {MAX_DEPTH} levels deep. Simplify it."
            raise Place(text, 0).error(message, "past-limit")
        return _Builder(text).transform(tree)
    except VisitError as error:
        raise error.orig_exc from None
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            message = f"The constraint ends early: a value or a bracket is missing. {_EXAMPLE}"
            raise Place(text, len(text.rstrip())).error(message, "syntax") from None
        at = error.pos_in_stream or 0
        message = f"The constraint cannot be read at {text[at]!r}. {_HINTS.get(text[at], _EXAMPLE)}"
        raise Place(text, at).error(message, "syntax") from None


def _unquote(token: Token) -> str:
    return token[1:-1] if token.type == "QUOTED" else str(token)


def _depth(tree: Tree[Token]) -> int:
    depths: dict[int, int] = {}
    for node in tree.iter_subtrees():  # From the leaves up, with no recursion.
        below = max((depths.get(id(child), 0) for child in node.children), default=0)
        depths[id(node)] = below + (node.data in _NESTING)
    return depths[id(tree)]


@v_args(inline=True)
class _Builder(Transformer[Token, Statement]):
    """One method per rule of the grammar."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def _at(self, token: Token) -> Place:
        return Place(self.text, token.start_pos or 0)

    def start(self, left: Syntax, operator: Token | None, right: Syntax | None) -> Statement:
        return Statement(self.text, left, str(operator or ""), 0.0 if right is None else right)

    def sum(self, first: Syntax, *rest: Any) -> Syntax:
        return Call("+", (first, *map(self.signed, rest[::2], rest[1::2])), self._at(rest[0]))

    def signed(self, sign: Token, operand: Syntax) -> Syntax:
        return Call("-", (operand,), self._at(sign)) if sign == "-" else operand

    def binary(self, left: Syntax, operator: Token, right: Syntax) -> Syntax:
        return Call(str(operator), (left, right), self._at(operator))

    def brackets(self, inner: Syntax) -> Syntax:
        return inner

    def number(self, token: Token) -> float:
        if not math.isfinite(float(token)):
            raise self._at(token).error("This number is too large.", "past-limit")
        return float(token)

    def function(self, name: Token, *operands: Syntax) -> Syntax:
        several = name in ("min", "max")
        if several != (len(operands) > 1):
            wanted = "two or more values" if several else "one value"
            raise self._at(name).error(f"{name}(...) takes {wanted}.", "syntax")
        return Call(str(name), operands, self._at(name))

    def spread(self, form: Token, inner: Syntax, clauses: _Clauses) -> Syntax:
        return Spread(str(form), inner, clauses, self._at(form))

    def reference(self, name: Token, classes: _Words | None, clauses: _Clauses | None) -> Syntax:
        if name == "e" and not classes and not clauses:
            return math.e
        if name in NAMED_FORMS:
            raise self._at(name).error(f"{name} needs a column, as in {name}(sex).", "syntax")
        return Reference(_stem(name, classes), classes or (), clauses or (), self._at(name))

    def short(self, name: Token, classes: _Words | None, clauses: _Clauses) -> Syntax:
        stem, at = _stem(name, classes), self._at(name)
        if stem not in NAMED_FORMS:
            return Reference(stem, classes or (), clauses, at, short=True)
        form, measures = NAMED_FORMS[stem]
        rates = (Reference(m, classes or (), (), at, favours=stem in _FAVOURING) for m in measures)
        spreads = [Spread(form, rate, clauses, at) for rate in rates]
        return spreads[0] if len(spreads) == 1 else Call("max", tuple(spreads), at)

    def clauses(self, *clauses: Clause) -> _Clauses:
        return clauses

    def clause(self, name: Token, operator: Token | None, value: Any) -> Clause:
        literals = (_unquote(value),) if isinstance(value, Token) else value or ()
        test = "=" if operator == "==" else " ".join((operator or "").split())
        return Clause(_unquote(name), test, literals, self._at(name))

    def literals(self, *tokens: Token) -> _Words:
        return tuple(map(_unquote, tokens))


def _stem(name: Token, classes: _Words | None) -> str:
    return name.removesuffix("_") if classes else str(name)


def from_postfix(text: str) -> str:
    """Rewrite a postfix constraint as an infix expression, which it holds at or below 0.

    Parameters
    ----------
    text : str
        Numbers, measures such as ``TP(1)`` and the operators ``+ - * / ^ abs``, spaced apart.

    Examples
    --------
    >>> from_postfix("TP(1) TP(0) - abs 0.1 -")
    'abs(TP(1) - TP(0)) - 0.1'
    """
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        parse(text)  # Raises the same refusal as for infix text.
    stack: list[tuple[str, bool]] = []  # Each expression, and whether it needs brackets.
    for match in _TOKEN.finditer(text):
        token = match[0]
        needed = 2 if token in _BINARY else int(token == "abs")
        if len(stack) < needed:
            message = f"{token!r} needs {needed} value(s) before it, and has {len(stack)}."
            raise Place(text, match.start()).error(message, "syntax")
        if token in _BINARY:
            right, left = (f"({x})" if loose else x for x, loose in (stack.pop(), stack.pop()))
            stack.append((f"{left} {_BINARY[token]} {right}", True))
        elif token == "abs":
            stack.append((f"abs({stack.pop()[0]})", False))
        else:
            stack.append((token, any(sign in token for sign in "+-*/")))
    if len(stack) != 1:
        message = f"A postfix constraint must leave one value, and this leaves {len(stack)}."
        raise Place(text, len(text)).error(message, "syntax")
    return parse(stack[0][0]).text
