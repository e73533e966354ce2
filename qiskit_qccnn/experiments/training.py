"""A seeded trainer that keeps the weights of the best epoch on the validation split."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Split, Task
from qiskit_qccnn.evaluation.scores import accuracy, loss
from qiskit_qccnn.experiments.batches import batch_sizes, evaluation_size, most_features
from qiskit_qccnn.experiments.examples import Examples
from qiskit_qccnn.experiments.settings import TrainingSettings
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.scheduler import PatchScheduler

_OPTIMISERS = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}

_MAX_KEPT_FEATURES = 2**28
"""The outputs of fixed leading modules are kept for all epochs only up to this many values."""


class Epoch(NamedTuple):
    """One epoch's results. The training figures are averages over its batches."""

    epoch: int
    train_loss: float
    train_accuracy: float
    val_loss: float
    val_accuracy: float


_RANKS: dict[str, Callable[[Epoch], tuple[float, ...]]] = {
    "accuracy": lambda epoch: (epoch.val_accuracy, -epoch.val_loss),
    "loss": lambda epoch: (-epoch.val_loss,),
    "last": lambda epoch: (epoch.epoch,),
}


class Trainer:
    """An epoch depends only on the seed, its number and the state before it.

    Leading modules that have nothing to learn and no noise are applied once, not in each epoch,
    unless their outputs would take too much memory.

    Args:
        network: From images to logits.
        train: A ``Split``, or a torch dataset that gives an image and its label for each index.
        val: The same, for choosing the epoch.
        task: What the labels mean. Without it, a number is a class, and a row of 0s and 1s is
            several labels.
        **settings: A job's keys for training, such as ``batch_size``, ``learning_rate``, ``seed``,
            ``optimiser`` and ``best_by``.

    Attributes:
        history: The epochs so far.
    """

    def __init__(
        self,
        network: nn.Sequential,
        train: Split | Dataset,
        val: Split | Dataset,
        *,
        task: Task | None = None,
        **settings: Any,
    ) -> None:
        self.network, self.history = network, list[Epoch]()
        self._settings = TrainingSettings.checked(settings)
        self._rank = _RANKS[self._settings.best_by]
        if not _learns(network):
            raise InputError("The network has no weights to train.")
        self._torch_device = next(network.parameters()).device
        self._train, self._val = Examples(train), Examples(val)
        image, label = self._train.first()
        self._task = task or Task(classes=(), multilabel=label[0].dim() > 0)
        self._batch_sizes = batch_sizes(network, image, len(self._train), self._settings.batch_size)
        self._learning = self._apply_fixed_modules(image)
        trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
        optimiser = _OPTIMISERS[self._settings.optimiser]
        self._optimiser = optimiser(trainable, lr=self._settings.learning_rate, fused=True)
        self._best: dict[str, Tensor] = {}

    @property
    def best(self) -> Epoch:
        """The chosen epoch so far. Among equal accuracies, the lowest loss wins."""
        return max(self.history, key=self._rank)

    def run_epoch(self) -> Epoch:
        """Train for one more epoch."""
        number = len(self.history) + 1
        with seeded(self.network, self._settings.seed, number):
            figures = self._figures(self._train_on_batches())
            figures += self._figures(self._val.through(self._learning, self._torch_device))
        if not all(map(math.isfinite, figures)):
            raise InputError(f"Training diverged in epoch {number}. Use a lower learning_rate.")
        self.history.append(Epoch(number, *figures))
        if self.best.epoch == number:
            self._best = {name: t.clone() for name, t in self.network.state_dict().items()}
        return self.history[-1]

    def restore_best(self) -> None:
        """Give the network the weights of the best epoch."""
        self.network.load_state_dict(self._best)

    def tensors(self) -> dict[str, Tensor]:
        """All the state that ``resume`` needs besides the history."""
        groups = {"now": self.network.state_dict(), "best": self._best}
        for index, moments in self._optimiser.state_dict()["state"].items():
            groups[f"optimiser{index}"] = moments
        return {f"{group}/{name}": t for group, own in groups.items() for name, t in own.items()}

    def resume(self, tensors: dict[str, Tensor], history: list[Epoch]) -> None:
        """Continue from an earlier trainer's ``tensors`` and ``history``."""
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        self.network.load_state_dict(groups.pop("now"))
        self._best, self.history = groups.pop("best"), list(history)
        moments = {int(group.removeprefix("optimiser")): own for group, own in groups.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def _apply_fixed_modules(self, image: Tensor) -> nn.Module:
        """Put the examples through the fixed leading modules if that pays, and return the rest."""
        count = next(place for place, module in enumerate(self.network) if not _is_fixed(module))
        leading = self.network[:count]
        if not count or not _may_apply_once(leading, image, len(self._train) + len(self._val)):
            return self.network
        self._train = Examples(self._train.through(leading, self._torch_device))
        self._val = Examples(self._val.through(leading, self._torch_device))
        return self.network[count:]

    def _train_on_batches(self) -> Split:
        """Take a step on each batch, and return the logits that it had before its step."""
        self._learning.train()
        all_logits, all_labels = [], []
        for rows in torch.randperm(len(self._train)).split(self._batch_sizes):
            images, labels = self._train.read(rows, self._torch_device)
            self._optimiser.zero_grad()
            logits = self._learning(images)
            loss(logits, labels, self._task).backward()
            self._optimiser.step()
            all_logits.append(logits.detach())
            all_labels.append(labels)
        return Split(torch.cat(all_logits), torch.cat(all_labels), names=[])

    def _figures(self, outputs: Split) -> list[float]:
        logits, labels, _ = outputs
        return [loss(logits, labels, self._task).item(), accuracy(logits, labels, self._task)]


@torch.no_grad()
def apply(network: nn.Module, images: Tensor, torch_device: torch.device) -> Tensor:
    """The outputs of ``network`` for any number of images, in evaluation mode."""
    network.eval()
    size = evaluation_size(network, images)
    starts = range(0, max(len(images), 1), size)
    return torch.cat([network(images[start : start + size].to(torch_device)) for start in starts])


@contextmanager
def seeded(network: nn.Module | None, *entropy: int) -> Iterator[None]:
    """Seed torch and the shots of the network's quantum layers, for the block alone."""
    rng = np.random.default_rng(entropy)
    schedulers, gpus = [], set()
    if network:
        backends = [layer.backend for layer in quantum_layers(network)]
        schedulers = [backend for backend in backends if isinstance(backend, PatchScheduler)]
        gpus = {parameter.device.index for parameter in network.parameters() if parameter.is_cuda}
    with torch.random.fork_rng(devices=gpus, device_type="cuda"):
        earlier = {scheduler: scheduler.rng for scheduler in schedulers}
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        try:
            for scheduler in schedulers:
                scheduler.rng = rng
            yield
        finally:
            for scheduler, own in earlier.items():
                scheduler.rng = own


def _may_apply_once(leading: nn.Module, image: Tensor, count: int) -> bool:
    if any(getattr(layer.backend, "shots", None) for layer in quantum_layers(leading)):
        return True  # Only a device is fixed with shots, and batch by batch it would cost more.
    kept = count * most_features(leading, image)
    return kept <= _MAX_KEPT_FEATURES


def _learns(module: nn.Module) -> bool:
    return any(parameter.requires_grad and parameter.numel() for parameter in module.parameters())


def _is_fixed(module: nn.Module) -> bool:
    if _learns(module):
        return False
    if isinstance(module, QuantumLayer):
        return module.evaluator.exact
    return isinstance(module, nn.Flatten | nn.Conv2d | nn.Conv3d)
