"""A labelled dataset as a trained model is scored on it, and a folder for the result."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._text import listed
from qiskit_qccnn.data import DataSettings, Task, load_labelled
from qiskit_qccnn.data.cases import Labels
from qiskit_qccnn.data.labelled import LabelledImages
from qiskit_qccnn.data.settings import PATIENT_SETTINGS
from qiskit_qccnn.evaluation.breakdown import Overlap
from qiskit_qccnn.evaluation.matching import match_classes
from qiskit_qccnn.evaluation.settings import DATASET_KEYS
from qiskit_qccnn.evaluation.subgroups import Groups, find_column, group_by
from qiskit_qccnn.experiments.classifier import Classifier
from qiskit_qccnn.experiments.run_data import find_run
from qiskit_qccnn.experiments.run_folder import Run


@dataclass(frozen=True)
class ExternalSet:
    """A dataset that has been checked against a model.

    Attributes:
        data: All its images, with the model's classes.
        task: What can be scored. Of several labels, it has those that the dataset has.
        outputs: The places of those among the model's logits.
        class_map: The model's class for each of the dataset's that has another name.
        overlap: What it shares with the model's training images.
        is_seen: For each image, whether the model has met it or another of its patient's.
        is_scored: For each image, whether it counts.
        groups: The groups of those that count, for each column that was asked for.
        notes: What the user should know.
    """

    data: LabelledImages
    task: Task
    outputs: list[int]
    class_map: dict[str, str]
    overlap: Overlap
    is_seen: np.ndarray
    is_scored: np.ndarray
    groups: dict[str, Groups]
    notes: list[str]


def load_external(
    model: Classifier,
    model_path: str | Path,
    dataset: str | Path,
    *,
    by: str | Sequence[str] = (),
    split: str | None = None,
    class_map: Mapping[str, str] | None = None,
    keep_seen: bool = False,
    progress: bool = False,
    **reading: Any,
) -> ExternalSet:
    """Read a dataset for a model, and raise every fault that would keep it from being scored."""
    run = _run_on(model_path, dataset)
    settings = _settings(dataset, reading, run.settings if run else {})
    renamed = {str(old): str(new) for old, new in (class_map or {}).items()}
    task = model.task

    def relabel(labels: Labels) -> Labels:
        nonlocal task
        matched = match_classes(labels, model.task, renamed)
        task = model.task.model_copy(update={"classes": matched.classes})
        return matched

    data = load_labelled(
        settings,
        model.preprocessing,
        relabel,
        split=split,
        progress=progress,
        ignore_unread=not reading,
    )
    patients = np.unique(np.array(data.patients, object), return_inverse=True)[1]
    is_copy = np.zeros(len(patients), bool)
    if model.fingerprints:
        is_copy = model.fingerprints.recognise(data.images)
    leaked = _leaked(run) if run else set()
    is_seen = np.isin(patients, patients[is_copy | [name in leaked for name in data.names]])
    copies, others = int(is_copy.sum()), int((is_seen & ~is_copy).sum())
    overlap = Overlap(
        compared=model.fingerprints is not None,
        copies=copies,
        same_patient=others,
        left_out=not keep_seen,
    )
    is_scored = ~is_seen | keep_seen
    if not is_scored.any():
        raise InputError(
            f"Nothing in {settings.dataset} is new: it has {overlap}. Scores on those would "
            f"flatter the model. To have them anyway, and marked so, give `keep_seen=True`."
        )
    groups = {}
    for name in [by] if isinstance(by, str) else by:
        cells = list(compress(find_column(name, data.columns), is_scored))
        groups[name] = group_by(name, cells, patients[is_scored])
    notes = [note.encode(errors="backslashreplace").decode() for note in data.notes]
    if lacking := [repr(name) for name in model.task.classes if name not in task.classes]:
        notes.append(f"The dataset lacks the model's labels {listed(lacking)}, which go unscored.")
    outputs = [model.task.classes.index(name) for name in task.classes]
    return ExternalSet(data, task, outputs, renamed, overlap, is_seen, is_scored, groups, notes)


@contextmanager
def claim_new_folder(out: Path | None, default: Path) -> Iterator[Path]:
    """Lock ``out`` or the first free folder named like ``default``. One left empty is removed."""
    numbered = (default.with_name(f"{default.name}-{number}") for number in itertools.count(2))
    for folder in [out] if out else itertools.chain([default], numbered):
        if folder.is_file() or any(folder.glob("[!.]*")):
            continue
        lock, is_new = filelock.FileLock(folder / ".lock", blocking=False), not folder.exists()
        try:
            lock.acquire()
        except filelock.Timeout:
            continue
        try:
            if not any(folder.glob("[!.]*")):  # Another command may have finished meanwhile.
                yield folder
                return
        finally:
            Path(lock.lock_file).unlink(missing_ok=True)
            lock.release()
            if is_new:
                with suppress(OSError):  # It holds the results.
                    folder.rmdir()
    raise FileExistsError(
        f"{out} holds other files or is in use, and nothing was overwritten. Choose another `out`."
    )


def _run_on(model: str | Path, dataset: str | Path) -> Run | None:
    """The run that trained the model, if its record is at hand and this is its dataset."""
    if not (run := find_run(model)):
        return None
    own, given = (Path(path).expanduser().resolve() for path in (run.settings["dataset"], dataset))
    return run if own == given else None


def _settings(
    dataset: str | Path, reading: Mapping[str, Any], trained: Mapping[str, Any]
) -> DataSettings:
    """How to read the dataset. ``trained`` are the settings of a run that has read it before."""
    for key in reading:
        check_name("key", key, DATASET_KEYS)
    # Only one setting may name the patients, so a new one replaces any of the run's.
    replaced = PATIENT_SETTINGS if reading.keys() & PATIENT_SETTINGS else ()
    kept = {key: trained[key] for key in DATASET_KEYS if trained.get(key) and key not in replaced}
    return DataSettings.checked({**kept, **reading, "dataset": str(dataset)})


def _leaked(run: Run) -> set[str]:
    """The run's test images whose patient is in an earlier split, which no fingerprint shows."""
    if not run.test.leaked:
        return set()
    predictions, _, origins = run.predictions()
    return set(compress(predictions.names, origins.leaked if origins else []))
