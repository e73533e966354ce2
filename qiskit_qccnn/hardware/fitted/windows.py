"""The distinct windows of a pass, and samples of them that rounding does not change."""

from typing import NamedTuple, Self

import numpy as np
import torch

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.scheduler.steps import merge_rows


def circuit_inputs(circuit: FilterCircuit, windows: np.ndarray) -> np.ndarray:
    """What the circuit sees of ``(windows, pixels)``. A threshold makes many windows equal."""
    if circuit.pixel_map is None:
        return windows
    return circuit.pixel_map(torch.from_numpy(windows).T[None])[0].T.numpy()


def find_distinct(circuit: FilterCircuit, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct window first occurs, and the number among those of every window."""
    _, places = merge_rows(circuit_inputs(circuit, windows).astype(np.float32))
    return np.unique(places, return_index=True)[1], places


class Windows(NamedTuple):
    """Distinct windows, each of which stands for several.

    Attributes:
        pixels: ``(windows, pixels)``.
        shares: The share of the pass that each stands for.
        lots: ``(windows, 3)``; uniform numbers, one for each sample that is drawn. They go by a
            window's place in the pass, so they are the same however its pixels were rounded.
    """

    pixels: np.ndarray
    shares: np.ndarray
    lots: np.ndarray

    @classmethod
    def of(cls, circuit: FilterCircuit, windows: np.ndarray) -> Self:
        """The distinct ones among ``(windows, pixels)``."""
        first, places = find_distinct(circuit, windows)
        lots = 1 - np.random.default_rng(0).random((len(windows), 3))
        return cls(windows[first], np.bincount(places) / len(windows), lots[first])

    @property
    def size(self) -> int:
        """How many there are."""
        return len(self.shares)

    def sample(self, count: int, lot: int, preference: np.ndarray | float = 1) -> Self:
        """``count`` of them, drawn by their shares times ``preference``, with unbiased shares.

        This is priority sampling. A small change in the preferences can swap only its last member.
        """
        if count >= self.size:
            return self
        scores = self.shares * preference
        priorities = scores / self.lots[:, lot]
        order = np.argsort(-priorities, kind="stable")
        chosen, threshold = order[:count], priorities[order[count]]
        chances = np.minimum(1, scores[chosen] / threshold)
        return type(self)(self.pixels[chosen], self.shares[chosen] / chances, self.lots[chosen])

    def without(self, others: Self) -> Self:
        """Those that are not among ``others``, which are a sample of them."""
        kept = ~np.isin(self.lots[:, 0], others.lots[:, 0])
        return type(self)(*(part[kept] for part in self))
