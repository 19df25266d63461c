"""A value means the same in every file, and in Python."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fairbound import SeldonianClassifier, load, named_model, read_for_predict, save, verify
from fairbound.cli import main

RNG, ROWS = np.random.default_rng(0), 1200
TABLE = pd.DataFrame(
    {
        "home": RNG.choice(["Rent", "Own", "With family"], ROWS),
        "branch": RNG.choice(["007", "012", "A3"], ROWS),
        "rate": RNG.integers(1, 60, ROWS) / 100,
        "income": RNG.integers(900, 9000, ROWS).astype(float),
        "since": pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(360, size=ROWS), "D"),
        "owner": RNG.random(ROWS) < 0.5,
    }
)
MERIT = (TABLE.home == "Own") - 3 * TABLE.rate + TABLE.since.dt.day_of_year / 200
MERIT += TABLE.income / 5000 + 0.5 * TABLE.owner + (TABLE.branch == "007")
TABLE = TABLE.assign(income=TABLE.income.mask(TABLE.index % 9 == 0), y=(MERIT.median() < MERIT) * 1)


def _written(table, thousands, dates):
    income = table.income.map(lambda x: f"{x:,.2f}".translate(thousands), na_action="ignore")
    rate = table.rate.map("{:.0%}".format)
    return table.assign(rate=rate, income=income, since=table.since.dt.strftime(dates))


FORMS = {
    "plain.csv": lambda t, name: t.to_csv(name, index=False),
    "american.csv": lambda t, name: _written(t, {}, "%m/%d/%Y").to_csv(name, index=False),
    "german.csv": lambda t, name: (
        _written(t, str.maketrans(",.", ".,"), "%d %b %Y")
        .assign(home=t.home.str.upper())
        .to_csv(name, sep=";", index=False, encoding="utf-16")
    ),
    "t.parquet": lambda t, name: t.to_parquet(name),
    "t.xlsx": lambda t, name: t.to_excel(name, index=False),
    "t.dta": lambda t, name: t.to_stata(name, write_index=False, convert_dates={"since": "td"}),
}


@pytest.fixture(scope="module", params=FORMS)
def fitted(request, tmp_path_factory):
    """The form that a model was fitted on, and the model."""
    with contextlib.chdir(tmp_path_factory.mktemp("form")):
        FORMS[request.param](TABLE, request.param)
        line = ["--target", "y", "--constraint", "ERR <= 0.3", "--model", "logistic", "--out", "m"]
        assert main(["fit", request.param, *line]) == main(["verify", "m", request.param]) == 0
        return request.param, load("m")


@pytest.mark.parametrize("form", FORMS)
def test_any_rows_in_any_form_get_the_scores_of_python_or_a_refusal(fitted, form, tmp_path):
    first, model = fitted
    right = model.decision_function(TABLE)
    assert (model.predict(TABLE) == TABLE.y).mean() > 0.9
    rng = np.random.default_rng(len(form))
    for size in (1, 2, 7, 150):
        rows = rng.choice(ROWS, size, replace=False)
        FORMS[form](TABLE.iloc[rows].reset_index(drop=True), tmp_path / form)
        try:
            X = read_for_predict(model, tmp_path / form)
        except ValueError as error:
            # Only a few dates in a form that training never showed can be in doubt.
            assert (form, size < 150, "date_format" in str(error)) == ("american.csv", True, True)
            assert first != form
        else:
            np.testing.assert_allclose(model.decision_function(X), right[rows], atol=1e-9)


def test_a_frame_of_text_is_read_as_the_file_would_be(fitted):
    model = fitted[1]
    text = _written(TABLE, {}, "%m/%d/%Y").assign(home=TABLE.home.str.lower() + " ")
    np.testing.assert_allclose(model.decision_function(text), model.decision_function(TABLE))


@pytest.mark.parametrize(
    "change",
    [
        {"rate": TABLE.rate * 100},
        {"rate": (TABLE.rate * 100).round().astype(str)},
        {"income": TABLE.income / 1000},
        {"income": "many"},
        {"home": TABLE.home.factorize()[0]},
        {"since": 3},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_column_that_changed_its_scale_or_kind_is_named(fitted, change):
    with refused("bad-value", naming=repr(next(iter(change)))):
        fitted[1].predict(TABLE.assign(**change))


def test_another_currency_or_order_of_dates_is_refused():
    X = _written(TABLE, {}, "%m/%d/%Y").drop(columns="y").assign(income=lambda t: "$" + t.income)
    model = SeldonianClassifier(named_model("logistic"), "ERR <= 0.3").fit(X, TABLE.y)
    assert verify(model, X, TABLE.y).passed
    for change in ({"income": "€1,000.00"}, {"since": "25/12/2023"}, {"rate": "12"}):
        with refused("bad-value", naming=repr(next(iter(change)))):
            model.predict(X[:1].assign(**change))


def test_an_estimator_of_your_own_gets_its_categories_as_it_knew_them(tmp_path):
    encode = make_column_transformer((OneHotEncoder(), ["home", "branch"]), remainder="passthrough")
    X = TABLE[["home", "branch", "rate"]]
    model = SeldonianClassifier(make_pipeline(encode, LogisticRegression()), "ERR <= 0.4")
    save(model.fit(X, TABLE.y), tmp_path / "m")
    FORMS["german.csv"](TABLE, tmp_path / "t.csv")
    later = read_for_predict(load(tmp_path / "m"), tmp_path / "t.csv")
    np.testing.assert_allclose(model.decision_function(later), model.decision_function(X))


def _holds(data, text):
    if not data.startswith(b"PK"):
        return text.encode() in data or text.encode("utf-32-le") in data
    archive = zipfile.ZipFile(io.BytesIO(data))
    return any(_holds(archive.read(name), text) for name in archive.namelist())


@pytest.mark.parametrize("model", ["tree", "boosted"])
def test_identifiers_free_text_and_rare_values_stay_out_of_the_model(cli, model):
    TABLE.assign(
        name=[f"Surname{i}" for i in range(ROWS)],
        note=[f"Secret remark {i}" if i % 10 == 0 else None for i in range(ROWS)],
        loan_id=RNG.permutation(10**6)[:ROWS],
        line=range(7, ROWS + 7),
        home=TABLE.home.mask(TABLE.index < 4, "Lighthouse"),
    ).to_csv("t.csv", index=False)
    fit = f"fit t.csv --target y --constraint ERR<=0.4 --model {model} --out m --json"
    assert cli(fit).json["columns_withheld"] == ["name", "note", "loan_id", "line"]
    assert "name" in cli(f"{fit} --allow name").json["columns_used"]
    assert cli("verify m t.csv").status == 0
    stored = Path("m").read_bytes()
    assert _holds(stored, "With family")
    assert not any(_holds(stored, text) for text in ("Surname", "Secret", "Lighthouse"))


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="Needs Linux.")
@pytest.mark.parametrize(("number", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_run_that_is_stopped_while_reading_leaves_no_copy(tmp_path, number, status):
    (tmp_path / "t.csv").write_text("g,d\n" + '"a",1\nb,0\n' * 4_000_000)
    (scratch := tmp_path / "scratch").mkdir()
    line = ["-m", "fairbound", "audit", "t.csv", "--prediction=d", "--constraint=gap(PR,g)<=0.1"]
    run = subprocess.Popen(
        [sys.executable, *line],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def reading():
        with contextlib.suppress(OSError):
            return any(
                os.readlink(f).endswith("t.csv") for f in Path(f"/proc/{run.pid}/fd").iterdir()
            )

    while not reading() and run.poll() is None:
        time.sleep(0.005)
    time.sleep(0.1)  # By now it is among the rows.
    run.send_signal(getattr(signal, number))
    assert (run.wait(), list(scratch.iterdir())) == (status, [])
