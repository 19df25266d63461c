"""What the text of a column turns into."""

import numpy as np
import pandas as pd
import pytest
from refusals import refused

from fairbound.tables import Dialect, read_table


@pytest.fixture
def column(saved):
    def read(values, role="names", separator=",", **options):
        lines = [f'{i}{separator}"{value}"\n' for i, value in enumerate(values)]
        path = saved(f"id{separator}x\n" + "".join(lines))
        return read_table(path, dialect=Dialect(**options), **{role: ["x"]})["x"]

    return read


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["yes", " no ", "yes"], ["yes", "no", "yes"]),
        (["007", "7"], ["007", "7"]),
        (["NA", "?", "None"], ["NA", "?", "None"]),
        (["2.50", "1"], ["2.50", "1"]),
        (["1_000", "1"], ["1_000", "1"]),
        (["nan", "1.5"], ["nan", "1.5"]),
        (["1", "-1"], [1, -1]),
        (["1.0", "0.5"], [1.0, 0.5]),
    ],
)
def test_labels_come_back_as_written(column, values, expected):
    assert repr(column(values, "verbatim").tolist()) == repr(expected)


def test_an_empty_label_is_missing_and_leaves_the_rest_whole(column):
    assert column(["1", " "], "verbatim").to_csv(header=False, lineterminator=";") == "0,1;1,;"


@pytest.mark.parametrize(
    "values", [["Male", "male"], ["No.", "No"], ["A b", "A\u00a0 b"], ["1", "1.0"]]
)
def test_two_spellings_of_a_group_are_named(column, values):
    with pytest.raises(ValueError, match=rf"column 'x', line 3: .* differs from '{values[0]}'"):
        column(values, "verbatim")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "n/a", "?", "", "#DIV/0!"], [1, *[np.nan] * 4]),
        (["1", "-", "None"], [1, np.nan, np.nan]),
        (["1,5", "1.234,5", "1.234"], [1.5, 1234.5, 1234]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1\u00a0234,5", "0,125"], [1234.5, 0.125]),
        (["1.234", "1e3"], [1.234, 1000]),
        (["$1,200.50", "($3)", "\u2212$4"], [1200.5, -3, -4]),
        (["12%", "7.5 %", "0"], [0.12, 0.075, 0]),
        (["2024-01-15", "2024-01-16 12:00", ""], [45306, 45307.5, np.nan]),
        (["01/02/2024", "15/01/2024"], [45323, 45306]),
        (["2/1/2024", "1/15/2024"], [45323, 45306]),
        (["15 Jan 2024", "1 Feb 2024"], [45306, 45323]),
    ],
)
def test_numbers_and_dates_as_people_write_them(column, values, expected):
    np.testing.assert_array_equal(column(values).to_numpy(), expected)


@pytest.mark.parametrize(
    ("values", "message", "options", "expected"),
    [
        (["1,234", "7"], "line 2: '1,234'.*decimal", {"decimal": "."}, [1234, 7]),
        (["1,234", "7"], "line 2: '1,234'.*decimal", {"decimal": ","}, [1.234, 7]),
        (["1", "2", "ask"], "line 4: 'ask'.*missing", {"missing": ["ask"]}, [1, 2, np.nan]),
        (["1", "2", "3+"], "line 4: '3.*categories", {"categories": ["x"]}, ["1", "2", "3+"]),
        (["01/02/2024"], "line 2: .*date_format", {"date_format": "%d/%m/%Y"}, [45323]),
    ],
)
def test_each_refusal_names_an_option_that_settles_it(column, values, message, options, expected):
    with pytest.raises(ValueError, match=f"column 'x', {message}"):
        column(values)
    pd.testing.assert_series_equal(column(values, **options), pd.Series(expected, name="x"))


@pytest.mark.parametrize(
    "values",
    [
        ["1.5", "2.5", "3,5"],
        ["1", "inf"],
        ["$1", "€2"],
        ["5%", "7"],
        [f"{n} kg" for n in range(50, 80)],
        ["ask"] * 4 + ["1", "2", "3"],
        ["2024-01-15", "2024-13-45"],
    ],
)
def test_spoilt_numbers_never_become_categories(column, values):
    with pytest.raises(ValueError, match="column 'x', line"):
        column(values)


def test_a_point_before_three_digits_is_doubted_beside_semicolons(saved, column):
    with pytest.raises(ValueError, match="decimal"):
        column(["1.234"], separator=";")
    assert read_table(saved("a;b\n1.234;0,5\n"))["a"].tolist() == [1234]
    assert read_table(saved("a;b\n1.234;0.5\n"))["a"].tolist() == [1.234]


def test_a_number_can_mean_missing(column):
    np.testing.assert_array_equal(column(["3", "-999.0"], missing=["-999"]), [3, np.nan])


def test_categories(column):
    assert column(["None", "?", "11th"]).fillna("missing").tolist() == ["None", "missing", "11th"]
    assert column(["01", "2", "NA"], "text").fillna("missing").tolist() == ["01", "2", "missing"]


def test_problems_in_unread_columns_do_not_matter(saved):
    path = saved("a,b,c,c\n1,1,x,y\n2,oops,x,y\n")
    assert read_table(path, only=["A"]).to_dict("list") == {"A": [1, 2]}
    assert list(read_table(saved("a,b\n1,1\n2,oops\n"), drop=["b"])) == ["a"]


def test_an_exact_name_wins_over_another_letter_case(saved):
    assert read_table(saved("Age,age\n1,2\n"), only=["age"])["age"].tolist() == [2]


def test_a_missing_column_is_named_beside_those_that_exist(saved):
    with pytest.raises(ValueError, match=r"no column 'sex'.*'age', 'gender'"):
        read_table(saved("age,gender\n1,F\n"), verbatim=["sex"])


def test_true_and_false_are_one_feature_however_they_are_spelled(saved):
    table = read_table(saved("a,b,c\nTRUE,True,true\nFALSE,False,maybe\n"))
    assert table.to_dict("list") == {"a": [1, 0], "b": [1, 0], "c": ["true", "maybe"]}


def test_words_and_bands_that_several_rows_hold_are_meant(column):
    with pytest.warns(UserWarning, match="'exempt'"):
        np.testing.assert_array_equal(
            column(["1", "2.5", *["Exempt"] * 5]), [1, 2.5, *[np.nan] * 5]
        )
    bands = ["36", "37", "38", *["<20%", "20%-<30%"] * 5]
    assert column(bands).tolist() == bands
    assert column([*range(200), *[">500"] * 5]).tolist()[-6:] == [199, *[500] * 5]


def test_one_message_lists_every_column_in_doubt_and_its_fixes_work(saved):
    path = saved('a,b,c,d\n"1,234",01/02/2024,1,03.04.2024\n7,01/03/2024,2,03.05.2024\n7,,ask,\n')
    with refused("unreadable-file", naming=[f"column {name!r}" for name in "abcd"]):
        read_table(path)
    table = read_table(path, dialect=Dialect(decimal=".", date_format="%d/%m/%Y", missing="ask"))
    assert table.values[0].tolist() == [1234, 45323, 1, 45385]


@pytest.mark.parametrize("rows", [3, 4000])
def test_a_marker_is_missing_whatever_else_the_column_holds(column, rows):
    for more in ([], ["-"]):
        assert column(["-999.0", *["1.5"] * rows, *more], missing=["-999"]).isna()[0]
