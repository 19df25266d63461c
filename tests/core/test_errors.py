import pickle

import pytest

from fairbound import ConstraintError, InputError, Mismatch


@pytest.mark.parametrize(
    ("error", "code", "parameter"),
    [
        (InputError("bad-setting", "`delta` is too large."), "bad-setting", "delta"),
        (InputError("bad-value", "`y` is outside.", "y_range"), "bad-value", "y_range"),
        (InputError("misaligned", "The rows differ."), "misaligned", None),
        (ConstraintError("syntax", "It ends early."), "syntax", "constraints"),
        (Mismatch("mismatch", "Another table.", "X"), "mismatch", "X"),
    ],
)
def test_an_error_survives_pickling_with_its_code_and_parameter(error, code, parameter):
    back = pickle.loads(pickle.dumps(error))
    assert isinstance(back, ValueError) and type(back) is type(error)
    assert (back.code, back.parameter, str(back)) == (code, parameter, str(error))
