"""Keeps a device run's weights in the journal, so that a repeat asks for the rows that were sent.

Training again would not do: rounding depends on the threads and the machine, and epochs magnify it.
"""

import itertools
import json
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict

import safetensors.torch
import torch
from torch import Tensor, nn

from qiskit_qccnn.experiments import Epoch, Trainer
from qiskit_qccnn.experiments.run_folder import RunFolder
from qiskit_qccnn.hardware.dispatch import Dispatcher
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.scheduler import Usage

_log = logging.getLogger("qiskit_qccnn")


def run_name(key: str) -> str:
    """The name of a run's jobs in the journal, unless the user gives one."""
    return key[:16]


class SentWeights:
    """A run's checkpoint in the journal, which is trusted before the one in its folder.

    Args:
        dispatcher: The run's dispatcher.
        key: The run's key.
        folder: The run's folder.
        local_epochs: How many of its epochs are simulated.
        epochs: How many it has in all.
    """

    def __init__(
        self, dispatcher: Dispatcher, key: str, folder: RunFolder, local_epochs: int, epochs: int
    ) -> None:
        self._dispatcher, self._journal = dispatcher, dispatcher.tracker.journal
        self._key, self._folder = key, folder
        self._local_epochs, self._epochs = local_epochs, epochs
        self._keeping = True

    def lock(self) -> AbstractContextManager:
        """Held while training, so that a second copy of the command gets this one's weights."""
        return self._journal.file.lock(f".{run_name(self._key)}")

    def resume(self, trainer: Trainer) -> tuple[Usage, float] | None:
        """Bring the trainer to the checkpoint, if any, and return what was spent up to it."""
        content = self._journal.weights(self._key)
        if content is None:
            spent = self._folder.resume(trainer)
            self._mind_jobs_without_weights(trainer)
            self._keep(trainer, *(spent or (Usage(), 0.0)))
            return spent
        tensors = safetensors.torch.load(content)
        fields = json.loads(tensors.pop("fields").numpy().tobytes())
        if (latest := self._latest_job()) != fields["latest_job"]:
            self._dispatcher.must_reach = latest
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

    def checkpoint(self, trainer: Trainer, usage: Usage, seconds: float) -> None:
        """Save what it takes to continue after the trainer's last epoch."""
        self._keep(trainer, usage, seconds)
        self._folder.checkpoint(trainer, usage, seconds)

    @contextmanager
    def steps(self, network: nn.Sequential, epoch: int) -> Iterator[None]:
        """Give each pass of an epoch on the device the weights that it had the first time.

        Only the modules up to the last quantum layer decide the rows. Their weights are dropped
        from the journal at the epoch's checkpoint.
        """
        last = max(place for place, module in enumerate(network) if quantum_layers(module))
        deciding, passes = network[: last + 1], itertools.count()
        learning = [part for part in deciding if any(p.requires_grad for p in part.parameters())]

        def pin(*_: object) -> None:
            name, state = f"{self._key}/{epoch}/{next(passes)}", deciding.state_dict()
            if (content := self._journal.weights(name)) is None:
                self._journal.keep_weights(name, _as_bytes(state))
                return
            for own, tensor in safetensors.torch.load(content).items():
                state[own].data.copy_(tensor)

        if not (learning and self._keeping):
            yield
            return
        with learning[0].register_forward_pre_hook(pin):
            yield

    def _keep(self, trainer: Trainer, usage: Usage, seconds: float) -> None:
        """Put the trainer's state in the journal, if the device's rows follow from it."""
        done = len(trainer.history)
        if not self._keeping or done < self._local_epochs:
            return
        tensors = trainer.tensors()
        if done in (self._local_epochs, self._epochs):  # only the best epoch goes on from here
            tensors = {name: t for name, t in tensors.items() if name.startswith("best/")}
        fields = {"history": trainer.history, "usage": asdict(usage), "seconds": seconds}
        text = json.dumps(fields | {"latest_job": self._latest_job()})
        tensors["fields"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
        self._journal.keep_weights(self._key, _as_bytes(tensors))

    def _mind_jobs_without_weights(self, trainer: Trainer) -> None:
        """Format 1 kept no weights, so its runs train again, and must reach the same rows."""
        latest, dispatcher = self._latest_job(), self._dispatcher
        on_device = len(trainer.history) > self._local_epochs  # the folder has the sent weights
        if latest and not on_device and not dispatcher.spending.resubmit:
            dispatcher.must_reach, self._keeping = latest, False

    def _latest_job(self) -> str | None:
        entries = self._journal.entries(run=run_name(self._key))
        return next((entry.tag for entry in reversed(entries) if entry.state != "refused"), None)


def _as_bytes(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({k: t.cpu().contiguous().clone() for k, t in tensors.items()})
