"""The epochs of a run: those that are simulated, then any on a device."""

import time
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from qiskit_qccnn.experiments import Classifier, Epoch, Trainer
from qiskit_qccnn.experiments.job import TRAINING_KEYS
from qiskit_qccnn.experiments.run_folder import RunFolder
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.devices import DeviceBackend
from qiskit_qccnn.nn.placement import placed
from qiskit_qccnn.workflows.hardware import on_device
from qiskit_qccnn.workflows.hardware_training import DeviceTrainer
from qiskit_qccnn.workflows.hardware_weights import SentWeights


def train_epochs(
    setup: Setup,
    model: Classifier,
    backend: Backend,
    folder: RunFolder,
    on_epoch: Callable[[Epoch], None] | None,
) -> tuple[Trainer, float]:
    """Train and keep the best weights. The time returned is when an unbroken run had started."""
    job, network, start = setup.job, model.network, time.perf_counter()
    device = backend if isinstance(backend, DeviceBackend) else None
    local_epochs = job.epochs - (job.device_epochs if device else 0)
    sent = None
    if device and device.dispatcher:
        assert folder.key, "Only a sweep's runs have no key, and those never reach IBM."
        sent = SentWeights(device.dispatcher, folder.key, folder, local_epochs, job.epochs)
    checkpoints = sent or folder

    def train(trainer: Trainer, epochs: int) -> None:
        while (number := len(trainer.history) + 1) <= epochs:
            with sent.steps(network, number) if sent and number > local_epochs else nullcontext():
                epoch = trainer.run_epoch()
            checkpoints.checkpoint(trainer, backend.usage, time.perf_counter() - start)
            if on_epoch:
                on_epoch(epoch)
        if epochs:
            trainer.restore_best()

    with sent.lock() if sent else nullcontext():
        local = placed(network, lambda layer: device.local(layer.circuit)) if device else None
        with local or nullcontext():
            options = job.model_dump(include=TRAINING_KEYS - {"epochs"})
            trainer = Trainer(network, setup.data.train, setup.data.val, **options)
            if spent := checkpoints.resume(trainer):
                backend.usage, earlier = spent
                start -= earlier
            train(trainer, local_epochs)
        if device and job.device_epochs:
            device.rng = np.random.default_rng([job.seed, 0, 1])
            with on_device(network, device):
                trainer = DeviceTrainer(network, setup, trainer.history)
                if len(trainer.history) > local_epochs:
                    checkpoints.resume(trainer)
                train(trainer, job.epochs)
    return trainer, start
