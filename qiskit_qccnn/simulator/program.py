"""A calculation as a list of instructions on numbered registers, and the way to write one.

A register holds one real number for each window. It starts at zero, and is not changed again once
it has been read. So the instructions can be reversed to give the gradient.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

PRODUCTS, WAVES, WALSH, MEASURE, COPY, START, LOAD, TURN, PHASE = range(1, 10)
"""The kinds of instruction, which ``instructions.py`` carries out. ``-kind`` is the reverse."""

GENERAL, LIKE_RY, LIKE_RX, LIKE_H = 0b1111, 0b0101, 0b1001, 0b1010
"""Shapes of a turn: which of Re a, Im a, Re b and Im b, from the lowest bit up, may be non-zero."""

FIRST_TURN = 0b11111
"""The shape of a general turn, before which the qubit is known to be 0."""

ABOUT_X, ABOUT_Y, ABOUT_Z, ABOUT_ANY = 0b001, 0b010, 0b100, 0b111
"""Sets of axes. The reverse of a turn finds the slopes by a further small turn about these."""

ENTRY = np.dtype([("register", np.int64), ("factor", np.float64)])
"""A number that is being computed: a register times a fixed factor.

Register 0 holds 1. So a constant, a zero or a multiple of another number takes no instruction.
"""


class Instruction(NamedTuple):
    """Arithmetic has a row for each product or wave, and any other instruction has a single row.

    Attributes:
        kind: What it does.
        results: The registers that each row writes.
        operands: The registers that each row reads.
        factors: A real number for each row.
        block: The first of the adjacent registers that it works on, unless it is arithmetic.
        size: How many amplitudes or registers it passes over.
        numbers: Whatever else its kind needs.
        axes: The axes about which a gate turns as the weights change, and as anything changes.
        before: Where the state lies before it. ``code.py`` decides this and ``after``.
        after: Where it leaves the state.
    """

    kind: int
    results: np.ndarray
    operands: np.ndarray
    factors: np.ndarray
    block: int = 0
    size: int = 0
    numbers: Sequence[int] = ()
    axes: Sequence[int] = (0, 0)
    before: int = 0
    after: int = 0

    def rows(self, chosen: np.ndarray) -> Instruction:
        """The instruction with only these of its rows."""
        results, operands = self.results[chosen], self.operands[chosen]
        return self._replace(results=results, operands=operands, factors=self.factors[chosen])


def entries(registers: ArrayLike, factors: ArrayLike = 1.0) -> np.ndarray:
    """An array of ``ENTRY``. With register 0, it holds the constants ``factors``."""
    array = np.empty(np.broadcast(registers, factors).shape, ENTRY)
    array["register"], array["factor"] = registers, factors
    return array


class Program:
    """Instructions, which are written by calculating with arrays of ``ENTRY``.

    Args:
        num_weights: How many weights a filter has.
        num_pixels: How many pixels a window has.
        spread: Over how many lanes one window's state is spread. Register ``m`` below this number
            holds ``(-1)^|m & lane|``, and an output is the sum over the lanes.

    Attributes:
        moves: For each register, whether it differs from window to window.
        outputs: The entries of the results, which whoever writes the program sets at the end.
    """

    def __init__(self, num_weights: int, num_pixels: int, spread: int = 1) -> None:
        self.spread, self.moves = spread, bytearray(spread)
        self.instructions: list[Instruction] = []
        self._waves: dict[tuple[int, float], int] = {}
        self.weights = entries(self.allocate(np.zeros(num_weights, bool)))
        self.pixels = entries(self.allocate(np.ones(num_pixels, bool)))
        self.outputs = entries([])
        # This register is never used. It stands for the state among results and operands.
        self._state = self.allocate(np.ones(1, bool))

    def allocate(self, moves: np.ndarray) -> np.ndarray:
        """New registers, given whether each differs from window to window."""
        self.moves += moves.tobytes()
        return np.arange(len(self.moves) - len(moves), len(self.moves))

    def write(
        self,
        kind: int,
        block: np.ndarray,
        size: int,
        numbers: Sequence[int] = (),
        axes: Sequence[int] = (0, 0),
    ) -> None:
        """Add an instruction on a block of adjacent registers and, but for ``WALSH``, the state."""
        if kind == WALSH:
            results, operands = block, block
        elif kind in (MEASURE, COPY):
            results, operands = block, self._state
        else:
            results, operands = self._state, np.append(block, self._state)
        rows = results[None], operands[None], np.zeros(1)
        self.instructions.append(Instruction(kind, *rows, block[0], size, numbers, axes))

    def times(self, matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """A fixed matrix times a vector of entries."""
        rows, columns = matrix.nonzero()
        return self.sums(len(matrix), rows, entries(0, matrix[rows, columns]), vector[columns])

    def dot(self, left: np.ndarray, right: np.ndarray, as_block: bool = False) -> np.ndarray:
        """``(left * right).sum(0)``, for arrays of entries that broadcast together."""
        left, right = np.broadcast_arrays(left, right)
        live = (left["factor"] != 0) & (right["factor"] != 0)
        shape, size = left.shape[1:], left[:1].size
        places = np.flatnonzero(live) % size
        return self.sums(size, places, left[live], right[live], as_block).reshape(shape)

    def sums(
        self, size: int, places: np.ndarray, a: np.ndarray, b: np.ndarray, as_block: bool = False
    ) -> np.ndarray:
        """``size`` entries, where each product ``a[k] * b[k]`` is added to entry ``places[k]``.

        With ``as_block``, they are all new and adjacent registers, with a factor of 1.
        """
        pairs = np.sort([a["register"], b["register"]], axis=0)
        terms, factors = _add_like_terms(np.vstack([places, pairs]), a["factor"] * b["factor"])
        places, operands = terms[0], terms[1:].T
        result, counts = np.zeros(size, ENTRY), np.bincount(places, minlength=size)
        moves = np.bincount(places, self._moving(operands).any(1), size) > 0
        if as_block:
            moves, is_computed = np.full(size, moves.any()), np.ones(size, bool)
        else:
            is_multiple = (counts[places] == 1) & (operands[:, 0] == 0)
            result[places[is_multiple]] = entries(operands[:, 1], factors)[is_multiple]
            is_computed = (counts > 0) & (result["factor"] == 0)
        result[is_computed] = entries(self.allocate(moves[is_computed]))
        # A product has to wait for an earlier one that adds to the same register or slope. So the
        # sums take turns, and each starts at another of its terms.
        order = np.argsort((np.arange(len(places)) + places) % counts[places], kind="stable")
        products = Instruction(PRODUCTS, result["register"][places, None], operands, factors)
        self.instructions.append(products.rows(order[is_computed[places[order]]]))
        return result

    def waves(self, angles: np.ndarray) -> np.ndarray:
        """``(angles, 2)``; the registers of the cosine and the sine of each angle."""
        new = np.array([a for a in dict.fromkeys(angles.tolist()) if a not in self._waves], ENTRY)
        results = self.allocate(self._moving(new["register"]).repeat(2)).reshape(-1, 2)
        operands, half_turns = new["register"][:, None], new["factor"] / np.pi
        self.instructions.append(Instruction(WAVES, results, operands, half_turns))
        self._waves.update(zip(new.tolist(), results[:, 0].tolist(), strict=True))
        return np.array([self._waves[a] for a in angles.tolist()], int)[:, None] + [0, 1]

    def _moving(self, registers: np.ndarray) -> np.ndarray:
        return np.frombuffer(self.moves, bool)[registers]


def _add_like_terms(terms: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct columns of ``terms`` in order, each with the sum of its factors unless zero."""
    order = np.lexsort(terms[::-1])
    terms = terms[:, order]
    firsts = np.flatnonzero(np.diff(terms, prepend=-1).any(0))
    totals = np.add.reduceat(factors[order], firsts)
    return terms[:, firsts[totals != 0]], totals[totals != 0]
