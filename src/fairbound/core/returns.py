"""What a new policy would earn, from the log of another, by per-decision importance weights.

With w the new policy's chance of the actions so far over the logging one's, and rewards from low
to high, the values low + w * (r - low) and high - w * (high - r) both have the new policy's reward
as their mean. The first is never under low, and the second never over high. So no largest weight
is needed, and what the log cannot show of a policy counts against it, on either side.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairbound.core.errors import InputError
from fairbound.core.types import Array

_MOST_WEIGHT = 1e30  # A smaller weight only makes passing harder.
_BETS, _ODDS = np.array([[0.9], [0.2], [0.02]]), 3e6


def overweight(ratios: Array, steps: Array, cells: Array | None = None) -> Array:
    """Whether ratios of chances average over 1, as true ones cannot: in all, or in each cell.

    By Ville's inequality, betting on true ones wins with a chance of one in a million. An excess
    that would not add 1% to the longest episode's weight is let pass, as rounding.
    """
    gains = np.log1p(_BETS * (ratios / (1 + 0.01 / (1 + steps.max(initial=0))) - 1))
    totals = gains.sum(axis=1) if cells is None else [np.bincount(cells, part) for part in gains]
    return np.asarray(np.max(totals, axis=0) > np.log(_ODDS))


def worth(steps: Array | float, discount: float) -> Array:
    """What a reward of 1 at each of so many steps adds up to."""
    return np.asarray(steps if discount == 1 else (1 - discount**steps) / (1 - discount), float)


@dataclass(frozen=True, eq=False)
class Log:
    """Logged steps. Each episode is whole, and a one-step log has a horizon of 1."""

    episodes: Array
    steps: Array  # Each one's place in its episode, from 0.
    actions: Array
    propensities: Array
    rewards: Array  # A column for each kind.
    ranges: Array  # Of each kind, per step. They hold 0 if an episode can end before the horizon.
    discount: float
    horizon: float
    approximate: bool  # Whether the test needs no limits, and so may rest on a model.

    def take(self, positions: Array | slice) -> "Log":
        names = "episodes", "steps", "actions", "propensities", "rewards"
        return replace(self, **{name: getattr(self, name)[positions] for name in names})

    def whole(self, positions: Array) -> Array:
        """Every step of these rows' episodes up to the horizon, one episode after the other."""
        places = np.full(self.episodes.max() + 1, -1)
        places[self.episodes[positions]] = np.arange(len(positions))
        found = np.flatnonzero((places[self.episodes] >= 0) & (self.steps < self.horizon))
        return np.asarray(found[np.lexsort((self.steps[found], places[self.episodes[found]]))])

    def check(self, chances: Array) -> None:
        """Refuse a policy that foresees the logged actions. It would be certified for anything."""
        if overweight(self.taken(chances) / self.propensities, self.steps):
            raise InputError(
                "bad-value",
                "The policy favours the logged actions more than their `propensities` allow. Check "
                "that those, and an audit's chances, are of the action taken in each row and not "
                "rounded, and that no column was set after the action.",
            )

    def taken(self, chances: Array) -> Array:
        return chances if chances.ndim == 1 else chances[np.arange(len(chances)), self.actions]

    def weights(self, chances: Array) -> Array:
        """Each step's weight, given the new policy's chance of its action. Steps are in order."""
        weights = np.minimum(chances / self.propensities, _MOST_WEIGHT)
        for shift in 2 ** np.arange(int(self.steps.max(initial=0)).bit_length()):
            earlier = np.where(self.steps[shift:] >= shift, weights[:-shift], 1.0)
            weights[shift:] = np.minimum(weights[shift:] * earlier, _MOST_WEIGHT)
        return np.asarray(weights)

    def returns(self, chances: Array, guesses: Array | None = None) -> dict[str, Array]:
        """By kind of reward, each episode's own return and three estimates of the new policy's.

        One is for description, one never exceeds the greatest return, and one is never under the
        least. `chances` are of each step's action, or of every action; with the latter, `guesses`
        may give the return after each, by kind, from a model that never saw these episodes.
        """
        every, starts = np.arange(len(self.steps)), np.flatnonzero(self.steps == 0)
        weights = self.weights(self.taken(chances))
        fading, lasts = self.discount**self.steps, np.append(starts[1:], len(every)) - 1
        whole = worth(self.horizon, self.discount)
        # After its end an episode earns 0, and its weight stays as it was.
        rest = weights[lasts] * (whole - worth(self.steps[lasts] + 1.0, self.discount)).clip(0)

        def total(values: Array) -> Array:
            return np.add.reduceat(fading * values, starts)

        found = {}
        for kind, (rewards, ends) in enumerate(zip(self.rewards.T, self.ranges, strict=True)):
            logged = total(rewards)
            least, most, central = (
                level * whole + total(weights * (rewards - level)) - rest * level
                for level in (*ends, logged.mean() / whole)
            )
            if guesses is not None:  # Doubly robust values, which keep to no limit.
                before = np.where(self.steps > 0, np.roll(weights, 1), 1.0)
                expected = np.einsum("ij,ij->i", chances, guesses[:, kind])
                surprise = rewards - guesses[every, kind, self.actions]
                central = total(before * expected + weights * surprise)
                least, most = (central, central) if self.approximate else (least, most)
            found[str(kind)] = np.column_stack([logged, central, most, least])
        return found
