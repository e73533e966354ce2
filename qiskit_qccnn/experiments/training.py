"""A seeded trainer that keeps the weights of the best epoch on the validation split."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Split, Task
from qiskit_qccnn.evaluation.scores import accuracy, loss, patient_score
from qiskit_qccnn.experiments.augmentation import augmented
from qiskit_qccnn.experiments.batches import batch_sizes, evaluation_size, most_features
from qiskit_qccnn.experiments.examples import Examples
from qiskit_qccnn.experiments.optimising import Optimiser, learning_rates
from qiskit_qccnn.experiments.settings import TrainingSettings
from qiskit_qccnn.models.backbone import Backbone
from qiskit_qccnn.models.balance import BalancedLoss
from qiskit_qccnn.models.threshold import Threshold
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.scheduler import PatchScheduler

_MAX_KEPT_FEATURES = 2**27
"""The outputs of fixed leading modules are kept for all epochs only up to this many values."""


class Epoch(NamedTuple):
    """One epoch's results. The training figures are averages over its batches.

    Every image weighs the same in these losses. ``val_auc`` is ``None`` if the split lacks a class.
    """

    epoch: int
    train_loss: float
    train_accuracy: float
    val_loss: float
    val_accuracy: float
    val_auc: float | None = None


_RANKS: dict[str, Callable[[Epoch], tuple[float, ...]]] = {
    "accuracy": lambda epoch: (epoch.val_accuracy, -epoch.val_loss),
    "auc": lambda epoch: (epoch.val_auc or 0, -epoch.val_loss),
    "loss": lambda epoch: (-epoch.val_loss,),
    "last": lambda epoch: (epoch.epoch,),
}


class Trainer:
    """An epoch depends only on the seed, its number and the state before it.

    Leading modules that have nothing to learn and no noise are applied once, not in each epoch,
    unless images are augmented or the outputs would take too much memory. If the network ends in a
    threshold, that is fitted to the validation split after each epoch.

    Args:
        network: From images to logits.
        train: A ``Split``, or a torch dataset that gives an image and its label for each index.
        val: The same, for choosing the epoch.
        task: What the labels mean. Without it, a number is a class, and a row of 0s and 1s is
            several labels.
        **settings: A job's keys for training, such as ``batch_size``, ``learning_rate``, ``seed``,
            ``augment`` and ``best_by``. A ``schedule`` is spread over ``epochs``.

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
        self._given_task = task
        self._batch_sizes = batch_sizes(network, image, len(self._train), self._settings.batch_size)
        self._learning = self._apply_fixed_modules(image)
        self._loss = self._training_loss(label)
        self._optimiser = Optimiser(network, self._settings)
        self._rates = learning_rates(self._settings, len(self._batch_sizes))
        self._best: dict[str, Tensor] = {}

    @property
    def best(self) -> Epoch:
        """The chosen epoch so far. Among equal accuracies, the lowest loss wins."""
        return max(self.history, key=self._rank)

    @property
    def has_stalled(self) -> bool:
        """Whether ``patience`` epochs have passed since the best one."""
        patience = self._settings.patience
        return bool(patience and self.history and len(self.history) - self.best.epoch >= patience)

    def run_epoch(self) -> Epoch:
        """Train for one more epoch."""
        number = len(self.history) + 1
        if self._rates and number > self._settings.epochs:
            raise InputError(f"The schedule ended with epoch {number - 1}. Give more epochs.")
        with seeded(self.network, self._settings.seed, number):
            train = self._train_on_batches()
            val, task = self._validate(train.labels)
        figures = _figures(train, task) + _figures(val, task)
        if not all(map(math.isfinite, figures)):
            raise InputError(f"Training diverged in epoch {number}. Use a lower learning_rate.")
        self.history.append(Epoch(number, *figures)._replace(val_auc=self._auc(val, task)))
        if self.best.epoch == number:
            self._best = {name: tensor.clone() for name, tensor in self._state().items()}
        return self.history[-1]

    def restore_best(self) -> None:
        """Give the network the weights of the best epoch."""
        self._load_state(self._best)

    def tensors(self) -> dict[str, Tensor]:
        """All the state that ``resume`` needs besides the history."""
        groups = {"now": self._state(), "best": self._best}
        for index, moments in self._optimiser.state.items():
            groups[f"optimiser{index}"] = moments
        return {f"{group}/{name}": t for group, own in groups.items() for name, t in own.items()}

    def resume(self, tensors: dict[str, Tensor], history: list[Epoch]) -> None:
        """Continue from an earlier trainer's ``tensors`` and ``history``."""
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        self._load_state(groups.pop("now"))
        self._best, self.history = groups.pop("best"), list(history)
        moments = {int(group.removeprefix("optimiser")): own for group, own in groups.items()}
        self._optimiser.resume(moments)

    def _state(self) -> dict[str, Tensor]:
        """The network's state without a frozen backbone's, which is large and never changes."""
        state, first = self.network.state_dict(), self.network[0]
        if isinstance(first, Backbone) and not first.fine_tune:
            return {name: t for name, t in state.items() if not name.startswith("backbone.")}
        return state

    def _load_state(self, state: dict[str, Tensor]) -> None:
        self.network.load_state_dict(self.network.state_dict() | state)

    def _task_of(self, *labels: Tensor) -> Task:
        """The task that was given, or else the one that these labels show."""
        if self._given_task:
            return self._given_task
        if multilabel := labels[0].dim() > 1:
            count = labels[0].shape[1]
        else:
            count = max(int(each.max()) for each in labels) + 1
        return Task(classes=tuple(map(str, range(count))), multilabel=multilabel)

    def _training_loss(self, first_label: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        if not self._settings.class_weights:
            # This loss does not depend on the number of classes, so no more labels need be read.
            return partial(loss, task=self._task_of(first_label))
        labels = self._train.labels()
        return BalancedLoss(labels, self._given_task or self._task_of(labels, self._val.labels()))

    def _apply_fixed_modules(self, image: Tensor) -> nn.Module:
        """Put the examples through the fixed leading modules if that pays, and return the rest."""
        if self._settings.augment:
            return self.network
        count = next(place for place, module in enumerate(self.network) if not _is_fixed(module))
        leading = nn.Sequential(*list(self.network)[:count])
        if not count or not _may_apply_once(leading, image, len(self._train) + len(self._val)):
            return self.network
        self._train = Examples(self._train.through(leading, self._torch_device))
        self._val = Examples(self._val.through(leading, self._torch_device))
        return self.network[count:]

    def _train_on_batches(self) -> Split:
        """Take a step on each batch, and return the logits that it had before its step."""
        self._learning.train()
        all_logits, all_labels = [], []
        batches = torch.randperm(len(self._train)).split(self._batch_sizes)
        for step, rows in enumerate(batches, start=len(self.history) * len(batches)):
            if self._rates:
                self._optimiser.learning_rate = self._rates[step]
            images, labels = self._train.read(rows, self._torch_device)
            if self._settings.augment:
                images = augmented(images, self._settings.flips)
            self._optimiser.zero_grad()
            logits = self._learning(images)
            self._loss(logits, labels).backward()
            self._step()
            all_logits.append(logits.detach())
            all_labels.append(labels)
        return Split(torch.cat(all_logits), torch.cat(all_labels), names=[])

    def _step(self) -> None:
        self._optimiser.step()

    def _validate(self, training_labels: Tensor) -> tuple[Split, Task]:
        """The validation split's logits, with the network's threshold fitted, and the task."""
        last = self.network[-1]
        if isinstance(last, Threshold):
            last.shift.zero_()
        logits, labels, names = self._val.through(self._learning, self._torch_device)
        task = self._task_of(training_labels, labels)
        if isinstance(last, Threshold):
            last.fit(logits, labels, task)
            logits = last(logits)
        return Split(logits, labels, names), task

    def _auc(self, val: Split, task: Task) -> float | None:
        logits, labels, _ = val
        auc = patient_score("auc", logits.cpu(), labels.cpu(), task, range(len(labels)))
        if auc is None and self._settings.best_by == "auc":
            raise InputError("best_by cannot be 'auc', as the validation split has one class.")
        return auc.value if auc else None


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


def _figures(outputs: Split, task: Task) -> list[float]:
    logits, labels, _ = outputs
    return [loss(logits, labels, task).item(), accuracy(logits, labels, task)]


def _may_apply_once(leading: nn.Sequential, image: Tensor, count: int) -> bool:
    if any(getattr(layer.backend, "shots", None) for layer in quantum_layers(leading)):
        return True  # Only a device is fixed with shots, and batch by batch it would cost more.
    if isinstance(leading[0], Backbone):
        return True  # It gives one short row for an image.
    kept = count * most_features(leading, image)
    return kept <= _MAX_KEPT_FEATURES


def _learns(module: nn.Module) -> bool:
    return any(parameter.requires_grad and parameter.numel() for parameter in module.parameters())


def _is_fixed(module: nn.Module) -> bool:
    if _learns(module):
        return False
    if isinstance(module, QuantumLayer):
        return module.evaluator.exact
    return isinstance(module, nn.Flatten | nn.Conv2d | nn.Conv3d | Backbone)
