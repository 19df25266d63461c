"""Assert which refusal bad input meets, by its code and not by its sentence."""

from contextlib import contextmanager

import pytest

from fairbound import InputError


@contextmanager
def refused(code, parameter=None, naming=None):
    """Expect an `InputError` with this code and, if given, this parameter.

    `naming` is plain text that the message must hold, or a list of such texts. It is for the
    user's own value, such as a column, a label or a file, and for telling apart the cases of a
    broad code. Yields what `pytest.raises` yields.
    """
    __tracebackhide__ = True
    with pytest.raises(InputError) as caught:
        yield caught
    error = caught.value
    seen = f"got {error.code!r} for {error.parameter!r}: {error}"
    assert error.code == code, f"Expected the code {code!r}, {seen}"
    assert parameter in (None, error.parameter), f"Expected the parameter {parameter!r}, {seen}"
    for name in [naming] if isinstance(naming, str) else naming or []:
        assert name in str(error), f"Expected the message to name {name!r}, {seen}"
