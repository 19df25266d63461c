"""The program: how a function becomes a command, and the two commands that read no table."""

import functools
import inspect
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand, TyperOption

from fairbound.cli.console import OPTIONS, note, plain_warnings, say
from fairbound.cli.options import option

BAD_INPUT, CRASH, CLOSED_PIPE = 2, 3, 141
_KEYWORD = inspect.Parameter.KEYWORD_ONLY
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


class Command(TyperCommand):
    """Plain help, as typer's own panels take twice as long to start."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            title = "Options" if isinstance(parameter, TyperOption) else "Arguments"
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or title
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _examples(*lines: str) -> str:
    # Click does not wrap a paragraph that starts with \b.
    return "\n  ".join(["\b\nExamples:", *lines])


def command(*examples: str, without: Collection[str] = ()) -> Callable[[Any], object]:
    """Register a function that gives an exit status.

    A parameter that is a dataclass is spelled out as its fields, but for those it does `without`.
    """

    def register(function: Callable[..., int]) -> object:
        groups: Any = {n: t for n, t in function.__annotations__.items() if is_dataclass(t)}

        @functools.wraps(function)
        def run(**typed: Any) -> None:
            with _exit_status():
                for name, group in groups.items():
                    given = [key for key in group.__annotations__ if key not in without]
                    typed[name] = group(**{key: typed.pop(key) for key in given})
                status = function(**typed)
            raise typer.Exit(status)

        parameters = [
            each.replace(kind=_KEYWORD)
            for name, parameter in inspect.signature(function).parameters.items()
            for each in (_fields(groups[name]) if name in groups else [parameter])
            if each.name not in without
        ]
        for parameter in parameters:
            # Until typer has read the option, its first name stands in the place of its default.
            if isinstance(name := get_args(parameter.annotation)[1].default, str):
                OPTIONS[parameter.name] = name.partition("/")[0]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return APP.command(cls=Command, epilog=_examples(*examples))(run)

    return register


def _fields(group: Any) -> Iterator[inspect.Parameter]:
    for field in fields(group):
        name, usage = f"--{field.name.replace('_', '-')}", field.metadata["usage"]
        name, _, value = (usage if usage.startswith("--") else f"{name} {usage}").partition(" ")
        made = option(name, value or None, field.metadata["text"])
        made.rich_help_panel = group.__doc__
        annotation: Any = Annotated[field.type, made]
        yield inspect.Parameter(field.name, _KEYWORD, default=field.default, annotation=annotation)


@contextmanager
def _exit_status() -> Iterator[None]:
    """Turn whatever stops a command into a message and an exit status."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers, received = [getattr(signal, name) for name in names if hasattr(signal, name)], []

    def stop(number: int, frame: Any) -> None:
        """Unwind the stack, which removes half-written files."""
        received.append(number)
        raise KeyboardInterrupt

    try:
        with ExitStack() as restoring, plain_warnings():
            for number in (n for n in numbers if signal.getsignal(n) == signal.SIG_DFL):
                restoring.callback(signal.signal, number, signal.signal(number, stop))
            yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(128 + (received[0] if received else signal.SIGINT))
    except BrokenPipeError:
        # Python would flush standard output again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(CLOSED_PIPE)
    except (OSError, ValueError) as error:
        named = isinstance(error, OSError) and error.filename
        note(f"Error: {getattr(error, 'strerror', '')}: {named!r}." if named else f"Error: {error}")
        sys.exit(BAD_INPUT)
    except Exception:
        note(f"{traceback.format_exc()}fairbound crashed. Please report the lines above.")
        sys.exit(CRASH)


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
