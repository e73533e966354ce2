"""Translates a plan, or a tensor network, into a program."""

from collections.abc import Sequence
from functools import reduce
from operator import xor

import numpy as np

from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator import program
from qiskit_qccnn.simulator.network import Network, Order
from qiskit_qccnn.simulator.plan import Cnots, Factor, Phases, Plan, Turn
from qiskit_qccnn.simulator.program import Program, entries
from qiskit_qccnn.simulator.sparse import contract

_FLIPPED = 2 ** np.arange(1, 32) - 1
"""The bits that adding one to a number can flip."""

_AXES = {"X": program.ABOUT_X, "Y": program.ABOUT_Y, "Z": program.ABOUT_Z}


def makes_own_terms(angles: AngleMap) -> bool:
    """Whether a program starts from pixels and weights. Otherwise torch gives it their terms."""
    return angles.pixel_map is None and all(step.function == "mul" for step in angles.steps)


class Translation:
    """A program that is being written, and has come as far as the gate angles.

    Args:
        angles: The map from windows and weights to gate angles.
        loaded_pixels: If the window is the starting state, how many pixels it has.
        spread: Over how many lanes a state is spread, by the lowest bits of an amplitude's index.
    """

    def __init__(self, angles: AngleMap, loaded_pixels: int = 0, spread: int = 1) -> None:
        affine, self._is_loaded = angles.affine, loaded_pixels > 0
        num_moving, num_still = affine.moving.array.shape[1], affine.still.array.shape[1]
        if makes_own_terms(angles):
            self._program = own = Program(angles.num_weights, angles.num_inputs, spread)
            terms = {True: own.pixels, False: own.weights}
            for _, moves, operands in angles.steps:
                known = np.hstack([terms[True], terms[False], entries(0)])
                left, right = (own.times(operand.matrix, known) for operand in operands)
                terms[moves] = np.hstack([terms[moves], own.dot(left[None], right[None])])
            moving, still = terms[True], terms[False]
        else:
            self._program = own = Program(num_still, loaded_pixels or num_moving, spread)
            moving = entries(0, np.zeros(num_moving)) if loaded_pixels else own.pixels
            still = own.weights
        self._angles = own.times(affine.matrix, np.hstack([moving, still, entries(0)]))
        self._tables: dict[tuple, np.ndarray] = {}
        self._changing = [
            set(angles.depending_on(inputs=inputs, weights=True)) for inputs in (False, True)
        ]

    def of_network(self, network: Network, order: Order, most: float) -> Program | None:
        """A program of arithmetic alone, unless it takes over ``most`` products to write it."""
        own, waves = self._program, []
        for angle, size in network.waves:
            register, factor = self._angles[angle]
            multiples = entries(register, factor * np.arange(1, size // 2 + 1))
            waves.append(entries(np.append(0, own.waves(multiples))))
        outputs = contract(own, network, order, waves, most)
        if outputs is None:
            return None
        table = network.coefficients
        own.outputs = outputs if table is None else own.times(table.array, outputs)
        return own

    def of_plan(self, plan: Plan, measurement: Measurement, distribution: bool) -> Program:
        """A program that gives the measurement's share of each observable, or its distribution."""
        own, reads = self._program, np.array(self._run(plan))[list(plan.measured)]
        size = 2**plan.width // own.spread
        block = own.allocate(np.ones(size, bool))
        own.write(program.MEASURE, block, size)
        if distribution:
            outcomes = _parities(np.arange(size), reads)
            own.outputs = own.sums(2 ** len(reads), outcomes, entries([0] * size), entries(block))
            return own
        own.write(program.WALSH, block, size)
        masks = np.bitwise_xor.reduce(measurement.strings * reads, axis=1)
        places, signs = np.divmod(masks, own.spread)
        terms = own.dot(entries(block[places])[None], entries(signs)[None])
        own.outputs = own.times(measurement.coefficients, terms)
        return own

    def of_final_state(self, plan: Plan) -> Program:
        """A program that gives each amplitude's real and imaginary part, without gradients."""
        own, size = self._program, 2**plan.width
        order = np.argsort(_parities(np.arange(size), self._run(plan)))
        block = own.allocate(np.ones(2 * size, bool))
        own.write(program.COPY, block, size)
        own.outputs = entries(block.reshape(-1, 2)[order].ravel())
        return own

    def _run(self, plan: Plan) -> list[int]:
        """Write a plan's steps, and give the ``reads`` of the qubits at the end.

        CNOTs move no amplitude. They only change which bits of an amplitude's index add up to a
        qubit's value, its *read*, and which are inverted to change that qubit alone, its *flip*.
        """
        own, size, spread = self._program, 2**plan.width, self._program.spread
        reads = [1 << qubit for qubit in range(plan.width)]
        # The mean of all the lanes' signs is 1 in the first lane, and 0 in the others.
        one = own.dot(entries(np.arange(spread))[:, None], entries(0, 1 / spread))
        # First turns write every amplitude, so that none has to be cleared for them.
        is_filled = spread == 1 and not self._is_loaded and all(t.factors for t in plan.start)
        own.write(
            program.START, one["register"], size // spread, [0 if is_filled else size // spread]
        )
        if self._is_loaded:
            reads.reverse()  # qubit 0 is the highest bit of a pixel's index
            own.write(program.LOAD, own.pixels["register"], len(own.pixels), axes=(0, 1))
        flips = list(reads)
        for number, step in enumerate([*plan.start, *plan.steps]):
            match step:
                case Turn(qubit, [_, *_] as factors):
                    # While the product state grows, only the first amplitudes are other than zero.
                    is_growing = number < plan.width and not self._is_loaded
                    live = max(spread, 2 << qubit) if is_growing else size
                    block, shape = self._matrix(factors, reads[qubit] % spread)
                    if is_growing:
                        shape = program.FIRST_TURN
                    numbers = [shape, *_pairs(flips[qubit], reads[qubit], live, spread)]
                    axes = [_axes(factors, changing) for changing in self._changing]
                    own.write(program.TURN, block, live, numbers, axes)
                case Phases():
                    own_reads = [reads[qubit] // spread for qubit in step.qubits]
                    changes = _parities(_FLIPPED[: plan.width + 1], own_reads)
                    table = self._diagonal(step, [read % spread for read in reads])
                    axes = [program.ABOUT_Z if c & {*step.angles} else 0 for c in self._changing]
                    own.write(program.PHASE, table, size // spread, changes.tolist(), axes)
                case Cnots(pairs):
                    for control, target in pairs:
                        reads[target] ^= reads[control]
                        flips[control] ^= flips[target]
        return reads

    def _matrix(self, factors: list[Factor], sign: int) -> tuple[np.ndarray, int]:
        """The block of a turn's first column, and a bit for each entry that may be non-zero."""
        own, column = self._program, entries(0, np.eye(4)[0])
        for number, (matrix, angle, _) in enumerate(factors, 1):
            if angle is None:
                left, right = entries(0, matrix.T), column[:, None]
            else:
                register, factor = self._angles[angle]
                left = entries(own.waves(entries(register, [factor / 2])).T)
                _, partners = matrix.nonzero()  # each row of a generator has a single entry
                turned = entries(column["register"][partners], matrix @ column["factor"])
                right = np.stack([column, turned])
            is_used = ((left["factor"] != 0) & (right["factor"] != 0)).any(0)
            column = own.dot(left, right, as_block=number == len(factors) and not sign)
        if sign:  # in the lanes where the qubit is 1, the two amplitudes trade places
            column = own.dot(column[None], entries([[0, sign, sign, 0]]), as_block=True)
        return column["register"], int(is_used @ [1, 2, 4, 8])

    def _diagonal(self, step: Phases, signs: list[int]) -> np.ndarray:
        """The block of a table with the phase for each pattern of the step's qubits."""
        own, bit = self._program, {qubit: 1 << k for k, qubit in enumerate(step.qubits)}
        masks = [reduce(xor, (bit[q] for q in gate.qubits)) for gate in step.gates]
        signs = [reduce(xor, (signs[q] for q in gate.qubits)) for gate in step.gates]
        key = *masks, *signs, *step.angles
        if key not in self._tables:  # data that are uploaded again use the same table
            halves, angles = entries(signs, -0.5), self._angles[step.angles]
            phases = own.sums(2 ** len(bit), np.array(masks), halves, angles, as_block=True)
            own.write(program.WALSH, phases["register"], len(phases))
            self._tables[key] = own.waves(phases).ravel()
        return self._tables[key]


def _pairs(flip: int, read: int, size: int, spread: int) -> list[int]:
    """A qubit's flip, the steps that its pairs take, and the changes that ``next_place`` needs.

    The places are the amplitudes in which the qubit is 0. Where a state is spread, they are the
    starts of vectors instead, with the qubit's value in their lowest bit.
    """
    steps, indices = size // spread, _FLIPPED[: size.bit_length() + 4] * spread
    if flip >= spread:  # each index that lacks the highest bit of the flip names one pair
        steps, indices = steps // 2, indices + (indices & -(1 << flip.bit_length() - 1))
    changes = indices ^ _parities(indices, [read]) * (flip if spread == 1 else 1)
    return [flip, steps, *changes.tolist()]


def _axes(factors: list[Factor], changing: set[int]) -> int:
    """The axes about which a turn's result moves when the ``changing`` angles do."""
    axes = 0
    for _, angle, axis in factors:
        own = _AXES.get(axis, 0)
        if axes and axes != own:  # this gate tilts the axes of those before it
            axes = program.ABOUT_ANY
        if angle in changing:
            axes |= own
    return axes


def _parities(indices: np.ndarray, masks: Sequence[int] | np.ndarray) -> np.ndarray:
    """For each index, the number whose bit ``k`` is the parity of ``index & masks[k]``."""
    parities = np.zeros_like(indices)
    for bit, mask in enumerate(masks):
        parities |= (np.bitwise_count(indices & mask) & 1).astype(int) << bit
    return parities
