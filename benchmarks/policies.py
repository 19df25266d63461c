"""Policies from logs: false certificates against known truths, returns, and tightness.

Prints Markdown. Exits with 1 if a rigorous test errs more often than delta, beyond simulation
error, or if an injected fault goes unnoticed.
"""

import argparse
import sys
import time
import warnings
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from validation.running import DELTA, most_errors
from validation.worlds import END, GRID, PIT, World
from validity import header, row

from fairbound import SeldonianPolicy, audit_policy
from fairbound.core.returns import Log

FOUR, HALVES = np.full(4, 0.25), np.full((4, 2), 0.5)
MEANS = np.array([[[0.3, 0.7], [0.6, 0.4], [0.5, 0.9], [0.5, 0.2]]])
PLAIN = World(FOUR, HALVES, MEANS)
RARE = World(FOUR, np.tile([0.9995, 0.0005], (4, 1)), np.tile([0.9, 0.1], (1, 4, 1)))
LOSSES = World(FOUR, np.tile([0.97, 0.03], (4, 1)), -10 * MEANS, (-10, 0))
ONWARDS = np.array([[END, 1], [END, 2], [END, 3], [END, 3]])
COSTS = np.tile([0.1, 0.8], (1, 4, 1))
CHAIN = World(np.array([0.5, 0.5, 0, 0]), HALVES, np.vstack([MEANS, COSTS]), (0, 1), ONWARDS, 5)
DEBTS = replace(CHAIN, means=-CHAIN.means, ends=(-1, 0), discount=0.8, steps=60)
SECOND = np.tile([0.1, 0.9], (4, 1))


def gap(world, chances):
    return abs(world.value(chances, group=0) - world.value(chances, group=1))


def ratio(world, chances):
    return np.divide(*sorted(world.value(chances, group=group) for group in (0, 1)))


def gain(world, chances, group=None):
    return world.value(chances, group=group) - world.value(world.logging, group=group)


def cost(world, chances):
    return world.value(chances, kind=1)


# The world, its units, the policy, and a claim whose limit is put a hair beyond the true value.
AUDITS = {
    "one step": (PLAIN, 300, SECOND, "Reward >=", World.value),
    "one step, from above": (PLAIN, 300, SECOND, "Reward <=", World.value),
    "weights of 1,800": (RARE, 3000, SECOND, "Improvement >=", gain),
    "weights of 1,800, from above": (RARE, 3000, SECOND, "Reward <=", World.value),
    "negative rewards": (LOSSES, 200, SECOND, "Reward >=", World.value),
    "a gap": (PLAIN, 1000, SECOND, "gap(Reward, g) <=", gap),
    "a ratio": (PLAIN, 1000, SECOND, "ratio(Reward, g) >=", ratio),
    "episodes": (CHAIN, 500, SECOND, "Reward >=", World.value),
    "episodes that lose": (DEBTS, 300, SECOND, "Reward >=", World.value),
}
# The world, its units, and a constraint that the greedy policy breaks, with its excess.
FITS = {
    "one group would lose": (
        PLAIN,
        2000,
        "(Improvement | [g=1]) >= -0.06",
        lambda world, chances: -0.06 - gain(world, chances, 1),
    ),
    "episodes with a cost": (CHAIN, 1000, "Reward_[1] <= 1.2", lambda *both: cost(*both) - 1.2),
}


def unscaled(original, log, *given):
    """Weigh the rewards as they are, as if the least were 0."""
    return original(replace(log, ranges=0 * log.ranges), *given)


def lagging(original, log, chances):
    """Weigh each step by the actions before it, and not by its own."""
    return np.where(log.steps > 0, np.roll(original(log, chances), 1), 1.0)


def normalized(original, log, chances):
    """Scale the weights to a mean of 1, which the rows then decide."""
    return (weights := original(log, chances)) / weights.mean()


FAULTS = {
    "rewards not scaled": ("negative rewards", "returns", unscaled),
    "weights normalized": ("weights of 1,800", "weights", normalized),
    "weights a step late": ("episodes that lose", "weights", lagging),
}


def audited(world, count, chances, text, seed, **settings):
    _, actions, rewards, roles, states = world.draw(count, np.random.default_rng(seed))
    settings |= world.settings | roles
    return audit_policy(chances[states], actions, rewards, constraints=text, **settings)


