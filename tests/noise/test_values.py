"""The noisy numbers, against Aer's own device models and against closed forms."""

from functools import cache

import numpy as np
import pytest
import torch
from noisy_reference import aer_exact, aer_sampled, line, outputs
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import average_gate_fidelity
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from reference import linear_outputs, random_filter, through_layer

from qiskit_qccnn import FilterCircuit, QuantumConv2d, get_backend, reuploading_circuit
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.noise import Device, load_snapshot
from qiskit_qccnn.noise.chips import CalibratedChip

BOTH = pytest.mark.parametrize("name", ["torch", "aer_simulator"])
PERFECT = {"t1": 1.0, "t2": 1.0, "sx_error": 0, "x_error": 0, "gate_length": 0}


@cache
def manila():
    """The backend, Aer's model of it, our snapshot of it, and that with symmetric readout."""
    backend, snapshot = FakeManilaV2(), load_snapshot("fake_manila")
    even = tuple(
        q.model_copy(
            update=dict.fromkeys(["prob_meas0_prep1", "prob_meas1_prep0"], q.readout_error)
        )
        for q in snapshot.qubits
    )
    symmetric = snapshot.model_copy(update={"qubits": even})
    return backend, NoiseModel.from_backend(backend), snapshot, symmetric


def flips_in(snapshot):
    return lambda q: (snapshot.qubits[q].prob_meas1_prep0, snapshot.qubits[q].prob_meas0_prep1)


def draw(circuit, rng, windows=1):
    return rng.uniform(-2, 2, (windows, circuit.num_inputs)), rng.normal(size=circuit.num_weights)


def make_circuit(kind, rng):
    if kind in ENCODINGS:
        return reuploading_circuit(4, encoding=kind)
    return random_filter(rng, 2 + kind % 3, 6)


def flip_filter():
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.x(0)
    circuit.rz(x, 0)
    return FilterCircuit(circuit, [x], [])


@pytest.mark.parametrize("kind", [*ENCODINGS, *range(3)])
def test_both_simulators_equal_aers_own_model_of_the_scheduled_circuit(kind, rng):
    backend, model, snapshot, _ = manila()
    circuit, device = make_circuit(kind, rng), Device(snapshot)
    x, w = draw(circuit, rng)
    expected = aer_exact(device, circuit, x[0], w, model, flips_in(snapshot), backend.target)
    assert np.abs(expected - linear_outputs(circuit, x, [w])).max() > 1e-3
    for name in "torch", "aer_simulator":
        found = outputs(circuit, x, w, name, calibration=device)[0]
        np.testing.assert_allclose(found, expected, atol=1e-7, rtol=0)


@pytest.mark.parametrize("kind", [*ENCODINGS, *range(2)])
def test_values_agree_with_sampling_the_transpiled_circuit(kind, rng):
    _, model, _, symmetric = manila()
    circuit, device = make_circuit(kind, rng), Device(symmetric, idle=False)
    x, w = draw(circuit, rng)
    mean, error = aer_sampled(device, circuit, x[0], w, model, 20_000)
    assert (np.abs(outputs(circuit, x, w, calibration=device)[0] - mean) < 4.5 * error + 1e-9).all()


def test_a_filter_of_ry_and_rx_differs_from_ideal_and_agrees_with_sampling():
    _, model, _, symmetric = manila()
    circuit, device = reuploading_circuit(2, encoding="ry"), Device(symmetric, idle=False)
    assert {"rx", "ry"} <= set(circuit.circuit.count_ops())
    x, w = np.array([[0.3, -0.2]]), np.array([0.1, 0.2])
    mean, error = aer_sampled(device, circuit, x[0], w, model, 20_000)
    assert (np.abs(linear_outputs(circuit, x, [w])[0] - mean) > 10 * error).all()
    assert (np.abs(outputs(circuit, x, w, calibration=device)[0] - mean) < 4.5 * error).all()


@pytest.mark.parametrize(
    ("calibration", "qubits"), [("ibm_brisbane", None), ("ibm_kingston", [3, 0, 5])]
)
def test_the_exported_noise_model_gives_the_same_values(calibration, qubits, rng):
    device = Device(calibration, qubits=qubits, idle=False)
    circuit = reuploading_circuit(3, encoding="higher_order")
    x, w = draw(circuit, rng)
    model = device.noise_model(circuit)
    assert model.noise_qubits == device.qubits(circuit)
    expected = aer_exact(device, circuit, x[0], w, model, flips_in(device.snapshot))
    np.testing.assert_allclose(outputs(circuit, x, w, calibration=device)[0], expected, atol=1e-7)


