"""The Seldonian Toolkit's description of a table without a header."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from fairbound.data.values.text import StrPath
from fairbound.errors import Code
from fairbound.words import listing

_Names = tuple[Annotated[str, msgspec.Meta(min_length=1)], ...]


@dataclass(frozen=True)
class Metadata:
    """The columns of a file in order, and their roles."""

    columns: tuple[str, ...]
    target: str
    sensitive: tuple[str, ...]
    features: tuple[str, ...]


def read_metadata(path: StrPath) -> Metadata:
    """Read and check a metadata file of the Seldonian Toolkit."""
    try:
        return _from_fields(msgspec.convert(json.loads(Path(path).read_bytes()), _Fields))
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise Code.UNREADABLE_FILE(
            f"Cannot use {str(path)!r} as Toolkit metadata JSON: {error}", "metadata"
        ) from None


class _Fields(msgspec.Struct):
    regime: Literal["supervised_learning"]
    sub_regime: Literal[
        "classification", "binary_classification", "multiclass_classification", "regression"
    ]
    all_col_names: _Names
    label_col_names: Annotated[_Names, msgspec.Meta(min_length=1, max_length=1)]
    sensitive_col_names: _Names
    feature_col_names: _Names | None = None


def _from_fields(given: _Fields) -> Metadata:
    columns, labels = given.all_col_names, given.label_col_names
    sensitive, features = given.sensitive_col_names, given.feature_col_names
    if features is None:
        features = tuple(name for name in columns if name not in labels + sensitive)
    for names in (columns, sensitive, features):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"it repeats {listing(repeated)}. Name each column once.")
    if unknown := [name for name in labels + sensitive + features if name not in columns]:
        raise ValueError(f"'all_col_names' lacks {listing(unknown)}. It has: {listing(columns)}.")
    if labels[0] in features:
        raise ValueError(f"the label {labels[0]!r} is in 'feature_col_names'. Remove it there.")
    return Metadata(columns, labels[0], sensitive, features)
