"""Builds a network layer by layer, keeping track of the shape that reaches the next."""

import math
from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.models.architecture import Architecture

MAX_DENSE_WEIGHTS = 2**28


class Stack:
    """The layers so far.

    Attributes:
        channels: The channels that the last layer gives, or its features once flattened.
        sides: The size of each channel.
    """

    def __init__(self, architecture: Architecture) -> None:
        self._architecture, self._layers = architecture, OrderedDict[str, nn.Module]()
        self.channels, *self.sides = architecture.input_shape

    def add(self, layer: nn.Module, name: str | None = None) -> None:
        """Add a layer that keeps the shape."""
        self._layers[name or f"{type(layer).__name__.lower()}_{len(self._layers)}"] = layer

    def convolve(self, layer: nn.Module, name: str | None = None) -> None:
        """Add an ordinary or a quantum convolution."""
        self.add(layer, name)
        self._slide(layer.kernel_size, layer.stride, layer.padding)  # type: ignore[arg-type]
        self.channels = layer.out_channels  # type: ignore[assignment]

    def conv(
        self, channels: int, kernel_size: int, stride: int = 1, padding: int = 0, bias: bool = True
    ) -> None:
        """Add an ordinary convolution."""
        kind = nn.Conv3d if len(self.sides) == 3 else nn.Conv2d
        self.convolve(kind(self.channels, channels, kernel_size, stride, padding, bias=bias))

    def normalise(self) -> None:
        """Add batch normalisation."""
        kinds = {0: nn.BatchNorm1d, 2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
        self.add(kinds[len(self.sides)](self.channels))

    def average_slices(self, count: int) -> None:
        """Replace each ``count`` neighbouring slices of a volume by their mean."""
        count = min(count, self.sides[0])
        self.add(nn.AvgPool3d((count, 1, 1)))
        self.sides[0] //= count

    def pool(self) -> None:
        """Halve each side by max pooling."""
        self.add(nn.MaxPool3d(2) if len(self.sides) == 3 else nn.MaxPool2d(2))
        dims = len(self.sides)
        self._slide([2] * dims, [2] * dims, [0] * dims)

    def flatten(self) -> None:
        """Turn the maps into features."""
        self.add(nn.Flatten(), "flatten")
        self.channels, self.sides = self.channels * math.prod(self.sides), []

    def dense(self, features: int, name: str | None = None) -> None:
        """Add a linear layer."""
        if self.channels * features > MAX_DENSE_WEIGHTS:
            raise InputError(
                f"A linear layer would have {self.channels * features:,} weights, and the limit is "
                f"{MAX_DENSE_WEIGHTS:,}. Use a smaller size, fewer filters or a larger stride."
            )
        self.add(nn.Linear(self.channels, features), name)
        self.channels = features

    def finish(self, *, one_neuron: bool = False) -> nn.Sequential:
        """Add the layer ``head``; with ``one_neuron``, a sigmoid unit if there are two classes."""
        single = (
            one_neuron and self._architecture.outputs == 2 and not self._architecture.multilabel
        )
        self.dense(1 if single else self._architecture.outputs, "head")
        if single:
            self.add(_TwoLogits())
        return self.network()

    def network(self) -> nn.Sequential:
        """The layers as they stand."""
        return nn.Sequential(self._layers)

    def _slide(self, kernel: Sequence[int], strides: Sequence[int], pads: Sequence[int]) -> None:
        axes = zip(self.sides, kernel, strides, pads, strict=True)
        self.sides = [(side + 2 * pad - length) // stride + 1 for side, length, stride, pad in axes]
        if min(self.sides) < 1:
            architecture = self._architecture
            raise InputError(
                f"Images of size {architecture.input_shape[1:]} are too small for the model "
                f"{architecture.model!r} with kernel_size={architecture.kernel_size} and "
                f"stride={architecture.stride}."
            )


class _TwoLogits(nn.Module):
    """z to (0, z), whose softmax is the sigmoid of z."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.nn.functional.pad(input, (1, 0))
