"""The program, and the two commands that read no table. The library loads when one runs."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

import typer

from fairbound.cli.commands import Command, as_command
from fairbound.cli.console import say
from fairbound.cli.options import option

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A table: CSV, Parquet, Excel, Stata and others.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]

APP = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _examples(*lines: str) -> str:
    # Click does not wrap a paragraph that starts with \b.
    return "\n  ".join(["\b\nExamples:", *lines])


def command(
    *examples: str, without: Collection[str] = ()
) -> Callable[[Callable[..., int]], object]:
    register = APP.command(cls=Command, epilog=_examples(*examples))
    return lambda function: register(as_command(function, without))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("fairbound", version("fairbound"))
        raise typer.Exit


@APP.callback(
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

    Exit status: 0 certified or done, 1 not certified or an alarm, 2 bad input, 3 a crash.
    """


@command("fairbound demo", "fairbound demo --out loans.csv")
def demo(
    out: Annotated[
        Path | None, option("--out", "FILE", "Save the table, to try the other commands on.")
    ] = None,
    seed: Annotated[int, option("--seed", "N", "Draw other applicants.")] = 0,
) -> int:
    """See the guarantee at work on made-up loans.

    Their true rates are known, so a plain model and a certified one can be held against the truth.
    """
    from fairbound.cli.demo import run

    return run(out, seed)


@command(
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
    from fairbound.experiments import run_config

    trials = run_config(
        config, workers=workers, scheduler=scheduler, plot_only=plot_only, formats=formats or ()
    )
    say("\n  ".join([f"The results of {len(trials):,} trials are in", *trials.attrs["files"]]))
    return 0
