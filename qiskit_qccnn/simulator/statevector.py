"""Runs a plan on the state vectors of many windows at once, with an adjoint backward pass.

States are complex tensors (filters, amplitudes, windows). With the windows last, a basis change is
one real matrix product and a permutation copies whole rows.

The backward pass carries ``μ``, defined by ``dLoss = -Re Σ μ dψ``. Each step acts on ``μ`` by its
plain transpose, and the slope of a phase is ``Im(μ ψ)``, so nothing is ever conjugated.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import Measurement, parity_signs
from qiskit_qccnn.simulator.costs import Cost
from qiskit_qccnn.simulator.diagonals import Bank, fill_banks
from qiskit_qccnn.simulator.frames import ry_matrix
from qiskit_qccnn.simulator.stages import Chain, Mix, Plan, Shuffle, Turn


class StateVector:
    """The executor for narrow or deep circuits without noise.

    Args:
        measurement: What to run.
        angles: The gate angles as a function of the terms.
        distribution: Give the probability of each outcome, without gradients, instead of the
            observables.
    """

    def __init__(self, measurement: Measurement, angles: Affine, distribution: bool) -> None:
        self._measurement, self._distribution = measurement, distribution
        self._plan = Plan(measurement, angles)
        self.cost = _estimate(self._plan, len(measurement.coefficients))

    def __call__(self, window_terms: Tensor, weight_terms: Tensor) -> Tensor:
        """The outputs, as (filters, outputs, windows)."""
        if torch.is_grad_enabled() and (window_terms.requires_grad or weight_terms.requires_grad):
            return _Adjoint.apply(self, window_terms, weight_terms)
        return self.measure(self.evolve(window_terms, weight_terms, None)[0])

    def evolve(
        self, window_terms: Tensor, weight_terms: Tensor, tape: list[Tensor] | None
    ) -> tuple[Tensor, list[Tensor]]:
        """The final state and the diagonals. ``tape`` collects what the backward pass needs."""
        diagonals = [weight_terms] * len(self._plan.diagonals)
        for bank in self.banks:
            values = bank.evaluate(window_terms if bank.moving else weight_terms)
            for number, value in zip(bank.numbers, values, strict=True):
                diagonals[number] = value
        return self.register.evolve(diagonals, tape, weight_terms), diagonals

    def measure(self, state: Tensor) -> Tensor:
        """The outputs for a final state."""
        parts = _as_real(state)
        squares = parts * parts
        if self._distribution:
            shape = len(state), 2 ** len(self._measurement.qubits), squares.shape[2]
            sums = squares.new_zeros(shape).index_add_(1, self._outcomes.like(squares), squares)
        else:
            sums = self._tables[0].times(squares)
        return sums[..., ::2] + sums[..., 1::2]

    def cotangent(self, state: Tensor, gradient: Tensor) -> Tensor:
        """``μ = -2 ψ* dLoss/dp`` for the final state."""
        slopes = self._tables[1].times(_as_real(torch.complex(gradient, -gradient)))
        return slopes.mul_(_as_real(state)).view(state.dtype)

    @cached_property
    def banks(self) -> list[Bank]:
        """The tables of the diagonals."""
        return fill_banks(list(self._plan.diagonals))

    @cached_property
    def register(self) -> "_Register":
        """The steps, with their matrices."""
        return _Register(self._plan.chain)

    @cached_property
    def _outcomes(self) -> Constant:
        masks, negated = zip(*self._plan.readout, strict=True)
        flips = sum(flag << bit for bit, flag in enumerate(negated))
        return Constant(_parities(masks, self._plan.chain.width) ^ flips)

    @cached_property
    def _tables(self) -> tuple[Constant, Constant]:
        table = self._measurement.table[:, self._outcomes.array]
        return Constant(table), Constant(-2 * table.T)


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, executor: StateVector, moving: Tensor, still: Tensor) -> Tensor:
        tape: list[Tensor] = []
        state, diagonals = executor.evolve(moving, still, tape)
        ctx.executor, ctx.count, ctx.shapes = executor, len(diagonals), (moving.shape, still.shape)
        ctx.save_for_backward(state, *diagonals, *tape)
        return executor.measure(state)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        executor, needs = ctx.executor, ctx.needs_input_grad[1:]
        state, *saved = ctx.saved_tensors
        banks = [bank for bank in executor.banks if needs[not bank.moving]]
        slopes: dict[int, list[Tensor]] = {n: [] for bank in banks for n in bank.numbers}
        cotangent = executor.cotangent(state, gradient)
        executor.register.retrace(cotangent, saved[: ctx.count], saved[ctx.count :], slopes)
        parts: tuple[list[Tensor], list[Tensor]] = [], []
        for bank in banks:
            totals = [reduce(torch.add, slopes[number]).imag for number in bank.numbers]
            parts[not bank.moving].append(bank.pull_back(totals, ctx.shapes[not bank.moving][1]))
        return None, *(
            reduce(torch.add, own) if own else gradient.new_zeros(shape) if need else None
            for own, shape, need in zip(parts, ctx.shapes, needs, strict=True)
        )


class _Matrix:
    """A real matrix on adjacent qubits, with ``blocks`` values of the qubits above them."""

    def __init__(self, matrix: np.ndarray, blocks: int) -> None:
        self.matrices, self._blocks = (Constant(matrix), Constant(matrix.T)), blocks

    def __call__(self, state: Tensor, transpose: bool) -> Tensor:
        matrix = self.matrices[transpose]
        shape = state.shape
        blocks = _as_real(state.reshape(shape[0] * self._blocks, len(matrix.array), -1))
        return matrix.times(blocks).view(state.dtype).view(shape)


class _Permutation:
    def __init__(self, destinations: np.ndarray) -> None:
        self._indices = Constant(np.argsort(destinations)), Constant(destinations)

    def __call__(self, state: Tensor, transpose: bool) -> Tensor:
        return state.index_select(1, self._indices[transpose].like(state))


class _Register:
    """A chain, ready to run in either direction."""

    def __init__(self, chain: Chain) -> None:
        self._sources = [_Register(source) for source in chain.sources]
        self._start = None if chain.sources else Constant(_kron(chain.start)[None, :, :1] + 0j)
        self._steps = list(_build_steps(chain))

    def evolve(self, diagonals: list[Tensor], tape: list[Tensor] | None, like: Tensor) -> Tensor:
        if self._start is not None:
            state = self._start.like(like)
        else:
            state = self._sources[0].evolve(diagonals, tape, like)
            for source in self._sources[1:]:
                factor = source.evolve(diagonals, tape, like)
                if tape is not None:
                    tape += state, factor
                state = (factor[:, :, None] * state[:, None]).flatten(1, 2)
        for step in self._steps:
            if isinstance(step, Turn):
                state = _turn(state, step, diagonals)
                if tape is not None:
                    tape.append(state)
            else:
                state = step(state, False)
        return state

    def retrace(
        self,
        cotangent: Tensor,
        diagonals: list[Tensor],
        tape: list[Tensor],
        slopes: dict[int, list[Tensor]],
    ) -> None:
        """Empty this chain's part of ``tape``, adding to ``slopes`` for the diagonals it lists."""
        for step in reversed(self._steps):
            if not isinstance(step, Turn):
                cotangent = step(cotangent, True)
                continue
            state = tape.pop()
            cotangent = _sum_to(cotangent, state.shape)
            if wanted := [(number, low) for number, low in step.diagonals if number in slopes]:
                product = cotangent * state
                for number, low in wanted:
                    slopes[number].append(_marginal(product, diagonals[number].shape, low))
            if tape:  # otherwise nothing earlier has a gradient
                cotangent = _turn(cotangent, step, diagonals)
            else:
                return
        for source in self._sources[:0:-1]:
            factor, state = tape.pop(), tape.pop()
            pairs = cotangent.unflatten(1, (factor.shape[1], -1))
            source.retrace((pairs * state[:, None]).sum(2), diagonals, tape, slopes)
            cotangent = (pairs * factor[:, :, None]).sum(1)
        for source in self._sources[:1]:
            source.retrace(cotangent, diagonals, tape, slopes)


