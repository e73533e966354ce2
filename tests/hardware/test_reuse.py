"""What a repeated or changed command takes from the journal, and what it says of that."""

import json
from pathlib import Path

import numpy as np
import pytest
from hardware.checks import refused
from hardware.chips import make_device
from hardware.server import nth

from qiskit_qccnn.hardware.journal.store import Journal


def recalibrate(ibm, **options):
    ibm.clock.sleep(86_400)
    device = make_device("ibm_heron", "cz", date=ibm.clock.spelt(), **options)
    ibm.devices["ibm_heron"].append(device)
    ibm.clock.sleep(60)
    return device[1]


@pytest.fixture
def queued(ibm, predict):
    """One job that waits in the queue."""
    ibm.holding = True
    assert predict("--no-wait", size=100)[0] == 75
    ibm.holding = False


def test_readout_is_corrected_with_the_calibration_that_the_job_ran_under(
    ibm, queued, predict, check
):
    recalibrate(ibm, flips=0.03)
    ibm.work()
    recalibrate(ibm, flips=0.002)  # after the run, so it must not count either
    report = check(predict(size=100))["hardware"]
    assert report["calibrations"] == ["ibm_heron_2026-12-11"]
    assert report["jobs"][0]["calibration_at"] == "run"
    ibm.requests.clear()
    check(predict(size=100))
    assert not ibm.requests


@pytest.mark.parametrize("part", ["configuration", "properties"])
def test_a_calibration_that_does_not_arrive_is_asked_for_again(ibm, queued, predict, check, part):
    recalibrate(ibm, flips=0.03)
    ibm.before = nth(f"GET backends/ibm_heron/{part}", 1, 500)
    check(predict(size=100))


def test_a_retired_devices_results_are_kept_and_marked(ibm, queued, predict, check):
    ibm.work()
    del ibm.devices["ibm_heron"]
    result = predict(size=100)
    assert check(result)["hardware"]["jobs"][0]["calibration_at"] == "submission"
    assert "only the calibration at submission is known" in result[2]


def test_a_blank_readout_error_is_not_taken_for_zero(ibm, queued, predict, check):
    properties = recalibrate(ibm)
    ibm.work()
    properties["qubits"][1] = properties["qubits"][1][:2]
    check(predict(size=100))


def test_a_job_whose_qubit_died_in_the_queue_has_failed(ibm, queued, predict):
    recalibrate(ibm, flips=0.15)
    refused(predict(size=100), "job0 failed", "no better than chance", "--resubmit")


def test_results_from_the_journal_are_marked_with_their_date(ibm, predict, check):
    result = predict()
    assert "20 billed" in result[2]
    assert "Reused" not in result[2]
    ibm.clock.sleep(90 * 86_400)
    again = predict("--out", "p.csv", cap=None)
    assert "20 billed" not in again[2]
    assert "5 of 5 jobs, from the journal, measured on 2026-12-10" in again[2]
    assert "none new; 20 were billed earlier" in again[2]
    for report in check(again)["hardware"], json.loads(Path("p.hardware.json").read_text()):
        jobs = {(job["reused"], job["measured"][:10]) for job in report["jobs"]}
        assert (jobs, report["newly_billed_seconds"]) == ({(True, "2026-12-10")}, 0)
    assert check(result)["hardware"]["newly_billed_seconds"] == ibm.billed


def test_more_images_are_billed_apart_from_the_earlier_ones(ibm, predict, dataset):
    np.savez("few.npz", test_images=np.load(dataset)["test_images"][:6])
    predict(images="few.npz", size=100)
    _, out, err = predict(size=100)
    assert [job["reused"] for job in out["hardware"]["jobs"]] == [True, False]
    assert f"{ibm.jobs[1].billed} billed now, and {ibm.jobs[0].billed} earlier" in err


@pytest.mark.parametrize("fate", ["Cancelled", "Failed"])
def test_stopped_rows_stay_stopped_when_an_image_is_added(ibm, predict, check, dataset, fate):
    np.savez("few.npz", test_images=np.load(dataset)["test_images"][:14])
    ibm.fates[0] = {"status": fate}
    refused(predict(images="few.npz", size=100), "--resubmit")
    result = predict(size=100)
    assert len(ibm.jobs) == 1
    refused(result, "job0", "--resubmit")
    report = check(predict("--resubmit", size=100))["hardware"]
    assert [job["name"] for job in report["other_jobs"]] == ["job0"]


def test_a_changed_batch_size_names_the_jobs_that_it_leaves_behind(ibm, run):
    ibm.holding = True
    assert run("--no-wait")[0] == 75
    code, _, err = run("--no-wait", "--batch-size", 4, cap=None)
    assert (code, "job0" in err) == (1, True)  # before the question of a cap, or any training
    assert f"qiskit-qccnn jobs cancel {Journal().entries()[0].run}" in err
    advance = ibm.advance
    ibm.holding, ibm.advance = False, lambda job: job.id == "job0" or advance(job)
    code, out, err = run("--batch-size", 4)
    assert (code, err.count("job0"), "job0 (queued)" in out) == (0, 1, True)


def test_jobs_that_a_command_uses_or_that_have_ended_are_not_named(ibm, queued, predict):
    ibm.holding = True
    assert "does not use" not in predict("--no-wait", size=6)[2]
    ibm.holding = False
    code, out, err = predict("--shots", 64)
    assert (code, "does not use" in err, out["hardware"]["open_jobs"]) == (0, False, [])
