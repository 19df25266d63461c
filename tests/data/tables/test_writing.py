import io
import os
import sys

import pandas as pd
import pytest

from fairbound.tables import atomic_path, check_output, read_table, write_predictions


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved, tmp_path):
    path = saved("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_are_ordinary_or_those_of_the_file_replaced(saved, tmp_path):
    private = saved("old", "private")
    private.chmod(0o600)
    modes = {private: private.stat().st_mode, tmp_path / "new": saved("").stat().st_mode}
    for path, mode in modes.items():
        with atomic_path(path) as temporary:
            temporary.write_text("new")
        assert (path.read_text(), path.stat().st_mode) == ("new", mode)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_not_overwritten_through_a_link(saved, tmp_path, link):
    data = saved("a\n1\n")
    link(data, tmp_path / "out.csv")
    with pytest.raises(ValueError, match="would overwrite"):
        check_output(tmp_path / "out.csv", [None, data])
    check_output(saved("old", "other.csv"), [None, data])


@pytest.mark.parametrize(("name", "message"), [("no/out.csv", "not exist"), (".", "is a folder")])
def test_an_output_needs_a_place(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        check_output(tmp_path / name, [])


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_predictions_keep_their_labels(tmp_path, name):
    labels = ["007", "=1+1", "'=x", "-", "@me", "-1.5", "NA", 'a "b", c', "sí"]
    write_predictions(pd.DataFrame({"prediction": labels}), tmp_path / name)
    assert read_table(tmp_path / name, verbatim=["prediction"])["prediction"].tolist() == labels


def test_standard_output_is_utf_8_in_any_locale(monkeypatch):
    output = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output, encoding="ascii"))
    write_predictions(pd.DataFrame({"y": ["sí"]}), None)
    assert output.getvalue() == "y\nsí\n".encode()


def test_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame({"=a": ["=1+1", "+cmd", "-2", "-2+3", None], "n": [-1.5] * 5})
    write_predictions(table, tmp_path / "out.csv")
    lines = ["'=a,n", "'=1+1,-1.5", "'+cmd,-1.5", "-2,-1.5", "'-2+3,-1.5", ",-1.5"]
    assert (tmp_path / "out.csv").read_text().splitlines() == lines
