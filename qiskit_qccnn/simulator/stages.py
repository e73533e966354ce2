"""Gathers moves into a few steps that each touch the whole state once.

Phases and CNOTs that no basis change separates form one *stage*: the CNOTs compose to one
permutation and the phases to one diagonal. A wide register is cut into *spans* of a few qubits, so
that a layer of basis changes is a small matrix for each span, and whatever happens before the spans
first interact is done on their own short states.

Nothing here has an entry for each amplitude, so a plan is cheap even where running it is not.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator.frames import Flip, Move, Phase, Tilt, to_moves

WHOLE_QUBITS = 5
"""A register up to this wide is one span."""
SPAN_QUBITS = 4
"""The widest span of a wider register."""
TABLE_QUBITS = 10
"""Up to this width, a phase that is the same for all windows is one table over all amplitudes."""


class Diagonal(NamedTuple):
    """``exp(i Σ Z_mask (coefficients · [terms, 1]))`` on ``width`` adjacent qubits.

    Its terms are the window terms if it is ``moving``, and else the weight terms.
    """

    moving: bool
    width: int
    masks: tuple[int, ...]
    coefficients: tuple[tuple[float, ...], ...]

    @property
    def varies(self) -> bool:
        """Whether it depends on any term at all."""
        return any(any(row[:-1]) for row in self.coefficients)


class Turn(NamedTuple):
    """Multiply by diagonals, each given by its number in the plan and its lowest qubit."""

    diagonals: list[tuple[int, int]]


class Shuffle(NamedTuple):
    """Permute the amplitudes; new bit ``q`` is the parity of the old bits in ``masks[q]``."""

    masks: list[int]


class Mix(NamedTuple):
    """``RY(thetas[k])`` on qubit ``low + k``."""

    low: int
    thetas: list[float]


class Chain(NamedTuple):
    """Steps on ``width`` qubits, which start as the product of ``sources`` or else of ``start``.

    With neither, they start in a state that is loaded from the window.
    """

    width: int
    sources: list["Chain"]
    start: list[float]
    steps: list[Turn | Shuffle | Mix]

    def is_shared(self, step: Turn | Shuffle | Mix, diagonals: Sequence[Diagonal]) -> bool:
        """Whether ``step`` is a small matrix on the whole chain, the same for every window."""
        numbers = [number for number, _ in step.diagonals] if isinstance(step, Turn) else []
        return self.width <= WHOLE_QUBITS and not any(diagonals[n].moving for n in numbers)


@dataclass
class _Term:
    """A phase, with the bits it multiplies before and after its stage's permutation."""

    phase: Phase
    before: int
    after: int


@dataclass
class _Stage:
    masks: list[int]
    terms: list[_Term] = field(default_factory=list)
    thetas: dict[int, float] = field(default_factory=dict)

    def add(self, move: Move) -> None:
        match move:
            case Tilt((qubit,), theta):
                self.thetas[qubit] = theta
            case Flip((control, target)):
                self.masks[target] ^= self.masks[control]
                for term in self.terms:
                    term.after ^= (term.after >> target & 1) << control
            case Phase(qubits):
                term = _Term(move, 0, 0)
                for qubit in qubits:
                    term.before ^= self.masks[qubit]
                    term.after ^= 1 << qubit
                self.terms.append(term)


