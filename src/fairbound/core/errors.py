"""The errors that bad input raises."""

import re
from typing import Any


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
