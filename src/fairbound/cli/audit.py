"""fairbound audit"""

# ruff: noqa: RUF009 (A setting is a dataclass field.)
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import fairbound
from fairbound.cli.app import Data, command
from fairbound.cli.console import check_outputs, note, recorded, say, show, step, write_report
from fairbound.cli.options import Question, Reading, Showing, option, setting, typed

_OF_TABLES = "target", "pos_label", "sensitive", "units", "randomized"


@dataclass(frozen=True, kw_only=True)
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
            code = fairbound.Code
            raise (code.CONFLICTING_SETTINGS if self.predictions else code.MISSING_SETTING)(message)
        settings = question.settings()
        recipe = fairbound.Recipe.of(fairbound.Spec(**settings), **question.roles(reading))
        if question.target is None and recipe.target in self.predictions:
            recipe = replace(recipe, target=None)
        hard = not (recipe.numbers or question.randomized or self.threshold is not None)
        settings.pop("task", None)
        settings["threshold"] = self.threshold
        with suppress(TypeError, ValueError):
            settings["threshold"] = float(settings["threshold"])
        with step("Reading the table"):
            return settings | recipe.read_decisions(
                data, self.predictions, hard=hard, score_label=self.score_label, people=self.counts
            )


@command(
    "fairbound audit log.parquet --prediction decision --positive approved \\",
    '    --constraint "disparate_impact(race) >= 0.8"',
    "fairbound audit scores.csv --target repaid --prediction score --threshold 0.5 --json \\",
    '    --constraint "equalized_odds(sex) <= 0.1"',
    "fairbound audit applicants.csv --prediction score --threshold median --min-share 0.02 \\",
    "    --sensitive sex --sensitive race --out groups.csv",
)
def audit(
    data: Data,
    question: Question,
    decisions: Decisions,
    showing: Showing,
    reading: Reading,
    out: Annotated[Path | None, option("--out", "CSV", "Write the group table.")] = None,
    min_share: Annotated[
        float, option("--min-share", "SHARE", "Leave smaller groups out of its impact ratios.")
    ] = 0,
) -> int:
    """Certify or tabulate the decisions of any system.

    The system must not have been trained on these rows. Each constraint comes out certified,
    violated or inconclusive. --target is needed only where a constraint reads the true outcomes.
    With --sensitive and no constraint, this gives the group table, and --threshold may be median.
    """
    check_outputs([showing.report, out], [data, reading.metadata])
    if not (question.constraints or question.sensitive or reading.metadata):
        message = "Give `constraints` to certify, or `sensitive` for the group table."
        raise fairbound.Code.MISSING_SETTING(message)
    if question.constraints and min_share:
        raise fairbound.Code.CONFLICTING_SETTINGS("`min_share` is for a table, not `constraints`.")
    for name in () if question.constraints else typed(question, but=_OF_TABLES):
        raise fairbound.Code.CONFLICTING_SETTINGS(f"`{name}` needs `constraints`.")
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
