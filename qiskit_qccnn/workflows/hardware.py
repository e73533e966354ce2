"""Runs a network on a device within its cap, and compares what came back with simulations."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor, nn

from qiskit_qccnn.experiments import Classifier
from qiskit_qccnn.experiments.scores import decisions
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.nn.backends import TorchProgram
from qiskit_qccnn.nn.devices import MAX_NOISY_QUBITS, DeviceBackend, Record
from qiskit_qccnn.report.hardware import DeviceReport, Errors, JobRecord, TileRecord
from qiskit_qccnn.scheduler.outcomes import read_as, read_slots
from qiskit_qccnn.scheduler.packing import Price
from qiskit_qccnn.scheduler.tiles import get_chip

_SAMPLE = 2000
"""How many features a report keeps for its figure."""


def quantum_layers(network: nn.Module) -> list[QuantumLayer]:
    """The layers that a device would run.

    Raises:
        ValueError: If there are none.
    """
    if layers := [module for module in network.modules() if isinstance(module, QuantumLayer)]:
        return layers
    raise ValueError("The model has no quantum layer, so there is nothing to run on a device.")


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
    with placed(model.network, "torch"):
        ideal = model.logits(images)
    rehearsed = backend.rehearsed.qpu_seconds
    with placed(model.network, backend):
        authorise(backend, lambda: quote(backend, lambda: model.logits(images)))
        with backend.recording() as record:
            logits = model.logits(images)
    outcomes = [outcome for _, own in record for outcome in own]
    jobs, spent = _bills(backend, {outcome.job_id: outcome.snapshot.name for outcome in outcomes})
    bills = [job.billed_seconds for job in jobs]
    by_tile = _compare(record, backend)
    values = np.hstack(list(by_tile.values())).reshape(3, -1)
    shown = np.random.default_rng(0).permutation(values.shape[1])[:_SAMPLE]
    differs = decisions(logits, model.task.multilabel) != decisions(ideal, model.task.multilabel)
    return logits, DeviceReport(
        backend=backend.name,
        calibrations=sorted({outcome.snapshot.name for outcome in outcomes}),
        shots=backend.shots or 0,
        grid=bool(backend.grid),
        mitigation=backend.mitigation,
        jobs=jobs,
        estimated_seconds=sum(job.estimated_seconds for job in jobs)
        or backend.rehearsed.qpu_seconds - rehearsed,
        billed_seconds=sum(filter(None, bills)) if bills and None not in bills else None,
        run_seconds=spent,
        features=Errors(**_errors(values)),
        tiles=[
            TileRecord(qubits=qubits, rows=rows, **_errors(own))
            for (qubits, rows), own in by_tile.items()
        ],
        logit_error=(logits - ideal).square().mean().sqrt().item(),
        images=len(images),
        changed=differs.reshape(len(images), -1).any(1).nonzero()[:, 0].tolist(),
        sample=[
            (a, None if np.isnan(b) else b, c) for a, b, c in values[:, shown].round(4).T.tolist()
        ],
    )


def _bills(
    backend: DeviceBackend, calibrations: dict[str | None, str]
) -> tuple[list[JobRecord], float | None]:
    """The jobs with these ids, and what the run has used of its cap."""
    if not (dispatcher := backend.dispatcher):
        return [], None
    tracker = dispatcher.tracker
    entries = [e for e in tracker.journal.entries(state="done") if e.job_id in calibrations]
    with suppress(OSError, ValueError):  # a bill that cannot be fetched must not cost the results
        entries = [tracker.refresh(entry) for entry in entries]
    jobs = [
        JobRecord(
            job_id=str(entry.job_id),
            calibration=calibrations[entry.job_id],
            estimated_seconds=entry.estimate,
            billed_seconds=entry.billed,
        )
        for entry in entries
    ]
    return jobs, sum(entry.charge for entry in tracker.journal.entries(run=str(dispatcher.run)))


def _compare(record: Record, backend: DeviceBackend) -> dict[tuple[tuple, int], np.ndarray]:
    """The ideal, simulated and measured features ``(3, N)`` of each tile's qubits and row count."""
    values, counts = defaultdict(list), defaultdict[tuple, int](int)
    for request, outcomes in record:
        measurement, rows = request.measurement, request.rows.astype(float)
        used, program = measurement.coefficients.any(1), TorchProgram(measurement, outputs=True)
        ideal = program(rows)
        for outcome in outcomes:
            chip = get_chip(outcome.snapshot, backend.rules)
            slots = read_slots(request, outcome, backend.mitigation)
            for number, placement in enumerate(outcome.placements):
                if not (own := slots.tiles == number).any():
                    continue
                simulated = np.full_like(slots.means[own], np.nan)
                if measurement.num_qubits <= MAX_NOISY_QUBITS:
                    (tile,) = chip.tiles_at(measurement, [placement.qubits])
                    table = read_as(measurement, chip.snapshot, placement, backend.mitigation).table
                    shares = backend.tiles.probabilities(tile, request.rows[slots.rows[own]])
                    simulated = shares @ table.T
                three = np.stack([ideal[slots.rows[own]], simulated, slots.means[own]])
                values[placement.qubits].append(three[..., used].reshape(3, -1))
                counts[placement.qubits] += int(own.sum())
    return {(qubits, counts[qubits]): np.hstack(own) for qubits, own in values.items()}


def _errors(values: np.ndarray) -> dict:
    ideal, simulated, measured = values
    differences = measured - ideal, measured - simulated, simulated - ideal
    errors = [float(np.sqrt(np.mean(difference**2))) for difference in differences]
    return {n: None if np.isnan(e) else e for n, e in zip(Errors.model_fields, errors, strict=True)}
