"""A filter on a back end, as a differentiable function of windows and weights."""

import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, Grid, Threshold, find_grid
from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.patterns import Patterns
from qiskit_qccnn.nn.connector import AngleConnector
from qiskit_qccnn.nn.interface import Backend
from qiskit_qccnn.simulator import Replayer, Simulator, chunked
from qiskit_qccnn.simulator.costs import Cost

_MOST_BITS = 20
MAX_GRID_NODES = 2**_MOST_BITS
MAX_GRID_VALUES = 2**27
"""The most nodes times output channels."""

MAX_PASS_VALUES = 2**26
"""A back end is given a pass in slices of windows, if its angles and results would be more."""


class Evaluator:
    """Takes windows ``(1 or F, K, W)`` and weights ``(F, P, 1)`` to outputs ``(F, O, W)``.

    Attributes:
        simulator: The built-in simulator, unless gradients come from the shift rule.
        replayer: Recordings of the small steps of the layer that this belongs to.
        connector: The way to the estimator, unless the simulator does everything.
        exact: Whether the same arguments always give the same outputs. On a device they do,
            because its journal answers for a row that has run.
    """

    def __init__(self, circuit: FilterCircuit, backend: BaseEstimatorV2) -> None:
        self.circuit, self.backend = circuit, backend
        self.simulator: Simulator | None = None
        self.connector: AngleConnector | None = None
        self._grid: Grid | Patterns | None = None
        self.exact = self._bounded = self._grid_forced = False
        self._bounds = [Constant(bound[:, None]) for bound in circuit.bounds]
        self.replayer = Replayer()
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
            self.simulator = Simulator(backend.measurements(circuit), circuit.angles)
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
        if not rows:
            empty = windows[:, :1] + weights[:, :0].sum()
            return empty.expand(len(weights), self.circuit.num_outputs, 0)
        if self.connector and isinstance(self.backend, Backend):
            self.backend.usage.windows += rows
        return self._evaluate(windows, weights)

    def nanoseconds(self, rows: int) -> float:
        """The built-in simulator's estimated time on a CPU, or 0 if it is not used."""
        return self.simulator.nanoseconds(rows) if self.simulator else 0

    def linearised(self, windows: Tensor, weights: Tensor) -> Tensor:
        """A tensor with the gradients of the outputs, found without paying for their values."""
        if self.simulator:
            return self.simulator(windows, weights)
        assert self.connector
        rows, columns = self._rows(windows, weights)
        jacobian = self.connector.neural_network.jacobian(rows.numpy(force=True), columns)
        linear = (rows.new_tensor(jacobian) * rows[:, None, columns]).sum(2)
        return _by_filter(linear, weights)

    def _evaluate(self, windows: Tensor, weights: Tensor) -> Tensor:
        filters = weights.shape[0]
        if (grid := self._grid) and self._grid_pays(grid, filters, windows.shape[2]):
            channels = filters * self.circuit.num_outputs
            if self._grid_forced and grid.size * channels > MAX_GRID_VALUES:
                raise InputError(
                    f"grid=True would need {grid.size:,} nodes for each of {channels:,} channels, "
                    f"and the limit is {MAX_GRID_VALUES:,} in all. Use fewer filters, or leave the "
                    f"grid off."
                )
            at_nodes = self._run(grid.nodes.like(weights), weights)
            size, keep = self._interpolation_cost(grid).slicing(windows.device.type, filters)
            values = chunked(grid.interpolate, windows, at_nodes, size, keep=keep)
        else:
            values = self._run(windows, weights)
        if self._bounded:
            # Rounding can leave a value just outside its range. Its gradient is still right.
            values.detach().clamp_(self._bounds[0].like(values), self._bounds[1].like(values))
        return values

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

    def _grid_pays(self, grid: Grid | Patterns, filters: int, count: int) -> bool:
        if self._grid_forced:
            return True
        if grid.size >= count:
            return False
        if self.connector:
            return True
        interpolation = self._interpolation_cost(grid).nanoseconds(filters * count)
        with_grid = self.nanoseconds(filters * grid.size) + interpolation
        return with_grid < self.nanoseconds(filters * count)

    def _interpolation_cost(self, grid: Grid | Patterns) -> Cost:
        outputs = self.circuit.num_outputs
        numbers = grid.footprint(outputs)
        calls = 25 + 2 * round(grid.size**0.5)
        return Cost(calls, 0.5 * numbers + 0.1 * grid.products(outputs), numbers // 2, numbers)


def _needs_gradient(windows: Tensor, weights: Tensor) -> bool:
    return torch.is_grad_enabled() and (windows.requires_grad or weights.requires_grad)


def _by_filter(values: Tensor, weights: Tensor) -> Tensor:
    """Rows of outputs as (filters, outputs, windows), in the precision of ``weights``."""
    return values.unflatten(0, (len(weights), -1)).transpose(1, 2).to(weights.dtype, copy=True)


def _usable_grid(circuit: FilterCircuit, required: bool) -> Grid | None:
    grid = find_grid(circuit)
    if required and grid is None:
        raise InputError(
            "grid=True needs a circuit in which each input turns gates by whole multiples of one "
            "fixed scale, as in RX or RY encoding. Products of inputs, trainable scales, and "
            "threshold and amplitude encoding have no grid."
        )
    if grid is None or grid.size <= MAX_GRID_NODES:
        return grid
    if required:
        raise InputError(
            f"grid=True would need {grid.size:,} nodes, and the limit is {MAX_GRID_NODES:,}. "
            f"Use fewer inputs or layers, or leave the grid off."
        )
    return None
