"""Fairlearn's ExponentiatedGradient as a baseline: it aims at the constraint, with no test."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from fairbound import Code, Population, named_model, seeded
from fairbound.checks import check_keys
from fairbound.experiments.study import Study
from fairbound.words import versions

_BOUNDS = ("difference_bound", "ratio_bound")
_MOMENTS = {
    "DemographicParity": {"PR", "NR"},
    "TruePositiveRateParity": {"TPR", "FNR"},
    "FalsePositiveRateParity": {"FPR", "TNR"},
    "EqualizedOdds": {"TPR", "FNR", "FPR", "TNR"},
    "ErrorRateParity": {"ERR", "ACC"},
}


class Reduction:
    """A learner of a random mixture of logistic regressions."""

    def __init__(self, settings: dict[str, Any]) -> None:
        if not find_spec("fairlearn"):
            message = "Fairlearn is not installed. Run: pip install 'fairbound[fairlearn]'"
            raise Code.NOT_AVAILABLE(message)
        check_keys(settings, (*_BOUNDS, "eps", "max_iter", "nu", "eta0"))
        self.bound = {key: settings.pop(key) for key in _BOUNDS if key in settings}
        self.settings, self.versions = settings, versions("fairlearn")  # Both enter a trial's key.

    def check(self, study: Study, index: int) -> None:
        _translate(study.pool.constraints[index], study.pool)

    def predict(self, study: Study, index: int, drawn: Any, seed: int) -> pd.DataFrame:
        from fairlearn import reductions

        pool, variables = study.pool, study.pool.constraints[index].variables
        name, bound = _translate(pool.constraints[index], pool)
        masks = np.array([variable.rows.group.mask for variable in variables])
        groups = np.unique(masks.T, axis=0, return_inverse=True)[1].ravel()[pool.profiles[drawn]]
        positive = next((v.classes[0] for v in variables if v.classes), 1)
        y, logistic = (
            (pool.codes[drawn] == positive).astype(int),
            seeded(named_model("logistic"), seed),
        )
        X = logistic[:-1].fit_transform(study.select(pool.data.take(drawn).X), y)
        moment = getattr(reductions, name)(**(self.bound or bound))
        mixture = reductions.ExponentiatedGradient(logistic[-1], moment, **self.settings)
        weights = mixture.fit(X, y, sensitive_features=groups).weights_
        X = logistic[:-1].transform(study.select(study.data.X))
        votes = (w * mixture.predictors_[i].predict(X) for i, w in weights.items() if w > 0)
        chance, labels = np.clip(sum(votes), 0, 1), np.array([1 - positive, positive])
        return pd.DataFrame(np.column_stack([1 - chance, chance]), columns=pool.task.decode(labels))


def _translate(constraint: Any, pool: Population) -> tuple[str, dict[str, float]]:
    """Fairlearn's name for a constraint, and the loosest bound there that implies ours.

    Fairlearn holds each group near the overall rate, where constraints compare groups.
    """
    names = {variable.name for variable in constraint.variables}
    name = next((name for name, measures in _MOMENTS.items() if names <= measures), None)
    slack = np.linspace(0, 0.5, 5001)[1:]
    # A ratio, unlike a gap, stays as it is when all rates double.
    rates, doubled = (pool.extremes(constraint, ends) for ends in ((0.2, 0.3), (0.4, 0.6)))
    ratio = np.allclose(rates, doubled)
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
