"""The scheduler's steps, as plain functions over rows of gate angles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from qiskit_qccnn._threads import in_order
from qiskit_qccnn.circuits.measurements import Measurement

MAX_JOB_ROWS = 100_000
MAX_JOB_OUTCOMES = 2**24
"""A job has no more rows than ``MAX_JOB_ROWS``, and no more probabilities than this."""

NOT_FINITE = "Gate angles must be finite, but some are NaN or infinite."

_COUNTED_SHOTS, _COUNTED_OUTCOMES = 2**14, 2**12
"""Past either, NumPy draws the shots: its time does not grow with them, and it needs no tree."""

_ROWS_A_STREAM = 2048
"""Shots are drawn for this many rows from one generator, however many threads there are."""

_SINGLE_SHOTS, _SINGLE_RADIANS = 10**6, 32
"""Up to these, single precision errs by under a hundredth of the shot noise."""

Program = Callable[[np.ndarray], np.ndarray]
"""One job: rows of a measurement's ``angles`` to the probability of each outcome in each row.

It need be no more precise than the rows' own type.
"""


@dataclass
class Usage:
    """What a scheduler has done so far. A row is one set of angles in one measurement basis.

    Attributes:
        windows: Windows times filters in the forward passes of the layers that use it.
        rows_requested: Rows asked for. Where a layer uses the grid, they are far fewer.
        rows: Rows run, after equal ones were merged.
        jobs: Jobs that those rows took.
        shots: Shots drawn.
    """

    windows: int = 0
    rows_requested: int = 0
    rows: int = 0
    jobs: int = 0
    shots: int = 0


def merge_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and the place of each original row among them."""
    if not rows.shape[1]:
        return rows[:1], np.zeros(len(rows), dtype=int)
    rows = np.ascontiguousarray(rows) + 0.0  # -0.0 becomes 0.0
    keys = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], places


def is_single_enough(shots: int | None, angles: np.ndarray) -> bool:
    """Whether the rounding of single precision is lost in the noise of these shots."""
    return bool(
        shots and shots <= _SINGLE_SHOTS and np.abs(angles).max(initial=0) <= _SINGLE_RADIANS
    )


def sample_shots(probabilities: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    """How often each outcome comes up in ``shots`` shots of each row, as a fraction.

    The last axis runs over the outcomes, and all others are joined into that of the rows.
    """
    from qiskit_qccnn.scheduler.counting import draw_shares  # importing Numba takes a while

    outcomes = probabilities.shape[-1]
    columns = np.moveaxis(probabilities, -1, 0).reshape(outcomes, -1)
    starts = range(0, columns.shape[1], _ROWS_A_STREAM)
    seeds = rng.integers(2**63, size=len(starts)).tolist()
    if not seeds or (shots <= _COUNTED_SHOTS and outcomes <= _COUNTED_OUTCOMES):
        return draw_shares(columns, shots, seeds, _ROWS_A_STREAM).T

    def draw(stream: int) -> np.ndarray:
        own = columns.T[starts[stream] :][:_ROWS_A_STREAM].astype(float).clip(min=0)
        generator = np.random.default_rng(seeds[stream])
        return generator.multinomial(shots, own / own.sum(1, keepdims=True)) / shots

    return np.concatenate(list(in_order(draw, range(len(seeds)))))


def run_in_jobs(
    measurement: Measurement, program: Program, rows: np.ndarray, usage: Usage
) -> Iterator[tuple[int, np.ndarray]]:
    """The first row of each job, and the probabilities that the job gave."""
    size = _job_size(measurement)
    for start in range(0, len(rows), size):
        probabilities = program(rows[start : start + size])
        usage.jobs += 1
        usage.rows += len(probabilities)
        yield start, probabilities


def _job_size(measurement: Measurement) -> int:
    return max(1, min(MAX_JOB_ROWS, MAX_JOB_OUTCOMES >> len(measurement.qubits)))


def estimate_rows(
    measurement: Measurement,
    program: Program,
    rows: np.ndarray,
    shots: int | None,
    rng: np.random.Generator,
    usage: Usage,
) -> tuple[np.ndarray, np.ndarray]:
    """A measurement's share of each observable in each row, and that estimate's variance.

    Equal rows are simulated once, but each draws shots of its own.
    """
    if is_single_enough(shots, rows):
        rows = rows.astype(np.float32)
    distinct, places = merge_rows(rows)
    means, variances = np.zeros((2, len(rows), len(measurement.coefficients)))
    size = _job_size(measurement)
    for start, probabilities in run_in_jobs(measurement, program, distinct, usage):
        served = np.flatnonzero((places >= start) & (places < start + size))
        if shots is None:
            means[served] = moments(measurement, probabilities, [1])[0][places[served] - start]
            continue
        for part in np.split(served, range(size, len(served), size)):
            frequencies = sample_shots(probabilities[places[part] - start], shots, rng)
            mean, mean_square = moments(measurement, frequencies, [1, 2])
            means[part] = mean
            variances[part] = (mean_square - mean**2).clip(min=0) / shots
    usage.rows_requested += len(rows)
    usage.shots += len(rows) * (shots or 0)
    return means, variances


def moments(measurement: Measurement, shares: np.ndarray, powers: list[int]) -> list[np.ndarray]:
    """The mean of each of these powers of each observable, given each outcome's share in a row."""
    if measurement.bit_maps is not None:
        return [measurement.mean_by_bits(shares, power) for power in powers]
    totals = [np.zeros((len(shares), len(measurement.coefficients))) for _ in powers]
    for outcomes, table in measurement.table_parts():
        for total, power in zip(totals, powers, strict=True):
            total += _product(shares[:, outcomes], table.T**power)
    return totals


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``left @ right``. NumPy's own threads would go on spinning, and starve the simulator's."""
    return (torch.from_numpy(right.T) @ torch.from_numpy(left.T)).numpy().T
