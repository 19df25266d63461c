import dataclasses
import inspect
import os
import subprocess
import sys
import threading

import pytest
import typer.main

from fairbound import SeldonianClassifier, SeldonianRegressor, audit
from fairbound.cli import console
from fairbound.cli.app import APP
from fairbound.tables import Dialect

COMMANDS = typer.main.get_command(APP).commands


def options(command):
    return {name for parameter in COMMANDS[command].params for name in parameter.opts}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(cli, command):
    run = cli(f"{command} --help")
    assert run.status == 0
    assert f"fairbound {command}" in run.out.partition("Examples:")[2]


def test_help_imports_nothing_heavy():
    script = "import sys; from fairbound.cli import main; main(['fit', '-h']); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "--constraint" in done.stdout
    assert not {"numpy", "pandas", "sklearn", "rich", "duckdb", "lark"} & set(done.stdout.split())


def test_the_module_exits_with_the_status():
    done = subprocess.run([sys.executable, "-m", "fairbound", "fit"], capture_output=True)
    assert done.returncode == 2
    assert b"Usage: fairbound fit" in done.stderr


@pytest.mark.parametrize(
    ("command", "function"),
    [("fit", SeldonianClassifier), ("fit", SeldonianRegressor), ("audit", audit)],
)
def test_every_parameter_has_an_option(command, function):
    renamed = {"estimator": "model", "constraints": "constraint", "pos_label": "positive"}
    renamed |= {"random_state": "seed", "sensitive_features": "sensitive"}
    renamed |= {"y_true": "target", "y_pred": "prediction", "units": "unit"}
    names = inspect.signature(function).parameters.keys() - {"measures", "X", "ledger"}
    assert {"--" + renamed.get(n, n).replace("_", "-") for n in names} <= options(command)


@pytest.mark.parametrize("command", ["fit", "predict", "audit", "verify"])
def test_every_reading_option_is_wherever_a_table_is_read(command):
    names = ["metadata", *(field.name for field in dataclasses.fields(Dialect))]
    assert {"--" + name.replace("_", "-") for name in names} <= options(command)


def test_a_crash_is_status_3(fit, monkeypatch):
    monkeypatch.setattr(SeldonianClassifier, "fit", lambda *args, **options: 1 / 0)
    run = fit()
    assert run.status == 3
    assert "ZeroDivisionError" in run.err


def test_a_closed_pipe_is_not_taken_for_a_verdict(fit, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        run = fit("--out loans.model")
    assert run.status == 141
    assert os.path.exists("loans.model")


def test_names_are_neither_markup_nor_escapes(cli, loans):
    loans["sex"] = loans["sex"].map({"F": "[bold]<b>x</b>[/]", "M": "=1+1\x1b[2J"})
    loans.to_csv("odd.csv", index=False)
    line = "audit odd.csv --prediction repaid --constraint 'demographic_parity(sex) <= 0.5'"
    run = cli(line)
    assert "[bold]<b>x</b>[/]" in run.out
    assert r"=1+1\x1b[2J" in run.out
    failed = cli(line, "--sheet", "x", "--report", "no\x1b[2J/r.html")
    assert failed.status == 2
    assert "\x1b" not in run.out + failed.err


def test_warnings_are_plain_and_shown_once(fit, loans):
    loans["income"] = loans["income"].astype(str).mask(loans.index < 9, "Exempt")
    loans.to_csv("loans.csv", index=False)
    run = fit()
    assert run.err.count("Warning: Among the numbers of column 'income'") == 1
    assert ".py" not in run.err


def test_long_work_is_mentioned_on_standard_error(capsys, monkeypatch):
    monkeypatch.setattr(console, "_LONG", 0)
    with console.step("Counting"):
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.join()
    assert capsys.readouterr() == ("", "Counting...\n")


def test_a_terminal_gets_a_spinner(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with console.step("Counting"):
        pass
    out, err = capsys.readouterr()
    assert not out
    assert "Counting" in err


def test_parameters_are_shown_as_options_and_the_user_s_names_left_alone(capsys):
    console.note("Set `pos_label`, `random_state`, `group_blind=False` or `optimizer='kkt'`.")
    console.note("There is no column 'y_pred' or '`mine`'.")
    assert capsys.readouterr().err.splitlines() == [
        "Set --positive, --seed, --no-group-blind or --optimizer kkt.",
        "There is no column 'y_pred' or '`mine`'.",
    ]
