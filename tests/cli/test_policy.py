"""fairbound policy"""

import numpy as np
import pandas as pd
import pytest

from fairbound import SeldonianPolicy

LOG = "policy log.csv --action shown --reward score --reward-range 0 10"
BETTER = "--constraint 'lowest(Improvement, sex) >= 0'"


@pytest.fixture
def log(cli):
    """Video is worth three points more than text, to everyone."""
    rng = np.random.default_rng(0)
    shown = rng.choice(["text", "video"], 3000, p=[0.6, 0.4])
    table = pd.DataFrame({"sex": rng.choice(["F", "M"], 3000), "shown": shown})
    table["score"] = rng.integers(0, 8, 3000) + 3 * (shown == "video")
    table["chance"] = np.where(shown == "video", 0.4, 0.6)
    table.to_csv("log.csv", index=False)
    return table


def test_it_certifies_what_python_does_and_prints_the_chances(cli, log):
    policy = SeldonianPolicy(constraints="lowest(Improvement, sex) >= 0", reward_range=(0, 10))
    policy.fit(log, "shown", "score", propensities="chance")
    found = cli(f"{LOG} --propensity chance {BETTER} --json").json
    assert found["fingerprint"] == policy.certificate_.fingerprint
    assert -found["performance"]["model"] == pytest.approx(6.5, abs=0.4)
    run = cli(f"{LOG} --propensity chance {BETTER} --report r.html")
    assert run.status == 0 and run.out.endswith("text: 0.0000\nvideo: 1.0000\n")


def test_a_saved_policy_verifies_and_attempts_are_counted(cli, log, monkeypatch):
    monkeypatch.setenv("FAIRBOUND_LEDGER", "ledger")
    assert cli(f"{LOG} --propensity chance {BETTER} --dry-run").status == 0
    assert cli(f"{LOG} --propensity chance --constraint 'Reward >= 9'").status == 1
    run = cli(f"{LOG} --propensity chance {BETTER} --out p.model --json")
    assert run.json["attempt"] == 2 and cli("verify p.model log.csv").status == 0


def test_propensities_as_a_column_for_each_action_or_as_a_number(cli, log):
    log.drop(columns="chance").assign(text=0.6, video=0.4).to_csv("log.csv", index=False)
    found = cli(f"{LOG} --propensity video --propensity text {BETTER} --json").json
    assert found["passed"] and found["columns_used"] == []
    contradicted = cli(f"{LOG} --propensity 0.5 --drop text --drop video {BETTER}")
    assert contradicted.status == 2 and "contradicts --propensity" in contradicted.err


def test_headers_in_another_case(cli, log):
    log.rename(columns=str.upper).to_csv("log.csv", index=False)
    assert cli(f"{LOG} --propensity chance {BETTER} --out p.model").status == 0
    assert cli("verify p.model log.csv").status == 0


def test_the_toolkits_episodes_need_no_names(cli, shared):
    data = shared / "data"
    line = "policy --reward-range -1 1 --discount 0.9 --constraint 'J_pi_new_IS >= -0.25' --json"
    found = cli(line, data / "gridworld.csv", "--metadata", data / "gridworld.json").json
    assert not found["passed"] and found["units"] == {"column": "episode_index", "count": 100}
    assert found["columns_used"] == ["O"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"{LOG} {BETTER}", "--propensity"),
        (f"{LOG} --propensity chanse {BETTER}", "'chance'"),
        (f"{LOG} --propensity chance --horizon 5 {BETTER}", "--episode"),
        (f"{LOG} --propensity chance --target score {BETTER}", "--target"),
        (f"policy log.csv --action shown --reward score --propensity 1 {BETTER}", "--reward-range"),
        (f"fit log.csv --target shown {BETTER}", "fairbound policy"),
        (f"audit log.csv --prediction shown {BETTER}", "fairbound policy"),
    ],
)
def test_refusals(cli, log, line, named):
    run = cli(line)
    assert run.status == 2 and named in run.err
