"""A filter on a back end, as a differentiable function of windows and weights."""

import math
from functools import partial
from typing import Any

import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, Grid, Threshold, find_grid
from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.patterns import Patterns
from qiskit_qccnn.nn.connector import AngleConnector
from qiskit_qccnn.nn.interface import Backend
from qiskit_qccnn.nn.shots import Shots
from qiskit_qccnn.simulator import Simulator, chunked
from qiskit_qccnn.simulator.compiled import Compiled
from qiskit_qccnn.simulator.costs import Cost, typical
from qiskit_qccnn.simulator.launch import NOT_FINITE
from qiskit_qccnn.simulator.modes import Named, is_ordinary, needs_plain_torch
from qiskit_qccnn.simulator.operators import SLIDING_SCHEMA, as_sliding, convolve
from qiskit_qccnn.simulator.windows import Sliding

_MOST_BITS = 20
MAX_GRID_NODES = 2**_MOST_BITS
MAX_GRID_VALUES = 2**27
"""The most nodes times output channels."""

MAX_PASS_VALUES = 2**26
"""A back end is given a pass in slices of windows, if its angles and results would be more."""

MAX_WINDOW_VALUES = 2**25
"""Overlapping windows are a larger copy of the images. Past this, it is made in slices."""

_REMEMBERED_SHAPES = 64


