import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairbound import SeldonianClassifier, load, named_model
from fairbound.core.split import Split

PARITY = "--constraint 'demographic_parity(sex) <= 0.2'"


def test_the_certificate_is_the_one_that_python_gives(fit, loans):
    model = SeldonianClassifier(named_model("logistic"), "demographic_parity(sex) <= 0.2")
    model.fit(loans.drop(columns="repaid"), loans["repaid"])
    run = fit("--json")
    assert run.status == 0
    assert run.json == json.loads(model.certificate_.to_json())


def test_dropping_a_column_gives_the_certificate_that_python_gives(fit, loans):
    model = SeldonianClassifier(named_model("logistic"), "demographic_parity(sex) <= 0.2")
    model.set_params(drop=["job"]).fit(loans.drop(columns="repaid"), loans["repaid"])
    run = fit("--json --drop job")
    assert (run.status, run.json["columns_used"]) == (0, ["income", "age"])
    assert run.json == json.loads(model.certificate_.to_json())


def test_a_verbose_model_does_not_spoil_the_json(fit):
    run = fit("--json --model boosted --set verbose=1 --set max_iter=5")
    assert run.json["kind"] == "fit"
    assert "Binning" in run.err


def test_options_reach_the_estimator(cli, loans):
    run = cli(
        f"fit loans.csv --target repaid {PARITY} --constraint 'FPR <= 0.5' --delta 0.1 --delta 0.2 "
        "--positive YES --model forest --set max_depth=2 --set n_estimators=20 --set "
        "criterion=entropy --set max_features=none --minimize '2*FN + FP' --seed 4 --randomized "
        "--inequality betting --optimizer threshold --strategy doubled --safety-test classic "
        "--safety-fraction 0.7 --out m"
    )
    assert run.status == 0
    expected = {"delta": [0.1, 0.2], "pos_label": "yes", "minimize": "2*FN + FP"}
    expected |= {"random_state": 4, "randomized": True, "inequality": "betting"}
    expected |= {"optimizer": "threshold", "strategy": "doubled", "safety_test": "classic"}
    expected |= {"estimator__model__max_depth": 2, "estimator__model__criterion": "entropy"}
    expected |= {"estimator__model__max_features": None}
    model = load("m")
    assert {key: model.get_params()[key] for key in expected} == expected
    assert model.certificate_.safety_rows == 1400


def test_a_failed_fit_keeps_the_earlier_file_and_says_so(fit):
    assert fit("--out new.model", limit=0).status == 1
    assert not Path("new.model").exists()
    Path("old.model").write_text("earlier")
    run = fit("--out old.model", limit=0)
    assert run.status == 1
    assert Path("old.model").read_text() == "earlier"
    assert "from an earlier fit" in run.err
    assert "NO SOLUTION FOUND" in run.out
    assert "Warning" not in run.err


@pytest.mark.parametrize(
    ("options", "used"),
    [
        ("", ["job", "income", "age"]),
        ("--sensitive age", ["job", "income"]),
        ("--drop JOB", ["income", "age"]),
        ("--no-group-blind", ["sex", "job", "income", "age"]),
        ("--no-group-blind --drop sex", ["job", "income", "age"]),
    ],
)
def test_the_columns_that_the_model_gets(fit, options, used):
    assert fit(f"--json {options}").json["columns_used"] == used


def test_the_split_is_the_same_whatever_is_dropped_or_made_a_group(fit, loans, monkeypatch):
    loans["region"] = np.resize(["north", "south", "?"], len(loans))
    loans.to_csv("loans.csv", index=False)
    options = ["", "--drop job --drop age", "--constraint 'gap(PR, region) <= 0.5'", "--seed 1"]
    splits, draw = [], Split.draw

    def spy(*arguments):
        split = draw(*arguments)
        splits.append(sorted(split.safety))
        return split

    monkeypatch.setattr(Split, "draw", spy)
    for more in options:
        fit(more)
    assert fit("--dry-run --json").json["safety_rows"] == splits[0]
    assert splits[0] == splits[1] == splits[2] != splits[3]
    table = pd.read_csv("loans.csv", na_values="?")
    SeldonianClassifier(constraints="ERR <= 0.9", drop="job").check(table, table.pop("repaid"))
    assert splits[-1] == splits[0]


def test_a_dropped_column_may_be_unreadable_and_takes_no_other_with_it(fit, loans):
    loans["weight"] = ["heavy", *range(1, len(loans))]
    loans["copy"] = loans["income"]
    loans.to_csv("loans.csv", index=False)
    refused = fit()
    assert refused.status == 2
    assert "--missing" in refused.err
    assert "--categories" in refused.err
    run = fit("--json --drop weight --drop copy")
    assert run.json["columns_used"] == ["job", "income", "age"]


def test_a_copy_of_the_target_is_pointed_out(fit, loans):
    assert "Warning" not in fit().err
    loans.assign(closed=(loans["repaid"] == "no") * 1).to_csv("loans.csv", index=False)
    assert "'closed' gives the target away" in fit(limit=0.9).err


def test_a_dry_run_writes_no_model_and_hands_its_split_on(cli, fit, loans):
    run = fit("--dry-run --out m")
    assert run.status == 0
    assert "--split" in run.out
    assert "safety_rows" not in run.out
    assert not Path("m").exists()

    forecast = fit("--dry-run --json")
    Path("forecast.json").write_text(forecast.out)
    loans.assign(squared=loans["age"] ** 2).to_csv("wider.csv", index=False)
    result = fit("--json --split forecast.json --out m", data="wider.csv").json
    women = (loans["sex"].iloc[forecast.json["safety_rows"]] == "F").sum()
    assert result["constraints"][0]["groups"][0]["safety_rows"] == women
    assert cli("verify m wider.csv --split forecast.json").status == 0

    loans[1:].to_csv("shorter.csv", index=False)
    assert "2,000 rows" in fit("--split forecast.json", data="shorter.csv").err
    assert "not what fit --dry-run" in fit("--split loans.csv").err


