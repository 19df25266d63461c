"""Swap fairbound's classes for tagged dictionaries and back, wherever in a model they sit.

The same goes for the few other values that skops cannot store, or would bring back changed.
"""

import dataclasses
import json
import warnings
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from fairbound.errors import Code
from fairbound.records.certificate import Certificate
from fairbound.records.files.archive import Refused
from fairbound.records.files.indices import check_indices
from fairbound.records.files.privacy import state_without_rows
from fairbound.records.files.registry import CLASSES, FUNCTIONS, STORED_AS
from fairbound.records.files.trust import untrusted

_TAG = "fairbound:"
_FEW = 30
_LEFT_TO_SKOPS = ("builtins", "functools", "numpy", "sklearn", "_loss")
_DISTRIBUTIONS = (stats.rv_continuous, stats.rv_discrete)
_NO_FUNCTION = (
    "A model file holds no code, so your own functions are not in it. The loaded model predicts "
    "without them. Give them back with set_params(measures=...) to verify or refit it, and with "
    "set_params(optimizer=KKT(start=...)) to refit it."
)


def _not_stored(*_: Any) -> NoReturn:
    raise Code.MISSING_SETTING(_NO_FUNCTION)


def _tagged(tag: str, /, **fields: Any) -> dict[str, Any]:
    return {_TAG: tag, **fields}


class _Walk:
    """Converts each object once, so that parts which were one object stay one."""

    def __init__(self, estimators: Mapping[str, type]) -> None:
        self._classes = {**CLASSES, **estimators}
        self._names = {kind: name for name, kind in self._classes.items()}
        self._done: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if id(value) not in self._done:
            self._done[id(value)] = value, self._convert(value)  # Kept alive, so ids are unique.
        return self._done[id(value)][1]

    def _convert(self, value: Any) -> Any:
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(self, value))
        if type(value) in (list, tuple, set):
            return type(value)(map(self, value))
        return value

    def _values(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self(value) for name, value in fields.items()}


class Packer(_Walk):
    """Makes a copy that skops can store. The model itself is left as it is."""

    def _convert(self, value: Any) -> Any:
        kind = type(value)
        if kind in self._names:
            return self._own(value)
        if (packed := self._special(value)) is not None:
            return packed
        if isinstance(value, Mapping):
            return self._mapping(value)
        if isinstance(value, type | FunctionType | MethodType):
            return value
        library = kind.__module__.partition(".")[0]
        if library not in _LEFT_TO_SKOPS:
            raise untrusted([f"{kind.__module__}.{kind.__name__}"])
        if library == "sklearn" and hasattr(value, "__dict__"):
            copy = object.__new__(kind)
            vars(copy).update(self._values(state_without_rows(value)))
            return copy
        return super()._convert(value)

    def _own(self, value: Any) -> dict[str, Any]:
        fields, left_out = _fields(value), {}
        name = FUNCTIONS.get(type(value), "")
        if callable(fields.get(name)):
            left_out[name] = _tagged("left-out")
            if fields.pop(name) is not _not_stored:
                warnings.warn(_NO_FUNCTION, UserWarning, stacklevel=1)
        return _tagged(self._names[type(value)], **self._values(fields), **left_out)

    def _mapping(self, value: Mapping[Any, Any]) -> Any:
        if isinstance(value, Bunch):
            return Bunch(**self._values(value))
        if all(type(key) is str and key != _TAG for key in value):
            return self._values(value)
        # skops writes keys as text, from which False comes back as True.
        return _tagged("dict", keys=self(list(value)), values=self(list(value.values())))

    def _special(self, value: Any) -> Any:
        if isinstance(value, Certificate):
            return _tagged("certificate", json=value.to_json())
        if isinstance(value, np.ma.MaskedArray):  # In a search's table of results.
            return _tagged("masked", data=self(value.data), mask=np.ma.getmaskarray(value))
        if type(value) is np.ndarray and value.dtype == object:
            return _tagged("objects", shape=value.shape, items=self(value.ravel().tolist()))
        if type(value) in (list, tuple) and len(value) > _FEW:  # skops is slow for each item.
            if all(map(_is_plain, value)):
                return _tagged("json", text=json.dumps(value), frozen=type(value) is tuple)
            if type(value) is list and {_vector_type(item) for item in value} == {np.dtype(float)}:
                ends = np.cumsum([len(item) for item in value])
                return _tagged("vectors", values=np.concatenate(value), ends=ends)
        if isinstance(value, range):
            return _tagged("range", arguments=(value.start, value.stop, value.step))
        if isinstance(value, pd.Index):  # Lists of columns often come as one.
            return self(value.tolist())
        if isinstance(value, pd.Interval):
            return _tagged("interval", ends=self([value.left, value.right]), closed=value.closed)
        if value is pd.NA:
            return _tagged("missing")
        if isinstance(getattr(value, "dist", None), _DISTRIBUTIONS):
            fields = {"name": value.dist.name, "args": value.args, "kwds": value.kwds}
            return _tagged("distribution", **self._values(fields))
        return None


