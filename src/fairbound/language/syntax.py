"""A constraint as written, before any name in it is looked up."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from fairbound.errors import ConstraintError
from fairbound.language.groups import clause_text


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


def error_at(code: str, text: str, at: Place, message: str) -> ConstraintError:
    return at.error(message, code)
