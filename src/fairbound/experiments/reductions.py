"""Fairlearn's ExponentiatedGradient as a baseline: it aims at the constraint, with no test."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fairbound import Code, Population, named_model, seeded
from fairbound.checks import check_keys
from fairbound.experiments.draw import Draw

_BOUNDS = ("difference_bound", "ratio_bound")
_SETTINGS = (*_BOUNDS, "eps", "max_iter", "nu", "eta0")
_MOMENTS = {
    "DemographicParity": {"PR", "NR"},
    "TruePositiveRateParity": {"TPR", "FNR"},
    "FalsePositiveRateParity": {"FPR", "TNR"},
    "EqualizedOdds": {"TPR", "FNR", "FPR", "TNR"},
    "ErrorRateParity": {"ERR", "ACC"},
}


@dataclass(frozen=True)
class Reduction:
    """A random mixture of logistic regressions."""

    settings: dict[str, Any]
    library: Any  # Here so that a new version of Fairlearn changes the trials' keys.
    reads_constraint: ClassVar[bool] = True

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Reduction:
        if not find_spec("fairlearn"):
            raise Code.NOT_AVAILABLE(
                "Fairlearn is not installed. Run: pip install 'fairbound[fairlearn]'"
            )
        from fairlearn.reductions import ExponentiatedGradient

        check_keys(settings, _SETTINGS)
        return cls(settings, ExponentiatedGradient)

    def predict(self, draw: Draw) -> pd.DataFrame:
        from fairlearn import reductions

        name, bound = translate(draw.constraint, draw.pool)
        settings = dict(self.settings)
        given = {key: settings.pop(key) for key in _BOUNDS if key in settings}
        masks = np.array([variable.rows.group.mask for variable in draw.constraint.variables])
        groups = np.unique(masks.T, axis=0, return_inverse=True)[1].ravel()[
            draw.pool.profiles[draw.positions]
        ]
        positive = next((v.classes[0] for v in draw.constraint.variables if v.classes), 1)
        y = (draw.pool.codes[draw.positions] == positive).astype(int)
        pipeline = seeded(named_model("logistic"), draw.seed)
        encoder = pipeline[:-1]
        X = encoder.fit_transform(draw.select(draw.data.X), y)
        model = self.library(
            pipeline[-1], getattr(reductions, name)(**(given or bound)), **settings
        )
        mixture = model.fit(X, y, sensitive_features=groups)
        X = encoder.transform(draw.select(draw.everyone))
        weights = mixture.weights_[mixture.weights_ > 0]
        chance = sum(w * mixture.predictors_[i].predict(X) for i, w in weights.items())
        chance = np.clip(chance, 0, 1)
        labels = draw.pool.task.decode(np.array([1 - positive, positive]))
        return pd.DataFrame(np.column_stack([1 - chance, chance]), columns=labels)


def translate(constraint: Any, pool: Population) -> tuple[str, dict[str, float]]:
    """Fairlearn's name for a constraint, and the loosest bound there that implies ours.

    Fairlearn holds each group near the overall rate, where constraints compare groups.
    """
    names = {variable.name for variable in constraint.variables}
    name = next((name for name, measures in _MOMENTS.items() if names <= measures), None)
    slack = np.linspace(0, 0.5, 5001)[1:]
    # A ratio, unlike a gap, stays as it is when all rates double.
    ratio = np.allclose(
        pool.extremes(constraint, (0.2, 0.3)), pool.extremes(constraint, (0.4, 0.6))
    )
    near = (0.5 * (1 - slack), 0.5 / (1 - slack)) if ratio else (0.5 - slack, 0.5 + slack)
    worst = pool.extremes(constraint, near)
    allowed = slack[constraint.sign * (worst[constraint.sign > 0] - constraint.limit) <= 1e-9]
    groups = {variable.rows.group for variable in constraint.variables}
    if not (name and len(allowed) and len(groups) > 1 and len(pool.task.classes or ()) == 2):
        raise Code.CONFLICTING_SETTINGS(
            f"The fairlearn baseline cannot express {constraint.text!r}. It needs two classes, and "
            "a difference or ratio of PR, TPR, FPR or ERR between groups. Leave it out of "
            "`baselines`."
        )
    most = float(allowed.max())
    return name, {"ratio_bound": 1 - most} if ratio else {"difference_bound": most}
