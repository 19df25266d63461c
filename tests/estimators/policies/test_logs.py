"""A bad log is refused with its cause, and a true one is not."""

import numpy as np
import pandas as pd
import pytest
from refusals import refused

from fairbound import SeldonianPolicy, audit_policy

RNG = np.random.default_rng(0)
ROWS = 3000
LOG = pd.DataFrame({"x": RNG.normal(size=ROWS), "g": RNG.choice(["a", "b"], ROWS)}).assign(
    action=RNG.choice(["left", "none", "right"], ROWS), reward=RNG.random(ROWS), p=1 / 3
)
IDS = np.arange(ROWS) // 3


def check(log=LOG, text="Improvement >= 0", settings=(), **roles):
    policy = SeldonianPolicy(None, text, **{"reward_range": (0, 1)} | dict(settings))
    policy.check(log, "action", **{"rewards": "reward", "propensities": "p"} | roles)


def spoiled(column, value):
    return LOG.assign(**{column: LOG[column].mask(LOG.index == 7, value)})


@pytest.mark.parametrize(
    ("column", "value", "code", "parameter"),
    [
        ("p", np.nan, "bad-value", "propensities"),
        ("p", 0, "bad-value", "propensities"),
        ("p", 1.2, "bad-value", "propensities"),
        ("p", -0.1, "bad-value", "propensities"),
        ("reward", 1.01, "bad-value", "reward_range"),
        ("reward", np.nan, "missing-value", "rewards"),
        ("action", None, "missing-value", "actions"),
    ],
)
def test_a_bad_cell(column, value, code, parameter):
    with refused(code, parameter):
        check(spoiled(column, value))


@pytest.mark.parametrize("wrong", [0.2, 0.5, 0.9, np.where(LOG.action == "left", 0.2, 0.4)])
def test_propensities_that_the_log_contradicts(wrong):
    with refused("bad-value", "propensities", "contradicts"):
        check(LOG.assign(p=wrong))


def test_propensities_that_are_right_only_on_average():
    shown = np.where(RNG.random(ROWS) < np.where(LOG.g == "a", 0.8, 0.2), "left", "right")
    with refused("bad-value", "propensities", "where g is"):
        check(LOG.assign(action=shown, p=0.5), "gap(Reward, g) <= 0.1")


@pytest.mark.parametrize("seed", range(12))
def test_true_propensities_pass_however_lopsided(seed):
    rng = np.random.default_rng(seed)
    every = rng.dirichlet(np.full(2 + seed % 3, [0.02, 0.3, 5, 1][seed % 4]), ROWS)
    actions = (rng.random((ROWS, 1)) > every.cumsum(axis=1)).sum(axis=1)
    taken, roles = (
        every[range(ROWS), actions],
        {"constraints": "Reward >= 0.4", "reward_range": (0, 1)},
    )
    for propensities in (taken, every):
        result = audit_policy(taken, actions, LOG.reward, propensities=propensities, **roles)
        assert result.constraints[0].estimate == pytest.approx(LOG.reward.mean())


def test_steps_out_of_order():
    horizon = {"horizon": 3}
    check(LOG.assign(t=np.arange(ROWS) % 3), settings=horizon, episodes=IDS)
    with refused("misaligned", "episodes"):
        check(settings=horizon, episodes=np.arange(ROWS) % 1000)
    with refused("misaligned", "episodes", "'t'"):
        check(LOG.assign(t=np.tile([1, 3, 2], 1000)), settings=horizon, episodes=IDS)


@pytest.mark.parametrize(
    ("code", "parameter", "given"),
    [
        ("missing-setting", "horizon", {"episodes": IDS}),
        ("missing-setting", "reward_range", {"settings": {"reward_range": None}}),
        ("missing-setting", "propensities", {"propensities": None}),
        ("missing-column", "rewards", {"rewards": "Reward"}),
        ("bad-setting", "reward_range", {"settings": {"reward_range": (1, 0)}}),
        ("bad-setting", "reward_range", {"settings": {"reward_range": [(0, 1), (0, 1)]}}),
        ("bad-setting", "discount", {"settings": {"discount": 1.5}}),
        ("conflicting-settings", "episodes", {"settings": {"discount": 0.9}}),
        ("conflicting-settings", "episodes", {"episodes": IDS, "units": IDS}),
        ("bad-shape", None, {"rewards": np.zeros(5)}),
        ("bad-value", "X", {"rewards": LOG.reward}),
        ("unresolved", None, {"text": "ACC >= 0.5"}),
        ("unresolved", None, {"text": "Reward_[1] >= 0"}),
        (
            "unresolved",
            None,
            {"text": "PR_[left] <= 1", "episodes": IDS, "settings": {"horizon": 3}},
        ),
    ],
)
def test_bad_settings(code, parameter, given):
    with refused(code, parameter):
        check(**given)


def test_propensities_that_ignore_a_column():
    shown = np.where((RNG.random(ROWS) < 0.9) == (LOG.x > 0), "left", "right")
    with refused("bad-value", "propensities", "where x is"):
        check(LOG.assign(action=shown, p=0.5))


def test_a_column_that_was_set_after_the_action():
    with refused("bad-value", "propensities", "where then is"):
        check(LOG.assign(then=LOG.action.str.len() + LOG.x / 9))


def test_rounding_may_not_compound_over_an_episode():
    check(LOG.assign(p=0.333))
    with refused("bad-value", "propensities", "add up to 1"):
        check(LOG.assign(p=0.33), settings={"horizon": 30}, episodes=np.arange(ROWS) // 30)


@pytest.mark.parametrize("chance", [1.0, 0.4])
def test_chances_that_are_not_of_the_logged_action(chance):
    roles = {"propensities": LOG.p, "constraints": "Reward >= 0.55", "reward_range": (0, 1)}
    with refused("bad-value", "propensities"):
        audit_policy(np.full(ROWS, chance), LOG.action, LOG.reward, **roles)


def test_a_long_log_that_is_sorted_by_action():
    actions, roles = np.repeat([0, 1], 40_000), {"propensities": 0.5, "reward_range": (0, 1)}
    assert audit_policy(actions, actions, actions, constraints="Reward >= 0.9", **roles).passed
