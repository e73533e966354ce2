"""Barriers and delays reach the device, its rehearsal and the price."""

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_ibm_runtime.executor_sampler import Sampler

from qiskit_qccnn import FilterCircuit, QuantumLinear, get_backend


def layer_on(backend, *, pauses=True, microseconds=20):
    x, circuit = Parameter("x"), QuantumCircuit(2)
    circuit.ry(x, 0)
    for _ in range(3):
        circuit.cx(0, 1)
        if pauses:
            circuit.barrier()
    for _ in range(2):
        if pauses:
            circuit.delay(microseconds, 1, unit="us")
        circuit.x(1)
    return QuantumLinear(1, 2, circuit=FilterCircuit(circuit, [x], []), backend=backend)


def test_pauses_are_sent_and_make_a_task_of_their_own(ibm, monkeypatch):
    sent, run = [], Sampler.run

    def note(sampler, pubs, **options):
        sent.append(pubs[0][0])
        return run(sampler, pubs, **options)

    monkeypatch.setattr(Sampler, "run", note)
    backend = get_backend("ibm_heron", max_qpu_seconds=60, shots=64)
    for options in {"pauses": False}, {}, {"microseconds": 30}:
        layer_on(backend, **options)(torch.ones(1, 1))
    plain, paused, _ = sent
    tiles = len(paused.cregs)
    assert plain.count_ops()["cz"] == len(plain.cregs)
    assert (paused.count_ops()["cz"], paused.count_ops()["barrier"]) == (3 * tiles, 3 * tiles + 1)
    delays = [each.operation for each in paused.get_instructions("delay")]
    assert [(delay.duration, delay.unit) for delay in delays] == [(5000, "dt")] * 2 * tiles


def test_a_rehearsal_waits_and_pays_for_a_delay():
    def rehearse(microseconds):
        backend = get_backend("fake_manila", shots=10_000, seed=0)
        with backend.recording() as answers:
            values = layer_on(backend, microseconds=microseconds)(torch.zeros(1, 1))
        return values[0, 1], backend.target.bill(answers)["estimated_seconds"]

    (kept, cheap), (relaxed, dear) = rehearse(1), rehearse(1000)
    assert kept > 0.8
    assert relaxed < -0.8
    assert dear >= cheap + 18
