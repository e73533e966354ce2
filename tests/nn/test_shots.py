"""Shots from interpolated or batched distributions, against exact values and row-by-row shots."""

import numpy as np
import pytest
import torch
from reference import random_filter

from qiskit_qccnn import QuantumConv1d, QuantumLinear, get_backend, reuploading_circuit
from qiskit_qccnn.nn import shots
from qiskit_qccnn.scheduler import steps


def step(layer, x):
    x = x.clone().requires_grad_()
    values = layer(x)
    return values, *torch.autograd.grad(values.sin().sum(), (x, layer.weight))


@pytest.fixture
def no_shot_noise(monkeypatch):
    def exact(chances, *_):
        return chances.reshape(-1, chances.shape[-1]).astype(float)

    monkeypatch.setattr(steps, "sample_shots", exact)


@pytest.mark.usefixtures("no_shot_noise")
@pytest.mark.parametrize("name", ["torch", "aer_simulator"])
@pytest.mark.parametrize("seed", range(4))
def test_without_their_noise_shots_give_exact_values_and_gradients(name, seed, monkeypatch):
    monkeypatch.setattr(shots, "MAX_PROBABILITIES", 2 ** (7 + 3 * seed))
    circuit = random_filter(np.random.default_rng(seed), 1 + seed, 6)
    groups = 1 + seed % 2
    layer = QuantumConv1d(groups, 2 * circuit.num_outputs, 3, groups=groups, circuit=circuit)
    x = torch.rand(2, groups, 5, dtype=torch.float64)[[0, 1, 0]]
    expected = step(layer.double(), x)
    layer.backend = get_backend(name, shots=10**7)
    torch.testing.assert_close(step(layer, x), expected)


@pytest.mark.usefixtures("no_shot_noise")
@pytest.mark.parametrize(("grid", "rows"), [(None, 9), (False, 40)])
def test_aer_runs_only_the_nodes_for_noisy_distributions(grid, rows):
    noise = {"calibration": "ibm_fez", "mitigation": True}
    circuit = reuploading_circuit(2, encoding="ry")
    layer = QuantumLinear(2, 2, circuit=circuit, backend=get_backend("torch", **noise)).double()
    x = torch.randn(40, 2, dtype=torch.float64)
    expected = step(layer, x)
    layer.backend = backend = get_backend("aer_simulator", shots=100, grid=grid, **noise)
    layer(x)
    assert (backend.usage.rows, backend.usage.shots) == (rows, 40 * 100)
    torch.testing.assert_close(step(layer, x), expected)


@pytest.mark.parametrize("name", ["torch", "aer_simulator"])
def test_each_window_draws_its_own_shots_as_it_does_row_by_row(name):
    count, backend = 3000, get_backend(name, shots=50, seed=0)
    layer = QuantumLinear(2, 2, backend=backend, dtype=torch.float64)
    x = 0.3 + 1e-6 * torch.rand(count, 2, dtype=torch.float64)
    ours = torch.cat(step(layer, x)[:2], 1).detach()
    layer.evaluator._shots = None
    theirs = torch.cat(step(layer, x)[:2], 1).detach()
    scale = theirs.std(0)
    assert ((ours.mean(0) - theirs.mean(0)).abs() < 5 * scale * (2 / count) ** 0.5).all()
    torch.testing.assert_close((ours / scale).T.cov(), (theirs / scale).T.cov(), atol=0.18, rtol=0)