def fitted(world, count, text, seed, **settings):
    """The chances of the certified policy, or None; and the seconds that its fit took."""
    *log, roles, _ = world.draw(count, np.random.default_rng(seed))
    policy = SeldonianPolicy(None, text, allow="state", **world.settings | settings)
    start = time.process_time()
    passed = policy.fit(*log, **roles).certificate_.passed
    return world.chances(policy) if passed else None, time.process_time() - start


def false_audits(name, trials, **settings):
    world, count, chances, claim, truth = AUDITS[name]
    text = f"{claim} {truth(world, chances) + (1e-6 if claim.endswith('>=') else -1e-6):.7f}"
    with patch("fairbound.estimators.policy.support", lambda *_: ""):  # It only adds words.
        return sum(
            audited(world, count, chances, text, s, **settings).passed for s in range(trials)
        )


def validity(trials):
    sound = True
    header("Audit at the limit", "Claim", "Units", "False certificates")
    for name, (_, count, _, claim, _) in AUDITS.items():
        sound &= (errors := false_audits(name, trials)) <= most_errors(trials)
        row(name, f"`{claim}`", f"{count:,}", f"{errors / trials:.2%}")
    header("Whole fit", "Constraint", "Units", "Returned", "Returned and broken")
    for name, (world, count, text, excess) in FITS.items():
        found = [fitted(world, count, text, seed)[0] for seed in range(trials)]
        broken = [excess(world, chances) > 0 for chances in found if chances is not None]
        sound &= sum(broken) <= most_errors(trials)
        shares = (f"{total / trials:.2%}" for total in (len(broken), sum(broken)))
        row(name, "`" + text.replace("|", "\\|") + "`", f"{count:,}", *shares)
    return sound


def faults(_):
    sound = True
    header("Injected fault", "Case", "False certificates in 100 trials")
    for name, (case, method, fault) in FAULTS.items():
        original = getattr(Log, method)
        faulty = patch.object(Log, method, lambda *given, f=fault, o=original: f(o, *given))
        with faulty, patch("fairbound.core.safety.check_within"):
            sound &= (errors := false_audits(case, 100)) > most_errors(100)
        row(name, case, errors)
    return sound


def gridworld(trials):
    header("Inequality", "Episodes", "Certified", "Mean true return", "Seconds", "Pit certified")
    text, logged, pits = "J_pi_new_IS >= -0.25", GRID.value(GRID.logging), 0
    for name, count in (("auto", 10_000), ("t-test", 1000)):
        fits = [fitted(GRID, count, text, seed, inequality=name) for seed in range(trials)]
        values = [GRID.value(chances) for chances, _ in fits if chances is not None]
        mean = (sum(values) + logged * (trials - len(values))) / trials
        logs = [(size, seed) for size in (100, count) for seed in range(trials)]
        pits += (
            pit := sum(audited(GRID, n, PIT, text, s, inequality=name).passed for n, s in logs)
        )
        seconds = np.median([seconds for _, seconds in fits])
        counts = f"{len(values)} of {trials}", f"{mean:.3f}", f"{seconds:.2f}"
        row(name, f"{count:,}", *counts, f"{pit} of {len(logs)}")
    return not pits


def smoothed(values):
    """The lower bound of logarithmic smoothing (Sakhi et al., 2024), at its usual 1 / sqrt(n)."""
    scale = len(values) ** -0.5
    return np.expm1(np.log1p(scale * values).mean() + np.log(DELTA) / len(values)) / scale


def tightness(trials):
    header("Logged chance of the action", "Rows", "True reward", "Our bound", "Smoothing's")
    margins = []
    for rarity in (0.5, 0.1, 0.01):
        world = replace(PLAIN, logging=np.tile([1 - rarity, rarity], (4, 1)))
        for count in (100, 1000, 10_000):
            bounds = []
            for seed in range(trials):
                _, actions, rewards, roles, states = world.draw(count, np.random.default_rng(seed))
                values = SECOND[states, actions] / roles["propensities"] * rewards[:, 0]
                ours = audited(world, count, SECOND, "Reward >= 0", seed).constraints[0].bound
                bounds.append((ours, max(smoothed(values), 0.0)))
            margins.append(means := np.mean(bounds, axis=0))
            row(rarity, f"{count:,}", *(f"{v:.3f}" for v in (world.value(SECOND), *means)))
    row("Mean", "", "", *(f"{v:.3f}" for v in np.mean(margins, axis=0)))
    return True


def main():
    parts = {part.__name__: part for part in (validity, faults, gridworld, tightness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="of validity; the rest take 1%%")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    trials = {name: options.trials // (1 if name == "validity" else 100) or 2 for name in parts}
    results = [parts[name](trials[name]) for name in options.only]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
