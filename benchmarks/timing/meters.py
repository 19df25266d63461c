"""Measure time and memory. Peers' environments import this too, so it needs only Python."""

import json
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

MIB, GIB = 2**20, 2**30
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
os.environ["FAIRBOUND_LEDGER"] = "off"  # A timed command is no attempt on anyone's data.
CHILD = {**os.environ, **ONE_THREAD, "PYTHONPATH": str(Path(__file__).resolve().parents[1])}


def timed(function, *, budget=3.0, clock=time.process_time):
    """The median seconds of a call, and the last result.

    Calls go on until there are five that fill 0.2 seconds, or until the budget is spent.
    """
    times, spent = [], 0.0
    while spent < budget and (len(times) < 5 or spent < 0.2):
        began = clock()
        result = function()
        times.append(clock() - began)
        spent += times[-1]
    return statistics.median(times), result


def _proc_bytes(file, field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc", file).read_text())[1])


def peak_memory():
    """The most bytes that this process has held. `getrusage` would count its parent's too."""
    return _proc_bytes("self/status", "VmHWM")


def restart_peak():
    """Forget the peak so far, such as that of making the data. Returns the bytes held now."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()


def fresh(function, *arguments, timeout=None):
    """Call a module's function in a new process. Arguments and result travel as JSON."""
    call = json.dumps([function.__module__, function.__name__, arguments])
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-m", __name__, call],
        env=CHILD,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if done.returncode:
        raise RuntimeError(f"{call} ended with status {done.returncode}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def command(*arguments):
    """Run the command line, for `fresh`. The CPU time and the peak include start-up."""
    from fairbound.cli import main

    if (status := main(arguments)) > 1:
        sys.exit(status)
    return {"seconds": time.process_time(), "peak": peak_memory(), "passed": status == 0}


def show_seconds(seconds):
    return f"{seconds * 1000:.3g} ms" if abs(seconds) < 0.9995 else f"{seconds:.3g} s"


def hardware():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ("numpy", "scipy", "pandas", "scikit-learn", "duckdb")
    return (
        f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores, "
        f"{_proc_bytes('meminfo', 'MemTotal') / GIB:.0f} GiB; Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in libraries)
    )


if __name__ == "__main__":
    module, name, arguments = json.loads(sys.argv[1])
    print("\n" + json.dumps(getattr(import_module(module), name)(*arguments)))
