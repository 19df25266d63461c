"""The `fairbound` command. Nothing heavy is imported until a command runs."""

import atexit
import gc
from collections.abc import Sequence
from importlib import import_module

from fairbound.cli.app import APP

__all__ = ["main"]

# Each registers its commands, in the order that --help shows.
for _name in ("fit", "predict", "audit"):
    import_module(f"{__name__}.{_name}")
APP.registered_commands.sort(key=lambda c: getattr(c.callback, "__module__", "").endswith("app"))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and give its exit status."""
    if arguments is None:  # The process is ours. Collecting took a fifth of a short run.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    try:
        APP(arguments, prog_name="fairbound")
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
