"""What ``qiskit-qccnn run`` does with a job file that lists values, seeds or controls."""

import json
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import loky
import psutil

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn._progress import tracked
from qiskit_qccnn._threads import one_thread
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.settings import CIRCUITS
from qiskit_qccnn.data import Dataset, DataSettings, load_dataset
from qiskit_qccnn.experiments import Job, Run, load_model
from qiskit_qccnn.experiments.folders import MANIFEST
from qiskit_qccnn.experiments.results import patients_digest
from qiskit_qccnn.experiments.run_key import run_key
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.sources import source_file
from qiskit_qccnn.experiments.sweep import (
    Listing,
    Manifest,
    Sweep,
    key_in_sweep,
    label,
    load_sweep,
    sound_run,
    store_run,
)
from qiskit_qccnn.experiments.sweep_plan import Point, SweepPlan, load_sweep_plan
from qiskit_qccnn.experiments.workers import run_locally, run_on_dask
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.workflows.preview import DataPreview, preview_data
from qiskit_qccnn.workflows.results import update_patients
from qiskit_qccnn.workflows.training import train_into

_PROCESS_BYTES = 2**30
_ONE_RUN_A_PROCESS = threading.Lock()
"""torch's random numbers are global, so runs on the threads of one process would mix theirs."""


class SweepSize(NamedTuple):
    """How large a sweep is, and how many of its runs are not yet in its folder."""

    folder: Path
    variants: int
    runs: int
    missing: int


