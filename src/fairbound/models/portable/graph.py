"""Write an ONNX graph by doing arithmetic on its values.

The few messages are encoded here, by the field numbers of onnx.proto: importing the `onnx` package
would take longer than all the rest of a prediction.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fairbound.core.types import Array

_IR_VERSION, _OPSETS = 10, {"": 20, "ai.onnx.ml": 5}
_ML = ("LabelEncoder", "TreeEnsemble")
_TYPES = {"uint8": 2, "int64": 7, "object": 8, "bool": 9, "float64": 11}
# By the name of NumPy's ufunc.
_OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "exp": "Exp"}
_OPERATORS |= {"log": "Log", "matmul": "MatMul", "isnan": "IsNaN", "equal": "Equal"}
_OPERATORS |= {"greater": "Greater", "greater_equal": "GreaterOrEqual"}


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
