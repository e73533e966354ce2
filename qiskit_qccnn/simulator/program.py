"""What the kernel runs: a list of instructions on numbered registers, and the way to write one.

A register holds one real number for each window. Each is written by the instructions that make it
and never again, so the backward pass can run the list in reverse. Register 0 holds the number 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

PRODUCT, WAVE, WALSH, START, LOAD, TURN, PHASE, MEASURE, COPY = range(9)
"""The kinds of instruction. ``instructions.py`` says what each one does."""

FIXED, WEIGHTS, PIXELS, BOTH, _UNUSED = range(5)
"""What a register depends on. These are bits, so a result has the ``|`` of its operands'."""

ENTRY = np.dtype([("register", np.int64), ("factor", np.float64)])
"""A number that is being computed: a register times a fixed factor.

So a constant, a zero or a multiple of another number takes no instruction at all.
"""


class Layout(NamedTuple):
    """Where a program's parts lie. Registers and instructions are sorted by what they depend on.

    So those of the weights run once for a filter, and not again for each window, and those of the
    pixels are left out of a backward pass that is only for the weights.
    """

    first_weight: int
    num_weights: int
    first_pixel: int
    first_of_both: int
    first_output: int
    num_outputs: int
    num_registers: int
    num_amplitudes: int
    first_pixel_instruction: int
    first_instruction_of_both: int


class Program(NamedTuple):
    """Instructions, as arrays.

    Attributes:
        code: A row for each instruction: its kind, two registers and two more numbers.
        factors: A real number for each instruction.
        lists: Lists of whole numbers that are too long for a row, one after another.
        layout: Where its parts lie.
    """

    code: np.ndarray
    factors: np.ndarray
    lists: np.ndarray
    layout: Layout

    def nanoseconds(self) -> tuple[float, float]:
        """About how long a forward and a backward pass take, for a filter and for each window."""
        kinds, sizes = self.code[:, 0], self.code[:, 3]
        times = np.select([kinds == PRODUCT, kinds == WAVE], [0.15, 0.6], 0.35 * sizes)
        once, each = np.split(times, [self.layout.first_pixel_instruction])
        return 16 * once.sum(), 10 + each.sum()


def entries(registers: np.ndarray | int, factors: ArrayLike = 1.0) -> np.ndarray:
    """An array of ``ENTRY``. With register 0, it holds the constants ``factors``."""
    array = np.empty(np.broadcast(registers, factors).shape, ENTRY)
    array["register"], array["factor"] = registers, factors
    return array


