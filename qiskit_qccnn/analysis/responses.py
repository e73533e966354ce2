"""What a network's quantum layer is shown, and what it answers."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.nn import QuantumLayer, QuantumLinear
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.nn.windowed import Windows

MAX_VALUES = 2**24
"""Images are taken until their windows and outputs hold this many numbers."""

_PIXELS_AT_ONCE = 2**17


class Response(NamedTuple):
    """The windows that a layer was shown, and its outputs for them.

    Attributes:
        windows: ``(groups, images, positions, pixels)``.
        outputs: ``(channels, images, positions)``.
    """

    windows: Tensor
    outputs: Tensor

    def windows_of(self, channel: int) -> Tensor:
        """``(images, positions, pixels)``; those that this channel's filter saw."""
        if not -len(self.outputs) <= channel < len(self.outputs):
            raise InputError(f"channel must be from 0 to {len(self.outputs) - 1}, got {channel}.")
        return self.windows[channel * len(self.windows) // len(self.outputs)]

    def strongest(self, channel: int, count: int = 5, *, lowest: bool = False) -> Tensor:
        """``(count, pixels)``; the windows with a channel's highest outputs, one to an image."""
        windows = self.windows_of(channel)
        outputs = -self.outputs[channel] if lowest else self.outputs[channel]
        peaks, positions = outputs.max(1)
        images = peaks.argsort(descending=True, stable=True)[: check_count("count", count)]
        return windows[images, positions[images]]

    def sample(self, count: int, seed: int = 0) -> Response:
        """Up to ``count`` windows at random, as if each were an image."""
        windows, outputs = self.windows.flatten(1, 2), self.outputs.flatten(1)
        order = torch.randperm(outputs.shape[1], generator=torch.Generator().manual_seed(seed))
        return Response(windows[:, order[:count], None], outputs[:, order[:count], None])


def response(network: nn.Module, images: Tensor, layer: QuantumLayer | None = None) -> Response:
    """What a quantum layer sees and gives while its network classifies ``images``.

    Args:
        network: A network with a quantum layer, or such a layer alone.
        images: The network's inputs. If their windows would be too many, the first are taken.
        layer: Which layer. The default is the network's first.
    """
    layer = layer or require_layers(network)[0]
    cut, windows, outputs = Windows(layer), list[Tensor](), list[Tensor]()

    def record(_: nn.Module, arguments: tuple[Tensor], output: Tensor) -> None:
        by_channel = output.movedim(-1 if isinstance(layer, QuantumLinear) else 1, 0)
        shape = len(output), -1
        windows.append(cut(arguments[0]).unflatten(2, shape).permute(0, 2, 3, 1).cpu())
        outputs.append(by_channel.reshape(len(by_channel), *shape).to("cpu", copy=True))

    with layer.register_forward_hook(record):
        for batch in batches(images):
            run(network, batch)
            if sum(each.numel() for each in windows + outputs) >= MAX_VALUES:
                break
    if not windows:
        raise InputError("The network never calls its quantum layer.")
    return Response(torch.cat(windows, 1), torch.cat(outputs, 1))


def outputs_for(layer: QuantumLayer, windows: Tensor) -> Tensor:
    """``(channels, W)``; a layer's outputs for windows ``(groups, W, pixels)``."""
    pixels = windows.mT.to(layer.weight)
    by_filter = pixels.repeat_interleave(len(layer.weight) // len(windows), 0)
    with torch.no_grad():
        values = layer.evaluator(by_filter, layer.weight[..., None]).flatten(0, 1)
        return (values if layer.bias is None else values + layer.bias[:, None]).cpu()


def require_layers(network: nn.Module) -> list[QuantumLayer]:
    """The network's quantum layers. One without any is refused."""
    if not (layers := quantum_layers(network)):
        raise InputError("The network has no quantum layer.")
    return layers


def batches(images: Tensor) -> tuple[Tensor, ...]:
    """The images, a few at a time."""
    if not isinstance(images, Tensor) or images.dim() < 2 or not len(images):
        found = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
        raise InputError(f"The images must be a tensor of one or more, got {found}.")
    return images.split(math.ceil(_PIXELS_AT_ONCE / images[0].numel()))


@torch.no_grad()
def run(network: nn.Module, images: Tensor) -> Tensor:
    """The network's outputs in evaluation mode. It is left in the mode that it was in."""
    modes = {module: module.training for module in network.modules()}
    home = next((tensor.device for tensor in network.state_dict().values()), images.device)
    try:
        return torch.cat([network.eval()(batch.to(home)).cpu() for batch in batches(images)])
    finally:
        for module, training in modes.items():
            module.training = training