class Plan:
    """The steps that lead to one measurement, from |0…0⟩ or, if ``loaded``, from any state.

    Attributes:
        chain: The steps.
        diagonals: The distinct diagonals; data that are uploaded again reuse theirs.
        readout: For each measured qubit, the stored bits whose parity it is, and whether negated.
    """

    def __init__(self, measurement: Measurement, angles: Affine, loaded: bool) -> None:
        self._angles = angles
        self.diagonals: dict[Diagonal, int] = {}
        moves, negated = to_moves(measurement)
        width = measurement.num_qubits
        moves, renaming = _split_ending(moves, width)
        self.readout = list(zip([renaming[q] for q in measurement.qubits], negated, strict=True))
        spans, sources = _spans(width), []
        if len(spans) > 1 and not loaded:
            prefixes, moves = _split_prefixes(moves, spans)
            for prefix, span in zip(prefixes, spans, strict=True):
                sources.append(self._chain(prefix, len(span), [], fresh=True))
        self.chain = self._chain(moves, width, sources, fresh=not (sources or loaded))

    def _chain(self, moves: list[Move], width: int, sources: list[Chain], fresh: bool) -> Chain:
        stages, start = _stages(moves, width, self._angles.moving_rows), []
        if fresh:  # phases and CNOTs leave |0…0⟩ as it is
            start = [stages[0].thetas.get(qubit, 0.0) for qubit in range(width)]
            stages = stages[1:]
        steps: list[Turn | Shuffle | Mix] = []
        for stage in stages:
            before, after = self._turns(stage.terms, width)
            steps += [before] if before.diagonals else []
            steps += [Shuffle(stage.masks)] if stage.masks != _identity(width) else []
            steps += [after] if after.diagonals else []
            for span in _spans(width):
                if stage.thetas.keys() & span:
                    steps.append(Mix(span.start, [stage.thetas.get(q, 0.0) for q in span]))
        return Chain(width, sources, start, steps)

    def _turns(self, terms: list[_Term], width: int) -> tuple[Turn, Turn]:
        """A stage's diagonals before and after its permutation, each as short as it can be."""
        parts = [(term, *part) for term in terms for part in self._parts(term.phase)]
        whole, spans = range(width), _spans(width)
        moving = [term for term, moves, _ in parts if moves]
        # Long diagonals go to the side where the data's are simplest, and so most likely to recur.
        late = sum(t.after.bit_count() - t.before.bit_count() for t in moving) < 0
        tangled = not all(_place(term, spans, late) for term in moving)
        groups: dict[tuple[bool, bool, range], dict[int, np.ndarray]] = defaultdict(dict)
        for term, moves, coefficients in parts:
            long = width <= TABLE_QUBITS and (tangled or not moves)
            after, span = (not long and _place(term, spans, late)) or (late, whole)
            mask = (term.after if after else term.before) >> span.start
            group = groups[moves, after, span]
            group[mask] = group.get(mask, 0) + coefficients
        turns = Turn([]), Turn([])
        for (moves, after, span), group in sorted(groups.items(), key=lambda item: item[0][0]):
            masks = tuple(sorted(group))
            rows = tuple(tuple(group[mask].tolist()) for mask in masks)
            diagonal = Diagonal(moves, len(span), masks, rows)
            number = self.diagonals.setdefault(diagonal, len(self.diagonals))
            turns[after].diagonals.append((number, span.start))
        return turns

    def _parts(self, phase: Phase) -> list[tuple[bool, np.ndarray]]:
        """The coefficients of a phase over the window terms and over the weight terms."""
        angles = self._angles
        moving = np.zeros(angles.moving.array.shape[1] + 1)
        still = np.zeros(angles.still.array.shape[1] + 1)
        if phase.angle is None:
            still[-1] = 1
        else:
            moving[:-1] = angles.moving.array[phase.angle]
            still[:-1] = angles.still.array[phase.angle]
            still[-1] = angles.offset.array[0, phase.angle, 0]
        parts = [(True, moving), (False, still)]
        return [(moves, -0.5 * phase.factor * row) for moves, row in parts if row.any()]


def _identity(width: int) -> list[int]:
    return [1 << qubit for qubit in range(width)]


