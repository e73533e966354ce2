"""The network of Monnet et al. and Matic et al.: one convolution, then one linear layer."""

import math
from collections import OrderedDict
from typing import Literal

from pydantic import Field, PositiveInt
from qiskit.primitives import BaseEstimatorV2
from torch import nn

from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d

ModelName = Literal["qccnn", "classical"]


class Architecture(Schema):
    """A network, apart from its circuit and weights.

    Attributes:
        model: ``"qccnn"``, or ``"classical"`` for its twin with an ordinary convolution.
        input_shape: The channels and the size of an image or a volume.
        outputs: The number of logits.
        filters: Filters for each input channel.
        kernel_size: The side of a window.
        stride: The step between windows.
        trainable: Whether the convolution is trained.
    """

    model: ModelName = "qccnn"
    input_shape: tuple[PositiveInt, ...] = Field(min_length=3, max_length=4)
    outputs: PositiveInt
    filters: PositiveInt = 1
    kernel_size: PositiveInt = 2
    stride: PositiveInt = 2
    trainable: bool = True

    @property
    def window(self) -> int:
        """How many pixels a filter sees."""
        return self.kernel_size ** len(self.input_shape[1:])

    @property
    def positions(self) -> int:
        """How many windows one channel of an image has."""
        sides = self.input_shape[1:]
        if min(sides) < self.kernel_size:
            raise ValueError(
                f"Images of size {sides} are smaller than kernel_size={self.kernel_size}."
            )
        return math.prod((side - self.kernel_size) // self.stride + 1 for side in sides)


def build_network(
    architecture: Architecture, circuit: FilterCircuit, backend: str | BaseEstimatorV2 = "torch"
) -> nn.Sequential:
    """The modules ``features``, ``flatten`` and ``head``.

    Each colour has filters of its own. The classical twin has as many feature maps as ``circuit``
    would give, and like the papers' it has no activation.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> organs = Architecture(input_shape=(1, 28, 28), outputs=11)
        >>> [p.numel() for p in build_network(organs, reuploading_circuit(4)).parameters()]
        [4, 8624, 11]
    """
    channels, is_volume = architecture.input_shape[0], len(architecture.input_shape) == 4
    maps = channels * architecture.filters * circuit.num_outputs
    inputs = maps * architecture.positions
    shape = channels, maps, architecture.kernel_size, architecture.stride
    features: nn.Module
    if architecture.model == "classical":
        features = (nn.Conv3d if is_volume else nn.Conv2d)(*shape, groups=channels)
    else:
        quantum = QuantumConv3d if is_volume else QuantumConv2d
        features = quantum(*shape, groups=channels, circuit=circuit, backend=backend)
    features.requires_grad_(architecture.trainable)
    head = nn.Linear(inputs, architecture.outputs)
    return nn.Sequential(OrderedDict(features=features, flatten=nn.Flatten(), head=head))
