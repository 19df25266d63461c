"""Writing results without losing a file."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from fairbound.data.values.numbers import fitting_marks
from fairbound.data.values.text import FORMULA, StrPath
from fairbound.errors import Code


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Give a temporary path that replaces `path` once the block ends without an error.

    It has the same name, so writers that go by the suffix work. A replaced file keeps its
    permissions and the links to it. A device or pipe, such as ``/dev/null``, is written directly.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "result.txt"
    >>> with atomic_path(path) as temporary:
    ...     _ = temporary.write_text("done")
    >>> path.read_text()
    'done'
    """
    if _is_device(path):
        yield Path(path)
        return
    target = Path(path).resolve()
    with TemporaryDirectory(prefix=".fairbound-", dir=target.parent) as folder:
        temporary = Path(folder, Path(path).name)
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


def check_output(path: StrPath, inputs: Iterable[StrPath | None]) -> None:
    """Raise if `path` cannot be written, or is one of `inputs`. Call it before the work starts.

    Examples
    --------
    >>> check_output("data.csv", ["./data.csv"])
    Traceback (most recent call last):
    fairbound.core.errors.InputError: The output 'data.csv' would overwrite './data.csv'. ...
    """
    target, shown = Path(path).resolve(), repr(str(path))
    for other in filter(None, inputs):
        linked = target.exists() and Path(other).exists() and target.samefile(other)
        if linked or target == Path(other).resolve():
            fix = "Choose another name."
            raise Code.BAD_OUTPUT(f"The output {shown} would overwrite {str(other)!r}. {fix}")
    if target.is_dir():
        raise Code.BAD_OUTPUT(f"The output {shown} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise Code.BAD_OUTPUT(f"The folder of the output {shown} does not exist. Create it first.")
    if not _is_device(path) and not os.access(target.parent, os.W_OK):
        raise Code.BAD_OUTPUT(f"The folder of the output {shown} is read-only. Choose another.")


def _is_device(path: StrPath) -> bool:
    return Path(path).exists() and not Path(path).is_file()


def write_predictions(frame: pd.DataFrame, path: StrPath | None) -> None:
    """Write a table as UTF-8 CSV, without its index.

    Text that a spreadsheet would run as a formula gets an apostrophe before it, which `read_table`
    takes off again. None means standard output. A name that ends in ``.gz`` is compressed.

    Examples
    --------
    >>> write_predictions(pd.DataFrame({"prediction": ["007", "-1.5", "=1+1"]}), None)
    prediction
    007
    -1.5
    '=1+1
    """
    frame = frame.rename(columns=_inert)
    for name in (name for name, kind in frame.dtypes.items() if kind.kind == "O"):
        if any(_inert(cell) is not cell for cell in frame[name].unique()):
            frame[name] = frame[name].map(_inert)
    if path is None:
        sys.stdout.flush()
    stdout = getattr(sys.stdout, "buffer", sys.stdout)  # The locale may lack a label's letters.
    with nullcontext(stdout) if path is None else atomic_path(path) as target:
        frame.to_csv(target, index=False, lineterminator="\n")


def _inert(cell: Any) -> Any:
    runs = isinstance(cell, str) and FORMULA.match(cell)
    return f"'{cell}" if runs and (cell[0] not in "+-" or not fitting_marks(cell)) else cell
