"""What the classifier and the regressor share: search, test, and keep what passed."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

import fairbound.estimators.fitted as explaining
from fairbound.core.split import Split
from fairbound.data.dataset import CHECK, Dataset
from fairbound.errors import Code, bad_setting
from fairbound.estimators.alternatives import compare
from fairbound.estimators.fitted import Fitted
from fairbound.language.measures import Measure
from fairbound.models import guards
from fairbound.models.boosters import with_interface
from fairbound.models.named import ready_model
from fairbound.models.portable.converting import portable
from fairbound.models.portable.model import Portable
from fairbound.models.reasons import typical_values
from fairbound.models.rules import PointsReader, trim
from fairbound.models.tree import Tree, has_tree
from fairbound.models.wrapping import has_frozen_model, takes_raw_tables, unwrap
from fairbound.records.certificate import Certificate
from fairbound.records.certifying import certify, untrained_certificate
from fairbound.records.verifying import split_again
from fairbound.search.adjusting import Proxies, find_proxies
from fairbound.search.families import check_optimizer, learn
from fairbound.search.forecast.making import make_forecast
from fairbound.search.forecast.results import Forecast
from fairbound.search.interface import Family, Goal
from fairbound.search.performance import CONSTANT, NO_BETTER
from fairbound.search.precheck import choose_shares, precheck, thin, with_shares
from fairbound.tasks.intake import make_split, warn_of_copies
from fairbound.tasks.sample import Sample
from fairbound.tasks.spec import Spec
from fairbound.tasks.task import Task

_RETRIES = "The promise is for one attempt: k fits on the same rows promise only k times delta."
_FROZEN = "The frozen estimator must never have seen these rows, or the certificate is void."


class NoSolutionFound(NotFittedError):  # type: ignore[misc]
    """The safety test failed, so there is no model to predict with."""


class OutcomeWarning(UserWarning):
    """A fit found no solution, or one of little use. Its certificate says the same."""


class Inspection(NamedTuple):
    """A model's steps, its tree if it is one, what its columns reveal, and its points."""

    steps: list[str]
    tree: Tree | None
    proxies: Proxies | None
    adjustments: pd.DataFrame | None
    scorecard: pd.DataFrame | None
    cutoff: float | None


