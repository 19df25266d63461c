"""A policy: the logging one, mixed with one that leans towards the actions that earn the most.

A reading has a row of channels for each case, and each channel has a number for each action. They
are the logging policy's chances; by kind of reward, the returns if that policy goes on; the same
if the best one does, unless there is no next step; and whether the case is in each group.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.types import Array
from fairbound.language.groups import as_number


def states_of(X: Any) -> tuple[Array, list[str]]:
    """Number the distinct rows of a table, and name each. With no columns, all are one."""
    if not X.shape[1]:
        return np.zeros(len(X), int), [""]
    table = pd.DataFrame(X)
    codes = table.groupby(list(table), sort=False, dropna=False, observed=True).ngroup().to_numpy()
    rows = table.iloc[np.unique(codes, return_index=True)[1]].astype(object).to_numpy().tolist()
    # Rows that are spelled alike are one state, so that a row's state depends on no other row.
    merged, names = pd.factorize(pd.Series([repr(list(map(_spelled, row))) for row in rows]))
    return merged[codes], names.tolist()


def _spelled(cell: Any) -> str | None:
    """The same for a number in any precision, and as text."""
    if np.isnan(number := as_number(cell) + 0.0):
        return None if pd.isna(cell) else str(cell)
    return f"{number:.0f}" if number.is_integer() else f"{number:.7g}"


@dataclass(frozen=True)
class StateReader:
    """Looks each row's state up in a table, whose last entry is for those that it lacks."""

    states: Sequence[str]
    table: Array

    def read(self, X: Any) -> Array:
        codes, names = states_of(X)
        places = pd.Index(self.states).get_indexer(pd.Index(names))[codes]
        if 2 * (unknown := np.count_nonzero(places < 0)) > len(places):
            message = f"The log lacked the states of {unknown:,} of these {len(places):,} rows."
            warnings.warn(f"{message} Check that they are written as they were.", stacklevel=2)
        return np.asarray(self.table[places])


@dataclass(frozen=True)
class RewardReader:
    """Asks, for each channel, a regressor for each action or one for all. A number is constant."""

    channels: Sequence[Sequence[Any]]

    def read(self, X: Any) -> Array:
        reading = np.empty((X.shape[0], len(self.channels), len(self.channels[0])))
        for index, models in enumerate(self.channels):
            parts = [m if isinstance(m, float) else np.ravel(m.predict(X)) for m in models]
            reading[:, index] = np.transpose(np.broadcast_arrays(*parts))
        return reading


@dataclass(frozen=True)
class PolicyRule:
    """With chance `share`, lean by the `weights`; otherwise act as the logging policy does.

    The weights are by group, kind of reward and action. The first group is everyone, and the last
    kind a constant. It never leans to an action that logging took under `rare` times its likeliest.
    """

    weights: Array
    share: float
    rare: float

    @property
    def output_range(self) -> Array:
        return np.eye(self.weights.shape[2])

    def parts(self, reading: Array) -> tuple[Array, Array, Array]:
        """The logging policy; and the two factors of the weights, groups and returns."""
        groups, kinds, _ = self.weights.shape
        end, ones = reading.shape[1] - groups + 1, np.ones_like(reading[:, :1])
        logging = reading[:, 0].clip(1e-9)
        within = np.hstack([ones, reading[:, end:]])[:, :, 0]
        returns = np.hstack([reading[:, end - kinds + 1 : end], ones])
        return logging / logging.sum(axis=1, keepdims=True), within, returns

    def lean(self, logging: Array, groups: Array, returns: Array) -> tuple[Array, Array]:
        """The chances of the policy that only leans, and the log of what normalizes them."""
        scores = np.log(logging) + (np.tensordot(groups, self.weights, 1) * returns).sum(axis=1)
        scores[logging < self.rare * logging.max(axis=1, keepdims=True)] = -np.inf
        highest = scores.max(axis=1, keepdims=True)
        totals = (chances := np.exp(scores - highest)).sum(axis=1, keepdims=True)
        return chances / totals, (highest + np.log(totals))[:, 0]

    def decide(self, reading: Array) -> Array:
        parts = self.parts(reading)
        return (1 - self.share) * parts[0] + self.share * self.lean(*parts)[0]

    def score(self, reading: Array) -> Array:
        best = self.parts(reading)[2][:, :-1]
        return (1 - self.share) * reading[:, 1 : 1 + best.shape[1]] + self.share * best
