"""The whole of a rule as one ONNX model, from the user's columns to the decision."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairbound.data.values.schema import Schema
from fairbound.language.groups import as_number
from fairbound.models.portable.model import squashed
from fairbound.models.portable.programs import CELLS, MISSING, UNSEEN, Slot, Table, Value
from fairbound.models.rules import (
    ChanceRule,
    CostRule,
    CutoffRule,
    LeafRule,
    LeafValues,
    LinearRule,
    Shrunk,
)
from fairbound.models.tuned import Leaves, TunedRule

_ABOUT = {"date": "Days since 1970.", "%": "A share: 12% is 0.12."}
_LABEL_TYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}  # Others become text.
_NO_TEXT = ("", "nan", "None", "<NA>")  # ONNX Runtime writes what is missing as one of these.


def onnx_model(model: Any) -> bytes:
    """It has an input for each column. The outputs are `prediction` and, for classes, `chances`."""
    table, names = Table(), model.columns_.labels(used=True)

    def free(name: str) -> str:
        return free(f"{name}_") if name in names else name

    reading = model.reader_.graph(table).T
    # A graph cannot raise, but this index is out of range for a row that cannot be read.
    unread = np.isnan((reading * 0).sum()).astype("int64")
    reading = reading + table.op("Gather", [0.0], unread, name="refuse a missing or unknown value")
    outputs = _outputs(model.rule_, reading)
    labels = getattr(model, "classes_", None)
    if labels is None:
        table.output(outputs, free("prediction"), "float64", ["rows"])
    else:
        labels, codes = np.array(labels.tolist()), outputs.argmax()
        kind = _LABEL_TYPES.get(labels.dtype.kind)
        labels = labels.astype(kind) if kind else labels.astype(str).astype(object)
        if model.certificate_.randomized:
            draw = table.input(free("draw"), "float64", ["rows"], "A fresh draw from [0, 1).")
            codes = (draw >= np.tri(len(labels))[:-1] @ outputs).astype("float64").sum()
        table.output(codes.pick(labels), free("prediction"), labels.dtype.name, ["rows"])
        table.output(outputs.T, free("chances"), "float64", ["rows", len(labels)])
    later, table.fields = table.fields, []  # A node must follow those that it reads.
    _read_columns(table, names, model.columns_.schema)
    table.fields += later
    return table.model({"certificate": model.certificate_.to_json()})


def _outputs(rule: Any, reading: Any) -> Any:
    """What `rule.decide` gives: numbers, or a row with the chance of each class."""
    match rule:
        case LinearRule(weights, ends):
            return (weights[None] @ reading)[0].clip(*ends)
        case LeafValues(by_leaf) | LeafRule(by_leaf, _):
            return reading[0].pick(by_leaf).T
        case CutoffRule(weights, cutoff):
            return (weights[None] @ reading > cutoff)[0].pick(np.eye(2)).T
        case CostRule(costs):
            return _surely(-costs.T @ reading, costs.shape[1])
        case ChanceRule(classes, randomized):
            return reading if randomized else _surely(reading, classes)
        case Shrunk(inner, base, span):
            return (1 - span) * base[:, None] + span * _outputs(inner, reading)
        case TunedRule(tuned, costs):
            chances = _tuned_chances(tuned, reading)
            return chances if costs is None else _surely(-costs.T @ chances, len(costs))
    raise TypeError(f"{type(rule).__name__} has no graph.")


def _surely(scores: Value, classes: int) -> Value:
    return scores.argmax().pick(np.eye(classes)).T


def _tuned_chances(model: Any, reading: Any) -> Any:
    values, count = model.values, model.values.shape[1]
    if not isinstance(model, Leaves):
        return squashed(values[1:].T @ reading + values[0][:, None], count)
    total = (reading + model.starts[:, None]).pick(values).sum().T
    if model.logit:
        return squashed(total, count)
    mean = total / len(model.starts)
    return mean if count > 1 else np.vstack([1 - mean, mean])


def _read_columns(table: Table, names: Sequence[str], schema: Schema | None) -> None:
    markers, rows = schema.missing if schema else (), dict[Slot, Value]()
    for index, name in enumerate(names):
        slots = [slot for slot in table.slots if slot.column == index]
        known = [category for slot in slots for category in slot.categories or ()]
        field = schema.fields[index] if schema else None
        text = any(isinstance(c, str) for c in (*known, *(field.categories if field else ())))
        text |= field is not None and field.kind == "category" and not field.categories
        about = _ABOUT.get(field.unit or field.kind, "") if field else ""
        column = table.input(name, "object" if text else "float64", ["rows"], about)
        for marker in () if text else filter(np.isfinite, map(as_number, markers)):
            column = (column == marker).op("Where", np.nan, column)
        for slot in slots:
            rows[slot] = column
            if text:
                rows[slot] = _text_codes(column, slot, markers)
            elif slot.categories is not None:
                rows[slot] = _look_up(column, slot.codes | {np.nan: MISSING}, float)
    table.op("Concat", *(rows[s].op("Unsqueeze", [0]) for s in table.slots), axis=0, name=CELLS)


def _look_up(column: Value, codes: Mapping[Any, int], kind: Any) -> Value:
    keys, values = np.array(list(codes), kind), np.array(list(codes.values()), float)
    rest = np.array([UNSEEN], float)
    return column.op("LabelEncoder", keys_tensor=keys, values_tensor=values, default_tensor=rest)


def _text_codes(column: Value, slot: Slot, markers: Sequence[str]) -> Value:
    """Find text as it is; or else without spaces at its ends, and in lower case."""
    exact = {str(category): code for category, code in slot.codes.items()}
    ways = str.lower, str.upper, str.title, str  # The graph lowers only the letters of ASCII.
    loose = {w(t.strip()).encode().lower().decode(): c for w in ways for t, c in exact.items()}
    gaps = dict.fromkeys((*_NO_TEXT, *markers), MISSING)
    # One more row, or a column that is all blank would split into no part at all.
    split = column.op("Concat", np.array(["."], object), axis=0).op("StringSplit", maxsplit=0)
    trimmed = split.op("Slice", [0], [-1]).op("Reshape", [-1])
    lowered = trimmed.op("StringNormalizer", case_change_action="LOWER", locale="C")
    first, second = _look_up(column, gaps | exact, object), _look_up(lowered, gaps | loose, object)
    return (first == UNSEEN).op("Where", second, first)  # type: ignore[no-any-return]
