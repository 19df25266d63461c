"""Learn, or audit, a policy from logged decisions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairbound.core.auditing import shuffled_evidence
from fairbound.core.evidence import Outputs
from fairbound.core.safety import SafetyTest
from fairbound.data.dataset import Dataset
from fairbound.data.frames import check_aligned
from fairbound.errors import Code
from fairbound.estimators.base import SeldonianEstimator
from fairbound.estimators.fitted import FittedPolicy
from fairbound.models.named import ready_model
from fairbound.models.wrapping import seeded
from fairbound.records.certificate import Certificate
from fairbound.records.certifying import certify_audit
from fairbound.search.policies import PolicyFamily, support
from fairbound.tasks.logs import chances_taken, log_dataset
from fairbound.tasks.policy import Policy
from fairbound.tasks.sample import Sample, make_sample
from fairbound.tasks.spec import Spec

_PARTS = "actions", "rewards"
_FOREST = {"n_estimators": 12, "max_depth": 12, "min_samples_leaf": 5, "max_samples": 0.5}


@dataclass(repr=False, eq=False, kw_only=True)
class SeldonianPolicy(FittedPolicy, SeldonianEstimator):
    """A policy that earns as much as it can, and is returned only if it is certified.

    The promise and the other parameters are those of `SeldonianClassifier`.

    Parameters
    ----------
    estimator : regressor or Pipeline, optional
        The reward model, of which each action gets a copy. The default is a table where there are
        few states, and otherwise boosted trees, or for episodes a forest, on the raw table.
    constraints : str or list of str, optional
        On `Reward`, `Logged_Reward`, `Improvement` and, in one-step logs, ``PR_[action]``.
    reward_range : (float, float), or one such pair for each column of rewards
        The least and greatest reward that one step could ever give.
    discount : float
        What a reward is worth for each step that it comes later.
    horizon : int, optional
        The most steps of an episode that count. Episodes need this, or a discount under 1.

    Attributes
    ----------
    actions_ : array
        The logged actions, sorted.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> shown = rng.choice(["text", "video"], 4000)
    >>> passed = rng.random(4000) < np.where(shown == "video", 0.7, 0.4)
    >>> policy = SeldonianPolicy(constraints="Improvement >= 0", reward_range=(0, 1))
    >>> policy.fit(None, shown, passed, propensities=0.5).predict_proba(None).round(1)
    array([[0., 1.]])
    """

    reward_range: Any = None
    discount: float = Spec.discount
    horizon: int | None = None

    _task, minimize = Policy, Policy.objective

    def fit(  # type: ignore[override]
        self, X: Any, actions: Any = None, rewards: Any = None, *, ledger: Any = None, **roles: Any
    ) -> Self:
        """Train on some of the log, and test on the rest. Each part may be named among X's columns.

        Parameters
        ----------
        X : table, column of states, or None
            What was known before each action.
        actions : array-like
        rewards : array-like
            One column, or several. The first is maximized, and ``Reward_[k]`` picks another.
        **roles
            `propensities`: the chance with which each action was taken, or a column for each
            action. `episodes`: each row's episode, whose steps must follow one another in order.
            `sensitive_features`, `safety_rows` and `units` are as for `SeldonianClassifier`.
        """
        return super().fit(self._dataset(X, actions, rewards, **roles), ledger=ledger)

    def _dataset(self, X: Any, *parts: Any, **roles: Any) -> Dataset:
        if isinstance(X, Dataset) and X.recipe:  # A file's columns keep their roles.
            roles = (X.recipe.get("log") or getattr(self, "recipe_", {}).get("log", {})) | roles
        roles |= {name: part for name, part in zip(_PARTS, parts, strict=False) if part is not None}
        return log_dataset(self._spec(), X, **roles)

    def _spec(self) -> Spec:
        return replace(super()._spec(), minimize=self.minimize)

    def _inner(self) -> Any:
        # A forest only averages, so its errors do not grow from one step back to the next.
        default = ("forest", _FOREST) if self.horizon or self.discount != 1 else ("boosted", {})
        return ready_model("regression", *default) if self.estimator is None else self.estimator

    def _shares(self, *_: Any) -> tuple[float, ...]:
        return ()

    def _learn(self, training: Sample) -> PolicyFamily:
        inner = seeded(self._inner(), training.problem.spec.seed)
        return PolicyFamily(inner, training, tabular=self.estimator is None)

    def _keep(
        self, split: Any, data: Any, certificate: Certificate, *model: Any, **more: Any
    ) -> Self:
        if (describe := more.pop("history_", None)) and not certificate.passed:
            certificate = _with_support(certificate, describe())
        return super()._keep(split, data, certificate, *model, **more)


def audit_policy(
    chances: Any,
    actions: Any,
    rewards: Any,
    *,
    propensities: Any,
    constraints: str | Iterable[str],
    sensitive_features: Any = None,
    episodes: Any = None,
    ledger: Any = None,
    **settings: Any,
) -> Certificate:
    """Test a policy that was made without this log, with the three verdicts of `audit`.

    Parameters
    ----------
    chances : array-like
        The policy's chance of each logged action, or a column for each action.
    **settings
        `reward_range`, `discount`, `horizon`, `delta`, `inequality` and `random_state`. These and
        the other arguments are as for `SeldonianPolicy` and its `fit`.

    Examples
    --------
    >>> shown, passed = ["text", "video"] * 500, [0, 1] * 500
    >>> result = audit_policy([0.9, 0.1] * 500, shown, passed, propensities=0.5,
    ...                       constraints="Improvement >= 0", reward_range=(0, 1))
    >>> result.constraints[0].verdict
    'violated'
    """
    spec = Spec(task=Policy.kind, constraints=constraints, **settings)
    if not spec.statements:
        raise Code.MISSING_SETTING("An audit needs `constraints`, such as 'Improvement >= 0'.")
    spec.check_meaning()
    roles = {"sensitive_features": sensitive_features, "episodes": episodes}
    data = log_dataset(spec, None, actions, rewards, propensities=propensities, **roles)
    check_aligned(chances=chances, actions=actions)
    task, codes = spec.target.with_labels(data.y, learnt=False)
    taken, every = chances_taken(chances, data.y.iloc[:, 0], "chances")
    sample = make_sample(spec, data, task, codes)
    problem, whole = sample.problem, sample.log
    assert whole is not None
    if every is None and any(v.classes for c in problem.constraints for v in c.variables):
        raise Code.BAD_SHAPE("The rate of an action needs a column of `chances` for each action.")
    if (units := data.unit_codes()) is not None:
        problem = problem.with_units(data.units, units)
    firsts = np.flatnonzero(whole.steps == 0)
    log, taken = whole.take(steps := whole.whole(firsts)), taken[steps]
    log.check(taken)
    # The last column is for actions that the log lacks.
    rates = np.zeros((len(firsts), len(task.classes or ()) + 1))
    if every is not None:
        rates[:, :-1] = every.rename(columns=str)[[*map(str, task.classes or ())]].iloc[firsts]
    rates[:, -1] = (1 - rates.sum(axis=1)).clip(0)
    outputs = Outputs(rates, own=log.returns(taken))
    first, *others = shuffled_evidence(sample.rows.take(firsts), outputs)
    certificate = certify_audit(problem, SafetyTest(first, spec.bound, others), ())
    if any(result.verdict == "inconclusive" for result in certificate.constraints):
        certificate = _with_support(certificate, support(log, taken, "this policy"))
    return certificate.recorded(ledger, data.identity(task.identifying(data.y, codes)))


def _with_support(certificate: Certificate, words: str) -> Certificate:
    """Add how far the log supports a change to the first reason for a failure."""
    results = list(certificate.constraints)
    place, reason = next((i, r.diagnosis) for i, r in enumerate(results) if r.diagnosis)
    reason = replace(reason, message=f"{reason.message} {words}")
    results[place] = replace(results[place], diagnosis=reason)
    return replace(certificate, constraints=tuple(results))
