import re
import shlex

import pandas as pd
import pytest

from fairbound.cli.demo import borrowers, draw


def test_the_plain_model_breaks_the_rule_and_the_certified_one_keeps_it(cli):
    run = cli("demo --out loans.csv")
    assert run.status == 0
    seen, plain, _, certified = map(float, re.search(r"Ratio +(.*)", run.out)[1].split())
    assert plain < 0.8 <= certified
    assert seen == pytest.approx(plain, abs=0.03)
    assert len(pd.read_csv("loans.csv")) == 20_000

    suggested = shlex.split(run.out.rpartition("    fairbound ")[2].replace("\\\n", ""))
    assert cli("", *suggested, "--model", "logistic").status == 0


def test_drawn_borrowers_follow_the_population():
    population = borrowers()
    loans = draw(population, 200_000, seed=1)
    repaid = population.share @ population.repays
    income = population.share @ population["income"]
    assert (loans["outcome"] == "repaid").mean() == pytest.approx(repaid, abs=0.004)
    assert loans["income"].mean() == pytest.approx(income, rel=0.003)
