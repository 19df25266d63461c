"""fairbound monitor"""

import hashlib
from pathlib import Path
from typing import Annotated, Any

import typer

import fairbound
from fairbound.cli.app import Data, command
from fairbound.cli.audit import Decisions
from fairbound.cli.console import check_outputs, show, step, write_report
from fairbound.cli.options import Question, Reading, Showing, option, typed

_OF_A_BATCH = "y_true", "y_pred", "sensitive_features", "counts", "units"
_TELLING = 50  # With fewer changes down the decisions, two files may well be equal by chance.


@command(
    "fairbound monitor loans.json may.csv --model loans.model --report loans.html",
    "fairbound monitor hiring.json may.csv --prediction decision --positive hired \\",
    '    --constraint "disparate_impact(race) >= 0.8"',
)
def monitor(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="The monitor's own JSON file.")],
    data: Data,
    question: Question,
    decisions: Decisions,
    showing: Showing,
    reading: Reading,
    model: Annotated[Path | None, option("--model", "MODEL", "Watch a saved model.")] = None,
    batch: Annotated[str | None, option("--batch", "ID", "[default: the name of DATA]")] = None,
) -> int:
    """Watch a system batch after batch, and raise an alarm if it breaks a constraint.

    Give the same options each time. A batch may come first without its outcomes, and later with
    them. The exit status is 1 on an alarm only, which stays raised.
    """
    check_outputs([state, showing.report], [data, model, reading.metadata])
    given = typed(question, but=["delta", "random_state", "target", "units"]) | typed(decisions)
    for name in given if model else given.keys() & {"inequality", "safety_test"}:
        if given[name]:
            message = f"`{name}` does not apply to a monitor{' of a `model`' * bool(model)}."
            raise fairbound.Code.CONFLICTING_SETTINGS(message)
    with step("Reading the model and the table"):
        settings: dict[str, Any] = question.settings()
        if model:
            fitted = fairbound.load(model)
            kept = "constraints", "pos_label", "y_range", "randomized"
            settings |= {name: getattr(fitted, name) for name in kept if hasattr(fitted, name)}
            roles = {"target": question.target, "units": question.roles(reading).get("units")}
            settings |= fairbound.read_for_monitor(fitted, data, **roles, **typed(reading))
    settings = settings if model else decisions.read(data, question, reading)
    rows = {name: settings.pop(name, None) for name in _OF_A_BATCH}
    if rows["counts"] is not None:  # Counting has lost the order, by which a repeat is known.
        options: dict[str, Any] = {"metadata": reading.metadata, "dialect": reading.dialect()}
        names = decisions.predictions or ()
        decided = fairbound.tables.read_table(data, only=names, verbatim=names, **options)
        if decided.ne(decided.shift()).to_numpy().sum() > _TELLING:
            with data.open("rb") as file:
                rows["fingerprint"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    watching = fairbound.Monitor(settings.pop("constraints", ()), **settings)
    with step("Testing"), watching.stored(state):
        status = watching.update(**rows, batch=batch or data.name)
    show(status, showing)
    write_report(showing, status)
    return int(status.alarm)
