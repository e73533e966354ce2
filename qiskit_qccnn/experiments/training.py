"""A seeded trainer that keeps the weights of the best epoch on the validation split."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn.data import Split, Task
from qiskit_qccnn.evaluation.scores import accuracy, loss
from qiskit_qccnn.experiments.batches import batch_sizes, evaluation_size, most_features
from qiskit_qccnn.experiments.optimisers import Optimiser
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.scheduler import PatchScheduler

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
        optimiser: ``"adam"`` or ``"sgd"``.
        best_by: The validation figure that chooses the epoch, ``"accuracy"`` or ``"loss"``; or
            ``"last"`` for the last epoch.

    Attributes:
        history: The epochs so far.
    """

    def __init__(
        self,
        network: nn.Sequential,
        train: Split,
        val: Split,
        *,
        batch_size: int,
        learning_rate: float,
        seed: int,
        optimiser: str = "adam",
        best_by: str = "accuracy",
    ) -> None:
        self.network, self.history = network, list[Epoch]()
        self._seed = seed
        self._task = Task(classes=(), multilabel=train.labels.dim() == 2)
        self._rank = _RANKS[check_name("best_by", best_by, _RANKS)]
        if not any(
            parameter.requires_grad and parameter.numel() for parameter in network.parameters()
        ):
            raise InputError("The network has no weights to train.")
        self._batch_sizes = batch_sizes(network, train.images, batch_size)
        fixed = next(place for place, module in enumerate(network) if not _is_fixed(module))
        if not _may_apply_once(network[:fixed], train, val):
            fixed = 0
        self._learning = network[fixed:]
        device = next(network.parameters()).device
        self._train, self._val = (
            (
                apply(network[:fixed], split.images, device) if fixed else split.images.to(device),
                split.labels.to(device),
            )
            for split in (train, val)
        )
        trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._optimiser = Optimiser(optimiser, trainable, learning_rate)
        self._best: dict[str, Tensor] = {}

    @property
    def best(self) -> Epoch:
        """The chosen epoch so far. Among equal accuracies, the lowest loss wins."""
        return max(self.history, key=self._rank)

    def run_epoch(self) -> Epoch:
        """Train for one more epoch."""
        number = len(self.history) + 1
        images, labels = self._train
        with seeded(self.network, self._seed, number):
            order = torch.randperm(len(images)).to(images.device)
            labels, outputs = labels[order], []
            self._learning.train()
            batches = zip(
                order.split(self._batch_sizes), labels.split(self._batch_sizes), strict=True
            )
            for indices, targets in batches:
                self._optimiser.zero_grad()
                logits = self._learning(images.index_select(0, indices))
                loss(logits, targets, self._task).backward()
                self._optimiser.step()
                outputs.append(logits.detach())
            validation = apply(self._learning, self._val[0], images.device), self._val[1]
        pairs = (torch.cat(outputs), labels), validation
        figures = [float(f(*pair, self._task)) for pair in pairs for f in (loss, accuracy)]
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
        groups |= {f"optimiser{index}": own for index, own in self._optimiser.state.items()}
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
        self._optimiser.resume(moments)


def apply(network: nn.Module, images: Tensor, device: torch.device) -> Tensor:
    """The outputs of ``network`` for any number of images, in evaluation mode."""
    network.eval()
    size = evaluation_size(network, images)
    with torch.no_grad():
        return torch.cat([network(part.to(device)) for part in images.split(size)])


@contextmanager
def seeded(network: nn.Module | None, *entropy: int) -> Iterator[None]:
    """Seed torch and the shots of the network's quantum layers, for the block alone."""
    rng = np.random.default_rng(entropy)
    backends = [layer.backend for layer in quantum_layers(network)] if network else []
    schedulers = [backend for backend in backends if isinstance(backend, PatchScheduler)]
    gpus = {p.device.index for p in network.parameters() if p.is_cuda} if network else set()
    with torch.random.fork_rng(devices=gpus, device_type="cuda"):
        earlier = {scheduler: scheduler.rng for scheduler in schedulers}
        seed = int(rng.integers(2**63))
        for generator in torch.default_generator, *(torch.cuda.default_generators[g] for g in gpus):
            generator.manual_seed(seed)
        try:
            for scheduler in schedulers:
                scheduler.rng = rng
            yield
        finally:
            for scheduler, own in earlier.items():
                scheduler.rng = own


def _may_apply_once(leading: nn.Module, train: Split, val: Split) -> bool:
    if any(getattr(layer.backend, "shots", None) for layer in quantum_layers(leading)):
        return True  # Only a device is fixed with shots, and batch by batch it would cost more.
    count = len(train.images) + len(val.images)
    kept = count * most_features(leading, train.images)
    return kept <= max(_MAX_KEPT_FEATURES, 2 * (train.images.numel() + val.images.numel()))


def _is_fixed(module: nn.Module) -> bool:
    if any(parameter.requires_grad and parameter.numel() for parameter in module.parameters()):
        return False
    if isinstance(module, QuantumLayer):
        return module.evaluator.exact
    return isinstance(module, nn.Flatten | nn.Conv2d | nn.Conv3d)
