"""fairbound verify"""

import fairbound
from fairbound.cli.app import Data, Model, command
from fairbound.cli.console import check_outputs, note, show, step, write_report
from fairbound.cli.options import Reading, Showing, Testing, setting, typed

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
