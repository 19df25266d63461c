"""Audits whose limit is a hair from the truth, so that one verdict is wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from unittest.mock import patch

import numpy as np
import pandas as pd

from fairbound import Measure, audit
from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.plan import make_plan
from fairbound.core.safety import SafetyTest
from validation import populations as kinds
from validation.populations import by_group, decided, draw, mean, worst_tenth

HAIR = 1e-6


@dataclass(frozen=True)
class Audit:
    """`claim` lacks its limit. That is set so that the verdict `wrong` is wrong, by a hair."""

    claim: str
    population: pd.DataFrame
    truth: Callable[[pd.DataFrame], float]
    rows: int
    wrong: str = "certified"
    sort_by: tuple[str, ...] = ()
    options: dict = field(default_factory=dict)

    @cached_property
    def value(self):
        return self.truth(self.population)

    def trial(self, rng):
        """Whether each inequality gave the wrong verdict, and whether the bound missed."""
        sign = 1 if self.claim.endswith("<=") else -1
        limit = self.value + sign * (HAIR if self.wrong == "violated" else -HAIR)
        table = draw(self.population, self.rows, rng, sort_by=self.sort_by)
        # The other inequalities judge the same evidence, which saves reading the table again.
        tests, calls = [], []

        def record(test, plan):
            calls.append(plan)
            return passes(test, plan)

        def start(evidence, inequality, redraws):
            tests.append((evidence, redraws))
            return SafetyTest(evidence, inequality, redraws)

        passes = SafetyTest.passes
        with (
            patch.object(SafetyTest, "passes", record),
            patch("fairbound.estimators.auditing.SafetyTest", start),
        ):
            [result] = audit(
                table.y.to_numpy(),
                table.d.to_numpy(),
                sensitive_features={"g": table.g.to_numpy()},
                constraints=f"{self.claim} {limit:.12f}",
                **self.options,
            ).constraints
        missed = result.bound is not None and sign * (self.value - result.bound) > 0
        errors = {"auto": result.verdict == self.wrong, "bound": missed}
        (evidence, redraws), plan = tests[0], calls[0]
        plan = make_plan(plan.constraint, plan.delta, negate=self.wrong == "violated")
        for name in INEQUALITIES.keys() - {"auto"}:
            errors[name] = SafetyTest(evidence, INEQUALITIES[name], redraws).passes(plan)
        return errors


def rate(p):
    return mean(p, p.d)


def gap(p):
    return np.ptp(by_group(p, p.d))


def ratio(p):
    rates = by_group(p, p.d)
    return rates.min() / rates.max()


def odds_gaps(p):
    return np.ptp(by_group(p, p.d, p.y == 1)) + np.ptp(by_group(p, p.d, p.y == 0))


def squared(p):
    return (p.d - p.y) ** 2


TWO = decided((0.5, 0.75, 0.45), (0.5, 0.6, 0.3))
RANDOMIZED, UNIT = {"randomized": True}, {"y_range": (0, 1)}
COST = {"cost": Measure(lambda y, d, X: 5.0 * (y > d) + (y < d), limits=(0, 5))}

AUDITS = {
    "false by a hair": Audit("demographic_parity(g) <=", TWO, gap, 400),
    "rare event": Audit("PR <=", decided((1, 0.03, 0.03)), rate, 100),
    "group of 20": Audit(
        "demographic_parity(g) <=", decided((500, 0.6, 0.6), (20, 0.9, 0.9)), gap, 520
    ),
    "often empty set": Audit(
        "(FNR | [g=1]) <=",
        decided((0.7, 0.5, 0.5), (0.3, 0.1, 0.5), positive=0.04),
        lambda p: mean(p, 1 - p.d, (p.g == 1) & (p.y == 1)),
        100,
    ),
    "sorted input": Audit(
        "demographic_parity(g) <=", kinds.scored(), gap, 200, sort_by=("d",), options=RANDOMIZED
    ),
    "ratio": Audit("ratio(PR, g) >=", TWO, ratio, 400),
    "OR": Audit("min(FPR, FNR) <=", decided((1, 0.7, 0.3)), lambda p: mean(p, p.d, p.y == 0), 400),
    "overlapping sets": Audit(
        "(PR | [g=0]) - TPR <=",
        TWO,
        lambda p: mean(p, p.d, p.g == 0) - mean(p, p.d, p.y == 1),
        400,
    ),
    "sum of gaps": Audit("gap(TPR, g) + gap(FPR, g) <=", TWO, odds_gaps, 400),
    "20 groups": Audit(
        "highest(PR, g) <=",
        decided((1, 0.7, 0.7), *[(1, 0.1, 0.1)] * 19),
        lambda p: by_group(p, p.d).max(),
        1000,
    ),
    "gap of 4 groups": Audit(
        "demographic_parity(g) <=",
        decided((1, 0.8, 0.8), *[(1, 0.5, 0.5)] * 2, (1, 0.2, 0.2)),
        gap,
        400,
    ),
    "PPV": Audit("PPV >=", TWO, lambda p: mean(p, p.y, p.d), 200),
    "PPV gap, randomized": Audit(
        "PPV(0) - PPV(1) <=",
        kinds.scored(),
        lambda p: np.subtract(*by_group(p, p.y, p.d)),
        400,
        options=RANDOMIZED,
    ),
    "interval fallback": Audit(
        "FPR * exp(FNR) <=",
        TWO,
        lambda p: mean(p, p.d, p.y == 0) * np.exp(mean(p, 1 - p.d, p.y == 1)),
        400,
    ),
    "own measure": Audit(
        "cost <=",
        TWO,
        lambda p: mean(p, 5 * p.y * (1 - p.d) + (1 - p.y) * p.d),
        100,
        options={"measures": COST},
    ),
    "multiclass": Audit(
        "gap(CM_[1,2], g) <=",
        kinds.three_classes(),
        lambda p: np.ptp(by_group(p, p.d == 2, p.y == 1)),
        600,
    ),
    "regression": Audit(
        "gap(Mean_Error, g) <=",
        kinds.predicted(),
        lambda p: np.ptp(by_group(p, p.d - p.y)),
        400,
        options=UNIT,
    ),
    "extreme rates": Audit("PR(0) - PR(1) <=", decided((1, 1, 1), (1, 0.004, 0.004)), gap, 100),
    "FDR gap": Audit(
        "FDR(1) - FDR(0) <=", TWO, lambda p: -np.subtract(*by_group(p, 1 - p.y, p.d)), 200
    ),
    "sum of gaps, few rows": Audit("gap(TPR, g) + gap(FPR, g) <=", TWO, odds_gaps, 40),
    "rare large errors": Audit(
        "Mean_Squared_Error <=",
        kinds.rare_blunders(),
        lambda p: mean(p, squared(p)),
        30,
        options=UNIT,
    ),
    "CVaRSQE from above": Audit(
        "CVaRSQE <=",
        kinds.rare_blunders(),
        lambda p: worst_tenth(p, squared(p)),
        3000,
        options=UNIT,
    ),
    "violated: gap": Audit(
        "demographic_parity(g) <=",
        decided((1, 0.55, 0.55), (1, 0.55, 0.55), (1, 0.45, 0.45)),
        gap,
        600,
        wrong="violated",
    ),
    "violated: ratio": Audit("ratio(PR, g) >=", TWO, ratio, 400, wrong="violated"),
    "violated: CVaRSQE": Audit(
        "CVaRSQE <=",
        kinds.predicted(),
        lambda p: worst_tenth(p, squared(p)),
        1000,
        wrong="violated",
        options=UNIT,
    ),
}
