"""What goes wrong with jobs. No fault may lose a finished result, or pay for a row twice."""

import io
import logging
import pickle
import re
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
from hardware.checks import refused
from hardware.chips import make_device
from hardware.server import CRN, KEY, nth
from qiskit_ibm_runtime import QiskitRuntimeService

from qiskit_qccnn import QuantumLinear, get_backend, reuploading_circuit
from qiskit_qccnn.hardware.journal.store import Journal
from qiskit_qccnn.scheduler import JobsPending


def test_five_jobs_and_a_repeat_that_contacts_nobody(ibm, predict, check):
    first = check(predict())
    report, limits = first["hardware"], [job.request["cost"] for job in ibm.jobs]
    assert [job["job_id"] for job in report["jobs"]] == [f"job{k}" for k in range(5)]
    assert {job["calibration"] for job in report["jobs"]} == {"ibm_heron_2026-12-01"}
    assert (report["estimated_seconds"], report["billed_seconds"]) == (20, ibm.billed)
    assert min(limits) >= 4
    assert sum(limits) <= 60
    assert len({job.request["tags"][-1] for job in ibm.jobs}) == 5
    assert not ibm.sessions
    ibm.requests.clear()
    assert check(predict(cap=None))["logits"] == first["logits"]
    assert not ibm.requests


def test_more_images_pay_only_for_the_new_rows(ibm, predict, check, dataset):
    np.savez("few.npz", test_images=np.load(dataset)["test_images"][:6])
    assert predict(images="few.npz")[0] == 0
    check(predict())
    assert sum(entry.rows for entry in Journal().entries()) == 60


def test_submit_today_and_collect_tomorrow(ibm, predict, check):
    ibm.holding = True
    for _ in range(2):
        assert predict("--no-wait")[:2] == (75, {"pending": [f"job{k}" for k in range(5)]})
    ibm.clock.sleep(86_400)
    ibm.holding, ibm.offline = False, {"ibm_heron"}
    check(predict(cap=None))
    assert len(ibm.jobs) == 5


def test_a_recalibration_between_two_attempts_moves_only_the_missing_rows(ibm, predict, check):
    ibm.before = nth("POST jobs", 3, 409)
    refused(predict(), "quota is used up")
    assert predict("--no-wait", cap=0)[0] == 1  # this collects the two jobs
    later = make_device("ibm_heron", "cz", date="2026-12-02T08:00:00Z", flips=0.014, dead=[1, 7])
    ibm.devices["ibm_heron"].append(later)
    report = check(predict())["hardware"]
    assert report["calibrations"] == ["ibm_heron_2026-12-01", "ibm_heron_2026-12-02"]
    assert sum(entry.rows for entry in Journal().entries(state="done")) == 60


def test_too_many_requests(ibm, predict, check):
    ibm.before = nth("POST jobs", 2, 429, times=2)
    check(predict())
    assert len(ibm.jobs) == 5
    assert ibm.clock.slept >= 120


def test_a_service_that_never_accepts_is_given_up(ibm, predict, check):
    ibm.before = nth("POST jobs", 1, 429, times=4)
    refused(predict(size=100), "Repeat the command")
    check(predict(size=100, cap=10))  # attempts that never arrived cost nothing of the cap


def test_submissions_keep_to_five_a_minute(ibm, predict, check):
    check(predict(size=2.9))
    assert ibm.requests.count("POST jobs") == len(ibm.jobs) == 7


