"""``run``, ``jobs`` and ``calibrate`` against the loopback service, and the files they leave."""

import json
from pathlib import Path

import pytest
from hardware.chips import make_device
from hardware.server import nth

from qiskit_qccnn.cli.hardware import describe_report
from qiskit_qccnn.experiments import load_run
from qiskit_qccnn.hardware.journal.store import Journal
from qiskit_qccnn.noise import load_snapshot
from qiskit_qccnn.report.hardware import device_figure, load_device_report

FIXTURES = Path(__file__).parent / "fixtures"
LATER = make_device("ibm_heron", "cz", date="2026-12-05T08:00:00Z", flips=0.012)


def test_run_trains_locally_and_tests_on_the_device(ibm, run, rendered):
    code, out, err = run("--out", "here")
    assert code == 0, err
    for part in (
        "2 simulated under ibm_heron_2026-12-01",
        "4 estimated, 4 billed",
        "0 of 15",
        "job0",
    ):
        assert part in out
    record, report = load_run("here"), load_device_report("here/hardware.json")
    assert record.execution.job_ids == ("job0",)
    assert report.features.measured_from_ideal < 0.02  # counts are rounded to 1 in 256
    assert sum(tile.rows for tile in report.tiles) == 60
    assert load_snapshot("here/calibration.json").name == report.calibrations[0]
    assert Path("here/hardware.png").read_bytes().startswith(b"\x89PNG")


def test_run_pays_once_although_the_device_is_recalibrated(ibm, run):
    ibm.holding = True
    assert run("--no-wait")[0] == 75
    ibm.holding = False
    ibm.devices["ibm_heron"].append(LATER)
    code, out, err = run("--json", cap=None)
    assert (code, "Epoch" in err) == (0, False)
    again = json.loads(run("--json", cap=None)[1])
    assert again["folder"] != json.loads(out)["folder"]
    assert again["test"] == json.loads(out)["test"]
    assert len(ibm.jobs) == 1


@pytest.mark.parametrize(("flags", "cap"), [([], None), ([], 3), (["--device-epochs", 1], 20)])
def test_run_is_refused_before_it_trains(ibm, run, flags, cap):
    code, _, err = run(*flags, cap=cap)
    assert (code, "Epoch" in err, ibm.jobs) == (1, False, [])
    assert "--max-qpu-seconds" in err


@pytest.mark.parametrize(
    ("flags", "jobs"),
    [
        (["--gradient", "shift"], 2 * 2 + 2),
        (["--gradient", "backprop"], 2 + 2),
        (["--frozen", "--device-epochs", 2], 3),
        (["--gradient", "spsa", "--grid", "--device-epochs", 2], 2 * (2 * 2 + 1)),
    ],
)
def test_training_on_the_device_costs_what_the_dry_run_says(ibm, run, command, flags, jobs):
    command("calibrate", "ibm_heron")
    flags = ["--device-epochs", 1, *flags, "--json"]
    ibm.requests.clear()
    _, out, err = run(*flags, "--dry-run", cap=1)
    price = json.loads(out)["qpu_seconds"]
    assert "with a cap of 1 QPU seconds, this would be refused" in err
    assert not ibm.requests
    code, _, err = run(*flags, cap=price)
    assert code == 0, err
    entries = Journal().entries()
    assert len(entries) <= jobs
    assert 0.8 * price <= sum(entry.estimate for entry in entries) <= price


def test_training_on_the_device_resumes_to_the_same_result(ibm, run):
    flags = "--epochs", 3, "--device-epochs", 2, "--gradient", "spsa", "--train-size", 8, "--json"
    whole = json.loads(run(*flags, "--journal", "other.sqlite", "--out", "whole")[1])
    count = len(ibm.jobs)
    ibm.before = nth("POST jobs", 5, 409)  # in the middle of the second epoch on the device
    assert run(*flags)[0] == 1
    resumed = json.loads(run(*flags)[1])
    assert (resumed["history"], resumed["test"]) == (whole["history"], whole["test"])
    assert resumed["best_epoch"] > 1
    assert len(ibm.jobs) == 2 * count


