"""The public data sets, against pandas told how each is written."""

import pandas as pd
import pytest

from fairbound.data.tables.opening import read_metadata
from fairbound.tables import labels_from, read_table


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("adult.data", {"skipinitialspace": True, "na_values": "?"}),
        ("adult.test", {"skipinitialspace": True, "na_values": "?"}),
        ("bank.csv", {"sep": ";"}),
        ("credit-card-clients.csv", {}),
        ("student-por.csv", {"sep": ";"}),
    ],
)
def test_files_with_a_header(shared, name, options):
    path = shared / "data" / name
    pd.testing.assert_frame_equal(read_table(path), pd.read_csv(path, **options), check_dtype=False)


@pytest.mark.parametrize("name", ["gpa", "german_numeric"])
def test_files_with_toolkit_metadata(shared, name):
    path = shared / "data" / f"{name}.csv"
    metadata = read_metadata(path.with_suffix(".json"))
    table = read_table(path, metadata=metadata, verbatim=[metadata.target, *metadata.sensitive])
    expected = pd.read_csv(path, names=list(metadata.columns))
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)


def test_adult_s_label_is_no_condition(shared):
    table = read_table(shared / "data" / "adult.data", only=[], verbatim=["outcome"])
    labels, positive = labels_from(table["outcome"], ">50K")
    assert (labels == positive).sum() == 7841
