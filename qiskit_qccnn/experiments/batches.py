"""How many images go through a network at a time."""

import math

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d, QuantumLinear
from qiskit_qccnn.nn.placement import placed

_EVALUATION_PIXELS = 2**22
"""How many pixels are passed through a network at once when no gradient is needed."""

_EVALUATION_FEATURES = 2**27
"""How many values a layer may then give for them."""

_Convolution = QuantumConv2d | QuantumConv3d | nn.Conv2d | nn.Conv3d


def batch_sizes(network: nn.Module, image: Tensor, count: int, batch_size: int) -> list[int]:
    """The size of each batch in an epoch over ``count`` images like this batch of one.

    A last batch of one image joins the batch before it, if the network cannot train on it alone.
    Nothing is run on the network's own back end, and nothing in the network changes.

    Raises:
        InputError: If the network needs two images at a time, and no batch has them.
    """
    full, rest = divmod(count, batch_size)
    sizes = [batch_size] * full
    if rest:
        sizes.append(rest)
    if sizes[-1] > 1 or not _needs_two_images(network, image):
        return sizes
    if sizes[0] == 1:
        raise InputError(
            "The network normalises over each batch, so it cannot train on one image at a time. "
            "Use a batch_size of at least 2."
        )
    return [*sizes[:-2], batch_size + 1]


def evaluation_size(network: nn.Module, images: Tensor) -> int:
    """How many of ``images`` to pass through the network at once, when no gradient is needed."""
    by_pixels = _EVALUATION_PIXELS // math.prod(images.shape[1:])
    return max(1, min(by_pixels, _EVALUATION_FEATURES // most_features(network, images)))


def most_features(network: nn.Module, images: Tensor) -> int:
    """About how many values the widest layer gives for one image, found without running it."""
    positions, most = math.prod(images.shape[2:]), 1
    for layer in network.modules():
        if isinstance(layer, _Convolution):
            positions = max(1, positions // math.prod(layer.stride))
            most = max(most, positions * layer.out_channels)
        elif isinstance(layer, QuantumLinear | nn.Linear):
            most = max(most, layer.out_features)
    return most


def _needs_two_images(network: nn.Module, image: Tensor) -> bool:
    """Whether batch normalisation would find a single value in some channel of one image."""
    buffers = [(buffer, buffer.clone()) for buffer in network.buffers()]
    modes = {module: module.training for module in network.modules()}
    if not buffers and not any("BatchNorm" in type(module).__name__ for module in modes):
        return False
    device = next(network.parameters()).device
    gpus = [device] if device.type == "cuda" else []
    try:
        with placed(network, "torch"), torch.no_grad(), torch.random.fork_rng(devices=gpus):
            network.train()(image.to(device))
    except ValueError as error:
        # Any other fault is left for the training itself to report.
        return "more than 1 value per channel" in str(error)
    finally:
        for module, training in modes.items():
            module.training = training
        for buffer, before in buffers:
            buffer.copy_(before)
    return False