def sweep(
    job: str | Path | None = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    on_checked: Callable[[SweepSize], None] | None = None,
    on_preview: Callable[[DataPreview], None] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Sweep | None:
    """Run what a sweep's folder lacks, storing each run as it finishes under a key of its content.

    Every variant is checked before the first run. Each run takes one thread, so that results do not
    depend on the workers.

    Args:
        job: A job file, or the name of a shipped one.
        out: The sweep's folder. The default is ``runs/<the job's name>``.
        workers: Local processes. The default is one for each core, as far as memory allows.
        scheduler: The address of a Dask scheduler, to use its workers instead.
        dry_run: Only check the sweep, and return ``None``.
        on_checked: Called once the sweep is checked.
        on_preview: In a dry run, called with how each dataset was understood. Their contact
            sheets are then saved beside the folder.
        progress: Show bars on standard error.
        **settings: Keys that override the job file's, ``seeds`` and ``controls`` included.
    """
    plan = load_sweep_plan(job, **settings)
    if workers is not None:
        check_count("workers", workers)
    folder = Path(out) if out else Path("runs", plan.name)
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / MANIFEST).is_file()):
        raise FileExistsError(f"{folder} is not a sweep's folder. Choose another `out`.")
    runs = _Runs(folder, progress)
    manifest = Manifest(name=plan.name, measure=plan.measure, variants=_list_variants(plan, runs))
    stored = _reusable(folder, runs)
    missing = {key: task for key, task in runs.tasks.items() if key not in stored}
    if on_checked:
        on_checked(SweepSize(folder, len(manifest.variants), len(runs.tasks), len(missing)))
    if dry_run:
        if on_preview:
            _preview(runs, folder, on_preview)
        return None
    try:
        lock = filelock.FileLock(folder / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise FileExistsError(f"{folder} is in use by another sweep.") from None
    with lock:
        manifest.save(folder)
        _update_stored(stored, runs)
        if missing:
            _run_missing(manifest, folder, missing, workers, scheduler, progress)
    return load_sweep(folder)


@dataclass(frozen=True)
class _Task:
    """What a worker needs besides the data, with no path to a circuit or a calibration."""

    job: Job
    circuit: FilterCircuit
    snapshot: Snapshot | None

    def setup(self, data: Dataset) -> Setup:
        return Setup.of(self.job, data, self.circuit)


class _Runs:
    """The distinct runs of a sweep, each checked as it is added."""

    def __init__(self, folder: Path, progress: bool) -> None:
        self.tasks: dict[str, tuple[Dataset, _Task]] = {}
        self.datasets: dict[DataSettings, Dataset] = {}
        self._folder, self._progress = folder, progress

    def add(self, jobs: list[Job]) -> dict[int, str]:
        """The key of each of these jobs, which differ only in their seeds."""
        settings = DataSettings.among(dict(jobs[0]))
        if settings not in self.datasets:
            self.datasets[settings] = load_dataset(settings, progress=self._progress)
        data, backend = self.datasets[settings], jobs[0].make_backend()
        snapshot = backend.device.snapshot if backend.device else None
        first, keys = Setup.of(jobs[0], data), {}
        is_seeded = jobs[0].circuit in CIRCUITS and "seed" in CIRCUITS[jobs[0].circuit].reads
        for job in jobs:
            setup = Setup.of(job, data, None if is_seeded else first.circuit)
            key = keys[job.seed] = key_in_sweep(self._folder, run_key(setup, snapshot))
            if key not in self.tasks and job is jobs[0]:
                setup.build(backend)
            self.tasks.setdefault(key, (data, _Task(job, setup.circuit, snapshot)))
        return keys


@dataclass
class _Model:
    """Runs that differ only in their seeds, and the values of each point that they stand for."""

    keys: dict[int, str]
    control: str | None
    points: list[dict[str, Any]] = field(default_factory=list)
    controls: dict[str, "_Model"] = field(default_factory=dict)
    label: str = ""

    @property
    def values(self) -> dict[str, Any]:
        """The values that its points share. The others made no difference to it."""
        first, *others = self.points
        return {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}


def _list_variants(plan: SweepPlan, runs: _Runs) -> list[Listing]:
    models: dict[tuple[str, ...], _Model] = {}
    keys_by_record: dict[str, dict[int, str]] = {}

    def add(point: Point, control: str | None) -> _Model:
        jobs = point.controls[control] if control else point.jobs
        # Jobs that differ only in keys that they do not read are one model.
        record = json.dumps(jobs[0].record())
        if record not in keys_by_record:
            keys_by_record[record] = runs.add(jobs)
        keys = keys_by_record[record]
        model = models.setdefault(tuple(keys.values()), _Model(keys, control))
        # A control that is also listed as a variant stands once, as that variant.
        if (model.control is None) == (control is None):
            model.points.append(point.read_by(jobs[0]))
        return model

    points = list(plan.points())
    variants = [add(point, None) for point in points]
    for point, variant in zip(points, variants, strict=True):
        variant.controls |= {name: add(point, name) for name in point.controls}
    for model in models.values():
        model.label = label(model.values, model.control, [m.label for m in models.values()])
    return [
        Listing(
            label=model.label,
            values=model.values,
            control=model.control,
            controls={name: control.label for name, control in model.controls.items()},
            runs=model.keys,
        )
        for model in models.values()
    ]


def _preview(runs: _Runs, folder: Path, on_preview: Callable[[DataPreview], None]) -> None:
    for number, (settings, data) in enumerate(runs.datasets.items(), 1):
        out = folder if number == 1 else Path(f"{folder.resolve()}-{number}")
        on_preview(preview_data(settings.dataset, data, out))


def _reusable(folder: Path, runs: _Runs) -> dict[str, Run]:
    """The runs that the folder already holds."""
    stored = {}
    for key, (_, task) in runs.tasks.items():
        if not (run := sound_run(folder, key)):
            continue
        if source_file(task.job.model):
            # The key holds the model's own file, but not the modules that this file imports.
            try:
                step = type(task.circuit.pixel_map)
                load_model(run.folder, model_code=task.job.model, pixel_map_class=step)
            except InputError:
                continue
        stored[key] = run
    return stored


def _update_stored(stored: dict[str, Run], runs: _Runs) -> None:
    """A run's key leaves out the patients, so those that it was stored with may be out of date."""
    digests: dict[int, str] = {}
    for key, run in stored.items():
        data, task = runs.tasks[key]
        if id(data) not in digests:
            digests[id(data)] = patients_digest(data)
        if run.patients_digest != digests[id(data)]:
            update_patients(run, task.setup(data), task.job.make_backend(task.snapshot))


def _run_missing(
    manifest: Manifest,
    folder: Path,
    tasks: dict[str, tuple[Dataset, _Task]],
    workers: int | None,
    scheduler: str | None,
    progress: bool,
) -> None:
    if scheduler:
        outcomes = run_on_dask(_run_one, tasks, scheduler)
    else:
        largest = max(
            sum(split.images.nbytes for split in (data.train, data.val, data.test))
            for data, _ in tasks.values()
        )
        fitting = psutil.virtual_memory().available // (_PROCESS_BYTES + 3 * largest)
        workers = workers or max(1, min(loky.cpu_count(), fitting))
        outcomes = run_locally(_run_one, tasks, min(workers, len(tasks)))
    with closing(outcomes):
        for key, outcome in tracked(outcomes, len(tasks), "Training", progress):
            if isinstance(outcome, Exception):
                manifest.failures[key] = str(outcome) or type(outcome).__name__
                manifest.save(folder)
            else:
                store_run(folder, key, outcome)


def _run_one(data: Dataset, task: _Task) -> dict[str, bytes]:
    """The files of one run. They travel back, so a worker needs no shared disk."""
    with _ONE_RUN_A_PROCESS, one_thread(), tempfile.TemporaryDirectory() as scratch:
        train_into(Path(scratch), task.setup(data), task.snapshot)
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
