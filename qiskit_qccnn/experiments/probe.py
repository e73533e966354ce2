"""Made-up images and their logits, by which a model file recognises the code of its network.

A network of the user's own is built again from its ``.py`` file. Weights that fit say little, as
an activation has none; the same logits for the same images say that it is the same network.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch
from qiskit_machine_learning.connectors import TorchConnector
from torch import Tensor, nn

from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.nn.placement import placed
from qiskit_qccnn.nn.qnn import FilterNetwork

_RANGES = (0, 1), (-1, 1), (-3, 3), (0, 0.3), (0.6, 1), (-1, -0.3)
"""Each pair of images has its pixels in one of these, which suit each kind of normalisation."""

_PATTERN_LENGTH = 509
"""An image repeats a pattern of so many pixels. The number is prime, so that its rows differ."""

_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-4, 1e-3
"""Far more than float32 rounds differently on another machine, and less than moves a prediction."""


def make_probe(network: nn.Module, shape: tuple[int, ...]) -> dict[str, Tensor]:
    """The tensors to store for a network that takes images of ``shape``.

    Images that the network refuses, or for which its logits are random, are left out.
    """
    if not _can_be_probed(network):
        return {}
    generator = torch.Generator().manual_seed(0)
    patterns, logits = [], []
    with _exactly_on_cpu(network):
        for low, high in _RANGES:
            pair = torch.empty(2, _PATTERN_LENGTH, dtype=torch.float32, device="cpu")
            pair.uniform_(low, high, generator=generator)
            # A user's code can raise anything, and a trained model must be saved all the same.
            with suppress(Exception):
                first, second = (_logits(network, pair, shape, seed) for seed in (0, 1))
                if not _count_differences(second, first):
                    patterns.append(pair)
                    logits.append(first)
    if not patterns:
        return {}
    return {"patterns": torch.stack(patterns), "logits": torch.stack(logits)}


def passes_probe(network: nn.Module, shape: tuple[int, ...], probe: dict[str, Tensor]) -> bool:
    """Whether the network gives the logits that ``make_probe`` stored."""
    if not _can_be_probed(network):
        return False
    differences = 0
    with _exactly_on_cpu(network):
        for pair, expected in zip(probe["patterns"], probe["logits"], strict=True):
            try:
                differences += _count_differences(_logits(network, pair, shape, 0), expected)
            except Exception:  # the code that was trained took these images
                return False
    # In one image, rounding may have tipped a value over a step, such as threshold encoding's.
    return differences <= 1


def _logits(network: nn.Module, patterns: Tensor, shape: tuple[int, ...], seed: int) -> Tensor:
    pixels = math.prod(shape)
    images = patterns.repeat(1, math.ceil(pixels / patterns.shape[1]))[:, :pixels]
    with seeded(None, seed), torch.no_grad(), torch.autocast("cpu", enabled=False):
        return network(images.reshape(-1, *shape).contiguous()).float()


def _count_differences(found: Tensor, expected: Tensor) -> int:
    """For how many images the logits differ, or are not finite."""
    if found.shape != expected.shape:
        return len(expected)
    tolerance = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * expected.abs().amax(1)
    agree = (found - expected).abs().amax(1) <= tolerance
    return int((~agree).sum())


def _connected_qnns(network: nn.Module) -> list:
    """The QNN of each ``TorchConnector`` in the network."""
    return [each.neural_network for each in network.modules() if isinstance(each, TorchConnector)]


def _can_be_probed(network: nn.Module) -> bool:
    """Another package's QNN has an estimator that cannot be exchanged, and that may cost money."""
    return all(isinstance(qnn, FilterNetwork) for qnn in _connected_qnns(network))


@contextmanager
def _exactly_on_cpu(network: nn.Module) -> Iterator[None]:
    """For the block, neither the back end nor a GPU's coarser arithmetic plays a part."""
    home = next((parameter.device for parameter in network.parameters()), "cpu")
    modes = {module: module.training for module in network.modules()}
    with ExitStack() as stack:
        stack.enter_context(placed(network, "torch"))
        for qnn in _connected_qnns(network):
            stack.enter_context(qnn.on_backend("torch"))
        try:
            network.cpu().eval()
            yield
        finally:
            network.to(home)
            for module, training in modes.items():
                module.training = training
