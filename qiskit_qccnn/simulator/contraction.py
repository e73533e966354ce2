"""Chooses the order in which a network's tensors are contracted.

The windows count as one more leg, so the search keeps large tensors free of them where it can.
"""

import math
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

from opt_einsum.paths import ssa_greedy_optimize

from qiskit_qccnn.simulator.costs import Cost

WINDOWS, FILTERS = -1, -2
"""The legs of tensors that vary with the window, and with the weights."""

TINY = 4096
"""A contraction of weights with no more products than this needs no call of its own."""

_TYPICAL = {WINDOWS: 1024, FILTERS: 2}
_SEARCH_BUDGET = 3000
"""Trials times tensors."""

Legs = frozenset[int]
Score = Callable[..., object]


class Step(NamedTuple):
    """Contract tensors number ``left`` and ``right`` into a new one with ``legs``."""

    left: int
    right: int
    legs: Legs


def find_order(
    tensors: list[Legs], open_legs: list[int], lengths: dict[int, int]
) -> tuple[list[Step], Cost]:
    """The cheapest order found, and its cost. Each result takes the next free number."""
    lengths, output = lengths | _TYPICAL, frozenset([*open_legs, *_TYPICAL])

    def size(legs: Legs) -> int:
        return math.prod(lengths[leg] for leg in legs)

    def search(numbers: list[int], score: Score) -> Iterator[Step]:
        known = dict(enumerate(numbers))
        legs = [tensors[number] for number in numbers]
        if len(legs) > 1:
            for left, right in ssa_greedy_optimize(legs, output, lengths, cost_fn=score):
                known[len(legs)] = len(tensors) + len(legs) - len(numbers)
                legs.append((legs[left] ^ legs[right]) | (legs[left] & output))
                yield Step(known[left], known[right], legs[-1])

    # Merging neighbours into a tensor no larger than they are is always worthwhile. Doing that
    # first leaves few enough tensors for many randomised trials.
    merges = []
    everything = list(tensors)
    for step in search(list(range(len(tensors))), lambda new, a, b, *_: (new > max(a, b), new)):
        if size(step.legs) > max(size(everything[step.left]), size(everything[step.right])):
            break
        merges.append(step)
        everything.append(step.legs)
    tensors = everything
    rest = sorted(set(range(len(tensors))).difference(*(step[:2] for step in merges)))
    orders = [
        merges + list(search(rest, _random_score(random.Random(trial))))
        for trial in range(min(len(rest), max(4, _SEARCH_BUDGET // len(rest))))
    ]
    leaves = tensors[: len(tensors) - len(merges)]
    costs = [_estimate(leaves, order, lengths) for order in orders]
    return min(zip(orders, costs, strict=True), key=lambda pair: pair[1].nanoseconds(1024))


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
            calls += 30 if elementwise else 12
            work += 0.25 * min(sum(moving), products) + (0.25 if elementwise else 0.1) * products
            widest, stored = max(widest, *moving), stored + sum(moving[:-1])
        else:
            calls += (12 * (products > TINY) + products / 10**5) * (FILTERS in legs)
            fixed += size(legs)
    return Cost(round(calls), work, widest, stored + widest, fixed)
