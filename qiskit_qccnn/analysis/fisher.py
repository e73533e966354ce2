"""What a circuit's weights can do: Fisher information, effective dimension, and idle weights."""

import math
from typing import Any

import numpy as np
import torch

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.analysis.sampling import (
    ANGLES,
    PIXELS,
    Circuit,
    Estimate,
    Seed,
    Values,
    as_filter,
    generator,
)
from qiskit_qccnn.analysis.slopes import scaled_slopes
from qiskit_qccnn.circuits import FilterCircuit

MAX_ENTRIES = 2**27
"""The most numbers in a metric's matrices, which grow with the square of the weights."""

_CERTAIN = 1e-12
"""An output with less variance than this is certain, and its information is 0 / 0."""
_ROUNDING = 1e-11
"""A slope below this, of an output that spans [-1, 1], is rounding."""


def fisher_information(
    circuit: Circuit,
    *,
    samples: int = 100,
    windows: int = 100,
    inputs: Values = PIXELS,
    weights: Values = ANGLES,
    seed: Seed = 0,
    max_seconds: float | None = None,
) -> np.ndarray:
    """The Fisher information matrix at random weights, as ``(samples, P, P)``.

    Each output, scaled from its bounds to ``o`` in [-1, 1], is taken as a measurement with the two
    outcomes ``(1 ± o) / 2``. So the matrix is ``Σ ∇o ∇oᵀ / (1 - o²)`` over the outputs, averaged
    over windows. With the one observable ``"Z…Z"`` this is the parity classifier of Abbas et al.

    Args:
        circuit: A filter, or a plain circuit, all of whose parameters then count as weights.
        samples: The number of draws of the weights.
        windows: The number of inputs for each draw.
        inputs: A range ``(low, high)``, or windows ``(N, num_inputs)`` to draw from. Exactly
            ``windows`` of them are all used.
        weights: A range, or weights ``(N, P)``. Exactly ``samples`` of them are used in order.
        seed: A seed or a generator.
        max_seconds: Refuse at once if the estimated time is longer.
    """
    circuit, matrices = as_filter(circuit), []
    _check_entries(check_count("samples", samples) * circuit.num_weights**2)
    for values, slopes in scaled_slopes(
        circuit, samples, windows, inputs, weights, seed, max_seconds
    ):
        variances = 1 - values.square()
        scales = (variances * values.shape[2]).rsqrt().where(variances > _CERTAIN, 0)
        # The scores are written straight into the order that the product needs.
        scores = torch.mul(slopes, scales[:, None], out=slopes.new_empty(slopes.shape)).flatten(2)
        matrices.append(scores @ scores.mT)
    return torch.cat(matrices).numpy()


def effective_dimension(
    circuit: Circuit | np.ndarray, n: int = 10_000, *, gamma: float = 1.0, **sampling: Any
) -> Estimate:
    """The effective dimension of Abbas et al. (2021), divided by the number of weights ``P``.

    With ``c = γ n / (2π ln n)``, and the Fisher matrices scaled to a mean trace of ``P``, it is
    ``2 ln(mean of √det(1 + c F)) / (P ln c)``. The error is the jackknife's, over the draws.

    Args:
        circuit: A circuit, or its ``fisher_information``, which then serves for any ``n``.
        n: The number of training examples.
        gamma: The constant γ, in (0, 1].
        **sampling: Options of ``fisher_information``.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> round(effective_dimension(reuploading_circuit(4), 10**6), 2)
        0.97
    """
    _scale(n, gamma)  # This refuses bad values before any sampling.
    fisher = circuit if isinstance(circuit, np.ndarray) else fisher_information(circuit, **sampling)
    return dimension_from(fisher_eigenvalues(fisher), n, gamma)


