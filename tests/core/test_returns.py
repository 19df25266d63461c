"""Estimates of returns, summed exactly over every episode that a small world can give."""

import itertools
import math

import numpy as np
import pytest

from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.returns import Log, worth


def every_episode(rng, discount, horizon):
    """Action 0 ends an episode, and so does a fourth step. Rewards depend on step and action."""
    logging, new = rng.dirichlet([1, 1, 1], (2, 4))
    rewards, guesses = rng.uniform(-2, 3, (2, 4, 3))
    paths = [
        path
        for length in range(1, 5)
        for path in itertools.product(range(3), repeat=length)
        if all(path[:-1]) and (length == 4 or not path[-1])
    ]
    steps, actions = np.array([pair for path in paths for pair in enumerate(path)]).T
    logged = (steps == 0).cumsum() - 1, steps, actions, logging[steps, actions]
    log = Log(
        *logged, rewards[steps, actions, None], np.array([[-2.0, 3]]), discount, horizon, False
    )

    def chances(policy):
        return np.array([policy[range(len(path)), path].prod() for path in paths])

    earned = [
        sum(discount**t * rewards[t, a] for t, a in enumerate(path) if t < horizon)
        for path in paths
    ]
    return log, new, guesses, chances(logging), chances(logging) @ earned, chances(new) @ earned


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("discount", "horizon"), [(1, 4), (1, 9), (1, 2), (0.7, math.inf), (0.9, 3)]
)
def test_each_form_is_unbiased_and_keeps_to_its_limit(seed, discount, horizon):
    rng = np.random.default_rng(seed)
    log, new, guesses, shares, old, value = every_episode(rng, discount, horizon)
    shuffled = log.take(rng.permutation(len(log.steps)))
    picked = np.unique(shuffled.episodes, return_index=True)[1]
    log = shuffled.take(shuffled.whole(picked))
    found = log.returns(new[log.steps], guesses[log.steps, None])["0"]
    np.testing.assert_allclose(shares @ found, [old, value, value, value], atol=1e-9)
    whole = worth(horizon, discount)
    assert found[:, 2].max() <= 3 * whole + 1e-9 and found[:, 3].min() >= -2 * whole - 1e-9


def test_weights_are_running_products_within_episodes():
    rng = np.random.default_rng(0)
    steps = np.concatenate([np.arange(length) for length in rng.integers(1, 70, 40)])
    chances = rng.choice([0.0, 0.4, 0.9], len(steps), p=[0.02, 0.49, 0.49])
    log = Log(steps, steps, steps, np.full(len(steps), 0.5), None, None, 1.0, 99, False)
    parts = np.split(2 * chances, np.flatnonzero(steps == 0)[1:])
    np.testing.assert_allclose(log.weights(chances), np.concatenate([p.cumprod() for p in parts]))


@pytest.mark.parametrize("name", ["gaffke", "betting", "bernstein", "hoeffding"])
def test_bounds_need_no_bottom_limit(name):
    """A rare, huge weight is far under the bottom limit, and must not buy a pass by itself."""
    rng, bound = np.random.default_rng(0), INEQUALITIES[name]
    draws = -500.0 * (rng.random((400, 200)) < 0.001)  # The mean is -0.5.
    passes = [bound.below(values, -0.5, delta=0.05, limits=(-1, 0)) for values in draws]
    assert np.mean(passes) <= 0.05
