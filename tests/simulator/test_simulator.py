"""Each executor, and each way of slicing its work, against ``Statevector``."""

import numpy as np
import pytest
import torch
from executors import EXECUTORS, use_executor
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector
from reference import check_against_statevector, random_filter, through_layer

from qiskit_qccnn import (
    FilterCircuit,
    QuantumConv2d,
    QuantumLinear,
    pooling_circuit,
    reuploading_circuit,
)
from qiskit_qccnn.circuits import Amplitudes
from qiskit_qccnn.circuits.encodings import amplitude_encoding
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.nn import evaluator
from qiskit_qccnn.simulator import code, costs, plan, simulator
from qiskit_qccnn.simulator.code import FORWARD


@pytest.fixture(params=EXECUTORS)
def executor(request, monkeypatch):
    use_executor(request.param, monkeypatch)
    return request.param


@pytest.mark.parametrize("seed", range(20))
def test_random_circuits(seed, executor):
    rng = np.random.default_rng([seed, EXECUTORS.index(executor)])
    width = [1, 2, 3, 4, 5, 6, 7, 9, 11, 12][seed % 10]
    circuit = random_filter(rng, width, rng.integers(10 if "network" in executor else 25))
    filters, windows = rng.integers(1, 3), rng.choice([1, 2, 40])
    function = through_layer(circuit, "torch", filters)
    check_against_statevector(function, circuit, rng, windows=windows, filters=filters)


@pytest.mark.parametrize("encoding", ["rx", "ry", "higher_order"])
@pytest.mark.parametrize(("width", "layers", "reps"), [(4, 3, 2), (8, 1, 1), (7, 2, 1), (11, 2, 1)])
def test_layered_circuits_in_small_tables(encoding, width, layers, reps, rng, monkeypatch):
    monkeypatch.setattr(plan, "MAX_PHASE_QUBITS", 3)
    circuit = reuploading_circuit(
        width, encoding=encoding, ansatz="strongly", layers=layers, ansatz_reps=reps
    )
    check_against_statevector(
        through_layer(circuit, "torch", 1), circuit, rng, windows=33, filters=1
    )


def short_turns(rng, width):
    """Turns of one to three gates, which have every shape and every set of changing axes."""
    x, w, circuit = ParameterVector("x", 2), ParameterVector("w", 2), QuantumCircuit(width)
    angles = [x[0], x[1], w[0], w[1], x[0] * w[1], 0.7]
    for _ in range(4):
        for qubit in range(width):
            for name in rng.choice(["rx", "ry", "rz", "h"], rng.integers(1, 4)):
                own = [] if name == "h" else [angles[rng.integers(len(angles))]]
                getattr(circuit, name)(*own, qubit)
        circuit.rzz(angles[rng.integers(len(angles))], *rng.permutation(width)[:2].tolist())
        circuit.cx(*rng.permutation(width)[:2].tolist())
    circuit.ry(x[0] + x[1] + w[0] + w[1], 0)
    return FilterCircuit(circuit, x, w)


@pytest.mark.parametrize("to_pixels", [False, True])
@pytest.mark.parametrize("stored", [0, 2**20], ids=["undone", "stored"])
@pytest.mark.parametrize("name", ["kernel", "spread kernel"])
def test_each_backward_pass_of_the_kernel(name, stored, to_pixels, rng, monkeypatch):
    monkeypatch.setattr(code, "_MOST_STORED_AMPLITUDES", stored)
    for width in 2, 3, 4, 5, 7:
        circuit, found = short_turns(rng, width), []
        x = torch.tensor(rng.normal(size=(9, 2)), requires_grad=to_pixels)
        w = torch.tensor(rng.normal(size=(2, 2)), requires_grad=True)
        for each in name, "plain":
            use_executor(each, monkeypatch)
            loss = through_layer(circuit, "torch")(x, w).exp().sum()
            found.append(torch.autograd.grad(loss, [w, x] if to_pixels else [w]))
        torch.testing.assert_close(*found)