def _spans(width: int) -> list[range]:
    count = 1 if width <= WHOLE_QUBITS else -(-width // SPAN_QUBITS)
    return [range(*ends) for ends in pairwise(width * k // count for k in range(count + 1))]


def _place(term: _Term, spans: list[range], late: bool) -> tuple[bool, range] | None:
    """A side of the permutation, and a span, within which the term lies."""
    for after in late, not late:
        mask = term.after if after else term.before
        for span in spans:
            if mask < 1 << span.stop and not mask % (1 << span.start):
                return after, span
    return None


def _split_ending(moves: list[Move], width: int) -> tuple[list[Move], list[int]]:
    """Set aside the moves that no basis change follows, and give the permutation that they make.

    No measurement can see their phases, and their permutation only renames its outcomes.
    """
    mixed_later: set[int] = set()
    body: list[Move] = []
    ending: list[Move] = []
    for move in reversed(moves):
        if isinstance(move, Tilt) or mixed_later.intersection(move.qubits):
            mixed_later.update(move.qubits)
            body.append(move)
        else:
            ending.append(move)
    return body[::-1], _stages(ending[::-1], width, set())[0].masks


def _split_prefixes(moves: list[Move], spans: list[range]) -> tuple[list[list[Move]], list[Move]]:
    """The moves that each span makes before it meets another, renumbered, and all the others."""
    owner = [index for index, span in enumerate(spans) for _ in span]
    prefixes: list[list[Move]] = [[] for _ in spans]
    met: set[int] = set()
    rest = []
    for move in moves:
        index = owner[move.qubits[0]]
        if met.intersection(move.qubits) or owner[move.qubits[-1]] != index:
            met.update(move.qubits)
            rest.append(move)
        else:
            qubits = tuple(qubit - spans[index].start for qubit in move.qubits)
            prefixes[index].append(move._replace(qubits=qubits))  # type: ignore[arg-type]
    return prefixes, rest


def _stages(moves: list[Move], width: int, data: set[int]) -> list[_Stage]:
    """Put the moves in few stages, and the phases of ``data`` angles in fewer still.

    Such a phase waits for others, so that an upload stays one diagonal.
    """
    uploads = {k for k, move in enumerate(moves) if isinstance(move, Phase) and move.angle in data}
    meet = _meet_always if width <= WHOLE_QUBITS else _meet_without_delay
    levels = _levels(moves, width, meet(moves, width, uploads))
    stages = [_Stage(_identity(width)) for _ in range(max(levels, default=0) + 1)]
    for level, move in zip(levels, moves, strict=True):
        stages[level].add(move)
    return stages


def _meet_without_delay(moves: list[Move], width: int, uploads: set[int]) -> dict[int, int]:
    """A stage for each upload, such that there are no more stages in all than there must be."""
    earliest = _levels(moves, width, {})
    following = _levels(moves[::-1], width, {})[::-1]  # the basis changes that must come later
    depth = max(
        (e + f + isinstance(m, Tilt) for e, f, m in zip(earliest, following, moves, strict=True)),
        default=0,
    )
    latest = [depth - count for count in following]
    meetings, meeting = {}, -1
    for k in sorted(uploads, key=latest.__getitem__):
        meeting = meetings[k] = meeting if meeting >= earliest[k] else latest[k]
    return meetings


def _meet_always(moves: list[Move], width: int, uploads: set[int]) -> dict[int, int]:
    """As few stages with uploads as can be, for where all between two of them is one matrix."""
    rounds: dict[int, list[int]] = defaultdict(list)  # odd ones upload, and even ones tilt
    ready = [0] * width
    for k, move in enumerate(moves):
        number = max(ready[qubit] for qubit in move.qubits) | (k in uploads)
        number += number % 2 * isinstance(move, Tilt)
        rounds[number].append(k)
        for qubit in move.qubits:
            ready[qubit] = number
    meetings, meeting = {}, 0
    for number, members in sorted(rounds.items()):
        if number % 2:
            meetings.update(dict.fromkeys(members, meeting))
        else:
            own = [moves[k] for k in members]
            ends = zip(_levels(own, width, {}), own, strict=True)
            meeting += max(level + isinstance(move, Tilt) for level, move in ends)
    return meetings


def _levels(moves: list[Move], width: int, floors: dict[int, int]) -> list[int]:
    """The earliest stage for each move, and for those in ``floors`` no earlier than that."""
    levels, ready = [], [0] * width
    for number, move in enumerate(moves):
        levels.append(max(floors.get(number, 0), *(ready[qubit] for qubit in move.qubits)))
        for qubit in move.qubits:
            ready[qubit] = levels[-1] + isinstance(move, Tilt)
    return levels
