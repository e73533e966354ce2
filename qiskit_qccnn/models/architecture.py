"""What describes a network, and the one layer in which a model and its twin differ."""

from typing import Literal

from pydantic import Field, PositiveInt
from qiskit.primitives import BaseEstimatorV2
from torch import nn

from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d

Activation = Literal["relu", "tanh"]


class Architecture(Schema):
    """A network, apart from its circuit and weights.

    Attributes:
        model: The name of a built-in network, or ``"custom"``.
        input_shape: The channels and the size of an image or a volume.
        outputs: The number of logits.
        multilabel: Whether each logit is a label of its own.
        classical: Whether an ordinary layer stands in for the quantum one.
        trainable: Whether that layer is trained.
        filters: Filters for each channel that reaches it.
        kernel_size: The side of its windows.
        stride: The step between them.
        activation: What follows the ordinary layer in Kulkarni's network.
        width: A factor on the classical layers of Kulkarni's and the melanoma network.
    """

    model: str = "qccnn"
    input_shape: tuple[PositiveInt, ...] = Field(min_length=3, max_length=4)
    outputs: PositiveInt
    multilabel: bool = False
    classical: bool = False
    trainable: bool = True
    filters: PositiveInt = 1
    kernel_size: PositiveInt = 2
    stride: PositiveInt = 2
    activation: Activation = "relu"
    width: float = Field(1, gt=0, le=16)

    @property
    def dims(self) -> int:
        """2 for images and 3 for volumes."""
        return len(self.input_shape) - 1

    def convolution(
        self, channels: int, circuit: FilterCircuit, backend: str | BaseEstimatorV2
    ) -> nn.Module:
        """The quantum convolution, with filters for each channel, or its classical twin.

        The twin has as many feature maps and, like the papers', no activation.
        """
        maps = channels * self.filters * circuit.num_outputs
        shape = channels, maps, self.kernel_size, self.stride
        layer: nn.Module
        if self.classical:
            layer = (nn.Conv3d if self.dims == 3 else nn.Conv2d)(*shape, groups=channels)
        else:
            quantum = QuantumConv3d if self.dims == 3 else QuantumConv2d
            layer = quantum(*shape, groups=channels, circuit=circuit, backend=backend)
        return layer.requires_grad_(self.trainable)
