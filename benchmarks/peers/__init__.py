"""Other libraries, each installed in an environment of its own and run there by a driver."""

import json
import pickle
import subprocess
import sys
import tempfile
import venv
from functools import partial
from importlib.metadata import version
from pathlib import Path

from timing.meters import CHILD, timed

# Every peer gets the numerical libraries that we have, so that only its own code differs.
SHARED = [f"{name}=={version(name)}" for name in ("numpy", "pandas", "scikit-learn", "scipy")]
INSTALLS = {
    # The Toolkit pins a matplotlib that has no wheel for Python 3.11, so its needs are listed here.
    "toolkit": [
        [*SHARED, "autograd", "cma", "graphviz", "matplotlib", "tqdm"],
        ["--no-deps", "seldonian-engine==0.8.11"],
    ],
    "fair-seldonian": [[*SHARED, "fair-seldonian==3.1.0", "torch==2.13.0"]],
    "fairlearn": [[*SHARED, "fairlearn==0.15.0", "pyarrow"]],
    "oxonfair": [[*SHARED, "oxonfair==0.3", "pyarrow"]],
}


def install(peer, folder):
    """The Python of a peer's environment, which is built unless it is up to date."""
    home = Path(folder).resolve() / peer
    python, record = home / "bin" / "python", home / "installed.json"
    wanted = json.dumps(INSTALLS[peer])
    if not record.exists() or record.read_text() != wanted:
        print(f"Installing {peer} in {home}", file=sys.stderr)
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        for arguments in INSTALLS[peer]:
            pip = [python, "-m", "pip", "install", "--quiet", "--no-compile", *arguments]
            subprocess.run(pip, check=True, stdout=sys.stderr)
        record.write_text(wanted)
    return python


def fit(peer, folder, rows, X_test, **settings):
    """Fit a peer on `rows`, which are X, y and a 0/1 group.

    Returns its seconds, and its chances of a positive decision for X_test: None where it found
    no solution.
    """
    return ask(peer, folder, [(tuple(rows), X_test, settings)], timing=True)[0]


def ask(peer, folder, jobs, *, timing=False):
    """The same for many jobs of rows, X_test and settings. Without `timing`, each is run once."""
    driver = [install(peer, folder), "-W", "ignore", "-m", f"peers.run_{peer.replace('-', '_')}"]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job").write_bytes(pickle.dumps((jobs, timing)))
        subprocess.run(driver, check=True, cwd=scratch, env=CHILD, stdout=subprocess.DEVNULL)
        return pickle.loads(Path(scratch, "result").read_bytes())


def serve(fit_peer):
    """A driver's side of `fit`. `fit_peer` returns a function from X to chances, or None."""
    (jobs, timing), results = pickle.loads(Path("job").read_bytes()), []
    for rows, X_test, settings in jobs:
        if timing:  # This loads what is imported late.
            brief = {"iterations": 2} if "iterations" in settings else {}
            fit_peer(*(part[:300] for part in rows), **settings | brief)
        seconds, chances = timed(partial(fit_peer, *rows, **settings), budget=8 if timing else 1e-9)
        results.append((seconds, chances and chances(X_test)))
    Path("result").write_bytes(pickle.dumps(results))


def each_from_all(gap, group):
    """Fairlearn bounds each group's distance from the overall rate. This allows the same gap."""
    return {"difference_bound": gap * max(group.mean(), 1 - group.mean())}
