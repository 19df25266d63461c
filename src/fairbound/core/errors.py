"""The errors that bad input raises."""

import re
from enum import StrEnum
from typing import Any

_ABOUT = dict.fromkeys(("bad-estimator", "batch-dependent", "withheld-column"), "estimator")


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, with parameters in backticks.

    Attributes
    ----------
    code : str
        The kind of fault, such as ``"missing-column"``. Unlike the message, it does not change.
    parameter : str or None
        The parameter to change: unless given, the first that the message names.
    """

    def __init__(self, code: str, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        named = re.search(r"`(\w+)", message)
        self.code, self.parameter = code, parameter or (named[1] if named else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, str(self), self.parameter)


class ConstraintError(InputError):
    """A constraint cannot be read, or names something that the data lacks."""

    def __init__(self, code: str, message: str, parameter: str | None = None) -> None:
        super().__init__(code, message, parameter)
        self.parameter = self.parameter or "constraints"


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
