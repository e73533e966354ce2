"""A layer's filters as a device measured them at a few nodes: the grid's, or fitted ones."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, find_grid
from qiskit_qccnn.hardware.fitted.design import Design, Goal, Slopes, choose_shots, make_design
from qiskit_qccnn.hardware.fitted.fit import Fit
from qiskit_qccnn.hardware.fitted.neighbours import Neighbours
from qiskit_qccnn.hardware.fitted.windows import Windows
from qiskit_qccnn.hardware.record import FitRecord
from qiskit_qccnn.hardware.settings import MAX_RANK
from qiskit_qccnn.nn.evaluator import Evaluator
from qiskit_qccnn.simulator import Simulator, chunked

if TYPE_CHECKING:
    from qiskit_qccnn.nn.devices import DeviceBackend

_NUMBERS_AT_A_TIME = 2**24


class FitError(InputError):
    """The fitted plan cannot stand for these windows. The message prices the remedies."""


class Measured(Protocol):
    """A layer's filters at the weights that were measured. Windows are ``(1 or F, K, W)``."""

    def __call__(self, windows: Tensor) -> Tensor:
        """The outputs ``(F, O, W)``."""

    def anchors(self, windows: Tensor) -> Tensor:
        """The windows whose outputs these are given, which are themselves if possible."""


class Sensitivity(NamedTuple):
    """An image's windows ``(1 or F, K, W)``, and its logits' slopes ``(probes, F, O, W)``."""

    windows: Tensor
    slopes: Tensor


class MeasuredGrid:
    """The exact grid, with the device's values at its nodes."""

    def __init__(self, backend: DeviceBackend, circuit: FilterCircuit, weights: Tensor) -> None:
        Evaluator(circuit, backend)  # it refuses a circuit whose grid is missing or too large
        grid = find_grid(circuit)
        assert grid
        rows = _angles(circuit, grid.nodes.like(weights), weights)
        means = torch.from_numpy(backend.measure(circuit, rows, backend.shots)[0])
        self._grid, self._values = grid, means.unflatten(0, (len(weights), -1)).transpose(1, 2)

    def __call__(self, windows: Tensor) -> Tensor:
        filters, outputs, _ = self._values.shape
        size = 1 + _NUMBERS_AT_A_TIME // (filters * self._grid.footprint(outputs))
        return chunked(self._grid.interpolate, windows, self._values.to(windows), size)

    def anchors(self, windows: Tensor) -> Tensor:
        return windows


class FittedLayer(NamedTuple):
    """A fit for each of a layer's filters, and the shots that each of their rows had."""

    fits: list[Fit]
    shots: int

    def __call__(self, windows: Tensor) -> Tensor:
        pairs = zip(self.fits, by_filter(windows, len(self.fits)), strict=True)
        return as_maps([fit(own) for fit, own in pairs], windows)

    def anchors(self, windows: Tensor) -> Tensor:
        pairs = zip(self.fits, by_filter(windows, len(self.fits)), strict=True)
        return as_maps([fit.anchors(own) for fit, own in pairs], windows)


