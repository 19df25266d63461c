"""fairbound monitor: its exit status, what it refuses, and a state that stays whole."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairbound import Monitor

WATCH = "--prediction decision --positive hired --constraint 'disparate_impact(sex) >= 0.8'"


def hiring(name, women=0.5, rows=1500, **more):
    rng = np.random.default_rng(list(name.encode()))
    sex = rng.choice(["F", "M"], rows)
    hired = rng.random(rows) < np.where(sex == "F", women, 0.5)
    table = pd.DataFrame({"sex": sex, "decision": np.where(hired, "hired", "rejected"), **more})
    table.to_csv(name, index=False)
    return table


def batches():
    return Monitor.from_json(Path("s.json").read_text()).status.batches


def test_the_status_is_1_on_an_alarm_only(cli):
    hiring("may.csv", rows=100), hiring("june.csv", rows=4000), hiring("july.csv", 0.2)
    first, second, third = (
        cli(f"monitor s.json {month}.csv {WATCH} --json") for month in ("may", "june", "july")
    )
    assert (first.status, first.json["certified"]) == (0, False)
    assert (second.status, second.json["certified"]) == (0, True)
    found = third.json["constraints"][0]
    assert (third.status, found["since"], found["groups"]) == (1, "july.csv", ["sex=F", "sex=M"])
    hiring("august.csv")
    later = cli(f"monitor s.json august.csv {WATCH} --report r.html")
    assert later.status == 1 and later.out.startswith("ALARM")
    assert "<h1>Alarm</h1>" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("line", "naming"),
    [
        (f"s.json may.csv {WATCH}", "may.csv"),
        (f"s.json copy.csv {WATCH} --batch new", "may.csv"),
        (f"s.json june.csv {WATCH} --batch may.csv", "--batch"),
        (f"s.json june.csv {WATCH} --delta 0.5", "--delta"),
        (f"s.json june.csv {WATCH.replace('0.8', '0.5')}", "--constraint"),
        (f"s.json june.csv {WATCH} --inequality t-test", "--inequality"),
        (f"s.json june.csv {WATCH} --model m.model", "--model"),
        (f"s.json june.csv {WATCH} --report june.csv", "overwrite"),
        (f"june.csv june.csv {WATCH}", "overwrite"),
        (f"copy.csv june.csv {WATCH}", "not a monitor's state"),
        ("s.json june.csv --prediction decision", "--constraint"),
        ("s.json june.csv", "--prediction"),
        ("s.json june.csv", "--model"),
    ],
)
def test_a_refusal_changes_no_file(cli, line, naming):
    hiring("may.csv").to_csv("copy.csv", index=False), hiring("june.csv")
    cli(f"monitor s.json may.csv {WATCH}")
    before = {path: path.read_bytes() for path in Path().glob("*.*[nv]")}
    run = cli(f"monitor {line}")
    assert run.status == 2 and naming in run.err
    assert {path: path.read_bytes() for path in before} == before and len(before) == 4


def test_help_lists_only_what_a_monitor_takes_and_a_seed_is_kept(cli):
    shown = cli("monitor --help").out
    assert "--inequality" not in shown and "--safety-test" not in shown and "afresh" in shown
    hiring("may.csv")
    assert cli(f"monitor s.json may.csv {WATCH} --seed 7").status == 0
    assert json.loads(Path("s.json").read_text())["seed"] == 7


@pytest.mark.parametrize(("hired", "remarked"), [(3, True), (5, False)])
def test_a_value_past_the_limit_with_no_alarm_is_put_down_to_chance(cli, hired, remarked):
    rows = "F,hired\n" * hired + "F,no\n" * (10 - hired) + "M,hired\nM,no\n" * 5
    Path("day.csv").write_text(f"sex,decision\n{rows}")
    run = cli(f"monitor s.json day.csv {WATCH}")
    assert (run.status, "which chance can explain" in run.out) == (0, remarked)


def test_a_tiny_file_may_lack_the_positive_label_and_equal_another(cli):
    hiring("may.csv")
    cli(f"monitor s.json may.csv {WATCH}")
    Path("day.csv").write_text("sex,decision\nF,rejected\nM,rejected\n")
    assert [cli(f"monitor s.json day.csv {WATCH} --batch {day}").status for day in "12"] == [0, 0]
    assert batches() == {"may.csv": 1500, "1": 2, "2": 2}


def test_files_with_rare_decisions_may_be_equal_by_chance(cli):
    Path("day.csv").write_text("sex,decision\nF,hired\n" + "F,rejected\nM,rejected\n" * 500)
    assert [cli(f"monitor s.json day.csv {WATCH} --batch {day}").status for day in "12"] == [0, 0]


def test_counted_rows(cli):
    Path("c.csv").write_text("sex,decision,n\nF,hired,200\nF,no,800\nM,hired,500\nM,no,500\n")
    run = cli(f"monitor s.json c.csv {WATCH} --counts n --json")
    assert (run.status, run.json["constraints"][0]["values"]) == (1, [0.4])


class TestOfAModel:
    @pytest.fixture(params=["", "--randomized"])
    def fitted(self, request, fit, loans):
        more = "--constraint 'gap(TPR, sex) <= 0.3' --positive yes --out m.model"
        assert fit(f"{more} {request.param}").status == 0
        return lambda seed: loans.sample(1500, replace=True, random_state=seed)

    def test_it_is_watched_with_outcomes_that_come_later(self, cli, fitted):
        fitted(0).drop(columns="repaid").to_csv("may.csv", index=False)
        fitted(0).to_csv("may-outcomes.csv", index=False)
        june = fitted(1)
        drift = np.where(june.sex == "F", -2, 2)
        june.assign(income=june.income + drift, repaid="").to_csv("june.csv")
        lines = "may.csv", "june.csv", "may-outcomes.csv --batch may.csv"
        runs = [cli(f"monitor s.json {line} --model m.model --json") for line in lines]
        assert [run.status for run in runs] == [0, 1, 1]
        parity, opportunity = runs[-1].json["constraints"]
        assert (parity["alarm"], len(opportunity["values"])) == ("june.csv", 1)
        cli("predict m.model may.csv --scores --out p.csv")
        decided = pd.read_csv("p.csv")
        chances = decided.get("chance_yes", decided.prediction == "yes").set_axis(fitted(0).index)
        repaid = fitted(0).assign(chance=chances.to_numpy()).query("repaid == 'yes'")
        assert opportunity["values"] == pytest.approx([np.ptp(repaid.groupby("sex").chance.mean())])

    def test_its_training_table_is_refused(self, cli, fitted, loans):
        loans.to_csv("renamed.csv", index=False)
        run = cli("monitor s.json renamed.csv --model m.model")
        assert run.status == 2 and "fitted on" in run.err and not Path("s.json").exists()
        loans.assign(income=loans.income + 0.01).to_csv("as-long.csv", index=False)
        assert cli("monitor s.json as-long.csv --model m.model").status == 0


def test_a_regressor_and_a_condition_as_the_label(cli, loans):
    for number, options in enumerate(
        [
            "--y-range 20 70 --model linear --constraint 'gap(Mean_Error, sex) <= 10'",
            "--positive '>= 40' --model tree --drop income --constraint 'gap(FPR, sex) <= 2'",
        ]
    ):
        loans.assign(age=(45 + 8 * loans.income).clip(20, 70), pay=loans.income).to_csv("a.csv")
        assert cli(f"fit a.csv --target age {options} --out m{number}.model").status == 0
        pd.read_csv("a.csv").iloc[:500].to_csv("later.csv", index=False)
        run = cli(f"monitor s{number}.json later.csv --model m{number}.model --json")
        assert run.status == 0 and 0 <= run.json["constraints"][0]["values"][0] < 2


# Takes batches until it is stopped, each with an id of its own. It may die while it writes.
WRITER = """
import os, pathlib, signal, sys
from fairbound import Monitor
name, batches = sys.argv[1], int(sys.argv[2])
def die(path, data):
    path.write_text(data[:50].decode())
    os.kill(os.getpid(), signal.SIGKILL)
monitor = Monitor("PR <= 0.9")
print(flush=True), sys.stdin.read()
for batch in range(batches):
    if name == "killed" and batch == 3:
        pathlib.Path.write_bytes = die
    with monitor.stored("s.json"):
        monitor.update(None, [0, 1], batch=f"{name} {batch}")
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_killed_and_concurrent_runs_leave_the_state_whole(cli):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    names = "first", "killed", "second"
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, n, "20"], **pipes) for n in names]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close(), writer.stdout.close()
    assert [writer.wait() for writer in writers] == [0, -signal.SIGKILL, 0]
    assert len(batches()) == 43
    assert len(json.loads(Path("s.json").read_text())["watches"][0]["values"]) == 43
