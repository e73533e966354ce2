"""Runs a measurement as a tensor network, for noisy circuits and for wide, shallow ones."""

import math
from functools import cached_property
from itertools import count

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator.contraction import FILTERS, TINY, WINDOWS, Step, find_order
from qiskit_qccnn.simulator.paulis import Node, leg_lengths, to_network, wave_phases
from qiskit_qccnn.simulator.products import Labels, Ledger, window_product


class Network:
    """The executor whose cost follows a circuit's entanglement rather than its width.

    Its tensors are numbered: first the nodes, which are constant, then the waves of each angle,
    then the result of each contraction.

    Args:
        measurement: What to run.
        angles: The gate angles as a function of the terms.
        distribution: Give the probability of each outcome instead of the observables.
        rival: The work that a window takes otherwise, as in ``find_order``.
    """

    def __init__(
        self, measurement: Measurement, angles: Affine, distribution: bool, rival: float = math.inf
    ) -> None:
        nodes, self.open_legs = to_network(measurement, angles, distribution)
        self.coefficients = None if distribution else Constant(measurement.coefficients)
        self.lengths = leg_lengths(nodes)
        self.arrays = [node.array[0] if node.angle is None else node.array for node in nodes]
        self.legs = [node.legs for node in nodes]
        turned = [number for number, node in enumerate(nodes) if node.angle is not None]
        names = count(max(self.lengths) + 1)
        batch: list[Labels] = [()] * len(nodes)
        times = list(range(len(nodes)))
        self.waves = []
        for moving in False, True:
            members = [
                number for number in turned if (nodes[number].angle in angles.moving_rows) == moving
            ]
            self.waves.append(_Waves([nodes[n] for n in members], angles, len(self.legs)))
            for number in members:
                leg = next(names)
                self.lengths[leg] = len(nodes[number].array)
                self.legs[number] = (leg, *self.legs[number])
                self.legs.append((leg,))
                times.append(number)
                batch.append((FILTERS, WINDOWS) if moving else (FILTERS,))
        tensors = [frozenset(a + b) for a, b in zip(self.legs, batch, strict=True)]
        self.order, self.cost = find_order(tensors, times, self.open_legs, self.lengths, rival)
        tensors += [step.legs for step in self.order]
        pairs = [tensors[left] | tensors[right] for left, right, _ in self.order]
        self.products = sum(math.prod(self.lengths.get(leg, 1) for leg in legs) for legs in pairs)

    def __call__(self, window_terms: Tensor, weight_terms: Tensor) -> Tensor:
        """The outputs, as (filters, outputs, windows)."""
        program = self._program
        tensors = {number: c.like(weight_terms) for number, c in program.constants.items()}
        still, moving = self.waves
        if still.sizes:
            results = program.ledger(still(window_terms, weight_terms)[..., 0])
            tensors.update(zip(program.in_ledger, results, strict=True))
        if moving.sizes:
            waves = moving(window_terms, weight_terms).split(moving.sizes, 1)
            tensors.update(zip(moving.numbers, waves, strict=True))
        for left, right, result, (a, b, c) in program.steps:
            x, y = tensors.pop(left), tensors.pop(right)
            if left in program.moving and right in program.moving:
                tensors[result] = window_product(x, y, (a, b, c))
            elif left in program.moving:
                tensors[result] = torch.einsum(y, b, x, a, c)
            else:
                tensors[result] = torch.einsum(x, a, y, b, c)
        (values,) = tensors.values()
        values = values.permute(program.arrangement).flatten(1, -2)
        return values if self.coefficients is None else self.coefficients.times(values)

    @cached_property
    def _program(self) -> "_Program":
        still, moving = self.waves
        return _Program(
            self.arrays, still, moving, self.legs, self.lengths, self.order, self.open_legs
        )


class _Waves:
    """The waves of some nodes' angles, one node after another."""

    def __init__(self, nodes: list[Node], angles: Affine, first_number: int) -> None:
        self.sizes = [len(node.array) for node in nodes]
        self.numbers = range(first_number, first_number + len(nodes))
        self.angles = [node.angle for node in nodes]
        self._rows = np.array([node.angle for node in nodes for _ in node.array], int)
        self._angles = angles

    @cached_property
    def _phases(self) -> Affine:
        """It is large, and so is not made for a network that is only priced."""
        rows, angles = self._rows, self._angles
        orders, lags = np.hstack([np.zeros((2, 0)), *map(wave_phases, self.sizes)])[:, :, None]
        return Affine(
            orders * angles.moving.array[rows],
            orders * angles.still.array[rows],
            orders * angles.offset.array[:, rows] - lags,
        )

    def __call__(self, window_terms: Tensor, weight_terms: Tensor) -> Tensor:
        return self._phases(window_terms, weight_terms).cos()


class _Program:
    """The contractions, sorted by when they can be done.

    Those of constants are done here, once. Tiny ones that need only the weights go into a ledger.
    The rest are ``steps``, on tensors with the axes (filters, legs…, windows).
    """

    def __init__(
        self,
        constants: list[np.ndarray],
        still: _Waves,
        moving: _Waves,
        legs: list[Labels],
        lengths: dict[int, int],
        order: list[Step],
        open_legs: list[int],
    ) -> None:
        legs, arrays = list(legs), dict(enumerate(constants))
        self.ledger = Ledger(sum(still.sizes))
        starts = np.cumsum([0, *still.sizes])
        places = dict(zip(still.numbers, map(np.arange, starts, starts[1:]), strict=True))
        self.steps: list[tuple[int, int, int, list[Labels]]] = []
        for left, right, kept in order:
            result, pair = len(legs), (left, right)
            both = dict.fromkeys(legs[left] + legs[right])
            legs.append(tuple(leg for leg in both if leg in kept))
            label = {leg: place for place, leg in enumerate(both, 2)}
            a, b, c = (tuple(label[leg] for leg in legs[n]) for n in (left, right, result))
            if WINDOWS not in kept and FILTERS not in kept:
                large = math.prod(lengths[leg] for leg in both) > TINY
                arrays[result] = np.einsum(
                    arrays.pop(left), a, arrays.pop(right), b, c, optimize=large
                )
            elif all(n in places or n in arrays for n in pair) and (
                math.prod(lengths[leg] for leg in both) <= TINY
            ):
                x, y = (
                    places.pop(n) if n in places else self.ledger.constant(arrays.pop(n))
                    for n in pair
                )
                places[result] = self.ledger.contract(x, y, (a, b, c))
            else:
                self.steps.append((left, right, result, [(0, *own, 1) for own in (a, b, c)]))
        if places:
            self.ledger.finish(list(places.values()))
        self.in_ledger = list(places)
        self.moving = {
            *moving.numbers,
            *(n for n, step in enumerate(order, len(legs) - len(order)) if WINDOWS in step.legs),
        }
        self.constants = {n: Constant(np.asarray(a)[None, ..., None]) for n, a in arrays.items()}
        self.arrangement = [0, *(1 + legs[-1].index(leg) for leg in open_legs), -1]
