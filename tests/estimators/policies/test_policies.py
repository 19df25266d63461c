import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

from fairbound import (
    Mismatch,
    NoSolutionFound,
    OutcomeWarning,
    SeldonianPolicy,
    audit_policy,
    make_report,
    verify,
)
from fairbound.experiments import run_experiment

ROWS, COLUMNS = np.divmod(np.arange(9)[:, None], 3)
NEXT = 3 * np.add(ROWS, [-1, 0, 1, 0]).clip(0, 2) + np.add(COLUMNS, [0, 1, 0, -1]).clip(0, 2)
REWARD = (NEXT == 8) * 1.0 - (NEXT == 7)
PIT = np.eye(4)[[1, 2, 2, 1, 2, 2, 1, 2, 2]]
GRID = {"reward_range": (-1, 1), "discount": 0.9}
PARTS = {"actions": "action", "rewards": "reward", "propensities": 0.25, "episodes": "episode"}


def walks(count, seed=0):
    rng, state, episode, found = np.random.default_rng(seed), np.zeros(count, int), range(count), []
    for _ in range(100):
        action = rng.integers(4, size=len(state))
        found.append(pd.DataFrame({"episode": episode, "state": state, "action": action}))
        state = NEXT[state, action]
        episode, state = np.array(episode)[state != 8], state[state != 8]
    log = pd.concat(found).sort_values("episode", kind="stable", ignore_index=True)
    return log.assign(reward=REWARD[log.state, log.action])


def true_return(chances):
    values = np.zeros(9)
    for _ in range(100):
        values[:8] = (chances * (REWARD + 0.9 * values[NEXT])).sum(axis=1)[:8]
    return values[0]


def people(count, seed):
    rng = np.random.default_rng(seed)
    sex = rng.choice(["F", "M"], count)
    X = pd.DataFrame({"sex": sex, "score": rng.normal(0.8 * (sex == "M"), 1)})
    return X.assign(town=rng.choice(["north", "south", "east"], count)), rng


def repays(X):
    return 1 / (1 + np.exp(-2 * X.score.to_numpy()))


def loans(count=6000):
    """A grant earns 1 if it is repaid, and else -1. The higher the score, the more are granted."""
    X, rng = people(count, 0)
    chance = 0.2 + 0.6 * (X.score > 0.4)
    granted = rng.random(count) < chance
    profit = granted * np.where(rng.random(count) < repays(X), 1.0, -1.0)
    actions = np.where(granted, "grant", "refuse")
    return (X, actions, profit), {"propensities": np.where(granted, chance, 1 - chance)}


def truth(policy):
    X = people(100_000, 1)[0]
    granted = policy.predict_proba(X)[:, 0]
    return granted @ (2 * repays(X) - 1) / len(X), np.ptp(pd.Series(granted).groupby(X.sex).mean())


@pytest.mark.parametrize("estimator", [None, Ridge()], ids=["default", "ridge"])
def test_a_policy_on_raw_rows_gains_and_verifies(estimator):
    log, roles = loans()
    drop = ["town"] * (estimator is not None)
    policy = SeldonianPolicy(estimator, "Improvement >= 0", reward_range=(-1, 1), drop=drop)
    policy.fit(*log, **roles, sensitive_features="sex")
    assert policy.actions_.tolist() == ["grant", "refuse"]
    assert policy.certificate_.columns_withheld == ("sex",)
    assert truth(policy)[0] > 0.34  # Logging earns 0.31, and the best policy 0.41.
    assert verify(policy, *log, **roles, sensitive_features="sex").passed
    assert "logging policy" in make_report(policy, *log, **roles, sensitive_features="sex").html
    with pytest.raises(Mismatch):
        verify(policy, *log[:2], -log[2], **roles, sensitive_features="sex")
    alone = np.vstack([policy.predict_proba(log[0][row : row + 1]) for row in range(5)])
    np.testing.assert_allclose(alone, policy.predict_proba(log[0])[:5], atol=1e-9)


@pytest.mark.parametrize(("blind", "least"), [(True, 0.2), (False, 0.35)])
def test_a_limit_on_the_rates_of_an_action_is_kept_at_a_small_cost(blind, least):
    log, roles = loans()
    text = "gap(PR_[grant], sex) <= 0.1"  # The greedy policy has a gap of 0.29.
    policy = SeldonianPolicy(constraints=text, reward_range=(-1, 1), group_blind=blind)
    reward, gap = truth(policy.fit(*log, **roles))
    assert gap <= 0.1 and reward > least


def test_predict_draws_from_the_certified_chances():
    log, roles = loans()
    text = "PR_[grant] <= 0.3"
    policy = SeldonianPolicy(constraints=text, reward_range=(-1, 1)).fit(None, *log[1:], **roles)
    [[chance, _]] = policy.predict_proba(None)
    drawn = policy.predict(np.zeros(20_000), random_state=np.random.default_rng(0))
    assert 0.2 < chance <= 0.3
    assert (drawn == "grant").mean() == pytest.approx(chance, abs=0.015)


