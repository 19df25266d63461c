"""Certify fixed predictions, whatever system made them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from fairbound.core.evidence import digest
from fairbound.core.safety import SafetyTest
from fairbound.core.types import Limits
from fairbound.data.values.text import StrPath
from fairbound.errors import Code
from fairbound.estimators.observing import observe
from fairbound.language.measures import Measure
from fairbound.records.certificate import Certificate
from fairbound.records.certifying import certify_audit
from fairbound.tasks.spec import Spec


def audit(
    y_true: ArrayLike | None,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any = None,
    constraints: str | Iterable[str],
    delta: float | Sequence[float] = Spec.delta,
    pos_label: Any = None,
    y_range: Limits | None = None,
    threshold: float | None = None,
    score_label: Any = None,
    randomized: bool = Spec.randomized,
    inequality: str = Spec.inequality,
    safety_test: str = Spec.safety_test,
    measures: Mapping[str, Measure] | None = None,
    X: Any = None,
    counts: ArrayLike | None = None,
    units: Any = None,
    random_state: int | None = Spec.random_state,
    ledger: StrPath | None = None,
) -> Certificate:
    """Test the predictions of a model that never saw these rows.

    Each constraint is "certified", "violated" or "inconclusive". Either of the first two is
    wrong with probability at most `delta`.

    Parameters
    ----------
    y_true : array-like or None
        True labels or numbers. None where no constraint reads them.
    y_pred : array-like
        Decisions in the labels of `y_true`; or scores, with `threshold`; or probabilities, with
        `randomized`; or numbers, for regression measures.
    sensitive_features, constraints, delta, pos_label, y_range, inequality, safety_test, measures
        As for the estimators and their `fit`. So are `random_state` and `ledger`.
    threshold : float, optional
        Scores at or above this are decisions for `score_label`.
    score_label : label, optional
        The label that a high score, or a single column of chances, points to. By default it is
        the positive one; where that is in doubt, as for a risk score, it must be given.
    randomized : bool
        Whether decisions are drawn from `y_pred`: the chance of `score_label`, or one column of
        chances per class. Named columns go by name, and others in the labels' sorted order.
    X : table, optional
        Columns for your own measures to read, and by default those that define groups.
    counts : array-like of int, optional
        How many independent, identical rows each row stands for, in a table of hard decisions
        that was counted beforehand. These are not weights.
    units : array of ids, or the name of a column of `X`, optional
        Whose row each is, where a person has several. One random row of each is tested.
        "check" searches `X` for repeated people, as `fit` does.

    Examples
    --------
    >>> decided, groups = [1, 0, 0, 1] * 500, {"sex": ["F", "F", "M", "M"] * 500}
    >>> result = audit(None, decided, sensitive_features=groups, constraints="gap(PR, sex) <= 0.1")
    >>> result.constraints[0].verdict, round(result.constraints[0].bound, 2)
    ('certified', 0.04)
    """
    asked: dict[str, Any] = {"constraints": constraints, "delta": delta, "measures": measures}
    asked |= {"inequality": inequality, "safety_test": safety_test, "random_state": random_state}
    spec = Spec(pos_label=pos_label, y_range=y_range, randomized=randomized, **asked)
    if not spec.statements:
        raise Code.MISSING_SETTING("An audit needs `constraints`, such as 'gap(PR, sex) <= 0.1'.")
    table = {"sensitive_features": sensitive_features, "X": X, "counts": counts, "units": units}
    audited = observe(spec, y_true, y_pred, threshold=threshold, score_label=score_label, **table)
    first, *others = audited.evidence()
    test = SafetyTest(first, spec.bound, others)
    certificate = certify_audit(audited.sample.problem, test, audited.notes, y_true is not None)
    # The outcomes mark the same rows under another system's decisions, or other groups.
    marked = ledger is not None and y_true is not None and counts is None
    return certificate.recorded(ledger, *[digest([audited.sample.rows.labels])] if marked else ())
