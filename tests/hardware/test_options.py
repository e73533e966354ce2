"""Runtime's options, extrapolation, pass managers, other backends, and IBM's ways of billing."""

import time
from collections import namedtuple
from functools import partial

import pytest
import torch
from hardware.chips import make_device
from hardware.server import CRN, DROP, nth
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.transpiler import PassManager, generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qiskit_qccnn import FilterCircuit, QuantumLinear, get_backend, reuploading_circuit
from qiskit_qccnn.noise import load_snapshot

CIRCUIT = reuploading_circuit(3, encoding="higher_order", layers=2)
INPUTS = 2 * torch.rand(6, 3, generator=torch.Generator().manual_seed(0)) - 1


def outputs(backend, inputs=INPUTS):
    torch.manual_seed(0)
    return QuantumLinear(3, 3, circuit=CIRCUIT, backend=backend, trainable=False)(inputs)


def error(backend, reference="torch"):
    return (outputs(backend) - outputs(reference)).square().mean().sqrt().item()


def mean_of(**options):
    return get_backend("fake_kingston", qubits=[0, 1, 2], **options).rehearsal(draws_shots=False)


def gates(job):
    return job.program.items[0].circuit.count_ops()


@pytest.mark.parametrize(
    ("options", "is_sent"),
    [
        ({"twirling": "all"}, lambda job: job.program.items[0].shape == (32, 2)),
        ({"decoupling": "XY4"}, lambda job: gates(job)["delay"] and gates(job)["x"] >= 4),
        ({"fractional_gates": True}, lambda job: gates(job)["rzz"]),
        ({"repetition_delay": 1e-3}, lambda job: job.billed > 8),
        ({"private": True}, lambda job: job.request["private"] and not job.result),
        ({"zne": (1, 3)}, lambda job: gates(job)["cz"] % 3 == 0),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_an_option_reaches_ibm_keeps_the_values_and_is_priced(ibm, options, is_sent):
    backend = get_backend("ibm_heron", shots=4000, max_qpu_seconds=99, max_tiles=3, **options)
    price = backend.price(outputs)
    assert error(backend) < 0.012  # twirling draws its flips, and so has shot noise
    assert is_sent(ibm.jobs[-1])
    assert 0 <= price.qpu_seconds - ibm.billed <= len(ibm.jobs) == price.jobs
    assert price.executions == sum(job.bindings * job.program.shots for job in ibm.jobs)
    assert backend.price(outputs).jobs == 0
    plain = get_backend("ibm_heron", shots=4000, max_tiles=3).price(outputs)
    assert plain.jobs == (0 if options.keys() & {"private", "zne"} else 1)


def test_what_a_device_cannot_do_is_refused_before_sending(ibm):
    with pytest.raises(ValueError, match="no fractional gates"):
        outputs(get_backend("ibm_eagle", max_qpu_seconds=99, fractional_gates=True))
    with pytest.raises(ValueError, match=r"from 0 to 0\.002 seconds"):
        outputs(get_backend("ibm_heron", max_qpu_seconds=99, repetition_delay=0.01))
    assert not ibm.jobs


def test_a_private_result_is_read_last(ibm):
    ibm.before = nth("GET jobs/*/metrics", 1, DROP, times=4)
    backend = get_backend("ibm_heron", max_qpu_seconds=99, private=True)
    assert error(backend) < 0.01
    assert len(ibm.jobs) == 1


def test_hidden_errors_are_seeded_and_unknown_to_the_snapshot():
    first, again, other = (mean_of(hidden_errors=1, hidden_seed=seed) for seed in (0, 0, 1))
    assert error(first, again) == 0
    assert min(error(first, other), error(first, mean_of())) > 0.01
    assert error(first.local(CIRCUIT), mean_of().local(CIRCUIT)) == 0


def test_each_remedy_lessens_the_errors_that_it_is_for():
    assert error(mean_of(zne=(1, 3))) < 0.7 * error(mean_of())
    assert error(mean_of(fractional_gates=True)) < error(mean_of())
    assert error(mean_of(hidden_errors=2, twirling="gates")) < error(mean_of(hidden_errors=2))


def test_decoupling_undoes_a_detuning_while_a_qubit_waits():
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.ry(x, 0)
    circuit.delay(5, 0, unit="us")
    ramsey = FilterCircuit(circuit, [x], [], "Y")

    def signal(decoupling):
        backend = mean_of(hidden_errors=1, decoupling=decoupling)
        return abs(QuantumLinear(1, 1, circuit=ramsey, backend=backend)(torch.ones(1)).item())

    assert max(map(signal, ["XX", "XpXm", "XY4"])) < 0.05 < signal("off")


def test_a_pass_manager_places_one_tile_or_is_made_for_each(ibm):
    device = QiskitRuntimeService().backend("ibm_heron")
    whole = generate_preset_pass_manager(1, device, initial_layout=[6, 7, 8], seed_transpiler=0)
    each = partial(generate_preset_pass_manager, 0, seed_transpiler=0)
    for name, passes in {"whole": whole, "each": each}.items():
        options = {"pass_manager": passes, "pass_manager_name": name}
        assert error(get_backend(device, max_qpu_seconds=99, **options)) < 0.01
    first, second = (job.program.items[0].circuit for job in ibm.jobs)
    read = {first.find_bit(each.qubits[0]).index for each in first.get_instructions("measure")}
    assert (read, len(second.cregs) > 1) == ({6, 7, 8}, True)
    with pytest.raises(ValueError, match="pass_manager_name"):
        get_backend("ibm_heron", pass_manager=whole)
    with pytest.raises(ValueError, match="not among the usable gates"):
        outputs(get_backend("fake_manila", pass_manager=PassManager()))


def test_runtimes_own_backend_brings_its_login_and_keeps_the_cap(ibm, monkeypatch):
    device = QiskitRuntimeService(instance=CRN).backend("ibm_heron")
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    with pytest.raises(ValueError, match="without a cap"):
        outputs(device)
    assert error(get_backend(device, max_qpu_seconds=9)) < 0.01
    assert load_snapshot(device).name == "ibm_heron_2026-12-01"


@pytest.mark.parametrize(
    "make",
    [
        AerSimulator,
        lambda: AerSimulator.from_backend(FakeManilaV2()),
        lambda: AerSimulator(basis_gates=["rx", "ry", "rz", "rxx"], n_qubits=4),
    ],
)
def test_any_backend_runs_a_layer_and_serves_as_a_calibration(make):
    device = make()
    backend = get_backend(device, shots=2000, seed=0)
    simulated = get_backend("torch", calibration=device, mitigation=True)
    assert error(backend, simulated) < 0.06  # the shot noise is 0.022
    assert backend.usage.jobs == 1
    with pytest.raises(ValueError, match="no cap"):
        get_backend(device, max_qpu_seconds=5)


def test_a_device_that_resets_fast_is_priced_by_its_own_delay(ibm):
    ibm.devices["ibm_fast"] = [make_device("ibm_fast", "cz", delay=1.0)]
    backend = get_backend("ibm_fast", shots=100_000, max_qpu_seconds=7)
    price = backend.price(outputs)
    outputs(backend)
    assert 0 <= price.qpu_seconds - ibm.billed <= 1


def test_a_job_stays_within_the_instructions_for_each_qubit(ibm):
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.rz(x, 0)
    for _ in range(500):
        circuit.sx(0)
        circuit.barrier()
    backend = get_backend("ibm_heron", shots=1, qubits=[0], max_qpu_seconds=99)
    layer = QuantumLinear(1, 1, circuit=FilterCircuit(circuit, [x], []), backend=backend)
    layer(torch.linspace(0, 30, 26_000)[:, None])  # 1,061 instructions each
    assert [job.bindings for job in ibm.jobs] == [13_000, 13_000]


def test_bills_and_quotas_in_resource_units_alone(ibm, predict, check):
    ibm.units, ibm.seconds_a_unit, ibm.quota = {"ru"}, 20, 30
    assert check(predict())["hardware"]["billed_seconds"] == ibm.billed == 20
    code, _, err = predict("--shots", 1000)
    assert (code, len(ibm.jobs)) == (1, 5)
    assert "quota has 10 left" in err


def test_an_allocation_is_no_limit(ibm, predict, check):
    ibm.quota, ibm.allocation = None, 1
    check(predict())


def test_running_failed_and_divided_jobs_are_billed_as_ibm_bills_them(ibm, predict, check):
    ibm.running_seconds, ibm.failure_seconds, ibm.sub_job_executions = 40, 2, 3000
    ibm.fates[1] = {"status": "Failed"}
    assert predict()[0] == 1
    report = check(predict("--resubmit"))["hardware"]
    assert report["billed_seconds"] == ibm.billed == 5 * 6 + 2


def test_jobs_that_outlive_their_batch_fail_and_can_go_again(ibm, predict, check):
    ibm.plan, ibm.holding = ("Premium", "subscription"), True
    assert predict("--no-wait")[0] == 75
    ibm.holding = False
    ibm.advance(ibm.jobs[0])
    ibm.clock.sleep(9 * 3600)
    assert "The batch has expired" in predict()[2]
    assert check(predict("--resubmit"))["hardware"]["billed_seconds"] == ibm.billed == 20


def test_a_list_of_devices_that_never_comes_is_given_up(ibm, predict, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_INSTANCE")
    monkeypatch.setattr("qiskit_qccnn.hardware.ibm.transport._READ_SECONDS", 0.5)
    ibm.before = nth("GET backends", 1, lambda: time.sleep(0.7))
    predict(cap=0)
    assert ibm.requests[ibm.requests.index("GET backends") + 1] == "GET backends"


@pytest.mark.parametrize(("options", "sent"), [("rw,nolock", 0), ("rw,local_lock=none", 5)])
def test_nothing_is_sent_where_locks_do_not_reach_other_machines(
    ibm, predict, monkeypatch, options, sent
):
    mount = namedtuple("Mount", "mountpoint fstype opts")("/", "nfs", options)
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
    code, _, err = predict()
    assert (len(ibm.jobs), code == 0, "network file system" in err) == (sent, sent > 0, not sent)
