"""The steps of a chain, as operations on the state vectors of many windows.

States are complex tensors (filters, amplitudes, windows). With the windows last, a basis change is
one real matrix product and a permutation copies whole rows.

The backward pass carries ``μ``, defined by ``dLoss = -Re Σ μ dψ``. Each step acts on ``μ`` by its
plain transpose, and the slope of a phase is ``Im(μ ψ)``, so no state is ever conjugated.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import parity_signs
from qiskit_qccnn.simulator.frames import ry_matrix
from qiskit_qccnn.simulator.stages import Chain, Diagonal, Mix, Shuffle, Turn


class Pass(NamedTuple):
    """What the steps share in one pass.

    Attributes:
        diagonals: The value of each of the plan's diagonals.
        slopes: For each diagonal whose gradient is wanted, the parts of it found so far.
        tape: A stack, filled going forward with what that takes and emptied going back.
    """

    diagonals: list[Tensor]
    slopes: dict[int, list[Tensor]]
    tape: list[Tensor]


class Register:
    """A chain, ready to run in either direction.

    Args:
        chain: The steps.
        diagonals: The plan's diagonals.
        blocks: Whether there are windows enough to repay multiplying out runs of weights.
    """

    def __init__(self, chain: Chain, diagonals: Sequence[Diagonal], blocks: bool) -> None:
        self._sources = [Register(source, diagonals, blocks) for source in chain.sources]
        self._start = Constant(_kron(chain.start)[None, :, :1] + 0j) if chain.start else None
        self._steps: list[_Step] = []
        for shared, group in groupby(chain.steps, lambda step: chain.is_shared(step, diagonals)):
            steps = [_build(step, chain.width) for step in group]
            if shared and blocks and sum(isinstance(step, _Multiply) for step in steps) > 1:
                self._steps.append(_Block(steps, chain.width))
            else:
                self._steps += _join_matrices(steps) if shared else steps

    def forward(self, run: Pass, terms: Tensor) -> Tensor:
        """The final state, in the precision of the window terms, which a loaded chain starts as."""
        if self._start is not None:
            state = self._start.like(terms).clone()  # steps may overwrite the state they are given
        elif not self._sources:
            state = terms.to(terms.dtype.to_complex())
        else:
            state = self._sources[0].forward(run, terms)
            for source in self._sources[1:]:
                factor = source.forward(run, terms)
                if run.slopes:
                    run.tape.extend([state, factor])
                state = (factor[:, :, None] * state[:, None]).flatten(1, 2)
        for step in self._steps:
            state = step.forward(state, run)
        return state

    def backward(self, cotangent: Tensor, run: Pass) -> Tensor:
        """Take this chain's entries off the tape, and add to the slopes.

        It stops where the tape is empty, and returns the cotangent as far as it got.
        """
        for step in reversed(self._steps):
            if not run.tape:
                return cotangent
            cotangent = step.backward(cotangent, run)
        for source in self._sources[:0:-1]:
            factor, state = run.tape.pop(), run.tape.pop()
            pairs = cotangent.unflatten(1, (factor.shape[1], -1))
            source.backward((pairs * state[:, None]).sum(2), run)
            cotangent = (pairs * factor[:, :, None]).sum(1)
        for source in self._sources[:1]:
            source.backward(cotangent, run)
        return cotangent


class _Multiply:
    def __init__(self, turn: Turn) -> None:
        self.diagonals = turn.diagonals

    def forward(self, state: Tensor, run: Pass) -> Tensor:
        state = self._apply(state, run)
        if any(number in run.slopes for number, _ in self.diagonals):
            run.tape.append(state)
        return state

    def backward(self, cotangent: Tensor, run: Pass) -> Tensor:
        if wanted := [(number, low) for number, low in self.diagonals if number in run.slopes]:
            state = run.tape.pop()
            cotangent = _sum_to(cotangent, state.shape)
            product = cotangent * state
            for number, low in wanted:
                filters, size, windows = run.diagonals[number].shape
                slope = _sum_to(product, (filters, state.shape[1], windows))
                if size < state.shape[1]:
                    slope = slope.unflatten(1, (-1, size, 1 << low)).sum(1).sum(2)
                run.slopes[number].append(slope)
        return self._apply(cotangent, run) if run.tape else cotangent

    def _apply(self, state: Tensor, run: Pass) -> Tensor:
        for number, low in self.diagonals:
            diagonal, (filters, size, windows) = run.diagonals[number], state.shape
            fits = diagonal.shape[0] <= filters and diagonal.shape[2] <= windows
            multiply = Tensor.mul_ if fits else Tensor.mul
            if diagonal.shape[1] == size:
                state = multiply(state, diagonal)
            else:
                blocks = state.unflatten(1, (-1, diagonal.shape[1], 1 << low))
                state = multiply(blocks, diagonal[:, None, :, None]).flatten(1, 3)
        return state


class _Matrix:
    """A real matrix on adjacent qubits, with ``blocks`` values of the qubits above them."""

    def __init__(self, matrix: np.ndarray, blocks: int = 1) -> None:
        self.dense, self._blocks = matrix, blocks
        self._matrices = Constant(matrix), Constant(matrix.T)

    def forward(self, state: Tensor, run: Pass) -> Tensor:
        return self._apply(self._matrices[0], state)

    def backward(self, cotangent: Tensor, run: Pass) -> Tensor:
        return self._apply(self._matrices[1], cotangent)

    def _apply(self, matrix: Constant, state: Tensor) -> Tensor:
        shape = state.shape
        if self._blocks == 1 and shape[1] == len(self.dense):
            return matrix.times(as_real(state)).view(state.dtype)
        blocks = state.reshape(shape[0] * self._blocks, len(self.dense), -1)
        return matrix.times(as_real(blocks)).view(state.dtype).view(shape)


class _Permutation:
    def __init__(self, destinations: np.ndarray) -> None:
        self._sources, self._destinations = Constant(destinations.argsort()), Constant(destinations)

    @property
    def dense(self) -> np.ndarray:
        return np.eye(len(self._sources.array))[self._sources.array]

    def forward(self, state: Tensor, run: Pass) -> Tensor:
        return state.index_select(1, self._sources.like(state))

    def backward(self, cotangent: Tensor, run: Pass) -> Tensor:
        return cotangent.index_select(1, self._destinations.like(cotangent))


class _Block:
    """Steps that are the same for every window, multiplied out into one matrix for each filter.

    If ``Q`` is the product of the steps before a diagonal, that diagonal's slope is
    ``Im diag(Q C Q†)`` with ``C = Σ ψ μᵀ`` over the windows, both taken at the block's start.
    """

    def __init__(self, steps: Sequence["_Simple"], width: int) -> None:
        self._numbers: list[int] = []
        matrices = [np.eye(2**width, dtype=complex)]
        for step in steps:
            if isinstance(step, _Multiply):
                self._numbers += [number for number, _ in step.diagonals]
                matrices.append(np.eye(2**width, dtype=complex))
            else:
                matrices[-1] = step.dense @ matrices[-1]
        self._first, self._others = Constant(matrices[0]), Constant(np.array(matrices[1:])[:, None])

    def forward(self, state: Tensor, run: Pass) -> Tensor:
        diagonals = torch.stack(torch.broadcast_tensors(*(run.diagonals[n] for n in self._numbers)))
        products = [self._first.like(state).expand(diagonals.shape[1], -1, -1)]
        for factor in (self._others.like(state) * diagonals.mT).unbind():
            products.append(torch.bmm(factor, products[-1]))
        if run.slopes or run.tape:
            run.tape.extend([state, torch.cat(products, 1)])
        return _product(products[-1], state)

    def backward(self, cotangent: Tensor, run: Pass) -> Tensor:
        products, state = run.tape.pop(), run.tape.pop()
        size = state.shape[1]
        before, whole = products.split([size * len(self._numbers), size], 1)
        cotangent = _sum_to(cotangent, (len(cotangent), *state.shape[1:]))
        if any(number in run.slopes for number in self._numbers):
            outer = _sum_to(_product(state, cotangent.mT), whole.shape) @ whole
            slopes = torch.linalg.vecdot(before, before @ outer)[..., None].split(size, 1)
            for number, slope in zip(self._numbers, slopes, strict=True):
                run.slopes.get(number, []).append(slope)
        return _product(whole.mT, cotangent) if run.tape else cotangent


_Simple = _Multiply | _Matrix | _Permutation
_Step = _Simple | _Block


def _build(step: Turn | Shuffle | Mix, width: int) -> _Simple:
    if isinstance(step, Turn):
        return _Multiply(step)
    if isinstance(step, Shuffle):
        return _Permutation(parities(step.masks, width))
    return _Matrix(_kron(step.thetas), 2 ** (width - step.low - len(step.thetas)))


def _join_matrices(steps: list[_Simple]) -> list[_Simple]:
    """Multiply out neighbouring matrices and permutations, which act on the whole register."""
    joined = steps[:1]
    for step in steps[1:]:
        last = joined[-1]
        if isinstance(step, _Multiply) or isinstance(last, _Multiply):
            joined.append(step)
        else:
            joined[-1] = _Matrix(step.dense @ last.dense)
    return joined


def as_real(state: Tensor) -> Tensor:
    """Real and imaginary parts side by side along the last axis."""
    if state.stride(-1) == 1:
        return state.view(state.dtype.to_real())
    return torch.view_as_real(state).flatten(-2)


def parities(masks: Sequence[int], width: int) -> np.ndarray:
    """For each basis state, the number whose bit ``k`` is its parity under ``masks[k]``."""
    bits = ((parity_signs([mask], width)[0] < 0).astype(np.int64) for mask in masks)
    return reduce(np.add, (bit << place for place, bit in enumerate(bits)))


def _product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right``, which itself broadcasts in another way, and so rounds, on a tape."""
    filters = max(len(left), len(right))
    return torch.bmm(left.expand(filters, -1, -1), right.expand(filters, -1, -1))


def _sum_to(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    return tensor if tensor.shape == shape else tensor.sum_to_size(shape)


def _kron(thetas: Sequence[float]) -> np.ndarray:
    return reduce(np.kron, [ry_matrix(theta) for theta in reversed(thetas)])
