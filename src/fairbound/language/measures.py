"""What can be measured. A measure is a value per row, averaged over some of a group's rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from numpy.typing import ArrayLike

from fairbound.core.types import Array, Limits, Loss, Rate, Return
from fairbound.errors import Code
from fairbound.language.parser import NAMED_FORMS


@dataclass(frozen=True)
class Measure:
    """A measure of your own, usable by name in constraints and in `minimize`.

    Parameters
    ----------
    function : callable
        ``function(y_true, y_pred, X)`` returns one number per row, each computed from that row
        alone. Labels and predictions are arrays in your own labels. Under randomized decisions
        the values are averaged over the possible decisions.
    limits : (float, float)
        The least and greatest value that any row of the population could give. Take them from
        the definition, never from the data: the guarantee rests on them.
    reads_labels : bool
        Set this to False if the function ignores `y_true`, to use it in an audit without labels.

    Examples
    --------
    >>> missed = Measure(lambda y, decided, X: 5.0 * (y > decided), limits=(0, 5))
    >>> missed.limits
    (0, 5)
    """

    function: Callable[[Array, Array, Any], ArrayLike]
    limits: Limits
    reads_labels: bool = True

    def __post_init__(self) -> None:
        low, high = self.limits
        if not callable(self.function) or not -1e50 < low < high < 1e50:
            wanted = "a function(y_true, y_pred, X) and finite limits=(low, high) with low < high"
            raise Code.BAD_MEASURE(f"A Measure needs {wanted}; got {self!r}.")


def _error(y: Limits, p: Limits) -> Limits:
    return p[0] - y[1], p[1] - y[0]


def _absolute(y: Limits, p: Limits) -> Limits:
    return 0.0, max(map(abs, _error(y, p)))


def _squared(y: Limits, p: Limits) -> Limits:
    return 0.0, _absolute(y, p)[1] ** 2


def _correct(y: Array, d: Array, *k: int) -> Any:
    return (y == k[0]) == (d == k[0]) if k else y == d


def _wrong(y: Array, d: Array, *k: int) -> Any:
    return ~_correct(y, d, *k)


def _decided(y: Array, d: Array, *k: int) -> Any:
    return d == k[-1]


def _denied(y: Array, d: Array, k: int) -> Any:
    return d != k


# The rows that a rate is among: those whose label, or decision, is or is not its class.
_TRUE: Final = "label", True
_FALSE: Final = "label", False
_CHOSEN: Final = "decision", True
_DENIED: Final = "decision", False

MEASURES: dict[str, Rate | Loss | Return] = {
    "PR": Rate("rate of predicting {0}", _decided, reads_labels=False),
    "NR": Rate("rate of not predicting {0}", _denied, reads_labels=False),
    "ACC": Rate("accuracy", _correct, classes=(0, 1)),
    "ERR": Rate("error rate", _wrong, classes=(0, 1)),
    "TPR": Rate("rate of predicting {0} among those for whom it is true", _decided, _TRUE),
    "FNR": Rate("rate of missing {0} among those for whom it is true", _denied, _TRUE),
    "FPR": Rate("rate of predicting {0} among those for whom it is false", _decided, _FALSE),
    "TNR": Rate("rate of not predicting {0} among those for whom it is false", _denied, _FALSE),
    "PPV": Rate("accuracy when predicting {0}", _correct, _CHOSEN, quotient=("TP", "PR")),
    "NPV": Rate("accuracy when not predicting {0}", _correct, _DENIED, quotient=("TN", "NR")),
    "FDR": Rate("error rate when predicting {0}", _wrong, _CHOSEN, quotient=("FP", "PR")),
    "FOR": Rate("error rate when not predicting {0}", _wrong, _DENIED, quotient=("FN", "NR")),
    "TP": Rate("share of rows rightly predicted {0}", lambda y, d, k: (y == k) & (d == k)),
    "FP": Rate("share of rows wrongly predicted {0}", lambda y, d, k: (y != k) & (d == k)),
    "TN": Rate("share of rows rightly not predicted {0}", lambda y, d, k: (y != k) & (d != k)),
    "FN": Rate("share of rows wrongly not predicted {0}", lambda y, d, k: (y == k) & (d != k)),
    "CM": Rate("rate of predicting {1} where {0}", _decided, _TRUE, classes=(2,)),
    "Mean_Error": Loss("mean error (prediction minus truth)", lambda y, p: p - y, _error),
    "Mean_Squared_Error": Loss("mean squared error", lambda y, p: (p - y) ** 2, _squared),
    "Mean_Absolute_Error": Loss("mean absolute error", lambda y, p: abs(p - y), _absolute),
    "Mean_Prediction": Loss("mean prediction", lambda y, p: p, lambda y, p: p, reads_labels=False),
    "CVaRSQE": Loss(
        "mean of the worst tenth of squared errors", lambda y, p: (p - y) ** 2, _squared, tail=True
    ),
    "Reward": Return("expected reward under the new policy", 1, 0),
    "Logged_Reward": Return("expected reward under the logging policy", 0, 1),
    "Improvement": Return("gain in expected reward over the logging policy", 1, -1),
}
# The Toolkit names a return by its estimator. Each of them means the true one.
MEASURES |= {f"J_pi_new{way}": MEASURES["Reward"] for way in ("", "_IS", "_PDIS", "_WIS")}
# Resolved as the difference of two Mean_Error variables.
MEASURES["MED_MF"] = Loss(
    "mean error where the first sensitive column is 1, minus the rest's", lambda y, p: p - y, _error
)

_RESERVED = {*MEASURES, *NAMED_FORMS, "e", "abs", "exp", "log", "min", "max"}
_RESERVED |= {"gap", "ratio", "highest", "lowest"}


def check_measures(measures: Mapping[str, Measure] | None) -> dict[str, Measure]:
    """Check the user's own measures, and their names."""
    for name, measure in (measures or {}).items():
        if not isinstance(measure, Measure):
            message = f"measures[{name!r}] must be a Measure(function, limits=(low, high))."
            raise Code.BAD_MEASURE(message)
        if not str(name).isidentifier() or name in _RESERVED:
            fix = "Use letters, digits and underscores, and no name that the language has already."
            raise Code.BAD_MEASURE(f"{name!r} cannot name a measure. {fix}")
    return dict(measures or {})
