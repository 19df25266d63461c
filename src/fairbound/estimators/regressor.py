"""Regression with a guarantee."""

from dataclasses import dataclass

from sklearn.base import RegressorMixin

from fairbound.core.types import Limits
from fairbound.estimators.base import Supervised
from fairbound.estimators.fitted import FittedRegressor
from fairbound.tasks.regression import Regression


@dataclass(repr=False, eq=False, kw_only=True)
class SeldonianRegressor(FittedRegressor, RegressorMixin, Supervised):  # type: ignore[misc]
    """A regressor that is returned only if it is certified to meet its constraints.

    The `estimator` is a regressor. The promise, the attributes and the other parameters are those
    of `SeldonianClassifier`.

    Parameters
    ----------
    y_range : (float, float), optional
        The least and greatest value that the target could ever take, from its definition and not
        from the data. Predictions are clipped to it. Every inequality but the t-test needs it.
    optimizer : {"auto", "threshold"}
        "auto" uses what the features reveal about groups. "threshold" tunes one shift and one
        slope for everyone.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn.linear_model import Ridge
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"sex": rng.choice(["F", "M"], 5000), "score": rng.random(5000)})
    >>> y = 3 * X.score + rng.random(5000)
    >>> model = SeldonianRegressor(Ridge(), "gap(Mean_Error, sex) <= 0.1", y_range=(0, 4))
    >>> model.fit(X, y).certificate_.passed
    True
    """

    _task = Regression

    y_range: Limits | None = None
    minimize: str = Regression.objective
