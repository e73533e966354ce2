"""What the metrics share: their arguments, their random draws and their error bars.

A metric draws new weights for every window, where training has one set for all. So here the
weights travel along the simulator's axis of windows, which is the fast one.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from torch import Tensor

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.expressions import Sum, Term

type Circuit = FilterCircuit | QuantumCircuit
type Seed = int | np.random.Generator | None
type Values = ArrayLike
"""A range ``(low, high)`` to draw from uniformly, or an array whose rows are the draws."""

PIXELS = (-1.0, 1.0)
ANGLES = (0.0, 2 * math.pi)

planned_once = lru_cache(maxsize=2)
"""Keeps the plans of the latest filters, for a second metric, seed or number of draws."""

_SLOWER_THAN_TRAINING = 3
"""The simulator's estimates are for single precision and weights that all windows share."""


class Estimate(float):
    """A sampled figure: a ``float`` that also has a standard ``error``.

    Example:
        >>> figure = Estimate(0.2971, 0.0183)
        >>> print(figure)
        0.297 ± 0.018
        >>> figure < 0.3
        True
    """

    error: float

    def __new__(cls, value: float, error: float = math.nan) -> Estimate:
        """Join a value and its standard error."""
        estimate = super().__new__(cls, value)
        estimate.error = float(error)
        return estimate

    def __str__(self) -> str:
        digits = 4 if 0 < self.error < 0.0005 else 3
        return f"{self:.{digits}f} ± {self.error:.{digits}f}"


class TooSlowError(InputError):
    """A metric was not begun, because it is estimated to take longer than it was allowed."""


def check_time(nanoseconds: float, max_seconds: float | None) -> None:
    """Refuse work whose estimate, which is the same on every machine, passes the limit."""
    seconds = _SLOWER_THAN_TRAINING * nanoseconds / 1e9
    if max_seconds is not None and seconds > max_seconds:
        rounded = float(f"{seconds:.2g}")
        raise TooSlowError(
            f"It would take an estimated {rounded:,.10g} s, and the limit is {max_seconds:g} s. "
            f"An analysis with a larger `max_seconds` allows more."
        )


def as_filter(circuit: Circuit) -> FilterCircuit:
    """A plain circuit as a filter whose parameters are all weights, without final measurements."""
    if isinstance(circuit, FilterCircuit):
        return circuit
    if not isinstance(circuit, QuantumCircuit):
        raise TypeError(
            f"circuit must be a FilterCircuit or a QuantumCircuit, got {type(circuit).__name__}."
        )
    unitary = circuit.remove_final_measurements(inplace=False)
    return FilterCircuit(unitary, [], unitary.parameters)


def generator(seed: Seed) -> np.random.Generator:
    """The source of a metric's draws."""
    if seed is not None and not isinstance(seed, np.random.Generator):
        check_count("seed", seed, 0)
    return np.random.default_rng(seed)


def draw(name: str, values: Values, count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """``(count, size)`` draws. An array of exactly that shape is taken as it is."""
    array = np.asarray(values.numpy(force=True) if isinstance(values, Tensor) else values, float)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds NaN or infinite values.")
    if array.shape == (2,) and array[0] <= array[1]:
        return rng.uniform(array[0], array[1], (count, size))
    if array.ndim != 2 or array.shape[1] != size or not len(array):
        found = array.tolist() if array.size <= 4 else f"shape {array.shape}"
        raise InputError(
            f"{name} must be a range (low, high) or an array of shape (draws, {size}), got {found}."
        )
    return array if len(array) == count else array[rng.integers(len(array), size=count)]


def columns(rows: np.ndarray) -> Tensor:
    """Rows ``(W, size)`` in the simulator's layout ``(1, size, W)``."""
    return torch.tensor(np.ascontiguousarray(rows.T))[None]


def per_window_angles(circuit: FilterCircuit) -> AngleMap:
    """The circuit's angles as a map that has no weights, and ``joint_terms`` as its inputs."""
    affine = circuit.angles.affine
    matrix = np.hstack([affine.moving.array, affine.still.array])
    sums: list[Sum] = [
        {None: offset, **{Term("input", int(k)): row[k] for k in np.flatnonzero(row)}}
        for row, offset in zip(matrix, affine.offset.array[0, :, 0], strict=True)
    ]
    return AngleMap(sums, matrix.shape[1], 0)


def joint_terms(circuit: FilterCircuit, windows: Tensor, weights: Tensor) -> Tensor:
    """All the terms, for windows ``(1, K, W)`` that each have their own weights ``(1, P, W)``."""
    terms = torch.cat(circuit.angles.terms(windows, weights), 1)
    if not math.isfinite(terms.detach().sum()):
        raise InputError(
            "A gate angle is not finite for some of the values drawn. Give ranges of inputs and "
            "weights on which the circuit's expressions are defined."
        )
    return terms
