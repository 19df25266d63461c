"""Run the trials that are not stored yet, here or on workers, and store them by their content."""

import itertools
import json
import marshal
import site
import sys
import sysconfig
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.hashing import NumpyHasher
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from fairbound import Code
from fairbound.experiments.learners import Baseline, Certified
from fairbound.experiments.plotting import COLUMNS
from fairbound.experiments.study import Record, Study, Trial
from fairbound.words import versions

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
JOURNAL = "journal.jsonl"
Fit = list[Trial]  # The trials that one trained model serves.
Results = Generator[list[tuple[Trial, Record]], None, None]
_held: dict[str, Study] = {}  # In a local worker process, which gets the study once.


def content_key(thing: Any) -> str:
    """A hash that is the same in every process, and changes with any value or user's code."""
    return str(_Hasher().hash(thing))


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """joblib's hash, which would name a function or a class without its code."""

    def __init__(self) -> None:
        super().__init__("sha256")
        self._defined: set[int] = set()

    def save(self, thing: Any) -> None:
        if isinstance(thing, property | staticmethod | classmethod):
            thing = thing.fget if isinstance(thing, property) else thing.__func__
        if isinstance(thing, FunctionType | type | ModuleType):
            seen = id(thing) in self._defined
            self._defined.add(id(thing))
            thing = thing.__name__ if seen else _definition(thing)
        try:
            super().save(thing)
        except TypeError:  # A lock or an open file, which has no content to go by.
            self.save(type(thing))


def _definition(thing: Any) -> list[Any]:
    """A library's function, class or module by name and version, and the user's own by content."""
    module = sys.modules.get(getattr(thing, "__module__", thing.__name__))
    package = sys.modules.get(getattr(module, "__name__", "").partition(".")[0])
    path = getattr(module, "__file__", None) or _LIBRARIES[0]
    installed = package and package.__name__ != "__main__" and path.startswith(_LIBRARIES)
    name = getattr(thing, "__qualname__", thing.__name__)
    if (installed or package is sys.modules["fairbound"]) and "<locals>" not in name:
        return [getattr(module, "__name__", ""), name, str(vars(package).get("__version__"))]
    if isinstance(thing, FunctionType):
        code = marshal.dumps(_unplaced(thing.__code__), 2)
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        # The code holds each name that it reads, also in comprehensions, after that name's length.
        names = (name for name in thing.__globals__ if not name.startswith("__"))
        read = {n: thing.__globals__[n] for n in names if marshal.dumps(n, 2)[1:] in code}
        return [code, thing.__defaults__, thing.__kwdefaults__, cells, read, vars(thing)]
    own = {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith(("__", "_abc_"))}
    return [name, getattr(thing, "__bases__", ()), own]


