"""A model's answers for some images."""

from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from torch import Tensor

from qiskit_qccnn._files import write_csv
from qiskit_qccnn.data import Task
from qiskit_qccnn.experiments.scores import decisions, probabilities


@dataclass(frozen=True)
class Predictions:
    """The logits ``(images, classes)`` for the named images."""

    names: list[str]
    logits: Tensor
    task: Task

    @property
    def probabilities(self) -> Tensor:
        """The probability of each class."""
        return probabilities(self.logits, self.task.multilabel)

    @property
    def classes(self) -> list[str]:
        """The predicted class of each image; several labels are joined by ``|``."""
        return self._spell(decisions(self.logits, self.task.multilabel))

    def write_csv(self, target: Path | TextIO, labels: Tensor | None = None) -> None:
        """Write a row for each image, with its true class too if ``labels`` are given."""
        columns: dict[str, list] = {"image": self.names, "prediction": self.classes}
        if labels is not None:
            columns["label"] = self._spell(labels)
        for kind, values in ("probability", self.probabilities), ("logit", self.logits):
            for name, column in zip(self.task.classes, values.T.tolist(), strict=True):
                columns[f"{kind}_{name}"] = column
        write_csv(target, [list(columns), *zip(*columns.values(), strict=True)])

    def _spell(self, labels: Tensor) -> list[str]:
        names = self.task.classes
        if self.task.multilabel:
            return [
                "|".join(names[k] for k, flag in enumerate(row) if flag) for row in labels.tolist()
            ]
        return [names[label] for label in labels.tolist()]
