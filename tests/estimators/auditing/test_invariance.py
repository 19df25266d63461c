"""A certificate of hard decisions depends on the counts alone."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fairbound import audit

CONSTRAINTS = [
    "demographic_parity(g) <= 0.15",
    "disparate_impact(g) >= 0.7",
    "equalized_odds(g, h) <= 0.3",
    "gap(TPR, g) + gap(FPR, g) <= 0.3",
    "gap(5 * FN + FP, h) <= 0.4",
    "gap(FDR, h) <= 0.2",
    "min(PPV, NPV) >= 0.5",
    "FPR * exp(FNR) <= 0.6",
]
CONTAINERS = {
    "lists": (list, lambda table: table.to_dict("list")),
    "numpy": (np.array, lambda table: table.to_records(index=False)),
    "categories": (
        lambda column: column.astype("category"),
        lambda table: table.astype("category"),
    ),
    "index": (pd.Index, pd.MultiIndex.from_frame),
    "polars": (pl.from_pandas, pl.from_pandas),
    "arrow": (pa.chunked_array, pa.Table.from_pandas),
}


def figures(certificate):
    return [
        (
            r.verdict,
            pytest.approx((r.estimate, r.bound), abs=1e-7),
            r.diagnosis and r.diagnosis.cause,
        )
        for r in certificate.constraints
    ]


@pytest.mark.parametrize("seed", range(12))
def test_order_spelling_and_container_play_no_part(seed):
    rng = np.random.default_rng(seed)
    rows = [60, 400, 3000, 60_000][seed % 4]
    inequality = ["auto", "auto", "auto", "gaffke", "betting"][seed % 5]
    y, g, h = (rng.integers(size, size=rows) for size in (2, 2 + seed % 2, 2))
    table = pd.DataFrame(
        {"y": y, "d": 1 * (rng.random(rows) < 0.3 + 0.4 * y + 0.05 * g), "g": g, "h": h}
    )
    texts = CONSTRAINTS[::2] if inequality == "betting" else CONSTRAINTS
    options = {"constraints": texts, "inequality": inequality}
    expected = audit(table.y, table.d, sensitive_features=table[["g", "h"]], pos_label=1, **options)

    labels, names = rng.permutation(["no", "yes"]), rng.permutation(["women", "men", "Others"])
    other = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    other = other.assign(y=labels[other.y], d=labels[other.d], g=names[other.g], h=other.h == 0)
    column, frame = list(CONTAINERS.values())[seed % len(CONTAINERS)]
    y, d = (column([other[name]] if column is pa.chunked_array else other[name]) for name in "yd")
    found = audit(y, d, sensitive_features=frame(other[["h", "g"]]), pos_label=labels[1], **options)
    assert [(v, (e.expected), c) for v, e, c in figures(found)] == figures(expected)


@pytest.mark.parametrize("inequality", ["auto", "gaffke"])
def test_which_class_sorts_first_plays_no_part_where_none_is_positive(inequality):
    group, hired = np.repeat(["F", "M"], [300, 700]), np.repeat([1, 0, 1, 0], [140, 160, 350, 350])
    options = {"constraints": "demographic_parity(g) <= 0.1", "inequality": inequality}
    first, second = (
        audit(None, np.array(labels)[hired], sensitive_features=group, **options)
        .constraints[0]
        .bound
        for labels in (["no", "yes"], ["rejected", "hired"])
    )
    assert first == pytest.approx(second, abs=1e-9)


def test_the_seed_plays_no_part_in_an_exact_test():
    group, hired = np.repeat(["F", "M"], [300, 700]), np.repeat([1, 0, 1, 0], [140, 160, 350, 350])
    options = {"sensitive_features": group, "constraints": CONSTRAINTS[:2], "pos_label": 1}
    results = [
        audit(None, hired, random_state=seed, **options).constraints for seed in (0, 1, None)
    ]
    assert results[0] == results[1] == results[2]


def test_rows_with_a_count_of_zero_are_no_rows():
    table = pd.DataFrame({"g": list("aabbcc"), "d": [0, 1] * 3, "n": [30.0, 20, 0, 50, 0, 0]})
    listed = table.loc[table.index.repeat(table.n.astype(int))]
    text = "gap(PR, g) <= 0.7"
    counted = audit(None, table.d, sensitive_features=table.g, counts=table.n, constraints=text)
    assert counted == audit(None, listed.d, sensitive_features=listed.g, constraints=text)
