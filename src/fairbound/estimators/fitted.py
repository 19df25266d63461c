"""What a fitted model does and shows. It needs no training library, so `predict` starts fast."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

import fairbound.estimators.fitted as explaining
from fairbound.core.evidence import as_chances, draw_classes
from fairbound.core.types import Array
from fairbound.core.walk import Reader, Rule, apply_rule
from fairbound.data.frames import as_features, row_count, take
from fairbound.data.tables.writing import atomic_path, check_output
from fairbound.data.values.columns import Field
from fairbound.data.values.text import StrPath
from fairbound.data.withholding import Columns
from fairbound.errors import Code
from fairbound.models.exporting import onnx_model
from fairbound.models.portable.model import Portable
from fairbound.models.reasons import contributions
from fairbound.models.rules import CutoffRule, LinearRule, PointsReader, Shrunk
from fairbound.records.certificate import Certificate
from fairbound.records.format1.tables import features
from fairbound.tasks.classification import find_label, own_generator
from fairbound.tasks.logs import as_states

_BLOCK = 50_000  # Rows predicted at once, so that memory stays flat.
_FEW = 10  # Rows that are quicker to read cell by cell. A schema judges no scale from so few.
_NUMBERS = (float, int, bool)
_MOST_COLUMNS = 2000


class Fitted:
    """The columns, the reader and the rule that a fit left, and its certificate."""

    certificate_: Certificate
    classes_: Array  # A regressor has none.
    columns_: Columns
    reader_: Reader
    rule_: Rule

    def explain(self, X: Any, *, label: Any = None) -> pd.DataFrame:
        """What each of the model's columns adds to each row's score, points included.

        A row's parts sum to its `decision_function`, or its prediction before clipping, less one
        constant. They are exact for an additive model, and otherwise sampled Shapley values. A
        part is 0 for a typical value. With a `label`, a positive part favours that class.
        """
        self._certified()
        return explaining.explain(self, X, label)

    @property
    def adjustments_(self) -> pd.DataFrame:
        """The points that the rule adds to the estimator's score: `column`, `value`, `points`."""
        self._certified()
        return explaining.adjustments(self)

    def export(self, path: StrPath) -> None:
        """Write the whole rule, from columns to decision, as a file that ONNX Runtime runs alone.

        It has an input for each column that the model uses, and the output `prediction`. Its
        metadata holds the `certificate`, as JSON.
        """
        self._certified()
        if not self._is_plain_data:
            cause = "This model cannot be exported, because its estimator is not plain data."
            fix = "a ready-made model, or trees or a linear model with the usual encoders"
            raise Code.NOT_AVAILABLE(f"{cause} Use {fix}, on a table.")
        check_output(path, ())
        with atomic_path(path) as temporary:
            temporary.write_bytes(onnx_model(self))

    @property
    def _is_plain_data(self) -> bool:
        return isinstance(getattr(vars(self).get("reader_"), "estimator", None), Portable)

    def _certified(self) -> None:
        if not self.certificate_.passed:
            raise Code.NOT_AVAILABLE("The model was not certified, so it makes no predictions.")

    def _apply(self, X: Any, method: Callable[[Rule, Array], Array] = apply_rule) -> Array:
        """Call `method(rule, reading)` on the certified model's reading of X."""
        self._certified()
        if (cells := _plain_cells(self.columns_, X)) and self._is_plain_data:
            return method(self.rule_, self.reader_.read(cells))
        X = self.columns_.select(as_features(X), owner=type(self).__name__)
        schema = self.columns_.schema
        X = schema.later(X) if schema else features(self, X)
        if (rows := row_count(X)) <= _BLOCK:
            return method(self.rule_, self.reader_.read(X))
        blocks = (take(X, slice(start, start + _BLOCK)) for start in range(0, rows, _BLOCK))
        return np.concatenate([method(self.rule_, self.reader_.read(block)) for block in blocks])


def _plain_cells(columns: Columns, X: Any) -> list[list[Any]] | None:
    """The model's cells in a few rows, if the schema would neither change nor refuse any."""
    schema = columns.schema
    if type(X) is not pd.DataFrame or len(X) > _FEW or schema is None or schema.missing:
        return None
    places = {name: place for place, name in enumerate(X.columns.tolist())}
    picked = [places.get(columns.names[index], -1) for index in columns.used]
    if -1 in picked or len(places) < X.shape[1]:
        return None
    rows = [[row[place] for place in picked] for row in X.to_numpy(object).tolist()]
    return rows if all(all(map(_is_plain, schema.fields, row)) for row in rows) else None


def _is_plain(field: Field, cell: Any) -> bool:
    if field.groups or field.unit or type(cell) not in (str, *_NUMBERS):
        return False
    if field.kind == "category":
        bare = type(cell) is not str or cell == cell.strip()
        return (bare and cell in field.categories) or cell != cell
    return field.kind == "number" and type(cell) in _NUMBERS


class FittedClassifier(Fitted):
    def predict(self, X: Any, *, random_state: np.random.Generator | None = None) -> Array:
        """The certified decisions, in your own labels; or `NoSolutionFound` if the test failed.

        X may lack the withheld columns. A randomized model draws afresh in each call, unless you
        keep a numpy Generator for it as `random_state`.
        """
        rng = None if random_state is None else own_generator(random_state)
        if (outputs := self._apply(X)).ndim == 2:
            outputs = draw_classes(outputs, np.random.default_rng(rng))
        return np.asarray(self.classes_.take(outputs))

    def predict_proba(self, X: Any) -> Array:
        """The chance that `predict` returns each class: 0 or 1 unless the model is randomized."""
        return as_chances(self._apply(X), len(self.classes_))

    @property
    def cutoff_(self) -> float:
        """With two classes, the `decision_function` above which the second is decided."""
        self._certified()
        if len(self.classes_) != 2:
            raise AttributeError("Only a model with two classes has a cut-off.")
        return float(getattr(explaining.inner_rule(self), "cutoff", 0.0))

    def decision_function(self, X: Any) -> Array:
        """The score behind each decision, which is not itself certified.

        With two classes it is the log odds of ``classes_[1]`` plus the points, and is compared
        with `cutoff_`. With more, there is one column for each class.
        """
        scores = self._apply(X, lambda rule, reading: rule.score(reading))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


