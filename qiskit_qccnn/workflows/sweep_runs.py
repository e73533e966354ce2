"""The distinct runs of a sweep: which of them its folder holds, and training the others."""

import tempfile
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import loky
import psutil
import torch

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._progress import tracked
from qiskit_qccnn._threads import one_thread
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.settings import CIRCUITS
from qiskit_qccnn.data import Dataset, DataSettings, load_dataset
from qiskit_qccnn.data.cases import SPLITS
from qiskit_qccnn.data.store.tensor import StoredImages
from qiskit_qccnn.evaluation import score
from qiskit_qccnn.experiments import Job, Run, load_model
from qiskit_qccnn.experiments.folders import fold_name
from qiskit_qccnn.experiments.folds import fold_setup, pool_folds
from qiskit_qccnn.experiments.results import patients_digest, stored_bytes
from qiskit_qccnn.experiments.run_folder import RunFolder, load_run, save_record
from qiskit_qccnn.experiments.run_key import run_key
from qiskit_qccnn.experiments.setup import Setup, with_enough_epochs
from qiskit_qccnn.experiments.soundness import sound_run
from qiskit_qccnn.experiments.sources import source_file
from qiskit_qccnn.experiments.sweep import key_in_sweep, place_of, store_run
from qiskit_qccnn.experiments.workers import Outcomes, run_locally, run_on_dask
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.workflows.results import with_present_patients
from qiskit_qccnn.workflows.training import train_into

_PROCESS_BYTES = 2**30
_IMAGES_AT_ONCE = 16
_ONE_RUN_A_PROCESS = threading.Lock()
"""torch's random numbers are global, so runs on the threads of one process would mix theirs."""


@dataclass(frozen=True)
class _Task:
    """One model to train: a run, or one of its folds.

    It is all that a worker needs besides the data, with no path to a circuit or a calibration.
    ``size`` is about how many bytes its files will take.
    """

    key: str
    job: Job
    circuit: FilterCircuit
    snapshot: Snapshot | None
    size: int
    fold: int | None = None

    def setup(self, data: Dataset) -> Setup:
        whole = Setup.of(self.job, data, self.circuit)
        return fold_setup(whole, self.fold) if self.fold else whole


class SweepRuns:
    """The distinct runs of the sweep in ``folder``, each checked as it is added.

    Attributes:
        datasets: Each dataset that they use, which is read once.
    """

    def __init__(self, folder: Path, progress: bool) -> None:
        self.datasets: dict[DataSettings, Dataset] = {}
        self._folder, self._progress = folder, progress
        self._places: dict[str, list[Path]] = {}
        self._tasks: dict[Path, tuple[Dataset, _Task]] = {}
        self._stored: dict[Path, Run] = {}

    def __len__(self) -> int:
        return len(self._places)

    @property
    def missing(self) -> int:
        """How many of the runs the folder lacks, whole or in part."""
        return sum(not self._is_trained(key) for key in self._places)

    @property
    def missing_bytes(self) -> int:
        """About how much the models and tables that it lacks will take on disk."""
        return sum(task.size for _, task in self._missing_tasks().values())

    def epochs(self, job: Job) -> int:
        """How many epochs the job takes on its data."""
        return with_enough_epochs(job, len(self._dataset(job).train.labels)).epochs

    def add(self, jobs: list[Job]) -> dict[int, str]:
        """The key of each of these jobs, which differ only in their seeds."""
        data, backend = self._dataset(jobs[0]), jobs[0].make_backend()
        snapshot = backend.device.snapshot if backend.device else None
        first, keys = Setup.of(jobs[0], data), {}
        # Building the model also refuses, before any run, one that cannot be built.
        size = stored_bytes(first.build(backend).network, data)
        is_seeded = jobs[0].circuit in CIRCUITS and "seed" in CIRCUITS[jobs[0].circuit].reads
        for job in jobs:
            setup = Setup.of(job, data, None if is_seeded else first.circuit)
            key = keys[job.seed] = key_in_sweep(self._folder, run_key(setup, snapshot))
            if key not in self._places:
                self._add_tasks(data, _Task(key, job, setup.circuit, snapshot, size))
        return keys

    def update_stored(self) -> None:
        """Bring the runs that the folder holds up to date, without training them again."""
        digests: dict[tuple[int, int | None], str] = {}
        for place, run in self._stored.items():
            data, task = self._tasks[place]
            which = id(data), task.fold
            if which not in digests:
                digests[which] = patients_digest(task.setup(data).data)
            if run.patients_digest != digests[which]:
                backend = task.job.make_backend(task.snapshot)
                self._stored[place] = with_present_patients(run, task.setup(data), backend)
            elif "val_auc" not in run.model_fields_set:
                predictions, labels, _ = run.predictions("val")
                val_auc = score(predictions.logits, labels, run.task).auc
                save_record(run.model_copy(update={"val_auc": val_auc}))
        for key in self._places:
            self._pool(key)

    def train(self, workers: int | None, scheduler: str | None) -> Generator[tuple[str, str]]:
        """Train and store what is missing. It yields the key of each failed run, and the reason."""
        if not (tasks := self._missing_tasks()):
            return
        with closing(_start(tasks, workers, scheduler)) as outcomes:
            for place, outcome in tracked(outcomes, len(tasks), "Training", self._progress):
                _, task = tasks[place]
                if isinstance(outcome, Exception):
                    reason = str(outcome) or type(outcome).__name__
                    yield task.key, f"In fold {task.fold}: {reason}" if task.fold else reason
                    continue
                store_run(place, outcome)
                self._stored[place] = load_run(place)
                self._pool(task.key)

    def _dataset(self, job: Job) -> Dataset:
        settings = DataSettings.among(dict(job))
        if settings not in self.datasets:
            self.datasets[settings] = load_dataset(
                settings, progress=self._progress, pictures_only=bool(job.backbone)
            )
        return self.datasets[settings]

    def _missing_tasks(self) -> dict[Path, tuple[Dataset, _Task]]:
        return {place: task for place, task in self._tasks.items() if place not in self._stored}

    def _add_tasks(self, data: Dataset, whole: _Task) -> None:
        """Each fold is a task of its own, so that it can be stored and resumed by itself."""
        folder = place_of(self._folder, whole.key)
        tasks = {folder: whole}
        if data.folds:
            numbers = range(1, len(data.folds) + 1)
            tasks = {folder / fold_name(n): replace(whole, fold=n) for n in numbers}
        self._places[whole.key] = list(tasks)
        for place, task in tasks.items():
            self._tasks[place] = data, task
            if (run := sound_run(place)) and _has_same_code(run, task):
                self._stored[place] = run

    def _is_trained(self, key: str) -> bool:
        return all(place in self._stored for place in self._places[key])

    def _pool(self, key: str) -> None:
        """Write the record of a run with folds, once all of them are stored."""
        places, folder = self._places[key], place_of(self._folder, key)
        data, _ = self._tasks[places[0]]
        if data.folds and self._is_trained(key):
            parts = [self._stored[place] for place in places]
            RunFolder(folder, None).finish(pool_folds(folder, parts, data.digest))


