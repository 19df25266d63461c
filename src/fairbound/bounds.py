"""Confidence intervals for a mean, and predictions of them for candidate selection."""

import numpy as np
from numpy.typing import ArrayLike

from fairbound.core.bounds import Inequality, moments
from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.evidence import digest
from fairbound.core.types import Floats, Limits
from fairbound.errors import Code, bad_setting, check_choice, check_share, check_whole

# Beyond these sizes, squares of the values would overflow or vanish.
_LARGEST, _NARROWEST = 1e100, 1e-100


def confidence_interval(
    values: ArrayLike,
    delta: float = 0.05,
    inequality: str = "auto",
    sides: str = "both",
    limits: Limits = (0, 1),
    random_state: int = 0,
) -> tuple[float, float]:
    """Bound the mean of the population that the values were drawn from.

    Parameters
    ----------
    values : array-like of shape (n,)
        Independent draws. Too few give the widest interval, which is `limits`.
    delta : float
        Allowed probability that the interval misses the mean.
    inequality : {"auto", "gaffke", "betting", "bernstein", "hoeffding", "t-test"}
        The method. The t-test is approximate; the others hold at every sample size.
    sides : {"both", "lower", "upper"}
        Which ends to bound. One side gets the whole of `delta`, and the other end is the limit.
    limits : (float, float)
        The range of every value that the population can produce. Never take it from the sample.
        Only the t-test accepts infinite limits.
    random_state : int
        With a hash of the values, seeds the shuffle that the betting bound needs.

    Examples
    --------
    >>> low, high = confidence_interval([1] * 20 + [0] * 80)
    >>> round(low, 3), round(high, 3)
    (0.127, 0.292)
    """
    array, delta, method, limits = _check(values, delta, inequality, sides, limits)
    seed = check_whole("random_state", random_state)
    methods = [method]
    if method.ordered:
        # Sorted values give the hash only a few counts, so the shuffle is no fresh draw. A bound
        # that reads no order must then agree; that can only widen the interval.
        array = np.random.default_rng([seed, int(digest([array]), 16)]).permutation(array)
        methods.append(INEQUALITIES["gaffke"])
    low, high = limits
    if sides != "upper":
        low = -_upper(methods, -array, delta, (-limits[1], -limits[0])) + 0.0
    if sides != "lower":
        high = _upper(methods, array, delta, limits)
    # After an unlucky shuffle the two betting bounds can cross. Swapping them only widens each.
    return min(low, high), max(low, high)


def doubled_interval(
    values: ArrayLike,
    n_safety: int,
    delta: float = 0.05,
    inequality: str = "auto",
    sides: str = "both",
    limits: Limits = (0, 1),
) -> tuple[float, float]:
    """Predict the safety test's interval from candidate values, at twice its expected width.

    This is a heuristic for candidate selection and guarantees nothing. `n_safety` is how many
    values the safety test will have. The other arguments are those of `confidence_interval`.

    Examples
    --------
    >>> low, high = doubled_interval([0, 1] * 50, 400, inequality="hoeffding", sides="upper")
    >>> low, round(high, 3)
    (0.0, 0.622)
    """
    return _predict(values, n_safety, delta, inequality, sides, limits, doubled=True)


def two_term_interval(
    values: ArrayLike,
    n_safety: int,
    delta: float = 0.05,
    inequality: str = "auto",
    sides: str = "both",
    limits: Limits = (0, 1),
) -> tuple[float, float]:
    """Predict the safety test's interval as the candidate set's margin plus the safety set's.

    This is a heuristic like `doubled_interval`, takes its arguments, and guarantees nothing. It is
    the more cautious when the candidate set is the smaller one.

    Examples
    --------
    >>> low, high = two_term_interval([0, 1] * 50, 400, inequality="hoeffding", sides="upper")
    >>> low, round(high, 3)
    (0.0, 0.684)
    """
    return _predict(values, n_safety, delta, inequality, sides, limits, doubled=False)


def _check(
    values: ArrayLike, delta: float, inequality: str, sides: str, limits: Limits
) -> tuple[Floats, float, Inequality, Limits]:
    """Check the shared arguments. The delta returned is the share of one side."""
    check_choice("sides", sides, ("both", "lower", "upper"))
    method = INEQUALITIES[check_choice("inequality", inequality, INEQUALITIES)]
    try:
        bottom, top = map(float, limits)
    except (TypeError, ValueError):
        bottom = top = np.nan
    huge = any(_LARGEST < abs(end) < np.inf for end in (bottom, top))
    if not bottom <= top or huge or 0 < top - bottom < _NARROWEST:
        wanted = f"(lowest, highest), at most {_LARGEST} in size and at least {_NARROWEST} apart"
        raise bad_setting("limits", f"{wanted}, so rescale any other values", limits)
    if method.distribution_free and not np.isfinite(top - bottom):
        raise bad_setting("limits", "finite, for any inequality but the approximate t-test", limits)
    share = check_share("delta", delta) / (2 if sides == "both" else 1)
    return _check_values(values, (bottom, top)), share, method, (bottom, top)


def _upper(methods: list[Inequality], values: Floats, delta: float, limits: Limits) -> float:
    """The highest of the methods' upper bounds."""
    upper = -np.inf
    for method in methods:
        if not method.below(values, upper, delta=delta, limits=limits):
            upper = max(upper, method.upper(values, delta=delta, limits=limits))
    return upper


def _predict(
    given: ArrayLike, n: int, delta: float, name: str, sides: str, limits: Limits, doubled: bool
) -> tuple[float, float]:
    """Widen the mean by the sum of the margins predicted for two sample sizes."""
    values, delta, method, limits = _check(given, delta, name, sides, limits)
    sizes = check_whole("n_safety", n), n if doubled else len(values)
    if len(values) < 2 or 0 in sizes:
        return limits
    bottom, top = limits
    _, mean, std = moments(values, None)
    rooms = [[mean - bottom], [top - mean]]
    margins = method.margin(std=std, n=sizes, room=rooms, span=top - bottom, delta=delta)
    low, high = np.clip(mean + margins.sum(axis=1) * [-1, 1], bottom, top).tolist()
    return bottom if sides == "upper" else low, top if sides == "lower" else high


def _check_values(values: ArrayLike, limits: Limits) -> Floats:
    """Return the values as one row of finite floats within the limits."""
    try:
        if np.iscomplexobj(values) or np.ma.is_masked(values):
            raise TypeError("some are complex or masked")
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise Code.BAD_VALUE(f"`values` must be real numbers, none missing: {error}.") from None
    if array.ndim != 1:
        raise Code.BAD_SHAPE(f"`values` must be one-dimensional; got the shape {array.shape}.")
    valid = (array >= max(limits[0], -_LARGEST)) & (array <= min(limits[1], _LARGEST))
    if valid.all():
        return array
    position, fix = int(valid.argmin()), ". Remove or replace missing, infinite and enormous values"
    if abs(array[position]) <= _LARGEST:
        fix = f", outside {limits}. Set `limits` to the population's range, and not this sample's"
    raise Code.BAD_VALUE(f"`values` has {array[position]} at position {position}{fix}.")
