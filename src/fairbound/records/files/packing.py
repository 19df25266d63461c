"""A model as JSON and NumPy arrays. A value that JSON lacks is a dictionary with a tag.

Other libraries' objects are stored by skops, empty: what they hold is in the JSON too.
"""

import dataclasses
import inspect
import io
import json
import math
import warnings
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pkgutil import resolve_name
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.lib.format import read_array

from fairbound.errors import Code
from fairbound.models.wrapping import is_a
from fairbound.records.files import trust
from fairbound.records.files.archive import Refused
from fairbound.records.files.registry import CLASSES, FUNCTIONS, LIGHT
from fairbound.records.files.trust import check_indices, state_without_rows

TAG, MODEL, OBJECTS = "fairbound:", "model.json", "objects.skops"
_WITH_STATE = ("sklearn", "lightgbm", "xgboost")
_LEFT_TO_SKOPS = ("builtins", "functools", "numpy", "sklearn", "_loss")
_CODE = type, FunctionType, MethodType  # skops stores their names, and checks them.
_NAMES = {f"fairbound.{path}": name for name, path in CLASSES.items()}
_NO_FUNCTION = (
    "A model file holds no code, so your own functions are not in it. The loaded model predicts "
    "without them. Give them back with set_params(measures=...) to verify or refit it, and with "
    "set_params(optimizer=KKT(start=...)) to refit it."
)


def _not_stored(*_: Any) -> NoReturn:
    raise Code.MISSING_SETTING(_NO_FUNCTION)


# By tag: what rebuilds a value from its fields.
_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": lambda text: float(text),
    "tuple": lambda items: tuple(items),
    "set": lambda items: set(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "scalar": lambda dtype, value: np.dtype(dtype).type(value),
    "masked": lambda data, mask: np.ma.masked_array(data, mask),
    "objects": lambda shape, items: np.fromiter(items, object).reshape(shape),
    "range": lambda arguments: range(*arguments),
    "interval": lambda ends, closed: pd.Interval(ends[0], ends[1], closed),
    "missing": lambda: pd.NA,
    "left-out": lambda: _not_stored,
    "distribution": lambda name, args, kwds: trust.distribution(name)(*args, **kwds),
}


@dataclasses.dataclass(frozen=True, repr=False)
class NoEstimator:
    """Stands for the setting `estimator`, which only a refit needs, where it cannot be rebuilt."""

    def __repr__(self) -> str:
        return "<not in the model file: give it back with set_params(estimator=...)>"


