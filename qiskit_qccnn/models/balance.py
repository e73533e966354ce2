"""A loss in which every class weighs the same, however few its images are."""

import torch
from torch import Tensor

from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation.scores import loss


class BalancedLoss:
    """Cross-entropy with each image weighted by the inverse of its class's share of ``labels``.

    With several labels, the images that have a label weigh as much as those that lack it.
    """

    def __init__(self, labels: Tensor, task: Task) -> None:
        self._task = task
        if task.multilabel:
            present = labels.sum(0)
            counts = torch.stack([len(labels) - present, present])
        else:
            counts = labels.bincount(minlength=len(task.classes))
        self._weights = len(labels) / (len(counts) * counts.clamp(min=1))

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        weights = self._weights.to(logits).gather(0, labels.long())
        return (weights * loss(logits, labels, self._task, "none")).mean()
