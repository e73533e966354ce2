"""Batches that a network can train on, and that fit in memory."""

from pathlib import Path

import pytest
import torch
from torch import nn

from qiskit_qccnn import QuantumConv2d, get_backend, workflows
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.experiments import Trainer
from qiskit_qccnn.experiments.training import apply

SMALL = {"train_size": 41, "val_size": 20, "test_size": 20, "epochs": 1}
NORMALISED = """
from torch import nn

def model(architecture, circuit, backend):
    layer = architecture.convolution(1, circuit, backend)
    return nn.Sequential(layer, nn.Flatten(), nn.BatchNorm1d(64), nn.Linear(64, 10))
"""


def trainer(network, batch_size=8):
    data = load_dataset(DataSettings(dataset="digits", train_size=41, val_size=20))
    return Trainer(network, data.train, data.val, batch_size=batch_size, learning_rate=0.1, seed=0)


def test_a_last_batch_of_one_image_does_not_end_a_run_with_batch_norm():
    Path("own.py").write_text(NORMALISED)
    assert workflows.run(model="own.py", batch_size=8, **SMALL).split_sizes["train"] == 41
    with pytest.raises(ValueError, match="batch_size of at least 2"):
        workflows.run(model="own.py", batch_size=1, **SMALL)


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        ([nn.Flatten()], [8, 8, 8, 8, 8, 1]),
        ([nn.BatchNorm2d(4), nn.Flatten()], [8, 8, 8, 8, 8, 1]),
        ([nn.Flatten(), nn.BatchNorm1d(64)], [8, 8, 8, 8, 9]),
        ([nn.Flatten(), nn.BatchNorm1d(64, track_running_stats=False)], [8, 8, 8, 8, 9]),
    ],
)
def test_batches_change_only_where_one_image_would_fail(middle, expected):
    backend = get_backend("torch", shots=4, seed=0)
    layer = QuantumConv2d(1, 4, 2, 2, backend=backend, trainable=False)
    network = nn.Sequential(layer, *middle, nn.Dropout(), nn.Linear(64, 10))
    state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    random_state = torch.get_rng_state()
    training = trainer(network)
    torch.testing.assert_close(dict(network.state_dict()), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert backend.usage.rows == 0
    seen = []
    network[-1].register_forward_hook(lambda _, inputs, output: seen.append(len(output)))
    training.run_epoch()
    assert seen[:-1] == expected  # the last is the validation split


def test_many_feature_maps_are_evaluated_a_few_images_at_a_time():
    with torch.device("meta"):
        network = nn.Sequential(nn.Conv2d(1, 4096, 2, 2), nn.AdaptiveAvgPool2d(1))
        images = torch.empty(5000, 1, 28, 28)
    sizes = []
    network[0].register_forward_hook(lambda _, inputs, output: sizes.append(output.numel()))
    assert len(apply(network, images, images.device)) == 5000
    assert max(sizes) <= 2**27


def test_fixed_features_that_are_too_large_to_keep_are_made_in_each_epoch(monkeypatch):
    def train():
        torch.manual_seed(0)
        layer = QuantumConv2d(1, 16, 2, 2, trainable=False)
        training = trainer(nn.Sequential(layer, nn.Flatten(), nn.Linear(256, 10)))
        calls = []
        layer.register_forward_hook(lambda *_: calls.append(1))
        return training.run_epoch(), len(calls)

    kept, no_calls = train()
    monkeypatch.setattr("qiskit_qccnn.experiments.training._MAX_KEPT_FEATURES", 100)
    remade, calls = train()
    assert (no_calls, calls) == (0, 7)
    assert remade == pytest.approx(kept, abs=1e-4)
