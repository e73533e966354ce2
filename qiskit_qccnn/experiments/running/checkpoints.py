"""A run's checkpoints: in its folder, and wherever its back end keeps paid-for weights."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

from torch import Tensor, nn

from qiskit_qccnn.experiments.run_folder import RunFolder
from qiskit_qccnn.experiments.training import Epoch, Trainer
from qiskit_qccnn.hardware.payment import Checkpoint, WeightStore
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
            saved = self._folder.load_checkpoint()
            spent = _restore(trainer, *saved) if saved else (Usage(), 0.0)
            # After its local epochs, the folder's weights are those that were sent.
            if len(trainer.history) <= self._local_epochs:
                self._store.expect_retraining()
            self._keep(*_checkpoint(trainer, *spent))
            return spent if saved else None
        tensors, fields = kept
        if not fields["history"]:
            return None
        for name in [name for name in tensors if name.startswith("best/")]:
            tensors.setdefault(name.replace("best/", "now/", 1), tensors[name])
        if not trainer.history:
            _log.info("Using the weights that the journal has kept for this run.")
        spent = _restore(trainer, tensors, fields)
        self._folder.save_checkpoint(*_checkpoint(trainer, *spent))
        return spent

    def save(self, trainer: Trainer, usage: Usage, seconds: float) -> None:
        """Save what it takes to continue after the trainer's last epoch."""
        checkpoint = _checkpoint(trainer, usage, seconds)
        self._keep(*checkpoint)
        self._folder.save_checkpoint(*checkpoint)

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

    def _keep(self, tensors: dict[str, Tensor], fields: dict[str, Any]) -> None:
        """Give the store a checkpoint, if rows that are paid for follow from it."""
        done = len(fields["history"])
        if done in (self._local_epochs, self._epochs):  # Only the best epoch goes on from here.
            tensors = {name: t for name, t in tensors.items() if name.startswith("best/")}
        if done >= self._local_epochs:
            self._store.save((tensors, fields))


def _checkpoint(trainer: Trainer, usage: Usage, seconds: float) -> Checkpoint:
    fields = {"history": trainer.history, "usage": asdict(usage), "seconds": seconds}
    return trainer.tensors(), fields


def _restore(
    trainer: Trainer, tensors: dict[str, Tensor], fields: dict[str, Any]
) -> tuple[Usage, float]:
    trainer.resume(tensors, [Epoch(*epoch) for epoch in fields["history"]])
    return Usage(**fields["usage"]), fields["seconds"]


def _learns(module: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in module.parameters())
