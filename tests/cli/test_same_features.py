"""A row gets the decision that was tested, whichever file or batch it comes in."""

import numpy as np
import pandas as pd
import pytest

from fairbound import SeldonianClassifier, named_model, save

RNG = np.random.default_rng(0)
JOBS = pd.Series(RNG.choice(["?", "clerk", "pilot"], 1000))
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(20, size=1000), "D"))


@pytest.mark.parametrize(
    ("column", "y"),
    [
        (JOBS, JOBS == "?"),
        (DAYS, DAYS > "2020-01-10"),
        (DAYS.dt.strftime("%Y-%m-%d"), DAYS > "2020-01-10"),
    ],
    ids=["question mark", "dates", "dates as text"],
)
def test_a_model_from_python_reads_a_file_as_it_read_its_frame(cli, column, y):
    X = pd.DataFrame({"x": column})
    model = SeldonianClassifier(named_model("tree", max_depth=None), "ERR <= 0.1").fit(X, y * 1)
    save(model, "m")
    X.to_csv("rows.csv", index=False)
    assert cli("predict m rows.csv --out decided.csv").status == 0
    assert pd.read_csv("decided.csv").prediction.tolist() == (y * 1).tolist()


def test_thousands_marked_by_points_stay_thousands_in_a_later_file(cli):
    incomes = RNG.integers(1, 1500, 1000) * 1000
    table = pd.DataFrame({"income": [f"{x:,}".replace(",", ".") for x in incomes]})
    table.assign(y=(incomes > 500_000) * 1).to_csv("all.tsv", sep="\t", index=False)
    table.assign(z=1)[incomes < 10**6].to_csv("low.tsv", sep="\t", index=False)
    fit = 'fit all.tsv --target y --constraint "ERR <= 0.1" --model tree --out m'
    assert cli(fit).status == cli("predict m low.tsv --out out.csv").status == 0
    right = pd.read_csv("out.csv").prediction == (incomes[incomes < 10**6] > 500_000)
    assert right.mean() > 0.98