def _unplaced(code: CodeType) -> CodeType:
    inner = tuple(_unplaced(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename="", co_firstlineno=1, co_consts=inner)


class Journal:
    """Records by key. With a folder, they are also appended to a file there."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / JOURNAL if folder else None
        self.records: dict[str, Record] = {}
        if self.path and self.path.exists():
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError):  # A line that a kill cut short. Its trial runs again.
                    self.records.update(json.loads(line))

    def add(self, records: dict[str, Record]) -> None:
        self.records.update(records)
        if self.path:
            with self.path.open("a", encoding="ascii") as file:
                # The newline comes first, so that a cut line cannot spoil the next.
                file.write(f"\n{json.dumps(records)}")


def complete(
    study: Study, draws: list[tuple[float, int]], journal: Journal, progress: bool, **where: Any
) -> pd.DataFrame:
    """The table of trials, for each fraction and number in `draws`."""
    keys, fits = _keys(study, draws), dict[Trial, Fit]()
    due = [trial for trial, key in keys.items() if key not in journal.records]
    # Large and small are mixed, so that the time left can be told.
    for trial in sorted(due, key=lambda trial: (trial.number, trial.fraction)):
        shared = isinstance(study.learners[trial.model], Baseline)
        fits.setdefault(trial._replace(constraint=0) if shared else trial, []).append(trial)

    columns, stored = (*Progress.get_default_columns(), MofNCompleteColumn()), len(keys) - len(due)
    bar = Progress(*columns, console=Console(stderr=True), disable=not progress)
    with bar, closing(_run_fits(study, [*fits.values()], **where)) as results:
        title = f"Trials ({stored:,} stored)" if stored else "Trials"
        line = bar.add_task(title, total=len(keys), completed=stored)
        for records in results:
            journal.add({keys[trial]: record for trial, record in records})
            bar.advance(line, len(records))
    rows = [_described(study, trial) | journal.records[key] for trial, key in keys.items()]
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def _keys(study: Study, draws: list[tuple[float, int]]) -> dict[Trial, str]:
    """Every trial, with a key that changes with whatever its record depends on."""
    spec, keys = study.spec, dict[Trial, str]()
    drawn = [study.data, study.pool_size, spec.seed, spec.group_blind, spec.drop, spec.pos_label]
    shared = content_key([drawn, study.performance, study.violation, spec.measures, versions()])
    models = {name: content_key(learner) for name, learner in study.learners.items()}
    for (index, statement), name in itertools.product(enumerate(spec.statements), models):
        key = content_key([shared, models[name], statement.text, spec.deltas[index]])[:32]
        keys |= {Trial(index, name, *draw): f"{key}/{draw}" for draw in draws}
    return keys


def _described(study: Study, trial: Trial) -> Record:
    measure = study.performance
    if callable(measure):
        measure = getattr(measure, "__name__", "<lambda>").replace("<lambda>", "performance")
    return trial._asdict() | {
        "constraint": study.spec.statements[trial.constraint].text,
        "baseline": not isinstance(study.learners[trial.model], Certified),
        "rows": study.size(trial.fraction),
        "trial": trial.number,
        "delta": study.spec.deltas[trial.constraint],
        "measure": measure,
        "fallback": study.spec.target.fallback,
    }


def _run_fits(study: Study, fits: list[Fit], workers: int | None, scheduler: str | None) -> Results:
    """Each fit's trials with their records, as it ends. Closing the generator stops the work."""
    bare = replace(study)  # A copy leaves behind what the study has cached.
    if scheduler and fits:
        yield from _on_cluster(bare, fits, scheduler)
        return
    with parallel_config("loky"):  # One job where no process can be started, as in a daemon.
        count = min(effective_n_jobs(workers or -1), len(fits))
    if count < 2:
        yield from map(study.run, fits)
        return
    # Idle workers end by themselves, so that a killed run leaves none behind.
    lifetime = {"initializer": _hold, "initargs": (bare,), "idle_worker_timeout": 10}
    parallel = Parallel(count, "loky", "generator_unordered", batch_size=1, **lifetime)
    yield from parallel(map(delayed(_run_held), fits))


def _hold(study: Study) -> None:
    _held["study"] = study


def _run_held(trials: Fit) -> Any:
    return _held["study"].run(trials)


def _on_cluster(study: Study, fits: list[Fit], address: str) -> Results:
    if not find_spec("distributed"):
        raise Code.NOT_AVAILABLE("A scheduler needs Dask. Run: pip install 'fairbound[dask]'")
    dask = import_module("distributed")
    try:
        client = dask.Client(address, set_as_default=False)
    except OSError as error:
        fix = "Start one with 'dask scheduler', and give the address that it prints."
        raise Code.NOT_AVAILABLE(f"No scheduler answers at {address!r}. {fix} ({error})") from None
    with client:  # Closing it cancels the work that is left.
        # Unlike scattered data, a task's result outlives its worker: it is worked out again.
        shared = client.submit(lambda: study, pure=False)
        futures = client.map(Study.run, [shared] * len(fits), fits, pure=False)
        try:
            for future in dask.as_completed(futures, loop=client.loop):
                yield future.result()
                future.release()  # Or a lost worker's finished trials would run again.
        except dask.KilledWorker as error:
            raise RuntimeError(f"A trial crashed every worker that ran it. {error}") from error
