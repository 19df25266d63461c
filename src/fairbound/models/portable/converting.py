"""Turn fitted estimators into plain data, where that leaves what they say unchanged."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.data.frames import take
from fairbound.models.portable.libraries import read_model
from fairbound.models.portable.model import Portable
from fairbound.models.tracing import Feature, trace
from fairbound.models.wrapping import is_a, library_of, stock_name, transform, unwrap

Reader = TypeVar("Reader")

_COMPARED_ROWS = 1000
_MOST_DENSE = 200  # Columns of a sparse reading that may be spelled out for every row.
_TOLERANCE = 2e-4  # Of the largest output. XGBoost adds up in single precision.
_NUDGE = 1e-12  # More than the rounding of a scaler, and less than any gap between two values.


def portable(reader: Reader, X: Any) -> Reader:
    """The same reader with its estimators as `Portable`s, or else the reader itself.

    It is a dataclass, whose fields hold fitted estimators, or lists or tuples of them. It is kept
    if any cannot be converted, or if the result reads some of these training rows otherwise.
    """
    own: Any = reader
    if X.ndim != 2 or sparse.issparse(X):
        return reader
    X, names = take(X, slice(_COMPARED_ROWS)), [f"x{index}" for index in range(X.shape[1])]
    names = list(map(str, getattr(X, "columns", names)))

    def converted(part: Any) -> Any:
        if type(part) in (list, tuple):
            return type(part)(map(converted, part))
        return convert(part, names, X) if hasattr(part, "fit") else part

    try:
        new = replace(own, **{f.name: converted(getattr(own, f.name)) for f in fields(own)})
        after, before = new.read(X), own.read(X)
    except Exception:  # Other libraries' state can be anything, and the original still works.
        return reader
    if sparse.issparse(before) and before.shape[1] > _MOST_DENSE:
        return reader
    before = before.toarray() if sparse.issparse(before) else before
    tolerance = _TOLERANCE * np.abs(before).max(axis=0) * (before.dtype.kind == "f")
    same = before.shape == after.shape and (np.abs(after - before) <= tolerance).all()
    return new if same else reader


def convert(estimator: Any, names: Sequence[str], X: Any = None) -> Portable:
    """Raises if plain data cannot hold it. LightGBM and XGBoost need some rows `X`."""
    steps, final = unwrap(estimator)
    model = getattr(final, "booster", None) if is_a(final, "Trained") else final
    found, features = read_model(model), input_features(steps, final, names)
    if not stock_name(final) or any(f.name not in names for f in features):
        raise ValueError("one of its steps is not known")
    allowed = {f.name: f.allowed for f in features if f.allowed is not None}
    features = [replace(feature, allowed=None) for feature in features]
    categories = found.pop("categories", {})
    if library_of(model):
        given = final.features(X) if model is not final else transform(estimator, X[:2])[1]
        if library_of(model) == "lightgbm":  # It lists categories for the columns of that type.
            coded = np.flatnonzero(pd.DataFrame(given).dtypes == "category") if categories else ()
            categories = dict(zip(coded, categories or (), strict=True))
        elif sparse.issparse(given):  # To XGBoost, what a sparse matrix leaves out is missing.
            found["trees"] = replace(found["trees"], missing=0.0)
    codes = list(features)
    for index, known in categories.items():
        places = {value: place for place, value in enumerate(known) if not pd.isna(value)}
        codes[index] = features[index].coded(places, np.nan)
    if trees := found.get("trees"):
        found["trees"] = _nudged(trees, codes, -1 if library_of(model) == "xgboost" else 1)
    if (basis := found.get("basis")) and categories:  # Its levels become those places too.
        levels = list(basis.levels)
        for index, known in categories.items():
            levels[index] = [known.index(level) for level in levels[index]]
        found["basis"] = replace(basis, levels=levels)
    found["complete"] = is_a(final, "BaseGradientBoosting")
    guards = [Feature(name, dict.fromkeys(known, 0.0)) for name, known in allowed.items()]
    for category in {category for f in (*codes, *guards) for category in f.levels or ()}:
        if not isinstance(category, str | int | float | None):
            raise ValueError(f"the category {category!r} is neither text nor a number")
    kinds = tuple(type(step).__name__ for step in (*steps, final))
    classes = np.asarray(final.classes_) if hasattr(final, "classes_") else None
    return Portable(tuple(names), kinds, codes, guards, classes, **found)


def input_features(steps: Sequence[Any], final: Any, names: Sequence[str]) -> list[Feature]:
    """What the last step gets. A first step that knows its columns' names picks them by those."""
    first = [*steps, final][0]
    spelt = {name.replace(" ", "_"): name for name in names} | {name: name for name in names}
    wanted = getattr(first, "feature_names_in_", getattr(first, "columns_", names))
    picked = [spelt[name] for name in wanted] if set(wanted) <= set(spelt) else names
    return trace(steps, [Feature(name) for name in picked], final.n_features_in_)


def _nudged(trees: Any, features: Sequence[Feature], side: int) -> Any:
    """Keep a scaled value that sits on a threshold on its side, however it is rounded."""
    tested = np.array([(bool(f.scalers), f.shift) for f in features])[trees.feature.clip(0)]
    size = np.abs(trees.threshold).clip(max=1e300) + np.abs(tested[:, 1])
    return replace(trees, threshold=trees.threshold + side * _NUDGE * tested[:, 0] * size)
