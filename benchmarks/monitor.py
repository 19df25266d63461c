"""Count the monitor's false alarms at the limit, and how soon it catches a change.

`core.monitoring` plays all runs at once: a batch's counts are drawn for every run, in place of its
rows. Run `python benchmarks/monitor.py`. It exits with 1 if a target is missed.
"""

import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any
from unittest.mock import patch

import numpy as np

from fairbound import Spec
from fairbound.core import monitoring
from fairbound.core.evidence import Evidence, Outputs, term_limits
from fairbound.core.lowering import Junction
from fairbound.estimators.auditing import observe

DELTA, RUNS, BATCHES = 0.05, 2000, 120
PARITY = "demographic_parity(g) <= 0.1"


@dataclass(frozen=True)
class Case:
    """In batch t, from 0, group i has the share `shares(t)[i]`, and is selected at `rates(t)[i]`.

    Half of each group's labels are 1, whatever the decision.
    """

    constraint: str
    rates: Callable[[int], Any]
    rows: int = 1500
    shares: Callable[[int], Any] | None = None

    def cells(self, batch):
        """The chance of each group, label and decision."""
        rates = np.array(self.rates(batch))
        shares = np.ones(len(rates)) if self.shares is None else np.array(self.shares(batch))
        table = np.column_stack([1 - rates, rates] * 2) * shares[:, None]
        return table.ravel() / table.sum()


def drifting(batch):
    return [share := 0.5 + 0.48 * math.sin(batch / 5), 1 - share]


AT_THE_LIMIT = {
    "two groups": Case(PARITY, lambda t: [0.45, 0.55]),
    "batches of 6": Case(PARITY, lambda t: [0.45, 0.55], rows=6),
    "batches of 40, rare decisions": Case(PARITY, lambda t: [0.0, 0.1], rows=40),
    "drifting shares and rates": Case(
        PARITY, lambda t: np.array([0.0, 0.1]) + 0.8 * drifting(t)[0], shares=drifting
    ),
    "eight groups": Case(PARITY, lambda t: [0.45, 0.55] * 4),
    "a ratio": Case("disparate_impact(g) >= 0.8", lambda t: [0.4, 0.5]),
    "an OR whose branch changes": Case(
        "min((PR | [g=0]), (PR | [g=1])) <= 0.5", lambda t: [0.5, 0.6][:: 1 if t % 2 else -1]
    ),
    "PPV": Case("(PPV | [g=0]) - (PPV | [g=1]) <= 0", lambda t: [0.1, 0.7], rows=300),
    "overlapping sets": Case("(PR | [g=1]) - PR <= 0.1", lambda t: [0.4, 0.6], rows=300),
    "TPR against PR": Case("TPR - PR <= 0", lambda t: [0.2, 0.2], rows=60),
}


class Batches(monitoring.Batch):
    """One batch of each run, as counts of the rows of `kinds`. Runs lie along the first axis."""

    def __init__(self, kinds, counts):
        self.evidence, self.counts, self.size = kinds, counts, int(counts[0].sum())
        self.moments = cache(self._moments)

    def _moments(self, term, drawn):
        values = sum(weight * self.evidence.values(v) for v, weight in term.weights)
        counts = self.counts[:, self.evidence.find(term.rows)]
        size = counts.sum(axis=1, keepdims=True)
        mean = (counts @ values)[:, None] / np.maximum(size, 1)
        variance = (counts * (values - mean) ** 2).sum(axis=1, keepdims=True) / np.maximum(size, 1)
        return size, mean, variance, *term_limits(term, self.evidence.rows.target, None)


def kinds_of(case):
    """The case's constraint, and evidence with one row for each of its cells."""
    groups, labels, decisions = np.indices((len(case.rates(0)), 2, 2)).reshape(3, -1)
    spec = Spec(constraints=case.constraint, pos_label=1)
    sample = observe(spec, labels, decisions, sensitive_features={"g": groups}).sample
    return sample.problem.constraints[0], Evidence(sample.rows, Outputs(decisions))


def first_batches(case, runs=RUNS, batches=BATCHES, seed=0):
    """For each run, the batch, from 1, of its first alarm and of its first certification."""
    rng, capital = np.random.default_rng(seed), monitoring.Capital()
    (constraint, kinds), first = kinds_of(case), np.full((2, runs), np.inf)
    for batch in range(batches):
        counts = rng.multinomial(case.rows, case.cells(batch), runs)
        capitals = capital.play(constraint, Batches(kinds, counts), batch + 1)
        for found, worth in zip(first, capitals, strict=True):
            found[(worth >= -math.log(DELTA)) & np.isinf(found)] = batch + 1
    return first


def delay(gap, runs=RUNS, quiet=12):
    """The median number of batches until the alarm, once a gap of 0.05 has grown to this."""
    case = Case(PARITY, lambda t: 0.5 + np.array([-0.5, 0.5]) * (0.05 if t < quiet else gap))
    return float(np.median(first_batches(case, runs, quiet + 30)[0] - quiet))


def _either_branch(denial, plan, batch, parts=monitoring._parts):
    if not isinstance(denial, Junction):
        return parts(denial, plan, batch)
    found = (part for child in denial.children for part in parts(child, plan, batch).values())
    return {"either": reduce(np.maximum, found)}


def _no_variance(self, term, drawn, moments=Batches._moments):
    size, mean, _, *limits = moments(self, term, drawn)
    return size, mean, 0.0, *limits


# Each must take its case's false alarms past delta.
FAULTS = {
    "a bet pays nothing for the variance": ("two groups", Batches, "_moments", _no_variance),
    "an OR takes its best branch": (
        "an OR whose branch changes",
        monitoring,
        "_parts",
        _either_branch,
    ),
}


def false_alarms(name, fault=None, **sizes):
    with patch.object(*fault) if fault else nullcontext():
        return np.isfinite(first_batches(AT_THE_LIMIT[name], **sizes)).mean(axis=1)


def main():
    met = []
    print(f"At the limit, the share of {RUNS:,} runs of {BATCHES} batches that ever:")
    print(f"{'':38} alarm  certify")
    for name in AT_THE_LIMIT:
        alarms, certified = false_alarms(name)
        # A certification assumes one population.
        steady = not name.startswith(("drifting", "an OR"))
        met.append(alarms <= DELTA and (certified <= DELTA or not steady))
        print(f"{name:38} {alarms:.3f}  {f'{certified:.3f}' if steady else ''}", flush=True)
    for name, (case, *fault) in FAULTS.items():
        met.append((alarms := false_alarms(case, fault)[0]) > DELTA)
        print(f"Fault: {name}: {alarms:.3f}", flush=True)
    for gap, most in (0.15, 7), (0.2, 3):
        met.append((median := delay(gap)) <= most)
        print(f"A gap of {gap} is caught in a median of {median:g} batches (target: {most}).")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
