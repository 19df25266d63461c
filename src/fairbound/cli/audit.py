"""fairbound audit and fairbound monitor, the commands that judge decisions already made"""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import fairbound
from fairbound.cli.app import Data, command
from fairbound.cli.console import check_outputs, note, recorded, say, show, step, write_report
from fairbound.cli.options import Question, Reading, Showing, setting, typed
from fairbound.errors import Code

_OF_TABLES = "target", "pos_label", "sensitive", "units", "randomized"
_OF_A_BATCH = "y_true", "y_pred", "sensitive_features", "counts", "units"
_KEPT = "constraints", "pos_label", "y_range", "randomized"  # From a model, by its monitor.
_TELLING = 50  # With fewer changes down the decisions, two files may well be equal by chance.


@dataclass(frozen=True)
class Decisions:
    """What the system decided"""

    predictions: list[str] | None = setting(
        "--prediction COL",
        "The column of decisions, scores or numbers. With --randomized, the chance of the "
        "positive label, or one such option for each label.",
    )
    counts: str | None = setting("COL", "How many people each row of decisions stands for.")
    threshold: str | None = setting("X", "Scores at or above this count as high.")
    score_label: str | None = setting("LABEL", "What a high score points to. [default: --positive]")

    def read(self, data: Path, question: Question, reading: Reading) -> dict[str, Any]:
        """The arguments of `fairbound.audit`."""
        if not self.predictions or (len(self.predictions) > 1 and not question.randomized):
            message = "Give one `y_pred`. Several are chances, and need `randomized=True`."
            raise (Code.CONFLICTING_SETTINGS if self.predictions else Code.MISSING_SETTING)(message)
        settings = question.settings()
        recipe = fairbound.Recipe.of(fairbound.Spec(**settings), **question.roles(reading))
        if question.target is None and recipe.target in self.predictions:
            recipe = replace(recipe, target=None)
        hard = not (recipe.numbers or question.randomized or self.threshold is not None)
        settings.pop("task", None)
        settings["threshold"] = self.threshold
        with suppress(TypeError, ValueError):
            settings["threshold"] = float(settings["threshold"])
        meaning: dict[str, Any] = {"score_label": self.score_label, "people": self.counts}
        with step("Reading the table"):
            return settings | recipe.read_decisions(data, self.predictions, hard=hard, **meaning)


@command(
    "fairbound audit log.parquet --prediction decision --positive approved \\",
    '    --constraint "disparate_impact(race) >= 0.8"',
    "fairbound audit applicants.csv --prediction score --threshold median --min-share 0.02 \\",
    "    --sensitive sex --sensitive race --out groups.csv",
)
def audit(
    data: Data,
    question: Question,
    decisions: Decisions,
    showing: Showing,
    reading: Reading,
    out: Path | None = setting("CSV", "Write the group table."),
    min_share: float = setting("SHARE", "Leave smaller groups out of its impact ratios.", 0),
) -> int:
    """Certify or tabulate the decisions of any system.

    The system must not have been trained on these rows. Each constraint comes out certified,
    violated or inconclusive. --target is needed only where a constraint reads the true outcomes.
    With --sensitive and no constraint, this gives the group table, and --threshold may be median.
    """
    check_outputs([showing.report, out], [data, reading.metadata])
    if not (question.constraints or question.sensitive or reading.metadata):
        raise Code.MISSING_SETTING("Give `constraints` to certify, or `sensitive` for a table.")
    if question.constraints and min_share:
        raise Code.CONFLICTING_SETTINGS("`min_share` is for a table, not `constraints`.")
    for name in () if question.constraints else typed(question, but=_OF_TABLES):
        raise Code.CONFLICTING_SETTINGS(f"`{name}` needs `constraints`.")
    settings = decisions.read(data, question, reading)
    table: Any
    if question.constraints:
        with step("Testing"):
            subject = recorded(fairbound.audit(**settings), data)
        show(subject, showing)
        table = out and subject.group_table()
    else:
        with step("Counting"):
            subject = table = fairbound.group_table(min_share=min_share, **settings)
        _show_table(table, showing)
    if out and table is None:
        note(f"{out} was not written: a group table needs groups and a positive class.")
    elif out:
        fairbound.tables.write_predictions(table.reset_index(), out)
        note(f"Wrote the group table to {out}.")
    write_report(showing, subject)
    return 1 if question.constraints and not subject.passed else 0


def _show_table(table: Any, showing: Showing) -> None:
    from fairbound.report.figures import group_text

    if showing.json:
        groups = json.loads(table.reset_index().to_json(orient="records", double_precision=15))
        print(json.dumps({"groups": groups, **table.attrs}, indent=2))
    else:
        say(group_text(table))


@command(
    "fairbound monitor loans.json may.csv --model loans.model --report loans.html",
    "fairbound monitor hiring.json may.csv --prediction decision --positive hired \\",
    '    --constraint "disparate_impact(race) >= 0.8"',
    without=["inequality", "safety_test", "random_state"],
)
def monitor(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="The monitor's own JSON file.")],
    data: Data,
    question: Question,
    decisions: Decisions,
    showing: Showing,
    reading: Reading,
    model: Path | None = setting("MODEL", "Watch a saved model."),
    batch: str | None = setting("ID", "[default: the name of DATA]"),
    seed: int | None = setting("N", "Seeds the draws. [default: drawn afresh]"),
) -> int:
    """Watch a system batch after batch, and raise an alarm if it breaks a constraint.

    Give the same options each time. A batch may come first without its outcomes, and later with
    them. The exit status is 1 on an alarm only, which stays raised.
    """
    check_outputs([state, showing.report], [data, model, reading.metadata])
    if model:
        given = typed(question, but=["delta", "target", "units"]) | typed(decisions)
        for name in filter(given.get, given):
            raise Code.CONFLICTING_SETTINGS(f"`{name}` does not apply to a monitor of a `model`.")
        with step("Reading the model and the table"):
            fitted, settings = fairbound.load(model), question.settings()
            settings |= {name: getattr(fitted, name) for name in _KEPT if hasattr(fitted, name)}
            roles = {"target": question.target, "units": question.roles(reading).get("units")}
            settings |= fairbound.read_for_monitor(fitted, data, **roles, **typed(reading))
    elif decisions.predictions:
        settings = decisions.read(data, question, reading)
    else:
        raise Code.MISSING_SETTING("Give the `model` to watch, or `y_pred` with `constraints`.")
    rows = {name: settings.pop(name, None) for name in _OF_A_BATCH}
    if rows["counts"] is not None:  # Counting has lost the order, by which a repeat is known.
        names = decisions.predictions or ()
        decided = fairbound.tables.read_table(data, only=names, verbatim=names, **reading.options())
        if decided.ne(decided.shift()).to_numpy().sum() > _TELLING:
            with data.open("rb") as file:
                rows["fingerprint"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    watching = fairbound.Monitor(settings.pop("constraints", ()), random_state=seed, **settings)
    with step("Testing"), watching.stored(state):
        status = watching.update(**rows, batch=batch or data.name)
    show(status, showing)
    write_report(showing, status)
    return int(status.alarm)
