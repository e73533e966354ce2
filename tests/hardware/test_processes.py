"""Real processes, which are killed or share a journal."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hardware.server import DROP, nth

from qiskit_qccnn.scheduler.journal import Journal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")


@pytest.fixture(scope="module")
def forker():
    paths = [str(path) for path in Path(__file__).parents[1:3]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        [sys.executable, "-m", "hardware.forker"], env=environment, **pipes
    ) as it:
        yield it


@pytest.fixture
def spawn(forker, ibm, model, dataset):
    """Starts ``predict`` in new processes, and gives their ids and a function that awaits them."""

    def call(size, copies=1):
        flags = ["--backend", "ibm_heron", "--max-qpu-seconds", 60, "--job-seconds", size, "--json"]
        order = {
            "arguments": [str(each) for each in ["predict", model, dataset, *flags]],
            "environment": ibm.environment | {"HOME": os.environ["HOME"]},
            "folder": os.getcwd(),
            "port": ibm.port,
            "copies": copies,
        }
        print(json.dumps(order), file=forker.stdin)
        return json.loads(forker.stdout.readline()), lambda: json.loads(forker.stdout.readline())

    return call


def kill_at(ibm, spawn, when, request, number, size):
    started = threading.Event()

    def kill():
        started.wait(10)
        os.kill(pids[0], signal.SIGKILL)
        return DROP

    setattr(ibm, when, nth(request, number, kill))
    pids, wait = spawn(size)
    started.set()
    assert wait() == [-signal.SIGKILL]


def test_killed_after_job_3_of_5_was_accepted(ibm, spawn, predict, check):
    kill_at(ibm, spawn, "after", "POST jobs", 3, 3.5)
    assert [entry.state for entry in Journal().entries()] == ["queued", "queued", "sending"]
    resumed = check(predict())
    assert ibm.requests.count("POST jobs") == len(ibm.jobs) == 5
    assert check(predict("--journal", "unbroken.sqlite"))["logits"] == resumed["logits"]


@pytest.mark.parametrize(
    ("when", "request_", "number", "states"),
    [
        ("before", "GET instances/usage", 3, ["sending"]),
        ("before", "POST jobs", 2, ["queued", "sending"]),
        ("after", "POST jobs", 2, ["queued", "sending"]),
        ("after", "GET jobs/*", 1, ["queued", "queued"]),
        ("after", "GET jobs/*/results", 2, ["done", "queued"]),
        ("before", "GET jobs/*/metrics", 2, ["done", "done"]),
    ],
)
def test_killed_at_each_step(ibm, spawn, predict, check, when, request_, number, states):
    kill_at(ibm, spawn, when, request_, number, 6)
    assert [entry.state for entry in Journal().entries()] == states
    ibm.requests.clear()
    report = check(predict(size=6))["hardware"]
    assert sum(job.bindings for job in ibm.jobs) == 20
    assert ibm.requests.count("GET jobs/*/results") == 2 - states.count("done")
    assert report["billed_seconds"] == ibm.billed


def test_two_processes_on_one_journal(ibm, spawn, check):
    pids, wait = spawn(3.5, copies=2)
    assert wait() == [0, 0]
    first, second = (json.loads(Path(f"{pid}.json").read_text()) for pid in pids)
    assert check((0, first, ""))["logits"] == second["logits"]
    assert ibm.requests.count("POST jobs") == 5
