"""Shots follow their own seed if they have one, and torch's generator otherwise."""

import pytest
import torch
from torch.utils.data import DataLoader

from qiskit_qccnn import QuantumLinear, get_backend
from qiskit_qccnn.experiments.training import seeded


def sampled(name="torch", **options):
    layer = QuantumLinear(2, 2, backend=get_backend(name, shots=64, **options))
    layer.weight.data = torch.tensor([[1.0, 2.0]])
    return layer


@pytest.mark.parametrize(
    ("name", "gradient"), [("torch", "spsa"), ("aer_simulator", "shift"), ("fake_manila", "shift")]
)
def test_without_a_seed_shots_follow_torch(name, gradient):
    layer, windows = sampled(name, gradient=gradient), torch.rand(20, 2)

    def step(seed=None):
        if seed is not None:
            torch.manual_seed(seed)
        values = layer(windows)
        return torch.cat([values, *torch.autograd.grad(values.sum(), layer.weight)])

    first, following = step(1), step()
    assert torch.equal(step(1), first)
    assert not torch.equal(following, first)
    assert not torch.equal(step(2), first)
    with seeded(layer, 5):
        step()
    assert torch.equal(step(1), first)


def test_a_seed_gives_the_shots_that_it_always_gave():
    layer, state = sampled(seed=3), torch.get_rng_state()
    counts = [(32 * layer(torch.zeros(2, 2))).tolist() for _ in range(2)]
    assert counts == [[[16, -6], [14, 0]], [[9, 0], [20, -5]]]
    assert torch.equal(torch.get_rng_state(), state)


def test_exact_values_take_nothing_from_torchs_generator():
    layer = QuantumLinear(2, 2, backend="aer_simulator")
    state = torch.get_rng_state()
    layer(torch.zeros(2, 2)).sum().backward()
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_each_worker_and_epoch_of_a_data_loader_draws_its_own_shots():
    layer = sampled().requires_grad_(False)
    loader = DataLoader(
        [torch.zeros(30, 2)] * 2,
        batch_size=None,
        collate_fn=lambda x: layer(x).tolist(),
        num_workers=2,
        multiprocessing_context="fork",
    )

    def two_epochs():
        torch.manual_seed(0)
        return [str(values) for _ in range(2) for values in loader]

    drawn = two_epochs()
    assert len(set(drawn)) == 4
    assert two_epochs() == drawn
