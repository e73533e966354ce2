"""Runs a network on a device within its cap, and compares what came back with simulations."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.evaluation.scores import decisions
from qiskit_qccnn.experiments import Classifier
from qiskit_qccnn.hardware.bill import bill
from qiskit_qccnn.hardware.outcomes import Placement, expand, read_as, read_slots
from qiskit_qccnn.hardware.packing import Price, Request
from qiskit_qccnn.hardware.record import DeviceReport, Errors, TileRecord
from qiskit_qccnn.hardware.tiles import get_chip
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.nn.devices import MAX_NOISY_QUBITS, DeviceBackend, Record
from qiskit_qccnn.nn.placement import placed, quantum_layers
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.scheduler.torch_program import TorchProgram

_SAMPLE = 2000
"""How many features a report keeps for its figure."""


def require_quantum(network: nn.Module) -> list[QuantumLayer]:
    """The layers that a device would run, of which there must be some."""
    if layers := quantum_layers(network):
        return layers
    raise InputError("The model has no quantum layer, so there is nothing to run on a device.")


@contextmanager
def unsettled(network: nn.Module, images: Tensor) -> Iterator[None]:
    """For pricing, give random inputs to each quantum layer whose inputs training will change.

    Windows that are equal before training, as behind a dead ReLU, need not be so after it. The
    network must be on a simulator when the block begins.
    """
    layers, generator = quantum_layers(network), torch.Generator().manual_seed(0)
    moving: set[nn.Module] = set()

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        moving.update([layer] * inputs[0].requires_grad)

    def scramble(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        noise = torch.rand(inputs[0].shape, generator=generator).to(inputs[0])
        return 0 * inputs[0] + 2 * noise - 1  # still a function of the input, for its gradient

    with ExitStack() as hooks, torch.enable_grad():
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        network.eval()(images[:1].to(layers[0].weight.device))
    with ExitStack() as hooks:
        for each in moving:
            hooks.enter_context(each.register_forward_pre_hook(scramble))
        yield


@contextmanager
def on_device(network: nn.Module, backend: DeviceBackend) -> Iterator[None]:
    """Put the quantum layers on a device and, if that is a real one, the rest on the CPU.

    A GPU's convolutions round too coarsely for the journal to know their rows again.
    """
    home = next(network.parameters()).device
    try:
        with placed(network.cpu() if backend.dispatcher else network, backend):
            yield
    finally:
        network.to(home)


def authorise(backend: DeviceBackend, price: Callable[[], Price]) -> None:
    """Refuse work whose whole ``price`` does not fit, before any part of it is sent."""
    if dispatcher := backend.dispatcher:
        with dispatcher.tracker.journal.lock():
            if (total := price()).jobs:
                dispatcher.authorise(total, shots=backend.shots or 0, grid=bool(backend.grid))


def quote(backend: DeviceBackend, work: Callable[[], object]) -> Price:
    """The price of the rows that ``work`` needs, and that the journal does not have."""
    with backend.quoting() as running:
        work()
    return running.price


def measure(
    model: Classifier, images: Tensor, backend: DeviceBackend
) -> tuple[Tensor, DeviceReport]:
    """The model's logits on a device, and how they came about."""
    require_quantum(model.network)
    with placed(model.network, "torch"):
        ideal = model.logits(images)
    rehearsed = backend.rehearsed.qpu_seconds
    with on_device(model.network, backend):
        authorise(backend, lambda: quote(backend, lambda: model.logits(images)))
        with backend.recording() as record:
            logits = model.logits(images)
    outcomes = [outcome for _, own in record for outcome in own]
    costs: dict[str, Any] = {"estimated_seconds": backend.rehearsed.qpu_seconds - rehearsed}
    if backend.dispatcher:
        costs = bill(backend.dispatcher, record)
    values, tiles = _compare(record, backend)
    shown = np.random.default_rng(0).permutation(values.shape[1])[:_SAMPLE]
    differs = decisions(logits, model.task) != decisions(ideal, model.task)
    return logits, DeviceReport(
        backend=backend.name,
        calibrations=sorted({outcome.snapshot.name for outcome in outcomes}),
        shots=backend.shots or 0,
        grid=bool(backend.grid),
        mitigation=backend.mitigation,
        **costs,
        features=Errors(**_errors(values)),
        tiles=tiles,
        logit_error=(logits - ideal).square().mean().sqrt().item(),
        images=len(images),
        changed=differs.reshape(len(images), -1).any(1).nonzero()[:, 0].tolist(),
        sample=[
            (a, None if np.isnan(b) else b, c) for a, b, c in values[:3, shown].round(4).T.tolist()
        ],
    )


def _compare(record: Record, backend: DeviceBackend) -> tuple[np.ndarray, list[TileRecord]]:
    """Each feature as ideal, simulated and measured, and its variance; and each tile's errors."""
    features, by_tile = [], defaultdict(list)
    for request, outcomes in record:
        measurement = request.measurement
        ideal = TorchProgram(measurement, outputs=True)(request.rows.astype(float))
        used = measurement.coefficients.any(1)
        expected, shots = np.zeros_like(ideal), np.zeros((len(ideal), 1))
        for outcome in outcomes:
            slots = read_slots(request, outcome, backend.mitigation)
            for number in np.unique(slots.tiles):
                own, placement = slots.tiles == number, outcome.placements[number]
                rows = slots.rows[own]
                simulated = _simulate(request, rows, outcome.planned, placement, backend)
                np.add.at(expected, rows, outcome.shots * simulated)
                np.add.at(shots, rows, outcome.shots)
                measured = slots.means[own], slots.variances[own] / outcome.shots
                by_tile[placement.qubits].append(
                    np.stack([ideal[rows], simulated, *measured])[..., used]
                )
        measured = expand(request, outcomes, backend.mitigation)
        features.append(np.stack([ideal, expected / shots, *measured])[..., used])
    return _joined(features), [
        TileRecord(qubits=qubits, rows=sum(each.shape[1] for each in own), **_errors(_joined(own)))
        for qubits, own in by_tile.items()
    ]


def _simulate(
    request: Request, rows: np.ndarray, snapshot: Snapshot, place: Placement, backend: DeviceBackend
) -> np.ndarray:
    """What the calibration expects of these rows on one tile, or NaN for a wide filter."""
    measurement = request.measurement
    if measurement.num_qubits > MAX_NOISY_QUBITS:
        return np.full((len(rows), len(measurement.coefficients)), np.nan)
    (tile,) = get_chip(snapshot, backend.rules).tiles_at(measurement, [place.qubits])
    table = read_as(measurement, snapshot, place, backend.mitigation).table
    return backend.tiles.probabilities(tile, request.rows[rows]) @ table.T


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _errors(values: np.ndarray) -> dict:
    ideal, simulated, measured, variance = values
    squares = (measured - ideal) ** 2, (measured - simulated) ** 2, (simulated - ideal) ** 2
    errors = [float(np.sqrt(square.mean())) for square in (*squares, variance)]
    return {n: None if np.isnan(e) else e for n, e in zip(Errors.model_fields, errors, strict=True)}
