"""An ordinary function of windows, in the place of a quantum layer."""

import copy
import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from qiskit_qccnn.nn.base import QuantumLayer
from qiskit_qccnn.nn.linear import QuantumLinear

_CONVOLUTIONS = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
_SLIDING = "kernel_size", "stride", "padding", "dilation", "padding_mode"


class Windows(nn.Module):
    """Cuts an input as a quantum layer does, into ``(groups, pixels, windows)``.

    The windows are counted image by image.
    """

    def __init__(self, layer: QuantumLayer) -> None:
        super().__init__()
        self.groups, self.pixels = getattr(layer, "groups", 1), layer.circuit.num_inputs
        self.copier: nn.Module | None = None
        if isinstance(layer, QuantumLinear):
            return
        # Each channel of this convolution copies one pixel of the window.
        sliding = {name: getattr(layer, name) for name in _SLIDING}
        kernel = sliding["kernel_size"]
        channels = self.groups * self.pixels // math.prod(kernel)
        copies = torch.eye(math.prod(kernel)).repeat(channels, 1).view(-1, 1, *kernel)
        self.copier = _CONVOLUTIONS[len(kernel)](
            channels, len(copies), groups=channels, bias=False, device="meta", **sliding
        )
        self.copier.weight = nn.Parameter(copies.to(layer.weight), requires_grad=False)

    def forward(self, input: Tensor) -> Tensor:
        return self.flat(self.by_position(input))

    def by_position(self, input: Tensor) -> Tensor:
        """The windows as ``(groups × pixels, images, positions…)``."""
        if not self.copier:
            return input.movedim(-1, 0)
        # As in the layer, the result has the higher precision of the input and the weights.
        weight = self.copier.get_parameter("weight")
        dtype = torch.promote_types(input.dtype, weight.dtype)
        own = {"weight": weight.to(dtype)}
        return torch.func.functional_call(self.copier, own, input.to(dtype)).transpose(0, 1)

    def flat(self, windows: Tensor) -> Tensor:
        """The result of ``by_position`` as that of ``forward``."""
        return windows.reshape(self.groups, self.pixels, -1)


class Windowed(nn.Module):
    """Slides ``function`` over an input, as ``layer`` slides its filters.

    The function takes windows ``(groups, pixels, W)`` to ``(channels, W)``.
    """

    def __init__(self, layer: QuantumLayer, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.windows, self.function = Windows(layer), function

    def forward(self, input: Tensor) -> Tensor:
        windows = self.windows.by_position(input)
        values = self.function(self.windows.flat(windows)).unflatten(1, windows.shape[1:])
        return values.movedim(0, 1 if self.windows.copier else -1).contiguous()


def with_replaced(network: nn.Module, replacements: Mapping[QuantumLayer, nn.Module]) -> nn.Module:
    """A copy of the network in which some of its layers are others."""
    return copy.deepcopy(network, {id(old): new for old, new in replacements.items()})
