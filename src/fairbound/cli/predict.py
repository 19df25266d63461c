"""fairbound predict, verify and export, the commands that read a saved model"""

import sys
from pathlib import Path
from typing import Any

import fairbound
from fairbound.cli.app import Data, Model, command
from fairbound.cli.console import check_outputs, note, show, step, write_report
from fairbound.cli.options import Reading, Showing, Testing, setting, typed
from fairbound.errors import Code, check_whole
from fairbound.words import counted, listing, printable


@command(
    "fairbound predict loans.model applicants.csv",
    "fairbound predict loans.model applicants.xlsx --keep id --scores --out decisions.csv",
)
def predict(
    path: Model,
    data: Data,
    reading: Reading,
    out: Path | None = setting("FILE", "Write here, and not to standard output."),
    scores: bool = setting("", "Add the scores behind decisions. They are not certified.", False),
    keep: list[str] | None = setting("COL", "Copy a column of DATA. Repeatable."),
    reasons: int = setting("N", "Add the columns that hurt each unfavourable decision most.", 0),
    favourable: str | None = setting("LABEL", "What needs no reason. [default: --positive]"),
) -> int:
    """Apply a certified model to a table.

    Writes CSV with a row for each row of DATA, in order. Its last column is the prediction.
    """
    import pandas as pd

    check_outputs([out], [path, data, reading.metadata])
    if out is not None and out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise Code.BAD_OUTPUT(f"Predictions are CSV, so --out cannot end in {out.suffix}.")
    with step("Reading the model and the table"):
        model = fairbound.load(path, light=True)
        if model.certificate_.constraints and not model.certificate_.passed:
            note(f"The model in {path} was not certified, so it makes no predictions.")
            return 1
        if scores and not hasattr(model, "classes_"):
            raise Code.CONFLICTING_SETTINGS("--scores is for classes. This model gives a number.")
        X = fairbound.read_for_predict(model, data, **typed(reading))
        parts = [_kept(data, reading, keep)] if keep else []
    with step(f"Predicting {len(X):,} rows"):
        parts += [pd.DataFrame(_scores(model, X))] if scores else []
        decided = pd.DataFrame({"prediction": model.predict(X)})
        if reasons:
            written = _kept(data, reading, list(model.certificate_.columns_used))
            parts.append(_reasons(model, X, written, decided.prediction, reasons, favourable))
        result = pd.concat([*parts, decided], axis=1)
    if result.columns.has_duplicates:
        clash = listing(result.columns[result.columns.duplicated()])
        raise Code.BAD_OUTPUT(f"The output has its own column {clash}. Rename the one to --keep.")
    if out is None and sys.stdout.isatty():
        result = result.map(lambda cell: printable(cell) if isinstance(cell, str) else cell)
        result = result.rename(columns=printable)
    fairbound.tables.write_predictions(result, out)
    if out is not None:
        note(f"Wrote {counted(len(result), 'prediction')} to {out}.")
    return 0


def _kept(data: Path, reading: Reading, names: list[str]) -> Any:
    kept = fairbound.tables.read_table(data, only=names, verbatim=names, **reading.options())
    return kept[list(dict.fromkeys(names))]


def _reasons(model: Any, X: Any, written: Any, decided: Any, most: int, favourable: Any) -> Any:
    """For each unfavourable decision, the columns that count most against it, as written."""
    import numpy as np
    import pandas as pd

    check_whole("reasons", most, most=100)
    if not hasattr(model, "classes_"):
        raise Code.CONFLICTING_SETTINGS("`reasons` are for decisions, and not numbers.")
    if favourable is None and model.pos_label is None:
        choices = listing(model.classes_.tolist())
        message = f"`favourable` must name the decision that needs no reason: {choices}."
        raise Code.MISSING_SETTING(message)
    typed = model.certificate_.positive if favourable is None else favourable
    label = fairbound.tables.labels_from(pd.Series(model.classes_, name="prediction"), typed)[1]
    rows = np.flatnonzero(decided != label)
    found = np.full((len(X), most), "", object)
    if len(rows):
        parts = model.explain(X.iloc[rows], label=label).to_numpy()
        values = written.iloc[rows].astype(object).fillna("(missing)").to_numpy()
        for place, worst in enumerate(np.argsort(parts, axis=1, kind="stable").T[:most]):
            for at in np.flatnonzero(parts[np.arange(len(rows)), worst] < -1e-12):
                found[rows[at], place] = f"{written.columns[worst[at]]} = {values[at, worst[at]]}"
    return pd.DataFrame(found, columns=[f"reason_{place + 1}" for place in range(most)])


def _scores(model: Any, X: Any) -> Any:
    """A higher score favours the label in its column's name. Two labels share one column."""
    labels, columns = [str(label) for label in model.classes_], {}
    if hasattr(model, "decision_function"):  # A policy has only chances.
        scores, first = model.decision_function(X), model.certificate_.positive == labels[0]
        named = labels if scores.ndim == 2 else [labels[0 if first else 1]]
        scores = scores.T if scores.ndim == 2 else [-scores if first else scores]
        columns = {f"score_{label}": score for label, score in zip(named, scores, strict=True)}
    if model.randomized:
        chances = model.predict_proba(X)
        columns |= {f"chance_{label}": chances[:, i] for i, label in enumerate(labels)}
    return columns


_OTHER_ROWS = "To test the model on other rows, use predict and audit."
_FROM_PYTHON = (
    "The model was fitted in Python. If its labels or columns were computed there, or read "
    "differently, verify it in Python."
)


@command("fairbound verify loans.model loans.csv --report loans.html")
def verify(
    path: Model,
    table: Data,
    testing: Testing,
    showing: Showing,
    reading: Reading,
    units: str | None = setting("--unit COL", "The units' column, if the model does not name it."),
) -> int:
    """Recheck a model's certificate.

    Redoes the safety test on the table that the model was fitted on, read as it was then, and
    fails if either differs. For later data, use audit.
    """
    check_outputs([showing.report], [path, table, testing.safety, testing.split, reading.metadata])
    try:
        with step("Reading the model and the table"):
            model = fairbound.load(path)
            given = typed(testing) | typed(reading) | {"units": None if units == "none" else units}
            data = fairbound.read_for_verify(model, table, **given)
        with step("Redoing the safety test"):
            certificate = fairbound.verify(model, data)
    except fairbound.Mismatch as mismatch:
        advice = _OTHER_ROWS if hasattr(model, "recipe_") else _FROM_PYTHON
        note(f"NOT VERIFIED. {mismatch} {advice}")
        return 1
    show(certificate, showing)
    note("\nVerified: this model and this table give the certificate that was saved.")
    write_report(showing, model, data)
    return 0


@command("fairbound export loans.model --out loans.onnx")
def export(path: Model, out: Path = setting("FILE", "The file to write.", ...)) -> int:
    """Write a certified model as an ONNX file.

    It holds the whole rule, from columns to decision, and runs with ONNX Runtime alone.
    """
    check_outputs([out], [path])
    with step("Exporting the model"):
        fairbound.load(path, light=True).export(out)
    note(f"Wrote the model to {out}.")
    return 0
