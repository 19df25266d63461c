"""Classification and regression with a guarantee."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from fairbound.core.types import Limits
from fairbound.estimators.base import Supervised
from fairbound.estimators.fitted import FittedClassifier, FittedRegressor
from fairbound.tasks.classification import Classification
from fairbound.tasks.spec import Spec
from fairbound.tasks.task import Regression


@dataclass(repr=False, eq=False, kw_only=True)
class SeldonianClassifier(FittedClassifier, ClassifierMixin, Supervised):  # type: ignore[misc]
    """A classifier that is returned only if it is certified to meet its constraints.

    If the rows are independent draws from the population, the chance that `fit` returns a model
    whose `predict` breaks a constraint on that population is at most `delta`.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        Any with the scikit-learn interface, or a trained Booster of LightGBM or XGBoost. The
        default is boosted trees that take a raw table.
    constraints : str or list of str, optional
        Such as ``"demographic_parity(sex) <= 0.1"``. None fits freely and promises nothing.
    delta : float or list of float
        The allowed chance of a false certificate, for all constraints or for each.
    randomized : bool
        Whether decisions are drawn from probabilities. This needs fewer rows.
    minimize : str
        The objective, in the constraint language, such as ``"5*FN + FP"``.
    pos_label : label, optional
        The positive class. It is the favourable outcome in `disparate_impact` and
        `equal_opportunity`, which require it. Elsewhere 1 and True need no naming.
    safety_fraction : "auto" or float
        The share of rows kept for the safety test. "auto" tests up to 0.6 of each group, as far as
        the constraints need it, and trains on all the rest.
    inequality : {"auto", "gaffke", "betting", "bernstein", "hoeffding", "t-test"}
        The confidence bound. The last is approximate.
    optimizer : {"auto", "threshold", "kkt"} or KKT
        How rules are found. "auto" adds points for what the columns reveal about groups.
        "threshold" tunes one cut-off alone. "kkt" is the Seldonian Toolkit's gradient method.
    strategy : {"sequence", "doubled", "two-term"}
        Test a sequence of ever bolder candidates, or one candidate chosen with a doubled margin,
        or with a candidate-set term added to the safety-set term.
    safety_test : {"joint", "classic"}
        "classic" bounds each base variable apart, as published methods do. It needs more rows.
    group_blind : bool
        Whether sensitive columns of X, and columns that recode them, are kept from the estimator.
    drop : list of column names or positions
        Columns of X to keep from the estimator. The table's identity and split stay as they are.
    allow : list of column names
        Columns never to withhold as give-aways, identifiers or free text.
    measures : dict of Measure, optional
        Your own measures, by the names that `constraints` and `minimize` use.
    random_state : int
        Seeds the split, together with the data, and any estimator that has no seed.

    Attributes
    ----------
    certificate_ : Certificate
        The outcome. Print it.
    estimator_ : classifier
        The fitted copy of `estimator`, if the test passed. Its own predictions are not certified.
    classes_ : array
        The labels, sorted.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"sex": rng.choice(["F", "M"], 5000), "score": rng.normal(size=5000)})
    >>> y = np.where(X.score + rng.normal(size=5000) > 0, "repaid", "defaulted")
    >>> model = SeldonianClassifier(LogisticRegression(), "demographic_parity(sex) <= 0.1")
    >>> model.fit(X, y).certificate_.passed
    True
    >>> model.predict(pd.DataFrame({"score": [-2, 2]})).tolist()
    ['defaulted', 'repaid']
    """

    _task = Classification

    randomized: bool = Spec.randomized
    minimize: str = Classification.objective
    pos_label: Any = None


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
