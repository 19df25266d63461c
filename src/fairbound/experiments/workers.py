"""Run trials here, in local processes or on a Dask cluster. Each worker gets the study once."""

import os
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import threadpool_limits

from fairbound import Code
from fairbound.experiments.study import Record, Study, Trial

Results = Generator[tuple[Trial, list[Record]], None, None]

_study: Study  # In a local worker process.


def run_trials(
    study: Study, trials: Sequence[Trial], *, workers: int | None, scheduler: str | None
) -> Results:
    """Each trial with its records, as it finishes. Closing the generator stops the work."""
    if not trials:
        return
    # A copy leaves behind what the study has cached, which workers can rebuild.
    if scheduler:
        yield from _on_cluster(replace(study), trials, scheduler)
    elif (count := min(_processes(workers), len(trials))) > 1:
        yield from Parallel(
            count,
            backend="loky",
            batch_size=1,
            return_as="generator_unordered",
            initializer=_start,
            initargs=(replace(study),),
        )(delayed(_run_local)(trial) for trial in trials)
    else:
        with threadpool_limits(1):
            yield from ((trial, study.run(trial)) for trial in trials)


def _processes(wanted: int | None) -> int:
    """One where none can be started, as in a daemon. There joblib would skip the initializer."""
    with parallel_config("loky"):
        return int(effective_n_jobs(wanted or -1))


def _start(study: Study) -> None:
    global _study
    _study = study
    threadpool_limits(1)  # The order of a threaded sum, and so its result, varies with threads.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """End this worker once the run has been killed."""
    started_by = os.getppid()
    while os.getppid() == started_by:
        time.sleep(0.5)
    os._exit(1)


def _run_local(trial: Trial) -> tuple[Trial, list[Record]]:
    return trial, _study.run(trial)


def _on_cluster(study: Study, trials: Sequence[Trial], address: str) -> Results:
    if not find_spec("distributed"):
        raise Code.NOT_AVAILABLE("A scheduler needs Dask. Run: pip install 'fairbound[dask]'")
    import distributed

    dask: Any = distributed
    try:
        client = dask.Client(address, set_as_default=False)
    except OSError as error:
        raise Code.NOT_AVAILABLE(
            f"No Dask scheduler answers at {address!r}. Start one with 'dask scheduler', and give "
            f"the address that it prints. ({error})"
        ) from None
    with client:
        # Unlike scattered data, a task's result outlives its worker: it is worked out again.
        shared = client.submit(lambda: study, pure=False)
        futures = client.map(_run_remote, [list(t) for t in trials], study=shared, pure=False)
        try:
            for future in dask.as_completed(futures, loop=client.loop):
                yield future.result()
                future.release()  # Or a lost worker's finished trials would run again.
        except dask.KilledWorker as error:
            raise RuntimeError(f"A trial crashed every worker that ran it. {error}") from error
        finally:
            client.cancel(futures)


def _run_remote(fields: list[Any], *, study: Study) -> tuple[Trial, list[Record]]:
    with threadpool_limits(1):
        return Trial(*fields), study.run(Trial(*fields))
