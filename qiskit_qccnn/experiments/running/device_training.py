"""Epochs on a device: with jobs for each batch, or with one job for the nodes of a whole epoch."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.experiments.running.classifying import in_batches
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.training import Epoch, Trainer
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.nodes import Measured, local_simulator
from qiskit_qccnn.nn.placement import placed, quantum_layers
from qiskit_qccnn.nn.survey import StandIn, measure_ahead
from qiskit_qccnn.simulator import Simulator

if TYPE_CHECKING:
    from qiskit_qccnn.nn.devices import DeviceBackend

_SHARE_OF_A_PEAK = 0.1
"""A schedule's learning rate is its peak, and epochs on the device take this share of that."""

_TRUSTED_RADIANS = 0.1
"""How far a filter's weights may move from those at which the device was measured."""


class DeviceTrainer(Trainer):
    """Goes on from a run's local epochs, and chooses among its own, which the device validated."""

    def __init__(self, network: nn.Sequential, setup: Setup, history: list[Epoch]) -> None:
        # The local epochs have used up any schedule, and a changed image would be a new row to buy.
        arguments = setup.trainer_arguments
        if arguments["schedule"] != "constant":
            arguments["learning_rate"] *= _SHARE_OF_A_PEAK
        arguments.update(schedule="constant", augment=False)
        super().__init__(network, **arguments)
        self.history, self._first = list(history), setup.job.epochs - setup.job.device_epochs

    @property
    def best(self) -> Epoch:
        return max(self.history[self._first :], key=self._rank)


class NodeTrainer(DeviceTrainer):
    """Measures the nodes before each epoch, and trains on the simulator plus the difference.

    The filters stay still in the last epoch, so that the layers after them meet the very values
    that the device gives. Each quantum layer must be on a ``StandIn``.
    """

    def __init__(
        self, network: nn.Sequential, setup: Setup, history: list[Epoch], backend: DeviceBackend
    ) -> None:
        super().__init__(network, setup, history)
        self._setup, self._backend = setup, backend
        layers = quantum_layers(network)
        self._local = {layer: local_simulator(backend, layer.circuit) for layer in layers}
        self._measured_weights: dict[nn.Parameter, Tensor] = {}

    @property
    def best(self) -> Epoch:
        """The last epoch. An earlier one was validated at weights that the device had not run."""
        return self.history[-1]

    def run_epoch(self) -> Epoch:
        changing = rows_change(self.network)
        if changing or not self._measured_weights:
            # A rehearsal's shots must not depend on where a run was interrupted.
            number = len(self.history) if changing else 0
            self._backend.rng = np.random.default_rng([self._setup.job.seed, number, 1])
            self._measure()
        return super().run_epoch()

    def _measure(self) -> None:
        network, backend = self.network, self._backend
        measured = measure_ahead(network, seen_in_training(network, self._setup), backend)
        if len(measured) < len(self._local):
            raise InputError(
                "Epochs on nodes need a network that calls each quantum layer once. Use "
                "`plan='packed'`, or no `device_epochs`."
            )
        for layer, on_device in measured.items():
            weights = self._measured_weights[layer.weight] = layer.weight.detach().clone()
            function = partial(_corrected, self._local[layer], on_device, weights[..., None])
            cast(StandIn, layer.backend).function = function

    def _step(self) -> None:
        """Take the step, but hold the filters near the weights at which they were measured."""
        super()._step()
        is_last = len(self.history) + 1 == self._setup.job.epochs
        radians = 0 if is_last else _TRUSTED_RADIANS
        for weights, measured in self._measured_weights.items():
            weights.data.clamp_(measured - radians, measured + radians)


@contextmanager
def device_trainer(
    network: nn.Sequential, setup: Setup, history: list[Epoch], backend: Backend
) -> Iterator[DeviceTrainer]:
    """The trainer that a device's plan calls for, with the network placed for it."""
    if not backend.trains_on_nodes:
        with placed(network, backend):
            yield DeviceTrainer(network, setup, history)
        return
    with placed(network, lambda layer: StandIn.ideal(layer.circuit)):
        yield NodeTrainer(network, setup, history, cast("DeviceBackend", backend))


def seen_in_training(network: nn.Module, setup: Setup) -> list[Tensor]:
    """The training and the validation images, in batches."""
    splits = setup.data.train, setup.data.val
    return [batch for split in splits for batch in in_batches(network, split.images)]


def rows_change(network: nn.Sequential) -> bool:
    """Whether training changes any quantum layer's weights or inputs."""
    last = max(place for place, part in enumerate(network) if quantum_layers(part))
    deciding = nn.ModuleList(list(network)[: last + 1])
    learns = any(each.requires_grad and each.numel() for each in deciding.parameters())
    return learns or any(True for _ in deciding.buffers())


def _corrected(
    local: Simulator, on_device: Measured, measured: Tensor, windows: Tensor, weights: Tensor
) -> Tensor:
    """The simulator's outputs, plus how the device differed from it at the ``measured`` weights."""
    with torch.no_grad():
        anchors = on_device.anchors(windows)
        difference = on_device(anchors) - local(anchors, measured)
    return local(windows, weights) + difference
