"""Write an ONNX graph by arithmetic, and run it on a table, each row alone.

The few messages are encoded here, by the field numbers of onnx.proto: importing the `onnx` package
would take longer than all the rest of a prediction.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse

from fairbound.core.types import Array
from fairbound.data.frames import factorize
from fairbound.errors import Code
from fairbound.models.columns import as_floats, find_categories
from fairbound.words import listing

_IR_VERSION, _OPSETS = 10, {"": 20, "ai.onnx.ml": 5}
_ML = ("LabelEncoder", "TreeEnsemble")
_TYPES = {"uint8": 2, "int64": 7, "object": 8, "bool": 9, "float64": 11}
# By the name of NumPy's ufunc.
_OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "exp": "Exp"}
_OPERATORS |= {"log": "Log", "matmul": "MatMul", "isnan": "IsNaN", "equal": "Equal"}
_OPERATORS |= {"greater": "Greater", "greater_equal": "GreaterOrEqual"}
UNSEEN, MISSING, FIRST = range(3)  # The codes of categories.
CELLS = "fairbound/cells"
_FIX = "Fill in what is missing (NaN), infinite or unknown, or give it steps that handle those."
_BLOCK = 2048  # Rows at once, so that the work on them stays in the cache.


class Value(NDArrayOperatorsMixin):
    """An array that a graph will compute. Its methods work along its first axis."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> Value:
        doubles = (x if isinstance(x, Value) else np.asarray(x, float) for x in inputs)
        return self.graph.op(_OPERATORS[ufunc.__name__], *doubles)

    def __array_function__(self, function: Any, _: Any, arguments: Any, __: Any) -> Value:
        return self.graph.op("Concat", *arguments[0], axis={np.vstack: 0, np.hstack: 1}[function])

    def __getitem__(self, rows: Any) -> Value:
        return self.op("Gather", np.asarray(rows, np.int64))

    def op(self, kind: str, *more: Any, **attributes: Any) -> Value:
        return self.graph.op(kind, self, *more, **attributes)

    @property
    def T(self) -> Value:
        return self.op("Transpose")

    def sum(self) -> Value:
        return self.op("ReduceSum", [0], keepdims=0)

    def argmax(self) -> Value:
        return self.op("ArgMax", keepdims=0)

    def clip(self, low: Any, high: Any) -> Value:
        return self.op("Max", np.asarray(low, float)).op("Min", np.asarray(high, float))

    def astype(self, kind: str) -> Value:
        return self.op("Cast", to=_TYPES[kind])

    def pick(self, table: Array) -> Value:
        """The entries of a table at these positions."""
        return self.graph.op("Gather", table, self.astype("int64"))