def test_safety_rows_from_a_file_are_read_like_the_training_rows(cli, fit, loans):
    train, test = loans[:800], loans[800:].assign(job="007", note="extra")
    train.to_csv("train.csv", index=False)
    test[test.columns[::-1]].to_csv("test.csv", index=False, sep=";", decimal=",")
    model = SeldonianClassifier(named_model("logistic"), "demographic_parity(sex) <= 0.5")
    loans.loc[800:, "job"] = "007"
    model.fit(loans.drop(columns="repaid"), loans["repaid"], safety_rows=loans.index >= 800)
    run = fit("--safety test.csv --json --out m", data="train.csv", limit=0.5)
    assert run.json == json.loads(model.certificate_.to_json())
    assert cli("verify m train.csv --safety test.csv").status == 0
    assert "--safety" in cli("verify m train.csv").err


def test_safety_rows_must_be_other_rows(fit):
    assert "same rows" in fit("--safety loans.csv").err


def test_metadata_names_the_columns_and_their_roles(cli, loans):
    loans.assign(sex=(loans["sex"] == "F") * 1).to_csv("bare.csv", index=False, header=False)
    metadata = {"regime": "supervised_learning", "sub_regime": "regression"}
    metadata |= {"all_col_names": ["F", "job", "income", "age", "repaid"]}
    metadata |= {"label_col_names": ["age"], "sensitive_col_names": ["F"]}
    Path("bare.json").write_text(json.dumps(metadata | {"feature_col_names": ["job", "income"]}))
    line = "fit bare.csv --metadata bare.json --model linear --json --out m"
    classes = cli(line, "--positive", ">= 45", "--constraint", "PR(1) <= 0.99").json
    assert (classes["positive"], classes["columns_used"]) == (">= 45", ["job", "income"])
    numbers = cli(f"{line} --y-range 18 70 --constraint 'abs(MED_MF) <= 6'").json
    assert (numbers["passed"], numbers["positive"]) == (True, None)
    assert cli("verify m bare.csv").status == 0


def test_a_target_of_amounts_follows_the_file_s_decimal_mark(cli, loans):
    loans["pay"] = [f"{age}.000" for age in loans["age"]]
    loans.drop(columns="age").to_csv("pay.csv", index=False, sep=";", decimal=",")
    line = "fit pay.csv --target pay --model linear --y-range 20000 70000 --json"
    run = cli(line, "--constraint", "Mean_Prediction >= 40000")
    assert run.json["constraints"][0]["estimate"] == pytest.approx(45_000, rel=0.05)


def test_a_tree_is_printed_and_reports_are_written(fit):
    run = fit("--model tree --set max_depth=2 --report fit.html", limit=0.3)
    assert "income" in run.out.partition("Rules")[2]
    assert fit("--report failed.html", limit=0).status == 1
    assert fit("--report forecast.html --dry-run").status == 0
    for name in ("fit", "failed", "forecast"):
        assert "demographic_parity(sex)" in Path(f"{name}.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out loans.csv", "would overwrite"),
        ("--out same --report ./same", "would overwrite"),
        ("--report no/folder.html", "does not exist"),
        ("--report r.pdf", "Use .html"),
        ("--delta 1.5", "--delta must be"),
        ("--delta 0.1 --delta 0.2", "--delta must be"),
        ("--seed -1", "--seed must be"),
        ("--safety-fraction 1", "--safety-fraction must be"),
        ("--safety loans.csv --safety-fraction 0.5", "--safety-fraction"),
        ("--safety loans.csv --split loans.csv", "--safety or --split"),
        ("--strategy best", "--strategy must"),
        ("--task ranking", "--task must"),
        ("--task regression --randomized", "--randomized is not"),
        ("--y-range 0 1", "--y-range is not"),
        ("--set depth", "--set takes"),
        ("--set name=x", "'name'"),
        ("--set CC=1", "Did you mean 'C'"),
        ("--positive maybe", "'yes', 'no'"),
        ("--drop wage", "no column 'wage'"),
        ("--sensitive repaid", "is the --target"),
        ("--sensitive REPAID --no-group-blind", "same column"),
        ("--drop job --drop income --drop age", "--no-group-blind"),
        ("--constraint 'disparate_impact(sex) >= 0.8'", "--positive"),
        ("--constraint 'equal_opportunity(sex) <= 0.1'", "favourable"),
        ("--constraint 'FPR <= 0.1'", "Set --positive to"),
        ("--constraint 'gap(PR, jobs) <= 0.1'", "gap(PR, jobs) <= 0.1\n            ^"),
        ("--constraint 'PR <='", "^"),
        ("--encoding utf-16", "--encoding"),
    ],
)
def test_bad_input_names_its_cause(fit, options, message):
    before = Path("loans.csv").read_bytes()
    run = fit(options)
    assert (run.status, run.out) == (2, "")
    assert message in run.err
    assert "Traceback" not in run.err
    assert [path.name for path in Path().iterdir()] == ["loans.csv"]
    assert Path("loans.csv").read_bytes() == before


def test_a_row_with_no_label_is_counted_and_listed(fit, loans):
    loans.loc[5, "repaid"] = None
    loans.to_csv("loans.csv", index=False)
    [result] = fit("--json").json["constraints"]
    assert (result["passed"], result["unlabelled"], result["needs_labels"]) == (True, 1, False)
