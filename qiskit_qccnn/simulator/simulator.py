"""The batched, differentiable simulator of one filter."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import cast

import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.angles import Affine, AngleMap
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.circuits.pixel_maps import Amplitudes
from qiskit_qccnn.simulator.chunks import chunked, recomputed
from qiskit_qccnn.simulator.costs import MAX_BYTES
from qiskit_qccnn.simulator.loading import after_preparation
from qiskit_qccnn.simulator.network import Network
from qiskit_qccnn.simulator.stages import WHOLE_QUBITS
from qiskit_qccnn.simulator.statevector import StateVector

Executor = StateVector | Network

_WORTH_A_SEARCH = 2e7
"""Nanoseconds that a state vector may take before a tensor network is planned as well."""
_VECTOR = 16
"""Torch rounds complex products differently past a row's last whole vector of this many entries.

So where it costs little, windows are padded, and equal windows then give identical outputs.
"""


class Simulator:
    """Exact values of measurements for many windows and filters, on the tensors' own device.

    Args:
        measurements: What to run. Their outputs are added up.
        angles: The map from windows and weights to gate angles.
        distribution: Give the probability of each outcome of a single measurement, without
            gradients, instead of the observables.

    Raises:
        InputError: If no executor can hold one window in memory.
    """

    def __init__(
        self, measurements: Sequence[Measurement], angles: AngleMap, *, distribution: bool = False
    ) -> None:
        self._angles = angles
        # glibc returns freed memory to the system, to fault it in again on the next step, until it
        # has seen one large block freed. Showing it one, untouched, halves the time of large steps.
        torch.empty(31 << 20, dtype=torch.uint8, device="cpu")
        rests = [rest for m in measurements if (rest := after_preparation(m, angles))]
        loaded = len(rests) == len(measurements)
        self._amplitudes = cast(Amplitudes, angles.pixel_map) if loaded else None
        self._choices = [
            _Choice(measurement, angles.affine, distribution, loaded)
            for measurement in (rests if loaded else measurements)
        ]

    def __call__(self, windows: Tensor, weights: Tensor) -> Tensor:
        """Outputs ``(F, O, W)`` for windows ``(1 or F, K, W)`` and weights ``(F, P, 1)``."""
        filters = weights.shape[0]
        executors = [choice.best(filters * windows.shape[2]) for choice in self._choices]
        if filters > 1 and filters > (most := min(e.cost.most_filters for e in executors)):
            return self._in_groups(windows, weights, most)
        size, keep = min(e.cost.slicing(windows.device.type, filters) for e in executors)
        return chunked(partial(self._run, executors), windows, weights, size, keep=keep)

    def nanoseconds(self, rows: int) -> float:
        """The estimated time of a forward and backward pass over ``rows`` windows times filters."""
        return sum(choice.best(rows).cost.nanoseconds(rows) for choice in self._choices)

    def _in_groups(self, windows: Tensor, weights: Tensor, size: int) -> Tensor:
        """The outputs, found for ``size`` filters at a time."""
        parts = []
        for start in range(0, len(weights), size):
            own = slice(start, start + size)
            seen = windows if len(windows) == 1 else windows[own]
            parts.append(recomputed(self, seen, weights[own]))
        return torch.cat(parts)

    def _run(self, executors: list[Executor], windows: Tensor, weights: Tensor) -> Tensor:
        filters, count = weights.shape[0], windows.shape[2]
        spare = -count % _VECTOR
        if spare and 10 * spare * filters * executors[0].cost.work < self.nanoseconds(
            filters * count
        ):
            padded = torch.cat([windows, windows[:, :, -1:].detach().expand(-1, -1, spare)], 2)
            return self._run(executors, padded, weights)[:, :, :count]
        if self._amplitudes:
            terms = self._amplitudes.state(windows), self._angles.weight_terms(weights)
        else:
            terms = self._angles.terms(windows, weights)
        values = executors[0](*terms)
        for executor in executors[1:]:
            values = values + executor(*terms)
        if torch.is_grad_enabled() and not values.requires_grad:
            # The measurements see no parameter, so the gradient is zero rather than missing.
            values = values + windows[:, :0].sum() + weights[:, :0].sum()
        shape = filters, values.shape[1], count
        return values if values.shape == shape else values.expand(shape).clone()


class _Choice:
    """The executors that can run one measurement."""

    def __init__(
        self, measurement: Measurement, angles: Affine, distribution: bool, loaded: bool
    ) -> None:
        self._arguments = measurement, angles, distribution
        self._settled = loaded or measurement.num_qubits <= WHOLE_QUBITS
        pure = None if measurement.noisy else StateVector(*self._arguments, loaded)
        self._state_vector = pure if pure and pure.cost.fits else None
        if not self._state_vector and (loaded or not self._network.cost.fits):
            raise InputError(
                f"The circuit is too wide to simulate{' as a density matrix' * measurement.noisy}: "
                f"its outputs depend on {measurement.num_qubits} qubits, and one window would need "
                f"more than the limit of {MAX_BYTES >> 30} GiB. Use fewer qubits (a smaller "
                f"kernel, more groups, or amplitude encoding) or fewer layers."
            )

    def best(self, rows: int) -> Executor:
        if not (pure := self._state_vector):
            return self._network
        time = pure.cost.nanoseconds(rows)
        if self._settled or time < _WORTH_A_SEARCH:
            return pure
        network = self._network
        return network if network.cost.fits and network.cost.nanoseconds(rows) < time else pure

    @cached_property
    def _network(self) -> Network:
        pure = self._state_vector
        return Network(*self._arguments, pure.cost.work if pure else math.inf)