def _build_steps(chain: Chain) -> Iterator[Turn | _Matrix | _Permutation]:
    """Give the steps their arrays. A matrix on all qubits absorbs the permutations next to it."""
    held: list[np.ndarray] = []  # matrices and permutations since the last turn
    for step in [*chain.steps, None]:
        if isinstance(step, Shuffle):
            held.append(_parities(step.masks, chain.width))
        elif isinstance(step, Mix) and len(step.thetas) == chain.width:
            held.append(_kron(step.thetas))
        else:
            if any(array.ndim == 2 for array in held):
                dense = [a if a.ndim == 2 else np.eye(len(a))[:, a] for a in reversed(held)]
                yield _Matrix(reduce(np.matmul, dense), 1)
            else:
                yield from map(_Permutation, held)
            held = []
            if isinstance(step, Mix):
                yield _Matrix(_kron(step.thetas), 2 ** (chain.width - step.low - len(step.thetas)))
            elif step is not None:
                yield step


def _turn(state: Tensor, turn: Turn, diagonals: list[Tensor]) -> Tensor:
    for number, low in turn.diagonals:
        diagonal = diagonals[number]
        if diagonal.shape[1] == state.shape[1]:
            state = state * diagonal
        else:
            blocks = state.unflatten(1, (-1, diagonal.shape[1], 1 << low))
            state = (blocks * diagonal[:, None, :, None]).flatten(1, 3)
    return state