class Unpacker(_Walk):
    """Turns what skops rebuilt into the model, and checks every tree on the way."""

    def _convert(self, value: Any) -> Any:
        if isinstance(value, dict):
            fields = self._values(value)
            if _TAG in fields:
                return _build(fields.pop(_TAG), fields, self._classes)
            return Bunch(**fields) if isinstance(value, Bunch) else fields
        if isinstance(value, np.ndarray) and value.dtype == object:
            for item in value.flat:  # `save` writes none of these, but no tree may go unchecked.
                self(item)
        elif type(value).__module__.startswith("sklearn.") and hasattr(value, "__dict__"):
            vars(value).update(self._values(vars(value)))
            if "memory" in vars(value):
                value.memory = None  # A refit would unpickle the cache at this path.
            check_indices(value)
        return super()._convert(value)


def _is_plain(value: Any) -> bool:
    scalars = str, int, float, bool
    return type(value) in scalars or (type(value) is list and all(map(_is_plain, value)))


def _vector_type(value: Any) -> Any:
    return value.dtype if type(value) is np.ndarray and value.ndim == 1 else None


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.init)
        return {STORED_AS.get(name, name): getattr(value, name) for name in names}
    return dict(vars(value))


def _build(tag: str, fields: dict[str, Any], classes: Mapping[str, type]) -> Any:
    match tag:
        case "dict":
            return dict(zip(fields["keys"], fields["values"], strict=True))
        case "certificate":
            return Certificate.from_json(fields["json"])
        case "left-out":
            return _not_stored
        case "masked":
            return np.ma.masked_array(fields["data"], fields["mask"])
        case "objects":
            return np.fromiter(fields["items"], object).reshape(fields["shape"])
        case "json":
            return (tuple if fields["frozen"] else list)(json.loads(fields["text"]))
        case "vectors":
            return np.split(fields["values"], fields["ends"][:-1])
        case "range":
            return range(*fields["arguments"])
        case "interval":
            return pd.Interval(fields["ends"][0], fields["ends"][1], fields["closed"])
        case "missing":
            return pd.NA
        case "distribution":
            family = getattr(stats, fields["name"], None)
            if not isinstance(family, _DISTRIBUTIONS):
                raise untrusted([f"scipy.stats.{fields['name']}"])
            return family(*fields["args"], **fields["kwds"])
    if tag not in classes:
        raise Refused(f"It holds a {tag!r}, which this version does not know. Upgrade fairbound.")
    if not issubclass(classes[tag], BaseEstimator):
        names = {stored: name for name, stored in STORED_AS.items()}
        return classes[tag](**{names.get(key, key): value for key, value in fields.items()})
    estimator = classes[tag]()  # Parameters newer than the file get their defaults.
    vars(estimator).update(fields)
    return estimator
