"""What the options say about a table's columns, before it is read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from fairbound._words import choices
from fairbound.cli._options import Question
from fairbound.inputs.settings import check_meaning, check_settings
from fairbound.language import parse
from fairbound.language.errors import error_at
from fairbound.language.measures import MEASURES, Loss
from fairbound.language.syntax import Call, Clause, Reference, Spread, Statement, Syntax
from fairbound.tables import Metadata, MissingColumn, is_condition

_TASKS = ("classification", "regression")
_BRIDGES = (
    "For a numeric target, use a measure such as gap(Mean_Prediction, sex), or make two classes "
    'with a condition such as --positive ">= 10".',
    "For classes, use a measure such as demographic_parity(sex).",
)


@dataclass(frozen=True, kw_only=True)
class Roles:
    """`texts` are the constraints and the objective. `declared` columns are sensitive too."""

    texts: Sequence[str]
    target: str | None
    positive: str | None = None
    declared: Sequence[str] = ()
    regression: bool = False

    @cached_property
    def _clauses(self) -> list[tuple[str, Clause]]:
        statements = map(parse, self.texts)
        return [(s.text, c) for s in statements for c in _column_clauses(s.left, s.right)]

    @property
    def sensitive(self) -> list[str]:
        """Every sensitive column. The first is the one that `TPR(F)` and `MED_MF` mean."""
        return list(dict.fromkeys([*self.declared, *(c.name for _, c in self._clauses)]))

    @property
    def groups(self) -> list[str]:
        """The sensitive columns that make groups, and so must be filled in."""
        named = [name for text in self.texts for name in parse(text).columns()]
        if None in named and not self.sensitive:
            raise ValueError(
                "A constraint names a group but not its column, as TPR(F) and MED_MF do. Name it "
                "with --sensitive, or write the group in full, as in (TPR | [sex=F])."
            )
        return list(dict.fromkeys(self.sensitive[0] if n is None else n for n in named))

    @property
    def amounts(self) -> list[str]:
        """The target and group columns that are read as numbers."""
        found = [c.name for _, c in self._clauses if c.operator.startswith(("<", ">"))]
        if self.target is not None and (self.regression or is_condition(self.positive)):
            found.append(self.target)
        return list(dict.fromkeys(found))

    @property
    def labels(self) -> list[str]:
        """The target and group columns that are read as written."""
        needed = (self.target, *self.groups)
        return [name for name in needed if name is not None and name not in self.amounts]

    @contextmanager
    def pointing(self) -> Iterator[None]:
        """Show where a constraint names a column that the file lacks."""
        try:
            yield
        except MissingColumn as error:
            for text, clause in self._clauses:
                if clause.name == error.name:
                    fix = choices(clause.name, error.columns)
                    message = f"There is no column {clause.name!r}. {fix}"
                    raise error_at(text, clause.at, message) from None
            raise


def settle_roles(
    question: Question, metadata: Metadata | None, minimize: str | None = None
) -> Roles:
    """Check the options against each other, and fill in what they leave to the metadata."""
    settings = check_settings(
        **question.settings(), randomized=question.randomized, measures=None, minimize=minimize
    )
    regression = _is_regression(question, settings.everything, metadata)
    for_classes = {"--positive": question.positive is not None, "--randomized": question.randomized}
    for name, typed in (for_classes if regression else {"--y-range": question.y_range}).items():
        if typed:
            raise ValueError(
                f"{name} is for {_TASKS[not regression]}, and this is {_TASKS[regression]}. Leave "
                f"it out, or change the measures. {_BRIDGES[regression]}"
            )
    if not regression:
        check_meaning(settings, question.positive)
    return Roles(
        texts=[statement.text for statement in settings.everything],
        target=metadata.target if metadata and question.target is None else question.target,
        positive=question.positive,
        declared=[*(question.sensitive or ()), *(metadata.sensitive if metadata else ())],
        regression=regression,
    )


def _is_regression(
    question: Question, statements: Sequence[Statement], metadata: Metadata | None
) -> bool:
    if question.task is not None:
        if question.task not in _TASKS:
            raise ValueError(
                f"There is no --task {question.task!r}. {choices(question.task, _TASKS)}"
            )
        return question.task == "regression"
    names = {reference.name for s in statements for reference in s.references()}
    kinds = {isinstance(MEASURES[name], Loss) for name in names & MEASURES.keys()}
    if len(kinds) == 1:
        return kinds.pop()
    if question.positive is not None:
        return False
    return question.y_range is not None or (metadata is not None and metadata.task == "regression")


def _column_clauses(*nodes: Syntax) -> Iterator[Clause]:
    for node in nodes:
        if isinstance(node, Call):
            yield from _column_clauses(*node.operands)
        elif isinstance(node, Spread):
            yield from (*node.clauses, *_column_clauses(node.inner))
        elif isinstance(node, Reference):
            yield from (clause for clause in node.clauses if clause.operator or not node.short)
