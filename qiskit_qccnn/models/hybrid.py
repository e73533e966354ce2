"""The network for one's own data: quantum filters with convolutions after them, or a backbone."""

import torch
from torch import Tensor, nn

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.models.architecture import Architecture, Estimator
from qiskit_qccnn.models.backbone import Backbone
from qiskit_qccnn.models.stack import Stack

_CONVOLUTIONS = (24, 2), (32, 1), (48, 2)
"""The channels and the stride of each ordinary convolution."""

_LAST_SIDE = 4
"""More convolutions like the last are added until no side of the maps is longer."""

_HEAD_INPUTS = 4
"""How many values a backbone's features are narrowed to for the filter."""


def hybrid(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """Quantum filters, then convolutions that halve the maps, pooling and a linear layer.

    In a volume, neighbouring slices are averaged and a window lies within one such slice, so the
    circuit is as small as for an image.
    """
    stack = Stack(architecture)
    if architecture.backbone:
        _add_backbone(stack, architecture, architecture.backbone, circuit, backend)
        return stack.finish()
    if architecture.dims == 3:
        stack.average_slices(architecture.stride)
    filters = architecture.convolution(stack.channels, circuit, backend, within_slices=True)
    stack.convolve(filters, "features")
    if architecture.classical and not architecture.random_features:
        stack.add(architecture.twin_activation())
    stack.normalise()
    for channels, stride in _CONVOLUTIONS:
        _add_convolution(stack, architecture.scaled(channels), stride)
    while max(stack.sides) > _LAST_SIDE:
        _add_convolution(stack, stack.channels, stride=2)
    stack.add(_MeanAndMaximum())
    stack.channels, stack.sides = 2 * stack.channels, []
    return stack.finish()


def window_size(architecture: Architecture) -> int:
    """How many values the network gives its filter at a time."""
    return _HEAD_INPUTS if architecture.backbone else architecture.kernel_size**2


class _MeanAndMaximum(nn.Module):
    """Two features for each map. The maximum keeps a small finding from being averaged away."""

    def forward(self, input: Tensor) -> Tensor:
        maps = input.flatten(2)
        return torch.cat([maps.mean(2), maps.amax(2)], dim=1)


def _add_convolution(stack: Stack, channels: int, stride: int) -> None:
    stack.conv(channels, 3, stride, padding=1, bias=False)
    stack.normalise()
    stack.add(nn.ReLU())


def _add_backbone(
    stack: Stack, architecture: Architecture, name: str, circuit: FilterCircuit, backend: Estimator
) -> None:
    architecture.require_dims(2, "A backbone")
    backbone = Backbone(name, architecture.input_shape, architecture.fine_tune)
    stack.add(backbone, "backbone")
    stack.channels, stack.sides = backbone.out_features, []
    stack.normalise()
    stack.dense(circuit.num_inputs)
    stack.add(nn.Tanh())  # The filter's angles are then those of pixels from -1 to 1.
    stack.add(architecture.dense(circuit, backend), "features")
    stack.channels = architecture.filters * circuit.num_outputs
