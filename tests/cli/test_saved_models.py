import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairbound import SeldonianClassifier, load, save


def read(text):
    return pd.read_csv(io.StringIO(text), dtype={"prediction": str}, keep_default_na=False)


@pytest.fixture
def model(fit):
    assert fit("--positive no --out m").status == 0
    return load("m")


def test_columns_match_by_name(cli, model, loans):
    new = loans[["age", "income", "job"]].rename(columns=str.upper).assign(note="72 or so")
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    assert read(cli("predict m new.csv").out)["prediction"].tolist() == [*model.predict(loans)]
    new.drop(columns="AGE").to_csv("new.csv", index=False)
    run = cli("predict m new.csv")
    assert run.status == 2
    assert "no column 'age'" in run.err


def test_one_row_is_read_as_the_training_rows_were(cli, model):
    Path("one.csv").write_text("job,income,age\n007,none,30\n")
    row = pd.DataFrame({"job": ["007"], "income": [np.nan], "age": [30]})
    run = cli("predict m one.csv --scores")
    assert read(run.out)["score_no"][0] == pytest.approx(-model.decision_function(row)[0])
    assert not run.err


def test_unseen_categories_and_empty_columns_work_with_a_warning(cli, model):
    Path("new.csv").write_text("job,income,age\n" + "poet,3,\n" * 30)
    run = cli("predict m new.csv")
    assert read(run.out)["prediction"].tolist() == ["yes"] * 30
    assert "'poet'" in run.err
    assert "'age'" in run.err


def test_scores_favour_the_positive_label_and_kept_columns_come_first(cli, model, loans):
    assert cli("predict m loans.csv --scores --keep job --keep sex --out p.csv").out == ""
    result = read(Path("p.csv").read_text())
    assert [*result] == ["job", "sex", "score_no", "prediction"]
    assert result["job"].tolist() == loans["job"].tolist()
    assert ((result["score_no"] > -load("m").cutoff_) == (result["prediction"] == "no")).all()


def test_what_cells_mean_carries_over_from_the_fit(cli, fit, loans):
    loans["age"] = [f"{age}.000" for age in loans["age"]]
    loans.to_csv("loans.csv", index=False, sep="\t", decimal=",")
    fit("--decimal , --missing ask --out m")
    Path("new.csv").write_text("job\tincome\tage\nchef\task\t30.000\n")
    row = pd.DataFrame({"job": ["chef"], "income": [np.nan], "age": [30_000]})
    score = read(cli("predict m new.csv --scores").out)["score_yes"][0]
    assert score == pytest.approx(load("m").decision_function(row)[0])


def test_labels_come_back_exactly_except_on_a_terminal(cli, loans, monkeypatch):
    labels = ["007", "=1+1", "a\x1b[2J"]
    loans["repaid"] = np.array(labels)[np.digitize(loans["income"], [0, 1])]
    loans.to_csv("loans.csv", index=False)
    line = "fit loans.csv --target repaid --model logistic --randomized --out m"
    assert cli(line, "--constraint", "gap(ERR, sex) <= 0.2").status == 0
    result = read(cli("predict m loans.csv --scores").out)
    assert [*result][:-1] == [f"{kind}_{x}" for kind in ("score", "chance") for x in labels]
    assert (result["prediction"] == loans["repaid"].replace("=1+1", "'=1+1")).mean() > 0.9
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b" not in cli("predict m loans.csv --scores").out


@pytest.mark.parametrize(
    "line",
    [
        "predict m loans.csv --out m",
        "predict m loans.csv --out loans.csv",
        "predict m loans.csv --out p.xlsx",
        "predict loans.csv loans.csv",
        "predict absent loans.csv",
        "verify m absent.csv",
        "verify m loans.csv --report m",
    ],
)
def test_bad_input_changes_no_file(cli, model, line):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli(line).status == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_verify_gives_the_certificate_again_however_the_table_is_saved(cli, fit, loans):
    certificate = fit("--drop age --json --out m").json
    loans.to_csv("again.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    run = cli("verify m again.csv --encoding utf-16 --json")
    assert (run.status, run.json) == (0, certificate)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table[1:],
        lambda table: table[::-1],
        lambda table: table.assign(age=table["age"] + 1),
        lambda table: table.drop(columns="sex"),
        lambda table: table.rename(columns={"job": "work"}),
        lambda table: table.replace({"yes": "no", "no": "yes"}),
    ],
)
def test_verify_fails_on_another_table(cli, fit, loans, change):
    fit("--drop age --out m")
    change(loans).to_csv("other.csv", index=False)
    run = cli("verify m other.csv")
    assert (run.status, run.out) == (1, "")
    assert "NOT VERIFIED" in run.err


def test_verify_fails_on_another_model(cli, fit, model):
    fit("--positive no --set C=0.0001 --out other")
    model.reader_ = load("other").reader_
    save(model, "m")
    assert cli("verify m loans.csv").status == 1


def test_a_model_from_python_works_too(cli, loans):
    X = loans.drop(columns=["sex", "repaid"])
    model = SeldonianClassifier(constraints="demographic_parity(sex) <= 0.2")
    save(model.fit(X, loans["repaid"], sensitive_features=loans["sex"]), "m")
    assert cli("verify m loans.csv").status == 0
    assert read(cli("predict m loans.csv").out)["prediction"].tolist() == [*model.predict(X)]
