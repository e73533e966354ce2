"""Compares what a device measured with the ideal values, and with its calibration's."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.hardware.extrapolation import extrapolation_weights
from qiskit_qccnn.hardware.outcomes import Answer, Placement, expand, read_as, read_slots
from qiskit_qccnn.hardware.packing import Request
from qiskit_qccnn.hardware.record import Errors, TileRecord
from qiskit_qccnn.hardware.settings import TileRules
from qiskit_qccnn.hardware.tiles import Chip, get_chip
from qiskit_qccnn.scheduler.torch_program import TorchProgram
from qiskit_qccnn.simulator import Simulator

MAX_NOISY_QUBITS = 6
"""The widest light cone that is simulated with noise unasked. A density matrix has 4ⁿ entries."""

_SAMPLE = 2000
"""How many features a report keeps for its figure."""


def compare(answers: Sequence[Answer], rules: TileRules, mitigation: bool) -> dict[str, Any]:
    """The fields of a ``DeviceReport`` that describe the features in these answers."""
    # Each entry of these lists has four layers: the ideal, simulated and measured values of some
    # rows' observables, and the variance of the measured ones.
    features, by_tile = [], defaultdict(list)
    for request, _, outcomes, _ in answers:
        ideal = TorchProgram(request.measurement, outputs=True)(request.rows.astype(float))
        used = request.measurement.coefficients.any(1)
        expected, shots = np.zeros_like(ideal), np.zeros((len(ideal), 1))
        for outcome in outcomes:
            chip, slots = get_chip(outcome.planned, rules), read_slots(request, outcome, mitigation)
            for number in np.unique(slots.tiles):
                own, placement = slots.tiles == number, outcome.placements[number]
                rows = slots.rows[own]
                simulated = _simulate(request, rows, chip, placement, mitigation)
                np.add.at(expected, rows, outcome.shots * simulated)
                np.add.at(shots, rows, outcome.shots)
                measured = slots.means[own], slots.variances[own] / outcome.shots
                layers = np.stack([ideal[rows], simulated, *measured])
                by_tile[placement.qubits].append(layers[..., used])
        measured = expand(request, outcomes, mitigation)
        features.append(np.stack([ideal, expected / shots, *measured])[..., used])
    values = _joined(features)
    shown = np.random.default_rng(0).permutation(values.shape[1])[:_SAMPLE]
    return {
        "calibrations": sorted({each.snapshot.name for a in answers for each in a.outcomes}),
        "features": Errors(**_errors(values)),
        "tiles": [_tile_record(qubits, parts) for qubits, parts in by_tile.items()],
        "sample": [tuple(map(_known, triple)) for triple in values[:3, shown].round(4).T],
    }


def damped(
    circuit: FilterCircuit, chip: Chip, noise_factors: Sequence[int]
) -> Callable[[Tensor, Tensor], Tensor]:
    """A rough model of the device for a filter of any width, as a function of windows and weights.

    An output keeps its ideal value if no gate in its past fails, and is otherwise that of a fully
    mixed state. The gates are those of the middle one of the tiles.
    """
    kept, shares = np.zeros((2, circuit.num_outputs))
    for measurement in circuit.measurements:
        tiles = chip.tiles(measurement)
        tile = tiles[len(tiles) // 2]
        terms = (measurement.coefficients != 0).astype(float)
        patterns, places = np.unique(terms @ measurement.strings > 0, axis=0, return_inverse=True)
        for factor, weight in extrapolation_weights(noise_factors).items():
            survivals = np.array([tile.folded(factor).survival(bits) for bits in patterns])
            kept += weight * survivals[places] * measurement.used_outputs
        shares += measurement.used_outputs
    kept /= np.maximum(shares, 1)
    mixed = 1 / circuit.num_outputs if circuit.probabilities else circuit.bounds.mean(0)
    simulator = Simulator(circuit.measurements, circuit.angles)

    def outputs(windows: Tensor, weights: Tensor) -> Tensor:
        ideal = simulator(windows, weights)
        lost = ideal.new_tensor((1 - kept) * mixed)
        return ideal * ideal.new_tensor(kept)[:, None] + lost[:, None]

    return outputs


def _simulate(
    request: Request, rows: np.ndarray, chip: Chip, placement: Placement, mitigation: bool
) -> np.ndarray:
    """What the calibration expects of these rows on one tile, or NaN for a wide filter."""
    measurement = request.measurement
    if measurement.num_qubits > MAX_NOISY_QUBITS:
        return np.full((len(rows), len(measurement.coefficients)), np.nan)
    (tile,) = chip.tiles_at(measurement, [placement.qubits])
    table = read_as(request, chip.snapshot, placement, mitigation).table
    return tile.folded(request.noise_factor).probabilities(request.rows[rows]) @ table.T


def _tile_record(qubits: tuple[int, ...], parts: list[np.ndarray]) -> TileRecord:
    rows = sum(part.shape[1] for part in parts)
    return TileRecord(qubits=qubits, rows=rows, **_errors(_joined(parts)))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _errors(values: np.ndarray) -> dict[str, Any]:
    ideal, simulated, measured, variance = values
    squares = {
        "measured_from_ideal": (measured - ideal) ** 2,
        "measured_from_simulated": (measured - simulated) ** 2,
        "simulated_from_ideal": (simulated - ideal) ** 2,
        "shot_noise": variance,
    }
    return {name: _known(np.sqrt(square.mean())) for name, square in squares.items()}


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
