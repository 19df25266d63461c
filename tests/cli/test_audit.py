import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairbound import audit
from fairbound.tasks import recipe

ODDS = "equalized_odds(sex) <= 0.3"


@pytest.fixture
def log(loans):
    loans["score"] = (1 / (1 + np.exp(-loans["income"]))).round(3)
    loans["decision"] = np.where(loans["score"] >= 0.6, "yes", "no")
    loans.to_csv("log.csv", index=False)
    return loans


def in_python(log, truth, predictions, constraints, **options):
    result = audit(
        truth, predictions, sensitive_features=log[["sex"]], constraints=constraints, **options
    )
    return json.loads(result.to_json())


def test_hard_decisions_are_counted_and_never_loaded(cli, log, monkeypatch):
    monkeypatch.delattr(recipe, "read_cases")
    run = cli("audit log.csv --target repaid --prediction decision --json --constraint", ODDS)
    assert run.status == 0
    assert run.json == in_python(log, log["repaid"], log["decision"], ODDS)


@pytest.mark.parametrize(
    ("typed", "options"),
    [("--threshold 0.6", {"threshold": 0.6}), ("--randomized", {"randomized": True})],
)
def test_scores_and_chances(cli, log, typed, options):
    line = "audit log.csv --target repaid --prediction score --positive yes --json"
    assert typed.split()[0] in cli(line, "--constraint", ODDS).err
    run = cli(f"{line} {typed}", "--constraint", ODDS)
    assert run.json == in_python(log, log["repaid"], log["score"], ODDS, pos_label="yes", **options)


def test_a_column_of_chances_for_each_label(cli, log):
    log.assign(rest=1 - log["score"]).to_csv("log.csv", index=False)
    line = "audit log.csv --target repaid --positive yes --prediction rest --prediction score"
    assert cli(line, "--constraint", "PR <= 0.9").status == 2
    run = cli(f"{line} --randomized --json", "--constraint", "PR <= 0.9")
    assert run.json["constraints"][0]["estimate"] == pytest.approx(log["score"].mean())


def test_regression(cli, log):
    text = "gap(Mean_Error, sex) <= 1"
    line = "audit log.csv --target income --prediction score --y-range -5 5 --json --constraint"
    assert cli(line, text).json == in_python(
        log, log["income"], log["score"], text, y_range=(-5, 5)
    )


def test_labels_are_needed_only_where_a_constraint_reads_them(cli, log):
    line = "audit log.csv --prediction decision --positive yes"
    run = cli(f"{line} --json --report r.html --constraint 'disparate_impact(sex) >= 0.8'")
    rates = (log["decision"] == "yes").groupby(log["sex"]).mean()
    result = run.json["constraints"][0]
    assert (run.status, result["verdict"]) == (1, "violated")
    assert result["estimate"] == pytest.approx(rates["F"] / rates["M"])
    assert "disparate_impact(sex)" in Path("r.html").read_text(encoding="utf-8")
    assert "--target" in cli(line, "--constraint", ODDS).err


def test_conditions_compare_numbers_as_the_file_writes_them(cli, log):
    log.to_csv("log.csv", index=False, sep=";", decimal=",")
    line = "audit log.csv --prediction score --positive '>= 0.7' --json"
    run = cli(line, "--constraint", "(PR | [income>=0.5]) <= 0.9")
    expected = (log["score"][log["income"] >= 0.5] >= 0.7).mean()
    assert run.json["constraints"][0]["estimate"] == pytest.approx(expected)


def test_a_group_named_by_its_value_needs_its_column(cli, log):
    line = "audit log.csv --prediction decision --positive yes --constraint 'PR(F) <= 0.9' --json"
    assert "--sensitive" in cli(line).err
    assert cli(line, "--sensitive", "sex").json["constraints"][0]["groups"][0]["group"] == "sex=F"
    assert cli(line, "--sensitive", "sex", "--sensitive", "job").status == 2


@pytest.mark.parametrize(("name", "place"), [("log.csv", "line 1502"), ("log.parquet", "row 1501")])
def test_a_missing_decision_is_named_by_its_place_in_the_file(cli, log, name, place):
    log.loc[1500, "decision"] = None
    log.to_csv("log.csv", index=False)
    log.to_parquet("log.parquet")
    run = cli(f"audit {name} --target repaid --prediction decision --constraint", ODDS)
    assert run.status == 2
    assert f"column 'decision', {place}" in run.err


def test_a_risk_score_needs_its_label(cli):
    defaulted = np.repeat([0, 1, 0, 1], [150, 350, 100, 400])
    table = pd.DataFrame(
        {"g": np.repeat(["A", "B"], 500), "y": defaulted, "risk": 2 + 7 * defaulted}
    )
    table.to_csv("t.csv", index=False)
    for target in ("", "--target y"):
        line = f"audit t.csv {target} --prediction risk --threshold 5 --positive 0 --json"
        line += " --constraint 'disparate_impact(g) >= 0.8'"
        assert "--score-label" in cli(line).err
        [result] = json.loads(cli(f"{line} --score-label 1").out)["constraints"]
        assert result["estimate"] == pytest.approx(2 / 3)


def test_parquet_keeps_its_precision_and_chances_their_names(cli):
    table = pd.DataFrame({"p_yes": np.float32([0.7, 0.2] * 50), "y": ["yes", "no"] * 50})
    table.assign(p_no=1 - table.p_yes).to_parquet("t.parquet")
    for options, expected in (
        ("--prediction p_yes --threshold 0.7", 0.5),
        ("--prediction p_yes --positive '>= 0.7'", 0.5),
        ("--prediction p_yes --prediction p_no --randomized --target y --positive yes", 0.45),
    ):
        run = cli(f"audit t.parquet {options} --json --constraint 'PR <= 1'")
        assert json.loads(run.out)["constraints"][0]["estimate"] == pytest.approx(expected)


def test_a_counted_table_with_a_blank_group(cli):
    rows = "F,hired,300\nF,no,700\nM,hired,400\nM,no,500\nM,hired,100\n,hired,9\n"
    Path("t.csv").write_text(f"sex,decision,people\n{rows}")
    line = "audit t.csv --prediction decision --positive hired --counts people --json --constraint"
    [found] = cli(line, "disparate_impact(sex) >= 0.8").json["constraints"]
    assert found["estimate"] == pytest.approx(0.6)
    assert found["left_out"] == [{"group": "sex=(blank)", "rows": 9, "safety_rows": 9}]
