"""Open a file of format 1, whose model skops stored with scikit-learn's private state.

That state is read into inert stand-ins, which have its attributes and none of scikit-learn's code,
and converted as a fitted estimator is. Only what plain data cannot hold is rebuilt by skops.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any
from zipfile import ZipFile

import numpy as np

from fairbound.models.portable.converting import convert, input_features
from fairbound.models.tracing import Feature
from fairbound.models.wrapping import unwrap
from fairbound.records.certificate import Certificate
from fairbound.records.files import trust
from fairbound.records.files.archive import Refused
from fairbound.records.files.packing import TAG, Unpacker
from fairbound.records.files.trust import check_indices

_MODEL, _SCHEMA = "model.skops", "schema.json"
# By the start of a module's name: the class by which the converter knows those that it holds.
_BASES = {
    "sklearn.tree._classes": "BaseDecisionTree",
    "sklearn.ensemble._forest": "BaseForest",
    "sklearn.ensemble._bagging": "BaseBagging",
    "sklearn.ensemble._gb": "BaseGradientBoosting",
    "sklearn.ensemble._hist_gradient_boosting.gradient_boosting": "BaseHistGradientBoosting",
}
_COLLECTIONS = {"ListNode": list, "TupleNode": tuple, "SetNode": set}
_NODE_FIELDS = {"children_left": "left_child", "children_right": "right_child"}


class _StandIn:
    """Has the few properties that the converter reads, and scikit-learn does not store."""

    def __getattr__(self, name: str) -> Any:
        state, kind = vars(self), type(self).__name__
        if kind == "Tree" and name == "value":
            return state["values"]
        if kind == "Tree" and _NODE_FIELDS.get(name, name) in state["nodes"].dtype.names:
            return state["nodes"][_NODE_FIELDS.get(name, name)]
        if name == "infrequent_categories_" and "_infrequent_indices" in state:
            pairs = zip(state["categories_"], state["_infrequent_indices"], strict=True)
            return [None if rare is None else known[rare] for known, rare in pairs]
        if name == "n_features_in_" and kind in ("TableEncoder", "Pipeline"):
            return (
                len(state["columns_"])
                if "columns_" in state
                else state["steps"][0][1].n_features_in_
            )
        if name == "get_support" and kind in ("VarianceThreshold", "SelectKBest"):
            return lambda indices: _selected(state)
        raise AttributeError(name)


def _selected(state: dict[str, Any]) -> Any:
    if "variances_" in state:
        return np.flatnonzero(state["variances_"] > state["threshold"])
    order = np.argsort(np.nan_to_num(state["scores_"], nan=-np.inf), kind="stable")
    return np.sort(order if state["k"] == "all" else order[::-1][: state["k"]])


@cache
def _stand_in(module: str, name: str) -> type:
    base = next((base for start, base in _BASES.items() if module.startswith(start)), "Stored")
    return type(name, (type(base, (_StandIn,), {}),), {"__module__": module})


class _Inert:
    """Reads skops' description of a value. What cannot be made without code becomes a stand-in."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive, self._done = archive, dict[Any, Any]()

    def __call__(self, node: dict[str, Any]) -> Any:
        if (key := node.get("__id__")) is None:
            return self._read(node)
        if key not in self._done:
            self._done[key] = self._read(node)
        return self._done[key]

    def _read(self, node: dict[str, Any]) -> Any:
        loader, content = node["__loader__"], node.get("content")
        if loader == "JsonNode":
            return json.loads(content)  # type: ignore[arg-type]
        if loader in _COLLECTIONS and content is not None:
            return _COLLECTIONS[loader](map(self, content))
        if loader == "DictNode" and content is not None:
            return {key: self(item) for key, item in content.items()}
        if loader == "NdArrayNode" and node["type"] == "numpy":
            array = np.load(io.BytesIO(self._archive.read(node["file"])), allow_pickle=False)
            return array if node["__class__"] == "ndarray" else array[()]
        if loader == "SliceNode" and content is not None:
            ends = (content[end] for end in ("start", "stop", "step"))
            return slice(*(self(end) if isinstance(end, dict) else end for end in ends))
        part = _stand_in(node["__module__"], node["__class__"])()
        if loader in ("ObjectNode", "TreeNode") and isinstance(
            state := content and self(content), dict
        ):
            vars(part).update(state)
        return part


