"""Finds the quantum layers of a network, and moves them between back ends."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from qiskit.primitives import BaseEstimatorV2
from torch import nn

from qiskit_qccnn.nn.base import QuantumLayer
from qiskit_qccnn.nn.interface import Backend


def quantum_layers(network: nn.Module) -> list[QuantumLayer]:
    """The network's quantum layers, in order."""
    return [module for module in network.modules() if isinstance(module, QuantumLayer)]


@contextmanager
def placed(
    network: nn.Module,
    backend: str | BaseEstimatorV2 | Callable[[QuantumLayer], BaseEstimatorV2] | None,
) -> Iterator[None]:
    """Move the quantum layers to a back end, or each to its own, for the block alone.

    ``None`` leaves them where they are.
    """
    before = {layer: layer.evaluator for layer in quantum_layers(network)}
    try:
        for layer in before:
            own = backend(layer) if callable(backend) else backend
            if own is not None and own is not layer.backend:
                layer.backend = own
        yield
    finally:
        for layer, evaluator in before.items():
            layer.evaluator = evaluator


def placed_locally(network: nn.Module, backend: Backend) -> AbstractContextManager[None]:
    """Put each quantum layer on what ``backend`` trains it on.

    The default back end leaves any layer that chose its own, as it does when a network is built.
    """
    if backend.is_default:
        return nullcontext()
    return placed(network, lambda layer: backend.local(layer.circuit))


@contextmanager
def ready_to_pay(network: nn.Module, backend: Backend) -> Iterator[None]:
    """Put the network on the CPU for the block, if the back end's payment needs that."""
    home = next(network.parameters()).device
    try:
        if backend.payment.needs_cpu:
            network.cpu()
        yield
    finally:
        network.to(home)