def test_two_quantum_layers_behind_a_classical_one(ibm, run):
    Path("net.py").write_text(
        "from torch import nn\nfrom qiskit_qccnn import QuantumLinear\n"
        "def build(*_, **__):\n"
        "    layers = QuantumLinear(2, 2), QuantumLinear(2, 2)\n"
        "    return nn.Sequential(nn.Flatten(), nn.Linear(16, 2), *layers)\n"
    )
    flags = "--model", "net.py:build", "--no-wait", "--json"
    statuses = []
    for _ in range(2):
        ibm.holding = True
        statuses.append(run(*flags, cap=6)[0])
        ibm.holding = False
        for job in ibm.jobs:
            ibm.advance(job)
    code, out, err = run(*flags, cap=6)
    assert [*statuses, code] == [75, 75, 0], err
    assert json.loads(out)["hardware"]["logit_error"] < 0.02
    assert len(ibm.jobs) == 2


def test_predict_records_its_jobs_beside_its_table(ibm, predict, check):
    check(predict("--out", "p.csv", "--feature-maps", "maps.png", size=100))
    assert [job.job_id for job in load_device_report("p.hardware.json").jobs] == ["job0"]
    assert len(ibm.jobs) == 1
    assert Path("maps.png").exists()


def test_jobs_lists_shows_collects_and_cancels(ibm, predict, command):
    assert command("jobs")[1].startswith("No jobs")
    ibm.holding = True
    predict("--no-wait")
    assert command("jobs", "--offline")[1].count("queued") == 5
    assert "cancelled" in command("jobs", "cancel", "job1")[1]
    ibm.holding = False
    shown = command("jobs", "show", "job0")[1]
    assert all(part in shown for part in ("done", "ibm_heron_2026-12-01", "time_limit"))
    ibm.holding = True
    run_name = Journal().entries()[0].run
    listed = json.loads(command("jobs", "cancel", run_name, "--json")[1])["jobs"]
    assert [job["state"] for job in listed] == ["done"] + ["cancelled"] * 4
    assert "--resubmit" in predict()[2]
    for arguments, said in [
        (["show", "job9"], "Unknown job 'job9'"),
        (["cancel"], "Name the jobs"),
        (["cancle"], "Did you mean 'cancel'"),
        (["--journal", "none.sqlite"], "does not exist"),
    ]:
        code, _, err = command("jobs", *arguments)
        assert (code, said in err) == (1, True)


def test_calibrate_reads_a_live_device_now_and_in_the_past(ibm, command):
    ibm.devices["ibm_heron"].append(LATER)
    for flags, day, flips in ([], "05", 0.012), (["--date", "2026-12-03"], "01", 0.01):
        assert command("calibrate", "ibm_heron", *flags)[0] == 0
        snapshot = load_snapshot(f"ibm_heron_2026-12-{day}")
        qubit = snapshot.qubits[4]
        assert (qubit.prob_meas1_prep0, qubit.prob_meas0_prep1) == pytest.approx(
            (2 * flips, 6 * flips)
        )
        assert (qubit.t1, snapshot.repetition_delay, len(snapshot.couplings)) == (
            0.003,
            0.00025,
            38,
        )
    assert "for that date" in command("calibrate", "ibm_heron", "--date", "2020-01-01")[2]
    assert "It has: ibm_heron, ibm_eagle" in command("calibrate", "ibm_brisbane")[2]


def test_a_report_of_format_1_opens():
    report = load_device_report(FIXTURES / "hardware_1.json")
    (job,) = report.jobs
    assert (job.job_id, report.billed_seconds, report.run_seconds) == ("job0", 8, 8)
    assert (job.calibration_at, job.measured, job.reused) == ("submission", None, None)
    assert describe_report(report)["QPU seconds"] == "10 estimated, 8 billed"
    bars = device_figure(report).axes[2].patches
    assert [bar.get_height() for bar in bars] == [t.measured_from_ideal for t in report.tiles]
