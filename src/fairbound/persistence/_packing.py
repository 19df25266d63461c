"""Swap fairbound's classes for tagged dictionaries and back, wherever in a model they sit.

The same goes for the few other values that skops cannot store, or would bring back changed.
"""

import dataclasses
import warnings
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from fairbound.persistence._archive import Refused
from fairbound.persistence._indices import check_indices
from fairbound.persistence._privacy import state_without_rows
from fairbound.persistence._registry import CLASSES, FUNCTIONS, NAMES
from fairbound.persistence._trust import untrusted
from fairbound.safety.certificate import Certificate

_TAG = "fairbound:"
_LEFT_TO_SKOPS = ("builtins", "functools", "numpy", "sklearn", "_loss")
_DISTRIBUTIONS = (stats.rv_continuous, stats.rv_discrete)
_NO_FUNCTION = (
    "A model file holds no code, so your own functions are not in it. The loaded model predicts "
    "without them. Give them back with set_params(measures=...) to verify or refit it, and with "
    "set_params(optimizer=KKT(start=...)) to refit it."
)


def _not_stored(*_: Any) -> NoReturn:
    raise ValueError(_NO_FUNCTION)


def _tagged(tag: str, /, **fields: Any) -> dict[str, Any]:
    return {_TAG: tag, **fields}


class _Walk:
    """Converts each object once, so that parts which were one object stay one."""

    def __init__(self) -> None:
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
        if kind in NAMES:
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
        return _tagged(NAMES[type(value)], **self._values(fields), **left_out)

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
                return _build(fields.pop(_TAG), fields)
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


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return dict(vars(value))


def _build(tag: str, fields: dict[str, Any]) -> Any:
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
    return _build_own(tag, fields)


def _build_own(name: str, fields: dict[str, Any]) -> Any:
    if name not in CLASSES:
        raise Refused(f"It holds a {name!r}, which this version does not know. Upgrade fairbound.")
    if not issubclass(CLASSES[name], BaseEstimator):
        return CLASSES[name](**fields)
    estimator = CLASSES[name]()  # Parameters newer than the file get their defaults.
    vars(estimator).update(fields)
    return estimator
