"""The price of a whole run on a device, before any of it has been trained."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from qiskit_qccnn.evaluation.scores import loss
from qiskit_qccnn.experiments.batches import batch_sizes
from qiskit_qccnn.experiments.folds import parts_of
from qiskit_qccnn.experiments.run_key import RunKey
from qiskit_qccnn.experiments.running.classifying import in_batches
from qiskit_qccnn.experiments.running.device_training import (
    DeviceTrainer,
    rows_change,
    seen_in_training,
)
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.training import apply, seeded
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.devices import DeviceBackend
from qiskit_qccnn.nn.nodes import FittedLayer
from qiskit_qccnn.nn.placement import placed, quantum_layers
from qiskit_qccnn.nn.survey import measure_ahead

_PRICED_BATCHES = 6
"""An epoch is priced from this many of its batches."""


def authorise_run(network: nn.Sequential, setup: Setup, backend: Backend, key: RunKey) -> None:
    """Put the run under one cap, and refuse it before any training if it cannot fit."""

    def price() -> Price:
        device = cast(DeviceBackend, backend)  # No other back end asks for a price.
        return sum((run_price(network, part, device) for part in parts_of(setup)), Price())

    payment = backend.payment
    payment.begin_run(key.stored_as(payment.knows_run), price, trains=bool(setup.job.device_epochs))


def run_price(network: nn.Sequential, setup: Setup, backend: DeviceBackend) -> Price:
    """The price of one model's epochs on the device and of its test."""
    images = setup.data.test.images
    with unsettled(network, images):
        test = quote_pass(network, images, backend, trained=False)
        return test.price + training_price(network, setup, backend)


class QuotedPass(NamedTuple):
    """A pass's price, its windows times its filters, and any layers that it would fit."""

    price: Price
    windows: int
    fitted: list[FittedLayer]


def quote_pass(
    network: nn.Module, images: Tensor, backend: DeviceBackend, *, trained: bool
) -> QuotedPass:
    """Price one pass over ``images``, whatever the journal holds."""
    twin, quote = backend.quoting(journal=False)
    with twin.recording() as recording:
        placement = twin.for_pass(network, in_batches(network, images), aim=trained)
        with placed(network, placement):
            apply(network, images, next(network.parameters()).device)
    return QuotedPass(quote.price, twin.usage.windows, recording.layers)


def training_price(network: nn.Sequential, setup: Setup, backend: DeviceBackend) -> Price:
    """The price of all of a run's epochs on the device."""
    job, train, home = setup.job, setup.data.train, next(network.parameters()).device
    if not job.device_epochs:
        return Price()
    if backend.trains_on_nodes:
        twin, quote = backend.quoting(journal=False)
        measure_ahead(network, seen_in_training(network, setup), twin, aim=False)
        return quote.price.times(job.device_epochs if rows_change(network) else 1)
    state = copy.deepcopy(network.state_dict())

    def step(batch: Tensor) -> None:
        logits = network.train()(train.images[batch].to(home))
        loss(logits, train.labels[batch].to(home), setup.data.task).backward()

    twin, quote = backend.quoting(journal=False)
    with placed(network, twin), seeded(None, job.seed):
        DeviceTrainer(network, setup, [])  # it runs frozen filters once, for all epochs
        sizes = batch_sizes(network, train.images[:1], len(train.labels), job.batch_size)
        batches = torch.randperm(len(train.labels)).split(sizes)
        # The last batch may be a short one, and is priced as itself.
        *full, last = (quote.apart(partial(step, b)) for b in batches[-_PRICED_BATCHES:])
        epoch = last + quote.apart(lambda: apply(network, setup.data.val.images, home))
        if full:
            epoch += sum(full, Price()).times((len(batches) - 1) / len(full))
    network.zero_grad()
    network.load_state_dict(state)  # batch normalisation has seen values that mean nothing
    return quote.price + epoch.times(job.device_epochs)


@contextmanager
def unsettled(network: nn.Module, images: Tensor) -> Iterator[None]:
    """For pricing, give random inputs to each quantum layer whose inputs training will change.

    Windows that are equal before training, as behind a dead ReLU, need not be so after it. The
    network must be on a simulator when the block begins.
    """
    layers, generator = quantum_layers(network), torch.Generator().manual_seed(0)
    moving: set[nn.Module] = set()

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        if inputs[0].requires_grad:
            moving.add(layer)

    def scramble(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        noise = torch.rand(inputs[0].shape, generator=generator).to(inputs[0])
        return 0 * inputs[0] + 2 * noise - 1  # still a function of the input, for its gradient

    with ExitStack() as hooks, torch.enable_grad():
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        network.eval()(images[:1].to(layers[0].weight.device))
    with ExitStack() as hooks:
        for each in moving:
            hooks.enter_context(each.register_forward_pre_hook(scramble))
        yield
