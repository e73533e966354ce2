"""The batched, differentiable simulator of one filter, which chooses among the executors."""

import math
from collections.abc import Sequence
from functools import cached_property, partial, reduce
from typing import cast

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.circuits.pixel_maps import Amplitudes
from qiskit_qccnn.simulator.chunks import chunked, recomputed
from qiskit_qccnn.simulator.code import FORWARD
from qiskit_qccnn.simulator.compiled import Compiled
from qiskit_qccnn.simulator.costs import MAX_BYTES, MAX_QUBITS, typical
from qiskit_qccnn.simulator.launch import NANOSECONDS_AN_OPERATION, VECTOR_BYTES
from qiskit_qccnn.simulator.loading import after_preparation
from qiskit_qccnn.simulator.modes import needs_plain_torch
from qiskit_qccnn.simulator.network import Network
from qiskit_qccnn.simulator.operators import convolve
from qiskit_qccnn.simulator.plain import Plain
from qiskit_qccnn.simulator.plan import Plan
from qiskit_qccnn.simulator.sparse import MOST_PRODUCTS
from qiskit_qccnn.simulator.translation import Translation, makes_own_terms
from qiskit_qccnn.simulator.windows import Sliding

_WORTH_A_SEARCH, _WORTH_A_SHORT_SEARCH = 1e6, 5e4
"""Nanoseconds that a state vector may take before a tensor network is planned as well."""
_NARROW = 5
"""Up to this many qubits, a network is faster only if no more than CNOTs follow the start."""
_SPARSEST = 6000
"""A program of a network's products may be this much faster than torch."""
_PRODUCTS_A_NANOSECOND = 30
"""With more for each nanosecond of the plan, too many would be left after dropping the unused."""
_MOST_PLACES = 2**60
"""The entries of a tensor, zeros included, are numbered in 64 bits."""
_PLAN_PASSES, _NETWORK_PASSES = 3.5, 6
"""A forward and backward pass takes as long as this many times the forward one's operations."""
_MOST_TERMS = 2**22
"""The most terms that torch makes for the kernel at a time."""
_SPREAD_QUBITS, _SPREAD_QUBITS_OF_A_FEW = 17, 9
"""From this width on, one state is spread over the lanes, and from that for up to eight windows."""


class Simulator:
    """Exact values of measurements for many windows and filters, wherever the tensors are.

    Args:
        measurements: What to run. Their outputs are added up.
        angles: The map from windows and weights to gate angles.
        distribution: Give the probability of each outcome of a single measurement, instead of the
            observables.
        bounds: ``(2, outputs)``; limits that a kernel keeps its outputs within.
        search: Look for a tensor network even where a state vector will do. That can take seconds.

    Raises:
        InputError: If no executor can hold one window in memory.
    """

    def __init__(
        self,
        measurements: Sequence[Measurement],
        angles: AngleMap,
        *,
        distribution: bool = False,
        bounds: np.ndarray | None = None,
        search: bool = True,
    ) -> None:
        bounds = bounds if len(measurements) == 1 else None
        self._parts = [
            Executors(each, angles, distribution, bounds, search) for each in measurements
        ]

    def __call__(self, windows: Tensor, weights: Tensor) -> Tensor:
        """Outputs ``(F, O, W)`` for windows ``(1 or F, K, W)`` and weights ``(F, P, 1)``."""
        return reduce(torch.add, (part(windows, weights) for part in self._parts))

    def whole_kernel(self, filters: int, count: int, like: Tensor) -> Compiled | None:
        """The program that goes from pixels and weights to outputs, if that is the fastest way."""
        first, *others = self._parts
        return None if others or not first.takes_pixels else first.kernel(filters, count, like)

    def nanoseconds(self, count: int, filters: int = 1) -> float:
        """The estimated time of a forward and backward pass over ``count`` windows on a CPU."""
        return sum(min(part.times(filters, count).values()) for part in self._parts)

    def call_nanoseconds(self, count: int) -> float:
        """What such a pass spends in Python if torch runs it. No GPU can make it shorter."""
        return sum(part.torch_executor(count).cost.nanoseconds(0) for part in self._parts)


