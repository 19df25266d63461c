import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from refusals import refused

from fairbound.experiments import read_trials, run_config


def test_a_file_says_what_python_says(config, run, rows, assert_same):
    keys = {"delta": 0.1, "randomized": "true", "seed": 3, "held_out": 0.4, "performance": '"F1"'}
    models = '{ stump = { kind = "tree", max_depth = 1, inequality = "t-test" } }'
    expected = run(
        models={"stump": {"kind": "tree", "max_depth": 1, "inequality": "t-test"}},
        **keys | {"randomized": True, "performance": "F1", "trials": 1},
    )
    found = run_config(config(models=models, **keys), workers=1)
    assert found.returned.all()
    assert_same(found, expected)


def test_a_dialect_is_used(config, rows, tmp_path, assert_same):
    rows.to_csv(tmp_path / "comma.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    dialect = '{ encoding = "utf-16", separator = ";", decimal = "," }'
    found = run_config(config(data='"comma.csv"', dialect=dialect, out='"comma"'), workers=1)
    assert_same(found, run_config(config(), workers=1))


def test_held_out_rows_from_a_file(config, rows, tmp_path):
    held = rows[:200].assign(score=9.0)
    held[["grade", "sex", "score"]].to_csv(tmp_path / "held.csv", index=False)
    study = config(held_out='"held.csv"', models="[]", baselines='["logistic"]')
    trials = run_config(study, workers=1)
    assert trials.rows[0] == 750
    assert trials.performance[0] == pytest.approx((held.grade >= 0.5).mean())
    assert (trials.violated[0], trials.violated_held_out[0]) == (True, False)


@pytest.mark.parametrize(
    ("positive", "measure", "baseline"),
    [('">= 3"', "PR", "weighted"), (None, "Mean_Error", "mean")],
)
def test_toolkit_metadata(config, shared, positive, measure, baseline):
    data = shared / "data" / "gpa.csv"
    study = config(
        data=f"'{data}'",
        metadata=f"'{data.with_suffix('.json')}'",
        target=None,
        positive=positive,
        constraints=f'["abs(({measure} | [M]) - ({measure} | [F])) <= 0.1"]',
        models="[]",
        baselines=f'["{baseline}"]',
        fractions="[1.0]",
    )
    trials, gpa = run_config(study, workers=1), np.loadtxt(data, delimiter=",", usecols=11)
    share = (gpa >= 3).mean()
    expected = share**2 + (1 - share) ** 2 if positive else gpa.var()
    assert trials.rows[0] == 29_013
    assert trials.performance[0] == pytest.approx(expected, rel=0.03)


def test_stored_results_are_drawn_again_without_the_data(config, tmp_path):
    run_config(config(), workers=1)
    (tmp_path / "rows.csv").unlink()
    study = config(plot='{ labels = { logistic = "Ours" } }')
    run_config(study, plot_only=True, formats=["pdf", "svg"])
    out = tmp_path / "results"
    assert (out / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert (out / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert "Ours" in (out / "figure.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("keys", "refusal"),
    [
        ({"trails": 3}, ("bad-setting", "trails", "mean 'trials'")),
        ({"trials": '"many"'}, ("bad-setting", "trials", "'many'")),
        ({"dialect": "{ separator = 3 }"}, ("bad-setting", "dialect", "separator")),
        ({"data": None}, ("missing-setting", "data")),
        ({"target": None}, ("missing-setting", "target")),
        ({"target": '"mark"'}, ("missing-column", None, "'mark'")),
        ({"positive": None}, ("bad-value", "y", "continuous")),
        ({"out": "results"}, ("unreadable-file", None, ["study.toml", "line 7"])),
        (
            {"plot": '{ order = ["logistc"] }'},
            ("bad-setting", None, ["'logistc'", "mean 'logistic'"]),
        ),
        ({"plot": '{ labels = { tree = "A tree" } }'}, ("bad-setting", None, ["labels", "'tree'"])),
        ({"plot": '{ unsolved = "hide" }'}, ("bad-setting", "unsolved")),
    ],
)
def test_a_fault_is_named_before_any_trial(config, tmp_path, keys, refusal):
    with refused(*refusal):
        run_config(config(**keys), workers=1)
    assert not (tmp_path / "results").exists()


def test_the_gpa_example(shared, tmp_path):
    script = Path(__file__).parents[2] / "examples" / "gpa" / "run.py"
    options = ["--trials", "1", "--fractions", "0.001", "--workers", "1", "--method", "defaults"]
    command = [sys.executable, script, shared / "data" / "gpa.csv", tmp_path, *options]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "tuned-tree (baseline)" in printed
    assert read_trials(tmp_path / "defaults").groupby("constraint").size().tolist() == [6] * 5
    assert (tmp_path / "defaults" / "figure.png").exists()
