"""What one model, or one model's several seeds, answered for a set of labelled images."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation.scores import class_flags, decisions, loss, probabilities

_TINY = 1e-15
"""A mean probability is kept this far from 0 and 1, so that it has a logit."""


@dataclass(frozen=True)
class Answers:
    """The logits of some runs for the same images.

    Attributes:
        logits: ``(runs, images, classes)``.
        labels: Class numbers ``(images,)``, or flags ``(images, classes)``.
        task: What the labels mean.
        patients: A number for the patient of each image.
        widening: A factor on the standard errors between patients. It is above 1 for the pooled
            answers of folds, where each patient has also trained the other folds' models.
    """

    logits: Tensor
    labels: Tensor
    task: Task
    patients: np.ndarray
    widening: float = 1

    @classmethod
    def of(
        cls,
        logits: Sequence[Tensor],
        labels: Tensor,
        task: Task,
        patients: Sequence[Hashable],
        widening: float = 1,
    ) -> Self:
        """The answers with these logits for each run, where ``patients`` names each image's."""
        if {len(each) for each in (*logits, labels, patients)} != {len(labels)}:
            raise InputError("logits, labels and patients must be equally long.")
        numbers: dict[Hashable, int] = {}
        owners = np.array([numbers.setdefault(each, len(numbers)) for each in patients], int)
        return cls(
            torch.stack([each.detach().double() for each in logits]), labels, task, owners, widening
        )

    @property
    def num_patients(self) -> int:
        """How many patients the images are of."""
        return len(np.unique(self.patients))

    @property
    def flags(self) -> np.ndarray:
        """Whether each image has each class."""
        return class_flags(self.labels, self.task)

    @property
    def chances(self) -> np.ndarray:
        """The probabilities, ``(runs, images, classes)``."""
        return np.stack([probabilities(run, self.task).numpy() for run in self.logits])

    @property
    def chosen(self) -> np.ndarray:
        """Whether each run gives each image each class."""
        return np.stack([class_flags(decisions(run, self.task), self.task) for run in self.logits])

    def only(self, chosen: np.ndarray) -> Self:
        """The answers for the images that ``chosen`` is true for."""
        rows = np.flatnonzero(chosen)
        return replace(
            self,
            logits=self.logits[:, rows],
            labels=self.labels[rows],
            patients=self.patients[rows],
        )

    def by_patient(self) -> Self:
        """One answer for each patient, which is the mean of their images' probabilities.

        A patient has a finding if any of their images has it. Where no class is known to be the
        finding, a patient whose images have different classes has no label, and is left out.
        """
        _, owners, counts = np.unique(self.patients, return_inverse=True, return_counts=True)
        chances = np.zeros((len(self.logits), len(counts), len(self.task.classes)))
        np.add.at(chances.swapaxes(0, 1), owners, self.chances.swapaxes(0, 1))
        means = torch.from_numpy(chances / counts[:, None])
        flags = np.zeros(chances.shape[1:], bool)
        np.logical_or.at(flags, owners, self.flags)
        if self.task.multilabel:
            logits, labels = means.logit(_TINY), flags.astype(np.int64)
        else:
            if self.task.positive is not None:
                flags[:, 1 - self.task.positive] = ~flags[:, self.task.positive]
            logits, labels = means.clamp(min=_TINY).log(), flags.argmax(1)
        each = replace(
            self, logits=logits, labels=torch.from_numpy(labels), patients=np.arange(len(counts))
        )
        return each if self.task.multilabel else each.only(flags.sum(1) == 1)

    def worst_errors(self, most: int) -> list[int]:
        """The first run's wrong answers of the highest loss, and at most one of each patient."""
        losses = loss(self.logits[0], self.labels, self.task, "none").reshape(len(self.labels), -1)
        order = np.argsort(-losses.amax(1).numpy(), kind="stable")
        wrong = order[(self.chosen[0] != self.flags).any(1)[order]]
        firsts = np.unique(self.patients[wrong], return_index=True)[1]
        return wrong[np.sort(firsts)][:most].tolist()
