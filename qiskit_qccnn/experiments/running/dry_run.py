"""The dry run: what each plan would cost on a device, and how large its errors would be."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits import find_grid
from qiskit_qccnn.experiments.running.pricing import pass_price, unsettled
from qiskit_qccnn.experiments.training import apply
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.devices import NOTHING_TO_RUN, DeviceBackend, is_narrow
from qiskit_qccnn.nn.placement import placed, quantum_layers

MAX_PRICED_NODES = 10_000
"""A grid with more nodes than this, over all filters, is priced only if it is asked for."""

_SAMPLE_PIXELS = 2**17
"""Errors are found on evenly spaced images that have about this many pixels in all."""

_SHARED_DRAWS, _SHARED_ROWS, _VALUES = 160, 60_000, 800
"""All images share the grid's errors, so the error of its logits takes many draws of its rows.
Other errors take only as many draws as give ``_VALUES`` numbers."""


class Plan(Price):
    """One way to run the work, and its price.

    Attributes:
        name: ``"packed"``, ``"grid"``, or ``"grid, same error"`` with as many shots as give the
            packed plan's shot error.
        shots: Shots for each row.
        shot_error: The root-mean-square error that comes from the finite number of shots.
        total_error: The same, with the device's noise too. Wide filters have none.
    """

    name: str
    shots: int
    shot_error: float
    total_error: float | None


class PriceList(Schema):
    """A dry run.

    Attributes:
        backend: The device.
        calibration: The snapshot that it was priced by.
        images: How many images are tested or classified.
        windows: Their windows times the filters.
        error_of: ``"logits"`` for a trained model, or else ``"features"``.
        plan: The name of the plan that the settings choose.
        qpu_seconds: That plan's price.
        training: Whether the prices include epochs on the device.
        plans: Each plan that the circuit allows.
    """

    backend: str
    calibration: str
    images: int
    windows: int
    error_of: str
    plan: str
    qpu_seconds: int
    training: bool
    plans: list[Plan]


def require_rehearsal(backend: Backend) -> Backend:
    """``backend``, if it is one that has a price."""
    if backend.rehearsal() is None:
        raise InputError("A dry run prices a device. Name one, as in `backend='ibm_kingston'`.")
    return backend


def list_prices(
    network: nn.Module,
    images: Tensor,
    backend: Backend,
    *,
    trained: bool,
    training: Callable[[DeviceBackend], Price] = lambda _: Price(),
) -> PriceList | None:
    """Price each plan for a pass over ``images``, and find its errors by rehearsing it.

    Args:
        network: The network.
        images: Its inputs.
        backend: The back end and its settings. Free work has no prices.
        trained: Whether the logits mean anything. If not, errors are those of the features.
        training: Gives the price of any training on the back end that it is given.
    """
    offline = cast(DeviceBackend | None, backend.rehearsal())
    if offline is None:
        return None
    trial = _Trial(network, images, offline, trained, training)
    plans = [trial.plan("packed", grid=False)]
    if offline.grid or trial.nodes <= MAX_PRICED_NODES:
        plans.append(trial.plan("grid", grid=True))
        if trained and plans[0].shot_error and plans[1].shot_error:
            with suppress(InputError):  # more shots than a job can hold
                plans.append(_matched(plans[0], plans[1], partial(trial.price, grid=True)))
    chosen = plans[1] if offline.grid else plans[0]
    return PriceList(
        backend=backend.name,
        calibration=offline.target.snapshot().name,
        images=len(images),
        windows=trial.windows,
        error_of="logits" if trained else "features",
        plan=chosen.name,
        qpu_seconds=chosen.qpu_seconds,
        training=trial.trains,
        plans=plans,
    )


class _Trial:
    """Tries plans on one network and its images. The arguments are those of ``list_prices``.

    Attributes:
        nodes: The size of the grid over all filters, which is infinite if one has none.
        windows: The windows times the filters, once a plan has been priced.
        trains: Whether that price included epochs on the device.
    """

    def __init__(
        self,
        network: nn.Module,
        images: Tensor,
        offline: DeviceBackend,
        trained: bool,
        training: Callable[[DeviceBackend], Price],
    ) -> None:
        if not (layers := quantum_layers(network)):
            raise InputError(NOTHING_TO_RUN)
        self._network, self._images, self._offline = network, images, offline
        self._trained, self._training = trained, training
        self._watched = network if trained else layers[-1]
        self._narrow = is_narrow(layer.circuit for layer in layers)
        pixels = _SAMPLE_PIXELS if self._narrow else _SAMPLE_PIXELS // 32
        self._sample = images[:: math.ceil(images.numel() / pixels)]
        self._ideal = self._outputs(offline.local())
        grids = [(find_grid(layer.circuit), len(layer.weight)) for layer in layers]
        self.nodes = sum(grid.size * filters if grid else math.inf for grid, filters in grids)
        self.windows, self.trains = 0, False

    def price(self, shots: int, grid: bool) -> Price:
        """The price of all the work."""
        twin = self._offline.rehearsal(shots=shots, grid=grid)
        with nullcontext() if self._trained else unsettled(self._network, self._images):
            test, self.windows = pass_price(self._network, self._images, twin)
            epochs = self._training(twin)
        self.trains = bool(epochs.jobs)
        return test + epochs

    def plan(self, name: str, grid: bool) -> Plan:
        """A plan's price and errors, at the back end's own shots."""
        shots = self._offline.shots
        price = self.price(shots, grid)
        if self._narrow:
            mean = self._outputs(self._offline.rehearsal(grid=grid, draws_shots=False))
            twin: Backend = self._offline.rehearsal(grid=grid)
        else:
            mean = self._ideal
            twin = Backend("torch", shots=shots, grid=grid, seed=0, gradient="backprop")
        draws = math.ceil(_VALUES / mean.numel())
        if grid:
            most = _SHARED_DRAWS if self._trained else _SHARED_DRAWS // 4
            draws = min(most, math.ceil(_SHARED_ROWS / self.nodes))
        noise = _rms(self._outputs(twin, draws) - mean)
        total = math.hypot(noise, _rms(mean - self._ideal)) if self._narrow else None
        return Plan(**dict(price), name=name, shots=shots, shot_error=noise, total_error=total)

    def _outputs(self, backend: Backend, draws: int = 1) -> Tensor:
        """The watched outputs for the sample of images, with a row for each draw of the shots."""
        found: list[Tensor] = []
        hook = self._watched.register_forward_hook(lambda _, __, out: found.append(out.flatten()))
        with hook, placed(self._network, backend):
            for _ in range(draws):
                apply(self._network, self._sample, next(self._network.parameters()).device)
        return torch.cat(found).view(draws, -1)


def _matched(packed: Plan, grid: Plan, price: Callable[[int], Price]) -> Plan:
    """The grid with the packed plan's shot error. A variance falls as one over the shots."""
    each = math.ceil(grid.shots / grid.tiles)
    needed = math.ceil(each * (grid.shot_error / packed.shot_error) ** 2)
    noise = grid.shot_error * math.sqrt(each / needed)
    total = grid.total_error and math.sqrt(grid.total_error**2 - grid.shot_error**2 + noise**2)
    shots = needed * grid.tiles
    cost = dict(price(shots))
    return Plan(**cost, name="grid, same error", shots=shots, shot_error=noise, total_error=total)


def _rms(differences: Tensor) -> float:
    return differences.square().mean().sqrt().item()
