"""Finds the quantum layers of a network, and moves them between back ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qiskit.primitives import BaseEstimatorV2
from torch import nn

from qiskit_qccnn.nn.base import QuantumLayer


def quantum_layers(network: nn.Module) -> list[QuantumLayer]:
    """The network's quantum layers, in order."""
    return [module for module in network.modules() if isinstance(module, QuantumLayer)]


@contextmanager
def placed(
    network: nn.Module, backend: str | BaseEstimatorV2 | Callable[[QuantumLayer], BaseEstimatorV2]
) -> Iterator[None]:
    """Move the quantum layers to a back end, or each to its own, for the block alone."""
    before = {layer: layer.evaluator for layer in quantum_layers(network)}
    try:
        for layer in before:
            layer.backend = backend(layer) if callable(backend) else backend
        yield
    finally:
        for layer, evaluator in before.items():
            layer.evaluator = evaluator
