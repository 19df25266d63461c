"""Every setting of a fit or an audit, with its default, checked once."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairbound.core.bounds import Inequality
from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.types import Limits, Loss, Rate
from fairbound.errors import Code, as_tuple, bad_setting, check_choice, check_share, check_whole
from fairbound.language.measures import MEASURES, Measure, check_measures
from fairbound.language.parser import Reference, Statement, parse
from fairbound.tasks.classification import Classification
from fairbound.tasks.policy import Policy
from fairbound.tasks.task import Regression, Task, check_range
from fairbound.words import listing

MAX_CONSTRAINTS = 1000
TASKS: dict[str, type[Task]] = {task.kind: task for task in (Classification, Regression, Policy)}


class Strategy(NamedTuple):
    """Test a sequence of rules; or one, chosen with a second margin from one side's rows."""

    sequential: bool
    second_margin: str | None = None


STRATEGIES = {
    "sequence": Strategy(True),
    "doubled": Strategy(False, "safety"),
    "two-term": Strategy(False, "candidate"),
}


@dataclass(frozen=True, kw_only=True)
class Spec:
    """The settings that `SeldonianClassifier`, `SeldonianRegressor` and `audit` describe.

    Making one checks them. `task` is "classification" or "regression", by default the one that the
    measures are for; or "policy", for those of `SeldonianPolicy`, which a `reward_range` implies.

    Examples
    --------
    >>> spec = Spec(constraints="gap(Mean_Error, sex) <= 2", y_range=(0, 20))
    >>> spec.target.kind, spec.columns, spec.deltas
    ('regression', ['sex'], (0.05,))
    """

    constraints: str | Iterable[str] | None = None
    delta: float | Sequence[float] = 0.05
    minimize: str | None = None
    task: str | None = None
    pos_label: Any = None
    y_range: Limits | None = None
    randomized: bool = False
    reward_range: Any = None
    discount: float = 1.0
    horizon: int | None = None
    inequality: str = "auto"
    safety_test: str = "joint"
    strategy: str = "sequence"
    optimizer: Any = "auto"
    safety_fraction: float | str = "auto"
    group_blind: bool = True
    drop: Any = ()
    allow: Any = ()
    measures: Mapping[str, Measure] | None = None
    random_state: int | None = 0

    def __post_init__(self) -> None:
        check_choice("task", self.task, TASKS if self.task else [None])
        check_choice("randomized", self.randomized, (False, True))
        check_choice("group_blind", self.group_blind, (True, False))
        check_choice("inequality", self.inequality, INEQUALITIES)
        check_choice("safety_test", self.safety_test, ("joint", "classic"))
        check_choice("strategy", self.strategy, STRATEGIES)
        object.__setattr__(self, "constraints", as_tuple(self.constraints))
        self.deltas, self.seed, self.target, self.fraction  # noqa: B018 (Each has its checks.)

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        if len(texts := as_tuple(self.constraints)) > MAX_CONSTRAINTS:
            message = f"{len(texts):,} `constraints` are past the limit of {MAX_CONSTRAINTS:,}."
            raise Code.PAST_LIMIT(message)
        return tuple(map(parse, texts))

    @cached_property
    def objective(self) -> Statement | None:
        objective = parse(self.minimize) if isinstance(self.minimize, str) else None
        if self.minimize is not None and (objective is None or objective.operator):
            raise bad_setting("minimize", "text with no comparison, as 'FNR + FPR'", self.minimize)
        return objective

    @property
    def everything(self) -> tuple[Statement, ...]:
        return (*self.statements, self.objective) if self.objective else self.statements

    @property
    def references(self) -> list[Reference]:
        return [reference for statement in self.everything for reference in statement.references()]

    @property
    def columns(self) -> list[str | None]:
        """The columns named. None stands for the first sensitive column."""
        return list(dict.fromkeys(c for statement in self.everything for c in statement.columns()))

    @cached_property
    def deltas(self) -> tuple[float, ...]:
        given: Any = self.delta
        deltas = tuple(check_share("delta", d) for d in (given if np.ndim(given) else [given]))
        if np.ndim(given) and len(deltas) != len(self.statements):
            wanted = f"one number, or one for each of the {len(self.statements)} constraint(s)"
            raise bad_setting("delta", wanted, given)
        return deltas if np.ndim(given) else deltas * len(self.statements)

    @property
    def fraction(self) -> float:
        """The share of rows that is set aside. Under "auto", not all of them need be tested."""
        auto = isinstance(self.safety_fraction, str) and self.safety_fraction == "auto"
        return 0.6 if auto else check_share("safety_fraction", self.safety_fraction)

    @cached_property
    def seed(self) -> int:
        drawn = secrets.randbits(31) if self.random_state is None else self.random_state
        return check_whole("random_state", drawn)

    @property
    def bound(self) -> Inequality:
        return INEQUALITIES[self.inequality]

    @cached_property
    def target(self) -> Task:
        """The task, before it has seen any labels."""
        names = {reference.name for reference in self.references}
        types = {type(MEASURES[name]) for name in names & MEASURES.keys()}
        numbers = types == {Loss} or (self.y_range is not None and types != {Rate})
        implied = "regression" if numbers else "classification"
        task = TASKS[self.task or (implied if self.reward_range is None else "policy")]
        for name in task.excludes:
            if getattr(self, name) is not None and getattr(self, name) is not False:
                fix = f"Leave it out, or use other measures, such as {task.other_measures}."
                raise Code.CONFLICTING_SETTINGS(f"`{name}` is not for {task.kind}. {fix}")
        own = {name: m for name, m in check_measures(self.measures).items() if name in names}
        given = {name: getattr(self, name) for name in task.settings}
        given["randomized"] = bool(given.get("randomized", True))
        return task(limits=check_range(self.y_range), measures=own, **given)

    def label_readers(self) -> Iterator[tuple[Statement, Reference]]:
        """Each measure in the constraints that needs the true labels."""
        known: dict[str, Any] = {**MEASURES, **self.target.measures}
        readers = {name for name, measure in known.items() if measure.reads_labels}
        return ((s, r) for s in self.statements for r in s.references() if r.name in readers)

    def knows(self, statement: Statement) -> bool:
        """Whether every measure in a statement exists."""
        known = {*MEASURES, *self.target.measures}
        return all(reference.name in known for reference in statement.references())

    @property
    def is_tuned(self) -> bool:
        """Whether more is asked for than the estimator's own rule."""
        plain = self.minimize == self.target.objective and self.optimizer == "auto"
        return bool(self.statements) or not plain

    def check_meaning(self, classes: Sequence[Any] | None = None) -> None:
        """Refuse settings that are likely to be taken for others. Saved models are not asked."""
        if self.optimizer == "threshold" and not self.group_blind:
            raise Code.CONFLICTING_SETTINGS(
                "`optimizer='threshold'` keeps sensitive columns from the model, and "
                "`group_blind=False` would let it use them. Leave one of the two out."
            )
        for reference in self.references if self.target.measure_type is Rate else ():
            if reference.favours and not reference.classes and self.pos_label is None:
                among = f", one of: {listing(classes)}" if classes else ""
                raise reference.at.error(
                    "This compares how often groups get the favourable outcome, and in many tables "
                    f"1 is the bad one. Set `pos_label` to the favourable label{among}.",
                    "missing-setting",
                )
        spreads = (spread for statement in self.everything for spread in statement.spreads())
        for name, _, [value], at in (c for s in spreads for c in s.clauses if c.operator == "!="):
            raise at.error(
                f"Among all groups, != could mean two things. Write {name} not in [{value}] to "
                f"compare the others, or {name} = {value} to compare it with all of them together.",
                "ambiguous",
            )
