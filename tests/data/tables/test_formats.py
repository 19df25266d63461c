"""One table, saved in many ways, gives one result."""

import csv
import gzip
import io
import unicodedata

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from refusals import refused

from fairbound.tables import Dialect, read_table

CLEAN = "branch,city,rate,approved\n007,Köln,3.5,yes\n012,Leeds,,no\n007,São Paulo,-12,no\n"
EXPECTED = pd.DataFrame(
    {
        "branch": ["007", "012", "007"],
        "city": ["Köln", "Leeds", "São Paulo"],
        "rate": [3.5, np.nan, -12],
        "approved": ["yes", "no", "no"],
    }
)
HEADER, BODY = CLEAN.split("\n", 1)


def check(path, **options):
    table = read_table(path, verbatim=["branch", "approved"], names=["city", "rate"], **options)
    pd.testing.assert_frame_equal(table, EXPECTED)


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("Köln", ' "Köln"  ').replace(",,", ',"" ,'),
    "a separator after the rows alone": f"{HEADER}\n" + BODY.replace("yes\n", "yes,\n"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "header case": f"{HEADER.upper()}\n{BODY}",
    "title": "Loans, May\n\n" + CLEAN,
    "padded title": "Loans,,,\nTarget:,approved,,\n,,,\n" + CLEAN,
    "names above names": "Where,Where,What,What\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("yes\n", "yes\n\n  \n,,,\n") + ",,,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "two files joined": CLEAN.replace("yes\n", f"yes\n{HEADER}\n"),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "spaces": "branch city  rate approved\n 007 Köln 3.5 yes \n012 Leeds NA no\n"
    '007 "São Paulo" -12 no',
    "spaces, from R": '"branch" "city" "rate" "approved"\n"1" "007" "Köln" 3.5 "yes"\n'
    '"2" "012" "Leeds" NA "no"\n"3" "007" "São Paulo" -12 "no"\n',
    "a column twice": "".join(f"{line},{line.split(',')[1]}\n" for line in CLEAN.splitlines()),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_text_as_people_save_it(saved, way):
    check(saved(SAVED_AS[way]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_other_encodings_are_asked_for_not_guessed(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with refused("unreadable-file", "encoding"):
        check(path)
    check(path, dialect=Dialect(encoding=encoding))


def test_gzip_is_read_unless_it_is_cut_short(saved):
    check(saved(gzip.compress(CLEAN.encode()), "table.csv.GZ"))
    packed = gzip.compress((CLEAN + BODY * 5000).encode())
    with pytest.raises(ValueError, match="ended before"):
        read_table(saved(packed[:-20], "cut.csv.gz"))


def test_separator_and_header_line_options(saved):
    path = saved("made:by:a:tool\nid:2023:2024\n1:2:3\n")
    table = read_table(path, dialect=Dialect(separator=":", header_line=2))
    assert table.to_dict("list") == {"id": [1], "2023": [2], "2024": [3]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "031,Leeds,1,5,no\n" + BODY, "line 5 .*too many"),
        ('Title\na,b\n1,"x\ny"\n\n2\n3,z\n', "line 6 .*missing"),
        ("a,b\n" + "1,x\n" * 30000 + "2\n", "line 30002 "),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 "),
        ('a,b\n0,w\n1,"x\n2,y\n3,z\n', "line 3 "),
        ('a,b\n0,w\n1,"x\n2,"y"\n3,z\n', "line 3 opens a quote"),
        (CLEAN + BODY * 83 + "Total,,-8.5,\n" + ",,,\n" * 900, "line 254 holds totals"),
        (CLEAN + "Total,,-8.5,\n", "line 5 holds totals"),
        (f"{HEADER}\n,,-,\n{BODY}", "line 2 .*units"),
        ("1,x\n2,y\n", "line 1 looks like data"),
        ("a,a\n1,2\n", "columns 1 and 2"),
        (HEADER, "no rows"),
        ("\n", "empty"),
    ],
    ids=lambda value: value[:20],
)
def test_damaged_files_are_refused_with_the_line(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(text))


def test_a_ragged_row_is_refused_even_beyond_the_columns_read(saved):
    with pytest.raises(ValueError, match="line 3"):
        read_table(saved("a,b,c\n1,2,3\n4,5,6,7\n8,9,0\n"), only=["a"])


@pytest.mark.parametrize(
    "text",
    ["M,F\nM,\n,F\n", "y,p\n-,-\n+,-\n", "a,b\n#1,x\n#2,y\n", "a\n\nx\n\n", "a,b\nSum,1\nSum,\n"],
)
def test_odd_rows_are_still_rows(saved, text):
    assert len(read_table(saved(text))) == 2


def test_a_value_is_not_taken_for_the_header(saved):
    with pytest.raises(ValueError, match=r"no column 'y'.*'name', 'hired'"):
        read_table(saved("name,hired\nAnn,n\nBob,y\nCy,y\n"), names=["y"])


def test_rows_keep_their_order_in_a_large_file(saved):
    rows = 200_000
    path = saved("n,note\n" + "".join(f"{i},{'x' * 200}\n" for i in range(rows)))
    assert np.array_equal(read_table(path, only=["n"])["n"], np.arange(rows))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.text("ab,;|\t\"'\n #\\", max_size=6), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_a_round_trip(tmp_path_factory, notes, separator):
    notes = [f"{i}:{note}:" for i, note in enumerate(notes)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("n", "note"), *enumerate(notes)])
    path = tmp_path_factory.mktemp("trip") / "table.csv"
    path.write_bytes(text.getvalue().encode())
    table = read_table(path, names=["n"], verbatim=["note"])
    assert table.to_dict("list") == {"n": list(range(len(notes))), "note": notes}


def to_parquet(query, path):
    duckdb.sql(query).write_parquet(str(path))
    return path


def test_parquet(saved, tmp_path):
    types = "{'branch': 'VARCHAR', 'approved': 'VARCHAR'}"
    check(to_parquet(f"FROM read_csv('{saved(CLEAN)}', types = {types})", tmp_path / "t.parquet"))


def test_parquet_types_match_those_of_text(tmp_path):
    query = """FROM (VALUES (true, 1, DATE '2024-01-15', 1.5, 7), (false, NULL, NULL, 2.0, 9))
        t(hired, n, day, amount, __index_level_0__)"""
    path = to_parquet(query, tmp_path / "t.parquet")
    assert read_table(path, verbatim=["hired"])["hired"].tolist() == ["True", "False"]
    expected = {"hired": [1, 0], "n": [1, np.nan], "day": [45306, np.nan]}
    pd.testing.assert_frame_equal(read_table(path), pd.DataFrame(expected | {"amount": [1.5, 2]}))


def test_a_path_is_one_local_file_and_no_pattern(tmp_path):
    folder = tmp_path / "sex=F"
    folder.mkdir()
    to_parquet("SELECT 1 n", folder / "it's 1.parquet")
    path = to_parquet("SELECT 2 n", folder / "x.parquet").rename(folder / "it's [1].parquet")
    assert read_table(path).to_dict("list") == {"n": [2]}
    with pytest.raises(ValueError, match="no such file"):
        read_table(folder / "*.parquet")


def test_column_names_stay_text(saved):
    name = 'it\'s "x"); SELECT 1 --'
    path = saved('"it\'s ""x""); SELECT 1 --",select\n1,2\n')
    assert list(read_table(path)) == [name, "select"]
    assert read_table(path, verbatim=[name]).to_dict("list") == {name: [1], "select": [2]}


@pytest.mark.parametrize("name", ["table.parquet", "table.xlsx", "table.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(saved, name):
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read_table(saved(CLEAN, name))


def test_workbook_with_notes_and_an_offset_table(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Notes", index=False)
        EXPECTED.to_excel(book, sheet_name="May", index=False, startrow=2, startcol=1)
    check(path)


def test_workbook_with_two_tables_needs_the_sheet(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        EXPECTED[:1].to_excel(book, sheet_name="April", index=False)
        EXPECTED.to_excel(book, sheet_name="May", index=False)
    with refused("unreadable-file", "sheet", "'April', 'May'"):
        check(path)
    check(path, dialect=Dialect(sheet="may"))


def test_a_workbook_s_numbers_do_not_follow_its_decimal_commas(tmp_path):
    pytest.importorskip("openpyxl")
    pd.DataFrame({"a": [1.234], "b": ["1,5"]}).to_excel(path := tmp_path / "b.xlsx", index=False)
    assert read_table(path, dialect=Dialect(decimal=",")).values.tolist() == [[1.234, 1.5]]


@pytest.mark.parametrize(
    "options",
    [{"encoding": "utf-9"}, {"separator": ";;"}, {"decimal": "comma"}, {"header_line": 0}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Dialect(**options)


def test_categories_declared_in_parquet_stay_categories(tmp_path):
    codes = pd.Categorical(["007", "12", "007"])
    pd.DataFrame({"branch": codes}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").branch.tolist() == ["007", "12", "007"]


@pytest.mark.parametrize(
    "notes",
    [
        "\n\nTotal amount funded: 100\n",
        "Source: the branches\n",
        ",,,\nRates are in per cent,,,\nMade by hand,,,\n",
        "\nSource: Survey of loans, 2020\n* rounded down\n",
    ],
)
def test_notes_under_the_table_are_left_out_with_a_warning(saved, notes):
    with pytest.warns(UserWarning, match="as notes"):
        check(saved(CLEAN + notes))


def test_a_last_row_with_one_cell_is_no_note(saved):
    assert len(read_table(saved("name,a,b\nAnn Lee,1,2\nBo Chan,,\n"))) == 2
    assert read_table(saved('n,note\n1,"Dear all,\n\nSource: me"\n')).note[0].endswith("me")
    with refused("unreadable-file", naming="line 3"):
        read_table(saved("name,a,b\nAnn Lee,1,2\nBo Chan"))


def test_one_column_of_words_is_not_split_at_spaces(saved):
    assert list(read_table(saved("home town\n" + "New York\nLos Angeles\n" * 5))) == ["home town"]


def test_a_very_long_cell(saved):
    assert len(read_table(saved(f'n,note\n1,"{"word " * 10**6}"\n2,x\n')).note[0]) == 5 * 10**6 - 1


def test_line_breaks_in_the_cells_of_a_large_file(saved):
    note = "1,x\n" * 20 + "1,y"
    path = saved("n,note\n" + "".join(f'{i},"{note}"\n' for i in range(200_000)))
    assert np.array_equal(read_table(path, only=["n"])["n"], np.arange(200_000))


def _r(table, path):
    pytest.importorskip("rdata").write_rds(path, table.astype({"sex": object}))


def _weka(table, path):
    head = "@relation r\n@attribute sex {F,M}\n@attribute rate numeric\n@data\n"
    path.write_text(head + table.to_csv(header=False, index=False, na_rep="?"))


WRITERS = {
    "t.dta": lambda t, path: t.astype({"sex": "category"}).to_stata(path, write_index=False),
    "t.xpt": lambda t, path: pytest.importorskip("pyreadstat").write_xport(t, str(path)),
    "t.sav": lambda t, path: pytest.importorskip("pyreadstat").write_sav(t, str(path)),
    "t.feather": pd.DataFrame.to_feather,
    "t.rds": _r,
    "t.arff": _weka,
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_files_of_statistical_tools(name, tmp_path):
    table = pd.DataFrame({"sex": ["F", "M", "F"], "rate": [0.0, np.nan, 2.5]})
    WRITERS[name](table, tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), table, check_dtype=False)


@pytest.mark.parametrize(("name", "kind"), [("t.json", "JSON"), ("t.sas7bdat", "SAS")])
def test_a_format_that_is_not_read_is_named(saved, name, kind):
    with refused("unreadable-file", naming=kind):
        read_table(saved("[]", name))


@pytest.fixture
def book():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["Loans"], ["sex", "rate"], ["F", 1], [None, 2], ["M", 3]):
        book.active.append(row)
    return book


def test_merged_cells_fill_what_they_cover_and_hidden_sheets_do_not_count(book, tmp_path):
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("A3:A4")
    book.save(tmp_path / "b.xlsx")
    assert read_table(tmp_path / "b.xlsx").values.tolist() == [["F", 1], ["F", 2], ["M", 3]]


def test_a_formula_with_no_stored_value_is_refused(book, tmp_path):
    book.active["B4"] = "=B3+1"
    book.save(tmp_path / "b.xlsx")
    with refused("unreadable-file", naming="B4"):
        read_table(tmp_path / "b.xlsx")
