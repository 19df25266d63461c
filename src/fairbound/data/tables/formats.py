"""The files of statistical tools, each read by one call of a library; and files that are not."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd


def _r(file: Path, encoding: str) -> Any:
    rdata = import_module("rdata")
    stored = (
        [rdata.read_rds(file)] if file.suffix.lower() == ".rds" else rdata.read_rda(file).values()
    )
    [frame] = (part for part in stored if isinstance(part, pd.DataFrame))
    return frame


def _weka(file: Path, encoding: str) -> Any:
    with file.open(encoding=encoding) as lines:
        frame: Any = pd.DataFrame(import_module("scipy.io.arff").loadarff(lines)[0])
    nominal = (name for name in frame if frame[name].dtype == object)
    labels = {name: frame[name].str.decode("ascii") for name in nominal}
    return frame.assign(**{n: c.where(c != "?").astype("category") for n, c in labels.items()})


READERS: dict[str, tuple[str, Callable[[Path, str], Any]]] = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), ("R", _r)),
    ".dta": ("Stata", lambda file, _: pd.read_stata(file)),
    ".sas7bdat": ("SAS", lambda file, encoding: pd.read_sas(file, encoding=encoding)),
    # pandas reads a transport file's 0 as 5e-79.
    ".xpt": ("SAS transport", lambda file, _: import_module("pyreadstat").read_xport(file)[0]),
    ".sav": ("SPSS", lambda file, _: pd.read_spss(file)),
    ".arff": ("Weka", _weka),
    ".feather": ("Feather", lambda file, _: pd.read_feather(file)),
}
NOT_READ = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".zip", ".7z", ".bz2", ".xz", ".zst", ".tar"), "an archive"),
    **dict.fromkeys((".db", ".sqlite", ".duckdb", ".mdb", ".accdb"), "a database"),
    **dict.fromkeys((".pkl", ".pickle"), "a Python pickle"),
    ".mat": "MATLAB",
    ".h5": "HDF5",
    ".pdf": "PDF",
    ".xml": "XML",
    ".numbers": "Numbers",
}


def read_frame(file: Path, encoding: str) -> pd.DataFrame:
    """The one table in a file whose ending is among `READERS`. Labelled values are categories."""
    name, read = READERS[file.suffix.lower()]
    try:
        frame = read(file, encoding)
    except ImportError:
        fix = "Run: pip install 'fairbound[formats]'. Or save it as CSV."
        raise ValueError(f"reading {name} files takes a further library. {fix}") from None
    except Exception as error:  # Each library has errors of its own.
        fix = "Save the table as CSV or Parquet."
        raise ValueError(
            f"it was not read as one table of {name} ({error!r:.200}). {fix}"
        ) from None
    for labelled in frame.select_dtypes("category"):
        frame[labelled] = frame[labelled].cat.rename_categories(str)
    return pd.DataFrame(frame.rename(columns=str))