@pytest.mark.parametrize(
    ("fate", "said"),
    [
        ({"status": "Failed", "reason": "A board broke", "reason_code": 1517}, "A board broke"),
        ({"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305}, "ran longer"),
        ({"status": "Cancelled"}, "was cancelled"),
    ],
)
def test_a_stopped_job_is_sent_again_only_when_asked(ibm, predict, check, fate, said):
    ibm.fates[2] = fate
    for _ in range(2):
        refused(predict(), "job2", said, "--resubmit")
    assert [entry.state == "done" for entry in Journal().entries()] == [1, 1, 0, 1, 1]
    check(predict("--resubmit"))
    assert [job.bindings for job in ibm.jobs[5:]] == [ibm.jobs[2].bindings]


def test_the_cap_holds_when_jobs_run_long_and_across_restarts(ibm, predict, check):
    ibm.slowness = 10
    refused(predict(cap=30), "ran longer")
    assert ibm.billed == 30
    ibm.slowness = 1
    refused(predict("--resubmit", cap=30), "spent or reserved 30", "--max-qpu-seconds 50")
    check(predict("--resubmit", cap=50))
    assert ibm.billed <= 50


def test_an_unbilled_job_counts_as_its_time_limit(ibm, predict, check):
    ibm.billing = False
    report = check(predict())["hardware"]
    assert report["billed_seconds"] is None
    assert report["run_seconds"] == sum(job.request["cost"] for job in ibm.jobs)


@pytest.mark.parametrize("flags", [["--shots", 9000], ["--grid", "--shots", 2000]])
def test_a_plan_over_the_cap_sends_nothing_and_says_what_fits(ibm, predict, flags):
    message = refused(predict(*flags, cap=12, size=100), "the cap is 12", "would fit")
    assert "POST jobs" not in ibm.requests
    shots = int(re.search(r"--shots (\d+)", message)[1])
    code, out, _ = predict(*flags[:-1], shots, cap=12, size=100)
    assert code == 0
    assert 10 <= out["hardware"]["estimated_seconds"] <= 12


@pytest.mark.parametrize(
    ("terminal", "answer", "agreed"), [(True, "y", 1), (True, "", 0), (False, "y", 0)]
)
def test_without_a_cap_it_takes_a_yes_at_a_terminal(
    ibm, predict, monkeypatch, terminal, answer, agreed
):
    keyboard = io.StringIO(f"{answer}\n")
    keyboard.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stdin", keyboard)
    code, _, err = predict(cap=None)
    assert (code, len(ibm.jobs)) == ((0, 5) if agreed else (1, 0))
    assert "about 20 QPU seconds" in err
    assert "pixel values" in err
    assert err.count("Spend up to 35 seconds?") == terminal
    assert sum(job.request["cost"] for job in ibm.jobs) <= 35


def test_python_sends_nothing_without_a_cap_and_a_restart_keeps_it(ibm):
    def program(batches, **options):
        torch.manual_seed(0)
        layer = QuantumLinear(2, 2, backend=get_backend("ibm_heron", **options))
        return torch.stack([layer(torch.rand(3, 2)) for _ in range(batches)])

    with pytest.raises(ValueError, match="nothing is sent without a cap"):
        program(1)
    ibm.holding = True
    with pytest.raises(JobsPending, match="job0"):
        program(1, max_qpu_seconds=7, wait=False)
    ibm.holding = False
    first = program(2, max_qpu_seconds=7)
    with pytest.raises(ValueError, match="spent or reserved 6"):
        program(3, max_qpu_seconds=7)
    assert torch.equal(program(3, max_qpu_seconds=9)[:2], first)
    assert len(ibm.jobs) == 3


def test_a_quota_that_is_too_small_or_used_up(ibm, predict, check):
    ibm.quota = 19
    refused(predict(), "quota has 19 left")
    ibm.quota = 20
    check(predict())
    refused(predict("--shots", 8), "quota has 0 left")
    assert len(ibm.jobs) == 5


@pytest.mark.parametrize(("size", "batches"), [(3.1, 1), (100, 0)])
def test_a_paid_plan_gets_a_batch_and_never_a_session(ibm, predict, check, size, batches):
    ibm.plan, ibm.quota = ("Premium", "subscription"), None
    check(predict(size=size))
    assert [(s["mode"], s["accepting_jobs"]) for s in ibm.sessions] == [("batch", False)] * batches
    assert {job.request.get("session_id") for job in ibm.jobs} == {"session0" if batches else None}


def test_an_access_token_that_expires_is_renewed(ibm, predict, check):
    ibm.token_seconds = -1
    check(predict(size=100))
    assert ibm.requests.count("POST identity/token") > 10


@pytest.mark.parametrize("step", ["POST jobs", "GET jobs/*/results"])
def test_a_key_that_expires_midway(ibm, predict, check, step):
    ibm.before = nth(step, 3, lambda: setattr(ibm, "revoked", True))
    refused(predict(), "no longer accepts your API key")
    refused(predict(), "Could not log in")
    ibm.revoked = False
    check(predict())
    assert len(ibm.jobs) == 5


@pytest.mark.parametrize("fault", [500, 429])
def test_trouble_while_waiting(ibm, predict, check, fault):
    ibm.before = nth("GET jobs/*/results", 2, fault, times=3)
    check(predict(size=6))
    assert (len(ibm.jobs), ibm.requests.count("GET jobs/*/results")) == (2, 5)


def test_a_finished_job_with_no_result_is_given_up_only_when_asked(ibm, predict, check, command):
    ibm.after = lambda _: setattr(ibm.jobs[0], "result", "") if ibm.jobs else None
    code, _, err = predict("--no-wait", "--resubmit", size=100)
    assert (code, "gives no result" in err) == (75, True)
    assert "cancelled" in command("jobs", "cancel", "job0")[1]
    check(predict("--resubmit", size=100))


def test_no_account(ibm, predict, monkeypatch):
    refused(predict("--account", "work"), "saved as 'work'")
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    refused(predict(), "No IBM account", "save_account", "QISKIT_IBM_TOKEN")
    assert not ibm.requests


def test_a_saved_account_without_an_instance(ibm, predict, check, monkeypatch):
    file, url = Path.home() / ".qiskit/qiskit-ibm.json", ibm.environment["QISKIT_IBM_URL"]
    QiskitRuntimeService.save_account(KEY, url, filename=str(file), name="work")
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    ibm.after = nth("POST jobs", 2, 502)
    check(predict("--account", "work"))
    assert len(ibm.jobs) == 5


def test_a_paid_instance_is_not_chosen_for_the_user(ibm, predict, check, monkeypatch):
    ibm.plan, ibm.instances = ("Premium", "paygo"), [CRN, CRN.replace(":test::", ":other::")]
    monkeypatch.delenv("QISKIT_IBM_INSTANCE")
    refused(predict(size=100), "would run on a paid one", CRN)
    assert not ibm.jobs
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", CRN)
    check(predict(size=100))


def test_devices_that_cannot_be_used(ibm, predict):
    listed = "It has: ibm_heron, ibm_eagle."
    assert refused(predict(backend="ibm_heronn")).endswith(listed)
    remedy = "--backend torch --calibration ibm_brisbane"
    refused(predict(backend="ibm_brisbane"), listed, "retired it on 2025-11-03", remedy)
    ibm.offline = {"ibm_heron"}
    refused(predict(), "offline (maintenance)", "ibm_eagle")
    assert not ibm.jobs


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--max-qpu-seconds", "nan"], "finite"),
        (["--max-qpu-seconds", -1], "greater than or equal to 0"),
        (["--job-seconds", 1], "greater than 2"),
        (["--max-gate-error", 3], "less than or equal to 1"),
        (["--max-readout-error", 0.001], "higher --max-gate-error and --max-readout-error"),
        (["--shots", 0], "at least 1"),
        (["--shots", 10**7 + 1], "at most 10,000,000 shots"),
        (["--qubits", "0,1"], "needs 4"),
        (["--qubits", "0,1,2,77"], "not qubit 77"),
        (["--calibration", "ibm_kingston"], "not of ibm_heron"),
        (["--feature-maps", "maps.xyz"], "picture format"),
        (["--dry-run"], "calibrate ibm_heron"),
        (["--backend", "torch"], "only ibm_* and fake_*"),
        (["--backend", "fake_kingstn"], "fake_kingston"),
    ],
)
def test_bad_options_send_nothing(ibm, predict, flags, said):
    refused(predict(*flags), said)
    assert not ibm.jobs


