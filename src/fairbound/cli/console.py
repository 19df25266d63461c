"""Results go to standard output, and all else to standard error. Text stays text."""

import functools
import hashlib
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

import fairbound
from fairbound.cli.options import Showing
from fairbound.words import printable

# By parameter. Each command adds its own options.
OPTIONS = dict.fromkeys(("y", "y_true"), "--target") | {"y_pred": "--prediction"}
OPTIONS |= {"safety_rows": "--split", "sensitive_features": "--sensitive"}
_MENTION = re.compile(r"`(\w+)(?:=([^`\s]+))?`")
_LONG = 2.0  # Seconds after which a step is mentioned in a log.


def _as_option(mention: re.Match[str]) -> str:
    """A parameter, which the library names in backticks, as it is typed here."""
    name, value = mention[1], (mention[2] or "").strip("'")
    if name not in OPTIONS:
        return mention[0]
    if value == "False":
        return OPTIONS[name].replace("--", "--no-")
    return f"{OPTIONS[name]} {'' if value == 'True' else value.replace('None', 'none')}".rstrip()


def say(text: str, stream: TextIO | None = None) -> None:
    """Print a result."""
    text = "\n".join(map(printable, _MENTION.sub(_as_option, text).split("\n")))
    encoding = (stream or sys.stdout).encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def note(text: str) -> None:
    """Print something that is not the result."""
    say(text, sys.stderr)


@contextmanager
def step(doing: str) -> Iterator[None]:
    """Show work in progress: a spinner with a clock on a terminal, and in a log one line."""
    with ExitStack() as showing:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

            columns = SpinnerColumn(), TextColumn(doing, markup=False), TimeElapsedColumn()
            console = Console(stderr=True, markup=False, emoji=False, highlight=False)
            progress = showing.enter_context(Progress(*columns, console=console, transient=True))
            progress.add_task(doing, total=None)
        else:
            (timer := threading.Timer(_LONG, note, [f"{doing}..."])).start()
            showing.callback(timer.cancel)
        with redirect_stdout(sys.stderr):  # What a verbose model prints is not the result.
            yield


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each warning once, without the line of code that raised it."""
    note_once = functools.cache(note)
    with warnings.catch_warnings(action="always"):
        for for_programmers in (DeprecationWarning, FutureWarning, ImportWarning, ResourceWarning):
            warnings.simplefilter("ignore", for_programmers)
        warnings.showwarning = lambda text, *_, **__: note_once(f"Warning: {str(text).strip()}")
        yield


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that would overwrite an input or another output."""
    taken = list(inputs)
    for path in filter(None, outputs):
        fairbound.tables.check_output(path, taken)
        taken.append(path)


def recorded(certificate: Any, table: Path) -> Any:
    """Count a test in the user's ledger, against its rows and against the file that holds them."""
    from platformdirs import user_state_path

    ledger = os.environ.get("FAIRBOUND_LEDGER") or user_state_path("fairbound") / "ledger.sqlite"
    if ledger == "off" or not table.is_file():
        return certificate.recorded(ledger)
    with table.open("rb") as file:
        return certificate.recorded(ledger, hashlib.file_digest(file, "sha256").hexdigest())


def show(result: Any, showing: Showing) -> None:
    """Print a certificate or a forecast."""
    if showing.json:
        print(result.to_json())
    else:
        say(str(result))


def write_report(showing: Showing, *subject: Any) -> None:
    """Write the report on a model and its table, a certificate or a forecast, if it is wanted."""
    if showing.report is not None:
        with step("Writing the report"):
            fairbound.make_report(*subject).save(showing.report)
        note(f"Wrote the report to {showing.report}.")
