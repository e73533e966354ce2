"""Stores a run's predictions with their patients, and brings those of a stored run up to date."""

import hashlib
import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from torch import Tensor

from qiskit_qccnn.data import Dataset
from qiskit_qccnn.experiments import Classifier, Predictions, Run, load_model, score
from qiskit_qccnn.experiments.run_folder import FORMAT_VERSION, save_record
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.sources import source_file
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.devices import DeviceBackend
from qiskit_qccnn.nn.placement import placed


def validation_logits(setup: Setup, model: Classifier, backend: Backend) -> Tensor:
    """The chosen model's logits on the validation split, simulated if the back end is a device."""
    on_simulator: AbstractContextManager = nullcontext()
    if isinstance(backend, DeviceBackend):
        on_simulator = placed(model.network, lambda layer: backend.local(layer.circuit))
    with on_simulator, seeded(model.network, setup.job.seed, 0, 2):
        return model.logits(setup.data.val.images)


def save_predictions(folder: Path, data: Dataset, val: Tensor, test: Tensor) -> dict[str, Any]:
    """Write the tables of these logits, and return the fields of ``Run`` that describe them."""
    for name, split, logits in ("val", data.val, val), ("test", data.test, test):
        predictions = Predictions(split.names, logits, data.task)
        predictions.write_csv(folder / f"{name}_predictions.csv", split.labels, data.origins[name])
    return {
        "test": score(test, data.test.labels, data.task, data.origins["test"]),
        "split_by": data.split_by,
        "patients_digest": patients_digest(data),
        "notes": [note.encode(errors="backslashreplace").decode() for note in data.notes],
    }


def patients_digest(data: Dataset) -> str:
    """Changes if a held-out image gets another patient, or turns out to have leaked."""
    held_out = data.origins["val"], data.origins["test"]
    return hashlib.sha256(json.dumps(held_out).encode()).hexdigest()


def update_patients(run: Run, setup: Setup, backend: Backend) -> None:
    """Give a stored run the patients that its data have now. Its test logits stay as they are.

    This also takes a run from format 1, which had no patients, to the present format.
    """
    code = setup.job.model if source_file(setup.job.model) else None
    val = validation_logits(setup, load_model(run.folder, backend, model_code=code), backend)
    fields = save_predictions(run.folder, setup.data, val, run.predictions().predictions.logits)
    save_record(run.model_copy(update=fields | {"format_version": FORMAT_VERSION}))
