"""Run a graph on a table. Each row is read alone, however many come together."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.data.frames import factorize
from fairbound.errors import Code
from fairbound.models.columns import as_floats, find_categories
from fairbound.models.portable.graph import Graph, Value
from fairbound.words import listing

UNSEEN, MISSING, FIRST = range(3)  # The codes of categories.
CELLS = "fairbound/cells"
_FIX = "Fill in what is missing (NaN), infinite or unknown, or give it steps that handle those."
_BLOCK = 2048  # Rows at once, so that the work on them stays in the cache.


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

    def cells(self, column: "pd.Series[Any]") -> Array:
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