def fisher_eigenvalues(fisher: np.ndarray) -> np.ndarray:
    """Those of each matrix, in increasing order."""
    if fisher.ndim != 3 or fisher.shape[1] != fisher.shape[2]:
        raise InputError(
            f"Fisher matrices must have the shape (samples, P, P) that fisher_information gives, "
            f"got {fisher.shape}."
        )
    return np.linalg.eigvalsh(fisher).clip(min=0)


def dimension_from(eigenvalues: np.ndarray, n: int, gamma: float = 1.0) -> Estimate:
    """``effective_dimension`` from the ``fisher_eigenvalues``, which are most of its work."""
    scale = _scale(n, gamma)
    count, size = eigenvalues.shape
    if not size:
        raise InputError("The circuit has no weights, and so no effective dimension.")

    def dimension(rows: np.ndarray) -> float:
        if rows.mean() < _ROUNDING**2 / _CERTAIN:
            return 0.0
        volumes = np.log1p(scale * rows / rows.mean()).sum(1) / 2
        return 2 * (np.logaddexp.reduce(volumes) - math.log(len(rows))) / (size * math.log(scale))

    if count < 2:
        return Estimate(dimension(eigenvalues))
    groups = np.array_split(np.arange(count), min(count, 20))
    without = [dimension(np.delete(eigenvalues, group, 0)) for group in groups]
    return Estimate(dimension(eigenvalues), math.sqrt((len(groups) - 1) * np.var(without)))


def inert_weights(
    circuit: Circuit, *, inputs: Values = PIXELS, seed: Seed = 0, max_seconds: float | None = None
) -> list[int]:
    """The places, in ``weight_params``, of the weights that change no output.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> inert_weights(reuploading_circuit(4, ansatz="strongly"))  # the last RZ gates
        [2, 5, 8, 11]
    """
    return weight_effects(as_filter(circuit), inputs, seed, max_seconds)[0]


def independent_weights(
    circuit: Circuit, *, inputs: Values = PIXELS, seed: Seed = 0, max_seconds: float | None = None
) -> int:
    """In how many directions the weights can change the outputs: the rank of their Jacobian.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> independent_weights(reuploading_circuit(2, ansatz_reps=3))  # of Kulkarni's six
        3
    """
    return weight_effects(as_filter(circuit), inputs, seed, max_seconds)[1]


def weight_effects(
    circuit: FilterCircuit, inputs: Values, seed: Seed, max_seconds: float | None
) -> tuple[list[int], int]:
    """The inert weights, and the rank. What is zero at random points is zero everywhere.

    One draw is of small weights, where the slopes of a wide circuit are least apt to be so flat
    that they pass for rounding.
    """
    rng, windows = generator(seed), 16 + 2 * circuit.num_weights
    draws = rng.uniform(-math.pi, math.pi, (3, circuit.num_weights)) * [[1], [1], [0.1]]
    _check_entries(draws.size * circuit.num_outputs * (windows if circuit.num_inputs else 1))
    parts = scaled_slopes(circuit, len(draws), windows, inputs, draws, rng, max_seconds)
    jacobians = torch.cat([slopes.flatten(2) for _, slopes in parts])
    inert = (jacobians.abs().amax((0, 2)) < _ROUNDING).nonzero().flatten().tolist()
    return inert, int((torch.linalg.svdvals(jacobians) > _ROUNDING).sum(1).max())


def _check_entries(count: int) -> None:
    if count > MAX_ENTRIES:
        raise InputError(
            f"The circuit has too many weights: this would take {count:,} numbers, and the limit "
            f"is {MAX_ENTRIES:,}."
        )


def _scale(n: int, gamma: float) -> float:
    """The ``c`` of ``effective_dimension``."""
    n = check_count("n", n, 2)
    if not 0 < gamma <= 1:
        raise InputError(f"gamma must be above 0 and at most 1, got {gamma}.")
    if (scale := gamma * n / (2 * math.pi * math.log(n))) <= 1:
        raise InputError(f"n must be large enough that γn / (2π ln n) exceeds 1, got n={n}.")
    return scale
