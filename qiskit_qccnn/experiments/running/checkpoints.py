"""A run's checkpoints: in its folder, and wherever its back end keeps paid-for weights."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from torch import nn

from qiskit_qccnn.experiments.run_folder import RunFolder
from qiskit_qccnn.experiments.training import Epoch, Trainer
from qiskit_qccnn.hardware.payment import WeightStore
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.scheduler import Usage

_log = logging.getLogger("qiskit_qccnn")


class Checkpoints:
    """Saves and resumes a run. The store's checkpoint is trusted before the folder's.

    Args:
        folder: The run's folder.
        store: What its back end keeps.
        local_epochs: How many of its epochs are simulated.
        epochs: How many it has in all.
    """

    def __init__(
        self, folder: RunFolder, store: WeightStore, local_epochs: int, epochs: int
    ) -> None:
        self._folder, self._store = folder, store
        self._local_epochs, self._epochs = local_epochs, epochs

    def resume(self, trainer: Trainer) -> tuple[Usage, float] | None:
        """Bring the trainer to the checkpoint, if any, and return what was spent up to it."""
        kept = self._store.load()
        if kept is None:
            spent = self._folder.resume(trainer)
            if len(trainer.history) <= self._local_epochs:  # or else the folder has sent weights
                self._store.expect_retraining()
            self._keep(trainer, *(spent or (Usage(), 0.0)))
            return spent
        tensors, fields = kept
        if not fields["history"]:
            return None
        for name in [name for name in tensors if name.startswith("best/")]:
            tensors.setdefault(name.replace("best/", "now/", 1), tensors[name])
        if not trainer.history:
            _log.info("Using the weights that the journal has kept for this run.")
        trainer.resume(tensors, [Epoch(*epoch) for epoch in fields["history"]])
        spent = Usage(**fields["usage"]), fields["seconds"]
        self._folder.checkpoint(trainer, *spent)  # it also marks the folder as this run's
        return spent

    def save(self, trainer: Trainer, usage: Usage, seconds: float) -> None:
        """Save what it takes to continue after the trainer's last epoch."""
        self._keep(trainer, usage, seconds)
        self._folder.checkpoint(trainer, usage, seconds)

    @contextmanager
    def pinned_steps(self, network: nn.Sequential, epoch: int) -> Iterator[None]:
        """Give each pass of an epoch on the device the weights that it had the first time.

        Only the modules up to the last quantum layer decide the rows. The store drops their
        weights at the epoch's checkpoint.
        """
        with ExitStack() as hooks:
            if epoch > self._local_epochs:
                last = max(place for place, part in enumerate(network) if quantum_layers(part))
                deciding, passes = network[: last + 1], itertools.count()

                def pin(*_: object) -> None:
                    self._store.pin(f"{epoch}/{next(passes)}", deciding.state_dict())

                # The parts before the first one that learns are not run in every pass.
                if learning := [part for part in deciding if _learns(part)]:
                    hooks.enter_context(learning[0].register_forward_pre_hook(pin))
            yield

    def _keep(self, trainer: Trainer, usage: Usage, seconds: float) -> None:
        """Give the store the trainer's state, if rows that are paid for follow from it."""
        done = len(trainer.history)
        if done < self._local_epochs:
            return
        tensors = trainer.tensors()
        if done in (self._local_epochs, self._epochs):  # only the best epoch goes on from here
            tensors = {name: t for name, t in tensors.items() if name.startswith("best/")}
        fields = {"history": trainer.history, "usage": asdict(usage), "seconds": seconds}
        self._store.save((tensors, fields))


def _learns(module: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in module.parameters())
