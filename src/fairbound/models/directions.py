"""The monotone constraints that an estimator declares, traced to the user's own columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fairbound.models.guards import SIGNS, parts_of
from fairbound.models.tracing import Feature, trace
from fairbound.models.wrapping import unwrap


def _declarations(estimator: Any) -> Iterator[tuple[Any, Any]]:
    for part in (p for p in parts_of(estimator) if hasattr(p, "fit") and not isinstance(p, type)):
        settings = part.get_params(deep=False)
        for signs in (settings[name] for name in SIGNS if settings.get(name) is not None):
            if isinstance(signs, str):
                signs = np.fromstring(signs.strip("()[]"), int, sep=",")
            if np.any(list(signs.values()) if isinstance(signs, Mapping) else signs):
                yield part, signs


def declares_directions(estimator: Any) -> bool:
    return any(True for _ in _declarations(estimator))


def declared_directions(fitted: Any, names: Sequence[str]) -> dict[int, int]:
    """By position: 1 or -1; or 0 for a column that must get no points, as its sign is unknown."""
    (steps, final), found = unwrap(fitted), dict[int, int]()
    for part, signs in _declarations(fitted):
        inside = any(part is each for each in parts_of(final))
        if not inside and not hasattr(part, "n_features_in_"):
            continue  # A search keeps the estimator that it started from.
        wrapped = any(hasattr(each, "steps") for each in parts_of(final))
        features = trace(steps, list(map(Feature, names)), getattr(final, "n_features_in_", 0))
        known = enumerate(getattr(final, "feature_names_in_", names))
        places = {str(name).replace(" ", "_"): place for place, name in known}
        pairs = list(enumerate(signs))
        if isinstance(signs, Mapping):
            pairs = [(places.get(str(name).replace(" ", "_"), -1), s) for name, s in signs.items()]
        for place, sign in (pair for pair in pairs if pair[1]):
            feature = features[place] if 0 <= place < len(features) and not wrapped else None
            if feature is None or feature.name not in names:
                return dict.fromkeys(range(len(names)), 0)
            index = names.index(feature.name)
            sign = int(sign * np.sign(feature.scale)) if feature.levels is None else 0
            found[index] = sign if found.get(index, sign) == sign else 0
    return found
