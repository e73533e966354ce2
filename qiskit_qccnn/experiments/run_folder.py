"""The folder in which a run keeps its checkpoint and its results."""

import itertools
import json
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from pydantic import Field, computed_field
from torch import Tensor

from qiskit_qccnn import __version__
from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema, read_json, write_csv, write_text
from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation.influence import WIDENING_FOR_FOLDS
from qiskit_qccnn.evaluation.predictions import Labelled, read_labelled
from qiskit_qccnn.evaluation.scores import Scores, accuracy, gives_one_answer
from qiskit_qccnn.experiments.classifier import ParameterCounts, load_tensors, save_tensors
from qiskit_qccnn.experiments.folders import CHECKPOINT, RECORD, fold_name, refuse_sweep
from qiskit_qccnn.experiments.run_key import RunKey
from qiskit_qccnn.experiments.training import Epoch
from qiskit_qccnn.hardware.payment import Checkpoint
from qiskit_qccnn.models.networks import is_quantum
from qiskit_qccnn.scheduler import Usage

FORMAT_VERSION = 2
CHECKPOINT_VERSION = 1

_LOCK = ".lock"
_PACKAGES = "torch", "numpy", "qiskit", "qiskit-aer", "qiskit-machine-learning", "scikit-learn"


class Execution(Schema):
    """How a run was carried out.

    Attributes:
        device: The torch device.
        calibration: The name of the snapshot whose noise was simulated; for a run on a device,
            in its local epochs.
        qubits: The qubits of that device that were used.
        gradients: ``"backprop"`` through the built-in simulator, ``"shift"`` or ``"spsa"`` on the
            back end, or ``None`` if no filter was trained.
        usage: The windows, rows, jobs and shots that went through the scheduler.
        seconds: The time spent training and testing.
        job_ids: The IBM jobs that the test scores came from. ``hardware.json`` describes them.
    """

    device: str
    calibration: str | None
    qubits: list[int] | None
    gradients: str | None
    usage: Usage
    seconds: float
    job_ids: tuple[str, ...] = ()


class Fold(Schema):
    """What one fold of a run gave by itself."""

    val_auc: float | None
    test_accuracy: float
    test_auc: float | None
    best_epoch: int
    split_sizes: dict[str, int]


class Run(Schema):
    """A finished run, as ``run.json`` holds it. ``folder`` is where it was last found.

    A run of format 1 stored no patients, and so has no ``split_by`` or ``patients_digest``.
    ``leaks`` are those of the ``notes`` that are about splits which overlap. ``thresholds`` are
    the probabilities at which ``fit_threshold`` predicts each class, before its shift.
    ``augmentation`` holds the largest random changes to the training images, if there were any.

    With ``folds``, the test scores are those of the pooled predictions, and only the folds
    have a ``best_epoch`` and ``thresholds``. The validation scores, the ``history`` and the sizes
    of the other two splits are then means over the folds.
    """

    format_version: int = FORMAT_VERSION
    folder: Path
    val_accuracy: float
    val_auc: float | None = None
    test_accuracy: float
    test_auc: float | None
    best_epoch: int | None
    thresholds: dict[str, float] | None = None
    test: Scores
    folds: list[Fold] = Field(default_factory=list)
    task: Task
    split_sizes: dict[str, int]
    split_by: str | None = None
    data_digest: str
    patients_digest: str | None = None
    notes: list[str]
    leaks: list[str]
    parameters: ParameterCounts | None = None
    execution: Execution
    settings: dict[str, Any]
    augmentation: dict[str, float] | None = Field(None, exclude_if=lambda ranges: ranges is None)
    versions: dict[str, str]
    history: list[Epoch]

    @property
    def quantum(self) -> bool:
        """Whether the model has a quantum layer."""
        return is_quantum(self.settings["model"], self.settings["classical"])

    @property
    def widening(self) -> float:
        """The factor on any standard error that is found from its patients' predictions."""
        return WIDENING_FOR_FOLDS if self.folds else 1.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def one_answer(self) -> bool:
        """Whether it predicted the same for every test image, as a dead network does."""
        return gives_one_answer(self.test.confusion, self.test.count, self.task)

    def parts(self) -> list[Run]:
        """The runs that hold its models: one for each fold, or else itself."""
        numbers = range(1, len(self.folds) + 1)
        return [load_run(self.folder / fold_name(number)) for number in numbers] or [self]

    def predictions(self, split: str = "test") -> Labelled:
        """What it stored for each image of the split ``"test"`` or ``"val"``."""
        name = f"{split}_predictions.csv"
        stored = read_labelled(self.folder / name, self.task)
        rows = sum(fold.split_sizes[split] for fold in self.folds) or self.split_sizes[split]
        if len(stored.labels) != rows:
            raise InputError(f"A run's {name} does not have a row for each image.")
        if split == "test":
            found = accuracy(stored.predictions.logits, stored.labels, self.task)
            if not np.isclose(found, self.test.accuracy):
                raise InputError(
                    f"A run's {name} does not give the accuracy that the run recorded."
                )
        return stored