def test_a_filter_wider_than_the_chip(ibm):
    backend = get_backend("ibm_heron", max_qpu_seconds=100)
    layer = QuantumLinear(25, 25, circuit=reuploading_circuit(25), backend=backend)
    with pytest.raises(ValueError, match=r"needs 25 qubits, and ibm_heron has 20\. Use a smaller"):
        layer(torch.rand(1, 25))


@pytest.mark.parametrize("fault", [None, 400, 401, 500])
def test_the_api_key_is_never_shown_or_stored(ibm, caplog, capsys, recwarn, tmp_path, fault):
    """The server repeats the key in every error."""
    caplog.set_level(logging.INFO)
    ibm.before = nth("POST jobs", 1, fault, times=9)
    ibm.fates[0] = {"status": "Failed", "reason": f"Bad luck for {KEY}"}
    layer = QuantumLinear(2, 2, backend=get_backend("ibm_heron", max_qpu_seconds=60))
    with pytest.raises(OSError, match=r"IBM|job0") as caught:
        layer(torch.rand(1, 2))
    Path("layer.pickle").write_bytes(pickle.dumps(layer))
    texts = [*traceback.format_exception(caught.value), caplog.text, *capsys.readouterr()]
    assert KEY not in "".join([*texts, repr(layer), *(str(w.message) for w in recwarn)])
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert Journal().path in files
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
