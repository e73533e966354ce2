"""The exact grid: a few windows whose outputs determine those of all others.

If input ``i`` enters only through angles ``k_j * a * x_i + (terms free of inputs)`` with whole
numbers ``k_j``, every output is a trigonometric polynomial in ``a * x_i`` of degree
``D = Σ|k_j|``. Its values at ``2D + 1`` nodes then determine it, with or without noise.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy
import torch
from torch import Tensor

from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.filter import FilterCircuit, check_filter

MAX_DIVISOR = 4
"""The constant ``a`` is sought among the smallest scale divided by 1 to this number."""


class Grid:
    """Nodes spread evenly over each input's period, and interpolation between them.

    Args:
        frequencies: The constant ``a`` of each input.
        degrees: The degree ``D`` of each input.
    """

    def __init__(self, frequencies: Sequence[float], degrees: Sequence[int]) -> None:
        self.frequencies, self.degrees = tuple(frequencies), tuple(degrees)
        self._sizes = [2 * degree + 1 for degree in degrees]
        self.size = math.prod(self._sizes)

    @cached_property
    def nodes(self) -> Constant:
        """The nodes as windows ``(1, K, size)``; the last input varies fastest."""
        axes = [_turns(size) / a for size, a in zip(self._sizes, self.frequencies, strict=True)]
        return Constant(np.stack(np.meshgrid(*axes, indexing="ij")).reshape(1, len(axes), -1))

    def interpolate(self, windows: Tensor, values: Tensor) -> Tensor:
        """Outputs ``(F, O, W)`` at ``windows (1 or F, K, W)``, from ``values (F, O, size)``."""
        harmonics, to_cardinal = self._matrices
        angles = harmonics.times(windows)
        cardinals = to_cardinal.times(torch.cat([angles.cos(), angles.sin()], dim=1))
        factors = cardinals.split(self._sizes, dim=1)
        # Two halves, so that no array has an entry for every node and every window.
        half = len(factors) // 2
        tail = _outer(factors[half:])
        filters, outputs, _ = values.shape
        partial = values.reshape(filters, -1, tail.shape[1]) @ tail.expand(filters, -1, -1)
        if not half:
            return partial
        # Term by term, because sum() rounds a window differently depending on its place in a batch.
        heads = _outer(factors[:half]).split(1, dim=1)
        terms = partial.unflatten(1, (outputs, -1)).unbind(2)
        total = terms[0] * heads[0]
        for term, head in zip(terms[1:], heads[1:], strict=True):
            total = torch.addcmul(total, term, head)
        return total

    def footprint(self, num_outputs: int) -> int:
        """About how many numbers interpolation handles for one window and filter."""
        half = len(self._sizes) // 2
        head, tail = math.prod(self._sizes[:half]), math.prod(self._sizes[half:])
        return 2 * num_outputs * head + head + tail + 4 * sum(self._sizes)

    def products(self, num_outputs: int) -> int:
        """How many multiplications in matrix products it takes."""
        return num_outputs * self.size

    @cached_property
    def _matrices(self) -> tuple[Constant, Constant]:
        """From pixels to their harmonics, and from cosines and sines to each node's weight."""
        harmonics, cosines, sines = [], [], []
        for size, a, degree in zip(self._sizes, self.frequencies, self.degrees, strict=True):
            orders = np.arange(degree + 1)
            weight = np.where(orders, 2, 1) / size
            harmonics.append(a * orders[:, None])
            cosines.append(weight * np.cos(np.outer(_turns(size), orders)))
            sines.append(weight * np.sin(np.outer(_turns(size), orders)))
        diagonal = [scipy.linalg.block_diag(*own) for own in (harmonics, cosines, sines)]
        return Constant(diagonal[0]), Constant(np.hstack(diagonal[1:]))


def find_grid(circuit: FilterCircuit) -> Grid | None:
    """The grid of ``circuit``, or ``None`` if its outputs are not such polynomials."""
    check_filter(circuit)
    if not circuit.angles.is_linear or not circuit.num_inputs:
        return None
    frequencies, degrees = [], []
    for column in np.abs(circuit.angles.affine.moving.array).T:
        scales = column[column > 0]
        smallest = scales.min() if scales.size else 1.0
        for divisor in range(1, MAX_DIVISOR + 1):
            multiples = scales * divisor / smallest
            if np.allclose(multiples, multiples.round(), rtol=0, atol=1e-12):
                frequencies.append(smallest / divisor)
                degrees.append(int(multiples.round().sum()))
                break
        else:
            return None
    return Grid(frequencies, degrees)


def _turns(size: int) -> np.ndarray:
    """``size`` angles that are spread evenly over a period, with zero in the middle."""
    return 2 * np.pi * (np.arange(size) - size // 2) / size


def _outer(factors: Sequence[Tensor]) -> Tensor:
    """For each window, every product of one row from each factor."""
    product = factors[0]
    for factor in factors[1:]:
        product = (product[:, :, None] * factor[:, None]).flatten(1, 2)
    return product
