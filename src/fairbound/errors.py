"""Bad input: its codes, and the checks of single settings that every layer but the core shares."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from numbers import Integral, Real
from typing import Any

from fairbound.core.errors import ConstraintError, InputError
from fairbound.words import choices, listing

__all__ = ["Code", "ConstraintError", "InputError"]

_ABOUT = dict.fromkeys(("bad-estimator", "batch-dependent", "withheld-column"), "estimator")
_ABOUT["bad-measure"] = "measures"


class Code(StrEnum):
    """The codes of errors outside constraints. Call one with a message to get its error."""

    AMBIGUOUS = "ambiguous"
    BAD_ESTIMATOR = "bad-estimator"
    BAD_MEASURE = "bad-measure"
    BAD_MODEL_FILE = "bad-model-file"
    BAD_OUTPUT = "bad-output"
    BAD_SETTING = "bad-setting"
    BAD_SHAPE = "bad-shape"
    BAD_VALUE = "bad-value"
    BATCH_DEPENDENT = "batch-dependent"
    CONFLICTING_SETTINGS = "conflicting-settings"
    MISALIGNED = "misaligned"
    MISSING_COLUMN = "missing-column"
    MISSING_SETTING = "missing-setting"
    MISSING_VALUE = "missing-value"
    NOT_AVAILABLE = "not-available"
    PAST_LIMIT = "past-limit"
    REPEATED_UNITS = "repeated-units"
    UNREADABLE_FILE = "unreadable-file"
    WITHHELD_COLUMN = "withheld-column"

    def __call__(self, message: str, parameter: str | None = None) -> InputError:
        return InputError(self.value, message, parameter or _ABOUT.get(self.value))


def bad_setting(name: str, wanted: str, value: Any) -> InputError:
    return Code.BAD_SETTING(f"`{name}` must be {wanted}; got {value!r}.")


def check_choice(name: str, value: Any, allowed: Collection[Any]) -> Any:
    plain = isinstance(value, str | Real) or getattr(value, "ndim", 1) == 0  # NumPy's booleans.
    if not any(value is option or (plain and value == option) for option in allowed):
        error = bad_setting(name, f"one of {listing(allowed)}", value)
        raise Code.BAD_SETTING(f"{error} {choices(str(value), allowed).split('Use')[0]}".strip())
    return value


def check_share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        example = ", such as 0.05 for 95% confidence" * (name == "delta")
        raise bad_setting(name, f"a number strictly between 0 and 1{example}", value)
    return float(value)


def check_whole(name: str, value: Any, *, least: int = 0, most: int = 2**32 - 1) -> int:
    if type(value) is bool or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise bad_setting(name, f"a whole number from {least} to {most:,}", value)
    return int(value)


def as_tuple(given: Any) -> tuple[Any, ...]:
    """A setting that may be None, one item or several."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return () if given is None else tuple(given) if several else (given,)


def check_keys(given: Iterable[str], allowed: Collection[str]) -> None:
    for key in given:
        if key not in allowed:
            message = f"There is no setting {key!r}. {choices(key, sorted(allowed))}"
            raise Code.BAD_SETTING(message, key)
