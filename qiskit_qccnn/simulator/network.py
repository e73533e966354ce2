"""Runs a measurement as a tensor network, for noisy circuits and for wide, shallow ones."""

from functools import cached_property
from string import ascii_letters
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator.contraction import FILTERS, WINDOWS, find_order
from qiskit_qccnn.simulator.paulis import leg_lengths, to_network


class _Program(NamedTuple):
    constants: dict[int, Constant]
    steps: list[tuple[int, int, int, str]]
    result: int
    arrangement: str


class Network:
    """The executor whose cost follows a circuit's entanglement rather than its width.

    Its arguments are those of ``StateVector``. Every tensor has the axes (filters, windows, legs…).
    """

    def __init__(self, measurement: Measurement, angles: Affine, distribution: bool) -> None:
        self._nodes, self._open_legs = to_network(measurement, distribution)
        self._coefficients = None if distribution else Constant(measurement.coefficients)
        moves = angles.moving.array.any(1)
        batch = {None: []} | {a: [FILTERS] + [WINDOWS] * int(moves[a]) for a in measurement.angles}
        legs = [frozenset([*node.legs, *batch[node.angle]]) for node in self._nodes]
        self._order, self.cost = find_order(legs, self._open_legs, leg_lengths(self._nodes))
        self._rotations = []
        for moving in False, True:
            turned = {
                number: node.angle
                for number, node in enumerate(self._nodes)
                if node.angle is not None and moves[node.angle] == moving
            }
            self._rotations.append((list(turned), angles.take(list(turned.values()))))

    def __call__(self, window_terms: Tensor, weight_terms: Tensor) -> Tensor:
        """The outputs, as (filters, outputs, windows)."""
        program = self._program
        tensors = {number: c.like(weight_terms) for number, c in program.constants.items()}
        for numbers, affine in self._rotations:
            angles = affine(window_terms, weight_terms).transpose(0, 1)
            waves = torch.stack([torch.ones_like(angles), angles.cos(), angles.sin()], dim=-1)
            for number, wave in zip(numbers, waves, strict=True):
                tensors[number] = torch.tensordot(wave, tensors[number], 1)
        for left, right, result, equation in program.steps:
            tensors[result] = torch.einsum(equation, tensors.pop(left), tensors.pop(right))
        values = torch.einsum(program.arrangement, tensors[program.result]).flatten(1, -2)
        return values if self._coefficients is None else self._coefficients.times(values)

    @cached_property
    def _program(self) -> _Program:
        """The contractions as equations, with those between constants already done."""
        legs = [node.legs for node in self._nodes]
        arrays = {number: node.array for number, node in enumerate(self._nodes)}
        fixed = {number for number, node in enumerate(self._nodes) if node.angle is None}
        arrays |= {number: arrays[number][None, None] for number in fixed}
        steps = []
        for left, right, kept in self._order:
            result = len(legs)
            legs.append(
                tuple(leg for leg in dict.fromkeys(legs[left] + legs[right]) if leg in kept)
            )
            batched = [(FILTERS, WINDOWS, *legs[number]) for number in (left, right, result)]
            equation = "{},{}->{}".format(*_spell(batched))
            if fixed.issuperset([left, right]):
                arrays[result] = np.einsum(equation, arrays.pop(left), arrays.pop(right))
                fixed.add(result)
            else:
                steps.append((left, right, result, equation))
        ends = [(FILTERS, WINDOWS, *legs[-1]), (FILTERS, *self._open_legs, WINDOWS)]
        constants = {number: Constant(array) for number, array in arrays.items()}
        return _Program(constants, steps, len(legs) - 1, "{}->{}".format(*_spell(ends)))


def _spell(tensors: list[tuple[int, ...]]) -> list[str]:
    letters = dict(zip(dict.fromkeys(sum(tensors, ())), ascii_letters, strict=False))
    return ["".join(letters[leg] for leg in legs) for legs in tensors]
