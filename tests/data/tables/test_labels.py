import numpy as np
import pandas as pd
import pytest

from fairbound.data.tables.labels import labels_from, numbers_from


@pytest.mark.parametrize(
    ("values", "typed", "expected"),
    [
        ([">50K", "<=50K"], ">50K", ">50K"),
        ([">3", "4"], ">3", ">3"),
        (["01", "1"], "1", "1"),
        (["007", "012"], "7", "007"),
        ([0.0, 1.0], "1", 1.0),
        (["Yes", "No"], " yes", "Yes"),
        ([True, False], "true", True),
        (["FALSE", "TRUE"], None, "TRUE"),
        (["yes", "no"], None, None),
    ],
)
def test_the_positive_label_is_one_of_the_column_s_own(values, typed, expected):
    labels, positive = labels_from(pd.Series(values), typed)
    assert labels.tolist() == values
    assert repr(positive) == repr(expected)


@pytest.mark.parametrize("values", [[2, 3, 4.5, None], ["2,0", "3", "4,50", "n/a"]])
@pytest.mark.parametrize(
    ("typed", "expected", "positive"),
    [
        (">=3", ["< 3", ">= 3", ">= 3"], ">= 3"),
        ("> 3", ["<= 3", "<= 3", "> 3"], "> 3"),
        ("<= 3", ["<= 3", "<= 3", "> 3"], "<= 3"),
        ("< 2.5", ["< 2.5", ">= 2.5", ">= 2.5"], "< 2.5"),
        ("== 3", ["!= 3", "3", "!= 3"], "3"),
        ("!= 3", ["!= 3", "3", "!= 3"], "!= 3"),
    ],
)
def test_a_condition_makes_two_labels(values, typed, expected, positive):
    labels, found = labels_from(pd.Series(values, index=list("abcd"), name="gpa"), typed)
    assert labels.dropna().to_dict() == dict(zip("abc", expected, strict=True))
    assert (found, labels.name, len(labels)) == (positive, "gpa", 4)


@pytest.mark.parametrize(
    ("values", "typed", "message"),
    [
        (["yes", "no"], "maybe", "'maybe' is not in column 'y'.*'yes', 'no'"),
        ([">50K.", "<=50K."], ">50K", "'>50K.', '<=50K.'"),
        (["01", "001"], "1", "'01', '001'"),
        (["1", "absent"], ">= 1", "must hold numbers, but 'absent'"),
        (["1,234"], ">= 1", "decimal"),
    ],
)
def test_what_cannot_be_matched_is_refused(values, typed, message):
    with pytest.raises(ValueError, match=message):
        labels_from(pd.Series(values, name="y"), typed)


def test_numbers_follow_the_decimal_option_and_keep_gaps():
    np.testing.assert_array_equal(numbers_from(pd.Series(["1,234"]), decimal=","), [1.234])
    np.testing.assert_array_equal(numbers_from(pd.Series([1, None], dtype="Int64")), [1, np.nan])
