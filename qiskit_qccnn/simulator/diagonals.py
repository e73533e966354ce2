"""Computes a plan's diagonals from the terms, many in one call, and carries gradients back."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import parity_signs
from qiskit_qccnn.simulator.stages import Diagonal
from qiskit_qccnn.simulator.steps import as_real, parities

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
        self._factors = _count_factors(members[0])
        used = np.count_nonzero(np.vstack([d.coefficients for d in members]), axis=0) > 0
        used[-1] = True
        # Picking out the terms in use is a call of its own, which only a long table repays.
        used |= sum(self._sizes) * len(used) <= BANK_ENTRIES
        self._columns = None if used.all() else Constant(np.flatnonzero(used[:-1]))
        signs = [parity_signs(d.masks, d.width) for d in members]
        rows = [np.array(d.coefficients)[:, used] for d in members]
        if self._factors:
            table = -2 * np.vstack(rows)
            self._signs = [Constant((1 - own) / 2) for own in signs]
            self._order = _product_order(members)
        else:
            table = np.vstack([own.T @ row for own, row in zip(signs, rows, strict=True)])
        self._table, self._transposed = Constant(table[:, :-1]), Constant(table[:, :-1].T)
        self._offset = Constant(table[:, -1:]) if table[:, -1].any() else None
        self._fixed = None if self.varies else Constant(np.exp(1j * table[None, :, -1:]))

    def evaluate(self, terms: Tensor) -> Sequence[Tensor]:
        """Each diagonal, up to a global phase, as a complex ``(filters, 2**width, windows)``."""
        values = self._compute(terms) if self._fixed is None else self._fixed.like(terms)
        return values.split_with_sizes(self._sizes, 1) if len(self._sizes) > 1 else [values]

    def pull_back(self, slopes: list[Tensor], num_terms: int) -> Tensor:
        """The gradient of the terms, given each diagonal's slope as an imaginary part."""
        if self._factors:
            pairs = zip(self._signs, slopes, strict=True)
            slopes = [signs.times(as_real(slope)).view(slope.dtype) for signs, slope in pairs]
        joined = torch.cat(slopes, 1) if len(slopes) > 1 else slopes[0]
        gradient = self._transposed.times(joined.imag.contiguous())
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
        values = torch.complex(phases.cos(), phases.sin())
        if not self._factors:
            return values
        products = _subset_products(values.unflatten(1, (-1, self._factors))).flatten(1, 2)
        return products.index_select(1, self._order.like(terms)) if self._order else products


def fill_banks(diagonals: Sequence[Diagonal]) -> list[Bank]:
    """Share out ``diagonals`` among as few banks as their kinds and sizes allow."""
    kinds: dict[tuple, list[int]] = defaultdict(list)
    for number, diagonal in enumerate(diagonals):
        kinds[diagonal.moving, diagonal.varies, _count_factors(diagonal)].append(number)
    groups: list[list[int]] = []
    for numbers in kinds.values():
        entries = BANK_ENTRIES
        for number in numbers:
            size = 2 ** diagonals[number].width * len(diagonals[number].coefficients[0])
            if entries + size > BANK_ENTRIES:
                groups.append([])
                entries = 0
            groups[-1].append(number)
            entries += size
    return [Bank(numbers, diagonals) for numbers in groups]


def _count_factors(diagonal: Diagonal) -> int:
    """How many phases a diagonal is multiplied out from, or 0 if each entry has its own.

    A sine and a cosine cost as much as ten products, and data often have one phase a qubit.
    """
    count = len(diagonal.masks)
    return count if diagonal.moving and count <= diagonal.width else 0


def _subset_products(factors: Tensor) -> Tensor:
    """Along axis 2, entry ``s`` is the product of the factors whose bits are set in ``s``."""
    filters, diagonals, count, windows = factors.shape
    products = factors.new_empty(filters, diagonals, 2**count, windows)
    products[:, :, :1].fill_(1)
    for bit, factor in enumerate(factors.split(1, 2)):
        torch.mul(products[:, :, : 1 << bit], factor, out=products[:, :, 1 << bit : 2 << bit])
    return products


def _product_order(members: Sequence[Diagonal]) -> Constant | None:
    """Which of the diagonals' subset products each of their entries is, unless it is its own."""
    count = len(members[0].masks)
    order = np.hstack([parities(d.masks, d.width) + (k << count) for k, d in enumerate(members)])
    return None if np.array_equal(order, np.arange(len(members) << count)) else Constant(order)
