"""The dry run: how a dataset was understood and, on a device, what the run would cost."""

import logging
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from qiskit_qccnn._files import Schema, atomic
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.data import Dataset
from qiskit_qccnn.data.cases.cases import SPLITS
from qiskit_qccnn.data.files.listing import CONTACT_SHEET
from qiskit_qccnn.experiments import Job
from qiskit_qccnn.experiments.running.dry_run import PriceList
from qiskit_qccnn.workflows.training import build_model, note_wide_filter, price_setup, set_up

_log = logging.getLogger(__name__)


class Counts(Schema):
    """How many images there are, and of how many patients."""

    images: int
    patients: int


class SplitPreview(Counts):
    """A split's counts, those of each class in it, and how many of its images leaked into it."""

    classes: dict[str, Counts]
    leaked: int


class DataPreview(Schema):
    """How a dataset was understood.

    Attributes:
        dataset: Its name or path.
        classes: The name of each class.
        multilabel: Whether an image can have several.
        positive_class: The class that sensitivity is about, if that is known.
        input_shape: The channels and sides of a prepared image.
        splits: The counts of each split. An image of no known patient counts as one.
        split_by: What the split was made by.
        folds: How many folds would run. The counts are then those of the first.
        left_out: For each reason, all the files, rows or classes that are not used.
        notes: The notes that a run would give, but for those on what is left out.
        contact_sheet: The picture of some prepared images, unless it could not be saved.
    """

    dataset: str
    classes: tuple[str, ...]
    multilabel: bool
    positive_class: str | None
    input_shape: tuple[int, ...]
    splits: dict[str, SplitPreview]
    split_by: str
    folds: int | None
    left_out: dict[str, list[str]]
    notes: list[str]
    contact_sheet: Path | None


class Preview(NamedTuple):
    """A dry run. Only one on a device has prices."""

    data: DataPreview
    prices: PriceList | None


class PricesWithData(PriceList):
    """A dry run on a device as one record: the prices' own fields, and the data."""

    data: DataPreview


def preview_run(
    job: Job | str | Path | None = None,
    *,
    out: str | Path | None = None,
    circuit: FilterCircuit | str | Path | None = None,
    progress: bool = False,
    **settings: Any,
) -> Preview:
    """Check all that ``run`` would, train nothing, and show how the dataset was understood.

    The contact sheet goes into a folder beside ``out``, or in ``runs/``, whose name ends in
    ``-preview``. The arguments are those of ``run``.
    """
    setup, backend = set_up(job, circuit, progress, settings)
    model, backend = build_model(setup, backend)
    note_wide_filter(model)
    prices = price_setup(setup, model, backend, progress)
    data = preview_data(setup.job.dataset, setup.data, out or Path("runs", setup.name))
    return Preview(data, prices)


def preview_data(name: str, data: Dataset, out: str | Path) -> DataPreview:
    """Count a dataset's images, and save its contact sheet in the folder ``<out>-preview``."""
    task, out = data.task, Path(out)
    out = out if out.name not in ("", "..") else out.resolve()
    picture = out.parent / f"{out.name}-preview" / CONTACT_SHEET
    return DataPreview(
        dataset=name,
        classes=task.classes,
        multilabel=task.multilabel,
        positive_class=None if task.positive is None else task.classes[task.positive],
        input_shape=data.train.images.shape[1:],
        splits={split: _count(data, split) for split in SPLITS},
        split_by=data.split_by,
        folds=len(data.folds) if data.folds else None,
        left_out=data.left_out,
        notes=[note for note in data.notes if note.partition(": ")[0] not in data.left_out],
        contact_sheet=picture if _save_contact_sheet(data, picture) else None,
    )


def _count(data: Dataset, split: str) -> SplitPreview:
    labels, (patients, leaked) = getattr(data, split).labels, data.origins[split]
    classes = {}
    for number, name in enumerate(data.task.classes):
        are_in = labels[:, number] if data.task.multilabel else labels == number
        own = [patients[row] for row in are_in.nonzero()[:, 0].tolist()]
        classes[name] = Counts(images=len(own), patients=len(set(own)))
    return SplitPreview(
        images=len(patients), patients=len(set(patients)), classes=classes, leaked=sum(leaked)
    )


def _save_contact_sheet(data: Dataset, path: Path) -> bool:
    from qiskit_qccnn.report.contact_sheet import contact_sheet

    try:
        with atomic(path) as temporary, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # names may be in any script
            temporary.touch(0o600)  # before it is written, as it shows patients' images
            contact_sheet(data).savefig(temporary, dpi=100, format="png")
    except OSError as error:
        _log.warning("Note: the contact sheet could not be saved: %s.", error)
        return False
    return True
