"""Real processes, which are killed or share a journal."""

import json
import os
import signal
import threading
from pathlib import Path

import pytest
from hardware.server import DROP, nth

from qiskit_qccnn.hardware.journal.store import Journal


@pytest.fixture
def spawn(fork, model, dataset):
    """Starts ``predict`` in new processes."""

    def call(size, copies=1):
        flags = ["--backend", "ibm_heron", "--max-qpu-seconds", 60, "--job-seconds", size, "--json"]
        return fork("predict", model, dataset, *flags, copies=copies)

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
    kill_at(ibm, spawn, "after", "POST jobs", 3, 3.1)
    assert [entry.state for entry in Journal().entries()] == ["queued", "queued", "sending"]
    resumed = check(predict())
    assert ibm.requests.count("POST jobs") == len(ibm.jobs) == 5
    assert check(predict("--journal", "unbroken.sqlite"))["logits"] == resumed["logits"]


@pytest.mark.parametrize(
    ("when", "request_", "number", "states"),
    [
        ("before", "GET instances/usage", 3, []),
        ("after", "POST jobs", 2, ["queued", "sending"]),
        ("after", "GET jobs/*", 1, ["queued", "queued"]),
        ("after", "GET jobs/*/results", 2, ["done", "queued"]),
        ("before", "GET jobs/*/metrics", 6, ["done", "done"]),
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


def test_killed_between_the_journal_and_ibm(ibm, spawn, predict, check):
    kill_at(ibm, spawn, "before", "POST jobs", 2, 6)
    assert [entry.state for entry in Journal().entries()] == ["queued", "sending"]
    code, _, err = predict(size=6)
    assert (code, "in doubt" in err, len(ibm.jobs)) == (1, True, 1)
    check(predict("--resubmit", size=6))
    assert sum(job.bindings for job in ibm.jobs) == 20


def test_two_processes_on_one_journal(ibm, spawn, check):
    pids, wait = spawn(3.1, copies=2)
    assert wait() == [0, 0]
    first, second = (json.loads(Path(f"{pid}.json").read_text()) for pid in pids)
    assert check((0, first, ""))["logits"] == second["logits"]
    assert ibm.requests.count("POST jobs") == 5