def _has_same_code(run: Run, task: _Task) -> bool:
    """A run's key holds its model's own file, but not the modules that this file imports."""
    if not source_file(task.job.model):
        return True
    pixel_map_class = type(task.circuit.pixel_map)
    try:
        load_model(run.folder, model_code=task.job.model, pixel_map_class=pixel_map_class)
    except InputError:
        return False
    return True


def _start(
    tasks: dict[Path, tuple[Dataset, _Task]], workers: int | None, scheduler: str | None
) -> Outcomes[Path, dict[str, bytes]]:
    if scheduler:
        distinct = {id(data): data for data, _ in tasks.values()}
        portable = {which: _portable(data) for which, data in distinct.items()}
        sent = {place: (portable[id(data)], task) for place, (data, task) in tasks.items()}
        return run_on_dask(_train_one, sent, scheduler)
    if not workers:
        largest = max(_image_bytes(data) for data, _ in tasks.values())
        fitting = psutil.virtual_memory().available // (_PROCESS_BYTES + 3 * largest)
        workers = max(1, min(loky.cpu_count(), fitting))
    return run_locally(_train_one, tasks, min(workers, len(tasks)))


def _portable(data: Dataset) -> Dataset:
    """The dataset with its images in memory, if they fit. Another machine lacks their store."""
    splits = {name: getattr(data, name) for name in SPLITS}
    size = sum(split.images.nbytes for split in splits.values())
    if data.folds or size > psutil.virtual_memory().available / 4:
        return data
    for name, split in splits.items():
        if isinstance(split.images, StoredImages):
            batches = [batch[:] for batch in split.images.split(_IMAGES_AT_ONCE)]
            splits[name] = split._replace(images=torch.cat(batches))
    return replace(data, **splits)


def _image_bytes(data: Dataset) -> int:
    """What a worker's images take in memory. Of those in a store, it holds only a batch."""
    images = [getattr(data, name).images for name in SPLITS]
    prepared = sum(each.nbytes for each in images if not isinstance(each, StoredImages))
    # A worker prepares its own fold beside the first one.
    return 2 * prepared if data.folds else prepared


def _train_one(data: Dataset, task: _Task) -> dict[str, bytes]:
    """The files of one task. They travel back, so a worker needs no shared disk."""
    with _ONE_RUN_A_PROCESS, one_thread(), tempfile.TemporaryDirectory() as scratch:
        train_into(Path(scratch), task.setup(data), task.snapshot)
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
