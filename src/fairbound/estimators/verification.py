"""Redo the safety test of a fitted model on its original table."""

import copy
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from fairbound._words import listing
from fairbound.estimators.base import SeldonianEstimator
from fairbound.estimators.job import Job
from fairbound.estimators.trial import LITTLE_BETTER, UPSET, Trial
from fairbound.safety.certificate import Certificate

_WORDING = ("meaning", "assumptions", "notes")  # Another release may word these differently.
_MOST_SHOWN = 5
_FIRST_LOOK = 1000  # Rows that show whether the model can read the table at all.


class Mismatch(ValueError):
    """The table, the model and the certificate do not belong together."""


def verify(
    model: SeldonianEstimator,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    safety_rows: Any = None,
) -> Certificate:
    """Redo the safety test of a model's rule, and compare the outcome with its certificate.

    Nothing is trained and no attempt is spent: it is the same test of the same rule on the same
    rows. It cannot show that those rows were kept from training.

    Parameters
    ----------
    model : SeldonianClassifier or SeldonianRegressor
        Fitted, or loaded from a file. It is left as it is.
    X, y, sensitive_features, safety_rows
        As they were given to `fit`.

    Returns
    -------
    Certificate
        The one that the test gives now.

    Raises
    ------
    Mismatch
        Naming what differs: the table, or the model's rule, settings or certificate. Also if the
        model was never certified.

    Examples
    --------
    >>> from fairbound.estimators import SeldonianClassifier
    >>> X, y = pd.DataFrame({"score": [0, 1] * 200}), ["no", "yes"] * 200
    >>> model = SeldonianClassifier(constraints="ERR <= 0.2").fit(X, y)
    >>> verify(model, X, y).passed
    True
    """
    check_is_fitted(model, "certificate_")
    saved = model.certificate_
    if not saved.passed or not saved.constraints or not hasattr(model, "rule_"):
        raise Mismatch("The model was not certified, so there is nothing to verify.")
    if model.random_state is None:
        model = copy.copy(model).set_params(random_state=saved.seed)
    if isinstance(X, pd.DataFrame):
        _check_names(model.columns_.names, tuple(X.columns))
    try:
        job = model._job(X, y, sensitive_features, safety_rows)
    except ValueError as error:
        raise Mismatch(f"The table does not suit the model's settings. {error}") from error
    if not job.problem.plans:
        raise Mismatch("The model's settings have no constraints, and its certificate has.")
    _check_table(model, job)
    redone = _redo(model, job)
    same_release = saved.versions.get("fairbound") == redone.versions["fairbound"]
    skipped = ("versions", *(() if same_release else _WORDING))
    if saved.format == 1:  # Its best constant did not have to meet the constraints.
        skipped += ("format", "constant", *_WORDING)
    before, after = dataclasses.asdict(saved), dataclasses.asdict(redone)
    found = list(_differences(before, after, "certificate", skipped))
    if found:
        raise Mismatch(_report(found))
    return redone


def _check_names(fitted: tuple[Any, ...], given: tuple[Any, ...]) -> None:
    """The fingerprint leaves out the names of columns, and their order."""
    if fitted == given:
        return
    causes = []
    if missing := [name for name in fitted if name not in given]:
        causes.append(f"it lacks {listing(missing)}")
    if extra := [name for name in given if name not in fitted]:
        causes.append(f"it also has {listing(extra)}")
    detail = ", and ".join(causes) or f"their order was {listing(fitted)}"
    raise Mismatch(f"The table's columns differ from those that the model was fitted on: {detail}.")


def _check_table(model: SeldonianEstimator, job: Job) -> None:
    saved = model.certificate_
    if job.problem.rows != saved.rows:
        raise Mismatch(
            f"The table has {job.problem.rows:,} rows, and the certificate is for {saved.rows:,}."
        )
    if job.seed.fingerprint != saved.fingerprint:
        raise Mismatch(
            "The table's fingerprint differs from the certificate's: a cell, a label, a sensitive "
            "column or the order of the rows has changed."
        )
    labels = job.problem.target.classes
    if labels is not None and list(labels) != model.classes_.tolist():
        raise Mismatch(
            f"The table's labels are {listing(labels)}, and the model's are "
            f"{listing(model.classes_.tolist())}."
        )
    if job.columns != model.columns_:
        raise Mismatch(
            f"The model reads the columns {listing(model.columns_.labels(used=True))}, and this "
            f"table and its settings give {listing(job.columns.labels(used=True))}."
        )


def _redo(model: SeldonianEstimator, job: Job) -> Certificate:
    try:
        model.reader_.read(job.features(job.safety[:_FIRST_LOOK]))
    except (TypeError, ValueError) as error:
        raise Mismatch(f"The model cannot read the table. {error}") from error
    bounded, notes = model.strategy != "sequence", tuple(model._notes(job))
    trial = Trial(job, model.reader_)
    redone = trial.certify([model.rule_], model.rule_, bounded=bounded, notes=notes)[1]
    # The unconstrained rule is not kept, so what describes the model against it is carried over.
    plain = getattr(model.certificate_.performance, "plain", None)
    assert redone.performance is not None
    performance = dataclasses.replace(redone.performance, plain=plain)
    carried, saved = (LITTLE_BETTER, UPSET), model.certificate_.notes
    alike = {*saved, *carried} == {*redone.notes, *carried}
    return dataclasses.replace(
        redone, performance=performance, notes=saved if alike else redone.notes
    )


def _differences(saved: Any, redone: Any, name: str, skipped: tuple[str, ...]) -> Iterator[str]:
    if isinstance(saved, Mapping) and isinstance(redone, Mapping):
        for key in (key for key in redone if key not in skipped):
            yield from _differences(saved.get(key), redone[key], f"{name}.{key}", skipped)
    elif isinstance(saved, tuple) and isinstance(redone, tuple):
        if len(saved) != len(redone):
            yield f"{name} has {len(saved)} entries, and the test gives {len(redone)}"
        for index, pair in enumerate(zip(saved, redone, strict=False)):
            yield from _differences(pair[0], pair[1], f"{name}[{index}]", skipped)
    elif not _same(saved, redone):
        yield f"{name} is {saved!r}, and the test gives {redone!r}"


def _same(saved: Any, redone: Any) -> bool:
    if isinstance(saved, float) and isinstance(redone, float):
        # Sums round differently from one machine to the next.
        return math.isclose(saved, redone, rel_tol=1e-7, abs_tol=1e-10)
    return bool(saved == redone)


def _report(found: list[str]) -> str:
    lines = [f"- {difference}" for difference in found[:_MOST_SHOWN]]
    if len(found) > _MOST_SHOWN:
        lines.append(f"- and {len(found) - _MOST_SHOWN} more")
    causes = (
        "The model's rule, its settings or its certificate changed, columns or labels of the "
        "table were swapped, or safety_rows is not what the fit was given."
    )
    return "\n".join(["The safety test does not give the model's certificate.", *lines, causes])
