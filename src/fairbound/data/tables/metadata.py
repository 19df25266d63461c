"""The Seldonian Toolkit's description of a table without a header."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from fairbound.data.values.text import StrPath
from fairbound.errors import Code
from fairbound.words import listing

_LOGGED = re.compile("episode_index|R|pi_b|R_alt_.*")
_Names = tuple[Annotated[str, msgspec.Meta(min_length=1)], ...]
_Classification = Literal["classification", "binary_classification", "multiclass_classification"]


class Metadata(msgspec.Struct, frozen=True):
    """The columns of a file in order, and their roles."""

    columns: tuple[str, ...]
    target: str
    sensitive: tuple[str, ...]
    features: tuple[str, ...]


class _Supervised(msgspec.Struct, tag_field="regime", tag="supervised_learning"):
    all_col_names: _Names
    label_col_names: tuple[str]
    sensitive_col_names: _Names
    sub_regime: Literal[_Classification, "regression"]
    feature_col_names: _Names | None = None


class _Episodes(msgspec.Struct, tag_field="regime", tag="RL"):
    all_col_names: _Names
    label_col_names: tuple[str] = ("A",)  # The action.
    sensitive_col_names: _Names = ()
    feature_col_names: _Names | None = None


def read_metadata(path: StrPath) -> Metadata:
    try:
        given = msgspec.convert(json.loads(Path(path).read_bytes()), _Supervised | _Episodes)
        columns, [label], sensitive, *_, features = msgspec.structs.astuple(given)
        if features is None:
            logged = filter(_LOGGED.fullmatch, columns) if isinstance(given, _Episodes) else ()
            others = {label, *sensitive, *logged}
            features = tuple(name for name in columns if name not in others)
        for names in (columns, sensitive, (label, *features)):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                problem = f"the label {label!r} as a feature" * (label in features)
                raise ValueError(f"it repeats {problem or listing(repeated)}. Name it once.")
            if unknown := [name for name in names if name not in columns]:
                raise ValueError(f"'all_col_names' lacks {listing(unknown)}. Add it there.")
    except (OSError, ValueError, msgspec.ValidationError) as error:
        message = f"Cannot use {str(path)!r} as Toolkit metadata JSON: {error}"
        raise Code.UNREADABLE_FILE(message, "metadata") from None
    return Metadata(columns, label, sensitive, features)
