import numpy as np
import pandas as pd
import pytest

from fairbound.models.policies import StateReader, states_of

FITTED = pd.DataFrame({"a": np.float32([0.0, 0.1, 2.0, np.nan]), "b": [1, 1, 123456789, 1]})
READER = StateReader(states_of(FITTED)[1], np.arange(5))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "later",
    [
        {"a": [-0.0, 0.1, 2, None], "b": [1.0, 1.0, 123456789.0, 1.0]},
        {"a": ["0", "0.10", "2", None], "b": ["1", "1", "123456789", "1"]},
    ],
)
def test_a_state_is_found_however_it_is_typed(later):
    table = pd.DataFrame(later)
    assert READER.read(table).tolist() == [0, 1, 2, 3]
    assert [READER.read(table[row : row + 1])[0] for row in range(4)] == [0, 1, 2, 3]


def test_states_that_are_spelled_alike_are_one():
    codes, names = states_of(pd.DataFrame({"a": ["1", "x", "1.0", 1]}))
    assert (codes.tolist(), len(names)) == ([0, 1, 0, 0], 2)


def test_mostly_unknown_states_get_a_warning():
    with pytest.warns(UserWarning, match="3 of these 4 rows"):
        assert READER.read(FITTED.assign(b=[1, 2, 123456788, 2])).tolist() == [0, 4, 4, 4]
