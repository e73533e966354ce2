"""The epochs of a run: those that are simulated, then any on a device."""

import time
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from qiskit_qccnn.experiments.classifier import Classifier
from qiskit_qccnn.experiments.run_folder import RunFolder
from qiskit_qccnn.experiments.running.checkpoints import Checkpoints
from qiskit_qccnn.experiments.running.device_training import device_trainer
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.training import Epoch, Trainer
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.placement import placed_locally, quantum_layers, ready_to_pay


def train_epochs(
    setup: Setup,
    model: Classifier,
    backend: Backend,
    folder: RunFolder,
    on_epoch: Callable[[Epoch], None] | None,
) -> tuple[Trainer, float]:
    """Train and keep the best weights. The time returned is when an unbroken run had started."""
    job, network, start = setup.job, model.network, time.perf_counter()
    device_epochs = job.device_epochs if quantum_layers(network) else 0
    local_epochs = job.epochs - device_epochs
    # Only the runs of a sweep have no key, and those are free.
    key = folder.key.stored_as(backend.payment.knows_run) if folder.key else ""
    store = backend.payment.weight_store(key)
    checkpoints = Checkpoints(folder, store, local_epochs, job.epochs)

    def train(trainer: Trainer, epochs: int) -> None:
        for number in range(len(trainer.history) + 1, epochs + 1):
            if trainer.has_stalled:
                break
            # An epoch on nodes asks for all its rows at once, with the checkpoint's weights.
            steps = checkpoints.pinned_steps(network, number)
            with nullcontext() if backend.trains_on_nodes else steps:
                epoch = trainer.run_epoch()
            checkpoints.save(trainer, backend.usage, time.perf_counter() - start)
            if on_epoch:
                on_epoch(epoch)
        if epochs:
            trainer.restore_best()

    with store.lock():
        with placed_locally(network, backend):
            arguments = setup.trainer_arguments
            arguments["epochs"] = local_epochs or 1  # A schedule is spread over these.
            trainer = Trainer(network, **arguments)
            if spent := checkpoints.resume(trainer):
                backend.usage, earlier = spent
                start -= earlier
            train(trainer, local_epochs)
        if device_epochs:
            backend.rng = np.random.default_rng([job.seed, 0, 1])
            with (
                ready_to_pay(network, backend),
                device_trainer(network, setup, trainer.history, backend) as trainer,
            ):
                if len(trainer.history) > local_epochs:
                    checkpoints.resume(trainer)
                train(trainer, job.epochs)
    return trainer, start