class Migration(Unpacker):
    """As `Unpacker`, for the members of a file of format 1."""

    def __init__(self, members: Mapping[str, bytes], *, light: bool = False) -> None:
        super().__init__(members, light=light)
        self._archive = trust.bounded_archive(members[_MODEL])
        self._schema = json.loads(self._archive.read(_SCHEMA))
        self.stored: Any = self._schema["content"]
        self._live = False
        self._built: dict[int, tuple[Any, Any]] = {}
        self._parts: list[Any] = []

    def __call__(self, nodes: dict[str, Any]) -> Any:
        try:
            fields = self._walk(_Inert(self._archive)(self._only(nodes)), top=True)
            fields = _converted(fields)
        except (AttributeError, LookupError, TypeError, ValueError):
            fields = self._walk(self._rebuilt(nodes), top=True)
        return self.build(fields.pop(TAG), fields)

    def setting(self, name: str) -> Any:
        value = self._walk(self._rebuilt({name: self.stored[name]}))[name]
        self.check()
        return value

    def check(self) -> bool:
        check_indices(self._parts)
        return self._live

    def _only(self, nodes: dict[str, Any]) -> dict[str, Any]:
        """The description of the model, with only some of its attributes."""
        kinds = self._schema["key_types"]
        kinds = kinds | {"content": kinds["content"][: len(nodes)]}
        return dict(self._schema) | {"content": nodes, "key_types": kinds}

    def _rebuilt(self, nodes: dict[str, Any]) -> Any:
        self._live = True
        with ZipFile(data := io.BytesIO(), "w") as archive:
            archive.writestr(_SCHEMA, json.dumps(self._only(nodes)))
            for name in set(self._archive.namelist()) - {_SCHEMA}:
                archive.writestr(name, self._archive.read(name))
        return trust.loads(data.getvalue())

    def _walk(self, value: Any, *, top: bool = False) -> Any:
        """Build what is tagged, wherever it sits. Parts that were one object stay one."""
        if id(value) not in self._built:
            self._built[id(value)] = value, self._convert(value, top)
        return self._built[id(value)][1]

    def _convert(self, value: Any, top: bool) -> Any:
        if isinstance(value, dict):
            fields = {name: self._walk(item) for name, item in value.items()}
            if TAG in fields and not top:
                return self.build(fields.pop(TAG), fields)
            return type(value)(**fields) if type(value).__name__ == "Bunch" else fields
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(self._walk, value))
        if type(value) in (list, tuple, set):
            return type(value)(map(self._walk, value))
        if type(value).__module__.startswith("sklearn.") and hasattr(value, "__dict__"):
            vars(value).update({name: self._walk(item) for name, item in vars(value).items()})
        if self._live:
            self._parts.append(value)
        return value

    def build(self, tag: str, fields: dict[str, Any]) -> Any:
        match tag:
            case "certificate":
                return Certificate.from_json(fields["json"])
            case "json":
                return (tuple if fields["frozen"] else list)(json.loads(fields["text"]))
            case "vectors":
                return np.split(fields["values"], fields["ends"][:-1])
            case "linear-rule":
                fields["output_range"] = fields.pop("reach")
            case "table-encoder" if not self._live:
                encoder = _stand_in("fairbound.models.encoding", "TableEncoder")()
                vars(encoder).update(fields)
                return encoder
            case "distribution" if not self._live:
                return None  # Only a search holds one, and its best estimator is all that is read.
            case "object" | "array" | "record":
                raise Refused(f"It holds a {tag!r}, which format 1 does not have.")
        return super().build(tag, fields)


def _converted(fields: dict[str, Any]) -> dict[str, Any]:
    """The model's attributes, with its reader as plain data. Raises if that cannot be."""
    fields = {name: value for name, value in fields.items() if name != "estimator_"}
    if (reader := fields.get("reader_")) is None:
        return fields
    steps, final = unwrap(reader.estimator)
    if getattr(final, "init", None) not in (None, "zero"):
        raise ValueError("Its boosting starts from another model.")
    names = fields["columns_"].labels(used=True)
    reader = replace(reader, estimator=convert(reader.estimator, names))
    if membership := getattr(reader, "membership", None):
        features = [replace(f, allowed=None) for f in input_features(steps, final, names)]
        if membership.encoder is not None:
            features = list(_one_hot(membership.encoder, features))
        reader = replace(reader, membership=replace(membership, encoder=features))
    return fields | {"reader_": reader}


def _one_hot(encoder: Any, features: list[Feature]) -> Any:
    """The features after the encoder that the model of the groups had of its own."""
    for index, feature in enumerate(features):
        categories = encoder.categories_.get(index)
        if categories == [] or np.isnan(encoder.means_.get(index, 0.0)):
            yield Feature(feature.name, {}, 0.0, 0.0)
        elif categories is None:
            yield replace(feature, date=feature.date or index in encoder.dates_).filled(
                encoder.means_[index]
            )
        else:
            yield from (feature.coded({category: 1.0}, 0.0) for category in categories)
