"""fairbound export"""

# ruff: noqa: B008 (A setting is an option with its default.)

from pathlib import Path

import fairbound
from fairbound.cli.app import Model, command
from fairbound.cli.console import check_outputs, note, step
from fairbound.cli.options import setting


@command("fairbound export loans.model --out loans.onnx")
def export(path: Model, out: Path = setting("FILE", "The file to write.", ...)) -> int:
    """Write a certified model as an ONNX file.

    It holds the whole rule, from columns to decision, and runs with ONNX Runtime alone.
    """
    check_outputs([out], [path])
    with step("Exporting the model"):
        fairbound.load(path, light=True).export(out)
    note(f"Wrote the model to {out}.")
    return 0
