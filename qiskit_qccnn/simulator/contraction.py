"""Chooses the order in which a network's tensors are contracted.

The windows count as one more leg, so the search keeps large tensors free of them where it can.
"""

import math
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain
from typing import NamedTuple

from opt_einsum.paths import ssa_greedy_optimize

from qiskit_qccnn.simulator.costs import Cost

WINDOWS, FILTERS = -1, -2
"""The legs of tensors that vary with the window, and with the weights."""

_TYPICAL = {WINDOWS: 1024, FILTERS: 2}
_SEARCH_BUDGET = 3000
"""Trials times tensors."""
_FIRST_TRIALS, _HOPELESS = 6, 20

_ABSURD_SIZE = 2**128
"""A greedy search is given up once it has made a tensor this large, as it then slows to a crawl."""

_MOST_FOR_FULL_MERGE = 2000
"""Merging uses only the start of a search, so with no more tensors than this it is seen through."""

Legs = frozenset[int]
Score = Callable[..., object]


class _LostError(Exception):
    """A greedy search has reached ``_ABSURD_SIZE``."""


class Step(NamedTuple):
    """Contract tensors number ``left`` and ``right`` into a new one with ``legs``."""

    left: int
    right: int
    legs: Legs


def find_orders(
    tensors: list[Legs],
    times: list[int],
    qubits: dict[int, int],
    open_legs: list[int],
    lengths: dict[int, int],
    rival: float,
) -> list[tuple[list[Step], Cost]]:
    """The order that is cheapest in torch, and that from qubit to qubit, each with its cost.

    The second often has the fewest products that are not zero. If it is the first, it comes once.
    Each result of a step takes the next free number.

    Args:
        tensors: The legs of each tensor.
        times: Where each tensor comes in the circuit.
        qubits: The qubit of each leg that is a wire.
        open_legs: The legs of the result.
        lengths: The length of each leg.
        rival: The work a window takes otherwise. A search that stays far above it is cut short.
    """
    tables = tuple(qubits.items()), tuple(lengths.items())
    return _search(tuple(tensors), tuple(times), tuple(open_legs), *tables, rival)


@lru_cache(maxsize=32)  # the tiles of a chip, and the runs of a sweep, have networks of one shape
def _search(
    leaves: tuple[Legs, ...],
    times: tuple[int, ...],
    open_legs: tuple[int, ...],
    wires: tuple[tuple[int, int], ...],
    sizes: tuple[tuple[int, int], ...],
    rival: float,
) -> list[tuple[list[Step], Cost]]:
    tensors, lengths = list(leaves), dict(sizes)
    merged = _Order(tensors, list(times), frozenset([*open_legs, *_TYPICAL]), lengths | _TYPICAL)
    # Merging neighbours into a tensor no larger than they are is always worthwhile. Doing that
    # first leaves few enough tensors for many randomised trials.
    try:
        merged.greedy(lambda new, a, b, *_: (new > max(a, b), new), while_shrinking=True)
    except _LostError:
        merged.absorb()
    costs = []
    sweeps = merged.copy().across(dict(wires)), merged.copy().sweep()
    for order in chain(sweeps, _greedy_trials(merged)):
        costs.append((order.steps, _estimate(tensors, order.steps, lengths)))
        if len(costs) == _FIRST_TRIALS and min(cost.work for _, cost in costs) > _HOPELESS * rival:
            break
    best = min(costs, key=lambda pair: (not pair[1].fits, pair[1].nanoseconds(_TYPICAL[WINDOWS])))
    return [best] if best is costs[0] else [best, costs[0]]


