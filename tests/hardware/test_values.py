"""What comes back from packed jobs, window for window."""

import itertools

import numpy as np
import pytest
import torch
from hardware.chips import make_device
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.exceptions import IBMRuntimeError
from qiskit_ibm_runtime.executor_sampler import Sampler
from reference import linear_outputs, through_layer

from qiskit_qccnn import FilterCircuit, get_backend, reuploading_circuit
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.hardware.ibm.account import live_snapshot
from qiskit_qccnn.hardware.journal.store import Journal
from qiskit_qccnn.hardware.outcomes import count_shots

DEVICES = ["ibm_heron", "ibm_eagle"]
SHOTS, TOLERANCE = 4096, 0.004
"""The server rounds each of 16 outcomes to a whole count, and mitigation adds up to a tenth."""


def compare(circuit, name, rng, windows=14, atol=TOLERANCE, **options):
    x, w = (
        rng.uniform(-1, 1, (windows, circuit.num_inputs)),
        rng.uniform(0, 6, (2, circuit.num_weights)),
    )
    x[-1] = x[0]
    backend = get_backend(name, **{"shots": SHOTS, "max_qpu_seconds": 500} | options)
    values = through_layer(circuit, backend)(torch.tensor(x), torch.tensor(w))
    np.testing.assert_allclose(values, linear_outputs(circuit, x, w), atol=atol)
    return backend


