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
from dataclasses import is_dataclass
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from fairbound.cli.console import OPTIONS, note, plain_warnings, say
from fairbound.cli.options import setting

BAD_INPUT, CRASH, CLOSED_PIPE = 2, 3, 141
Data = Annotated[Path, typer.Argument(metavar="DATA", help="CSV, Parquet, Excel, Stata or other.")]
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
        sections: dict[str, list[Any]] = {}
        panels = {each: getattr(each, "rich_help_panel", None) for each in self.get_params(ctx)}
        for each in sorted(panels, key=lambda each: bool(panels[each])):
            title = panels[each] or f"{each.param_type_name.title()}s"
            sections.setdefault(title, []).append(each.get_help_record(ctx))
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _examples(*lines: str) -> str:
    # Click does not wrap a paragraph that starts with \b.
    return "\n  ".join(["\b\nExamples:", *lines])


def command(*examples: str, without: Collection[str] = ()) -> Callable[[Any], object]:
    """Register a function that gives an exit status. Its groups go `without` some options."""

    def register(function: Callable[..., int]) -> object:
        @functools.wraps(function)
        def run(**typed: Any) -> None:
            with _exit_status():
                status = _call(function, typed)
            raise typer.Exit(status)

        parameters = [each for each in _parameters(function) if each.name not in without]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return APP.command(cls=Command, epilog=_examples(*examples))(run)

    return register


def _parameters(taker: Any) -> Iterator[inspect.Parameter]:
    """Those of a function or a group. One that is itself a group is spelled out as its fields."""
    for name, parameter in inspect.signature(taker).parameters.items():
        if isinstance(option := parameter.default, typer.models.OptionInfo):
            option.param_decls = option.param_decls or [f"--{name.replace('_', '-')}"]
            option.rich_help_panel = taker.__doc__ if is_dataclass(taker) else None
            OPTIONS[name] = option.param_decls[0].partition("/")[0]
        if is_dataclass(parameter.annotation):
            yield from _parameters(parameter.annotation)
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _call(taker: Any, typed: dict[str, Any]) -> Any:
    """Call a function, or make a group, with its share of what was typed."""
    kinds = {name: each.annotation for name, each in inspect.signature(taker).parameters.items()}
    groups = {name: _call(kind, typed) for name, kind in kinds.items() if is_dataclass(kind)}
    return taker(**{name: typed.get(name) for name in kinds} | groups)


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


@APP.callback(
    invoke_without_command=True,
    epilog=_examples(
        "fairbound demo --out loans.csv",
        "fairbound fit loans.csv --target outcome --positive repaid --out loans.model \\",
        '    --constraint "disparate_impact(sex) >= 0.8"',
        "fairbound predict loans.model applicants.csv",
    ),
)
def _fairbound(version: bool = setting("--version", "Show the version.", False)) -> None:
    """Machine learning with a fairness guarantee: a certified model, or an account of why not.

    Exit status: 0 certified or done, 1 not certified or an alarm, 2 bad input, 3 a crash.
    """
    if version:
        print("fairbound", metadata.version("fairbound"))
        raise typer.Exit


@command("fairbound demo", "fairbound demo --out loans.csv")
def demo(
    out: Path | None = setting("FILE", "Save the table, to try the other commands on."),
    seed: int = setting("N", "Draw other applicants.", 0),
) -> int:
    """See the guarantee at work on made-up loans.

    Their true rates are known, so a plain model and a certified one can be held against the truth.
    """
    from fairbound.cli.demo import run

    return run(out, seed)


@command("fairbound experiment study.toml --workers 4 --format pdf")
def experiment(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.toml", help="What to compare.")],
    workers: int | None = setting("N", "Processes on this machine."),
    scheduler: str | None = setting("ADDRESS", "A Dask scheduler to run the trials on."),
    plot_only: bool = setting("", "Draw the figure from the trials already run.", False),
    formats: list[str] | None = setting("--format NAME", "Also draw as pdf or svg. Repeatable."),
) -> int:
    """Compare methods over many trials and data sizes."""
    from fairbound.experiments import run_config

    running: dict[str, Any] = {"workers": workers, "scheduler": scheduler}
    trials = run_config(config, plot_only=plot_only, formats=formats or (), **running)
    say("\n  ".join([f"The results of {len(trials):,} trials are in", *trials.attrs["files"]]))
    return 0
