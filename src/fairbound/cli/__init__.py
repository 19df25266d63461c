"""The `fairbound` command. Nothing heavy is imported until a command runs."""

from collections.abc import Sequence
from importlib import import_module

from fairbound.cli.app import APP

__all__ = ["main"]

# Each registers its command, in the order that --help shows.
for _name in ("fit", "predict", "audit", "verify"):
    import_module(f"{__name__}.{_name}")
APP.registered_commands.sort(key=lambda c: getattr(c.callback, "__module__", "").endswith("app"))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and give its exit status."""
    try:
        APP(arguments, prog_name="fairbound")
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
