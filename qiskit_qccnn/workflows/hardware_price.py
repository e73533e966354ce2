"""The dry run: what each plan would cost on a device, and how large its errors would be."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress

import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits import find_grid
from qiskit_qccnn.experiments.training import apply
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.nn import Backend, get_backend
from qiskit_qccnn.nn.devices import DeviceBackend, is_narrow
from qiskit_qccnn.nn.placement import placed
from qiskit_qccnn.workflows.hardware import require_quantum, unsettled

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


def require_device(backend: BaseEstimatorV2) -> DeviceBackend:
    """``backend``, if it is one that has a price."""
    if not isinstance(backend, DeviceBackend):
        raise InputError("A dry run prices a device. Name one, as in --backend ibm_kingston.")
    return backend


def list_prices(
    network: nn.Module,
    images: Tensor,
    backend: DeviceBackend,
    *,
    trained: bool,
    training: Callable[[DeviceBackend], Price] | None = None,
) -> PriceList:
    """Price each plan for a pass over ``images``, and find its errors by rehearsing it.

    Args:
        network: The network.
        images: Its inputs.
        backend: The device and its settings.
        trained: Whether the logits mean anything. If not, errors are those of the features.
        training: Gives the price of any training, with the network on the back end it is given.
    """
    layers, home = require_quantum(network), next(network.parameters()).device
    narrow = is_narrow(layer.circuit for layer in layers)
    step = math.ceil(images.numel() / (_SAMPLE_PIXELS if narrow else _SAMPLE_PIXELS // 32))
    windows, trains = 0, False

    def price(shots: int, grid: bool) -> Price:
        nonlocal windows, trains
        twin = backend.rehearsal(shots=shots, grid=grid)
        with nullcontext() if trained else unsettled(network, images), placed(network, twin):
            with twin.quoting() as running:
                apply(network, images, home)
                windows = twin.usage.windows
            epochs = training(twin) if training else Price()
        trains = bool(epochs.jobs)
        return running.price + epochs

    def outputs(on: Backend | str, draws: int = 1) -> Tensor:
        found: list[Tensor] = []
        watched = network if trained else layers[-1]
        hook = watched.register_forward_hook(lambda _, __, output: found.append(output.flatten()))
        with hook, placed(network, on):
            for _ in range(draws):
                apply(network, images[::step], home)
        return torch.cat(found).view(draws, -1)

    def plan(name: str, shots: int, grid: bool) -> Plan:
        cost = price(shots, grid)
        twin: Backend = get_backend("torch", shots=shots, grid=grid, seed=0, gradient="backprop")
        mean = ideal = outputs("torch")
        if narrow:
            twin = backend.rehearsal(shots=shots, grid=grid)
            twin.draws_shots = False
            mean = outputs(twin)
            twin.draws_shots = True
        draws = math.ceil(_VALUES / mean.numel())
        if grid:
            most = _SHARED_DRAWS if trained else _SHARED_DRAWS // 4
            draws = min(most, math.ceil(_SHARED_ROWS / nodes))
        noise = _rms(outputs(twin, draws) - mean)
        total = math.hypot(noise, _rms(mean - ideal)) if narrow else None
        return Plan(**dict(cost), name=name, shots=shots, shot_error=noise, total_error=total)

    grids = [(find_grid(layer.circuit), len(layer.weight)) for layer in layers]
    nodes = sum(grid.size * filters if grid else math.inf for grid, filters in grids)
    plans = [plan("packed", backend.shots or 0, False)]
    if backend.grid or nodes <= MAX_PRICED_NODES:
        plans.append(plan("grid", backend.shots or 0, True))
        if trained and plans[0].shot_error and plans[1].shot_error:
            with suppress(ValueError):  # more shots than a job can hold
                plans.append(_matched(plans[0], plans[1], lambda shots: price(shots, True)))
    chosen = plans[bool(backend.grid)]
    return PriceList(
        backend=backend.name,
        calibration=backend.offline_chip().snapshot.name,
        images=len(images),
        windows=windows,
        error_of="logits" if trained else "features",
        plan=chosen.name,
        qpu_seconds=chosen.qpu_seconds,
        training=trains,
        plans=plans,
    )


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
