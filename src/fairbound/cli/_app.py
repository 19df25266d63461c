"""The commands, as --help shows them. Each imports its own work when it runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from fairbound.cli._commands import BAD_INPUT, Command, as_command
from fairbound.cli._console import note, say
from fairbound.cli._options import Question, Reading, Showing, Testing, Training, option

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A table: CSV, TSV, Parquet, Excel or gzipped text.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _examples(*lines: str) -> str:
    # Click does not wrap a paragraph that starts with \b.
    return "\n  ".join(["\b\nExamples:", *lines])


def _command(*examples: str) -> Callable[[Callable[..., int]], object]:
    register = app.command(cls=Command, epilog=_examples(*examples))
    return lambda function: register(as_command(function))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("fairbound", version("fairbound"))
        raise typer.Exit


@app.callback(
    epilog=_examples(
        "fairbound demo --out loans.csv",
        "fairbound fit loans.csv --target outcome --positive repaid --out loans.model \\",
        '    --constraint "disparate_impact(sex) >= 0.8"',
        "fairbound predict loans.model applicants.csv",
    )
)
def _fairbound(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Machine learning with a fairness guarantee: a certified model, or an account of why not.

    Exit status: 0 certified or done, 1 not certified, 2 bad input, 3 a crash.
    """


@_command("fairbound demo", "fairbound demo --out loans.csv")
def demo(
    out: Annotated[
        Path | None, option("--out", "FILE", "Save the table, to try the other commands on.")
    ] = None,
    seed: Annotated[int, option("--seed", "N", "Draw other applicants.")] = 0,
) -> int:
    """See the guarantee at work on made-up loans.

    Their true rates are known, so a plain model and a certified one can be held against the truth.
    """
    from fairbound.cli._demo import run

    return run(out, seed)


@_command(
    'fairbound fit adult.csv --target outcome --positive ">50K" --out adult.model \\',
    '    --constraint "demographic_parity(sex) <= 0.1"',
    "fairbound fit cards.csv --target default --model tree --set max_depth=8 --dry-run \\",
    '    --constraint "equalized_odds(sex) <= 0.1" --minimize "5*FN + FP"',
    "fairbound fit grades.csv --target grade --y-range 0 20 --report grades.html \\",
    '    --constraint "gap(Mean_Error, sex) <= 2"',
)
def fit(
    data: Data,
    question: Question,
    training: Training,
    testing: Testing,
    showing: Showing,
    reading: Reading,
    out: Annotated[
        Path | None, option("--out", "MODEL", "Save the model, if it is certified.")
    ] = None,
    dry_run: Annotated[
        bool, option("--dry-run", None, "Forecast the outcome from the training rows alone.")
    ] = False,
) -> int:
    """Train a model and certify it.

    The promise is for one attempt on a table, so try limits and models with --dry-run first.
    """
    from fairbound.cli._fit import run

    return run(data, question, training, testing, showing, reading, out=out, dry_run=dry_run)


@_command(
    "fairbound predict loans.model applicants.csv",
    "fairbound predict loans.model applicants.xlsx --keep id --scores --out decisions.csv",
)
def predict(
    model: Model,
    data: Data,
    reading: Reading,
    out: Annotated[
        Path | None, option("--out", "FILE", "Write here, and not to standard output.")
    ] = None,
    scores: Annotated[
        bool, option("--scores", None, "Add the scores behind decisions. They are not certified.")
    ] = False,
    keep: Annotated[
        list[str] | None, option("--keep", "COL", "Copy a column of DATA. Repeatable.")
    ] = None,
) -> int:
    """Apply a certified model to a table.

    Writes CSV with a row for each row of DATA, in order. Its last column is the prediction.
    """
    from fairbound.cli._predict import run

    return run(model, data, reading, out=out, scores=scores, keep=keep or [])


@_command(
    "fairbound audit log.parquet --prediction decision --positive approved \\",
    '    --constraint "disparate_impact(race) >= 0.8"',
    "fairbound audit scores.csv --target repaid --prediction score --threshold 0.5 --json \\",
    '    --constraint "equalized_odds(sex) <= 0.1"',
)
def audit(
    data: Data,
    question: Question,
    showing: Showing,
    reading: Reading,
    prediction: Annotated[
        list[str],
        option(
            "--prediction",
            "COL",
            "The column of decisions, scores or numbers. With --randomized, the chance of the "
            "positive label, or one such option for each label.",
        ),
    ],
    threshold: Annotated[
        float | None, option("--threshold", "X", "Scores at or above this count as high.")
    ] = None,
    score_label: Annotated[
        str | None,
        option(
            "--score-label", "LABEL", "The label that a high score points to. [default: --positive]"
        ),
    ] = None,
) -> int:
    """Certify the decisions of any existing system.

    The system must not have been trained on these rows. Each constraint comes out certified,
    violated or inconclusive. --target is needed only where a constraint reads the true outcomes.
    """
    from fairbound.cli._audit import run

    return run(
        data,
        question,
        showing,
        reading,
        predictions=prediction,
        threshold=threshold,
        score_label=score_label,
    )


@_command("fairbound verify loans.model loans.csv --report loans.html")
def verify(model: Model, data: Data, testing: Testing, showing: Showing, reading: Reading) -> int:
    """Recheck a model's certificate.

    Redoes the safety test on the table that the model was fitted on, read as it was then, and
    fails if either differs. For later data, use audit.
    """
    from fairbound.cli._verify import run

    return run(model, data, testing, showing, reading)


@_command(
    "fairbound experiment study.toml --workers 4",
    "fairbound experiment study.toml --plot-only --format pdf",
)
def experiment(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.toml", help="What to compare.")],
    workers: Annotated[int | None, option("--workers", "N", "Processes on this machine.")] = None,
    scheduler: Annotated[
        str | None, option("--scheduler", "ADDRESS", "A Dask scheduler to run the trials on.")
    ] = None,
    plot_only: Annotated[
        bool, option("--plot-only", None, "Draw the figure from the trials already run.")
    ] = False,
    formats: Annotated[
        list[str] | None,
        option("--format", "NAME", "Save the figure as pdf or svg too. Repeatable."),
    ] = None,
) -> int:
    """Compare methods over many trials and data sizes."""
    if workers is not None and scheduler is not None:
        raise ValueError("--workers and --scheduler exclude each other. Give one of them.")
    from fairbound.experiments import run_config

    try:
        trials = run_config(
            config, workers=workers, scheduler=scheduler, plot_only=plot_only, formats=formats or ()
        )
    except ValueError as error:
        note(f"Error: {error}")  # Not reworded: these are the file's keys, and not options.
        return BAD_INPUT
    say("\n  ".join([f"The results of {len(trials):,} trials are in", *trials.attrs["files"]]))
    return 0
