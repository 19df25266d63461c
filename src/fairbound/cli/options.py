"""The options, in the groups that commands share and that --help shows."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

import fairbound


def setting(usage: str, text: str, default: Any = None) -> Any:
    """An option. Its `usage` is any name other than its parameter's, and then its value's name."""
    names = [word for word in usage.split() if word.startswith("--")]
    value = usage.removeprefix("".join(names)).strip()
    return typer.Option(default, *names, metavar=value or None, help=text)


def typed(options: Any, *, but: Collection[str] = ()) -> dict[str, Any]:
    """The options of a group that were given. The library has the defaults for the rest."""
    given = vars(options).items()
    return {name: value for name, value in given if name not in but and value not in (None, [])}


@dataclass(frozen=True)
class Question:
    """What to certify"""

    constraints: list[str] | None = setting(
        "--constraint TEXT", 'Such as "demographic_parity(sex) <= 0.1". Repeatable.'
    )
    target: str | None = setting("COL", "The column of true outcomes.")
    pos_label: str | None = setting(
        "--positive LABEL",
        'The positive label, or a condition such as ">= 3". Required for disparate_impact and '
        "equal_opportunity, where it is the favourable outcome.",
    )
    sensitive: list[str] | None = setting("COL", "Sensitive, as those in constraints. Repeatable.")
    units: str | None = setting(
        "--unit COL", "Each person's id, if some have several rows. Or none, to skip that check."
    )
    delta: list[float] | None = setting(
        "P", "The allowed chance of a false certificate, once or per constraint. [default: 0.05]"
    )
    task: str | None = setting("NAME", "classification or regression. [default: by the measures]")
    y_range: tuple[float, float] | None = setting("LOW HIGH", "Limits that a numeric target keeps.")
    randomized: bool = setting("", "Decisions are drawn from probabilities.", False)
    inequality: str | None = setting("NAME", "auto, gaffke, betting, bernstein, hoeffding, t-test.")
    safety_test: str | None = setting("NAME", "joint, or else classic, which needs more rows.")
    random_state: int | None = setting("--seed N", "Seeds the shuffle, with the data. [default: 0]")

    def settings(self) -> dict[str, Any]:
        """The fields of `Spec`."""
        settings = typed(self, but=("target", "sensitive", "units"))
        return settings | ({"delta": self.delta[0]} if self.delta and len(self.delta) == 1 else {})

    def roles(self, reading: "Reading") -> dict[str, Any]:
        """The arguments of `Recipe.of`."""
        roles: dict[str, Any] = {"target": self.target, "sensitive": self.sensitive or ()}
        roles |= {"units": None if self.units == "none" else self.units} if self.units else {}
        return roles | reading.options()


@dataclass(frozen=True)
class Training:
    """How to train"""

    model: str = setting(
        "NAME", "boosted, scorecard, tree, forest, logistic, linear, lightgbm, xgboost.", "boosted"
    )
    settings: list[str] | None = setting("--set KEY=VALUE", "Such as max_depth=8. Repeatable.")
    minimize: str | None = setting(
        "TEXT", 'The objective, such as "5*FN + FP". [default: ERR or Mean_Squared_Error]'
    )
    drop: list[str] | None = setting("COL", "Leave a column out, with the same split. Repeatable.")
    allow: list[str] | None = setting("COL", "Use a column that would be withheld. Repeatable.")
    group_blind: bool = setting(
        "--group-blind/--no-group-blind", "Withhold sensitive columns and their recodings.", True
    )
    optimizer: str | None = setting("NAME", "auto, or else threshold (one cut-off) or kkt.")
    strategy: str | None = setting("NAME", "sequence, or else doubled or two-term.")
    safety_fraction: str | None = setting("SHARE", "The rows kept to test. [default: auto]")
    out: Path | None = setting("MODEL", "Save the model, if it is certified.")
    dry_run: bool = setting("", "Forecast the outcome from the training rows alone.", False)
    alternatives: bool = setting("", "With --dry-run, compare other models and rules.", False)


@dataclass(frozen=True)
class Logged:
    """What the log holds"""

    actions: str | None = setting("--action COL", "The action that was taken.")
    rewards: list[str] | None = setting("--reward COL", "Repeatable. The first is maximized.")
    reward_range: tuple[float, float] | None = setting("LOW HIGH", "What one step could ever give.")
    propensities: list[str] | None = setting(
        "--propensity COL",
        "The chance of the action taken, as a column or a number. Or one option for each action, "
        "with columns named after them.",
    )
    episodes: str | None = setting("--episode COL", "Each row's episode, if rows are steps.")
    discount: float | None = setting("G", "What a reward one step later is worth. [default: 1]")
    horizon: int | None = setting("N", "The most steps of an episode that count.")


@dataclass(frozen=True)
class Testing:
    """Which rows to test on (by default, a random share)"""

    safety: Path | None = setting("FILE", "A separate table of safety rows.")
    split: Path | None = setting("JSON", "Those of a forecast, as fit --dry-run --json printed it.")


@dataclass(frozen=True)
class Reading:
    """How to read the table (an ordinary file needs none of these)"""

    metadata: Path | None = setting("FILE", "Seldonian Toolkit JSON, for a file with no header.")
    encoding: str | None = setting("NAME", "Such as cp1252, for text that is not UTF-8.")
    separator: str | None = setting("CHAR", "One character, or tab.")
    decimal: str | None = setting("MARK", "The decimal mark, for numbers such as 1,234.")
    date_format: str | None = setting("FORMAT", "Such as %d/%m/%y, for 01/02/24.")
    sheet: str | None = setting("NAME", "The sheet of a workbook.")
    header_line: int | None = setting("N", "The line that holds the column names.")
    missing: list[str] | None = setting("TEXT", "Another way to write a missing value. Repeatable.")
    categories: list[str] | None = setting("COL", "Labels that look like numbers. Repeatable.")

    def options(self) -> dict[str, Any]:
        """As the readers of tables take them."""
        dialect = fairbound.tables.Dialect(**typed(self, but=["metadata"]))
        return {"metadata": self.metadata, "dialect": dialect}


@dataclass(frozen=True)
class Showing:
    """What to show"""

    report: Path | None = setting("HTML", "Write a report, as one self-contained page.")
    json: bool = setting("", "Print only the result, as JSON.", False)

    def __post_init__(self) -> None:
        if self.report and self.report.suffix.lower() in (".pdf", ".png", ".svg", ".json", ".docx"):
            message = f"--report writes a web page, and not {self.report.suffix}. Use .html."
            raise fairbound.Code.BAD_OUTPUT(f"{message} A browser prints the page to PDF.")