def test_tutoring(shared):
    log = pd.read_csv(shared / "data" / "tutoring.csv")
    shares = log.tutorial.map(log.tutorial.value_counts(normalize=True))
    limits = ["(Improvement | [gender=1]) >= 0", "(Improvement | [gender=0]) >= -0.5"]
    policy = SeldonianPolicy(constraints=limits, reward_range=(0, 10))
    chances = policy.fit(log, "tutorial", "quizScore", propensities=shares).predict_proba(log)
    assert chances[0] @ log.groupby("tutorial").quizScore.mean() > log.quizScore.mean() + 0.8


@pytest.mark.parametrize(("inequality", "count"), [("auto", 10_000), ("t-test", 1000)])
def test_the_gridworld(inequality, count):
    policy = SeldonianPolicy(None, "J_pi_new_IS >= -0.25", inequality=inequality, **GRID)
    policy.fit(log := walks(count), **PARTS)
    assert true_return(policy.predict_proba(np.arange(9))) > 0.45
    assert policy.certificate_.units.count == count
    assert verify(policy, log, **PARTS).passed


def test_episodes_with_a_regressor():
    log = walks(600)
    X = log.assign(state=log.state + np.random.default_rng(0).normal(0, 0.01, len(log)))
    policy = SeldonianPolicy(None, "Reward >= -0.25", inequality="t-test", **GRID).fit(X, **PARTS)
    assert true_return(policy.predict_proba(np.arange(9.0))) > 0.3


@pytest.mark.parametrize("inequality", ["auto", "betting", "bernstein", "hoeffding", "t-test"])
def test_the_pit_is_never_certified(inequality):
    assert true_return(PIT) == pytest.approx(-8.1, abs=0.01)
    for log in (walks(100, seed) for seed in range(8)):
        parts = {"propensities": 0.25, "episodes": log.episode, "inequality": inequality, **GRID}
        text = "J_pi_new_IS >= -0.25"
        result = audit_policy(PIT[log.state], log.action, log.reward, constraints=text, **parts)
        assert not result.passed


def test_a_second_reward_holds_a_policy_back_from_the_pit():
    log = walks(1000).assign(thrill=lambda log: -log.reward)
    policy = SeldonianPolicy(None, "Reward_[reward] >= -1", inequality="t-test", **GRID)
    policy.fit(log, **PARTS | {"rewards": ["thrill", "reward"]})
    assert -1 <= true_return(policy.predict_proba(np.arange(9))) < -0.25


def test_an_audit_has_three_verdicts_and_takes_named_columns():
    (X, actions, profit), roles = loans()
    chances = pd.DataFrame({"refuse": 1.0 * (X.score < 0), "grant": 1.0 * (X.score >= 0)})
    limits = ["Improvement >= 0", "gap(PR_[grant], sex) <= 0.1", "Reward >= 0.41"]
    roles |= {"constraints": limits, "reward_range": (-1, 1), "sensitive_features": X.sex}
    results = audit_policy(chances, actions, profit, **roles).constraints
    assert [result.verdict for result in results] == ["certified", "violated", "inconclusive"]
    assert results[1].estimate == pytest.approx(np.ptp(chances.grant.groupby(X.sex).mean()))


def test_a_failure_says_how_far_the_log_goes():
    policy = SeldonianPolicy(None, "Reward >= 0.5", **GRID)
    with pytest.warns(OutcomeWarning, match="supports a change"):
        policy.fit(walks(300), **PARTS)
    with pytest.raises(NoSolutionFound):
        policy.predict([0])


def test_the_search_never_sees_a_tested_reward():
    (X, actions, profit), roles = loans(2000)
    tested, found = np.arange(2000) >= 800, []
    for rewards in (profit, np.where(tested, 0.0, profit)):
        policy = SeldonianPolicy(None, "Reward >= -1", reward_range=(-1, 1), drop="town")
        forecast = policy.forecast(X, actions, rewards, **roles, safety_rows=tested)
        found.append(json.loads(forecast.to_json()))
    assert found[0] == found[1] and found[0]["chance"] > 0.9
    assert clone(policy).get_params() == policy.get_params()


def test_an_experiment_draws_whole_episodes():
    def performance(y_true, y_pred, X, chances):
        return true_return(
            pd.DataFrame(chances).groupby(X.state.values).mean().reindex(range(9)).values
        )

    log, options = walks(1500), {"trials": 2, "workers": 1, "progress": False, **GRID}
    options |= {"models": "boosted", "baselines": "boosted", "performance": performance}
    options |= {"constraints": "Reward >= -0.25", "fractions": [1], "inequality": "t-test"}
    parts = dict(PARTS)
    trials = run_experiment(log, parts.pop("actions"), **parts, **options)
    assert (trials.rows == 1005).all() and trials.returned.all()
    assert (trials.performance > 0.45).all()
