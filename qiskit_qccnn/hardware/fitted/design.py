"""Chooses a filter's basis, its nodes, the windows that check them, and the shots."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qiskit_qccnn.hardware.fitted.neighbours import Neighbours
from qiskit_qccnn.hardware.fitted.windows import Windows, find_distinct
from qiskit_qccnn.hardware.settings import MAX_RANK

_POOL, _NODES, _CHECKS = range(3)
"""The lot by which each sample is drawn."""

_POOL_SIZE = 2500
"""The basis and the nodes are found among this many windows."""

_RANKS = (16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256, 320, MAX_RANK)
_NODES_EACH = 3
"""Nodes for each function of the basis, or for each check if that makes more."""

_CHECKED_VALUES, _LEAST_CHECKS = 192, 24
"""With so many values, a check knows its squared misfit to about a tenth."""

_BIAS_SHARE, _NOISE_SHARE = 0.25, 0.5
"""The parts of the allowed squared error that are planned for. The rest is a margin."""

_ROUNDING = 1e-20

_LEAST_SHOTS = 256
"""With fewer, a tile has too few to tell its own shot noise."""


class Goal(NamedTuple):
    """The error to plan for.

    Attributes:
        shots: The shots of the packed plan whose error is to be matched.
        error: The RMS error of the features, in place of that.
        least_rank: The smallest basis to try.
        amplification: By how much mitigation multiplies a variance.
        image_windows: How many windows an image has, or is taken to have.
        stride: The windows at hand are every so many of the pass's.
    """

    shots: int
    error: float | None = None
    least_rank: int = 1
    amplification: float = 1
    image_windows: int = 196
    stride: int = 1


class Slopes(NamedTuple):
    """How the logits of one image depend on one filter.

    Attributes:
        windows: ``(windows, pixels)``.
        slopes: ``(windows, probes, outputs)``; the derivatives of some random sums of the logits.
    """

    windows: np.ndarray
    slopes: np.ndarray


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of a window: combinations of the columns of a filter's family."""

    neighbours: Neighbours
    weights: np.ndarray
    count: int
    combinations: np.ndarray

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """``(windows, rank)``."""
        return self.neighbours.family(windows, self.weights, self.count) @ self.combinations


@dataclass(frozen=True, eq=False)
class Design:
    """What is to be measured for one filter.

    Attributes:
        nodes: The windows that the fit is made from.
        checks: Further windows, which test it.
        distinct: How many distinct windows they stand for.
        variance: The mean variance of one shot of an output.
        basis: The functions that are fitted. Without any, every distinct window is a node.
        solver: ``(rank, nodes)``; from the values at the nodes to the basis's coefficients.
        noise_gain: The variance of a fitted value, over that of a node's.
        logit_variances: What the nodes, and the packed plan's rows, give the logits at one shot.
    """

    nodes: np.ndarray
    checks: np.ndarray
    distinct: int
    variance: float
    basis: Basis | None
    solver: np.ndarray
    noise_gain: float
    logit_variances: tuple[float, float]

    @property
    def rank(self) -> int | None:
        """The size of the basis, if there is one."""
        return len(self.solver) if self.basis else None

    @property
    def windows(self) -> np.ndarray:
        """All that are measured: the nodes, then the checks."""
        return np.vstack([self.nodes, self.checks])