@pytest.mark.parametrize("kind", ["higher_order", "amplitude", 1])
def test_noisy_gradients_match_the_shift_rule_on_aer(kind, rng):
    circuit, device = make_circuit(kind, rng), Device(manila()[2], mitigation=kind == 1)
    x, w = draw(circuit, rng, 2)
    slope, found = torch.tensor(rng.normal(size=(2, circuit.num_outputs))), []
    for name, gradient in ("torch", "backprop"), ("aer_simulator", "shift"):
        leaves = [torch.tensor(each, requires_grad=True) for each in (x, w[None])]
        backend = get_backend(name, calibration=device, gradient=gradient)
        found.append(
            torch.autograd.grad(through_layer(circuit, backend, 1)(*leaves), leaves, slope)
        )
    assert found[0][0].abs().max() > 1e-3
    torch.testing.assert_close(*found, atol=1e-8, rtol=0)


def test_the_grid_is_exact_under_noise():
    device, images = Device(manila()[2]), torch.rand(2, 1, 12, 12, dtype=torch.float64)
    layer = QuantumConv2d(1, 4, 2, backend=get_backend("torch", calibration=device, grid=False))
    expected = layer(images)
    layer.backend = get_backend("aer_simulator", calibration=device)
    torch.testing.assert_close(layer(images), expected, atol=1e-10, rtol=0)
    assert layer.backend.usage.rows == 81


@BOTH
def test_an_x_gate_with_a_fifth_of_readouts_flipped(name):
    snapshot = line(1, {0: PERFECT | {"prob_meas0_prep1": 0.2, "prob_meas1_prep0": 0.2}})
    run = lambda **options: outputs(flip_filter(), [[0]], [], name, calibration=snapshot, **options)  # noqa: E731
    assert run() == pytest.approx(-0.6, abs=1e-12)
    assert 0 < abs(run(shots=40_001, seed=0) + 0.6) < 4 * 0.8 / 200
    assert run(mitigation=True) == pytest.approx(-1, abs=1e-12)


@BOTH
def test_readout_is_asymmetric(name):
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.rx(x, 0)
    options = {"calibration": line(1, {0: PERFECT})}
    found = outputs(FilterCircuit(circuit, [x], []), [[0], [np.pi]], [], name, **options)
    np.testing.assert_allclose(found[:, 0], [1 - 2 * 0.02, -1 + 2 * 0.06])


def test_each_gate_has_the_error_that_was_reported_times_the_strength():
    chip = CalibratedChip(line(2), strength=3)
    for name, qubits, error in ("sx", (0,), 2e-3), ("x", (1,), 3e-3), ("cz", (1, 0), 0.02):
        assert 1 - average_gate_fidelity(chip.error(name, qubits)) == pytest.approx(3 * error)


def test_strength_runs_from_ideal_to_chance(rng):
    circuit = reuploading_circuit(3, encoding="ry")
    x, w = draw(circuit, rng)
    none, extreme = (
        outputs(circuit, x, w, calibration=Device(line(3), strength=s)) for s in (0, 1e4)
    )
    np.testing.assert_allclose(none, linear_outputs(circuit, x, [w]), atol=1e-10)
    np.testing.assert_allclose(extreme, (0.06 - 0.02) / (0.06 + 0.02))  # the readout's bias alone


def entangled_pair(observables):
    x, circuit = Parameter("x"), QuantumCircuit(2)
    circuit.ry(x, 0)
    circuit.cx(0, 1)
    return FilterCircuit(circuit, [x], [], observables)


@BOTH
def test_shots_come_from_the_joint_distribution(name):
    circuit, device = entangled_pair(["IZ", "ZI", "ZZ"]), Device(line(2))
    exact = outputs(circuit, [[1.2]], [], calibration=device)[0]
    shots = outputs(circuit, [[1.2]] * 10_000, [], name, calibration=device, shots=1, seed=0)
    np.testing.assert_array_equal(shots[:, 0] * shots[:, 1], shots[:, 2])
    assert exact[2] - exact[0] * exact[1] > 0.5  # independent qubits would give the product
    np.testing.assert_allclose(shots.mean(0), exact, atol=4 / 100)


@BOTH
def test_mitigation_removes_readout_error_and_nothing_else(name):
    circuit, x = entangled_pair(["IZ", "ZZ", "XX"]), [[0.4], [2.0]]
    clean = {"prob_meas0_prep1": 0, "prob_meas1_prep0": 0}
    expected = outputs(circuit, x, [], calibration=line(2, {0: clean, 1: clean}), qubits=[1, 0])
    options = {"calibration": line(2, {1: {"prob_meas0_prep1": 0.2}}), "qubits": [1, 0]}
    assert np.abs(outputs(circuit, x, [], name, **options) - expected).max() > 0.1
    np.testing.assert_allclose(outputs(circuit, x, [], name, mitigation=True, **options), expected)
    sampled = outputs(circuit, x, [], name, mitigation=True, shots=40_000, seed=0, **options)
    np.testing.assert_allclose(sampled, expected, atol=4 * 1.5 / 200)


def test_mitigated_values_are_not_clipped():
    # With shots, clipping to [-1, 1] would bias them.
    options = {"calibration": line(1, {0: PERFECT}), "mitigation": True, "shots": 10, "seed": 0}
    found = outputs(flip_filter(), [[0]] * 4000, [], **options)
    assert found.min() < -1
    assert found.mean() == pytest.approx(-1, abs=4 * 0.52 / 200)
