"""Real processes, killed at random, against a service that fails at random.

``QCCNN_CHAOS_SEEDS=200 pytest tests/hardware/test_chaos.py`` runs more seeds.
"""

import json
import os
import re
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from hardware.server import DAMAGE, DROP, NONSENSE

SEEDS = int(os.environ.get("QCCNN_CHAOS_SEEDS", 3))
STORMY_COMMANDS, MOST_COMMANDS = 5, 12
KILL = "kill the client"


class Storm:
    """Draws a fault for each request. Submissions get most, since they are what costs money."""

    def __init__(self, ibm, rng):
        self.ibm, self.rng, self.raging = ibm, rng, True
        self.pid, self.started = None, threading.Event()
        ibm.before = lambda request: self.fault(request, [KILL, DROP, DAMAGE, 429, 500, 503])
        ibm.after = lambda request: self.fault(request, [KILL, DROP, DAMAGE, 307, 500, NONSENSE])

    def fault(self, request, kinds):
        ibm, rng, submission = self.ibm, self.rng, request == "POST jobs"
        if request == "POST identity/token":  # after a fault there, IBM's client sleeps a minute
            return None
        if submission:
            ibm.listing_seconds = rng.choice([0, 60, 600, 5000])
            if self.raging and rng.random() < 0.1:
                ibm.fates[len(ibm.jobs)] = {"status": rng.choice(["Failed", "Cancelled"]).item()}
        if not self.raging or rng.random() > (0.25 if submission else 0.01):
            return None
        kind = kinds[rng.integers(len(kinds))]
        if kind == KILL:
            self.started.wait(10)
            os.kill(self.pid, signal.SIGKILL)
            return DROP
        return kind if submission or kind != NONSENSE else None

    def command(self, fork, arguments):
        """The command's exit status, its JSON if it has any, and its messages."""
        die_at = int(self.rng.integers(1, 60)) if self.raging and self.rng.random() < 0.3 else None
        self.started.clear()
        (self.pid,), wait = fork(*arguments, die_at=die_at)
        self.started.set()
        (code,) = wait()
        out, err = (Path(f"{self.pid}.{kind}").read_text() for kind in ("json", "err"))
        assert code in (0, 1, 75, -signal.SIGKILL), err
        return code, json.loads(out) if code == 0 else None, err


def check_no_row_went_twice_unasked(ibm, first_new, began, resubmit):
    for place, job in enumerate(ibm.jobs[first_new:], first_new):
        for earlier in ibm.jobs[:place]:
            if job.rows & earlier.rows:
                assert resubmit, f"{job.id} repeats {earlier.id} unasked"
                assert earlier in ibm.jobs[:first_new], f"one command sent {job.id}'s rows twice"
                stopped = earlier.state["status"] in ("Failed", "Cancelled")
                assert stopped or earlier.listed > began, f"{earlier.id} was there to be collected"


def most_that_can_be_billed(ibm):
    waiting = [job for job in ibm.jobs if job.state["status"] in ("Queued", "Running")]
    return ibm.billed + sum(job.request["cost"] for job in waiting)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_kills_and_faults(ibm, tls, fork, model, dataset, smooth_dataset, seed):
    rng, training, fitted = np.random.default_rng(seed), seed % 2 == 1, seed % 4 in (1, 2)
    storm, cap = Storm(ibm, rng), 30
    ibm.quota, ibm.slowness = None, rng.choice([1, 1, 1.3])
    ibm.running_seconds, ibm.failure_seconds = rng.choice([0, 5]), int(rng.choice([0, 2]))
    ibm.units = [{"seconds"}, {"ru"}, {"seconds", "ru"}][rng.integers(3)]
    if rng.random() < 0.3:
        ibm.plan = "Premium", "subscription"
    # With one tile, the service can tell rows apart by itself.
    work = ["--backend", "ibm_heron", "--qubits", "0,1,2,3", "--shots", 256, "--json"]
    if fitted:
        work, dataset, cap = [*work, "--plan", "fitted"], smooth_dataset, 60
    if training:
        work = ["run", "--dataset", dataset, "--epochs", 2, "--device-epochs", 1, *work]
        work += [] if fitted else ["--gradient", "backprop", "--batch-size", 8]
    else:
        work = ["predict", model, dataset, *work]

    def attempt(*flags):
        first_new, began = len(ibm.jobs), ibm.clock.time()
        size = "--job-seconds", 100 if training else rng.choice([8, 100] if fitted else [4, 5, 100])
        code, out, err = storm.command(fork, [*work, *size, "--max-qpu-seconds", cap, *flags])
        check_no_row_went_twice_unasked(ibm, first_new, began, "--resubmit" in flags)
        assert most_that_can_be_billed(ibm) <= cap
        if out:
            report = out["hardware"]
            assert ibm.billed <= report["run_seconds"] <= cap
            if not training and report["billed_seconds"] is not None:
                assert 0 <= ibm.billed - report["billed_seconds"] <= report["doubtful_seconds"]
        return code, out, err

    for number in range(MOST_COMMANDS):
        storm.raging = number < STORMY_COMMANDS
        ibm.holding = storm.raging and rng.random() < 0.3
        flags = ["--no-wait"] if ibm.holding else []
        if not storm.raging or rng.random() < 0.4:
            flags.append("--resubmit")
        code, first, err = attempt(*flags)
        if code == 0:
            break
        if needed := re.search(r"give --max-qpu-seconds (\d+)", err):
            cap = int(needed[1]) + int(rng.integers(0, 4) if storm.raging else 20)
        ibm.clock.sleep(rng.choice([1, 300, 3000]))
        if rng.random() < 0.5:
            ibm.work()
    assert code == 0, err

    storm.raging = ibm.holding = False
    ibm.work()
    ibm.clock.sleep(2 * 86_400)
    ibm.work()
    code, last, err = attempt()
    assert code == 0, err
    assert last["hardware"]["run_seconds"] == ibm.billed
    if training:
        assert last["test"] == first["test"]
    else:
        assert (last["hardware"]["billed_seconds"], last["logits"]) == (ibm.billed, first["logits"])