@pytest.mark.parametrize("seed", range(7))
def test_distributions(seed, executor):
    rng = np.random.default_rng(seed)
    circuit = random_filter(rng, 1 + seed % 7, 10)
    x, w = torch.tensor(rng.normal(size=(1, 3, 2))), torch.tensor(rng.normal(size=(1, 4, 1)))
    angles = circuit.angles(x, w)[0, :, 1].tolist()
    for measurement in circuit.measurements:
        ours = simulator.Simulator([measurement], circuit.angles, distribution=True)(x, w)
        plain = to_circuit(measurement.in_z_basis().gates, measurement.num_qubits, angles)
        expected = Statevector(plain).probabilities(measurement.qubits)
        np.testing.assert_allclose(ours[0, :, 1], expected, atol=1e-12)


def step(layer, images):
    images = images.clone().requires_grad_()
    values = layer(images)
    return values, *torch.autograd.grad(values.sin().sum(), (images, layer.weight))


@pytest.mark.parametrize("trainable", [True, False])
@pytest.mark.parametrize(("pixels", "reps"), [(1, 1), (4, 0), (4, 1), (6, 2), (16, 1), (40, 2)])
def test_loaded_amplitudes_match_their_gates(pixels, reps, trainable, monkeypatch):
    circuit = reuploading_circuit(pixels, encoding="amplitude", ansatz="strongly", ansatz_reps=reps)
    x = torch.randn(40, pixels, dtype=torch.float64)
    x[0], x[1] = 0, 1e200 * x[1]

    def run():
        torch.manual_seed(0)
        layer = QuantumLinear(pixels, 2 * circuit.num_outputs, circuit=circuit, trainable=trainable)
        leaf = x.clone().requires_grad_()
        values = layer.double()(leaf)
        values.sin().sum().backward()
        return bool(layer.evaluator.simulator._parts[0]._amplitudes), (
            values,
            leaf.grad,
            layer.weight.grad,
        )

    loaded, ours = run()
    monkeypatch.setattr(simulator, "after_preparation", lambda *_: None)
    still_loaded, expected = run()
    assert loaded
    assert not still_loaded
    torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize("change", ["none", "gate before", "scale", "order", "again", "weight"])
def test_only_the_exact_preparation_is_loaded(change, rng):
    x, w = ParameterVector("x", 6), ParameterVector("w", 2)
    angles = {"scale": [2 * x[0], *x[1:]], "order": x[::-1], "weight": [x[0] + w[0], *x[1:]]}
    circuit = QuantumCircuit(2)
    if change == "gate before":
        circuit.h(0)
    circuit.compose(amplitude_encoding(angles.get(change, x), 1), inplace=True)
    circuit.crx(w[0] * w[1] + x[1] * (change == "again"), 0, 1)
    circuit = FilterCircuit(circuit, x, w, pixel_map=Amplitudes(4))
    (measurement,) = circuit.measurements
    assert (simulator.after_preparation(measurement, circuit.angles) is None) == (change != "none")
    check_against_statevector(through_layer(circuit, "torch", 1), circuit, rng, filters=1)


@pytest.mark.parametrize("stored", [2**9, 2**14, 2**26], ids=["recomputed", "partly kept", "kept"])
def test_slices_change_nothing(executor, stored, monkeypatch):
    layer = QuantumConv2d(
        2, 16, 2, groups=2, circuit=reuploading_circuit(4, encoding="ry"), dtype=torch.float64
    )
    images = torch.randn(5, 2, 6, 6, dtype=torch.float64)
    whole = step(layer, images)
    monkeypatch.setattr(costs, "_NANOSECONDS_A_CALL", 0)
    monkeypatch.setitem(costs._CACHED_NUMBERS, "cpu", 2**11)
    monkeypatch.setitem(costs._STORED_NUMBERS, "cpu", stored)
    monkeypatch.setattr(evaluator, "MAX_WINDOW_VALUES", 600)
    torch.testing.assert_close(step(layer, images), whole)


def test_what_is_kept_for_backward_does_not_grow_with_the_batch(monkeypatch):
    use_executor("plain", monkeypatch)
    monkeypatch.setitem(costs._STORED_NUMBERS, "cpu", 2**18)
    layer, x, kept = (
        QuantumLinear(6, 6, circuit=reuploading_circuit(6, encoding="ry", layers=3)),
        torch.rand(5000, 6),
        [],
    )
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: kept.append(t.numel()) or t, lambda t: t
    ):
        layer(x)
    assert x.numel() < sum(kept) < x.numel() + 2**18


