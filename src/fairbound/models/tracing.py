"""Trace each feature that a model gets back through a pipeline, to the user's own column.

Steps are known by their names and attributes, and are never run.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairbound.models.wrapping import active_steps, stock_name

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


@dataclass(frozen=True)
class Feature:
    """How one cell of the column `name` becomes a feature: `scale * value + shift`.

    A number's value is itself. A category's is in `levels`, or else is `unseen`. An empty cell's
    is `missing`. Where a step cannot be traced, `name` says so, and stands for that step's output.
    """

    name: str
    levels: Mapping[Any, float] | None = None
    unseen: float = math.nan
    missing: Any = math.nan
    scale: float = 1.0
    shift: float = 0.0
    scalers: tuple[str, ...] = ()
    date: bool = False  # Its value is in days since 1970.
    allowed: tuple[Any, ...] | None = None  # Where an encoder refuses the rest. None is missing.

    @property
    def label(self) -> str:
        """The name, with the category where the feature marks just one."""
        marked = list(self.levels or ())
        return f"{self.name}={marked[0]}" if len(marked) == 1 else self.name

    def rescaled(self, scale: float, shift: float, by: str) -> "Feature":
        scale, shift = self.scale * scale, self.shift * scale + shift
        return replace(self, scale=scale, shift=shift, scalers=(*self.scalers, by))

    def filled(self, value: Any) -> "Feature":
        value = (value - self.shift) / self.scale if self.scalers else value
        unseen = value if self.levels is not None and math.isnan(self.unseen) else self.unseen
        missing = value if pd.isna(self.missing) else self.missing
        return replace(self, missing=missing, unseen=unseen)

    def coded(self, codes: Mapping[Any, float], unseen: float) -> "Feature":
        """This column, with a value for each category in `codes`."""
        # To scikit-learn's encoders, None is a category apart from NaN.
        empty = next((code for key, code in codes.items() if _is_nan(key)), unseen)
        missing = empty if pd.isna(self.missing) else codes.get(self.missing, unseen)
        levels = {key: code for key, code in codes.items() if not _is_nan(key)}
        if self.scalers:
            raise ValueError("Scaled numbers cannot be traced as categories.")
        if self.levels is not None:  # It is a code already.
            levels = {key: codes.get(code, unseen) for key, code in self.levels.items()}
            unseen = codes.get(self.unseen, unseen)
        return Feature(self.name, levels, unseen, missing, allowed=self.allowed)


def trace(steps: Sequence[Any], features: list[Feature], width: int) -> list[Feature]:
    """The `width` features that come out of the fitted steps."""
    for index, step in enumerate(steps):
        # A step that does not count its input leaves that to the next one that does.
        counts = (getattr(later, "n_features_in_", None) for later in steps[index + 1 :])
        features = _through(step, features, next(filter(None, counts), width))
    return features


def _through(step: Any, features: list[Feature], width: int) -> list[Feature]:
    if stock_name(step) == "FrozenEstimator":
        return _through(step.estimator, features, width)
    if stock_name(step) == "Pipeline":
        return trace(active_steps(step), features, width)
    fits = getattr(step, "n_features_in_", len(features)) == len(features)
    if len(found := list(_traced(step, features)) if fits else []) == width:
        return found
    labels, names = [feature.label for feature in features], []
    with suppress(AttributeError, ValueError):
        names = list(step.get_feature_names_out(getattr(step, "feature_names_in_", labels)))
    if len(set(names)) != width:
        source = ", ".join(labels) if len(labels) <= 3 else f"{labels[0]} to {labels[-1]}"
        names = [source] if width == 1 else [f"output {k} from {source}" for k in range(width)]
    return [Feature(f"{name} (after {type(step).__name__})") for name in names]


def _traced(step: Any, features: list[Feature]) -> Iterable[Feature]:
    """What comes out of a step, or nothing if its kind is not known."""
    kind = stock_name(step)
    if step == "passthrough" or (kind == "FunctionTransformer" and not step.func):
        return features
    if kind == "ColumnTransformer":
        return _by_columns(step, features)
    if hasattr(step, "get_support"):
        return [features[index] for index in step.get_support(indices=True)]
    if kind in _SCALERS and not getattr(step, "clip", False):
        return _scaled(step, features)
    if kind == "SimpleImputer" and pd.isna(step.missing_values):
        return _imputed(step, features)
    if kind in _ENCODERS and not any(f.levels is not None or f.scalers for f in features):
        strict = getattr(step, "handle_unknown", None) == "error"
        return _ENCODERS[kind](step, list(_guarded(step, features)) if strict else features)
    return ()


def _by_columns(step: Any, features: list[Feature]) -> Iterator[Feature]:
    positions = pd.Series(range(len(features)), getattr(step, "feature_names_in_", None))
    for name, part, columns in step.transformers_:
        outputs = step.output_indices_[name]
        if width := outputs.stop - outputs.start:
            # Reading scikit-learn 1.6's list of the remaining columns would warn.
            columns = columns.data if stock_name(columns) == "_RemainderColsList" else columns
            keys = [columns.start, columns.stop] if isinstance(columns, slice) else columns
            named = any(isinstance(key, str) for key in np.atleast_1d(np.asarray(keys, object)))
            picked = np.atleast_1d((positions.loc if named else positions.iloc)[columns])
            found = _through(part, [features[index] for index in picked], width)
            if (weight := (step.transformer_weights or {}).get(name)) is not None:
                found = [feature.rescaled(weight, 0.0, "ColumnTransformer") for feature in found]
            yield from found


def _scaled(step: Any, features: list[Feature]) -> list[Feature]:
    scale, shift = np.ones(len(features)), np.zeros(len(features))
    if (kind := stock_name(step)) == "MinMaxScaler":
        scale, shift = step.scale_, step.min_
    else:
        scale = scale if step.scale_ is None else scale / step.scale_
        centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
        shift = shift if centre is None else -centre * scale
    return [each.rescaled(scale.item(i), shift.item(i), kind) for i, each in enumerate(features)]


def _guarded(step: Any, features: list[Feature]) -> Iterator[Feature]:
    for feature, categories in zip(features, step.categories_, strict=True):
        known = [None if _is_nan(category) else category for category in categories.tolist()]
        yield replace(feature, allowed=(*known, *[None] * (not pd.isna(feature.missing))))


def _imputed(step: Any, features: list[Feature]) -> Iterator[Feature]:
    pairs = zip(features, step.statistics_, strict=True)
    yield from (feature.filled(value) for feature, value in pairs if not pd.isna(value))
    for feature in (features[i] for i in (step.indicator_.features_ if step.add_indicator else ())):
        unseen = float(feature.levels is not None and math.isnan(feature.unseen))
        known = dict.fromkeys(feature.levels or (), 0.0)
        yield Feature(feature.name, known, unseen, float(pd.isna(feature.missing)))


def _by_table(step: Any, features: list[Feature]) -> Iterator[Feature]:
    for index, feature in enumerate(features):
        categories = step.categories_.get(index)
        if categories == [] or math.isnan(step.means_.get(index, 0.0)):
            yield feature.coded({}, 0.0)
        elif categories is None:
            number = replace(feature, date=index in step.dates_)
            yield number.filled(step.means_[index]) if step.one_hot else number
        elif index in step.encoders_:
            for *means, unseen in step.encoders_[index].T:
                yield feature.coded(dict(zip(categories, means, strict=True)), unseen)
        elif step.one_hot:
            yield from (feature.coded({category: 1.0}, 0.0) for category in categories)
        else:
            yield feature.coded({name: code for code, name in enumerate(categories)}, math.nan)


def _levels(step: Any) -> Iterator[tuple[list[Any], list[Any]]]:
    """For each column of an encoder, the frequent categories and those that share one code."""
    rare = getattr(step, "infrequent_categories_", [None] * len(step.categories_))
    for categories, shared in zip(step.categories_, rare, strict=True):
        shared = [] if shared is None else shared
        frequent = ~pd.Index(categories, dtype=object).isin(shared)
        yield categories[frequent].tolist(), np.asarray(shared).tolist()


def _is_nan(category: Any) -> bool:
    return bool(category != category)


def _among(category: Any, others: Any) -> bool:
    return any(category == other or (_is_nan(category) and _is_nan(other)) for other in others)


def _by_one_hot(step: Any, features: list[Feature]) -> Iterator[Feature]:
    for index, (frequent, rare) in enumerate(_levels(step)):
        dropped = None if step.drop_idx_ is None else step.drop_idx_[index]
        gone = [] if dropped is None else step.categories_[index][[dropped]]
        for category in (name for name in frequent if not _among(name, gone)):
            yield features[index].coded({category: 1.0}, 0.0)
        if rare and not any(_among(name, gone) for name in rare):
            unseen = float(step.handle_unknown in ("infrequent_if_exist", "warn"))
            codes = dict.fromkeys(frequent, 0.0) | dict.fromkeys(rare, 1.0)
            yield features[index].coded(codes, unseen)


def _by_ordinal(step: Any, features: list[Feature]) -> Iterator[Feature]:
    for feature, (frequent, rare) in zip(features, _levels(step), strict=True):
        known = [name for name in frequent if not _is_nan(name)]
        codes = {name: float(code) for code, name in enumerate(known)}
        codes |= dict.fromkeys(rare, float(len(known)))
        codes |= {name: step.encoded_missing_value for name in (*frequent, *rare) if _is_nan(name)}
        yield feature.coded(codes, math.nan if step.unknown_value is None else step.unknown_value)


def _by_target(step: Any, features: list[Feature]) -> Iterator[Feature]:
    each = len(step.encodings_) // len(features)  # One for each of more than two classes.
    for index, means in enumerate(step.encodings_):
        codes = dict(zip(step.categories_[index // each].tolist(), means.tolist(), strict=True))
        yield features[index // each].coded(codes, np.ravel(step.target_mean_)[index % each])


_ENCODERS = {
    "TableEncoder": _by_table,
    "OneHotEncoder": _by_one_hot,
    "OrdinalEncoder": _by_ordinal,
    "TargetEncoder": _by_target,
}
