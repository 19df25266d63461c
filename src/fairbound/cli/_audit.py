"""fairbound audit"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairbound.auditing import audit
from fairbound.cli._console import step
from fairbound.cli._options import Question, Reading, Showing
from fairbound.cli._roles import Roles, settle_roles
from fairbound.cli._showing import check_outputs, show, write_report
from fairbound.inputs.scores import labels_named
from fairbound.tables import (
    Dialect,
    count_rows,
    is_condition,
    labels_from,
    numbers_from,
    read_cases,
    read_metadata,
    respelled,
)


def run(
    data: Path,
    question: Question,
    showing: Showing,
    reading: Reading,
    *,
    predictions: list[str],
    threshold: float | None,
    score_label: str | None,
) -> int:
    check_outputs([showing.report], [data, reading.metadata])
    metadata = None if reading.metadata is None else read_metadata(reading.metadata)
    roles = settle_roles(question, metadata)
    if question.target is None and roles.target in predictions:
        roles = replace(roles, target=None)
    if len(predictions) > 1 and not question.randomized:
        raise ValueError("Give one --prediction. Several are chances, and need --randomized.")
    hard = not (roles.regression or question.randomized or threshold is not None)
    options: dict[str, Any] = {"metadata": metadata, "dialect": Dialect(**reading.dialect())}
    with step("Reading the table"), roles.pointing():
        table, counts = (_count if hard else _load)(data, roles, predictions, options)
    with step("Testing"):
        truth, decided, positive = _outcomes(table, roles, predictions, hard=hard)
        if score_label is not None and truth is not None:
            score_label = labels_from(truth, score_label)[1]  # type: ignore[assignment]
        certificate = audit(
            truth,
            decided,
            sensitive_features=_sensitive(table, roles),
            pos_label=positive,
            y_range=question.y_range,
            threshold=threshold,
            score_label=score_label,
            randomized=question.randomized,
            counts=counts,
            **question.settings(),
        )
    show(certificate, showing)
    write_report(certificate, showing)
    return 0 if certificate.passed else 1


def _count(
    data: Path, roles: Roles, predictions: list[str], options: dict[str, Any]
) -> tuple[pd.DataFrame, Any]:
    """Hard decisions, counted by DuckDB so that memory does not grow with the rows."""
    compared = predictions if roles.target is None and is_condition(roles.positive) else []
    columns = [*roles.labels, *roles.amounts, *predictions]
    return count_rows(data, columns, amounts=[*roles.amounts, *compared], complete=True, **options)


def _load(
    data: Path, roles: Roles, predictions: list[str], options: dict[str, Any]
) -> tuple[pd.DataFrame, None]:
    amounts, labels = [*roles.amounts, *predictions], roles.labels
    _, table = read_cases(data, labels=labels, amounts=amounts, unused=labels, only=(), **options)
    return table, None


def _sensitive(table: pd.DataFrame, roles: Roles) -> dict[str, Any]:
    """Columns that make no group are not read, but count where `TPR(F)` needs there to be one."""
    blank = pd.Series(0, index=table.index, dtype="int8")
    return {name: table.get(name, blank) for name in roles.sensitive}


def _outcomes(
    table: pd.DataFrame, roles: Roles, predictions: list[str], *, hard: bool
) -> tuple[Any, Any, object]:
    """The true outcomes, the predictions and the positive label."""
    decided: Any = table[predictions[0]]
    if not hard:
        numbers = pd.DataFrame({name: numbers_from(table[name]) for name in predictions})
        decided = numbers if len(predictions) > 1 else numbers[predictions[0]]
    if roles.target is None:
        if hard:
            return None, *labels_from(decided, roles.positive)
        return None, decided, roles.positive
    if roles.regression:
        return numbers_from(table[roles.target]), decided, None
    truth = table[roles.target]
    if hard and not is_condition(roles.positive):
        # Outcomes and decisions come from different systems. --positive may follow either.
        if (truth == roles.positive).any():
            decided = respelled(decided, like=truth)
        else:
            truth = respelled(truth, like=decided)
    truth, positive = labels_from(truth, roles.positive)
    if len(predictions) > 1 and not any(
        labels_named(n, truth.unique().tolist()) for n in predictions
    ):
        decided = decided.to_numpy()  # No name is about a label, so the order as typed counts.
    return truth, decided, positive
