"""A layer's outputs at its grid's nodes, kept as numbers that need no back end."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from qiskit_qccnn.circuits import Grid, find_grid
from qiskit_qccnn.nn.base import QuantumLayer
from qiskit_qccnn.nn.interface import Backend
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.nn.windowed import Windowed, with_replaced


def is_on_grid(layer: QuantumLayer) -> bool:
    """Whether all of the layer's outputs follow from what its back end measures at the nodes."""
    backend = layer.backend
    has_jobs = layer.evaluator.connector is not None
    return has_jobs and isinstance(backend, Backend) and bool(backend.grid)


@torch.no_grad()
def measure_nodes(network: nn.Module) -> dict[QuantumLayer, Tensor]:
    """The values ``(filters, outputs, nodes)`` of each layer that ``is_on_grid``.

    A device that has measured them does not do so again.
    """
    return {
        layer: layer.evaluator(_grid(layer).nodes.like(layer.weight), layer.weight[..., None])
        for layer in filter(is_on_grid, quantum_layers(network))
    }


def with_values(network: nn.Module, measured: Mapping[QuantumLayer, Tensor]) -> nn.Module:
    """A copy of the network in which these layers interpolate these values."""
    replacements = {
        layer: Windowed(layer, _Interpolation(layer, values)) for layer, values in measured.items()
    }
    return with_replaced(network, replacements)


def _grid(layer: QuantumLayer) -> Grid:
    grid = find_grid(layer.circuit)
    assert grid
    return grid


class _Interpolation(nn.Module):
    """From windows ``(groups, pixels, W)`` to ``(channels, W)``."""

    values: Tensor
    bias: Tensor | None

    def __init__(self, layer: QuantumLayer, values: Tensor) -> None:
        super().__init__()
        self._grid = _grid(layer)
        self.register_buffer("values", values.to(layer.weight.device))
        self.register_buffer("bias", None if layer.bias is None else layer.bias.detach()[:, None])

    def forward(self, windows: Tensor) -> Tensor:
        groups, filters = windows.shape[0], self.values.shape[0]
        if 1 < groups < filters:
            windows = windows.repeat_interleave(filters // groups, dim=0)
        outputs = self._grid.interpolate(windows, self.values).flatten(0, 1)
        return outputs if self.bias is None else outputs + self.bias
