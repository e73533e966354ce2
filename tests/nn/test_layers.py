"""The layers as torch modules."""

import copy
import pickle

import numpy as np
import pytest
import torch
from reference import linear_outputs
from torch import nn

from qiskit_qccnn import QuantumConv2d, QuantumConv3d, QuantumLinear, reuploading_circuit

SHAPES = [
    {"in_channels": 1, "kernel_size": 2, "stride": 2},
    {"in_channels": 2, "kernel_size": (1, 2), "padding": (1, 2), "stride": (2, 3)},
    {"in_channels": 4, "kernel_size": (2, 1), "groups": 2, "dilation": 2, "stride": 2},
    {"in_channels": 1, "kernel_size": 2, "padding": "same", "padding_mode": "reflect"},
    {"in_channels": 1, "kernel_size": 2, "padding": "valid", "stride": 3},
    {"in_channels": 2, "kernel_size": (2, 1, 2), "groups": 2, "stride": 3, "padding": (0, 1, 0)},
]


@pytest.mark.parametrize("arguments", SHAPES)
def test_arguments_mean_what_they_do_in_torch(arguments):
    """A convolution with one-hot kernels gives the windows, and the slow way the rest."""
    dims = np.size(arguments["kernel_size"]) if np.size(arguments["kernel_size"]) == 3 else 2
    quantum, classical = {2: (QuantumConv2d, nn.Conv2d), 3: (QuantumConv3d, nn.Conv3d)}[dims]
    groups = arguments.get("groups", 1)
    layer = quantum(out_channels=8 * groups, dtype=torch.float64, **arguments)
    picker = classical(out_channels=4 * groups, bias=False, dtype=torch.float64, **arguments)
    picker.weight.data = torch.eye(4).double().repeat(groups, 1).view_as(picker.weight)
    images = torch.rand(2, arguments["in_channels"], *[4, 5, 3][:dims], dtype=torch.float64)
    with torch.no_grad():
        values, windows = layer(images), picker(images)
        assert values.shape == (2, 8 * groups, *windows.shape[2:])
        assert values.is_contiguous()
        torch.testing.assert_close(layer(images[1]), values[1])
        for own, pixels, weights in zip(
            values.chunk(groups, 1),
            windows.chunk(groups, 1),
            layer.weight.chunk(groups),
            strict=True,
        ):
            rows = pixels.movedim(1, -1).reshape(-1, 4).tolist()
            expected = linear_outputs(layer.circuit, rows, weights.tolist())
            np.testing.assert_allclose(own.movedim(1, -1).reshape(-1, 8), expected, atol=1e-12)


@pytest.mark.parametrize("backend", ["torch", "aer_simulator"])
class TestAsAModule:
    def test_frozen_filters_pass_gradients_on(self, backend):
        layer, x = (
            QuantumLinear(2, 2, backend=backend, trainable=False),
            torch.rand(3, 2, requires_grad=True),
        )
        layer(x).sum().backward()
        assert layer.weight.grad is None
        assert x.grad.abs().max() > 0

    def test_copies_and_state(self, backend):
        layer, images = QuantumConv2d(1, 8, 2, backend=backend), torch.rand(1, 1, 3, 3)
        before, values = images.clone(), layer(images)
        assert list(layer.state_dict()) == ["weight"]
        restored = QuantumConv2d(1, 8, 2, backend=backend)
        restored.load_state_dict(layer.state_dict())
        for other in restored, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
            assert torch.equal(other(images), values)
        assert torch.equal(images, before)

    def test_empty_batches_and_leading_axes(self, backend):
        assert QuantumConv2d(1, 4, 2, backend=backend)(torch.rand(0, 1, 3, 3)).shape == (0, 4, 2, 2)
        layer, x = QuantumLinear(2, 4, backend=backend), torch.rand(2, 3, 2)
        torch.testing.assert_close(layer(x)[1, 2], layer(x[1, 2]))

    def test_in_place_activation_and_repeated_backward(self, backend):
        layer, x = QuantumLinear(2, 2, backend=backend), torch.rand(1, 2)
        total = layer(x).add_(1).relu_().sum()
        first = torch.autograd.grad(total, layer.weight, retain_graph=True)
        torch.testing.assert_close(torch.autograd.grad(total, layer.weight), first)


def test_half_precision_is_computed_in_single():
    layer, x = QuantumLinear(3, 3), torch.rand(5, 3).bfloat16()
    expected = layer(x.float())
    with torch.autocast("cpu"):
        values = layer(x)
    assert torch.equal(values, expected)
    values.sum().backward()
    assert layer.bfloat16()(x).dtype == torch.bfloat16


def test_repr_and_initial_weights():
    layer = QuantumConv2d(2, 400, 2, groups=2, trainable=False)
    assert "2, 400, kernel_size=(2, 2), stride=(1, 1), groups=2" in repr(layer)
    assert 0 <= layer.weight.min() < 0.3
    assert 6 < layer.weight.max() < 2 * np.pi


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: QuantumConv2d(3, 16, 3), "27 qubits.*groups=3 with out_channels=27"),
        (lambda: QuantumConv2d(1, 6, 2), "multiple of 4.*The next that works is 8"),
        (lambda: QuantumConv2d(3, 8, 2, groups=2), "multiple of groups"),
        (
            lambda: QuantumConv2d(1, 4, 3, circuit=reuploading_circuit(4)),
            "takes 4 inputs.*9 values",
        ),
        (lambda: QuantumConv2d(1, 4, (2, 2, 1)), "one number or 2"),
        (lambda: QuantumConv2d(1, 4, 2, 2, "same"), "stride of 1"),
        (lambda: QuantumLinear(784, 784), "784 qubits"),
        (lambda: QuantumLinear(2, 2)(torch.rand(2, 3)), "expects 2 features"),
        (lambda: QuantumConv2d(1, 4, 2)(torch.rand(1, 3, 4, 4)), "expects 1 input channels"),
        (lambda: QuantumConv2d(1, 4, 2)(torch.rand(1, 1, 1, 4)), "smaller than the kernel"),
        (lambda: QuantumConv2d(1, 4, 2)(torch.full((1, 2, 2), torch.nan)), "NaN"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_quantum_device_is_not_taken_for_torchs():
    with pytest.raises(ValueError, match="given as backend="):
        QuantumConv2d(1, 4, 2, device="ibm_fez")


def test_raw_pixels_are_refused():
    with pytest.raises(TypeError, match="scale them first"):
        QuantumConv2d(1, 4, 2)(torch.zeros(1, 1, 4, 4, dtype=torch.uint8))


def test_settings_either_take_effect_or_are_refused():
    layer = QuantumConv2d(1, 4, 2, bias=False)
    layer.trainable = False
    assert not layer(torch.rand(1, 1, 2, 2)).requires_grad
    with pytest.raises(AttributeError, match="get_backend"):
        layer.backend.shots = 16
    with pytest.raises(TypeError, match="got ndarray"):
        layer(torch.rand(1, 1, 2, 2).numpy())
