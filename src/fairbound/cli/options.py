"""The options, in the groups that commands share and that --help shows."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import fairbound


def option(name: str, value: str | None, text: str) -> Any:
    """An option `name` that takes a `value`, or else is a flag."""
    return typer.Option(name, metavar=value, help=text)


def typed(options: Any, *, but: Collection[str] = ()) -> dict[str, Any]:
    """The options of a group that were given. The library has the defaults for the rest."""
    given = vars(options).items()
    return {name: value for name, value in given if name not in but and value not in (None, [])}


@dataclass(frozen=True, kw_only=True)
class Question:
    """What to certify"""

    constraints: Annotated[
        list[str] | None,
        option("--constraint", "TEXT", 'Such as "demographic_parity(sex) <= 0.1". Repeatable.'),
    ] = None
    target: Annotated[str | None, option("--target", "COL", "The column of true outcomes.")] = None
    pos_label: Annotated[
        str | None,
        option(
            "--positive",
            "LABEL",
            'The positive label, or a condition such as ">= 3". Required for disparate_impact and '
            "equal_opportunity, where it is the favourable outcome.",
        ),
    ] = None
    sensitive: Annotated[
        list[str] | None,
        option("--sensitive", "COL", "Sensitive, like the columns in constraints. Repeatable."),
    ] = None
    units: Annotated[
        str | None,
        option(
            "--unit",
            "COL",
            "The column that names each person, where some have several rows. A fit refuses a "
            "table that seems to need it, unless this is none.",
        ),
    ] = None
    delta: Annotated[
        list[float] | None,
        option(
            "--delta",
            "P",
            "The allowed chance of a false certificate, once or for each constraint. "
            "[default: 0.05]",
        ),
    ] = None
    task: Annotated[
        str | None,
        option("--task", "NAME", "classification or regression. By default, as the measures show."),
    ] = None
    y_range: Annotated[
        tuple[float, float] | None,
        option("--y-range", "LOW HIGH", "For regression, the limits that the target always keeps."),
    ] = None
    randomized: Annotated[
        bool, option("--randomized", None, "Decisions are drawn from probabilities.")
    ] = False
    inequality: Annotated[
        str | None,
        option(
            "--inequality", "NAME", "auto, or else gaffke, betting, bernstein, hoeffding, t-test."
        ),
    ] = None
    safety_test: Annotated[
        str | None,
        option("--safety-test", "NAME", "joint, or else classic, which needs more rows."),
    ] = None
    random_state: Annotated[
        int | None, option("--seed", "N", "Seeds the shuffle, with the data. [default: 0]")
    ] = None

    def settings(self) -> dict[str, Any]:
        """The fields of `Spec`."""
        settings = typed(self, but=("target", "sensitive", "units"))
        return settings | ({"delta": self.delta[0]} if self.delta and len(self.delta) == 1 else {})

    def roles(self, reading: "Reading") -> dict[str, Any]:
        """The arguments of `Recipe.of`."""
        roles: dict[str, Any] = {"target": self.target, "sensitive": self.sensitive or ()}
        roles |= {"units": None if self.units == "none" else self.units} if self.units else {}
        return roles | {"metadata": reading.metadata, "dialect": reading.dialect()}


@dataclass(frozen=True, kw_only=True)
class Training:
    """How to train"""

    model: Annotated[
        str, option("--model", "NAME", "boosted, scorecard, tree, forest, or logistic (or linear).")
    ] = "boosted"
    settings: Annotated[
        list[str] | None,
        option("--set", "KEY=VALUE", "A model setting, such as max_depth=8. Repeatable."),
    ] = None
    minimize: Annotated[
        str | None,
        option(
            "--minimize",
            "TEXT",
            'The objective, such as "5*FN + FP". [default: ERR or Mean_Squared_Error]',
        ),
    ] = None
    drop: Annotated[
        list[str] | None,
        option("--drop", "COL", "Leave a column out. The split stays as it is. Repeatable."),
    ] = None
    allow: Annotated[
        list[str] | None,
        option("--allow", "COL", "Use a column that would be withheld by default. Repeatable."),
    ] = None
    group_blind: Annotated[
        bool,
        option(
            "--group-blind/--no-group-blind",
            None,
            "Withhold sensitive columns, and their recodings, from the model.",
        ),
    ] = True
    optimizer: Annotated[
        str | None, option("--optimizer", "NAME", "auto, or else threshold (one cut-off) or kkt.")
    ] = None
    strategy: Annotated[
        str | None, option("--strategy", "NAME", "sequence, or else doubled or two-term.")
    ] = None
    safety_fraction: Annotated[
        str | None,
        option("--safety-fraction", "SHARE", "The share of rows kept to test. [default: auto]"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Testing:
    """Which rows to test on (by default, a random share)"""

    safety: Annotated[
        Path | None, option("--safety", "FILE", "A separate table of safety rows.")
    ] = None
    split: Annotated[
        Path | None,
        option("--split", "JSON", "Those of a forecast, as fit --dry-run --json printed it."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the table (an ordinary file needs none of these)"""

    metadata: Annotated[
        Path | None,
        option("--metadata", "FILE", "Seldonian Toolkit JSON, for a file with no header."),
    ] = None
    encoding: Annotated[
        str | None, option("--encoding", "NAME", "Such as cp1252, for text that is not UTF-8.")
    ] = None
    separator: Annotated[str | None, option("--separator", "CHAR", "One character, or tab.")] = None
    decimal: Annotated[
        str | None, option("--decimal", "MARK", "The decimal mark, for numbers such as 1,234.")
    ] = None
    date_format: Annotated[
        str | None, option("--date-format", "FORMAT", "Such as %d/%m/%y, for 01/02/24.")
    ] = None
    sheet: Annotated[str | None, option("--sheet", "NAME", "The sheet of a workbook.")] = None
    header_line: Annotated[
        int | None, option("--header-line", "N", "The line that holds the column names.")
    ] = None
    missing: Annotated[
        list[str] | None,
        option("--missing", "TEXT", "Another way to write a missing value. Repeatable."),
    ] = None
    categories: Annotated[
        list[str] | None,
        option("--categories", "COL", "A column that only looks like numbers. Repeatable."),
    ] = None

    def dialect(self) -> Any:
        return fairbound.tables.Dialect(**typed(self, but=["metadata"]))


@dataclass(frozen=True, kw_only=True)
class Showing:
    """What to show"""

    report: Annotated[
        Path | None, option("--report", "HTML", "Write a report, as one self-contained page.")
    ] = None
    json: Annotated[bool, option("--json", None, "Print only the result, as JSON.")] = False

    def __post_init__(self) -> None:
        if self.report and self.report.suffix.lower() in (".pdf", ".png", ".svg", ".json", ".docx"):
            raise fairbound.Code.BAD_OUTPUT(
                f"--report writes a web page, so its name cannot end in {self.report.suffix}. Use "
                ".html. A browser prints the page to PDF."
            )
