"""From a name or a path to three prepared splits."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from qiskit_qccnn._text import some
from qiskit_qccnn.data.arrays import OVERRIDE, is_built_in, named_cases, npz_cases
from qiskit_qccnn.data.cases import SPLITS, Cases
from qiskit_qccnn.data.folders import folder_cases
from qiskit_qccnn.data.images import entries
from qiskit_qccnn.data.labels import Labels
from qiskit_qccnn.data.origins import Origins, find_origins
from qiskit_qccnn.data.preprocessing import Preprocessing
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.sheets import SHEETS, is_label_sheet, sheet_cases
from qiskit_qccnn.data.sources import open_source
from qiskit_qccnn.data.splits import (
    complete_splits,
    shared_between_splits,
    take_subset,
)
from qiskit_qccnn.data.task import Task


class Split(NamedTuple):
    """Normalised images ``(N, channels, …)``, labels ``(N,)`` or ``(N, classes)``, and names."""

    images: torch.Tensor
    labels: torch.Tensor
    names: list[str]


@dataclass(frozen=True)
class Dataset:
    """Images ready for a model.

    Attributes:
        train: The training split.
        val: The validation split.
        test: The test split.
        task: What the labels mean.
        preprocessing: What was done to the images, fitted on ``train`` alone.
        notes: What the user should know, such as a patient who is in two splits.
        digest: Changes if any image, label or split does.
        origins: For each split, the patient of each image and whether the image leaked.
        split_by: What the split was made by, in a phrase that names no patient and no file.
    """

    train: Split
    val: Split
    test: Split
    task: Task
    preprocessing: Preprocessing
    notes: tuple[str, ...]
    digest: str
    origins: dict[str, Origins]
    split_by: str


def load_dataset(
    settings: DataSettings | str | Path, *, progress: bool = False, ignore_unread: bool = False
) -> Dataset:
    """Read, split and prepare a dataset.

    Args:
        settings: A name or a path, or settings that hold one.
        progress: Show a bar on standard error while files are read.
        ignore_unread: Pass over settings that this kind of dataset does not read, instead of
            refusing them. The settings of a stored run may hold some.

    Example:
        >>> digits = load_dataset("digits")
        >>> digits.train.images.shape, digits.train.images.min(), digits.train.images.max()
        (torch.Size([1259, 1, 8, 8]), tensor(-1.), tensor(1.))
    """
    if not isinstance(settings, DataSettings):
        settings = DataSettings(dataset=str(settings))
    cases = _find_cases(settings)
    if not ignore_unread:
        _refuse_unread(cases, settings)
    labels = cases.labels
    if len(labels.classes) < 2:
        raise ValueError(f"{settings.dataset} needs two classes, but has only {labels.classes}.")
    task = labels.task(settings.positive_class)
    source = open_source(cases, settings, progress)
    names, patients, digests = source.names, source.patients, source.digests
    if len(set(digests)) == 1:
        hint = f" after the window {settings.window}" if settings.window else ""
        raise ValueError(f"All images of {settings.dataset} are equal{hint}.")
    splits = _assign_splits(cases, settings, [patients, digests])
    notes = [*cases.notes, *source.notes, *_absent_classes(labels, splits)]
    if settings.window and source.preprocessing.grey_levels and settings.window[0] < 0:
        notes.append(
            "The window was applied to grey levels from 0 to 255, not to Hounsfield units."
        )
    notes += shared_between_splits("image", splits, digests, names)
    notes += shared_between_splits("patient", splits, patients, [str(p) for p in patients])
    members = [np.flatnonzero(splits == split) for split in SPLITS]
    images = source.take(np.concatenate(members))
    chosen = np.split(images, np.cumsum([len(rows) for rows in members[:-1]]))
    preprocessing = source.preprocessing.fitted(chosen[0], settings.normalisation)
    train, val, test = (
        Split(
            preprocessing.normalise(part),
            torch.from_numpy(labels.values[rows]),
            [names[row] for row in rows],
        )
        for part, rows in zip(chosen, members, strict=True)
    )
    digest = hashlib.sha256(b"".join([*digests, splits.tobytes(), labels.values.tobytes()]))
    origins = find_origins(splits, names, patients, [digests])
    split_by = "patient" if any(patients) else "image"
    if set(cases.splits or []) > {"train"}:
        split_by = "the dataset's own splits"
    return Dataset(
        train, val, test, task, preprocessing, tuple(notes), digest.hexdigest(), origins, split_by
    )


def _refuse_unread(cases: Cases, settings: DataSettings) -> None:
    if unread := settings.changed(cases.unread):
        flags = " or ".join("--" + name.replace("_", "-") for name in unread)
        raise ValueError(f"{settings.dataset} has no use for {flags}.")


def _find_cases(settings: DataSettings) -> Cases:
    path = Path(settings.dataset).expanduser()
    name = settings.dataset
    # "./digits" is a folder; plain "digits" stays the built-in set whatever lies nearby.
    if is_built_in(name):
        return named_cases(name.lower())
    if path.is_dir():
        return _folder_or_sheet(path, settings)
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise FileNotFoundError(f"The dataset {path} does not exist. {OVERRIDE}")
        return named_cases(name)
    if path.suffix.lower() == ".npz":
        return npz_cases(path)
    if path.suffix.lower() in SHEETS:
        return sheet_cases(path, settings)
    raise ValueError(
        f"A dataset must be a folder, or a .npz, .csv, .tsv or .xlsx file; got {path}."
    )


def _folder_or_sheet(folder: Path, settings: DataSettings) -> Cases:
    """A folder stands for its label sheet, if it has one, since its folders need not be classes."""
    sheets = [path for path in entries(folder) if path.suffix.lower() in SHEETS]
    if len(sheets) > 1 or sum(path.is_dir() for path in entries(folder)) > 1:
        sheets = [path for path in sheets if is_label_sheet(path, settings)]
    if len(sheets) > 1:
        names = some([path.name for path in sheets])
        raise ValueError(f"{folder} holds several label sheets: {names}. Name one as the dataset.")
    return (
        sheet_cases(sheets[0], settings) if sheets else folder_cases(folder, settings.wants_volumes)
    )


def _assign_splits(cases: Cases, settings: DataSettings, ties: list[list]) -> np.ndarray:
    """The split of each image, or ``""`` where a subset leaves it out."""
    given = np.array(cases.splits or ["train"] * len(cases.images))
    if "train" not in given:
        raise ValueError(f"{settings.dataset} has no training images.")
    splits = complete_splits(given, cases.labels, ties, np.random.default_rng(settings.split_seed))
    for number, split in enumerate(SPLITS):
        indices, count = np.flatnonzero(splits == split), getattr(settings, f"{split}_size")
        if len(indices) < (count or 1):
            asked = f", fewer than {split}_size={count}" if count else ""
            raise ValueError(f"{settings.dataset} has {len(indices)} images for {split}{asked}.")
        if count:
            rng = np.random.default_rng([settings.split_seed, number])
            splits[np.setdiff1d(indices, take_subset(indices, cases.labels, count, rng))] = ""
    return splits


def _absent_classes(labels: Labels, splits: np.ndarray) -> list[str]:
    counts = {split: labels.counts(splits == split) for split in SPLITS}
    return [
        f"The class {name!r} has {'only one example' if own[k] else 'no examples'} in {split}."
        for split, own in counts.items()
        for k, name in enumerate(labels.classes)
        if own[k] < (2 if split == "train" else 1)
    ]