@dataclass(repr=False, eq=False)
class SeldonianEstimator(Fitted, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """The steps of a Seldonian algorithm. Subclasses say what the task is."""

    _task: ClassVar[type[Task]]

    estimator: Any = None
    constraints: str | Iterable[str] | None = None
    _: KW_ONLY
    delta: float | Sequence[float] = Spec.delta
    safety_fraction: float | str = Spec.safety_fraction
    inequality: str = Spec.inequality
    group_blind: bool = Spec.group_blind
    drop: Any = Spec.drop
    allow: Any = Spec.allow
    random_state: int | None = Spec.random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        safety_rows: Any = None,
        units: Any = CHECK,
        ledger: Any = None,
        **unsupported: Any,
    ) -> Self:
        """Train on the candidate rows, and test on the safety rows.

        A failed test is an outcome, not an error: this warns, discards any earlier model, and
        leaves the reasons in `certificate_`.

        Parameters
        ----------
        X, y
            A DataFrame, array, sparse matrix or `Dataset` with one row per case; and the target.
        sensitive_features : DataFrame, Series, dict, array or column names, optional
            The columns that define groups. By default, those that the constraints name are taken
            from `X`.
        safety_rows : boolean array, optional
            Replaces the random split. It must be chosen without looking at the rows.
        units : column name, array of ids, "check" or None
            Whose row each is, where a person has several. The units must be independent draws from
            the population, and each counts once. None makes each row a unit. So does "check", but
            it refuses a table that shows repeated people.
        ledger : path, optional
            A file in which to count the attempts on these rows. See `Certificate.recorded`.
        **unsupported
            Refused. Sample weights would change the population that the promise is about.
        """
        if unsupported.get("groups") is not None:
            fix = "Pass people's ids as `units`, and groups to compare as `sensitive_features`."
            raise Code.BAD_SETTING(f"fit takes no `groups`. {fix}")
        if refused := [name for name, value in unsupported.items() if value is not None]:
            raise Code.BAD_SETTING(
                f"fit takes no `{refused[0]}`. Set options on the estimator. Sample weights would "
                "change the population that the promise is about: weigh errors with `minimize`."
            )
        roles = {"sensitive_features": sensitive_features, "safety_rows": safety_rows}
        split = self._split(data := Dataset.of(X, y, units=units, **roles))
        size, problem = len(split.safety), split.table.problem
        reasons = precheck(split.training.one_each, problem.profile_sizes(split.tested))
        if any(reasons):
            return self._keep(split, data, untrained_certificate(split, reasons))
        split = thin(split, shares := self._shares(split, data))
        family = self._learn(split.training)
        proposal = family.propose(goal := Goal.of(split.table.problem, size))
        if problem.plans:
            guards.check_reads_rows_alone(family.estimator, proposal.reader, split.training.X)
        # Before the test, so that what is certified is what a file holds and `predict` runs.
        proposal = proposal._replace(reader=portable(proposal.reader, split.training.X))
        rule, certificate = certify(split, proposal)
        moved = tuple(i for i, c in enumerate(goal.predictor.checks) if c in proposal.back.checks)
        reader, [rule] = trim(proposal.reader, [rule])
        model = {"estimator_": family.estimator, "reader_": reader, "rule_": rule}
        model["back_"] = moved, proposal.back.share
        model["typical_"] = typical_values(split.training.one_each.X)
        more = {"history_": proposal.history, "shares_": shares}
        return self._keep(split, data, certificate.recorded(ledger), model, **more)

    def forecast(self, X: Any, y: Any = None, *parts: Any, **roles: Any) -> Forecast:
        """Predict how `fit` would go, from the candidate rows alone, without spending the promise.

        That holds only while the split stays the same. The arguments are those of `fit`; pass the
        forecast's `safety_rows` on whenever the table's columns or rows change. Give `units` here
        too: adding them later changes the split.
        """
        training, split = self._rehearsing(self._dataset(X, y, *parts, **roles))
        mask = np.bincount(split.candidates, minlength=split.table.problem.rows) == 0
        return make_forecast(training, self._learn, mask, len(split.safety))

    def alternatives(self, X: Any, y: Any = None, *parts: Any, **roles: Any) -> pd.DataFrame:
        """Compare other models and rules, from the candidate rows alone, as a forecast does.

        Each has a row: its `name`; its `objective`, and the first constraint's value as
        `disparity`, both out of sample; its `chance` to certify; and the `settings`, or the command
        line's `options`, that reproduce it.
        """
        return compare(self, self._dataset(X, y, *parts, **roles))

    def check(self, X: Any, y: Any = None, *parts: Any, **roles: Any) -> None:
        """Raise what `fit` would raise for these arguments, without training."""
        self._split(self._dataset(X, y, *parts, **roles))

    def inspect(self, X: Any = None, y: Any = None, *parts: Any, **roles: Any) -> Inspection:
        """What a report shows beyond the certificate. Proxies need the arguments of `fit`."""
        check_is_fitted(self, "certificate_")
        proxies = None
        if any(part is not None for part in (X, y, *parts, *roles.values())):
            split = split_again(self, self._spec(), self._dataset(X, y, *parts, **roles))
            proxies = find_proxies(split.training.one_each, self.certificate_.columns_used)
        steps, final = unwrap(getattr(self, "estimator_", self._inner()))
        names = [type(step).__name__ for step in (*steps, final)]
        names = list(final.steps) if isinstance(final, Portable) else names
        pointed = isinstance(getattr(self, "reader_", None), PointsReader)
        adjustments = self.adjustments_ if pointed else None
        tree, cutoff = Tree(self) if has_tree(self) else None, getattr(self, "cutoff_", None)
        return Inspection(names, tree, proxies, adjustments, explaining.scorecard(self), cutoff)

    def _dataset(self, X: Any, *parts: Any, **roles: Any) -> Dataset:
        return Dataset.of(X, *parts, **roles)

    def _spec(self) -> Spec:
        if isinstance(self.constraints, Iterator):
            raise bad_setting("constraints", "a list, so a refit can read it", self.constraints)
        if self.minimize is None:
            raise bad_setting("minimize", f"text, such as {self._task.objective!r}", None)
        settings = self.get_params(deep=False)
        del settings["estimator"]
        return Spec(task=self._task.kind, **settings)

    def _inner(self) -> Any:
        own = with_interface(self.estimator, self._task.estimator_type)
        return ready_model(self._task.kind, "boosted", {}) if own is None else own

    def _split(self, data: Dataset, *, forecast: bool = False) -> Split[Sample]:
        spec, inner = self._spec(), self._inner()
        guards.check_estimator(inner, self._task.estimator_type)
        check_optimizer(spec.optimizer, inner)
        split = make_split(spec, data, raw=takes_raw_tables(inner), forecast=forecast)
        sample = split.table
        spec.check_meaning(sample.problem.task.classes)
        assert sample.columns is not None
        guards.check_reads_no_withheld(inner, sample.columns)
        ordered = guards.in_frozen_order(inner, sample.columns)
        split = replace(split, table=replace(sample, columns=ordered))
        if data.recipe:
            warn_of_copies(split.training)
        return split

    def _rehearsing(self, data: Dataset) -> tuple[Sample, Split[Sample]]:
        """The rows that always train, and the split that keeps all the others from a forecast."""
        split = self._split(data, forecast=True)
        return with_shares(split.training, self._shares(split, data)), split

    def _shares(self, split: Split[Sample], data: Dataset) -> tuple[float, ...]:
        """How much of each set to test, where more rows to train on would help."""
        spec = split.table.problem.spec
        published = spec.strategy != Spec.strategy or spec.optimizer not in ("auto", "threshold")
        given = spec.safety_fraction != "auto" or data.safety_rows is not None
        if published or given or not spec.statements or has_frozen_model(self._inner()):
            return ()
        return choose_shares(split.training, len(split.safety))

    def _learn(self, training: Sample) -> Family:
        if training.problem.plans and has_frozen_model(self._inner()):
            warnings.warn(_FROZEN, UserWarning, stacklevel=3)
        return learn(self._inner(), training)

    def _keep(
        self, split: Any, data: Dataset, certificate: Certificate, model: Any = None, **more: Any
    ) -> Self:
        """Replace all that an earlier fit left. A model is kept only if it passed."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        columns = split.table.columns
        named = columns.framed and all(isinstance(name, str) for name in columns.names)
        learnt = {"certificate_": certificate, "columns_": columns}
        learnt["classes_"] = getattr(split.table.problem.task, "labels", None)
        learnt["n_features_in_"] = len(columns.names) or None
        learnt["feature_names_in_"] = np.array(columns.names, object) if named else None
        learnt |= more | {"recipe_": data.recipe} | (model if model and certificate.passed else {})
        self.__dict__.update({name: part for name, part in learnt.items() if part is not None})
        useless = {CONSTANT, NO_BETTER} & set(certificate.notes)
        for message in useless if certificate.passed else [_why_not(certificate)]:
            warnings.warn(message, OutcomeWarning, stacklevel=3)
        return self

    def _certified(self) -> None:
        if not hasattr(self, "certificate_"):  # scikit-learn's check takes longer than a row does.
            check_is_fitted(self, "certificate_")
        if not self.certificate_.passed:
            raise NoSolutionFound(_why_not(self.certificate_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = getattr(self, "randomized", False) is True
        if self.estimator is None:
            tags.input_tags.allow_nan = tags.input_tags.string = True
        elif isinstance(self.estimator, BaseEstimator):
            inner = get_tags(self._inner()).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class Supervised(SeldonianEstimator):
    """Adds the settings that the classifier and the regressor share, and a policy lacks."""

    optimizer: Any = Spec.optimizer
    strategy: str = Spec.strategy
    safety_test: str = Spec.safety_test
    measures: Mapping[str, Measure] | None = None


def _why_not(certificate: Certificate) -> str:
    reasons = [f"{c.text}: {c.diagnosis.message}" for c in certificate.constraints if c.diagnosis]
    ending = certificate.notes if certificate.is_untrained else [_RETRIES]
    return "\n".join(["No solution found.", *reasons, *ending])
