"""Turns final state vectors into outputs, and starts the backward pass."""

from collections.abc import Sequence
from functools import reduce
from operator import xor

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import Measurement, parity_signs
from qiskit_qccnn.simulator.stages import Plan
from qiskit_qccnn.simulator.steps import as_real, parities


class Averages:
    """Averages each row of a table over the basis states, weighted by their probabilities."""

    def __init__(self, table: np.ndarray) -> None:
        self._table, self._transposed = Constant(table), Constant(-2 * table.T)

    def __call__(self, state: Tensor) -> Tensor:
        """The averages, as (filters, rows, windows)."""
        parts = as_real(state)
        return _add_parts(self._table.times(parts * parts))

    def cotangent(self, state: Tensor, gradient: Tensor) -> Tensor:
        """``μ = -2 ψ* dLoss/dp``, where ``p`` are the probabilities."""
        slopes = self._transposed.times(as_real(torch.complex(gradient, -gradient)))
        return slopes.mul_(as_real(state)).view(state.dtype)


class Distribution:
    """The probability of each outcome of a plan's measured qubits."""

    def __init__(self, plan: Plan) -> None:
        masks, negated = zip(*plan.readout, strict=True)
        flips = sum(flag << bit for bit, flag in enumerate(negated))
        self._outcomes = Constant(parities(masks, plan.chain.width) ^ flips)
        self._count = 2 ** len(masks)

    def __call__(self, state: Tensor) -> Tensor:
        """The probabilities, as (filters, outcomes, windows)."""
        parts = as_real(state)
        sums = parts.new_zeros(len(state), self._count, parts.shape[2])
        return _add_parts(sums.index_add_(1, self._outcomes.like(parts), parts * parts))


def term_tables(
    measurement: Measurement, plan: Plan, widths: Sequence[int]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each Pauli term's signs on registers of ``widths``, and its share in each observable."""
    masks, negated = zip(*plan.readout, strict=True)
    terms = [reduce(xor, np.array(masks, object)[used], 0) for used in measurement.strings]
    lows = np.cumsum([0, *widths]).tolist()
    tables = [
        parity_signs([(term >> low) % 2**width for term in terms], width)
        for low, width in zip(lows, widths, strict=False)
    ]
    return tables, measurement.coefficients * (-1) ** (measurement.strings @ np.array(negated, int))


def _add_parts(sums: Tensor) -> Tensor:
    return torch.add(*sums.unflatten(2, (-1, 2)).unbind(3))
