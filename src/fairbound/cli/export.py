"""fairbound export"""

from pathlib import Path
from typing import Annotated

import fairbound
from fairbound.cli.app import Model, command
from fairbound.cli.console import check_outputs, note, step
from fairbound.cli.options import option


@command("fairbound export loans.model --out loans.onnx")
def export(path: Model, out: Annotated[Path, option("--out", "FILE", "The file to write.")]) -> int:
    """Write a certified model as an ONNX file.

    It holds the whole rule, from columns to decision, and runs with ONNX Runtime alone.
    """
    check_outputs([out], [path])
    with step("Exporting the model"):
        fairbound.load(path, light=True).export(out)
    note(f"Wrote the model to {out}.")
    return 0
