"""Submissions whose answer goes wrong. None is sent twice, and each counts until it is settled."""

import numpy as np
import pytest
import torch
from hardware.checks import refused
from hardware.server import DAMAGE, DROP, NONSENSE, nth

from qiskit_qccnn import QuantumLinear, get_backend
from qiskit_qccnn.hardware.journal.store import Journal

DAY = 86_400


def states():
    return [entry.state for entry in Journal().entries()]


def test_a_damaged_tls_record_does_not_send_the_job_again(ibm, tls, predict, check):
    ibm.after = nth("POST jobs", 1, DAMAGE)
    report = check(predict(size=100, cap=12))["hardware"]
    ibm.work()
    assert ibm.requests.count("POST jobs") == 1
    assert report["billed_seconds"] == ibm.billed == 8


@pytest.mark.parametrize("fault", [302, 307, 401, 429, 503, DROP, NONSENSE])
def test_no_answer_to_an_accepted_job_sends_it_again(ibm, fault):
    ibm.after, ibm.listing_seconds, ibm.token_seconds = nth("POST jobs", 1, fault), 45, -1
    layer = QuantumLinear(1, 1, backend=get_backend("ibm_heron", max_qpu_seconds=60))
    x = torch.rand(2, 1)
    if fault == 401:  # it says that there is no job, and yet the next attempt looks for one
        with pytest.raises(OSError, match="API key"):
            layer(x)
        ibm.clock.sleep(45)
    layer(x)
    assert ibm.requests.count("POST jobs") == 1
    assert states() == ["done"]


@pytest.mark.parametrize(
    ("request_", "fault"),
    [("POST sessions", DAMAGE), ("POST sessions", 307), ("POST jobs", DAMAGE)],
)
def test_nor_does_a_batch_repeat_anything(ibm, tls, predict, request_, fault):
    ibm.plan, ibm.quota = ("Premium", "subscription"), None
    ibm.after = nth(request_, 1, fault)
    code = predict(size=6)[0]
    assert (code, len(ibm.sessions), len(ibm.jobs)) in [(0, 1, 2), (1, 1, 0)]


def test_trouble_before_the_job_leaves_raises_no_doubt(ibm, predict, check):
    ibm.before = nth("GET instances/usage", 3, 500)  # the client's own, within the submission
    check(predict(size=100, cap=10))
    assert states() == ["done"]


def test_nor_does_a_line_that_cannot_be_opened(ibm, predict, check, monkeypatch):
    from urllib3.connection import HTTPConnection
    from urllib3.exceptions import NewConnectionError

    request, failures = HTTPConnection.request, iter(range(4))

    def flaky(line, method, url, **options):
        if (method, url) == ("POST", "/experimental/jobs") and next(failures, None) is not None:
            raise NewConnectionError(line, "Connection refused")
        return request(line, method, url, **options)

    monkeypatch.setattr(HTTPConnection, "request", flaky)
    check(predict(size=100, cap=10))
    assert states() == ["refused", "done"]


def test_a_job_that_is_listed_late_is_adopted(ibm, predict, check):
    ibm.after, ibm.listing_seconds = nth("POST jobs", 1, 500), 600
    results = [predict(size=100, cap=10) for _ in range(2)]
    ibm.work()
    assert ibm.billed <= 10
    for result in results:
        refused(result, "in doubt", "10 seconds against the cap", "--resubmit")
    refused(predict("--resubmit", size=100, cap=10), "spent or reserved 10")
    ibm.clock.sleep(600)
    report = check(predict(size=100, cap=None))["hardware"]
    assert [job["job_id"] for job in report["jobs"]] == [job.id for job in ibm.jobs] == ["job0"]
    assert report["billed_seconds"] == report["newly_billed_seconds"] == ibm.billed


def test_resubmit_does_not_cover_a_doubt_that_arises_under_it(ibm, predict):
    ibm.after, ibm.listing_seconds = nth("POST jobs", 1, 500), 600
    refused(predict("--resubmit", size=100), "in doubt")
    assert len(ibm.jobs) == 1


def test_a_job_that_never_arrived_frees_the_cap_after_a_day(ibm, predict, check):
    ibm.before = nth("POST jobs", 1, DROP)
    refused(predict(size=100, cap=10), "in doubt")
    ibm.clock.sleep(DAY)
    refused(predict(size=100, cap=10), "for a day", "--resubmit")
    report = check(predict("--resubmit", size=100, cap=10))["hardware"]
    assert (report["run_seconds"], report["doubtful_seconds"]) == (ibm.billed, 0)


