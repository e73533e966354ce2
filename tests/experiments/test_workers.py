"""Workers end with the process that they serve, and tasks outlive their workers."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from qiskit_qccnn.experiments import workers

PARENT = """
import os, pathlib, time
from qiskit_qccnn.experiments.workers import run_locally

def task(shared, seconds):
    pathlib.Path(f"{os.getpid()}.started").touch()
    time.sleep(seconds)

list(run_locally(task, {"busy": (None, 600), "soon idle": (None, 0)}, 2))
"""


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_local_workers_end_with_their_parent(number):
    children = []
    with subprocess.Popen([sys.executable, "-c", PARENT], stderr=subprocess.DEVNULL) as parent:
        try:
            assert eventually(lambda: len(list(Path().glob("*.started"))) == 2)
            children = psutil.Process(parent.pid).children(recursive=True)
            parent.send_signal(number)
            assert eventually(lambda: not any(map(is_alive, children)), seconds=10)
        finally:
            parent.kill()
            for child in filter(is_alive, children):
                child.kill()


@pytest.fixture
def cluster(loopback, request):
    """A scheduler without workers. Those that it gets are processes, and are replaced."""
    distributed = pytest.importorskip("distributed")
    allowed = getattr(request, "param", 3)
    with distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        silence_logs="CRITICAL",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "allowed_failures": allowed},
        preload=[
            "import guard; guard = guard.SocketGuard(); guard.any_port = True; guard.install()"
        ],
    ) as empty:
        yield empty


def adding(fatal, marker=None):
    """A task that kills its worker for one number: once if there is a marker, or else always."""

    def task(shared, own):
        if own == fatal and not (marker and marker.exists()):
            if marker:
                marker.touch()
            time.sleep(0.5)  # Dask replaces only a worker that has had time to report its start
            os.kill(os.getpid(), signal.SIGKILL)
        return shared["base"] + own

    return task


def outcomes(cluster, task):
    shared = {"base": 100}
    tasks = {str(number): (shared, number) for number in range(4)}
    found = {}
    running = workers.run_on_dask(task, tasks, cluster.scheduler_address)
    thread = threading.Thread(target=found.update, args=[running], daemon=True)
    thread.start()
    thread.join(90)  # without workers it would wait for ever
    return found


def test_tasks_wait_for_the_first_worker(cluster, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 1)
    cluster.loop.add_callback(cluster.loop.call_later, 1.5, cluster.scale, 1)
    assert outcomes(cluster, adding(None)) == {"0": 100, "1": 101, "2": 102, "3": 103}


def test_tasks_go_on_when_the_only_worker_is_replaced(cluster, tmp_path):
    cluster.scale(1)
    found = outcomes(cluster, adding(1, tmp_path / "died"))
    assert (tmp_path / "died").exists()
    assert found == {"0": 100, "1": 101, "2": 102, "3": 103}


@pytest.mark.parametrize("cluster", [0], indirect=True)  # Dask then gives up after one death
def test_a_task_that_kills_every_worker_fails_alone(cluster):
    cluster.scale(1)
    found = outcomes(cluster, adding(0))
    assert type(found.pop("0")).__name__ == "KilledWorker"
    assert found == {"1": 101, "2": 102, "3": 103}