class FittedPlan:
    """The fitted plan for one circuit on one device. Called as a layer's filters, it fits a pass.

    The values then come from the device, and the gradients from the local simulator.
    """

    def __init__(self, backend: DeviceBackend, circuit: FilterCircuit) -> None:
        self._backend, self._circuit, self._neighbours = backend, circuit, Neighbours(circuit)

    def __call__(self, windows: Tensor, weights: Tensor) -> Tensor:
        values = self.measure(windows, weights, self._backend.goal)(windows)
        if not (torch.is_grad_enabled() and (windows.requires_grad or weights.requires_grad)):
            return values
        simulated = self._local(windows, weights)
        return values + (simulated - simulated.detach())

    @cached_property
    def _local(self) -> Simulator:
        return local_simulator(self._backend, self._circuit)

    def measure(
        self, windows: Tensor, weights: Tensor, goal: Goal, images: Sequence[Sensitivity] = ()
    ) -> Measured:
        """Choose nodes among the windows, measure them in one request, fit, and check the fits.

        Args:
            windows: All that the layer is to see.
            weights: Its weights.
            goal: The error to plan for.
            images: With these, the error of the logits is planned for too.

        Raises:
            FitError: If no basis is small enough, or the device does not follow it.
        """
        backend = self._backend
        designs = self._design(windows, weights, goal, images)
        if not designs:
            raise FitError(
                f"The fitted plan needs a basis of more than {MAX_RANK} functions for these "
                f"windows, so they were not sent. {self._packed_remedy(windows, weights, goal)}"
            )
        shots = choose_shots(designs, goal)
        means, variances = self._run(backend, designs, weights, shots)
        if unknown := bool(np.isnan(means).any()):
            means, variances = self._expected(designs, weights, shots)
        ends = np.cumsum([len(design.windows) for design in designs])[:-1]
        parts = zip(designs, np.split(means, ends), np.split(variances, ends), strict=True)
        layer = FittedLayer([Fit(self._circuit, *part) for part in parts], shots)
        backend.note(layer)
        if unknown:  # it is a quote, which needs no more than likely windows for later layers
            return _Ideal(self._neighbours.simulator, weights.detach())
        for record in (fit.check(goal, shots) for fit in layer.fits):
            if not record.passed:
                larger = self._larger(windows, weights, goal, images, record.rank or MAX_RANK)
                packed = self._packed_remedy(windows, weights, goal)
                raise FitError(f"{_describe_failure(record)} {larger}{packed}")
        return layer

    def _design(
        self, windows: Tensor, weights: Tensor, goal: Goal, images: Sequence[Sensitivity]
    ) -> list[Design]:
        """A design for each filter, or none if some filter has none."""
        designs, count = [], len(weights)
        distinct = [Windows.of(self._circuit, own) for own in by_filter(windows, len(windows))]
        seen = [(by_filter(image.windows, count), _numbers(image.slopes)) for image in images]
        for number, own in enumerate(_numbers(weights)[..., 0]):
            slopes = [Slopes(each[number], s[:, number].transpose(2, 0, 1)) for each, s in seen]
            pool = distinct[number % len(distinct)]
            if not (design := make_design(self._neighbours, pool, own, goal, slopes)):
                return []
            designs.append(design)
        return designs

    def _run(
        self, backend: DeviceBackend, designs: list[Design], weights: Tensor, shots: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = [
            _angles(self._circuit, torch.from_numpy(design.windows).T[None], own[None].cpu())
            for design, own in zip(designs, weights, strict=True)
        ]
        return backend.measure(self._circuit, np.vstack(rows), shots, guess=False)

    def _expected(
        self, designs: list[Design], weights: Tensor, shots: int
    ) -> tuple[np.ndarray, np.ndarray]:
        pairs = zip(designs, _numbers(weights)[..., 0], strict=True)
        means = np.vstack([self._neighbours.ideal(design.windows, own) for design, own in pairs])
        amplification = self._backend.goal.amplification
        return means, amplification * self._neighbours.shot_variance(means) / shots

    def _larger(
        self, windows: Tensor, weights: Tensor, goal: Goal, images: Sequence[Sensitivity], rank: int
    ) -> str:
        """The price of a basis of twice this rank, as a sentence, if there can be one."""
        goal = goal._replace(least_rank=min(2 * rank, MAX_RANK))
        designs = self._design(windows, weights, goal, images)
        if rank == MAX_RANK or not designs:
            return ""
        shots = choose_shots(designs, goal)
        price = self._backend.price(lambda twin: self._run(twin, designs, weights, shots))
        return f"`fit_rank={goal.least_rank}` would cost about {price.qpu_seconds:,} QPU seconds. "

    def _packed_remedy(self, windows: Tensor, weights: Tensor, goal: Goal) -> str:
        groups = by_filter(windows, len(windows))
        rows = goal.stride * sum(Windows.of(self._circuit, own).size for own in groups)
        seconds = self._backend.packed_seconds(self._circuit, rows * len(weights) // len(groups))
        return f"`plan='packed'` would cost about {seconds:,} QPU seconds for this layer."


class _Ideal(NamedTuple):
    simulator: Simulator
    weights: Tensor

    def __call__(self, windows: Tensor) -> Tensor:
        return self.simulator(windows.detach(), self.weights.to(windows))

    def anchors(self, windows: Tensor) -> Tensor:
        return windows


def local_simulator(backend: DeviceBackend, circuit: FilterCircuit) -> Simulator:
    """The filter as a device's back end trains it locally."""
    return Simulator(backend.local(circuit).measurements(circuit), circuit.angles)


def by_filter(windows: Tensor, filters: int) -> list[np.ndarray]:
    """Each filter's ``(windows, pixels)``."""
    groups = list(_numbers(windows).swapaxes(1, 2))
    return groups * (filters // len(groups))


def as_maps(values: Sequence[np.ndarray], like: Tensor) -> Tensor:
    """Each filter's ``(windows, values)`` as one tensor ``(F, values, W)``."""
    return torch.from_numpy(np.stack(values)).transpose(1, 2).to(like)


def _numbers(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _angles(circuit: FilterCircuit, windows: Tensor, weights: Tensor) -> np.ndarray:
    """A row of gate angles for each filter and window."""
    return _numbers(
        circuit.angles(windows.double(), weights.double()).transpose(1, 2).flatten(0, 1)
    )


def _describe_failure(record: FitRecord) -> str:
    return (
        f"The fitted plan failed its check, so its features were not used. At {record.checks} "
        f"windows that were measured directly, a basis of {record.rank} misses by "
        f"{record.misfit:.4f}, and their shot noise is {record.shot_noise:.4f}. That leaves an "
        f"error of {record.error:.4f}, where {record.allowed_error:.4f} is allowed."
    )