class Graph:
    """The nodes, constants, inputs and outputs so far, each as a field of a GraphProto."""

    def __init__(self) -> None:
        self.fields: list[bytes] = []
        self._names = (f"fairbound/{number}" for number in count())

    def op(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> Value:
        """Add a node, and give its first output. Inputs that are not values become constants."""
        sources = [_field(1, (x if isinstance(x, Value) else self._fix(x)).name) for x in inputs]
        settings = [_field(5, _attribute(*item)) for item in attributes.items()]
        name, domain = name or next(self._names), "ai.onnx.ml" * (kind in _ML)
        labels = _field(2, name), _field(3, name), _field(4, kind), _field(7, domain)
        more = [_field(2, next(self._names))] if kind == "StringSplit" else []  # Its counts.
        self.fields.append(_field(1, *sources, *labels, *more, *settings))
        return Value(self, name)

    def input(self, name: str, kind: str, shape: Sequence[Any], about: str = "") -> Value:
        self.fields.append(_field(11, _described(name, kind, shape, about)))
        return Value(self, name)

    def output(self, value: Value, name: str, kind: str, shape: Sequence[Any]) -> None:
        value.op("Identity", name=name)
        self.fields.append(_field(12, _described(name, kind, shape, "")))

    def model(self, metadata: Mapping[str, str]) -> bytes:
        """The contents of an ONNX file."""
        head = _field(1, _IR_VERSION), _field(2, "fairbound")
        opsets = (_field(8, _field(1, domain), _field(2, n)) for domain, n in _OPSETS.items())
        notes = (_field(14, _field(1, key), _field(2, text)) for key, text in metadata.items())
        return b"".join([*head, _field(7, _field(2, "rule"), *self.fields), *opsets, *notes])

    def _fix(self, constant: Any) -> Value:
        name = next(self._names)
        self.fields.append(_field(5, _tensor(np.asarray(constant)), _field(8, name)))
        return Value(self, name)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, *parts: Any) -> bytes:
    """A whole number, a text, or a message made of other fields."""
    if parts and isinstance(parts[0], int):
        return _varint(number << 3) + _varint(parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _tensor(array: Array) -> bytes:
    head = b"".join([*(_field(1, n) for n in array.shape), _field(2, _TYPES[array.dtype.name])])
    if array.dtype == object:
        return head + b"".join(_field(6, text) for text in array.flat)
    return head + _field(9, array.astype(array.dtype.newbyteorder("<")).tobytes())


def _attribute(name: str, value: Any) -> bytes:
    """A whole number, a text or a tensor; or an array in a tuple, for a list of whole numbers."""
    if isinstance(value, int):
        return _field(1, name) + _field(20, 2) + _field(3, value)
    if isinstance(value, str):
        return _field(1, name) + _field(20, 3) + _field(4, value)
    if isinstance(value, np.ndarray):
        return _field(1, name) + _field(20, 4) + _field(5, _tensor(value))
    # Five bytes each, whatever their size, so that a million are written at once.
    digits = np.asarray(value[0], np.int64)[:, None] >> np.arange(0, 35, 7) & 127
    packed = digits.astype(np.uint8) | np.array([128, 128, 128, 128, 0], np.uint8)
    return _field(1, name) + _field(20, 7) + _field(8, packed.tobytes())


def _described(name: str, kind: str, shape: Sequence[Any], about: str) -> bytes:
    sizes = (_field(1, _field(1 if isinstance(size, int) else 2, size)) for size in shape)
    tensor = _field(1, _field(1, _TYPES[kind]), _field(2, *sizes))
    return _field(1, name) + _field(2, tensor) + _field(3, about)


@dataclass(frozen=True)
class Slot:
    """One way to read a column: as the codes of some categories, or else as numbers."""

    column: int
    name: str
    categories: tuple[Any, ...] | None = None
    date: bool = False

    @cached_property
    def codes(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate(self.categories or (), FIRST)}

    def cell(self, value: Any) -> Any:
        if self.categories is None:
            return value
        if (code := self.codes.get(value)) is not None:
            return code
        return MISSING if pd.isna(value) else self._found([value])[0]

    def cells(self, column: pd.Series[Any]) -> Array:
        if self.categories is None:
            return as_floats(column, dates=self.date, finite=False)
        if not self.categories:
            return np.where(column.isna(), float(MISSING), UNSEEN)
        codes, values = factorize(column)
        return np.array([*self._found(values.tolist()), MISSING], float)[codes]

    def _found(self, values: list[Any]) -> list[int]:
        places = find_categories(values, self.categories or ())
        return [UNSEEN if place < 0 else FIRST + place for place in places]


class Table(Graph):
    """A graph that starts from `CELLS`: a row for each slot that it has asked for."""

    def __init__(self) -> None:
        super().__init__()
        self.slots: dict[Slot, int] = {}

    def cells(self, slots: Sequence[Slot]) -> Value:
        return Value(self, CELLS)[[self.slots.setdefault(slot, len(self.slots)) for slot in slots]]


class Program:
    """A graph, ready to run. It gives NaN for a row that the model cannot read."""

    def __init__(self, write: Callable[[Table], Value]) -> None:
        import onnxruntime

        table = Table()
        table.output(write(table), "reading", "float64", ["rows", "width"])
        table.input(CELLS, "float64", [len(table.slots), "rows"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # With more, the order of a sum depends on the batch.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4  # Its errors are raised too.
        self.slots = list(table.slots)
        model = table.model({})
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def read(self, X: Any) -> Array:
        """A row of outputs for each row of a table, or of a list of lists of plain values."""
        cells = self._cells(X)
        if (rows := cells.shape[1]) <= _BLOCK:
            reading = self.run(cells)
        else:
            blocks = (cells[:, start : start + _BLOCK] for start in range(0, rows, _BLOCK))
            asked = os.environ.get("OMP_NUM_THREADS", "")
            threads = max(int(asked), 1) if asked.isdigit() else os.cpu_count()
            with ThreadPoolExecutor(threads) as pool:
                reading = np.concatenate(list(pool.map(self.run, blocks)))
        if not math.isfinite(reading.sum()):
            row = cells[:, np.isfinite(reading).all(axis=1).argmin()]
            pairs = zip(self.slots, row, strict=True)
            odd = [s.name for s, x in pairs if (x < FIRST if s.categories else not np.isfinite(x))]
            message = f"The estimator cannot read a row's {listing(dict.fromkeys(odd))}. {_FIX}"
            raise Code.BAD_VALUE(message, "X")
        return reading

    def run(self, cells: Array) -> Array:
        return np.asarray(self._session.run(None, {CELLS: np.ascontiguousarray(cells)})[0])

    def _cells(self, X: Any) -> Array:
        if isinstance(X, list):
            return np.array([[s.cell(row[s.column]) for row in X] for s in self.slots], float)
        if not X.shape[0]:
            raise Code.BAD_SHAPE("X has 0 rows, and a prediction needs at least 1.", "X")
        X = X.toarray() if sparse.issparse(X) else X
        kinds = {kind.kind for kind in (X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype])}
        if kinds <= set("biuf") and all(s.categories is None and not s.date for s in self.slots):
            numbers = X.to_numpy(float, na_value=np.nan) if isinstance(X, pd.DataFrame) else X
            return np.asarray(numbers, float).T[[slot.column for slot in self.slots]]
        columns = [column for _, column in pd.DataFrame(X, copy=False).items()]
        return np.array([slot.cells(columns[slot.column]) for slot in self.slots])


class Compiled:
    """Something that writes itself as a graph. Its program is made when first needed."""

    def graph(self, table: Table) -> Value:
        """A row of outputs for each case."""
        raise NotImplementedError

    @cached_property
    def program(self) -> Program:
        return Program(self.graph)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "program"}
