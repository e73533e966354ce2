"""What a device measured at the nodes of a run's grid, as the run's folder keeps it."""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits import find_grid
from qiskit_qccnn.experiments.classifier import load_tensors, save_tensors
from qiskit_qccnn.nn import Backend, QuantumLayer
from qiskit_qccnn.nn.measured import measure_nodes, with_values
from qiskit_qccnn.nn.placement import placed, quantum_layers, ready_to_pay
from qiskit_qccnn.scheduler import Usage

FORMAT_VERSION = 1
GRID_FILE = "grid.safetensors"


class GridSource(Schema):
    """Where the values were measured, and with how many shots for each node."""

    format_version: int = FORMAT_VERSION
    backend: str
    shots: int | None


def save_grid(folder: Path, network: nn.Module, backend: Backend, rng: np.random.Generator) -> None:
    """Keep the values at the nodes, after a device has classified images, if it used its grid.

    The device has those rows already, so nothing is sent, and nothing counts as used. A rehearsal
    draws its shots again, so ``rng`` must be in the state in which its generator was then.
    """
    if not backend.grid:
        return
    tensors = {}
    before = backend.usage, backend.rng
    backend.usage, backend.rng = Usage(), rng
    try:
        with ready_to_pay(network, backend), placed(network, backend):
            for number, (layer, values) in enumerate(measure_nodes(network).items()):
                tensors[f"{number}/values"] = values.cpu()
                tensors[f"{number}/weights"] = layer.weight.detach().cpu()
    finally:
        backend.usage, backend.rng = before
    source = GridSource(backend=backend.name, shots=backend.shots)
    save_tensors(folder / GRID_FILE, tensors, json.dumps(source.model_dump()))


def as_measured(network: nn.Module, path: Path) -> tuple[nn.Module, GridSource]:
    """A copy of the network whose quantum layers interpolate the values in this file."""
    tensors, fields = load_tensors(path, "grid file", FORMAT_VERSION)
    source = GridSource.checked(fields, f"{path} is not a valid grid file.")
    measured = {}
    for number, layer in enumerate(quantum_layers(network)):
        values, weights = (tensors.get(f"{number}/{name}") for name in ("values", "weights"))
        if values is None or weights is None or not _fits(layer, values, weights):
            raise InputError(f"{path} was not measured with the model beside it.")
        measured[layer] = values
    return with_values(network, measured), source


def _fits(layer: QuantumLayer, values: Tensor, weights: Tensor) -> bool:
    grid = find_grid(layer.circuit)
    shape = len(layer.weight), layer.circuit.num_outputs, grid and grid.size
    return values.shape == shape and torch.equal(weights, layer.weight)
