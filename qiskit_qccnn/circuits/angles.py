"""The map from pixels and weights to gate angles, vectorised over windows and filters.

Tensors here and in the simulator have the axes (filters, rows, windows). An axis along which
nothing varies has length 1: weights are ``(F, P, 1)``, and windows that every filter sees are
``(1, K, W)``.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.expressions import FUNCTIONS, Sum, Term
from qiskit_qccnn.circuits.limits import check_angle_table
from qiskit_qccnn.circuits.pixel_maps import PixelMap


class Affine:
    """Rows of the form ``moving @ window_terms + still @ weight_terms + offset``.

    What depends on the window is *moving*, and what is the same for every window is *still*.
    """

    def __init__(self, moving: np.ndarray, still: np.ndarray, offset: np.ndarray) -> None:
        self.moving, self.still, self.offset = Constant(moving), Constant(still), Constant(offset)
        self.moves, self.trains, self._shifted = moving.any(), still.any(), offset.any()
        self.moving_rows = set(np.flatnonzero(moving.any(1)).tolist())

    def __call__(self, window_terms: Tensor, weight_terms: Tensor) -> Tensor:
        """Evaluate the rows."""
        rows = self.offset.like(weight_terms)
        if self.trains:
            matrices = self.still.like(rows).expand(weight_terms.shape[0], -1, -1)
            rows = torch.baddbmm(rows, matrices, weight_terms)
        if not self.moves:
            return rows
        moving = self.moving.times(window_terms)
        return moving + rows if self.trains or self._shifted else moving

    @property
    def matrix(self) -> np.ndarray:
        """The rows' coefficients: of the window terms, of the weight terms, and of the number 1."""
        return np.hstack([self.moving.array, self.still.array, self.offset.array[0]])

    @cached_property
    def first_equal(self) -> list[int]:
        """For each row, the first that is equal to it, as where data are uploaded again."""
        firsts: dict[bytes, int] = {}
        return [firsts.setdefault(row.tobytes(), number) for number, row in enumerate(self.matrix)]

    def select(self, rows: list[int]) -> Affine:
        """These rows alone."""
        return Affine(self.moving.array[rows], self.still.array[rows], self.offset.array[:, rows])


class _Step(NamedTuple):
    """One call of a function, which makes window terms if it ``moves`` and else weight terms."""

    function: str
    moves: bool
    operands: list[Affine]


class AngleMap:
    """Gate angles as an affine function of terms.

    The terms are the circuit's inputs and weights, followed by whatever products and functions of
    them the angles contain. Those that hold an input are *window terms*; the rest are *weight
    terms*. All terms of one depth and function are computed by a single call.

    Attributes:
        affine: The angles, given the terms.
        pixel_map: The step from pixels to the circuit's inputs, if there is one.
        steps: The calls that make the further terms, in order.
        num_inputs: How many inputs the circuit has.
        num_weights: How many weights it has.
        is_linear: Whether the window terms are just the pixels.
    """

    def __init__(
        self,
        angles: Sequence[Sum],
        num_inputs: int,
        num_weights: int,
        pixel_map: PixelMap | None = None,
    ) -> None:
        self.pixel_map, self.num_inputs, self.num_weights = pixel_map, num_inputs, num_weights
        self._sources = [
            {source for term in angle if term for source in term.sources} for angle in angles
        ]
        moving = [Term("input", i) for i in range(num_inputs)]
        still = [Term("weight", i) for i in range(num_weights)]
        self.steps: list[_Step] = []
        derived = _derived_terms(angles)
        num_derived = sum(map(len, derived.values()))
        # Each derived term has a row for its operands, as each angle has one for itself.
        check_angle_table(max(len(angles), num_derived), num_inputs + num_weights + num_derived)
        for (_, moves, function), terms in sorted(derived.items()):
            columns = zip(*(term.operands for term in terms), strict=True)
            operands = [_affine([dict(o) for o in column], moving, still) for column in columns]
            self.steps.append(_Step(function, moves, operands))
            if moves:
                moving += terms
            else:
                still += terms
        self.affine = _affine(angles, moving, still)
        self.is_linear = pixel_map is None and len(moving) == num_inputs

    def __len__(self) -> int:
        return len(self._sources)

    def __call__(self, windows: Tensor, weights: Tensor) -> Tensor:
        """Angles ``(F, G, W)`` for windows ``(1 or F, K, W)`` and weights ``(F, P, 1)``."""
        angles = self.affine(*self.terms(windows, weights))
        return angles.expand(weights.shape[0], -1, windows.shape[2])

    def terms(self, windows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The window terms and the weight terms."""
        moving = windows if self.pixel_map is None else self.pixel_map(windows)
        return self._derive(self.steps, moving, weights)

    def weight_terms(self, weights: Tensor) -> Tensor:
        """The weight terms alone."""
        steps = [step for step in self.steps if not step.moves]
        _, still = self._derive(steps, weights, weights)  # these steps read no window term
        return still

    @staticmethod
    def _derive(steps: list[_Step], moving: Tensor, still: Tensor) -> tuple[Tensor, Tensor]:
        for function, moves, operands in steps:
            new = FUNCTIONS[function](*(operand(moving, still) for operand in operands))
            if moves:
                moving = _append(moving, new)
            else:
                still = _append(still, new)
        return moving, still

    def depending_on(self, *, inputs: bool, weights: bool) -> list[int]:
        """The angles that change with the inputs, or with the weights, as asked."""
        return [
            index
            for index, sources in enumerate(self._sources)
            if (inputs and "input" in sources) or (weights and "weight" in sources)
        ]


def _append(terms: Tensor, new: Tensor) -> Tensor:
    shape = max(terms.shape[0], new.shape[0]), -1, terms.shape[2]
    return torch.cat([terms.expand(shape), new.expand(shape)], dim=1)


def _derived_terms(angles: Sequence[Sum]) -> dict[tuple[int, bool, str], dict[Term, None]]:
    """Every function term, grouped by depth, by whether it holds an input, and by function."""
    groups: dict[tuple[int, bool, str], dict[Term, None]] = defaultdict(dict)
    pending = [term for angle in angles for term in angle if term]
    for term in pending:  # the list grows as the parts of its terms are found
        if term.operands:
            groups[term.depth, "input" in term.sources, term.kind][term] = None
            # Sorted, because the order within a set of terms differs from process to process.
            pending.extend(sorted(term.parts, key=_spelling))
    return groups


def _spelling(term: Term | None) -> tuple:
    if term is None:
        return ()
    operands = [sorted((_spelling(part), c) for part, c in operand) for operand in term.operands]
    return term.kind, term.index, operands


def _affine(sums: Sequence[Sum], moving: list[Term], still: list[Term]) -> Affine:
    column = {term: index for index, term in enumerate([*moving, *still, None])}
    matrix = np.zeros((len(sums), len(column)))
    for row, terms in zip(matrix, sums, strict=True):
        row[[column[term] for term in terms]] = list(terms.values())
    return Affine(matrix[:, : len(moving)], matrix[:, len(moving) : -1], matrix[None, :, -1:])
