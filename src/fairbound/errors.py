"""The codes of bad input."""

from enum import StrEnum

from fairbound.core.errors import ConstraintError, InputError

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
