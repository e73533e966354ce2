"""Runs a measurement as a tensor network, for noisy circuits and for wide, shallow ones."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator.contraction import FILTERS, WINDOWS, Step, find_orders
from qiskit_qccnn.simulator.costs import Cost
from qiskit_qccnn.simulator.paulis import leg_lengths, to_network, wave_phases


class Order(NamedTuple):
    """One way to contract a network.

    Attributes:
        steps: The contractions. The result of each is one more tensor.
        legs: The legs of all tensors.
        cost: What they take in torch.
    """

    steps: list[Step]
    legs: list[tuple[int, ...]]
    cost: Cost


class Network:
    """The executor whose cost follows a circuit's entanglement rather than its width.

    Args:
        measurement: What to run.
        angles: The gate angles as a function of the terms.
        distribution: Give the probability of each outcome instead of the observables.
        rival: The work that a window takes otherwise, as in ``find_orders``.

    Attributes:
        arrays: The first tensors, which are constant.
        waves: The next tensors, each as its angle and the number of its waves.
        lengths: The length of each leg.
        orders: The ways to contract them that ``find_orders`` gives. Torch follows the first.
    """

    def __init__(
        self, measurement: Measurement, angles: Affine, distribution: bool, rival: float = math.inf
    ) -> None:
        nodes, self.open_legs, qubits = to_network(measurement, angles, distribution)
        self.coefficients = None if distribution else Constant(measurement.coefficients)
        self.arrays = [node.array[0] if node.angle is None else node.array for node in nodes]
        first_legs, self._angles = [node.legs for node in nodes], angles
        self.waves: list[tuple[int, int]] = []
        lengths, times = leg_lengths(nodes), list(range(len(nodes)))
        first_name, batch_legs = max(lengths) + 1, [set[int]()] * len(nodes)
        for number, (array, legs, angle) in enumerate(nodes):
            if angle is not None:
                leg = first_name + number
                lengths[leg], first_legs[number] = len(array), (leg, *legs)
                first_legs.append((leg,))
                self.waves.append((angle, len(array)))
                times.append(number)
                batch_legs.append({FILTERS, WINDOWS} if angle in angles.moving_rows else {FILTERS})
        tensors = [frozenset({*a, *b}) for a, b in zip(first_legs, batch_legs, strict=True)]
        self.lengths, self.orders = lengths, []
        for steps, cost in find_orders(tensors, times, qubits, self.open_legs, lengths, rival):
            all_legs = list(first_legs)
            for left, right, kept in steps:
                both = dict.fromkeys(all_legs[left] + all_legs[right])
                all_legs.append(tuple(leg for leg in both if leg in kept))
            self.orders.append(Order(steps, all_legs, cost))
        self._order, self._legs, self.cost = self.orders[0]

    def __call__(self, window_terms: Tensor, weight_terms: Tensor) -> Tensor:
        """The outputs, as (filters, outputs, windows). So is each tensor, around its legs."""
        constants, steps = self._steps
        tensors = {number: each.like(weight_terms) for number, each in constants.items()}
        for numbers, sizes, phases in self._phases:
            waves = phases(window_terms, weight_terms).cos().split(sizes, 1)
            tensors.update(zip(numbers, waves, strict=True))
        for left, right, result, (a, b, c) in steps:
            tensors[result] = torch.einsum(tensors.pop(left), a, tensors.pop(right), b, c)
        (values,) = tensors.values()
        axes = [1 + self._legs[-1].index(leg) for leg in self.open_legs]
        values = values.permute(0, *axes, -1).flatten(1, -2)
        return values if self.coefficients is None else self.coefficients.times(values)

    @cached_property
    def _steps(self) -> tuple[dict[int, Constant], list[tuple]]:
        """The constants, once they have been contracted with each other, and what remains to do."""
        arrays, steps = dict(enumerate(self.arrays)), []
        for result, (left, right, kept) in enumerate(self._order, len(arrays) + len(self.waves)):
            both = list(dict.fromkeys(self._legs[left] + self._legs[right]))
            a, b, c = (
                [2 + both.index(leg) for leg in self._legs[n]] for n in (left, right, result)
            )
            if FILTERS not in kept:
                x, y = arrays.pop(left), arrays.pop(right)
                arrays[result] = np.einsum(x, a, y, b, c, optimize=x.size * y.size > 2**14)
            else:
                steps.append((left, right, result, [[0, *own, 1] for own in (a, b, c)]))
        return {n: Constant(np.asarray(a)[None, ..., None]) for n, a in arrays.items()}, steps

    @cached_property
    def _phases(self) -> list[tuple[list[int], list[int], Affine]]:
        """The numbers, sizes and phases of the still waves, and of those that move."""
        angles, groups = self._angles, []
        for moves in False, True:
            waves = enumerate(self.waves, len(self.arrays))
            own = {n: wave for n, wave in waves if (wave[0] in angles.moving_rows) == moves}
            if own:
                sizes = [size for _, size in own.values()]
                rows = angles.select([angle for angle, size in own.values() for _ in range(size)])
                orders, lags = np.hstack([wave_phases(size) for size in sizes])[:, :, None]
                moving, still, offset = (
                    orders * a.array for a in (rows.moving, rows.still, rows.offset)
                )
                groups.append((list(own), sizes, Affine(moving, still, offset - lags)))
        return groups
