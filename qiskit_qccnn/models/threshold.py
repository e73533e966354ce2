"""A decision threshold that is part of the network, so that every use of the network obeys it."""

from typing import Any

import torch
from torch import Tensor, nn

from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation.scores import class_flags, probabilities
from qiskit_qccnn.models.balance import BalancedLoss


class _LBFGS(torch.optim.LBFGS):
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        # The inherited method and ``zero_grad`` import torch's compiler, which takes a second.
        self.param_groups.append(self.defaults | param_group)


class Threshold(nn.Module):
    """Adds a number to each logit in evaluation mode, which moves the decision between classes."""

    shift: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(outputs))

    def forward(self, input: Tensor) -> Tensor:
        return input if self.training else input + self.shift

    def fit(self, logits: Tensor, labels: Tensor, task: Task) -> None:
        """Choose the shift with the lowest loss on these unshifted logits, if classes weigh alike.

        With two classes, the mean probability of the right answer is then the same in both. That
        balances sensitivity and specificity, and it is steadier on a small split than the best
        point of an ROC curve, since every image has a say. A class that has no image here gives no
        evidence, and the decisions that involve it stay where they are.
        """
        logits, labels = logits.double().cpu(), labels.cpu()
        flags = torch.from_numpy(class_flags(labels, task))
        is_free = flags.any(0) & ~flags.all(0)
        if not task.multilabel:
            is_free = is_free.all()
        loss = BalancedLoss(labels, task)
        shift = torch.zeros_like(logits[0], requires_grad=True)
        optimiser = _LBFGS([shift], line_search_fn="strong_wolfe")

        def closure() -> Tensor:
            shift.grad = None
            value = loss(logits + shift * is_free, labels)
            value.backward()
            return value.detach()

        optimiser.step(closure)
        self.shift.copy_(shift.detach())

    def by_class(self, task: Task) -> dict[str, float]:
        """The unshifted probability at which each class is predicted.

        With three or more classes, the one whose probability is the largest multiple of it wins.
        """
        thresholds = probabilities(-self.shift[None], task)[0]
        return dict(zip(task.classes, thresholds.tolist(), strict=True))