class Executors:
    """The ways to run one measurement. Each is made when it is first needed."""

    def __init__(
        self,
        measurement: Measurement,
        angles: AngleMap,
        distribution: bool,
        bounds: np.ndarray | None,
        search: bool,
    ) -> None:
        self._search = search
        rest = after_preparation(measurement, angles)
        self._amplitudes = cast(Amplitudes, angles.pixel_map) if rest else None
        self._measurement, self._angles = rest or measurement, angles
        self._distribution, self._bounds = distribution or measurement.is_distribution, bounds
        has_weight_terms = angles.affine.still.array.shape[1] > angles.num_weights
        self.takes_pixels = makes_own_terms(angles) or (bool(rest) and not has_weight_terms)
        self._plan, self._plan_work = None, math.inf
        self._plan_kernels: dict[int, Compiled] = {}
        if not measurement.noisy and measurement.num_qubits <= MAX_QUBITS:
            self._plan = Plan(self._measurement, angles.affine)
            self._plan_work = self._plan.operations * NANOSECONDS_AN_OPERATION * _PLAN_PASSES
        elif rest or not self._network.cost.fits:
            state = " as a density matrix" if measurement.noisy else ""
            raise InputError(
                f"The circuit is too wide to simulate{state}: its outputs depend on "
                f"{measurement.num_qubits} qubits, and one window would need more than the limit "
                f"of {MAX_BYTES >> 30} GiB. Use fewer qubits (a smaller kernel, more groups, or "
                f"amplitude encoding) or fewer layers."
            )

    def __call__(self, windows: Tensor, weights: Tensor) -> Tensor:
        filters, count = weights.shape[0], typical(windows.shape[2])
        if needs_plain_torch(windows, weights) or not (own := self.kernel(filters, count, windows)):
            return self.in_torch(windows, weights)
        if self.takes_pixels:
            return self._in_kernel(own, windows, weights)
        size = max(1, _MOST_TERMS // (filters * (1 + self._angles.affine.moving.array.shape[1])))
        return chunked(partial(self._in_kernel, own), windows, weights, size, keep=4 * size)

    def times(self, filters: int, count: int) -> dict[str, float]:
        """The estimated nanoseconds on a CPU of each way that is worth a look."""
        rows = filters * count
        times = {"plan": rows * self._plan_work} if self._plan else {}
        if self._may_use_network(times.get("plan", math.inf)):
            times["torch"] = self._network.cost.nanoseconds(rows)
            if self._network_kernel:
                once, each = self._network_kernel.code(FORWARD).operations
                operations = _NETWORK_PASSES * (16 * once * filters + each * rows)
                times["network"] = operations * NANOSECONDS_AN_OPERATION
        return times

    def kernel(self, filters: int, count: int, like: Tensor) -> Compiled | None:
        """The fastest program for tensors like this one, unless torch has to do the work."""
        if not like.is_cpu:
            return None
        times = self.times(filters, count)
        way = min(times, key=times.__getitem__)
        if way != "plan":
            return self._network_kernel if way == "network" else None
        width = self._measurement.num_qubits
        is_wide = width >= (_SPREAD_QUBITS_OF_A_FEW if count <= 8 else _SPREAD_QUBITS)
        can_spread = not (self._distribution or self._amplitudes)
        return self._plan_kernel(VECTOR_BYTES // like.itemsize if is_wide and can_spread else 1)

    def in_torch(self, windows: Tensor, weights: Tensor) -> Tensor:
        """The outputs, by ordinary torch operators alone."""
        filters = weights.shape[0]
        executor = self.torch_executor(filters * typical(windows.shape[2]))
        most = executor.cost.most_filters
        if filters <= most:
            size, keep = executor.cost.slicing(windows.device.type, filters)
            return chunked(partial(self._run, executor), windows, weights, size, keep=keep)
        groups = weights.split(most)
        seen = [windows] * len(groups) if len(windows) == 1 else windows.split(most)
        return torch.cat(list(map(partial(recomputed, self.in_torch), seen, groups, strict=True)))

    def torch_executor(self, rows: int) -> Plain | Network:
        """The faster way for ordinary torch to run so many windows times filters."""
        time = self._plain.cost.nanoseconds(rows) if self._plan else math.inf
        if self._may_use_network(time) and self._network.cost.nanoseconds(rows) < time:
            return self._network
        return self._plain

    def _may_use_network(self, plan_nanoseconds: float) -> bool:
        if not self._plan:
            return True
        if not self._search:
            return False
        if len(self._plan.steps) <= 1:
            is_worth_it = plan_nanoseconds > _WORTH_A_SHORT_SEARCH
        else:
            is_worth_it = plan_nanoseconds > _WORTH_A_SEARCH and self._plan.width > _NARROW
        return is_worth_it and not self._amplitudes and self._network.cost.fits

    def _in_kernel(self, compiled: Compiled, windows: Tensor, weights: Tensor) -> Tensor:
        if not makes_own_terms(self._angles):
            windows, weights = self._terms(windows, weights)
        # The windows are one image, in which each group of channels has a filter's pixels.
        sliding = Sliding((1,), (1,), (1,), windows.shape[0])
        maps = convolve(compiled, windows.flatten(0, 1)[None], weights.squeeze(2), sliding)
        return maps[0].unflatten(0, (weights.shape[0], -1))

    def _terms(self, windows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The terms of the angles. Pixels that are loaded as the state stay as they are."""
        if self._amplitudes:
            return windows, self._angles.weight_terms(weights)
        return self._angles.terms(windows, weights)

    def _run(self, executor: Plain | Network, windows: Tensor, weights: Tensor) -> Tensor:
        return self._of_terms(executor, *self._terms(windows, weights))

    def _of_terms(self, executor: Plain | Network, moving: Tensor, still: Tensor) -> Tensor:
        values = executor(self._amplitudes.state(moving) if self._amplitudes else moving, still)
        # What the measurement does not see gets a gradient of zero, and keeps its axis.
        return values + (moving[:, :0].sum(1, keepdim=True) + still[:, :0].sum(1, keepdim=True))

    def _kernel_in_torch(self, windows: Tensor, weights: Tensor) -> Tensor:
        """What a program computes from its own arguments, which may be terms already."""
        if self.takes_pixels:
            return self.in_torch(windows, weights)
        executor = self.torch_executor(weights.shape[0] * windows.shape[2])
        return self._of_terms(executor, windows, weights)

    def _plan_kernel(self, spread: int) -> Compiled:
        assert self._plan
        if spread not in self._plan_kernels:
            loaded = self._amplitudes.num_pixels if self._amplitudes else 0
            translation = Translation(self._angles, loaded, spread)
            program = translation.of_plan(self._plan, self._measurement, self._distribution)
            self._plan_kernels[spread] = Compiled(program, self._bounds, self._kernel_in_torch)
        return self._plan_kernels[spread]

    @cached_property
    def _plain(self) -> Plain:
        assert self._plan
        loaded = self._amplitudes is not None
        return Plain(self._plan, self._measurement, self._angles.affine, self._distribution, loaded)

    @cached_property
    def _network(self) -> Network:
        rival = _SPARSEST / 20 * self._plan_work
        return Network(self._measurement, self._angles.affine, self._distribution, rival)

    @cached_property
    def _network_kernel(self) -> Compiled | None:
        """The shortest program of the network, if any of its orders is worth writing out.

        A program leaves out the zeros, so its length follows an order's cost in torch only loosely.
        """
        kernels, most = [], min(MOST_PRODUCTS, _PRODUCTS_A_NANOSECOND * self._plan_work)
        # Noise leaves few zeros, so the order that suits torch is the best here too.
        for order in self._network.orders[: 1 if self._measurement.noisy else None]:
            is_hopeless = order.cost.work > _SPARSEST * self._plan_work
            if is_hopeless or order.cost.stored + order.cost.fixed > _MOST_PLACES:
                continue
            if program := Translation(self._angles).of_network(self._network, order, most):
                kernels.append(Compiled(program, self._bounds, self._kernel_in_torch))
        return min(kernels, key=lambda each: each.code(FORWARD).operations[1], default=None)
