"""Values and gradients through the layers, on each back end and by each method."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from qiskit import transpile
from qiskit.primitives import StatevectorEstimator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN
from reference import check_against_statevector, random_filter, through_layer
from torch import nn

from qiskit_qccnn import (
    FilterCircuit,
    FilterQNN,
    QuantumConv2d,
    QuantumLinear,
    get_backend,
    reuploading_circuit,
)
from qiskit_qccnn.scheduler import aer

BACKENDS = ["torch", "aer_simulator"]
GRADIENTS = ["auto", "shift"]


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("seed", range(15))
def test_random_circuits(name, gradient, seed):
    rng = np.random.default_rng(1000 + seed)
    circuit = random_filter(rng, 1 + seed % 5, rng.integers(12))
    check_against_statevector(
        through_layer(circuit, get_backend(name, gradient=gradient)), circuit, rng
    )


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("seed", range(8))
def test_random_circuits_on_the_grid(name, seed):
    def angle(rng, x, w):
        return x[rng.integers(3)] * 0.7 * int(rng.choice([0, 0, 1, -2])) + w[rng.integers(4)]

    rng = np.random.default_rng(seed)
    circuit = random_filter(rng, 3, 5, names=["rx", "rz", "crx", "cx", "h", "ryy"], angle=angle)
    check_against_statevector(through_layer(circuit, get_backend(name, grid=True)), circuit, rng)


def step(layer, images):
    images = images.clone().requires_grad_()
    values = layer(images)
    return values, *torch.autograd.grad(values.sin().mean((0, 2, 3)).sum(), (images, layer.weight))


@pytest.mark.parametrize("groups", [1, 2])
def test_threshold_patterns_are_looked_up_as_they_are_simulated(groups, monkeypatch):
    circuit = reuploading_circuit(
        6, encoding="threshold", ansatz="strongly", layers=3, threshold=0.25
    )
    layer = QuantumConv2d(groups, 24, (2, 3), groups=groups, circuit=circuit, dtype=torch.float64)
    images = torch.randint(-2, 4, (8, groups, 12, 12)).double() / 4  # some lie on the threshold
    look_up = Mock(wraps=layer.evaluator._grid.interpolate)
    monkeypatch.setattr(layer.evaluator._grid, "interpolate", look_up)
    found = [step(layer, images) for _ in range(2)]
    assert look_up.called
    layer.backend = get_backend("torch", grid=False)
    torch.testing.assert_close(found, [step(layer, images)] * 2)


@pytest.mark.parametrize("grid", [True, False])
@pytest.mark.parametrize("layers", [1, 2])
def test_aer_with_the_shift_rule_agrees_with_torch(grid, layers):
    layer = QuantumConv2d(1, 4, 2, 2, circuit=reuploading_circuit(4, encoding="ry", layers=layers))
    images = torch.rand(2, 1, 8, 8) * 2 - 1
    expected = step(layer, images)
    layer.backend = get_backend("aer_simulator", gradient="shift", grid=grid)
    torch.testing.assert_close(step(layer, images), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("gradient", GRADIENTS)
def test_every_gradient_of_a_stack(name, gradient):
    backend = get_backend(name, gradient=gradient)
    model = nn.Sequential(
        nn.Conv2d(1, 1, 3),
        QuantumConv2d(1, 4, 2, backend=backend),
        QuantumConv2d(4, 16, 2, groups=4, backend=backend),
        nn.Flatten(),
        nn.Linear(16, 2),
    ).double()
    names, parameters = zip(*model.named_parameters(), strict=True)

    def function(images, *values):
        return torch.func.functional_call(model, dict(zip(names, values, strict=True)), images)

    images = torch.rand(2, 1, 5, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        function, (images, *parameters), fast_mode=True, atol=1e-7, rtol=1e-5
    )


def test_double_precision_behind_a_linear_layer():
    model = nn.Sequential(nn.Linear(2, 3), QuantumLinear(3, 3)).double()
    x, results = torch.rand(5, 2, dtype=torch.float64), []
    for gradient in "backprop", "shift":
        model[1].backend = get_backend("aer_simulator", gradient=gradient)
        values = model(x)
        assert values.dtype == torch.float64
        results.append(torch.autograd.grad(values.square().sum(), list(model.parameters())))
    torch.testing.assert_close(*results, atol=1e-12, rtol=0)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("gradient", GRADIENTS)
def test_a_filter_learns_to_imitate_another(name, gradient):
    circuit, images = reuploading_circuit(4), torch.rand(2, 1, 6, 6) * 4 - 2
    teacher = QuantumConv2d(1, 4, 2, 2, circuit=circuit, trainable=False)
    student = QuantumConv2d(1, 4, 2, 2, backend=get_backend(name, gradient=gradient))
    student.weight.data = teacher.weight + torch.tensor([0.8, -0.7, 0.6, -0.9])
    optimiser, losses = torch.optim.Adam(student.parameters(), 0.1, betas=(0.7, 0.99)), []
    for _ in range(50):
        optimiser.zero_grad()
        losses.append((student(images) - teacher(images)).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 1e-3 * losses[0]


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("level", range(4))
def test_a_filter_on_distant_physical_qubits(name, level):
    circuit = reuploading_circuit(3, encoding="higher_order", ansatz="strongly")
    chip = GenericBackendV2(40, coupling_map=CouplingMap.from_line(40), seed=0)
    placed = transpile(
        circuit.circuit,
        chip,
        initial_layout=[31, 24, 28],
        optimization_level=level,
        seed_transpiler=0,
    )
    x, w = torch.rand(3, 3).double(), torch.rand(1, 9).double()
    expected = through_layer(circuit, "torch", 1)(x, w)
    far = FilterCircuit(placed, circuit.input_params, circuit.weight_params)
    torch.testing.assert_close(through_layer(far, name, 1)(x, w), expected)
    sampled = get_backend(name, shots=10**6, seed=0)
    torch.testing.assert_close(through_layer(far, sampled, 1)(x, w), expected, atol=5e-3, rtol=0)
    assert sampled.usage.shots == 3 * 10**6


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("encoding", ["rx", "ry", "higher_order", "amplitude", "threshold"])
def test_two_copies_of_an_image(name, encoding):
    circuit = reuploading_circuit(4, encoding=encoding)
    layer = QuantumConv2d(1, circuit.num_outputs, 2, 2, circuit=circuit, backend=name)
    images = (torch.rand(1, 1, 22, 22) * 2 - 1).repeat(2, 1, 1, 1)
    assert torch.equal(*layer(images))
    layer.backend = get_backend(name, shots=64, seed=0)
    assert not torch.equal(*layer(images))
    layer.backend = name
    nn.init.zeros_(layer.weight)
    assert layer(images * 1e-4).abs().max() <= 1


@pytest.mark.parametrize(
    ("encoding", "rows"), [("rx", 81), ("higher_order", 8 * 196), ("threshold", 16)]
)
def test_a_batch_is_one_job_from_one_preparation(encoding, rows, monkeypatch):
    prepared, prepare = [], aer.AerProgram.__init__
    monkeypatch.setattr(aer.AerProgram, "__init__", lambda *a: prepared.append(prepare(*a)))
    layer = QuantumConv2d(
        1, 4, 2, 2, circuit=reuploading_circuit(4, encoding=encoding), backend="aer_simulator"
    )
    for _ in range(2):
        layer(torch.rand(8, 1, 28, 28) * 2 - 1).sum().backward()
    assert (len(prepared), layer.backend.usage.jobs, layer.backend.usage.rows) == (1, 2, 2 * rows)


def test_values_on_aer_come_from_aer(monkeypatch):
    monkeypatch.setattr(aer.AerProgram, "__call__", lambda _, rows: np.eye(4)[[3] * len(rows)])
    values = QuantumLinear(2, 2, backend="aer_simulator")(torch.rand(3, 2))
    assert values.requires_grad
    assert (values == -1).all()


def test_only_angles_that_need_a_gradient_are_shifted():
    layer = QuantumLinear(3, 3, backend=get_backend("aer_simulator", shots=10))
    layer(torch.rand(5, 3)).sum().backward()
    assert layer.backend.usage.rows == 5 + 5 * 2 * 3
    assert layer.backend.usage.jobs == 2


def test_another_estimator(rng):
    circuit = random_filter(rng, 2, 4)
    check_against_statevector(through_layer(circuit, StatevectorEstimator()), circuit, rng)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("encoding", ["higher_order", "amplitude"])
def test_exported_qnn_in_the_stock_connector(name, gradient, encoding):
    circuit = reuploading_circuit(4, encoding=encoding, layers=2)
    layer = QuantumLinear(
        4, circuit.num_outputs, circuit=circuit, backend=get_backend(name, gradient=gradient)
    )
    assert isinstance(layer.to_qnn(), EstimatorQNN)
    stock = TorchConnector(layer.to_qnn(), layer.weight[0].numpy(force=True))
    x, results = torch.rand(5, 4, requires_grad=True), []
    for module in layer, stock:
        values = module(x)
        of_x, of_w = torch.autograd.grad(values.sin().sum(), (x, module.weight))
        results.append((values, of_x, of_w.flatten()))
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)


def test_exported_qnn_with_idle_parameters(rng):
    qnn = FilterQNN(random_filter(rng, 1, 0), input_gradients=False)
    of_inputs, of_weights = qnn.backward(np.ones((2, 3)), np.ones(4))
    assert of_inputs is None
    assert of_weights.shape[::2] == (2, 4)


def test_bad_backends():
    with pytest.raises(ValueError, match="Did you mean 'aer_simulator'"):
        get_backend("aer_simulater")
    with pytest.raises(ValueError, match="shots must be"):
        get_backend("torch", shots=0)
    with pytest.raises(ValueError, match="have no grid"):
        through_layer(
            reuploading_circuit(2, encoding="higher_order"), get_backend("torch", grid=True)
        )


def test_spsa_averages_to_the_gradient_from_two_rows_a_window():
    images, backend = (
        torch.rand(16, 1, 28, 28) * 2 - 1,
        get_backend("torch", gradient="spsa", seed=0, grid=False),
    )
    layer = QuantumConv2d(1, 4, 2, 2)
    (exact,) = torch.autograd.grad(layer(images).mean(), layer.weight)
    layer.backend = backend
    (estimate,) = torch.autograd.grad(layer(images).mean(), layer.weight)
    # The step shrinks it by up to 9%, and 3,136 directions leave an error of about 4%.
    assert (estimate - exact).norm() < 0.2 * exact.norm()
    assert backend.usage.rows_requested == 3 * backend.usage.windows
