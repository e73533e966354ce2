"""Stores a run's predictions with their patients, and scores them."""

import hashlib
import json
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from qiskit_qccnn.data import Dataset
from qiskit_qccnn.evaluation import Predictions, score

_BYTES_A_ROW, _BYTES_A_CLASS = 200, 50


def save_predictions(folder: Path, data: Dataset, val: Tensor, test: Tensor) -> dict[str, Any]:
    """Write the tables of these logits, and return the fields of ``Run`` that describe them."""
    for name, split, logits in ("val", data.val, val), ("test", data.test, test):
        predictions = Predictions(split.names, logits, data.task)
        predictions.write_csv(folder / f"{name}_predictions.csv", split.labels, data.origins[name])
    return {
        "val_auc": score(val, data.val.labels, data.task).auc,
        "test": score(test, data.test.labels, data.task, data.origins["test"]),
        "split_by": data.split_by,
        "patients_digest": patients_digest(data),
        "notes": _as_valid_text(data.notes),
        "leaks": _as_valid_text(data.leaks),
    }


def stored_bytes(network: nn.Module, data: Dataset) -> int:
    """About how much a run's model file and tables take on disk, on the high side."""
    weights = sum(tensor.nbytes for tensor in network.state_dict().values())
    row = _BYTES_A_ROW + _BYTES_A_CLASS * len(data.task.classes)
    images = len(data.train.labels) + len(data.val.labels) + len(data.test.labels)
    return weights + row * images  # A training image has a fingerprint in place of a row.


def _as_valid_text(notes: tuple[str, ...]) -> list[str]:
    """A note may quote a file's name, which need not be valid text."""
    return [note.encode(errors="backslashreplace").decode() for note in notes]


def patients_digest(data: Dataset) -> str:
    """Changes if a held-out image gets another patient, or turns out to have leaked."""
    held_out = data.origins["val"], data.origins["test"]
    return hashlib.sha256(json.dumps(held_out).encode()).hexdigest()
