"""The plain executor: runs a plan in ordinary torch, with ordinary autograd.

It serves GPUs, second derivatives, ``torch.func`` and export. ONNX has no complex numbers, so a
state is real, with the axes (filters, amplitudes, real and imaginary part, windows). Qubit ``q``
is bit ``q`` of an amplitude's index.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import Measurement, parity_signs
from qiskit_qccnn.simulator.costs import Cost
from qiskit_qccnn.simulator.plan import Cnots, Phases, Plan, Turn

_IDENTITY = Constant(np.eye(4)[None, :, :, None])
_REAL = Constant(np.array([[1.0], [0.0]]))


class Plain:
    """Applies a plan's steps, one after another, to the states of all windows and filters.

    Args:
        plan: The steps.
        measurement: What is made of the outcomes.
        angles: The gate angles as a function of the terms.
        distribution: Give the probability of each outcome instead of the observables.
        loaded: Start from the state whose real amplitudes are given in place of the window terms.
    """

    def __init__(
        self, plan: Plan, measurement: Measurement, angles: Affine, distribution: bool, loaded: bool
    ) -> None:
        self._plan, self._measurement, self._angles = plan, measurement, angles
        self._distribution, self._loaded = distribution, loaded
        self._tables: dict[object, Constant] = {}
        size, passes = 2 * 2**plan.width, len(plan.steps) + 2
        calls = 15 * (len(measurement.gates) + passes)
        self.cost = Cost(
            calls,
            35.0 * passes * size,
            4 * size,
            (passes + 8) * size + 48 * len(measurement.angles),
        )

    def __call__(self, window_terms: Tensor, weight_terms: Tensor) -> Tensor:
        """The outputs, as (filters, outputs, windows)."""
        angles: dict[int, Tensor] = {}
        for numbers, affine in self._angle_groups:
            angles.update(zip(numbers, affine(window_terms, weight_terms).unbind(1), strict=True))
        if self._loaded:
            state = window_terms.unsqueeze(2) * _REAL.like(window_terms)
            steps = [*self._plan.start, *self._plan.steps]
        else:
            state, steps = self._product_state(angles, weight_terms), self._plan.steps
        for step in steps:
            match step:
                case Turn(qubit):
                    state = _apply(self._matrix(step, angles, state), state, qubit)
                case Phases():
                    state = _shift_phases(state, self._phases(step, angles))
                case Cnots(pairs):
                    state = state.index_select(1, self._sources(tuple(pairs)).like(state))
        return self._read((state * state).sum(2))

    def _product_state(self, angles: dict[int, Tensor], like: Tensor) -> Tensor:
        """The state after each qubit's first turn. Each qubit doubles its length."""
        state = _REAL.like(like)[None, None]
        for turn in self._plan.start:
            # The new qubit is 0, so only the first two columns of its matrix count.
            columns = self._matrix(turn, angles, like)[:, :, :2].unflatten(1, (2, 1, 2))
            state = (columns * state[:, None, :, None]).sum(4).flatten(1, 2)
        return state

    def _matrix(self, turn: Turn, angles: dict[int, Tensor], like: Tensor) -> Tensor:
        """The product of a turn's gates, as (filters, 4, 4, windows)."""
        product = identity = _IDENTITY.like(like)
        for matrix, angle, _ in turn.factors:
            key = matrix.tobytes()
            if key not in self._tables:
                self._tables[key] = Constant(matrix[None, :, :, None])
            gate = self._tables[key].like(like)
            if angle is not None:
                half = angles[angle][:, None, None] / 2
                gate = half.cos() * identity + half.sin() * gate
            product = (
                gate if product is identity else (gate.unsqueeze(3) * product.unsqueeze(1)).sum(2)
            )
        return product

    def _phases(self, step: Phases, angles: dict[int, Tensor]) -> Tensor:
        """The phase that the step adds to each amplitude, as (filters, amplitudes, windows)."""
        masks = tuple(sum(1 << qubit for qubit in gate.qubits) for gate in step.gates)
        if masks not in self._tables:
            self._tables[masks] = Constant(-0.5 * parity_signs(masks, self._plan.width).T)
        own = torch.broadcast_tensors(*(angles[angle] for angle in step.angles))
        return self._tables[masks].times(torch.stack(own, 1))

    def _sources(self, cnots: tuple[tuple[int, ...], ...]) -> Constant:
        """For each amplitude after the CNOTs, where it was before them."""
        if cnots not in self._tables:
            indices = np.arange(2**self._plan.width)
            for control, target in reversed(cnots):
                indices ^= (indices >> control & 1) << target
            self._tables[cnots] = Constant(indices)
        return self._tables[cnots]

    def _read(self, probabilities: Tensor) -> Tensor:
        order, table = self._readout
        if table is not None:
            return table.times(probabilities)
        by_outcome = probabilities.index_select(1, order.like(probabilities))
        return by_outcome.unflatten(1, (2 ** len(self._plan.measured), -1)).sum(2)

    @cached_property
    def _readout(self) -> tuple[Constant, Constant | None]:
        """The amplitudes in the order of their outcomes, and what each adds to each observable."""
        indices, measured = np.arange(2**self._plan.width), enumerate(self._plan.measured)
        outcomes = sum((indices >> qubit & 1) << bit for bit, qubit in measured)
        table = None if self._distribution else Constant(self._measurement.table[:, outcomes])
        return Constant(np.argsort(outcomes, kind="stable")), table

    @cached_property
    def _angle_groups(self) -> list[tuple[list[int], Affine]]:
        """The angles that vary with the window, and those that are found once for a filter."""
        used = {self._angles.first_equal[angle] for angle in self._measurement.angles}
        groups = sorted(used & self._angles.moving_rows), sorted(used - self._angles.moving_rows)
        return [(numbers, self._angles.select(numbers)) for numbers in groups if numbers]


def _apply(matrix: Tensor, state: Tensor, qubit: int) -> Tensor:
    """Multiply each pair of amplitudes that differ only in ``qubit`` by a turn's matrix."""
    # The axes become: filters, higher qubits, new bit, lower qubits, new part, bit, part, windows.
    pairs = state.unflatten(1, (-1, 2, 1 << qubit)).transpose(2, 3)[:, :, None, :, None]
    matrix = matrix.unflatten(2, (2, 2)).unflatten(1, (1, 2, 1, 2))
    return (matrix * pairs).sum((5, 6)).flatten(1, 3)


def _shift_phases(state: Tensor, phases: Tensor) -> Tensor:
    (real, imaginary), cos, sin = state.unbind(2), phases.cos(), phases.sin()
    return torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], 2)
