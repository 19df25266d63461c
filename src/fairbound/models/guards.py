"""Read an estimator's settings: the directions that it declares, and the reasons to refuse it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from fairbound.core.walk import Reader
from fairbound.data.frames import take
from fairbound.data.withholding import Columns
from fairbound.errors import Code
from fairbound.models.tracing import Feature, trace
from fairbound.models.wrapping import active_steps, unwrap
from fairbound.words import listing

SIGNS = ("monotonic_cst", "monotone_constraints", "monotone_constraint", "mc")
_ROW_BY_ROW = ("sklearn.", "lightgbm.", "xgboost.", "fairbound.models.")
_EXCEPT = ("sklearn.dummy", "sklearn.frozen")
_COMPARED_ROWS, _FEW = 1000, 20


def check_estimator(estimator: Any, kind: str) -> None:
    """Raise unless this is a classifier or a regressor, as `kind` asks, whose rows can be split."""
    if not hasattr(estimator, "fit") or isinstance(estimator, type):
        raise Code.BAD_ESTIMATOR(
            f"estimator must be an instance of a scikit-learn {kind}, or None; got {estimator!r}. "
            "Pass constraints by name, as constraints=..."
        )
    if not isinstance(estimator, BaseEstimator):
        return
    final = unwrap(estimator)[1]
    if hasattr(final, "ccp_alpha") and isinstance(getattr(final, "monotonic_cst", None), Mapping):
        raise Code.BAD_SETTING(
            "A tree or forest takes `monotonic_cst` as a list, with a sign for each column that it "
            "gets. For a dict by name, use the model 'boosted' or 'scorecard'."
        )
    tags = get_tags(estimator)
    if tags.estimator_type != kind and (tags.estimator_type or not hasattr(estimator, "predict")):
        message = f"Seldonian{kind.title()} needs a {kind}, and {estimator!r} is not one."
        raise Code.BAD_ESTIMATOR(message)
    if tags.input_tags.pairwise:
        raise Code.BAD_ESTIMATOR(
            f"{estimator!r} takes a precomputed matrix, whose columns would show it the safety "
            "rows. Let it compute its kernel or distances from the features."
        )


def check_reads_no_withheld(estimator: Any, columns: Columns) -> None:
    withheld = [*columns.labels(used=False), *(str(columns.names[i]) for i in columns.dropped)]
    if not withheld:
        return
    fix = (
        "Dropped columns never reach the estimator, nor by default do sensitive ones, their "
        "recodings, and columns that give a group away unless they are in `allow`."
    )
    first = list(_first_readers(estimator))
    (steps, final), named = unwrap(estimator), list[Any]()
    for pick in (pick for part in (*first, *steps, final) for pick in _picks(part)):
        named += (pick.start, pick.stop) if isinstance(pick, slice) else np.ravel(pick).tolist()
    for model in (part for part in first if isinstance(part, FrozenEstimator)):
        named += list(getattr(model, "feature_names_in_", []))
        if getattr(model, "n_features_in_", None) == len(columns.names):
            named += withheld
    if clashes := [name for name in withheld if name in named]:
        raise Code.WITHHELD_COLUMN(
            f"The estimator reads the column(s) {listing(clashes)}. {fix} Take them out of the "
            "estimator, or set `group_blind=False`."
        )
    signs = [getattr(part, name, None) for part in first for name in SIGNS]
    lengths = [len(s) for s in signs if isinstance(s, list | tuple | np.ndarray)]
    shifted = any(_is_shifted(pick, columns) for part in first for pick in _picks(part))
    if shifted or max(lengths, default=0) > len(columns.used):
        raise Code.WITHHELD_COLUMN(
            f"The estimator picks columns by position, and withholding {listing(withheld)} shifts "
            f"them. {fix} Pick columns by name, take those out of X, or set `group_blind=False`."
        )


def in_frozen_order(estimator: Any, columns: Columns) -> Columns:
    """The columns in the order that a trained model names them. Not every library checks that."""
    frozen = columns.framed and isinstance(estimator, FrozenEstimator)
    names = getattr(estimator, "feature_names_in_", ()) if frozen else ()
    # LightGBM writes spaces as underscores.
    places = {str(columns.names[index]).replace(" ", "_"): index for index in columns.used}
    wanted = [str(name).replace(" ", "_") for name in names]
    if not wanted or sorted(wanted) != sorted(places) or len(places) != len(columns.used):
        return columns
    used = tuple(places[name] for name in wanted)
    order = [columns.used.index(index) for index in used]
    return replace(columns, used=used, schema=columns.schema and columns.schema.reordered(order))


def check_reads_rows_alone(estimator: Any, reader: Reader, X: Any) -> None:
    """Refuse a fitted model whose scores depend on the batch, or on chance.

    The test reads all safety rows at once, and would certify other decisions than later calls make.
    """
    if not any(map(_may_run_any_code, parts_of(estimator))):
        return
    rows = np.arange(min(X.shape[0], _COMPARED_ROWS))

    def read(positions: Any) -> Any:
        reading: Any = reader.read(take(X, positions))
        return reading.toarray() if sparse.issparse(reading) else reading

    # One row at a time: a smaller batch still has every category, and much the same means.
    # Rows with an empty cell get their own look, since a step may fill in just those.
    some = take(X, rows)
    empty = np.isnan(some.sum(axis=1)) if sparse.issparse(X) else np.asarray(pd.isna(some))
    gaps = np.flatnonzero(np.reshape(empty, (len(rows), -1)).any(axis=1))
    picked = np.union1d(rows[:: len(rows) // _FEW + 1], gaps[:_FEW])
    together, apart = read(rows)[picked], np.concatenate([read(row) for row in rows[picked, None]])
    if not np.allclose(together, apart, rtol=1e-3, atol=1e-4):
        raise Code.BATCH_DEPENDENT(
            "The estimator scores a row differently when it comes with other rows, so no "
            "certificate could hold. Learn statistics such as means and ranks in fit, not in "
            "transform or predict, and draw nothing at random there."
        )


def parts_of(thing: Any) -> Iterator[Any]:
    """An estimator and all that it is built from, with what a search has put in."""
    yield thing
    if hasattr(thing, "get_params") and not isinstance(thing, type):
        thing = [*thing.get_params(deep=False).values(), getattr(thing, "best_estimator_", None)]
    if isinstance(thing, Mapping | list | tuple):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            yield from parts_of(part)


def _may_run_any_code(part: Any) -> bool:
    if not hasattr(part, "fit"):
        return callable(part) and not isinstance(part, type)
    module = type(part).__module__
    return not module.startswith(_ROW_BY_ROW) or module.startswith(_EXCEPT)


def _first_readers(estimator: Any) -> Iterator[Any]:
    """The parts of an estimator that get X as it is."""
    yield estimator
    if isinstance(estimator, Pipeline):
        inner = active_steps(estimator)[:1]
    else:
        members = getattr(estimator, "estimators", None)
        members = members or getattr(estimator, "transformer_list", ())
        wrapped = (getattr(estimator, name, None) for name in ("estimator", "regressor"))
        inner = [*(entry[1] for entry in members), *wrapped]
    yield from (each for part in inner if hasattr(part, "fit") for each in _first_readers(part))


def _picks(part: Any) -> list[Any]:
    """Each choice of columns that a part makes: names, positions, a mask or a slice."""
    picks = [entry[2] for entry in getattr(part, "transformers", ())]
    picks += [getattr(part, name, None) for name in ("categorical_features", "categorical_feature")]
    picks += [list(s) for name in SIGNS if isinstance(s := getattr(part, name, None), Mapping)]
    return [pick for pick in picks if pick is not None and not callable(pick)]


def _is_shifted(pick: Any, columns: Columns) -> bool:
    """Whether positions would point at other columns once some are withheld."""
    named = isinstance(pick, slice) and str in (type(pick.start), type(pick.stop))
    if named or (not isinstance(pick, slice) and np.ravel(pick).dtype.kind not in "biu"):
        return False
    try:
        return not np.array_equal(np.arange(len(columns.names))[pick], np.array(columns.used)[pick])
    except IndexError:
        return True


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
