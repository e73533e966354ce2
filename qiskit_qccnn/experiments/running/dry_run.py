"""The dry run: what each plan would cost on a device, and how large its errors would be."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits import find_grid
from qiskit_qccnn.experiments.running.pricing import QuotedPass, quote_pass, unsettled
from qiskit_qccnn.experiments.training import apply
from qiskit_qccnn.hardware.comparison import damped
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.base import QuantumLayer
from qiskit_qccnn.nn.devices import NOTHING_TO_RUN, DeviceBackend, is_narrow
from qiskit_qccnn.nn.placement import placed, quantum_layers
from qiskit_qccnn.nn.survey import StandIn

MAX_PRICED_NODES = 10_000
"""A grid with more nodes than this, over all filters, is priced only if it is asked for."""

_SAMPLE_PIXELS = 2**15
"""Errors are found on evenly spaced images that have about this many pixels in all."""

_SHARED_DRAWS, _SHARED_ROWS, _VALUES = 160, 60_000, 800
"""All images share the grid's errors, so the error of its logits takes many draws of its rows.
Other errors take only as many draws as give ``_VALUES`` numbers."""


class Plan(Price):
    """One way to run the work, and its price.

    Attributes:
        name: ``"packed"``, ``"fitted"``, ``"grid"``, or ``"grid, same error"`` with as many shots
            as give the packed plan's shot error.
        shots: Shots for each row; for the fitted plan, the most in any layer.
        shot_error: The root-mean-square error that comes from the finite number of shots.
        total_error: The same, with the device's noise too.
    """

    name: str
    shots: int
    shot_error: float
    total_error: float

    @property
    def price(self) -> Price:
        """Its price alone."""
        return Price(**self.model_dump(include=set(Price.model_fields)))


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
        unavailable: Why each of the others does not apply.
        simulated_noise: Whether the total errors come from a rehearsal. For wide filters they come
            from the gates' error rates.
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
    unavailable: dict[str, str] = Field(default_factory=dict)
    simulated_noise: bool = True

    def __add__(self, other: PriceList) -> PriceList:
        """The prices of both, by the plans that both allow. The errors are those of the first."""
        prices = {plan.name: plan.price for plan in other.plans}
        plans = [
            plan.model_copy(update=dict(plan.price + prices[plan.name]))
            for plan in self.plans
            if plan.name in prices
        ]
        counts = "images", "windows", "qpu_seconds"
        totals = {key: getattr(self, key) + getattr(other, key) for key in counts}
        unavailable = other.unavailable | self.unavailable
        return self.model_copy(update=totals | {"plans": plans, "unavailable": unavailable})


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
    packed = trial.rehearsed("packed")
    plans, unavailable = [packed], {}
    if math.isinf(trial.nodes) and offline.plan != "grid":
        unavailable["grid"] = "It needs inputs that turn gates by multiples of one fixed scale."
    elif trial.nodes > MAX_PRICED_NODES and offline.plan != "grid":
        unavailable["grid"] = f"It would have {trial.nodes:,} nodes. `plan='grid'` prices them."
    else:
        plans.append(grid := trial.rehearsed("grid"))
        if trained and packed.shot_error and grid.shot_error:
            with suppress(InputError):  # more shots than a job can hold
                plans.append(_matched(packed, grid, lambda n: trial.quote("grid", n).price))
    try:
        plans.append(trial.fitted(packed))
    except InputError as refusal:
        if offline.plan == "fitted":
            raise
        unavailable["fitted"] = str(refusal).partition(", so")[0].rstrip(".") + "."
    chosen = next(plan for plan in plans if plan.name == offline.plan)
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
        unavailable=unavailable,
        simulated_noise=trial.narrow,
    )


class _Trial:
    """Tries plans on one network and its images. The arguments are those of ``list_prices``.

    Attributes:
        nodes: The size of the grid over all filters, which is infinite if one has none.
        narrow: Whether the filters' noise is simulated.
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
        self.narrow = is_narrow(layer.circuit for layer in layers)
        pixels = _SAMPLE_PIXELS if self.narrow else _SAMPLE_PIXELS // 8
        self._sample = images[:: math.ceil(images.numel() / pixels)]
        self._ideal = self._outputs(offline.local())
        grids = [(find_grid(layer.circuit), len(layer.weight)) for layer in layers]
        self.nodes = sum(grid.size * filters if grid else math.inf for grid, filters in grids)
        self.windows, self.trains = 0, False

    def quote(self, plan: str, shots: int) -> QuotedPass:
        """The test's pass, with the price of all the work."""
        twin = self._offline.rehearsal(shots=shots, plan=plan)
        with nullcontext() if self._trained else unsettled(self._network, self._images):
            test = quote_pass(self._network, self._images, twin, trained=self._trained)
            epochs = self._training(twin)
        self.windows, self.trains = test.windows, bool(epochs.jobs)
        return test._replace(price=test.price + epochs)

    def fitted(self, packed: Plan) -> Plan:
        """The fitted plan. Its designs say how its shot error compares with the packed plan's."""
        price, _, layers = self.quote("fitted", packed.shots)
        designs = [(fit.design, layer.shots) for layer in layers for fit in layer.fits]
        if self._trained and any(design.logit_variances[1] for design, _ in designs):
            pairs = [np.divide(d.logit_variances, [n, packed.shots]) for d, n in designs]
        else:
            pairs = [
                d.variance * np.divide([d.noise_gain, 1], [n, packed.shots]) for d, n in designs
            ]
        own, packeds = np.sum(pairs, axis=0)
        noise = packed.shot_error * math.sqrt(own / packeds) if packeds else 0
        return _with_noise(packed, "fitted", price, max(n for _, n in designs), noise)

    def rehearsed(self, name: str) -> Plan:
        """The price and the errors of the packed plan or the grid, at the back end's own shots."""
        shots, grid = self._offline.shots, name == "grid"
        price = self.quote(name, shots).price
        if self.narrow:
            mean = noisy = self._outputs(self._offline.rehearsal(plan=name, draws_shots=False))
            twin: Backend = self._offline.rehearsal(plan=name)
        else:
            mean, noisy = self._ideal, self._outputs(self._damped)
            fewer = math.ceil(shots / self._offline.goal.amplification)
            twin = Backend("torch", shots=fewer, grid=grid, seed=0, gradient="backprop")
        draws = math.ceil(_VALUES / mean.numel())
        if grid:
            most = _SHARED_DRAWS if self._trained else _SHARED_DRAWS // 4
            draws = min(most, math.ceil(_SHARED_ROWS / self.nodes))
        noise = _rms(self._outputs(twin, draws) - mean)
        total = math.hypot(noise, _rms(noisy - self._ideal))
        return Plan(**dict(price), name=name, shots=shots, shot_error=noise, total_error=total)

    def _damped(self, layer: QuantumLayer) -> Backend:
        chip, factors = self._offline.target.chip(), self._offline.values.zne or (1,)
        return StandIn(damped(layer.circuit, chip, factors))

    def _outputs(
        self, backend: Backend | Callable[[QuantumLayer], Backend], draws: int = 1
    ) -> Tensor:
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
    shots = needed * grid.tiles
    return _with_noise(grid, "grid, same error", price(shots), shots, noise)


def _with_noise(like: Plan, name: str, price: Price, shots: int, noise: float) -> Plan:
    """A plan with the device's error of ``like``, and a shot error of its own."""
    total = math.sqrt(max(like.total_error**2 - like.shot_error**2, 0) + noise**2)
    return Plan(**dict(price), name=name, shots=shots, shot_error=noise, total_error=total)


def _rms(differences: Tensor) -> float:
    return differences.square().mean().sqrt().item()
