"""A model's answers for some images."""

import csv
import io
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import read_text, unquoted, write_csv
from qiskit_qccnn.data import Task
from qiskit_qccnn.data.patients.origins import Origins
from qiskit_qccnn.evaluation.scores import decisions, probabilities


@dataclass(frozen=True)
class Predictions:
    """The logits ``(images, classes)`` for the named images."""

    names: list[str]
    logits: Tensor
    task: Task

    @property
    def probabilities(self) -> Tensor:
        """The probability of each class."""
        return probabilities(self.logits, self.task)

    @property
    def classes(self) -> list[str]:
        """The predicted class of each image; several labels are joined by ``|``."""
        return self._spell(decisions(self.logits, self.task))

    def write_csv(
        self, target: Path | TextIO, labels: Tensor | None = None, origins: Origins | None = None
    ) -> None:
        """Write a row for each image, with its true class and its patient where they are given."""
        columns: dict[str, list] = {"image": self.names, "prediction": self.classes}
        if labels is not None:
            columns["label"] = self._spell(labels)
        if origins is not None:
            columns["patient"] = origins.patients
            columns["leaked"] = [int(leaked) for leaked in origins.leaked]
        for kind, values in ("probability", self.probabilities), ("logit", self.logits):
            for name, column in zip(self.task.classes, values.T.tolist(), strict=True):
                columns[f"{kind}_{name}"] = column
        write_csv(target, [list(columns), *zip(*columns.values(), strict=True)])

    def _spell(self, labels: Tensor) -> list[str]:
        names = self.task.classes
        if self.task.multilabel:
            return ["|".join(compress(names, flags)) for flags in labels.tolist()]
        return [names[label] for label in labels.tolist()]


class Labelled(NamedTuple):
    """The predictions for a split, with its labels and, if they were stored, its patients."""

    predictions: Predictions
    labels: Tensor
    origins: Origins | None


def read_labelled(path: Path, task: Task) -> Labelled:
    """Read what ``Predictions.write_csv`` wrote with labels."""
    try:
        header, *rows = csv.reader(io.StringIO(read_text(path)))
        columns = dict(zip(header, zip(*rows, strict=True), strict=True))
        logits = np.array([columns[f"logit_{name}"] for name in task.classes], float).T
        cells = [unquoted(cell) for cell in columns["label"]]
        meanings = {cell: _read_label(cell, task) for cell in set(cells)}
        origins = None
        if "patient" in columns:
            leaked = [bool(int(cell)) for cell in columns["leaked"]]
            origins = Origins([unquoted(cell) for cell in columns["patient"]], leaked)
        names = [unquoted(cell) for cell in columns["image"]]
    except csv.Error, KeyError, ValueError:
        raise InputError(f"A run's {path.name} is not as the run wrote it.") from None
    labels = torch.tensor([meanings[cell] for cell in cells])
    return Labelled(Predictions(names, torch.from_numpy(logits), task), labels, origins)


def _read_label(cell: str, task: Task) -> int | list[int]:
    if not task.multilabel:
        return task.classes.index(cell)
    # A class's name may itself hold a bar, so the names are taken off in their order.
    rest = f"{cell}|" if cell else ""
    flags = []
    for name in task.classes:
        flags.append(int(rest.startswith(f"{name}|")))
        rest = rest.removeprefix(f"{name}|")
    if rest:
        raise InputError(f"{cell!r} names an unknown class.")
    return flags