@pytest.mark.parametrize("delay", [600, 2 * DAY])
def test_a_job_that_turns_up_after_resubmit_is_billed_and_changes_no_result(
    ibm, predict, check, delay
):
    ibm.after, ibm.listing_seconds, ibm.rng = (
        nth("POST jobs", 1, 500),
        delay,
        np.random.default_rng(0),
    )
    refused(predict(size=100, cap=10), "in doubt")
    _, first, err = predict("--resubmit", size=100, cap=20)
    assert "8 billed; up to 10 more in doubt" in err
    ibm.work()
    ibm.clock.sleep(delay - 300)
    predict(size=100, cap=None)
    ibm.clock.sleep(300)
    _, again, err = predict(size=100, cap=None)
    report = again["hardware"]
    assert again["logits"] == first["logits"]
    assert report["billed_seconds"] == report["run_seconds"] == ibm.billed == 16
    assert [(job["name"], job["state"]) for job in report["other_jobs"]] == [("job0", "done")]
    assert "8 billed now, and 8 earlier" in err


@pytest.mark.parametrize(("ran", "kept"), [(False, "job1"), (True, "job0")])
def test_of_two_jobs_with_the_same_rows_one_that_still_waits_is_cancelled(
    ibm, predict, check, ran, kept
):
    ibm.after, ibm.listing_seconds, ibm.holding = nth("POST jobs", 1, DROP), 600, not ran
    refused(predict(size=100), "in doubt")
    ibm.work()
    ibm.holding = True
    assert predict("--no-wait", "--resubmit", size=100)[1] == {"pending": ["job1"]}
    ibm.clock.sleep(600)
    predict("--no-wait", size=100)
    ibm.holding = False
    ibm.work()
    report = check(predict(size=100))["hardware"]
    assert [job["job_id"] for job in report["jobs"]] == [kept]
    assert report["billed_seconds"] == ibm.billed == 8


def test_a_doubt_binds_a_run_of_another_name(ibm):
    def forward(name, cap, **options):
        backend = get_backend("ibm_heron", run_name=name, max_qpu_seconds=cap, **options)
        torch.manual_seed(0)
        layer = QuantumLinear(1, 1, backend=backend)
        return layer(torch.tensor([[0.5]])), layer(torch.tensor([[0.9]]))

    ibm.after, ibm.listing_seconds = nth("POST jobs", 1, 500), 600
    for name in "first", "second":
        with pytest.raises(OSError, match="in doubt"):
            forward(name, 3)
    with pytest.raises(ValueError, match="spent or reserved 3"):
        forward("second", 5, resubmit=True)
    for resubmit in True, False:  # the second pass does not fit, then or after a restart
        with pytest.raises(ValueError, match="spent or reserved 6"):
            forward("second", 8, resubmit=resubmit)
    assert len(ibm.jobs) == 2


def test_a_job_in_doubt_that_was_cancelled_is_so_when_it_turns_up(ibm, predict, command):
    ibm.after, ibm.listing_seconds, ibm.holding = nth("POST jobs", 1, 500), 600, True
    refused(predict(size=100), "in doubt")
    assert "doubtful" in command("jobs", "cancel", Journal().entries()[0].tag)[1]
    ibm.clock.sleep(600)
    assert "cancelled" in command("jobs")[1]
    assert ibm.jobs[0].state["status"] == "Cancelled"


def test_a_copy_that_a_proxy_made_is_on_the_bill(ibm, predict, check):
    def copy_and_fail():
        ibm._accept(ibm.jobs[0].request)
        for job in ibm.jobs:
            ibm.advance(job)
        return 502

    ibm.after = nth("POST jobs", 1, copy_and_fail)
    assert check(predict(size=100))["hardware"]["billed_seconds"] == ibm.billed == 16


def test_an_accepted_job_that_ibm_does_not_know_is_in_doubt(ibm, predict, check):
    ibm.before, ibm.listing_seconds = nth("GET jobs/*", 1, 404, times=99), 600
    refused(predict(size=100), "job0 is in doubt")
    ibm.before = lambda _: None
    ibm.clock.sleep(600)
    check(predict(size=100))
    assert len(ibm.jobs) == 1