class Packer:
    """Gives the members of a file."""

    def __init__(self) -> None:
        self._members: dict[str, bytes] = {}
        self._objects: list[Any] = []
        self._seen: dict[int, tuple[Any, Any]] = {}

    def members(self, model: Any) -> dict[str, bytes]:
        text = json.dumps(self._pack(model), allow_nan=False, separators=(",", ":"))
        objects = {OBJECTS: trust.dumps(self._objects)} if self._objects else {}
        return {MODEL: text.encode(), **self._members, **objects}

    def _pack(self, value: Any) -> Any:
        if type(value) in (type(None), bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {TAG: "float", "text": str(value)}
        if id(value) not in self._seen:  # Parts that were one object stay one.
            self._seen[id(value)] = value, self._convert(value)  # Kept alive, so ids are unique.
        return self._seen[id(value)][1]

    def _tagged(self, tag: str, /, **fields: Any) -> dict[str, Any]:
        return {TAG: tag} | {name: self._pack(value) for name, value in fields.items()}

    def _convert(self, value: Any) -> Any:
        kind = type(value)
        if name := _NAMES.get(f"{kind.__module__}:{kind.__name__}"):
            return self._own(name, value)
        if kind is list or isinstance(value, pd.Index):  # Lists of columns often come as one.
            return [self._pack(item) for item in value]
        if kind in (tuple, set):
            return self._tagged(kind.__name__, items=list(value))
        if isinstance(value, Mapping) and not is_a(value, "Bunch"):
            if all(type(key) is str and key != TAG for key in value):
                return {key: self._pack(item) for key, item in value.items()}
            return self._tagged("dict", keys=list(value), values=list(value.values()))
        if kind is np.ndarray and value.dtype != object:
            np.save(data := io.BytesIO(), value, allow_pickle=False)
            self._members[name := f"arrays/{len(self._members)}.npy"] = data.getvalue()
            return self._tagged("array", file=name)
        return self._other(value)

    def _own(self, tag: str, value: Any) -> dict[str, Any]:
        fields = dict(vars(value))
        if not is_a(value, "BaseEstimator"):
            fields = {f.name: fields[f.name] for f in dataclasses.fields(value) if f.init}
        if callable(function := fields.get(FUNCTIONS.get(tag, ""))):
            fields[FUNCTIONS[tag]] = _not_stored
            if function is not _not_stored:
                warnings.warn(_NO_FUNCTION, UserWarning, stacklevel=1)
        return self._tagged(tag, **fields)

    def _other(self, value: Any) -> Any:
        if value is _not_stored or value is pd.NA:
            return self._tagged("missing" if value is pd.NA else "left-out")
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return self._tagged("scalar", dtype=value.dtype.str, value=value.item())
        if isinstance(value, np.ma.MaskedArray):  # In a search's table of results.
            return self._tagged("masked", data=value.data, mask=np.ma.getmaskarray(value))
        if type(value) is np.ndarray:
            return self._tagged("objects", shape=value.shape, items=value.ravel().tolist())
        if isinstance(value, range):
            return self._tagged("range", arguments=(value.start, value.stop, value.step))
        if isinstance(value, pd.Interval):
            return self._tagged("interval", ends=[value.left, value.right], closed=value.closed)
        if is_a(value, "rv_frozen"):
            name = value.dist.name
            return self._tagged("distribution", name=name, args=value.args, kwds=value.kwds)
        kind, state = type(value), {}
        library = kind.__module__.partition(".")[0]
        if library == "sklearn" and isinstance(value, tuple | dict):
            items = dict(value) if isinstance(value, dict) else value._asdict()  # type: ignore[attr-defined]
            return self._tagged("record", kind=kind, items=items)
        if _has_state(value):
            state, value = state_without_rows(value), object.__new__(kind)
            if is_a(value, "FrozenEstimator"):  # It hands every question on to its estimator.
                value.estimator = None
        elif not (library in _LEFT_TO_SKOPS or isinstance(value, _CODE)):
            raise trust.untrusted([f"{kind.__module__}.{kind.__name__}"])
        self._objects.append(value)
        return self._tagged("object", place=len(self._objects) - 1, state=state)


class Unpacker:
    """Rebuilds values from the JSON in `stored`. Call `check` before using them."""

    def __init__(self, members: Mapping[str, bytes], *, light: bool = False) -> None:
        self._members, self._classes = members, CLASSES | LIGHT if light else CLASSES
        # An array that is named many times takes its memory once.
        self._array = cache(lambda name: read_array(io.BytesIO(members[name]), allow_pickle=False))
        self.stored: Any = json.loads(members[MODEL]) if MODEL in members else None

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {name: self(item) for name, item in value.items()}
        return self.build(fields.pop(TAG), fields) if TAG in fields else fields

    def setting(self, name: Any) -> Any:
        value = self(self.stored[name])
        self.check()
        return value

    @cached_property
    def objects(self) -> list[Any]:
        return list(trust.loads(self._members[OBJECTS]))

    def check(self) -> bool:
        """Check the trees in other libraries' objects. Gives whether any object was needed."""
        check_indices(vars(self).get("objects"))
        return "objects" in vars(self)

    def build(self, tag: str, fields: dict[str, Any]) -> Any:
        if tag in _BUILDERS:
            return _BUILDERS[tag](**fields)
        if tag == "array":
            return self._array(fields["file"])
        if tag == "record" and issubclass(fields["kind"], tuple | dict):
            return fields["kind"](**fields["items"])
        if tag == "object":
            part = self.objects[fields["place"]]
            return _filled(part, fields["state"]) if _has_state(part) else part
        if tag not in self._classes:
            raise Refused(f"It holds a {tag!r}, which this version lacks. Upgrade fairbound.")
        kind = resolve_name(f"fairbound.{self._classes[tag]}")
        is_model = hasattr(kind, "fit") or hasattr(kind, "export")
        return _filled(kind(), fields) if is_model else kind(**fields)


def _has_state(part: Any) -> bool:
    """Whether this is an object of a library whose attributes go into the JSON."""
    known = type(part).__module__.partition(".")[0] in _WITH_STATE
    return known and hasattr(part, "__dict__") and not is_a(part, "Booster")


def _filled(part: Any, state: dict[str, Any]) -> Any:
    """Settings that are newer than the file, or on their way out, get this release's defaults."""
    if is_a(part, "BaseEstimator"):
        for name, setting in inspect.signature(type(part)).parameters.items():
            stale = name not in state or (type(state[name]) is str and state[name] == "deprecated")
            if stale and setting.default is not setting.empty:
                state[name] = setting.default
    vars(part).update(state)
    return part
