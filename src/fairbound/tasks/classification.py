"""Classes, and the scores that point to them. Which is positive is asked, where it matters."""

import math
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from fairbound.core.arithmetic import evaluate
from fairbound.core.evidence import as_chances, draw_classes
from fairbound.core.types import Array, Rate, Variable
from fairbound.data.coding import as_numbers, code_values, combine, in_own_precision, recode
from fairbound.data.frames import as_column, row_count, to_pandas
from fairbound.data.values.columns import MISSING
from fairbound.data.values.text import FORMAT_1
from fairbound.errors import Code
from fairbound.language.groups import Profiles, as_number, matches
from fairbound.language.parser import Statement
from fairbound.language.resolve import Resolver
from fairbound.tasks.task import Observed, Series, Task, column_name
from fairbound.words import listing

_CLEAR = 3.0  # Standard errors from which the true labels show which way a score points.
_ROUNDED = 0.005  # The most that rounding to two places moves a chance.
MAX_CLASSES = 100
_SAY_WHICH = "Scores need a `threshold`, and chances for random decisions need `randomized=True`."
_MAKE_CLASSES = (
    "Band it into classes (for a file, with a condition such as '>= 3' as `pos_label`), or use "
    "regression: measures such as Mean_Error, and in Python SeldonianRegressor."
)


def labels_named(name: Any, classes: Sequence[Any]) -> list[int]:
    """The classes that a column's name stands for, as `low`, `p_low` and `P(Low)` do for low."""
    text, spellings = str(name).strip().casefold(), [str(c).strip().casefold() for c in classes]
    if text in spellings:
        return [spellings.index(text)]
    if same := [i for i, label in enumerate(classes) if as_number(label) == as_number(name)]:
        return same
    # A label stands apart where letters or digits do not run on into it: p1 names 1, and p10 not.
    found = {}
    for code, label in enumerate(spellings):
        before, after = (r"\d" if end.isdigit() else r"[^\W\d_]" for end in (label[:1], label[-1:]))
        if re.search(rf"(?<!{before}){re.escape(label)}(?!{after})", text):
            found[code] = label
    # "very_low" is not also about "low".
    return [c for c, a in found.items() if not any(a != b and a in b for b in found.values())]


def chances_by_class(table: Any, classes: list[Any]) -> tuple[Array, list[Any]]:
    """A column of chances for each class, and the classes. Named columns go by their names."""
    names: Any = table.columns.tolist() if isinstance(table, pd.DataFrame) else None
    chances, width = np.asarray(table, float), np.shape(table)[1]
    if names is None or names == list(range(width)):
        return _normalized(chances, classes or list(range(width))), classes or list(range(width))
    if set(classes) <= set(names):  # The rows may lack a class.
        classes = sorted(names, key=lambda name: (isinstance(name, str), name))
    found = [labels_named(name, classes) for name in names]
    if sorted(found) != [[code] for code in range(len(classes))]:
        fix = f"Give one for each label, named after it: {listing(classes)}."
        raise Code.AMBIGUOUS(f"The chances are in the columns {listing(names)}. {fix}")
    return _normalized(chances[:, np.argsort(np.ravel(found))], classes), classes


def _normalized(table: Array, classes: Sequence[Any]) -> Array:
    totals = table.sum(axis=1, keepdims=True)
    near = np.abs(totals - 1) <= min(_ROUNDED * len(classes), 0.05) + 1e-6
    if table.shape[1] != len(classes) or not ((table >= 0).all() and near.all()):
        raise Code.BAD_VALUE(
            "`y_pred`, with `randomized=True`, must hold probabilities from 0 to 1: that of the "
            f"positive class, or a column for each of {listing(classes)}, summing to 1."
        )
    return np.asarray(table / totals)


def from_scores(column: Series, high: int, threshold: float | None) -> Array:
    """Decisions, or else chances, from one score per row that points to the class `high`."""
    scores = as_numbers(column, "`y_pred`", (-math.inf, math.inf))
    if threshold is None:
        return _normalized(np.column_stack([1 - scores, scores][:: 1 if high else -1]), (0, 1))
    if not math.isfinite(as_number(threshold)):
        raise Code.BAD_SETTING(f"`threshold` must be a finite number; got {threshold!r}.")
    scores = in_own_precision(column)
    with np.errstate(over="ignore"):
        return np.asarray((scores >= scores.dtype.type(str(threshold))) == high, np.int8)


