"""Steps replayed from a tape, against the same steps run directly."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from reference import random_filter
from torch.utils.checkpoint import checkpoint

from qiskit_qccnn import (
    QuantumConv2d,
    QuantumConv3d,
    QuantumLinear,
    get_backend,
    pooling_circuit,
    reuploading_circuit,
)
from qiskit_qccnn.simulator import replay
from qiskit_qccnn.simulator.tapes import Tape


def conv(circuit, side=2, **options):
    return QuantumConv2d(1, 2 * circuit.num_outputs, side, circuit=circuit, **options)


LAYERS = {
    "rx": lambda: conv(reuploading_circuit(4), stride=2),
    "blocks": lambda: conv(reuploading_circuit(4, encoding="ry", ansatz="strongly", layers=2)),
    "amplitude": lambda: conv(reuploading_circuit(4, encoding="amplitude"), dilation=2),
    "threshold": lambda: conv(reuploading_circuit(4, encoding="threshold"), padding=1),
    "wide": lambda: conv(reuploading_circuit(9, encoding="higher_order", layers=2), 3, stride=3),
    "network": lambda: conv(pooling_circuit(16), 4, stride=2),
    "grid": lambda: conv(reuploading_circuit(4), backend=get_backend("torch", grid=True)),
    "noise": lambda: conv(
        reuploading_circuit(4), backend=get_backend("torch", calibration="ibm_fez")
    ),
    "volume": lambda: QuantumConv3d(3, 24, (1, 2, 2), groups=3),
}


def step(layer, x):
    x = x.clone().requires_grad_()
    values = layer(x)
    return values, *torch.autograd.grad(values.sin().sum(), (x, layer.weight))


def recorded(layer, shape):
    """A layer that replays its step, and a twin with the same weights that never does."""
    twin = copy.deepcopy(layer)
    twin.weight, twin.evaluator.replayer = layer.weight, lambda f, x, w, **_: f(x, w)
    for _ in range(replay.CALLS_BEFORE_RECORDING):
        step(layer, torch.rand(shape))
    assert layer.evaluator.replayer._recordings
    return layer, twin


@pytest.fixture(autouse=True)
def replay_everything(monkeypatch):
    monkeypatch.setattr(replay, "_SMALL_NANOSECONDS", 1e12)


@pytest.fixture
def pair():
    return recorded(LAYERS["blocks"](), (2, 1, 8, 8))


def assert_same(ours, expected):
    """To the last bit, since a resumed run records at other steps than an unbroken one."""
    torch.testing.assert_close(ours, expected, atol=0, rtol=0)


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    shape = (2, 3, 2, 4, 4) if name == "volume" else (2, 1, 8, 8)
    layer, twin = recorded(LAYERS[name](), shape)
    for _ in range(2):
        layer.weight.data += 0.3
        x = torch.randn(shape)
        assert_same(step(layer, x), step(twin, x))


@pytest.mark.parametrize("seed", range(30))
def test_random_circuits(seed):
    rng = np.random.default_rng(seed)
    circuit = random_filter(rng, 1 + seed % 8, rng.integers(25))
    shape = int(rng.choice([1, 2, 40])), 3
    outputs = int(rng.integers(1, 3)) * circuit.num_outputs
    layer, twin = recorded(QuantumLinear(3, outputs, circuit=circuit), shape)
    layer.reset_parameters()
    x = torch.randn(shape)
    assert_same(step(layer, x), step(twin, x))


def test_passes_in_any_order(pair):
    first, second = (torch.rand(2, 1, 8, 8, requires_grad=True) for _ in range(2))

    def interleaved(layer):
        values = layer(first), layer(second)
        sums = [values[k].sin().sum() for k in (0, 1, 1, 0)]
        return values, [torch.autograd.grad(s, layer.weight, retain_graph=True) for s in sums]

    assert_same(*map(interleaved, pair))


def test_threads_do_not_share_a_step(pair):
    batches = torch.rand(60, 2, 1, 8, 8)
    with ThreadPoolExecutor(4) as pool:
        ours = list(pool.map(lambda x: step(pair[0], x), batches))
    torch.testing.assert_close(ours, [step(pair[1], x) for x in batches])


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_without_gradients(pair, mode):
    for x in torch.rand(5, 2, 1, 8, 8):
        with mode():
            values = pair[0](x)
        assert not values.requires_grad
        assert_same(values, pair[1](x))


def test_a_changed_layer_is_not_replayed_as_it_was(pair):
    x = torch.rand(2, 1, 8, 8)
    for layer in pair:
        layer.stride = (2, 2)
    assert_same(*(step(layer, x) for layer in pair))
    pair[0].backend = get_backend("torch", calibration="ibm_fez")
    assert not torch.allclose(pair[0](x), pair[1](x), atol=1e-3)


def test_a_step_recorded_under_autocast_keeps_its_precision():
    layer, x = LAYERS["blocks"](), torch.rand(2, 1, 8, 8)
    expected = step(layer, x)
    with torch.autocast("cpu"):
        for _ in range(replay.CALLS_BEFORE_RECORDING):
            layer(x.clone().requires_grad_())
    assert_same(step(layer, x), expected)


def test_checkpointing_sees_the_same_calls_twice():
    layer, x = LAYERS["rx"](), torch.rand(2, 1, 8, 8)
    found = []
    for _ in range(4):
        values = checkpoint(layer, x, use_reentrant=False)
        found += torch.autograd.grad(values.sum(), layer.weight)
    assert_same(found[1:], found[:-1])


def test_a_recorded_layer_can_be_pickled(pair):
    x = torch.rand(2, 1, 8, 8)
    assert_same(pickle.loads(pickle.dumps(pair[0]))(x), pair[0](x))


def test_recordings_are_few_and_of_small_steps_only(monkeypatch):
    layer = QuantumLinear(2, 2)
    for length in list(range(1, 20)) * 3:
        layer(torch.rand(length, 2))
    assert len(layer.evaluator.replayer._recordings) == replay.MAX_RECORDINGS
    monkeypatch.setattr(replay, "_SMALL_NANOSECONDS", 1e7)
    layer = QuantumLinear(2, 2)
    for _ in range(4):
        layer(torch.rand(10**6, 2))
    assert not layer.evaluator.replayer._recordings


def test_a_tape_drops_unread_results_and_reuses_buffers():
    x, tape = torch.zeros(5), Tape()
    with tape:
        x.exp()
        y = x
        for _ in range(6):
            y = y.cos()
    (calls,), (result,) = tape.finish([y])
    assert len(calls) == 6
    assert len({call.keywords["out"].data_ptr() for call in calls}) == 2
    x += 1
    for call in calls:
        call()
    assert_same(result, x.cos().cos().cos().cos().cos().cos())