def _marginal(product: Tensor, shape: torch.Size, low: int) -> Tensor:
    """Sum ``product`` over everything that a diagonal of ``shape`` does not vary with."""
    product = _sum_to(product, (shape[0], product.shape[1], shape[2]))
    if shape[1] == product.shape[1]:
        return product
    return product.unflatten(1, (-1, shape[1], 1 << low)).sum(1).sum(2)


def _sum_to(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    return tensor if tensor.shape == shape else tensor.sum_to_size(shape)


def _as_real(state: Tensor) -> Tensor:
    """Real and imaginary parts side by side along the last axis."""
    return torch.view_as_real(state).flatten(-2)


def _kron(thetas: Sequence[float]) -> np.ndarray:
    return reduce(np.kron, [ry_matrix(theta) for theta in reversed(thetas)])


def _parities(masks: Sequence[int], width: int) -> np.ndarray:
    """For each basis state, the number whose bit ``k`` is its parity under ``masks[k]``."""
    bits = ((parity_signs([mask], width)[0] < 0).astype(np.int64) for mask in masks)
    return reduce(np.add, (bit << place for place, bit in enumerate(bits)))


def _estimate(plan: Plan, num_outputs: int) -> Cost:
    phases = sum(2**diagonal.width for diagonal in plan.diagonals if diagonal.moving)
    tables = sum(2**d.width * len(d.masks) for d in plan.diagonals)
    size = 2**plan.chain.width
    calls, work, stored = 20, 6.0 * phases + (2 + num_outputs / 8) * size, 4 * phases + 8 * size
    for chain in [*plan.chain.sources, plan.chain]:
        for step in chain.steps:
            turns = len(step.diagonals) if isinstance(step, Turn) else 0
            calls += 3 * turns or 2
            work += (0.7 * turns or (1.1 if isinstance(step, Mix) else 0.3)) * 2**chain.width
            stored += 2 * bool(turns) * 2**chain.width
    return Cost(calls, work, widest=2 * size, stored=stored, fixed=tables + num_outputs * size)