def find_high_class(
    column: Series, labels: Array | None, classes: list[Any], positive: int | None, score_label: Any
) -> int:
    """The class that a high score points to: the one named or, beyond doubt, the positive one."""
    if len(classes) != 2 or (positive is None and score_label is None):
        needs = "two classes, and `pos_label` to say which one a high score means"
        raise Code.MISSING_SETTING(f"A score needs {needs}. The labels are {listing(classes)}.")
    if score_label is not None:
        return find_label(classes, score_label, "score_label")
    assert positive is not None
    mine, other = classes[positive], classes[1 - positive]
    lead = 0.0 if labels is None else _lead(in_own_precision(column), labels == positive)
    if lead < -_CLEAR:
        doubt = f"rows labelled {other!r} have the higher scores"
    elif lead > _CLEAR:
        return positive
    elif re.fullmatch(rf"((score|chance)_)?{re.escape(str(other))}", str(column.name or "")):
        doubt = f"the column is called {column.name!r}"
    elif _as_rank(mine) < _as_rank(other):
        doubt = "that is the lower label, which a high risk score points away from"
    else:
        return positive
    raise Code.AMBIGUOUS(
        f"A high score would count as the positive label, {mine!r}, but {doubt}. Set `score_label` "
        f"to the label that a high score points to: {listing(classes)}."
    )


def _as_rank(label: Any) -> float:
    return {"false": 0.0, "true": 1.0}.get(str(label).casefold(), as_number(label))


def _lead(scores: Array, inside: Array) -> float:
    """By how many standard errors the rows inside outrank the others, as in Wilcoxon's test."""
    stride = len(scores) // 50_000 + 1
    ranks, inside = pd.Series(scores[::stride], dtype=float).rank().to_numpy(), inside[::stride]
    if np.ptp(ranks) > 0 and 0 < inside.mean() < 1:
        return float(np.corrcoef(ranks, inside)[0, 1] * math.sqrt(len(ranks)))
    return 0.0


def find_label(classes: Sequence[Any], label: Any, parameter: str) -> int:
    """The code of the class that a parameter names."""
    found = [i for i, c in enumerate(classes) if c == label] or matches(str(label), classes)
    if len(found) != 1:
        fix = f"Set `{parameter}` to one of: {listing(classes)}."
        raise Code.BAD_SETTING(f"The class {label!r} is not one of the labels. {fix}")
    return found[0]