def mixed_bases():
    x, w = ParameterVector("x", 3), ParameterVector("w", 2)
    circuit = QuantumCircuit(3)
    for qubit in range(3):
        circuit.ry(x[qubit] * 2, qubit)
    circuit.crx(w[0], 0, 2), circuit.rzz(x[0] * x[1] + w[1], 1, 2), circuit.rx(w[1], 0)
    terms = [["IIX"], ["IYI"], ["YXZ"], ["ZIZ", "XXI", "III"]]
    return FilterCircuit(circuit, x, w, [SparsePauliOp(t, [1 / len(t)] * len(t)) for t in terms])


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding(ibm, rng, name, encoding):
    """The server refuses gates that are not native, and parameters that are not plain."""
    backend = compare(reuploading_circuit(4, encoding=encoding), name, rng)
    (job,) = ibm.jobs
    tiles = len(job.program.items[0].circuit.cregs)
    assert tiles >= 3
    assert backend.usage.rows <= 26
    assert job.bindings == -(-backend.usage.rows // tiles)


@pytest.mark.parametrize("name", DEVICES)
def test_x_and_y_observables(ibm, rng, name):
    compare(mixed_bases(), name, rng)
    assert len(ibm.jobs) == len(mixed_bases().measurements) > 1


def test_far_apart_qubits(ibm, rng):
    compare(reuploading_circuit(2), "ibm_eagle", rng, 4, qubits=[9, 0])
    (entry,) = Journal().entries()
    assert [place.qubits for place in Journal().placements(entry)] == [(9, 0)]


def test_a_filter_of_nine_qubits(ibm, rng):
    compare(reuploading_circuit(9), "ibm_heron", rng, 3, atol=0.015, shots=20_000)


def test_filters_without_entanglement_or_parameters(ibm, rng):
    compare(reuploading_circuit(3, ansatz_reps=0), "ibm_heron", rng)
    flip = QuantumCircuit(1)
    flip.x(0)
    plain, mitigated = (
        get_backend("ibm_heron", max_qpu_seconds=9, mitigation=choice, qubits=[3])
        .run([(flip, "Z")])
        .result()[0]
        .data.evs
        for choice in (False, True)
    )
    assert (plain, mitigated) == pytest.approx((-1 + 2 * 0.05, -1), abs=0.002)
    assert len(ibm.jobs) == 2  # mitigation is applied to the stored counts


def test_the_grid_runs_every_node_on_every_tile_and_sends_no_pixel(ibm, rng):
    circuit = reuploading_circuit(2, encoding="ry")
    sent = []
    for journal in "first.sqlite", "second.sqlite":
        x, w = rng.uniform(-1, 1, (50, 2)), np.ones((1, 2))
        backend = get_backend(
            "ibm_eagle", shots=20_000, grid=True, max_qpu_seconds=60, journal=journal
        )
        values = through_layer(circuit, backend, 1)(torch.tensor(x), torch.tensor(w))
        np.testing.assert_allclose(values, linear_outputs(circuit, x, w), atol=TOLERANCE)
        sent.append(ibm.jobs[-1].program.items[0].circuit_arguments)
    np.testing.assert_array_equal(*sent)
    keys = Journal(journal).outcome(Journal(journal).entries()[0]).keys
    assert keys.shape[0] == len(np.unique(keys)) == 9
    assert (keys == keys[:, :1]).all()


def test_standard_errors_describe_real_shots(ibm, rng):
    ibm.rng, x = rng, rng.uniform(0, 3, (600, 1))
    circuit = QuantumCircuit(1)
    circuit.rx(ParameterVector("x", 1)[0], 0)
    data = get_backend("ibm_heron", max_qpu_seconds=60).run([(circuit, "Z", x)]).result()[0].data
    # The deviation of 600 standard scores is 1 ± 0.03.
    assert np.std((data.evs - np.cos(x[:, 0])) / data.stds) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("gradient", ["shift", "backprop"])
def test_gradients_on_a_device(ibm, rng, gradient):
    circuit, x = reuploading_circuit(2), torch.tensor(rng.uniform(-1, 1, (3, 2)))
    w = torch.tensor(rng.uniform(0, 6, (2, 2)), requires_grad=True)
    device = get_backend("ibm_heron", shots=SHOTS, max_qpu_seconds=60, gradient=gradient)
    slopes = [
        torch.autograd.grad(through_layer(circuit, backend)(x, w).square().mean(), w)[0]
        for backend in (device, "torch")
    ]
    torch.testing.assert_close(*slopes, atol=TOLERANCE, rtol=0)
    assert len(ibm.jobs) == (2 if gradient == "shift" else 1)


def test_a_rehearsal_has_the_same_jobs_as_the_device(ibm, rng):
    ibm.devices["ibm_heron"] = [make_device("ibm_heron", "cz", dead=[8])]
    circuit, records = reuploading_circuit(3), []
    x, w = torch.rand(40, 3), torch.rand(2, 3)
    for name, options in [
        ("ibm_heron", {"max_qpu_seconds": 60}),
        ("fake_heron", {"calibration": live_snapshot("ibm_heron")}),
    ]:
        backend = get_backend(name, job_seconds=6, **options)
        with backend.recording() as record:
            through_layer(circuit, backend)(x, w)
        records.append([(o.placements, o.keys.tolist(), o.shots) for o in record[0].outcomes])
    assert records[0] == records[1]
    assert len(records[0]) == len(ibm.jobs) > 1
    assert 8 not in itertools.chain(*(place.qubits for place in records[0][0][0]))


@pytest.mark.parametrize("width", [1, 8, 9, 63])
def test_counting_shots(rng, width):
    from qiskit.primitives import BitArray

    arrays = [BitArray.from_bool_array(rng.random((3, 50, width)) < 0.9) for _ in range(2)]
    expected = [
        (2 * binding + tile, code, count)
        for tile, binding in itertools.product(range(2), range(3))
        for code, count in arrays[tile].get_int_counts(binding).items()
    ]
    registers = {f"tile{number}": array for number, array in enumerate(arrays)}
    assert sorted(map(tuple, count_shots(registers).T.tolist())) == sorted(expected)


@pytest.mark.parametrize(
    ("gate", "shots", "said"),
    [("h", 1, "not a native gate"), ("ecr", 1, "that direction"), ("x", 10**7 + 1, "ten million")],
)
def test_the_server_refuses_what_ibm_would(ibm, gate, shots, said):
    circuit = QuantumCircuit(2)
    getattr(circuit, gate)(*([1, 0] if gate == "ecr" else [0]))
    sampler = Sampler(QiskitRuntimeService().backend("ibm_eagle"))
    with pytest.raises(IBMRuntimeError, match=said):
        sampler.run([circuit.measure_all(inplace=False)], shots=shots)


def test_the_guard_refuses_all_but_its_own_ports():
    from guard import SocketGuard

    guard = SocketGuard()
    guard.ports.add(4000)
    guard.check(("127.0.0.1", 4000))
    for address in ("127.0.0.1", 4001), ("other.invalid", 4000):
        with pytest.raises(OSError, match="must not use the network"):
            guard.check(address)
    assert len(guard.refused) == 2