def test_second_derivatives(executor):
    circuit = reuploading_circuit(2, encoding="higher_order", layers=2)
    x = torch.rand(3, 2, dtype=torch.float64, requires_grad=True)
    w = torch.rand(2, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(through_layer(circuit, "torch"), (x, w), fast_mode=True)


def test_single_precision(executor):
    layer = QuantumLinear(6, 1, circuit=pooling_circuit(6))
    x = torch.rand(50, 6)
    single, double = step(layer, x), step(layer.double(), x.double())
    assert single[0].dtype == torch.float32
    torch.testing.assert_close(single, double, atol=1e-4, rtol=0, check_dtype=False)


def test_the_executor_follows_the_structure():
    def amplitudes_kept(circuit):
        own = simulator.Simulator(circuit.measurements, circuit.angles)
        return own.whole_kernel(1, 4000, torch.zeros(())).code(FORWARD).layout.num_amplitudes

    assert amplitudes_kept(pooling_circuit(16)) == 0
    assert amplitudes_kept(reuploading_circuit(9, encoding="higher_order", layers=2)) == 2**9


@pytest.mark.parametrize(("width", "encoding"), [(8, "rx"), (9, "ry"), (13, "ry")])
def test_two_layers_run_as_a_sparse_network(width, encoding, rng):
    circuit = reuploading_circuit(width, encoding=encoding, layers=2)
    own = simulator.Simulator(circuit.measurements, circuit.angles)
    assert own.whole_kernel(1, 2000, torch.zeros(())).code(FORWARD).layout.num_amplitudes == 0
    function = through_layer(circuit, "torch", 1)
    check_against_statevector(function, circuit, rng, windows=2000, filters=1)


def test_the_default_filter_stays_in_the_kernel_however_large_the_batch():
    layer = QuantumConv2d(1, 4, 2, 2)
    for count in 1, 100, 10**4, 10**6:
        images = torch.zeros(()).expand(count, 1, 20, 20)
        assert layer.evaluator._kernel(images, 1, layer._sliding)


def test_a_network_with_too_many_products_is_given_up(monkeypatch):
    monkeypatch.setattr(simulator, "MOST_PRODUCTS", 100)
    circuit = reuploading_circuit(8, layers=2)
    own = simulator.Simulator(circuit.measurements, circuit.angles)
    assert own.whole_kernel(1, 2000, torch.zeros(())).code(FORWARD).layout.num_amplitudes == 2**8


def test_a_wide_shallow_circuit_runs():
    layer, x = (
        QuantumLinear(70, 70, circuit=reuploading_circuit(70), dtype=torch.float64),
        torch.rand(70).double(),
    )
    with torch.no_grad():
        layer.weight /= 50
        expected = (np.pi / 4 * x + layer.weight[0]).cos().cumprod(0)
        torch.testing.assert_close(layer(x)[1:], expected[1:])


@pytest.mark.parametrize("backend", ["torch", "aer_simulator"])
def test_a_circuit_too_wide_for_memory_is_refused_when_built(backend):
    circuit = reuploading_circuit(32, encoding="higher_order", layers=2)
    with pytest.raises(ValueError, match=r"too wide.*32 qubits"):
        QuantumLinear(32, 32, circuit=circuit, backend=backend)


@pytest.mark.parametrize("encoding", ["rx", "higher_order", "amplitude"])
@pytest.mark.parametrize("name", ["plain", "network"])
def test_a_step_stays_on_its_device(name, encoding, monkeypatch):
    """Meta tensors have no values, so any copy to the host or mixing of devices fails."""
    use_executor(name, monkeypatch)
    circuit = reuploading_circuit(6, encoding=encoding, ansatz="strongly")
    layer = QuantumConv2d(1, circuit.num_outputs, (2, 3), circuit=circuit, device="meta")
    assert all(tensor.is_meta for tensor in step(layer, torch.empty(2, 1, 9, 9, device="meta")))


def test_first_use_in_inference_mode_does_not_spoil_training(executor):
    layer, x = (
        QuantumLinear(3, 3, circuit=reuploading_circuit(3, encoding="higher_order")),
        torch.rand(4, 3),
    )
    with torch.inference_mode():
        values = layer(x)
    torch.testing.assert_close(step(layer, x)[0], values.clone())
