"""Small worlds in which a policy's true return is known, by dynamic programming."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

END = -1


@dataclass(frozen=True)
class World:
    """States by actions: the logging policy, the next state, and each reward's chance to be high.

    A reward is one end of `ends`, unless it is `exact`. A case is in the group of its first state.
    """

    start: np.ndarray
    logging: np.ndarray
    means: np.ndarray  # By kind of reward, state and action.
    ends: tuple = (0.0, 1.0)
    following: np.ndarray | None = None
    steps: int = 1
    discount: float = 1.0
    exact: bool = False

    @property
    def settings(self):
        horizon = self.steps if self.discount == 1 < self.steps else None
        return {"reward_range": self.ends, "discount": self.discount, "horizon": horizon}

    def draw(self, count, rng):
        """States, actions and rewards, and the other arguments of a fit."""
        state, episode = rng.choice(len(self.start), count, p=self.start), np.arange(count)
        group, found = state % 2, []
        for _ in range(self.steps):
            action = (rng.random((len(state), 1)) > self.logging[state].cumsum(axis=1)).sum(axis=1)
            found.append([episode, state, action])
            if self.following is not None:
                state = self.following[state, action]
                episode, state = episode[state != END], state[state != END]
        episode, state, action = (table := np.hstack(found))[:, table[0].argsort(kind="stable")]
        rewards = self.means[:, state, action].T
        if not self.exact:
            high = rng.random(rewards.shape) * np.ptp(self.ends) < rewards - self.ends[0]
            rewards = np.take(self.ends, high * 1)
        roles = {"propensities": self.logging[state, action]}
        roles["sensitive_features"] = {"g": group[episode]}
        roles["episodes"] = episode if self.steps > 1 else None
        return pd.DataFrame({"state": state // self.merged}), action, rewards, roles, state

    @property
    def merged(self):
        """In one-step worlds, a policy sees pairs of states as one, and so not the group."""
        return 2 if self.steps == 1 else 1

    def value(self, chances, kind=0, group=None):
        later = np.zeros(len(self.start) + 1)
        for _ in range(self.steps):
            ahead = 0.0 if self.following is None else later[self.following]
            later[:-1] = (chances * (self.means[kind] + self.discount * ahead)).sum(axis=1)
        inside = 1.0 if group is None else np.arange(len(self.start)) % 2 == group
        return float(np.average(later[:-1], weights=self.start * inside))

    def chances(self, policy):
        states = np.arange(len(self.start)) // self.merged
        found = pd.DataFrame(policy.predict_proba(states), columns=policy.actions_)
        return found.reindex(columns=range(self.logging.shape[1]), fill_value=0.0).to_numpy()


def _grid():
    """The Seldonian Toolkit's: 3 by 3, from state 0 to state 8, with a pit at 7."""
    rows, columns = np.divmod(np.arange(9)[:, None], 3)
    following = 3 * np.add(rows, [-1, 0, 1, 0]).clip(0, 2) + np.add(columns, [0, 1, 0, -1]).clip(
        0, 2
    )
    means = (following == 8) * 1.0 - (following == 7)
    moves = np.where(following == 8, END, following)
    return World(np.eye(9)[0], np.full((9, 4), 0.25), means[None], (-1, 1), moves, 100, 0.9, True)


GRID = _grid()
PIT = np.eye(4)[[1, 2, 2, 1, 2, 2, 1, 2, 2]]  # Right, down and down, and then into the wall.
