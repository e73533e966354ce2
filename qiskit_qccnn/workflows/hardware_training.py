"""The epochs of a run that take place on a device, and the price of the whole run."""

import copy
from functools import partial

import torch
from torch import nn

from qiskit_qccnn.evaluation.scores import loss
from qiskit_qccnn.experiments import Epoch, Trainer
from qiskit_qccnn.experiments.batches import batch_sizes
from qiskit_qccnn.experiments.job import TRAINING_KEYS
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.training import apply, seeded
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.nn.devices import DeviceBackend
from qiskit_qccnn.nn.placement import placed
from qiskit_qccnn.workflows.hardware import unsettled
from qiskit_qccnn.workflows.hardware_weights import run_name

_PRICED_BATCHES = 6
"""An epoch is priced from this many of its batches."""


class DeviceTrainer(Trainer):
    """Goes on from a run's local epochs, and chooses among its own, which the device validated."""

    def __init__(self, network: nn.Sequential, setup: Setup, history: list[Epoch]) -> None:
        options = setup.job.model_dump(include=TRAINING_KEYS - {"epochs"})
        super().__init__(network, setup.data.train, setup.data.val, **options)
        self.history, self._first = list(history), setup.job.epochs - setup.job.device_epochs

    @property
    def best(self) -> Epoch:
        return max(self.history[self._first :], key=self._rank)


def training_price(network: nn.Sequential, setup: Setup, backend: DeviceBackend) -> Price:
    """The price of all of a run's epochs on the device. The network must be on ``backend``."""
    job, train, home = setup.job, setup.data.train, next(network.parameters()).device
    if not job.device_epochs:
        return Price()
    state = copy.deepcopy(network.state_dict())

    def step(batch: torch.Tensor) -> None:
        logits = network.train()(train.images[batch].to(home))
        loss(logits, train.labels[batch].to(home), setup.data.task).backward()

    with backend.quoting(journal=False) as quote, seeded(None, job.seed):
        DeviceTrainer(network, setup, [])  # it runs frozen filters once, for all epochs
        sizes = batch_sizes(network, train.images, job.batch_size)
        batches = torch.randperm(len(train.labels)).split(sizes)
        # The last batch may be a short one, and is priced as itself.
        *full, last = (quote.apart(partial(step, b)) for b in batches[-_PRICED_BATCHES:])
        epoch = last + quote.apart(lambda: apply(network, setup.data.val.images, home))
        if full:
            epoch += sum(full, Price()).times((len(batches) - 1) / len(full))
    network.zero_grad()
    network.load_state_dict(state)  # batch normalisation has seen values that mean nothing
    return quote.price + epoch.times(job.device_epochs)


def authorise_run(network: nn.Sequential, setup: Setup, backend: DeviceBackend, key: str) -> None:
    """Put the run under one cap, and refuse it before any training if it cannot fit."""
    if not (dispatcher := backend.dispatcher):
        return
    dispatcher.run, home = dispatcher.run or run_name(key), next(network.parameters()).device
    if dispatcher.tracker.journal.entries(run=dispatcher.run) and not setup.job.device_epochs:
        return  # only its test is left, which is priced exactly when it comes
    with unsettled(network, setup.data.test.images), placed(network, backend):
        with backend.quoting(journal=False) as quote:
            apply(network, setup.data.test.images, home)
        total = quote.price + training_price(network, setup, backend)
    dispatcher.expect(total, shots=backend.shots or 0, grid=bool(backend.grid))
