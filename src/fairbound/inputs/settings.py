"""Check the settings that fits and audits share."""

import numbers
import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbound._words import listing
from fairbound.bounds import Inequality, check_delta, get_inequality
from fairbound.language.errors import error_at
from fairbound.language.measures import Measure, check_measures
from fairbound.language.parser import parse
from fairbound.language.syntax import Statement

MAX_CONSTRAINTS = 1000


@dataclass(frozen=True)
class Settings:
    """What is to be certified, and by which test."""

    statements: tuple[Statement, ...]
    deltas: tuple[float, ...]
    objective: Statement | None
    inequality: Inequality
    safety_test: str
    randomized: bool
    measures: Mapping[str, Measure]  # Those that a constraint or the objective names.
    seed: int

    @property
    def everything(self) -> tuple[Statement, ...]:
        return (*self.statements, self.objective) if self.objective else self.statements

    def columns(self) -> list[str | None]:
        """The columns named. None stands for the first sensitive column."""
        return list(dict.fromkeys(c for statement in self.everything for c in statement.columns()))


def check_settings(
    *,
    constraints: str | Iterable[str] | None,
    delta: Any,
    inequality: str,
    safety_test: str,
    randomized: bool,
    measures: Mapping[str, Measure] | None,
    random_state: int | None,
    minimize: str | None = None,
) -> Settings:
    texts = _as_list(constraints)
    if len(texts) > MAX_CONSTRAINTS:
        raise ValueError(f"{len(texts):,} constraints are past the limit of {MAX_CONSTRAINTS:,}.")
    statements = tuple(map(parse, texts))
    deltas = tuple(map(check_delta, delta if np.ndim(delta) else [delta]))
    if np.ndim(delta) and len(deltas) != len(texts):
        raise ValueError(
            f"delta has {len(deltas)} values for {len(texts)} constraint(s). Give one number, or "
            "one per constraint."
        )
    objective = None if minimize is None else parse(minimize)
    if objective and objective.operator:
        raise ValueError(
            f"minimize={minimize!r} is a comparison. Give an expression, such as 'FNR + FPR'."
        )
    if random_state is None:
        random_state = secrets.randbits(31)
    if not isinstance(random_state, numbers.Integral) or not 0 <= random_state < 2**32:
        raise ValueError(
            f"random_state must be a whole number from 0 to 2**32 - 1; got {random_state!r}."
        )
    names = {r.name for s in (*statements, objective) if s for r in s.references()}
    return Settings(
        statements=statements,
        deltas=deltas if np.ndim(delta) else deltas * len(texts),
        objective=objective,
        inequality=get_inequality(inequality),
        safety_test=check_choice("safety_test", safety_test, ("joint", "classic")),
        randomized=bool(check_choice("randomized", randomized, (False, True))),
        measures={name: m for name, m in check_measures(measures).items() if name in names},
        seed=int(random_state),
    )


def check_meaning(settings: Settings, pos_label: Any, classes: Any = None) -> None:
    """Refuse a constraint that is likely to be taken for another one than it is."""
    for statement in settings.everything:
        for reference in statement.references():
            if reference.favours and not reference.classes and pos_label is None:
                message = (
                    "This compares how often groups get the favourable outcome, and in many tables "
                    "1 is the bad one. Set pos_label (--positive) to the favourable label"
                ) + (f", one of: {listing(classes)}." if classes else ".")
                raise error_at(statement.text, reference.at, message)
        for clause in (clause for spread in statement.spreads() for clause in spread.clauses):
            if clause.operator == "!=":
                name, value = clause.name, clause.literals[0]
                message = (
                    f"Among all groups, != could mean two things. To leave {value!r} out and "
                    f"compare the others, write {name} not in [{value}]. To compare it with all "
                    f"the others together, write {name} = {value}."
                )
                raise error_at(statement.text, clause.at, message)


def _as_list(constraints: Any) -> list[Any]:
    if constraints is None:
        return []
    several = isinstance(constraints, Iterable) and not isinstance(constraints, str)
    return list(constraints) if several else [constraints]


def check_choice(name: str, value: Any, allowed: Collection[Any]) -> Any:
    if not any(value is option or (np.isscalar(value) and value == option) for option in allowed):
        raise ValueError(f"{name}={value!r} is not known. Use one of: {listing(allowed)}.")
    return value