@dataclass(frozen=True)
class Classification(Task):
    """Codes are positions in `classes`. Outputs are codes, or rows with a chance for each class."""

    labels: Any = None  # The classes as an array of the target's own type.

    kind, estimator_type = "classification", "classifier"
    measure_type: ClassVar[Any] = Rate
    objective, performance, fallback = "ERR", "accuracy", "the majority class"
    other_measures = "gap(Mean_Prediction, sex)"
    excludes, reads_numbers, spread = ("y_range",), False, 0.5

    def with_labels(self, y: Series, *, learnt: bool = True) -> tuple[Self, Array]:
        codes, classes = code_classes(y, "y", _MAKE_CLASSES, gaps=True)
        _check_no_mark(classes, "y", [self.pos_label])
        if learnt and len(classes) < 2:
            raise Code.BAD_VALUE(f"`y` has only one class, {listing(classes)}, and needs two.")
        if len({isinstance(label, str) for label in classes}) > 1:
            raise Code.BAD_VALUE(f"`y` mixes text and numbers: {listing(classes)}. Use one kind.")
        return self._typed_like(y, codes, classes), codes

    def _typed_like(self, y: Series, codes: Array, classes: list[Any]) -> Self:
        examples = combine([codes + np.intp(1)], len(codes))[1][-len(classes) :]
        return self._with(y, classes, y.iloc[examples].infer_objects().to_numpy())

    def _with(self, y: Any, classes: list[Any], labels: Any = None) -> Self:
        """The positive class is the one named, or 1 among 0/1, -1/1 or booleans."""
        positive = 1 if [as_number(c) for c in classes] in ([0, 1], [-1, 1]) else None
        if self.pos_label is not None:
            positive = find_label(classes, self.pos_label, "pos_label")
        labels = pd.Series(classes).to_numpy() if labels is None else labels
        return replace(self, name=column_name(y), classes=classes, positive=positive, labels=labels)

    def observe(self, y: Any, y_pred: Any, threshold: float | None, score_label: Any) -> Observed:
        """Whether predictions are decisions, scores or chances is never guessed."""
        codes, classes = np.zeros(row_count(y_pred), np.int8), list[Any]()
        if y is not None:
            codes, classes = code_classes(y, "y_true", _MAKE_CLASSES, gaps=True)
        table, hard = to_pandas(y_pred), threshold is None and not self.randomized
        several = self.randomized and np.ndim(table) == 2 and np.shape(table)[1] > 1
        if threshold is not None and self.randomized:
            raise Code.CONFLICTING_SETTINGS(f"Give only one of the two. {_SAY_WHICH}")
        if score_label is not None and (several or hard):
            raise Code.CONFLICTING_SETTINGS(f"`score_label` is for one score. {_SAY_WHICH}")

        if hard:
            outputs, decided = code_classes(as_column(y_pred, "y_pred"), "y_pred", _SAY_WHICH)
            _check_same_labels(classes, decided)
            every = _completed([*classes, *decided])
            outputs = _onto(every, outputs, decided)
        elif several:
            outputs, every = chances_by_class(table, _completed(classes))
        else:
            every = _completed(classes or _implied(self.pos_label, score_label))
        _check_no_mark(classes, "y_true", [self.pos_label, *(decided if hard else ())])
        task, codes = self._with(y, every), _onto(every, codes, classes or every)
        if hard or several:
            return task, codes, outputs, ()
        column = as_column(y_pred, "y_pred")
        seen = column[codes >= 0], codes[codes >= 0] if classes else None
        high = find_high_class(*seen, every, task.positive, score_label)
        outputs = from_scores(column, high, threshold)
        if threshold is None:
            return task, codes, outputs, ()
        note = f"A score of {threshold:g} or more counts as {task.words(high)}."
        return task, codes, outputs, (note,)

    def encode(self, predictions: Any) -> Array:
        classes = list(self.classes or ())
        if isinstance(predictions, pd.DataFrame):  # Its model may not have met every class.
            return predictions.reindex(columns=classes, fill_value=0.0).to_numpy()
        return _onto(classes, *code_values(pd.Series(np.ravel(predictions)), "A prediction"))

    def decode(self, outputs: Array, rng: np.random.Generator | None = None) -> Array:
        if outputs.ndim == 2:
            outputs = draw_classes(outputs, np.random.default_rng(rng))
        return np.asarray(self.labels.take(outputs))

    def chances(self, outputs: Array) -> Array:
        return as_chances(outputs, len(self.labels))

    def for_estimator(self, codes: Array) -> Array:
        # Labels such as intervals or dates become text, which any estimator takes.
        plain = all(isinstance(label, str | int | float) for label in self.classes or ())
        return np.asarray((self.labels if plain else self.labels.astype(str)).take(codes))

    def filled(self, codes: Array) -> tuple[Array, Array]:
        return np.maximum(codes, 0), codes >= 0

    def strata(self, codes: Array) -> Array:
        return codes

    def constants(self, codes: Array, outputs: Array) -> Array:
        return np.argsort(-self.stratum_sizes(codes), kind="stable")

    def own_values(self, of: Callable[[Array], Array], rows: int) -> Callable[[Any], Array]:
        """A column for each decision, whatever the rule."""
        table = np.column_stack([of(np.full(rows, label)) for label in self.classes or ()])
        return lambda outputs: table

    def settled(self, profiles: Profiles, statements: Sequence[Statement]) -> Self:
        """Pick one of two classes as positive where it makes no difference; else refuse to."""
        if len(classes := self.classes or ()) != 2 or self.positive is not None:
            return self
        resolvers = [Resolver(profiles, replace(self, positive=code)) for code in (0, 1)]
        for statement in statements:
            both = [resolver.constraint(statement) for resolver in resolvers]
            values = [evaluate(c.subject, {v: _random_means(v) for v in c.variables}) for c in both]
            if not np.allclose(values[0], values[1], equal_nan=True):
                fix = f"Set `pos_label` to one of: {listing(classes)}."
                message = f"{statement.text!r} depends on which class is positive. {fix}"
                raise Code.MISSING_SETTING(message)
        return replace(self, positive=1)