class FittedRegressor(Fitted):
    def predict(self, X: Any) -> Array:
        """The certified predictions, within `y_range`; or `NoSolutionFound` if the test failed."""
        return self._apply(X)


class FittedPolicy(Fitted):
    randomized = True

    @property
    def actions_(self) -> Array:
        return np.asarray(self.classes_)

    def predict_proba(self, X: Any) -> Array:
        """Each row's chance of each of `actions_`. These are the propensities for a later log."""
        self._certified()
        if self.columns_.used:
            return self._apply(X if X is None else as_states(X))
        chances = apply_rule(self.rule_, self.reader_.read(np.empty((1, 0))))
        return chances.repeat(1 if X is None else row_count(X), axis=0)

    def predict(self, X: Any, *, random_state: np.random.Generator | None = None) -> Array:
        """An action for each row, drawn afresh unless you keep a numpy Generator for it."""
        rng = own_generator(random_state)
        return np.asarray(self.classes_.take(draw_classes(self.predict_proba(X), rng)))

    def explain(self, *_: Any, **__: Any) -> NoReturn:
        """Policies have no reasons, alternatives or export."""
        raise Code.NOT_AVAILABLE("Reasons, alternatives and export are not available for policies.")

    alternatives = export = explain


def inner_rule(model: Any) -> Any:
    return model.rule_.rule if isinstance(model.rule_, Shrunk) else model.rule_


def adjustments(model: Any) -> pd.DataFrame:
    """The table of points that is added to the score. It has no rows if there are none."""
    reader = model.reader_
    if not isinstance(reader, PointsReader) or reader.basis is None or reader.tables is None:
        return pd.DataFrame({"column": [], "value": [], "points": np.empty(0)})
    return _table(model, reader.basis, reader.tables)


def scorecard(model: Any) -> pd.DataFrame | None:
    """A scorecard's own points and the adjustments in one table, whose sum is the score."""
    final: Any = getattr(getattr(model, "reader_", None), "estimator", None)
    is_card = isinstance(final, Portable) and final.steps[0].startswith("Scorecard")
    if not is_card or final.table is None or final.table.ndim > 1:
        return None
    rule = inner_rule(model)
    start, slope = rule.weights[:2] if isinstance(rule, LinearRule) else (0.0, 1.0)
    tables = getattr(model.reader_, "tables", None)
    table = slope * final.table[:, None] + (0.0 if tables is None else tables)
    first = {"column": ["(everyone)"], "value": [""], "points": [start + slope * final.constant[0]]}
    whole = pd.concat([pd.DataFrame(first), _table(model, final.basis, table)], ignore_index=True)
    return whole.round(2) if isinstance(rule, CutoffRule) else whole


def _table(model: Any, basis: Any, tables: Array) -> pd.DataFrame:
    names = model.certificate_.columns_used or [f"feature {i}" for i in range(len(basis.shapes))]
    titles = ["points"] if tables.shape[1] == 1 else [f"points for {c}" for c in model.classes_]
    rows = [(name, value, *points) for name, value, points in basis.rows(tables, names)]
    return pd.DataFrame(rows, columns=["column", "value", *titles])


def explain(model: Any, X: Any, label: Any) -> pd.DataFrame:
    X, columns, classes = as_features(X), model.columns_, getattr(model, "classes_", ())
    place = 1 if label is None else find_label(list(classes), label, "label")
    if len(classes) > 2 and label is None:
        raise Code.MISSING_SETTING("With more than two classes, name the `label` to explain.")
    used, names = columns.select(X, owner=type(model).__name__), columns.labels(used=True)
    typical = getattr(model, "typical_", None)
    if typical is None or not 0 < len(names) <= _MOST_COLUMNS:
        needs = f"a table of at most {_MOST_COLUMNS:,} columns"
        raise Code.NOT_AVAILABLE(f"Reasons need {needs}, and a fit by version 0.2 or later.")
    table = pd.DataFrame(used.toarray() if sparse.issparse(used) else used)
    others = pd.DataFrame(dict(zip(table.columns, typical or [[0.0]] * len(names), strict=True)))
    if schema := columns.schema:
        table, others = schema.later(table), schema.code(others)
    for name in (n for n, kind in table.dtypes.items() if isinstance(kind, pd.DatetimeTZDtype)):
        others[name] = others[name].dt.tz_localize(table[name].dt.tz)
    both = pd.concat([table, others], ignore_index=True)

    def score(rows: Any) -> Array:
        if not isinstance(used, pd.DataFrame):
            rows = sparse.csr_array(rows.to_numpy()) if sparse.issparse(used) else rows.to_numpy()
        scores: Array = model.rule_.score(model.reader_.read(rows))
        if scores.ndim == 1:
            return scores
        return scores[:, place] - (scores[:, 1 - place] if len(classes) == 2 else 0.0)

    parts = contributions(score, schema.code(both) if schema else both, len(table))
    return pd.DataFrame(parts, table.index, table.columns if columns.framed else list(names))
