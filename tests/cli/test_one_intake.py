"""`fit` and `experiment` take the same files and constraints, and refuse the same."""

import json
from pathlib import Path

import pandas as pd
import pytest

PARITY = "demographic_parity(sex) <= 0.5"


@pytest.fixture
def both(cli, loans):
    """Run each command on the loans, with some columns renamed."""

    def run(header, target, positive, constraint):
        loans.rename(columns=header).to_csv("loans.csv", index=False)
        keys = {"data": "loans.csv", "target": target, "positive": positive}
        keys |= {"constraints": [constraint], "models": ["logistic"]}
        keys |= {"fractions": [1.0], "trials": 1}
        Path("study.toml").write_text("\n".join(f"{k} = {json.dumps(v)}" for k, v in keys.items()))
        options = ["--target", target, "--positive", positive, "--constraint", constraint]
        fit = cli("fit loans.csv --model logistic --json", *options)
        return fit, cli("experiment study.toml --workers 1")

    return run


ACCEPTED = {
    "capitals in the file": ({"sex": "Sex", "repaid": "REPAID"}, "repaid", "yes", PARITY),
    "capitals as typed": ({}, "Repaid", "YES", "demographic_parity(SEX) <= 0.5"),
    "spaces around names": ({"sex": " sex ", "repaid": " repaid"}, "repaid", "yes", PARITY),
    "spaces in names": (
        {"sex": "legal sex", "repaid": "paid back"},
        "paid back",
        "yes",
        'demographic_parity("legal sex") <= 0.5',
    ),
    "a condition as the positive label": ({}, "income", ">= 0.3", PARITY),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ACCEPTED)
def test_both_accept(both, name):
    fit, experiment = both(*ACCEPTED[name])
    assert (fit.status, experiment.status) == (0, 0), fit.err + experiment.err
    assert [group["group"][-2:] for group in fit.json["constraints"][0]["groups"]] == ["=F", "=M"]
    assert pd.read_csv("results/trials.csv").returned.tolist() == [True]


@pytest.mark.parametrize(
    ("target", "positive", "constraint", "fault"),
    [
        ("re paid", "yes", PARITY, "'re paid'"),
        ("repaid", "maybe", PARITY, "'maybe'"),
        ("repaid", ">= 3", PARITY, "'yes'"),
        ("repaid", "yes", "demographic_parity(gender) <= 0.5", "'gender'"),
    ],
)
def test_both_refuse(both, target, positive, constraint, fault):
    for run in both({}, target, positive, constraint):
        assert run.status == 2
        assert fault in run.err
