"""What ``qiskit-qccnn run`` does with a job file that lists values, seeds or controls."""

import json
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from qiskit_qccnn._checks import check_count
from qiskit_qccnn.experiments.folders import MANIFEST, require_room
from qiskit_qccnn.experiments.sweep import (
    Listing,
    Manifest,
    Sweep,
    label,
    load_sweep,
)
from qiskit_qccnn.experiments.sweep_plan import Point, SweepPlan, load_sweep_plan
from qiskit_qccnn.workflows.preview import DataPreview, preview_data
from qiskit_qccnn.workflows.sweep_runs import SweepRuns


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
    runs = SweepRuns(folder, progress)
    manifest = Manifest(name=plan.name, measure=plan.measure, variants=_list_variants(plan, runs))
    require_room(folder, runs.missing_bytes)
    if on_checked:
        on_checked(SweepSize(folder, len(manifest.variants), len(runs), runs.missing))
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
        runs.update_stored()
        with closing(runs.train(workers, scheduler)) as failures:
            for key, reason in failures:
                manifest.failures[key] = reason
                manifest.save(folder)
    return load_sweep(folder)


@dataclass
class _Model:
    """Runs that differ only in their seeds, and the values of each point that they stand for."""

    keys: dict[int, str]
    control: str | None
    points: list[dict[str, Any]] = field(default_factory=list)
    names: set[str | None] = field(default_factory=set)
    controls: dict[str, _Model] = field(default_factory=dict)
    label: str = ""

    @property
    def values(self) -> dict[str, Any]:
        """The values that its points share. The others made no difference to it."""
        first, *others = self.points
        return {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}

    def choose_label(self, listed: Collection[str], taken: Collection[str]) -> None:
        """A name that all its points share stands for their values, but for the ``listed`` keys."""
        name, *others = self.names
        if name and not others:
            values = {key: value for key, value in self.values.items() if key in listed}
            self.label = label(values, self.control, taken, name)
        else:
            self.label = label(self.values, self.control, taken)


def _list_variants(plan: SweepPlan, runs: SweepRuns) -> list[Listing]:
    models: dict[tuple[str, ...], _Model] = {}
    keys_by_record: dict[str, dict[int, str]] = {}

    def add(point: Point, control: str | None) -> _Model:
        jobs = point.controls[control] if control else point.jobs
        # A model may choose its own number of epochs, and its controls then get as many.
        epochs = runs.epochs(point.jobs[0])
        jobs = [job.model_copy(update={"epochs": epochs}) for job in jobs]
        # Jobs that differ only in keys that they do not read are one model.
        record = json.dumps(jobs[0].record())
        if record not in keys_by_record:
            keys_by_record[record] = runs.add(jobs)
        keys = keys_by_record[record]
        model = models.setdefault(tuple(keys.values()), _Model(keys, control))
        # A control that is also listed as a variant stands once, as that variant.
        if (model.control is None) == (control is None):
            model.points.append(point.read_by(jobs[0]))
            model.names.add(point.name)
        return model

    points = list(plan.points())
    variants = [add(point, None) for point in points]
    for point, variant in zip(points, variants, strict=True):
        variant.controls |= {name: add(point, name) for name in point.controls}
    for model in models.values():
        model.choose_label(plan.sweep, [other.label for other in models.values()])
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


def _preview(runs: SweepRuns, folder: Path, on_preview: Callable[[DataPreview], None]) -> None:
    for number, (settings, data) in enumerate(runs.datasets.items(), 1):
        out = folder if number == 1 else Path(f"{folder.resolve()}-{number}")
        on_preview(preview_data(settings.dataset, data, out))
