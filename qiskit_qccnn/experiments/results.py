"""Stores a run's predictions with their patients, and scores them."""

import hashlib
import json
from pathlib import Path
from typing import Any

from torch import Tensor

from qiskit_qccnn.data import Dataset, Task
from qiskit_qccnn.evaluation import Predictions, patient_score, score


def save_predictions(folder: Path, data: Dataset, val: Tensor, test: Tensor) -> dict[str, Any]:
    """Write the tables of these logits, and return the fields of ``Run`` that describe them."""
    for name, split, logits in ("val", data.val, val), ("test", data.test, test):
        predictions = Predictions(split.names, logits, data.task)
        predictions.write_csv(folder / f"{name}_predictions.csv", split.labels, data.origins[name])
    return {
        "val_auc": validation_auc(val, data.val.labels, data.task),
        "test": score(test, data.test.labels, data.task, data.origins["test"]),
        "split_by": data.split_by,
        "patients_digest": patients_digest(data),
        "notes": _as_valid_text(data.notes),
        "leaks": _as_valid_text(data.leaks),
    }


def validation_auc(logits: Tensor, labels: Tensor, task: Task) -> float | None:
    """The AUC, unless the split lacks a class."""
    auc = patient_score("auc", logits, labels, task, range(len(labels)))
    return auc.value if auc else None


def _as_valid_text(notes: tuple[str, ...]) -> list[str]:
    """A note may quote a file's name, which need not be valid text."""
    return [note.encode(errors="backslashreplace").decode() for note in notes]


def patients_digest(data: Dataset) -> str:
    """Changes if a held-out image gets another patient, or turns out to have leaked."""
    held_out = data.origins["val"], data.origins["test"]
    return hashlib.sha256(json.dumps(held_out).encode()).hexdigest()