class Writer:
    """Writes a program, from calculations on arrays of ``ENTRY``.

    Attributes:
        weights: The entries of a filter's weights.
        pixels: The entries of a window's pixels.
    """

    def __init__(self, num_weights: int, num_pixels: int) -> None:
        self._depends = np.array([FIXED], np.int8)
        self._needed = np.array([True])
        self._count = 1
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self._lists: list[int] = []
        self._waves: dict[tuple[int, float], int] = {}
        self.weights = entries(self.allocate(np.full(num_weights, WEIGHTS)))
        self.pixels = entries(self.allocate(np.full(num_pixels, PIXELS)))

    def allocate(self, depends: np.ndarray, needed: bool = True) -> np.ndarray:
        """New registers, given what each depends on. They start at zero.

        Those that are not known to be ``needed`` are dropped at the end if nothing reads them.
        """
        first, self._count = self._count, self._count + len(depends)
        if self._count > len(self._depends):
            self._depends = np.resize(self._depends, 2 * self._count)
            self._needed = np.resize(self._needed, 2 * self._count)
        self._depends[first : self._count], self._needed[first : self._count] = depends, needed
        return np.arange(first, self._count)

    def write(self, kind: int, *operands: np.ndarray | int, factors: np.ndarray | int = 0) -> None:
        """Add an instruction, or one for each place in arrays of operands."""
        code = np.zeros((np.broadcast(*operands).size, 5), np.int32)
        for column, values in enumerate([kind, *operands]):
            code[:, column] = values
        self._parts.append((code, np.broadcast_to(factors, len(code))))

    def keep_list(self, numbers: Sequence[int]) -> int:
        """Add to the program's ``lists``, and give the place where these numbers start."""
        self._lists += numbers
        return len(self._lists) - len(numbers)

    def times(self, matrix: np.ndarray, vector: np.ndarray, in_a_row: bool = False) -> np.ndarray:
        """A fixed matrix times a vector of entries."""
        rows, columns = matrix.nonzero()
        constants = entries(0, matrix[rows, columns])
        return self.sums(len(matrix), rows, constants, vector[columns], in_a_row)

    def dot(self, left: np.ndarray, right: np.ndarray, in_a_row: bool = False) -> np.ndarray:
        """``(left * right).sum(0)``, for arrays of entries that broadcast together."""
        left, right = np.broadcast_arrays(left, right)
        live = (left["factor"] != 0) & (right["factor"] != 0)
        shape, size = left.shape[1:], left[:1].size
        places = np.flatnonzero(live) % size
        return self.sums(size, places, left[live], right[live], in_a_row).reshape(shape)

    def sums(
        self, size: int, places: np.ndarray, a: np.ndarray, b: np.ndarray, in_a_row: bool
    ) -> np.ndarray:
        """``size`` entries, where each product ``a[k] * b[k]`` is added to entry ``places[k]``.

        With ``in_a_row``, they are new registers that stay next to each other in the program.
        """
        lefts, rights = np.sort([a["register"], b["register"]], axis=0)
        (places, lefts, rights), factors = _add_like_terms(
            np.array([places, lefts, rights]), a["factor"] * b["factor"]
        )
        result, counts = np.zeros(size, ENTRY), np.bincount(places, minlength=size)
        depends = np.full(size, FIXED, np.int8)
        np.bitwise_or.at(depends, places, self._depends[lefts] | self._depends[rights])
        if in_a_row:
            depends[:] = np.bitwise_or.reduce(depends)
            is_computed = np.ones(size, bool)
        else:
            is_multiple = (counts[places] == 1) & (lefts == 0)
            result[places[is_multiple]] = entries(rights, factors)[is_multiple]
            is_computed = (counts > 0) & (result["factor"] == 0)
        result[is_computed] = entries(self.allocate(depends[is_computed], needed=in_a_row))
        # A product has to wait for an earlier one that adds to the same register or slope. So the
        # sums take turns, and each starts at another of its terms.
        order = np.argsort((np.arange(len(places)) + places) % counts[places], kind="stable")
        order = order[is_computed[places[order]]]
        targets = result["register"][places[order]]
        self.write(PRODUCT, targets, lefts[order], rights[order], factors=factors[order])
        return result

    def waves(self, angles: np.ndarray) -> np.ndarray:
        """``(angles, 2)``; the registers of the cosine and the sine of each angle."""
        new = np.array([a for a in dict.fromkeys(angles.tolist()) if a not in self._waves], ENTRY)
        cosines = self.allocate(self._depends[new["register"]].repeat(2))[::2]
        self.write(WAVE, cosines, new["register"], factors=new["factor"] / np.pi)
        self._waves.update(zip(new.tolist(), cosines.tolist(), strict=True))
        return np.array([self._waves[a] for a in angles.tolist()], int)[:, None] + [0, 1]

    def finish(self, outputs: np.ndarray, num_amplitudes: int = 0) -> Program:
        """The program whose results are the entries ``outputs``, which must lie in a row."""
        code, factors = self._without_unread()
        depends = np.where(self._needed, self._depends, _UNUSED)[: self._count]
        renumbered = np.argsort(np.argsort(depends, kind="stable"), kind="stable")
        sections = np.where(code[:, 0] < START, depends[code[:, 1]], BOTH)
        code[:, 1:3] = renumbered[code[:, 1:3]]
        is_product = code[:, 0] == PRODUCT
        code[is_product, 3] = renumbered[code[is_product, 3]]
        layout = Layout(
            first_weight=int(np.sum(depends < WEIGHTS)),
            num_weights=len(self.weights),
            first_pixel=int(np.sum(depends < PIXELS)),
            first_of_both=int(np.sum(depends < BOTH)),
            first_output=int(renumbered[outputs["register"][0]]),
            num_outputs=len(outputs),
            num_registers=int(np.sum(depends < _UNUSED)),
            num_amplitudes=num_amplitudes,
            first_pixel_instruction=int(np.sum(sections < PIXELS)),
            first_instruction_of_both=int(np.sum(sections < BOTH)),
        )
        order, lists = np.argsort(sections, kind="stable"), np.array(self._lists, np.int64)
        return Program(code[order], factors[order], lists, layout)

    def _without_unread(self) -> tuple[np.ndarray, np.ndarray]:
        """The code and its factors, without the products that nothing reads."""
        codes, factors = [], []
        for code, own in reversed(self._parts):
            kept = self._needed[code[:, 1]]
            self._needed[code[kept, 2]] = True
            self._needed[code[kept & (code[:, 0] == PRODUCT), 3]] = True
            codes.append(code[kept])
            factors.append(own[kept])
        return np.concatenate(codes[::-1]), np.concatenate(factors[::-1])


def _add_like_terms(terms: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct columns of ``terms`` in order, each with the sum of its factors unless zero."""
    order = np.lexsort(terms[::-1])
    terms = terms[:, order]
    firsts = np.flatnonzero(np.diff(terms, prepend=-1).any(0))
    totals = np.add.reduceat(factors[order], firsts)
    return terms[:, firsts[totals != 0]], totals[totals != 0]
