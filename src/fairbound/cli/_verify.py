"""fairbound verify"""

import contextvars
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairbound.cli._console import note, step
from fairbound.cli._options import Reading, Showing, Testing
from fairbound.cli._recipe import Cases, Recipe, prepare
from fairbound.cli._showing import check_outputs, show, write_report
from fairbound.cli._wording import as_typed
from fairbound.estimators.verification import Mismatch, verify
from fairbound.persistence import load
from fairbound.tables import Dialect, Unreadable, read_metadata
from fairbound.tables._sources import DECLARED

_ANOTHER_TABLE = "This is not the table that the model was fitted on"
_OTHER_ROWS = "To test the model on other rows, use predict and audit."
_FROM_PYTHON = (
    "The model was fitted in Python. If its labels or columns were computed there, or read "
    "differently, verify it in Python."
)


def run(path: Path, data: Path, testing: Testing, showing: Showing, reading: Reading) -> int:
    check_outputs([showing.report], [path, data, testing.safety, testing.split, reading.metadata])
    with step("Reading the model and the table"):
        model = load(path)
        recipe = _recipe(model, testing, reading)
        try:
            context = contextvars.copy_context()
            context.run(DECLARED.set, model.certificate_.format > 1)
            cases = context.run(_cases, model, recipe, data, testing)
        except Unreadable:
            raise
        except ValueError as error:
            return _refuse(f"{_ANOTHER_TABLE}. {error}")
    if cases.recipe.fingerprint != recipe.fingerprint:
        advice = _OTHER_ROWS if hasattr(model, "recipe_") else _FROM_PYTHON
        return _refuse(
            f"{_ANOTHER_TABLE}: a value, a column or the order of the rows differs. {advice}"
        )
    try:
        with step("Redoing the safety test"):
            certificate = cases.call(verify, model)
    except Mismatch as mismatch:
        return _refuse(str(mismatch))
    show(certificate, showing)
    note("\nVerified: this model and this table give the certificate that was saved.")
    write_report(model, showing, cases)
    return 0 if certificate.passed else 1


def _recipe(model: Any, testing: Testing, reading: Reading) -> Recipe:
    """The model's recipe, with any reading options that were typed now."""
    recipe = Recipe.of(model)
    if recipe.roles.target is None:
        raise ValueError(
            "This model was fitted in Python on labels with no name, so its target cannot be "
            "found in a file. Verify it in Python."
        )
    if recipe.split_by not in (None, testing.typed):
        raise ValueError(f"This model was fitted with {recipe.split_by}. Give that file here too.")
    metadata = recipe.metadata if reading.metadata is None else read_metadata(reading.metadata)
    dialect = vars(Dialect(**recipe.dialect | reading.dialect()))
    return replace(recipe, dialect=dialect, metadata=metadata)


def _cases(model: Any, recipe: Recipe, data: Path, testing: Testing) -> Cases:
    """The table as `fit` got it. Python may have passed some columns, and labels of any type."""
    split = {"seed": model.certificate_.seed, "share": model.safety_fraction}
    if hasattr(model, "recipe_"):
        return prepare(recipe, data, testing, **split)
    names = model.columns_.names if model.columns_.framed else None
    cases = prepare(recipe, data, testing, only=names and list(map(str, names)), **split)
    if recipe.roles.regression:
        return cases
    labels = {str(label).casefold(): label for label in model.classes_.tolist()}
    return replace(cases, y=cases.y.map(lambda label: labels.get(str(label).casefold(), label)))


def _refuse(reason: str) -> int:
    note(f"NOT VERIFIED. {as_typed(reason)}")
    return 1
