"""The choice of qubits, users' own noise models, and what is refused."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from noisy_reference import aer_exact, line, outputs
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
)
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from reference import linear_outputs

from qiskit_qccnn import FilterCircuit, QuantumLinear, get_backend, reuploading_circuit
from qiskit_qccnn.noise import Device, load_snapshot

PAIR, TRIPLE = reuploading_circuit(2), reuploading_circuit(3, encoding="higher_order")
FLIP = pauli_error([("X", 0.1), ("I", 0.9)])


def damaged():
    return line(9, {1: {"t1": None}, 6: {"t2": 180e-6}}, {3: 1.0})


def model_of(**errors):
    model = NoiseModel()
    for name, error in errors.items():
        model.add_all_qubit_quantum_error(error, name)
    return model


def test_the_best_qubits_are_chosen():
    good = {"prob_meas0_prep1": 0.01}
    assert Device(line(8, errors={5: 0.004})).qubits(PAIR) == [5, 6]
    assert Device(line(8, {2: good, 3: good})).qubits(PAIR) == [2, 3]


def test_routing_is_chosen_by_its_errors():
    # One run of the transpiler takes 31.
    circuit = reuploading_circuit(4, encoding="higher_order")
    assert Device("ibm_fez").transpile(circuit)[0].count_ops()["cz"] <= 25


def test_named_qubits_keep_their_order():
    x, circuit = Parameter("x"), QuantumCircuit(2)
    circuit.rz(x, 0)
    snapshot = line(5, {4: {"prob_meas1_prep0": 0.25}})
    found = outputs(FilterCircuit(circuit, [x], []), [[0]], [], calibration=snapshot, qubits=[4, 0])
    np.testing.assert_allclose(found[0], [0.5, 0.96])


def test_far_apart_qubits_are_routed_to_the_same_values(rng):
    device, x, w = Device(line(6), qubits=[5, 0, 2], strength=0), rng.normal(size=(2, 3)), [1, 2, 3]
    assert len(device.qubits(TRIPLE)) > 3
    expected = linear_outputs(TRIPLE, x, [w])
    np.testing.assert_allclose(outputs(TRIPLE, x, w, calibration=device), expected, atol=1e-10)


def test_dead_parts_are_named_and_avoided():
    assert damaged().caveats() == [
        "Qubit 1 is set aside: no value for t1.",
        "Qubit 6 has T2 above 2 T1, so 2 T1 is used instead.",
        "Coupling 3-4 is set aside: an error of 1.",
    ]
    circuit, x, w = reuploading_circuit(5), [[0.5] * 5], [1] * 5
    device = Device(damaged())
    assert device.qubits(circuit) == [4, 5, 6, 7, 8]
    clipped = line(9, {1: {"t1": None}, 6: {"t2": 120e-6}}, {3: 1.0})
    np.testing.assert_array_equal(
        outputs(circuit, x, w, calibration=device), outputs(circuit, x, w, calibration=clipped)
    )


def test_the_target_serves_qiskits_transpiler():
    target, numbers = Device(damaged()).target()
    assert numbers == [0, 2, 3, 4, 5, 6, 7, 8]
    assert (2, 3) not in target["cz"]
    assert set(transpile(PAIR.circuit, target=target).count_ops()) <= {"rz", "sx", "x", "cz"}


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        ({"qubits": [1, 2]}, 2, "Qubit 1 of line cannot be used: no value for t1"),
        ({"qubits": [8, 9]}, 2, "has qubits 0 to 8, so not qubit 9"),
        ({"qubits": [4, 4]}, 2, "each qubit once"),
        ({"qubits": []}, 2, "each qubit once"),
        ({"qubits": [-1, 0]}, 2, "at least 0, got -1"),
        ({"qubits": [4]}, 2, "names 1 qubits, but the circuit needs 2"),
        ({"qubits": [3, 4]}, 2, "cannot be run on Device.line."),
        ({}, 6, "needs 6 connected qubits.*at most 5"),
        ({"strength": -1}, 2, "0 or more, got -1"),
        ({"strength": float("nan")}, 2, "0 or more, got nan"),
    ],
)
def test_bad_requests_are_refused(options, inputs, message):
    with pytest.raises(ValueError, match=message):
        Device(damaged(), **options).qubits(reuploading_circuit(inputs))


@pytest.mark.parametrize(("name", "limit"), [("torch", r"\d+ GiB"), ("aer_simulator", "12")])
def test_a_circuit_too_wide_for_a_density_matrix_is_refused(name, limit):
    circuit = reuploading_circuit(16, ansatz="strongly", layers=4)
    backend = get_backend(name, calibration=model_of(cx=depolarizing_error(0.01, 2)))
    with pytest.raises(ValueError, match=f"limit (of|is) {limit}") as caught:
        QuantumLinear(16, 16, circuit=circuit, backend=backend)
    assert "density matrix" in str(caught.value)


def test_a_noisy_layer_can_be_copied_and_pickled():

    layer, x = QuantumLinear(2, 2, backend=get_backend("torch", calibration=line(2))), torch.rand(2)
    expected = layer(x)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        torch.testing.assert_close(twin(x), expected)


def from_backend():
    return NoiseModel.from_backend(FakeManilaV2())


def on_all_qubits(one, two):
    model = model_of(**{one: amplitude_damping_error(0.03), two: depolarizing_error(0.04, 2)})
    model.add_all_qubit_readout_error([[0.97, 0.03], [0.1, 0.9]])
    return model


def on_mixed_pairs():
    model = model_of(sx=FLIP)
    model.add_quantum_error(FLIP.tensor(amplitude_damping_error(0.2)), "cx", [1, 0])
    model.add_quantum_error(depolarizing_error(0.1, 2), "ecr", [1, 2])
    return model


@pytest.mark.parametrize(
    "make",
    [
        from_backend,
        on_mixed_pairs,
        partial(on_all_qubits, "sx", "cz"),
        partial(on_all_qubits, "u", "cx"),
        partial(on_all_qubits, "rx", "ecr"),
    ],
)
def test_a_users_model_acts_on_every_gate_as_in_aer(make, rng):
    model, x, w = make(), rng.normal(size=(1, 3)), rng.normal(size=3)
    device = Device(model)
    names = set(device.transpile(TRIPLE)[0].count_ops()) - {"rz", "barrier", "measure"}
    assert names <= set(model.noise_instructions)

    def flips(qubit):
        for error in model.to_dict()["errors"]:
            if error["type"] == "roerror" and (qubit,) in error.get("gate_qubits", [(qubit,)]):
                return error["probabilities"][0][1], error["probabilities"][1][0]
        return 0, 0

    expected = aer_exact(device, TRIPLE, x[0], w, model, flips)
    assert np.abs(expected - linear_outputs(TRIPLE, x, [w])).max() > 0.01
    for name in "torch", "aer_simulator":
        found = outputs(TRIPLE, x, w, name, calibration=model)[0]
        np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("name", ["torch", "aer_simulator"])
@pytest.mark.parametrize("kind", ["readout", "measure", "x", "id"])
def test_one_kind_of_flip_in_a_users_model(name, kind):
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.x(0)
    circuit.id(0)
    circuit.rz(x, 0)
    model = NoiseModel() if kind == "readout" else model_of(**{kind: FLIP})
    if kind == "readout":
        model.add_all_qubit_readout_error([[0.9, 0.1], [0.1, 0.9]])
    found = outputs(FilterCircuit(circuit, [x], []), [[0]], [], name, calibration=model)
    assert found == pytest.approx(-0.8)


def test_no_gate_runs_without_noise_because_the_model_does_not_know_it():
    with pytest.raises(ValueError, match=r"needs 'sx'.*without noise.*errors for: x\."):
        Device(model_of(x=FLIP)).transpile(PAIR)
    partly = NoiseModel()
    partly.add_quantum_error(FLIP, "sx", [0])
    with pytest.raises(ValueError, match=r"needs 'sx' on qubits \[1\]"):
        Device(partly).transpile(PAIR)
    with pytest.raises(ValueError, match="'my_label', which is not a standard gate"):
        Device(model_of(my_label=FLIP))


def test_an_exported_model_is_taken_back_only_on_its_own_qubits():
    model = Device(line(6), qubits=[4, 5]).noise_model(PAIR)
    with pytest.raises(ValueError, match=r"on qubits \[4, 5\].*qubits="):
        Device(model).transpile(PAIR)
    assert Device(model, qubits=[4, 5]).qubits(PAIR) == [4, 5]


def test_what_a_users_model_cannot_do_is_refused():
    model = NoiseModel()
    with pytest.raises(ValueError, match="only for a snapshot"):
        Device(model, strength=2)
    model.add_readout_error([[0.5, 0.5], [0.5, 0.5]], [0])
    with pytest.raises(ValueError, match="better than chance"):
        outputs(PAIR, [[0, 0]], [0, 0], calibration=model, mitigation=True)
    model.add_readout_error(ReadoutError(np.full((4, 4), 0.25)), [0, 1])
    with pytest.raises(ValueError, match="correlated"):
        Device(model)


def test_a_calibration_of_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match=r"calibration must be.*got Target"):
        Device(FakeManilaV2().target)


def test_every_fake_backend_takes_a_filter_or_says_why_not():
    from qiskit_qccnn.noise.runtime import fake_backends

    snapshots = {name: load_snapshot(name) for name in fake_backends()}
    assert len(snapshots) > 60
    with pytest.raises(ValueError, match=r"dead qubits and couplings.*at most 1 are connected"):
        Device(snapshots.pop("fake_kyoto")).qubits(PAIR)
    assert all(s.usable_couplings() for s in snapshots.values() if len(s.qubits) >= 5)
    x, w = [[0.1, 0.2]], [0.3, 0.4]
    for name in "almaden", "cairo", "miami":  # no sx gate; both cx and ecr; a square lattice
        found = outputs(PAIR, x, w, calibration=snapshots[f"fake_{name}"])
        assert 1e-3 < np.abs(found - linear_outputs(PAIR, x, [w])).max() < 0.2


def test_another_strength_gives_what_a_new_device_would(rng):
    circuit, options = reuploading_circuit(3), {"qubits": [2, 1, 0], "mitigation": True}
    first = Device(line(4), **options)
    layers = [
        QuantumLinear(3, 3, circuit=circuit, backend=get_backend("torch", calibration=device))
        for device in (first, first.at_strength(3), Device(line(4), strength=3, **options))
    ]
    for layer in layers:
        layer.load_state_dict(layers[0].state_dict())
    weak, strong, expected = (layer(torch.ones(3)) for layer in layers)
    assert torch.equal(strong, expected)
    assert not torch.allclose(strong, weak, atol=1e-4)
