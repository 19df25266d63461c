"""Watch a deployed system, batch after batch."""

import copy
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import numpy as np
import pandas as pd

from fairbound.checks import check_share
from fairbound.core.arithmetic import evaluate
from fairbound.core.evidence import Evidence, Seed, digest
from fairbound.core.monitoring import Batch, Capital
from fairbound.core.tree import Node, Operation, variables
from fairbound.core.types import Limits
from fairbound.data.dataset import Dataset
from fairbound.data.frames import to_pandas
from fairbound.data.tables.writing import atomic_path
from fairbound.errors import Code, ConstraintError
from fairbound.estimators.batches import AMPLE, Seen, evidence_of
from fairbound.language.measures import Measure
from fairbound.records.status import MonitorStatus, Watch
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


class Monitor:
    """Raise an alarm once batches of decisions show that a constraint is broken.

    While every batch's population meets the constraints, the chance of ever raising one is at most
    `delta`, however many batches come. The other parameters are those of `audit`.

    Examples
    --------
    >>> monitor, sex = Monitor("demographic_parity(sex) <= 0.1"), {"sex": ["F", "M"] * 200}
    >>> monitor.update(None, [0, 0, 1, 1] * 100, sensitive_features=sex, batch="May").alarm
    False
    >>> monitor.update(None, [0, 1, 1, 1] * 100, sensitive_features=sex, batch="June").alarm
    True
    """

    def __init__(
        self,
        constraints: str | Iterable[str],
        delta: float = Spec.delta,
        *,
        pos_label: Any = None,
        y_range: Limits | None = None,
        threshold: float | None = None,
        score_label: Any = None,
        randomized: bool = False,
        measures: Mapping[str, Measure] | None = None,
        random_state: int | None = None,
    ) -> None:
        settings = {"pos_label": pos_label, "y_range": y_range, "randomized": randomized}
        settings |= {"delta": check_share("delta", delta)}
        self._spec = spec = Spec(
            constraints=constraints, measures=measures, random_state=random_state, **settings
        )
        if not (texts := [statement.text for statement in spec.statements]):
            raise Code.MISSING_SETTING("A monitor needs `constraints`, such as 'PR >= 0.2'.")
        self._scoring = {"threshold": threshold, "score_label": score_label}
        settings |= {"constraints": texts, **self._scoring}
        watches, capitals = [Watch(text) for text in texts], [Capital() for _ in texts]
        self._state = _decode(_encode(_State(1, settings, spec.seed, watches, capitals, Seen())))

    @property
    def status(self) -> MonitorStatus:
        """What the batches so far show."""
        watches, batches = tuple(self._state.watches), dict(self._state.batches)
        promise = (
            "While every batch's population meets the constraints, the chance of ever raising an "
            f"alarm is at most {100 * self._spec.deltas[0]:g}%. That the batches certify a "
            "constraint together assumes one population throughout."
        )
        alarm, certified = any(w.since for w in watches), all(w.certified for w in watches)
        return MonitorStatus(alarm, certified, watches, batches, promise)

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
        state, beside = copy.deepcopy(self._state), {"y_pred": y_pred, "counts": counts}
        data = Dataset.of(
            X, y_true, sensitive_features=sensitive_features, units=units, beside=beside
        )
        data, y_pred = data.with_groups(self._spec.columns), pd.DataFrame(to_pandas(y_pred))
        if not len(y_pred):
            raise Code.BAD_SHAPE("The batch has no rows.", "y_pred")
        rows = len(y_pred) if counts is None else int(np.nansum(np.asarray(counts, float)))
        batch = str(len(state.batches) + 1 if batch is None else batch)
        specs = [
            replace(self._spec, constraints=w.text, task=self._spec.target.kind)
            for w in state.watches
        ]
        waits = [any(spec.label_readers()) for spec in specs]
        if not self._spec.target.reads_numbers:
            hard = self._scoring["threshold"] is None and not self._spec.randomized
            columns = [*[data.y] * (data.y is not None), *[y_pred.iloc[:, 0]] * hard]
            state.seen.add_labels(columns, sum(state.batches.values()))
        state.seen.add_groups(self._spec, data)
        new = _enter(state, batch, rows, fingerprint or _fingerprint(data, y_pred))
        if y_true is not None:
            if any(waits) and state.waiting[0] != batch:
                raise Code.CONFLICTING_SETTINGS(
                    f"The outcomes of `batch` {state.waiting[0]!r} must come first. Taken as they "
                    "arrive, the quickest outcomes would raise false alarms."
                )
            state.waiting.remove(batch)
        elif not new:
            raise Code.REPEATED_UNITS(f"`batch` {batch!r} has come before, and waits for `y_true`.")
        for index, spec in enumerate(specs):
            if y_true is not None if waits[index] else new:
                _play(state, index, spec, data, y_pred=y_pred, counts=counts, **self._scoring)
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
                    message = (
                        f"The monitor in {str(path)!r} has {kept!r} as `{name}`, not {given!r}."
                    )
                    raise Code.CONFLICTING_SETTINGS(f"{message} Give that, or begin a new file.")
            self._state = state
            yield self
            with atomic_path(path) as temporary:
                temporary.write_bytes(_encode(self._state))


