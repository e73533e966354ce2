"""Computes a plan's diagonals from the terms, many in one call, and carries gradients back."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import parity_signs
from qiskit_qccnn.simulator.stages import Diagonal
from qiskit_qccnn.simulator.steps import as_real

BANK_ENTRIES = 2**18
"""Diagonals share a table while it has no more entries than this."""


class Bank:
    """Diagonals whose phases come from one matrix product.

    Attributes:
        numbers: The diagonals' numbers in their plan.
        moving: Whether they are functions of the window terms rather than the weight terms.
        varies: Whether they depend on any term at all.
    """

    def __init__(self, numbers: list[int], diagonals: Sequence[Diagonal]) -> None:
        members = [diagonals[number] for number in numbers]
        self.numbers, self.moving, self.varies = numbers, members[0].moving, members[0].varies
        self._sizes = [2**diagonal.width for diagonal in members]
        used = np.count_nonzero(np.vstack([d.coefficients for d in members]), axis=0) > 0
        used[-1] = True
        # Picking out the terms in use is a call of its own, which only a long table repays.
        used |= sum(self._sizes) * len(used) <= BANK_ENTRIES
        self._columns = None if used.all() else Constant(np.flatnonzero(used[:-1]))
        table = np.vstack(
            [parity_signs(d.masks, d.width).T @ np.array(d.coefficients)[:, used] for d in members]
        )
        self._table, self._transposed = Constant(table[:, :-1]), Constant(table[:, :-1].T)
        self._offset = Constant(table[:, -1:]) if table[:, -1].any() else None
        self._fixed = None if self.varies else Constant(np.exp(1j * table[None, :, -1:]))

    def evaluate(self, terms: Tensor) -> Sequence[Tensor]:
        """Each diagonal as a complex tensor ``(filters, 2**width, windows)``."""
        values = self._compute(terms) if self._fixed is None else self._fixed.like(terms)
        return values.split_with_sizes(self._sizes, 1) if len(self._sizes) > 1 else [values]

    def pull_back(self, slopes: list[Tensor], num_terms: int) -> Tensor:
        """The gradient of the terms, given each diagonal's slope as an imaginary part."""
        joined = torch.cat(slopes, 1) if len(slopes) > 1 else slopes[0]
        gradient = self._transposed.times(as_real(joined))[..., 1::2]
        if self._columns is None:
            return gradient
        whole = gradient.new_zeros(gradient.shape[0], num_terms, gradient.shape[2])
        return whole.index_copy_(1, self._columns.like(gradient), gradient)

    def _compute(self, terms: Tensor) -> Tensor:
        if self._columns is not None:
            terms = terms.index_select(1, self._columns.like(terms))
        phases = self._table.times(terms)
        if self._offset is not None:
            phases += self._offset.like(phases)
        return torch.complex(phases.cos(), phases.sin())


def fill_banks(diagonals: Sequence[Diagonal]) -> list[Bank]:
    """Share out ``diagonals`` among as few banks as their size allows."""
    groups: list[list[int]] = []
    for kind in product([False, True], repeat=2):
        entries = BANK_ENTRIES
        for number, diagonal in enumerate(diagonals):
            if (diagonal.moving, diagonal.varies) == kind:
                size = 2**diagonal.width * len(diagonal.coefficients[0])
                if entries + size > BANK_ENTRIES:
                    groups.append([])
                    entries = 0
                groups[-1].append(number)
                entries += size
    return [Bank(numbers, diagonals) for numbers in groups]
