"""What the classifier and the regressor share: select, test, and keep what passed."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from fairbound._rows import take
from fairbound._types import Array
from fairbound.estimators.forecast import Forecast, make_forecast
from fairbound.estimators.guards import check_reads_rows_alone
from fairbound.estimators.intake import FORECAST_SEEDS, Intake
from fairbound.estimators.job import Job
from fairbound.estimators.trial import CONSTANT, NO_BETTER, Trial, fit_certificate, hopeless
from fairbound.inputs.frames import as_features, count_rows
from fairbound.safety.certificate import Certificate
from fairbound.selection.families import learn, learn_untuned
from fairbound.selection.interface import Family
from fairbound.selection.models import has_frozen_model

_BLOCK = 50_000  # Rows predicted at once, so that memory stays flat.
_RETRIES = "The promise is for one attempt: k fits on the same rows promise only k times delta."
_FROZEN = "The frozen estimator must never have seen these rows, or the certificate is void."


class NoSolutionFound(NotFittedError):  # type: ignore[misc]
    """The safety test failed, so there is no model to predict with."""


class SeldonianEstimator(Intake):
    """The steps of a Seldonian algorithm. Subclasses say what the target is."""

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        safety_rows: Any = None,
        **unsupported: Any,
    ) -> Self:
        """Train on the candidate rows, and test on the safety rows.

        A failed test is an outcome, not an error: this warns, discards any earlier model, and
        leaves the reasons in `certificate_`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            One row per case, each an independent draw from the population.
        y : array-like
            The target.
        sensitive_features : DataFrame, Series, dict, array or column names, optional
            The columns that define groups. By default, those that the constraints name are taken
            from `X`.
        safety_rows : boolean array, optional
            Replaces the random split. It must be chosen without looking at the rows.
        **unsupported
            Refused. Sample weights would change the population that the promise is about.

        Returns
        -------
        self
        """
        if refused := [name for name, value in unsupported.items() if value is not None]:
            raise ValueError(
                f"fit takes sensitive_features and safety_rows, and no {', '.join(refused)}. Set "
                "the estimator's options on the estimator. Sample weights would change the "
                "population that the promise is about: weigh errors with minimize= instead."
            )
        job = self._new_job(X, y, sensitive_features, safety_rows)
        if (refusal := hopeless(job)) is not None:
            return self._keep(job, refusal)
        family = self._learn(job)
        proposal = family.propose(job.goal(self.strategy))
        rules = [candidate.rule for candidate in proposal.candidates]
        if job.problem.plans:
            check_reads_rows_alone(family, job)
            notes = tuple(self._notes(job))
            bounded = self.strategy != "sequence" and len(rules) == 1
            rule, certificate = Trial(job, family.reader).certify(
                rules,
                proposal.plain,
                bounded=bounded,
                notes=notes,
                useful=self.strategy == "sequence",
            )
        else:
            rule, certificate = rules[0], fit_certificate(job, [])
        model = {"estimator_": family.estimator, "reader_": family.reader, "rule_": rule}
        return self._keep(job, certificate, model, proposal.history)

    def forecast(
        self, X: Any, y: Any, *, sensitive_features: Any = None, safety_rows: Any = None
    ) -> Forecast:
        """Predict how `fit` would go, from the candidate rows alone, without spending the promise.

        That holds only while the split stays the same. The arguments are those of `fit`; pass the
        forecast's `safety_rows` on whenever the table's columns or rows change.
        """
        job = self._new_job(X, y, sensitive_features, safety_rows)
        if self.random_state is None:
            FORECAST_SEEDS[job.seed.fingerprint] = job.seed.random_state
        return make_forecast(job, self._learn, self.strategy)

    def _learn(self, job: Job) -> Family:
        if job.problem.plans and has_frozen_model(self._inner()):
            warnings.warn(_FROZEN, UserWarning, stacklevel=3)
        if job.problem.plans or self._tunes():
            return learn(self._inner(), job.training(), self.optimizer)
        randomized = job.problem.settings.randomized
        return learn_untuned(self._inner(), job.training(), randomized=randomized)

    def _notes(self, job: Job) -> Iterator[str]:
        sensitive = set(job.problem.profiles.sensitive) & set(job.columns.labels(used=True))
        if sensitive:
            yield f"The model may use the sensitive column(s) {', '.join(sorted(sensitive))}."
        elif job.groups and not self._is_blind():
            yield "No column was withheld, because group_blind is false."
        if job.groups and self.optimizer != "threshold":
            yield (
                "The rule was tuned with the groups, and uses what its columns reveal about them: "
                "cases with the same outcome score can be treated differently. Where that is not "
                "allowed, use optimizer='threshold'."
            )

    def _keep(
        self,
        job: Job,
        certificate: Certificate,
        model: dict[str, Any] | None = None,
        history: Any = None,
    ) -> Self:
        """Replace all that an earlier fit left. A model is kept only if it passed."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.certificate_, self.columns_ = certificate, job.columns
        if job.problem.target.classes is not None:
            self.classes_ = job.own.y[np.unique(job.labels, return_index=True)[1]]
        if job.columns.names:
            self.n_features_in_ = len(job.columns.names)
        if job.columns.framed and all(isinstance(name, str) for name in job.columns.names):
            self.feature_names_in_ = np.array(job.columns.names, object)
        if history is not None:
            self.history_ = history
        if model and certificate.passed:
            for name, part in model.items():
                setattr(self, name, part)
            for note in {CONSTANT, NO_BETTER} & set(certificate.notes):
                warnings.warn(note, UserWarning, stacklevel=3)
        else:
            warnings.warn(_why_not(certificate), UserWarning, stacklevel=3)
        return self

    def _apply(self, X: Any, method: Callable[[Any, Array], Array]) -> Array:
        """Call `method(rule, reading)` on the certified model's reading of X."""
        check_is_fitted(self, "certificate_")
        if not self.certificate_.passed:
            raise NoSolutionFound(_why_not(self.certificate_))
        X = self.columns_.select(as_features(X), owner=type(self).__name__)
        if (rows := count_rows(X)) <= _BLOCK:
            return method(self.rule_, self.reader_.read(X))
        blocks = (take(X, slice(start, start + _BLOCK)) for start in range(0, rows, _BLOCK))
        return np.concatenate([method(self.rule_, self.reader_.read(block)) for block in blocks])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = getattr(self, "randomized", False) is True
        if self.estimator is None:
            tags.input_tags.allow_nan = tags.input_tags.string = True
        elif isinstance(self.estimator, BaseEstimator):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags


def _why_not(certificate: Certificate) -> str:
    reasons = [f"{c.text}: {c.diagnosis.message}" for c in certificate.constraints if c.diagnosis]
    tested = certificate.performance is not None
    return "\n".join(
        ["No solution found.", *reasons, *([_RETRIES] if tested else certificate.notes)]
    )