def _enter(state: _State, batch: str, rows: int, fingerprint: str | None) -> bool:
    """Record a batch, and tell whether it is new."""
    if batch in state.waiting and rows != state.batches[batch]:
        message = f"`batch` {batch!r} has come before, with {state.batches[batch]:,} rows."
        raise Code.REPEATED_UNITS(f"{message} Give them all with their outcomes, or a new id.")
    if batch in state.waiting:
        return False
    if batch in state.batches or fingerprint in state.fingerprints:
        earlier = state.fingerprints.get(fingerprint or "", batch)
        message = f"This repeats `batch` {earlier!r}, and no one may count twice."
        raise Code.REPEATED_UNITS(f"{message} New rows need an id of their own.")
    state.batches[batch], state.waiting = rows, [*state.waiting, batch]
    state.fingerprints |= {fingerprint: batch} if fingerprint else {}
    return True


def _fingerprint(data: Dataset, y_pred: pd.DataFrame) -> str | None:
    """A hash of the groups and decisions, unless another batch could have them by chance."""
    columns = [*data.sensitive.values(), *(column for _, column in y_pred.items())]
    marks = np.array([pd.util.hash_pandas_object(column, index=False) for column in columns])
    return digest([marks])[:16] if np.diff(marks).any(axis=0).sum() > AMPLE / 4 else None


def _play(state: _State, index: int, spec: Spec, data: Dataset, **given: Any) -> None:
    """Bet on one constraint."""
    watch, capital, ids = state.watches[index], state.capitals[index], list(state.batches)
    batch = ids[(number := len(watch.values) + 1) - 1]
    try:
        constraint, evidence = evidence_of(
            spec, data, state.seen, Seed(state.seed, f"{number:x}"), **given
        )
    except ConstraintError as error:
        named = spec.knows(spec.statements[0]) and {*spec.columns} <= {*data.sensitive, None}
        early = watch.limit is None and (number > 1 or state.batches[batch] < AMPLE)
        if error.code != "unresolved" or not (named and early):
            raise
        warnings.warn(f"This constraint is not watched yet. {error}", stacklevel=3)
        state.watches[index] = replace(watch, values=(*watch.values, None))
        capital.restarts += 1
        return
    against, favour = capital.play(constraint, Batch(evidence), number)
    needed = -math.log(spec.deltas[0])
    if not watch.since and against >= needed + math.log(len(state.watches)):
        part = max(capital.against, key=lambda name: capital.against[name].max())
        since = ids[int(capital.since[part][capital.against[part].argmax()]) - 1]
        groups = dict.fromkeys(str(v.rows.group) for v in constraint.variables)
        watch = replace(
            watch, alarm=batch, since=since, groups=tuple(g for g in groups if f"[{g}]" in part)
        )
    state.watches[index] = replace(
        watch,
        values=(*watch.values, finite(_observed(constraint.subject, evidence))),
        operator="<=" if constraint.sign > 0 else ">=",
        limit=constraint.limit,
        certified=bool(favour >= needed and not watch.since),
    )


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
