"""These start real processes. They wait on events, and never for a set time."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from fairbound.cli import main
from fairbound.experiments import read_trials, run_config
from fairbound.experiments.schedule import Journal

STUDY = {
    "models": '["logistic", "tree"]',
    "baselines": '["tree", "weighted"]',
    "fractions": "[0.001, 0.5]",
    "trials": 3,
}
# Dies with no chance to tidy up, as its eleventh trial arrives.
DOOMED = """
import os, signal, sys
from fairbound.experiments import run_config
from fairbound.experiments.schedule import Journal

add = Journal.add
def add_or_die(journal, records):
    if len(journal.records) == 10:
        os.kill(os.getpid(), signal.SIGKILL)
    add(journal, records)
Journal.add = add_or_die
run_config(sys.argv[1], workers=1)
"""


@pytest.fixture
def serial(config):
    return run_config(config(**STUDY, out='"serial"'), workers=1)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_run_resumes_on_two_workers(config, serial, assert_same, tmp_path):
    study, journal = config(**STUDY), tmp_path / "results" / "journal.jsonl"
    killed = subprocess.run([sys.executable, "-c", DOOMED, study], timeout=600)
    assert killed.returncode == -signal.SIGKILL
    finished = journal.read_text()
    assert finished.count("\n") == 10

    assert main(["experiment", str(study), "--workers", "2"]) == 0
    assert journal.read_text().startswith(finished)
    assert journal.read_text().count("\n") == len(serial) == 24
    assert_same(read_trials(tmp_path / "results"), serial)


def assert_sent_once(run, folder, **where):
    """A measure travels with the data. This one notes each arrival, and scores with its process."""

    class Witness:
        def __init__(self):
            self.log = folder / "arrivals"

        def __setstate__(self, state):
            self.log = state["log"]
            with self.log.open("a") as log:
                print(os.getpid(), file=log)

        def __call__(self, y_true, y_pred):
            return os.getpid()

    trials = run(models=[], baselines="tree", trials=8, performance=Witness(), **where)
    arrivals = [int(line) for line in (folder / "arrivals").read_text().split()]
    assert os.getpid() not in set(trials.performance)
    assert {arrivals.count(worker) for worker in trials.performance} == {1}


def test_data_goes_to_each_local_worker_once(run, tmp_path):
    assert_sent_once(run, tmp_path, workers=2)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and two worker processes that nothing restarts."""
    distributed = pytest.importorskip("distributed")
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --memory-limit 0"
    with ExitStack() as stack:
        local = distributed.LocalCluster(
            0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet
        )
        address = stack.enter_context(local).scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options.split()]
        command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", tmp_path]
        workers = [stack.enter_context(subprocess.Popen(command)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=600)
        yield local, workers


def test_a_cluster_that_loses_a_worker_gives_the_serial_table(
    cluster, config, serial, assert_same, run, monkeypatch, tmp_path
):
    (local, (victim, survivor)), add = cluster, Journal.add

    def kill_and_add(journal, records):
        victim.kill()
        victim.wait()
        add(journal, records)

    monkeypatch.setattr(Journal, "add", kill_and_add)
    assert main(["experiment", str(config(**STUDY)), "--scheduler", local.scheduler_address]) == 0
    assert victim.returncode
    assert survivor.poll() is None
    assert_same(read_trials(tmp_path / "results"), serial)

    remote = {"workers": None, "scheduler": local.scheduler_address}
    assert_sent_once(run, tmp_path, **remote)
    with pytest.raises(RuntimeError, match=r"crashed.*max_depth"):
        run(models={"tree": {"max_depth": -1}}, **remote)