def _greedy_trials(start: _Order) -> Iterator[_Order]:
    count = len(start.remaining)
    for trial in range(min(count, max(2, _SEARCH_BUDGET // count))):
        with suppress(_LostError):
            yield start.copy().greedy(_random_score(random.Random(trial)))


class _Order:
    """A network that is being contracted."""

    def __init__(
        self, tensors: list[Legs], times: list[int], output: Legs, lengths: dict[int, int]
    ) -> None:
        self.remaining = dict(enumerate(tensors))
        self.steps: list[Step] = []
        self._times, self._output, self._lengths = list(times), output, lengths

    def copy(self) -> _Order:
        other = _Order([], self._times, self._output, self._lengths)
        other.remaining, other.steps = dict(self.remaining), list(self.steps)
        return other

    def greedy(self, score: Score, while_shrinking: bool = False) -> _Order:
        """Keep contracting the neighbours with the lowest score."""
        may_give_up = not while_shrinking or len(self.remaining) > _MOST_FOR_FULL_MERGE

        def watched(new: int, a: int, b: int, *_: object) -> object:
            if may_give_up and max(a, b) > _ABSURD_SIZE:
                raise _LostError
            return score(new, a, b)

        numbers, legs = list(self.remaining), list(self.remaining.values())
        path = ssa_greedy_optimize(legs, self._output, self._lengths, cost_fn=watched)
        for left, right in path if len(legs) > 1 else []:
            a, b = self.remaining[numbers[left]], self.remaining[numbers[right]]
            if while_shrinking and self._size(self._result(a, b)) > max(map(self._size, (a, b))):
                break
            numbers.append(self._contract(numbers[left], numbers[right]))
        return self

    def absorb(self) -> None:
        """Contract neighbours wherever the result is no larger than the larger of the two."""
        holders: dict[int, set[int]] = defaultdict(set)
        for number, legs in self.remaining.items():
            for leg in legs - self._output:
                holders[leg].add(number)
        pending = deque(self.remaining)
        while pending:
            number = pending.popleft()
            if number not in self.remaining:
                continue
            legs = self.remaining[number]
            neighbours = {n for leg in legs - self._output for n in holders[leg]} - {number}
            for other in sorted(n for n in neighbours if n in self.remaining):
                theirs = self.remaining[other]
                if self._size(self._result(legs, theirs)) <= max(map(self._size, (legs, theirs))):
                    pending.append(self._contract(number, other))
                    for leg in self.remaining[pending[-1]] - self._output:
                        holders[leg].add(pending[-1])
                    break

    def sweep(self) -> _Order:
        """Evolve the state up to the last data, and the observables back to there.

        This suits deep, narrow circuits, in which a greedy search loses its way.
        """
        self._hold_waves()
        timeline = sorted(self.remaining, key=self._times.__getitem__)
        moving = [k for k, number in enumerate(timeline, 1) if WINDOWS in self.remaining[number]]
        middle = max(moving, default=len(timeline))
        ends = self._gather(timeline[:middle]) + self._gather(timeline[middle:][::-1])
        reduce(self._contract, self._gather(ends))
        return self

    def across(self, qubits: dict[int, int]) -> _Order:
        """Go from qubit to qubit. This suits wide, shallow circuits whose gates join neighbours."""

        def lowest_qubit(number: int) -> int:
            return min((qubits[leg] for leg in self.remaining[number] if leg in qubits), default=0)

        self._hold_waves()
        reduce(self._contract, self._gather(sorted(self.remaining, key=lowest_qubit, reverse=True)))
        return self

    def _hold_waves(self) -> None:
        """Contract each lone wave that moves with the tensor that it belongs to."""
        for wave in [n for n, legs in self.remaining.items() if WINDOWS in legs]:
            if len(inner := self.remaining.get(wave, frozenset()) - self._output) == 1:
                holders = [n for n, legs in self.remaining.items() if inner <= legs and n != wave]
                self._contract(holders[0], wave)

    def _gather(self, numbers: list[int]) -> list[int]:
        """Contract each tensor in turn with the earlier results that it touches."""
        clusters: list[int] = []
        for number in numbers:
            inner = self.remaining[number] - self._output
            for other in [each for each in clusters if self.remaining[each] & inner]:
                clusters.remove(other)
                number = self._contract(number, other)
            clusters.append(number)
        return clusters

    def _contract(self, left: int, right: int) -> int:
        a, b = self.remaining.pop(left), self.remaining.pop(right)
        number, wider = (
            len(self._times),
            left if len(a - self._output) >= len(b - self._output) else right,
        )
        self._times.append(self._times[wider])
        self.remaining[number] = self._result(a, b)
        self.steps.append(Step(left, right, self.remaining[number]))
        return number

    def _result(self, a: Legs, b: Legs) -> Legs:
        return (a ^ b) | (a & self._output)

    def _size(self, legs: Legs) -> int:
        return math.prod(self._lengths[leg] for leg in legs)


def _random_score(generator: random.Random) -> Score:
    """Prefer small results, or those that remove large tensors, in a proportion drawn at random."""
    relief, jitter = generator.uniform(0, 1), generator.uniform(0, 0.5)
    return lambda new, a, b, *_: (
        math.log(new) - relief * math.log(a + b) + generator.gauss(0, jitter)
    )


def _estimate(leaves: list[Legs], order: list[Step], lengths: dict[int, int]) -> Cost:
    def size(legs: Legs) -> int:
        return math.prod(lengths[leg] for leg in legs if leg >= 0)

    tensors = leaves + [step.legs for step in order]
    calls, work, widest, stored, fixed = 40.0, 1.0, 1, 1, 0
    for left, right, legs in order:
        moving = [size(t) for t in (tensors[left], tensors[right], legs) if WINDOWS in t]
        products = min(size(tensors[left] | tensors[right]), 10**100)
        if moving:
            elementwise = len(moving) == 3
            calls += 12
            work += 1.5 * min(sum(moving), products) + (1.5 if elementwise else 0.6) * products
            widest, stored = max(widest, *moving), stored + sum(moving[:-1])
        else:
            calls += (12 + products / 10**5) * (FILTERS in legs)
            fixed += size(legs)
    return Cost(round(calls), work, widest, stored + widest, fixed)