def code_classes(y: Series, name: str, fix: str, *, gaps: bool = False) -> tuple[Array, list[Any]]:
    """Code a column, unless it holds measurements and not classes."""
    codes, classes = code_values(y, f"`{name}`", gaps=gaps)
    if fractions := [c for c in classes if isinstance(c, float) and not c.is_integer()]:
        message = f"Unknown label type: `{name}` holds continuous values such as {fractions[0]}."
        raise Code.BAD_VALUE(f"{message} {fix}")
    if len(classes) > MAX_CLASSES:
        message = f"`{name}` has {len(classes):,} classes, past the limit of {MAX_CLASSES}. {fix}"
        raise Code.PAST_LIMIT(message)
    return codes, classes


def _random_means(variable: Variable) -> Array:
    """The variable's value on many random confusion tables, the same ones for each group."""
    rng = np.random.default_rng(zlib.crc32(str(variable.rows.group).encode(errors="replace")))
    tables = rng.random((2, 2, 256)) ** 6
    if not isinstance(variable.measure, Rate):
        return rng.uniform(*variable.limits, 256)
    values, inside = variable.table(2)
    return np.asarray(values[inside] @ tables[inside] / tables[inside].sum(axis=0))


def _implied(pos_label: Any, score_label: Any) -> list[Any]:
    """The two classes of scores that come with no true labels."""
    named = list(dict.fromkeys(label for label in (pos_label, score_label) if label is not None))
    if len(named) != 1:
        return named or [0, 1]
    partners = {"0": "1", "1": "0", "false": "true", "true": "false"}
    if isinstance(named[0], str) and named[0].casefold() in partners:
        return [*named, partners[named[0].casefold()]]
    return named if named[0] in (0, 1) else [*named, 1 if named == [-1] else f"not {named[0]}"]


def _completed(values: list[Any]) -> list[Any]:
    """The sorted classes. A lone 0, 1 or boolean implies its partner."""
    if len(set(values)) == 1 and values[0] in (0, 1):
        values = [*values, type(values[0])(not values[0])]
    return recode(np.empty(0, int), values)[1]


def _onto(every: list[Any], codes: Array, values: list[Any]) -> Array:
    return codes if values == every else np.array([*map(every.index, values), -1])[codes]


def _check_same_labels(classes: list[Any], decided: list[Any]) -> None:
    strangers = [value for value in decided if value not in classes]
    if not classes or not strangers:
        return
    # Few rows may lack a class. But two true classes have no third, and text is not a number.
    kinds = {isinstance(value, str) for value in (*classes, *decided)}
    spellings = {str(value).strip(" .").casefold() for value in (*classes, *strangers)}
    plausible = len(classes) != 2 and len(strangers) == 1 and len(kinds) == 1
    if not plausible or len(spellings) <= len(classes):
        fix = f"Write decisions in the labels, which are {listing(classes)}. {_SAY_WHICH}"
        raise Code.BAD_VALUE(f"`y_pred` has {listing(strangers, most=5)}. {fix}")


def _check_no_mark(classes: list[Any], name: str, meant: list[Any]) -> None:
    """Beside two outcomes, "NA" would count as a third one, which is not the positive one."""
    marks = [c for c in classes if str(c).strip().casefold() in MISSING and c not in meant]
    if marks and len(classes) - len(marks) == 2 and not FORMAT_1.get():
        raise Code.AMBIGUOUS(
            f"`{name}` has {listing(marks)} beside two outcomes. If it stands for none, make it "
            f"missing (for a file, `missing` {marks[0]!r}). If it is a class, rename it."
        )


def own_generator(random_state: Any) -> np.random.Generator:
    """What decisions are drawn with: a fresh generator, or one that the caller keeps."""
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        raise Code.BAD_SETTING(
            f"`random_state` must be a numpy Generator that you keep; got {random_state!r}. "
            "A fixed seed would give every call the same draw, which voids the certificate."
        )
    return np.random.default_rng(random_state)
