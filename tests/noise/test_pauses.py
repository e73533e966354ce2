"""Barriers and delays are kept under noise, and change nothing without it."""

import numpy as np
import pytest
from noisy_reference import QUBIT, aer_exact, line, outputs
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel, amplitude_damping_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qiskit_qccnn import FilterCircuit
from qiskit_qccnn.circuits import without_entanglement
from qiskit_qccnn.noise import Device, load_snapshot

X = Parameter("x")
SIMULATORS = pytest.mark.parametrize("name", ["torch", "aer_simulator"])


def folded(copies):
    circuit = QuantumCircuit(2)
    circuit.ry(X, 0)
    for _ in range(copies):
        circuit.barrier()
        circuit.cx(0, 1)
    return FilterCircuit(circuit, [X], [])


def echo(duration, unit):
    circuit = QuantumCircuit(1)
    circuit.ry(X, 0)
    for _ in range(2):
        circuit.delay(duration, 0, unit=unit)
        circuit.x(0)
    return FilterCircuit(circuit, [X], [])


def values(circuit, name="torch", **options):
    return outputs(circuit, [[0.7]], [], name, **options)[0]


@SIMULATORS
def test_gates_between_barriers_each_bring_their_noise(name):
    device = Device(line(2))
    assert device.transpile(folded(3))[0].count_ops()["cz"] == 3
    ideal = values(folded(1))
    np.testing.assert_allclose(values(folded(3), name), ideal, atol=1e-12)
    once, thrice = (values(folded(n), name, calibration=device) for n in (1, 3))
    assert (np.abs(thrice - ideal) > np.abs(once - ideal) + 0.02).all()


@SIMULATORS
@pytest.mark.parametrize(("duration", "unit"), [(20, "us"), (20_000, "ns"), (2e-5, "s")])
@pytest.mark.parametrize("idle", [True, False])
def test_a_qubit_relaxes_in_a_delay(name, duration, unit, idle):
    perfect = {"gate_length": 0, "sx_error": 0, "x_error": 0}
    perfect |= {"prob_meas0_prep1": 0, "prob_meas1_prep0": 0}
    device = Device(line(1, {0: perfect}), idle=idle)
    z, alive = np.cos(0.7), np.exp(-20e-6 / QUBIT["t1"])
    for _ in range(2):
        z = -(1 - alive + alive * z)
    assert values(echo(duration, unit), name, calibration=device) == pytest.approx(z, abs=1e-9)
    assert values(echo(duration, unit), name) == pytest.approx(np.cos(0.7))


def test_a_delay_in_dt_needs_a_device_whose_dt_is_known():
    device = Device("ibm_fez", qubits=[1])
    in_steps, in_time = (values(echo(*d), calibration=device) for d in [(5000, "dt"), (20, "us")])
    assert in_steps == pytest.approx(in_time)
    assert in_steps != pytest.approx(values(echo(5000, "ns"), calibration=device), abs=1e-3)
    with pytest.raises(ValueError, match="dt of line is not known"):
        values(echo(5000, "dt"), calibration=line(1))


def test_delays_leave_for_a_device_in_whole_steps_of_its_clock():
    from qiskit_qccnn.noise.delays import delays_in_steps

    circuit, target = QuantumCircuit(1), Target(dt=5e-10, pulse_alignment=8)
    circuit.delay(2, 0, unit="us")
    circuit.delay(35, 0)
    sent = [each.operation for each in delays_in_steps(circuit, target).data]
    assert [(delay.duration, delay.unit) for delay in sent] == [(4000, "dt"), (32, "dt")]


def waiting_at_a_barrier():
    """Qubit 0 is excited, and then has to wait for the delay on qubit 1."""
    circuit = QuantumCircuit(3)
    circuit.ry(X, 0)
    circuit.x(1)
    circuit.barrier()
    circuit.delay(48_000, 1)
    circuit.barrier(0, 1)
    circuit.cx(0, 1)
    circuit.barrier()
    circuit.cx(0, 2)
    circuit.cx(2, 1)
    return FilterCircuit(circuit, [X], [], ["IIZ", "IZI", "XXI"])


@SIMULATORS
@pytest.mark.parametrize("own_model", [False, True])
def test_pauses_give_what_aer_gives_for_the_scheduled_circuit(name, own_model):
    backend, snapshot = FakeManilaV2(), load_snapshot("fake_manila")
    model = NoiseModel.from_backend(backend, readout_error=False)
    device = Device(model if own_model else snapshot, qubits=[0, 1, 2])

    def flips(qubit):
        own = snapshot.qubits[qubit]
        return (0, 0) if own_model else (own.prob_meas1_prep0, own.prob_meas0_prep1)

    circuit, target = waiting_at_a_barrier(), None if own_model else backend.target
    assert all("delay" in native.count_ops() for native in device.transpile(circuit))
    expected = aer_exact(device, circuit, np.array([0.7]), np.zeros(0), model, flips, target)
    np.testing.assert_allclose(values(circuit, name, calibration=device), expected, atol=1e-7)


def test_a_noise_models_own_error_for_delays_applies():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(amplitude_damping_error(1), "delay")
    assert values(echo(1, "us"), calibration=model) == pytest.approx(-1)


def test_pauses_draw_no_qubit_into_a_light_cone_and_outer_barriers_are_dropped():
    circuit = QuantumCircuit(40)
    circuit.barrier()
    circuit.ry(X, circuit.qubits)
    circuit.barrier()
    circuit.delay(1, 5, unit="us")
    circuit.x(0)
    circuit.barrier()
    (measurement,) = FilterCircuit(circuit, [X], [], "I" * 39 + "Z").measurements
    assert [(g.name, g.qubits) for g in measurement.timed_gates] == [
        ("ry", (0,)),
        ("barrier", (0,)),
        ("x", (0,)),
    ]


def test_the_unentangled_control_keeps_barriers():
    assert without_entanglement(folded(3)).circuit.count_ops()["barrier"] == 3


def test_a_delay_that_varies_is_refused():
    with pytest.raises(ValueError, match="duration must be a number"):
        echo(X, "us")
