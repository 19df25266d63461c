"""Watch a deployed system, batch after batch."""

import copy
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import numpy as np
import pandas as pd

from fairbound.core.arithmetic import evaluate
from fairbound.core.evidence import Evidence, Seed, digest
from fairbound.core.monitoring import Batch, Capital
from fairbound.core.types import Limits, Node, Operation, variables
from fairbound.data.dataset import Dataset
from fairbound.data.frames import to_pandas
from fairbound.data.tables.writing import atomic_path
from fairbound.errors import Code, ConstraintError, check_share
from fairbound.estimators.batches import AMPLE, Seen, evidence_of, one_beside_blanks
from fairbound.language.measures import Measure
from fairbound.records.results import MonitorStatus, Watch
from fairbound.tasks.spec import Spec
from fairbound.words import finite


class _State(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    settings: dict[str, Any]
    seed: int
    watches: list[Watch]
    capitals: list[Capital]
    seen: Seen
    batches: dict[str, int] = {}
    waiting: list[str] = []  # The batches that have had no outcomes.
    fingerprints: dict[str, str] = {}

    def enter(self, batch: str, rows: int, marks: Any, outcomes: bool, wait: bool) -> None:
        """Record a batch, once with its decisions and once with its outcomes."""
        repeated = {self.fingerprints.setdefault(mark, batch) for mark in marks} - {batch}
        if batch not in self.batches:
            self.batches[batch], self.waiting = rows, [*self.waiting, batch]
        elif not outcomes or batch not in self.waiting or rows != self.batches[batch]:
            repeated.add(batch)
        if repeated:
            fix = "An id may come again once, with all its rows' outcomes. New rows need a new id."
            raise Code.REPEATED_UNITS(f"This repeats `batch` {min(repeated)!r}. {fix}")
        if outcomes and wait and self.waiting[0] != batch:
            message = f"The outcomes of `batch` {self.waiting[0]!r} must come first, under that id."
            raise Code.CONFLICTING_SETTINGS(f"{message} Any other order risks false alarms.")
        self.waiting = [other for other in self.waiting if other != batch or not outcomes]


@dataclass(eq=False)
class Monitor:
    """Raise an alarm once batches of decisions show that a constraint is broken.

    While every batch's population meets the constraints, the chance of ever raising one is at most
    `delta`, however many batches come. The other parameters are those of `audit`, but that the
    seed is by default drawn afresh.

    Examples
    --------
    >>> monitor, sex = Monitor("demographic_parity(sex) <= 0.1"), {"sex": ["F", "M"] * 200}
    >>> monitor.update(None, [0, 0, 1, 1] * 100, sensitive_features=sex, batch="May").alarm
    False
    >>> monitor.update(None, [0, 1, 1, 1] * 100, sensitive_features=sex, batch="June").alarm
    True
    """

    constraints: str | Iterable[str]
    delta: float = 0.05
    _: KW_ONLY
    pos_label: Any = None
    y_range: Limits | None = None
    threshold: float | None = None
    score_label: Any = None
    randomized: bool = False
    measures: Mapping[str, Measure] | None = None
    random_state: int | None = None

    def __post_init__(self) -> None:
        check_share("delta", self.delta)
        settings = dict(vars(self))
        self._scoring = {name: settings.pop(name) for name in ("threshold", "score_label")}
        self._spec = spec = Spec(**settings)
        if not (texts := [statement.text for statement in spec.statements]):
            raise Code.MISSING_SETTING("A monitor needs `constraints`, such as 'PR >= 0.2'.")
        del settings["measures"], settings["random_state"]
        settings |= {"constraints": texts, **self._scoring}
        watches, capitals = [Watch(text) for text in texts], [Capital() for _ in texts]
        self._state = _decode(_encode(_State(1, settings, spec.seed, watches, capitals, Seen())))

    @property
    def status(self) -> MonitorStatus:
        """What the batches so far show."""
        watches, batches = tuple(self._state.watches), dict(self._state.batches)
        alarm = any(watch.alarm is not None for watch in watches)
        certified = all(watch.certified for watch in watches)
        return MonitorStatus(alarm, certified, float(self.delta), watches, batches)

    def update(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        sensitive_features: Any = None,
        batch: Any = None,
        X: Any = None,
        counts: Any = None,
        units: Any = None,
        fingerprint: str | None = None,
    ) -> MonitorStatus:
        """Take one batch, given as to `audit`. One that is refused changes nothing.

        `batch` is its id, by default its number. It may come first with `y_true=None`, and again
        with its outcomes. A repeat is known by its id, or by a `fingerprint`: by default its rows'.
        """
        state, spec = copy.deepcopy(self._state), self._spec
        roles = {"sensitive_features": sensitive_features, "units": units}
        data = Dataset.of(X, y_true, **roles, beside={"y_pred": y_pred, "counts": counts})
        data, y_pred = data.with_groups(spec.columns), pd.DataFrame(to_pandas(y_pred))
        rows = len(y_pred) if counts is None else int(np.nansum(np.asarray(counts, float)))
        if not rows:
            raise Code.BAD_SHAPE("The batch has no rows.", "y_pred")
        # Only the first outcomes are screened. Refusing later batches by theirs would pick those
        # that are bet on.
        scoring = {**self._scoring, "screened": bool(state.seen.outcomes)}
        if not spec.target.reads_numbers:
            hard = self.threshold is None and not self.randomized
            if (
                scoring["screened"]
                and not hard
                and y_pred.shape[1] == 1
                and self.score_label is None
            ):
                scoring["score_label"] = 1 if self.pos_label is None else self.pos_label
            decided = y_pred.iloc[:, 0] if hard else None
            state.seen.add_labels(data.y, decided, sum(state.batches.values()))
        batch = str(len(state.batches) + 1 if batch is None else batch)
        state.seen.add_groups(spec, data, new := batch not in state.batches)
        marks = filter(None, [fingerprint, _fingerprint(data, y_pred)])
        state.enter(batch, rows, marks, outcomes=y_true is not None, wait=any(spec.label_readers()))
        for index, watch in enumerate(state.watches):
            alone = replace(spec, constraints=watch.text, task=spec.target.kind)
            if y_true is not None if any(alone.label_readers()) else new:
                _play(state, index, alone, data, y_pred=y_pred, counts=counts, **scoring)
        self._state = state
        return self.status

    def to_json(self) -> str:
        """The settings and the state, as versioned JSON that holds no row."""
        return _encode(self._state).decode()

    @classmethod
    def from_json(cls, text: str, *, measures: Mapping[str, Measure] | None = None) -> Self:
        """Go on from what `to_json` wrote. Your own `measures` are not in it."""
        state = _decode(text)
        monitor = cls(**state.settings, measures=measures)
        monitor._state = state
        return monitor

    @contextmanager
    def stored(self, path: Any) -> Iterator[Self]:
        """Go on from a file, if it exists, and replace it whole. Other processes wait meanwhile."""
        from filelock import FileLock

        with FileLock(f"{Path(path).resolve()}.lock"):
            state = _decode(Path(path).read_bytes()) if Path(path).exists() else self._state
            for name, given in self._state.settings.items():
                if str(kept := state.settings.get(name)) != str(given):
                    message = f"{str(path)!r} has {kept!r} as `{name}`, and not {given!r}."
                    raise Code.CONFLICTING_SETTINGS(f"{message} Give that, or begin a new file.")
            self._state = state
            yield self
            with atomic_path(path) as temporary:
                temporary.write_bytes(_encode(self._state))


def _fingerprint(data: Dataset, y_pred: pd.DataFrame) -> str | None:
    """A hash of the groups and decisions, unless another batch could have them by chance."""
    columns = [*data.sensitive.values(), *(column for _, column in y_pred.items())]
    marks = np.array([pd.util.hash_pandas_object(column, index=False) for column in columns])
    changes = np.diff(marks[len(data.sensitive) :]).any(axis=0).sum()  # Groups may be laid out.
    return digest([marks])[:16] if changes > AMPLE / 4 else None


def _play(state: _State, index: int, spec: Spec, data: Dataset, **given: Any) -> None:
    """Bet on one constraint."""
    watch, capital, ids = state.watches[index], state.capitals[index], list(state.batches)
    batch, number = ids[len(watch.values)], len(watch.values) + 1
    if any(spec.label_readers()) and not state.seen.outcomes and data.y.isna().all():
        return _start_again(state, index, "`y_true` is all blank.")
    if any(spec.label_readers()) and state.seen.outcomes and one_beside_blanks(data.y):
        # A refusal would leave only the batches with a rare outcome to be bet on.
        doubt = "`y_true` has one outcome and blanks. A blank must not stand for the other."
        if len(state.seen.outcomes) == 1:
            return _start_again(state, index, doubt)
        if len(data.y) >= AMPLE:
            warnings.warn(doubt, stacklevel=3)
    # Outcomes that come late must not meet the groups of later batches.
    seen = replace(state.seen, groups=state.seen.groups[: state.seen.brought[number - 1]])
    try:
        seed = Seed(state.seed, f"{number:x}")
        constraint, evidence = evidence_of(spec, data, seen, seed, **given)
    except ConstraintError as error:
        known = spec.knows(spec.statements[0]) and {*spec.columns} <= {*data.sensitive, None}
        early = watch.limit is None and (number > 1 or state.batches[batch] < AMPLE)
        if error.code != "unresolved" or not (known and early):
            raise
        return _start_again(state, index, str(error))
    against, favour = capital.play(constraint, Batch(evidence), number)
    needed = -math.log(spec.deltas[0])
    if watch.alarm is None and against >= needed + math.log(len(state.watches)):
        part = max(capital.against, key=lambda name: capital.against[name].max())
        leading = capital.against[part] >= capital.against[part].max() - 1
        since = ids[capital.since[part][leading].max() - 1]
        named = {str(variable.rows.group) for variable in constraint.variables}
        groups = sorted(group for group in named if f"[{group}]" in part)
        watch = replace(watch, alarm=batch, since=since, groups=tuple(groups))
    watch = replace(watch, operator="<=" if constraint.sign > 0 else ">=", limit=constraint.limit)
    values = *watch.values, finite(_observed(constraint.subject, evidence))
    certified = bool(favour >= needed and watch.alarm is None)
    state.watches[index] = replace(watch, values=values, certified=certified)


def _start_again(state: _State, index: int, reason: str) -> None:
    """Leave a batch out. Its rows decided that, so all money is lost and the try is paid for."""
    warnings.warn(f"This constraint is not watched yet. {reason}", stacklevel=4)
    watch = state.watches[index]
    state.watches[index] = replace(watch, values=(*watch.values, None), certified=False)
    state.capitals[index] = Capital(restarts=state.capitals[index].restarts + 1)


def _observed(node: Node, evidence: Evidence) -> float:
    """A tree's value among the groups that the batch has."""
    if isinstance(node, Operation) and node.name in ("max", "min"):
        values = [_observed(operand, evidence) for operand in node.operands]
        return float((np.fmax if node.name == "max" else np.fmin).reduce(values))
    return float(evaluate(node, {v: evidence.mean(v) for v in variables(node)}))


def _encode(state: _State) -> bytes:
    return msgspec.json.encode(state, enc_hook=lambda numbers: numbers.tolist())


def _decode(text: str | bytes) -> _State:
    try:
        return msgspec.json.decode(text, type=_State, dec_hook=lambda _, found: np.array(found))
    except msgspec.DecodeError as error:
        message = f"This is not a monitor's state of format 1: {error}."
        raise Code.UNREADABLE_FILE(f"{message} Name another file, or upgrade fairbound.") from None
