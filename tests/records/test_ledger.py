"""Attempts are counted once each, whatever else happens to the process."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from fairbound import Certificate, audit, make_report
from fairbound.records import ledger as module

rng = np.random.default_rng(0)
SEX, RACE = rng.choice(["women", "men"], 3000), rng.choice(["a", "b"], 3000)
SCORE = rng.random(3000)
TRUTH = rng.random(3000) < SCORE


def attempt(ledger, limit=0.1, *, column="sex", rows=slice(None), truth=TRUTH, **options):
    return audit(
        None if truth is None else truth[rows],
        SCORE[rows],
        sensitive_features={"sex": SEX[rows], "race": RACE[rows]},
        constraints=f"gap(PR, {column}) <= {limit}",
        **{"threshold": 0.5, "ledger": ledger, **options},
    )


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "new folder" / "ledger"


def test_other_limits_decisions_groups_and_orders_are_attempts_on_the_same_rows(ledger):
    first = attempt(ledger)
    assert (first.attempt, first.attempts) == (1, None)
    assert attempt(ledger, 0.2, delta=0.01).attempt == 2
    assert attempt(ledger, threshold=0.6, rows=slice(None, None, -1)).attempt == 3
    last = Certificate.from_json(attempt(ledger, column="race").to_json())
    for shown in (" ".join(str(last).split()), make_report(last).html):
        assert "attempt 4 of 4" in shown and "at most 16%" in shown
    assert attempt(ledger, rows=slice(2500)).attempt == 1
    assert not any(word in ledger.read_bytes() for word in (b"women", b"sex", b"gap"))


def test_rows_without_outcomes_are_known_too(ledger):
    assert [attempt(ledger, truth=None, threshold=t).attempt for t in (0.5, 0.6)] == [1, 2]


def test_a_rerun_is_no_attempt_but_owns_up_to_later_ones(ledger):
    assert attempt(ledger) == attempt(ledger)
    attempt(ledger, 0.2)
    assert "attempt 1 of 2" in attempt(ledger).attempts


def test_python_writes_nothing_unless_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAIRBOUND_LEDGER", str(tmp_path / "ledger"))
    assert attempt(None).attempt is attempt("off").attempt is None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [".", "data.csv", "data.csv/ledger"])
def test_a_ledger_that_cannot_be_written_stops_and_harms_nothing(tmp_path, name):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n")
    with pytest.warns(UserWarning, match="did not count"):
        assert attempt(tmp_path / name) == attempt(None)
    assert (tmp_path / "data.csv").read_text() == "a,b\n1,2\n"


def writer(ledger, name, count):
    """A process that prints the number of each attempt that it has made."""
    code = (
        f"import pathlib, runpy; enter = runpy.run_path({module.__file__!r})['enter']\n"
        f"for k in range({count}):\n"
        f"    number, _ = enter(pathlib.Path({str(ledger)!r}), 'ab', f'{name} {{k}}', 0.05)\n"
        "    print(number, flush=True)"
    )
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


def test_runs_at_once_each_get_their_own_number(ledger):
    runs = [writer(ledger, name, 25) for name in "wxyz"]
    numbers = [int(word) for run in runs for word in run.communicate()[0].split()]
    assert sorted(numbers) == list(range(1, 101))


def test_a_killed_run_leaves_whole_entries(ledger):
    for name in range(8):
        with writer(ledger, name, 10**6) as run:
            seen = [int(run.stdout.readline()) for _ in range(2 + name)]
            run.send_signal(signal.SIGKILL)
        number, deltas = module.enter(ledger, "a", f"after {name}", 0.05)
        assert seen[-1] < number == len(deltas)
        assert module.enter(ledger, "b", f"after {name}", 0.05)[0] == number
    with closing(sqlite3.connect(ledger)) as stored:
        assert stored.execute("PRAGMA integrity_check").fetchone() == ("ok",)
