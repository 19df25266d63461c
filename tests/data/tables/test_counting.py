from collections import Counter

import duckdb
import numpy as np
import pytest

from fairbound.data.tables.reading import count_rows


def as_parquet(path):
    out = path.with_suffix(".parquet")
    duckdb.sql(f"FROM read_csv('{path}', delim = ',')").write_parquet(str(out))
    return out


@pytest.mark.parametrize("convert", [as_parquet, str])
def test_counts_match_a_plain_tally(saved, convert):
    random = np.random.default_rng(0)
    groups = random.choice(["F", " F", "M ", "007", ""], 500).tolist()
    labels = random.integers(0, 2, 500).tolist()
    rows = list(zip(groups, labels, strict=True))
    path = convert(saved("Sex,y\n" + "".join(f"{group},{y}\n" for group, y in rows)))
    cells, counts = count_rows(path, ["y", "sex"])
    assert list(cells) == ["y", "sex"]
    found = zip(cells["sex"].fillna(""), cells["y"], counts, strict=True)
    expected = Counter((group.strip(), y) for group, y in rows)
    assert sorted(found) == sorted((*cell, count) for cell, count in expected.items())


def test_the_order_of_rows_does_not_matter(saved):
    for body in ("1,b\n2,a\n3,b\n", "1,a\n2,b\n3,b\n"):
        cells, counts = count_rows(saved("n,y\n" + body), ["y"])
        assert (cells["y"].tolist(), counts.tolist()) == (["a", "b"], [1, 2])


@pytest.mark.parametrize(("convert", "place"), [(as_parquet, "row"), (str, "line")])
def test_two_spellings_of_a_group_are_refused(saved, convert, place):
    with pytest.raises(ValueError, match=rf"{place} \d: '[Mm]' differs from '[Mm]'"):
        count_rows(convert(saved("sex,y\nM,1\nm,0\n")), ["sex"])


def test_a_damaged_row_is_not_left_out_of_the_count(saved):
    with pytest.raises(ValueError, match="line 3"):
        count_rows(saved("sex,y,note\nF,1,a\nM,0\nM,1,b\n"), ["sex"])
