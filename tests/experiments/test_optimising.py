"""The optimiser takes the very steps of torch's classes."""

import copy

import pytest
import torch
from torch import nn

from qiskit_qccnn.experiments.optimising import Optimiser
from qiskit_qccnn.experiments.settings import TrainingSettings

CLASSES = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}


def train(network, optimiser, batches):
    """The second layer has a gradient in every other step, and the third in none."""
    for number, batch in enumerate(batches):
        optimiser.zero_grad()
        network[: 1 + number % 2](batch).square().sum().backward()
        optimiser.step()


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("decay", [{}, {"weight_decay": 0}, {"weight_decay": 0.3}])
def test_steps_and_state_equal_torchs_and_it_resumes_from_torchs_state(name, decay):
    ours, batches = nn.Sequential(*(nn.Linear(3, 3) for _ in range(3))), torch.randn(4, 5, 3)
    theirs = copy.deepcopy(ours)
    settings = TrainingSettings(optimiser=name, learning_rate=0.01, **decay)
    optimiser = Optimiser(ours, settings)
    plain = CLASSES[name](theirs.parameters(), 0.01, fused=True, **decay)
    for _ in range(2):
        train(ours, optimiser, batches)
        train(theirs, plain, batches)
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=0, rtol=0)
        torch.testing.assert_close(optimiser.state, plain.state_dict()["state"], atol=0, rtol=0)
        optimiser = Optimiser(ours, settings)
        optimiser.resume(plain.state_dict()["state"])