def load_run(folder: str | Path) -> Run:
    """Read a finished run."""
    refuse_sweep(folder)
    path = Path(folder, RECORD)
    if not path.is_file():
        raise FileNotFoundError(f"{folder} holds no finished run.")
    fields = read_json(path, "run record", FORMAT_VERSION) | {"folder": folder}
    fields.pop("one_answer", None)  # It is written for readers, and follows from the scores.
    if "leaks" not in fields and isinstance(notes := fields.get("notes"), list):
        # Records that did not yet list their leaks worded every such note alike.
        fields["leaks"] = [note for note in notes if "which flatters the" in str(note)]
    return Run.checked(fields, f"{path} is not a valid run record.")


def leak_caveat(runs: Iterable[Run]) -> str:
    """What must stand beside these runs' scores if their splits overlap. It names nobody."""
    notes = (note for run in runs for note in run.leaks)
    return " ".join(dict.fromkeys(f"{note.partition(': ')[0].rstrip('.')}." for note in notes))


def save_record(run: Run) -> None:
    """Write a run's record into its folder."""
    write_text(run.folder / RECORD, run.model_dump_json(indent=2, exclude={"folder"}) + "\n")


def versions() -> dict[str, str]:
    """The versions of what a result depends on."""
    own = {"python": platform.python_version(), "qiskit-qccnn": __version__}
    return own | {package: version(package) for package in _PACKAGES}


class RunFolder:
    """A folder that one unfinished run has to itself.

    Args:
        path: The folder.
        key: The run's key, or ``None`` to keep no checkpoints.
    """

    def __init__(self, path: Path, key: RunKey | None) -> None:
        self.path, self.key = path, key

    def obstacle(self) -> str | None:
        """Why this run cannot use the folder, if it cannot."""
        if self.path.is_file():
            return "is a file"
        if (self.path / RECORD).exists():
            return "holds a finished run"
        if checkpoint := self.load_checkpoint():
            if self.key and checkpoint[1]["key"] in self.key:
                return None
            return (
                "holds an unfinished run with other settings or data (its own command continues it)"
            )
        return "holds other files" if any(self.path.glob("[!.]*")) else None

    def save_checkpoint(self, tensors: dict[str, Tensor], fields: dict[str, Any]) -> None:
        """Write the checkpoint, which also marks the folder as this run's."""
        if self.key:
            identity = {"format_version": CHECKPOINT_VERSION, "key": self.key.current}
            save_tensors(self.path / CHECKPOINT, tensors, json.dumps(identity | fields))

    def load_checkpoint(self) -> Checkpoint | None:
        """The checkpoint, if there is one."""
        path = self.path / CHECKPOINT
        return load_tensors(path, "checkpoint", CHECKPOINT_VERSION) if path.exists() else None

    def finish(self, run: Run) -> None:
        """Write the record, which marks the run as finished."""
        write_csv(self.path / "history.csv", [Epoch._fields, *run.history])
        save_record(run)
        (self.path / CHECKPOINT).unlink(missing_ok=True)


@contextmanager
def claim_folder(out: Path | None, name: str, key: RunKey) -> Iterator[RunFolder]:
    """Lock ``out`` or, by default, the first folder of this run's name that it can use."""
    for path in [out] if out else _default_folders(name, key):
        folder, lock = RunFolder(path, key), filelock.FileLock(path / _LOCK, blocking=False)
        if obstacle := folder.obstacle():
            continue
        try:
            lock.acquire()
        except filelock.Timeout:
            obstacle = "is in use by another run"
            continue
        try:
            if not (obstacle := folder.obstacle()):  # another run may have got in before the lock
                yield folder
                return
        finally:
            lock.release()
    raise _taken(out, obstacle)


def refuse_taken(out: Path) -> None:
    """Refuse a folder that no run could use, so that the user need not wait for the images."""
    if not (out / CHECKPOINT).exists() and (obstacle := RunFolder(out, None).obstacle()):
        raise _taken(out, obstacle)


def _taken(out: Path | None, obstacle: str | None) -> FileExistsError:
    return FileExistsError(f"{out} {obstacle}, and nothing was overwritten. Choose another `out`.")


def _default_folders(name: str, key: RunKey) -> Iterator[Path]:
    """The folders to try. An unfinished one that is named by the earlier key comes first."""
    if key.earlier:
        for checkpoint in sorted(Path("runs").glob(f"{name}-{key.earlier[:8]}*/{CHECKPOINT}")):
            yield checkpoint.parent
    first = Path("runs", f"{name}-{key.current[:8]}")
    yield first
    for number in itertools.count(2):
        yield first.with_name(f"{first.name}-{number}")
