"""Run fits here, in local processes or on a Dask cluster. Each worker gets the study once."""

from collections.abc import Generator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from fairbound import Code
from fairbound.experiments.study import Record, Study, Trial

Results = Generator[list[tuple[Trial, Record]], None, None]
_held: dict[str, Study] = {}  # In a local worker process.


def run_fits(
    study: Study, fits: list[list[Trial]], *, workers: int | None, scheduler: str | None
) -> Results:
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


def _run_held(trials: list[Trial]) -> Any:
    return _held["study"].run(trials)


def _on_cluster(study: Study, fits: list[list[Trial]], address: str) -> Results:
    if not find_spec("distributed"):
        raise Code.NOT_AVAILABLE("A scheduler needs Dask. Run: pip install 'fairbound[dask]'")
    dask = import_module("distributed")
    try:
        client = dask.Client(address, set_as_default=False)
    except OSError as error:
        raise Code.NOT_AVAILABLE(
            f"No Dask scheduler answers at {address!r}. Start one with 'dask scheduler', and give "
            f"the address that it prints. ({error})"
        ) from None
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
