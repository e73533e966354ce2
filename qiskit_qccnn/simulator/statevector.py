"""Runs a measurement on the state vectors of many windows, with an adjoint backward pass."""

from functools import cached_property, reduce
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator.chunks import first_order
from qiskit_qccnn.simulator.costs import Cost
from qiskit_qccnn.simulator.diagonals import Bank, fill_banks
from qiskit_qccnn.simulator.readout import Averages, Distribution, term_tables
from qiskit_qccnn.simulator.stages import Chain, Diagonal, Mix, Plan, Turn
from qiskit_qccnn.simulator.steps import Pass, Register

_WINDOWS_FOR_BLOCKS = 32


class StateVector:
    """The executor for narrow or deep circuits without noise.

    Args:
        measurement: What to run.
        angles: The gate angles as a function of the terms.
        distribution: Give the probability of each outcome, without gradients, instead of the
            observables.
        loaded: Start from the state whose real amplitudes are given in place of the window terms.
    """

    def __init__(
        self, measurement: Measurement, angles: Affine, distribution: bool, loaded: bool = False
    ) -> None:
        self._measurement, self._distribution = measurement, distribution
        self._plan, self.loaded = Plan(measurement, angles, loaded), loaded
        chain = self._plan.chain
        # Spans that never interact are measured one by one, and their values multiplied.
        self._chains = chain.sources if not (chain.steps or distribution) else []
        self._chains = self._chains or [chain]
        self._registers: dict[bool, list[Register]] = {}
        self.cost = _estimate(self._chains, list(self._plan.diagonals), len(measurement.strings))

    def __call__(self, window_terms: Tensor, weight_terms: Tensor) -> Tensor:
        """The outputs, as (filters, outputs, windows)."""
        readouts, coefficients = self.readouts
        if torch.is_grad_enabled() and (window_terms.requires_grad or weight_terms.requires_grad):
            values = _Adjoint.apply(self, window_terms, weight_terms)
        else:
            run = Pass(self.diagonals(window_terms, weight_terms), {}, [])
            pairs = zip(readouts, self.registers(window_terms), strict=True)
            values = [read(register.forward(run, window_terms)) for read, register in pairs]
        return values[0] if coefficients is None else coefficients.times(reduce(torch.mul, values))

    @cached_property
    def readouts(self) -> tuple[list[Averages | Distribution], Constant | None]:
        """The readout of each register and, if there are several, each term's coefficients."""
        if self._distribution:
            return [Distribution(self._plan)], None
        widths = [chain.width for chain in self._chains]
        tables, coefficients = term_tables(self._measurement, self._plan, widths)
        if len(tables) == 1:
            return [Averages(coefficients @ tables[0])], None
        return [Averages(table) for table in tables], Constant(coefficients)

    @cached_property
    def banks(self) -> list[Bank]:
        """The tables of the diagonals."""
        return fill_banks(list(self._plan.diagonals))

    def diagonals(self, window_terms: Tensor, weight_terms: Tensor) -> list[Tensor]:
        """The value of each diagonal."""
        values = [weight_terms] * len(self._plan.diagonals)
        for bank in self.banks:
            own = bank.evaluate(window_terms if bank.moving else weight_terms)
            for number, value in zip(bank.numbers, own, strict=True):
                values[number] = value
        return values

    def registers(self, window_terms: Tensor) -> list[Register]:
        """The steps, in the form that suits this many windows."""
        blocks = window_terms.shape[2] >= _WINDOWS_FOR_BLOCKS
        if blocks not in self._registers:
            diagonals = list(self._plan.diagonals)
            self._registers[blocks] = [Register(chain, diagonals, blocks) for chain in self._chains]
        return self._registers[blocks]


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, executor: StateVector, moving: Tensor, still: Tensor) -> Any:
        needs = ctx.needs_input_grad[1:]
        ctx.banks = [bank for bank in executor.banks if bank.varies and needs[not bank.moving]]
        ctx.parts = list(zip(executor.readouts[0], executor.registers(moving), strict=True))
        run = Pass(executor.diagonals(moving, still), _no_slopes(ctx.banks), [])
        ctx.shapes, ctx.count = (moving.shape, still.shape), len(run.diagonals)
        # An entry under all others makes the backward pass go the whole way to the start.
        run.tape.extend([moving] * (executor.loaded and needs[0]))
        values = []
        for read, register in ctx.parts:
            run.tape.append(register.forward(run, moving))
            values.append(read(run.tape[-1]))
        ctx.save_for_backward(*run.diagonals, *run.tape)
        return tuple(values)

    @staticmethod
    @first_order
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        saved = list(ctx.saved_tensors)
        run = Pass(saved[: ctx.count], _no_slopes(ctx.banks), saved[ctx.count :])
        for (read, register), gradient in zip(ctx.parts[::-1], gradients[::-1], strict=True):
            cotangent = register.backward(read.cotangent(run.tape.pop(), gradient), run)
        parts: tuple[list[Tensor], list[Tensor]] = [], []
        parts[0].extend(-cotangent.real.sum_to_size(start.shape) for start in run.tape)
        for bank in ctx.banks:
            slopes = [reduce(torch.add, run.slopes[number]) for number in bank.numbers]
            parts[not bank.moving].append(bank.pull_back(slopes, ctx.shapes[not bank.moving][1]))
        return None, *(
            reduce(torch.add, own) if own else gradient.new_zeros(shape) if need else None
            for own, shape, need in zip(parts, ctx.shapes, ctx.needs_input_grad[1:], strict=True)
        )


def _no_slopes(banks: list[Bank]) -> dict[int, list[Tensor]]:
    return {number: [] for bank in banks for number in bank.numbers}


def _estimate(chains: list[Chain], diagonals: list[Diagonal], num_terms: int) -> Cost:
    phases = sum(2**diagonal.width for diagonal in diagonals if diagonal.moving)
    tables = sum(2**diagonal.width * len(diagonal.masks) for diagonal in diagonals)
    size = sum(2**chain.width for chain in chains)
    calls, stored = 15 + 10 * len(chains), 2 * phases + 2 * size
    work = 4.0 * phases + (2 + num_terms / 8) * size
    for chain in [*chains[0].sources, *chains]:
        for shared, group in groupby(chain.steps, lambda step: chain.is_shared(step, diagonals)):  # noqa: B023
            steps = list(group)
            turns = [len(step.diagonals) for step in steps if isinstance(step, Turn)]
            passes = 0.7 * sum(turns) + 1.3 * sum(isinstance(step, Mix) for step in steps)
            if shared and len(turns) > 1:
                calls, passes, turns = calls + 12 + len(turns), 4, [0]
            else:
                calls += 2 * sum(turns) + len(steps)
            work += passes * 2**chain.width
            stored += 2 * len(turns) * 2**chain.width
    return Cost(calls, work, 2 * size, stored, fixed=tables + (num_terms + 8) * size)
