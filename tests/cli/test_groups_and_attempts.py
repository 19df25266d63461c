"""The group table and the ledger, on the command line."""

from pathlib import Path

import pandas as pd
import pytest

HIRES = "audit t.csv --prediction hired --positive yes --counts n"


@pytest.fixture
def hires(cli):
    Path("t.csv").write_text("=g,hired,n\nF,yes,30\nF,no,70\nM,yes,50\nM,no,50\nX,yes,1\n,no,7\n")


def test_the_table_is_printed_and_written(cli, hires):
    line = f"{HIRES} --sensitive =g --min-share 0.02"
    shown = cli(f"{line} --out g.csv --report g.html")
    assert shown.status == 0 and "0.600 (" in shown.out and "under 2%" in shown.out
    written, printed = pd.read_csv("g.csv"), pd.DataFrame(cli(f"{line} --json").json["groups"])
    assert written.group.tolist() == ["'=g=F", "'=g=M", "'=g=X", "'=g (unknown)"]
    for table in (written, printed):
        assert table.rows.tolist() == [100, 100, 1, 7]
        assert table.impact_ratio.dropna().tolist() == [0.6, 1]
    assert "0.600" in Path("g.html").read_text()


def test_scores_above_the_median(cli, loans):
    line = "audit loans.csv --prediction income --threshold median --sensitive sex --sensitive job"
    groups = {row["group"]: row for row in cli(f"{line} --json").json["groups"]}
    own = loans.income[(loans.sex == "F") & (loans.job == "007")]
    assert groups["sex=F, job=007"]["selected"] == (own > loans.income.median()).sum()
    assert "AUC" in cli(f"{line} --target repaid --positive yes").out


def test_an_audit_with_constraints_writes_it_too(cli, loans):
    cli("audit loans.csv --prediction repaid --constraint 'gap(PR, job) <= 0.1' --out g.csv")
    assert pd.read_csv("g.csv").rows.tolist() == loans.groupby("job").size().tolist()


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ("", "--sensitive"),
        ("--sensitive =g --seed 0", "--seed"),
        ("--sensitive =g --out t.csv", "overwrite"),
        ("--constraint 'PR <= 0.5' --min-share 0.02", "--min-share"),
    ],
)
def test_refusals(cli, hires, more, named):
    run = cli(f"{HIRES} {more}")
    assert run.status == 2 and named in run.err


def test_a_median_is_not_certified(cli, loans):
    run = cli("audit loans.csv --prediction income --threshold median --constraint 'PR <= 0.6'")
    assert run.status == 2 and "--threshold" in run.err


def test_fits_are_counted_and_forecasts_reruns_and_verifying_are_not(cli, fit, monkeypatch):
    monkeypatch.setenv("FAIRBOUND_LEDGER", "team.ledger")
    fit("--dry-run", limit=0.4)
    assert fit("--json").json["attempt"] == 1
    assert fit("--json --drop age --out m.model", limit=0.3).json["attempt"] == 2
    assert fit("--json --drop age", limit=0.3).json["attempt_deltas"] == [0.05, 0.05]
    audited = cli("audit loans.csv --prediction repaid --constraint 'gap(PR, job) <= 0.1' --json")
    assert audited.json["attempt"] == 3
    before, verified = Path("team.ledger").read_bytes(), cli("verify m.model loans.csv")
    assert verified.status == 0 and "attempt 2 of 2" in verified.out
    assert Path("team.ledger").read_bytes() == before


def test_the_ledger_is_in_the_state_folder_unless_it_is_off(cli, hires, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / name)
    line = f"{HIRES} --constraint 'PR <= 0.5' --json"
    assert cli(line).json["attempt"] is None and not Path("fairbound").exists()
    monkeypatch.delenv("FAIRBOUND_LEDGER")
    assert cli(line).json["attempt"] == 1 and Path("fairbound/ledger.sqlite").is_file()