class Evaluator(Named):
    """Takes windows ``(1 or F, K, W)`` and weights ``(F, P, 1)`` to outputs ``(F, O, W)``.

    Attributes:
        simulator: The built-in simulator, unless gradients come from the shift rule.
        connector: The way to the estimator, unless the simulator does everything.
        exact: Whether the same arguments always give the same outputs. On a device they do,
            because its journal answers for a row that has run.
    """

    def __init__(self, circuit: FilterCircuit, backend: BaseEstimatorV2) -> None:
        super().__init__()
        self.circuit, self.backend = circuit, backend
        self.simulator: Simulator | None = None
        self.connector: AngleConnector | None = None
        self._shots: Shots | None = None
        self._grid: Grid | Patterns | None = None
        self.exact = self._bounded = self._grid_forced = False
        self._bounds = [Constant(bound[:, None]) for bound in circuit.bounds]
        self._kernels: dict[tuple, Compiled | None] = {}
        self._filters = backend.filters(circuit) if isinstance(backend, Backend) else None
        if not isinstance(backend, Backend):
            # Nothing is known of another estimator's statistics, so it gets no shortcuts.
            self.connector = AngleConnector(circuit, backend)
            return
        self.exact, self._bounded = backend.repeatable, backend.shots is None
        is_exact_simulator = backend.name == "torch" and backend.shots is None
        if not (is_exact_simulator and backend.gradient == "backprop"):
            self.connector = AngleConnector(circuit, backend)
            self.connector(torch.zeros(0, len(circuit.angles)))  # refuses what cannot be run
        if backend.gradient == "backprop":
            self.simulator = Simulator(
                backend.measurements(circuit), circuit.angles, bounds=circuit.bounds
            )
        # A subclass may get its shots elsewhere, as a device does.
        if type(backend) is Backend and backend.shots and backend.gradient != "spsa":
            grid = _usable_grid(circuit, False) if backend.may_interpolate else None
            self._shots = Shots(circuit, backend, grid)
        if backend.grid is not False:
            self._grid_forced = bool(backend.grid)
            self._grid = _usable_grid(circuit, self._grid_forced)
            step = circuit.pixel_map
            # A scheduler merges equal rows by itself, and a subclass may give other values.
            if type(step) is Threshold and step.num_pixels <= _MOST_BITS and not self.connector:
                self._grid = Patterns(step)

    def __call__(self, windows: Tensor, weights: Tensor) -> Tensor:
        """The outputs of each filter for each window."""
        rows = weights.shape[0] * windows.shape[2]
        if isinstance(rows, int) and not rows:
            empty = windows[:, :1] + weights[:, :0].sum()
            return empty.expand(len(weights), self.circuit.num_outputs, 0)
        if self.connector and isinstance(self.backend, Backend):
            self.backend.usage.windows += rows
        return self._evaluate(windows, weights)

    def convolve(self, images: Tensor, weights: Tensor, sliding: Sliding) -> Tensor:
        """Maps ``(N, F × O, positions…)`` for images ``(N, C, sides…)`` and weights ``(F, P)``."""
        if torch.compiler.is_dynamo_compiling():
            if self.connector:  # a job cannot be part of a graph
                return torch.compiler.disable(self._convolve)(images, weights, sliding)
        elif is_ordinary(images) or torch.compiler.is_exporting():
            return self._convolve(images, weights, sliding)
        return torch.ops.qiskit_qccnn.layer(images, weights, self.name, *sliding)

    def linearised(self, windows: Tensor, weights: Tensor) -> Tensor:
        """A tensor with the gradients of the outputs, found without paying for their values."""
        if self.simulator:
            return self.simulator(windows, weights)
        assert self.connector
        rows, columns = self._rows(windows, weights)
        jacobian = self.connector.neural_network.jacobian(rows.numpy(force=True), columns)
        linear = (rows.new_tensor(jacobian) * rows[:, None, columns]).sum(2)
        return _by_filter(linear, weights)

    def _convolve(self, images: Tensor, weights: Tensor, sliding: Sliding) -> Tensor:
        if needs_plain_torch(images, weights):
            if self.connector:
                raise InputError(
                    f"A layer on {self.backend!r} cannot be exported or used in torch.func or "
                    f"forward-mode derivatives, because its values come from jobs. Assign "
                    f"layer.backend = 'torch' first; a calibration is fine, but shots are not."
                )
        elif compiled := self._kernel(images, weights.shape[0], sliding):
            return convolve(compiled, images, weights, sliding)
        elif images.is_cpu and is_ordinary(images):  # on a GPU, the check would stall the step
            _check_finite(images.detach())
        run, weights = partial(self._maps, sliding), weights.unsqueeze(2)
        if self.connector:  # running a slice again would send its rows twice
            return run(images, weights)
        values = math.prod((*images.shape[1:], *sliding.kernel_size)) // math.prod(sliding.stride)
        if sliding.groups > 1:  # each filter is then given a copy of its group's windows
            values *= weights.shape[0] // sliding.groups
        return chunked(run, images, weights, 1 + MAX_WINDOW_VALUES // (1 + typical(values)), dim=0)

    def _kernel(self, images: Tensor, filters: int, sliding: Sliding) -> Compiled | None:
        """The program that does all the work, unless there is none or the grid is quicker."""
        shape = images.shape if is_ordinary(images) else None
        key = shape, images.dtype, images.device, filters, sliding
        if key not in self._kernels:
            count = typical(math.prod([images.shape[0], *sliding.positions(images.shape[2:])]))
            compiled = None
            if self.simulator and not self.connector and not self._uses_grid(filters, count):
                compiled = self.simulator.whole_kernel(filters, count, images)
            if len(self._kernels) == _REMEMBERED_SHAPES:
                self._kernels.clear()
            self._kernels[key] = compiled
        return self._kernels[key]

    def _maps(self, sliding: Sliding, images: Tensor, weights: Tensor) -> Tensor:
        kind = images.device.type
        if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
            with torch.autocast(kind, enabled=False):  # phases mean nothing in half precision
                return self._maps(sliding, images, weights)
        return sliding.maps(self(sliding.windows(images, weights.shape[0]), weights), images)

    def _evaluate(self, windows: Tensor, weights: Tensor) -> Tensor:
        if self._filters:
            return self._filters(windows, weights)
        filters = weights.shape[0]
        if (grid := self._grid) and self._uses_grid(filters, typical(windows.shape[2])):
            channels = filters * self.circuit.num_outputs
            if self._grid_forced and grid.size * channels > MAX_GRID_VALUES:
                raise InputError(
                    f"The grid would need {grid.size:,} nodes for each of {channels:,} channels, "
                    f"and the limit is {MAX_GRID_VALUES:,} in all. Use fewer filters, or leave the "
                    f"grid off."
                )
            at_nodes = self._run(grid.nodes.like(weights), weights)
            size, keep = self._interpolation_cost(grid).slicing(windows.device.type, filters)
            values = chunked(grid.interpolate, windows, at_nodes, size, keep=keep)
        else:
            values = self._run(windows, weights)
        if not self._bounded:
            return values
        # Rounding can leave a value just outside its range. Its gradient is still right.
        rounded = values.detach()
        return values + (rounded.clamp(*(bound.like(values) for bound in self._bounds)) - rounded)

    def _run(self, windows: Tensor, weights: Tensor) -> Tensor:
        if not self.connector:
            return self.linearised(windows, weights)
        if not self.simulator:
            return self._on_backend(windows, weights)
        with torch.no_grad():
            values = self._on_backend(windows, weights)
        if not _needs_gradient(windows, weights):
            return values
        simulated = self.simulator(windows, weights)
        # The difference is zero, and carries the simulator's gradient to the back end's values.
        return values + (simulated - simulated.detach())

    def _on_backend(self, windows: Tensor, weights: Tensor) -> Tensor:
        if self._shots:
            return self._shots(windows, weights)

        def send(windows: Tensor, weights: Tensor) -> Tensor:
            assert self.connector
            return _by_filter(self.connector(*self._rows(windows, weights)), weights)

        angles, outputs = len(self.circuit.angles), self.circuit.num_outputs
        each_row = angles + outputs
        if _needs_gradient(windows, weights):
            each_row += angles * outputs  # the Jacobian
        return chunked(send, windows, weights, max(1, MAX_PASS_VALUES // (len(weights) * each_row)))

    def _rows(self, windows: Tensor, weights: Tensor) -> tuple[Tensor, list[int]]:
        """The angles of each filter and window, and those among them that need a gradient."""
        angle_map = self.circuit.angles
        angles = angle_map(windows.double(), weights.double()).transpose(1, 2).flatten(0, 1)
        columns = angle_map.depending_on(
            inputs=windows.requires_grad, weights=weights.requires_grad
        )
        # The empty sums give a gradient of zero to what no angle depends on.
        return angles + windows[:, :0].sum() + weights[:, :0].sum(), columns

    def _uses_grid(self, filters: int, count: int) -> bool:
        grid = self._grid
        if self._grid_forced:
            return True
        if grid is None or grid.size >= count:
            return False
        if self.connector:
            return True
        assert self.simulator
        interpolation = self._interpolation_cost(grid).nanoseconds(filters * count)
        with_grid = self.simulator.nanoseconds(grid.size, filters) + interpolation
        return with_grid < self.simulator.nanoseconds(count, filters)

    def _interpolation_cost(self, grid: Grid | Patterns) -> Cost:
        outputs = self.circuit.num_outputs
        numbers = grid.footprint(outputs)
        calls = 25 + 2 * round(grid.size**0.5)
        return Cost(calls, 0.8 * numbers + 0.1 * grid.products(outputs), numbers // 2, numbers)


# A whole layer as one operator, which torch takes apart again after it has dealt with two things:
# torch.compile reads none of the Python in it, and a tensor subclass sees a single call, as it does
# for Conv2d.
torch.library.define(
    "qiskit_qccnn::layer",
    f"(Tensor images, Tensor weights, str evaluator, {SLIDING_SCHEMA}) -> Tensor",
)


@torch.library.impl("qiskit_qccnn::layer", "CompositeImplicitAutograd")
def _layer(images: Tensor, weights: Tensor, name: str, *sliding: Any) -> Tensor:
    if type(images).__torch_dispatch__ is Tensor.__torch_dispatch__:  # it holds its own numbers
        images = images.as_subclass(Tensor)
    return Named.everything[name]._convolve(images, weights, as_sliding(*sliding))


def _check_finite(images: Tensor) -> None:
    # The sum is much the quicker test, but it may have overflowed.
    if not math.isfinite(images.sum()) and not images.isfinite().all():
        raise InputError(NOT_FINITE)


def _needs_gradient(windows: Tensor, weights: Tensor) -> bool:
    return torch.is_grad_enabled() and (windows.requires_grad or weights.requires_grad)


def _by_filter(values: Tensor, weights: Tensor) -> Tensor:
    """Rows of outputs as (filters, outputs, windows), in the precision of ``weights``."""
    return values.unflatten(0, (len(weights), -1)).transpose(1, 2).to(weights.dtype, copy=True)


def _usable_grid(circuit: FilterCircuit, required: bool) -> Grid | None:
    grid = find_grid(circuit)
    if required and grid is None:
        raise InputError(
            "The grid needs a circuit in which each input turns gates by whole multiples of one "
            "fixed scale, as in RX or RY encoding. Products of inputs, trainable scales, and "
            "threshold and amplitude encoding have no grid. Leave the grid off or, on a device, "
            "use the plan 'fitted'."
        )
    if grid is None or grid.size <= MAX_GRID_NODES:
        return grid
    if required:
        raise InputError(
            f"The grid would need {grid.size:,} nodes, and the limit is {MAX_GRID_NODES:,}. "
            f"Use fewer inputs or layers, or leave the grid off."
        )
    return None
