"""What a fitted model shows of its rule: its points, its cut-off, and each case's reasons."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.data.frames import as_features
from fairbound.errors import Code
from fairbound.models.points import CutoffRule, PointsReader
from fairbound.models.portable.model import Portable
from fairbound.models.reasons import contributions
from fairbound.models.rules import LinearRule, Shrunk
from fairbound.tasks.scores import find_label

_MOST_COLUMNS = 2000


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
