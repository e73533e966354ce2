"""The network for one's own data: quantum filters with convolutions after them, or a backbone."""

from torch import nn

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.models.architecture import Architecture, Estimator
from qiskit_qccnn.models.backbone import Backbone
from qiskit_qccnn.models.stack import Stack

_CHANNELS = 24, 32, 48
"""The channels of the ordinary convolutions. Any that a larger image needs have the last number."""

_LAST_SIDE = 4
"""Convolutions are added until no side of the maps is longer."""

_HEAD_INPUTS = 4
"""How many values a backbone's features are narrowed to for the filter."""


def hybrid(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """Quantum filters, then convolutions that halve the maps, pooling and a linear layer.

    In a volume the filters see windows within a slice, so the circuit is as small as for an image.
    """
    stack = Stack(architecture)
    if architecture.backbone:
        _add_backbone(stack, architecture, architecture.backbone, circuit, backend)
        return stack.finish()
    filters = architecture.convolution(stack.channels, circuit, backend, within_slices=True)
    stack.convolve(filters, "features")
    if architecture.classical and not architecture.random_features:
        stack.add(architecture.twin_activation())
    stack.normalise()
    first, *later = map(architecture.scaled, _CHANNELS)
    if architecture.dims == 3:
        across_slices = architecture.stride, 1, 1
        _add_block(stack, first, across_slices, across_slices, padding=0)
    else:
        _add_block(stack, first)
    for channels in later:
        _add_block(stack, channels, stride=2)
    while max(stack.sides) > _LAST_SIDE:
        _add_block(stack, later[-1], stride=2)
    stack.average()
    return stack.finish()


def window_size(architecture: Architecture) -> int:
    """How many values the network gives its filter at a time."""
    return _HEAD_INPUTS if architecture.backbone else architecture.kernel_size**2


def _add_block(
    stack: Stack,
    channels: int,
    kernel_size: int | tuple[int, ...] = 3,
    stride: int | tuple[int, ...] = 1,
    padding: int = 1,
) -> None:
    stack.conv(channels, kernel_size, stride, padding, bias=False)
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
