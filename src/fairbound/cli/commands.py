"""Turn a function into a command: groups of options, --help in sections, and an exit status."""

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
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand, TyperOption

from fairbound.cli.console import OPTIONS, note, plain_warnings
from fairbound.cli.options import option

BAD_INPUT, CRASH, CLOSED_PIPE = 2, 3, 141
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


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


def as_command(function: Callable[..., int], without: Collection[str] = ()) -> Callable[..., None]:
    """Spell out each parameter that is a dataclass as its fields, and exit with the result.

    The fields that it does `without` keep their defaults.
    """
    signature = inspect.signature(function)
    groups: dict[str, Any] = {n: t for n, t in function.__annotations__.items() if is_dataclass(t)}

    def run(typed: dict[str, Any]) -> int:
        for name, group in groups.items():
            typed[name] = group(
                **{k: typed.pop(k) for k in group.__annotations__ if k not in without}
            )
        return function(**typed)

    @functools.wraps(function)
    def command(**typed: Any) -> None:
        raise typer.Exit(_status(lambda: run(typed)))

    parameters = [
        each.replace(kind=_KEYWORD)
        for name, parameter in signature.parameters.items()
        for each in (_fields(groups[name]) if name in groups else [parameter])
        if each.name not in without
    ]
    for parameter in parameters:
        # Until typer has read the option, its first name stands in the place of its default.
        if isinstance(name := get_args(parameter.annotation)[1].default, str):
            OPTIONS[parameter.name] = name.partition("/")[0]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _fields(group: Any) -> Iterator[inspect.Parameter]:
    for field in fields(group):
        name, usage = f"--{field.name.replace('_', '-')}", field.metadata["usage"]
        name, _, value = (usage if usage.startswith("--") else f"{name} {usage}").partition(" ")
        made = option(name, value or None, field.metadata["text"])
        made.rich_help_panel = group.__doc__
        annotation: Any = Annotated[field.type, made]
        yield inspect.Parameter(field.name, _KEYWORD, default=field.default, annotation=annotation)


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Let a request to terminate unwind the stack, which removes half-written files."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    received = []

    def stop(number: int, frame: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as restoring:
        for number in (number for number in numbers if signal.getsignal(number) == signal.SIG_DFL):
            restoring.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        except KeyboardInterrupt:
            sys.exit(128 + (received[0] if received else signal.SIGINT))


def _status(work: Callable[[], int]) -> int:
    try:
        with plain_warnings(), _ending_cleanly():
            status = work()
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would flush standard output again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except OSError as error:
        note(
            f"Error: {error.strerror}: {error.filename!r}." if error.filename else f"Error: {error}"
        )
        return BAD_INPUT
    except ValueError as error:
        note(f"Error: {error}")
        return BAD_INPUT
    except Exception:
        note(f"{traceback.format_exc()}fairbound crashed. Please report the lines above.")
        return CRASH
    return status
