"""Translates a plan, or a tensor network, into a program for the kernel."""

from collections.abc import Sequence
from functools import reduce
from operator import xor

import numpy as np

from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator import program
from qiskit_qccnn.simulator.network import Network
from qiskit_qccnn.simulator.plan import Cnots, Factor, Phases, Plan, Turn
from qiskit_qccnn.simulator.products import align
from qiskit_qccnn.simulator.program import BOTH, Program, Writer, entries

_ROUNDING = 1e-14
"""An entry of a network's tensor, or of a table of outcomes, below this stands for zero."""


def makes_own_terms(angles: AngleMap) -> bool:
    """Whether a program starts from pixels and weights. Otherwise torch gives it their terms."""
    return angles.pixel_map is None and all(step.function == "mul" for step in angles.steps)


class Translation:
    """A program that is being written, and has come as far as the gate angles.

    Args:
        angles: The map from windows and weights to gate angles.
        loaded_pixels: If the window is the starting state, how many pixels it has.
    """

    def __init__(self, angles: AngleMap, loaded_pixels: int = 0) -> None:
        affine, self._loaded_pixels = angles.affine, loaded_pixels
        num_moving, num_still = affine.moving.array.shape[1], affine.still.array.shape[1]
        if makes_own_terms(angles):
            self._writer = writer = Writer(angles.num_weights, angles.num_inputs)
            terms = {True: writer.pixels, False: writer.weights}
            for _, moves, operands in angles.steps:
                known = np.hstack([terms[True], terms[False], entries(0)])
                left, right = (writer.times(operand.matrix, known) for operand in operands)
                terms[moves] = np.hstack([terms[moves], writer.dot(left[None], right[None])])
            moving, still = terms[True], terms[False]
        else:
            self._writer = writer = Writer(num_still, loaded_pixels or num_moving)
            moving = entries(0, np.zeros(num_moving)) if loaded_pixels else writer.pixels
            still = writer.weights
        self._angles = writer.times(affine.matrix, np.hstack([moving, still, entries(0)]))
        self._tables: dict[tuple, int] = {}

    def of_network(self, network: Network) -> Program:
        """A program of products alone. It leaves out all that is zero, which is most of them."""
        writer, legs = self._writer, list(network.legs)
        tensors = [entries(0, _rounded(array)) for array in network.arrays]
        for waves in network.waves:
            for angle, size in zip(waves.angles, waves.sizes, strict=True):
                register, factor = self._angles[angle]
                multiples = entries(register, factor * np.arange(1, size // 2 + 1))
                tensors.append(entries(np.append(0, writer.waves(multiples))))
        for left, right, kept in network.order:
            both = dict.fromkeys(legs[left] + legs[right])
            legs.append(tuple(leg for leg in both if leg in kept))
            order = [*(leg for leg in both if leg not in kept), *legs[-1]]
            pair = np.broadcast_arrays(*(align(tensors[n], legs[n], order) for n in (left, right)))
            shape = [network.lengths[leg] for leg in legs[-1]]
            first, second = (each.reshape(-1, *shape) for each in pair)
            tensors.append(writer.dot(first, second))
        results = align(tensors[-1], legs[-1], network.open_legs).ravel()
        if network.coefficients is None:
            return writer.finish(writer.dot(results[None], entries(0), in_a_row=True))
        return writer.finish(writer.times(network.coefficients.array, results, in_a_row=True))

    def of_plan(self, plan: Plan, measurement: Measurement, distribution: bool) -> Program:
        """A program that gives the measurement's share of each observable, or its distribution."""
        writer, size = self._writer, 2**plan.width
        reads = self._run(plan)
        outcomes = writer.allocate(np.full(2 ** len(plan.measured), BOTH))
        places = self._places([reads[qubit] for qubit in plan.measured], plan.width)
        writer.write(program.MEASURE, outcomes[0], 0, size, places)
        if distribution:
            return writer.finish(entries(outcomes[:]), size)
        writer.write(program.WALSH, outcomes[0], 0, len(outcomes))
        terms = entries(outcomes[measurement.strings @ (1 << np.arange(len(plan.measured)))])
        return writer.finish(writer.times(measurement.coefficients, terms, in_a_row=True), size)

    def of_final_state(self, plan: Plan) -> Program:
        """A program that gives each amplitude's real and imaginary part, without gradients."""
        places = self._places(self._run(plan), plan.width)
        parts = self._writer.allocate(np.full(2 * 2**plan.width, BOTH))
        self._writer.write(program.COPY, parts[0], 0, 2**plan.width, places)
        return self._writer.finish(entries(parts), 2**plan.width)

    def _run(self, plan: Plan) -> list[int]:
        """Write a plan's steps, and give the ``reads`` of the qubits at the end.

        CNOTs move no amplitude. They only change which bits of an amplitude's index add up to a
        qubit's value, its *read*, and which are inverted to change that qubit alone, its *flip*.
        """
        writer, size = self._writer, 2**plan.width
        reads = [1 << qubit for qubit in range(plan.width)]
        writer.write(program.START, 0, 0, size)
        if self._loaded_pixels:
            reads.reverse()  # qubit 0 is the highest bit of a pixel's index
            scale, first_pixel = writer.allocate(np.array([BOTH])), writer.pixels["register"][0]
            writer.write(program.LOAD, scale, first_pixel, self._loaded_pixels)
        flips = list(reads)
        for number, step in enumerate([*plan.start, *plan.steps]):
            match step:
                case Turn(qubit, [_, *_] as factors):
                    # While the product state grows, only the first amplitudes are other than zero.
                    is_growing = number < plan.width and not self._loaded_pixels
                    live = 2 << qubit if is_growing else size
                    masks = writer.keep_list([flips[qubit], reads[qubit]])
                    writer.write(program.TURN, self._matrix(factors), 0, live, masks)
                case Phases():
                    places = self._places([reads[qubit] for qubit in step.qubits], plan.width)
                    writer.write(program.PHASE, self._diagonal(step), 0, size, places)
                case Cnots(pairs):
                    for control, target in pairs:
                        reads[target] ^= reads[control]
                        flips[control] ^= flips[target]
        return reads

    def _matrix(self, factors: list[Factor]) -> int:
        """The first of four registers that hold the first column of a turn's matrix."""
        writer, column = self._writer, entries(0, np.eye(4)[0])
        for number, (matrix, angle) in enumerate(factors, 1):
            is_last = number == len(factors)
            if angle is None:
                column = writer.times(matrix, column, is_last)
                continue
            register, factor = self._angles[angle]
            cos_and_sin = entries(writer.waves(entries(register, [factor / 2])).T)
            # Each row of a rotation's generator has a single entry.
            _, partners = matrix.nonzero()
            turned = entries(column["register"][partners], matrix @ column["factor"])
            column = writer.dot(cos_and_sin, np.stack([column, turned]), is_last)
        return column["register"][0]

    def _diagonal(self, step: Phases) -> int:
        """The first register of a table with the phase for each pattern of the step's qubits."""
        writer, bit = self._writer, {qubit: 1 << k for k, qubit in enumerate(step.qubits)}
        masks = [reduce(xor, map(bit.get, gate.qubits)) for gate in step.gates]
        angles = step.angles
        key = *masks, *angles
        if key not in self._tables:  # data that are uploaded again use the same table
            size = 2 ** len(bit)
            table = writer.sums(
                size, np.array(masks), entries(0, [-0.5] * len(masks)), self._angles[angles], True
            )
            writer.write(program.WALSH, table["register"][0], 0, size)
            self._tables[key] = writer.waves(table)[0, 0]
        return self._tables[key]

    def _places(self, reads: Sequence[int], width: int) -> int:
        """Keep the list by which the kernel steps through a table that has a bit for each read."""
        flipped = 2 ** np.arange(1, width + 2)[:, None] - 1
        changes = (np.bitwise_count(flipped & reads) & 1) @ (1 << np.arange(len(reads)))
        return self._writer.keep_list(changes.tolist())


def _rounded(array: np.ndarray) -> np.ndarray:
    return np.where(np.abs(array) < _ROUNDING, 0, array)