def make_design(
    neighbours: Neighbours,
    windows: Windows,
    weights: np.ndarray,
    goal: Goal,
    images: Sequence[Slopes],
) -> Design | None:
    """The smallest design that meets the goal, or ``None`` if no basis is small enough."""
    search = _Search(neighbours, windows, weights, images)
    allowed = search.variance / goal.shots if goal.error is None else goal.error**2
    allowed_in_logits = search.packed_variance / goal.shots
    outputs, design = neighbours.circuit.num_outputs, None
    checks = max(_LEAST_CHECKS, -(-_CHECKED_VALUES // outputs))
    least = max(goal.least_rank, _RANKS[0])
    for rank in least, *(rank for rank in _RANKS if rank > least):
        nodes = _NODES_EACH * max(rank, checks)
        if windows.size <= nodes + checks:
            return search.direct()
        trial, bias, logit_bias = search.fitted(rank, nodes, checks)
        if bias <= _BIAS_SHARE * allowed + _ROUNDING:
            design = trial
            if goal.error or logit_bias <= _BIAS_SHARE * allowed_in_logits + _ROUNDING:
                break
    return design


def choose_shots(designs: Sequence[Design], goal: Goal) -> int:
    """The shots for each row of a layer's designs, which share their jobs."""
    if goal.error is not None:
        # The fit averages the noise of its nodes, and a direct row has only its own.
        shares = [1 if each.basis else _NOISE_SHARE + _BIAS_SHARE for each in designs]
        variance = max(each.variance / share for each, share in zip(designs, shares, strict=True))
        wanted = goal.amplification * variance / goal.error**2
        return _rounded_up(max(wanted, _LEAST_SHOTS))
    fitted, packed = np.sum([each.logit_variances for each in designs], axis=0)
    if packed:
        factor = fitted / packed / _NOISE_SHARE
    else:
        # Nothing is known of the logits. They may be a mean over an image's windows, in which the
        # packed plan's errors cancel and a fit's do not.
        shares = [min(goal.image_windows, each.distinct) / len(each.nodes) for each in designs]
        factor = max(shares) / _NOISE_SHARE
    # A check must be no noisier than the error that it looks for.
    return _rounded_up(max(goal.shots * max(factor, 1), _LEAST_SHOTS))


def _rounded_up(shots: float) -> int:
    """The next of four steps to a doubling, so that rounding errors do not change the shots."""
    return round(2 ** (math.ceil(4 * math.log2(shots) - 1e-6) / 4))


class _Search:
    """Tries ranks for one filter, on a pool of its windows and on those of a few images."""

    def __init__(
        self,
        neighbours: Neighbours,
        windows: Windows,
        weights: np.ndarray,
        images: Sequence[Slopes],
    ) -> None:
        self._neighbours, self._windows, self._weights = neighbours, windows, weights
        self._pool = pool = windows.sample(_POOL_SIZE, _POOL)
        self._images = [_merged(neighbours, image) for image in images]
        self._pixels = np.vstack([pool.pixels, *(image.windows for image in self._images)])
        variances = neighbours.shot_variance(neighbours.ideal(self._pixels, weights))
        self._variances = np.average(variances[: pool.size], axis=0, weights=pool.shares)
        self.variance = float(self._variances.mean())
        self.packed_variance = sum(
            float((image.slopes**2 * own[:, None]).sum())
            for image, own in self._by_image(variances)
        )
        self._count = 0

    def direct(self) -> Design:
        """The design that measures every distinct window."""
        pixels, both = self._windows.pixels, (self.packed_variance,) * 2
        return Design(pixels, pixels[:0], len(pixels), self.variance, None, np.zeros(0), 1, both)

    def fitted(self, rank: int, count: int, checks: int) -> tuple[Design, float, float]:
        """A design of this rank, and its squared bias in the features and in the logits."""
        self._widen(rank)
        pool, combinations = self._pool, self._directions[:, :rank]
        values = self._family @ combinations
        leverage = np.square(values[: pool.size]).mean(1)
        # Half of the nodes go where the basis is hard to pin down, and half where windows are many.
        nodes = pool.sample(count, _NODES, 1 + leverage)
        order = np.argsort(pool.lots[:, _POOL])
        places = order[np.searchsorted(pool.lots[order, _POOL], nodes.lots[:, _POOL])]
        scale = np.sqrt(nodes.shares)
        solver = np.linalg.pinv(values[places] * scale[:, None], rcond=1e-3) * scale

        trials = self._trials.reshape(len(values), -1)
        misses = (values @ (solver @ trials[places]) - trials).reshape(self._trials.shape)
        # As in the check, only windows that the fit has not seen can tell how good it is.
        unseen = np.delete(np.arange(pool.size), places)
        bias = np.average(np.square(misses[unseen]).mean((1, 2)), weights=pool.shares[unseen])
        logit_bias = sum(
            np.square(np.einsum("wpo,wto->pt", image.slopes, own)).mean(1).sum()
            for image, own in self._by_image(misses)
        )
        noise = sum(
            (np.square(image.slopes.T @ own @ solver).sum((1, 2)) * self._variances).sum()
            for image, own in self._by_image(values)
        )
        design = Design(
            nodes=nodes.pixels,
            checks=self._windows.without(nodes).sample(checks, _CHECKS).pixels,
            distinct=self._windows.size,
            variance=self.variance,
            basis=Basis(self._neighbours, self._weights, self._count, combinations),
            solver=solver,
            noise_gain=float(np.square(solver).sum()),  # the basis is orthonormal
            logit_variances=(float(noise), self.packed_variance),
        )
        return design, float(bias), float(logit_bias)

    def _widen(self, rank: int) -> None:
        """Have a family with at least twice ``rank`` columns, and its principal directions."""
        neighbours, pool = self._neighbours, self._pool
        columns = max(64, 2 ** math.ceil(math.log2(2 * rank)))
        count = max(4, -(-columns // neighbours.circuit.num_outputs))
        if count == self._count:
            return
        if not self._count:
            self._trials = neighbours.trials(self._pixels, self._weights)
        self._count, self._family = count, neighbours.family(self._pixels, self._weights, count)
        scaled = self._family[: pool.size] * np.sqrt(pool.shares / pool.shares.sum())[:, None]
        squares, vectors = (each[..., ::-1] for each in np.linalg.eigh(scaled.T @ scaled))
        real = squares > 1e-12 * squares[0]
        self._directions = vectors[:, real] / np.sqrt(squares[real])

    def _by_image(self, values: np.ndarray) -> Iterator[tuple[Slopes, np.ndarray]]:
        """Each image, with its part of an array that has a row for each of ``_pixels``."""
        start = self._pool.size
        for image in self._images:
            yield image, values[start : start + len(image.windows)]
            start += len(image.windows)


def _merged(neighbours: Neighbours, image: Slopes) -> Slopes:
    """An image's distinct windows. Equal ones share their error in every plan."""
    first, places = find_distinct(neighbours.circuit, image.windows)
    slopes = np.zeros((len(first), *image.slopes.shape[1:]))
    np.add.at(slopes, places, image.slopes)
    return Slopes(image.windows[first], slopes)
