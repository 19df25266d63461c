import json

import pytest
from refusals import refused

from fairbound.data.tables.opening import Metadata, read_metadata
from fairbound.tables import read_table

FIELDS = {
    "regime": "supervised_learning",
    "sub_regime": "classification",
    "all_col_names": ["F", "age", "income", "repaid"],
    "label_col_names": ["repaid"],
    "sensitive_col_names": ["F"],
}


@pytest.fixture
def metadata(saved):
    return lambda **changes: saved("\ufeff" + json.dumps(FIELDS | changes), "table.json")


def test_roles(metadata):
    assert read_metadata(metadata()) == Metadata(
        columns=("F", "age", "income", "repaid"),
        target="repaid",
        sensitive=("F",),
        features=("age", "income"),
    )
    assert read_metadata(metadata(feature_col_names=["age"])).features == ("age",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"regime": "reinforcement_learning"}, "regime"),
        ({"sub_regime": ["ranking"]}, "sub_regime"),
        ({"all_col_names": None}, "all_col_names"),
        ({"all_col_names": ["F", "F", "repaid"]}, "repeats 'F'"),
        ({"label_col_names": []}, "label_col_names"),
        ({"sensitive_col_names": ["M"]}, "lacks 'M'"),
        ({"feature_col_names": ["repaid"]}, "label 'repaid'"),
    ],
)
def test_bad_metadata_is_refused(metadata, changes, message):
    with refused("unreadable-file", "metadata", message):
        read_metadata(metadata(**changes))


@pytest.mark.parametrize("text", ["", "[]", "{"])
def test_other_files_are_not_metadata(saved, text):
    with pytest.raises(ValueError, match="Toolkit metadata JSON"):
        read_metadata(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "1,30,2.5,0\n",
        "\ufeffLoans\n\n1;30;2,5;0\n",
        "F,age,income,repaid\n1,30,2.5,0\n",
        "repaid,income,age,F\n0,2.5,30,1\n",
    ],
)
def test_a_table_with_or_without_its_header(saved, metadata, text):
    table = read_table(saved(text), metadata=metadata())
    assert table.to_dict("records") == [{"F": 1, "age": 30, "income": 2.5, "repaid": 0}]


def test_metadata_of_another_table_is_refused(saved, metadata):
    with pytest.raises(ValueError, match="3 cells, but the metadata names 4"):
        read_table(saved("1,30,0\n"), metadata=metadata())


def test_in_a_log_of_episodes_the_action_is_the_target(saved):
    names = ("episode_index", "O", "A", "R", "pi_b", "R_alt_1", "Rank", "F")
    fields = {"regime": "RL", "all_col_names": names, "sensitive_col_names": ["F"]}
    found = read_metadata(saved(json.dumps(fields), "log.json"))
    assert found == Metadata(names, "A", ("F",), ("O", "Rank"))
